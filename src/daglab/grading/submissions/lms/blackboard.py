"""Blackboard: files named `Title_username_attempt_2026-10-10-10-22-00_file`, and the Grade Center.

Each attempt has a .txt receipt of the same name that starts with `Name: Ada Okoro (aokoro)`.
"""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime

from daglab.errors import DaglabError
from daglab.grading.submissions.archive_reader import SubmittedFile
from daglab.grading.submissions.csv_tables import Table
from daglab.grading.submissions.models import Lms, PathMetadata, Sender
from daglab.grading.submissions.person import Person
from daglab.grading.submissions.sheet import Row, Sheet, select_grade_column

_ATTEMPT = re.compile(
    r"(?P<stem>.+_.+?)_attempt_(?P<time>[0-9]{4}(?:-[0-9]{2}){5})(?P<suffix>[_.].*)"
)
_RECEIPT = re.compile(r"[^:]*: *(?P<name>.+) \((?P<username>[^()]+)\)\s*")
_GRADE_TITLE = re.compile(
    r"(?P<title>.*?) *\[[^]:]*: *(?P<max_points>[0-9.,]+)(?P<display>[^]]*)\] *\|(?P<id>[0-9]+)"
)
_KEY_TITLES = ("Last Name", "First Name", "Username", "Student ID")
_IMPORT_STEPS = (
    "In Blackboard, open the Full Grade Center, and select Work Offline, then Upload. In Ultra, "
    "open the Gradebook, and select Upload Gradebook.",
    "Choose the file, keep the assignment's column selected, and submit.",
)


def parse_paths(files: Sequence[SubmittedFile]) -> dict[SubmittedFile, PathMetadata]:
    """Return the metadata of the `files` that Blackboard named.

    Raise DaglabError if a user name is ambiguous and has no receipt.
    """
    matches = {
        file: match
        for file in files
        if (match := next(filter(None, map(_ATTEMPT.match, file.parts)), None))
    }
    senders = _parse_senders(matches)
    return {
        file: PathMetadata(senders[match["stem"]], _parse_time(match["time"]))
        for file, match in matches.items()
    }


def _parse_senders(matches: Mapping[SubmittedFile, re.Match[str]]) -> dict[str, Sender]:
    """Return the sender for each `Title_username` stem in `matches`."""
    senders = {}
    for file, match in matches.items():
        receipt = _RECEIPT.fullmatch(file.first_line) if match["suffix"] == ".txt" else None
        if receipt and match["stem"].endswith(f"_{receipt['username']}"):
            senders[match["stem"]] = Sender(receipt["name"], receipt["username"], Lms.BLACKBOARD)
    # A title and a user name can both contain "_". Without a receipt, the last "_" separates them.
    title_by_username: dict[str, str] = {}
    for stem in sorted({match["stem"] for match in matches.values()} - senders.keys()):
        title, _, username = stem.rpartition("_")
        first_title = title_by_username.setdefault(username, title)
        if first_title != title and "_" in first_title + title:
            raise DaglabError(
                f"`{first_title}_{username}` and `{stem}` can be one student or two students. "
                "Include Blackboard's .txt receipts, which contain the user names"
            )
        senders[stem] = Sender(username, username, Lms.BLACKBOARD)
    return senders


def _parse_time(text: str) -> datetime | None:
    try:
        return datetime.strptime(text, "%Y-%m-%d-%H-%M-%S")
    except ValueError:
        return None


def parse_sheet(table: Table, column_title: str | None) -> Sheet | None:
    """Return `table` as a Blackboard gradebook with the grade column `column_title`, or None.

    Raise DaglabError if that column does not display points.
    """
    matches = table.match_columns(_GRADE_TITLE)
    if not matches or not table.find_columns("Username"):
        return None
    short_titles = {index: (match["title"], match["id"]) for index, match in matches.items()}
    grade_column = select_grade_column(table, short_titles, column_title)
    display = matches[grade_column]["display"].strip()
    if display.casefold() not in ("", "score", "points"):
        raise DaglabError(
            f"the column {table.header[grade_column]!r} displays grades as {display!r}, not as "
            "points. In Blackboard, set the column's Primary Display to Score, and download the "
            "gradebook again"
        )
    rows = []
    for cells in table.data_rows:
        if username := table.get_first_value(cells, "Username"):
            name = " ".join(table.get_values(cells, "First Name", "Last Name")) or username
            person = Person(name, username, Lms.BLACKBOARD, table.get_values(cells, "Student ID"))
            rows.append(Row(person, cells, matches[grade_column]["max_points"]))
    return Sheet(table, grade_column, rows, table.find_columns(*_KEY_TITLES), _IMPORT_STEPS)
