"""Records the course of a results directory, and refuses any other course.

A path alone does not identify a private course: the directory can be moved, and the grader
container mounts every course at the same path.
"""

from collections.abc import Iterable
from pathlib import Path

from daglab.course import Course
from daglab.errors import DaglabError
from daglab.grading.assignment import Assignment
from daglab.grading.results.schema import CourseRecord
from daglab.grading.results.store import Store
from daglab.grading.runner.check_fingerprint import (
    compute_check_fingerprint,
    is_custom_path,
    is_private_course,
)


class CourseMismatchError(DaglabError):
    """The results directory was graded with another course."""


def build_course_record(assignment: Assignment) -> CourseRecord:
    """Return the record that identifies the course of `assignment`."""
    course = assignment.course
    if not is_private_course(course):
        return CourseRecord()
    return CourseRecord(
        path=str(course.root),
        lesson_directories=list_custom_directories(course, assignment.lessons),
        fingerprints={
            exercise.id: compute_check_fingerprint(exercise, course).custom
            for exercise in assignment.exercises
        },
    )


def list_custom_directories(course: Course, lessons: Iterable[int]) -> list[str]:
    """Return the names of the directories that a private `course` has for `lessons`."""
    return [
        directory.name
        for lesson in lessons
        for directory in course.list_lesson_directories(lesson)
        if is_custom_path(directory, course)
    ]


def verify_course(course: Course, store: Store) -> None:
    """Raise CourseMismatchError unless the results in `store` belong to `course`."""
    record = store.index.course
    message_prefix = f"The results in {store.output_directory} belong to"
    if record and record.path is None and is_private_course(course):
        raise CourseMismatchError(
            f"{message_prefix} the course that comes with daglab, not to the course in "
            f"{course.root}. Run the command from the daglab directory, or choose another --out."
        )
    if record and record.path and not _is_same_private_course(course, record, store.index.lessons):
        directories = ", ".join(record.lesson_directories)
        directory_detail = f" (with the lesson directories {directories})" if directories else ""
        raise CourseMismatchError(
            f"{message_prefix} the course in {record.path}{directory_detail}, not to the course "
            f"in {course.root}. Run the command from {record.path}, or choose another --out."
        )
    for lesson in store.index.lessons:
        if lesson not in course.notebook_paths:
            raise CourseMismatchError(
                f"{message_prefix} a course with lesson {lesson}, which the course in "
                f"{course.root} does not have. Run the command from the directory of the course "
                "that has that lesson, or choose another --out."
            )


def _is_same_private_course(course: Course, record: CourseRecord, lessons: list[int]) -> bool:
    """Return whether `course` is the course of `record`, possibly moved, mounted or copied."""
    if not is_private_course(course) or not set(lessons) <= course.notebook_paths.keys():
        return False
    directories = list_custom_directories(course, lessons)
    if record.lesson_directories and set(record.lesson_directories).isdisjoint(directories):
        return False
    recorded_root = Path(record.path or "")
    if recorded_root == course.root or not _has_course(recorded_root):
        return True
    # Both directories exist, so `course` is accepted only as an unmodified copy.
    fingerprints = build_course_record(Assignment(course, lessons)).fingerprints
    return bool(record.fingerprints) and record.fingerprints.items() <= fingerprints.items()


def _has_course(directory: Path) -> bool:
    try:
        return Course.is_course_directory(directory)
    except OSError:  # a path from another machine or container can be inaccessible
        return False
