"""Lesson 05's cells for Docker, Kubernetes and Spark, which nbval skips.

A test skips where its runtime is missing. It fails instead if DAGLAB_REQUIRE_RUNTIMES names the
runtime, as in DAGLAB_REQUIRE_RUNTIMES=docker,kubernetes,spark,cluster. The cluster is the one that
DAGLAB_KUBERNETES_CONTEXT names, and pods are made in its namespace `default`.
"""

import os
import select
import shutil
import socket
import subprocess
from importlib.util import find_spec

import nbformat
import pytest
import yaml
from nbclient import NotebookClient

import daglab
from daglab.airflow_client.tracebacks import Failure
from daglab.notebook.commands import runtimes
from daglab.notebook.commands.magic import save_dag_cell
from daglab.stack.kubernetes import CONTEXT_ENV_VAR
from daglab.stack.temporary_stack import run_temporary_stack
from support import COURSE
from support.outputs import get_plain_text

pytestmark = pytest.mark.slow

PROVIDERS = {
    "docker": "airflow.providers.docker",
    "kubernetes": "airflow.providers.cncf",
    "spark": "airflow.providers.apache",
}
LESSON = nbformat.read(COURSE.solution_paths[5], as_version=4)


def is_provider_installed(runtime):
    return find_spec(PROVIDERS[runtime]) is not None


def is_program_available(runtime):
    """Return True if the program for `runtime` runs, without using the probe DAG under test."""
    command = {"docker": ["docker", "info"], "spark": ["java", "-version"]}.get(runtime, ["true"])
    return shutil.which(command[0]) and not subprocess.run(command, capture_output=True).returncode


def is_runtime_available(runtime):
    if runtime == "cluster":
        return is_provider_installed("kubernetes") and os.environ.get(CONTEXT_ENV_VAR)
    return is_provider_installed(runtime) and is_program_available(runtime)


def require_runtime(runtime):
    if not is_runtime_available(runtime):
        reason = (
            f"needs the provider and {CONTEXT_ENV_VAR}"
            if runtime == "cluster"
            else "is not available"
        )
        is_required = runtime in os.environ.get("DAGLAB_REQUIRE_RUNTIMES", "").split(",")
        message = f"the {runtime} runtime {reason}"
        if is_required:
            pytest.fail(message)
        pytest.skip(message)


@pytest.fixture
def run_runtime_cells(kernel_environment):
    """Return a function that runs a runtime's two cells, and returns the output text of each."""

    def run_cells(runtime):
        provider_name = "kubernetes" if runtime == "cluster" else runtime
        cells = [
            cell for cell in LESSON.cells if cell.id in (f"{provider_name}-dag", f"{runtime}-run")
        ]
        sources = ["%load_ext daglab\nimport daglab", *(cell.source for cell in cells)]
        notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
        NotebookClient(notebook, timeout=400).execute(env=kernel_environment)
        return [get_plain_text([cell]) for cell in notebook.cells[1:]]

    return run_cells


# This test is first, so that its private stack stops before the session's stack starts.
def test_current_context_is_not_used_by_default(tmp_path, monkeypatch, capsys):
    """The current context and the in-cluster configuration both point to a local socket."""
    require_runtime("kubernetes")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        kubeconfig = {
            "current-context": "work",
            "contexts": [{"name": "work", "context": {"cluster": "work"}}],
            "clusters": [{"name": "work", "cluster": {"server": f"http://127.0.0.1:{port}"}}],
        }
        (tmp_path / "config").write_text(yaml.safe_dump(kubeconfig))
        monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(port))
        monkeypatch.setenv("DAGLAB_LIVE", "0")
        for variable_name in (CONTEXT_ENV_VAR, "DAGLAB_SCRATCH"):
            monkeypatch.delenv(variable_name, raising=False)
        with run_temporary_stack(COURSE) as private_workspace:
            monkeypatch.setenv("DAGLAB_WORKSPACE", str(private_workspace.root))
            source = next(cell.source for cell in LESSON.cells if cell.id == "kubernetes-dag")
            save_dag_cell("l05_kubernetes.py", source.partition("\n")[2])
            assert not daglab.has("cluster")
            daglab.run("reviews_in_a_pod")
        readable_sockets, _, _ = select.select([listener], [], [], 0)
        assert not readable_sockets
    output = capsys.readouterr().out
    print(output)
    assert f"needs a Kubernetes context. Set `{CONTEXT_ENV_VAR}`" in output
    assert "raised: No Kubernetes context is configured" in output


def test_nbval_skip_tags():
    skipped_cell_ids = {
        cell.id for cell in LESSON.cells if "nbval-skip" in cell.metadata.get("tags", [])
    }
    runtime_cell_ids = {f"{runtime}-{suffix}" for runtime in PROVIDERS for suffix in ("dag", "run")}
    assert skipped_cell_ids == {*runtime_cell_ids, "cluster-run"}


def test_docker_task(run_runtime_cells):
    require_runtime("docker")
    _, run_output = run_runtime_cells("docker")
    assert "1 run succeeded" in run_output
    assert "'average': 3.75" in run_output
    assert "'python': '3.14'" in run_output
    assert "'in a container': True" in run_output


def test_spark_task(run_runtime_cells):
    require_runtime("spark")
    _, run_output = run_runtime_cells("spark")
    assert "1 run succeeded" in run_output
    assert "{'mug': 2.0, 'teapot': 4.5}" in run_output


def test_pod_manifest_without_dag_run(run_runtime_cells, client):
    require_runtime("kubernetes")
    runs_before = client.get_all_pages("/dags/reviews_in_a_pod/dagRuns", "dag_runs")
    _, pod_output = run_runtime_cells("kubernetes")
    _, *manifest_lines, last_line = pod_output.splitlines()
    pod = yaml.safe_load("\n".join(manifest_lines))
    container, _ = pod["spec"]["containers"]
    assert (pod["kind"], pod["metadata"]["namespace"]) == ("Pod", "default")
    assert container["image"] == "python:3.14-slim-bookworm"
    assert container["resources"]["requests"] == {"cpu": "100m", "memory": "128Mi"}
    assert last_line == "Airflow would send this manifest to Kubernetes. No pod was created."
    assert client.get_all_pages("/dags/reviews_in_a_pod/dagRuns", "dag_runs") == runs_before


def test_cluster_runs_pod(run_runtime_cells):
    require_runtime("cluster")
    _, run_output = run_runtime_cells("cluster")
    print(run_output)
    assert "1 run succeeded" in run_output
    assert "printed: Reading 2 reviews on k8s-airflow-pod-complaints-" in run_output
    assert "returned: ['The mug leaks']" in run_output
    assert "returned: 1" in run_output


FAILING_PODS = """
from airflow.sdk import dag, task

POD_OPTIONS = {"image": "python:3.14-slim-bookworm", "startup_check_interval_seconds": 1}

@dag(max_active_tasks=1)  # each task imports the provider, which is slow on a busy machine
def failing_pods():
    @task.kubernetes(**POD_OPTIONS, do_xcom_push=True)
    def raises():
        print("Before the end")
        raise ValueError("no reviews")

    @task.kubernetes(**POD_OPTIONS)
    def exits():
        import os

        os._exit(7)

    @task.kubernetes(**POD_OPTIONS)
    def never():
        pass

    raises(), exits()
    never.override(task_id="no_image", image="daglab-none:0", image_pull_policy="Never")()
    never.override(task_id="no_namespace", namespace="daglab-none")()
    oversized_resources = {"requests": {"memory": "900Ti"}}
    never.override(
        task_id="no_room", container_resources=oversized_resources, schedule_timeout_seconds=4
    )()

failing_pods()
"""


def test_cluster_pod_failure_reasons(read_output):
    require_runtime("cluster")
    save_dag_cell("failing_pods.py", FAILING_PODS)
    daglab.run("failing_pods", timeout=200)
    output = read_output()
    print(output)
    assert "printed: Before the end\n    raised: ValueError: no reviews" in output
    assert "The pod failed: Error, with exit code 7" in output
    assert "The pod did not start: Image for container 'base' cannot be pulled" in output
    assert 'The Kubernetes API rejected the request: namespaces "daglab-none" not found' in output
    assert "Insufficient memory" in output
    assert "api_version" not in output


@pytest.mark.parametrize("runtime", PROVIDERS)
def test_missing_provider_message(runtime, run_runtime_cells, workspace):
    if is_provider_installed(runtime):
        pytest.skip(f"the {runtime} provider is installed")
    save_output, run_output = run_runtime_cells(runtime)
    assert save_output == run_output
    assert "\n" not in run_output
    assert f"`./daglab install {runtime}`" in run_output
    assert not (workspace.dags / f"l05_{runtime}.py").exists()


@pytest.mark.parametrize(
    ("runtime", "advice"), [("docker", "Install Docker"), ("spark", "Java 17")]
)
def test_missing_program_message(runtime, advice, run_runtime_cells):
    if not is_provider_installed(runtime) or is_program_available(runtime):
        pytest.skip(f"needs the {runtime} provider on a machine that cannot run {runtime}")
    save_output, run_output = run_runtime_cells(runtime)
    assert save_output.startswith("Saved")
    assert "\n" not in run_output
    assert advice in run_output


def test_misspelled_decorator_is_not_missing_provider():
    failure = Failure("AttributeError", "task decorator 'dokker' not found")
    assert runtimes.find_missing_provider(failure) is None


def test_invalid_arguments(read_output):
    assert not daglab.has("podman")
    assert "Use one of: spark, docker, kubernetes" in read_output()
    daglab.pod("welcome", "nothing")
    assert "has no `@task.kubernetes` task 'nothing'" in read_output()
