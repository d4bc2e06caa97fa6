"""Parses a gradebook sheet of any supported LMS."""

from collections import Counter

from daglab.errors import DaglabError
from daglab.grading.submissions.csv_tables import iter_candidate_tables
from daglab.grading.submissions.lms import blackboard, brightspace, canvas, moodle
from daglab.grading.submissions.sheet import Sheet


def parse_gradebook(content: bytes, column: str | None = None) -> Sheet:
    """Return the sheet in the CSV `content`. `column` is the title of the grade column.

    Raise DaglabError if the format is unknown, or if the grade column cannot be filled.
    """
    for table in iter_candidate_tables(content):
        for lms_module in (blackboard, brightspace, canvas, moodle):
            if sheet := lms_module.parse_sheet(table, column):
                _validate_student_ids(sheet)
                return sheet
    raise DaglabError(
        "the gradebook format is not recognized. Expected a Canvas export (columns `Student` and "
        "`ID`), a Moodle grading worksheet (identifiers such as `Participant 123`), a Blackboard "
        "download (a column `Username`, and a title that ends like `|123`) or a Brightspace "
        "export (a title with `Points Grade`)"
    )


def _validate_student_ids(sheet: Sheet) -> None:
    """Raise DaglabError if `sheet` has no students, or has a duplicate id."""
    if not sheet.rows:
        raise DaglabError("the gradebook has no row with a student id. Export the gradebook again")
    for (_, student_id), row_count in Counter(row.person.key for row in sheet.rows).items():
        if row_count > 1:
            raise DaglabError(
                f"{row_count} gradebook rows have the id {student_id}. Keep one row per student"
            )
