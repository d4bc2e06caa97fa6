"""Brightspace: paths like `userId-folderId - Full Name - Oct 10, 2026 1022 AM/file`.

The grade export does not contain that user id, so students are matched by name.
"""

import re
from collections.abc import Sequence
from datetime import datetime
from functools import cache

from babel.dates import get_month_names

from daglab.errors import DaglabError
from daglab.grading.submissions.archive_reader import SubmittedFile
from daglab.grading.submissions.csv_tables import Table
from daglab.grading.submissions.models import Lms, PathMetadata, Sender
from daglab.grading.submissions.name_matching import join_words, split_words
from daglab.grading.submissions.person import Person
from daglab.grading.submissions.sheet import Row, Sheet, select_grade_column

_DIRECTORY = re.compile(
    r"(?P<id>[0-9]+)-[0-9]+ - (?P<name>.+?) ?- "
    r"(?P<date>[^-]*?20[0-9]{2}[^-]*?|20[0-9]{2}-[0-9]{2}-[0-9]{2}|[0-9]+-[0-9]+-20[0-9]{2}) "
    r"(?P<hour>[0-9]{1,2})(?:[:_. ]| ?h ?)?(?P<minute>[0-9]{2})"
    r"(?:\s?(?P<period>[AP])\.?\s?M\.?)?(?: - .+)?",
    re.IGNORECASE,
)
# No month name has different meanings in two of these languages.
_MONTH_LOCALES = ("en", "cy", "da", "de", "es", "fr", "it", "nb", "nl", "pl", "pt", "sv", "tr")
_GRADE_TITLE = re.compile(
    r"(?P<title>.+?) Points Grade(?: *<.*?MaxPoints:(?P<max_points>[0-9.,]+).*>)?", re.IGNORECASE
)
_ID_TITLES = ("OrgDefinedId", "Username")
_KEY_TITLES = (*_ID_TITLES, "Last Name", "First Name", "Email", "End-of-Line Indicator")
_IMPORT_STEPS = (
    "In Brightspace, open Grades, then Enter Grades, select Import, and choose the file.",
    "Select Continue, review the preview, and select Import.",
)


def parse_paths(files: Sequence[SubmittedFile]) -> dict[SubmittedFile, PathMetadata]:
    """Return the metadata of the `files` that Brightspace named.

    Raise DaglabError if a student has several attempts, and the date of one cannot be parsed.
    """
    metadata = {}
    times_by_sender: dict[Sender, dict[str, datetime | None]] = {}
    for file in files:
        if match := next(filter(None, map(_DIRECTORY.fullmatch, file.parts)), None):
            sender = Sender(match["name"], match["id"], Lms.BRIGHTSPACE)
            metadata[file] = PathMetadata(sender, _parse_time(match))
            time_text = match.string[match.start("date") : match.end("minute")]
            times_by_sender.setdefault(sender, {})[time_text] = metadata[file].submitted_at
    for sender, times in times_by_sender.items():
        invalid_times = [text for text, time in times.items() if time is None]
        if invalid_times and len(times) > 1:
            raise DaglabError(
                f"{sender} has {len(times)} attempts, and their order is unknown because the date "
                f"{invalid_times[0]!r} cannot be parsed. Set your Brightspace language to English, "
                "and download the submissions again"
            )
    return metadata


def get_submission_directory(path: str) -> str:
    """Return the component of an upload's `path` by which Brightspace identifies the student."""
    return next(filter(_DIRECTORY.fullmatch, path.split("/")))


@cache
def _load_month_numbers() -> dict[str, int]:
    """Return the month number for each full or abbreviated month name in `_MONTH_LOCALES`."""
    month_numbers = {"sept": 9}
    for locale in _MONTH_LOCALES:
        for width in ("wide", "abbreviated"):
            for month_number, month_name in get_month_names(width, locale=locale).items():
                month_numbers[join_words(month_name)] = month_number
    return month_numbers


def _parse_time(match: re.Match[str]) -> datetime | None:
    """Return the time in a `_DIRECTORY` match, or None if its date is unknown or ambiguous."""
    numbers = [int(text) for text in re.findall(r"[0-9]+", match["date"])]
    month_numbers = _load_month_numbers()
    months = {month_numbers[word] for word in split_words(match["date"]) if word in month_numbers}
    if len(months) == 1 and len(numbers) == 2:
        (month,) = months
        day, year = sorted(numbers)
    elif len(numbers) == 3 and numbers[0] >= 2000:
        year, month, day = numbers
    else:
        return None
    hour = int(match["hour"])
    if match["period"]:
        hour = hour % 12 + (12 if match["period"].upper() == "P" else 0)
    try:
        return datetime(year, month, day, hour, int(match["minute"]))
    except ValueError:
        return None


def parse_sheet(table: Table, column_title: str | None) -> Sheet | None:
    """Return `table` as a Brightspace gradebook with the grade column `column_title`, or None."""
    matches = table.match_columns(_GRADE_TITLE)
    if not matches or not table.find_columns(*_ID_TITLES):
        return None
    short_titles = {index: (match["title"],) for index, match in matches.items()}
    grade_column = select_grade_column(table, short_titles, column_title)
    key_columns = table.find_columns(*_KEY_TITLES)
    rows = []
    for cells in table.data_rows:
        ids = [
            text.removeprefix("#") for text in table.get_values(cells, *_ID_TITLES) if text != "#"
        ]
        # A total or a remark below the table has no name and no end-of-line indicator.
        if ids and len(table.get_values(cells, *_KEY_TITLES)) >= min(2, len(key_columns)):
            name = " ".join(table.get_values(cells, "First Name", "Last Name")) or ids[-1]
            person = Person(name, ids[0], logins=(*ids[1:], *table.get_values(cells, "Email")))
            rows.append(Row(person, cells, matches[grade_column]["max_points"] or ""))
    return Sheet(table, grade_column, rows, key_columns, _IMPORT_STEPS)
