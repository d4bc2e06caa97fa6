"""The commands start, stop, status and reset."""

import signal
import socket
import stat
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import psutil
import pytest

import daglab
from daglab.errors import StackError
from daglab.notebook.commands.magic import save_dag_cell
from daglab.polling import wait_until
from daglab.stack import lifecycle, processes
from daglab.stack.services import AIRFLOW, MINIO
from support import COURSE

SERVICE_NAMES = ("airflow", "minio", "jupyter")
SOLUTION = COURSE.get_exercise("0.1").solution["ex_0_1.py"]
INFINITE_LOOP_DAG_SOURCE = """\
from airflow.sdk import dag, task

@dag
def slow():
    @task
    def loop_forever():
        while True:
            pass

    loop_forever()

slow()
"""


def read_until_line(stream, last_line):
    """Return the text of `stream` before `last_line`. Fail if the stream ends first."""
    text = ""
    for line in stream:
        if line.strip() == last_line:
            return text
        text += line
    pytest.fail(f"The output ended before {last_line!r}:\n{text}")


def assert_loopback_only(service_processes):
    addresses = set()
    for process in filter(processes.is_alive, service_processes):
        for connection in process.net_connections():
            addresses.add(connection.laddr.ip)
            if connection.raddr:
                addresses.add(connection.raddr.ip)
    assert addresses <= {"127.0.0.1", "::1"}


def assert_login_required(endpoints):
    airflow_url = endpoints.get_local_url("airflow")
    with httpx.Client(trust_env=False) as http:
        assert http.get(f"{airflow_url}/api/v2/dags").status_code == 401
        assert http.post(f"{airflow_url}/daglab/wait-for-scheduler-loop").status_code == 401
        assert http.get(f"{endpoints.get_local_url('minio')}/shop").status_code == 403
        assert http.get(f"{endpoints.get_local_url('jupyter')}/api/contents").status_code == 403


def test_foreground_start_with_port_and_env_conflicts(cli_workspace, tmp_path, capsys):
    default_ports = cli_workspace.ensure_endpoints().ports.values()
    conflicting_servers = [
        HTTPServer(("127.0.0.1", port), BaseHTTPRequestHandler) for port in default_ports
    ]
    for server in conflicting_servers:
        threading.Thread(target=server.serve_forever, daemon=True).start()
    with socket.create_server(("127.0.0.1", 0)) as closed_socket:
        unreachable_proxy_url = f"http://127.0.0.1:{closed_socket.getsockname()[1]}"
    conflicting_environment = {
        "AIRFLOW_HOME": str(tmp_path / "other-airflow"),
        "AIRFLOW__CORE__EXECUTOR": "Nonsense",
        **dict.fromkeys(
            ("http_proxy", "HTTP_PROXY", "https_proxy", "ALL_PROXY"), unreachable_proxy_url
        ),
    }
    start_process = subprocess.Popen(
        [*cli_workspace.command, "start", "--no-browser"],
        env=cli_workspace.environment | conflicting_environment,
        stdout=subprocess.PIPE,
        text=True,
    )
    output = read_until_line(start_process.stdout, "Press Ctrl-C to stop the services.")
    for server in conflicting_servers:
        server.shutdown()
        server.server_close()

    status = cli_workspace.get_status()
    assert status["ready"]
    assert all(status[key] in output for key in ("airflow_url", "jupyter_url", "airflow_password"))
    assert set(cli_workspace.load_endpoints().ports.values()).isdisjoint(default_ports)
    save_dag_cell("ex_0_1.py", SOLUTION)
    daglab.check("0.1")
    assert "Exercise 0.1: passed" in capsys.readouterr().out
    assert not (tmp_path / "other-airflow").exists()

    service_processes = processes.find_processes(cli_workspace, *SERVICE_NAMES)
    assert_loopback_only(service_processes)
    assert_login_required(cli_workspace.load_endpoints())
    assert stat.S_IMODE(cli_workspace.state_directory.stat().st_mode) == 0o700

    assert "already running" in cli_workspace.run_cli("start", "--no-browser")
    assert processes.find_processes(cli_workspace, *SERVICE_NAMES) == service_processes
    start_process.send_signal(signal.SIGINT)
    assert start_process.wait(60) == 0
    assert not any(map(processes.is_alive, service_processes))
    assert not cli_workspace.get_status()["ready"]
    with pytest.raises(StackError, match="daglab start"):
        daglab.check("0.1")


@pytest.mark.slow
def test_start_after_sigkill_of_airflow_parent(cli_workspace):
    lifecycle.start_services(cli_workspace, [AIRFLOW, MINIO])
    daglab.sql("CREATE TABLE orders AS SELECT 42 AS id")
    old_processes = processes.find_processes(cli_workspace, "airflow")
    (parent_process,) = [
        process for process in old_processes if process.parent() == psutil.Process()
    ]
    parent_process.kill()
    wait_until(lambda: not processes.is_alive(parent_process), "Airflow's parent to exit", 10)

    assert not lifecycle.get_status(cli_workspace)["services"]["airflow"]
    assert lifecycle.start_services(cli_workspace, [AIRFLOW, MINIO]) == [AIRFLOW]
    assert not any(map(processes.is_alive, old_processes))
    [(order_id,)] = daglab.sql("SELECT id FROM orders")
    assert order_id == 42


@pytest.mark.slow
def test_no_restart_while_many_files_are_parsed(cli_workspace):
    lifecycle.start_services(cli_workspace, [AIRFLOW])
    for index in range(300):
        (cli_workspace.dags / f"slow_{index}.py").write_text("import time\ntime.sleep(1)\n")
    assert cli_workspace.get_status()["services"]["airflow"]
    assert lifecycle.start_services(cli_workspace, [AIRFLOW]) == []


@pytest.mark.slow
def test_notebooks_and_progress_persist_after_sigkill_and_reset(cli_workspace, capsys):
    cli_workspace.start_services()
    save_dag_cell("ex_0_1.py", SOLUTION)
    daglab.check("0.1")
    save_dag_cell("slow.py", INFINITE_LOOP_DAG_SOURCE)
    assert not daglab.run("slow", timeout=2).ok
    notebook_path = cli_workspace.work / COURSE.get_notebook_path(0).name
    notebook_path.write_text("my answers")
    for process in processes.find_processes(cli_workspace, *SERVICE_NAMES):
        with suppress(psutil.NoSuchProcess):
            process.kill()

    cli_workspace.start_services()
    assert daglab.follow("slow", timeout=5).runs[0].state == "failed"
    assert daglab.run("basket_total").ok
    assert daglab.bucket().keys()

    cli_workspace.run_cli("reset")
    assert not daglab.bucket().keys()
    daglab.unpause("basket_total")
    assert not daglab.follow("basket_total", timeout=0).runs
    daglab.progress()
    assert "[0.1 passed]" in capsys.readouterr().out
    assert notebook_path.read_text() == "my answers"
    service_processes = processes.find_processes(cli_workspace, *SERVICE_NAMES)
    cli_workspace.run_cli("stop")
    assert not any(map(processes.is_alive, service_processes))


@pytest.mark.slow
def test_concurrent_workspaces_are_isolated(create_workspace):
    first_workspace, second_workspace = create_workspace("first"), create_workspace("second")
    with ThreadPoolExecutor(3) as executor:
        # Two concurrent starts of `second_workspace` must launch its services only once.
        start_futures = [
            executor.submit(workspace.start_services)
            for workspace in (first_workspace, second_workspace, second_workspace)
        ]
        for start_future in start_futures:
            start_future.result()
    assert (
        first_workspace.get_status()["airflow_password"]
        != second_workspace.get_status()["airflow_password"]
    )
    assert len(processes.find_processes(second_workspace, "minio")) == 1
    first_workspace.run_cli("stop")
    assert second_workspace.get_status()["ready"]
    assert not processes.find_processes(first_workspace, *SERVICE_NAMES)


def test_reset_lesson_backs_up_notebook(cli_workspace):
    cli_workspace.run_cli("init", str(cli_workspace.root))
    notebook_path = cli_workspace.work / COURSE.get_notebook_path(6).name
    notebook_path.write_text("my answers")
    cli_workspace.run_cli("init", str(cli_workspace.root))
    assert notebook_path.read_text() == "my answers"
    cli_workspace.run_cli("reset", "6")
    assert notebook_path.read_bytes() == COURSE.get_notebook_path(6).read_bytes()
    backup_paths = (cli_workspace.work / "backups").iterdir()
    assert [path.read_text() for path in backup_paths] == ["my answers"]
