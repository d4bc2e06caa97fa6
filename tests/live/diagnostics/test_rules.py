"""Tests each diagnostic rule against a real Airflow."""

import logging
import re
from contextlib import contextmanager
from unittest.mock import Mock

import pytest

import daglab
from daglab.airflow_client import resources
from daglab.airflow_client.cascade import Cascade
from daglab.airflow_client.dags import set_paused
from daglab.airflow_client.runs import delete_dag
from daglab.checking.check_runner import run_checks
from daglab.diagnostics import diagnose_runs, diagnose_save
from daglab.diagnostics.rules import RULE_GROUPS, RULES_BY_ID
from daglab.diagnostics.rules.dates import ASSET_TRIGGERED_DATE_FIX
from daglab.notebook.commands.magic import save_dag_cell
from daglab.notebook.rendering.views import build_cascade_view
from support import COURSE
from support import diagnostic_cases as cases

CASE_FILE = "diag_case.py"
RUN_TIMEOUT_SECONDS = 240
# The source of each case that needs one DAG run of `diag_start`, and whether that run succeeds.
RUN_CASES = {
    "task_exceptions": (cases.TASK_EXCEPTIONS + "diag_start()", False),
    "silent_mistakes": (cases.SILENT_MISTAKES, True),
    "missing_pool": (cases.MISSING_POOL, False),
    "empty_dag": (cases.EMPTY_DAG, True),
    "empty_lookups": (cases.EMPTY_LOOKUPS, False),
    "unresolved_values": (cases.UNRESOLVED_VALUES, True),
    "template_and_context_errors": (cases.TEMPLATE_AND_CONTEXT_ERRORS, False),
}


def parse_markers(source):
    """Return the rule id and location of each diagnostic that the comments in `source` expect."""
    expected_diagnostics = []
    for line_number, line in enumerate((cases.IMPORT_HEADER + source).splitlines(), 1):
        if marker := re.search(r"#([!?]) (\S+)", line):
            marker_kind, rule_id = marker.groups()
            location = (CASE_FILE, line_number) if marker_kind == "!" else None
            expected_diagnostics.append((rule_id, location))
    return expected_diagnostics


def assert_matches_markers(diagnostics, source):
    print(*diagnostics, sep="\n")
    actual_diagnostics = [(diagnostic.rule_id, diagnostic.location) for diagnostic in diagnostics]
    assert sorted(actual_diagnostics, key=str) == sorted(parse_markers(source), key=str)


def index_by_rule_id(diagnostics):
    return {diagnostic.rule_id: diagnostic for diagnostic in diagnostics}


@pytest.fixture(autouse=True)
def assert_no_rule_raises(caplog):
    caplog.set_level(logging.DEBUG, "daglab.diagnostics")
    yield
    assert not [record.exc_text for record in caplog.get_records("call") if record.exc_info]


@pytest.fixture
def save_case(dag_directory, client):
    """Return a context manager that saves a case, and deletes its file and DAGs on exit."""

    @contextmanager
    def save_file(source, file=CASE_FILE):
        save_result = dag_directory.save_file(file, cases.IMPORT_HEADER + source + "\n")
        try:
            yield save_result
        finally:
            dag_directory.remove_file(file)
            for dag in save_result.dags:
                delete_dag(client, dag.id)

    return save_file


@pytest.fixture
def run_dags(client):
    """Return a function that triggers DAGs, and returns their cascade when it is complete."""

    def run_dags_to_completion(*dag_ids):
        cascade = Cascade(client)
        for dag_id in dag_ids:
            cascade.trigger(dag_id)
        cascade.follow(RUN_TIMEOUT_SECONDS)
        for dag_run in cascade.runs:
            for task_instance in dag_run.tasks:
                if task_instance.state == "failed":
                    print(task_instance, task_instance.log.failure)
        return cascade

    return run_dags_to_completion


def test_every_rule_has_live_case():
    sources = [
        *cases.SAVE_CASES.values(),
        *(source for source, _succeeds in RUN_CASES.values()),
        cases.ASSET_CONSUMERS,
        cases.ASSET_CONFLICT,
        cases.UNBATCHED_CONSUMER,
        cases.SCHEDULED_DATES,
        cases.IGNORED_SETTINGS,
    ]
    tested_rule_ids = {
        rule_id for source in sources for rule_id, _location in parse_markers(source)
    }
    assert sorted(rule.id for group in RULE_GROUPS for rule in group.rules) == sorted(
        tested_rule_ids
    )


@pytest.mark.slow
@pytest.mark.parametrize("case_name", cases.SAVE_CASES)
def test_diagnose_save(case_name, save_case, workspace):
    source = cases.SAVE_CASES[case_name]
    with save_case(source) as save_result:
        print(save_result.failure)
        assert_matches_markers(diagnose_save(save_result, workspace.dags), source)


@pytest.mark.slow
@pytest.mark.parametrize("case_name", RUN_CASES)
def test_diagnose_run(case_name, save_case, run_dags, workspace):
    source, expected_ok = RUN_CASES[case_name]
    with save_case(source) as save_result:
        assert not save_result.failure
        assert not diagnose_save(save_result, workspace.dags)
        cascade = run_dags("diag_start")
        assert_matches_markers(diagnose_runs(cascade, workspace.dags), source)
        assert cascade.ok == expected_ok


@pytest.mark.slow
def test_retries_teardowns_and_loops(save_case, run_dags, workspace):
    with save_case(cases.RETRIES_TEARDOWNS_AND_LOOPS):
        diagnostics = diagnose_runs(run_dags("diag_start"), workspace.dags)
    assert_matches_markers(diagnostics, cases.RETRIES_TEARDOWNS_AND_LOOPS)
    diagnostics_by_rule = index_by_rule_id(diagnostics)
    assert "A retry deletes the XComs" in diagnostics_by_rule["pull-of-nothing"].cause
    assert (
        "`end` is a teardown task with `on_failure_fail_dagrun=True`, and its state is `success`"
        in diagnostics_by_rule["green-with-a-failure"].cause
    )
    assert "Upstream, `passes.never` failed. " in diagnostics_by_rule["rule-not-met"].cause


@pytest.mark.slow
def test_special_case_messages(save_case, run_dags, workspace):
    with save_case(cases.SPECIAL_CASE_MESSAGES):
        diagnostics = diagnose_runs(run_dags("diag_start"), workspace.dags)
    assert_matches_markers(diagnostics, cases.SPECIAL_CASE_MESSAGES)
    diagnostics_by_rule = index_by_rule_id(diagnostics)
    assert "`logical_date`" in diagnostics_by_rule["template-failed"].fix
    assert "PokeReturnValue" in diagnostics_by_rule["no-result"].cause
    assert (
        "`gate` has `ignore_downstream_trigger_rules"
        in diagnostics_by_rule["skipped-by-choice"].cause
    )


@pytest.mark.slow
def test_date_rules(save_case, workspace, client):
    with save_case(cases.SCHEDULED_DATES):
        for day in ("2020-01-05", "2020-01-12"):
            cascade = Cascade(client)
            cascade.trigger("diag_start", logical_date=f"{day}T00:00:00Z")
            cascade.follow(RUN_TIMEOUT_SECONDS)
        assert_matches_markers(diagnose_runs(cascade, workspace.dags), cases.SCHEDULED_DATES)


@pytest.mark.slow
def test_ignored_settings(save_case, workspace, client):
    with save_case(cases.IGNORED_SETTINGS) as save_result:
        assert not save_result.failure
        cascade = Cascade(client)
        cascade.trigger("diag_start", {"limt": 2})
        cascade.trigger("diag_late")
        cascade.follow(RUN_TIMEOUT_SECONDS)
        assert_matches_markers(diagnose_runs(cascade, workspace.dags), cases.IGNORED_SETTINGS)


@pytest.mark.slow
def test_asset_consumers(save_case, run_dags, workspace, client):
    with save_case(cases.ASSET_CONSUMERS + "diag_start(), diag_reader()") as save_result:
        assert not save_result.failure
        assert not diagnose_save(save_result, workspace.dags)
        set_paused(client, "diag_paused", True)
        cascade = run_dags("diag_start")
        assert_matches_markers(diagnose_runs(cascade, workspace.dags), cases.ASSET_CONSUMERS)
        assert cascade.get_runs("diag_reader")[0].state == "success"
        filtered_diagnostics = diagnose_runs(cascade, workspace.dags, dag_ids={"diag_both"})
        assert [diagnostic.rule_id for diagnostic in filtered_diagnostics] == ["consumer-waits"]


@pytest.mark.slow
def test_asset_conflict(save_case, run_dags, workspace):
    with save_case(cases.ASSET_PRODUCER, "diag_owner.py"), save_case(cases.ASSET_CONFLICT):
        cascade = run_dags("diag_owner", "diag_start")
        assert_matches_markers(diagnose_runs(cascade, workspace.dags), cases.ASSET_CONFLICT)


@pytest.mark.slow
def test_missing_date_fix_for_asset_triggered_run(save_case, run_dags, workspace):
    with save_case(cases.ASSET_PRODUCER + cases.CONSUMER_READING_DS):
        (diagnostic,) = diagnose_runs(run_dags("diag_owner"), workspace.dags)
    assert diagnostic.rule_id == "no-logical-date"
    assert diagnostic.fix == ASSET_TRIGGERED_DATE_FIX


def test_fact_is_printed_on_one_line(save_case, read_output):
    with save_case(cases.UNBATCHED_CONSUMER):
        daglab.emit("diag_posted", {}, {})
    assert read_output().splitlines()[-1] == (
        "Each asset event for `diag_posted` triggered a separate DAG run of `diag_twice`. "
        f"{RULES_BY_ID['run-for-each-event'].explanation} (Lesson 09)"
    )


def test_dag_filter_ignores_external_events(save_case, workspace, client):
    with save_case(cases.UNBATCHED_CONSUMER) as save_result:
        cascade = Cascade(client)
        for _ in range(2):
            cascade.emit(save_result.dags[0].assets["diag_posted"].id, {})
        cascade.follow(RUN_TIMEOUT_SECONDS)
        assert_matches_markers(diagnose_runs(cascade, workspace.dags), cases.UNBATCHED_CONSUMER)
        assert not diagnose_runs(cascade, workspace.dags, dag_ids={"diag_twice"})


def test_cell_output_has_cause_location_and_fix(read_output, dag_directory):
    save_dag_cell(CASE_FILE, "from airflow.sdk import DAG\nDAG('diag_old', schedule_interval=None)")
    dag_directory.remove_file(CASE_FILE)
    field_values = [line.partition(": ")[2] for line in read_output().splitlines()[-3:]]
    assert field_values == [
        RULES_BY_ID["airflow-2-name"].explanation,
        f"line 3 of the {CASE_FILE} cell",
        "Replace `schedule_interval` (use `schedule`). See lesson 01.",
    ]


def test_location_in_externally_written_file(dag_directory, run_dags, workspace, client):
    source = cases.IMPORT_HEADER + cases.MISSING_POOL
    (workspace.dags / CASE_FILE).write_text(source)
    try:
        assert dag_directory.parse_file(CASE_FILE).dag_ids == ["diag_start"]
        set_paused(client, "diag_start", False)
        (diagnostic,) = diagnose_runs(run_dags("diag_start"), workspace.dags)
    finally:
        dag_directory.remove_file(CASE_FILE)
        delete_dag(client, "diag_start")
    ((_rule_id, (_file, line_number)),) = parse_markers(cases.MISSING_POOL)
    assert diagnostic.location_text == f"line {line_number} of dags/{CASE_FILE}"


def test_run_without_diagnostics_needs_one_request(
    save_case, run_dags, workspace, client, monkeypatch
):
    with save_case(cases.ASSET_PRODUCER + cases.VALID_CONSUMER) as save_result:
        cascade = run_dags("diag_owner")
        build_cascade_view(cascade)  # loads what a notebook command has loaded at this point
        assert [run.state for run in cascade.runs] == ["success", "success"]
        request_spy, subprocess_spy = Mock(wraps=client.request), Mock()
        with monkeypatch.context() as patch:
            patch.setattr(client, "request", request_spy)
            patch.setattr("subprocess.run", subprocess_spy)
            assert not diagnose_save(save_result, workspace.dags)
            assert not diagnose_runs(cascade, workspace.dags)
    assert [call.args[1] for call in request_spy.call_args_list] == ["/daglab/records"]
    subprocess_spy.assert_not_called()


def test_task_record_is_bounded_and_masked(save_case, run_dags, client):
    resources.set_variable(client, "diag_plain", "a private value")
    with save_case(cases.SENSITIVE_VALUES):
        (task_instance,) = run_dags("diag_start").runs[0].tasks
        records = client.get_records(set(), {task_instance.uuid: "diag_start"}, False)
        assert not task_instance.log.printed, "Recording must not call a user-defined __repr__."
    record = records.tasks[task_instance.uuid]
    assert record.local_values["large_list"].startswith("[0, 1, 2")
    assert record.executed_lines is None
    assert record.variable_reads[0].key == "diag_plain"
    assert len(repr(record)) < 5000
    for secret in ("a private value", "invented", client.endpoints.minio_password):
        assert secret not in repr(record)


@pytest.mark.slow
def test_only_failed_check_has_diagnostics(workspace, client):
    exercise = COURSE.get_exercise("0.1")
    ((file, solution),) = exercise.solution.items()
    correct_answer = solution.replace(
        "    total(load())", "    @task\n    def unused(): ...\n    total(load())"
    )
    incorrect_answer = correct_answer.replace("sum(", "-sum(")
    assert not run_checks(exercise, {file: correct_answer}, workspace, client, seed=1).notes
    failed_result = run_checks(exercise, {file: incorrect_answer}, workspace, client, seed=1)
    assert "`unused` is never called" in str(failed_result)
