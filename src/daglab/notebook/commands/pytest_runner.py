"""`daglab.pytest`. Tests import Airflow, so they run in a subprocess with its own Airflow home."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from IPython.display import display

from daglab.analysis import sources
from daglab.errors import DaglabError
from daglab.file_io import write_atomic
from daglab.formatting import truncate_text
from daglab.notebook.commands import session
from daglab.notebook.commands.output import display_user_errors
from daglab.notebook.rendering.blocks import (
    Block,
    Code,
    DefinitionList,
    StateBadge,
    Table,
    Text,
    View,
)
from daglab.workspace import Workspace

DEFAULT_TIMEOUT_SECONDS = 180
MAX_OUTPUT_CHARACTERS = 1000  # of pytest's output, shown when it writes no report
_OUTCOME_BY_JUNIT_TAG = {"failure": "failed", "error": "error", "skipped": "skipped"}


class _TestResult(NamedTuple):
    name: str
    outcome: str  # "passed", "failed", "error" or "skipped"
    reason: str = ""


@display_user_errors
def pytest(test_file: str, *dag_files: str, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> None:
    """Run `test_file` from dags/ with pytest, in a temporary Airflow that has only `dag_files`.

    The modules that these files import, and all templates, are copied too. The tests use the
    real bucket. They are stopped after `timeout` seconds.
    """
    with tempfile.TemporaryDirectory(prefix="daglab-pytest-") as temp_directory:
        airflow_home = Path(temp_directory)
        _copy_files(test_file, dag_files, airflow_home)
        results = _run_pytest(test_file, airflow_home, timeout)
    display(_build_results_view(test_file, results))


def _copy_files(test_file: str, dag_files: tuple[str, ...], airflow_home: Path) -> None:
    """Copy `test_file` to `airflow_home`, and the other required files to its dags/ directory."""
    dag_directory = Workspace.find().dags
    ignore_filter = shutil.ignore_patterns("*.py", "*.zip", "backups")
    shutil.copytree(dag_directory, airflow_home / "dags", ignore=ignore_filter)
    for file_name in (test_file, *dag_files):
        if not isinstance(file_name, str):
            raise DaglabError(
                f'Each file name must be a string, such as "my_dag.py", but got {file_name!r}.'
            )
        session.get_dag_directory().resolve_path(file_name)  # raises for an invalid name
        sources_by_name = sources.read_file_with_helpers(dag_directory, file_name)
        if not sources_by_name:
            raise DaglabError(
                f"The file dags/{file_name} does not exist. Run its `%%dag {file_name}` cell first."
            )
        for relative_path, source in sources_by_name.items():
            target_directory = airflow_home if relative_path == test_file else airflow_home / "dags"
            write_atomic(target_directory / relative_path, source)


def _build_environment(airflow_home: Path) -> dict[str, str]:
    """Return the environment variables of the pytest subprocess."""
    from daglab.stack.settings import build_airflow_environment

    workspace = Workspace.find()
    airflow_environment = build_airflow_environment(
        Workspace(airflow_home, workspace.course), airflow_home
    )
    return {
        **{
            name: value
            for name, value in airflow_environment.items()
            if not name.startswith("PYTEST_")
        },
        "AIRFLOW_CONN_MINIO": json.dumps(workspace.load_endpoints().minio_connection_fields),
        "PYTHONPATH": str(airflow_home / "dags"),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PY_COLORS": "0",  # a kernel sets FORCE_COLOR, which puts escape codes in the report
    }


def _run_pytest(test_file: str, airflow_home: Path, timeout: float) -> list[_TestResult]:
    """Run pytest for at most `timeout` seconds, and return the results in its JUnit report."""
    from daglab.stack.binary_cache import ensure_database_template

    shutil.copyfile(ensure_database_template(), airflow_home / "airflow.db")
    # An empty pytest.ini stops pytest's search for settings in parent directories.
    (airflow_home / "pytest.ini").touch()
    report_path = airflow_home / "report.xml"
    options = ["-p", "daglab.import_blocklist", "--tb=short", f"--junitxml={report_path}"]
    try:
        process = subprocess.run(
            [sys.executable, "-P", "-m", "pytest", *options, test_file],
            cwd=airflow_home,
            env=_build_environment(airflow_home),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=timeout,
        )
    except subprocess.TimeoutExpired:
        raise DaglabError(
            f"The tests in {test_file} timed out after {timeout:g} s. `dag.test()` waits for every "
            "`retry_delay` and every sensor. Shorten those waits, or pass a larger `timeout`."
        ) from None
    if not report_path.exists():
        output = (process.stdout + process.stderr)[-MAX_OUTPUT_CHARACTERS:]
        raise DaglabError(
            f"pytest exited with code {process.returncode} before it wrote a report for "
            f"{test_file}. The last output of pytest was:\n{output}"
        )
    return [_parse_test_case(case) for case in ElementTree.parse(report_path).iter("testcase")]


def _parse_test_case(test_case: ElementTree.Element) -> _TestResult:
    """Convert a `testcase` element of a JUnit report."""
    name = test_case.get("name", "")
    for tag, outcome in _OUTCOME_BY_JUNIT_TAG.items():
        element = test_case.find(tag)
        if element is not None:
            # pytest prefixes an exception line with "E   ", and indents its details further.
            exception_lines = re.findall(r"^E   (\S.*)", element.text or "", re.MULTILINE)
            reason = exception_lines[-1] if exception_lines else element.get("message", "")
            return _TestResult(name, outcome, reason)
    return _TestResult(name, "passed")


def _build_results_view(test_file: str, results: list[_TestResult]) -> View:
    if not results:
        advice = Text(
            "pytest runs only functions whose names start with `test`. Add or rename a function."
        )
        return View(f"{test_file} has no tests", [advice], "warn")
    rows: list[list[Block]] = []
    for result in results:
        details = [("reason", Code(truncate_text(result.reason)))] if result.reason else []
        rows.append([Code(result.name), StateBadge(result.outcome), DefinitionList(details)])
    outcome_counts = Counter(result.outcome for result in results)
    if outcome_counts["failed"] or outcome_counts["error"]:
        severity = "bad"
    elif outcome_counts["skipped"]:
        severity = "warn"
    else:
        severity = "good"
    summary = ", ".join(f"{count} {outcome}" for outcome, count in sorted(outcome_counts.items()))
    return View(f"{test_file}: {summary}", [Table(["test", "outcome"], rows)], severity)
