"""Writes all output files of a results directory, and prints the report of a command."""

import shlex
import signal
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from daglab.errors import format_command
from daglab.file_io import move_to_backup, write_atomic
from daglab.formatting import format_count
from daglab.grading.results import score_changes
from daglab.grading.results.class_grades import ClassGrades
from daglab.grading.results.feedback_archive import build_feedback_archive
from daglab.grading.results.gradebook_export import build_gradebook_export
from daglab.grading.results.grades import Grade
from daglab.grading.results.reports import render_reports
from daglab.grading.results.rubric import Rubric
from daglab.grading.results.store import read_optional_file
from daglab.grading.submissions.models import Lms
from daglab.grading.submissions.name_matching import replace_unprintable

GRADEBOOK_FILE_NAME = "gradebook-filled.csv"
FEEDBACK_ARCHIVE_NAME = "feedback.zip"


@dataclass
class OutputReport:
    """What `write_outputs` wrote."""

    class_grades: ClassGrades
    rubric: Rubric
    grades: list[Grade]
    messages: list[str] = field(default_factory=list)
    is_gradebook_complete: bool = True  # False if a student's score has no cell in the gradebook

    @property
    def is_complete(self) -> bool:
        """Whether every grade is final, and is in the gradebook if there is one."""
        return self.is_gradebook_complete and all(grade.is_complete for grade in self.grades)


def write_outputs(class_grades: ClassGrades) -> OutputReport:
    """Regenerate all output files from the store and marking.toml, without changing the store.

    This needs no lock. If an input changes during a write, the files are written again, so the
    last of several concurrent writers leaves them current.
    """
    while True:
        class_grades = class_grades.reload()
        rubric_content = read_optional_file(class_grades.rubric_path)
        rubric = class_grades.load_rubric()
        report = OutputReport(class_grades, rubric, class_grades.compute_grades(rubric))
        _write_output_files(report)
        is_rubric_changed = read_optional_file(class_grades.rubric_path) != rubric_content
        if not is_rubric_changed and not class_grades.store.is_stale():
            return report


def print_report(report: OutputReport) -> None:
    """Print the files written, the scores that decreased and the remaining work.

    The scores become the baseline of the next report only after they are printed.
    """
    store = report.class_grades.store
    previous_scores = store.read_reported_scores()
    print_lines(report.messages)
    print_lines(score_changes.describe_max_score_increase(previous_scores, report.rubric.max_score))
    print_lines(score_changes.describe_decreases(previous_scores, report.grades))
    store.save_reported_scores(score_changes.build_reported_scores(report.grades))
    print_lines(report.class_grades.describe_overwritten_marks(should_forget=True))
    print_lines(_describe_remaining_work(report))


def print_lines(lines: Iterable[str]) -> None:
    """Print `lines`, with the control characters of student-supplied text replaced."""
    for line in lines:
        print(replace_unprintable(line), flush=True)


def _write_output_files(report: OutputReport) -> None:
    """Render and write the outputs for `report.grades`, and append to `report.messages`."""
    store = report.class_grades.store
    directory = store.output_directory
    pages = render_reports(report.class_grades.assignment, report.grades, report.rubric)
    files: dict[str, str | bytes] = {**pages}
    report.messages.append(
        f"Wrote {directory / 'grades.csv'}, {directory / 'class.html'} and "
        f"{directory / 'feedback'}/"
    )

    if gradebook := store.index.gradebook:
        export = build_gradebook_export(
            gradebook.content, gradebook.column, report.grades, report.rubric.max_score
        )
        if export.content is not None:
            files[GRADEBOOK_FILE_NAME] = export.content
            report.messages.append(f"Wrote {directory / GRADEBOOK_FILE_NAME}")
        report.messages += export.messages
        report.is_gradebook_complete = export.is_complete

    feedback_pages = {
        grade.student.slug: pages[f"feedback/{grade.student.slug}.html"] for grade in report.grades
    }
    archive, archive_messages = build_feedback_archive(report.grades, feedback_pages)
    if archive:
        files[FEEDBACK_ARCHIVE_NAME] = archive
        report.messages.append(f"Wrote {directory / FEEDBACK_ARCHIVE_NAME}")
    report.messages += archive_messages

    with _block_interrupts():
        for file_name, content in files.items():
            encoded_content = content.encode() if isinstance(content, str) else content
            if read_optional_file(directory / file_name) != encoded_content:
                write_atomic(directory / file_name, encoded_content)
        if not store.is_stale():  # a newer snapshot can have files that this one lacks
            report.messages += _remove_obsolete_files(directory, files.keys())


def _remove_obsolete_files(directory: Path, current_names: Iterable[str]) -> list[str]:
    """Delete or back up the outputs that are not in `current_names`, and return messages."""
    current_paths = {directory / name for name in current_names}
    if directory / FEEDBACK_ARCHIVE_NAME not in current_paths:
        (directory / FEEDBACK_ARCHIVE_NAME).unlink(missing_ok=True)
    for page_path in set(directory.glob("feedback/*.html")) - current_paths:  # a renamed student
        with suppress(FileNotFoundError):  # a concurrent writer has moved it
            move_to_backup(page_path)
    gradebook_path = directory / GRADEBOOK_FILE_NAME
    if gradebook_path not in current_paths and gradebook_path.exists():
        backup_path = move_to_backup(gradebook_path)
        return [
            f"Moved the old filled gradebook to {backup_path}. "
            "Add --gradebook to write a new filled gradebook."
        ]
    return []


@contextmanager
def _block_interrupts() -> Iterator[None]:
    """Defer SIGINT and SIGTERM, so that Ctrl-C cannot leave the outputs inconsistent."""
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def _describe_remaining_work(report: OutputReport) -> Iterator[str]:
    """Yield a line for each kind of grade that needs the instructor's attention."""
    grades = report.grades
    systems = {upload.sender.system for grade in grades for upload in grade.student.uploads}
    if report.rubric.late_penalty_percent and systems - {Lms.CANVAS}:
        yield "Only Canvas says which uploads are late, so no other upload gets the late penalty."
    if similar_count := sum(bool(grade.similarity_notes) for grade in grades):
        yield (
            f"Answers match the solution or another student's answers for "
            f"{format_count(similar_count, 'student')}. See the notes in class.html."
        )
    if unreadable_names := [str(grade.student) for grade in grades if grade.has_unreadable_upload]:
        yield (
            f"No answers could be read from an upload of: {'; '.join(unreadable_names)}. These "
            "grades are not final. Grade a readable copy, or set the points in marking.toml."
        )
    if unchecked_count := sum(not grade.is_checked for grade in grades):
        yield (
            f"Checks did not finish for {format_count(unchecked_count, 'student')}. See the notes "
            "in class.html, and run `daglab grade` again to retry."
        )
    if unmarked_count := sum(grade.unmarked_count for grade in grades):
        quoted_directory = shlex.quote(str(report.class_grades.store.output_directory))
        command = format_command(f"mark --out {quoted_directory}", Path.cwd())
        yield f"Written answers to be marked: {unmarked_count}. Run `{command}`."
