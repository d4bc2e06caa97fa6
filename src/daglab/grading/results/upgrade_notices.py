"""Reports what `--regrade` would apply after an upgrade of daglab."""

from collections.abc import Iterable, Iterator

from daglab.formatting import natural_sort_key
from daglab.grading.results.class_grades import ClassGrades


def build_upgrade_notices(class_grades: ClassGrades) -> Iterator[str]:
    """Yield a line for each difference between the stored grades and this version of daglab."""
    changed_ids = set()
    legacy_ids = set()
    for submissions in class_grades.submissions:
        for exercise_id, _, answer in class_grades.list_code_answers(submissions):
            stored_result = submissions.find_result(exercise_id, answer)
            if stored_result and stored_result.fingerprint is None:
                legacy_ids.add(exercise_id)
            elif stored_result and class_grades.checks.has_shipped_change(stored_result):
                changed_ids.add(exercise_id)
    if changed_ids:
        yield (
            f"The shipped check, or a file that the check uses, has changed for "
            f"{_join_ids(changed_ids)}. "
            "The stored results are kept. Add --regrade to apply the current checks."
        )
    if legacy_ids:
        yield (
            f"Results for {_join_ids(legacy_ids)} are from daglab 0.3.0 or earlier, and the checks "
            "may have changed since. The stored results are kept. Add --regrade to apply the "
            "current checks."
        )
    if added_ids := class_grades.assignment.excluded_ids:
        yield (
            f"These exercises were added to the course after grading began, and are not graded: "
            f"{_join_ids(added_ids)}. Add --regrade to include these exercises."
        )
    affected_names = [
        str(submissions.student)
        for submissions in class_grades.submissions
        if submissions.is_affected_by_legacy_rules(class_grades.assignment)
    ]
    if affected_names:
        yield (
            "These students keep their scores from daglab 0.3.0, although the current rules for "
            f"repeated, late and unreadable uploads could change them: "
            f"{'; '.join(affected_names)}."
            " Add --regrade to apply the current rules."
        )


def _join_ids(item_ids: Iterable[str]) -> str:
    return ", ".join(sorted(item_ids, key=natural_sort_key))
