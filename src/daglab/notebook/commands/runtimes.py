"""Commands for the optional runtimes: Spark, Docker, Kubernetes and the Amazon provider.

A probe DAG tests each runtime, because the kernel and the tasks can be in different containers.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from IPython.display import display

from daglab.airflow_client import tracebacks
from daglab.airflow_client.cascade import Cascade
from daglab.errors import DaglabError, format_command
from daglab.notebook.commands import session
from daglab.notebook.commands.output import display_user_errors
from daglab.notebook.rendering.blocks import Code, Text, View
from daglab.stack.kubernetes import CONTEXT_ENV_VAR
from daglab.stack.settings import build_airflow_environment
from daglab.workspace import Workspace

PROBE_DAG_ID = "runtime_probe"
PROBE_TIMEOUT_SECONDS = 60

_DECORATOR_BY_RUNTIME = {"spark": "pyspark", "docker": "docker", "kubernetes": "kubernetes"}
_FEATURE_BY_RUNTIME = {
    **{runtime: f"`@task.{decorator}`" for runtime, decorator in _DECORATOR_BY_RUNTIME.items()},
    "cluster": "running a pod",
    "amazon": "the Amazon provider",
}
# The keys are the requirements that runtime_probe.py.txt can report as missing.
_ADVICE_BY_REQUIREMENT = {
    "provider": "needs packages that are not installed. Run `{install_command}`, then restart "
    "daglab.",
    "java": "needs Java 17 or newer. Install Java, then restart daglab.",
    "engine": "needs a Docker engine that Airflow can connect to. Install Docker and start it.",
    "context": f"needs a Kubernetes context. Set `{CONTEXT_ENV_VAR}`; see docs/kubernetes.md.",
    "cluster": f"needs a connection to the Kubernetes cluster in `{CONTEXT_ENV_VAR}`. Start the "
    "cluster, then restart daglab.",
}


def display_missing_requirement(runtime: str, requirement: str) -> None:
    """Show that `runtime` lacks `requirement`, such as "provider" or "java", and how to add it."""
    extra_name = "kubernetes" if runtime == "cluster" else runtime
    install_command = format_command(f"install {extra_name}")
    advice = _ADVICE_BY_REQUIREMENT[requirement].format(install_command=install_command)
    display(View(f"Skipped: {_FEATURE_BY_RUNTIME[runtime]} {advice}"))


def find_missing_provider(failure: tracebacks.Failure) -> str | None:
    """Return the runtime whose missing provider caused the import error `failure`, or None."""
    for runtime, decorator in _DECORATOR_BY_RUNTIME.items():
        if failure.message == f"task decorator {decorator!r} not found":  # raised by Airflow
            return runtime
    return None


@display_user_errors
def has(runtime: str) -> bool:
    """Return whether tasks can use `runtime`. If they cannot, show what is missing.

    `runtime` is "spark", "docker", "kubernetes", "cluster" (a Kubernetes cluster) or "amazon".
    """
    if not isinstance(runtime, str) or runtime not in _FEATURE_BY_RUNTIME:
        raise DaglabError(
            f"There is no runtime {runtime!r}. Use one of: {', '.join(_FEATURE_BY_RUNTIME)}."
        )
    probe_source = Path(__file__).with_name(f"{PROBE_DAG_ID}.py.txt").read_text(encoding="utf-8")
    session.get_dag_directory().save_file(f"{PROBE_DAG_ID}.py", probe_source, force_parse=False)
    cascade = Cascade(session.get_client())
    cascade.trigger(PROBE_DAG_ID, {"feature": _DECORATOR_BY_RUNTIME.get(runtime, runtime)})
    cascade.follow(PROBE_TIMEOUT_SECONDS)
    if not cascade.ok:
        raise DaglabError(
            f"The DAG `{PROBE_DAG_ID}`, which tests the runtime {runtime!r}, did not succeed. "
            "Read the task log of that DAG in the Airflow UI."
        )
    missing_requirement = cascade.runs[0].task("find_missing_requirement").value
    if missing_requirement:
        display_missing_requirement(runtime, missing_requirement)
    return not missing_requirement


@display_user_errors
def pod(dag_id: str, task_id: str) -> None:
    """Show the pod manifest of the `@task.kubernetes` task `task_id`, without using a cluster."""
    dag = session.get_dag(dag_id)
    if task_id not in dag.tasks or dag.tasks[task_id].operator != "@task.kubernetes":
        raise DaglabError(
            f"The DAG `{dag_id}` has no `@task.kubernetes` task {task_id!r}. Pass the id of a "
            "task that uses this decorator."
        )
    workspace = Workspace.find()
    with tempfile.TemporaryDirectory(prefix="daglab-pod-") as airflow_home:
        manifest_path = Path(airflow_home, "pod.yaml")
        command = [sys.executable, "-P", "-m", "daglab.airflow_runtime.render_pod"]
        command += [str(workspace.dags / dag.file), dag_id, task_id, str(manifest_path)]
        environment = build_airflow_environment(workspace, Path(airflow_home))
        process = subprocess.run(command, env=environment, capture_output=True, text=True)
        if process.returncode != 0:
            failure = tracebacks.parse_traceback(process.stderr)
            raise DaglabError(f"Cannot build the pod manifest of the task `{task_id}`. {failure}")
        manifest = manifest_path.read_text(encoding="utf-8")
    note = Text("Airflow would send this manifest to Kubernetes. No pod was created.")
    display(View(f"Pod manifest of {task_id}", [Code(manifest), note]))
