"""The grade of one student. scoring.py computes it, and all outputs are rendered from it."""

from dataclasses import dataclass, field

from daglab.checking.check_result import CheckResult, Status
from daglab.course.models import Exercise
from daglab.grading.assignment import GradedItem
from daglab.grading.results.rubric import Override, format_points
from daglab.grading.submissions.answers import Answer
from daglab.grading.submissions.models import Upload
from daglab.grading.submissions.student_resolver import Student

MAX_NOTE_MESSAGE_LENGTH = 200
_STATUSES_WITH_NOTE = (Status.TIMED_OUT, Status.OVER_LIMIT, Status.UNGRADED)


@dataclass
class ItemGrade:
    """The grade of one student for one exercise or written question."""

    exercise: GradedItem
    result: CheckResult
    notes: list[str] = field(default_factory=list)
    upload: Upload | None = None
    answer: Answer = field(default_factory=Answer)
    answer_history: list[Answer] = field(default_factory=list)  # from all uploads, latest first
    seed: int | None = None
    is_current: bool = True  # False if a newer answer or an edited check has no result yet
    has_unreadable_upload: bool = False  # an unreadable upload could hold a newer answer
    max_points: float = 1
    override: Override | None = None  # has points, or only a comment
    outdated_override: Override | None = None  # was given to another version of the answer
    penalty_percent: float = 0
    # The on-time or late answer that is not scored, because its net points are not higher.
    alternatives: list[ItemGrade] = field(default_factory=list)

    @property
    def override_points(self) -> float | None:
        """The points that marking.toml sets, if any."""
        return self.override.points if self.override else None

    @property
    def status(self) -> Status:
        """The status of the result, or OVERRIDDEN if marking.toml sets the points."""
        return self.result.status if self.override_points is None else Status.OVERRIDDEN

    @property
    def has_full_points(self) -> bool:
        """Whether the item earns `max_points`, before the late penalty."""
        return self.status is Status.PASSED or self.override_points == self.max_points

    @property
    def part_points(self) -> dict[str, float]:
        """The maximum points of each named part, scaled to `max_points`."""
        parts = self.exercise.parts if isinstance(self.exercise, Exercise) else {}
        return {
            name: points * self.max_points / self.exercise.points for name, points in parts.items()
        }

    @property
    def checked_points(self) -> float | None:
        """The points from the check alone; None if there is no result and `max_points` is not 0."""
        if self.result.status in (Status.UNGRADED, Status.TO_BE_MARKED) and self.max_points:
            return None
        if self.result.status is Status.PASSED:
            return self.max_points
        return sum(self.part_points.get(name, 0) for name in self.result.passed_parts)

    @property
    def points(self) -> float | None:
        """The points before the late penalty; None if they are not known yet."""
        return self.checked_points if self.override_points is None else self.override_points

    @property
    def penalty(self) -> float:
        """The points that the late penalty deducts."""
        return (self.points or 0) * self.penalty_percent / 100

    @property
    def net_points(self) -> float:
        """The points after the late penalty; 0 if they are not known yet."""
        return (self.points or 0) - self.penalty

    @property
    def open_answers(self) -> list[ItemGrade]:
        """The answers, of this item and `alternatives`, whose pending points affect the score."""
        open_answers = [self] if self.points is None else []
        for alternative in self.alternatives:
            best_net_points = alternative.max_points * (1 - alternative.penalty_percent / 100)
            if alternative.points is None and best_net_points > self.net_points:
                open_answers.append(alternative)
        return open_answers

    @property
    def is_checked(self) -> bool:
        """Whether each answer that can be scored has a current check result or an override."""
        if not self.is_current and self.override_points is None:
            return False
        return not any(
            answer.status is Status.UNGRADED and answer.upload for answer in self.open_answers
        )


@dataclass
class Grade:
    """The grade of one student for the assignment."""

    student: Student
    items: dict[str, ItemGrade] = field(default_factory=dict)  # by item id
    notes: list[str] = field(default_factory=list)  # about the uploads; the student sees them
    is_late: bool = False
    similarity_notes: list[str] = field(default_factory=list)  # only the instructor sees them

    @property
    def penalty(self) -> float:
        """The points that the late penalty deducts."""
        return sum(item.penalty for item in self.items.values())

    @property
    def score(self) -> float | None:
        """The total after the late penalty; None if any item has no points yet.

        A total of 0 is None too while an unreadable upload could hold better answers.
        """
        if any(item.points is None for item in self.items.values()):
            return None
        total = max(0, sum(item.points or 0 for item in self.items.values()) - self.penalty)
        return None if total == 0 and self.has_unreadable_upload else total

    @property
    def unmarked_count(self) -> int:
        """The number of written answers that need points from the instructor."""
        return sum(
            answer.status is Status.TO_BE_MARKED
            for item in self.items.values()
            for answer in item.open_answers
        )

    @property
    def is_checked(self) -> bool:
        """Whether no answer still needs an automatic check."""
        return all(item.is_checked for item in self.items.values())

    @property
    def has_unreadable_upload(self) -> bool:
        """Whether an unreadable upload could change an item that marking.toml does not set."""
        return any(
            item.has_unreadable_upload and item.override_points is None and item.max_points
            for item in self.items.values()
        )

    @property
    def is_complete(self) -> bool:
        """Whether the score is final."""
        return self.is_checked and not self.unmarked_count and not self.has_unreadable_upload

    @property
    def seeds(self) -> str:
        """The distinct seeds of the counted results, separated by spaces."""
        seeds = {item.seed for item in self.items.values() if item.seed is not None}
        return " ".join(map(str, sorted(seeds)))

    @property
    def instructor_notes(self) -> list[str]:
        """All notes about the uploads and the items, for grades.csv and class.html."""
        notes = [*self.similarity_notes, *self.notes]
        if self.penalty:
            notes.append(
                f"The late penalty is {format_points(self.penalty)}. "
                "This number of points was deducted from the score."
            )
        for item in self.items.values():
            notes += _build_item_notes(item)
        return notes


def _build_item_notes(item: ItemGrade) -> list[str]:
    """Return the instructor's notes about `item`."""
    item_id = item.exercise.id
    notes = [f"{item_id}: {note}" for note in item.notes]
    if item.status in _STATUSES_WITH_NOTE and item.upload:
        notes.append(f"{item_id} {item.status}: {item.result.message[:MAX_NOTE_MESSAGE_LENGTH]}")
    if any(answer.outdated_override for answer in (item, *item.alternatives)):
        notes.append(f"{item_id} has changed since you marked it, so that mark is not used.")
    if any(answer.status is Status.TO_BE_MARKED for answer in (item, *item.open_answers)):
        notes.append(f"{item_id} is to be marked.")
    if item.override and item.override_points is not None and isinstance(item.exercise, Exercise):
        note = f"{item_id} set to {format_points(item.points)} by override"
        if item.result.status is Status.PASSED:
            note += ", although the answer passes the check"
        notes.append(f"{note}. {item.override.feedback_text}".strip())
    return notes
