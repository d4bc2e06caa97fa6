"""Exceptions that daglab displays to the user as a message, without a traceback."""

import shlex
import sys
from errno import EDQUOT, ENOSPC
from pathlib import Path


class DaglabError(Exception):
    """An error that the user can correct. The message names the cause and the next step."""

    def _render_traceback_(self) -> list[str]:
        """Return the lines that IPython displays instead of the stack frames."""
        return [f"{type(self).__name__}: {self}"]


class StackError(DaglabError):
    """A failure of Airflow, MinIO or PostgreSQL. It never makes a learner's answer fail.

    `remedy` is the next step for the user. Omit it only if a service is down: the default
    advises starting the services.
    """

    def __init__(self, cause: str, remedy: str = "") -> None:
        self.cause = cause
        self.remedy = remedy or (
            f"Run `daglab.start()` in a cell, or `{format_command('start')}` in a terminal (with "
            "containers: `docker compose up`), then try again."
        )
        super().__init__(f"{cause} {self.remedy}")


class WorkersBusyError(StackError):
    """Tasks of the DAGs in `dag_ids` occupy the worker slots or pool slots that a DAG run needs."""

    def __init__(self, dag_ids: list[str]) -> None:
        super().__init__(
            f"Tasks of {', '.join(dag_ids)} occupy the worker slots or pool slots that this DAG "
            "run needs.",
            f'Wait until those tasks finish, or stop them with `daglab.stop("{dag_ids[0]}")`. '
            "Then try again.",
        )


def format_command(arguments: str, working_directory: Path | None = None) -> str:
    """Return the shell command that runs daglab with `arguments` from `working_directory`.

    In a clone, this is the launcher next to .venv. Otherwise it is the installed `daglab` script.
    """
    launcher = Path(sys.prefix).parent / "daglab"
    if not (launcher.is_file() and sys.prefix.endswith(".venv")):
        return f"daglab {arguments}"
    if working_directory in (None, launcher.parent):
        return f"./daglab {arguments}"
    return f"{shlex.quote(str(launcher))} {arguments}"


def format_os_error(error: OSError) -> str:
    """Return the reason and file name of `error`, with a next step if the disk is full."""
    message = str(error.strerror or error)
    if error.filename:
        message += f": {error.filename}"
    if error.errno in (ENOSPC, EDQUOT):
        message += ". Free some disk space, then try again."
    return message
