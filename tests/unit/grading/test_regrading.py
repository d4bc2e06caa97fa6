"""When stored results are reused or regraded, and which course a results directory accepts."""

import shutil
from dataclasses import replace
from unittest.mock import Mock

import pytest

from daglab.course import Course
from daglab.errors import DaglabError
from daglab.grading.results.course_identity import CourseMismatchError
from daglab.grading.runner import jobs
from daglab.grading.runner.limits import Limits
from support import COURSE, ROOT
from support.classroom import (
    get_solution_files,
    make_lesson_90_notebook,
    make_lesson_notebook,
    make_stub_notebook,
    read_grades,
)

BOTH_PASSED = make_stub_notebook(0, "passed", "passed")
ONE_PASSED = make_stub_notebook(0, "passed", "failed")
HIDDEN_CHECK = """\
from daglab.checking import Hidden

hidden = Hidden()

@hidden.check(2)
def check_more(lab):
    return {}
"""


@pytest.fixture
def private_root(harness, sample_course):
    """An editable copy of `sample_course`, which `harness` uses."""
    root = shutil.copytree(sample_course.root, harness.root / "private")
    harness.course = Course(root)
    return root


@pytest.fixture
def clone_root(harness):
    """An editable clone of daglab with lesson 0, which `harness` uses."""
    root = harness.root / "clone"
    (root / "src" / "daglab").mkdir(parents=True)
    for relative_path in ("course/shared", "course/00_start_here"):
        shutil.copytree(ROOT / relative_path, root / relative_path)
    (root / "notebooks").mkdir()
    for relative_path in ("course/course.toml", "notebooks/00_start_here.ipynb"):
        shutil.copy(ROOT / relative_path, root / relative_path)
    harness.course = Course(root)
    return root


def append_text(harness, path, text):
    """Append `text` to the course file `path`, and reload the course of `harness`."""
    path.parent.mkdir(exist_ok=True)
    with path.open("a") as file:
        file.write(text)
    harness.course = Course(harness.course.root)


def test_options_that_regrade(harness):
    harness.grade(
        {"ada.ipynb": ONE_PASSED, "bo.ipynb": make_stub_notebook(0, "timed out", "ungraded")}
    )
    seeds = {row["seed"] for row in read_grades(harness.output_directory).values()}
    assert harness.scores == {"ada": "1", "bo": ""}
    assert not harness.is_complete
    assert len(seeds) == 2
    harness.grade({"bo.ipynb": make_stub_notebook(0, "timed out", "passed")}, day=2)
    assert harness.checked_exercise_ids == ["0.2"]
    assert harness.is_complete
    for options, expected_ids in [
        ({}, []),
        ({"limits": Limits(seconds=999)}, ["0.1"]),
        ({"regrade": True}, ["0.1", "0.1", "0.2", "0.2"]),
        ({"seed": 7}, ["0.1", "0.1", "0.2", "0.2"]),
        ({"seed": 7}, []),
    ]:
        harness.grade(**options)
        assert harness.checked_exercise_ids == expected_ids


def test_failed_regrade_keeps_result(harness, monkeypatch):
    harness.grade({"ada.ipynb": BOTH_PASSED})
    monkeypatch.setattr(jobs, "run_job", Mock(side_effect=ZeroDivisionError))
    assert harness.grade({"bo.ipynb": BOTH_PASSED}, regrade=True) == {"ada": "2", "bo": ""}
    rows = read_grades(harness.output_directory)
    assert "from an earlier run" in rows["ada"]["note"]
    assert "ZeroDivisionError" in rows["bo"]["note"]


def test_check_version_mismatch_is_ungraded():
    answers = {"0.1": get_solution_files("0.1")}
    job = jobs.Job(str(ROOT), answers, {"0.1": "another version"}, 1, Limits(), True)
    assert jobs.run_job(job).results["0.1"].status == "ungraded"


def test_shipped_check_change_is_reported(harness, clone_root):
    harness.grade({"ada.ipynb": ONE_PASSED})
    assert "--regrade" not in harness.stdout
    append_text(harness, clone_root / "course/shared/lake.py", "\nADDED = 1\n")
    assert harness.grade() == {"ada": "1"}
    assert harness.jobs == []
    assert harness.is_complete
    assert "has changed for 0.1, 0.2." in harness.stdout
    harness.grade(regrade=True)
    assert harness.checked_exercise_ids == ["0.1", "0.2"]
    assert "--regrade" not in harness.stdout


def test_shipped_starter_change(harness):
    harness.grade({"ada.ipynb": BOTH_PASSED})
    harness.grade({"ada.ipynb": make_lesson_notebook(0)}, day=2)
    harness.course = Course(ROOT)
    harness.course.get_exercise("0.1").starter = {"ex_0_1.py": "reworded = True\n"}
    assert harness.grade() == {"ada": "2"}
    assert harness.jobs == []


def test_added_shipped_exercise(harness):
    harness.grade({"ada.ipynb": BOTH_PASSED})
    harness.course = Course(ROOT)
    lesson = harness.course.get_lesson(0)
    starter = {"ex_0_3.py": "pass\n"}
    lesson.add_item(replace(lesson.exercises["0.2"], id="0.3", starter=starter))
    harness.grade()
    assert read_grades(harness.output_directory)["ada"]["max_score"] == "2"
    assert "are not graded: 0.3." in harness.stdout
    harness.grade(regrade=True)
    assert read_grades(harness.output_directory)["ada"]["max_score"] == "3"


def test_custom_check_change_regrades(harness, private_root):
    harness.grade({"ada.ipynb": BOTH_PASSED})
    hidden_path = private_root / "course/00_start_here/hidden.py"
    append_text(harness, hidden_path, HIDDEN_CHECK.format(1))
    harness.grade()
    assert harness.checked_exercise_ids == ["0.2"]
    append_text(harness, hidden_path, "# A comment.\n")
    harness.grade()
    assert harness.checked_exercise_ids == []


def test_custom_check_change_regrades_migrated_results(harness, private_root):
    shutil.copytree(ROOT / "tests/released/0.3.0/results", harness.output_directory)
    hidden_path = private_root / "course/00_start_here/hidden.py"
    append_text(harness, hidden_path, HIDDEN_CHECK.format(1))
    harness.grade()
    assert harness.checked_exercise_ids == []
    append_text(harness, hidden_path, "    print(lab)\n")
    harness.grade()
    assert harness.checked_exercise_ids == ["0.2"]


@pytest.mark.parametrize("notebook", [BOTH_PASSED, make_lesson_90_notebook()], ids=["0", "90"])
def test_private_results_refuse_shipped_course(private_harness, notebook):
    private_harness.grade({"ada.ipynb": notebook})
    index_text = private_harness.read_output("assignment.json")
    private_harness.course = COURSE
    with pytest.raises(CourseMismatchError):
        private_harness.grade(regrade=True)
    assert private_harness.read_output("assignment.json") == index_text


def test_shipped_results_refuse_private_course(harness, sample_course):
    harness.grade({"ada.ipynb": BOTH_PASSED})
    harness.course = sample_course
    with pytest.raises(CourseMismatchError):
        harness.grade()


def test_results_accept_another_clone(harness, clone_root):
    harness.grade({"ada.ipynb": BOTH_PASSED})
    harness.course = COURSE
    assert harness.grade() == {"ada": "2"}
    assert harness.jobs == []
    assert "--regrade" not in harness.stdout


def test_results_accept_moved_course(harness, private_root):
    harness.grade({"ada.ipynb": make_lesson_90_notebook()})
    harness.course = Course(private_root.rename(harness.root / "moved"))
    assert harness.grade() == {"ada": "3"}
    assert harness.jobs == []


def test_results_accept_only_unmodified_copy(harness, private_root):
    harness.grade({"ada.ipynb": make_lesson_90_notebook()})
    copy_root = shutil.copytree(private_root, harness.root / "copy")
    harness.course = Course(copy_root)
    assert harness.grade() == {"ada": "3"}
    assert harness.jobs == []
    (private_root / "course/90_refunds/hidden.py").unlink()
    harness.course = Course(private_root)
    with pytest.raises(CourseMismatchError):
        harness.grade()


@pytest.mark.parametrize("options", [{}, {"lessons": "90"}])
def test_unfinished_lesson_is_ignored(harness, private_root, options):
    shutil.copy(private_root / "notebooks/90_refunds.ipynb", private_root / "notebooks/91_a.ipynb")
    append_text(harness, private_root / "course/91_a/checks.py", "def unfinished(\n")
    assert harness.grade({"ada.ipynb": make_lesson_90_notebook()}, **options) == {"ada": "3"}
    assert harness.grade() == {"ada": "3"}


def test_attempted_lesson_that_fails_to_load(harness, private_root):
    notebook = (private_root / "notebooks/90_refunds.ipynb").read_bytes()
    append_text(harness, private_root / "course/90_refunds/checks.py", "def unfinished(\n")
    with pytest.raises(DaglabError, match="SyntaxError"):
        harness.grade({"ada.ipynb": notebook})
