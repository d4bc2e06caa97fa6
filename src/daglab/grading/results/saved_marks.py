"""Records the marks that the marking page saved, to detect when another program overwrites one.

An editor can save a version of marking.toml that it loaded before those marks were written.
"""

from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from daglab.file_io import write_atomic
from daglab.formatting import truncate_text
from daglab.grading.results.rubric import Rubric, format_points

FILE_NAME = "saved-marks.json"
MAX_DISPLAYED_VALUE_LENGTH = 60


class MarkKey(NamedTuple):
    """Identifies one field of one override."""

    student: str
    exercise: str
    answer: str
    field: str


_Marks = dict[MarkKey, str]
_MARKS_ADAPTER = TypeAdapter(list[tuple[MarkKey, str]])


def record_changes(output_directory: Path, old_rubric: Rubric, new_rubric: Rubric) -> None:
    """Record the fields that a save changed. The caller holds `lock_directory`."""
    old_marks, new_marks = _collect_marks(old_rubric), _collect_marks(new_rubric)
    saved_marks = _read_marks(output_directory)
    for key in old_marks | new_marks:
        if old_marks.get(key) != new_marks.get(key):
            saved_marks[key] = new_marks.get(key, "")
    _write_marks(output_directory, saved_marks)


def describe_overwritten_marks(output_directory: Path, rubric: Rubric) -> list[str]:
    """Return a message, as lines, about the saved marks that have another value in `rubric`.

    The caller holds `lock_directory`, and has read `rubric` while holding it.
    """
    current_marks = _collect_marks(rubric)
    lines = [
        f"  {key.student}, {key.exercise}, {key.field}: saved as {_format_value(value)}, "
        f"now {_format_value(current_marks.get(key, ''))}"
        for key, value in _read_marks(output_directory).items()
        if current_marks.get(key, "") != value
    ]
    if not lines:
        return []
    return [
        "Another program changed these marks in marking.toml after the marking page saved them:",
        *lines,
        f"If the change was unintended, restore the marks from {output_directory / 'backups'}.",
    ]


def forget_overwritten_marks(output_directory: Path, rubric: Rubric) -> None:
    """Stop reporting the marks that differ in `rubric`. The caller holds `lock_directory`."""
    current_marks = _collect_marks(rubric)
    unchanged_marks = {
        key: value
        for key, value in _read_marks(output_directory).items()
        if current_marks.get(key, "") == value
    }
    _write_marks(output_directory, unchanged_marks)


def _collect_marks(rubric: Rubric) -> _Marks:
    """Return the value of each field that an override of `rubric` sets."""
    return {
        MarkKey(override.student, override.exercise, override.answer, field): value
        for override in rubric.all_overrides
        for field, value in (
            ("points", format_points(override.points)),
            ("comment", override.feedback_text),
        )
        if value
    }


def _format_value(value: str) -> str:
    return f'"{truncate_text(value, MAX_DISPLAYED_VALUE_LENGTH)}"' if value else "empty"


def _read_marks(output_directory: Path) -> _Marks:
    try:
        return dict(_MARKS_ADAPTER.validate_json((output_directory / FILE_NAME).read_bytes()))
    except FileNotFoundError, ValidationError:
        return {}


def _write_marks(output_directory: Path, marks: _Marks) -> None:
    write_atomic(output_directory / FILE_NAME, _MARKS_ADAPTER.dump_json(list(marks.items())))
