"""Saves one field of one override in marking.toml, with optimistic concurrency control.

Each update carries the value that the browser last saw, and is rejected if the file has another.
The file is replaced only if its content is still the content that the update was applied to.
"""

import re
import secrets
from codecs import BOM_UTF8
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path

from pydantic import BaseModel, Field

from daglab.errors import DaglabError
from daglab.file_io import write_atomic
from daglab.formatting import truncate_text
from daglab.grading.manual import toml_editor
from daglab.grading.manual.review_items import (
    FieldName,
    ReviewItem,
    find_review_item,
    list_review_items,
)
from daglab.grading.results import saved_marks
from daglab.grading.results.class_grades import ClassGrades
from daglab.grading.results.rubric import (
    ANSWER_DIGEST_LENGTH,
    Override,
    Rubric,
    format_points,
    render_rubric_template,
)
from daglab.grading.results.store import lock_directory, read_optional_file

MAX_COMMENT_LENGTH = 20_000  # characters
MAX_SAVE_ATTEMPTS = 5
_POINTS_PATTERN = re.compile(r"[0-9]{1,6}([.,][0-9]{0,2})?|[.,][0-9]{1,2}")


class FieldUpdate(BaseModel):
    """A request to change one field of one card."""

    exercise: str
    name: str  # of the student or group
    answer: str = Field(min_length=ANSWER_DIGEST_LENGTH)  # the digest of the displayed answer
    field: FieldName
    value: str  # as typed; an empty string clears the field
    previous_value: str  # the saved value that the browser last received


class EditConflictError(DaglabError):
    """The field was changed in marking.toml after the browser loaded it."""

    def __init__(self, field: FieldName, current_value: str) -> None:
        change = f'changed the {field} to "{current_value}"'
        if not current_value:
            change = f"cleared the {field}"
        super().__init__(
            f"Another browser tab or a text editor {change}. Choose which value to keep."
        )
        self.current_value = current_value


class StaleAnswerError(DaglabError):
    """The answer on the card is no longer among the graded answers of the student."""

    def __init__(self, update: FieldUpdate) -> None:
        super().__init__(
            f"The answer of {update.name} to exercise {update.exercise} on this page is outdated. "
            "Copy your unsaved points and comment, then reload the page to see the current answers."
        )


class OverrideWriter:
    """Applies field updates to marking.toml, and keeps a backup of what it wrote."""

    def __init__(self) -> None:
        self._last_written_content: bytes | None = None
        self._backup_path: Path | None = None

    def save_field(self, class_grades: ClassGrades, update: FieldUpdate) -> Rubric:
        """Apply `update` to the marking.toml of `class_grades`, and return the new rubric.

        Raises EditConflictError, StaleAnswerError, or DaglabError for an invalid value or file.
        In each case the file is unchanged.
        """
        path = class_grades.rubric_path
        for _ in range(MAX_SAVE_ATTEMPTS):
            old_content = read_optional_file(path)
            content = old_content
            if content is None:
                content = render_rubric_template(class_grades.assignment).encode()
            old_rubric = class_grades.parse_rubric(content)
            new_content = _apply_update(content, old_rubric, class_grades, update)
            # Parsing also guarantees that an invalid file is never saved.
            rubric = class_grades.parse_rubric(new_content)
            record_changes = partial(saved_marks.record_changes, path.parent, old_rubric, rubric)
            if _compare_and_replace(path, old_content, new_content, record_changes):
                self._write_backup(path, old_content, new_content)
                return rubric
        raise DaglabError(
            f"Another program changed {path} during each of {MAX_SAVE_ATTEMPTS} attempts to save. "
            "Close that program, then save again."
        )

    def _write_backup(self, path: Path, old_content: bytes | None, new_content: bytes) -> None:
        """Copy `new_content` to backups/.

        A change by another program starts a new backup file, because that change may have removed
        marks: an editor can save a version of the file that it loaded earlier.
        """
        if self._backup_path is None or old_content != self._last_written_content:
            timestamp = datetime.now().strftime("%Y%m%d-%H%M%S-%f")
            self._backup_path = path.parent / "backups" / f"{path.stem}-{timestamp}{path.suffix}"
        self._last_written_content = new_content
        # The mark is saved, so a failed backup must not be reported as a failed save.
        with suppress(OSError):
            write_atomic(self._backup_path, new_content)


def _compare_and_replace(
    path: Path, expected_content: bytes | None, new_content: bytes, on_replace: Callable[[], None]
) -> bool:
    """Replace `path` if it still has `expected_content`. Return whether it was replaced.

    `on_replace` is called after the replacement, while the directory is still locked.
    """
    # An editor takes no lock, so the slow write comes first and only a rename follows the check.
    temp_path = path.with_name(f".marking-{secrets.token_hex(6)}.tmp")
    try:
        write_atomic(temp_path, new_content)
        with lock_directory(path.parent):
            if read_optional_file(path) != expected_content:
                return False
            temp_path.replace(path)
            with suppress(OSError):  # the mark is saved, so this is not a failed save
                on_replace()
            return True
    finally:
        temp_path.unlink(missing_ok=True)


def _apply_update(
    content: bytes, rubric: Rubric, class_grades: ClassGrades, update: FieldUpdate
) -> bytes:
    """Return the marking.toml `content`, whose parsed form is `rubric`, with `update` applied."""
    review_item = _get_review_item(class_grades, rubric, update)

    value: str | float | None
    if update.field == "points":
        value = _parse_points(update.value, review_item.item_grade.max_points)
        formatted_value = format_points(value)
    else:
        value = _parse_comment(update.value)
        formatted_value = value or ""
    current_value = review_item.field_values[update.field]
    if current_value == formatted_value:
        return content
    if current_value != update.previous_value:
        raise EditConflictError(update.field, current_value)

    text = content.decode("utf-8-sig").replace("\r\n", "\n")
    updated_text = _set_field(text, rubric, review_item, update.field, value)
    return _encode_in_original_format(content, updated_text)


def _get_review_item(class_grades: ClassGrades, rubric: Rubric, update: FieldUpdate) -> ReviewItem:
    """Return the card that `update` refers to, or raise StaleAnswerError."""
    if update.exercise in rubric.points:
        review_items = list_review_items(class_grades.compute_grades(rubric), update.exercise)
        if review_item := find_review_item(review_items, update.name, update.answer):
            return review_item
    raise StaleAnswerError(update)


def _parse_points(text: str, max_points: float) -> float | None:
    """Parse points with a decimal point or comma. Return None for blank `text`."""
    text = text.strip()
    if not text:
        return None
    if _POINTS_PATTERN.fullmatch(text):
        points = float(text.replace(",", "."))
        if points <= max_points:
            return int(points) if points.is_integer() else points
    raise DaglabError(
        f'"{truncate_text(text, 20)}" is not a valid number of points. Enter a number from 0 to '
        f"{format_points(max_points)} with at most two decimals."
    )


def _parse_comment(text: str) -> str | None:
    """Return `text` without surrounding whitespace, or None if `text` is blank."""
    comment = text.strip()
    if len(comment) > MAX_COMMENT_LENGTH:
        raise DaglabError(
            f"The comment has {len(comment):,} characters; the limit is {MAX_COMMENT_LENGTH:,}. "
            "Shorten the comment."
        )
    return comment or None


def _set_field(
    text: str, rubric: Rubric, review_item: ReviewItem, field: FieldName, value: str | float | None
) -> str:
    """Return the TOML `text` with the card's `field` set to `value`. None clears the field."""
    override = review_item.item_grade.override
    if override is None:
        override_values = {
            "student": review_item.name,
            "exercise": review_item.item_grade.exercise.id,
            "answer": review_item.answer_digest,
            field: value,
        }
        return toml_editor.append_override(text, override_values)
    override_index = rubric.all_overrides.index(override)
    other_field: FieldName = "comment" if field == "points" else "points"
    if value is None and not review_item.field_values[other_field]:
        return toml_editor.delete_override(text, override_index)
    return toml_editor.update_override(
        text, override_index, _build_changed_values(override, field, value)
    )


def _build_changed_values(
    override: Override, field: FieldName, value: str | float | None
) -> toml_editor.OverrideValues:
    """Return the TOML keys to change. The page's comment field shows `reason` and `comment`."""
    if field == "comment":
        return {"reason": None, "comment": value}
    if value is None and override.reason:  # `reason` is not valid without `points`
        return {"points": None, "reason": None, "comment": override.feedback_text}
    return {"points": value}


def _encode_in_original_format(original_content: bytes, text: str) -> bytes:
    """Encode `text` with the line endings and the byte order mark of `original_content`."""
    if b"\r\n" in original_content:
        text = text.replace("\n", "\r\n")
    return text.encode("utf-8-sig" if original_content.startswith(BOM_UTF8) else "utf-8")
