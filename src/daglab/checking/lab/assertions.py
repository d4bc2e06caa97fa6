"""`Lab` methods that state a requirement and compare values."""

import random
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NoReturn

from daglab.airflow_client.cascade import Cascade
from daglab.airflow_client.client import Client
from daglab.airflow_client.dag_directory import SaveResult
from daglab.airflow_client.tracebacks import Failure
from daglab.checking.check_result import CheckResult, NotYet, Status
from daglab.checking.comparison import find_first_difference, same
from daglab.course.models import Exercise
from daglab.errors import DaglabError
from daglab.formatting import format_value
from daglab.storage import Bucket

# Pairs of an incorrect value and a statement that is true of every answer that produces it.
Mistakes = Sequence[tuple[Any, str]]
# Pairs of a condition and the cause that it proves when it is true.
Causes = Sequence[tuple[object, str]]

MAX_DISPLAYED_INPUTS = 4


def join_names(names: Iterable[str]) -> str:
    """Return `names` separated by commas, or "none" if there are no names."""
    return ", ".join(names) or "none"


def _select_cause(causes: Causes) -> str:
    """Return the first cause whose condition is true, or an empty string."""
    return next((cause for condition, cause in causes if condition), "")


class Assertions:
    """The state of a check, and its general assertions.

    Attributes:
        exercise: The exercise being checked.
        bucket: The course bucket.
        rng: The random generator for all input, seeded with the exercise id and `seed`.
        answer: The save result of each file of the answer.
        fixtures: The save result of each fixture file.
        cascades: Every cascade of DAG runs that the check started, oldest first.
        probe_cascades: The cascades from `probe` blocks, which diagnostics ignore.
        requirement: The text of the last `asks` call.
        inputs: The formatted inputs by label, oldest first.
        entered_parts: The name of each `part` block that the check entered.
        failed_parts: The first failure of each part, by name.
    """

    def __init__(self, exercise: Exercise, client: Client, seed: int) -> None:
        self.exercise = exercise
        self._client = client
        self.bucket = Bucket(client.endpoints)
        self.rng = random.Random(f"{exercise.id}:{seed}")
        self.answer: list[SaveResult] = []
        self.fixtures: list[SaveResult] = []
        self.cascades: list[Cascade] = []
        self.probe_cascades: list[Cascade] = []
        self.requirement = ""
        self.inputs: dict[str, str] = {}
        self._run_input_labels: set[str] = set()
        self.entered_parts: list[str] = []
        self.failed_parts: dict[str, CheckResult] = {}

    def build_result(self, error: NotYet) -> CheckResult:
        """Return the result of `error` with the current requirement, inputs and DAG run link."""
        input_lines = [f"{label}: {value}" for label, value in self.inputs.items()]
        omitted_count = len(input_lines) - MAX_DISPLAYED_INPUTS
        if omitted_count > 0:
            input_lines = [*input_lines[omitted_count:], f"and {omitted_count} more"]
        facts = {"asked": self.requirement, "given": "\n".join(input_lines), **error.result.facts}
        runs = [run for cascade in self.cascades for run in cascade.runs]
        return replace(error.result, facts=facts, link=runs[-1].url if runs else "")

    @contextmanager
    def part(self, name: str) -> Iterator[None]:
        """Limit a failure in the `with` block to the part `name`, and continue after the block.

        A timeout still ends the whole check, because its tasks are still running.
        """
        if name not in self.exercise.parts:
            raise DaglabError(
                f"Exercise {self.exercise.id} has no part {name!r}. Add it to `parts=`, or use "
                f"one of the declared parts: {join_names(self.exercise.parts)}."
            )
        self.entered_parts.append(name)
        try:
            yield
        except NotYet as error:
            if error.result.status is Status.TIMED_OUT:
                raise
            self.failed_parts.setdefault(name, self.build_result(error))

    @contextmanager
    def probe(self) -> Iterator[None]:
        """Exclude the DAG runs that the `with` block starts from the diagnostics of the result.

        Use it where the check deliberately causes an error, such as invalid input or a crash. The
        assertions in the block still apply.
        """
        previous_count = len(self.cascades)
        try:
            yield
        finally:
            self.probe_cascades += self.cascades[previous_count:]

    def asks(self, requirement: str) -> None:
        """Set the `requirement` that the following steps test. A failure displays it."""
        self.requirement = requirement

    def given(self, where: str, value: object) -> None:
        """Record `value` as an input with the label `where`. A failure displays the latest inputs.

        The methods that create input or trigger DAG runs call this method themselves.
        """
        self.inputs.pop(where, None)
        self.inputs[where] = format_value(value)

    def record_run_input(self, name: str, value: object) -> None:
        """Like `given`, for an input of one DAG run, such as "conf". A new cascade clears it."""
        label = f"the run's {name}"
        self._run_input_labels.add(label)
        self.given(label, value)

    def clear_run_inputs(self) -> None:
        """Stop displaying the inputs that `record_run_input` recorded."""
        for label in self._run_input_labels:
            self.inputs.pop(label, None)
        self._run_input_labels.clear()

    def fail(
        self,
        message: str,
        *,
        expected: str = "",
        seen: str = "",
        failure: Failure | None = None,
        causes: Causes = (),
    ) -> NoReturn:
        """Fail the check with `message`.

        Args:
            message: A sentence that says what is wrong.
            expected: The expected value, formatted for display.
            seen: The actual value, formatted for display.
            failure: The exception that the answer raised.
            causes: (condition, text) pairs. The text of the first true condition is displayed.
        """
        raise NotYet(message, _select_cause(causes), expected=expected, seen=seen, failure=failure)

    def require(
        self,
        condition: object,
        message: str,
        *,
        seen: str = "",
        causes: Causes = (),
    ) -> None:
        """Call `fail` with `message`, `seen` and `causes` unless `condition` is true."""
        if not condition:
            self.fail(message, seen=seen, causes=causes)

    def expect(
        self,
        what: str,
        seen: Any,
        expected: Any,
        *,
        mistakes: Mistakes = (),
        causes: Causes = (),
    ) -> None:
        """Assert that `seen` equals `expected`, allowing for float rounding.

        Args:
            what: A noun phrase for the value, such as "the value that `total` returned".
            seen: The actual value.
            expected: The expected value.
            mistakes: (value, text) pairs. The text is displayed if `seen` equals the value.
            causes: (condition, text) pairs, which take precedence over `mistakes`.
        """
        difference = find_first_difference(seen, expected)
        if not difference:
            return
        cause = _select_cause(causes)
        matching_mistakes = {text for value, text in mistakes if same(seen, value)}
        # If two mistakes produce the same value from this input, neither is proved.
        if not cause and len(matching_mistakes) == 1:
            cause = matching_mistakes.pop()
        are_lists = isinstance(seen, list) and isinstance(expected, list)
        raise NotYet(
            f"{what[0].upper()}{what[1:]} is not right.",
            cause,
            expected=format_value(expected),
            seen=format_value(seen),
            difference=str(difference) if difference.path or are_lists else "",
        )
