"""Summarizes a download for the instructor: its students, and the files that are not graded."""

from collections.abc import Iterator, Sequence

from daglab.formatting import format_count
from daglab.grading.assignment import Assignment
from daglab.grading.results.student_submissions import StudentSubmissions
from daglab.grading.submissions.download import Download
from daglab.grading.submissions.models import Upload
from daglab.grading.submissions.student_resolver import REMEDIES


def format_import_summary(
    download: Download, class_submissions: Sequence[StudentSubmissions], assignment: Assignment
) -> Iterator[str]:
    """Yield lines that list the students in `download`, and each file that is not graded."""
    file_keys = {upload.file_key for upload in download.uploads}
    reasons_by_path = dict(download.ignored)
    student_lines = []
    for submissions in class_submissions:
        student = submissions.student
        uploads = [upload for upload in student.uploads if upload.file_key in file_keys]
        if not uploads:
            continue
        group_suffix = f", group {student.person.group}" if student.person.group else ""
        path_list = ", ".join(sorted({upload.path for upload in uploads}))
        student_lines.append(f"  {student}{group_suffix}: {path_list}")
        for upload in uploads:
            if reason := _get_unused_reason(upload, assignment):
                reasons_by_path[upload.path] = reason
    if student_lines:
        yield f"Found {format_count(len(student_lines), 'student')}:"
        yield from student_lines
    if reasons_by_path:
        yield "Files that are not graded:"
        yield from (f"  {path}: {reason}" for path, reason in sorted(reasons_by_path.items()))
    if download.unattributed:
        yield "Files that are not graded because their student is unknown:"
        yield from (f"  {path}: {reason}" for path, reason in sorted(download.unattributed.items()))
        yield from REMEDIES.splitlines()


def _get_unused_reason(upload: Upload, assignment: Assignment) -> str | None:
    """Return why `upload` has no answer to `assignment`, or None if it has an answer cell."""
    if upload.problem:
        return upload.problem
    if set(upload.lessons).isdisjoint(assignment.lessons):
        return "the notebook has no answer cell of this assignment"
    return None
