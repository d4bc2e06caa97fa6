"""Processes of the stack are killed or suspended while a check runs."""

import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from signal import SIGCONT, SIGKILL, SIGSTOP

import httpx
import psutil
import pytest

import daglab
from daglab.notebook.commands import session
from daglab.notebook.commands.magic import save_dag_cell
from daglab.polling import wait_until
from daglab.stack.processes import find_processes
from support import COURSE
from support.preload import compile_preload_library

pytestmark = pytest.mark.slow

SOLUTION = COURSE.get_exercise("0.1").solution["ex_0_1.py"]


class BlockingAnswer:
    """A correct answer to exercise 0.1 whose first task blocks until `release_path` exists."""

    def __init__(self, directory):
        self.started_path = directory / "started"
        self.release_path = directory / "release"
        blocking_code = (
            f"import os\n        open({str(self.started_path)!r}, 'w')\n"
            f"        while not os.path.exists({str(self.release_path)!r}): "
            "os.system('sleep 0.05')\n"
            "        return lake"
        )
        save_dag_cell("ex_0_1.py", SOLUTION.replace("return lake", blocking_code))

    def run_check(self, inject_fault):
        """Check the answer, and call `inject_fault` while its first task is blocked."""
        self.started_path.unlink(missing_ok=True)
        self.release_path.unlink(missing_ok=True)
        with ThreadPoolExecutor(1) as executor:
            check_future = executor.submit(daglab.check, "0.1")
            try:
                wait_until(self.started_path.exists, "the task to start", 60)
                inject_fault()
            finally:
                self.release_path.touch()
            check_future.result(120)


def find_processes_by_title(workspace, title):
    """Return the Airflow and MinIO processes whose first two arguments contain `title`."""
    return [
        process
        for process in find_processes(workspace, "airflow", "minio")
        if title in " ".join(process.cmdline()[:2])
    ]


def send_signal(target_processes, signal_number):
    for process in target_processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(signal_number)


def test_component_killed_during_check(cli_workspace, capsys):
    cli_workspace.start_services()
    answer = BlockingAnswer(cli_workspace.root)
    jupyter_processes = find_processes(cli_workspace, "jupyter")
    for process_title in ("airflow scheduler", "airflow api-server", "bin/postgres", "minio"):
        if process_title == "bin/postgres":
            daglab.sql("SELECT 1")  # PostgreSQL starts at the first connection
        component_process = min(
            find_processes_by_title(cli_workspace, process_title), key=lambda process: process.pid
        )
        answer.run_check(inject_fault=component_process.kill)
        output = capsys.readouterr().out
        assert "Exercise 0.1: could not check" in output
        assert "./daglab start" in output
        cli_workspace.start_services()
        daglab.check("0.1")
        assert "Exercise 0.1: passed" in capsys.readouterr().out
    assert find_processes(cli_workspace, "jupyter") == jupyter_processes


def test_proxy_killed_during_check(cli_workspace, capsys):
    """The proxy is part of JupyterLab's server, and a check connects to Airflow directly."""
    cli_workspace.start_services()
    airflow_parent = min(find_processes(cli_workspace, "airflow"), key=psutil.Process.create_time)
    BlockingAnswer(cli_workspace.root).run_check(
        inject_fault=lambda: send_signal(find_processes(cli_workspace, "jupyter"), SIGKILL)
    )
    assert "Exercise 0.1: passed" in capsys.readouterr().out
    cli_workspace.start_services()
    status = cli_workspace.get_status()
    with httpx.Client(trust_env=False) as http:
        http.get(status["jupyter_url"])  # sets the login cookie
        assert http.get(status["airflow_proxy_url"] + "api/v2/dags").status_code == 200
    assert airflow_parent.is_running()


def test_killed_worker_fails_task(cli_workspace):
    """The heartbeat timeout is 30 days, so the executor must detect the failure."""
    cli_workspace.start_services()
    answer = BlockingAnswer(cli_workspace.root)
    with ThreadPoolExecutor(1) as executor:
        run_future = executor.submit(daglab.run, "basket_total", timeout=60)
        wait_until(answer.started_path.exists, "the task to start", 60)
        workers = find_processes_by_title(cli_workspace, "airflow worker")
        send_signal([worker for worker in workers if worker.children()], SIGKILL)
        assert run_future.result().task("load").state == "failed"
    answer.release_path.touch()


def test_system_suspend_during_check(cli_workspace, capsys, tmp_path):
    """The processes are stopped, and the wall clock advances by 28 minutes before they resume.

    That exceeds Airflow's default heartbeat timeout and task token lifetime. The offset goes from
    -14 to +14 minutes, because MinIO uses the real clock and allows a skew of 15 minutes.
    """
    offset_path = tmp_path / "clock-offset"
    offset_path.write_bytes(struct.pack("q", -14 * 60))
    source_path = Path(__file__).with_name("shifted_clock.c")
    cli_workspace.environment |= {
        "LD_PRELOAD": compile_preload_library(source_path, tmp_path),
        "CLOCK_OFFSET_FILE": str(offset_path),
    }
    cli_workspace.start_services()

    def get_scheduler_heartbeat():
        health = session.get_client().get("/monitor/health")
        return datetime.fromisoformat(health["scheduler"]["latest_scheduler_heartbeat"])

    def simulate_suspend():
        service_processes = find_processes(cli_workspace, "airflow", "minio", "jupyter")
        send_signal(service_processes, SIGSTOP)
        with offset_path.open("r+b") as offset_file:
            offset_file.write(struct.pack("q", 14 * 60))
        send_signal(service_processes, SIGCONT)
        # The scheduler checks for heartbeat timeouts every 10 seconds.
        min_heartbeat = datetime.now(UTC) + timedelta(minutes=14, seconds=12)
        wait_until(lambda: get_scheduler_heartbeat() > min_heartbeat, "a scheduler heartbeat", 45)

    BlockingAnswer(cli_workspace.root).run_check(inject_fault=simulate_suspend)
    assert "Exercise 0.1: passed" in capsys.readouterr().out
    daglab.check("0.1")
    daglab.status()
    output = capsys.readouterr().out
    assert "Exercise 0.1: passed" in output
    assert "down" not in output


def test_check_waits_for_suspended_stack(cli_workspace, capsys):
    cli_workspace.start_services()
    save_dag_cell("ex_0_1.py", SOLUTION)
    service_processes = find_processes(cli_workspace, "airflow", "minio", "jupyter")
    send_signal(service_processes, SIGSTOP)
    with ThreadPoolExecutor(1) as executor:
        check_future = executor.submit(daglab.check, "0.1")
        with pytest.raises(TimeoutError):
            check_future.result(5)
        send_signal(service_processes, SIGCONT)
        check_future.result(120)
    assert "Exercise 0.1: passed" in capsys.readouterr().out
