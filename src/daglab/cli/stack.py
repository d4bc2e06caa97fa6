"""The commands that manage a course directory and its services."""

import json
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from daglab.errors import DaglabError, format_command
from daglab.stack import binary_cache, browser, lifecycle, packages, processes
from daglab.stack.ports import LOOPBACK
from daglab.stack.services import AIRFLOW, ALL_SERVICES, JUPYTER, Service, read_airflow_warnings
from daglab.workspace import Workspace

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_MONITOR_INTERVAL_SECONDS = 1


def _print_urls(workspace: Workspace) -> None:
    endpoints = workspace.load_endpoints()
    print(f"\n  Lessons   {endpoints.jupyter_url}")
    print(endpoints.format_airflow_login())
    print(f"  MinIO     {endpoints.s3_endpoint}\n", flush=True)


def _print_service_ready(service: Service) -> None:
    print(f"{service.title} is ready.", flush=True)


def start_stack(
    detach: Annotated[
        bool, typer.Option("--detach", help="Run the services in the background and exit.")
    ] = False,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Do not open the lessons in a browser.")
    ] = False,
) -> None:
    """Start Airflow, MinIO and JupyterLab. Services that are already running are not restarted."""
    workspace = Workspace.find()
    for signal_number in _STOP_SIGNALS:
        signal.signal(signal_number, signal.default_int_handler)
    print("Starting the services...", flush=True)
    launched_services = lifecycle.start_services(workspace, on_ready=_print_service_ready)
    if not launched_services:
        print("Airflow, MinIO and JupyterLab are already running.")
    if AIRFLOW in launched_services:
        for warning in read_airflow_warnings(workspace):
            print(warning)
    has_launched_jupyter = JUPYTER in launched_services
    try:
        _print_urls(workspace)
        if not no_browser and (has_launched_jupyter or not launched_services):
            browser.open_lessons(workspace)
        # Only the command that launched JupyterLab stays in the foreground and stops the stack.
        if detach or not has_launched_jupyter:
            print(f"To stop the services, run `{format_command('stop')}`.")
            return
        print("Press Ctrl-C to stop the services.", flush=True)
        _monitor_services(workspace)
    except KeyboardInterrupt:
        for signal_number in _STOP_SIGNALS:
            signal.signal(signal_number, signal.SIG_IGN)
        lifecycle.stop_services(workspace)
        print("\nStopped all services. Your notebooks, DAG files and progress are kept.")


def _monitor_services(workspace: Workspace) -> None:
    """Print a message when a service exits. Return when all services have exited."""
    processes_by_service = {
        service: processes.find_processes(workspace, service.name) for service in ALL_SERVICES
    }
    while any(processes_by_service.values()):
        time.sleep(_MONITOR_INTERVAL_SECONDS)
        for service, known_processes in processes_by_service.items():
            if any(map(processes.is_alive, known_processes)):
                continue
            processes_by_service[service] = processes.find_processes(workspace, service.name)
            if known_processes and not processes_by_service[service]:
                print(
                    f"{service.title} has stopped. To restart it, run "
                    f"`{format_command('start')}` in another terminal.",
                    flush=True,
                )


def stop_stack() -> None:
    """Stop all services. Notebooks, DAG files, DAG runs, objects and progress are kept."""
    lifecycle.stop_services(Workspace.find())
    print("Stopped all services.")


def show_status(
    as_json: Annotated[bool, typer.Option("--json", help="Print the status as JSON.")] = False,
) -> None:
    """Show which services are running, with their URLs and the Airflow login."""
    workspace = Workspace.find()
    stack_status = lifecycle.get_status(workspace)
    if as_json:
        print(json.dumps(stack_status, indent=2))
        return
    for service in ALL_SERVICES:
        state = "ready" if stack_status["services"][service.name] else "down"
        print(f"{service.title:<11} {state}")
    if any(stack_status["services"].values()):
        _print_urls(workspace)
    if not stack_status["ready"]:
        print(f"To start the services that are down, run `{format_command('start')}`.")


def reset_lesson_or_stack(
    lesson: Annotated[str | None, typer.Argument(help="A lesson number, such as 6.")] = None,
) -> None:
    """Restore the original notebook of LESSON. Without LESSON, erase Airflow's and MinIO's data."""
    workspace = Workspace.find()
    if lesson is None:
        lifecycle.reset_services(workspace)
        print("Erased Airflow's and MinIO's data. Your notebooks, DAG files and progress are kept.")
        return
    backup_path = workspace.reset_lesson(lesson)
    print(f"Restored the original notebook of lesson {lesson}.")
    if backup_path:
        print(f"Your previous notebook is now {backup_path.relative_to(workspace.root)}.")
        print("If the lesson is open in JupyterLab, choose File > Reload Notebook from Disk.")


def create_workspace(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="The directory to create.")],
) -> None:
    """Create a course directory, or add the missing files to one. Edited files are not changed."""
    Workspace(directory).copy_missing_files()
    print(f"The course directory {directory} is ready. Run `daglab start` in that directory.")


def download_servers() -> None:
    """Download MinIO and PostgreSQL now, so that the first start needs no network."""
    binary_cache.populate_cache()
    print(f"MinIO and PostgreSQL are installed in {binary_cache.get_cache_directory()}.")


def install_package(
    package: Annotated[
        str, typer.Argument(help="An Airflow provider, such as amazon or http; or spark or dask.")
    ],
) -> None:
    """Install a provider or an optional package. Airflow is restarted if no DAG run is active."""
    if not packages.install_package(package):
        print(f"{package} is already installed.")
        return
    print(f"Installed {package}.")
    with suppress(DaglabError):  # outside a course directory there is no Airflow to restart
        workspace = Workspace.find()
        if processes.find_processes(workspace, AIRFLOW.name):
            _restart_airflow_if_idle(workspace)


def _restart_airflow_if_idle(workspace: Workspace) -> None:
    from daglab.airflow_client.client import Client
    from daglab.airflow_client.runs import list_active_run_keys

    print(
        f"Airflow loads new packages when it restarts: run `{format_command('stop')}`, "
        f"then `{format_command('start')}`."
    )
    with Client(workspace.load_endpoints()) as client:
        if list_active_run_keys(client):
            return
    processes.terminate_processes(workspace, AIRFLOW.name)
    lifecycle.start_services(workspace, [AIRFLOW])
    print("No DAG run was active, so daglab has restarted Airflow for you.")


def run_airflow_cli(context: typer.Context) -> None:
    """Run the Airflow CLI on this course's Airflow. Example: daglab airflow dags list."""
    workspace = Workspace.find()
    if not processes.find_processes(workspace, AIRFLOW.name):
        raise DaglabError(
            f"Airflow is not running on this machine for {workspace.root}. "
            f"Run `{format_command('start')}` first. With containers, run "
            "`docker compose exec airflow as-learner daglab airflow ...`."
        )
    _, environment = AIRFLOW.build_command(workspace, workspace.load_endpoints(), LOOPBACK)
    airflow_home = workspace.ensure_service_directory(AIRFLOW.name)
    environment |= json.loads((airflow_home / "secrets.json").read_bytes())
    del environment["PYTHONBREAKPOINT"]  # this process has a terminal, so the standard pdb works
    os.execve(sys.executable, [sys.executable, "-P", "-m", "airflow", *context.args], environment)


def run_hub_server(context: typer.Context) -> None:
    """Start one student's server on a JupyterHub. Set it as Spawner.cmd; see docs/hub.md."""
    from daglab.stack.hub import run_single_user_server

    run_single_user_server(context.args)
