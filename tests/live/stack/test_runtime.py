"""The runtime's patches, records and routes, on the shared test stack."""

import json
import sqlite3
import textwrap
import zipfile
from contextlib import closing

import pytest

import daglab
from daglab.airflow_client.client import ApiClientError, build_path
from daglab.airflow_client.dags import find_asset, find_dag
from daglab.airflow_runtime.config import USES_FORK
from daglab.notebook.commands.magic import save_dag_cell
from daglab.polling import wait_until

IMPORTS = "import os, signal, time\nimport pendulum\nfrom airflow.sdk import *\n"
DAG_ID = "t_runtime"
FILENAME = "t_runtime.py"


def save_dag(body, dag_arguments=""):
    """Save the DAG `t_runtime` with `body` inside its `with` block."""
    indented_body = textwrap.indent(textwrap.dedent(body), "    ")
    save_dag_cell(FILENAME, f"{IMPORTS}with DAG({DAG_ID!r}, {dag_arguments}):\n{indented_body}")


def read_task_record(workspace):
    """Return the record of the only task instance of `t_runtime`, as stored on disk."""
    log_directory = workspace.state_directory / "airflow/logs" / f"dag_id={DAG_ID}"
    (path,) = log_directory.glob("task_records/*.json")
    return json.loads(path.read_text())


@pytest.fixture(autouse=True)
def remove_dag_file(read_output, workspace):
    yield
    if (workspace.dags / FILENAME).exists():
        daglab.remove(FILENAME)


def test_postgres_hook_dataframe_round_trip(read_output):
    save_dag("""
        @task
        def query():
            from airflow.providers.postgres.hooks.postgres import PostgresHook
            hook = PostgresHook("postgres_default")
            frame = hook.get_df("select 1 as quantity")
            frame.to_sql("t_runtime", hook.get_sqlalchemy_engine(), if_exists="replace")
            return hook.get_df("select quantity from t_runtime").to_dict("list")
        query()
    """)
    result = daglab.run(DAG_ID)
    assert result.ok, read_output()
    assert result.xcom("query") == {"quantity": [1]}
    daglab.sql("DROP TABLE t_runtime")


def test_task_sqlite_engine_is_unpatched(tmp_path, read_output):
    save_dag(f"""
        @task
        def inspect_engine():
            from sqlalchemy import create_engine, func, select, text
            engine = create_engine({f"sqlite:///{tmp_path}/task.db"!r})
            with engine.connect() as connection:
                return [
                    connection.scalar(text("PRAGMA synchronous")),
                    str(func.now().compile(engine)),
                    type(connection.execute(select(1)).cursor_strategy).__name__,
                ]
        inspect_engine()
    """)
    with closing(sqlite3.connect(tmp_path / "reference.db")) as database:
        (default_synchronous,) = database.execute("PRAGMA synchronous").fetchone()
    result = daglab.run(DAG_ID)
    assert result.ok, read_output()
    expected_settings = [default_synchronous, "CURRENT_TIMESTAMP", "CursorFetchStrategy"]
    assert result.xcom("inspect_engine") == expected_settings


def test_short_secrets_are_not_recorded(workspace):
    daglab.variable("t_runtime_password", "q7z")
    daglab.variable("t_runtime_api_key", "w9")
    daglab.variable("t_runtime_secret", "4821")
    daglab.variable("t_runtime_region", "eu")
    daglab.variable("t_runtime_login", {"password": "k3"})
    daglab.connection("t_runtime", "http://user:j5@example")
    save_dag("""
        @task
        def fail(rendered):
            plain = Variable.get("t_runtime_password")
            embedded = f"user{plain}host"
            number = int(Variable.get("t_runtime_secret"))
            nested = [Variable.get("t_runtime_login", deserialize_json=True)["password"] + "x"]
            path = f"sales/{Variable.get('t_runtime_region')}/1.csv"
            header = "Basic" + Connection.get("t_runtime").password
            unrelated = "queue"
            raise ValueError
        fail("{{ var.value.t_runtime_api_key }}")
    """)
    assert not daglab.run(DAG_ID).ok
    record = read_task_record(workspace)
    assert record["arguments"] == {"rendered": "'***'"}
    assert record["local_values"] == {
        **dict.fromkeys(("rendered", "plain", "embedded", "number", "path", "header"), "'***'"),
        "nested": "['***']",
        "unrelated": "'queue'",
    }


@pytest.mark.slow
def test_log_limit_applies_in_loop(workspace):
    save_dag("""
        @task
        def print_endlessly():
            while True:
                print("x" * 9999)

        @task_group
        def repeat():
            print_endlessly()
        repeat.loop(max_iterations=2)
    """)
    assert daglab.run(DAG_ID, timeout=60).runs[0].state == "failed"
    log_directory = workspace.state_directory / "airflow/logs" / f"dag_id={DAG_ID}"
    (log_path,) = log_directory.glob("*/*print_endlessly/pass=*/*.log")
    assert log_path.stat().st_size < 200_000
    last_entry = json.loads(log_path.read_text().splitlines()[-1])
    assert last_entry["error_detail"][0]["exc_type"] == "LogTooLarge"


def test_zipped_dag_is_watched(workspace, client, tmp_path):
    archive_path = workspace.dags / "t_runtime.zip"

    def write_archive(**members):
        with zipfile.ZipFile(tmp_path / "new.zip", "w") as archive:
            for module_name, source in members.items():
                archive.writestr(f"{module_name}.py", source)
        archive_path.write_bytes((tmp_path / "new.zip").read_bytes())

    def build_source(dag_id):
        task_source = "task(task_id='t')(lambda: t_zip_helper.VALUE)()"
        return f"{IMPORTS}import t_zip_helper\nwith DAG({dag_id!r}):\n    {task_source}"

    try:
        write_archive(first=build_source("t_zip_1"), t_zip_helper="VALUE = 1")
        wait_until(lambda: find_dag(client, "t_zip_1"), "the zipped DAG", 30)
        daglab.unpause("t_zip_1")
        assert daglab.run("t_zip_1").xcom("t") == 1

        write_archive(first=build_source("t_zip_2"), t_zip_helper="VALUE = 2")
        assert client.wait_for_all_parses()["t_runtime.zip"] is None
        assert find_dag(client, "t_zip_1") is None
        daglab.unpause("t_zip_2")
        assert daglab.run("t_zip_2").xcom("t") == 2

        write_archive(second="raise KeyError('broken member')")
        assert "broken member" in client.wait_for_all_parses()["t_runtime.zip"]
    finally:
        archive_path.unlink()
    assert "t_runtime.zip" not in client.wait_for_all_parses()
    assert find_dag(client, "t_zip_2") is None


@pytest.mark.parametrize("decorator", ["name='größe'", "uri='s3://bucket/größe'"])
def test_non_ascii_asset_reports_reason(client, decorator):
    save_dag_cell(FILENAME, f"{IMPORTS}@asset(schedule=None, {decorator})\ndef size(): pass")
    assert "ascii" in client.parse_file(FILENAME, force=False).error


@pytest.mark.skipif(not USES_FORK, reason="in spawn mode, the workers are threads")
def test_killed_worker_reports_signal():
    save_dag("task(task_id='t')(lambda: os.kill(os.getppid(), signal.SIGKILL))()")
    failure = daglab.run(DAG_ID, timeout=60).task("t").log.failure
    assert failure.type == "WorkerKilled"
    assert "SIGKILL" in failure.message


@pytest.mark.parametrize(
    ("dag_arguments", "expected"),
    [
        ("", "UTC"),
        ("start_date=pendulum.datetime(2025, 1, 1, tz='Asia/Tokyo')", "Asia/Tokyo"),
        ("start_date=pendulum.datetime(2025, 1, 1, tz=pendulum.FixedTimezone(-3600))", -3600),
        ("schedule=CronTriggerTimetable('0 0 1 1 *', timezone='America/Lima')", "America/Lima"),
        (
            "schedule=AssetOrTimeSchedule(assets=Asset('t_runtime'), timetable="
            "MultipleCronTriggerTimetable('0 0 1 1 *', '0 0 2 1 *', timezone='Europe/Berlin'))",
            "Europe/Berlin",
        ),
    ],
    ids=["default", "start_date", "fixed_offset", "timetable", "nested_timetable"],
)
def test_dag_timezone(client, dag_arguments, expected):
    save_dag("pass", dag_arguments)
    assert client.get_dag_timezone(DAG_ID) == expected


def test_dag_timezone_of_unknown_dag(client):
    with pytest.raises(ApiClientError) as error_info:
        client.get_dag_timezone("t_unknown")
    assert error_info.value.status == 404


def test_deleted_runs_are_recorded_once(client):
    save_dag("task(task_id='t')(lambda: 1)()", "schedule=Asset('t_deleted_runs')")
    first_result = daglab.emit("t_deleted_runs")
    second_result = daglab.emit("t_deleted_runs")
    asset_id = find_asset(client, "t_deleted_runs").id
    assert client.get_deleted_run_dag_ids(asset_id) == {}
    client.delete(build_path("dags", DAG_ID, "dagRuns", first_result.runs[0].id))
    assert client.get_deleted_run_dag_ids(asset_id) == {first_result.events[0].id: [DAG_ID]}
    client.delete(build_path("dags", DAG_ID))
    assert client.get_deleted_run_dag_ids(asset_id) == {
        first_result.events[0].id: [DAG_ID],
        second_result.events[0].id: [DAG_ID],
    }


def test_parse_status_lists_pending_file(workspace, client, tmp_path):
    release_path = tmp_path / "release"
    source = f"{IMPORTS}while not os.path.exists({str(release_path)!r}): time.sleep(0.05)"
    (workspace.dags / FILENAME).write_text(source)
    parse_status = client.get_parse_status(timeout=0)
    assert FILENAME in parse_status.pending
    assert FILENAME not in parse_status.errors
    release_path.touch()
    parse_status = client.get_parse_status(timeout=30)
    assert parse_status.pending == []
    assert parse_status.errors[FILENAME] is None


@pytest.mark.parametrize("file", ["../outside.py", "/outside.py"])
def test_parse_rejects_path_outside_dags(client, file):
    with pytest.raises(ApiClientError) as error_info:
        client.parse_file(file, force=True)
    assert error_info.value.status == 400
