"""`%%dag` and `daglab.remove`, on the live stack."""

import re
import threading
from contextlib import suppress

import pytest

import daglab
from daglab.airflow_client.client import Client
from daglab.airflow_client.runs import delete_dag
from daglab.errors import DaglabError
from daglab.notebook.commands.magic import save_dag_cell
from daglab.polling import wait_until
from daglab.stack import processes

pytestmark = pytest.mark.usefixtures("read_output")


def build_dag_source(dag_id, body="return 1", top_level="", task_options="", schedule=None):
    """Return a DAG file with one task, `work`. `top_level` is on line 3 of the cell."""
    return (
        f"from airflow.sdk import Asset, dag, task\n{top_level}\n"
        f"@dag(schedule={schedule})\ndef {dag_id}():\n"
        f"    @task({task_options})\n    def work():\n        {body}\n    work()\n{dag_id}()\n"
    )


def save_dag_source(dag_id, body="return 1", **options):
    save_dag_cell(f"{dag_id}.py", build_dag_source(dag_id, body, **options))


def test_run_uses_latest_save():
    for number in range(3):
        save_dag_source("t_edit", f"return {number}")
        assert daglab.run("t_edit").xcom("work") == number


def test_save_during_parse(dag_directory, workspace):
    marker_path = workspace.root / "parse started"
    slow_code = f"import pathlib, time; pathlib.Path({str(marker_path)!r}).touch(); time.sleep(1)"
    dag_directory.write_file("t_race.py", build_dag_source("t_race_old", top_level=slow_code))
    wait_until(marker_path.exists, "the parse to start", 30)
    result = dag_directory.save_file("t_race.py", build_dag_source("t_race_new"))
    assert [dag.id for dag in result.dags] == ["t_race_new"]


@pytest.mark.parametrize(
    ("top_level", "expected_message"),
    [
        ("x = = 1", "SyntaxError: invalid syntax\nline 3 of the t_error.py cell: x = = 1"),
        ("1 / 0", "ZeroDivisionError: division by zero\nline 3 of the t_error.py cell: 1 / 0"),
        ("import os; os._exit(0)", "exited before it reported a result"),
        pytest.param("while True: pass", "Parsing this file timed out", marks=pytest.mark.slow),
    ],
)
def test_import_error_disables_old_dag(top_level, expected_message, read_output):
    save_dag_source("t_error")
    save_dag_source("t_error", top_level=top_level)
    assert expected_message in read_output().partition("Airflow cannot parse dags/t_error.py")[2]
    assert not daglab.run("t_error").ok
    assert "Airflow has no DAG `t_error`" in read_output()
    save_dag_source("t_error")
    assert daglab.run("t_error").ok


@pytest.mark.parametrize(
    "decorator", ["@asset(schedule=None)", "@asset(schedule=None, uri='x://ü')"]
)
def test_non_ascii_asset(decorator, read_output):
    asset_name = "t_ascii" if "uri" in decorator else "t_umsätze"
    save_dag_cell(
        "t_non_ascii.py", f"from airflow.sdk import asset\n{decorator}\ndef {asset_name}(): ..."
    )
    output = read_output()
    daglab.remove("t_non_ascii.py")
    assert "URI must be ascii" in output


def test_uncalled_dag_function(read_output):
    save_dag_cell("t_none.py", build_dag_source("t_none").removesuffix("t_none()\n"))
    output = read_output()
    assert "`@dag` function" in output
    assert "there is a problem" in output


def test_renamed_dag_id():
    save_dag_cell("t_rename.py", build_dag_source("t_before"))
    save_dag_cell("t_rename.py", build_dag_source("t_after"))
    assert not daglab.run("t_before").ok
    assert daglab.run("t_after").ok


def test_duplicate_dag_id(read_output):
    save_dag_cell("t_first.py", build_dag_source("t_shared", "return 'first'"))
    save_dag_cell("t_second.py", build_dag_source("t_shared", "return 'second'"))
    assert "`t_shared` is also used in dags/t_first.py" in read_output()
    save_dag_cell("t_second.py", build_dag_source("t_own"))
    assert daglab.run("t_shared").xcom("work") == "first"


def test_asset_conflict(read_output):
    save_dag_source("t_older", task_options="outlets=[Asset('t_conflict', uri='x://one')]")
    save_dag_source("t_newer", task_options="outlets=[Asset('t_conflict', uri='x://two')]")
    output = read_output()
    assert "Two assets conflict" in output
    assert "problem" in output
    save_dag_source("t_newer")
    assert "problem" not in read_output()


def test_asset_uri_change():
    for uri in ("x://here", "x://there"):
        save_dag_source("t_move", task_options=f"outlets=[Asset('t_move', uri={uri!r})]")
        assert [event.uri.rstrip("/") for event in daglab.run("t_move").events] == [uri]


def test_removed_schedule_stops_consumer():
    save_dag_source("t_source", task_options="outlets=[Asset('t_link')]")
    save_dag_source("t_sink", schedule="Asset('t_link')")
    assert len(daglab.run("t_source").runs) == 2
    save_dag_source("t_sink")
    assert len(daglab.run("t_source").runs) == 1


@pytest.mark.parametrize(("option", "is_state_kept"), [("inlets", True), ("outlets", False)])
def test_asset_state_after_import_error(option, is_state_kept):
    """The expected values are those of an unpatched Airflow."""
    increment_counter_source = (
        "from airflow.sdk import get_current_context as c; s = c()['asset_state_store']; "
        "s.set('n', n := (s.get('n') or 0) + 1); return n"
    )
    task_options = f"{option}=[Asset('t_state_{option}')]"
    source = build_dag_source("t_state", increment_counter_source, task_options=task_options)
    save_dag_cell("t_state.py", source)
    first_count = daglab.run("t_state").xcom("work")
    source_with_syntax_error = source + "("
    save_dag_cell("t_state.py", source_with_syntax_error)
    save_dag_cell("t_state.py", source)
    assert daglab.run("t_state").xcom("work") == (first_count + 1 if is_state_kept else 1)


def test_helper_edit_reparses_importers(read_output):
    save_dag_cell("t_names.py", "NAME = 'one'")
    assert "helper module" in read_output()
    save_dag_source("t_user", top_level="import t_names", task_options="task_id=t_names.NAME")
    save_dag_cell("t_names.py", "NAME = 'two'")
    assert daglab.run("t_user").runs[0].states == {"two": "success"}


@pytest.mark.parametrize(
    "overwrite",
    [lambda: save_dag_source("t_hand"), lambda: daglab.remove("t_hand.py")],
    ids=["save", "remove"],
)
def test_external_edit_is_backed_up(overwrite, read_output, workspace):
    save_dag_source("t_hand")
    edited_source = build_dag_source("t_hand", "return 'by hand'", task_options="task_id='mine'")
    (workspace.dags / "t_hand.py").write_text(edited_source)
    assert daglab.run("t_hand").xcom("mine") == "by hand"
    overwrite()
    backup_path = re.search(r"That version is now in `(.*?)`", read_output())[1]
    assert (workspace.root / backup_path).read_text() == edited_source


@pytest.mark.parametrize(
    "file", ["../out.py", "/tmp/out.py", "backups/b.py", "", "out", ".py", "a b.py"]
)
def test_invalid_file_name(file, read_output, workspace):
    files_before = set(workspace.dags.rglob("*.py"))
    save_dag_cell(file, build_dag_source("t_out"))
    assert "is not a valid file name in dags/" in read_output()
    assert set(workspace.dags.rglob("*.py")) == files_before
    assert not (workspace.root / "out.py").exists()


def test_file_size_limit(read_output):
    save_dag_cell("t_huge.py", "#" * 600_000)
    assert "the limit is 500,000" in read_output()


def test_remove_misspelled_file(read_output, workspace):
    save_dag_source("t_spelling")
    daglab.remove("t_speling.py")
    assert "dags/t_speling.py does not exist. Did you mean `t_spelling.py`?" in read_output()
    assert (workspace.dags / "t_spelling.py").exists()


def test_remove_is_idempotent_in_lessons(read_output):
    """Lesson 12 removes this file before it saves it."""
    daglab.remove("l12_clock.py")
    assert read_output().startswith("There is now no file dags/l12_clock.py")


@pytest.mark.parametrize("change", ["syntax error", "deleted by hand", "renamed DAG"])
def test_remove_deletes_runs_of_stale_dag(change, workspace, client):
    save_dag_source("t_stale")
    (run,) = daglab.run("t_stale").runs
    if change == "deleted by hand":
        (workspace.dags / "t_stale.py").unlink()
    else:
        new_source = "(" if change == "syntax error" else build_dag_source("t_stale_2")
        save_dag_cell("t_stale.py", new_source)
    daglab.remove("t_stale.py")
    assert client.get_or_none(run.path) is None
    assert client.get_or_none("/dags/t_stale") is None
    assert not (workspace.dags / "t_stale.py").exists()


def test_remove_keeps_dag_of_other_file():
    save_dag_source("t_original", "return 'original'")
    (run,) = daglab.run("t_original").runs
    save_dag_cell("t_copy.py", build_dag_source("t_original", "return 'copy'"))
    daglab.remove("t_copy.py")
    run.invalidate_cache()
    assert run.exists
    assert daglab.run("t_original").xcom("work") == "original"


@pytest.mark.slow
def test_delete_dag_during_parse(dag_directory, workspace):
    source = build_dag_source("t_contended", task_options="outlets=[Asset('t_contended')]")
    stop_event = threading.Event()

    def trigger_and_delete_dag():
        with Client(workspace.load_endpoints()) as client:
            while not stop_event.is_set():
                with suppress(DaglabError):
                    client.post("/dags/t_contended/dagRuns", {"logical_date": None})
                with suppress(DaglabError):
                    client.delete("/dags/t_contended")

    thread = threading.Thread(target=trigger_and_delete_dag)
    thread.start()
    try:
        for number in range(25):
            dag_directory.write_file("t_contended.py", source.replace("work", f"work_{number}"))
            dag_directory.parse_file("t_contended.py", force=True)
    finally:
        stop_event.set()
        thread.join()
    result = dag_directory.save_file("t_contended.py", source)
    assert [dag.id for dag in result.dags] == ["t_contended"]
    dag_directory.remove_file("t_contended.py")


@pytest.mark.slow
def test_delete_dag_during_catchup(dag_directory, client, workspace):
    """A check deletes the DAG of a newly saved answer, even if it has `catchup=True`."""
    source = (
        "from datetime import datetime\nfrom airflow.sdk import DAG\n"
        "behind = DAG('t_behind', schedule='@daily', start_date=datetime(2020, 1, 1), catchup=True)"
    )
    log_path = processes.get_log_path(workspace, "airflow")
    log_offset = log_path.stat().st_size
    for _ in range(60):
        assert dag_directory.save_file("t_behind.py", source).dags
        delete_dag(client, "t_behind")
    dag_directory.remove_file("t_behind.py")
    client.wait_until_ready()
    # If a database error aborts a scheduler loop, the log contains the exception's traceback.
    assert b"sqlalchemy" not in log_path.read_bytes()[log_offset:]
