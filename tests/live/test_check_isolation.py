"""A check's result does not depend on schedules or on the user's settings, and restores them."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

import daglab
from daglab.airflow_client import resources
from daglab.airflow_client.cascade import Cascade
from daglab.airflow_client.check_isolation import create_check_lock
from daglab.checking import Lab
from daglab.checking.check_runner import run_checks
from daglab.checking.outcome import Outcome
from support import COURSE

FILE_NAME = "t_isolation.py"
IMPORTS = """\
from datetime import datetime, timedelta

from airflow.sdk import Asset, Connection, Variable, dag, task

"""
CATCHUP_DAG = """
DATES = {"start_date": datetime(2025, 3, 1), "end_date": datetime(2025, 3, 3)}

@dag(schedule="@daily", catchup=True, **DATES)
def t_isolation():
    @task
    def get_day(ds):
        return ds

    get_day()
"""
CONSUMER_DAG = """
ASSET = Asset(name="t_isolation", uri="s3://shop/t_isolation")

@dag(schedule=ASSET, catchup=True, start_date=datetime(2025, 3, 1))
def t_isolation():
    @task
    def get_number(triggering_asset_events):
        ((event,),) = triggering_asset_events.values()
        return event.extra["number"]

    get_number()
"""
RESOURCE_DAG = """
@dag
def t_isolation():
    @task(pool="parquet_writer")
    def read_settings():
        conn_ids = ("minio", "aws_default", "postgres_default")
        conn_types = [Connection.get(conn_id).conn_type for conn_id in conn_ids]
        return [*conn_types, Variable.get("files_per_parquet")]

    read_settings()
"""
SECRET_DAG = """
@dag
def t_isolation():
    @task
    def compare_secrets():
        return [
            Connection.get("t_isolation").password == "original",
            Variable.get("t_isolation_password") == "original",
        ]

    compare_secrets()
"""
LOGGING_DAG = """
@dag
def t_isolation():
    @task
    def warn():
        import structlog

        structlog.get_logger("task").warning("poor scan", path="scans/7.json")

    warn()
"""
DATE_DAG = """
@dag
def t_isolation():
    @task
    def get_day(dag_run, ds=None):
        if dag_run.conf.get("fail"):
            Variable.get("t_missing", default_var=1)
        return str(ds)

    get_day()
"""
WAITING_DAG = """
from airflow.providers.standard.sensors.python import PythonSensor

@dag(default_args={"conn_id": "postgres_default"})
def t_waiting():
    PythonSensor(task_id="wait", python_callable=bool, mode="reschedule", poke_interval=3600)

t_waiting()
"""
USER_URI = "http://user:secret@example.invalid"
COURSE_SETTINGS = ["generic", "aws", "postgres", "10"]


@pytest.fixture
def run_check(workspace, client, dag_directory):
    """Return a function that runs `check` on the DAG `t_isolation` in `source`."""

    def run_with_source(source, check, **exercise_fields):
        files = {FILE_NAME: f"{IMPORTS}{source}\nt_isolation()\n"}
        exercise = replace(
            COURSE.get_exercise("0.1"), check=check, starter=files, **exercise_fields
        )
        return run_checks(exercise, files, workspace, client, seed=1)

    yield run_with_source
    for file_name in (FILE_NAME, "check_0_1.py", "t_waiting.py"):
        dag_directory.remove_file_and_dags(file_name)


@pytest.fixture
def restore_course_resources(workspace):
    """Restore the original values of the course's resources after the test."""
    with closing(
        sqlite3.connect(workspace.ensure_service_directory("airflow") / "airflow.db")
    ) as database:
        rows_by_table = {
            table: database.execute(f"SELECT * FROM {table}").fetchall()
            for table in ("connection", "variable", "slot_pool")
        }
        yield
        with database:
            for table, rows in rows_by_table.items():
                placeholders = ", ".join("?" * len(rows[0]))
                database.execute(f"DELETE FROM {table}")
                database.executemany(f"INSERT INTO {table} VALUES ({placeholders})", rows)


def assert_passed(result):
    assert result.outcome is Outcome.PASSED, str(result)


def check_course_settings(lab):
    lab.returned(lab.run("t_isolation"), "t_isolation", "read_settings", COURSE_SETTINGS)


def test_catchup_does_not_collide_with_check_runs(run_check):
    def check_runs(lab):
        cascade = lab.run("t_isolation", logical_date="2025-03-01T00:00Z")
        lab.returned(cascade, "t_isolation", "get_day", "2025-03-01")
        backfill = lab.backfill("t_isolation", "2025-03-02", "2025-03-02")
        lab.returned(backfill, "t_isolation", "get_day", "2025-03-02")
        lab.expect("the run count", len(lab.list_runs("t_isolation")), 2)

    assert_passed(run_check(CATCHUP_DAG, check_runs))


def test_scheduled_runs_resumes_schedule(run_check):
    def check_schedule(lab):
        lab.expect("the run count", len(lab.scheduled_runs("t_isolation", 5)), 3)

    assert_passed(run_check(CATCHUP_DAG, check_schedule))


def test_catchup_with_depends_on_past(workspace, client):
    exercise = COURSE.get_exercise("15.5")
    source = exercise.solution["ex_15_5.py"].replace("@dag(", "@dag(catchup=True, ")
    assert "catchup=True" in source
    assert_passed(run_checks(exercise, {"ex_15_5.py": source}, workspace, client, seed=1))


def test_catchup_consumer_ignores_asset_history(run_check):
    def check_consumer(lab):
        lab.plant_history("t_isolation", [{"number": 1}])
        for cascade in lab.emit_and_rerun(
            "t_isolation", "t_isolation", {"number": 2}, {"number": 3}
        ):
            lab.returned(cascade, "t_isolation", "get_number", 2)
        lab.expect("the run count", len(lab.list_runs("t_isolation")), 1)

    feeds = {"t_isolation": "s3://shop/t_isolation"}
    for _ in range(2):
        assert_passed(run_check(CONSUMER_DAG, check_consumer, feeds=feeds))


def test_no_changed_resources_by_default(client):
    changed_resources = client.begin_check([])
    client.end_check(was_interrupted=False)
    assert changed_resources == []


@pytest.mark.usefixtures("restore_course_resources")
def test_replaced_course_resources(run_check, client):
    for conn_id in ("minio", "aws_default", "postgres_default"):
        resources.set_connection(client, conn_id, USER_URI)
    resources.set_variable(client, "files_per_parquet", 3)
    resources.set_pool(client, "parquet_writer", 0)
    assert_passed(run_check(RESOURCE_DAG, check_course_settings))
    assert client.get("/connections/postgres_default")["host"] == "example.invalid"
    assert client.get("/variables/files_per_parquet")["value"] == "3"
    assert client.get("/pools/parquet_writer")["slots"] == 0


@pytest.mark.usefixtures("restore_course_resources")
def test_deleted_course_resources(run_check, client):
    resource_paths = ["/connections/minio", "/variables/files_per_parquet", "/pools/parquet_writer"]
    for path in resource_paths:
        client.delete(path)
    assert_passed(run_check(RESOURCE_DAG, check_course_settings))
    assert [client.get_or_none(path) for path in resource_paths] == [None] * len(resource_paths)


@pytest.mark.usefixtures("restore_course_resources")
def test_replaced_connection_in_use(run_check, client, dag_directory):
    resources.set_connection(client, "postgres_default", USER_URI)
    dag_directory.save_file("t_waiting.py", IMPORTS + WAITING_DAG)
    Cascade(client).trigger("t_waiting")
    result = run_check(RESOURCE_DAG, check_course_settings)
    assert result.outcome is Outcome.COULD_NOT_CHECK
    assert "`postgres_default`" in result.message
    assert 'daglab.stop("t_waiting")' in result.remedy

    def check_connection_is_unchanged(lab):
        assert client.get("/connections/postgres_default")["host"] == "example.invalid"

    assert_passed(run_check(LOGGING_DAG, check_connection_is_unchanged))


def test_failed_check_restores_secrets(run_check, client):
    def change_resources_and_fail(lab):
        lab.connection("t_isolation", USER_URI)
        lab.variable("t_isolation_password", "changed")
        lab.delete_variable("t_isolation_password")
        lab.pool("t_isolation", 2)
        lab.fail("The answer is incorrect.")

    def check_secrets(lab):
        lab.returned(lab.run("t_isolation"), "t_isolation", "compare_secrets", [True, True])

    resources.set_connection(client, "t_isolation", "http://user:original@example.invalid")
    resources.set_variable(client, "t_isolation_password", "original")
    assert run_check(SECRET_DAG, change_resources_and_fail).outcome is Outcome.NOT_YET
    assert client.get_or_none("/pools/t_isolation") is None
    assert_passed(run_check(SECRET_DAG, check_secrets))
    client.delete("/connections/t_isolation")
    resources.delete_variable(client, "t_isolation_password")


@pytest.mark.usefixtures("read_output")
def test_start_recovers_interrupted_check(workspace, client):
    variable_keys = ("t_restored", "t_edited_later")
    lab = Lab(COURSE.get_exercise("0.1"), client, seed=1)
    with create_check_lock(workspace):
        for key in variable_keys:
            resources.set_variable(client, key, "before")
            lab.variable(key, "check")
        daglab.start()
        assert client.get("/variables/t_restored")["value"] == "check"
    resources.set_variable(client, "t_edited_later", "edited")
    daglab.start()
    assert [client.get(f"/variables/{key}")["value"] for key in variable_keys] == [
        "before",
        "edited",
    ]
    for key in variable_keys:
        resources.delete_variable(client, key)


def test_check_reads_structured_log_fields(run_check):
    def check_log(lab):
        log = lab.ran(lab.run("t_isolation"), "t_isolation", "warn").log
        lab.expect("the log", log.logged, ["WARNING poor scan path='scans/7.json'"])

    assert_passed(run_check(LOGGING_DAG, check_log))


def test_no_diagnostics_from_check_runs(run_check):
    def check_schedule_after_runs(lab):
        lab.run("t_isolation", {"fail": True}, may_fail=True)
        lab.run("t_isolation")
        lab.asks("The DAG has a schedule.")
        lab.fail("The DAG has no schedule.")

    result = run_check(DATE_DAG, check_schedule_after_runs)
    assert result.facts["asked"] == "The DAG has a schedule."
    assert result.notes == []


def test_diagnostics_from_failed_run(run_check):
    result = run_check(DATE_DAG, lambda lab: lab.run("t_isolation", {"fail": True}))
    assert any("default_var" in note for note in result.notes)
