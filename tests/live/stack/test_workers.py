"""The executor scales its worker processes up and down with the load."""

from contextlib import suppress

import psutil
import pytest

import daglab
from daglab.notebook.commands.magic import save_dag_cell
from daglab.polling import wait_until
from daglab.stack import processes
from daglab.workspace import WORKER_SLOTS

# This DAG succeeds only if all of its task instances run concurrently.
BARRIER_DAG = f"""
import os, pathlib, time
from airflow.sdk import DAG, task

with DAG("barrier"):
    @task
    def wait_for_others(index, run_id):
        barrier_directory = pathlib.Path(os.environ["AIRFLOW_HOME"], "barrier", run_id)
        (barrier_directory / str(index)).mkdir(parents=True)
        while len(list(barrier_directory.iterdir())) < {WORKER_SLOTS}:
            time.sleep(0.05)

    wait_for_others.expand(index=list(range({WORKER_SLOTS})))
"""


def count_worker_processes(workspace):
    worker_count = 0
    for process in processes.find_processes(workspace, "airflow"):
        with suppress(psutil.Error):
            if "airflow worker" in " ".join(process.cmdline()):
                worker_count += 1
    return worker_count


@pytest.mark.slow
def test_full_parallelism_after_idle_timeout(workspace, read_output):
    save_dag_cell("barrier.py", BARRIER_DAG)
    assert daglab.run("barrier", timeout=60).ok, read_output()
    if count_worker_processes(workspace):  # in spawn mode, the workers are threads
        wait_until(lambda: count_worker_processes(workspace) == 1, "idle workers to exit", 90)
    assert daglab.run("barrier", timeout=60).ok, read_output()
    daglab.remove("barrier.py")
