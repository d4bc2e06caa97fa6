"""The snippets of docs/cheat-sheet.md run, and do what their comments say."""

import json
import re

import pytest

from daglab import diagnostics
from daglab.airflow_client import operations
from daglab.airflow_client.cascade import Cascade
from daglab.airflow_client.runs import delete_dag
from support import ROOT

FILE_NAME = "cheat_sheet.py"
PAGE = (ROOT / "docs" / "cheat-sheet.md").read_text(encoding="utf-8")
CODE = "\n".join(re.findall(r"^```python\n(.*?)^```", PAGE, re.M | re.S))
EXPECTED_RETURN_VALUES = re.findall(r'(?:def |task_id=")(\w+).*# returns (.*)', CODE)


@pytest.fixture
def saved_snippets(dag_directory, client):
    save_result = dag_directory.save_file(FILE_NAME, CODE)
    yield save_result
    dag_directory.remove_file(FILE_NAME)
    for dag in save_result.dags:
        delete_dag(client, dag.id)


@pytest.mark.slow
def test_snippet_results_match_comments(saved_snippets, client, workspace):
    assert not saved_snippets.failure
    assert not saved_snippets.problems
    cascade = Cascade(client)
    for dag in saved_snippets.dags:
        if dag.has_time_schedule:  # midnight in Berlin, at the start of 2 March
            operations.start_backfill(
                cascade, dag, "2025-03-01T23:00Z", "2025-03-01T23:00Z", "none"
            )
        elif not dag.schedule_asset_names:
            cascade.trigger(dag.id)
    cascade.follow(180)
    assert cascade.ok
    assert sorted(run.dag_id for run in cascade.runs) == [dag.id for dag in saved_snippets.dags]

    tasks_by_label = {task.label: task for run in cascade.runs for task in run.tasks}
    assert len(EXPECTED_RETURN_VALUES) == CODE.count("# returns")
    assert {task_id: tasks_by_label[task_id].value for task_id, _ in EXPECTED_RETURN_VALUES} == {
        task_id: json.loads(value) for task_id, value in EXPECTED_RETURN_VALUES
    }
    assert {task_id for task_id, task in tasks_by_label.items() if task.state == "skipped"} == {
        "lorry",
        "tip",
    }
    emitted_assets = {event.asset for event in cascade.events}
    assert emitted_assets == {
        "demo_sales",
        "demo_report",
        "demo_eu",
        "demo_us",
        "demo_days",
        "demo_guests",
    }
    assert not [
        diagnostic
        for diagnostic in diagnostics.diagnose_runs(cascade, workspace.dags)
        if diagnostic.fix
    ]
