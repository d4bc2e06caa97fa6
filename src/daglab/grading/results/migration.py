"""Converts the index of an older results directory to the current format, in memory.

Format 1 (0.1.0 and 0.2.0) has one file in records/ for each student, and no uploads. Those files
are never changed. Format 2 (0.3.0) counted one notebook per lesson; the converted index records
which answers it counted, so that the scores stay the same.
"""

import csv
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from daglab.course import Course
from daglab.course.cells import read_notebook
from daglab.errors import DaglabError
from daglab.file_io import compute_digest
from daglab.grading.results.schema import (
    FORMAT,
    CourseRecord,
    LegacyGrade,
    ReportedScore,
    ReportedScores,
    ResultsIndex,
)
from daglab.grading.submissions.models import Sender, Upload, format_name_with_id


class _Format1Record(LegacyGrade):
    student: Sender
    late: bool = False


class _NotebookParameters(BaseModel):
    """The papermill parameters of an executed grading notebook."""

    course: str = ""
    answers: dict[str, dict[str, str]] = {}  # exercise id -> file name -> source


def parse_index(document: dict[str, Any], output_directory: Path) -> ResultsIndex:
    """Return the content of assignment.json, of any known format, as a current index."""
    if document["format"] == 1:
        return _migrate_format_1(document, output_directory)
    if document["format"] == 2:
        return _migrate_format_2(document, output_directory)
    return ResultsIndex.model_validate(document)


def _migrate_format_1(document: dict[str, Any], output_directory: Path) -> ResultsIndex:
    """Convert each record to an upload that is older than any other upload."""
    index = ResultsIndex(lessons=document["lessons"], has_fixed_lessons=True)
    for path in sorted(output_directory.glob("records/*.json")):
        try:
            record = _Format1Record.model_validate_json(path.read_bytes())
        except ValidationError:
            raise DaglabError(
                f"{path} is damaged. Move it to another directory, and grade that student's "
                "upload again."
            ) from None
        parameters = _read_parameters(output_directory / "notebooks" / f"{path.stem}.ipynb")
        record.answer_digests = {
            exercise_id: compute_digest(files) for exercise_id, files in parameters.answers.items()
        }
        record_path = f"records/{path.name}"
        index.uploads.append(
            Upload(record.student, record_path, datetime.min, late=record.late, migrated=True)
        )
        index.legacy_grades[record_path] = record
        index.starters |= {exercise_id: [] for exercise_id in record.results}
    index.legacy_scores = _read_grades_csv(output_directory / "grades.csv")
    return index


def _migrate_format_2(document: dict[str, Any], output_directory: Path) -> ResultsIndex:
    """Return an index with the lessons, items and scored answers of the last report."""
    index = ResultsIndex.model_validate(
        document | {"format": FORMAT, "lessons": document.get("lessons") or []}
    )
    item_ids = {item_id for scores in index.legacy_scores.values() for item_id in scores}
    reported_lessons = {int(item_id.partition(".")[0]) for item_id in item_ids}
    index.lessons = index.lessons or sorted(reported_lessons)
    index.has_fixed_lessons = bool(index.lessons)
    index.starters = {item_id: [] for item_id in sorted(item_ids)}
    index.legacy_uploads = list(index.uploads)
    index.course = _find_private_course(output_directory.glob("notebooks/*.ipynb"))
    return index


def _find_private_course(notebook_paths: Iterable[Path]) -> CourseRecord | None:
    """Return the private course that the newest grading notebook names, if it still exists."""
    newest_path = max(notebook_paths, key=lambda path: path.stat().st_mtime, default=None)
    course_path = _read_parameters(newest_path).course if newest_path else ""
    with suppress(DaglabError, OSError):
        if course_path and len(Course(Path(course_path)).roots) > 1:
            return CourseRecord(path=course_path)
    return None


def _read_parameters(notebook_path: Path) -> _NotebookParameters:
    """Return the parameters of a grading notebook; empty if it is missing or damaged."""
    try:
        metadata = read_notebook(notebook_path)["metadata"]
        return _NotebookParameters.model_validate(metadata["papermill"]["parameters"])
    except OSError, DaglabError, KeyError, TypeError, ValidationError:
        return _NotebookParameters()


def _read_grades_csv(path: Path) -> ReportedScores:
    """Return the points in grades.csv. Errors are ignored: the points only detect decreases."""
    scores: ReportedScores = {}
    with (
        suppress(OSError, ValueError, KeyError),
        path.open(encoding="utf-8-sig", newline="") as file,
    ):
        for row in csv.DictReader(file):
            scores[format_name_with_id(row["student"], row["id"])] = {
                column: ReportedScore(points=float(text) if text else None)
                for column, text in row.items()
                if column and column[0].isdigit()
            }
    return scores
