"""`daglab build`: generates notebooks/ from solutions/."""

import copy
import json
from collections.abc import Iterator, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import nbformat

from daglab.authoring.cell_ids import assign_cell_ids
from daglab.authoring.clear_solutions import clear_solutions, get_file_name, get_source
from daglab.course import Course, cells
from daglab.diagnostics.symptoms_doc import render_symptoms_page
from daglab.errors import DaglabError
from daglab.file_io import move_to_backup, write_atomic

_MIN_MINOR_VERSION_WITH_CELL_IDS = 5


def _to_notebook_node(notebook: dict[str, Any]) -> nbformat.NotebookNode:
    return nbformat.reads(json.dumps(notebook), as_version=4)


def read_solution_notebook(course: Course, number: int) -> nbformat.NotebookNode:
    """Return the solution of lesson `number`, with any cells that the instructor added."""
    return _to_notebook_node(course.read_solution_notebook(number))


def serialize_notebook(notebook: nbformat.NotebookNode) -> str:
    """Return `notebook` as JSON text, in the layout that JupyterLab saves."""
    return nbformat.writes(notebook) + "\n"


def _convert_lesson(
    course: Course, number: int
) -> tuple[nbformat.NotebookNode, nbformat.NotebookNode | None]:
    """Return the learner notebook of lesson `number`, and its updated solution file.

    The second value is None if the file's cell ids were already correct. Nothing is written.
    """
    paths = course.list_solution_paths(number)
    notebooks = [cells.read_notebook(path) for path in paths]
    editable_notebook = notebooks[-1]
    original_notebook = copy.deepcopy(editable_notebook)
    editable_notebook["nbformat_minor"] = max(
        editable_notebook["nbformat_minor"], _MIN_MINOR_VERSION_WITH_CELL_IDS
    )
    solution = reduce(cells.merge_notebooks, notebooks)  # shares its cells with `notebooks`
    lesson = course.load_definitions(number)
    try:
        assign_cell_ids(solution, lesson)
        learner_notebook = clear_solutions(_to_notebook_node(solution))
        _require_distinct_answer_files(course, number, learner_notebook)
    except DaglabError as error:
        raise DaglabError(f"{paths[-1]}: {error}") from None
    if editable_notebook == original_notebook:
        return learner_notebook, None
    return learner_notebook, _to_notebook_node(editable_notebook)


def _list_dag_files(notebook: dict[str, Any]) -> tuple[set[str], set[str]]:
    """Return the names of all files that `notebook` writes, and those of its answer cells."""
    file_names, answer_file_names = set(), set()
    for cell in notebook["cells"]:
        if file_name := get_file_name(get_source(cell)):
            file_names.add(file_name)
            if cells.parse_answer_cell_id(cell.get("id", "")):
                answer_file_names.add(file_name)
    return file_names, answer_file_names


def _require_distinct_answer_files(course: Course, number: int, notebook: dict[str, Any]) -> None:
    """Raise DaglabError if an answer in lesson `number` or another lesson shares its file name.

    Grading finds answers by file name, so a cell of the other lesson could replace the answer.
    """
    file_names, answer_file_names = _list_dag_files(notebook)
    if helper_names := answer_file_names.intersection(course.settings.helpers):
        raise DaglabError(
            f"An answer cell writes {min(helper_names)}, which is a helper module of the course. "
            "Choose another file name."
        )
    for other_number, path in course.notebook_paths.items():
        if other_number == number:
            continue
        other_file_names, other_answer_names = _list_dag_files(cells.read_notebook(path))
        shared_names = (answer_file_names & other_file_names) | (file_names & other_answer_names)
        if shared_names:
            raise DaglabError(
                f"This lesson and lesson {other_number} both write {min(shared_names)}, which is "
                "an answer's file. Grading finds answers by file name, so one cell would replace "
                "the other cell. Use a file name with the lesson's number, such as "
                f"ex_{number}_1.py."
            )


def build_learner_notebook(course: Course, number: int) -> nbformat.NotebookNode:
    """Return the learner notebook of lesson `number`, whose cell ids `build` must have assigned."""
    learner_notebook, updated_solution = _convert_lesson(course, number)
    if updated_solution:
        raise DaglabError(
            f"{course.solution_paths[number]} has answer cells whose ids are not assigned yet. "
            f"Run `daglab build {number}`."
        )
    return learner_notebook


def _select_solution_paths(course: Course, lessons: Sequence[int]) -> dict[int, Path]:
    """Return the solutions of `lessons`, or of all lessons, in the course's own directory."""
    solutions_directory = course.root / "solutions"
    paths = {
        number: path
        for number, path in course.solution_paths.items()
        if path.is_relative_to(solutions_directory)
    }
    for number in lessons:
        if number not in paths:
            raise DaglabError(f"{solutions_directory} has no notebook for lesson {number}.")
    return {number: paths[number] for number in lessons or paths}


def build_notebooks(course: Course, lessons: Sequence[int], run: bool) -> Iterator[Path]:
    """Build `lessons` (all if empty), and yield the path of each file after it is written.

    With `run`, also execute each solution and store its outputs. Only files under `course.root`
    are written.
    """
    solution_paths = _select_solution_paths(course, lessons)
    for number, solution_path in solution_paths.items():
        learner_notebook, updated_solution = _convert_lesson(course, number)
        if updated_solution:
            write_atomic(solution_path, serialize_notebook(updated_solution))
            yield solution_path
        notebook_path = course.root / "notebooks" / solution_path.name
        write_atomic(notebook_path, serialize_notebook(learner_notebook))
        # A solution that was renamed leaves its generated notebook under the old name.
        for stale_path in set(notebook_path.parent.glob(f"{number:02}_*.ipynb")) - {notebook_path}:
            move_to_backup(stale_path)
        yield notebook_path

    symptoms_path = course.root / "docs" / "symptoms.md"
    if symptoms_path.exists():
        symptoms_page = render_symptoms_page()
        if symptoms_path.read_text(encoding="utf-8") != symptoms_page:
            write_atomic(symptoms_path, symptoms_page)
            yield symptoms_path

    if run:
        from daglab.authoring.stored_outputs import refresh_outputs
        from daglab.stack.temporary_stack import run_temporary_stack

        with run_temporary_stack(course) as workspace:
            for number, solution_path in solution_paths.items():
                notebook = refresh_outputs(
                    solution_path, read_solution_notebook(course, number), workspace
                )
                write_atomic(solution_path, serialize_notebook(notebook))
                yield solution_path
