"""Implements `breakpoint()` in a task: pdb, with its prompt in the notebook that runs the DAG."""

import pdb
import sys
from io import StringIO
from math import inf
from typing import Any, override

from airflow.sdk import get_current_context
from airflow.sdk.log import redact

from daglab.airflow_runtime.paths import AirflowHomePaths
from daglab.polling import poll

ATTACH_TIMEOUT_SECONDS = 5  # how long a task waits for a notebook to show the first prompt
_MAX_OUTPUT_CHARACTERS = 100_000


class _NotebookTerminal(StringIO):
    """The stdin and stdout of pdb. It exchanges prompts and commands through JSON files."""

    def __init__(self, task_instance: Any) -> None:
        super().__init__()
        paths = AirflowHomePaths()
        self._prompt_file = paths.get_debugger_prompt_file(task_instance.id)
        self._command_file = paths.get_debugger_command_file(task_instance.id)
        self._identifiers = {
            "id": str(task_instance.id),
            "dag_id": task_instance.dag_id,
            "run_id": task_instance.run_id,
            "task_id": task_instance.task_id,
        }
        self._is_attached = False

    @override
    def readline(self, size: int = -1) -> str:  # type: ignore[override]
        """Publish pdb's output and return the next command; "continue" if no notebook attaches."""
        output = redact(self.getvalue()[-_MAX_OUTPUT_CHARACTERS:])
        self._prompt_file.write(**self._identifiers, output=output)
        self.seek(0)
        self.truncate()
        for elapsed_seconds in poll(inf, max_interval=0.05):
            command = self._command_file.read()
            if command:
                self._is_attached = True
            if command.get("line") is not None:
                self._command_file.delete()
                return f"{command['line']}\n"
            if elapsed_seconds > ATTACH_TIMEOUT_SECONDS and not self._is_attached:
                break
        self._prompt_file.delete()
        print(
            f"Skipped breakpoint(): no notebook attached within {ATTACH_TIMEOUT_SECONDS} seconds. "
            "To get the debugger prompt, trigger the DAG with daglab.run."
        )
        sys.breakpointhook = lambda *args, **kwargs: None
        return "continue\n"


def start_debugger(*_: object, **__: object) -> None:
    """Start pdb in the caller's frame. PYTHONBREAKPOINT names this function."""
    try:
        terminal = _NotebookTerminal(get_current_context()["ti"])
    except RuntimeError:
        raise RuntimeError(
            "breakpoint() works only inside a running task. Move the call into a task function."
        ) from None
    debugger = pdb.Pdb(stdin=terminal, stdout=terminal, nosigint=True, readrc=False)
    debugger.set_trace(sys._getframe(1))
