"""Renders grades.csv, the class page and each student's feedback page."""

import csv
import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from daglab.checking.check_result import Status
from daglab.checking.outcome import PROSE_FACTS
from daglab.course.models import WrittenQuestion
from daglab.formatting import render_inline_code
from daglab.grading.assignment import Assignment, GradedItem
from daglab.grading.results.grades import Grade, ItemGrade
from daglab.grading.results.rubric import Rubric, format_points

MAX_LISTED_FAILURES = 10
_FAILURE_STATUSES = (Status.PARTLY_PASSED, Status.FAILED, Status.TIMED_OUT, Status.OVER_LIMIT)
_BYTE_ORDER_MARK = "\ufeff"  # Excel reads a CSV file as UTF-8 only if it starts with this


class FailureKind(NamedTuple):
    """The parts of a failed check result that do not depend on the check's random input."""

    exercise_id: str
    message: str
    cause: str


@dataclass
class ExerciseStatistics:
    """The results of the whole class for one exercise."""

    exercise: GradedItem
    status_counts: dict[Status, int]  # in the order of `Status`, without zero counts
    full_points_percent: float | None  # of the answers that have points; None if there are none


def escape_spreadsheet_cell(text: str) -> str:
    """Return `text` on one line, prefixed with ' if a spreadsheet would read it as a formula."""
    text = " ".join(text.split())
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text


def render_reports(
    assignment: Assignment, grades: Sequence[Grade], rubric: Rubric
) -> dict[str, str]:
    """Return the text of each report, by its path relative to the results directory."""
    reports = {
        "grades.csv": _render_grades_csv(grades, rubric),
        "class.html": _render_class_page(assignment, grades, rubric),
    }
    for grade in grades:
        page = render_page("feedback.html", assignment, rubric, grade=grade)
        reports[f"feedback/{grade.student.slug}.html"] = page
    return reports


def render_page(
    template_name: str, assignment: Assignment, rubric: Rubric, **variables: object
) -> str:
    """Render a template with `variables`, plus `assignment_title` and `max_score`."""
    lesson_label = "lessons" if len(assignment.lessons) > 1 else "lesson"
    title = f"{lesson_label} {', '.join(map(str, assignment.lessons))}"
    template = _get_jinja_environment().get_template(template_name)
    return template.render(assignment_title=title, max_score=rubric.max_score, **variables)


@cache
def _get_jinja_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("daglab.grading.results"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        points=format_points,
        inline_code=render_inline_code,
        css_class=lambda status: status.replace(" ", "-"),
    )
    environment.tests.update(
        written_question=lambda item: isinstance(item, WrittenQuestion),
        prose_fact=lambda key: key in PROSE_FACTS,
    )
    return environment


def _render_grades_csv(grades: Sequence[Grade], rubric: Rubric) -> str:
    columns = ["student", "id", "score", "max_score", *rubric.points, "late", "seed", "note"]
    if any(grade.student.person.group for grade in grades):
        columns.append("group")
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, columns, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    writer.writerows(_build_csv_row(grade, rubric) for grade in grades)
    return _BYTE_ORDER_MARK + buffer.getvalue()


def _build_csv_row(grade: Grade, rubric: Rubric) -> dict[str, str]:
    person = grade.student.person
    return {
        "student": escape_spreadsheet_cell(person.name),
        "id": escape_spreadsheet_cell(person.id),
        "score": format_points(grade.score),
        "max_score": format_points(rubric.max_score),
        **{exercise_id: format_points(item.points) for exercise_id, item in grade.items.items()},
        "late": "late" if grade.is_late else "",
        "seed": grade.seeds,
        "note": escape_spreadsheet_cell(" ".join(grade.instructor_notes)),
        "group": escape_spreadsheet_cell(person.group),
    }


def _render_class_page(assignment: Assignment, grades: Sequence[Grade], rubric: Rubric) -> str:
    statistics = [
        _compute_statistics(exercise, [grade.items[exercise.id] for grade in grades])
        for exercise in assignment.items
    ]
    return render_page(
        "class.html",
        assignment,
        rubric,
        grades=grades,
        scores=sorted(grade.score for grade in grades if grade.score is not None),
        exercise_statistics=statistics,
        common_failures=_count_failures(assignment, grades).most_common(MAX_LISTED_FAILURES),
    )


def _compute_statistics(exercise: GradedItem, items: Sequence[ItemGrade]) -> ExerciseStatistics:
    counts = Counter(item.status for item in items)
    status_counts = {status: counts[status] for status in Status if counts[status]}
    graded_items = [
        item
        for item in items
        if item.points is not None and item.status not in (Status.UNGRADED, Status.TO_BE_MARKED)
    ]
    if not graded_items:
        return ExerciseStatistics(exercise, status_counts, full_points_percent=None)
    full_points_count = sum(item.has_full_points for item in graded_items)
    return ExerciseStatistics(exercise, status_counts, 100 * full_points_count / len(graded_items))


def _count_failures(assignment: Assignment, grades: Sequence[Grade]) -> Counter[FailureKind]:
    """Count the students with each kind of failed check, including those with an override."""
    counts: Counter[FailureKind] = Counter()
    for exercise in assignment.items:
        for grade in grades:
            result = grade.items[exercise.id].result
            if result.status in _FAILURE_STATUSES:
                cause = result.facts.get("cause") or result.exception
                counts[FailureKind(exercise.id, result.message, cause)] += 1
    return counts
