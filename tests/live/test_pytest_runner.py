"""`daglab.pytest`. Lesson 13 also runs it on a DAG, with `dag.test()` and the bucket."""

import pytest

import daglab

TESTS_WITH_EVERY_OUTCOME = """
from pathlib import Path

import pytest
import sample_helper

@pytest.fixture
def broken_fixture():
    raise OSError("no disk")

def test_isolation():
    assert [path.name for path in Path("dags").rglob("*.py")] == ["sample_helper.py"]

def test_failure():
    assert [sample_helper.VALUE] == [3]

def test_setup_error(broken_fixture): ...

def test_skip():
    pytest.skip("not supported")
"""


@pytest.fixture
def run_test_source(dag_directory, read_output):
    """A function that runs `daglab.pytest` on a test file's source and returns the output."""

    def run_source(source, **options):
        dag_directory.write_file("test_sample.py", source)
        daglab.pytest("test_sample.py", **options)
        return read_output()

    dag_directory.write_file("sample_helper.py", "VALUE = 2\n")
    yield run_source
    for file_name in ("test_sample.py", "sample_helper.py"):
        dag_directory.remove_file(file_name)


def test_outcomes_and_reasons(run_test_source, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")  # as in a kernel
    assert run_test_source(TESTS_WITH_EVERY_OUTCOME).splitlines() == [
        "test_sample.py: 1 error, 1 failed, 1 passed, 1 skipped",
        "test | outcome",
        "test_isolation | passed",
        "test_failure | failed",
        "  reason: assert [2] == [3]",
        "test_setup_error | error",
        "  reason: OSError: no disk",
        "test_skip | skipped",
        "  reason: not supported",
    ]


@pytest.mark.parametrize(
    ("source", "expected_message"),
    [
        ("def check(): ...", "has no tests"),
        ("import no_such_module", "No module named 'no_such_module'"),
        ("def test_x(:", "SyntaxError"),
        ("import os\ndef test_x(): os._exit(7)", "exited with code 7"),
    ],
)
def test_unusable_test_file(source, expected_message, run_test_source):
    assert expected_message in run_test_source(source)


def test_timeout(run_test_source):
    source = "import threading\ndef test_x(): threading.Event().wait()"
    assert "timed out after 1 s" in run_test_source(source, timeout=1)


@pytest.mark.parametrize(
    ("file_name", "expected_message"),
    [
        ("test_missing.py", "dags/test_missing.py does not exist"),
        ("../x.py", "../x.py"),
        (3, "must be a string"),
    ],
)
def test_invalid_file_name(file_name, expected_message, read_output):
    daglab.pytest(file_name)
    assert expected_message in read_output()
