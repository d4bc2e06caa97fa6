"""Selects the answers of one student that can count, and finds their stored check results."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime

from daglab.checking.check_result import Status
from daglab.grading.assignment import Assignment, GradedItem
from daglab.grading.results.answer_equivalence import normalize_answer
from daglab.grading.results.attempts import (
    Attempt,
    AttemptReader,
    deduplicate_uploads,
    is_newer_upload,
)
from daglab.grading.results.schema import ReportedScore, StoredResult
from daglab.grading.results.store import Store
from daglab.grading.submissions.answers import Answer
from daglab.grading.submissions.models import Upload
from daglab.grading.submissions.person import merge_rosters
from daglab.grading.submissions.student_resolver import Student, resolve_students

_EMPTY_ANSWER_DIGEST = Answer().digest


class StudentSubmissions:
    """The uploads, attempts and stored results of one student."""

    def __init__(
        self, student: Student, reader: AttemptReader, store: Store, use_legacy_rules: bool = True
    ) -> None:
        """With `use_legacy_rules`, keep the answers that were counted in format 2."""
        self.student = student
        self._reader = reader
        self._store = store
        self._legacy_lessons: set[int] = set()
        self.uploads = deduplicate_uploads(student.uploads)
        legacy_scores = self._find_legacy_scores() if use_legacy_rules else {}
        if legacy_scores:
            self.uploads = deduplicate_uploads(student.uploads, use_legacy_rules=True)
        self.attempts = reader.read_attempts(self.uploads)  # by lesson, latest first
        self._apply_legacy_scores(legacy_scores)

    def list_attempts(self, item: GradedItem) -> list[Attempt]:
        """Return the attempts that answer `item`, latest first."""
        return [
            attempt for attempt in self.attempts[item.lesson] if item.id in attempt.attempted_ids
        ]

    def list_candidates(self, item: GradedItem) -> list[Attempt]:
        """Return the latest on-time attempt at `item`, then any newer, different late attempt."""
        attempts = self.list_attempts(item)
        on_time_attempt = next((attempt for attempt in attempts if not attempt.upload.late), None)
        if on_time_attempt is None:
            return attempts[:1]
        if attempts[0] is on_time_attempt or _is_same_answer(item, on_time_attempt, attempts[0]):
            return [on_time_attempt]
        return [on_time_attempt, attempts[0]]

    def get_latest_answers(self, assignment: Assignment) -> dict[str, Answer]:
        """Return the latest attempted answer to each item of `assignment`, by item id."""
        return {
            item.id: attempt.answers[item.id]
            for item in assignment.items
            for attempt in self.list_attempts(item)[:1]
            if item.id in attempt.answers
        }

    def list_unreadable_uploads(self, lesson: int) -> list[Upload]:
        """Return the unusable uploads that could hold the student's latest work on `lesson`.

        An upload is unusable if it cannot be read, or if no upload has a cell of the assignment.
        """
        if lesson in self._legacy_lessons:
            return []
        if not any(self.attempts.values()):
            return [upload for upload in self.uploads if not upload.migrated]
        unreadable_uploads = [upload for upload in self.uploads if upload.problem]
        if not any(attempt.attempted_ids for attempt in self.attempts[lesson]):
            return unreadable_uploads
        return [
            upload for upload in unreadable_uploads if self._can_be_latest_attempt(upload, lesson)
        ]

    def _can_be_latest_attempt(self, unreadable_upload: Upload, lesson: int) -> bool:
        """Return whether no readable upload is known to replace `unreadable_upload` in `lesson`.

        A file that is named after a lesson is compared only with the attempts at that lesson.
        """
        named_lessons = self._reader.assignment.find_named_lessons(unreadable_upload.path)
        if named_lessons and lesson not in named_lessons:
            return False
        return not any(
            attempt.attempted_ids and is_newer_upload(attempt.upload, unreadable_upload)
            for compared_lesson in ([lesson] if named_lessons else self.attempts)
            for attempt in self.attempts[compared_lesson]
        )

    def list_results(self, exercise_id: str, answer: Answer) -> list[StoredResult]:
        """Return all stored results of `answer`, oldest first."""
        results = [
            stored_result
            for stored_result in self._iterate_results()
            if stored_result.exercise_id == exercise_id
            and stored_result.answer_digest == answer.digest
        ]
        return sorted(results, key=lambda stored_result: stored_result.time)

    def find_result(self, exercise_id: str, answer: Answer) -> StoredResult | None:
        """Return the newest result of `answer`. An ungraded run does not hide an earlier result."""
        results = self.list_results(exercise_id, answer)
        graded_results = [
            stored_result
            for stored_result in results
            if stored_result.result.status is not Status.UNGRADED
        ]
        candidate_results = graded_results or results
        return candidate_results[-1] if candidate_results else None

    def is_affected_by_legacy_rules(self, assignment: Assignment) -> bool:
        """Return whether the current rules would select other answers, or leave the score blank."""
        if not self._legacy_lessons:
            return False
        current_submissions = StudentSubmissions(
            self.student, self._reader, self._store, use_legacy_rules=False
        )
        return any(
            current_submissions.list_unreadable_uploads(item.lesson)
            or current_submissions._list_candidate_answers(item)
            != self._list_candidate_answers(item)
            for item in assignment.items
            if item.lesson in self._legacy_lessons
        )

    def _list_candidate_answers(self, item: GradedItem) -> list[tuple[Answer | None, bool]]:
        return [
            (attempt.answers.get(item.id), attempt.upload.late)
            for attempt in self.list_candidates(item)
        ]

    def _iterate_results(self) -> Iterator[StoredResult]:
        """Yield each sender's stored results, then migrated results that have an answer digest."""
        for sender in {upload.sender for upload in self.student.uploads}:
            yield from self._store.list_results(sender)
        for upload in self.uploads:
            if not upload.migrated:
                continue
            legacy_grade = self._store.index.legacy_grades[upload.path]
            for exercise_id in legacy_grade.answer_digests.keys() & legacy_grade.results.keys():
                yield StoredResult(
                    exercise_id=exercise_id,
                    answer_digest=legacy_grade.answer_digests[exercise_id],
                    seed=legacy_grade.seed,
                    limits=legacy_grade.limits,
                    result=legacy_grade.results[exercise_id],
                    time=datetime.min.replace(tzinfo=UTC),
                )

    def _find_legacy_scores(self) -> dict[str, ReportedScore]:
        """Return the student's scores of format 2, or {} if there is a new upload since then."""
        index = self._store.index
        for upload in self.uploads:
            if not any(
                _is_same_file(upload, legacy_upload) for legacy_upload in index.legacy_uploads
            ):
                return {}
        student_names = [
            str(self.student),
            *sorted(self.student.aliases | self.student.group_aliases),
        ]
        return next(
            (index.legacy_scores[name] for name in student_names if name in index.legacy_scores), {}
        )

    def _apply_legacy_scores(self, scores: dict[str, ReportedScore]) -> None:
        """For each lesson in `scores`, keep only the attempt and answers that format 2 graded."""
        for lesson, attempts in self.attempts.items():
            lesson_scores = {
                item_id: score
                for item_id, score in scores.items()
                if item_id.startswith(f"{lesson}.")
            }
            if not lesson_scores:
                continue
            self._legacy_lessons.add(lesson)
            digests = {
                item_id: score.answer_digest
                for item_id, score in lesson_scores.items()
                if score.answer_digest != _EMPTY_ANSWER_DIGEST
            }
            self.attempts[lesson] = _select_counted_attempt(attempts, digests)


def load_submissions(store: Store, assignment: Assignment) -> list[StudentSubmissions]:
    """Return the submissions to `assignment` of each student in `store`, sorted by name."""
    index = store.index
    roster = merge_rosters(index.gradebook_people, index.class_list)
    reader = AttemptReader(assignment, store.read_cells, index.legacy_grades, index.starters)
    students = resolve_students(index.uploads, roster)
    return [StudentSubmissions(student, reader, store) for student in students]


def _is_same_answer(item: GradedItem, attempt: Attempt, other_attempt: Attempt) -> bool:
    """Return whether two attempts answer `item` identically, ignoring whitespace and comments."""
    if item.id not in attempt.answers or item.id not in other_attempt.answers:
        return False
    answer, other_answer = attempt.answers[item.id], other_attempt.answers[item.id]
    return normalize_answer(answer) == normalize_answer(other_answer)


def _is_same_file(upload: Upload, other_upload: Upload) -> bool:
    """Return whether both uploads are one submitted file, possibly read by two daglab versions."""
    if upload.number:
        return upload.number == other_upload.number
    return upload.time == other_upload.time and upload.path == other_upload.path


def _select_counted_attempt(attempts: list[Attempt], digests: dict[str, str]) -> list[Attempt]:
    """Return the attempt whose answers best match `digests`, limited to those items, in a list."""
    if not attempts:
        return []
    if not digests:
        legacy_attempts = [attempt for attempt in attempts if attempt.legacy_grade]
        if legacy_attempts:
            return legacy_attempts[:1]

    def count_matches(attempt: Attempt) -> int:
        return sum(
            digests.get(item_id) == answer.digest for item_id, answer in attempt.answers.items()
        )

    counted_attempt = max(attempts, key=count_matches)
    ignored_ids = counted_attempt.attempted_ids - digests.keys()
    answers = counted_attempt.answers | {item_id: Answer() for item_id in ignored_ids}
    return [
        replace(
            counted_attempt,
            answers=answers,
            attempted_ids=counted_attempt.attempted_ids - ignored_ids,
        )
    ]
