"""Formats a line of a file in dags/ with the number that the user sees in their editor."""

from pathlib import Path

from daglab.workspace import Workspace


def get_saved_copy_path(workspace: Workspace, file: str) -> Path:
    """Return the path of the copy of dags/`file` that daglab keeps each time it saves the file."""
    return workspace.progress_directory / "saved" / file


def is_saved_from_cell(dags_directory: Path, file: str) -> bool:
    """Return True if a `%%dag` cell saved the current content of `file` in `dags_directory`."""
    workspace = Workspace(dags_directory.parent)
    try:
        content = (dags_directory / file).read_bytes()
        if content != get_saved_copy_path(workspace, file).read_bytes():
            return False
    except OSError:
        return False
    # The files that come with the course have a saved copy too, but no cell.
    settings = workspace.course.settings
    is_course_file = file in (*settings.first_dags, *settings.helpers)
    return not is_course_file or content != workspace.course.get_shared_path(file).read_bytes()


def format_cell_location(file: str, line: int) -> str:
    """Format `line` of `file` as a line of its cell, where the `%%dag` line is line 1."""
    return f"line {line + 1} of the {file} cell"


def format_file_location(file: str, line: int) -> str:
    """Format `line` of `file` as a line of the file in dags/."""
    return f"line {line} of dags/{file}"


def format_location(dags_directory: Path, file: str, line: int) -> str:
    """Format `line` of `file` as a cell line if a cell saved the file, otherwise as a file line."""
    if is_saved_from_cell(dags_directory, file):
        return format_cell_location(file, line)
    return format_file_location(file, line)
