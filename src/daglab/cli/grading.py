"""The commands `grade`, `mark` and `gradescope`."""

import io
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from daglab.course import Course
from daglab.course.package_paths import get_shipped_root
from daglab.errors import DaglabError
from daglab.grading.runner.limits import Limits

EXIT_INCOMPLETE = 3
EXIT_INTERRUPTED = 130
DEFAULT_OUTPUT_DIRECTORY = Path("results")


def _configure_terminal() -> None:
    """Replace characters that stdout cannot encode, and handle SIGTERM like Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.default_int_handler)


def grade_submissions(
    path: Annotated[
        Path | None,
        Argument(
            help="A notebook, directory or zip file. "
            "Default: the uploads that are stored in the --out directory."
        ),
    ] = None,
    output_directory: Annotated[
        Path, Option("--out", metavar="DIR", help="The results directory, for grades and feedback.")
    ] = DEFAULT_OUTPUT_DIRECTORY,
    lessons: Annotated[
        str | None,
        Option(
            help="The assigned lessons, such as 8 or 6-9. Required if the students attempted "
            "different lessons."
        ),
    ] = None,
    gradebook: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="A gradebook export from your LMS. "
            "The scores are written to gradebook-filled.csv in the --out directory.",
        ),
    ] = None,
    column: Annotated[
        str | None, Option(help="The title of this assignment's column in --gradebook.")
    ] = None,
    class_list: Annotated[
        Path | None, Option(metavar="FILE", help="A file with the students' names, ids and groups.")
    ] = None,
    student: Annotated[
        str | None,
        Option(metavar="NAME", help="Attribute every notebook in PATH to this student or group."),
    ] = None,
    jobs: Annotated[
        int | None,
        Option(
            min=1,
            help="The number of students to grade in parallel. "
            "The default depends on the CPU count and the available memory.",
        ),
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Grade on the Dask cluster at this address.")
    ] = None,
    seed: Annotated[
        int | None, Option(help="The random seed. A seed from grades.csv reproduces that grade.")
    ] = None,
    regrade: Annotated[
        bool,
        Option("--regrade", help="Grade all students again, with the current checks and rules."),
    ] = False,
    timeout: Annotated[
        int, Option(min=1, help="The timeout for one exercise, in seconds.")
    ] = Limits.seconds,
    memory: Annotated[
        int, Option(min=1536, help="The memory limit for one student, in MB.")
    ] = Limits.memory_mb,
    no_sandbox: Annotated[
        bool,
        Option("--no-sandbox", help="Run answers without isolation. Use only for your own files."),
    ] = False,
) -> None:
    """Grade students' notebooks. The same command resumes after an interruption."""
    from daglab.grading.batch import GradingOptions, grade_class

    course = Course.find(Path.cwd())
    if path and course.root != get_shipped_root() and course.root.is_relative_to(path.resolve()):
        raise DaglabError(
            f"The checks would come from {course.root}, which is inside the download. Run the "
            "command from your own course directory."
        )
    options = GradingOptions(
        lessons=lessons,
        gradebook=gradebook,
        column=column,
        class_list=class_list,
        student=student,
        jobs=jobs,
        scheduler=scheduler,
        seed=seed,
        regrade=regrade,
        sandbox=not no_sandbox,
        limits=Limits(seconds=timeout, memory_mb=memory),
    )
    _configure_terminal()
    try:
        is_complete = grade_class(course, path, output_directory, options)
    except KeyboardInterrupt:
        print(
            "Interrupted. The finished grades are saved. Run the same command to continue.",
            file=sys.stderr,
        )
        raise typer.Exit(EXIT_INTERRUPTED) from None
    raise typer.Exit(0 if is_complete else EXIT_INCOMPLETE)


def mark_answers(
    output_directory: Annotated[
        Path, Option("--out", metavar="DIR", help="The results directory of `daglab grade`.")
    ] = DEFAULT_OUTPUT_DIRECTORY,
) -> None:
    """Mark written answers, and comment on any answer, in a local web page."""
    from daglab.grading.manual.server import serve_marking_page

    _configure_terminal()
    signal.signal(signal.SIGHUP, signal.default_int_handler)  # the terminal was closed
    course = Course.find(Path.cwd())
    with serve_marking_page(course, output_directory) as url, suppress(KeyboardInterrupt):
        print(f"Open {url}")
        print("Each save updates the grades and the feedback. Press Ctrl-C to stop.", flush=True)
        threading.Event().wait()


def write_gradescope_autograder(
    lessons: Annotated[str, Option(help="The assigned lessons, such as 8 or 6-9.")],
    output_path: Annotated[Path, Option("--out", help="The zip file to create.")] = Path(
        "autograder.zip"
    ),
    points_path: Annotated[
        Path | None,
        Option(
            "--points",
            metavar="FILE",
            exists=True,
            dir_okay=False,
            help="Read the points of each exercise from this marking.toml.",
        ),
    ] = None,
) -> None:
    """Write the autograder zip file for a Gradescope programming assignment."""
    from daglab.authoring.autograder import create_autograder
    from daglab.grading.assignment import Assignment
    from daglab.grading.results.rubric import format_points, read_points

    course = Course.find(Path.cwd())
    assignment = Assignment(course, course.parse_lesson_numbers(lessons))
    configured_points = read_points(points_path, assignment) if points_path else {}
    points = {
        exercise.id: configured_points.get(exercise.id, exercise.points)
        for exercise in assignment.exercises
    }
    create_autograder(course, assignment.lessons, points, output_path)
    print(
        f"Wrote {output_path}. Do not share the file with students: "
        "the file contains the hidden checks."
    )
    print(f"In Gradescope, set the autograder's points to {format_points(sum(points.values()))}.")
    print("Set the autograder's memory and timeout as docs/gradescope.md describes.")
    if written_ids := [item.id for item in assignment.items if item.id not in points]:
        print(f"Enable manual grading for the written answers: {', '.join(written_ids)}.")
