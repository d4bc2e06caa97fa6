"""Every check fails its starter and the incorrect answers, and passes the correct answers."""

from collections import Counter

import pytest

from daglab.authoring.course_tests import (  # noqa: F401
    check_answer,
    test_correct_answer_passes,
    test_incorrect_answer_fails,
)
from daglab.authoring.proofs import Constant, Right, Wrong, load_proof_answers
from support import COURSE

ANSWERS = load_proof_answers(COURSE)


@pytest.mark.parametrize("lesson", COURSE.list_lessons(), ids=lambda lesson: f"l{lesson.number:02}")
def test_proof_coverage(lesson):
    answers = [answer for answer in ANSWERS if answer.exercise in lesson.exercises]
    assert {answer.exercise for answer in answers if type(answer) is Wrong} == set(lesson.exercises)
    type_and_exercise_pairs = {(type(answer), answer.exercise) for answer in answers}
    exercise_counts_by_answer_type = Counter(
        answer_type for answer_type, _ in type_and_exercise_pairs
    )
    assert exercise_counts_by_answer_type[Right] >= 2
    assert exercise_counts_by_answer_type[Constant] >= 2
    for answer in answers:
        assert answer.build_files(COURSE) != lesson.exercises[answer.exercise].solution


@pytest.mark.slow
def test_watcher_check_with_previous_watcher_running(check_answer):  # noqa: F811
    for _ in range(3):
        test_correct_answer_passes(Right("19.1", "solution"), check_answer)
