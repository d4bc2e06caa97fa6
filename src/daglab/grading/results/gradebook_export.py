"""Builds gradebook-filled.csv, which contains only the scores of this assignment.

An LMS applies every cell of an imported sheet, and Canvas also applies blank cells. The file
therefore omits the other assignments, and the students for whom there is nothing to report.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from daglab.errors import DaglabError
from daglab.grading.results.grades import Grade
from daglab.grading.results.rubric import format_points
from daglab.grading.submissions.csv_tables import get_cell
from daglab.grading.submissions.gradebook import parse_gradebook
from daglab.grading.submissions.sheet import Row
from daglab.grading.submissions.student_resolver import Student


@dataclass(frozen=True)
class GradebookExport:
    """The sheet to import, with the messages for the instructor."""

    content: bytes | None  # None if the gradebook cannot be filled
    messages: list[str]
    is_complete: bool  # False if there is no content, or if a student has no gradebook row


def build_gradebook_export(
    content: bytes, column: str | None, grades: Sequence[Grade], max_score: float
) -> GradebookExport:
    """Fill the column titled `column` of the gradebook `content` with the scores of `grades`.

    The scores are scaled from `max_score` to the maximum in the gradebook.
    """
    try:
        sheet = parse_gradebook(content, column)
    except DaglabError as error:
        message = (
            f"Cannot fill the stored gradebook: {error}. Then pass the corrected file with "
            "--gradebook."
        )
        return GradebookExport(None, [message], is_complete=False)
    grade_by_key = {grade.student.person.key: grade for grade in grades}
    scores: list[tuple[Row, str]] = []
    scale_messages, messages = [], []
    for row in sheet.rows:
        grade = grade_by_key.pop(row.person.key, None)
        if grade is None:
            messages.append(f"Not in the filled sheet: {row.person} has no submission.")
        elif row.exemption:
            messages.append(f"Not in the filled sheet: {grade.student} {row.exemption}.")
        elif grade.score is not None:
            score = grade.score
            if row.max_points and max_score and row.max_points != max_score:
                score *= row.max_points / max_score
                scale_messages.append(
                    f"Scores are scaled from a maximum of {format_points(max_score)} to the "
                    f"gradebook's maximum of {format_points(row.max_points)}."
                )
            elif not row.max_points_text:
                scale_messages.append(
                    "The gradebook has no maximum grade, so the scores are out of "
                    f"{format_points(max_score)}."
                )
            scores.append((row, format_points(score)))
        elif grade.has_unreadable_upload and not get_cell(row.cells, sheet.grade_column):
            messages.append(
                f"Blank in the filled sheet: {grade.student} has an unreadable upload. The import "
                "can clear a grade that was entered after the export. To keep that grade, delete "
                "the student's row from the sheet."
            )
            scores.append((row, ""))
        else:
            messages.append(f"Not in the filled sheet: {grade.student} has no score yet.")
    messages += [_describe_missing_row(grade.student) for grade in grade_by_key.values()]
    if any(score for _, score in scores):
        messages.append("To import the filled sheet:")
        messages += [f"  {number}. {step}" for number, step in enumerate(sheet.import_steps, 1)]
    return GradebookExport(
        content=sheet.build_import_file(scores),
        messages=[*dict.fromkeys(scale_messages), *messages],
        is_complete=not grade_by_key,
    )


def _describe_missing_row(student: Student) -> str:
    if all(upload.sender.anonymous for upload in student.uploads):
        cause = "is anonymous. Grade a new download after the LMS shows the names"
    else:
        cause = "matches no gradebook row. Pass a current export with --gradebook"
    return f"Not in the filled sheet: {student} {cause}."
