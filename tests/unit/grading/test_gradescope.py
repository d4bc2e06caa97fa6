"""The autograder zip and results.json. tests/install/test_gradescope.py runs the real scripts."""

import json
import stat
import subprocess
import zipfile

import pytest

from daglab.checking.check_result import CheckResult, Status
from daglab.course import Course
from daglab.grading.batch import GradingOptions
from daglab.grading.gradescope import grade_submission
from daglab.grading.runner import jobs
from support import COURSE
from support.classroom import (
    DAGLAB_COMMAND,
    make_lesson_90_notebook,
    make_stub_notebook,
    write_files,
)


def run_gradescope_command(course, *args, lessons="90"):
    command = [*DAGLAB_COMMAND, "gradescope", "--lessons", lessons, *args]
    return subprocess.run(command, cwd=course.root, capture_output=True, text=True)


def read_results(root):
    return json.loads((root / "results" / "results.json").read_bytes())


def run_autograder(root, autograder_zip, files):
    """Grade the submission `files` in `root`, and return the content of results.json."""
    with zipfile.ZipFile(autograder_zip) as archive:
        archive.extractall(root / "source")
    write_files(root / "submission", files).mkdir(exist_ok=True)
    grade_submission(Course(root / "source/daglab"), root, GradingOptions(sandbox=False))
    return read_results(root)


@pytest.fixture(scope="module")
def autograder_zip(sample_course, tmp_path_factory):
    rubric = b'[points]\n"90.1" = 6\n[[override]]\nstudent = "ada"\nexercise = "90.1"\npoints = 1'
    root = write_files(tmp_path_factory.mktemp("autograder"), {"marking.toml": rubric})
    process = run_gradescope_command(
        sample_course, "--out", root / "a.zip", "--points", root / "marking.toml"
    )
    assert "points to 6." in process.stdout, process.stderr
    assert "written answers: 90.2." in process.stdout
    return root / "a.zip"


def test_autograder_zip_contents(autograder_zip):
    with zipfile.ZipFile(autograder_zip) as archive:
        for script in ("setup.sh", "run_autograder"):
            assert (archive.getinfo(script).external_attr >> 16) & stat.S_IXUSR
        content = b"".join(map(archive.read, archive.namelist()))
    assert b"def check_no_refunds" in content
    assert b"max(refunds" not in content
    assert b'student = "ada"' not in content


def test_existing_zip_is_not_overwritten(autograder_zip, sample_course):
    process = run_gradescope_command(sample_course, "--out", autograder_zip)
    assert process.returncode == 1
    assert "exists" in process.stderr


@pytest.mark.parametrize(
    ("files", "score", "expected_text"),
    [
        ({"any name.ipynb": make_lesson_90_notebook("passed", "Because.")}, 6, "Because."),
        ({"work/a.ipynb": make_lesson_90_notebook("partly passed")}, 4, "a usual day: passed"),
        ({"a.ipynb": make_lesson_90_notebook("ungraded")}, 0, "Not graded: 90.1."),
    ],
    ids=["passed", "partly-passed", "ungraded"],
)
def test_score_and_feedback(harness, autograder_zip, files, score, expected_text):
    results = run_autograder(harness.root, autograder_zip, files)
    checked_test, _ = results["tests"]
    assert results["score"] == checked_test["score"] == score
    assert checked_test["visibility"] == "after_due_date"
    assert expected_text in str(results)
    assert "autograder stopped" not in str(results)


@pytest.mark.parametrize(
    ("files", "expected_text"),
    [
        ({"a.ipynb": make_lesson_90_notebook()[:30]}, "Cannot read `a.ipynb`"),
        ({"a.ipynb": b""}, "Cannot read `a.ipynb`"),
        ({"a.pdf": b"%PDF"}, "not a notebook"),
        ({}, "no files"),
    ],
    ids=["truncated", "empty", "pdf", "no-files"],
)
def test_unreadable_submission(harness, autograder_zip, files, expected_text):
    results = run_autograder(harness.root, autograder_zip, files)
    assert (results["score"], results["tests"]) == (0, [])
    assert expected_text in results["output"]
    assert "No exercise was graded" in results["output"]


def test_results_are_written_after_each_exercise(harness, monkeypatch):
    zip_path = harness.root / "lesson0.zip"
    assert run_gradescope_command(COURSE, "--out", zip_path, lessons="0").returncode == 0
    scores = []

    def pass_first_exercise_then_stop(job, on_exercise_result):
        scores.append(read_results(harness.root)["score"])
        on_exercise_result("0.1", CheckResult(Status.PASSED))
        scores.append(read_results(harness.root)["score"])
        raise KeyboardInterrupt

    monkeypatch.setattr(jobs, "run_job", pass_first_exercise_then_stop)
    with pytest.raises(KeyboardInterrupt):
        run_autograder(
            harness.root, zip_path, {"a.ipynb": make_stub_notebook(0, "passed", "passed")}
        )
    results = read_results(harness.root)
    assert scores == [0, 1]
    assert [test["score"] for test in results["tests"]] == [1, 0]
    assert "Not graded: 0.2." in results["output"]
