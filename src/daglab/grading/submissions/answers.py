"""Extracts answers from the stored cells of an upload: `%%dag` files and written text."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from string import ascii_lowercase

from daglab.airflow_client.dag_directory import MAX_FILE_CHARACTERS
from daglab.analysis import sources
from daglab.analysis.imports import walk_imports
from daglab.checking import producer_dags
from daglab.course.cells import (
    format_answer_cell_id,
    normalize_file_text,
    parse_dag_cell,
    parse_written_answer,
)
from daglab.course.models import Exercise, WrittenQuestion
from daglab.file_io import compute_digest
from daglab.formatting import truncate_text
from daglab.grading.assignment import GradedItem
from daglab.grading.submissions.notebook_cells import (
    ADJACENT_ID_PREFIX,
    Cell,
    Cells,
    is_edited,
    is_written,
    parse_notebook,
)

__all__ = ["Answer", "Cell", "Cells", "parse_cells", "read_answers", "serialize_cells"]

MAX_HELPER_FILES = 20
MAX_WRITTEN_CHARACTERS = 50_000
_CELL_ID_SUFFIXES = ("", *(f"-{letter}" for letter in ascii_lowercase[1:]))


@dataclass
class Answer:
    """A student's answer to one exercise or written question."""

    files: dict[str, str] = field(default_factory=dict)  # text by file name; empty if unedited
    notes: list[str] = field(default_factory=list)
    text: str = ""  # of the answer cell of a written question
    adjacent_text: str = ""  # typed next to the answer cell of a written question

    @property
    def is_attempt(self) -> bool:
        """True if the student wrote code or text."""
        return bool(self.files or self.text or self.adjacent_text)

    @property
    def digest(self) -> str:
        """The digest of `text` or `files`. Stored results and marking.toml refer to it."""
        return compute_digest(self.text or self.files)


def serialize_cells(cells: Cells) -> str:
    """Return the JSON of a notebook that has `cells` and no outputs."""
    notebook_cells = []
    for cell in cells:
        fields: dict[str, object] = {"id": cell.id, "source": cell.source, "metadata": {}}
        if parse_written_answer(cell.id, cell.source) or cell.id.startswith(ADJACENT_ID_PREFIX):
            fields.update(cell_type="markdown")
        else:
            fields.update(cell_type="code", outputs=[], execution_count=None)
        notebook_cells.append(fields)
    return json.dumps({"cells": notebook_cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 5})


def parse_cells(content: bytes) -> Cells:
    """Return the cells that `serialize_cells` wrote. Raise DaglabError if `content` is invalid."""
    return tuple(Cell(cell.id, cell.source) for cell in parse_notebook(content))


class _CellIndex:
    """The texts of an upload's cells, indexed by file name, cell id and question id."""

    def __init__(self, cells: Cells) -> None:
        self.texts_by_file: dict[str, list[str]] = {}
        self.text_by_cell_id: dict[str, str] = {}
        self.written_texts: dict[str, list[str]] = {}
        self.adjacent_texts: dict[str, list[str]] = {}
        for cell in cells:
            if cell.id.startswith(ADJACENT_ID_PREFIX):
                question_id = cell.id.removeprefix(ADJACENT_ID_PREFIX)
                text = cell.source.replace("\r\n", "\n").strip()
                self.adjacent_texts.setdefault(question_id, []).append(text)
                continue
            if written_answer := parse_written_answer(cell.id, cell.source):
                question_id, text = written_answer
                self.written_texts.setdefault(question_id, []).append(text)
            if dag_cell := parse_dag_cell(cell.source):
                file_name, text = dag_cell
                self.texts_by_file.setdefault(file_name, []).append(text)
            else:
                text = normalize_file_text(cell.source)
            self.text_by_cell_id[cell.id] = text


def read_answers(cells: Cells, items: Sequence[GradedItem]) -> dict[str, Answer]:
    """Return the answer to each of `items` that has a cell in `cells`, by item id."""
    index = _CellIndex(cells)
    answers = {}
    for item in items:
        if isinstance(item, WrittenQuestion):
            answer = _read_written_answer(item, index)
        else:
            answer = _read_code_answer(item, index)
        if answer is not None:
            answers[item.id] = answer
    return answers


def _read_written_answer(question: WrittenQuestion, index: _CellIndex) -> Answer | None:
    """Return the answer to `question`, or None if the upload has no cell for it."""
    if question.id not in index.written_texts and question.id not in index.adjacent_texts:
        return None
    edited_texts = [
        text
        for text in dict.fromkeys(index.written_texts.get(question.id, []))
        if is_written(question, text)
    ]
    adjacent_texts = index.adjacent_texts.get(question.id, [])
    answer = Answer(
        text=truncate_text("\n\n".join(edited_texts), MAX_WRITTEN_CHARACTERS),
        adjacent_text=truncate_text("\n\n".join(adjacent_texts), MAX_WRITTEN_CHARACTERS),
    )
    if len(edited_texts) > 1:
        answer.notes.append(
            f"{len(edited_texts)} cells answer this question. All of the cells are shown."
        )
    return answer


def _read_code_answer(exercise: Exercise, index: _CellIndex) -> Answer | None:
    """Return the answer to `exercise`, or None if the upload has no cell for it."""
    files: dict[str, str] = {}
    notes = []
    has_edits = False
    for file_name, suffix in zip(exercise.starter, _CELL_ID_SUFFIXES, strict=False):
        texts = index.texts_by_file.get(file_name, [])
        if not texts:
            cell_id = format_answer_cell_id(exercise.id) + suffix
            if cell_id not in index.text_by_cell_id:
                continue
            texts = [index.text_by_cell_id[cell_id]]
            notes.append(
                f"The answer cell does not start with `%%dag {file_name}`. "
                f"The cell was graded as `{file_name}`."
            )
        edited_texts = [text for text in texts if is_edited(exercise, file_name, text)]
        files[file_name] = (edited_texts or texts)[-1]
        if not edited_texts:
            continue
        has_edits = True
        if len(files[file_name]) > MAX_FILE_CHARACTERS:
            note = (
                f"`{file_name}` was not run. The file has {len(files[file_name]):,} characters; "
                f"the limit is {MAX_FILE_CHARACTERS:,}."
            )
            return Answer(notes=[note])
        if len(texts) > 1:
            notes.append(
                f"{len(texts)} cells write `{file_name}`. The last edited cell was graded."
            )
    if not files:
        return None
    if not has_edits:
        return Answer()
    return Answer(_collect_helper_files(exercise, files, index) | files, notes)


def _collect_helper_files(
    exercise: Exercise, files: dict[str, str], index: _CellIndex
) -> dict[str, str]:
    """Return the other `%%dag` files that `files` import or name, directly or indirectly.

    A student's cell never replaces a file that the course provides for `exercise`.
    """
    course_files = {producer_dags.get_file_name(exercise), *exercise.fixtures}
    course_files |= {name.removesuffix(".py") + "/__init__.py" for name in course_files}
    candidates = {
        file_name: texts[-1]
        for file_name, texts in index.texts_by_file.items()
        if file_name not in course_files
        and file_name not in files
        and sources.DAG_FILE_NAME_PATTERN.fullmatch(file_name)
        and len(texts[-1]) <= MAX_FILE_CHARACTERS
    }

    def list_dependencies(file_name: str) -> list[str]:
        text = files[file_name] if file_name in files else candidates[file_name]
        imported_files = sources.list_imported_files(text.encode(), file_name)
        return [
            name
            for name in sorted(candidates)
            if name in imported_files or _is_named_template(name, text)
        ]

    reachable_files = walk_imports(files, list_dependencies)
    helper_names = islice(reachable_files, len(files), len(files) + MAX_HELPER_FILES)
    return {file_name: candidates[file_name] for file_name in helper_names}


def _is_named_template(file_name: str, text: str) -> bool:
    """Return whether `file_name` is not a Python file, and its base name occurs in `text`."""
    return not file_name.endswith(".py") and file_name.rpartition("/")[2] in text
