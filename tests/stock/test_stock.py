"""The lessons are true of an unpatched Airflow: `./daglab test --trials tests/stock`

Each solution runs on `airflow standalone` and must produce its stored outputs, except in the cells
that differences.toml lists. The executed notebooks and Airflow's log stay in pytest's temporary
directory.
"""

import re
import shutil
import tomllib
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from daglab.authoring import build
from daglab.stack import processes
from support import COURSE
from support.outputs import find_differing_cells, get_output_lines
from support.stock import stock_stack

CI_LESSONS = (8, 11)
DIFFERENCES_PATH = Path(__file__).with_name("differences.toml")
DIFFERENCES = tomllib.loads(DIFFERENCES_PATH.read_text("utf-8"))["difference"]

# The diagnostics depend on the plugin's records, so there are fewer of them on stock Airflow.
DIAGNOSTIC_LINE_PATTERN = re.compile(r"(why|where|fix): .*|.*\(Lesson \d\d\)")


def get_lines_without_diagnostics(cell):
    return [line for line in get_output_lines(cell) if not DIAGNOSTIC_LINE_PATTERN.fullmatch(line)]


def get_expected_differences(lesson):
    """Return the ids of the cells of `lesson` that differences.toml lists."""
    lesson_differences = [entry for entry in DIFFERENCES if entry["lesson"] == lesson]
    return {cell_id for entry in lesson_differences for cell_id in entry["cells"]}


def abort_on_stack_error(cell, execute_reply, **_):
    """Stop the notebook if Airflow is down. Any other exception is compared like an output."""
    reply_content = execute_reply["content"]
    assert reply_content["ename"] != "StackError", f"{cell.id}: {reply_content['evalue']}"


def build_lesson_param(lesson):
    marker = pytest.mark.slow if lesson in CI_LESSONS else pytest.mark.trial
    return pytest.param(lesson, id=f"l{lesson:02}", marks=marker)


@pytest.fixture(scope="session")
def stock_airflow():
    with stock_stack(low_latency=True) as workspace_and_environment:
        yield workspace_and_environment


@pytest.mark.parametrize("lesson", [build_lesson_param(lesson) for lesson in COURSE.solution_paths])
def test_solution_outputs_on_stock_airflow(lesson, stock_airflow, tmp_path):
    workspace, environment = stock_airflow
    workspace.delete_progress()
    stored_notebook = build.read_solution_notebook(COURSE, lesson)
    executed_notebook = build.read_solution_notebook(COURSE, lesson)
    notebook_client = NotebookClient(
        executed_notebook, timeout=600, allow_errors=True, coalesce_streams=True
    )
    notebook_client.on_cell_error = abort_on_stack_error
    try:
        notebook_client.execute(cwd=str(workspace.work), env=environment)
    finally:
        nbformat.write(executed_notebook, tmp_path / COURSE.solution_paths[lesson].name)
        shutil.copy(processes.get_log_path(workspace, "airflow"), tmp_path)
    diffs = find_differing_cells(
        stored_notebook.cells, executed_notebook.cells, get_lines_without_diagnostics
    )
    expected_cell_ids = get_expected_differences(lesson)
    failures = [diff for cell_id, diff in diffs.items() if cell_id not in expected_cell_ids]
    for cell_id in expected_cell_ids - diffs.keys():
        failures.append(f"differences.toml lists {cell_id}, but its output does not differ.")
    if failures:
        failures.append(f"The executed notebook is in {tmp_path}.")
        pytest.fail("\n\n".join(failures), pytrace=False)


@pytest.mark.parametrize(
    "entry", DIFFERENCES, ids=lambda entry: f"l{entry['lesson']:02} {entry['cells'][0]}"
)
def test_difference_is_documented_in_lesson(entry):
    cells = build.build_learner_notebook(COURSE, entry["lesson"]).cells
    assert entry["reason"] and entry["lesson_text"]
    assert set(entry["cells"]) <= {cell.id for cell in cells if cell.cell_type == "code"}
    markdown_cells = [cell for cell in cells if cell.cell_type == "markdown"]
    assert any(entry["lesson_text"] in cell.source for cell in markdown_cells)
