"""Canvas: files named `name[_LATE]_userId_attachmentId_file`, and the gradebook export.

A group's file has the group's name and one member's id. An anonymous file has neither.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import takewhile

from daglab.errors import DaglabError
from daglab.grading.submissions.archive_reader import SubmittedFile
from daglab.grading.submissions.csv_tables import Table, get_cell, strip_decimal_zeros
from daglab.grading.submissions.models import Lms, PathMetadata, Sender
from daglab.grading.submissions.name_matching import normalize_text
from daglab.grading.submissions.person import Person
from daglab.grading.submissions.sheet import Row, Sheet, select_grade_column

_ATTACHMENT = r"_(?:(?P<attachment_id>[1-9][0-9]{0,18})_(?P<file>.+)|(?:text|link)\.html)"
_ANONYMOUS_FILE = re.compile(r"(?P<late>(?i:late)_)?anon_(?P<id>[A-Za-z0-9]{5})" + _ATTACHMENT)
_NAMED_FILE = re.compile(
    r"(?P<name>.+?)(?P<late>_(?i:late))?_(?P<id>[1-9][0-9]{0,18})" + _ATTACHMENT
)
# The name of a group such as "Team_1" keeps its number, which precedes the two longer ids.
_NUMBERED_GROUP_FILE = re.compile(
    r"(?P<name>\D+_[0-9]{1,2})(?P<late>_(?i:late))?_(?P<id>[1-9][0-9]{2,18})"
    r"_(?!20[0-9]{2}_)(?P<attachment_id>[1-9][0-9]{3,18})_(?P<file>.+)"
)
_DATE = re.compile(r"_20[0-9]{2}_[01]?[0-9]_[0-3]?[0-9](?![0-9_])")
_MAX_YEAR = 2100

_ASSIGNMENT_TITLE = re.compile(r"(?P<title>.*\S)\s*\((?P<id>[0-9]+)\)")
_NAME_TITLES = ("Student", "LastName", "FirstName")
_LOGIN_TITLES = ("SIS User ID", "SIS Login ID")
_KEY_TITLES = (*_NAME_TITLES, "ID", *_LOGIN_TITLES, "Integration ID", "Root Account", "Section")
_EXEMPTIONS = {
    "ex": "is excused (EX)",
    "n/a": "has N/A: the assignment is anonymous, or is not assigned to this student",
}
_IMPORT_STEPS = (
    "In Canvas, open Grades, select Import, and upload the file.",
    "Review the listed changes, and select Save Changes.",
)


def parse_paths(
    files: Sequence[SubmittedFile], lessons: Mapping[SubmittedFile, Sequence[int]]
) -> dict[SubmittedFile, PathMetadata]:
    """Return the metadata of the `files` that Canvas named. `lessons` has each file's lessons.

    A student can choose a file name that resembles the Canvas format. Unless at least half of the
    submissions have that format, only names that pass `_has_strict_format` are accepted.
    """
    metadata = {
        file: file_metadata
        for file in files
        if (file_metadata := _parse_path(file, lessons.get(file, ())))
    }
    readable_files = [file for file in metadata if lessons.get(file)]
    if readable_files and all(
        metadata[file].sender.id in map(str, lessons[file]) for file in readable_files
    ):
        return {}  # as in lesson_6_20231_ada.ipynb, every "user id" is the number of the lesson
    submissions = [file for file in files if file.is_submission]
    if sum(file in metadata for file in submissions) >= len(submissions) / 2:
        return metadata
    return {
        file: path_metadata
        for file, path_metadata in metadata.items()
        if _has_strict_format(path_metadata)
    }


def _parse_path(file: SubmittedFile, lessons: Sequence[int]) -> PathMetadata | None:
    """Return the metadata of the first file or archive name in the path that has Canvas's form."""
    archive_names = [part for part in file.parts[:-1] if part.lower().endswith(".zip")]
    for name in (*archive_names, file.parts[-1]):
        if metadata := _parse_file_name(name, lessons):
            return metadata
    return None


def _parse_file_name(name: str, lessons: Sequence[int]) -> PathMetadata | None:
    if match := _ANONYMOUS_FILE.fullmatch(name):
        sender = Sender("anon", match["id"], Lms.CANVAS, anonymous=True)
    elif match := _NUMBERED_GROUP_FILE.fullmatch(name) or _NAMED_FILE.fullmatch(name):
        sender = Sender(match["name"], match["id"], Lms.CANVAS)
    else:
        return None
    attachment_id = int(match["attachment_id"] or 0)
    if attachment_id:
        # A person wrote ada_20231_10_asset_decorator.ipynb or ada_2026_10_03.ipynb.
        has_date = _DATE.search(name[: match.start("file") + len("03_")])
        if has_date or attachment_id in lessons:
            return None
    return PathMetadata(sender, attachment_id=attachment_id, is_late=bool(match["late"]))


def _has_strict_format(metadata: PathMetadata) -> bool:
    """Return whether the name is one lower-case word, and the attachment id cannot be a year."""
    name = metadata.sender.name
    return name.isalnum() and name == name.lower() and metadata.attachment_id > _MAX_YEAR


def parse_sheet(table: Table, column_title: str | None) -> Sheet | None:
    """Return `table` as a Canvas gradebook with the grade column `column_title`, or None."""
    id_columns = table.find_columns("ID")
    if not id_columns or not table.find_columns(*_NAME_TITLES):
        return None
    assignments = table.match_columns(_ASSIGNMENT_TITLE)
    short_titles = {index: match.groups() for index, match in assignments.items()}
    grade_column = select_grade_column(table, short_titles, column_title)
    points_row = _find_points_row(table, id_columns[0], grade_column)
    max_points_text = get_cell(points_row, grade_column)
    rows = []
    for cells in table.data_rows:
        user_id = strip_decimal_zeros(get_cell(cells, id_columns[0]))
        if user_id.isdecimal():
            name = ", ".join(table.get_values(cells, *_NAME_TITLES))
            logins = table.get_values(cells, *_LOGIN_TITLES)
            person = Person(name, user_id.lstrip("0"), Lms.CANVAS, logins)
            exemption = _EXEMPTIONS.get(normalize_text(get_cell(cells, grade_column)), "")
            rows.append(Row(person, cells, max_points_text, exemption))
    key_columns = table.find_columns(*_KEY_TITLES)
    metadata_rows = [points_row] if points_row else []
    return Sheet(table, grade_column, rows, key_columns, _IMPORT_STEPS, metadata_rows)


def _find_points_row(table: Table, id_column: int, grade_column: int) -> list[str]:
    """Return the `Points Possible` row, or [] if `table` has none.

    Raise DaglabError if a row above the students has a number but another label.
    """
    for cells in table.data_rows:
        if normalize_text(table.get_first_value(cells, *_NAME_TITLES)) == "points possible":
            return cells
    for cells in takewhile(lambda cells: not get_cell(cells, id_column), table.data_rows):
        value = get_cell(cells, grade_column)
        if re.fullmatch(r"[0-9][0-9.,]*", value):
            raise DaglabError(
                f"the row with the value {value!r} has no student id, and is not labeled "
                "`Points Possible`. Export the gradebook again"
            )
    return []
