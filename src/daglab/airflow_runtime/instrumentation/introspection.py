"""Inspects the user's code, tasks and values without calling any of the user's code."""

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import wraps
from inspect import getattr_static, iscoroutinefunction, signature, unwrap
from itertools import islice
from types import CodeType, FrameType
from typing import Any

from airflow.sdk import conf

from daglab.trace_models import MAX_ITEMS, SourceLocation

DAG_DIRECTORY_PREFIX = conf.get("core", "dags_folder").rstrip("/") + "/"
MAX_TEMPLATE_CHARACTERS = 2000  # for each template field
CALL_FAILED = object()  # an observer gets this as the result of a call that raised an exception

Arguments = dict[str, Any]  # by parameter name
Observer = Callable[[Arguments, Any], None]  # receives the arguments and the result of a call


def get_source_location(code: CodeType, line_number: int) -> SourceLocation | None:
    """Return the location of `line_number` in `code`, or None if the code is not in dags/."""
    if not code.co_filename.startswith(DAG_DIRECTORY_PREFIX):
        return None
    return code.co_filename.removeprefix(DAG_DIRECTORY_PREFIX), line_number


def iter_stack_frames() -> Iterator[FrameType]:
    """Yield the frames of the call stack, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def find_caller_location() -> SourceLocation | None:
    """Return the innermost line in dags/ that is on the call stack, if there is one."""
    for frame in iter_stack_frames():
        if location := get_source_location(frame.f_code, frame.f_lineno):
            return location
    return None


def append_unique(items: list[Any], item: object) -> None:
    """Append `item`, unless `items` already contains it or has MAX_ITEMS items."""
    if len(items) < MAX_ITEMS and item not in items:
        items.append(item)


def iter_leaf_values(value: object, max_depth: int = 3) -> Iterator[object]:
    """Yield the values inside nested built-in containers, up to MAX_ITEMS for each container."""
    if type(value) in (list, tuple, set, dict) and max_depth:
        items: Any = value.values() if isinstance(value, dict) else value
        for item in islice(items, MAX_ITEMS):
            yield from iter_leaf_values(item, max_depth - 1)
    else:
        yield value


def get_asset_name(asset: Any) -> str:
    """Return the name of an asset, alias or asset reference, or its URI if it has no name."""
    return getattr(asset, "name", None) or asset.uri


def get_operator_class(task: Any) -> Any:
    """Return the operator class of `task`, which may be a mapped task."""
    return task.operator_class if task.is_mapped else type(task)


def get_operator_arguments(task: Any) -> Arguments:
    """Return the attributes of `task`, or the `partial()` arguments of a mapped task."""
    return getattr(task, "partial_kwargs", None) or vars(task)


def get_task_function(task: Any) -> Any:
    """Return the undecorated Python function that `task` runs, or None if it has none."""
    function = getattr(task, "python_callable", None)
    function = function or getattr(task, "partial_kwargs", {}).get("python_callable")
    return unwrap(function) if callable(function) else None


def get_template_texts(task: Any) -> dict[str, str]:
    """Return the strings in each template field of `task`, joined by newlines."""
    arguments = get_operator_arguments(task)
    texts_by_field = {}
    for field in task.template_fields:
        template_strings = [
            leaf for leaf in iter_leaf_values(arguments.get(field)) if type(leaf) is str
        ]
        if template_strings:
            texts_by_field[field] = "\n".join(template_strings)[:MAX_TEMPLATE_CHARACTERS]
    return texts_by_field


def observe_method(cls: type, method_name: str, observer: Observer) -> None:
    """Call `observer` after each call of the method of `cls`, and suppress its exceptions."""
    descriptor = getattr_static(cls, method_name)
    method = getattr(descriptor, "__func__", descriptor)  # unwraps a class method or static method

    def notify_observer(args: Any, kwargs: Any, result: Any) -> None:
        with suppress(Exception):
            observer(signature(method).bind(*args, **kwargs).arguments, result)

    def call_and_notify(*args: Any, **kwargs: Any) -> Any:
        result = CALL_FAILED
        try:
            result = method(*args, **kwargs)
            return result
        finally:
            notify_observer(args, kwargs, result)

    async def await_and_notify(*args: Any, **kwargs: Any) -> Any:
        result = CALL_FAILED
        try:
            result = await method(*args, **kwargs)
            return result
        finally:
            notify_observer(args, kwargs, result)

    wrapper: Any = await_and_notify if iscoroutinefunction(method) else call_and_notify
    wrapper = wraps(method)(wrapper)
    setattr(cls, method_name, wrapper if descriptor is method else type(descriptor)(wrapper))
