"""The result of checking one answer, used by both `daglab.check` and `daglab grade`."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from daglab.airflow_client.tracebacks import Failure
from daglab.checking.outcome import Outcome

MEDIA_TYPE = "application/vnd.daglab.mark+json"  # of a result in an executed grading notebook
MAX_TEXT_CHARACTERS = 1500
_TIMEOUT_EXCEPTIONS = ("AirflowTaskTimeout", "AirflowSensorTimeout", "TaskDeferralTimeout")


class Status(StrEnum):
    """The state of one exercise of one student. Results directories store these values."""

    PASSED = "passed"
    PARTLY_PASSED = "partly passed"
    FAILED = "failed"
    TIMED_OUT = "timed out"
    OVER_LIMIT = "over a limit"
    NOT_ATTEMPTED = "not attempted"
    UNGRADED = "ungraded"
    TO_BE_MARKED = "to be marked"
    NOT_SUBMITTED = "not handed in"
    OVERRIDDEN = "set by the instructor"


_OUTCOME_BY_STATUS = {
    Status.PASSED: Outcome.PASSED,
    Status.PARTLY_PASSED: Outcome.NOT_YET,
    Status.FAILED: Outcome.NOT_YET,
    Status.TIMED_OUT: Outcome.NOT_YET,
    Status.OVER_LIMIT: Outcome.NOT_YET,
    Status.NOT_ATTEMPTED: Outcome.NOT_ATTEMPTED,
    Status.NOT_SUBMITTED: Outcome.NOT_ATTEMPTED,
}


@dataclass
class CheckResult:
    """The result of checking one answer. The field names are the keys of stored results.

    Attributes:
        status: The state of the exercise.
        message: The first requirement that the answer does not meet, or why no check ran.
        facts: Details by label, in display order: "asked", "given", "expected", "seen",
            "differs", "raised" and "cause". Empty details are dropped.
        notes: Diagnostics and other remarks.
        exception: The type name of the exception that the answer raised.
        stack_down: Whether Airflow or MinIO had stopped when the check ended.
        passed_parts: The named parts that passed, if every failure was inside a named part.
        failed_parts: The reason for each named part that failed.
        failure: The exception with its stack frames. Not serialized.
        link: The URL of the last DAG run in the Airflow UI. Not serialized.
        remedy: The learner's next step after "could not check". Not serialized.
    """

    status: Status
    message: str = ""
    facts: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    exception: str = ""
    stack_down: bool = False
    passed_parts: list[str] = field(default_factory=list)
    failed_parts: dict[str, str] = field(default_factory=dict)
    failure: Annotated[Failure | None, Field(exclude=True)] = None
    link: Annotated[str, Field(exclude=True)] = ""
    remedy: Annotated[str, Field(exclude=True)] = ""

    def __post_init__(self) -> None:
        self.status = Status(self.status)
        self.message = _sanitize_text(self.message)
        self.facts = {label: _sanitize_text(text) for label, text in self.facts.items() if text}
        self.notes = [_sanitize_text(note) for note in self.notes]
        self.failed_parts = {
            name: _sanitize_text(reason) for name, reason in self.failed_parts.items()
        }

    @property
    def outcome(self) -> Outcome:
        """The label that a notebook shows for `status`."""
        return _OUTCOME_BY_STATUS.get(self.status, Outcome.COULD_NOT_CHECK)

    @property
    def may_be_load_induced(self) -> bool:
        """Whether a correct answer could get this result on an overloaded machine."""
        return (
            self.status in (Status.TIMED_OUT, Status.UNGRADED)
            or self.stack_down
            or self.exception.rpartition(".")[2] in _TIMEOUT_EXCEPTIONS
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the stored fields as JSON values, which `CheckResult(**fields)` accepts."""
        return TypeAdapter(CheckResult).dump_python(self, mode="json")

    def __str__(self) -> str:
        fact_lines = [f"{label}: {text}" for label, text in self.facts.items()]
        return "\n  ".join(filter(None, [self.status, self.message, *fact_lines, *self.notes]))


def _sanitize_text(text: str) -> str:
    """Truncate `text`, which an answer may control, and replace its lone surrogates."""
    return text[:MAX_TEXT_CHARACTERS].encode(errors="replace").decode()


class NotYet(Exception):
    """Ends a check at the first requirement that the answer does not meet.

    Args:
        message: A sentence that says what is wrong.
        cause: The cause, only if the DAG run or the parsed DAG proves it.
        expected: The expected value, formatted for display.
        seen: The actual value, formatted for display.
        failure: The exception that the answer raised.
        timed_out: Whether a parse or a DAG run exceeded its timeout.
        difference: The first difference, if it is inside a list or a dict.
    """

    def __init__(
        self,
        message: str,
        cause: str = "",
        *,
        expected: str = "",
        seen: str = "",
        failure: Failure | None = None,
        timed_out: bool = False,
        difference: str = "",
    ) -> None:
        super().__init__(message)
        facts = {
            "expected": expected,
            "seen": seen,
            "differs": difference,
            "raised": failure.format_report(MAX_TEXT_CHARACTERS) if failure else "",
            "cause": cause,
        }
        self.result = CheckResult(
            Status.TIMED_OUT if timed_out else Status.FAILED,
            message,
            facts,
            exception=failure.type if failure else "",
            failure=failure,
        )
