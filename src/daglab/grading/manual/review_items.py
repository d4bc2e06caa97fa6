"""The answers to one question, as the cards of the marking page show them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from daglab.checking.check_result import Status
from daglab.grading.results.grades import Grade, ItemGrade
from daglab.grading.results.rubric import (
    compute_answer_digest,
    find_students_by_name,
    format_points,
    is_answer_digest_match,
)

FieldName = Literal["points", "comment"]


@dataclass
class ReviewItem:
    """One card: an answer of a student, or of a group whose members share the answer."""

    name: str  # of the student or group, in a form that marking.toml accepts
    item_grade: ItemGrade
    needs_mark: bool  # a written answer without points, whose points could change the score
    upload_notes: Sequence[str] = ()  # why there is no answer, if an upload could not be read
    version_label: str = ""  # set if the student has both an on-time and a late answer

    @property
    def answer_digest(self) -> str:
        """The digest that identifies the displayed answer in marking.toml."""
        return compute_answer_digest(self.item_grade.answer)

    @property
    def field_values(self) -> dict[FieldName, str]:
        """The saved text of the card's input fields. An unset field is an empty string."""
        override = self.item_grade.override
        if override is None:
            return {"points": "", "comment": ""}
        return {"points": format_points(override.points), "comment": override.feedback_text}


def list_review_items(grades: Sequence[Grade], exercise_id: str) -> list[ReviewItem]:
    """Return the cards for `exercise_id`, in the order of `grades`."""
    joint_groups = _find_jointly_marked_groups(grades, exercise_id)
    items_by_name: dict[str, list[ReviewItem]] = {}
    for grade in grades:
        group = grade.student.person.group
        name = group if group in joint_groups else str(grade.student)
        items_by_name.setdefault(name, _build_review_items(name, grade, exercise_id))
    return [item for items in items_by_name.values() for item in items]


def find_review_item(
    review_items: Sequence[ReviewItem], name: str, answer_digest: str
) -> ReviewItem | None:
    """Return the card of the student or group `name` for the answer with `answer_digest`."""
    for review_item in review_items:
        item_grade = review_item.item_grade
        if review_item.name == name and is_answer_digest_match(
            answer_digest, item_grade.answer, item_grade.answer_history
        ):
            return review_item
    return None


def count_unmarked(review_items: Sequence[ReviewItem]) -> int:
    """Return the number of written answers in `review_items` that still need points."""
    return sum(review_item.needs_mark for review_item in review_items)


def _build_review_items(name: str, grade: Grade, exercise_id: str) -> list[ReviewItem]:
    """Return one card, or the cards of the on-time and the late answer in that order."""
    item_grade = grade.items[exercise_id]
    review_items = []
    for version_grade in sorted([item_grade, *item_grade.alternatives], key=_is_late):
        needs_mark = (
            version_grade.status is Status.TO_BE_MARKED and version_grade in item_grade.open_answers
        )
        review_item = ReviewItem(name, version_grade, needs_mark)
        if version_grade.upload is None:
            review_item.upload_notes = grade.notes
        if item_grade.alternatives:
            review_item.version_label = "late" if _is_late(version_grade) else "on time"
        review_items.append(review_item)
    return review_items


def _is_late(item_grade: ItemGrade) -> bool:
    return item_grade.upload is not None and item_grade.upload.late


def _find_jointly_marked_groups(grades: Sequence[Grade], exercise_id: str) -> set[str]:
    """Return the names of the groups that get one card for all of their members."""
    grades_by_group: dict[str, list[Grade]] = defaultdict(list)
    for grade in grades:
        if grade.student.person.group:
            grades_by_group[grade.student.person.group].append(grade)
    return {
        group
        for group, member_grades in grades_by_group.items()
        if _has_equal_review_items(member_grades, exercise_id)
        and _is_unique_group_name(group, member_grades, grades)
    }


def _has_equal_review_items(member_grades: Sequence[Grade], exercise_id: str) -> bool:
    """Return whether all `member_grades` have the same answers and the same override entries."""
    card_keys = {
        tuple(
            (review_item.answer_digest, id(review_item.item_grade.override))
            for review_item in _build_review_items("", member_grade, exercise_id)
        )
        for member_grade in member_grades
    }
    return len(card_keys) == 1


def _is_unique_group_name(
    group_name: str, member_grades: Sequence[Grade], grades: Sequence[Grade]
) -> bool:
    """Return whether `student = group` in marking.toml would select exactly `member_grades`."""
    try:
        selected_students = find_students_by_name(group_name, [grade.student for grade in grades])
    except ValueError:
        return False
    return selected_students == [member_grade.student for member_grade in member_grades]
