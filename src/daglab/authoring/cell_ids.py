"""Assigns the ids of answer cells, which JupyterLab generates at random and shows read-only.

Grading finds an answer by its cell id. docs/writing-a-lesson.md describes how the id is derived.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from string import ascii_lowercase
from typing import Any
from uuid import uuid4

from daglab.authoring.clear_solutions import describe_cell, get_source, has_tag
from daglab.course import cells
from daglab.course.models import Lesson
from daglab.errors import DaglabError

Cell = dict[str, Any]

_FILE_NAME_PATTERN = re.compile(r"\bex_0?([0-9]{1,2})_([0-9]+)")
_HEADING_PATTERN = re.compile(r"^#{1,6} [^0-9\n]*0?([0-9]{1,2})\.([0-9]+)\b", re.M)
_CHECK_CALL_PATTERN = re.compile(r"""^daglab\.check\(["']0?([0-9]{1,2})\.([0-9]+)["']""", re.M)


def assign_cell_ids(notebook: dict[str, Any], lesson: Lesson) -> None:
    """Give each answer cell in `notebook` the id of its exercise or written question in `lesson`.

    An id that is already correct is kept. Raises DaglabError unless every graded item has an answer
    cell, and every answer cell belongs to exactly one graded item.
    """
    all_cells: list[Cell] = notebook["cells"]
    dag_indexes = [index for index, cell in enumerate(all_cells) if _is_dag_answer(cell)]
    written_indexes = [index for index, cell in enumerate(all_cells) if _is_written_answer(cell)]
    new_ids: dict[int, str] = {}

    for exercise_id, indexes in _match_cells(all_cells, dag_indexes, lesson.exercises).items():
        new_ids |= _choose_exercise_cell_ids(all_cells, indexes, exercise_id)
    indexes_by_question = _match_cells(all_cells, written_indexes, lesson.written_questions)
    for question_id, indexes in indexes_by_question.items():
        if len(indexes) > 1:
            raise DaglabError(
                f"{describe_cell(all_cells, indexes[1])} is a second answer cell for the written "
                f"question {question_id}. Merge the two cells, or add a heading above each cell."
            )
        new_ids[indexes[0]] = cells.format_written_cell_id(question_id)

    for index, cell in enumerate(all_cells):
        if index in new_ids:
            cell["id"] = new_ids[index]
        elif "id" not in cell:
            cell["id"] = uuid4().hex[:8]
    _require_answer_cells(all_cells, new_ids, lesson)


def _is_dag_answer(cell: Cell) -> bool:
    is_dag_cell = cell["cell_type"] == "code" and cells.parse_dag_cell(get_source(cell)) is not None
    return is_dag_cell and has_tag(cell, "answer")


def _is_written_answer(cell: Cell) -> bool:
    return cell["cell_type"] == "markdown" and has_tag(cell, "answer")


def _get_current_item_id(cell: Cell) -> str | None:
    """Return the exercise or written question that the present id of `cell` refers to."""
    cell_id = cell.get("id", "")
    if written_answer := cells.parse_written_answer(cell_id, ""):
        question_id, _ = written_answer
        return question_id
    return cells.parse_answer_cell_id(cell_id)


def _find_item_id(pattern: re.Pattern[str], text: str) -> str | None:
    """Return the id, such as "6.2", in the last match of `pattern` in `text`, or None."""
    matches = pattern.findall(text)
    return ".".join(matches[-1]) if matches else None


def _find_heading_id(cell: Cell) -> str | None:
    if cell["cell_type"] != "markdown" or has_tag(cell, "answer"):
        return None
    return _find_item_id(_HEADING_PATTERN, get_source(cell))


def _find_check_call_id(cell: Cell) -> str | None:
    return _find_item_id(_CHECK_CALL_PATTERN, get_source(cell))


def _iter_references(all_cells: Sequence[Cell], index: int) -> Iterator[str | None]:
    """Yield the item ids in the cell's file name, the heading above it and the check below it."""
    source = get_source(all_cells[index])
    dag_cell = cells.parse_dag_cell(source)
    if dag_cell:
        file_name, _ = dag_cell
        yield _find_item_id(_FILE_NAME_PATTERN, file_name)
    elif written_answer := cells.parse_written_answer("", source):
        question_id, _ = written_answer
        yield question_id
    for cell in reversed(all_cells[:index]):
        ends_previous_item = _find_check_call_id(cell) or _is_written_answer(cell)
        if ends_previous_item or _find_heading_id(cell):
            yield _find_heading_id(cell)
            break
    if dag_cell:
        for cell in all_cells[index + 1 :]:
            if _find_check_call_id(cell) or _find_heading_id(cell):
                yield _find_check_call_id(cell)
                break


def _identify_cell(all_cells: Sequence[Cell], index: int, item_ids: Collection[str]) -> str | None:
    """Return the member of `item_ids` that the cell at `index` answers, or None if unknown."""
    referenced_ids = set(_iter_references(all_cells, index)).intersection(item_ids)
    current_id = _get_current_item_id(all_cells[index])
    if current_id in item_ids and (current_id in referenced_ids or not referenced_ids):
        return current_id
    if len(referenced_ids) > 1:
        raise DaglabError(
            f"{describe_cell(all_cells, index)} could be the answer to "
            f"{' or '.join(sorted(map(str, referenced_ids)))}. Use one exercise number in its file "
            "name, in the heading above it, and in the `daglab.check` call below it."
        )
    return next(iter(referenced_ids), None)


def _match_cells(
    all_cells: Sequence[Cell], indexes: Sequence[int], item_ids: Collection[str]
) -> dict[str, list[int]]:
    """Group the cell `indexes` by the member of `item_ids` that each cell answers."""
    indexes_by_item: dict[str, list[int]] = {}
    unmatched_indexes = []
    for index in indexes:
        if item_id := _identify_cell(all_cells, index, item_ids):
            indexes_by_item.setdefault(item_id, []).append(index)
        else:
            unmatched_indexes.append(index)
    unmatched_ids = [item_id for item_id in item_ids if item_id not in indexes_by_item]
    if len(unmatched_indexes) == 1 and len(unmatched_ids) == 1:
        indexes_by_item[unmatched_ids[0]] = unmatched_indexes
    elif unmatched_indexes:
        index = unmatched_indexes[0]
        is_written = _is_written_answer(all_cells[index])
        definition = "lesson.written(NUMBER, TITLE)" if is_written else "@lesson.exercise(...)"
        raise DaglabError(
            f"{describe_cell(all_cells, index)} has the tag `answer`, but it matches no exercise, "
            f"so a student's answer would not be graded. Define the exercise in checks.py "
            f"with `{definition}`, and write the exercise number in a heading above the cell, "
            "such as `### Exercise 90.2`."
        )
    return indexes_by_item


def _choose_exercise_cell_ids(
    all_cells: Sequence[Cell], indexes: Sequence[int], exercise_id: str
) -> dict[int, str]:
    """Return an id for each of the exercise's cells. A valid id stays with its cell."""
    first_id = cells.format_answer_cell_id(exercise_id)
    unused_ids = [first_id, *(f"{first_id}-{letter}" for letter in ascii_lowercase[1:])]
    if len(indexes) > len(unused_ids):
        raise DaglabError(
            f"Exercise {exercise_id} has {len(indexes)} answer cells; the limit is "
            f"{len(unused_ids)}. Merge some of the cells, or split the exercise."
        )
    cell_ids = {}
    for index in indexes:
        if (cell_id := all_cells[index].get("id")) in unused_ids:
            unused_ids.remove(cell_id)
            cell_ids[index] = cell_id
    for index in indexes:
        if index not in cell_ids:
            cell_ids[index] = unused_ids.pop(0)
    return cell_ids


def _require_answer_cells(
    all_cells: Sequence[Cell], answer_indexes: Collection[int], lesson: Lesson
) -> None:
    """Raise DaglabError for a cell that has only the id of an answer, or an item with no cell."""
    for index, cell in enumerate(all_cells):
        if index not in answer_indexes and (item_id := _get_current_item_id(cell)):
            raise DaglabError(
                f"{describe_cell(all_cells, index)} has the id of an answer to {item_id}, but it "
                "is not a `%%dag` cell or Markdown cell with the tag `answer`. Add the tag and a "
                "solution block, so that students do not receive the solution."
            )
    answered_ids = {_get_current_item_id(all_cells[index]) for index in answer_indexes}
    for item_id in (*lesson.exercises, *lesson.written_questions):
        if item_id not in answered_ids:
            cell_type = "`%%dag`" if item_id in lesson.exercises else "Markdown"
            raise DaglabError(
                f"checks.py defines exercise {item_id}, but the notebook has no answer cell for "
                f"that exercise. Add a {cell_type} cell with a solution block and the tag `answer`."
            )
