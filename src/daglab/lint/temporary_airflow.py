"""A temporary Airflow that only parses, without the course's files, Variables or Connections."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from daglab.airflow_client.client import Client, build_path
from daglab.course import Course
from daglab.course.package_paths import get_shipped_root
from daglab.course.schemas import CourseSettings
from daglab.stack import lifecycle
from daglab.stack.services import AIRFLOW, Command
from daglab.workspace import StackEndpoints, Workspace

PARSE_TIMEOUT_SECONDS = 30  # Airflow's default; the course's stack uses a shorter timeout
_PROCESSOR_TIMEOUT_SECONDS = PARSE_TIMEOUT_SECONDS + 5
# One request waits for all files, and Airflow already limits the time for each file.
_REQUEST_TIMEOUT_SECONDS = 24 * 60 * 60
_EXTERNAL_SERVICE_VARIABLES = (
    "DAGLAB_AIRFLOW_URL",
    "DAGLAB_BROWSER_URL",
    "DAGLAB_S3_URL",
    "DAGLAB_KUBERNETES_CONTEXT",
)


def create_empty_workspace(root: Path, variables: Mapping[str, str]) -> Workspace:
    """Return a workspace at `root` with no course files, and only these Airflow `variables`."""
    course = Course(get_shipped_root())
    course.settings = CourseSettings(bucket=course.settings.bucket, variables=dict(variables))
    return Workspace(root, course)


@contextmanager
def run_temporary_airflow(workspace: Workspace, dags_source: Path) -> Iterator[Client]:
    """Start a parse-only Airflow in `workspace`, yield its client, and stop it on exit.

    The directory `dags_source` is moved to the workspace's dags/ after the default Connections
    are deleted, so that no DAG file can read them.
    """
    with patch.dict(os.environ, DAGLAB_ONLY_PARSE="1"):
        for name in _EXTERNAL_SERVICE_VARIABLES:
            os.environ.pop(name, None)
        workspace.dags.mkdir(parents=True)
        try:
            lifecycle.start_services(workspace, [replace(AIRFLOW, build_command=_build_command)])
            with Client(workspace.load_endpoints(), timeout=_REQUEST_TIMEOUT_SECONDS) as client:
                for connection in client.get_all_pages("/connections", "connections"):
                    client.delete(build_path("connections", connection["connection_id"]))
                dags_source.replace(workspace.dags)
                yield client
        finally:
            lifecycle.stop_services(workspace)


def _build_command(workspace: Workspace, endpoints: StackEndpoints, address: str) -> Command:
    """Return Airflow's command, with the user's PYTHONPATH and Airflow's default parse timeout."""
    arguments, environment = AIRFLOW.build_command(workspace, endpoints, address)
    python_paths = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    return arguments, environment | {
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, python_paths)),
        "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": str(PARSE_TIMEOUT_SECONDS),
        "AIRFLOW__DAG_PROCESSOR__DAG_FILE_PROCESSOR_TIMEOUT": str(_PROCESSOR_TIMEOUT_SECONDS),
    }
