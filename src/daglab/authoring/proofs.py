"""Test answers for a lesson's checks. Each proofs.py defines `ANSWERS = [Wrong(...), ...]`."""

from dataclasses import dataclass, field

from daglab.course import Course
from daglab.course.lesson_loader import load_definition
from daglab.errors import DaglabError


@dataclass
class Answer:
    """A variant of the solution of `exercise`.

    `files` replaces whole files of the solution. `edits` then maps old text to new text.
    """

    exercise: str
    name: str
    edits: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict, kw_only=True)

    def build_files(self, course: Course) -> dict[str, str]:
        """Return the content of the answer by file name."""
        files = course.get_exercise(self.exercise).solution | self.files
        for old_text, new_text in self.edits.items():
            if not any(old_text in content for content in files.values()):
                raise DaglabError(
                    f"The answer {self.name!r} to exercise {self.exercise} replaces {old_text!r}, "
                    "but the solution does not contain that text. Update proofs.py."
                )
            files = {name: content.replace(old_text, new_text) for name, content in files.items()}
        return files


class Right(Answer):
    """A correct answer in another style. It must pass the check."""


@dataclass
class Wrong(Answer):
    """A plausible mistake. The result must be "not yet", and its text must contain `says`."""

    says: str = field(kw_only=True)


class Constant(Wrong):
    """An incorrect answer that returns hard-coded values."""


def load_proof_answers(course: Course) -> list[Answer]:
    """Return the `ANSWERS` of every proofs.py in `course`."""
    answers: list[Answer] = []
    for lesson in course.list_lessons():
        for directory in course.list_lesson_directories(lesson.number):
            answers += load_definition(directory / "proofs.py", "ANSWERS", list) or []
    return answers
