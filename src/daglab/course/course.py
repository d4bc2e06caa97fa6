"""The `Course` class: the shipped course, optionally extended by an instructor's directory."""

import os
import re
from collections.abc import Iterator
from functools import lru_cache, reduce
from pathlib import Path
from typing import Any

from daglab.course import cells, lesson_loader
from daglab.course.models import Exercise, Lesson, Question
from daglab.course.package_paths import get_shipped_root
from daglab.course.schemas import CourseSettings
from daglab.errors import DaglabError
from daglab.toml_loader import read_toml

_NOTEBOOK_NAME_PATTERN = re.compile(r"[0-9]{2}_.*\.ipynb")
_LESSON_RANGE_PATTERN = re.compile(r"\s*([0-9]{1,2})\s*(?:-\s*([0-9]{1,2})\s*)?")
_ITEM_ID_PATTERN = re.compile(r"(\d{1,2})\.(q?\d+)")


def _read_settings(root: Path) -> Iterator[CourseSettings]:
    """Yield course.toml, then own.toml, which holds the instructor's settings in a handout."""
    for file_name in ("course.toml", "own.toml"):
        yield read_toml(root / "course" / file_name, CourseSettings)


@lru_cache(maxsize=16)
def _index_notebooks(
    directory_listings: tuple[tuple[Path, tuple[str, ...]], ...],
) -> dict[int, Path]:
    """Map lesson numbers to paths, given (directory, file names) pairs. Later pairs override."""
    paths = {
        int(file_name[:2]): directory / file_name
        for directory, file_names in directory_listings
        for file_name in sorted(filter(_NOTEBOOK_NAME_PATTERN.fullmatch, file_names))
    }
    return dict(sorted(paths.items()))


def _find_lesson_notebook(directory: Path, number: int) -> Path | None:
    """Return the notebook of lesson `number` in `directory`. Raise DaglabError for several."""
    paths = sorted(directory.glob(f"{number:02}_*.ipynb"))
    if len(paths) > 1:
        raise DaglabError(
            f"{directory} has {len(paths)} notebooks for lesson {number}: "
            f"{', '.join(path.name for path in paths)}. Keep one notebook, and move the other "
            "notebooks to another directory."
        )
    return paths[0] if paths else None


class Course:
    """The lessons and settings under `root`, the parent of course/, notebooks/ and solutions/.

    `roots` lists the shipped course first if `root` extends it. Lessons are loaded on first use, so
    an error in one lesson does not affect the others.
    """

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        if not self.is_course_directory(root):
            raise DaglabError(f"{root} is not a course directory: course/course.toml is missing.")
        extends_shipped_course = next(_read_settings(root)).extends_daglab
        self.roots = [get_shipped_root(), self.root] if extends_shipped_course else [self.root]
        self.settings = CourseSettings()
        for course_root in self.roots:
            for settings in _read_settings(course_root):
                self.settings = self.settings.merge(settings)
        self._lessons: dict[int, Lesson] = {}

    @staticmethod
    def is_course_directory(root: Path) -> bool:
        """Return True if `root` contains course/course.toml."""
        return (root / "course" / "course.toml").is_file()

    @classmethod
    def find(cls, directory: Path) -> Course:
        """Return the course at `directory` or its nearest parent, or else the shipped course."""
        candidates = (directory, *directory.parents)
        return cls(next(filter(cls.is_course_directory, candidates), get_shipped_root()))

    # Files

    def _list_notebooks(self, directory_name: str) -> dict[int, Path]:
        directories = filter(Path.is_dir, (root / directory_name for root in self.roots))
        return _index_notebooks(tuple((path, tuple(os.listdir(path))) for path in directories))

    @property
    def notebook_paths(self) -> dict[int, Path]:
        """The learner notebooks, by lesson number."""
        return self._list_notebooks("notebooks")

    @property
    def solution_paths(self) -> dict[int, Path]:
        """The solution notebooks, by lesson number. A handout has none."""
        return self._list_notebooks("solutions")

    def parse_lesson_number(self, lesson: str | int) -> int:
        """Return the number of `lesson`, given as 6, "06", or a notebook's name or path."""
        if isinstance(lesson, int) and lesson in self._lessons:
            return lesson
        stem = Path(str(lesson)).stem
        paths_by_lesson = self.solution_paths | self.notebook_paths
        for number, path in paths_by_lesson.items():
            if stem == path.stem or stem.zfill(2) == path.name[:2]:
                return number
        available_numbers = ", ".join(f"{number:02}" for number in sorted(paths_by_lesson))
        raise DaglabError(f"There is no lesson {lesson!r}. The lessons are {available_numbers}.")

    def parse_lesson_numbers(self, selection: object) -> list[int]:
        """Return the sorted lesson numbers in a `selection` such as "8", "6-9" or "0,6-9"."""
        numbers: set[int] = set()
        for part in str(selection).split(","):
            match = _LESSON_RANGE_PATTERN.fullmatch(part)
            lesson_range = range(int(match[1]), int(match[2] or match[1]) + 1) if match else None
            if not lesson_range:
                raise DaglabError(
                    f"{selection!r} is not a valid list of lessons. Use a number, a range or "
                    "both, such as 8, 6-9 or 0,6-9."
                )
            numbers.update(lesson_range)
        return sorted(map(self.parse_lesson_number, numbers))

    def get_notebook_path(self, lesson: str | int) -> Path:
        """Return the path of the learner notebook of `lesson`, which must have been built."""
        number = self.parse_lesson_number(lesson)
        for root in reversed(self.roots):
            if path := _find_lesson_notebook(root / "notebooks", number):
                return path
        raise DaglabError(f"Lesson {number} is not built yet. Run `daglab build {number}`.")

    def list_solution_paths(self, number: int) -> list[Path]:
        """Return the shipped solution notebook of lesson `number`, then the instructor's."""
        paths = (_find_lesson_notebook(root / "solutions", number) for root in self.roots)
        return [path for path in paths if path]

    def read_solution_notebook(self, number: int) -> dict[str, Any]:
        """Return the solution of lesson `number`, with any cells that the instructor added.

        In a handout, the returned notebook has no cells.
        """
        notebooks = map(cells.read_notebook, self.list_solution_paths(number))
        return reduce(cells.merge_notebooks, notebooks, {"cells": []})

    def list_lesson_directories(self, number: int) -> list[Path]:
        """Return the directories course/NN_*/ of lesson `number`, the shipped one first."""
        return [path for root in self.roots for path in sorted(root.glob(f"course/{number:02}_*/"))]

    def get_shared_path(self, file_name: str) -> Path:
        """Return the path of course/shared/`file_name`. The instructor's file takes precedence."""
        paths = [root / "course" / "shared" / file_name for root in reversed(self.roots)]
        return next(filter(Path.exists, paths), paths[0])

    @property
    def helper_paths(self) -> dict[str, Path]:
        """The helper modules that are always in dags/, by file name."""
        return {name: self.get_shared_path(name) for name in self.settings.helpers}

    # Lessons

    def get_lesson(self, lesson: str | int) -> Lesson:
        """Return `lesson` with its checks, hints, starter code and solutions."""
        number = self.parse_lesson_number(lesson)
        if number not in self._lessons:
            self._lessons[number] = self._load_lesson(number)
        return self._lessons[number]

    def list_lessons(self) -> list[Lesson]:
        """Load and return every built lesson, in order."""
        return [self.get_lesson(number) for number in self.notebook_paths]

    def load_definitions(self, number: int) -> Lesson:
        """Return what course/NN_*/ defines for lesson `number`, without reading its notebooks."""
        lesson_loader.register_course_package([root / "course" for root in self.roots])
        lesson = Lesson(number)
        for directory in self.list_lesson_directories(number):
            lesson_loader.load_lesson_directory(lesson, directory)
        return lesson

    def _load_lesson(self, number: int) -> Lesson:
        lesson = self.load_definitions(number)
        notebook_path = self.get_notebook_path(number)
        learner_notebook = cells.read_notebook(notebook_path)
        solution_notebook = self.read_solution_notebook(number)
        for exercise in lesson.exercises.values():
            exercise.fixtures = self.helper_paths | exercise.fixtures
            exercise.starter = cells.extract_answer_files(learner_notebook, exercise.id)
            exercise.solution = cells.extract_answer_files(solution_notebook, exercise.id)
            if not exercise.starter:
                raise DaglabError(
                    f"{notebook_path} has no `%%dag` answer cell for exercise {exercise.id}. Add "
                    f"the cell to the solution notebook, then run `daglab build {number}`."
                )
        return lesson

    def _resolve_item_id(self, item_id: object, example: str) -> tuple[Lesson, str]:
        """Return the lesson of an exercise id or question id, and the id in normalized form."""
        match = _ITEM_ID_PATTERN.fullmatch(str(item_id).strip().lower())
        if not match:
            raise DaglabError(f'{item_id!r} is not a valid id. Use a string such as "{example}".')
        lesson_number, item_number = match.groups()
        return self.get_lesson(lesson_number), f"{int(lesson_number)}.{item_number}"

    def get_exercise(self, exercise_id: str) -> Exercise:
        """Return the exercise with an `exercise_id` such as "6.2"."""
        lesson, exercise_id = self._resolve_item_id(exercise_id, "6.2")
        if exercise_id not in lesson.exercises:
            raise DaglabError(
                f"There is no exercise {exercise_id}. The exercises of lesson {lesson.number} "
                f"are: {', '.join(lesson.exercises) or 'none'}."
            )
        return lesson.exercises[exercise_id]

    def get_question(self, question_id: str) -> Question:
        """Return the prediction question with a `question_id` such as "6.q1"."""
        lesson, question_id = self._resolve_item_id(question_id, "6.q1")
        if question_id not in lesson.questions:
            raise DaglabError(
                f"There is no question {question_id}. The questions of lesson {lesson.number} "
                f"are: {', '.join(lesson.questions) or 'none'}."
            )
        return lesson.questions[question_id]
