"""What the runtime keeps and cleans up after a crash, a restart or a change of the host name."""

from contextlib import closing
from datetime import UTC, datetime

import psutil
import pytest

import daglab
from daglab.airflow_client.client import Client, build_path
from daglab.airflow_runtime.paths import AirflowHomePaths
from daglab.notebook.commands.magic import save_dag_cell
from daglab.polling import wait_until
from daglab.stack import lifecycle, processes
from daglab.stack.services import AIRFLOW, MINIO
from support.sitecustomize_injection import inject_sitecustomize

pytestmark = pytest.mark.slow

# A sitecustomize.py that makes every Python process read its host name from a file.
FAKE_HOSTNAME_MODULE = """
import os, pathlib, socket
real_uname = os.uname
socket.gethostname = lambda: pathlib.Path({path!r}).read_text()
os.uname = lambda: os.uname_result((real_uname()[0], socket.gethostname(), *real_uname()[2:]))
"""
BLOCKING_DAG = """
import os, pathlib, time
from airflow.sdk import DAG, task

with DAG("blocking"):
    @task
    def block():
        pathlib.Path({directory!r}, "started").touch()
        while not pathlib.Path({directory!r}, "release").exists():
            time.sleep(0.05)
    block()
"""
APPROVAL_DAG = """
from airflow.providers.standard.operators.hitl import ApprovalOperator
from airflow.sdk import DAG, task

with DAG("approval"):
    ApprovalOperator(task_id="approve", subject="Publish?") >> task(task_id="publish")(lambda: 1)()
"""


def start_airflow(workspace):
    lifecycle.start_services(workspace, (AIRFLOW, MINIO))


def trigger_dag(client, dag_id):
    """Trigger `dag_id` without waiting for it, and return the API path of the DAG run."""
    client.patch(build_path("dags", dag_id), {"is_paused": False})
    dag_run = client.post(build_path("dags", dag_id, "dagRuns"), {"logical_date": None})
    return build_path("dags", dag_id, "dagRuns", dag_run["dag_run_id"])


def start_blocking_run(client, directory):
    """Return the API path of a DAG run whose task blocks until `directory`/release exists."""
    save_dag_cell("blocking.py", BLOCKING_DAG.format(directory=str(directory)))
    run_path = trigger_dag(client, "blocking")
    wait_until((directory / "started").exists, "the task to start", 60)
    return run_path


def wait_for_state(client, path, state):
    wait_until(lambda: client.get(path)["state"] == state, f"{path} to be {state}", 60)


def find_airflow_processes(workspace):
    return processes.find_processes(workspace, AIRFLOW.name)


def wait_for_airflow_exit(workspace):
    wait_until(lambda: not find_airflow_processes(workspace), "all Airflow processes to exit", 30)


def test_postgres_commit_persists_after_sigkill(cli_workspace):
    start_airflow(cli_workspace)
    assert daglab.sql("SHOW synchronous_commit") == [("on",)]
    pid_path = cli_workspace.state_directory / "airflow/postgres/postmaster.pid"
    postmaster = psutil.Process(int(pid_path.read_text().split()[0]))
    postgres_processes = [postmaster, *postmaster.children()]
    daglab.sql("CREATE TABLE committed AS SELECT 42 AS value")
    for process in postgres_processes:
        if process.is_running():
            process.kill()
    wait_for_airflow_exit(cli_workspace)
    start_airflow(cli_workspace)
    assert daglab.sql("SELECT value FROM committed") == [(42,)]


def test_restart_after_parent_sigkill(cli_workspace, tmp_path):
    start_airflow(cli_workspace)
    daglab.sql("CREATE TABLE committed AS SELECT 42 AS value")
    with Client(cli_workspace.load_endpoints()) as client:
        save_dag_cell("approval.py", APPROVAL_DAG)
        approval_run_path = trigger_dag(client, "approval")
        wait_for_state(client, f"{approval_run_path}/taskInstances/approve", "awaiting_input")
        blocking_run_path = start_blocking_run(client, tmp_path)

    airflow_processes = find_airflow_processes(cli_workspace)
    (parent_process,) = [
        process for process in airflow_processes if process.parent() not in airflow_processes
    ]
    parent_process.kill()
    wait_for_airflow_exit(cli_workspace)

    start_airflow(cli_workspace)
    assert daglab.sql("SELECT value FROM committed") == [(42,)]
    with Client(cli_workspace.load_endpoints()) as client:
        interrupted_run = client.get(blocking_run_path)
        assert interrupted_run["state"] == "failed"
        assert "restarted" in interrupted_run["note"]
        assert client.get(approval_run_path)["state"] == "running"
        daglab.respond("approval", "approve", "Approve")
        wait_for_state(client, approval_run_path, "success")


def test_heartbeat_continues_after_hostname_change(cli_workspace, monkeypatch, tmp_path):
    hostname_path = tmp_path / "hostname"
    hostname_path.write_text("laptop.home")
    inject_sitecustomize(
        monkeypatch, tmp_path, FAKE_HOSTNAME_MODULE.format(path=str(hostname_path))
    )
    start_airflow(cli_workspace)
    with Client(cli_workspace.load_endpoints()) as client:
        run_path = start_blocking_run(client, tmp_path)
        assert client.get(f"{run_path}/taskInstances/block")["hostname"] == "laptop.home"
        hostname_path.write_text("laptop.office")
        changed_at = f"{datetime.now(UTC):%F %T.%f}"
        query = """SELECT 1 FROM task_instance
            WHERE last_heartbeat_at > datetime(?, '+2 seconds')"""
        paths = AirflowHomePaths(cli_workspace.state_directory / "airflow")
        with closing(paths.connect_to_database()) as database:
            wait_until(lambda: database.execute(query, [changed_at]).fetchall(), "a heartbeat", 30)
        (tmp_path / "release").touch()
        wait_for_state(client, run_path, "success")
