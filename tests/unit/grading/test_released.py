"""Data that an earlier release stored is read without loss.

Each directory of tests/released was written by that release. It has a results directory, the id
and file name of each answer cell, and (from 0.2.0) a learner's progress. 0.3.0/resubmissions has
the cases in which the rules of 0.3.0 and the current rules give different scores.
"""

import json
import shutil
from pathlib import Path

import pytest

from daglab.checking.progress import Progress
from daglab.grading.assignment import Assignment
from daglab.grading.results.class_grades import load_class_grades
from daglab.grading.results.course_identity import CourseMismatchError
from daglab.grading.results.outputs import write_outputs
from daglab.grading.submissions.answers import Cell, read_answers
from daglab.workspace import Workspace
from support import COURSE
from support.classroom import make_stub_notebook, read_grades

RELEASED = Path(__file__).parents[2] / "released"
RESUBMISSIONS = RELEASED / "0.3.0" / "resubmissions"
RESUBMISSION_SCORES = {"studenta": "1", "studentb": "1.6", "studentc": "0", "studentd": "1"}
BOTH_PASSED = make_stub_notebook(0, "passed", "passed")
TRUNCATED_NOTEBOOK = BOTH_PASSED[:20]
each_release = pytest.mark.parametrize(
    "release", sorted(RELEASED.glob("[0-9]*")), ids=lambda path: path.name
)
each_results_directory = pytest.mark.parametrize(
    "stored_directory",
    [*sorted(RELEASED.glob("*/results")), RESUBMISSIONS],
    ids=lambda path: f"{path.parent.name}-{path.name}",
)


def read_score_columns(output_directory):
    """Return the rows of grades.csv without the `note` column, whose wording can change."""
    return {
        name: {column: value for column, value in row.items() if column != "note"}
        for name, row in read_grades(output_directory).items()
    }


def write_grading_notebook(harness, slug, **parameters):
    """Write notebooks/`slug`.ipynb with the papermill `parameters` of an executed notebook."""
    notebook = {"cells": [], "metadata": {"papermill": {"parameters": parameters}}}
    harness.write_file(f"out/notebooks/{slug}.ipynb", json.dumps(notebook))


@each_release
@pytest.mark.parametrize("identifier", ["file name", "cell id"])
def test_answer_cells_are_found(release, identifier):
    answer_cells = [
        line.split() for line in (release / "answer_cells.txt").read_text().splitlines()
    ]
    if identifier == "file name":
        cells = tuple(Cell("", f"%%dag {file_name}\nanswer = 1") for _, file_name in answer_cells)
    else:
        cells = tuple(Cell(cell_id, "answer = 1") for cell_id, _ in answer_cells)
    answers = read_answers(cells, Assignment(COURSE).exercises)
    found_names = {file_name for answer in answers.values() for file_name in answer.files}
    assert found_names == {file_name for _, file_name in answer_cells}


@each_results_directory
def test_migration_keeps_scores(stored_directory, harness):
    expected_rows = read_score_columns(shutil.copytree(stored_directory, harness.output_directory))
    for _ in range(2):  # the first call migrates the index, and the second call reads it
        harness.grade()
        assert read_score_columns(harness.output_directory) == expected_rows
        assert harness.jobs == []
        assert harness.is_complete
        assert "decreased" not in harness.stdout


@each_results_directory
def test_outputs_without_migrating_index(stored_directory, harness):
    expected_rows = read_score_columns(shutil.copytree(stored_directory, harness.output_directory))
    write_outputs(load_class_grades(COURSE, harness.output_directory))
    assert read_score_columns(harness.output_directory) == expected_rows
    index_path = harness.output_directory / "assignment.json"
    assert index_path.read_bytes() == (stored_directory / "assignment.json").read_bytes()


@each_release
def test_new_student_keeps_other_scores(release, harness):
    expected_rows = read_score_columns(
        shutil.copytree(release / "results", harness.output_directory)
    )
    harness.grade({"studentc_103_9003_00.ipynb": make_stub_notebook(0, "passed")})
    rows = read_score_columns(harness.output_directory)
    assert rows.pop("studentc")["score"] == "1"
    assert rows == expected_rows
    assert harness.checked_exercise_ids == ["0.1"]
    assert "is not right" in harness.read_output("feedback/studentb-102.html")


def test_format_2_same_download_keeps_scores(harness):
    shutil.copytree(RESUBMISSIONS, harness.output_directory)
    download = {
        "studenta_101_9001_a.ipynb": BOTH_PASSED,
        "studentb_LATE_102_9006_a.ipynb": BOTH_PASSED,
        "studentc_103_9003_a.ipynb": TRUNCATED_NOTEBOOK,
    }
    assert harness.grade(download, day=9) == RESUBMISSION_SCORES
    assert harness.jobs == []
    assert "could change them: studenta (101); studentb (102); studentc (103)." in harness.stdout
    assert "Results for 0.1, 0.2, 6.1 are from daglab 0.3.0" in harness.stdout


def test_format_2_regrade_applies_current_rules(harness):
    shutil.copytree(RESUBMISSIONS, harness.output_directory)
    expected_scores = {"studenta": "2", "studentb": "1.8", "studentc": "", "studentd": "1"}
    assert harness.grade(regrade=True) == expected_scores
    assert harness.grade() == expected_scores
    assert "--regrade" not in harness.stdout


def test_format_2_new_upload_applies_current_rules(harness):
    shutil.copytree(RESUBMISSIONS, harness.output_directory)
    scores = harness.grade({"studenta_101_9010_a.ipynb": make_stub_notebook(6, "passed")}, day=3)
    assert scores == RESUBMISSION_SCORES | {"studenta": "3"}


def test_format_2_private_course_is_recovered(harness, sample_course):
    shutil.copytree(RESUBMISSIONS, harness.output_directory)
    write_grading_notebook(harness, "studenta-101", course=str(sample_course.root))
    with pytest.raises(CourseMismatchError):
        harness.grade()
    harness.course = sample_course
    assert harness.grade() == RESUBMISSION_SCORES


def test_format_2_unknown_course_accepts_any_course(harness, sample_course):
    shutil.copytree(RESUBMISSIONS, harness.output_directory)
    harness.grade()
    harness.course = sample_course
    assert harness.grade() == RESUBMISSION_SCORES


def test_format_1_new_upload_replaces_attempted_answers(harness):
    shutil.copytree(RELEASED / "0.2.0" / "results", harness.output_directory)
    scores = harness.grade({"studenta_101_9009_00.ipynb": make_stub_notebook(0, "failed")})
    assert scores["studenta"] == "2"
    assert "studenta (101) decreased from 3 to 2" in harness.stdout


def test_format_1_same_answer_is_not_regraded(harness):
    shutil.copytree(RELEASED / "0.2.0" / "results", harness.output_directory)
    # The stored result of this answer is "passed", and the current check would fail it.
    files = {"ex_0_1.py": "mark = 'failed', 0\n"}
    write_grading_notebook(harness, "studenta-101", answers={"0.1": files})
    scores = harness.grade({"studenta_LATE_101_9001_00.ipynb": make_stub_notebook(0, "failed")})
    assert scores["studenta"] == "3"
    assert harness.jobs == []
    assert harness.grade(regrade=True)["studenta"] == "2"


@pytest.mark.parametrize(
    "progress_path", sorted(RELEASED.glob("*/progress.json")), ids=lambda path: path.parent.name
)
def test_released_progress_is_read_completely(tmp_path, progress_path):
    workspace = Workspace(tmp_path)
    workspace.progress_directory.mkdir(parents=True)
    shutil.copy(progress_path, workspace.progress_directory)
    assert Progress(workspace).read() == json.loads(progress_path.read_bytes())["items"]
