"""Selects the answers that need a check, and groups them into jobs."""

import secrets
from dataclasses import dataclass
from datetime import UTC, datetime

from daglab.checking.check_result import Status
from daglab.grading.results.class_grades import ClassGrades
from daglab.grading.results.schema import StoredResult
from daglab.grading.results.student_submissions import StudentSubmissions
from daglab.grading.runner.jobs import Job, JobResult
from daglab.grading.runner.limits import Limits
from daglab.grading.submissions.answers import Answer
from daglab.grading.submissions.models import Sender

SEED_BITS = 31
_AnswersByExercise = dict[str, tuple[Sender, Answer]]


@dataclass(frozen=True)
class RunSettings:
    """The options of `daglab grade` that decide how and when an answer is checked."""

    limits: Limits
    sandbox: bool = True
    seed: int | None = None
    regrade: bool = False


@dataclass
class PendingJob:
    """A job, with the student and the answers that its results belong to."""

    submissions: StudentSubmissions
    job: Job
    answers: _AnswersByExercise
    notebook_name: str  # the file in notebooks/ for the executed grading notebook

    def store_results(self, job_result: JobResult, class_grades: ClassGrades) -> None:
        """Save the check results in `job_result` to the store of `class_grades`."""
        results_by_sender: dict[Sender, list[StoredResult]] = {}
        for exercise_id, result in job_result.results.items():
            sender, answer = self.answers[exercise_id]
            stored_result = StoredResult(
                exercise_id=exercise_id,
                answer_digest=answer.digest,
                fingerprint=class_grades.checks.fingerprints[exercise_id],
                seed=self.job.seed,
                limits=self.job.limits,
                result=result,
                time=datetime.now(UTC),
            )
            results_by_sender.setdefault(sender, []).append(stored_result)
        for sender, results in results_by_sender.items():
            class_grades.store.add_results(sender, results)


def plan_jobs(class_grades: ClassGrades, settings: RunSettings) -> list[PendingJob]:
    """Return a job for each student with unchecked answers.

    A job holds one answer per exercise. A student whose on-time and late answers to one exercise
    both need a check therefore gets a second job.
    """
    pending_jobs = []
    planned_keys: set[tuple[Sender, str, str]] = set()  # the members of a group share a result
    for submissions in class_grades.submissions:
        first_answers: _AnswersByExercise = {}
        late_answers: _AnswersByExercise = {}
        stored_seeds = []
        for exercise_id, sender, answer in class_grades.list_code_answers(submissions):
            stored_result = submissions.find_result(exercise_id, answer)
            if stored_result and not settings.regrade:
                stored_seeds.append(stored_result.seed)
            answer_key = (sender, exercise_id, answer.digest)
            if answer_key in planned_keys or (
                stored_result and _is_reusable(stored_result, class_grades, settings)
            ):
                continue
            planned_keys.add(answer_key)
            answers = late_answers if exercise_id in first_answers else first_answers
            answers[exercise_id] = sender, answer

        # New answers reuse the student's seed, so that one seed reproduces the whole grade.
        seed = settings.seed
        if seed is None:
            seed = min(stored_seeds, default=secrets.randbits(SEED_BITS))
        for answers, suffix in ((first_answers, ".ipynb"), (late_answers, ".late.ipynb")):
            if answers:
                job = _build_job(answers, seed, class_grades, settings)
                notebook_name = submissions.student.slug + suffix
                pending_jobs.append(PendingJob(submissions, job, answers, notebook_name))
    return pending_jobs


def _is_reusable(
    stored_result: StoredResult, class_grades: ClassGrades, settings: RunSettings
) -> bool:
    """Return whether `stored_result` is still valid. Changes to shipped checks are ignored."""
    status = stored_result.result.status
    if settings.regrade or status is Status.UNGRADED:
        return False
    if status in (Status.TIMED_OUT, Status.OVER_LIMIT) and stored_result.limits != settings.limits:
        return False
    if settings.seed is not None and settings.seed != stored_result.seed:
        return False
    return not class_grades.checks.has_custom_change(stored_result)


def _build_job(
    answers: _AnswersByExercise, seed: int, class_grades: ClassGrades, settings: RunSettings
) -> Job:
    fingerprints = class_grades.checks.fingerprints
    return Job(
        str(class_grades.assignment.course.root),
        {exercise_id: answer.files for exercise_id, (_, answer) in answers.items()},
        {exercise_id: str(fingerprints[exercise_id]) for exercise_id in answers},
        seed,
        settings.limits,
        settings.sandbox,
    )
