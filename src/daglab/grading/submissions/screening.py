"""Checks the attribution of new uploads before they are stored."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from daglab.grading.submissions.ambiguities import find_ambiguities
from daglab.grading.submissions.download import Download
from daglab.grading.submissions.models import Lms, Upload
from daglab.grading.submissions.person import Person
from daglab.grading.submissions.roster_matching import AttributionError
from daglab.grading.submissions.student_resolver import (
    Conflict,
    Student,
    StudentResolver,
    UnresolvedSubmissionsError,
)


def screen_download(
    download: Download, stored_uploads: Collection[Upload], roster: Sequence[Person]
) -> Download:
    """Return `download` with the uploads that belong to no student moved to `unattributed`.

    `stored_uploads` are in the results directory already. `roster` has the people of the gradebook
    and the class list. Raise UnresolvedSubmissionsError if paths are ambiguous, if an unattributed
    upload can be missing from another student's score, or if no upload can be attributed.
    """
    uploads = _restore_senders(download.uploads, stored_uploads)
    assigned_keys = {upload.file_key for upload in uploads if upload.assigned}
    retained_uploads = {upload for upload in stored_uploads if upload.file_key not in assigned_keys}
    # A file that `--student` assigned earlier keeps that student.
    previously_assigned_keys = {upload.file_key for upload in retained_uploads if upload.assigned}
    new_uploads = {upload for upload in uploads if upload.file_key not in previously_assigned_keys}
    new_uploads -= retained_uploads

    resolver = StudentResolver(retained_uploads | new_uploads, roster)
    students = resolver.list_students()
    conflicts = [*find_ambiguities(students, new_uploads), *resolver.find_conflicts()]
    attributed_uploads = [upload for upload in uploads if upload not in resolver.errors]
    is_blocked = bool(conflicts) or any(
        not attributed_uploads
        or upload not in new_uploads
        or _can_lower_score(upload, error, students)
        for upload, error in resolver.errors.items()
    )
    if is_blocked:
        for upload, error in resolver.errors.items():
            conflicts.append(Conflict(error.reason, [upload, *error.related_uploads]))
        raise UnresolvedSubmissionsError(conflicts)

    attributed_uploads += _select_other_files(download.other_files, students, roster)
    digests = {upload.digest for upload in attributed_uploads}
    return replace(
        download,
        uploads=attributed_uploads,
        cells={digest: cells for digest, cells in download.cells.items() if digest in digests},
        unattributed={upload.path: error.reason for upload, error in resolver.errors.items()},
    )


def _select_other_files(
    other_files: Sequence[Upload], students: Sequence[Student], roster: Sequence[Person]
) -> list[Upload]:
    """Return one of `other_files` for each person in `roster` who has submitted no notebook."""
    if not roster:
        return []
    submitters = {student.person for student in students}
    uploads = [
        student.uploads[0]
        for student in StudentResolver(other_files, roster).list_students()
        if student.is_listed and student.person not in submitters
    ]
    # A match can depend on the words of all file names, so it is verified with the stored set.
    stored_uploads = [upload for student in students for upload in student.uploads]
    if StudentResolver({*stored_uploads, *uploads}, roster).errors:
        return []
    return list(dict.fromkeys(uploads))


def _restore_senders(uploads: Sequence[Upload], stored_uploads: Collection[Upload]) -> list[Upload]:
    """Return `uploads`, in which a file that is stored already keeps its stored sender.

    The sender of a non-LMS path depends on the other files of the download, which can change.
    """
    stored_senders = {
        (upload.location, upload.time): upload.sender
        for upload in stored_uploads
        if upload.sender.system is Lms.NONE and not upload.assigned
    }
    return [
        replace(upload, sender=stored_senders.get((upload.location, upload.time), upload.sender))
        if upload.sender.system is Lms.NONE and not upload.assigned
        else upload
        for upload in uploads
    ]


def _can_lower_score(upload: Upload, error: AttributionError, students: Sequence[Student]) -> bool:
    """Return whether one of `students` can get too few points because `upload` is excluded."""
    if error.candidates:
        return any(student.person in error.candidates for student in students)
    submitted_lessons = [
        {lesson for student_upload in student.uploads for lesson in student_upload.lessons}
        for student in students
    ]
    return any(lessons and not lessons.issuperset(upload.lessons) for lessons in submitted_lessons)
