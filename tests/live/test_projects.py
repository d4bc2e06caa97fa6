"""Packages, templates and other files that a DAG file reads while it is parsed."""

import os
from textwrap import dedent

import pytest

import daglab
from daglab.airflow_client.dags import find_dag
from daglab.notebook.commands.magic import save_dag_cell

pytestmark = pytest.mark.usefixtures("read_output")


def build_dag_source(dag_id, setup_code, task_ids_expression):
    return dedent(f"""\
        import json, pathlib
        from airflow.sdk import DAG
        from airflow.providers.standard.operators.empty import EmptyOperator
        HERE = pathlib.Path(__file__).parent
        {setup_code}
        with DAG("{dag_id}"):
            for name in {task_ids_expression}:
                EmptyOperator(task_id=name)
        """)


def run_and_list_task_ids(dag_id):
    daglab.unpause(dag_id)
    return sorted(daglab.run(dag_id).runs[0].states)


def test_nested_module_edit(read_output, workspace):
    save_dag_cell("t_utils/names.py", "from .deeper.base import NAMES")
    save_dag_cell("t_utils/deeper/base.py", "NAMES = ['a']")
    source = build_dag_source("t_package", "from t_utils import names", "names.NAMES")
    save_dag_cell("t_package.py", source)
    save_dag_cell("t_utils/deeper/base.py", "NAMES = ['b']")
    assert "problem" not in read_output()
    assert run_and_list_task_ids("t_package") == ["b"]

    # This edit changes neither the size nor the modification time.
    module_path = workspace.dags / "t_utils/deeper/base.py"
    original_stat = module_path.stat()
    module_path.write_text("NAMES = ['c']\n")
    os.utime(module_path, ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    assert run_and_list_task_ids("t_package") == ["c"]


@pytest.mark.parametrize(
    ("name", "task_ids_expression", "file"),
    [
        ("read", "json.loads((HERE / 't_read.json').read_text())", "t_read.json"),
        ("listed", "[p.stem for p in HERE.glob('t_listed/*.sql')]", "t_listed/new.sql"),
        ("tested", "['new'] * (HERE / 't_tested.txt').exists()", "t_tested.txt"),
        ("outside", "json.loads((HERE / '../t_outside.json').read_text())", "../t_outside.json"),
        ("dynamic", "__import__('importlib').import_module('t_late.m').N", "t_late/m.py"),
    ],
)
def test_new_dependency_triggers_reparse(workspace, name, task_ids_expression, file):
    save_dag_cell(f"t_{name}_dag.py", build_dag_source(f"t_{name}", "", task_ids_expression))
    path = workspace.dags / file
    path.parent.mkdir(exist_ok=True)
    path.write_text('N = ["new"]' if file.endswith(".py") else '["new"]')
    assert run_and_list_task_ids(f"t_{name}") == ["new"]


def test_self_modified_dependency_does_not_loop(workspace, client):
    append_statement = "os.system(f'echo >> \"{HERE}/t_count.txt\"')"
    setup_code = (
        f"import os; {append_statement}; (HERE / 't_count.txt').read_text(); {append_statement}"
    )
    save_dag_cell("t_volatile.py", build_dag_source("t_volatile", setup_code, ["a"]))
    for _ in range(6):
        client.wait_for_all_parses()
    assert len((workspace.dags / "t_count.txt").read_text()) <= 4
    daglab.remove("t_volatile.py")


def test_broken_module_is_reported(read_output, client):
    save_dag_cell("t_parts/limits.py", "NAME = 'a'")
    save_dag_cell(
        "t_user.py", build_dag_source("t_user", "from t_parts.limits import NAME", "[NAME]")
    )
    read_output()
    save_dag_cell("t_parts/limits.py", "NAME = 1 / 0")
    output = read_output()
    assert "`dags/t_user.py` uses this file, and now has an import error" in output
    assert "problem" in output
    for command in (lambda: daglab.run("t_user"), lambda: daglab.run("t_nowhere"), daglab.status):
        command()
        assert "division by zero (line 1 of dags/t_parts/limits.py)" in read_output()
    save_dag_cell("t_parts/limits.py", "NAME = (")
    assert "SyntaxError" in read_output()
    save_dag_cell("t_parts/limits.py", "NAME = 'b'")
    assert list(find_dag(client, "t_user").tasks) == ["b"]


def test_module_saved_after_dag():
    save_dag_cell("t_early.py", build_dag_source("t_early", "from t_later import NAMES", "NAMES"))
    save_dag_cell("t_later.py", "NAMES = ['a']")
    assert daglab.run("t_early").ok


def test_dag_in_subdirectory(read_output):
    source = (
        "from airflow.sdk import dag, task\n@dag\ndef t_inner():\n"
        "    task(lambda: 1 / 0, task_id='a')()\nt_inner()"
    )
    save_dag_cell("t_team/inner.py", source)
    daglab.run("t_inner")
    assert "line 5 of the t_team/inner.py cell" in read_output()
    daglab.remove("t_team/inner.py")
    assert not daglab.run("t_inner").runs


def test_airflowignore(read_output, workspace):
    (workspace.dags / ".airflowignore").write_text("t_ignored*\n")
    save_dag_cell("t_ignored.py", build_dag_source("t_ignored", "", ["a"]))
    assert ".airflowignore" in read_output()
    (workspace.dags / ".airflowignore").unlink()
    assert run_and_list_task_ids("t_ignored") == ["a"]


@pytest.mark.parametrize(
    "file", ["../x.py", "/tmp/x.py", "a/../../x.sql", "t_link/x.py", "a//b.py"]
)
def test_path_outside_dags_is_rejected(read_output, workspace, tmp_path, file):
    symlink = workspace.dags / "t_link"
    symlink.symlink_to(tmp_path)
    try:
        save_dag_cell(file, "x = 1")
    finally:
        symlink.unlink()
    assert read_output().startswith("The command failed")
    assert not [*tmp_path.iterdir(), *workspace.root.glob("x.*")]
