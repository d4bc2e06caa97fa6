"""Parses paths that no LMS wrote, such as `ada_06.ipynb` or `ada/06_task_based_assets.ipynb`.

The label of a path component is its name without the file extension and without the lesson's title
or number. No other word is removed. The first label of a path is the sender's name, and
ambiguities.py reports the cases in which that can be wrong.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from daglab.grading.submissions.archive_reader import (
    NOTEBOOK_DIRECTORIES,
    PathParts,
    SubmittedFile,
)
from daglab.grading.submissions.models import PathMetadata, Sender
from daglab.grading.submissions.name_matching import normalize_text

_EXTENSIONS = re.compile(r"(\.(ipynb|txt|json|zip))+$", re.IGNORECASE)
# Jupyter, Canvas and browsers append these suffixes to a duplicate file name.
_COPY_SUFFIX = r"(?:-Copy[0-9]+|-[0-9]| ?\([0-9]{1,2}\))"
# Names that programs choose: Jupyter's for a new notebook, and git's for a clone of the course.
_DEFAULT_NAME = re.compile(rf"(?:Untitled[0-9]*|daglab(?:-main)?){_COPY_SUFFIX}?", re.IGNORECASE)
_SHORT_NUMBER = re.compile(
    r"(?:(?<![^\W_])(?:lesson[-_ ]?|l))?(?<![0-9(])(?P<number>[0-9]{1,2})(?![^\W_])", re.IGNORECASE
)
_SEPARATORS = "-_ ."

Lessons = Mapping[SubmittedFile, Collection[int]]
# A parent directory, and the text before and after a number in the name of one of its entries.
_NumberPosition = tuple[PathParts, str, str]


def parse_paths(
    lessons: Lessons, download_name: str, lesson_titles: Sequence[str]
) -> dict[SubmittedFile, PathMetadata]:
    """Return the sender of each key of `lessons`. Its name is "" if the path has no label.

    `lessons` has the lesson numbers that can occur in each path. `download_name` is the sender's
    name if no path has a label. `lesson_titles` are the stems of the course's notebooks.
    """
    parser = _LabelParser(lessons, lesson_titles)
    labels = {file: parser.list_labels(file, download_name) for file in lessons}
    while _has_wrapper_directory(labels, lessons):
        labels = {file: file_labels[1:] for file, file_labels in labels.items()}
    has_labels = any(labels.values())
    has_copies = _has_sibling_copies(lessons)
    is_course_copy = _is_one_course_directory(lessons, download_name)
    metadata = {}
    for file, file_labels in labels.items():
        download_label = parser.parse_label(download_name, (), lessons[file])
        if not has_labels:
            # `06.ipynb` and `06 (1).ipynb` can be saved email attachments of two students.
            file_labels = ["", download_label] if has_copies else [download_label]
        elif is_course_copy and download_label and file_labels:
            # Either name can be the student's, and the other one the assignment's.
            file_labels = ["", download_label, *file_labels]
        name, *inner_names = file_labels or [""]
        metadata[file] = PathMetadata(Sender(name, inner_names=tuple(inner_names)))
    return metadata


def parse_sender(file: SubmittedFile) -> Sender:
    """Return a sender whose labels are the components of the path of `file`, without extensions."""
    name, *inner_names = (part.rpartition(".")[0] or part for part in file.parts)
    return Sender(name, inner_names=tuple(inner_names))


class _LabelParser:
    """Removes references to lessons from the path components of one download."""

    def __init__(self, lessons: Lessons, lesson_titles: Sequence[str]) -> None:
        self._lessons = lessons
        self._title_patterns = [
            re.compile(
                "[-_ ]".join(map(re.escape, title.split("_"))) + rf"(?:{_COPY_SUFFIX}$)?",
                re.IGNORECASE,
            )
            for title in lesson_titles
        ]
        # In `student_06`, 06 is not a lesson if `student_07` beside it does not contain lesson 7.
        self._non_lesson_positions: set[_NumberPosition] = set()
        for file, file_lessons in lessons.items():
            for depth, part in enumerate(file.parts):
                for match in _SHORT_NUMBER.finditer(self._remove_titles(part)):
                    if int(match["number"]) not in file_lessons:
                        self._non_lesson_positions.add(
                            _get_number_position(file.parts[:depth], match)
                        )

    def list_labels(self, file: SubmittedFile, download_name: str) -> list[str]:
        """Return the non-empty labels of the path of `file`, from the outermost component."""
        labels: list[str] = []
        for depth, part in enumerate(file.parts):
            is_directory = depth < len(file.parts) - 1
            if is_directory and depth == 0 and part == download_name:
                continue  # an archive often contains one directory with the archive's name
            if is_directory and part in NOTEBOOK_DIRECTORIES:
                if labels and part == "work":
                    break  # all files in a student's work/ directory belong to that student
                continue
            if label := self.parse_label(part, file.parts[:depth], self._lessons[file]):
                labels.append(label)
        return labels

    def parse_label(self, part: str, parent_parts: PathParts, lessons: Collection[int]) -> str:
        """Return the label of the path component `part`, for a file that contains `lessons`."""
        text = self._remove_titles(part)

        def remove_lesson_number(match: re.Match[str]) -> str:
            is_lesson = int(match["number"]) in lessons
            if (
                is_lesson
                and _get_number_position(parent_parts, match) not in self._non_lesson_positions
            ):
                return ""
            return match[0]

        label = _collapse_separators(_SHORT_NUMBER.sub(remove_lesson_number, text))
        is_copy_suffix = re.fullmatch(r"\([0-9]{1,2}\)|Copy[0-9]+", label)
        return "" if is_copy_suffix or _DEFAULT_NAME.fullmatch(label) else label

    def _remove_titles(self, part: str) -> str:
        text = _EXTENSIONS.sub("", part)
        for pattern in self._title_patterns:
            text = pattern.sub("", text)
        return _collapse_separators(text)


def _get_number_position(parent_parts: PathParts, match: re.Match[str]) -> _NumberPosition:
    prefix, suffix = match.string[: match.start("number")], match.string[match.end() :]
    return parent_parts, normalize_text(prefix), normalize_text(suffix)


def _collapse_separators(text: str) -> str:
    return re.sub(r"([-_ .])[-_ .]+", r"\1", text).strip(_SEPARATORS)


def _has_wrapper_directory(
    labels_by_file: Mapping[SubmittedFile, list[str]], lessons_by_file: Lessons
) -> bool:
    """Return whether all files are in one directory, with different labels for the same lesson."""
    if any(len(file_labels) < 2 for file_labels in labels_by_file.values()):
        return False
    if len({file_labels[0] for file_labels in labels_by_file.values()}) != 1:
        return False
    inner_labels_by_lesson: dict[int, set[tuple[str, ...]]] = {}
    for file, file_labels in labels_by_file.items():
        for lesson in lessons_by_file[file]:
            inner_labels_by_lesson.setdefault(lesson, set()).add(tuple(file_labels[1:]))
    return any(len(inner_labels) > 1 for inner_labels in inner_labels_by_lesson.values())


def _has_sibling_copies(lessons_by_file: Lessons) -> bool:
    """Return whether two readable notebooks at the top level contain the same lesson."""
    lesson_counts = Counter(
        lesson
        for file, file_lessons in lessons_by_file.items()
        if len(file.parts) == 1 and file.cells is not None
        for lesson in file_lessons
    )
    return any(count > 1 for count in lesson_counts.values())


def _is_one_course_directory(files: Collection[SubmittedFile], download_name: str) -> bool:
    """Return whether `files` are one copy of a course directory that has a different name."""
    roots = {file.parts[0] for file in files}
    subdirectories = {file.parts[1] for file in files if len(file.parts) > 2}
    return len(roots) == 1 and download_name not in roots and subdirectories >= NOTEBOOK_DIRECTORIES
