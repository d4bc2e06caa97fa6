"""Moodle: paths like `Full Name_participantId_assignsubmission_file/file`, and the worksheet.

A group's directory has the group's name and the group's id, which can equal a participant's id.
With anonymous marking, the name is "Participant", and the worksheet has no names.
"""

import re
from collections.abc import Sequence

from daglab.errors import DaglabError
from daglab.grading.submissions.archive_reader import SubmittedFile
from daglab.grading.submissions.csv_tables import Table, get_cell
from daglab.grading.submissions.models import Lms, PathMetadata, Sender
from daglab.grading.submissions.name_matching import normalize_text
from daglab.grading.submissions.person import Person
from daglab.grading.submissions.sheet import Row, Sheet, select_grade_column

_DIRECTORY = re.compile(r"(?P<name>.+?)(?:_(?P<id>[0-9]+))?_assignsubmission_")
_IDENTIFIER = re.compile(r"(?P<word>\D+?)\s*(?P<id>[0-9]+)")  # "Participant 123", in any language
_TIMESTAMP_OR_DASH = re.compile(r"-|.{0,40}20[0-9]{2}.{0,30}[0-9][:.][0-9]{2}.{0,10}")
_GROUP_TITLES = ("Group", "Gruppe", "Groupe", "Grupo", "Gruppo", "Groep", "Grupp", "Grupa", "Ryhmä")
_STATUS_TITLES = ("Status", "Statut", "Estado", "Estatus", "Stato", "Tila")
_LOGIN_TITLES = ("Email address", "ID number", "Username")
_MIN_COLUMN_COUNT = 4
_SEPARATOR_NAMES = {",": "Comma", ";": "Semicolon", "\t": "Tab"}


def parse_paths(files: Sequence[SubmittedFile]) -> dict[SubmittedFile, PathMetadata]:
    """Return the metadata of the `files` that Moodle named."""
    metadata = {}
    for file in files:
        if match := next(filter(None, map(_DIRECTORY.match, file.parts)), None):
            name, participant_id = match["name"], match["id"] or ""  # the default group has no id
            sender = Sender(name, participant_id, Lms.MOODLE, anonymous=name == "Participant")
            metadata[file] = PathMetadata(sender)
    return metadata


def parse_sheet(table: Table, column_title: str | None) -> Sheet | None:
    """Return `table` as a Moodle worksheet with the grade column `column_title`, or None.

    In a localized worksheet, the identifier, the name and the maximum are found by position.
    """
    titled_columns = [index for index, title in enumerate(table.header) if title]
    data_rows = table.data_rows
    if len(titled_columns) < _MIN_COLUMN_COUNT or not data_rows:
        return None
    id_column = _find_column(table, "Identifier", titled_columns[0])
    name_column = _find_column(table, "Full name", titled_columns[1])
    if not any(_IDENTIFIER.fullmatch(get_cell(cells, id_column)) for cells in data_rows[:2]):
        return None
    short_titles = {index: () for index in titled_columns if index != id_column}
    grade_column = select_grade_column(table, short_titles, column_title or "Grade")
    max_points_column = _find_column(table, "Maximum Grade", grade_column + 1)
    has_names = name_column not in table.find_columns(*_STATUS_TITLES, *_GROUP_TITLES)
    rows = []
    for cells in data_rows:
        match = _IDENTIFIER.fullmatch(get_cell(cells, id_column))
        if not match:
            continue
        name = get_cell(cells, name_column) if has_names else ""
        person = Person(
            name=name or match["word"],
            id=match["id"],
            system=Lms.MOODLE,
            logins=table.get_values(cells, *_LOGIN_TITLES),
            group=table.get_first_value(cells, *_GROUP_TITLES),
            anonymous_name=match["word"],
        )
        max_points_text = get_cell(cells, max_points_column)
        if not max_points_text:
            raise DaglabError(
                f"the row of {person} has no maximum grade for the column "
                f"{table.header[grade_column]!r}. Download the grading worksheet again"
            )
        rows.append(Row(person, cells, max_points_text))
    key_columns = [
        id_column,
        max_points_column,
        *table.find_columns(*_LOGIN_TITLES, *_GROUP_TITLES),
        *_find_last_modified_column(table, rows, max_points_column + 1),
    ]
    if has_names:
        key_columns.append(name_column)
    return Sheet(table, grade_column, rows, key_columns, _list_import_steps(table))


def _find_column(table: Table, english_title: str, default_index: int) -> int:
    """Return the index of the column `english_title`, or `default_index` if there is none."""
    return next(iter(table.find_columns(english_title)), default_index)


def _find_last_modified_column(table: Table, rows: Sequence[Row], first_index: int) -> list[int]:
    """Return the index of `Last modified (grade)` as a list of at most one item.

    Moodle's importer requires this column. In every language it is the last column that has a title
    with parentheses or contains only timestamps. Only feedback columns follow it.
    """
    if columns := table.find_columns("Last modified (grade)"):
        return columns[:1]
    for index in reversed(range(first_index, len(table.header))):
        has_parentheses = normalize_text(table.header[index]).endswith(")")
        values = (get_cell(row.cells, index) for row in rows)
        if has_parentheses or all(map(_TIMESTAMP_OR_DASH.fullmatch, values)):
            return [index]
    return []


def _list_import_steps(table: Table) -> tuple[str, ...]:
    return (
        "In Moodle, open the assignment's submissions, select 'Upload grading worksheet', and "
        f"choose the file, with the separator '{_SEPARATOR_NAMES[table.delimiter]}'.",
        "Select 'Allow updating records that have been modified more recently in Moodle than in "
        "the spreadsheet'. Otherwise Moodle skips each student whose grade or feedback changed "
        "after the worksheet was downloaded.",
        "Upload the worksheet, review the listed changes, and select Confirm.",
    )
