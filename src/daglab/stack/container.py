"""The entry point of the containers: `python -m daglab.stack.container setup | SERVICE | COMMAND`.

Every mode runs as the owner of the course directory, so that files written to the bind mounts
belong to that user on the host.
"""

import os
import pwd
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, NoReturn

from daglab.errors import DaglabError
from daglab.file_io import write_atomic
from daglab.stack.readiness import ServiceNotReadyError, iter_ready_services
from daglab.stack.services import AIRFLOW, ALL_SERVICES, JUPYTER, MINIO, Service
from daglab.workspace import ADMIN_USERNAME, StackEndpoints, Workspace

# The mount point of the `state` volume in `setup`. Airflow and MinIO mount it as their workspace.
STATE_VOLUME = Path("/state")
HOME = Path("/home/learner")
HEALTH_CHECK_CONFIG = Path("/tmp/health")  # the curl config file of the Compose health check
HEALTH_CHECK_PATHS = {AIRFLOW: "/api/v2/version", MINIO: "/minio/health/live", JUPYTER: "/api"}
REQUIRED_SERVICES = {MINIO: (MINIO,), AIRFLOW: (MINIO, AIRFLOW), JUPYTER: ALL_SERVICES}


class Owner(NamedTuple):
    """A numeric user id and group id."""

    uid: int
    gid: int


DEFAULT_OWNER = Owner(50000, 50000)  # replaces root; the official Airflow image has the same uid


def get_directory_owner(directory: Path) -> Owner:
    """Return the user as which the container must write to `directory`.

    With a rootless engine, uid 0 maps to the host's user and is returned unchanged. Otherwise uid 0
    is replaced by DEFAULT_OWNER: either root really owns the directory, or Docker Desktop shares it
    and maps every uid to the host's user.
    """
    directory_stat = directory.stat()
    is_host_root = Path("/proc/self/uid_map").read_text().split()[:2] == ["0", "0"]
    if directory_stat.st_uid == 0 and is_host_root:
        return DEFAULT_OWNER
    return Owner(directory_stat.st_uid, directory_stat.st_gid)


def switch_user(owner: Owner) -> None:
    """If this process is root, add a passwd entry and a home for `owner`; become that user."""
    if os.getuid() != 0:
        return
    if all(user.pw_uid != owner.uid for user in pwd.getpwall()):
        with open("/etc/passwd", "a") as passwd_file:
            passwd_file.write(f"learner:x:{owner.uid}:{owner.gid}::{HOME}:/bin/bash\n")
    HOME.mkdir(parents=True, exist_ok=True)
    os.chown(HOME, owner.uid, owner.gid)
    if owner.uid != 0:
        os.setgroups([])
        os.setgid(owner.gid)
        os.setuid(owner.uid)
    os.environ.update(HOME=str(HOME), SHELL="/bin/bash")


def _change_owner(directory: Path, owner: Owner, *chown_options: str) -> None:
    """Create `directory` and chown it recursively.

    A failure is ignored, because every user can write to a mount that has no owners.
    """
    directory.mkdir(exist_ok=True)
    subprocess.call(["chown", "--recursive", *chown_options, f"{owner.uid}:{owner.gid}", directory])


def _save_published_ports(workspace: Workspace, *services: Service) -> StackEndpoints:
    """Store the published ports of `services`, so that `daglab` on the host can connect to them."""
    ports = {
        service.name: int(os.environ[f"DAGLAB_{service.name.upper()}_PORT"]) for service in services
    }
    endpoints = workspace.ensure_endpoints()
    workspace.save_endpoints(replace(endpoints, ports=endpoints.ports | ports))
    return workspace.load_endpoints()


def initialize_workspace(workspace: Workspace, owner: Owner) -> None:
    """Create the files of `workspace` as `owner`, and copy the credentials to the state volume."""
    for directory in (workspace.work, workspace.dags, workspace.state_directory):
        _change_owner(directory, owner, "--from=0")  # Docker creates a missing mount as root
    if STATE_VOLUME.stat().st_uid != owner.uid:
        _change_owner(STATE_VOLUME, owner)
    switch_user(owner)
    if not os.access(workspace.root, os.R_OK | os.X_OK):
        raise DaglabError(
            "Only root can read the course directory, and the services do not run as root. "
            "Run `chown -R USER .` in that directory with a non-root USER, then try again."
        )
    workspace.copy_missing_files()
    endpoints = _save_published_ports(workspace, AIRFLOW, MINIO)
    Workspace(STATE_VOLUME).save_endpoints(replace(endpoints, jupyter_token=""))


def _report_readiness(service: Service, endpoints: StackEndpoints) -> None:
    """Wait for `service` and its dependencies, print its URLs, and enable the health check."""
    try:
        list(iter_ready_services(REQUIRED_SERVICES[service], endpoints))
    except ServiceNotReadyError as error:
        print(
            f"{error} To see the service's log, run `docker compose logs {error.service.name}`.",
            flush=True,
        )
        return
    output_lines = [f"{service.title} is ready."]
    if service is JUPYTER:
        output_lines.append(f"  Lessons   {endpoints.jupyter_url}")
        output_lines.append(endpoints.format_airflow_login())
    if service is AIRFLOW:
        output_lines.append(f"  Airflow   {endpoints.browser_url}")
        output_lines.append(
            f"            user {ADMIN_USERNAME}, password {endpoints.airflow_password}"
        )
    print("\n".join(output_lines), flush=True)
    health_check_url = endpoints.get_local_url(service.name) + HEALTH_CHECK_PATHS[service]
    write_atomic(HEALTH_CHECK_CONFIG, f"url = {health_check_url}\n")


def run_service(workspace: Workspace, service: Service) -> NoReturn:
    """Replace this process with `service`, listening on all interfaces of the container."""
    if service is JUPYTER:
        endpoints = _save_published_ports(workspace, JUPYTER)
    else:
        endpoints = workspace.load_endpoints()
    arguments, environment = service.build_command(workspace, endpoints, "0.0.0.0")
    if service is JUPYTER:
        # At level INFO, Jupyter logs URLs with the container's host name, which do not work.
        arguments += ["--ServerApp.log_level=WARN", "--ServerApp.allow_remote_access=False"]
        # Jupyter requires mode 0600 for connection files, which a Windows bind mount cannot store.
        environment["JUPYTER_RUNTIME_DIR"] = str(HOME / "runtime")
    os.chdir(workspace.ensure_service_directory(service.name))
    if os.fork() == 0:
        _report_readiness(service, endpoints)
        os._exit(0)
    _exec_with_tini(arguments, environment)


def _exec_with_tini(arguments: list[str], environment: dict[str, str]) -> NoReturn:
    """Run `arguments` under tini, which forwards signals and reaps orphaned processes."""
    os.execvpe("tini", ["tini", "-s", "--", *arguments], environment)


def main(arguments: list[str]) -> None:
    """Run the mode that `arguments` selects: `setup`, a service name, or any other command."""
    workspace = Workspace.find()
    owner = get_directory_owner(workspace.root)
    services_by_name = {service.name: service for service in ALL_SERVICES}
    match arguments:
        case []:
            raise DaglabError(
                f"Missing argument. Pass setup, {', '.join(services_by_name)} or a command to run."
            )
        case ["setup"]:
            initialize_workspace(workspace, owner)
        case [name] if name in services_by_name:
            HEALTH_CHECK_CONFIG.unlink(missing_ok=True)
            switch_user(owner)
            run_service(workspace, services_by_name[name])
        case _:
            switch_user(owner)
            _exec_with_tini(arguments, dict(os.environ))


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except (DaglabError, OSError) as error:
        sys.exit(str(error))
