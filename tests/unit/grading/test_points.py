"""Partial credit, written answers, comments and the late penalty."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from daglab.checking.check_result import CheckResult, Status
from daglab.checking.check_runner import combine_results
from daglab.checking.outcome import Outcome
from daglab.course.models import Lesson
from daglab.errors import DaglabError
from daglab.grading.runner import jobs
from support.classroom import (
    HTML_INJECTION,
    make_lesson_90_notebook,
    make_stub_notebook,
    read_grades,
)

OVERRIDE = '[[override]]\nstudent = "ada"\nexercise = "{}"\n{}\n'


def test_part_points_scale_with_max_points(private_harness):
    statuses = {"ada": "partly passed", "bo": "passed", "cy": "failed"}
    scores = private_harness.grade(
        {f"{name}.ipynb": make_lesson_90_notebook(status) for name, status in statuses.items()}
    )
    assert scores == {"ada": "2", "bo": "3", "cy": "0"}
    assert '"90.1" = 3' in private_harness.read_output("marking.toml")
    private_harness.write_file("out/marking.toml", '[points]\n"90.1" = 6')
    assert private_harness.grade()["ada"] == "4"
    assert private_harness.jobs == []
    page = private_harness.read_output("feedback/ada.html")
    assert all(text in page for text in (">partly passed<", "4 / 4", "0 / 2", "mark = &#39;partly"))
    assert "<script" not in page


@given(st.lists(st.dictionaries(st.sampled_from("abc"), st.booleans()), min_size=1, max_size=4))
def test_combined_part_results(part_outcomes_by_check):
    results = [
        CheckResult(
            Status.PASSED if all(part_outcomes.values()) else Status.FAILED,
            passed_parts=[name for name in part_outcomes if part_outcomes[name]],
            failed_parts={name: "wrong" for name in part_outcomes if not part_outcomes[name]},
        )
        for part_outcomes in part_outcomes_by_check
    ]
    outcomes_by_part = {
        name: {
            part_outcomes[name] for part_outcomes in part_outcomes_by_check if name in part_outcomes
        }
        for name in "abc"
    }
    combined_result = combine_results(results)
    assert set(combined_result.failed_parts) == {
        name for name in outcomes_by_part if False in outcomes_by_part[name]
    }
    assert (combined_result.outcome is Outcome.PASSED) == (not combined_result.failed_parts)
    if combined_result.failed_parts:
        assert set(combined_result.passed_parts) == {
            name for name in outcomes_by_part if outcomes_by_part[name] == {True}
        }


def test_invalid_points_and_duplicate_number():
    lesson = Lesson(90)
    for points in (0, -1, "2", float("nan")):
        with pytest.raises(DaglabError, match="must be a number above 0"):
            lesson.exercise(1, "One", parts={"a": points})
    lesson.exercise(1, "One")(lambda _lab: None)
    with pytest.raises(DaglabError, match="defined twice"):
        lesson.written(1, "One again")


def test_unmarked_written_answer_is_blank(private_harness):
    assert private_harness.grade(
        {"ada.ipynb": make_lesson_90_notebook(written=HTML_INJECTION)}
    ) == {"ada": ""}
    assert not private_harness.is_complete
    assert private_harness.checked_exercise_ids == ["90.1"]
    assert "Written answers to be marked: 1" in private_harness.stdout
    private_harness.write_file(
        "out/marking.toml", OVERRIDE.format("90.2", 'points = 1.5\ncomment = "Close."')
    )
    assert private_harness.grade() == {"ada": "4.5"}
    assert private_harness.is_complete
    page = private_harness.read_output("feedback/ada.html")
    assert "Close." in page
    assert "<script" not in page


@pytest.mark.parametrize(
    ("cell_fields", "status"),
    [
        ({}, "not attempted"),
        ({"source": ""}, "not attempted"),
        ({"source": "Mine."}, "to be marked"),
        ({"source": "Mine.", "cell_type": "code"}, "to be marked"),
        ({"source": "**Your answer to 90.2**\r\n\r\nMine.", "id": "lost"}, "to be marked"),
    ],
)
def test_written_cell_found_by_id_or_heading(private_harness, cell_fields, status):
    notebook = json.loads(private_harness.course.get_notebook_path(90).read_bytes())
    assert "parses it" not in str(notebook)
    notebook["cells"][-1] |= cell_fields
    private_harness.grade({"ada.ipynb": json.dumps(notebook).encode()})
    private_harness.grade()  # reads the stored copy of the upload
    page = private_harness.read_output("feedback/ada.html").partition("90.2")[2]
    assert f">{status}<" in page
    assert (">Mine.<" in page) == (status == "to be marked")


def test_comment_keeps_points(harness):
    harness.grade({"ada.ipynb": make_stub_notebook(0, "passed", "failed")})
    harness.write_file("out/marking.toml", OVERRIDE.format("0.2", 'comment = "See lesson 1."'))
    assert harness.grade() == {"ada": "1"}
    assert all(
        text in harness.read_output("feedback/ada.html") for text in ("See lesson 1.", ">failed<")
    )


def test_late_penalty_applies_to_late_answers(harness):
    gradebook = "Student,ID,Lab (7)\nAda,101,\n"
    files = {
        "ada_101_9001_a.ipynb": make_stub_notebook(0, "passed", "passed"),
        "ada_LATE_101_9002_b.ipynb": make_stub_notebook(6, *["passed"] * 5),
        "bo_102_9003_a.ipynb": make_stub_notebook(6, *["passed"] * 5),
    }
    assert harness.grade(files, gradebook=gradebook, lessons="0,6") == {"Ada": "7", "bo": "5"}
    harness.write_file(
        "out/marking.toml",
        harness.read_output("marking.toml").replace("percent = 0", "percent = 20"),
    )
    assert harness.grade() == {"Ada": "6", "bo": "5"}
    assert "decreased from 7 to 6.\n  6.1: the late penalty deducts 0.2." in harness.stdout
    assert "Ada,101,6" in harness.read_output("gradebook-filled.csv")
    assert "The late penalty is 1." in read_grades(harness.output_directory)["Ada"]["note"]
    assert "late penalty: 1." in harness.read_output("feedback/ada-101.html")
    harness.grade({"Cy_3_assignsubmission_file/a.ipynb": make_stub_notebook(0, "passed")})
    assert "decreased" not in harness.stdout
    assert "Only Canvas says which uploads are late" in harness.stdout


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("late_penalty_percent = 120", "less than or equal to 100"),
        ('late_penalty_percent = "20%"', "late_penalty_percent: Input should be a valid number"),
        ("[points]\nlate_penalty_percent = 20", "Move it above"),
        (OVERRIDE.format("0.1", 'reason = "Nearly."'), "requires `points`"),
    ],
)
def test_invalid_rubric_setting(harness, text, expected_message):
    harness.write_file("out/marking.toml", text)
    with pytest.raises(DaglabError, match=expected_message):
        harness.grade({"ada.ipynb": make_stub_notebook(0, "passed")})


def test_parallel_timeout_is_retried_alone(harness, monkeypatch):
    def run_job_passing_retry(job):
        job_result = harness.run_job(job)
        if len(job.answers) == 1 and "0.1" in job.answers:
            job_result.results["0.1"] = CheckResult(Status.PASSED)
        return job_result

    monkeypatch.setattr(jobs, "run_job", run_job_passing_retry)
    statuses = {"ada": ("timed out", "failed"), "bo": ("failed", "timed out")}
    scores = harness.grade(
        {
            f"{name}.ipynb": make_stub_notebook(0, *status_pair)
            for name, status_pair in statuses.items()
        },
        jobs=2,
    )
    assert scores == {"ada": "1", "bo": "0"}
    assert [list(job.answers) for job in harness.jobs[2:]] == [["0.1"], ["0.2"]]
    assert "0.2 timed out" in read_grades(harness.output_directory)["bo"]["note"]
