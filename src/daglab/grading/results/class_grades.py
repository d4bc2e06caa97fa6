"""The grades of a class, computed from a snapshot of its results directory."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from daglab.course import Course
from daglab.errors import DaglabError
from daglab.grading.results import saved_marks
from daglab.grading.results.check_versions import CheckVersions
from daglab.grading.results.course_identity import verify_course
from daglab.grading.results.grades import Grade
from daglab.grading.results.lesson_selection import load_assignment
from daglab.grading.results.rubric import Rubric, parse_rubric, read_rubric
from daglab.grading.results.scoring import compute_grade
from daglab.grading.results.similarity import build_similarity_notes
from daglab.grading.results.store import Store, lock_directory
from daglab.grading.results.student_submissions import StudentSubmissions, load_submissions
from daglab.grading.submissions.answers import Answer
from daglab.grading.submissions.models import Sender
from daglab.grading.submissions.student_resolver import Student


class ClassGrades:
    """The students and the assignment of a store. Grades are computed for a given rubric."""

    def __init__(self, course: Course, store: Store) -> None:
        """Read the submissions in `store`, whose index must already have its lessons."""
        self.store = store
        self.rubric_path = store.output_directory / "marking.toml"
        self.assignment = load_assignment(course, store.index)
        self.submissions = load_submissions(store, self.assignment)
        self.students = [submissions.student for submissions in self.submissions]
        self.checks = CheckVersions(self.assignment, store.index)

    def reload(self) -> ClassGrades:
        """Return a new snapshot if another process has changed the store, or else `self`."""
        if self.store.is_stale():
            return load_class_grades(self.assignment.course, self.store.output_directory)
        return self

    def load_rubric(self) -> Rubric:
        """Read the current marking.toml."""
        return read_rubric(self.rubric_path, self.assignment, self.students)

    def parse_rubric(self, content: bytes) -> Rubric:
        """Parse and validate `content` as the marking.toml of this class."""
        return parse_rubric(content, self.rubric_path, self.assignment, self.students)

    def describe_overwritten_marks(self, should_forget: bool = False) -> list[str]:
        """Return message lines that list the saved marks that another program has overwritten.

        With `should_forget`, later calls do not report the same changes again.
        """
        directory = self.store.output_directory
        with lock_directory(directory):
            rubric = self.load_rubric()
            lines = saved_marks.describe_overwritten_marks(directory, rubric)
            if lines and should_forget:
                saved_marks.forget_overwritten_marks(directory, rubric)
        return lines

    def compute_grade(self, submissions: StudentSubmissions, rubric: Rubric) -> Grade:
        """Return the grade of the student of `submissions` under `rubric`."""
        grade = compute_grade(submissions, self.assignment, rubric, self.checks)
        grade.similarity_notes = self._similarity_notes.get(submissions.student, [])
        return grade

    def compute_grades(self, rubric: Rubric) -> list[Grade]:
        """Return the grade of each student under `rubric`, sorted by name."""
        return [self.compute_grade(submissions, rubric) for submissions in self.submissions]

    def list_code_answers(
        self, submissions: StudentSubmissions
    ) -> Iterator[tuple[str, Sender, Answer]]:
        """Yield (exercise id, sender, answer) for each answer whose check result can be scored."""
        for exercise in self.assignment.exercises:
            for attempt in submissions.list_candidates(exercise):
                if exercise.id in attempt.answers:
                    yield exercise.id, attempt.upload.sender, attempt.answers[exercise.id]

    @cached_property
    def _similarity_notes(self) -> dict[Student, list[str]]:
        answers = {
            submissions.student: submissions.get_latest_answers(self.assignment)
            for submissions in self.submissions
        }
        return build_similarity_notes(answers, self.assignment)


def load_class_grades(course: Course, output_directory: Path) -> ClassGrades:
    """Load the results in `output_directory` without changing them.

    Raises DaglabError if the directory has no grades, or belongs to another course.
    """
    store = Store(output_directory)
    if not store.index.lessons:
        raise DaglabError(
            f"{output_directory} contains no grades. Run `daglab grade` first, or pass the results "
            "directory as --out."
        )
    verify_course(course, store)
    return ClassGrades(course, store)
