"""Tests `daglab examine` as a subprocess. Each valid call starts a temporary Airflow."""

import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from textwrap import dedent

import pytest

pytestmark = pytest.mark.slow

# A comment gives the severity and rule id of each expected finding. Other lines must have none.
DAG_FILES = {
    "old.py": """
        from airflow import DAG
        with DAG(  # warning old-name, warning catchup-default
          "old",
          schedule_interval="@daily",  # fault import-error, fault removed-name, warning moved-dates
        ):
            Query(sql="sql/load.sql")
    """,
    "sql/load.sql": "SELECT 1\nWHERE day = '{{ next_ds }}'  # fault removed-key",
    "team/dags/broken one.py": "from airflow.sdk import DAG\nif DAG  # fault import-error",
    "cycle.py": """
        from airflow.providers.standard.operators.empty import EmptyOperator
        from airflow.sdk import DAG
        with DAG("cycle"):  # fault import-error
            a, b = EmptyOperator(task_id="a"), EmptyOperator(task_id="b")
            a >> b >> a
    """,
    "variable.py": """
        from airflow.sdk import DAG, Variable
        Variable.get("given")
        Variable.get("files_per_parquet")  # not examined needs-variable
    """,
    # An in-process execution API would make the first Variable read count as a slow line.
    "no_second_api.py": """
        import gc
        from airflow.sdk import DAG
        assert "WSGITransport" not in {type(item).__name__ for item in gc.get_objects()}
    """,
    "old_variable.py": """
        from airflow.models import Variable  # a DAG
        Variable.get("region")  # not examined needs-variable, warning old-name
    """,
    "connection.py": """
        from airflow.sdk import DAG, BaseHook
        BaseHook.get_connection("postgres_default")  # not examined needs-connection
    """,
    "provider.py": """
        from airflow.sdk import DAG
        import airflow.providers.microsoft.azure.hooks.wasb  # not examined needs-provider
    """,
    "package.py": "from airflow.sdk import DAG\nimport lake  # not examined needs-package",
    "setting.py": """
        import os
        from airflow.sdk import DAG
        os.environ["NO_SUCH_SETTING"]  # not examined needs-environment
    """,
    "producer.py": """
        import os, pathlib
        from airflow.sdk import Asset, dag, task
        import common.slow
        pathlib.Path(__file__).with_name("written.txt").touch()
        @dag(schedule="@once", is_paused_upon_creation=False)
        def producer():
            @task(outlets=[Asset("orders"), Asset("stock", "s3://b/one")])
            def write():
                pathlib.Path(os.environ["TASK_MARKER_PATH"]).touch()
            write()
        producer()
    """,
    "common/slow.py": "import time\ntime.sleep(3)  # warning slow-line",
    "readers.py": """
        from airflow.sdk import DAG, Asset, dag
        a = DAG("reader", schedule=Asset("orders"))
        b = DAG("misspelled", schedule=Asset("ordres"))  # warning no-producer
        c = DAG("clash", schedule=Asset("stock", "s3://b/two"))  # fault asset-clash
        @dag
        def uncalled():  # warning dag-not-called
            pass
    """,
    "second.py": 'from airflow.sdk import DAG\na = DAG("producer_2")\nb = DAG("twice")',
    "third.py": 'from airflow.sdk import DAG\nb = DAG("twice")  # fault shared-dag-id',
    "script.py": "raise SystemExit('safe mode must skip this file')",
    ".airflowignore": "retired.py",
    "retired.py": "from airflow import DAG\nDAG('retired', schedule_interval=None)",
}


def run_examine(*arguments, **environment):
    command = [sys.executable, "-m", "daglab", "examine", *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    print(process.stdout, process.stderr)
    return process


def parse_findings(output, directory):
    """Return the file, the line and "severity rule-id" of each finding in `output`."""
    pattern = rf"^{re.escape(str(directory))}/(.*):(\d+): (.*) \[(.*)\]$"
    return {
        (file, int(line), f"{severity} {rule_id}")
        for file, line, severity, rule_id in re.findall(pattern, output, re.MULTILINE)
    }


def write_dag_files(directory):
    """Write `DAG_FILES` to `directory`, and return the findings that their comments expect."""
    expected_findings = set()
    for file, source in DAG_FILES.items():
        (directory / file).parent.mkdir(parents=True, exist_ok=True)
        (directory / file).write_text(dedent(source))
        for line_number, line in enumerate(dedent(source).splitlines(), 1):
            comment = line.partition("  # ")[2]
            markers = re.findall(r"(?:fault|warning|not examined) [\w-]+", comment)
            expected_findings |= {(file, line_number, marker) for marker in markers}
    return expected_findings


def test_findings_without_side_effects(tmp_path):
    directory = tmp_path / "my dägs"
    html_path = tmp_path / "page.html"
    task_marker_path = tmp_path / "task_ran"
    variables_path = tmp_path / "variables.json"
    variables_path.write_text('{"given": 1}')
    expected_findings = write_dag_files(directory)
    original_paths = set(directory.rglob("*"))
    options = ["--html", html_path, "--variables", variables_path]
    process = run_examine(directory, *options, TASK_MARKER_PATH=str(task_marker_path))
    assert parse_findings(process.stdout, directory) == expected_findings
    assert process.returncode == 1
    assert "runs the top-level code of each DAG file" in process.stdout
    assert "A parsed task produces `orders`" in process.stdout
    assert set(directory.rglob("*")) == original_paths
    assert not task_marker_path.exists()
    assert re.search(r"<svg[^>]*DAG producer[^>]*DAG reader", html_path.read_text())


def test_airflow_examples_have_no_false_positives(tmp_path):
    airflow_directory = Path(find_spec("airflow").origin).parent
    shutil.copytree(airflow_directory / "example_dags", tmp_path / "core")
    shutil.copytree(airflow_directory / "providers/standard/example_dags", tmp_path / "standard")
    process = run_examine(tmp_path, "--html", tmp_path / "page.html")
    findings = parse_findings(process.stdout, tmp_path)
    fault_findings = [
        (file, line, label) for file, line, label in findings if label.startswith("fault")
    ]
    # Two of the examples really use the same URI with different asset names.
    assert fault_findings == [("core/example_outlet_event_extra.py", 31, "fault asset-clash")]


def test_missing_provider_exits_zero(tmp_path):
    (tmp_path / "provider.py").write_text(dedent(DAG_FILES["provider.py"]))
    process = run_examine(tmp_path)
    assert "0 faults, 0 warnings, 1 not examined." in process.stdout
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        (["missing"], "is not a directory"),
        (["."], "contains no Python files"),
        ([".", "--html", "a.py"], "must end in .html"),
        ([".", "--html", "missing/a.html"], "missing does not exist"),
        ([".", "--variables", "missing.json"], "No such file"),
    ],
)
def test_invalid_arguments_exit_code(arguments, expected_error, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    process = run_examine(*arguments)
    assert process.returncode == 2
    assert expected_error in process.stderr
