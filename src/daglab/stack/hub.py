"""The single-user command for JupyterHub: starts one student's stack, then their Jupyter server."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import NoReturn

from daglab.errors import DaglabError
from daglab.stack import lifecycle
from daglab.stack.jupyter_settings import configure_jupyter
from daglab.stack.ports import find_free_ports
from daglab.stack.services import AIRFLOW, ALL_SERVICES, MINIO
from daglab.workspace import StackEndpoints, Workspace


def run_single_user_server(spawner_arguments: list[str]) -> NoReturn:
    """Start Airflow and MinIO, then exec the Jupyter server with `spawner_arguments`."""
    hub_environment = {
        name: value for name, value in os.environ.items() if name.startswith("JUPYTERHUB_")
    }
    if "JUPYTERHUB_API_TOKEN" not in hub_environment or not find_spec("jupyterhub"):
        raise DaglabError(
            "`daglab hub` must be started by a JupyterHub spawner, after `daglab install hub`. "
            "See docs/hub.md."
        )
    workspace_root = Path(os.environ.get("DAGLAB_WORKSPACE") or Path.home() / "daglab")
    workspace_root.mkdir(mode=0o700, parents=True, exist_ok=True)
    workspace = Workspace(workspace_root)
    lifecycle.stop_services(workspace)
    # Another student may now listen on the previous ports, and must not receive a password.
    ports = find_free_ports(service.name for service in ALL_SERVICES)
    workspace.save_endpoints(StackEndpoints(ports))
    endpoints = workspace.load_endpoints()
    options, environment = configure_jupyter(
        workspace, endpoints, {"ServerApp.default_url": endpoints.jupyter_start_path}
    )
    _stop_services_on_exit(environment)
    lifecycle.start_services(workspace, (AIRFLOW, MINIO))
    command = [sys.executable, "-P", "-m", "daglab.stack.jupyter", "--hub"]
    os.chdir(workspace_root)
    os.execve(
        sys.executable, [*command, *options, *spawner_arguments], environment | hub_environment
    )


def _stop_services_on_exit(environment: dict[str, str]) -> None:
    """Start a process that runs `daglab stop` in `environment` when this process exits.

    The new process waits for EOF on a pipe, which also occurs after SIGKILL.
    """
    read_fd, write_fd = os.pipe()
    os.set_inheritable(write_fd, True)
    command = ["sh", "-c", 'read _; exec "$0" -P -m daglab stop', sys.executable]
    subprocess.Popen(command, stdin=read_fd, env=environment, start_new_session=True)
    os.close(read_fd)
