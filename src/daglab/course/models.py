"""Data classes for lessons, exercises, written questions and prediction questions."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from daglab.errors import DaglabError

Check = Callable[[Any], None]  # the argument is a Lab


@dataclass
class Exercise:
    """An exercise whose answer is one or more `%%dag` cells, verified by `check`."""

    id: str  # "6.2"
    title: str
    check: Check
    feeds: dict[str, str]  # name -> URI of each asset that the check emits with `lab.emit`
    fixture_names: Sequence[str]  # files in the lesson's files/ that the check copies to dags/
    parts: Mapping[str, float] = field(default_factory=dict)  # part name -> points
    # The course loader sets the remaining fields.
    hidden_checks: list[Check] = field(default_factory=list)
    hints: list[str] = field(default_factory=list)
    explanation: str = ""  # displayed with the solution
    fixtures: dict[str, Path] = field(default_factory=dict)  # includes the course's helper modules
    starter: dict[str, str] = field(default_factory=dict)  # file name -> content that learners get
    solution: dict[str, str] = field(default_factory=dict)  # empty in a handout

    @property
    def lesson(self) -> int:
        """The number of the exercise's lesson."""
        return int(self.id.partition(".")[0])

    @property
    def number(self) -> int:
        """The number of the exercise within its lesson."""
        return int(self.id.partition(".")[2])

    @property
    def points(self) -> float:
        """The default maximum score, which marking.toml can override."""
        return sum(self.parts.values()) or 1


@dataclass
class WrittenQuestion:
    """A question that the student answers in a Markdown cell and the instructor grades manually."""

    id: str  # "90.2"; exercises and written questions share one sequence of numbers
    title: str
    points: float = 1
    # `Assignment` reads the remaining fields from the notebooks.
    prompt: str = ""  # the cell before the answer cell, without its heading
    starter: str = ""
    solution: str = ""

    @property
    def lesson(self) -> int:
        """The number of the question's lesson."""
        return int(self.id.partition(".")[0])


@dataclass
class Question:
    """A multiple-choice prediction question."""

    id: str  # "6.q1"
    correct_option: str
    feedback_by_option: dict[str, str]  # letter -> feedback for a learner who chose it


def _validate_points(points: object, subject: str) -> None:
    if not (isinstance(points, int | float) and 0 < points < math.inf):
        raise DaglabError(f"The points of {subject} must be a number above 0, not {points!r}.")


@dataclass
class Lesson:
    """The exercises and questions of a lesson. Each checks.py defines one, named `lesson`."""

    number: int
    title: str = ""
    exercises: dict[str, Exercise] = field(default_factory=dict)
    questions: dict[str, Question] = field(default_factory=dict)
    written_questions: dict[str, WrittenQuestion] = field(default_factory=dict)

    def add_item(self, item: Exercise | WrittenQuestion) -> None:
        """Register `item`. Raise DaglabError if the lesson already has an item with its id."""
        if item.id in self.exercises or item.id in self.written_questions:
            raise DaglabError(f"Exercise {item.id} is defined twice. Use a unique exercise number.")
        if isinstance(item, WrittenQuestion):
            self.written_questions[item.id] = item
        else:
            self.exercises[item.id] = item

    def written(self, number: int, title: str, *, points: float = 1) -> None:
        """Define written question `number` of this lesson, with a maximum score of `points`."""
        question_id = f"{self.number}.{number}"
        _validate_points(points, f"question {question_id}")
        self.add_item(WrittenQuestion(question_id, title, points))

    def exercise[C: Check](
        self,
        number: int,
        title: str,
        *,
        feeds: dict[str, str] | None = None,
        fixtures: Sequence[str] = (),
        parts: Mapping[str, float] | None = None,
    ) -> Callable[[C], C]:
        """Return a decorator that registers a function as the check of exercise `number`.

        `feeds` maps the name of each asset that the check emits to its URI. `fixtures` names files
        in the lesson's files/ to copy to dags/. `parts` maps each `lab.part` name to its points.
        """
        for part_name, points in (parts or {}).items():
            _validate_points(points, f"the part {part_name!r}")

        def register_check(check: C) -> C:
            exercise_id = f"{self.number}.{number}"
            self.add_item(Exercise(exercise_id, title, check, feeds or {}, fixtures, parts or {}))
            return check

        return register_check


@dataclass
class Hidden:
    """Checks that only `grade` and `test` run. Each hidden.py defines one, named `hidden`."""

    checks: list[tuple[int, Check]] = field(default_factory=list)

    def check[C: Check](self, exercise_number: int) -> Callable[[C], C]:
        """Return a decorator that registers a function as a hidden check of `exercise_number`."""

        def register_check(check: C) -> C:
            self.checks.append((exercise_number, check))
            return check

        return register_check
