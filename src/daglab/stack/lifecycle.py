"""Starts, stops, resets and reports on the services. Starting also replaces unhealthy services."""

import shutil
import sqlite3
import subprocess
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from daglab.errors import DaglabError, format_command
from daglab.service_errors import MIN_FREE_MEGABYTES
from daglab.stack import processes
from daglab.stack.ports import LOOPBACK, find_free_ports, is_port_in_use
from daglab.stack.readiness import ServiceNotReadyError, iter_ready_services
from daglab.stack.services import AIRFLOW, ALL_SERVICES, MINIO, Service
from daglab.workspace import ADMIN_USERNAME, StackEndpoints, Workspace

_LOG_TAIL_LINE_COUNT = 25


def _get_lifecycle_lock(workspace: Workspace) -> FileLock:
    """Return the reentrant lock that serializes start, stop and reset for `workspace`."""
    return FileLock(workspace.ensure_state_directory() / "control.lock", is_singleton=True)


def _list_service_names(services: Sequence[Service]) -> list[str]:
    return [service.name for service in services]


def _is_healthy(workspace: Workspace, service: Service, endpoints: StackEndpoints) -> bool:
    """Return True if `service` accepts a login and has not lost its main process."""
    return service.is_ready(endpoints) and not processes.is_orphaned(workspace, service.name)


def _reject_partial_container_stack(
    workspace: Workspace, managed_services: list[Service], unhealthy_services: list[Service]
) -> None:
    """Raise DaglabError if one of Airflow and MinIO is in a container and the other is down.

    Starting the other one locally would give tasks and notebooks two different buckets.
    """
    for service, counterpart in ((AIRFLOW, MINIO), (MINIO, AIRFLOW)):
        is_running = service in managed_services and service not in unhealthy_services
        if not (is_running and counterpart in unhealthy_services):
            continue
        if not processes.find_processes(workspace, service.name):
            raise DaglabError(
                f"{service.title} runs in a container, but {counterpart.title} does not respond. "
                "Run `docker compose up --wait airflow` to run both services in containers, or "
                "`docker compose down` to stop the containers. Then try again."
            )


def start_services(
    workspace: Workspace,
    services: Sequence[Service] = ALL_SERVICES,
    on_ready: Callable[[Service], None] = lambda service: None,
) -> list[Service]:
    """Launch each of `services` that is not healthy, and return the launched services.

    `on_ready` is called with each launched service when it accepts a login. If one of them fails to
    start, all launched services are stopped and DaglabError is raised.
    """
    with _get_lifecycle_lock(workspace):
        workspace.copy_missing_files()
        if processes.find_processes(workspace, *_list_service_names(ALL_SERVICES), only_moved=True):
            stop_services(workspace)  # they still use the previous path of the workspace
        endpoints = workspace.ensure_endpoints()
        for service in services:
            if service.is_external:
                service.probe(endpoints)  # raises StackError, because daglab cannot start it
        managed_services = [service for service in services if not service.is_external]
        unhealthy_services = [
            service
            for service in managed_services
            if not _is_healthy(workspace, service, endpoints)
        ]
        _reject_partial_container_stack(workspace, managed_services, unhealthy_services)
        processes.terminate_processes(workspace, *_list_service_names(unhealthy_services))

        new_ports = find_free_ports(
            name
            for name in _list_service_names(unhealthy_services)
            if is_port_in_use(endpoints.ports[name])
        )
        if MINIO.name in new_ports and AIRFLOW not in unhealthy_services:
            # Airflow's Connections contain the previous MinIO port.
            processes.terminate_processes(workspace, AIRFLOW.name)
            unhealthy_services.append(AIRFLOW)
        if new_ports:
            endpoints = endpoints.replace_ports(new_ports)
            workspace.save_endpoints(endpoints)

        try:
            main_processes = _launch_services(workspace, endpoints, unhealthy_services)
            _wait_until_ready(workspace, endpoints, main_processes, on_ready)
        except BaseException:
            processes.terminate_processes(workspace, *_list_service_names(unhealthy_services))
            raise
        return unhealthy_services


def _launch_services(
    workspace: Workspace, endpoints: StackEndpoints, services: list[Service]
) -> dict[Service, subprocess.Popen[bytes]]:
    """Launch `services` and return their main processes. All downloads finish before any launch."""
    commands = {
        service: service.build_command(workspace, endpoints, LOOPBACK) for service in services
    }
    return {
        service: processes.launch_process(workspace, service.name, arguments, environment)
        for service, (arguments, environment) in commands.items()
    }


def _wait_until_ready(
    workspace: Workspace,
    endpoints: StackEndpoints,
    main_processes: dict[Service, subprocess.Popen[bytes]],
    on_ready: Callable[[Service], None],
) -> None:
    """Wait for the launched services. Raise DaglabError with the cause or the log of a failure."""

    def has_exited(service: Service) -> bool:
        return main_processes[service].poll() is not None

    try:
        for service in iter_ready_services(main_processes, endpoints, has_exited):
            on_ready(service)
    except ServiceNotReadyError as error:
        if cause := _diagnose_start_failure(workspace, error.service):
            raise DaglabError(f"{error} {cause}") from None
        log_path = processes.get_log_path(workspace, error.service.name)
        log_lines = log_path.read_text(errors="replace").splitlines()
        log_tail = "\n".join(log_lines[-_LOG_TAIL_LINE_COUNT:])
        raise DaglabError(f"{error} The last lines of {log_path} are:\n{log_tail}") from None


def _diagnose_start_failure(workspace: Workspace, service: Service) -> str | None:
    """Return a message if the disk is full or the metadata database is corrupt, otherwise None."""
    free_megabytes = shutil.disk_usage(workspace.root).free // 2**20
    if free_megabytes < MIN_FREE_MEGABYTES:
        return (
            f"The disk of {workspace.root} has only {free_megabytes} MB free; the services need at "
            f"least {MIN_FREE_MEGABYTES} MB. Free some disk space, then run "
            f"`{format_command('start')}`."
        )
    if service is AIRFLOW:
        database_path = workspace.ensure_service_directory(AIRFLOW.name) / "airflow.db"
        if not _is_database_intact(database_path):
            return (
                f"The metadata database {database_path} is corrupt. Run "
                f"`{format_command('reset')}` to create a new database. Your notebooks, DAG files "
                "and progress are kept."
            )
    return None


def _is_database_intact(database_path: Path) -> bool:
    with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(database_path)) as database:
        database.execute("SELECT 1 FROM dag")
        return database.execute("PRAGMA quick_check").fetchall() == [("ok",)]
    return False


def stop_services(workspace: Workspace) -> None:
    """Terminate all local processes of `workspace`."""
    with _get_lifecycle_lock(workspace):
        processes.terminate_processes(workspace, *_list_service_names(ALL_SERVICES))


def reset_services(workspace: Workspace) -> None:
    """Delete the data of Airflow and MinIO, and restart both if Airflow was running."""
    with _get_lifecycle_lock(workspace):
        was_running = bool(processes.find_processes(workspace, AIRFLOW.name))
        if not was_running and AIRFLOW.is_ready(workspace.ensure_endpoints()):
            raise DaglabError(
                "Cannot reset Airflow, because it runs in a container. To delete Airflow's data, "
                "run `docker compose down --volumes`, then `docker compose up`."
            )
        processes.terminate_processes(workspace, AIRFLOW.name, MINIO.name)
        for service in (AIRFLOW, MINIO):
            shutil.rmtree(workspace.ensure_service_directory(service.name))
        if was_running:
            start_services(workspace, (AIRFLOW, MINIO))


def get_status(workspace: Workspace) -> dict[str, Any]:
    """Return the object that `daglab status --json` prints: health, URLs and credentials."""
    endpoints = workspace.ensure_endpoints()
    health_by_service = {
        service.name: _is_healthy(workspace, service, endpoints) for service in ALL_SERVICES
    }
    return {
        "ready": all(health_by_service.values()),
        "services": health_by_service,
        "airflow_url": endpoints.browser_url,
        "airflow_user": ADMIN_USERNAME,
        "airflow_password": endpoints.airflow_password,
        "airflow_proxy_url": endpoints.proxy_url,
        "jupyter_url": endpoints.jupyter_url,
        "minio_endpoint": endpoints.s3_endpoint,
        "workspace": str(workspace.root),
    }
