"""The lessons, exercises and written questions that are graded together."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

from daglab.course import Course, cells
from daglab.course.models import Exercise, WrittenQuestion
from daglab.errors import DaglabError
from daglab.formatting import natural_sort_key

GradedItem = Exercise | WrittenQuestion


class Assignment:
    """The graded items of some lessons of a course."""

    def __init__(
        self,
        course: Course,
        lessons: Iterable[int] | None = None,
        excluded_ids: Collection[str] = (),
    ) -> None:
        """Select `lessons` (by default, all), without the exercises in `excluded_ids`."""
        self.course = course
        self.lessons = tuple(sorted(course.notebook_paths if lessons is None else set(lessons)))
        self.lesson_titles = [course.get_notebook_path(lesson).stem for lesson in self.lessons]
        self.excluded_ids = excluded_ids

    def __str__(self) -> str:
        return format_lessons(self.lessons)

    @cached_property
    def exercises(self) -> list[Exercise]:
        """The items that have an automatic check."""
        return [
            exercise
            for lesson in self.lessons
            for exercise in self.course.get_lesson(lesson).exercises.values()
            if exercise.id not in self.excluded_ids
        ]

    @cached_property
    def items(self) -> list[GradedItem]:
        """The exercises and the written questions, sorted by id."""
        written_questions = [
            self._add_notebook_text(question)
            for lesson in self.lessons
            for question in self.course.get_lesson(lesson).written_questions.values()
            if question.id not in self.excluded_ids
        ]
        items: list[GradedItem] = [*self.exercises, *written_questions]
        return sorted(items, key=lambda item: natural_sort_key(item.id))

    def get_lesson_items(self, lesson: int) -> list[GradedItem]:
        """Return the items of `lesson`, sorted by id."""
        return [item for item in self.items if item.lesson == lesson]

    def list_course_item_ids(self) -> list[str]:
        """Return the id of each item in the course, omitting lessons that cannot be loaded."""
        return [item.id for item in self._whole_course.items]

    def find_named_lessons(self, path: str) -> set[int]:
        """Return the course's lessons whose notebook title is in the last component of `path`."""
        file_name = path.rpartition("/")[2].casefold()
        return {lesson for lesson, title in self._course_titles.items() if title in file_name}

    @cached_property
    def _course_titles(self) -> dict[int, str]:
        return {lesson: path.stem.casefold() for lesson, path in self.course.notebook_paths.items()}

    @cached_property
    def _whole_course(self) -> Assignment:
        whole_course, _ = load_available_lessons(self.course)
        return whole_course

    def _add_notebook_text(self, question: WrittenQuestion) -> WrittenQuestion:
        """Return `question` with the prompt, starter and solution from its notebooks."""
        path = self.course.get_notebook_path(question.lesson)
        prompt_and_starter = _find_written_cell(cells.read_notebook(path), question.id)
        if prompt_and_starter is None:
            cell_id = cells.format_written_cell_id(question.id)
            raise DaglabError(
                f"{path} has no Markdown cell with the id {cell_id} for written question "
                f"{question.id}. Add the cell to the solution notebook, and run `daglab build`."
            )
        prompt, starter = prompt_and_starter
        solution_notebook = self.course.read_solution_notebook(question.lesson)
        _, solution = _find_written_cell(solution_notebook, question.id) or ("", "")
        return replace(question, prompt=prompt, starter=starter, solution=solution)


def format_lessons(lessons: Iterable[int]) -> str:
    """Return `lessons` as a value for `--lessons`, such as "0,6"."""
    return ",".join(map(str, sorted(lessons)))


def load_available_lessons(course: Course) -> tuple[Assignment, dict[int, DaglabError]]:
    """Return an assignment of all lessons that load, and the error of each other lesson."""
    available_lessons = []
    errors_by_lesson = {}
    for lesson in course.notebook_paths:
        try:
            Assignment(course, [lesson]).get_lesson_items(lesson)
        except DaglabError as error:
            errors_by_lesson[lesson] = error
        else:
            available_lessons.append(lesson)
    return Assignment(course, available_lessons), errors_by_lesson


def _find_written_cell(notebook: dict[str, Any], question_id: str) -> tuple[str, str] | None:
    """Return the prompt above the answer cell of `question_id`, and the text of that cell."""
    prompt = ""
    for cell in notebook["cells"]:
        source = "".join(cell["source"])
        cell_question_id, text = cells.parse_written_answer(cell.get("id", ""), source) or ("", "")
        if cell_question_id == question_id:
            return prompt, text
        prompt = re.sub(r"\A#.*\s*", "", source) if cell["cell_type"] == "markdown" else ""
    return None
