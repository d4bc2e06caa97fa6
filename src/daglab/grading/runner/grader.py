"""The API of the grading notebook: grades one student's answers, each on a healthy stack."""

from collections.abc import Iterator, Mapping
from typing import Self

from IPython.display import display

from daglab.checking.check_result import MEDIA_TYPE, CheckResult, Status
from daglab.course import Course
from daglab.file_io import compute_digest
from daglab.grading.runner import smoke_test
from daglab.grading.runner.check_server_client import CheckServerClient
from daglab.grading.runner.limits import Limits

# After a result with any other status, the stack is replaced.
STACK_REUSABLE_STATUSES = (Status.PASSED, Status.PARTLY_PASSED, Status.FAILED)
CRASH_CONFIRMATION_COUNT = 2


class Grader:
    """A context manager that grades answers to the exercises of `course`.

    Args:
        course: The course that defines the checks.
        seed: Together with an answer's text, it determines the input of the check.
        limits: The resource limits of each stack.
        sandbox: Whether to isolate the stack.
    """

    def __init__(self, course: Course, seed: int, limits: Limits, sandbox: bool = True) -> None:
        self._course = course
        self._seed = seed
        self._limits = limits
        self._use_sandbox = sandbox
        self._server: CheckServerClient | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._stop_server()

    def grade_answers(
        self, answers: Mapping[str, dict[str, str]]
    ) -> Iterator[tuple[str, CheckResult]]:
        """Yield the exercise id and the result of each of `answers`, as soon as it is final.

        A timeout or an exceeded limit is final only on a stack where no other answer has run.
        Retries come last, so that a hanging answer delays the other answers only once.
        """
        retry_ids = []
        for exercise_id, files in answers.items():
            result, is_final = self._attempt_grading(exercise_id, files)
            if is_final:
                yield exercise_id, result
            else:
                retry_ids.append(exercise_id)
        for exercise_id in retry_ids:
            self._stop_server()
            result, is_final = self._attempt_grading(exercise_id, answers[exercise_id])
            if not is_final:
                result.notes.append("A second attempt, on a new Airflow instance, also failed.")
            yield exercise_id, result

    def grade_answer(self, exercise_id: str, files: dict[str, str]) -> CheckResult:
        """Return the result of one answer. `files` is its source, by file name."""
        return dict(self.grade_answers({exercise_id: files}))[exercise_id]

    def _attempt_grading(self, exercise_id: str, files: dict[str, str]) -> tuple[CheckResult, bool]:
        """Return the result, and whether it is final or needs a retry on a new stack."""
        if not files:
            return CheckResult(Status.NOT_ATTEMPTED), True
        # Feedback shows expected values, so a changed answer must get different input.
        seed = int(compute_digest([self._seed, files])[:8], 16)
        is_new_stack = self._server is None
        result = self._check_answer(exercise_id, files, seed)
        if result.stack_down:
            return self._confirm_crash(exercise_id, files, seed), True
        if result.status in STACK_REUSABLE_STATUSES:
            return result, True
        return result, is_new_stack and result.status is not Status.UNGRADED

    def _check_answer(self, exercise_id: str, files: dict[str, str], seed: int) -> CheckResult:
        """Check the answer on the current stack, starting one if there is none."""
        if self._server is None:
            self._server = CheckServerClient(self._course, self._limits, self._use_sandbox)
        result = self._server.check_answer(exercise_id, files, seed)
        if result.status not in STACK_REUSABLE_STATUSES:
            self._stop_server()
        return result

    def _confirm_crash(self, exercise_id: str, files: dict[str, str], seed: int) -> CheckResult:
        """Fail the answer only if it crashes new stacks that have just passed the smoke test."""
        for _ in range(CRASH_CONFIRMATION_COUNT):
            smoke_result = self._check_answer(smoke_test.EXERCISE.id, smoke_test.ANSWER_FILES, seed)
            if smoke_result.status is not Status.PASSED:
                self._stop_server()
                return CheckResult(
                    Status.UNGRADED,
                    "Airflow or MinIO stopped working, and daglab's own test DAG also failed on a "
                    f"new Airflow instance. {smoke_result.message} "
                    "Run `daglab grade` again to retry.",
                )
            result = self._check_answer(exercise_id, files, seed)
            if not result.stack_down:
                return result
        return CheckResult(
            Status.FAILED,
            "Airflow or MinIO stopped working while this answer ran. The failure recurred on "
            f"{CRASH_CONFIRMATION_COUNT} new Airflow instances, each of which had just run a test "
            "DAG successfully. Check whether a task stops or overloads Airflow or MinIO.",
            {"seen": result.message},
            stack_down=True,
        )

    def _stop_server(self) -> None:
        if self._server:
            self._server.close()
            self._server = None


def display_result(exercise_id: str, result: CheckResult) -> None:
    """Display `result` as text for the notebook's reader, and as JSON for `daglab grade`."""
    mime_bundle = {
        "text/plain": f"{exercise_id}: {result}",
        MEDIA_TYPE: {exercise_id: result.to_dict()},
    }
    display(mime_bundle, raw=True)
