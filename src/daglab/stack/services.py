"""The three services, each with its command and its readiness probe."""

import json
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass

import httpx

from daglab.airflow_runtime.paths import AirflowHomePaths
from daglab.course.package_paths import PACKAGE_DIRECTORY
from daglab.errors import StackError
from daglab.file_io import write_atomic
from daglab.stack import binary_cache
from daglab.stack.jupyter_settings import configure_jupyter
from daglab.stack.ports import is_port_in_use
from daglab.stack.sample_packages import build_sample_packages
from daglab.stack.settings import build_airflow_environment, build_base_environment
from daglab.workspace import ADMIN_USERNAME, StackEndpoints, Workspace

PROBE_TIMEOUT_SECONDS = 10

Command = tuple[list[str], dict[str, str]]  # the arguments and the environment of a process


@dataclass(frozen=True)
class Service:
    """A server that daglab can start."""

    name: str
    title: str
    # Writes the service's config files. The last parameter is the IP address to bind.
    build_command: Callable[[Workspace, StackEndpoints, str], Command]
    probe: Callable[[StackEndpoints], object]  # raises an exception unless a login succeeds
    url_env_var: str = ""  # the environment variable that selects an external server

    @property
    def is_external(self) -> bool:
        """Whether the user has configured a server that daglab does not manage."""
        return bool(os.environ.get(self.url_env_var))

    def is_ready(self, endpoints: StackEndpoints) -> bool:
        """Return True if the service accepts the credentials in `endpoints`."""
        if not self.is_external and not is_port_in_use(endpoints.ports[self.name]):
            return False
        try:
            self.probe(endpoints)
        except StackError, httpx.HTTPError:
            return False
        return True


def _build_airflow_command(
    workspace: Workspace, endpoints: StackEndpoints, bind_address: str
) -> Command:
    airflow_home = workspace.ensure_service_directory("airflow")
    database_path = airflow_home / "airflow.db"
    if not database_path.exists():
        write_atomic(database_path, binary_cache.ensure_database_template().read_bytes())
    passwords_path = airflow_home / "passwords.json"
    write_atomic(
        passwords_path, json.dumps({ADMIN_USERNAME: endpoints.airflow_password}), mode=0o600
    )
    course_settings = workspace.course.settings
    seed_data = {
        "variables": course_settings.variables,
        "pools": course_settings.pools,
        "connections": {
            "minio": endpoints.minio_connection_fields,
            "aws_default": endpoints.aws_connection_fields,
        },
        "postgres": {
            "programs": str(binary_cache.ensure_postgres() / "bin"),
            "database": course_settings.bucket,
        },
    }
    execution_api_url = f"{endpoints.get_local_url('airflow')}/execution/"
    environment = {
        **build_airflow_environment(workspace, airflow_home),
        **build_sample_packages(airflow_home, workspace.course),
        "DAGLAB_SEED": json.dumps(seed_data),
        "PYTHONBREAKPOINT": "daglab.airflow_runtime.required.debugger.start_debugger",
        "AIRFLOW__CORE__PLUGINS_FOLDER": str(PACKAGE_DIRECTORY / "airflow_runtime" / "plugins"),
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(passwords_path),
        "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": execution_api_url,
        "AIRFLOW__API__HOST": bind_address,
        "AIRFLOW__API__PORT": str(endpoints.ports["airflow"]),
    }
    return [sys.executable, "-P", "-m", "daglab.airflow_runtime"], environment


def read_airflow_warnings(workspace: Workspace) -> list[str]:
    """Return the warnings about its configuration that Airflow stored at its last start."""
    paths = AirflowHomePaths(workspace.ensure_service_directory("airflow"))
    return paths.startup_warnings.read().get("messages", [])


def _probe_airflow(endpoints: StackEndpoints) -> None:
    from daglab.airflow_client.client import Client

    with Client(endpoints, timeout=PROBE_TIMEOUT_SECONDS) as client:
        client.wait_until_ready()


def _build_minio_command(
    workspace: Workspace, endpoints: StackEndpoints, bind_address: str
) -> Command:
    arguments = [
        str(binary_cache.ensure_minio()),
        "server",
        "--quiet",
        *("--certs-dir", "certs"),
        *("--address", f"{bind_address}:{endpoints.ports['minio']}"),
        str(workspace.ensure_service_directory("minio") / "data"),
    ]
    environment = build_base_environment(workspace) | {
        "MINIO_ROOT_USER": ADMIN_USERNAME,
        "MINIO_ROOT_PASSWORD": endpoints.minio_password,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
        "MINIO_CI_CD": "on",  # does not preallocate 1 GB of buffers, and allows the root disk
    }
    return arguments, environment


def _probe_minio(endpoints: StackEndpoints) -> None:
    from daglab.storage import Bucket

    Bucket(endpoints).ensure_exists()


def _build_jupyter_command(
    workspace: Workspace, endpoints: StackEndpoints, bind_address: str
) -> Command:
    server_options: dict[str, object] = {
        "ServerApp.ip": bind_address,
        "ServerApp.port": endpoints.ports["jupyter"],
        "ServerApp.port_retries": 0,
    }
    if endpoints.codespace_host:
        server_options["ServerApp.local_hostnames"] = ["localhost", endpoints.codespace_host]
        server_options["ServerApp.allow_origin"] = f"https://{endpoints.codespace_host}"
    options, environment = configure_jupyter(workspace, endpoints, server_options)
    arguments = [sys.executable, "-P", "-m", "daglab.stack.jupyter", *options]
    return arguments, environment | {"JUPYTER_TOKEN": endpoints.jupyter_token}


def request_jupyter_api(endpoints: StackEndpoints, resource: str) -> httpx.Response:
    """Return the response of JupyterLab to GET /api/`resource`, or raise httpx.HTTPError."""
    return httpx.get(
        f"{endpoints.get_local_url('jupyter')}/api/{resource}",
        headers={"Authorization": f"token {endpoints.jupyter_token}"},
        timeout=PROBE_TIMEOUT_SECONDS,
        trust_env=False,
        verify=False,  # the request is plain HTTP, and loading CA certificates is slow
    ).raise_for_status()


def _probe_jupyter(endpoints: StackEndpoints) -> None:
    request_jupyter_api(endpoints, "status")


AIRFLOW = Service(
    "airflow", "Airflow", _build_airflow_command, _probe_airflow, "DAGLAB_AIRFLOW_URL"
)
MINIO = Service("minio", "MinIO", _build_minio_command, _probe_minio, "DAGLAB_S3_URL")
JUPYTER = Service("jupyter", "JupyterLab", _build_jupyter_command, _probe_jupyter)
ALL_SERVICES = (AIRFLOW, MINIO, JUPYTER)
