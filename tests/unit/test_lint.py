"""Tests for the static lint rules, the directory copy and the report."""

import os
from textwrap import dedent

import pytest

from daglab.airflow_client.tracebacks import Failure, Frame
from daglab.errors import DaglabError
from daglab.lint.copy_directory import MAX_MEGABYTES, copy_dag_directory
from daglab.lint.findings import Finding, Severity
from daglab.lint.linter import LintReport, read_variables
from daglab.lint.parse_results import ParsedFile, ParseResults
from daglab.lint.project import Project
from daglab.lint.report import render_html, render_text
from daglab.lint.rules import apply_lint_rules

IMPORTS = """\
from datetime import timedelta
from airflow.providers.standard.operators.bash import BashOperator as Bash
from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG, Asset, dag, get_current_context, literal, task
"""
# A comment gives the severity and rule id of each expected finding. Other lines must have none.
CASES = {
    "cron_schedule_dates": """
        with DAG("a", schedule="@daily"):  # warning moved-dates
            Bash(task_id="t", bash_command="load {{ ds }}")
        with DAG("b", schedule="@daily"):
            Bash(task_id="t", bash_command="load {{ data_interval_end }}")
        with DAG("c", schedule="@once"):
            Bash(task_id="t", bash_command="load {{ ds }}")
        def load(**context):
            print(context["data_interval_start"])
        d = DAG("d", schedule=timedelta(hours=1))  # warning moved-dates
        PythonOperator(task_id="t", python_callable=load, dag=d)
    """,
    "asset_schedule_dates": """
        orders = Asset("orders")
        @dag(schedule=orders)
        def a():
            @task
            def require_date(ds):  # fault no-logical-date
                return get_current_context()["logical_date"]  # fault no-logical-date
            @task
            def accept_date(ds=None, **context):  # warning no-logical-date
                if "ts" in context:
                    return context["ts"]  # warning no-logical-date
            @task
            def receive_date(ds):
                return "{{ ds }}"
            require_date(), accept_date(), receive_date.override(task_id="x")("2025-01-01")
            Bash(task_id="t", bash_command="load {{ ds }}")  # fault no-logical-date
            Bash(task_id="u", bash_command="{{ ds | default('') }}")  # warning no-logical-date
            Bash(task_id="v", bash_command="{{ dag_run.run_after | ds }}", doc_md="{{ ds }}")
            Bash(task_id="w", bash_command=literal("{{ ds }}"))
    """,
    "removed_context_keys": """
        SCRIPT = '''
            echo {{ run_id }}
            echo {{ prev_ds }}  # fault removed-key
        '''
        @task
        def receive_arguments(execution_date, conf, **rest):
            return rest["params"], {"next_ds": 1}["next_ds"]
        def read_removed_keys(execution_date, **kwargs):  # fault removed-key
            return kwargs["next_ds"]  # fault removed-key
        def accept(execution_date):
            pass
        with DAG("a"):
            receive_arguments(1, conf=2)
            PythonOperator(task_id="o", python_callable=read_removed_keys)
            PythonOperator(task_id="f", python_callable=accept, op_kwargs={"execution_date": 1})
            Bash(task_id="t", bash_command=SCRIPT)
            Bash(task_id="u", bash_command="{% set next_ds = 1 %}{{ next_ds }} {{ dag_run.conf }}")
    """,
    "user_defined_macro": """
        with DAG("a", user_defined_macros={"next_ds": str}):
            Bash(task_id="t", bash_command="{{ next_ds }}")
    """,
    "xcom_pulls": """
        @dag(schedule=[Asset("orders")])
        def a():
            @task
            def pull_upstream(ti):
                ti.xcom_pull(key="k")  # fault pull-without-task
                ti.xcom_pull("t"), ti.xcom_pull("t", dag_id="a")
                ti.xcom_pull("t", dag_id="b", run_id="r")
                ti.xcom_pull("t", "b", include_prior_dates=True)  # fault pull-across-dags
            @task
            def pull_own_xcom(ti):
                ti.xcom_push("k", 1)
                ti.xcom_pull(key="k")
            pull_upstream(), pull_own_xcom()
        with DAG("c"):
            Bash(task_id="t", bash_command="{{ ti.xcom_pull() }}")  # fault pull-without-task
            Bash(bash_command="{{ ti.xcom_pull('t', 'b') }}")  # warning pull-across-dags
    """,
    "database_access": """
        from airflow.utils.session import create_session
        def count():
            return create_session()  # fault database-access
        def open_plugin_session():
            return create_session()  # warning database-access
        @task
        def clean():
            count()
    """,
    "airflow2_file": """
        from airflow.models import Variable
        DAG("a", schedule="@daily", tags=[Variable])  # warning old-name, warning catchup-default
        DAG("b", schedule_interval="@daily", catchup=True)  # fault removed-name
    """,
}


def lint_files(directory, sources, parse_results=None):
    """Write `sources` by file name into `directory`, and return the findings of all lint rules."""
    for relative_path, source in sources.items():
        (directory / relative_path).parent.mkdir(exist_ok=True)
        (directory / relative_path).write_text(source)
    return apply_lint_rules(Project(directory, parse_results or ParseResults()))


def lint_failed_import(directory, statement, missing_module, other_sources=None):
    """Return the finding for a file whose import `statement` did not find `missing_module`."""
    message = f"No module named '{missing_module}'"
    failure = Failure("ModuleNotFoundError", message, (Frame("a.py", 1, statement),))
    parse_results = ParseResults({"a.py": ParsedFile(failure=failure)})
    (finding,) = lint_files(directory, {"a.py": statement, **(other_sources or {})}, parse_results)
    return finding


@pytest.mark.parametrize("case_name", CASES)
def test_static_rules(case_name, tmp_path):
    source = IMPORTS + dedent(CASES[case_name])
    expected_findings = set()
    for line_number, line in enumerate(source.splitlines(), 1):
        _code, _separator, comment = line.partition("  # ")
        if comment:
            expected_findings |= {(line_number, marker) for marker in comment.split(", ")}
    actual_findings = {
        (finding.location[1], f"{finding.severity} {finding.rule_id}")
        for finding in lint_files(tmp_path, {"a.py": source})
    }
    assert actual_findings == expected_findings


def test_unreferenced_template_file_is_warning(tmp_path):
    sql = "SELECT 1\nWHERE day = '{{ yesterday_ds }}'"
    dag_source = IMPORTS + 'with DAG("a"):\n    Query(sql="used.sql")'
    sources = {"a.py": dag_source, "sql/used.sql": sql, "sql/unused.sql": sql}
    assert {finding.location: finding.severity for finding in lint_files(tmp_path, sources)} == {
        ("sql/used.sql", 2): Severity.ERROR,
        ("sql/unused.sql", 2): Severity.WARNING,
    }


@pytest.mark.parametrize(
    ("imported_module", "missing_module", "expected_rule_id", "expected_fix"),
    [
        ("google.cloud.hooks.gcs", "google", "needs-provider", "install google`"),
        ("microsoft.azure.hooks.wasb", "microsoft", "needs-provider", "install microsoft-azure`"),
        ("common.ai.hooks", "common.ai", "needs-provider", "install common-ai`"),
        ("postgres.operators.postgres", "postgres.operators", "import-error", "changelog"),
    ],
)
def test_missing_provider_or_module(
    imported_module, missing_module, expected_rule_id, expected_fix, tmp_path
):
    statement = f"import airflow.providers.{imported_module}"
    finding = lint_failed_import(tmp_path, statement, f"airflow.providers.{missing_module}")
    assert finding.rule_id == expected_rule_id
    assert expected_fix in finding.fix


def test_module_in_subdirectory(tmp_path):
    finding = lint_failed_import(tmp_path, "import helpers", "helpers", {"plugins/helpers.py": ""})
    assert finding.rule_id == "needs-package"
    assert "plugins/" in finding.fix
    assert "PYTHONPATH" in finding.fix


def test_connection_fix_replaces_removed_method(tmp_path):
    source = "from airflow.models import Connection\nConnection.get_connection_from_secrets('a')"
    (finding,) = lint_files(tmp_path, {"a.py": source})
    assert finding.rule_id == "old-name"
    assert "`get_connection_from_secrets` with `Connection.get`" in finding.fix


def test_copy_skips_tool_directories_and_external_links(tmp_path):
    source, destination = tmp_path / "dags", tmp_path / "copy"
    for relative_path in (
        "a.py",
        "sql/a.sql",
        ".git/config",
        "env/pyvenv.cfg",
        "env/b.py",
        "../other.py",
    ):
        (source / relative_path).parent.mkdir(exist_ok=True)
        (source / relative_path).write_text("text")
    link_targets = {"in.py": "a.py", "out.py": "../other.py", "up": "..", "loop": "loop"}
    for link_name, target in link_targets.items():
        (source / link_name).symlink_to(target)
    os.mkfifo(source / "pipe.py")
    findings = copy_dag_directory(source, destination)
    assert {path.name for path in destination.rglob("*")} == {"a.py", "in.py", "sql", "a.sql"}
    assert not (destination / "in.py").is_symlink()
    assert {finding.location[0] for finding in findings} == {"out.py", "up", "loop"}


def test_copy_requires_python_file(tmp_path):
    with pytest.raises(DaglabError, match="no Python files"):
        copy_dag_directory(tmp_path, tmp_path / "copy")


def test_copy_size_limit(tmp_path):
    with (tmp_path / "data.csv").open("wb") as file:
        file.truncate(MAX_MEGABYTES * 1_000_000 + 1)
    with pytest.raises(DaglabError, match="200 MB"):
        copy_dag_directory(tmp_path, tmp_path / "copy")


def test_read_exported_variables(tmp_path):
    path = tmp_path / "variables.json"
    path.write_text('{"a": "x", "b": {"n": 1}, "c": {"value": 2, "description": "two"}}')
    assert read_variables(path) == {"a": "x", "b": '{"n": 1}', "c": "2"}


def test_read_variables_invalid_json(tmp_path):
    path = tmp_path / "variables.json"
    path.write_text("a=x")
    with pytest.raises(DaglabError, match="one JSON object"):
        read_variables(path)


def test_report_escapes_user_text(tmp_path):
    finding = Finding(("<i>.py", 1), Severity.ERROR, "import-error", "<script> \x1b[2J", "")
    report = LintReport(tmp_path, ParseResults(), [finding], [])
    page = render_html(report)
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert "<i>" not in page
    assert "\x1b" not in render_text(report)
