"""Detects unedited starters. They get no diagnostics, because finding the bug is the exercise."""

import re
from contextlib import suppress

from daglab.errors import DaglabError
from daglab.notebook.commands import session
from daglab.workspace import Workspace

_EXERCISE_FILE_NAME = re.compile(r"ex_(?P<lesson>\d+)_(?P<number>\d+)")


def is_starter(file_name: str) -> bool:
    """Return whether `file_name` is an exercise's file and was last saved with its starter code."""
    if match := _EXERCISE_FILE_NAME.match(file_name):
        from daglab.checking.check_runner import is_attempted

        with suppress(DaglabError):
            exercise = Workspace.find().course.get_exercise(f"{match['lesson']}.{match['number']}")
            if file_name in exercise.starter:
                source = session.get_dag_directory().read_last_saved(file_name) or ""
                return not is_attempted(exercise, {file_name: source})
    return False
