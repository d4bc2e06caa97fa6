"""Reports each score that is lower than in the previous report, with the cause."""

from collections.abc import Iterator, Sequence

from daglab.grading.results.grades import Grade, ItemGrade
from daglab.grading.results.rubric import format_points
from daglab.grading.results.schema import ReportedScore, ReportedScores
from daglab.grading.results.scoring import POINTS_PRECISION


def build_reported_scores(grades: Sequence[Grade]) -> ReportedScores:
    """Return the points in `grades`, to store as the baseline of the next report."""
    return {
        str(grade.student): {
            item_id: ReportedScore(
                points=item.points,
                max_points=item.max_points,
                answer_digest=item.answer.digest,
                is_overridden=item.override_points is not None,
                penalty=item.penalty,
            )
            for item_id, item in grade.items.items()
        }
        for grade in grades
    }


def describe_decreases(previous_scores: ReportedScores, grades: Sequence[Grade]) -> Iterator[str]:
    """Yield output lines for each student whose score is lower than in `previous_scores`."""
    grades_by_name: dict[str, list[Grade]] = {}
    for grade in grades:
        for name in grade.student.aliases | grade.student.group_aliases:
            grades_by_name.setdefault(name, []).append(grade)
    for name, item_scores in previous_scores.items():
        if any(score.points is None for score in item_scores.values()):
            continue
        previous_total = sum((score.points or 0) - score.penalty for score in item_scores.values())
        previous_text = format_points(previous_total)
        matching_grades = grades_by_name.get(name, [])
        if not matching_grades:
            yield (
                f"{name} had a score of {previous_text}, and now has no upload: all files of that "
                "student are now attributed to other students."
            )
        exact_matches = [grade for grade in matching_grades if str(grade.student) == name]
        for grade in exact_matches or matching_grades:
            score = grade.score
            if score is not None and round(score - previous_total, POINTS_PRECISION) >= 0:
                continue
            current_text = "no score" if score is None else format_points(score)
            yield f"The score of {grade.student} decreased from {previous_text} to {current_text}."
            for item_id, item_score in item_scores.items():
                if cause := _explain_decrease(item_score, grade.items.get(item_id)):
                    yield f"  {item_id}: {cause}."


def _explain_decrease(previous_score: ReportedScore, item: ItemGrade | None) -> str | None:
    """Return why `item` earns less than `previous_score`, or None if it does not."""
    previous_points = previous_score.points or 0
    if item is None:
        return "the exercise is no longer in the assignment" if previous_points else None
    if item.points is not None and item.points >= previous_points:
        if item.net_points < previous_points - previous_score.penalty:
            return f"the late penalty deducts {format_points(item.penalty)}"
        return None
    if item.outdated_override:
        return "the answer has changed since you marked it"
    if item.override_points is not None:
        return f"an override sets the points to {format_points(item.points)}"
    if previous_score.is_overridden:
        return f"the override was removed, and the result is: {item.status}"
    if not item.max_points or (item.points and item.max_points != previous_score.max_points):
        return f"the maximum points are now {format_points(item.max_points)}"
    if not item.upload and item.has_unreadable_upload:
        return "an upload that may contain the answer cannot be read"
    if not item.upload:
        return "the notebook with the answer now belongs to another student"
    if item.answer.digest == previous_score.answer_digest:
        return f"the same answer was checked again: {item.status}"
    return f"`{item.upload.path}` is now the graded upload: {item.status}"


def describe_max_score_increase(previous_scores: ReportedScores, max_score: float) -> Iterator[str]:
    """Yield an output line if `max_score` is higher than in `previous_scores`."""
    item_scores = next(iter(previous_scores.values()), {}).values()
    if not item_scores or any(score.max_points is None for score in item_scores):
        return
    previous_max_score = sum(score.max_points or 0 for score in item_scores)
    if max_score > previous_max_score:
        yield (
            f"The maximum score increased from {format_points(previous_max_score)} to "
            f"{format_points(max_score)} for all students."
        )
