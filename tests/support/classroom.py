"""Builds student notebooks and downloads, and runs `daglab grade` on them."""

import csv
import io
import json
import os
import re
import subprocess
import sys
import zipfile
from datetime import datetime
from pathlib import Path

from daglab.course.cells import parse_dag_cell
from support import COURSE

DAGLAB_COMMAND = [sys.executable, "-P", "-m", "daglab"]
HTML_INJECTION = "<script>alert(1)</script>"
# The statement that computes the result in the solution of exercise 0.1.
TOTAL = 'return sum(line["price"] * line["count"] for line in basket)'


def get_solution_files(*exercise_ids):
    """Return the solution files of `exercise_ids`, as file name -> source."""
    return {
        file_name: source
        for exercise_id in exercise_ids
        for file_name, source in COURSE.get_exercise(exercise_id).solution.items()
    }


def load_independent_answers():
    """Return correct answers that a model wrote without the solutions: style -> id -> files."""
    exercises = [
        exercise for lesson in COURSE.list_lessons() for exercise in lesson.exercises.values()
    ]
    answers_by_style = {}
    for path in sorted(Path(__file__).with_name("independent").glob("*.txt")):
        _preamble, *cell_sources = re.split(r"(?m)^(?=%%dag )", path.read_text())
        files = dict(map(parse_dag_cell, cell_sources))
        answers_by_style[path.stem] = {
            exercise.id: {file_name: files[file_name] for file_name in exercise.starter}
            for exercise in exercises
            if exercise.starter.keys() <= files.keys()
        }
    return answers_by_style


def make_total_answer(body):
    """Return the files of an answer to 0.1 whose task has the one-line `body`."""
    source = get_solution_files("0.1")["ex_0_1.py"]
    assert TOTAL in source
    return {"ex_0_1.py": source.replace(TOTAL, body)}


def make_code_cell(source):
    """Return a code cell with `source` and no outputs."""
    cell = {"cell_type": "code", "source": source, "metadata": {}}
    return cell | {"outputs": [], "execution_count": None}


def make_stub_notebook(lesson, *statuses, version=0):
    """Return a notebook whose answers make the stub runner return `statuses`.

    A status of None omits that answer cell. `version` changes the text of every answer.
    """
    exercises = COURSE.get_lesson(lesson).exercises.values()
    cells = [
        make_code_cell(f"%%dag {next(iter(exercise.starter))}\nmark = {status!r}, {version}")
        for exercise, status in zip(exercises, statuses, strict=False)
        if status is not None
    ]
    return json.dumps({"cells": cells}).encode()


def make_lesson_90_notebook(status="passed", written=None):
    """Return a stub notebook for the lesson of `daglab new`, with `written` as answer 90.2."""
    cells = [make_code_cell(f"%%dag ex_90_1.py\nmark = {status!r}  # {HTML_INJECTION}")]
    if written is not None:
        cells.append({"cell_type": "markdown", "id": "written-90-2", "source": written})
    return json.dumps({"cells": cells}).encode()


def make_lesson_notebook(lesson, files=None, edit=lambda cells: cells):
    """Return the lesson notebook with `files` in its answer cells, after `edit(cells)`."""
    notebook = json.loads(COURSE.get_notebook_path(lesson).read_bytes())
    for cell in notebook["cells"]:
        file_name, _ = parse_dag_cell("".join(cell["source"])) or (None, None)
        if file_name in (files or {}):
            cell["source"] = f"%%dag {file_name}\n{files[file_name]}"
    return json.dumps(notebook | {"cells": edit(notebook["cells"])}).encode()


def make_zip(files, day=1):
    """Return a zip archive of `files`, with each member dated `day` October 2026."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name, (2026, 10, day, 9, 0, 0)), content)
    return buffer.getvalue()


def write_files(directory, files, day=None):
    """Write `files` under `directory`, dated `day` October 2026, and return `directory`."""
    for name, content in files.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        if day:
            timestamp = datetime(2026, 10, day).timestamp()
            os.utime(path, (timestamp, timestamp))
    return directory


def run_grade_command(source, output_directory, *options, **run_options):
    """Run `daglab grade` in a subprocess, and return the `CompletedProcess`."""
    command = [*DAGLAB_COMMAND, "grade", str(source), "--out", str(output_directory)]
    command += map(str, options)
    return subprocess.run(command, capture_output=True, text=True, **run_options)


def read_grades(output_directory):
    """Return the rows of grades.csv, by student name."""
    with (output_directory / "grades.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["student"]: row for row in csv.DictReader(file)}
