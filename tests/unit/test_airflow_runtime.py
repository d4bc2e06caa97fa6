"""The parts of the Airflow runtime that can be tested without a running stack."""

import pytest

from daglab.airflow_runtime.config import Optimization, get_enabled_optimizations
from daglab.airflow_runtime.overridden_options import describe_overridden_options
from daglab.errors import DaglabError
from daglab.grading.runner.sandbox_base import build_environment
from support.airflow_process import run_with_airflow

# The event loop's default pool has six threads on a machine with two cores.
CONCURRENT_WRITES_PROGRAM = """
import asyncio, os, threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from daglab.airflow_runtime.api.write_lock_middleware import WriteLockMiddleware
from daglab.airflow_runtime.shared_state import SharedState

state = SharedState(Path(os.environ["AIRFLOW_HOME"]), {}, {})
state.connect_to_database().executescript(
    "CREATE TABLE backfill (id, completed_at); CREATE TABLE dag_run (backfill_id, state)"
)

async def handle_request(scope, receive, send):
    print(scope["method"], flush=True)

async def send_requests():
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(6))
    middleware = WriteLockMiddleware(handle_request, state)
    scopes = [{"method": "POST", "path": "/api/v2/backfills"}]
    scopes += [{"method": "DELETE", "path": f"/api/v2/variables/{index}"} for index in range(6)]
    with state.write_lock:  # as during a scheduler loop
        requests = asyncio.gather(*(middleware(scope, None, None) for scope in scopes))
        await asyncio.sleep(0)  # runs each request up to its wait for the lock
    await requests

deadlock_timer = threading.Timer(30, os._exit, [1])
deadlock_timer.start()
asyncio.run(send_requests())
deadlock_timer.cancel()
"""
SANDBOX_PROGRAM = """
import os, sys
from unittest import mock
from airflow.sdk.execution_time import supervisor
from daglab.airflow_runtime import task_sandbox
from daglab.airflow_runtime.paths import AirflowHomePaths

def print_outcome():
    try:
        task_sandbox.restrict_dag_processes(AirflowHomePaths())
        print("accepted")
    except RuntimeError:
        print("refused")

os.environ[task_sandbox.ALLOWED_PORTS_ENV_VAR] = "[]"
with mock.patch.object(supervisor, "_FORK_EXEC_PLATFORMS", {sys.platform}):
    print_outcome()
supervisor._FORK_EXEC_PLATFORMS.clear()
with mock.patch.object(supervisor, "_fork_main", lambda target: target()):
    print_outcome()
with mock.patch.dict(os.environ, AIRFLOW__CORE__EXECUTE_TASKS_NEW_PYTHON_INTERPRETER="True"):
    print_outcome()
print_outcome()
"""


@pytest.fixture(autouse=True)
def _clear_optimization_variables(monkeypatch):
    monkeypatch.delenv("DAGLAB_OPTIMIZATIONS", raising=False)
    monkeypatch.delenv("DAGLAB_DISABLED_OPTIMIZATIONS", raising=False)


def test_optimization_selection(monkeypatch):
    assert get_enabled_optimizations() == set(Optimization)
    for optimization in Optimization:
        monkeypatch.setenv("DAGLAB_DISABLED_OPTIMIZATIONS", optimization)
        assert [member for member in Optimization if not member.is_enabled] == [optimization]
    monkeypatch.setenv("DAGLAB_OPTIMIZATIONS", "0")
    assert get_enabled_optimizations() == set()


@pytest.mark.parametrize("variable_name", ["DAGLAB_OPTIMIZATIONS", "DAGLAB_DISABLED_OPTIMIZATIONS"])
def test_invalid_optimization_setting(monkeypatch, variable_name):
    monkeypatch.setenv(variable_name, "off")
    with pytest.raises(DaglabError, match=f"{variable_name} .*'off'"):
        get_enabled_optimizations()


def test_grader_inherits_optimization_setting(monkeypatch):
    monkeypatch.setenv("DAGLAB_OPTIMIZATIONS", "0")
    assert build_environment()["DAGLAB_OPTIMIZATIONS"] == "0"


def test_overridden_options(tmp_path):
    config_path = tmp_path / "airflow.cfg"
    environment = {
        "AIRFLOW__CORE__PARALLELISM": "6",
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__CORE__FERNET_KEY": "generated",
    }
    secret_options = {("core", "fernet_key")}
    assert describe_overridden_options(config_path, environment, secret_options) == []
    config_path.write_text(
        "[core]\nParallelism = 32\nload_examples = false\nfernet_key = 100%\nxcom_backend = a.B\n"
    )
    assert describe_overridden_options(config_path, environment, secret_options) == [
        f"[core] parallelism in {config_path} has no effect: daglab sets it to 6.",
        f"[core] fernet_key in {config_path} has no effect: daglab sets it.",
    ]


def test_backfill_with_concurrent_deletes(tmp_path):
    output = run_with_airflow(CONCURRENT_WRITES_PROGRAM, tmp_path)
    assert sorted(output.splitlines()[-7:]) == ["DELETE"] * 6 + ["POST"]


def test_task_sandbox_fails_closed(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    output = run_with_airflow(SANDBOX_PROGRAM, tmp_path)
    assert output.splitlines()[-4:] == ["refused", "refused", "refused", "accepted"]
