"""The input of the rules about an exception."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from daglab.airflow_client.tracebacks import Failure
from daglab.analysis.module import Module, SourceDirectory, filter_nodes, get_string_value
from daglab.diagnostics.context import TaskContext
from daglab.diagnostics.models import Match
from daglab.trace_models import SourceLocation, TaskRecord

MAX_SEARCHED_CHARACTERS = 2000


@dataclass
class ExceptionContext:
    """An exception from parsing the DAG file `file`, or from one of its task instances."""

    failure: Failure
    sources: SourceDirectory
    file: str
    task_context: TaskContext | None = None  # None for an import error

    @property
    def record(self) -> TaskRecord:
        """The record of the task instance. It is empty for an import error."""
        return self.task_context.record if self.task_context else TaskRecord()

    @property
    def operator(self) -> str:
        """The operator name of the task, or "" for an import error."""
        return self.task_context.task.operator if self.task_context else ""

    @property
    def location(self) -> SourceLocation | None:
        """The innermost traceback frame in dags/, or else the definition of the task."""
        if frames := self.failure.frames:
            return frames[-1].file, frames[-1].line
        return self.task_context.location if self.task_context else None

    @property
    def module(self) -> Module:
        """The file of `location`, or the DAG file if the location is unknown."""
        file, _line = self.location or (self.file, 1)
        return self.sources.load_module(file)

    @property
    def failing_expressions(self) -> list[ast.expr]:
        """The expressions on the line of the innermost traceback frame in dags/."""
        if not self.failure.frames:
            return []
        return self.module.list_expressions_on_line(self.failure.frames[-1].line)

    def list_subscripted_expressions(self, key: str) -> list[str]:
        """Return the source of `mapping` for each `mapping[key]` in `failing_expressions`."""
        return [
            ast.unparse(subscript.value)
            for subscript in filter_nodes(self.failing_expressions, ast.Subscript)
            if get_string_value(subscript.slice) == key
        ]

    def search_message(self, pattern: str) -> re.Match[str] | None:
        """Search for the regular expression `pattern` in the text "ExceptionType: message"."""
        return re.search(pattern, str(self.failure)[:MAX_SEARCHED_CHARACTERS], re.DOTALL)

    def match_message(self, pattern: str) -> Iterator[Match]:
        """Yield one match without an observation, if the exception matches `pattern`."""
        if self.search_message(pattern):
            yield Match(location=self.location)
