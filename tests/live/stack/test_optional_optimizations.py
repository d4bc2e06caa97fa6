"""The stack works with and without optimizations, and loads only the enabled ones."""

import pytest

import daglab
from daglab.airflow_client.client import Client
from daglab.notebook.commands.magic import save_dag_cell
from daglab.polling import wait_until
from daglab.stack import lifecycle
from daglab.stack.services import AIRFLOW, MINIO, read_airflow_warnings
from support import COURSE
from support.sitecustomize_injection import inject_sitecustomize

pytestmark = pytest.mark.slow

# A sitecustomize.py that appends the name of each runtime module that a process loads to a file.
IMPORT_LOGGER = """
import sys

class ImportLogger:
    def find_spec(self, name, path=None, target=None):
        if name.startswith("daglab.airflow_runtime."):
            with open({!r}, "a") as log_file:
                log_file.write(name.removeprefix("daglab.airflow_runtime.") + "\\n")

sys.meta_path.insert(0, ImportLogger())
"""
CASCADE_DAGS = """
from datetime import timedelta
from airflow.providers.standard.sensors.time_delta import WaitSensor
from airflow.sdk import DAG, Asset, Connection, task
from cascade_settings import DESCRIPTION

with DAG("producer", description=DESCRIPTION + Connection.get("minio").conn_id):
    task(lambda: 7, task_id="produce", outlets=[Asset("numbers")])()

with DAG("consumer", schedule=Asset("numbers")):
    WaitSensor(task_id="wait", time_to_wait=timedelta(seconds=1), deferrable=True)
"""


@pytest.mark.parametrize(
    "no_fork",
    [pytest.param("0", id="fork"), pytest.param("1", id="spawn", marks=pytest.mark.trial)],
)
@pytest.mark.parametrize("optimizations", ["0", "1"], ids=["base", "optimized"])
def test_lesson_workflow(cli_workspace, monkeypatch, tmp_path, capsys, optimizations, no_fork):
    import_log_path = tmp_path / "imports.log"
    inject_sitecustomize(monkeypatch, tmp_path, IMPORT_LOGGER.format(str(import_log_path)))
    monkeypatch.setenv("DAGLAB_OPTIMIZATIONS", optimizations)
    monkeypatch.setenv("DAGLAB_NO_FORK", no_fork)
    config_path = cli_workspace.ensure_service_directory("airflow") / "airflow.cfg"
    config_path.write_text("[core]\nparallelism = 32\n")
    lifecycle.start_services(cli_workspace, (AIRFLOW, MINIO))
    assert read_airflow_warnings(cli_workspace) == [
        f"[core] parallelism in {config_path} has no effect: daglab sets it to 6."
    ]

    with Client(cli_workspace.load_endpoints()) as client:
        if optimizations == "0":
            wait_until(
                lambda: client.get("/monitor/health")["triggerer"]["status"] == "healthy",
                "a healthy triggerer before the first trigger",
                60,
            )
        save_dag_cell("cascade_settings.py", "DESCRIPTION = 'first '")
        save_dag_cell("cascade.py", CASCADE_DAGS)
        save_dag_cell("cascade_settings.py", "DESCRIPTION = 'second '")
        client.wait_for_all_parses()
        assert client.get("/dags/producer")["description"] == "second minio"
        result = daglab.run("producer")
        assert result.ok
        assert result.xcom("produce") == 7
        (consumer_run,) = client.get("/dags/consumer/dagRuns")["dag_runs"]
        assert consumer_run["state"] == "success"

    for filename, source in COURSE.get_exercise("0.1").solution.items():
        save_dag_cell(filename, source)
    daglab.check("0.1")
    assert "Exercise 0.1: passed" in capsys.readouterr().out

    loaded_packages = {name.partition(".")[0] for name in import_log_path.read_text().split()}
    assert {"required", "instrumentation"} <= loaded_packages
    assert ("optimizations" in loaded_packages) == (optimizations == "1")
    assert ("spawn" in loaded_packages) == (optimizations == no_fork == "1")
