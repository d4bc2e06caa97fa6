"""Reads the answers in a student's uploads, and sorts the uploads by when they were submitted.

The order in which downloads are graded does not affect the result.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from daglab.checking.check_result import Status
from daglab.course.models import Exercise
from daglab.errors import DaglabError
from daglab.grading.assignment import Assignment, GradedItem, load_available_lessons
from daglab.grading.results.schema import LegacyGrade, Starter
from daglab.grading.submissions.answers import Answer, Cells, read_answers
from daglab.grading.submissions.download import read_download
from daglab.grading.submissions.models import Lms, Upload

_COPY_NUMBER = re.compile(r"(?:-|\(|Copy|v)(\d{1,3})\)?\.\w+$")


@dataclass(eq=False)
class Attempt:
    """The answers of one upload to one lesson."""

    upload: Upload
    answers: dict[str, Answer]  # by item id; empty for a grade of format 1
    legacy_grade: LegacyGrade | None = None
    attempted_ids: set[str] = field(default_factory=set)  # items that differ from their starter


class AttemptReader:
    """Extracts the attempts at an assignment from uploads. Each notebook is parsed once."""

    def __init__(
        self,
        assignment: Assignment,
        read_cells: Callable[[Upload], Cells],
        legacy_grades: Mapping[str, LegacyGrade],
        starters: Mapping[str, Sequence[Starter]],
    ) -> None:
        """An answer that equals one of `starters` (earlier versions, by item id) is no attempt."""
        self.assignment = assignment
        self._read_cells = read_cells
        self._legacy_grades = legacy_grades
        self._answers_by_digest: dict[str, dict[str, Answer]] = {}
        self._earlier_items = [
            _replace_starter(item, starter)
            for item in assignment.items
            for starter in starters.get(item.id, ())
            if starter != item.starter
        ]

    def read_attempts(self, uploads: Sequence[Upload]) -> dict[int, list[Attempt]]:
        """Return the attempts in `uploads` by lesson, latest first.

        A notebook with only unedited answer cells is listed only if the lesson has no other.
        """
        attempts_by_lesson = {}
        for lesson in self.assignment.lessons:
            item_ids = {item.id for item in self.assignment.get_lesson_items(lesson)}
            attempts = [
                attempt for upload in uploads if (attempt := self._read_attempt(upload, item_ids))
            ]
            edited_attempts = [attempt for attempt in attempts if attempt.attempted_ids]
            attempts_by_lesson[lesson] = _sort_latest_first(edited_attempts or attempts)
        return attempts_by_lesson

    def _read_attempt(self, upload: Upload, item_ids: set[str]) -> Attempt | None:
        """Return the attempt of `upload` at `item_ids`, or None if it has none of their cells."""
        if upload.migrated:
            legacy_grade = self._legacy_grades[upload.path]
            graded_ids = item_ids & legacy_grade.results.keys()
            attempted_ids = {
                item_id
                for item_id in graded_ids
                if legacy_grade.results[item_id].status is not Status.NOT_ATTEMPTED
            }
            return Attempt(upload, {}, legacy_grade, attempted_ids) if graded_ids else None
        if not upload.digest:
            return None
        answers = {
            item_id: answer
            for item_id, answer in self._read_answers(upload).items()
            if item_id in item_ids
        }
        attempted_ids = {item_id for item_id, answer in answers.items() if answer.is_attempt}
        return Attempt(upload, answers, None, attempted_ids) if answers else None

    def _read_answers(self, upload: Upload) -> dict[str, Answer]:
        if upload.digest not in self._answers_by_digest:
            cells = self._read_cells(upload)
            answers = read_answers(cells, self.assignment.items)
            for item in self._earlier_items:
                answer = read_answers(cells, [item]).get(item.id)
                if answer is not None and not answer.is_attempt:
                    answers[item.id] = answer
            self._answers_by_digest[upload.digest] = answers
        return self._answers_by_digest[upload.digest]


def _replace_starter(item: GradedItem, starter: Starter) -> GradedItem:
    """Return `item` with `starter`, or unchanged if `starter` has another type or other files."""
    if isinstance(item, Exercise):
        if isinstance(starter, dict) and starter.keys() == item.starter.keys():
            return replace(item, starter=starter)
    elif isinstance(starter, str):
        return replace(item, starter=starter)
    return item


def is_newer_upload(upload: Upload, other_upload: Upload) -> bool:
    """Return whether `upload` was submitted after `other_upload`."""
    if upload.number and other_upload.number:
        return upload.number > other_upload.number
    return upload.time > other_upload.time


def _sort_latest_first(attempts: Sequence[Attempt]) -> list[Attempt]:
    """Sort `attempts`; of two that are equal in every key, the later in `attempts` comes first."""
    remaining_attempts = list(reversed(attempts))
    sorted_attempts = []
    while remaining_attempts:
        # The time of a Canvas file is that of its download, so its upload number has priority.
        max_upload_number = max(attempt.upload.number for attempt in remaining_attempts)
        candidates = [
            attempt
            for attempt in remaining_attempts
            if attempt.upload.number in (0, max_upload_number)
        ]
        latest_attempt = max(candidates, key=_get_sort_key)
        sorted_attempts.append(latest_attempt)
        remaining_attempts.remove(latest_attempt)
    return sorted_attempts


def _get_sort_key(attempt: Attempt) -> tuple[object, ...]:
    """Return the time of `attempt`, followed by tie-breakers."""
    upload = attempt.upload
    match = _COPY_NUMBER.search(upload.path)
    copy_number = int(match[1]) if match else 0
    return upload.time, copy_number, len(attempt.attempted_ids), upload.path


def deduplicate_uploads(uploads: Iterable[Upload], use_legacy_rules: bool = False) -> list[Upload]:
    """Merge the copies of an upload from several downloads, with the time of the oldest copy.

    With `use_legacy_rules`, the newest copy decides whether a Canvas file is late, as in format 2.
    """
    distinct_uploads: list[Upload] = []
    for upload in sorted(uploads, key=lambda item: (item.time, item.path, item.late, item.sender)):
        duplicate_indexes = [
            index
            for index, earlier_upload in enumerate(distinct_uploads)
            if _is_duplicate(earlier_upload, upload)
        ]
        if not duplicate_indexes or _is_resubmission(
            upload, distinct_uploads[duplicate_indexes[-1] + 1 :]
        ):
            distinct_uploads.append(upload)
            continue
        original_upload = distinct_uploads[duplicate_indexes[-1]]
        # A Canvas file is on time if any download marks it so: the due date may be extended,
        # and a late resubmission can include a file that was first submitted on time.
        is_late = original_upload.late and (upload.late or not upload.number)
        if use_legacy_rules and upload.number:
            is_late = upload.late
        named_upload = upload if original_upload.sender.anonymous else original_upload
        distinct_uploads[duplicate_indexes[-1]] = replace(
            named_upload, time=original_upload.time, late=is_late
        )
    return distinct_uploads


def _is_duplicate(upload: Upload, other_upload: Upload) -> bool:
    """Return whether `upload` and `other_upload` are copies of one submitted file."""
    if upload.number != other_upload.number or upload.digest != other_upload.digest:
        return False
    # These systems date each attempt, so the same content with another time is a new attempt.
    if (
        other_upload.sender.system in (Lms.BLACKBOARD, Lms.BRIGHTSPACE)
        and upload.time != other_upload.time
    ):
        return False
    return bool(upload.digest) or upload.path == other_upload.path


def _is_resubmission(upload: Upload, uploads_since_original: Sequence[Upload]) -> bool:
    """Return whether `upload` resubmits earlier content, instead of being a repeated download.

    Moodle exports only the current files. Elsewhere, `upload` must replace an unreadable file.
    """
    sender_uploads = [
        sender_upload
        for sender_upload in uploads_since_original
        if sender_upload.sender == upload.sender
    ]
    if upload.sender.system is Lms.MOODLE:
        return any(
            sender_upload.problem or sender_upload.lessons == upload.lessons
            for sender_upload in sender_uploads
        )
    return any(
        sender_upload.problem and sender_upload.path == upload.path
        for sender_upload in sender_uploads
    )


def read_submission_answers(source: str, assignment: Assignment) -> dict[str, dict[str, str]]:
    """Return one student's answer files in the path `source`, by exercise id.

    The grading notebook calls this when it runs with plain papermill.
    """
    whole_course, _ = load_available_lessons(assignment.course)
    download = read_download(Path(source), whole_course, student_name="student")
    reader = AttemptReader(assignment, lambda upload: download.cells[upload.digest], {}, {})
    exercise_ids = {exercise.id for exercise in assignment.exercises}
    files_by_exercise = {}
    for lesson, attempts in reader.read_attempts(download.uploads).items():
        if len(attempts) > 1 and attempts[0].attempted_ids:
            raise DaglabError(
                f"{source} has {len(attempts)} attempts at lesson {lesson}. Pass one notebook, or "
                "use `daglab grade`."
            )
        latest_answers = attempts[0].answers if attempts else {}
        for item_id, answer in latest_answers.items():
            if item_id in exercise_ids:
                files_by_exercise[item_id] = answer.files
    if not files_by_exercise:
        problems = "".join(
            f" `{upload.path}`: {upload.problem}." for upload in download.uploads if upload.problem
        )
        raise DaglabError(f"{source} has no answer cell of lessons {assignment}.{problems}")
    return files_by_exercise
