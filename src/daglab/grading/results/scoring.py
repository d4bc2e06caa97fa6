"""Computes one student's grade from their submissions, the stored results and the rubric.

For each item, the latest attempted answer counts. If that answer is late, the latest on-time answer
counts instead, unless the late answer earns more points after the late penalty.
"""

from collections.abc import Iterator

from daglab.checking.check_result import CheckResult, Status
from daglab.course.models import WrittenQuestion
from daglab.grading.assignment import Assignment, GradedItem
from daglab.grading.results.attempts import Attempt
from daglab.grading.results.check_versions import CheckVersions
from daglab.grading.results.grades import Grade, ItemGrade
from daglab.grading.results.rubric import Rubric
from daglab.grading.results.student_submissions import StudentSubmissions
from daglab.grading.submissions.answers import Answer

POINTS_PRECISION = 6  # decimal digits that are compared, so that a rounding error is a tie


def compute_grade(
    submissions: StudentSubmissions, assignment: Assignment, rubric: Rubric, checks: CheckVersions
) -> Grade:
    """Return the grade of the student of `submissions`."""
    scorer = _ItemScorer(submissions, rubric, checks)
    grade = Grade(submissions.student)
    grade.items = {item.id: scorer.score_item(item) for item in assignment.items}
    grade.notes = list(_build_upload_notes(submissions, assignment))
    counted_uploads = [item.upload for item in grade.items.values() if item.upload]
    grade.is_late = any(upload.late for upload in counted_uploads or submissions.uploads)
    return grade


class _ItemScorer:
    """Grades the items of one student."""

    def __init__(
        self, submissions: StudentSubmissions, rubric: Rubric, checks: CheckVersions
    ) -> None:
        self._submissions = submissions
        self._rubric = rubric
        self._checks = checks

    def score_item(self, item: GradedItem) -> ItemGrade:
        """Return the grade of the selected answer to `item`."""
        candidates = [
            self._score_candidate(item, attempt)
            for attempt in self._submissions.list_candidates(item)
        ]
        if not candidates:
            candidates = [self._apply_rubric(self._score_missing_answer(item))]
        self._set_outdated_override(item, candidates)
        selected_grade = candidates[0]
        if len(candidates) > 1:
            selected_grade = _select_higher_grade(*candidates)
        selected_grade.has_unreadable_upload = bool(
            self._submissions.list_unreadable_uploads(item.lesson)
        )
        return selected_grade

    def _score_candidate(self, item: GradedItem, attempt: Attempt) -> ItemGrade:
        """Grade the answer in `attempt`. If it is unchecked, use an earlier checked answer."""
        if not self._has_result(item, attempt):
            attempts = self._submissions.list_attempts(item)
            for earlier_attempt in attempts[attempts.index(attempt) + 1 :]:
                has_same_late_flag = earlier_attempt.upload.late == attempt.upload.late
                if has_same_late_flag and self._has_result(item, earlier_attempt):
                    item_grade = self._score_answer(item, earlier_attempt)
                    item_grade.is_current = False
                    item_grade.notes.append(
                        f"`{attempt.upload.path}` has a newer answer, which is not graded yet."
                    )
                    return self._apply_rubric(item_grade)
        return self._apply_rubric(self._score_answer(item, attempt))

    def _has_result(self, item: GradedItem, attempt: Attempt) -> bool:
        """Return whether the answer in `attempt` has been checked, or needs no check."""
        if attempt.legacy_grade or isinstance(item, WrittenQuestion):
            return True
        return self._submissions.find_result(item.id, attempt.answers[item.id]) is not None

    def _score_answer(self, item: GradedItem, attempt: Attempt) -> ItemGrade:
        """Return the check result of the answer to `item` in `attempt`, without the rubric."""
        if legacy_grade := attempt.legacy_grade:
            result = legacy_grade.results.get(item.id, CheckResult(Status.NOT_ATTEMPTED))
            notes = list(legacy_grade.answer_notes.get(item.id, []))
            return ItemGrade(item, result, notes, attempt.upload, seed=legacy_grade.seed)
        answer = attempt.answers.get(item.id)
        if answer is None:
            answer = Answer(notes=["The notebook has no cell for this exercise."])
        item_grade = ItemGrade(
            item, CheckResult(Status.NOT_ATTEMPTED), list(answer.notes), attempt.upload, answer
        )
        if not answer.is_attempt:
            return item_grade
        if isinstance(item, WrittenQuestion):
            item_grade.result = CheckResult(Status.TO_BE_MARKED)
        elif stored_result := self._submissions.find_result(item.id, answer):
            item_grade.result = stored_result.result
            item_grade.seed = stored_result.seed
            is_newest = stored_result == self._submissions.list_results(item.id, answer)[-1]
            if not is_newest or self._checks.has_custom_change(stored_result):
                item_grade.is_current = False
                item_grade.notes.append(
                    "This result is from an earlier run. Regrading has not finished."
                )
        else:
            item_grade.result = CheckResult(
                Status.UNGRADED, "This answer is not checked yet. Run `daglab grade` to continue."
            )
        return item_grade

    def _score_missing_answer(self, item: GradedItem) -> ItemGrade:
        """Return the grade of an `item` that no readable upload answers, without the rubric."""
        attempts = self._submissions.attempts[item.lesson]
        on_time_attempts = [attempt for attempt in attempts if not attempt.upload.late]
        unreadable_uploads = self._submissions.list_unreadable_uploads(item.lesson)
        if on_time_attempts:  # a late upload does not remove the on-time score
            unreadable_uploads = [upload for upload in unreadable_uploads if not upload.late]
        if unreadable_uploads:
            message = f"No answer could be read from `{unreadable_uploads[-1].path}`."
            return ItemGrade(item, CheckResult(Status.UNGRADED, message))
        if not attempts:
            return ItemGrade(item, CheckResult(Status.NOT_SUBMITTED))
        return self._score_answer(item, (on_time_attempts or attempts)[0])

    def _apply_rubric(self, item_grade: ItemGrade) -> ItemGrade:
        """Set the maximum points, the override and the late penalty of `item_grade`."""
        item = item_grade.exercise
        item_grade.answer_history = [
            attempt.answers[item.id]
            for attempt in self._submissions.list_attempts(item)
            if item.id in attempt.answers
        ]
        item_grade.max_points = self._rubric.points[item.id]
        item_grade.override = self._rubric.find_override(
            self._submissions.student, item.id, item_grade.answer, item_grade.answer_history
        )
        if item_grade.upload and item_grade.upload.late:
            item_grade.penalty_percent = self._rubric.late_penalty_percent
        return item_grade

    def _set_outdated_override(self, item: GradedItem, candidates: list[ItemGrade]) -> None:
        """Attach the last override that matches no candidate to the first candidate without one."""
        unused_overrides = [
            override
            for override in self._rubric.list_overrides(self._submissions.student, item.id)
            if all(candidate.override is not override for candidate in candidates)
        ]
        unmarked_candidate = next(
            (candidate for candidate in candidates if not candidate.override), None
        )
        if unmarked_candidate and unused_overrides:
            unmarked_candidate.outdated_override = unused_overrides[-1]


def _select_higher_grade(on_time_grade: ItemGrade, late_grade: ItemGrade) -> ItemGrade:
    """Return the grade with more net points, or `on_time_grade` if the net points are equal."""
    points_gain = round(late_grade.net_points - on_time_grade.net_points, POINTS_PRECISION)
    if on_time_grade.points is not None and points_gain > 0:
        selected_grade, alternative = late_grade, on_time_grade
        selected_grade.notes.append(
            "The late answer is used, because it has more points than the on-time answer."
        )
    else:
        selected_grade, alternative = on_time_grade, late_grade
        if on_time_grade.points is not None and late_grade.points is not None:
            selected_grade.notes.append(
                "The on-time answer is used, because the late answer does not have more points "
                "after the late penalty."
            )
    selected_grade.alternatives = [alternative]
    if alternative.override_points is None and not alternative.is_current:
        selected_grade.is_current = False
    if alternative.status is Status.UNGRADED:
        selected_grade.notes.append("The late answer is not graded yet.")
    return selected_grade


def _build_upload_notes(submissions: StudentSubmissions, assignment: Assignment) -> Iterator[str]:
    """Yield notes about uploads that were not graded, and about repeated attempts."""
    all_attempts = [attempt for attempts in submissions.attempts.values() for attempt in attempts]
    latest_attempts = [attempts[0] for attempts in submissions.attempts.values() if attempts]
    legacy_grades = [attempt.legacy_grade for attempt in latest_attempts if attempt.legacy_grade]
    yield from dict.fromkeys(note for grade in legacy_grades for note in grade.notes)

    graded_uploads = {attempt.upload for attempt in all_attempts}
    for upload in sorted(submissions.uploads, key=lambda upload: upload.path):
        if upload.problem:
            yield f"`{upload.path}` was not graded: {upload.problem}."
        elif (
            not upload.migrated
            and upload not in graded_uploads
            and set(upload.lessons).isdisjoint(assignment.lessons)
        ):
            yield f"`{upload.path}` was not graded: the file has no answer cell of this assignment."

    for lesson, lesson_attempts in submissions.attempts.items():
        uploads = [
            attempt.upload
            for attempt in lesson_attempts
            if attempt.attempted_ids and not attempt.legacy_grade
        ]
        if len(uploads) < 2:
            continue
        latest_upload, previous_upload = uploads[:2]
        note = f"There are {len(uploads)} attempts at lesson {lesson}. "
        has_same_time = latest_upload.time == previous_upload.time
        if has_same_time and latest_upload.number == previous_upload.number:
            note += (
                f"The last two attempts have the same time, so `{latest_upload.path}` is treated "
                "as the latest attempt."
            )
        else:
            note += f"The latest attempt is `{latest_upload.path}`."
        yield f"{note} For each exercise, the latest attempted answer is graded."
