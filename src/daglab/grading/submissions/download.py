"""Converts the files of a download to uploads. The layout is detected from all files together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from daglab.errors import DaglabError
from daglab.file_io import compute_digest
from daglab.grading.assignment import Assignment
from daglab.grading.submissions import path_names
from daglab.grading.submissions.answers import read_answers
from daglab.grading.submissions.archive_reader import NOT_A_NOTEBOOK, SubmittedFile, read_files
from daglab.grading.submissions.lms import blackboard, brightspace, canvas, moodle
from daglab.grading.submissions.models import PathMetadata, Sender, Upload
from daglab.grading.submissions.notebook_cells import Cells, CellSelector


@dataclass
class Download:
    """The uploads in one file, directory or archive, and the files that are not graded."""

    uploads: list[Upload] = field(default_factory=list)
    cells: dict[str, Cells] = field(default_factory=dict)  # by upload digest
    ignored: dict[str, str] = field(default_factory=dict)  # the reason, by path
    # The ignored files that no LMS named. A class list can show that one is a student's upload.
    other_files: list[Upload] = field(default_factory=list)
    unattributed: dict[str, str] = field(default_factory=dict)  # set by `screen_download`


def read_download(
    source: Path,
    assignment: Assignment,
    student_name: str | None = None,
    excluded_directory: Path | None = None,
) -> Download:
    """Return the uploads in `source`, without the files in `excluded_directory`.

    `assignment` has all lessons of the course. With `student_name`, every upload belongs to that
    student. Raise DaglabError if `source` is unreadable or contains no upload.
    """
    try:
        files = read_files(source, excluded_directory)
        if not files:
            raise DaglabError("the download contains no files")
        download = _build_download(files, source, assignment, student_name)
        if not download.uploads:
            raise DaglabError("the download contains no notebook (.ipynb file)")
    except DaglabError as error:
        raise DaglabError(f"Cannot grade {source}: {error}.") from None
    return download


def _build_download(
    all_files: Sequence[SubmittedFile],
    source: Path,
    assignment: Assignment,
    student_name: str | None,
) -> Download:
    ignore_reasons = {file.path: file.ignore_reason for file in all_files if file.ignore_reason}
    download = Download(ignored=ignore_reasons)
    files = [file for file in all_files if not file.ignore_reason]
    selector = CellSelector(assignment)
    cells_by_file = {
        file: selector.select_cells(file.cells) for file in files if file.cells is not None
    }
    lessons_by_file = {
        file: _list_lessons(cells_by_file.get(file, ()), assignment)
        for file in files
        if file.is_submission
    }
    if student_name:
        metadata_by_file = dict.fromkeys(
            lessons_by_file or files, PathMetadata(Sender(student_name))
        )
    else:
        metadata_by_file = _parse_paths(
            files, lessons_by_file, _get_download_name(source), assignment
        )
    lessons_by_sender: dict[Sender, set[int]] = {}
    for file, file_lessons in lessons_by_file.items():
        lessons_by_sender.setdefault(metadata_by_file[file].sender, set()).update(file_lessons)
    root = source.resolve()
    for file in files:
        file_metadata = metadata_by_file.get(file) or PathMetadata(path_names.parse_sender(file))
        location = root if _is_single_file(source) else root / file.path
        upload = Upload(
            sender=file_metadata.sender,
            path=file.path,
            time=file_metadata.submitted_at or file.modified_at,
            location=str(location).encode(errors="replace").decode(),
            number=file_metadata.attachment_id,
            late=file_metadata.is_late,
            assigned=bool(student_name),
            digest=compute_digest(cells_by_file[file]) if file in cells_by_file else "",
            lessons=lessons_by_file.get(file, ()),
            problem=file.error if file.is_submission else NOT_A_NOTEBOOK,
        )
        if file in cells_by_file:
            download.cells[upload.digest] = cells_by_file[file]
        if file.is_submission or (
            file in metadata_by_file and _replaces_notebook(upload, lessons_by_sender, assignment)
        ):
            download.uploads.append(upload)
            continue
        download.ignored[file.path] = NOT_A_NOTEBOOK
        if file not in metadata_by_file:
            download.other_files.append(upload)
    return download


def _replaces_notebook(
    upload: Upload, lessons_by_sender: Mapping[Sender, set[int]], assignment: Assignment
) -> bool:
    """Return whether `upload`, which has another file type, was submitted in place of a notebook.

    That is so if its sender has no notebook, or none for the lesson that the file is named after.
    """
    if upload.sender not in lessons_by_sender:
        return True
    return not assignment.find_named_lessons(upload.path) <= lessons_by_sender[upload.sender]


def _is_single_file(source: Path) -> bool:
    return source.suffix.lower() != ".zip" and source.is_file()


def _get_download_name(source: Path) -> str:
    """Return the name of the directory or archive `source`, or "" for a single file."""
    if _is_single_file(source):
        return ""
    return source.resolve().name if source.is_dir() else source.stem


def _list_lessons(cells: Cells, assignment: Assignment) -> tuple[int, ...]:
    """Return the numbers of the lessons of which `cells` has an answer cell."""
    answers = read_answers(cells, assignment.items)
    return tuple(sorted({item.lesson for item in assignment.items if item.id in answers}))


def _parse_paths(
    files: Sequence[SubmittedFile],
    lessons_by_file: Mapping[SubmittedFile, Sequence[int]],
    download_name: str,
    assignment: Assignment,
) -> dict[SubmittedFile, PathMetadata]:
    """Return metadata for each key of `lessons_by_file`, and for `files` that an LMS named."""
    metadata_by_file = moodle.parse_paths(files) | blackboard.parse_paths(files)
    metadata_by_file |= brightspace.parse_paths(files)
    metadata_by_file |= canvas.parse_paths(
        [file for file in files if file not in metadata_by_file], lessons_by_file
    )
    # The name of an unreadable file can contain the number of any lesson.
    possible_lessons = {
        file: file_lessons or assignment.lessons
        for file, file_lessons in lessons_by_file.items()
        if file not in metadata_by_file
    }
    if metadata_by_file:
        download_name = ""  # the name of an LMS download is never a student's name
    return metadata_by_file | path_names.parse_paths(
        possible_lessons, download_name, assignment.lesson_titles
    )
