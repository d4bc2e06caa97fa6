"""Landlock restrictions that keep graded DAG code away from Airflow's files and REST API.

Airflow forks a process for each parse, each task and the triggers. Each restricted process keeps
its sockets to its supervisor, which are all that the Task SDK needs.
"""

import json
import os
import socket
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

from daglab import landlock
from daglab.airflow_runtime.paths import AirflowHomePaths

# A JSON list of the TCP ports that DAG code may connect to. If it is unset, nothing is restricted.
ALLOWED_PORTS_ENV_VAR = "DAGLAB_ALLOWED_PORTS"
_WRITABLE_DIRECTORIES = ["/tmp", "/dev"]
_STDERR_FD = 2


def restrict_dag_processes(paths: AirflowHomePaths) -> None:
    """Restrict each future process that runs DAG code. Call it before forking the components.

    Raises:
        RuntimeError: Airflow would run DAG code without the restriction.
    """
    if ALLOWED_PORTS_ENV_VAR not in os.environ:
        return
    from airflow.sdk.execution_time import supervisor

    # The restriction is inherited through fork, and applied by one call in Airflow's child process.
    is_hook_called = "block_orm_access" in supervisor._fork_main.__code__.co_names
    if not is_hook_called or supervisor._task_process_uses_exec():
        raise RuntimeError(
            "Cannot restrict graded DAG code: Airflow must fork each child process and call "
            "supervisor.block_orm_access in that process. Use the pinned Airflow version on Linux, "
            "without DAGLAB_NO_FORK or [core] execute_tasks_new_python_interpreter."
        )
    allowed_ports = json.loads(os.environ[ALLOWED_PORTS_ENV_VAR])
    record_directories = [paths.log_directory, paths.dag_record_directory]
    sandbox_home = Path(tempfile.gettempdir(), "airflow-home")
    for directory in (*record_directories, sandbox_home):
        directory.mkdir(exist_ok=True)
    block_orm_access = supervisor.block_orm_access  # Airflow's last call before it runs DAG code

    def block_orm_access_and_restrict() -> None:
        block_orm_access()
        _revoke_inherited_descriptors(keep_path=paths.get_access_log_path(os.getpid()))
        # A correct answer may write to a relative path, or below AIRFLOW_HOME.
        os.chdir(sandbox_home)
        os.environ["AIRFLOW_HOME"] = str(sandbox_home)
        landlock.restrict_process(
            ["/"],
            _WRITABLE_DIRECTORIES,
            allowed_ports,
            write_without_symlinks=map(str, record_directories),
        )

    supervisor.block_orm_access = block_orm_access_and_restrict


def restrict_postgres(data_directory: Path) -> None:
    """Restrict the calling thread, which then starts PostgreSQL: SQL can run programs there."""
    if ALLOWED_PORTS_ENV_VAR in os.environ:
        landlock.restrict_process(["/"], [*_WRITABLE_DIRECTORIES, str(data_directory)], [])


def _revoke_inherited_descriptors(keep_path: Path) -> None:
    """Redirect inherited descriptors, such as the database's and the executor's, to /dev/null.

    They are not closed, because Python objects still refer to their numbers. The standard streams,
    the supervisor's sockets and the descriptor of `keep_path` are kept.
    """
    null_fd = os.open(os.devnull, os.O_RDWR)
    for fd in map(int, os.listdir("/proc/self/fd")):
        with suppress(OSError):  # the descriptor that listdir used is already closed
            is_kept = fd <= _STDERR_FD or os.readlink(f"/proc/self/fd/{fd}") == str(keep_path)
            if not is_kept and not _is_unix_socket(fd):
                os.dup2(null_fd, fd, inheritable=False)


def _is_unix_socket(fd: int) -> bool:
    """Return True if `fd` is a Unix domain socket, which is what a supervisor connects with."""
    if not stat.S_ISSOCK(os.fstat(fd).st_mode):
        return False
    with socket.socket(fileno=os.dup(fd)) as duplicate_socket:
        return duplicate_socket.family == socket.AF_UNIX
