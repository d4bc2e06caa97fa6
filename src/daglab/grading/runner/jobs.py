"""Grades one student's answers by executing the grading notebook, locally or on a Dask worker."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import daglab.import_blocklist  # noqa: F401
from daglab.checking.check_result import MEDIA_TYPE, CheckResult, Status
from daglab.course import Course
from daglab.grading.runner.check_fingerprint import compute_check_fingerprint
from daglab.grading.runner.limits import Limits

GRADING_NOTEBOOK_PATH = Path(__file__).with_name("grade.ipynb")

ExerciseCallback = Callable[[str, CheckResult], None]  # receives an exercise id and its result


@dataclass(frozen=True)
class Job:
    """The answers of one student that need grading.

    Attributes:
        course: The path of the course directory.
        answers: The source of each file by file name, by exercise id.
        fingerprints: By exercise id, the fingerprint that the worker's copy of the check must have.
        seed: The seed of the checks' random input.
        limits: The resource limits of each stack.
        sandbox: Whether to isolate each stack.
    """

    course: str
    answers: dict[str, dict[str, str]]
    fingerprints: dict[str, str]
    seed: int
    limits: Limits
    sandbox: bool

    def select_exercises(self, exercise_ids: Sequence[str]) -> Job:
        """Return a copy of this job with only the answers to `exercise_ids`."""
        return replace(
            self,
            answers={exercise_id: self.answers[exercise_id] for exercise_id in exercise_ids},
            fingerprints={
                exercise_id: self.fingerprints[exercise_id] for exercise_id in exercise_ids
            },
        )


@dataclass
class JobResult:
    """The results of a job.

    Attributes:
        results: The result of each answer, by exercise id.
        notebook: The executed grading notebook as JSON, or "" if it did not finish.
        will_retry: Some answers will be graded again when no other job is running.
        is_partial: The job is still running, and more results will follow.
    """

    results: dict[str, CheckResult]
    notebook: str = ""
    will_retry: bool = False
    is_partial: bool = False


def build_ungraded_results(job: Job, reason: str) -> dict[str, CheckResult]:
    """Return an ungraded result with the message `reason` for each answer of `job`."""
    return {exercise_id: CheckResult(Status.UNGRADED, reason) for exercise_id in job.answers}


def run_job(job: Job, on_exercise_result: ExerciseCallback | None = None) -> JobResult:
    """Grade the answers of `job`, and call `on_exercise_result` as each result arrives.

    If the notebook fails, the answers that have no result yet are returned as ungraded.
    """
    from daglab.grading.runner.notebook_execution import execute_notebook

    # On a worker on another machine, the shipped course may have a different path.
    course = Course.find(Path(job.course))
    for exercise_id in job.answers:
        fingerprint = compute_check_fingerprint(course.get_exercise(exercise_id), course)
        if str(fingerprint) != job.fingerprints.get(exercise_id):
            reason = (
                f"The check of exercise {exercise_id} in {course.root} differs from the version "
                "that grading started with. Use the same course and daglab version on every "
                "worker, then run the command again."
            )
            return JobResult(build_ungraded_results(job, reason))

    results: dict[str, CheckResult] = {}

    def collect_results(output: dict[str, Any]) -> None:
        for exercise_id, result_fields in output.get("data", {}).get(MEDIA_TYPE, {}).items():
            results[exercise_id] = CheckResult(**result_fields)
            if on_exercise_result:
                on_exercise_result(exercise_id, results[exercise_id])

    parameters = {
        "course": str(course.root),
        "answers": job.answers,
        "seed": job.seed,
        "sandbox": job.sandbox,
        "limits": asdict(job.limits),
    }
    try:
        notebook = execute_notebook(GRADING_NOTEBOOK_PATH, parameters, collect_results)
        reason = (
            "The grading notebook produced no result for this answer. "
            "Run `daglab grade` again to retry."
        )
    except Exception as error:  # for example, the kernel died
        notebook = ""
        reason = f"The grading notebook failed: {getattr(error, 'evalue', '') or repr(error)}"
    return JobResult(build_ungraded_results(job, reason) | results, notebook)
