"""An Airflow listener that writes a `TaskRecord` from inside each task process."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import wraps
from inspect import signature
from pathlib import Path
from traceback import walk_tb
from types import FrameType
from typing import Any

from airflow.listeners import hookimpl
from airflow.sdk import BaseOperator, TaskGroup, XComArg, conf

from daglab.airflow_runtime.instrumentation.introspection import (
    MAX_TEMPLATE_CHARACTERS,
    append_unique,
    get_source_location,
    get_task_function,
    get_template_texts,
    iter_leaf_values,
)
from daglab.airflow_runtime.instrumentation.line_tracer import LineTracer
from daglab.airflow_runtime.instrumentation.sdk_call_recorder import SdkCallRecorder
from daglab.airflow_runtime.instrumentation.value_masker import ValueMasker
from daglab.airflow_runtime.ipc import JsonFile
from daglab.airflow_runtime.paths import get_task_record_path
from daglab.trace_models import (
    JINJA_EXPRESSION_PATTERN,
    MAX_ITEMS,
    TaskRecord,
    UnresolvedKind,
    UnresolvedValue,
)


def _register_silent_hook(hook: Callable[..., None]) -> Callable[..., None]:
    """Mark `hook` as a listener hook, and suppress its exceptions, which Airflow would log."""

    @wraps(hook)
    def call_hook(self: TaskListener, *args: Any) -> None:
        with suppress(Exception):
            hook(self, *args)

    return hookimpl(call_hook)


class TaskListener:
    """Receives Airflow's listener hooks, and records only in a task process."""

    _recorder: TaskRecorder | None = None

    @_register_silent_hook
    def on_starting(self, component: Any) -> None:
        """Create the recorder if `component` is the task runner."""
        if type(component).__name__ == "TaskRunnerMarker":
            self._recorder = TaskRecorder()

    @_register_silent_hook
    def on_task_instance_running(self, previous_state: Any, task_instance: Any) -> None:
        """Start tracing the task. Airflow calls this after it has rendered the templates."""
        if self._recorder:
            self._recorder.start_task(task_instance.task)

    @_register_silent_hook
    def on_task_instance_success(self, previous_state: Any, task_instance: Any) -> None:
        """Write the record of a successful task instance."""
        if self._recorder:
            self._recorder.write_record(task_instance)

    @_register_silent_hook
    def on_task_instance_skipped(self, previous_state: Any, task_instance: Any) -> None:
        """Write the record of a task instance that skipped itself."""
        if self._recorder:
            self._recorder.write_record(task_instance)

    @_register_silent_hook
    def on_task_instance_failed(self, previous_state: Any, task_instance: Any, error: Any) -> None:
        """Write the record of a task instance that failed with `error`."""
        if self._recorder:
            self._recorder.write_record(task_instance, error)


class TaskRecorder:
    """Collects the `TaskRecord` of the task instance that this process runs."""

    def __init__(self) -> None:
        self._record = TaskRecord()
        self._masker = ValueMasker()
        self._line_tracer: LineTracer | None = None
        self._explicit_argument_names: set[str] = set()  # those that the DAG passes to the task
        self._sdk_recorder = SdkCallRecorder(self._record, self._masker)
        self._sdk_recorder.install_observers()

    def start_task(self, task: Any) -> None:
        """Inspect the rendered operator `task`, and start tracing its lines."""
        self._record.is_rendered = True
        self._sdk_recorder.observe_task_calls()
        function = get_task_function(task)
        self._line_tracer = LineTracer(getattr(function, "__code__", None), self._record_arguments)
        self._line_tracer.start_tracing()
        self._record_operator_fields(task)
        if function:
            positional_arguments = signature(function).bind_partial(*task.op_args).arguments
            self._explicit_argument_names.update(positional_arguments)
        self._explicit_argument_names.update(getattr(task, "op_kwargs", ()))

    def _record_operator_fields(self, task: Any) -> None:
        """Record the attributes of `task` that still hold a Jinja expression or an XComArg."""
        for field, value in vars(task).items():
            if field.startswith(("_", "doc")) or field == "map_index_template":
                continue
            for leaf in iter_leaf_values(value):
                if type(leaf) is str:
                    if match := JINJA_EXPRESSION_PATTERN.search(leaf[:MAX_TEMPLATE_CHARACTERS]):
                        self._record.unrendered_fields[field] = self._masker.mask_text(match[0])
                elif issubclass(type(leaf), XComArg):
                    self._record_unresolved_value(field, leaf, is_argument=True)

    def _record_arguments(self, frame: FrameType) -> None:
        """Record the arguments and unresolved values in the new `frame` of the task's function."""
        code = frame.f_code
        local_values = frame.f_locals
        argument_names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount][:MAX_ITEMS]
        # First the closure variables and globals that the function refers to, then its arguments.
        input_values = {name: local_values.get(name) for name in code.co_freevars}
        input_values |= {name: frame.f_globals.get(name) for name in code.co_names}
        for name in argument_names:
            self._record.arguments[name] = self._masker.format_value(local_values[name], name)
            if name in self._explicit_argument_names:
                input_values[name] = local_values[name]
            else:
                self._record.context_arguments.append(name)
        for name, value in input_values.items():
            for leaf in iter_leaf_values(value):
                self._record_unresolved_value(name, leaf, is_argument=name in argument_names)

    def _record_unresolved_value(self, name: str, value: Any, is_argument: bool) -> None:
        """Record `value` if it is an XComArg, or an argument that is a task or a task group."""
        if classification := _classify_unresolved_value(value):
            kind, source_id = classification
            if is_argument or kind is UnresolvedKind.XCOM_ARG:
                unresolved_value = UnresolvedValue(name, kind, source_id, is_argument)
                append_unique(self._record.unresolved_values, unresolved_value)

    def _record_failure(self, task_instance: Any, error: BaseException) -> None:
        """Record the context keys, and the local variables where `error` was raised."""
        self._record.context_keys = sorted(task_instance.get_template_context())
        for name, value in _list_local_variables(error):
            self._record.local_values[name] = self._masker.format_value(value, name)
            if isinstance(value, dict) and ("ti" in value or "dag_run" in value):
                self._record.context_variable_names.append(name)

    def write_record(self, task_instance: Any, error: object = None) -> None:
        """Complete the record of `task_instance`, which may have failed with `error`; store it."""
        if self._line_tracer:
            self._record.executed_lines = self._line_tracer.stop_tracing()
            self._record.last_line = self._line_tracer.last_line
        else:  # the task failed before its templates were rendered
            for field, text in get_template_texts(task_instance.task).items():
                self._record.templates[field] = self._masker.mask_text(text)
        self._sdk_recorder.record_outlet_metadata()
        if isinstance(error, BaseException):
            self._record_failure(task_instance, error)
        log_directory = Path(conf.get("logging", "base_log_folder"))
        path = get_task_record_path(log_directory, task_instance.dag_id, task_instance.id)
        JsonFile(path).write(**asdict(self._record))


def _classify_unresolved_value(value: Any) -> tuple[UnresolvedKind, str] | None:
    """Return the kind and id of `value` if it is a DAG-building object, or None if it is data."""
    value_type = type(value)  # isinstance could run a `__class__` property of the user's object
    if issubclass(value_type, XComArg):
        operator, _ = next(value.iter_references())
        return UnresolvedKind.XCOM_ARG, operator.task_id
    if issubclass(value_type, TaskGroup):
        return UnresolvedKind.TASK_GROUP, value.group_id
    if issubclass(value_type, BaseOperator):
        return UnresolvedKind.OPERATOR, value.task_id
    if value_type.__module__ == "airflow.sdk.bases.decorator" and hasattr(value, "expand"):
        return UnresolvedKind.TASK_FUNCTION, value.function.__name__
    return None


def _list_local_variables(error: BaseException) -> list[tuple[str, object]]:
    """Return up to MAX_ITEMS local variables of the innermost dags/ frame that raised `error`."""
    user_frames = [
        frame
        for frame, line_number in walk_tb(error.__traceback__)
        if get_source_location(frame.f_code, line_number)
    ]
    return list(user_frames[-1].f_locals.items())[:MAX_ITEMS] if user_frames else []
