"""Compares `daglab grade` with running each notebook sequentially on stock Airflow."""

import argparse
import csv
import json
import random
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.measurement import (
    DAGLAB_COMMAND,
    measure_pss_mb,
    print_table,
)
from daglab.authoring.proofs import Wrong, load_proof_answers
from daglab.course.cells import parse_dag_cell
from support import COURSE
from support.stock import stock_stack

INCORRECT_FRACTION = 0.3


def generate_submissions(directory: Path, lessons: list[int], student_count: int) -> dict[str, int]:
    """Write the notebooks of `student_count` students, and return their expected scores by name."""
    directory.mkdir()
    answers = load_proof_answers(COURSE)
    expected_scores = {}
    exercises = [
        exercise for lesson in lessons for exercise in COURSE.get_lesson(lesson).exercises.values()
    ]
    for student_index in range(student_count):
        rng = random.Random(student_index)
        student_name = f"student{student_index:03}"
        answer_files = {}
        expected_scores[student_name] = 0
        for exercise in exercises:
            candidates = [answer for answer in answers if answer.exercise == exercise.id]
            incorrect_answers = [
                answer.build_files(COURSE) for answer in candidates if isinstance(answer, Wrong)
            ]
            correct_answers = [
                answer.build_files(COURSE) for answer in candidates if not isinstance(answer, Wrong)
            ]
            is_incorrect = rng.random() < INCORRECT_FRACTION
            answer_files |= rng.choice(
                incorrect_answers if is_incorrect else [exercise.solution, *correct_answers]
            )
            if not is_incorrect:
                expected_scores[student_name] += 1
        (directory / student_name).mkdir()
        for path in map(COURSE.get_notebook_path, lessons):
            notebook = json.loads(path.read_bytes())
            for cell in notebook["cells"]:
                dag_cell = parse_dag_cell("".join(cell["source"]))
                if dag_cell and (filename := dag_cell[0]) in answer_files:
                    cell["source"] = f"%%dag {filename}\n{answer_files[filename]}# {student_name}\n"
            (directory / student_name / path.name).write_text(json.dumps(notebook))
    return expected_scores


def measure_daglab_grade(
    directory: Path, options: list[str], expected_scores: dict[str, int]
) -> list[str]:
    """Return table cells: total and per-student seconds, peak memory, and correct scores."""
    output_directory = directory.with_name(f"{directory.name}-results")
    command = [*DAGLAB_COMMAND, "grade", str(directory), "--out", str(output_directory)]
    total_peak_mb = command_peak_mb = 0.0
    start_time = time.perf_counter()
    grade_process = subprocess.Popen([*command, *options], stdout=sys.stderr)
    command_process = psutil.Process(grade_process.pid)
    while grade_process.poll() is None:
        with suppress(psutil.Error):
            command_mb = measure_pss_mb([command_process])
            command_peak_mb = max(command_peak_mb, command_mb)
            children_mb = measure_pss_mb(command_process.children(recursive=True))
            total_peak_mb = max(total_peak_mb, command_mb + children_mb)
        with suppress(subprocess.TimeoutExpired):
            grade_process.wait(3)  # sampling memory more often would slow the grading
    seconds = time.perf_counter() - start_time
    with (output_directory / "grades.csv").open(encoding="utf-8-sig") as file:
        correct_count = sum(
            row["score"] == str(expected_scores[row["student"]]) for row in csv.DictReader(file)
        )
    measurements = [seconds, seconds / len(expected_scores), total_peak_mb, command_peak_mb]
    return [
        *(f"{measurement:.1f}" for measurement in measurements),
        f"{correct_count} of {len(expected_scores)}",
    ]


def measure_stock_grading(student_directory: Path) -> float:
    """Return the seconds to run the notebooks in `student_directory` on stock Airflow."""
    start_time = time.perf_counter()
    with stock_stack() as (workspace, environment):
        for notebook in sorted(student_directory.iterdir()):
            command = [sys.executable, "-P", "-m", "papermill", str(notebook), "executed.ipynb"]
            subprocess.run(command, env=environment, cwd=workspace.work, check=True)
    return time.perf_counter() - start_time


def main() -> None:
    """Grade generated submissions; print the duration, peak memory and throughput by class size."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lessons", default="6-8")
    parser.add_argument("--sizes", type=int, nargs="+", default=[10, 100], metavar="STUDENTS")
    parser.add_argument(
        "--baseline",
        type=int,
        default=2,
        metavar="STUDENTS",
        help="the number of students to grade on stock Airflow; 0 skips the baseline",
    )
    parser.add_argument("--jobs", help="the --jobs option of daglab grade")
    arguments = parser.parse_args()
    grade_options = ["--lessons", arguments.lessons]
    if arguments.jobs:
        grade_options += ["--jobs", arguments.jobs]
    lessons = COURSE.parse_lesson_numbers(arguments.lessons)
    header = ["Grader", "Students", "Seconds", "Per student", "Peak MB", "Peak MB of the command"]
    rows = []
    with tempfile.TemporaryDirectory(prefix="class-") as temp_directory:
        stock_seconds_per_student = 0.0
        if arguments.baseline:
            directory = Path(temp_directory, "stock")
            generate_submissions(directory, lessons, arguments.baseline)
            seconds = sum(map(measure_stock_grading, sorted(directory.iterdir())))
            stock_seconds_per_student = seconds / arguments.baseline
            duration_cells = [f"{seconds:.1f}", f"{stock_seconds_per_student:.1f}"]
            rows.append(
                [
                    "whole notebooks on stock",
                    str(arguments.baseline),
                    *duration_cells,
                    "",
                    "",
                    "",
                    "1x",
                ]
            )
        for student_count in arguments.sizes:
            directory = Path(temp_directory, str(student_count))
            expected_scores = generate_submissions(directory, lessons, student_count)
            cells = measure_daglab_grade(directory, grade_options, expected_scores)
            grading_seconds = float(cells[0])
            stock_seconds = stock_seconds_per_student * student_count
            speedup = f"{stock_seconds / grading_seconds:.1f}x" if stock_seconds else ""
            rows.append(["daglab grade", str(student_count), *cells, speedup])
    print_table([*header, "Correct scores", "Throughput"], rows)


if __name__ == "__main__":
    main()
