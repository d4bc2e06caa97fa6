# The image of every service in docker-compose.yaml, and of the dev container. The layers that
# change least often come first.
FROM python:3.14-slim-bookworm

# A codespace needs git to push the learner's work. The base image has no bytecode for the standard
# library, and the services run as a user who cannot write it.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap curl git tini \
    && rm -rf /var/lib/apt/lists/* \
    && python -m compileall -q "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" -x '/(test|site-packages)/' \
    && python -m venv /opt/daglab/venv

# Airflow is installed in a virtual environment, so that a task's virtualenv cannot import it.
ENV PATH=/opt/daglab/venv/bin:$PATH \
    DAGLAB_DATA=/opt/daglab/data \
    DAGLAB_WORKSPACE=/course

COPY requirements.txt src/daglab/stack/installer.py /tmp/pins/
RUN pip install --no-cache-dir --constraint /tmp/pins/requirements.txt uv \
    && python /tmp/pins/installer.py --no-cache --requirement /tmp/pins/requirements.txt

# Optional packages, separated by commas: docker, kubernetes, spark, dask.
ARG EXTRAS=""
RUN case "$EXTRAS" in *spark*) \
        apt-get update \
        && apt-get install --yes --no-install-recommends default-jre-headless procps \
        && rm -rf /var/lib/apt/lists/* ;; \
    esac

COPY . /tmp/source
RUN python /tmp/pins/installer.py --no-cache /tmp/source \
    && for extra in $(echo "$EXTRAS" | tr , ' '); do UV_NO_CACHE=1 daglab install "$extra" || exit; done \
    && daglab fetch \
    && rm -rf /tmp/source /tmp/pins /root/.cache \
    && printf '#!/bin/sh\nexec python -P -m daglab.stack.container "$@"\n' > /usr/local/bin/as-learner \
    && chmod +x /usr/local/bin/as-learner

WORKDIR /course
# The entry point starts as root, and then changes to the owner of the course directory.
ENTRYPOINT ["as-learner"]
