"""`daglab new`: creates an instructor's course directory from course/template/."""

from pathlib import Path

import nbformat

from daglab.authoring.build import build_notebooks, serialize_notebook
from daglab.authoring.handout import iter_visible_files
from daglab.authoring.stored_outputs import record_outputs_version
from daglab.course import Course
from daglab.course.package_paths import get_shipped_root
from daglab.errors import DaglabError
from daglab.file_io import write_atomic


def create_course(directory: Path) -> None:
    """Copy the course template into the new or empty `directory`, and build its sample lesson."""
    template_directory = get_shipped_root() / "course" / "template"
    if not template_directory.is_dir():
        raise DaglabError(
            "A handout does not contain the course template. Run `daglab new` from a clone of "
            "daglab, or from the installed package."
        )
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise DaglabError(f"{directory} already exists. Choose a new or empty directory.")
    for path in iter_visible_files(template_directory):
        relative_path = (
            ".gitignore" if path.name == "gitignore" else path.relative_to(template_directory)
        )
        write_atomic(directory / relative_path, path.read_bytes())
    for path in directory.glob("solutions/*.ipynb"):
        notebook = nbformat.read(path, as_version=4)
        record_outputs_version(notebook)
        write_atomic(path, serialize_notebook(notebook))
    list(build_notebooks(Course(directory), [], run=False))
