"""Starts a stock `airflow standalone` from the same packages, without its example DAGs.

With default options it is the baseline of the benchmarks. With LOW_LATENCY_OPTIONS, tests/stock
runs the lessons on it.
"""

import json
import os
import shlex
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from daglab.airflow_client import resources
from daglab.airflow_client.client import Client
from daglab.errors import StackError
from daglab.file_io import write_atomic
from daglab.polling import wait_until
from daglab.stack import binary_cache, lifecycle, processes, sample_packages, settings
from daglab.stack.services import MINIO
from daglab.workspace import ADMIN_USERNAME, WORKER_SLOTS, Workspace
from support import COURSE

STARTUP_TIMEOUT_SECONDS = 180

# These options only reduce latency; none of them changes a result.
LOW_LATENCY_OPTIONS = {
    "core": {
        "parallelism": WORKER_SLOTS,
        "min_serialized_dag_update_interval": 0,
        "killed_task_cleanup_time": 2,
    },
    "dag_processor": {
        "refresh_interval": 0,
        "bundle_refresh_check_interval": 0,
        "min_file_process_interval": 3600,  # a saved file does not queue behind unchanged ones
        "stale_dag_threshold": 0,
    },
    "scheduler": {
        "scheduler_idle_sleep_time": 0.1,
        "scheduler_heartbeat_sec": 0,  # stock_kernel.py detects each loop by its heartbeat
        "parsing_cleanup_interval": 1,
    },
    "workers": {"min_heartbeat_interval": 1},
}

# An airflow_local_settings.py that makes Airflow start processes as it does on macOS.
_SPAWN_LOCAL_SETTINGS = """import sys, wrapt
@wrapt.when_imported("airflow.sdk.execution_time.supervisor")
def enable_fork_exec(supervisor):
    supervisor._FORK_EXEC_PLATFORMS.add(sys.platform)
"""
_POSTGRES_PROGRAM = """import sys, pathlib
from daglab.airflow_runtime.postgres import LazyPostgresServer
LazyPostgresServer(pathlib.Path.cwd(), *sys.argv[1:]).serve_connections()
"""


def start_stock_airflow(workspace: Workspace, low_latency: bool = False) -> None:
    """Start Airflow in `workspace`, and wait until all four components are healthy.

    `low_latency` applies LOW_LATENCY_OPTIONS, and adds the Connections that the lessons need.
    """
    endpoints = workspace.ensure_endpoints()
    airflow_home = workspace.ensure_state_directory("airflow")
    passwords_path = airflow_home / "passwords.json"
    passwords_path.write_text(json.dumps({ADMIN_USERNAME: endpoints.airflow_password}))
    environment = settings.build_base_environment(workspace) | {
        "AIRFLOW_HOME": str(airflow_home),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__CORE__DAGS_FOLDER": str(workspace.dags),
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(passwords_path),
        "AIRFLOW__API__HOST": "127.0.0.1",
        "AIRFLOW__API__PORT": str(endpoints.ports["airflow"]),
        "AIRFLOW__API__BASE_URL": endpoints.airflow_url,
        "AIRFLOW__API__SECRET_KEY": endpoints.jupyter_token,  # stock_kernel.py signs with it
        "AIRFLOW_CONN_MINIO": json.dumps(endpoints.minio_connection_fields),
    }
    if os.environ.get("DAGLAB_NO_FORK") == "1":
        write_atomic(airflow_home / "config" / "airflow_local_settings.py", _SPAWN_LOCAL_SETTINGS)
        environment["AIRFLOW__CORE__MP_START_METHOD"] = "spawn"
    if low_latency:
        environment["AIRFLOW_CONN_POSTGRES_DEFAULT"] = _start_postgres(workspace)
        environment["AIRFLOW_CONN_AWS_DEFAULT"] = json.dumps(endpoints.aws_connection_fields)
        environment |= sample_packages.build_sample_packages(airflow_home, COURSE)
        environment["PATH"] = _hide_uv(environment["PATH"], airflow_home / "bin")
        for section, options in LOW_LATENCY_OPTIONS.items():
            for name, value in options.items():
                environment[f"AIRFLOW__{section}__{name}".upper()] = str(value)
    command = [sys.executable, "-P", "-m", "airflow", "standalone"]
    processes.launch_process(workspace, "airflow", command, environment)
    with Client(endpoints) as client:
        wait_until(lambda: _is_healthy(client), "stock Airflow", STARTUP_TIMEOUT_SECONDS)


def _is_healthy(client: Client) -> bool:
    """Return True if the API responds and reports every component as healthy."""
    try:
        components = client.get("/monitor/health").values()
    except StackError:
        return False
    return {component["status"] for component in components} == {"healthy"}


def _start_postgres(workspace: Workspace) -> str:
    """Start the course's PostgreSQL as part of the Airflow service; return its Connection JSON."""
    bin_directory = binary_cache.ensure_postgres() / "bin"
    command = [sys.executable, "-c", _POSTGRES_PROGRAM, str(bin_directory), COURSE.settings.bucket]
    environment = settings.build_base_environment(workspace)
    processes.launch_process(workspace, "airflow", command, environment)
    connection_path = workspace.ensure_state_directory("airflow") / "postgres.json"
    wait_until(connection_path.exists, "PostgreSQL to reserve its port", 60)
    return connection_path.read_text()


def _hide_uv(search_path: str, shim_directory: Path) -> str:
    """Return `search_path` without uv, which Airflow would prefer and which needs the network.

    `shim_directory` replaces each directory that contains uv, with a script for each other program.
    """
    shim_directory.mkdir(exist_ok=True)
    directories = [Path(directory) for directory in search_path.split(os.pathsep)]
    uv_directories = [directory for directory in directories if (directory / "uv").exists()]
    for directory in reversed(uv_directories):
        for program in directory.iterdir():
            if program.name != "uv":
                # Not a symlink, through which Python would not find its virtualenv.
                shim_path = shim_directory / program.name
                shim_path.write_text(f'#!/bin/sh\nexec {shlex.quote(str(program))} "$@"\n')
                shim_path.chmod(0o755)
    return os.pathsep.join(
        str(shim_directory if directory in uv_directories else directory)
        for directory in directories
    )


def _write_kernel_startup_file(workspace: Workspace, low_latency: bool) -> Path:
    """Write the PYTHONSTARTUP file that installs a stock client in a kernel; return its path."""
    client_class = "LowLatencyStockClient" if low_latency else "StockClient"
    # The client is imported as a module, so that a notebook's variables cannot shadow its names.
    lines = [
        "import sys",
        f"sys.path.append({str(Path(__file__).parent)!r})",
        "import stock_kernel",
        f"stock_kernel.install_client(stock_kernel.{client_class})",
    ]
    path = workspace.ensure_state_directory() / "startup.py"
    path.write_text("\n".join(lines), encoding="utf-8")
    return path


@contextmanager
def stock_stack(low_latency: bool = False) -> Iterator[tuple[Workspace, dict[str, str]]]:
    """Run a new stock Airflow and MinIO; yield their workspace and a kernel's environment."""
    with tempfile.TemporaryDirectory(prefix="stock-") as directory:
        workspace = Workspace(Path(directory))
        try:
            lifecycle.start_services(workspace, [MINIO])
            start_stock_airflow(workspace, low_latency)
            with Client(workspace.load_endpoints()) as client:
                for key, value in COURSE.settings.variables.items():
                    resources.set_variable(client, key, value)
                for name, slots in COURSE.settings.pools.items():
                    resources.set_pool(client, name, slots)
            startup_path = _write_kernel_startup_file(workspace, low_latency)
            environment = {"PYTHONSTARTUP": str(startup_path), "DAGLAB_LIVE": "0"}
            yield workspace, settings.build_base_environment(workspace) | environment
        finally:
            lifecycle.stop_services(workspace)
