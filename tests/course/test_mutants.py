"""Each mutant of a solution fails its check, unless harmless.toml lists it as equivalent.

--all checks a seeded sample, and --trials checks every mutant.
"""

import random

import pytest

from daglab.authoring.course_tests import check_answer  # noqa: F401
from daglab.authoring.mutation import generate_mutants, read_equivalent_mutations
from daglab.checking.outcome import Outcome
from support import COURSE

SAMPLE_SIZE = 30
EXERCISES = [exercise for lesson in COURSE.list_lessons() for exercise in lesson.exercises.values()]
MUTANTS = [mutant for exercise in EXERCISES for mutant in generate_mutants(exercise)]
SAMPLED_MUTANTS = random.Random(0).sample(MUTANTS, SAMPLE_SIZE)


def build_mutant_param(mutant):
    lesson_number, exercise_number = mutant.exercise.split(".")
    test_id = f"l{lesson_number:0>2}_{exercise_number} {mutant.name}"
    marker = pytest.mark.slow if mutant in SAMPLED_MUTANTS else pytest.mark.trial
    return pytest.param(mutant, id=test_id, marks=marker)


@pytest.mark.parametrize("mutant", [build_mutant_param(mutant) for mutant in MUTANTS])
def test_mutant_fails_unless_equivalent(mutant, check_answer):  # noqa: F811
    exercise = COURSE.get_exercise(mutant.exercise)
    is_equivalent = mutant.name in read_equivalent_mutations(COURSE, exercise)
    result = check_answer(mutant)
    assert result.outcome is (Outcome.PASSED if is_equivalent else Outcome.NOT_YET), str(result)


def test_equivalent_mutations_exist():
    for exercise in EXERCISES:
        mutation_names = {mutant.name for mutant in MUTANTS if mutant.exercise == exercise.id}
        assert mutation_names, exercise.id
        assert read_equivalent_mutations(COURSE, exercise).keys() <= mutation_names
