# `docker compose up` starts the course and prints its URLs. docs/setup.md lists the settings.

x-image: &image
  image: ${DAGLAB_IMAGE:-daglab}
  pull_policy: never # the image is built locally and is not in any registry

x-build: &build
  context: .
  args:
    EXTRAS: ${DAGLAB_EXTRAS:-}

x-server: &server
  <<: *image
  security_opt: ["no-new-privileges:true"]
  healthcheck:
    # The entry point writes this file after it has logged in to the service.
    test: ["CMD", "curl", "--fail", "--silent", "--noproxy", "*", "--config", "/tmp/health"]
    interval: 2s
    timeout: 10s
    retries: 10
    start_period: 180s

x-settings: &settings
  DAGLAB_AIRFLOW_PORT: ${DAGLAB_AIRFLOW_PORT:-18080}
  DAGLAB_MINIO_PORT: ${DAGLAB_MINIO_PORT:-19000}
  DAGLAB_JUPYTER_PORT: ${DAGLAB_JUPYTER_PORT:-18888}
  DAGLAB_OPTIMIZATIONS: ${DAGLAB_OPTIMIZATIONS:-1}
  DAGLAB_S3_URL: ${DAGLAB_S3_URL:-http://minio:${DAGLAB_MINIO_PORT:-19000}}

services:
  # Creates work/ and the passwords, then exits.
  setup:
    <<: *image
    build: *build
    command: ["setup"]
    environment: *settings
    network_mode: none
    volumes:
      - .:/course
      - state:/state

  minio:
    <<: *server
    command: ["minio"]
    ports: ["127.0.0.1:${DAGLAB_MINIO_PORT:-19000}:${DAGLAB_MINIO_PORT:-19000}"]
    volumes:
      - state:/course
    depends_on:
      setup: { condition: service_completed_successfully }

  airflow:
    <<: *server
    command: ["airflow"]
    attach: false # keeps the URLs visible; read this log with `docker compose logs airflow`
    environment: *settings
    ports: ["127.0.0.1:${DAGLAB_AIRFLOW_PORT:-18080}:${DAGLAB_AIRFLOW_PORT:-18080}"]
    volumes:
      - state:/course
      - ./dags:/course/dags
    depends_on: [minio]

  jupyter:
    <<: *server
    command: ["jupyter"]
    environment:
      <<: *settings
      DAGLAB_AIRFLOW_URL: http://airflow:${DAGLAB_AIRFLOW_PORT:-18080}
    ports: ["127.0.0.1:${DAGLAB_JUPYTER_PORT:-18888}:${DAGLAB_JUPYTER_PORT:-18888}"]
    volumes:
      - .:/course
      - ./dags:/course/dags
    depends_on: [airflow]

  # docker compose run --rm grader daglab grade submissions.zip --out results
  grader:
    <<: *image
    build: *build
    profiles: [grader]
    entrypoint: ["python", "-P", "-m", "daglab.grading.runner.container_entry"]
    command: ["daglab", "grade", "--help"]
    environment:
      DAGLAB_OPTIMIZATIONS: ${DAGLAB_OPTIMIZATIONS:-1}
    network_mode: none
    security_opt: ["no-new-privileges:true"]
    shm_size: 512m # must exceed what one student's tasks can write to /dev/shm
    volumes:
      - .:/private/course # the sandbox users cannot access /private

volumes:
  # Airflow's database and logs, and MinIO's objects. The local stack has its own, in .daglab/.
  state:
