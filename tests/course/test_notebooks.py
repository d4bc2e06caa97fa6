"""Runs the solution notebooks and the learner notebooks on the live stack."""

import nbformat
import pytest
from nbclient import NotebookClient

from daglab.authoring.build import read_solution_notebook, serialize_notebook
from daglab.authoring.course_tests import (  # noqa: F401
    parametrize_lessons,
    run_nbval_process,
    test_solution_matches_stored_outputs,
)
from daglab.authoring.nbval import RESULTS_ONLY_OPTION
from daglab.authoring.stored_outputs import refresh_outputs
from support import COURSE
from support.outputs import get_plain_text

BROKEN_SOLUTION = ('line["price"] * line["count"]', 'line["price"]', "Exercise 0.1: not yet")


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected_report", "options"),
    [
        pytest.param('"price": 24', '"price": 25', "1 teapot: 25 EUR", [], id="changed output"),
        pytest.param(*BROKEN_SOLUTION, [], id="failed check"),
        pytest.param(
            *BROKEN_SOLUTION, [RESULTS_ONLY_OPTION], id="results only", marks=pytest.mark.slow
        ),
    ],
)
def test_nbval_detects_difference(old_text, new_text, expected_report, options, workspace):
    notebook = read_solution_notebook(COURSE, 0)
    (cell,) = [cell for cell in notebook.cells if old_text in cell.source]
    cell.source = cell.source.replace(old_text, new_text)
    process = run_nbval_process(notebook, workspace, *options)
    assert process.returncode == 1
    assert expected_report in process.stdout


@pytest.mark.slow
@parametrize_lessons
def test_unanswered_notebook_runs(lesson, client, kernel_environment):
    path = COURSE.get_notebook_path(lesson)
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=300).execute(cwd=str(path.parent), env=kernel_environment)
    output_text = get_plain_text(notebook.cells)
    for exercise_id in COURSE.get_lesson(lesson).exercises:
        assert f"Exercise {exercise_id}: not attempted" in output_text
    file_names = {
        cell.source.split()[1] for cell in notebook.cells if cell.source.startswith("%%dag")
    }
    unpaused_periodic_dag_ids = [
        dag["dag_id"]
        for dag in client.get_all_pages("/dags", "dags", paused=False)
        if dag["timetable_periodic"] and dag["relative_fileloc"] in file_names
    ]
    assert not unpaused_periodic_dag_ids


@pytest.mark.slow
def test_refresh_outputs_is_deterministic(workspace):
    path = COURSE.solution_paths[6]
    notebook = refresh_outputs(path, read_solution_notebook(COURSE, 6), workspace)
    assert serialize_notebook(notebook) == path.read_text(encoding="utf-8")
