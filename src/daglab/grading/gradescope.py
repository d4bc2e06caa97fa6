"""The Gradescope autograder: grades one submission, and writes results.json."""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from daglab.checking.check_result import Status
from daglab.course import Course
from daglab.course.models import WrittenQuestion
from daglab.course.package_paths import get_shipped_root
from daglab.errors import DaglabError
from daglab.file_io import write_atomic
from daglab.grading.assignment import Assignment
from daglab.grading.batch import GradingOptions, grade_class
from daglab.grading.results.grades import Grade, ItemGrade
from daglab.grading.submissions.download import read_download

Json = dict[str, Any]

STUDENT_NAME = "student"
_DISPLAY_SETTINGS = {
    "output_format": "text",
    "test_output_format": "text",
    "test_name_format": "text",
    "stdout_visibility": "hidden",
}


def _build_test_entry(item: ItemGrade, is_finished: bool) -> Json:
    """Return the entry of `tests` in results.json for one exercise or written question."""
    name = f"{item.exercise.id} {item.exercise.title}"
    if isinstance(item.exercise, WrittenQuestion):  # Gradescope's own rubric assigns its points
        output = item.answer.text or "The answer cell contains no answer."
        if item.answer.adjacent_text:
            output += f"\n\nText in the adjacent cells:\n{item.answer.adjacent_text}"
        return {"name": f"{name} (marked by your instructor)", "output": output}
    result = item.result
    if result.status is Status.UNGRADED and not is_finished:
        output_lines = ["The autograder stopped before it graded this exercise."]
    else:
        output_lines = [str(result)]
        output_lines += [f"{part}: passed" for part in result.passed_parts]
        output_lines += [f"{part}: {reason}" for part, reason in result.failed_parts.items()]
    return {
        "name": f"{name} (not graded)" if result.status is Status.UNGRADED else name,
        "score": round(item.points or 0, 2),
        "max_score": item.max_points,
        "status": "passed" if result.status is Status.PASSED else "failed",
        "output": "\n".join([*output_lines, *item.notes]),
        # A student who could see a hidden check's result could resubmit until it passes.
        "visibility": "after_due_date" if item.exercise.hidden_checks else "visible",
    }


def build_results(grade: Grade, is_finished: bool) -> Json:
    """Return the content of results.json for `grade`.

    If `is_finished` is false, the output reports that the autograder stopped before the end.
    """
    tests = [_build_test_entry(item, is_finished) for item in grade.items.values()]
    ungraded_ids = [
        item_id for item_id, item in grade.items.items() if item.status is Status.UNGRADED
    ]
    output_lines = list(grade.notes)
    if ungraded_ids:
        if not is_finished:
            output_lines.append("The autograder stopped before it had graded every exercise.")
        output_lines.append(
            f"Not graded: {', '.join(ungraded_ids)}. The score of this submission includes 0 "
            "points for each of these exercises. Submit again, or contact your instructor."
        )
    score = round(sum(test.get("score", 0) for test in tests), 2)
    return {"score": score, "output": "\n".join(output_lines), "tests": tests}


def _list_submission_errors(submission_directory: Path, assignment: Assignment) -> list[str]:
    """Return why the submission has no readable notebook, or an empty list if it has one."""
    try:
        uploads = read_download(submission_directory, assignment, STUDENT_NAME).uploads
    except DaglabError as error:
        return [str(error)]
    if not all(upload.problem for upload in uploads):
        return []
    return [f"Cannot read `{upload.path}`: {upload.problem}." for upload in uploads]


def grade_submission(course: Course, root: Path, options: GradingOptions) -> None:
    """Grade `root`/submission, and rewrite `root`/results/results.json after each exercise.

    An error before grading starts, such as a sandbox that does not work, is raised and leaves no
    results.json, so that Gradescope records no score.
    """
    results_path = root / "results" / "results.json"
    submission_directory = root / "submission"
    output_directory = root / "results" / "daglab"
    assignment = Assignment(course)
    grades: list[Grade] = []

    def write_results(results: Json) -> None:
        write_atomic(results_path, json.dumps(results | _DISPLAY_SETTINGS, indent=1))

    def write_partial_results(grade: Grade) -> None:
        grades.append(grade)
        write_results(build_results(grade, is_finished=False))

    results_path.unlink(missing_ok=True)
    if errors := _list_submission_errors(submission_directory, assignment):
        advice = (
            "No exercise was graded, so Gradescope shows 0 points for this submission. Save your "
            "notebook in JupyterLab, and submit the .ipynb file again."
        )
        write_results({"score": 0, "output": "\n".join([*errors, advice]), "tests": []})
        return
    shutil.rmtree(output_directory, ignore_errors=True)
    write_atomic(output_directory / "marking.toml", (root / "source" / "marking.toml").read_bytes())
    options = replace(
        options, student=STUDENT_NAME, lessons=str(assignment), on_progress=write_partial_results
    )
    grade_class(course, submission_directory, output_directory, options)
    write_results(build_results(grades[-1], is_finished=True))


if __name__ == "__main__":
    try:
        grade_submission(
            Course(get_shipped_root()), Path(sys.argv[1]), GradingOptions(allow_network=True)
        )
    except DaglabError as error:
        sys.exit(str(error))
