"""Decides which lessons and items a results directory grades."""

from collections.abc import Mapping

from daglab.course import Course
from daglab.course.cells import format_answer_cell_id, format_written_cell_id
from daglab.course.models import Exercise
from daglab.errors import DaglabError
from daglab.formatting import format_count, truncate_text
from daglab.grading.assignment import Assignment, GradedItem, format_lessons
from daglab.grading.results.course_identity import list_custom_directories
from daglab.grading.results.schema import ResultsIndex
from daglab.grading.results.store import Store
from daglab.grading.results.student_submissions import load_submissions
from daglab.grading.runner.check_fingerprint import get_check_path, is_custom_path
from daglab.grading.submissions.name_matching import replace_unprintable

MAX_NAMES_WIDTH = 120


class AmbiguousLessonsError(DaglabError):
    """The students attempted different lessons, and `--lessons` was not given."""


def set_lessons(store: Store, lessons: list[int]) -> None:
    """Set the assignment to `lessons`, a subset or a superset of the stored lessons."""
    stored_lessons = set(store.index.lessons)
    if not (stored_lessons <= set(lessons) or stored_lessons >= set(lessons)):
        raise DaglabError(
            f"{store.output_directory} has grades for --lessons "
            f"{format_lessons(stored_lessons)}, but you selected {format_lessons(lessons)}. Each "
            "assignment needs its own results directory. Choose another --out."
        )
    store.index.lessons = sorted(lessons)
    store.index.has_fixed_lessons = True


def infer_lessons(
    store: Store, whole_course: Assignment, load_errors: Mapping[int, DaglabError]
) -> list[int]:
    """Return the lessons that the students attempted.

    `whole_course` has each lesson that loads, and `load_errors` the error of each other lesson.
    Raises AmbiguousLessonsError unless all students with an attempt have the same lessons.
    """
    for lesson, error in load_errors.items():
        if _has_answer_cell(store, lesson):
            raise error
    names_by_lessons: dict[tuple[int, ...], list[str]] = {}
    submitted_lessons: set[int] = set()
    for submissions in load_submissions(store, whole_course):
        latest_attempts = {
            lesson: attempts[0] for lesson, attempts in submissions.attempts.items() if attempts
        }
        submitted_lessons |= latest_attempts.keys()
        attempted_lessons = tuple(
            lesson for lesson, attempt in latest_attempts.items() if attempt.attempted_ids
        )
        if attempted_lessons:
            names_by_lessons.setdefault(attempted_lessons, []).append(str(submissions.student))
    if len(names_by_lessons) > 1:
        raise AmbiguousLessonsError(_format_ambiguity(names_by_lessons))
    return sorted(next(iter(names_by_lessons), None) or submitted_lessons or whole_course.lessons)


def load_assignment(course: Course, index: ResultsIndex) -> Assignment:
    """Return the assignment of `index`, without items that an upgrade added to a graded lesson."""
    graded_lessons = {int(item_id.partition(".")[0]) for item_id in index.starters}
    added_ids = [
        item.id
        for item in Assignment(course, index.lessons).items
        if item.lesson in graded_lessons
        and item.id not in index.starters
        and not _is_custom_item(item, course)
    ]
    return Assignment(course, index.lessons, excluded_ids=added_ids)


def record_starters(index: ResultsIndex, assignment: Assignment) -> None:
    """Add the items of `assignment`, with their current starters, to `index.starters`."""
    for item in assignment.items:
        starters = index.starters.setdefault(item.id, [])
        if item.starter not in starters:
            starters.append(item.starter)


def _is_custom_item(item: GradedItem, course: Course) -> bool:
    if isinstance(item, Exercise):
        return is_custom_path(get_check_path(item.check), course)
    return bool(list_custom_directories(course, [item.lesson]))


def _has_answer_cell(store: Store, lesson: int) -> bool:
    """Return whether any upload has a cell whose id is that of an answer to `lesson`."""
    id_prefixes = (format_answer_cell_id(f"{lesson}."), format_written_cell_id(f"{lesson}."))
    return any(
        cell.id.startswith(id_prefixes)
        for upload in store.index.uploads
        if upload.digest
        for cell in store.read_cells(upload)
    )


def _format_ambiguity(names_by_lessons: Mapping[tuple[int, ...], list[str]]) -> str:
    """Return the message of AmbiguousLessonsError, with the most common lessons first."""
    lesson_sets = sorted(
        names_by_lessons, key=lambda lessons: (-len(names_by_lessons[lessons]), lessons)
    )
    lines = ["The students attempted different lessons, so the assignment is not known."]
    for lessons in lesson_sets:
        student_names = names_by_lessons[lessons]
        lesson_label = "Lessons" if len(lessons) > 1 else "Lesson"
        student_count_text = format_count(len(student_names), "student")
        name_list = truncate_text("; ".join(student_names), MAX_NAMES_WIDTH)
        lines.append(
            f"  {lesson_label} {format_lessons(lessons)}: {student_count_text} ({name_list})"
        )
    lines.append(
        "Nothing was graded or stored. Add --lessons with the lessons that you assigned, for "
        f"example `--lessons {format_lessons(lesson_sets[0])}`."
    )
    return "\n".join(map(replace_unprintable, lines))
