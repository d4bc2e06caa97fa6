"""Backfills, clearing, human input and the debugger, on the live stack."""

import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date, datetime

import pytest

import daglab
from daglab.airflow_client.cascade import Cascade
from daglab.course.cells import parse_dag_cell
from daglab.notebook.commands.magic import save_dag_cell
from daglab.polling import poll
from support import ROOT
from support.dag_sources import IMPORTS, save_dag

pytestmark = pytest.mark.usefixtures("read_output")

LOAD_AND_REPORT = """
    @task
    def load(ds=None):
        return ds
    @task
    def report(day):
        return day
    report(load())
"""
TASK_WITH_BREAKPOINT = """
    @task
    def total(amounts):
        result = sum(amounts)
        breakpoint()
        result += 1
        return result
    total([1, 2])
"""
APPROVAL_TASK = """
    from airflow.providers.standard.operators.hitl import HITLOperator
    HITLOperator(task_id="ask", subject="Pay?", options=["Yes", "No"], params={"note": ""})
"""


def format_date_options(timezone):
    """Return DAG options with a past end date, so that the scheduler creates no run by itself."""
    start_date, end_date = (f"pendulum.datetime(2025, 3, {day}, tz={timezone})" for day in (1, 20))
    return f"start_date={start_date}, end_date={end_date}"


@pytest.fixture
def daily_dag_id(read_output):
    date_options = format_date_options("'Europe/Berlin'")
    params_option = "params={'count': Param(1, type='integer')}"
    save_dag("t_daily", LOAD_AND_REPORT, f"schedule='30 23 * * *', {date_options}, {params_option}")
    yield "t_daily"
    daglab.remove("t_daily.py")


def list_days_of_month(result):
    """Return the day of the month in `ds`, for each DAG run of a successful `result`."""
    assert result.ok
    return [run.task("report").value[-2:] for run in result.runs]


def list_utc_times(result):
    assert result.ok
    return [f"{run.logical_date or run.run_after:%d %H:%M}" for run in result.runs]


def test_backfill_range_and_reprocess(daily_dag_id, read_output):
    assert list_days_of_month(daglab.backfill(daily_dag_id, "2025-03-03", date(2025, 3, 4))) == [
        "03",
        "04",
    ]
    assert list_days_of_month(
        daglab.backfill(daily_dag_id, datetime(2025, 3, 2), "2025-03-04")
    ) == ["02"]
    assert "skipped 2 logical dates" in read_output()
    result = daglab.backfill(daily_dag_id, "2025-03-03", "2025-03-03", reprocess="completed")
    assert list_days_of_month(result) == ["03"]
    daglab.runs(daily_dag_id)
    assert "Mon 2025-03-03 22:30 | empty | success | backfill__2025-03-03T22:30" in read_output()
    assert list_days_of_month(daglab.follow(daily_dag_id, date(2025, 3, 2))) == ["02"]


def test_clear_with_downstream(daily_dag_id):
    daglab.backfill(daily_dag_id, "2025-03-03", "2025-03-04")
    (run,) = daglab.clear(daily_dag_id, "report", "2025-03-04").runs
    assert [(task.id, task.tries) for task in run.tasks] == [("load", 1), ("report", 2)]
    (run,) = daglab.clear(daily_dag_id, "load", run=run.id).runs
    assert [task.tries for task in run.tasks] == [2, 3]


@pytest.mark.parametrize(
    ("schedule", "timezone", "expected_utc_times"),
    [
        ("'30 0 * * *'", "'Europe/Berlin'", ["02 23:30", "03 23:30"]),
        ("'0 6 * * *'", "'Asia/Tokyo'", ["02 21:00", "03 21:00"]),
        ("'0 22 * * *'", "'America/Lima'", ["04 03:00", "05 03:00"]),
        ("'0 22 * * *'", "pendulum.FixedTimezone(-5 * 3600)", ["04 03:00", "05 03:00"]),
        (
            "CronTriggerTimetable('0 6 * * *', timezone='Asia/Tokyo')",
            "'UTC'",
            ["02 21:00", "03 21:00"],
        ),
    ],
    ids=["berlin", "tokyo", "lima", "fixed-offset", "timetable"],
)
def test_dates_use_dag_timezone(schedule, timezone, expected_utc_times, read_output):
    body = "task(lambda: 1, task_id='load')()"
    save_dag("t_zoned", body, f"schedule={schedule}, {format_date_options(timezone)}")
    try:
        result = daglab.backfill("t_zoned", "2025-03-03", "2025-03-04")
        assert list_utc_times(result) == expected_utc_times, read_output()
        assert (
            list_utc_times(daglab.clear("t_zoned", "load", "2025-03-03")) == expected_utc_times[:1]
        )
        assert list_utc_times(daglab.follow("t_zoned", date(2025, 3, 4))) == expected_utc_times[1:]
    finally:
        daglab.remove("t_zoned.py")


@pytest.mark.parametrize(("timezone", "hour"), [("Asia/Tokyo", 6), ("America/Lima", 22)])
def test_partitioned_backfill_uses_dag_timezone(timezone, hour, read_output):
    schedule = f"CronPartitionTimetable('0 {hour} * * *', timezone={timezone!r})"
    date_options = format_date_options(repr(timezone))
    save_dag(
        "t_partitioned", "task(lambda: 1, task_id='load')()", f"schedule={schedule}, {date_options}"
    )
    result = daglab.backfill("t_partitioned", "2025-03-03", "2025-03-04")
    partition_days = [run.partition_key[:10] for run in result.runs]
    daglab.remove("t_partitioned.py")
    assert partition_days == ["2025-03-03", "2025-03-04"], read_output()


def test_manual_run_is_found_by_same_date_string():
    save_dag("t_manual", LOAD_AND_REPORT, format_date_options("'America/Lima'"))
    assert list_days_of_month(daglab.run("t_manual", logical_date="2025-03-05")) == ["05"]
    assert list_days_of_month(daglab.clear("t_manual", "report", "2025-03-05")) == ["05"]
    daglab.remove("t_manual.py")


def update_database_continuously(database_path, duration_seconds):
    with closing(sqlite3.connect(database_path, timeout=30, isolation_level=None)) as connection:
        for elapsed_seconds in poll(duration_seconds, initial_interval=0.002, max_interval=0.002):
            connection.execute(
                "UPDATE slot_pool SET description = ? WHERE id = 1", [elapsed_seconds]
            )


def test_backfill_during_concurrent_writes(daily_dag_id, workspace):
    """The retried request must not leave a read transaction open, which blocks a checkpoint."""
    database_path = workspace.state_directory / "airflow/airflow.db"
    daglab.backfill(daily_dag_id, "2025-03-03", "2025-03-04")
    with ThreadPoolExecutor() as executor:
        writer_future = executor.submit(update_database_continuously, database_path, 3)
        result = daglab.backfill(daily_dag_id, "2025-03-03", "2025-03-04", reprocess="completed")
        writer_future.result()
    assert list_days_of_month(result) == ["03", "04"]
    with closing(sqlite3.connect(database_path, timeout=5)) as connection:
        is_blocked, _, _ = connection.execute("PRAGMA wal_checkpoint(FULL)").fetchone()
    assert not is_blocked


def test_replace_run(daily_dag_id):
    assert list_days_of_month(daglab.run(daily_dag_id, logical_date="2025-03-05")) == ["05"]
    assert not daglab.run(daily_dag_id, logical_date="2025-03-05").ok
    assert list_days_of_month(
        daglab.run(daily_dag_id, logical_date="2025-03-05", replace=True)
    ) == ["05"]


@pytest.mark.parametrize("arguments", [{"conf": {"count": "many"}}, {"partition_key": "north"}])
def test_invalid_replacement_keeps_run(arguments, daily_dag_id):
    (original_run,) = daglab.run(daily_dag_id, logical_date="2025-03-05").runs
    assert not daglab.run(daily_dag_id, logical_date="2025-03-05", replace=True, **arguments).ok
    original_run.invalidate_cache()
    assert original_run.state == "success"


def test_invalid_arguments(daily_dag_id, read_output):
    dag_id = daily_dag_id
    daglab.unpause("welcome")
    for command, expected_message in [
        (lambda: daglab.backfill(dag_id, "2025-03-05", "2025-03-04"), "is later than `last`"),
        (lambda: daglab.backfill(dag_id, "March", "2025-03-04"), "'March' is not a date"),
        (lambda: daglab.backfill(dag_id, "2025-03-01", "2025-03-04", reprocess=True), "'failed'"),
        (lambda: daglab.backfill("welcome", "2025-03-01", "2025-03-04"), "no time schedule"),
        (lambda: daglab.backfill(dag_id, "2999-03-01", "2999-03-04"), "future"),
        (lambda: daglab.clear(dag_id, "load"), "has no DAG run yet"),
        (lambda: daglab.follow(dag_id, "nothing"), "has no DAG run for 'nothing'"),
        (lambda: daglab.respond(dag_id, "lod", "Yes"), "The DAG's tasks are: load, report"),
        (lambda: daglab.respond(dag_id, "load", "Yes"), "not waiting for input"),
        (lambda: daglab.connection("a b", "http://x"), "`conn_id` must have"),
    ]:
        read_output()
        command()
        assert expected_message in read_output()


def test_respond(read_output):
    save_dag("t_ask", APPROVAL_TASK)
    assert not daglab.run("t_ask").ok
    assert "t_ask.ask is waiting for human input: Pay? (Yes / No)" in read_output()
    daglab.respond("t_ask", "ask", "Maybe")
    assert "accepts one of 'Yes', 'No', but got 'Maybe'" in read_output()
    response = daglab.respond("t_ask", "ask", "No", values={"note": "late"}).xcom("ask")
    assert (response["chosen_options"], response["params_input"]) == (["No"], {"note": "late"})


def test_respond_to_failed_run(read_output, client):
    save_dag("t_ask_failed", APPROVAL_TASK)
    (run,) = daglab.run("t_ask_failed").runs
    client.patch(run.path, {"state": "failed", "note": "Cancelled by the operator."})
    read_output()
    assert not daglab.respond("t_ask_failed", "ask", "Yes").runs
    assert "failed before it got a response. Cancelled by the operator." in read_output()
    daglab.remove("t_ask_failed.py")


def test_respond_in_loop(read_output):
    body = """
        from airflow.providers.standard.operators.hitl import request_input
        @task_group
        def round_():
            @task
            def ask():
                return request_input(subject="More?", options=["Yes", "No"])["chosen_options"][0]
            ask()
        def is_done(*, loop):
            return loop.result == "No"
        round_.loop(max_iterations=3, until=is_done)
    """
    save_dag("t_rounds", body)
    daglab.run("t_rounds")
    assert "is waiting for human input: More?" in read_output()
    assert not daglab.respond("t_rounds", "round_.ask", "Yes").ok
    assert daglab.respond("t_rounds", "round_.ask", "No").ok, read_output()


def test_breakpoint_prompt(read_output, monkeypatch):
    save_dag("t_pdb", TASK_WITH_BREAKPOINT)
    commands = iter(["p result * 100", "!result = 40", "next", "continue"])

    def type_command(prompt):
        print(prompt)
        return next(commands)

    monkeypatch.setattr("builtins.input", type_command)
    assert daglab.run("t_pdb").xcom("total") == 41
    assert "total (Pdb) \n300\n" in read_output()


def test_breakpoint_without_notebook(client):
    save_dag("t_unattended", TASK_WITH_BREAKPOINT)
    cascade = Cascade(client)
    cascade.trigger("t_unattended")
    cascade.follow(60)
    task = cascade.runs[0].task("total")
    assert task.value == 4
    assert "Skipped breakpoint()" in task.log.printed[0]


def test_workbench_docs_example(read_output):
    documentation = (ROOT / "docs/workbench.md").read_text(encoding="utf-8")
    for source in re.findall(r"```python\n(.*?)```", documentation, re.DOTALL):
        if dag_cell := parse_dag_cell(source):
            save_dag_cell(*dag_cell)
        else:
            exec(source, {"daglab": daglab})
    assert read_output().endswith("2025-03-01 | 750\n2025-03-02 | 120\n2025-03-03 | 900\n")
    daglab.remove("daily_sales.py")


def test_replaced_watcher_starts(read_output, workspace):
    for name in ("t_watch_a", "t_watch_b", "t_watch_c"):
        flag_file = workspace.root / name
        flag_file.touch()
        source = (
            "from airflow.providers.standard.triggers.file import FileDeleteTrigger\n"
            f"trigger = FileDeleteTrigger({str(flag_file)!r}, poke_interval=0.1)\n"
            f"flag = Asset('{name}_flag', watchers=[AssetWatcher(name='w', trigger=trigger)])\n"
            f"@asset(schedule=flag)\ndef {name}(): ...\n"
        )
        save_dag_cell(f"{name}.py", IMPORTS + source)
        assert daglab.follow(name, timeout=30).ok, read_output()
        daglab.remove(f"{name}.py")
