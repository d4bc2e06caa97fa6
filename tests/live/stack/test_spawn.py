"""Spawn mode, which macOS uses. docs/development.md says how to run the whole course in it."""

import pytest

import daglab
from daglab.notebook.commands.magic import save_dag_cell
from daglab.stack import lifecycle, processes
from daglab.stack.services import AIRFLOW, MINIO
from support.sitecustomize_injection import inject_sitecustomize

pytestmark = pytest.mark.slow

# A sitecustomize.py that creates a marker file if any Python process forks without exec.
FORK_DETECTOR = """
import builtins, os
builtins.has_fork_detector = True
os.register_at_fork(after_in_child=lambda: open({!r}, "w").close())
"""
ISOLATION_DAG = """
import builtins, datetime, os, time
from airflow.providers.standard.sensors.time_delta import WaitSensor
from airflow.sdk import DAG, Connection, task

with DAG("isolation"):
    @task
    def modify_state():
        builtins.leaked, os.environ["LEAKED"] = 1, "1"
        secret = Connection.get("with_password").password
        time.sleep(4)  # meanwhile, another worker starts and resets its own secrets
        print("the password is", secret)
        return os.getpid()

    @task
    def read_state(pid):
        assert builtins.has_fork_detector
        print("swordfish")
        return [hasattr(builtins, "leaked"), "LEAKED" in os.environ, pid == os.getpid()]

    read_state(modify_state())
    wait = WaitSensor(task_id="wait", time_to_wait=datetime.timedelta(seconds=1), deferrable=True)
    task(lambda: 1, task_id="parallel")() >> wait
"""


def test_spawn_mode_isolates_tasks_without_fork(cli_workspace, monkeypatch, tmp_path):
    fork_marker = tmp_path / "forked"
    inject_sitecustomize(monkeypatch, tmp_path, FORK_DETECTOR.format(str(fork_marker)))
    monkeypatch.setenv("DAGLAB_NO_FORK", "1")
    lifecycle.start_services(cli_workspace, (AIRFLOW, MINIO))
    daglab.connection("with_password", "http://me:swordfish@x")
    save_dag_cell("isolation.py", ISOLATION_DAG)
    result = daglab.run("isolation")
    assert result.ok
    assert result.xcom("read_state") == [False, False, False]
    assert result.task("modify_state").log.printed == ["the password is ***"]
    assert result.task("read_state").log.printed == ["swordfish"]
    assert (cli_workspace.state_directory / "airflow/logs/dag_id=isolation").is_dir()
    assert daglab.sql("SELECT 1") == [(1,)]
    assert not fork_marker.exists()
    lifecycle.stop_services(cli_workspace)
    assert not processes.find_processes(cli_workspace, AIRFLOW.name)
