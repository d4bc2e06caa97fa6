"""Tab completion and Shift-Tab help in `%%dag` cells.

jedi analyzes the source text, so the kernel imports neither Airflow nor the learner's modules.
"""

import ast
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from inspect import isawaitable
from pathlib import Path
from typing import Any

from daglab.analysis.sources import parse_python
from daglab.notebook.commands.sdk_signatures import ClassSignature, find_sdk_signature
from daglab.workspace import Workspace

Reply = dict[str, Any]  # the content of a Jupyter complete_reply or inspect_reply message
_MAGIC_LINE = re.compile(r"\s*%%dag[ \t]+(?P<file_name>\S+\.py)[ \t]*\n")
_TASK_DECORATOR_ARGUMENT = re.compile(r"(?:@task[\w.]*|\.override)\((?:[^()]*,)?\s*\w+\Z")


@dataclass
class _Cursor:
    """A cursor position in the body of a `%%dag` cell."""

    script: Any  # the jedi.Script of the body
    lines_before: list[str]  # the lines of the body, up to the cursor

    @property
    def position(self) -> tuple[int, int]:
        """The line, from 1, and the column, from 0."""
        return len(self.lines_before), len(self.lines_before[-1])

    @property
    def prefix(self) -> str:
        """The part of an identifier that precedes the cursor."""
        return re.split(r"\W", self.lines_before[-1])[-1]


def get_completions(code: str, cursor_offset: int) -> Reply | None:
    """Return the completions at `cursor_offset`, or None outside the body of a `%%dag` cell."""
    cursor = _locate_cursor(code, cursor_offset)
    if cursor is None:
        return None
    completions = cursor.script.complete(*cursor.position)
    completion_names = [completion.name for completion in completions]
    prefix = cursor.prefix
    # For a dict key or a file path, jedi's prefix is longer than an identifier.
    prefix_length = completions[0].get_completion_prefix_length() if completions else len(prefix)
    if _TASK_DECORATOR_ARGUMENT.search(code[:cursor_offset]):
        completion_names = _complete_operator_keywords(prefix) + completion_names
    elif sdk_call := _find_enclosing_sdk_call(cursor):
        non_keyword_names = [name for name in completion_names if not name.endswith("=")]
        completion_names = _complete_sdk_keywords(*sdk_call, prefix) + non_keyword_names
    matches = [
        name for name in dict.fromkeys(completion_names) if prefix or not name.startswith("_")
    ]
    return {
        "matches": matches,
        "cursor_start": cursor_offset - prefix_length,
        "cursor_end": cursor_offset,
    }


def get_help(code: str, cursor_offset: int) -> Reply | None:
    """Return the help for the name or call at `cursor_offset`, or None outside a `%%dag` body."""
    cursor = _locate_cursor(code, cursor_offset)
    if cursor is None:
        return None
    adjacent_characters = code[cursor_offset - 1 : cursor_offset + 1]
    is_on_name = re.match(r"\w", adjacent_characters.lstrip("(, "))
    help_text = _get_name_help(cursor) if is_on_name else ""
    help_text = help_text or _get_call_help(cursor)
    help_text = help_text or _get_longest_docstring(cursor.script.infer(*cursor.position))
    return {"found": bool(help_text), "data": {"text/plain": help_text} if help_text else {}}


def install_completion_handlers(kernel: Any) -> None:
    """Make the IPython `kernel` use this module for requests inside `%%dag` cells."""
    kernel.do_complete = _wrap_handler(get_completions, kernel.do_complete)
    kernel.do_inspect = _wrap_handler(get_help, kernel.do_inspect)


def _wrap_handler(
    dag_cell_handler: Callable[[str, int], Reply | None], default_handler: Callable[..., Any]
) -> Callable[..., Any]:
    """Return a handler that calls `default_handler` if `dag_cell_handler` returns no reply."""

    async def handle_request(code: str, cursor_offset: int, *args: Any, **kwargs: Any) -> Reply:
        with suppress(Exception):  # jedi can raise any exception on incomplete code
            if reply := dag_cell_handler(code, cursor_offset):
                return {"status": "ok", "metadata": {}, **reply}
        default_reply = default_handler(code, cursor_offset, *args, **kwargs)
        return await default_reply if isawaitable(default_reply) else default_reply

    return handle_request


def _locate_cursor(code: str, cursor_offset: int) -> _Cursor | None:
    """Return the cursor in the body of the cell, or None if it is not in a `%%dag` Python body."""
    magic_line = _MAGIC_LINE.match(code)
    if magic_line is None or cursor_offset < magic_line.end():
        return None
    script = _create_script(code[magic_line.end() :], magic_line["file_name"])
    return _Cursor(script, code[magic_line.end() : cursor_offset].split("\n"))


def _create_script(source: str, file_name: str) -> Any:
    """Return a jedi.Script for `source` as the file `file_name` in the DAG directory."""
    import jedi

    dag_directory = Workspace.find().dags
    return jedi.Script(source, path=dag_directory / file_name, project=_get_project(dag_directory))


@cache
def _get_project(dag_directory: Path) -> Any:
    import jedi

    return jedi.Project(dag_directory, added_sys_path=[str(dag_directory)], smart_sys_path=False)


def _complete_operator_keywords(prefix: str) -> list[str]:
    """Return the BaseOperator parameters that start with `prefix`. `@task` takes them as kwargs."""
    source = f"from airflow.sdk import BaseOperator\nBaseOperator({prefix}"
    completions = _create_script(source, "operator_call.py").complete()
    return [completion.name for completion in completions if completion.name.endswith("=")]


def _find_sdk_class(cursor: _Cursor, line: int, column: int) -> ClassSignature | None:
    """Return the signature of the SDK attrs class whose name is at `line` and `column`."""
    for definition in cursor.script.goto(line, column, follow_imports=True):
        if definition.type == "class" and definition.full_name:
            return find_sdk_signature(definition.full_name)
    return None


def _find_enclosing_sdk_call(cursor: _Cursor) -> tuple[ClassSignature, str] | None:
    """Return the SDK class that is called around `cursor`, and its arguments up to the cursor."""
    call_signatures = cursor.script.get_signatures(*cursor.position)
    if not call_signatures:
        return None
    line, column = call_signatures[0].bracket_start
    signature = _find_sdk_class(cursor, line, column)
    if signature is None:
        return None
    return signature, "\n".join(cursor.lines_before[line - 1 :])[column + 1 :]


def _complete_sdk_keywords(signature: ClassSignature, typed_text: str, prefix: str) -> list[str]:
    """Return `name=` for each parameter that starts with `prefix` and is not in `typed_text`."""
    # This parses only if a keyword argument can start at the cursor.
    match parse_python(f"call({typed_text.removesuffix(prefix)} _=0)"):
        case ast.Module([ast.Expr(ast.Call(_, positional_arguments, keywords))]):
            used_names = {keyword.arg for keyword in keywords}
            parameter_names = signature.positional_names[len(positional_arguments) :]
            parameter_names += signature.keyword_only_names
            return [
                f"{name}="
                for name in parameter_names
                if name.startswith(prefix) and name not in used_names
            ]
    return []


def _get_name_help(cursor: _Cursor) -> str:
    if signature := _find_sdk_class(cursor, *cursor.position):
        return signature.help_text
    return _get_longest_docstring(cursor.script.help(*cursor.position))


def _get_call_help(cursor: _Cursor) -> str:
    if sdk_call := _find_enclosing_sdk_call(cursor):
        signature, _ = sdk_call
        return signature.help_text
    return _get_longest_docstring(cursor.script.get_signatures(*cursor.position))


def _get_longest_docstring(definitions: list[Any]) -> str:
    """Return the longest docstring of the jedi `definitions`, or an empty string."""
    return max((definition.docstring() for definition in definitions), key=len, default="")
