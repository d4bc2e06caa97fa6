"""Answer selection for repeated, late and unreadable uploads, and the assignment's lessons."""

import itertools
import json

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from daglab.errors import DaglabError
from daglab.grading.assignment import Assignment
from daglab.grading.results.attempts import read_submission_answers
from daglab.grading.results.lesson_selection import AmbiguousLessonsError
from support import COURSE
from support.classroom import (
    make_lesson_90_notebook,
    make_lesson_notebook,
    make_stub_notebook,
    read_grades,
    write_files,
)

BOTH_PASSED = make_stub_notebook(0, "passed", "passed")
ONE_PASSED = make_stub_notebook(0, "passed", "failed")
LESSON_6_PASSED = make_stub_notebook(6, *["passed"] * 5)
TRUNCATED_NOTEBOOK = BOTH_PASSED[:9]
INVALID_JSON = b"{"
GRADEBOOK = "Student,ID,Lab (7)\nPoints Possible,,2\nAda,101,\nBo,102,\n"
OVERRIDE = '[[override]]\nstudent = "{}"\nexercise = "{}"\npoints = {}\n'


def test_later_lesson_is_added(harness):
    harness.grade({"ada.ipynb": LESSON_6_PASSED})
    assert harness.grade({"ada.ipynb": BOTH_PASSED}, day=2) == {"ada": "7"}
    assert "The maximum score increased from 5 to 7" in harness.stdout


def test_unedited_copy_keeps_answers(harness):
    harness.grade({"ada.ipynb": BOTH_PASSED})
    assert harness.grade({"ada.ipynb": make_lesson_notebook(0)}, day=2) == {"ada": "2"}


def test_fresh_copy_with_one_answer(harness):
    harness.grade({"ada.ipynb": ONE_PASSED})
    fresh_copy = make_lesson_notebook(0, {"ex_0_2.py": "mark = 'passed'\n"})
    assert harness.grade({"ada.ipynb": fresh_copy}, day=2) == {"ada": "2"}
    assert harness.checked_exercise_ids == ["0.2"]


def test_old_download_does_not_restore_answer(harness):
    harness.grade({"ada/a.ipynb": BOTH_PASSED, "bo/a.ipynb": BOTH_PASSED})
    second_download = {"ada/b.ipynb": ONE_PASSED, "bo/a.ipynb": BOTH_PASSED}
    assert harness.grade(second_download, day=2)["ada"] == "1"
    expected_text = (
        "ada decreased from 2 to 1.\n  0.2: `ada/b.ipynb` is now the graded upload: failed."
    )
    assert expected_text in harness.stdout
    for day in (1, 3):  # the same file, and then a copy with a newer time
        scores = harness.grade({"ada/a.ipynb": BOTH_PASSED, "bo/a.ipynb": BOTH_PASSED}, day=day)
        assert scores["ada"] == "1"
        assert "decreased" not in harness.stdout


def test_moodle_resubmission_of_earlier_content(harness):
    for day, notebook in enumerate([BOTH_PASSED, ONE_PASSED, BOTH_PASSED], 1):
        harness.grade({"Ada_1_assignsubmission_file/a.ipynb": notebook}, day=day)
    assert harness.scores == {"Ada": "2"}
    assert harness.jobs == []


UPLOAD_PATHS = [
    "ada_101_900{day}_a.ipynb",
    "bo_7_800{day}_a.ipynb",
    "bo_LATE_7_850{day}_a.ipynb",
    "cy.ipynb",
    "Dee_3_assignsubmission_file/a.ipynb",
    "Lab_ed_attempt_2026-10-0{day}-10-00-00_a.ipynb",
]
NOTEBOOKS = [
    BOTH_PASSED,
    ONE_PASSED,
    make_stub_notebook(0, "failed"),
    make_stub_notebook(0, None, "passed"),
    make_stub_notebook(6, "passed"),
    TRUNCATED_NOTEBOOK,
]
UPLOADS = st.tuples(st.sampled_from(UPLOAD_PATHS), st.integers(1, 3), st.sampled_from(NOTEBOOKS))
SLOW_EXAMPLES = settings(
    max_examples=10,
    phases=[Phase.generate],
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


@SLOW_EXAMPLES
@given(st.lists(UPLOADS, min_size=2, max_size=6), st.data())
def test_grades_are_independent_of_download_order(harness, uploads, data):
    files = {(path.format(day=day), day): notebook for path, day, notebook in uploads}
    directory_numbers = itertools.count(len(list(harness.root.iterdir())))

    def grade_in_random_batches():
        harness.output_directory = harness.root / f"out{next(directory_numbers)}"
        batches = []
        for (path, day), notebook in data.draw(st.permutations(list(files.items()))):
            if not batches or (batches[-1] / path).exists() or data.draw(st.booleans()):
                batches.append(harness.root / f"batch{next(directory_numbers)}")
            write_files(batches[-1], {path: notebook}, day)
        for batch in [*batches, data.draw(st.sampled_from(batches))]:
            harness.grade(batch, seed=1, lessons="0,6")
        return harness.read_output("grades.csv"), harness.read_output("class.html")

    assert grade_in_random_batches() == grade_in_random_batches()


STATUS_PAIRS = st.tuples(*[st.sampled_from(["passed", "failed", None])] * 2)


@settings(SLOW_EXAMPLES, max_examples=25)
@given(STATUS_PAIRS.filter(any), STATUS_PAIRS, st.sampled_from([0, 20, 100]))
def test_late_penalty_applies_only_to_newly_passed_exercises(
    harness, on_time_statuses, late_statuses, penalty_percent
):
    harness.output_directory = harness.root / f"out{len(list(harness.root.iterdir()))}"
    rubric_name = f"{harness.output_directory.name}/marking.toml"
    harness.write_file(rubric_name, f"late_penalty_percent = {penalty_percent}")
    download = {
        "ada_101_9001_a.ipynb": make_stub_notebook(0, *on_time_statuses),
        "ada_LATE_101_9002_a.ipynb": make_stub_notebook(0, *late_statuses, version=1),
    }
    fixed_count = sum(
        on_time_status != "passed" and late_status == "passed"
        for on_time_status, late_status in zip(on_time_statuses, late_statuses, strict=True)
    )
    expected_score = on_time_statuses.count("passed") + fixed_count * (1 - penalty_percent / 100)
    assert float(harness.grade(download)["ada"]) == pytest.approx(expected_score)
    assert harness.is_complete


def test_unchanged_late_answer_is_on_time(harness):
    harness.write_file("out/marking.toml", "late_penalty_percent = 20")
    harness.grade({"ada_101_9001_a.ipynb": ONE_PASSED})
    assert harness.grade({"ada_LATE_101_9002_a.ipynb": BOTH_PASSED}) == {"ada": "1.8"}
    assert harness.checked_exercise_ids == ["0.2"]
    assert read_grades(harness.output_directory)["ada"]["late"] == "late"


def test_interrupted_late_upload_keeps_on_time_score(harness):
    harness.grade({"ada_101_9001_a.ipynb": ONE_PASSED})
    harness.should_interrupt = True
    with pytest.raises(KeyboardInterrupt):
        harness.grade({"ada_LATE_101_9002_a.ipynb": BOTH_PASSED})
    assert harness.scores == {"ada": "1"}
    assert "Checks did not finish for 1 student" in harness.stdout


def test_late_written_answer_keeps_on_time_mark(private_harness):
    harness = private_harness
    harness.grade({"ada_101_9001_a.ipynb": make_lesson_90_notebook(written="First.")})
    [answer_scores] = json.loads(harness.read_output("reported.json")).values()
    override_toml = (
        OVERRIDE.format("ada", "90.2", 1) + f'answer = "{answer_scores["90.2"]["answer"]}"\n'
    )
    harness.write_file("out/marking.toml", f"late_penalty_percent = 20\n{override_toml}")
    whitespace_only_notebook = make_lesson_90_notebook(written=" First. ")
    assert harness.grade({"ada_LATE_101_9002_a.ipynb": whitespace_only_notebook}) == {"ada": "4"}
    assert harness.is_complete
    new_text_notebook = make_lesson_90_notebook(written="Second.")
    assert harness.grade({"ada_LATE_101_9003_a.ipynb": new_text_notebook}) == {"ada": "4"}
    assert not harness.is_complete
    assert "Written answers to be marked: 1" in harness.stdout


@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        ("a.ipynb", b""),
        ("a.ipynb", BOTH_PASSED[:30]),
        ("a.ipynb", b"<<<<<<< HEAD\n" + BOTH_PASSED),
        ("a.pdf", b"%PDF-1.7"),
        ("a.ipynb", b'{"cells": []}'),
    ],
    ids=["empty", "truncated", "conflict markers", "pdf", "no answer cell"],
)
def test_unreadable_upload_is_blank(harness, file_name, content):
    download = {"ada_101_9001_a.ipynb": BOTH_PASSED, f"bo_102_9002_{file_name}": content}
    assert harness.grade(download, gradebook=GRADEBOOK) == {"Ada": "2", "Bo": ""}
    assert not harness.is_complete
    assert "Bo,102,0" not in harness.read_output("gradebook-filled.csv")
    assert harness.grade({"bo_102_9003_a.ipynb": ONE_PASSED}, day=2) == {"Ada": "2", "Bo": "1"}
    assert harness.is_complete


def test_unreadable_upload_with_overrides(harness):
    harness.grade({"ada.ipynb": INVALID_JSON}, lessons="0")
    overrides = OVERRIDE.format("ada", "0.1", 0) + OVERRIDE.format("ada", "0.2", 1)
    harness.write_file("out/marking.toml", overrides)
    assert harness.grade() == {"ada": "1"}
    assert harness.is_complete


def test_unreadable_second_lesson_is_blank(harness):
    download = {"ada_101_9001_a.ipynb": INVALID_JSON, "ada_101_9002_b.ipynb": BOTH_PASSED}
    assert harness.grade(download, lessons="0,6", gradebook=GRADEBOOK) == {"Ada": ""}
    row = read_grades(harness.output_directory)["Ada"]
    assert (row["0.1"], row["6.1"]) == ("1", "")
    assert not harness.is_complete


@pytest.mark.parametrize(
    ("first_notebook", "second_name", "expected_score"),
    [
        (ONE_PASSED, "ada_101_9002_a.ipynb", "1"),
        (make_stub_notebook(0, "passed"), "ada_101_9002_a.ipynb", ""),
        (make_stub_notebook(0, "passed"), "ada_LATE_101_9002_a.ipynb", "1"),
    ],
    ids=["all answered", "one unanswered", "late"],
)
def test_unreadable_resubmission(harness, first_notebook, second_name, expected_score):
    harness.grade({"ada_101_9001_a.ipynb": first_notebook})
    assert harness.grade({second_name: INVALID_JSON}, day=2) == {"ada": expected_score}
    assert read_grades(harness.output_directory)["ada"]["0.1"] == "1"
    assert not harness.is_complete


def test_student_missing_from_gradebook(harness):
    harness.grade({"cy_103_9001_a.ipynb": BOTH_PASSED}, gradebook=GRADEBOOK)
    assert not harness.is_complete


def test_different_lessons_require_lessons_option(harness):
    download = {f"{name}_06.ipynb": LESSON_6_PASSED for name in ("ada", "bo", "cy")}
    download["cy_07.ipynb"] = make_stub_notebook(7, "passed")
    with pytest.raises(AmbiguousLessonsError, match="`--lessons 6`"):
        harness.grade(download)
    assert not (harness.output_directory / "assignment.json").exists()
    assert harness.grade(download, lessons="6") == {"ada": "5", "bo": "5", "cy": "5"}
    assert harness.grade(download) == {"ada": "5", "bo": "5", "cy": "5"}


def test_different_lessons_in_later_download(harness):
    harness.grade({"ada.ipynb": BOTH_PASSED, "bo.ipynb": make_lesson_notebook(6)})
    with pytest.raises(AmbiguousLessonsError):
        harness.grade({"cy.ipynb": LESSON_6_PASSED})
    assert harness.grade().keys() == {"ada", "bo"}
    assert read_grades(harness.output_directory)["ada"]["max_score"] == "2"


def test_results_directory_has_one_assignment(harness):
    harness.grade({"ada.ipynb": BOTH_PASSED}, lessons="0")
    assert harness.grade({"ada.ipynb": make_stub_notebook(6, "passed")}) == {"ada": "2"}
    with pytest.raises(DaglabError, match="has grades for --lessons 0"):
        harness.grade(lessons="6")
    assert harness.grade(lessons="0,6") == {"ada": "3"}


def test_reused_attachment_stays_on_time(harness):
    harness.grade({"ada_101_9001_a.ipynb": BOTH_PASSED})
    harness.write_file("out/marking.toml", "late_penalty_percent = 20")
    assert harness.grade({"ada_LATE_101_9001_a.ipynb": BOTH_PASSED}, day=2) == {"ada": "2"}


def test_unreadable_resubmission_after_zero_is_blank(harness):
    failed_notebook = make_stub_notebook(0, "failed", "failed")
    assert harness.grade({"ada_101_9001_a.ipynb": failed_notebook}, gradebook=GRADEBOOK) == {
        "Ada": "0"
    }
    assert harness.grade({"ada_101_9002_a.ipynb": INVALID_JSON}, day=2) == {"Ada": ""}
    assert "Ada,101,0" not in harness.read_output("gradebook-filled.csv")
    assert "can clear a grade" in harness.stdout


def test_unreadable_upload_with_same_time(harness):
    download = {
        "ada/ada_draft.ipynb": make_stub_notebook(0, "passed"),
        "ada/ada_final.ipynb": INVALID_JSON,
    }
    assert harness.grade(download | {"bo/00.ipynb": BOTH_PASSED}) == {"ada": "", "bo": "2"}


def test_other_lesson_does_not_replace_unreadable_upload(harness):
    harness.grade({"ada_101_9001_a.ipynb": make_stub_notebook(0, "passed")}, lessons="0,6")
    download = {
        "ada_101_9002_00_start_here-1.ipynb": INVALID_JSON,
        "ada_101_9003_b.ipynb": LESSON_6_PASSED,
    }
    assert harness.grade(download, day=2) == {"ada": ""}


def test_unreadable_upload_of_unassigned_lesson(harness):
    download = {
        "ada_101_9001_a.ipynb": make_stub_notebook(0, "passed"),
        "ada_101_9002_06_task_based_assets.ipynb": INVALID_JSON,
    }
    assert harness.grade(download) == {"ada": "1"}
    assert harness.is_complete


@pytest.mark.parametrize(
    ("file_name", "expected_score"),
    [("06_task_based_assets.html", ""), ("00_start_here.html", "2"), ("notes.pdf", "2")],
)
def test_lesson_in_other_file_type(harness, file_name, expected_score):
    download = {"ada_101_9001_a.ipynb": BOTH_PASSED, f"ada_101_9002_{file_name}": b"text"}
    assert harness.grade(download, lessons="0,6") == {"ada": expected_score}


@pytest.mark.parametrize("path", ["bo.pdf", "bo/answers.rar", "week1/Bo.py"])
def test_listed_student_with_other_file_type(harness, path):
    download = {"ada.ipynb": BOTH_PASSED, "ada.pdf": b"text", "README.md": b"text", path: b"text"}
    for _ in range(2):
        assert harness.grade(download, gradebook=GRADEBOOK) == {"Ada": "2", "Bo": ""}
        assert not harness.is_complete
    assert harness.grade({"bo.ipynb": ONE_PASSED}, day=2) == {"Ada": "2", "Bo": "1"}
    assert harness.is_complete


@pytest.mark.parametrize("path", ["ada.ipynb", "ada_7_assignsubmission_file/a.ipynb"])
def test_earlier_content_replaces_unreadable_upload(harness, path):
    notebook = make_stub_notebook(0, "passed")
    harness.grade({path: notebook})
    assert harness.grade({path: INVALID_JSON}, day=2) == {"ada": ""}
    assert harness.grade({path: notebook}, day=1) == {"ada": ""}
    assert harness.grade({path: notebook}, day=3) == {"ada": "1"}
    assert harness.is_complete


@pytest.mark.parametrize(
    ("index", "new_cells"),
    [
        (-2, [("task-90-2", "My answer.")]),
        (-2, [("task-90-2", "### Exercise 90.2: Where to read\n\nMy answer.")]),
        (None, [("new", "### Exercise 90.2: Where to read\nMy answer.")]),
        (None, [("what-to-hand-in", "## What to submit"), ("new", "My answer.")]),
    ],
    ids=["prompt replaced", "prompt edited", "heading copied", "after the submission note"],
)
def test_misplaced_written_answer_is_found(private_harness, index, new_cells):
    notebook = json.loads(private_harness.course.get_notebook_path(90).read_bytes())
    cells = [
        {"cell_type": "markdown", "id": cell_id, "source": text} for cell_id, text in new_cells
    ]
    if index is None:
        notebook["cells"] += cells
    else:
        (replacement_cell,) = cells
        notebook["cells"][index] = replacement_cell
    assert private_harness.grade({"ada.ipynb": json.dumps(notebook)}) == {"ada": ""}
    assert "My answer." in private_harness.read_output("feedback/ada.html")


def test_blackboard_resubmission_of_earlier_content(harness):
    notebooks = (BOTH_PASSED, ONE_PASSED, BOTH_PASSED)
    scores = []
    for day, notebook in enumerate(notebooks, 10):
        harness.grade({f"Lab_ada_attempt_2026-10-{day}-10-00-00_a.ipynb": notebook}, day=day)
        scores += harness.scores.values()
    assert scores == ["2", "1", "2"]


def test_papermill_submission_answers(tmp_path):
    write_files(tmp_path, {"ada.ipynb": ONE_PASSED})
    answers = read_submission_answers(str(tmp_path / "ada.ipynb"), Assignment(COURSE, [0]))
    assert list(answers) == ["0.1", "0.2"]
    assert "failed" in answers["0.2"]["ex_0_2.py"]


@pytest.mark.parametrize(
    ("files", "expected_error"),
    [
        ({"a.ipynb": ONE_PASSED, "b.ipynb": BOTH_PASSED}, "2 attempts at lesson 0"),
        ({"a.ipynb": LESSON_6_PASSED}, "no answer cell"),
        ({"a.ipynb": TRUNCATED_NOTEBOOK}, r"no answer cell.*a\.ipynb"),
    ],
)
def test_papermill_submission_is_refused(tmp_path, files, expected_error):
    write_files(tmp_path, files)
    with pytest.raises(DaglabError, match=expected_error):
        read_submission_answers(str(tmp_path), Assignment(COURSE, [0]))
