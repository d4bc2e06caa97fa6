"""A learner can run any cell twice, and the rest of the lesson gives the same outputs."""

import copy

import pytest
from nbclient import NotebookClient

from daglab.authoring.build import read_solution_notebook
from daglab.authoring.course_tests import parametrize_lessons
from support import COURSE
from support.outputs import find_differing_cells

# By lesson. The second output of these cells differs by design, so it is not compared.
NON_IDEMPOTENT_CELL_IDS = {
    0: {"cell-24"},  # shows the next hint
    6: {"cell-46"},  # the queued event was consumed
    7: {"cell-50", "cell-52", "cell-54"},  # a logical date has only one DAG run
    9: {"cell-11"},  # the event history grows
    12: {"cell-16", "cell-50"},  # the time slot was consumed; the watermark advanced
    15: {"cell-42", "cell-44", "cell-58", "cell-71"},  # every date has a DAG run; try number grows
    19: {"late-run"},  # the week's events were consumed
}


@pytest.mark.trial
@parametrize_lessons
def test_cells_are_idempotent(lesson, workspace, kernel_environment):
    workspace.delete_progress()
    notebook = read_solution_notebook(COURSE, lesson)
    code_cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    notebook.cells, expected_cells = [], []
    for stored_cell in code_cells:
        first_cell_copy, second_cell_copy = copy.deepcopy(stored_cell), copy.deepcopy(stored_cell)
        second_cell_copy.id += "-again"
        notebook.cells += [first_cell_copy, second_cell_copy]
        is_exempt = stored_cell.id in NON_IDEMPOTENT_CELL_IDS.get(lesson, ())
        expected_cells += [stored_cell, second_cell_copy if is_exempt else stored_cell]
    notebook_client = NotebookClient(
        notebook, timeout=300, allow_errors=True, coalesce_streams=True
    )
    notebook_client.execute(cwd=str(workspace.work), env=kernel_environment)
    assert not [output for cell in notebook.cells for output in cell.outputs if "ename" in output]
    if diffs := find_differing_cells(expected_cells, notebook.cells):
        pytest.fail("\n\n".join(diffs.values()), pytrace=False)
