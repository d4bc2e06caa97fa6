"""Builds feedback.zip: the feedback pages, with the file names that each LMS expects."""

import io
import re
import zipfile
from collections.abc import Mapping, Sequence

from daglab.grading.results.feedback_notebook import convert_page_to_notebook
from daglab.grading.results.grades import Grade
from daglab.grading.submissions.lms import brightspace
from daglab.grading.submissions.models import Lms, Upload
from daglab.grading.submissions.student_resolver import Student

ArchiveFiles = dict[str, str | bytes]
_LMS_WITH_FEEDBACK_UPLOAD = (Lms.CANVAS, Lms.MOODLE, Lms.BRIGHTSPACE)
_INCOMPLETE_GRADE = "the grade is not complete"
_NO_WORKSHEET = "Moodle's participant id is unknown. Pass the grading worksheet with --gradebook"
_NO_ATTACHMENT = "Canvas needs an uploaded file to attach the feedback to"


def build_feedback_archive(
    grades: Sequence[Grade], pages: Mapping[str, str]
) -> tuple[bytes | None, list[str]]:
    """Return the archive, or None if it would be empty, and messages about omitted students.

    `pages` has the HTML feedback page for each of `grades`, by student slug.
    """
    files: ArchiveFiles = {}
    omitted_by_reason: dict[str, list[str]] = {}
    for grade in grades:
        upload = _select_feedback_upload(grade)
        if upload is None:
            continue
        if not grade.is_complete:
            reason = _INCOMPLETE_GRADE
        elif student_files := _build_feedback_files(
            grade.student, upload, pages[grade.student.slug]
        ):
            files = student_files | files  # the first member's page represents a Canvas group
            continue
        else:
            reason = _NO_WORKSHEET if upload.sender.system is Lms.MOODLE else _NO_ATTACHMENT
        omitted_by_reason.setdefault(reason, []).append(str(grade.student))
    messages = [
        f"Not in feedback.zip: {'; '.join(students)}. Reason: {reason}."
        for reason, students in omitted_by_reason.items()
    ]
    return (_build_zip(files) if files else None), messages


def _select_feedback_upload(grade: Grade) -> Upload | None:
    """Return the LMS upload that receives the feedback: the latest graded one, if there is one."""
    graded_uploads = [item.upload for item in grade.items.values() if item.upload]
    for uploads in (graded_uploads, grade.student.uploads):
        candidates = [
            upload for upload in uploads if upload.sender.system in _LMS_WITH_FEEDBACK_UPLOAD
        ]
        if candidates:
            return max(candidates, key=lambda upload: (upload.number, upload.time))
    return None


def _build_feedback_files(student: Student, upload: Upload, page: str) -> ArchiveFiles:
    """Return the archive member that delivers `page` to `student`, or {} if none can."""
    if upload.sender.system is Lms.CANVAS:
        return _build_canvas_files(upload, page)
    if upload.sender.system is Lms.BRIGHTSPACE:
        return {f"{brightspace.get_submission_directory(upload.path)}/feedback.html": page}
    # The id in a Moodle path can be a group id that equals another participant's id, so only the
    # id from the worksheet is safe.
    person = student.person
    if person.system is not Lms.MOODLE or not student.is_listed:
        return {}
    participant_name = re.sub(r"[\W_]+", " ", person.name).strip() or "Participant"
    return {f"{participant_name}_{person.id}_assignsubmission_file/feedback.html": page}


def _build_canvas_files(upload: Upload, page: str) -> ArchiveFiles:
    """Return `page` in the file type of `upload`, because Canvas reuses the upload's file name."""
    id_segment = f"_{upload.sender.id}_{upload.number}_"
    file_name = next((part for part in upload.path.split("/") if id_segment in part), None)
    if file_name is None:
        return {}
    stem = file_name.partition(id_segment)[0] + id_segment + "feedback"
    if file_name.lower().endswith(".ipynb"):
        return {f"{stem}.ipynb": convert_page_to_notebook(page)}
    if file_name.lower().endswith(".zip"):
        return {f"{stem}.zip": _build_zip({"feedback.html": page})}
    return {f"{stem}.html": page}


def _build_zip(files: ArchiveFiles) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in sorted(files.items()):
            archive.writestr(name, content)
    return buffer.getvalue()
