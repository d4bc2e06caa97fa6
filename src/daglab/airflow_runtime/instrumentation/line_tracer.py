"""Traces which lines of the files in dags/ a task executes."""

import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from types import CodeType, FrameType
from typing import Any

from daglab.airflow_runtime.instrumentation.introspection import DAG_DIRECTORY_PREFIX

MAX_TRACE_EVENTS = 100_000  # after this many calls and lines, a task runs at full speed
_RESUMABLE_FLAGS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class LineTracer:
    """Traces the current thread with `sys.settrace`.

    `task_code` is the code object of the task's function, if it has one. `on_entry` is called with
    the frame of that function before its first line runs.
    """

    def __init__(self, task_code: CodeType | None, on_entry: Callable[[FrameType], None]) -> None:
        self._task_code = task_code
        self._on_entry = on_entry
        self._event_count = 0
        self._lines_by_path: dict[str, set[int]] = {}
        self._task_frame: FrameType | None = None
        self._has_returned = False
        self.last_line: int | None = None  # the last executed line of the task's function

    def start_tracing(self) -> None:
        """Install the trace function, unless a debugger or a coverage tool has installed one."""
        if not sys.gettrace():
            sys.settrace(self._trace_call)

    def stop_tracing(self) -> dict[str, list[int]] | None:
        """Return the executed line numbers by path in dags/, or None if some may be missing."""
        if sys.gettrace() == self._trace_call:
            sys.settrace(None)
        elif not self._has_returned:
            return None
        return {
            path.removeprefix(DAG_DIRECTORY_PREFIX): sorted(line_numbers)
            for path, line_numbers in self._lines_by_path.items()
        }

    def _trace_call(self, frame: FrameType, event: str, _: Any) -> Any:
        """Handle a call event; return the local trace function for a frame in dags/."""
        self._event_count += 1
        if self._event_count >= MAX_TRACE_EVENTS:
            sys.settrace(None)
        if frame.f_code is self._task_code and self.last_line is None:
            # A generator or coroutine also has a return event each time that it is suspended.
            self._task_frame = None if frame.f_code.co_flags & _RESUMABLE_FLAGS else frame
            with suppress(Exception):
                self._on_entry(frame)
        is_user_code = frame.f_code.co_filename.startswith(DAG_DIRECTORY_PREFIX)
        return self._trace_line if is_user_code else None

    def _trace_line(self, frame: FrameType, event: str, _: Any) -> Any:
        """Record a line event, and stop tracing when the task's function returns."""
        self._event_count += 1
        if self._event_count >= MAX_TRACE_EVENTS:
            sys.settrace(None)
        elif event == "return" and frame is self._task_frame:
            self._has_returned = True
            self._task_frame = None
            sys.settrace(None)
        elif event == "line":
            self._lines_by_path.setdefault(frame.f_code.co_filename, set()).add(frame.f_lineno)
            if frame.f_code is self._task_code:
                self.last_line = frame.f_lineno
        return self._trace_line
