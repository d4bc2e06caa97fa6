"""Parses a submitted notebook, and selects the cells that are stored for grading.

The digest of the selected cells names the stored upload. The selection therefore leaves code cells
and written answer cells unchanged and in order.
"""

import json
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from daglab.airflow_client.dag_directory import MAX_FILE_CHARACTERS
from daglab.checking.check_runner import is_attempted
from daglab.course.cells import parse_dag_cell, parse_written_answer
from daglab.course.models import Exercise, WrittenQuestion
from daglab.errors import DaglabError
from daglab.grading.assignment import Assignment

# The id prefix of a selected cell whose text is next to a written answer. The question id follows.
ADJACENT_ID_PREFIX = "adjacent-to-"
_ANSWER_CELL_ID = re.compile(r"ex-[0-9]+-[0-9]+(-[a-z])?")
_CODE_FENCE = re.compile(r"```[^\n]*\n(?P<code>.*)```", re.DOTALL)
_CONFLICT_MARKER = re.compile(rb"^<{7} ", re.MULTILINE)
_DAGLAB_CALL = re.compile(r"daglab\.\w+\(.*\)")
# `daglab handout` appends this cell, so the lesson's notebook does not have it.
_HANDOUT_CELL_ID = "what-to-hand-in"
_HANDOUT_CELL_HEADINGS = ("## What to submit", "## What to hand in")  # the second: up to 0.3.0


class Cell(NamedTuple):
    """A stored cell. The field order is part of the upload digest."""

    id: str
    source: str


Cells = tuple[Cell, ...]


class NotebookCell(NamedTuple):
    """A cell of a submitted notebook, before the selection."""

    id: str
    source: str
    is_code: bool


class _CellSchema(BaseModel):
    cell_type: str
    id: object = ""
    source: str | list[str] = ""


class _NotebookSchema(BaseModel):
    cells: list[_CellSchema]


def parse_notebook(content: bytes) -> tuple[NotebookCell, ...]:
    """Return all cells of the notebook `content`. Raise DaglabError if it is not a notebook."""
    try:
        cells = _NotebookSchema.model_validate(json.loads(content)).cells
    except ValidationError:
        raise DaglabError("the file is JSON, but it is not a notebook") from None
    except ValueError, RecursionError:
        raise DaglabError(_describe_invalid_json(content)) from None
    return tuple(
        NotebookCell(
            id=str(cell.id),
            source="".join(cell.source).encode(errors="replace").decode(),
            is_code=cell.cell_type == "code",
        )
        for cell in cells
    )


def _describe_invalid_json(content: bytes) -> str:
    if not content.strip():
        return "the file is empty"
    if _CONFLICT_MARKER.search(content):
        return "the file contains git conflict markers, so it is not valid JSON"
    return "the file is not valid JSON, so it is truncated or not a notebook"


def is_edited(exercise: Exercise, file_name: str, text: str) -> bool:
    """Return whether `text` differs from the starter of `file_name` in `exercise`."""
    if len(text) > MAX_FILE_CHARACTERS:
        return True
    try:
        return is_attempted(exercise, {file_name: text})
    except RecursionError:  # no starter is nested this deeply
        return True


def is_written(question: WrittenQuestion, text: str) -> bool:
    """Return whether `text` is neither blank nor the starter of `question`."""
    return text.split() not in ([], question.starter.split())


def _get_first_line(source: str) -> str:
    return source.strip().partition("\n")[0].strip()


class CellSelector:
    """Selects the cells of a submitted notebook that can contain an answer to an assignment."""

    def __init__(self, assignment: Assignment) -> None:
        self._exercise_by_file = {
            file_name: exercise
            for exercise in assignment.exercises
            for file_name in exercise.starter
        }
        self._questions = {
            item.id: item for item in assignment.items if isinstance(item, WrittenQuestion)
        }
        self._lesson_cell_ids: set[str] = set()
        self._lesson_first_lines: set[str] = set()
        self._prompts: dict[str, NotebookCell] = {}  # by question id
        for lesson in {question.lesson for question in self._questions.values()}:
            self._record_lesson_cells(
                parse_notebook(assignment.course.get_notebook_path(lesson).read_bytes())
            )

    def _record_lesson_cells(self, cells: Sequence[NotebookCell]) -> None:
        """Record the `cells` of a lesson, to distinguish them from cells that a student added."""
        self._lesson_cell_ids.update(cell.id for cell in cells if cell.id)
        self._lesson_first_lines.update(_get_first_line(cell.source) for cell in cells)
        self._lesson_first_lines.discard("")
        for previous_cell, cell in pairwise(cells):
            question_id = _get_question_id(cell)
            is_prompt = not previous_cell.is_code and not _get_question_id(previous_cell)
            if question_id and is_prompt and previous_cell.source.strip():
                self._prompts[question_id] = previous_cell

    def select_cells(self, cells: Sequence[NotebookCell]) -> Cells:
        """Return the code cells and written answers in `cells`, followed by adjacent text.

        A raw or Markdown cell with a `%%dag` line or an answer cell id counts as a code cell,
        unless a code cell has an edited version of the same file.
        """
        selected_cells = []
        code_file_names: set[str] | None = None
        for cell in cells:
            if cell.is_code or _get_question_id(cell):
                selected_cells.append(Cell(cell.id, cell.source))
                continue
            source = _strip_code_fence(cell.source)
            if dag_cell := parse_dag_cell(source):
                if code_file_names is None:
                    code_file_names = self._list_edited_files(cells)
                file_name, _ = dag_cell
                if file_name not in code_file_names:
                    selected_cells.append(Cell(cell.id, source))
            elif _ANSWER_CELL_ID.fullmatch(cell.id):
                selected_cells.append(Cell(cell.id, source))
        return (*selected_cells, *self._collect_adjacent_text(cells))

    def _list_edited_files(self, cells: Sequence[NotebookCell]) -> set[str]:
        """Return the names of the files that code `cells` write, except for unedited starters."""
        dag_cells = filter(None, (parse_dag_cell(cell.source) for cell in cells if cell.is_code))
        return {
            file_name
            for file_name, text in dag_cells
            if file_name not in self._exercise_by_file
            or is_edited(self._exercise_by_file[file_name], file_name, text)
        }

    def _collect_adjacent_text(self, cells: Sequence[NotebookCell]) -> list[Cell]:
        """Return the text that the student added next to each written answer or its prompt.

        That is the text added to the prompt, and the new cells up to the nearest lesson cell.
        """
        question_texts: list[tuple[str, str]] = []  # pairs of question id and text
        question_id = None  # the question that the most recent lesson cell belongs to
        pending_texts: list[str] = []  # new cells that follow no question
        answered_ids = self._list_answered_questions(cells)
        for cell in cells:
            if (
                cell.id == _HANDOUT_CELL_ID
                or _get_first_line(cell.source) in _HANDOUT_CELL_HEADINGS
            ):
                continue  # it can separate the last question from a cell added at the end
            if answered_id := _get_question_id(cell):
                question_id = answered_id
                question_texts += [(question_id, text) for text in pending_texts]
                pending_texts = []
            elif self._is_lesson_cell(cell):
                question_id = self._find_prompt_question_id(cell)
                pending_texts = []
                if question_id:
                    prompt = self._prompts[question_id]
                    text = _get_appended_text(cell, prompt)
                    # A difference can also be the instructor's edit, so it is only a fallback.
                    if not text.strip() and question_id not in answered_ids:
                        text = _get_new_lines(cell, prompt)
                    question_texts.append((question_id, text))
            elif cell.is_code and _DAGLAB_CALL.fullmatch(cell.source.strip()):
                continue
            elif question_id:
                question_texts.append((question_id, cell.source))
            else:
                pending_texts.append(cell.source)
        return [
            Cell(ADJACENT_ID_PREFIX + text_question_id, text)
            for text_question_id, text in question_texts
            if text.strip()
        ]

    def _list_answered_questions(self, cells: Sequence[NotebookCell]) -> set[str]:
        """Return the ids of the written questions whose answer cell in `cells` is edited."""
        written_answers = (parse_written_answer(cell.id, cell.source) for cell in cells)
        return {
            question_id
            for question_id, text in filter(None, written_answers)
            if question_id in self._questions and is_written(self._questions[question_id], text)
        }

    def _is_lesson_cell(self, cell: NotebookCell) -> bool:
        """Return whether `cell` comes from the lesson or writes a file. Its id can be lost."""
        return (
            cell.id in self._lesson_cell_ids
            or _get_first_line(cell.source) in self._lesson_first_lines
            or parse_dag_cell(cell.source) is not None
        )

    def _find_prompt_question_id(self, cell: NotebookCell) -> str | None:
        """Return the id of the written question that `cell` asks, or None."""
        first_line = _get_first_line(cell.source)
        for question_id, prompt in self._prompts.items():
            if cell.id == prompt.id:
                return question_id
            has_unknown_id = cell.id not in self._lesson_cell_ids
            if has_unknown_id and first_line == _get_first_line(prompt.source):
                return question_id
        return None


def _get_question_id(cell: NotebookCell) -> str | None:
    """Return the id of the written question that `cell` answers, or None."""
    question_id, _ = parse_written_answer(cell.id, cell.source) or (None, None)
    return question_id


def _get_appended_text(cell: NotebookCell, prompt: NotebookCell) -> str:
    """Return the text of `cell` after the last line of the original `prompt`."""
    last_line = prompt.source.strip().splitlines()[-1]
    if cell.source.count(last_line) < prompt.source.count(last_line):
        return ""
    return cell.source.split(last_line, prompt.source.count(last_line))[-1]


def _get_new_lines(cell: NotebookCell, prompt: NotebookCell) -> str:
    """Return the lines of `cell` that do not occur in the original `prompt`."""
    return "\n".join(line for line in cell.source.splitlines() if line.strip() not in prompt.source)


def _strip_code_fence(source: str) -> str:
    """Return the code of a `source` that is one fenced Markdown code block, or else `source`."""
    match = _CODE_FENCE.fullmatch(source.strip())
    return match["code"] if match else source
