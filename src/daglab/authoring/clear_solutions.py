"""Converts a solution notebook to a learner notebook, as docs/writing-a-lesson.md describes."""

import copy
import re
from collections.abc import Mapping, Sequence
from textwrap import shorten
from typing import Any

from nbformat import NotebookNode

from daglab.course.cells import format_written_heading, parse_dag_cell, parse_written_answer
from daglab.errors import DaglabError

_MARKER_PATTERN = re.compile(
    r"(?P<indent>[ \t]*)# (?P<boundary>BEGIN|END) SOLUTION(?::(?P<replacement>.*))?\s*"
)
_MISSPELLED_MARKER_PATTERN = re.compile(r"\b(BEGIN|END)[\s_-]+SOLUTION\b", re.I)
_PREDICTION_PATTERN = re.compile(
    r"""(daglab\.answer\(\s*(?:\w+=)?["'][^"']+["'],\s*(?:\w+=)?)["'][a-zA-Z]["']"""
)
# `widgets` stores the outputs of the solution; `daglab` describes those outputs.
_SOLUTION_METADATA_KEYS = ("widgets", "daglab")


def get_source(cell: Mapping[str, Any]) -> str:
    """Return the source of `cell`, which is stored as a string or as a list of lines."""
    return "".join(cell["source"])


def has_tag(cell: Mapping[str, Any], tag: str) -> bool:
    """Return True if the metadata of `cell` lists `tag`."""
    return tag in cell["metadata"].get("tags", [])


def describe_cell(cells: Sequence[Mapping[str, Any]], index: int) -> str:
    """Return the position and first line of `cells[index]`, for the start of an error message."""
    first_line = get_source(cells[index]).strip().partition("\n")[0]
    return f"Cell {index + 1} (`{shorten(first_line, 50, placeholder='...')}`)"


def clear_solution_blocks(source: str) -> str:
    """Replace each solution block in `source` with `...`, or the text after `# BEGIN SOLUTION:`.

    The chosen option of a `daglab.answer` call is removed too. Raises DaglabError for a marker
    that is misspelled or unbalanced, and for an empty block.
    """
    output_lines: list[str] = []
    block_lines: list[str] | None = None  # None outside a solution block
    for line_number, line in enumerate(source.split("\n"), 1):
        marker = _MARKER_PATTERN.fullmatch(line)
        if not marker:
            if _MISSPELLED_MARKER_PATTERN.search(line):
                raise DaglabError(
                    f"Line {line_number} has a misspelled solution marker. Write "
                    "`# BEGIN SOLUTION` or `# END SOLUTION` on a line of its own."
                )
            if block_lines is None:
                output_lines.append(line)
            else:
                block_lines.append(line)
        elif marker["boundary"] == "BEGIN":
            if block_lines is not None:
                raise DaglabError(
                    f"Line {line_number} has BEGIN SOLUTION inside a solution block. "
                    "End the previous block with `# END SOLUTION`."
                )
            block_lines = []
            replacement = "..." if marker["replacement"] is None else marker["replacement"].strip()
            if replacement:
                output_lines.append(marker["indent"] + replacement)
        elif block_lines is None:
            raise DaglabError(
                f"Line {line_number} has END SOLUTION without a BEGIN SOLUTION. "
                "Add `# BEGIN SOLUTION` above the solution."
            )
        elif not "".join(block_lines).strip():
            raise DaglabError(
                f"The solution block that ends on line {line_number} is empty. Move the solution "
                "between the two markers."
            )
        else:
            block_lines = None
    if block_lines is not None:
        raise DaglabError(
            "The last BEGIN SOLUTION has no END SOLUTION. Add `# END SOLUTION` below the solution."
        )
    return _PREDICTION_PATTERN.sub(r'\1""', "\n".join(output_lines))


def _build_learner_source(cell: NotebookNode, starter_source: str | None) -> str:
    """Return the learner version of `cell`. Raise DaglabError if it could reveal a solution."""
    cleared_source = clear_solution_blocks(cell.source)
    if not has_tag(cell, "answer"):
        if cleared_source != cell.source:
            raise DaglabError(
                "The cell contains a solution, but does not have the tag `answer`. Add the tag in "
                "JupyterLab's Property Inspector."
            )
        if parse_written_answer(cell.id, cell.source):
            raise DaglabError("A written answer needs a solution block and the tag `answer`.")
        return cleared_source
    source = starter_source or cleared_source
    if source.split() == cell.source.split():
        raise DaglabError(
            "The cell has the tag `answer` but no solution block, so students would receive the "
            "solution. Put the solution between `# BEGIN SOLUTION` and `# END SOLUTION`."
        )
    if get_file_name(source) != get_file_name(cell.source):
        raise DaglabError(
            "The cell's `%%dag` line differs from the line that students would receive. Use the "
            "same file name in the `starter` cell, and keep that line outside the solution block."
        )
    if written_answer := parse_written_answer(cell.id, source):
        question_id, text = written_answer
        return f"{format_written_heading(question_id)}\n\n{text}"
    return source


def get_file_name(source: str) -> str | None:
    """Return the name of the file that the `%%dag` cell `source` writes, or None."""
    if dag_cell := parse_dag_cell(source):
        file_name, _ = dag_cell
        return file_name
    return None


def _require_unique_answer_files(cells: Sequence[NotebookNode]) -> None:
    """Raise DaglabError if another cell writes an answer's file, and so reveals or replaces it."""
    answer_indexes = {
        file_name: index
        for index, cell in enumerate(cells)
        if has_tag(cell, "answer") and (file_name := get_file_name(cell.source))
    }
    for index, cell in enumerate(cells):
        answer_index = answer_indexes.get(get_file_name(cell.source) or "", index)
        if answer_index != index and not has_tag(cell, "starter"):
            raise DaglabError(
                f"{describe_cell(cells, index)} writes the same file as the answer in cell "
                f"{answer_index + 1}. Delete the cell, change its file name, or add the tag "
                "`starter` if the cell has the code that students must correct."
            )


def _list_code_words(source: str) -> list[str]:
    """Return the words of `source`, without its `%%dag` line and its solution markers."""
    _, code = parse_dag_cell(source) or ("", source)
    return [
        word
        for line in code.split("\n")
        if not _MARKER_PATTERN.fullmatch(line)
        for word in line.split()
    ]


def _require_no_solution_copy(cells: Sequence[NotebookNode]) -> None:
    """Raise DaglabError if a cell that students receive is a copy of a `%%dag` answer cell."""
    solution_indexes = {
        tuple(_list_code_words(cell.source)): index
        for index, cell in enumerate(cells)
        if has_tag(cell, "answer") and get_file_name(cell.source)
    }
    for index, cell in enumerate(cells):
        solution_index = solution_indexes.get(tuple(_list_code_words(cell.source)))
        if solution_index is not None and not has_tag(cell, "answer"):
            raise DaglabError(
                f"{describe_cell(cells, index)} is a copy of the solution in cell "
                f"{solution_index + 1}, and students would receive the copy. "
                "Delete or change the copy."
            )


def clear_solutions(solution: NotebookNode) -> NotebookNode:
    """Return a copy of `solution` without solution blocks, `starter` cells and outputs."""
    _require_unique_answer_files(solution.cells)
    notebook = copy.deepcopy(solution)
    learner_cells = []
    starter_source = None  # from a `starter` cell, for the next `answer` cell
    for index, cell in enumerate(notebook.cells):
        try:
            source = _build_learner_source(cell, starter_source)
        except DaglabError as error:
            raise DaglabError(f"{describe_cell(solution.cells, index)}: {error}") from None
        if has_tag(cell, "starter"):
            starter_source = source
            continue
        if has_tag(cell, "answer"):
            starter_source = None
            cell.pop("attachments", None)  # images that belong to the solution
        cell.source = source
        if cell.cell_type == "code":
            cell.update(outputs=[], execution_count=None)
        learner_cells.append(cell)
    _require_no_solution_copy(solution.cells)
    notebook.cells = learner_cells
    for key in _SOLUTION_METADATA_KEYS:
        notebook.metadata.pop(key, None)
    return notebook
