"""Parses the `%%dag` cells and written-answer cells of notebooks."""

import json
import re
from pathlib import Path
from typing import Any

from daglab.errors import DaglabError

_MAGIC_LINE_PATTERN = re.compile(r"\s*%%dag[ \t]+(\S+)[ \t]*(?:\n|\Z)")
_COMMENTS_ABOVE_MAGIC_PATTERN = re.compile(r"\A(\s*#.*\n(?:[ \t]*(?:#.*)?\n)*)[ \t]*(%%dag\b.*\n)")
_SOLUTION_MARKER_PATTERN = re.compile(r"^[ \t]*# (BEGIN|END) SOLUTION\b.*(\n|\Z)", re.M)
_ANSWER_CELL_ID_PATTERN = re.compile(r"ex-([0-9]{1,2})-([0-9]+)(?:-[a-z])?")
_WRITTEN_CELL_ID_PATTERN = re.compile(r"written-([0-9]{1,2})-([0-9]{1,3})")
_WRITTEN_HEADING_PATTERN = re.compile(r"\s*\*\*Your answer to ([0-9]{1,2})\.([0-9]{1,3})\*\*")


def normalize_file_text(body: str) -> str:
    """Return a cell's `body` as file content, with LF line endings and one final newline."""
    return body.replace("\r\n", "\n").rstrip() + "\n"


def move_magic_to_top(source: str) -> str:
    """Return `source` with the `%%dag` line above any leading comments.

    The lines after the `%%dag` line keep their line numbers.
    """
    return _COMMENTS_ABOVE_MAGIC_PATTERN.sub(r"\2\1", source)


def parse_dag_cell(source: str) -> tuple[str, str] | None:
    """Return the file name and file content of a `%%dag` cell, or None for any other `source`."""
    source = move_magic_to_top(source.replace("\r\n", "\n"))
    match = _MAGIC_LINE_PATTERN.match(source)
    return (match[1], normalize_file_text(source[match.end() :])) if match else None


def format_answer_cell_id(exercise_id: str) -> str:
    """Return the id of the exercise's first answer cell. Further cells append "-b", "-c"."""
    return "ex-" + exercise_id.replace(".", "-")


def parse_answer_cell_id(cell_id: str) -> str | None:
    """Return "6.2" for the `cell_id` "ex-6-2" or "ex-6-2-b", and None for any other form."""
    match = _ANSWER_CELL_ID_PATTERN.fullmatch(cell_id)
    return f"{match[1]}.{match[2]}" if match else None


def format_written_cell_id(question_id: str) -> str:
    """Return the id of the Markdown cell that holds the answer to a written question."""
    return "written-" + question_id.replace(".", "-")


def format_written_heading(question_id: str) -> str:
    """Return the first line of a written answer, which identifies the cell if its id is lost."""
    return f"**Your answer to {question_id}**"


def parse_written_answer(cell_id: str, source: str) -> tuple[str, str] | None:
    """Return the question id and the text below the heading, or None for any other cell."""
    source = source.replace("\r\n", "\n")
    heading = _WRITTEN_HEADING_PATTERN.match(source)
    match = _WRITTEN_CELL_ID_PATTERN.fullmatch(cell_id) or heading
    if not match:
        return None
    text = source[heading.end() :] if heading else source
    return f"{match[1]}.{match[2]}", _SOLUTION_MARKER_PATTERN.sub("", text).strip()


def read_notebook(path: Path) -> dict[str, Any]:
    """Return the JSON document in `path`. nbformat is avoided: it takes a second to import."""
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise DaglabError(f"{path} is not a valid notebook: {error}.") from None


def merge_notebooks(base: dict[str, Any], extension: dict[str, Any]) -> dict[str, Any]:
    """Return `base` with the cells of `extension` inserted before its last cell.

    If `extension` has an exercise cell of `base`, it is a full copy, and it replaces `base`.
    """
    exercise_cell_ids = {cell["id"] for cell in base["cells"] if cell["id"].startswith("ex-")}
    extension_cell_ids = {cell.get("id") for cell in extension["cells"]}
    if not exercise_cell_ids or exercise_cell_ids & extension_cell_ids:
        return extension
    return base | {"cells": [*base["cells"][:-1], *extension["cells"], base["cells"][-1]]}


def extract_answer_files(notebook: dict[str, Any], exercise_id: str) -> dict[str, str]:
    """Return the content of the exercise's `%%dag` cells by file name, without solution markers."""
    files = {}
    for cell in notebook["cells"]:
        if parse_answer_cell_id(cell.get("id", "")) != exercise_id:
            continue
        if dag_cell := parse_dag_cell("".join(cell["source"])):
            file_name, content = dag_cell
            files[file_name] = _SOLUTION_MARKER_PATTERN.sub("", content)
    return files
