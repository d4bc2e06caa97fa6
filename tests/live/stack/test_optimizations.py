"""The caches and skipped steps of the runtime do not change any result."""

import sqlite3
from contextlib import closing

import pytest

import daglab
from daglab.airflow_client.dags import find_dag, set_paused
from daglab.airflow_client.events import post_event
from daglab.notebook.commands.magic import save_dag_cell
from daglab.polling import wait_until

IMPORTS = "from airflow.sdk import *\n"
CALLBACK_DAG = """
def write_marker(context):
    value = context["ti"].xcom_pull("t")
    open(f"{output_directory}/t_cached_{value}_{Variable.get('t_cached')}", "w").close()
with DAG("t_cached", on_success_callback=write_marker):
    task(task_id="t")(lambda: 7)()
"""
TOP_LEVEL_REQUESTS_DAG = """
Variable.set("t_cached/ä b", "new")
values = [Variable.get("t_cached/ä b"), Connection.get("minio").conn_id]
Variable.delete("t_cached/ä b")
values += [Variable.get("t_cached/ä b", "deleted"), Variable.get("t_cached")]
dag = DAG("t_cached", description=" ".join(values))
"""


def save_dag(task_arguments="", body="1", dag_arguments="", filename="t_cached.py"):
    """Save the DAG `t_cached`, whose only task `t` returns the expression `body`."""
    task_source = f"task(task_id='t', {task_arguments})(lambda: {body})()"
    dag_source = f"with DAG('t_cached', {dag_arguments}):\n    {task_source}"
    save_dag_cell(filename, f"{IMPORTS}import time\n{dag_source}")


@pytest.fixture(autouse=True)
def remove_dag_files(read_output, workspace):
    yield
    for path in workspace.dags.glob("t_cached*.py"):
        daglab.remove(path.name)


def test_dag_cache_tracks_asset_and_pause_changes(client):
    def get_asset():
        return find_dag(client, "t_cached").assets["t_cached"]

    save_dag("outlets=[Asset('t_cached', extra={'v': 1})]")
    assert get_asset().extra == {"v": 1}
    assert get_asset().consumer_dag_ids == []
    save_dag("outlets=[Asset('t_cached', extra={'v': 2})]")
    assert get_asset().extra == {"v": 2}
    assert not get_asset().has_events
    post_event(client, get_asset().id, {})
    assert get_asset().has_events
    for is_paused in (True, False):
        set_paused(client, "t_cached", is_paused)
        assert find_dag(client, "t_cached").is_paused == is_paused
    save_dag_cell("t_cached_2.py", f"{IMPORTS}dag = DAG('t_cached_2', schedule=Asset('t_cached'))")
    assert get_asset().consumer_dag_ids == ["t_cached_2"]
    daglab.remove("t_cached_2.py")
    assert get_asset().consumer_dag_ids == []
    daglab.remove("t_cached.py")
    assert find_dag(client, "t_cached") is None


def test_dag_cache_invalidated_only_by_structural_edits(client):
    def save_and_find_dag(*args, **kwargs):
        save_dag(*args, **kwargs)
        return find_dag(client, "t_cached")

    save_and_find_dag()
    fingerprint = client.get_metadata_fingerprint()
    save_and_find_dag(body="2")
    assert client.get_metadata_fingerprint() == fingerprint
    # Airflow updates a DAG version in place until it has a run, and then creates a new one.
    assert save_and_find_dag("retries=1").tasks["t"].retries == 1
    assert daglab.run("t_cached").ok
    assert save_and_find_dag("retries=2").tasks["t"].retries == 2
    assert save_and_find_dag(dag_arguments="params={'a': 1}").params == {"a": 1}
    consumer = save_and_find_dag(dag_arguments="schedule=Asset('t_cached')")
    assert consumer.schedule_asset_names == ["t_cached"]
    assert save_and_find_dag().schedule_asset_names == []
    save_dag_cell("t_cached.py", IMPORTS)
    assert find_dag(client, "t_cached") is None
    assert save_and_find_dag(filename="t_cached_2.py").file == "t_cached_2.py"


def test_dag_cache_tracks_swapped_inlet_and_outlet(client):
    for inlet, outlet in (("t_cached_a", "t_cached_b"), ("t_cached_b", "t_cached_a")):
        save_dag(f"inlets=[Asset({inlet!r})], outlets=[Asset({outlet!r})]")
        task = find_dag(client, "t_cached").tasks["t"]
        assert (task.inlets, task.outlets) == ([inlet], [outlet])


def test_dag_callback_reads_xcom_and_variable(workspace):
    marker_path = workspace.work / "t_cached_7_eu"
    marker_path.unlink(missing_ok=True)
    daglab.variable("t_cached", "eu")
    source = f"{IMPORTS}output_directory = {str(workspace.work)!r}{CALLBACK_DAG}"
    save_dag_cell("t_cached.py", source)
    assert daglab.run("t_cached").ok
    wait_until(marker_path.exists, "the callback", 30)


def test_top_level_code_accesses_variables_and_connections(client):
    daglab.variable("t_cached", "eu")
    save_dag_cell("t_cached.py", IMPORTS + TOP_LEVEL_REQUESTS_DAG)
    assert client.get("/dags/t_cached")["description"] == "new minio deleted eu"


def test_reparse_request_from_ui(client):
    save_dag()
    dag = client.get("/dags/t_cached")
    client.request("PUT", f"/api/v2/parseDagFile/{dag['file_token']}")
    wait_until(
        lambda: client.get("/dags/t_cached")["last_parsed_time"] != dag["last_parsed_time"],
        "the parse",
        20,
    )


def test_long_task_sends_heartbeats(workspace):
    save_dag(body="time.sleep(8)")
    assert daglab.run("t_cached").ok
    query = """SELECT (julianday(last_heartbeat_at) - julianday(start_date)) * 86400
        FROM task_instance WHERE dag_id = 't_cached'"""
    with closing(sqlite3.connect(workspace.state_directory / "airflow/airflow.db")) as database:
        (seconds_until_last_heartbeat,) = database.execute(query).fetchone()
    assert seconds_until_last_heartbeat > 1
