"""`check`, `hint`, `solution`, `answer` and `progress`, on the live stack."""

import errno
import json
import os
import re
import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest

import daglab
from daglab.airflow_client.dag_directory import DagDirectory
from daglab.checking import Lab
from daglab.checking.check_runner import run_checks
from daglab.checking.outcome import Outcome
from daglab.checking.progress import Progress
from daglab.errors import DaglabError
from daglab.notebook.commands.magic import save_dag_cell
from support import COURSE

EXERCISE = COURSE.get_exercise("0.1")
FILE_NAME = "ex_0_1.py"
STARTER = EXERCISE.starter[FILE_NAME]
SOLUTION = EXERCISE.solution[FILE_NAME]
WRONG_ANSWER = STARTER.replace("...", "return 0")
SQL_TEMPLATE_DAG = """\
from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG

with DAG("t_sql_fixture"):
    PythonOperator(
        task_id="render",
        python_callable=lambda templates_dict: templates_dict["query"],
        templates_dict={"query": "t_load.sql"},
        templates_exts=[".sql"],
    )
"""


@pytest.fixture(autouse=True)
def _delete_progress(workspace):
    workspace.delete_progress()


def test_check_comment_only_edit(read_output):
    save_dag_cell(FILE_NAME, STARTER + "# later\n")
    daglab.check("0.1")
    assert "Exercise 0.1: not attempted" in read_output()


def test_check_backs_up_external_edit(read_output, workspace):
    save_dag_cell(FILE_NAME, WRONG_ANSWER)
    (workspace.dags / FILE_NAME).write_text(SOLUTION)
    daglab.check("0.1")
    output = read_output()
    assert "Exercise 0.1: not yet" in output
    assert "seen: 0" in output
    backup_path = re.search(r"previous content is in (\S+\.txt)", output)[1]
    assert (workspace.root / backup_path).read_text() == SOLUTION


def test_check_ignores_duplicate_dag_and_broken_helper(read_output):
    save_dag_cell(FILE_NAME, SOLUTION)
    save_dag_cell("t_copy.py", STARTER)
    save_dag_cell("lake.py", "broken(")
    daglab.check("0.1")
    daglab.remove("t_copy.py")
    assert "Exercise 0.1: passed" in read_output()


def test_progress_keeps_pass_after_failure(read_output):
    source_with_syntax_error = SOLUTION + "("
    for source in (SOLUTION, source_with_syntax_error):
        save_dag_cell(FILE_NAME, source)
        daglab.check("0.1")
    assert "Airflow cannot parse ex_0_1.py" in read_output()
    daglab.progress()
    assert "[0.1 passed] [0.2 not attempted]" in read_output()


def test_lab_remove_deletes_one_object(client):
    lab = Lab(EXERCISE, client, seed=1)
    lab.plant("t_remove/", {"1": "a", "10": "b"})
    lab.remove("t_remove/1")
    lab.remove("t_remove/missing")
    assert lab.bucket.keys("t_remove/") == ["t_remove/10"]
    lab.plant("t_remove/")


def test_new_cascade_clears_run_inputs(client):
    lab = Lab(EXERCISE, client, seed=1)
    lab.given("the prices", [1])
    lab.record_run_input("conf", {"day": 1})
    assert len(lab.inputs) == 2
    lab.cascade()
    assert lab.inputs == {"the prices": "[1]"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_sql_fixture(workspace, client, tmp_path, encoding):
    fixture_path = tmp_path / "t_load.sql"
    fixture_path.write_text("SELECT '{{ dag.dag_id }}', 'é';", encoding=encoding)

    def check_rendered_query(lab):
        cascade = lab.run("t_sql_fixture")
        lab.returned(cascade, "t_sql_fixture", "render", "SELECT 't_sql_fixture', 'é';")

    files = {"t_sql_fixture.py": SQL_TEMPLATE_DAG}
    exercise = replace(
        EXERCISE, check=check_rendered_query, fixtures={"t_load.sql": fixture_path}, starter=files
    )
    result = run_checks(exercise, files, workspace, client, seed=1)
    for file_name in ("t_sql_fixture.py", "t_load.sql"):
        DagDirectory(workspace, client).remove_file(file_name)
    assert result.outcome is Outcome.PASSED, str(result)


def test_check_full_disk_write_error(workspace, client, monkeypatch):
    def raise_disk_full_error(*args, **kwargs):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), "dags/ex_0_1.py")

    monkeypatch.setattr(DagDirectory, "write_file", raise_disk_full_error)
    result = run_checks(EXERCISE, {FILE_NAME: SOLUTION}, workspace, client, seed=1)
    assert result.outcome is Outcome.COULD_NOT_CHECK
    assert "dags/ex_0_1.py: No space left on device" in result.message
    assert result.remedy.startswith("Free some disk space")


def test_check_full_disk_is_not_a_failed_answer(workspace, client, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=0))
    result = run_checks(EXERCISE, {FILE_NAME: WRONG_ANSWER}, workspace, client, seed=1)
    assert result.outcome is Outcome.COULD_NOT_CHECK
    assert f"{workspace.state_directory} is full" in result.message
    assert result.remedy.startswith("Free some disk space")


def test_hints_are_revealed_one_by_one(read_output):
    daglab.hint("0.1")
    output = read_output()
    assert EXERCISE.hints[0] in output
    assert EXERCISE.hints[1] not in output
    for _ in range(3):
        daglab.hint("0.1")
        output = read_output()
    assert all(hint in output for hint in EXERCISE.hints)
    assert "last hint" in output


def test_solution_shows_code_and_explanation(read_output):
    daglab.solution("0.1")
    output = read_output()
    assert "\n".join(line for line in SOLUTION.splitlines() if "TODO" not in line) in output
    assert "TODO" not in output
    assert EXERCISE.explanation in output
    assert "BEGIN SOLUTION" not in output


def test_answer_shows_feedback_for_option(read_output):
    daglab.answer("0.q1", " A ")
    assert COURSE.get_question("0.q1").feedback_by_option["a"] in read_output()


def test_progress_reads_format_version_1(workspace):
    entries = {"0.1": {"outcome": "passed", "hints": 2}, "0.q1": {"choice": "a"}}
    path = workspace.progress_directory / "progress.json"
    path.write_text(json.dumps({"format": 1, "items": entries}))
    assert Progress(workspace).read() == entries


@pytest.mark.parametrize(
    ("content", "message"), [('{"format": 1, "it', "damaged"), ('{"format": 2}', "newer")]
)
def test_unreadable_progress_is_not_overwritten(content, message, read_output, workspace):
    path = workspace.progress_directory / "progress.json"
    path.write_text(content)
    with pytest.raises(DaglabError, match=message) as error_info:
        Progress(workspace).read()
    daglab.hint("0.1")
    assert str(error_info.value) in read_output()
    assert path.read_text() == content
    path.unlink()
