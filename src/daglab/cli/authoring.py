"""Commands for course authors. They operate on the course that contains the working directory."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from daglab.cli.stack import install_package
from daglab.course import Course
from daglab.course.package_paths import PACKAGE_DIRECTORY
from daglab.errors import DaglabError

_DEFAULT_HANDOUT_PATH = Path("daglab-handout.zip")


def _find_editable_course() -> Course:
    course = Course.find(Path.cwd())
    if course.root.is_relative_to(PACKAGE_DIRECTORY):
        raise DaglabError(
            f"{Path.cwd()} is not in a course directory. Run this command in a clone of daglab, or "
            "in a directory created by `daglab new DIR`."
        )
    return course


def create_course_directory(directory: Annotated[Path, Argument(metavar="DIR")]) -> None:
    """Create your own course directory, with a sample lesson."""
    from daglab.authoring.scaffold import create_course

    create_course(directory)
    print(f"Created a course in {directory}. See README.md in that directory for the next steps.")


def build_lessons(
    lessons: Annotated[list[str] | None, Argument(help="Lesson numbers. Default: all.")] = None,
    run: Annotated[
        bool, Option("--run", help="Also run each solution and store its outputs.")
    ] = False,
) -> None:
    """Generate notebooks/ from solutions/, and assign the ids of answer cells."""
    from daglab.authoring.build import build_notebooks

    course = _find_editable_course()
    lesson_numbers = [course.parse_lesson_number(lesson) for lesson in lessons or []]
    has_changed_solution = False
    for path in build_notebooks(course, lesson_numbers, run):
        print(f"Wrote {path.relative_to(course.root)}")
        has_changed_solution |= path.parent.name == "solutions"
    if has_changed_solution:
        print("If a solution is open in JupyterLab, choose File > Reload Notebook from Disk.")


def write_handout(
    output_path: Annotated[
        Path, Option("--out", help="A new directory, or a file name that ends in .zip.")
    ] = _DEFAULT_HANDOUT_PATH,
    lessons: Annotated[
        str | None, Option(help="Lesson numbers, such as 8 or 0,6-9. Default: all.")
    ] = None,
) -> None:
    """Create a copy of the course for students, without solutions, hidden checks or last hints."""
    from daglab.authoring.handout import create_handout

    course = Course.find(Path.cwd())
    lesson_numbers = (
        course.parse_lesson_numbers(lessons) if lessons else list(course.solution_paths)
    )
    create_handout(course, lesson_numbers, output_path)
    print(
        f"Wrote {output_path}. Students run `python3 daglab start` in the handout's root directory."
    )


def run_tests(context: typer.Context) -> None:
    """Run the tests on a temporary stack. --all adds the slow tests; other options go to pytest."""
    course = _find_editable_course()
    command = [sys.executable, "-P", "-m", "pytest", *context.args]
    if len(course.roots) > 1:  # an instructor's course has no tests/ and no pytest configuration
        command += ["-p", "daglab.authoring.pytest_plugin", "--rootdir", str(course.root)]
        command += ["-c", os.devnull, "--noconftest"]
        command.append(str(PACKAGE_DIRECTORY / "authoring" / "course_tests.py"))
    elif not find_spec("hypothesis"):
        install_package("test")
    os.chdir(course.root)
    os.environ.pop("DAGLAB_WORKSPACE", None)
    os.execv(sys.executable, command)
