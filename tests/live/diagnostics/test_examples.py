"""Checks that Airflow's example DAGs cause no exception in a rule, and no false advice.

--all runs every fourth file, and --trials runs all files.
"""

import logging
from importlib.util import find_spec
from pathlib import Path

import pytest

import daglab
from daglab import diagnostics
from daglab.airflow_client.dags import set_paused
from daglab.diagnostics import engine
from daglab.notebook.commands.magic import save_dag_cell

AIRFLOW_DIRECTORY = Path(find_spec("airflow").origin).parent
EXAMPLE_DIRECTORIES = ("example_dags", "providers/standard/example_dags")
EXAMPLE_FILES = sorted(
    path
    for directory in EXAMPLE_DIRECTORIES
    for path in (AIRFLOW_DIRECTORY / directory).glob("[a-z]*.py")
)
MAX_DAGS_PER_FILE = 3

# The rules whose advice is correct when an example is triggered manually without a logical date.
EXPECTED_RULE_IDS = {
    "example_asset_sensor": {"no-logical-date"},
    "example_bash_decorator": {"no-logical-date"},
    "example_branch_python_dop_operator_3": {"date-is-none"},
    "example_external_task_parent_deferrable": {"no-logical-date"},
    "example_passing_params_via_test_command": {"template-failed"},  # `foo` is not a param
    "example_python_decorator": {"date-is-none", "read-as-a-file"},  # sql/ is not saved with it
    "example_python_operator": {"date-is-none", "read-as-a-file"},
    "example_xcomargs": {"date-is-none"},
    "tutorial": {"no-logical-date"},
    "tutorial_taskflow_templates": {"read-as-a-file"},
}
NETWORK_EXAMPLES = ("example_dag_decorator", "example_retry_policy", "tutorial_objectstorage")
EXAMPLE_PARAMS = [
    pytest.param(path, id=path.stem, marks=pytest.mark.trial if index % 4 else pytest.mark.slow)
    for index, path in enumerate(EXAMPLE_FILES)
]


@pytest.fixture
def reported_diagnostics(monkeypatch):
    """Return a list that collects the diagnostics which the notebook commands report."""
    collected_diagnostics = []
    spy_calls = []

    def rank_and_collect_diagnostics(candidates):
        ranked_diagnostics = diagnostics.rank_diagnostics(candidates)
        collected_diagnostics.extend(ranked_diagnostics)
        spy_calls.append(ranked_diagnostics)
        return ranked_diagnostics

    monkeypatch.setattr(engine, "rank_diagnostics", rank_and_collect_diagnostics)
    yield collected_diagnostics
    assert spy_calls, "The notebook commands did not run the diagnostics."


@pytest.mark.parametrize("path", EXAMPLE_PARAMS)
def test_example_has_no_false_advice(path, reported_diagnostics, read_output, client, caplog):
    caplog.set_level(logging.DEBUG, "daglab.diagnostics")
    try:
        save_dag_cell(path.name, path.read_text(encoding="utf-8"))
        # Airflow returns the DAGs of a file in an order that varies between processes.
        dag_ids = sorted(client.parse_file(path.name, force=False).dag_ids)
        for dag_id in dag_ids:  # prevent scheduled DAG runs
            set_paused(client, dag_id, True)
        if path.stem not in NETWORK_EXAMPLES:
            for dag_id in dag_ids[:MAX_DAGS_PER_FILE]:
                set_paused(client, dag_id, False)
                daglab.run(dag_id, timeout=8)
                daglab.stop(dag_id)
    finally:
        daglab.remove(path.name)
    read_output()
    print(*reported_diagnostics, sep="\n")
    assert not [record.exc_text for record in caplog.records if record.exc_info]
    advice_rule_ids = {diagnostic.rule_id for diagnostic in reported_diagnostics if diagnostic.fix}
    assert advice_rule_ids <= EXPECTED_RULE_IDS.get(path.stem, set())
