"""Launches, finds and terminates the processes of a workspace's services.

Each service gets a tag in its environment, which its descendants inherit. The tag identifies them
after their parent has been killed, and an unrelated process that reuses a PID does not have it.
"""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil

from daglab.errors import DaglabError
from daglab.file_io import write_atomic
from daglab.polling import poll
from daglab.workspace import Workspace

SERVICE_ENV_VAR = "DAGLAB_SERVICE"  # the tag: "<service name>:<workspace id>:<workspace root>"
SIGTERM_GRACE_SECONDS = 3
STOP_TIMEOUT_SECONDS = 20


def get_log_path(workspace: Workspace, service_name: str) -> Path:
    """Return the file that receives the stdout and stderr of `service_name`."""
    return workspace.ensure_state_directory("logs") / f"{service_name}.log"


def _get_pid_path(workspace: Workspace, service_name: str) -> Path:
    return workspace.state_directory / f"{service_name}.pid"


def launch_process(
    workspace: Workspace, service_name: str, arguments: list[str], environment: dict[str, str]
) -> subprocess.Popen[bytes]:
    """Run `arguments` in a new session as the main process of `service_name`, and return it."""
    log_path = get_log_path(workspace, service_name)
    if log_path.exists():
        log_path.replace(log_path.with_suffix(".previous.log"))
    tagged_environment = {
        **environment,
        SERVICE_ENV_VAR: f"{service_name}:{_get_workspace_id(workspace)}:{workspace.root}",
        "SPT_NOENV": "1",  # stops setproctitle from overwriting the environment, and so the tag
    }
    with log_path.open("wb") as log_file:
        process = subprocess.Popen(
            arguments,
            env=tagged_environment,
            cwd=workspace.ensure_service_directory(service_name),
            stdin=subprocess.DEVNULL,
            stdout=log_file,
            stderr=log_file,
            start_new_session=True,
        )
    write_atomic(_get_pid_path(workspace, service_name), str(process.pid))
    return process


def _get_workspace_id(workspace: Workspace) -> str | None:
    """Return an id that survives renaming `workspace` and differs for a copy of it.

    Return None if the workspace has no state directory.
    """
    try:
        directory_stat = workspace.state_directory.stat()
    except FileNotFoundError:
        return None
    return f"{directory_stat.st_dev}-{directory_stat.st_ino}"


def find_processes(
    workspace: Workspace, *service_names: str, only_moved: bool = False
) -> set[psutil.Process]:
    """Return the live processes of `service_names`, with their descendants.

    With `only_moved`, return only those that were launched when `workspace` had another path.
    """
    workspace_id = _get_workspace_id(workspace)

    def is_matching_tag(tag: str) -> bool:
        service_name, _, location = tag.partition(":")
        tagged_id, _, tagged_root = location.partition(":")
        if service_name not in service_names:
            return False
        if tagged_root == str(workspace.root):
            return not only_moved
        return tagged_id == workspace_id

    matching_processes: set[psutil.Process] = set()
    for pid in psutil.pids():
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            if process in matching_processes:
                continue
            if is_matching_tag(process.environ().get(SERVICE_ENV_VAR, "")):
                matching_processes |= {process, *process.children(recursive=True)}
    return {
        process
        for process in matching_processes
        if process.pid != os.getpid() and is_alive(process)
    }


def is_alive(process: psutil.Process) -> bool:
    """Return True if `process` exists and is not a zombie."""
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def is_orphaned(workspace: Workspace, service_name: str) -> bool:
    """Return True if the main process of `service_name` has exited and other processes remain."""
    try:
        main_pid = int(_get_pid_path(workspace, service_name).read_text())
    except FileNotFoundError, ValueError:
        return False
    live_pids = {process.pid for process in find_processes(workspace, service_name)}
    return bool(live_pids) and main_pid not in live_pids


def terminate_processes(workspace: Workspace, *service_names: str) -> None:
    """Send SIGTERM to the processes of `service_names`, and SIGKILL after the grace period.

    Raise DaglabError if any is still alive after STOP_TIMEOUT_SECONDS.
    """
    signalled_processes: set[psutil.Process] = set()
    for elapsed_seconds in poll(timeout=STOP_TIMEOUT_SECONDS):
        remaining_processes = find_processes(workspace, *service_names) | set(
            filter(is_alive, signalled_processes)
        )
        if not remaining_processes:
            return
        for process in remaining_processes:
            with suppress(psutil.Error):
                if elapsed_seconds > SIGTERM_GRACE_SECONDS:
                    process.kill()
                elif process not in signalled_processes:
                    process.terminate()
        signalled_processes |= remaining_processes
    pid_text = ", ".join(str(process.pid) for process in remaining_processes)
    raise DaglabError(
        f"The processes with PIDs {pid_text} did not exit within {STOP_TIMEOUT_SECONDS} seconds. "
        "Run the command again. If the processes still do not exit, restart the computer."
    )
