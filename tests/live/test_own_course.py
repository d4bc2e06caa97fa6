"""An instructor's course directory, from `daglab new` to grades."""

import json
import os
import shutil
import subprocess

import pytest

from daglab.course import Course
from support import ROOT
from support.classroom import (
    DAGLAB_COMMAND,
    get_solution_files,
    make_code_cell,
    read_grades,
    write_files,
)

pytestmark = pytest.mark.slow

ADDED_CHECKS = """
from daglab.checking import Lesson

lesson = Lesson(0)


@lesson.exercise(3, "Seven")
def check_seven(lab):
    lab.returned(lab.run("seven"), "seven", "one", 7)
"""
ADDED_HIDDEN_CHECKS = """
from daglab.checking import Hidden

hidden = Hidden()


@hidden.check(1)
def check_audit_task(lab):
    lab.task("basket_total", "audit")
"""
ADDED_ANSWER = """%%dag ex_0_3.py
from airflow.sdk import DAG, task
with DAG("seven"):
    # BEGIN SOLUTION
    task(lambda: 7, task_id="one")()
    # END SOLUTION"""


def run_daglab(directory, *arguments, expected_exit_code=0):
    process = subprocess.run(
        [*DAGLAB_COMMAND, *arguments],
        cwd=directory,
        env=os.environ | {"DAGLAB_SCRATCH": ""},
        capture_output=True,
        text=True,
    )
    assert process.returncode == expected_exit_code, process.stdout + process.stderr
    return process.stdout


def write_submission(path, course_root, extra_sources=()):
    """Write a notebook whose answer to 90.1 fails the hidden check, and which answers 90.2."""
    solution = Course(course_root).get_exercise("90.1").solution["ex_90_1.py"]
    sources = [*extra_sources, f"%%dag ex_90_1.py\n{solution.replace(', default=0', '')}"]
    cells = [make_code_cell(source) for source in sources]
    cells.append({"cell_type": "markdown", "source": "**Your answer to 90.2** Parsing repeats."})
    path.write_text(json.dumps({"cells": cells}))


def test_new_course_with_additions(tmp_path, bubblewrap):
    course_root = tmp_path / "my course"
    run_daglab(tmp_path, "new", course_root)
    test_output = run_daglab(course_root, "test", "-q", "-k", "l90")
    assert "7 passed" in test_output
    assert "not stored by this version" not in test_output

    cell = make_code_cell(ADDED_ANSWER) | {"id": "1f0c9a2e", "metadata": {"tags": ["answer"]}}
    notebook = {"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 5}
    files = {
        "course/00_mine/checks.py": ADDED_CHECKS,
        "course/00_mine/hidden.py": ADDED_HIDDEN_CHECKS,
        "solutions/00_start_here.ipynb": json.dumps(notebook),
    }
    write_files(course_root, {name: text.encode() for name, text in files.items()})
    run_daglab(course_root, "build")
    run_daglab(course_root, "handout", "--lessons", "0,90", "--out", "week")
    exercises = Course(course_root / "week").get_lesson(0).exercises
    assert list(exercises) == ["0.1", "0.2", "0.3"]
    assert not any(exercise.hidden_checks for exercise in exercises.values())

    solution_files = get_solution_files("0.1", "0.2")
    sources = [f"%%dag {name}\n{text}" for name, text in solution_files.items()]
    write_submission(tmp_path / "ada.ipynb", course_root, [ADDED_ANSWER, *sources])
    run_daglab(course_root, "grade", tmp_path / "ada.ipynb", expected_exit_code=3)
    grade_row = read_grades(course_root / "results")["ada"]
    scores = [grade_row[item_id] for item_id in ("0.1", "0.2", "0.3", "90.1", "90.2")]
    assert scores == ["0", "1", "1", "2", ""]
    assert "a day with no refunds" in (course_root / "results/feedback/ada.html").read_text()


def test_course_created_by_0_3_0(tmp_path, bubblewrap):
    course_root = shutil.copytree(ROOT / "tests/course_directories/0.3.0", tmp_path / "course")
    original_contents = {
        path: path.read_bytes() for path in course_root.rglob("*") if path.is_file()
    }
    run_daglab(course_root, "build")
    assert "7 passed" in run_daglab(course_root, "test", "-q", "-k", "l90")
    run_daglab(course_root, "handout", "--lessons", "0,90", "--out", "week")
    assert list(Course(course_root / "week").get_lesson(90).exercises) == ["90.1"]
    write_submission(tmp_path / "ada.ipynb", course_root)
    run_daglab(
        course_root, "grade", tmp_path / "ada.ipynb", "--lessons", "90", expected_exit_code=3
    )
    grade_row = read_grades(course_root / "results")["ada"]
    assert (grade_row["90.1"], grade_row["90.2"]) == ("2", "")
    assert {path: path.read_bytes() for path in original_contents} == original_contents
