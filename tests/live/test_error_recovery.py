"""Interrupts, limits and overload: no work is lost, and the output states only what happened."""

import re
from datetime import datetime

import httpx
import pytest

import daglab
from daglab.airflow_client.cascade import Cascade
from daglab.airflow_client.runs import delete_dag
from daglab.checking.check_runner import run_checks
from daglab.checking.outcome import Outcome
from daglab.course.cells import parse_dag_cell
from daglab.notebook.commands import session
from daglab.notebook.commands.magic import save_dag_cell
from daglab.notebook.commands.output import CommandInterrupted
from daglab.notebook.rendering.views import build_cascade_view
from daglab.polling import wait_until
from support import COURSE
from support.dag_sources import IMPORTS, save_dag

DAG_ID = "t_recovery"
EXERCISE = COURSE.get_exercise("0.1")
SOLUTION = EXERCISE.solution["ex_0_1.py"]


@pytest.fixture(autouse=True)
def remove_dag_file(read_output):
    yield
    daglab.remove(f"{DAG_ID}.py")


def raise_interrupt(*_):
    raise KeyboardInterrupt


def test_interrupt_has_no_traceback(read_output, monkeypatch):
    save_dag(DAG_ID, "task(lambda: time.sleep(600), task_id='a')()")
    save_dag_cell("ex_0_1.py", SOLUTION)
    read_output()
    monkeypatch.setattr(Cascade, "follow", raise_interrupt)
    for command, expected_message in [
        (lambda: daglab.check("0.1"), "interrupted"),
        (lambda: daglab.run(DAG_ID), "were stopped"),
    ]:
        with pytest.raises(CommandInterrupted) as interrupt_info:
            command()
        assert expected_message in read_output()
        assert len(interrupt_info.value._render_traceback_()) == 1
    monkeypatch.setattr(Cascade, "stop", raise_interrupt)
    with pytest.raises(CommandInterrupted):
        daglab.run(DAG_ID)
    assert "may still be running" in read_output()


def test_comments_above_magic_keep_line_numbers():
    assert parse_dag_cell("# mine\n\n%%dag a.py\nx = 1") == ("a.py", "# mine\n\nx = 1\n")


def test_link_to_deleted_run_returns_404(client, workspace):
    save_dag(DAG_ID, "task(lambda: 1, task_id='a')()")
    url = daglab.run(DAG_ID).task("a").url
    assert httpx.get(url, trust_env=False).status_code == 200
    delete_dag(client, DAG_ID)
    response = httpx.get(url, trust_env=False)
    assert response.status_code == 404
    assert "daglab.check" in response.text
    client.wait_until_ready()
    assert not list(workspace.state_directory.glob(f"airflow/logs/dag_id={DAG_ID}/*"))


def test_duplicate_logical_date(read_output):
    save_dag(DAG_ID, "task(lambda ds: ds, task_id='a')()")
    assert daglab.run(DAG_ID, logical_date=datetime(2026, 6, 1)).xcom("a") == "2026-06-01"
    daglab.run(DAG_ID, logical_date="2026-06-01")
    assert "already has a DAG run for the logical date 2026-06-01" in read_output()


def test_loop_has_task_instance_per_iteration(read_output):
    body = """
        get_index = task(lambda *, loop: loop.index, task_id="a")
        task_group(group_id="g")(lambda: get_index()).loop(max_iterations=2)
    """
    save_dag(DAG_ID, body)
    (run,) = daglab.run(DAG_ID).runs
    assert [task.value for task in run.tasks if task.id == "g.a"] == [1, 2], read_output()


def test_graph_with_asset_references(read_output, client):
    source = (
        f"with DAG('{DAG_ID}'):\n"
        "    task(lambda: 1, task_id='a', outlets=[Asset('t_joint')])()\n"
        "for n in range(10):\n"
        "    with DAG(f't_reader_of_{n}', schedule=Asset.ref(name='t_joint')): pass"
    )
    save_dag_cell(f"{DAG_ID}.py", IMPORTS + source)
    read_output()
    daglab.lineage(DAG_ID)
    assert read_output().count("DAG t_reader_of") == 10
    cascade = Cascade(client)
    cascade.trigger(DAG_ID)
    cascade.follow(60)
    html = build_cascade_view(cascade).render_html()
    assert f"/assets/{cascade.events[0].asset_id}" in html
    assert int(re.search(r'<svg [^>]*width="(\d+)"', html)[1]) < 1000


def test_check_backs_up_edited_helper(read_output, workspace):
    save_dag_cell("ex_0_1.py", SOLUTION)
    edited_source = COURSE.get_shared_path("lake.py").read_text() + "MINE = 1\n"
    save_dag_cell("lake.py", edited_source)
    daglab.check("0.1")
    backup_path = re.search(r"dags/backups/\S+txt", read_output())[0]
    assert (workspace.root / backup_path).read_text() == edited_source


def test_status_during_parse_backlog(read_output, workspace, client, monkeypatch):
    monkeypatch.setattr(session, "PARSE_BACKLOG_TIMEOUT_SECONDS", 0.1)
    blocking_file = workspace.root / "t_backlog_gate"
    blocking_file.touch()
    source = f"import os, time\nwhile os.path.exists({str(blocking_file)!r}): time.sleep(0.05)\n"
    paths = [workspace.dags / f"t_backlog_{index}.py" for index in range(8)]
    for path in paths:
        path.write_text(source)
    try:
        daglab.status()
    finally:
        blocking_file.unlink()
        for path in paths:
            path.unlink()
        client.wait_for_all_parses()
    output = read_output()
    assert "DAG processor | parsing" in output
    assert re.search(r"\d+ files in dags/ left to parse", output)


@pytest.mark.slow
def test_log_size_limit(read_output, workspace):
    save_dag(DAG_ID, "task(lambda: [print('x' * 9999) for _ in iter(int, 1)], task_id='a')()")
    assert daglab.run(DAG_ID).runs[0].state == "failed"
    assert "wrote over 64 MB of log" in read_output()
    (log_path,) = workspace.state_directory.glob(f"airflow/logs/dag_id={DAG_ID}/**/*.log")
    assert log_path.stat().st_size < 200_000


@pytest.mark.slow
def test_parse_timeout_is_retried(read_output, workspace, client):
    marker_path = workspace.root / "busy"
    marker_path.touch()
    save_dag(DAG_ID, f"import os; time.sleep(60 if os.path.exists({str(marker_path)!r}) else 0)")
    assert "Parsing this file timed out" in read_output()
    marker_path.unlink()
    dag_ids = wait_until(lambda: client.parse_file(f"{DAG_ID}.py", False).dag_ids, "a parse", 60)
    assert dag_ids == [DAG_ID]


@pytest.mark.slow
def test_check_with_busy_workers(workspace, client, monkeypatch):
    save_dag(DAG_ID, "task(lambda n: time.sleep(600), task_id='a').expand(n=[0] * 6)")
    daglab.run(DAG_ID, timeout=4)
    original_follow = Cascade.follow
    monkeypatch.setattr(Cascade, "follow", lambda cascade, *_, **__: original_follow(cascade, 4))
    result = run_checks(EXERCISE, EXERCISE.solution, workspace, client, seed=1)
    assert result.outcome is Outcome.COULD_NOT_CHECK
    assert DAG_ID in result.message


def test_check_with_huge_integer(workspace, client):
    source = SOLUTION.replace("return sum(", "return 10**400 or sum(")
    result = run_checks(EXERCISE, {"ex_0_1.py": source}, workspace, client, seed=1)
    assert result.outcome is Outcome.NOT_YET
