"""The tests that `daglab test` runs on any course. They include hidden checks, as grading does.

The test answers of an instructor's lessons always run. Those of the shipped lessons need --all.
"""

import secrets
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import nbformat
import pytest

from daglab.airflow_client.client import Client
from daglab.authoring.build import (
    build_learner_notebook,
    read_solution_notebook,
    serialize_notebook,
)
from daglab.authoring.nbval import RESULTS_ONLY_OPTION
from daglab.authoring.proofs import Answer, Right, Wrong, load_proof_answers
from daglab.authoring.stored_outputs import build_kernel_environment, has_current_outputs
from daglab.checking.check_result import CheckResult
from daglab.checking.check_runner import run_checks
from daglab.checking.outcome import Outcome
from daglab.course import Course
from daglab.workspace import Workspace

COURSE = Course.find(Path.cwd())
_PROOF_ANSWERS = load_proof_answers(COURSE)
_EXERCISES = [
    exercise for lesson in COURSE.list_lessons() for exercise in lesson.exercises.values()
]
_SOLUTIONS = [Right(exercise.id, "solution") for exercise in _EXERCISES]
_STARTERS = [
    Wrong(exercise.id, "starter", files=exercise.starter, says="") for exercise in _EXERCISES
]

AnswerChecker = Callable[[Answer], CheckResult]
parametrize_lessons = pytest.mark.parametrize(
    "lesson", COURSE.solution_paths, ids=lambda number: f"l{number:02}"
)


def _build_answer_param(answer: Answer) -> Any:
    exercise = COURSE.get_exercise(answer.exercise)
    is_shipped = all(
        directory.is_relative_to(COURSE.roots[0] / "course")
        for directory in COURSE.list_lesson_directories(exercise.lesson)
    )
    return pytest.param(
        answer,
        id=f"l{exercise.lesson:02}_{exercise.number} {answer.name}",
        marks=[pytest.mark.slow] if is_shipped else [],
    )


def _parametrize_answers(answers: Iterable[Answer]) -> pytest.MarkDecorator:
    return pytest.mark.parametrize("answer", list(map(_build_answer_param, answers)))


@pytest.fixture
def check_answer(workspace: Workspace, client: Client) -> AnswerChecker:
    """Return a function that runs all checks of an answer on a random seed, which it prints."""

    def run_answer_checks(answer: Answer) -> CheckResult:
        seed = secrets.randbits(32)
        print("seed", seed)
        exercise = COURSE.get_exercise(answer.exercise)
        files = answer.build_files(COURSE)
        return run_checks(exercise, files, workspace, client, seed, include_hidden=True)

    return run_answer_checks


def run_nbval_process(
    notebook: nbformat.NotebookNode, workspace: Workspace, *options: str
) -> subprocess.CompletedProcess[str]:
    """Run nbval with `options` on a copy of `notebook` in work/, where ../assets resolves."""
    workspace.delete_progress()
    with NamedTemporaryFile(suffix=".ipynb", dir=workspace.work) as file:
        Path(file.name).write_text(serialize_notebook(notebook), encoding="utf-8")
        command = [sys.executable, "-P", "-m", "daglab.authoring.nbval", "--color=no"]
        return subprocess.run(
            [*command, *options, file.name],
            cwd=workspace.work,
            env=build_kernel_environment(workspace),
            capture_output=True,
            text=True,
        )


@parametrize_lessons
def test_learner_notebook_is_current(lesson: int) -> None:
    """The file in notebooks/ equals what `daglab build` would write."""
    actual_json = COURSE.get_notebook_path(lesson).read_text(encoding="utf-8")
    expected_json = serialize_notebook(build_learner_notebook(COURSE, lesson))
    assert actual_json == expected_json, (
        f"The learner notebook of lesson {lesson} is out of date. Run `daglab build {lesson}`."
    )


@parametrize_lessons
def test_solution_matches_stored_outputs(lesson: int, workspace: Workspace) -> None:
    """Run nbval on the solution. For outputs of another daglab version, compare only results."""
    path = COURSE.solution_paths[lesson]
    options = []
    is_shipped = path.is_relative_to(COURSE.roots[0] / "solutions")
    if not is_shipped and not has_current_outputs(nbformat.read(path, as_version=4)):
        options.append(RESULTS_ONLY_OPTION)
        warnings.warn(
            f"The outputs in {path.name} were not stored by this version of daglab, so only the "
            f"result of each check is compared. To compare all outputs, first run "
            f"`daglab build --run {lesson}`.",
            stacklevel=1,
        )
    process = run_nbval_process(read_solution_notebook(COURSE, lesson), workspace, *options)
    assert process.returncode == 0, process.stdout + process.stderr


@_parametrize_answers(
    [*_STARTERS, *(answer for answer in _PROOF_ANSWERS if isinstance(answer, Wrong))]
)
def test_incorrect_answer_fails(answer: Wrong, check_answer: AnswerChecker) -> None:
    """The result is "not yet", and its text contains `answer.says`."""
    result = check_answer(answer)
    assert result.outcome is Outcome.NOT_YET, str(result)
    assert answer.says in str(result), str(result)


@_parametrize_answers(
    [*_SOLUTIONS, *(answer for answer in _PROOF_ANSWERS if isinstance(answer, Right))]
)
def test_correct_answer_passes(answer: Right, check_answer: AnswerChecker) -> None:
    """The solution and each `Right` answer pass all checks, including the hidden checks."""
    result = check_answer(answer)
    assert result.outcome is Outcome.PASSED, str(result)
