"""Loads the checks, hints and questions in one directory course/NN_*/."""

import importlib.util
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from daglab.course.models import Hidden, Lesson, Question
from daglab.course.schemas import HintsFile, QuestionsFile, WithheldFile
from daglab.errors import DaglabError
from daglab.toml_loader import read_toml


def register_course_package(course_directories: Sequence[Path]) -> None:
    """Make `course_directories` importable as the package `course`. The last one has precedence."""
    search_path = [str(directory) for directory in reversed(course_directories)]
    if getattr(sys.modules.get("course"), "__path__", None) == search_path:
        return
    for module_name in [name for name in sys.modules if name.partition(".")[0] == "course"]:
        del sys.modules[module_name]
    package = ModuleType("course")
    package.__path__ = search_path
    sys.modules["course"] = package


def load_definition[T](path: Path, name: str, expected_type: type[T]) -> T | None:
    """Execute the module at `path`, and return its global `name`; None if the file is missing.

    Raises DaglabError if the module raises, or if `name` is not an instance of `expected_type`.
    """
    if not path.exists():
        return None
    spec = importlib.util.spec_from_file_location(f"course.{path.parent.name}.{path.stem}", path)
    assert spec
    module = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = module
    try:
        # Bypass the bytecode cache, which does not detect a second edit within the same second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        line_numbers = [frame.lineno for frame in frames if frame.filename == str(path)]
        location = f"{path}, line {line_numbers[-1]}" if line_numbers else path
        raise DaglabError(f"{location}: {type(error).__name__}: {error}") from None
    definition = getattr(module, name, None)
    if not isinstance(definition, expected_type):
        raise DaglabError(f"{path} must define `{name}`, of type {expected_type.__name__}.")
    return definition


def load_lesson_directory(lesson: Lesson, directory: Path) -> None:
    """Add the exercises, questions and hidden checks that `directory` defines to `lesson`."""
    _load_exercises(lesson, directory)
    for number, entry in read_toml(directory / "questions.toml", QuestionsFile).root.items():
        question_id = f"{lesson.number}.q{number}"
        lesson.questions[question_id] = Question(question_id, entry.right, entry.model_extra or {})
    _load_hidden_checks(lesson, directory / "hidden.py")


def _load_exercises(lesson: Lesson, directory: Path) -> None:
    checks_path = directory / "checks.py"
    definition = load_definition(checks_path, "lesson", Lesson) or Lesson(lesson.number)
    if definition.number != lesson.number:
        raise DaglabError(
            f"{checks_path} defines Lesson({definition.number}), but its directory is for lesson "
            f"{lesson.number}. Use the same number in checks.py and in the directory name."
        )
    lesson.title = lesson.title or definition.title
    hints_by_exercise = read_toml(directory / "hints.toml", HintsFile).root
    withheld_entries = read_toml(directory / "withheld.toml", WithheldFile).root
    for exercise in definition.exercises.values():
        exercise.hints = hints_by_exercise.get(exercise.number, [])
        if exercise.number in withheld_entries:
            exercise.hints.append(withheld_entries[exercise.number].last_hint)
            exercise.explanation = withheld_entries[exercise.number].why
        exercise.fixtures = {name: directory / "files" / name for name in exercise.fixture_names}
        lesson.add_item(exercise)
    for written_question in definition.written_questions.values():
        lesson.add_item(written_question)
    sorted_exercises = sorted(lesson.exercises.values(), key=lambda exercise: exercise.number)
    lesson.exercises = {exercise.id: exercise for exercise in sorted_exercises}


def _load_hidden_checks(lesson: Lesson, path: Path) -> None:
    hidden_definition = load_definition(path, "hidden", Hidden) or Hidden()
    for exercise_number, check in hidden_definition.checks:
        exercise_id = f"{lesson.number}.{exercise_number}"
        if exercise_id not in lesson.exercises:
            raise DaglabError(
                f"{path} has a check for exercise {exercise_id}, which checks.py does not define. "
                "Correct the exercise number, or delete the hidden check."
            )
        lesson.exercises[exercise_id].hidden_checks.append(check)
