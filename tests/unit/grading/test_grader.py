"""The retry policy of `Grader`, with a stub check server. tests/live uses the real server."""

import pytest

from daglab.checking.check_result import CheckResult, Status
from daglab.grading.runner import grader
from daglab.grading.runner.limits import Limits
from support import COURSE


@pytest.fixture
def checked_ids_by_stack(monkeypatch):
    """The exercise ids checked on each stack. The stub returns an answer's source as its status."""
    exercise_ids_by_stack = []

    class StubCheckServer:
        def __init__(self, *args):
            exercise_ids_by_stack.append([])

        def check_answer(self, exercise_id, files, seed):
            exercise_ids_by_stack[-1].append(exercise_id)
            return CheckResult(files["answer.py"])

        def close(self):
            pass

    monkeypatch.setattr(grader, "CheckServerClient", StubCheckServer)
    return exercise_ids_by_stack


def grade_stub_answers(**statuses):
    answers = {exercise_id: {"answer.py": status} for exercise_id, status in statuses.items()}
    with grader.Grader(COURSE, 1, Limits()) as student_grader:
        return [
            (exercise_id, result.status)
            for exercise_id, result in student_grader.grade_answers(answers)
        ]


def test_timeout_is_retried_last_on_new_stack(checked_ids_by_stack):
    results = grade_stub_answers(a=Status.PASSED, b=Status.TIMED_OUT, c=Status.FAILED)
    assert results == [("a", Status.PASSED), ("c", Status.FAILED), ("b", Status.TIMED_OUT)]
    assert checked_ids_by_stack == [["a", "b"], ["c"], ["b"]]


def test_timeout_on_new_stack_is_final(checked_ids_by_stack):
    assert grade_stub_answers(a=Status.TIMED_OUT) == [("a", Status.TIMED_OUT)]
    assert checked_ids_by_stack == [["a"]]


def test_ungraded_answer_is_retried_once(checked_ids_by_stack):
    assert grade_stub_answers(a=Status.UNGRADED) == [("a", Status.UNGRADED)]
    assert checked_ids_by_stack == [["a"], ["a"]]


CRASH = CheckResult(Status.UNGRADED, "Airflow is down.", stack_down=True)
PASS = CheckResult(Status.PASSED)


@pytest.mark.parametrize(
    ("server_results", "expected_status"),
    [
        pytest.param([CRASH, PASS, CRASH, PASS, CRASH], Status.FAILED, id="repeated crash"),
        pytest.param([CRASH, PASS, PASS], Status.PASSED, id="single crash"),
        pytest.param([CRASH, CRASH], Status.UNGRADED, id="smoke test crashes"),
    ],
)
def test_crash_confirmation(checked_ids_by_stack, monkeypatch, server_results, expected_status):
    remaining_results = list(server_results)
    monkeypatch.setattr(
        grader.CheckServerClient, "check_answer", lambda *arguments: remaining_results.pop(0)
    )
    assert grade_stub_answers(a=Status.PASSED) == [("a", expected_status)]
    assert remaining_results == []
