"""The content of the archive that `daglab handout` writes."""

import json
import os
import re
import stat
import subprocess
import sys
import zipfile

import nbformat
import pytest

from daglab.authoring.clear_solutions import clear_solutions
from daglab.authoring.handout import create_handout
from daglab.authoring.scaffold import create_course
from daglab.course import Course
from daglab.errors import DaglabError


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    root = tmp_path_factory.mktemp("course")
    create_course(root)
    (root / "course/shared").mkdir()
    (root / "course/shared/for_hidden_checks.py").touch()
    return Course(root)


@pytest.fixture(scope="module")
def handout(course, tmp_path_factory):
    directory = tmp_path_factory.mktemp("handout")
    create_handout(course, [0, 6, 7, 90], directory / "week.zip")
    with zipfile.ZipFile(directory / "week.zip") as archive:
        launcher_mode = archive.getinfo("week/daglab").external_attr >> 16
        assert launcher_mode & stat.S_IXUSR
        archive.extractall(directory)
    return directory / "week"


def test_only_selected_lessons(handout):
    assert list(Course(handout).notebook_paths) == [0, 6, 7, 90]
    assert sorted(path.name[:2] for path in handout.glob("course/??_*")) == ["00", "06", "07", "90"]
    assert not {"tests", "work", ".daglab", ".git"} & set(os.listdir(handout))
    file_names = {path.name for path in handout.glob("course/**/*")}
    assert not file_names & {"hidden.py", "proofs.py", "withheld.toml", "for_hidden_checks.py"}


def test_no_solution_or_withheld_text(course, handout):
    file_paths = [path for path in handout.rglob("*") if path.is_file()]
    handout_text = "".join(path.read_text(errors="replace") for path in file_paths)
    for exercise in (*course.get_lesson(6).exercises.values(), course.get_exercise("90.1")):
        assert Course(handout).get_exercise(exercise.id).hints == exercise.hints[:-1]
        assert exercise.hints[-1] not in handout_text
        assert exercise.explanation not in handout_text
    assert "max(refunds" not in handout_text
    assert "no_refunds" in (course.root / "course/90_refunds/hidden.py").read_text()
    assert "no_refunds" not in handout_text


def test_links_and_submission_note(handout):
    texts_by_path = {
        path: path.read_text() for path in (handout / "README.md", *handout.glob("docs/*.md"))
    }
    for path in handout.glob("notebooks/*"):
        cells = json.loads(path.read_bytes())["cells"]
        markdown_cells = [cell for cell in cells if cell["cell_type"] == "markdown"]
        texts_by_path[path] = "".join("".join(cell["source"]) for cell in markdown_cells)
        assert f"submit the file `work/{path.name}`" in texts_by_path[path]
        assert ("Next: " in texts_by_path[path]) == path.name.startswith("06")
    for path, text in texts_by_path.items():
        for target in re.findall(r"\]\((?!http)([^)#\s]+)", text):
            assert (path.parent / target).exists(), (path, target)


def test_solution_command_in_handout(handout):
    program = "import daglab; daglab.solution('6.2'); daglab.progress()"
    environment_overrides = {"PYTHONPATH": str(handout / "src"), "DAGLAB_WORKSPACE": str(handout)}
    output = subprocess.check_output(
        [sys.executable, "-c", program], env=os.environ | environment_overrides, text=True
    )
    assert "withheld the solutions" in output
    assert "0 of 13 exercises passed" in output


def test_existing_output_is_refused(course, handout):
    with pytest.raises(DaglabError, match="already exists"):
        create_handout(course, [0], handout)
    with pytest.raises(DaglabError, match="already exists"):
        create_course(course.root)


def test_instructor_file_as_fixture_is_refused(tmp_path):
    create_course(tmp_path / "course")
    checks_path = tmp_path / "course/course/90_refunds/checks.py"
    (checks_path.parent / "files").mkdir()
    source = checks_path.read_text().replace("parts=", 'fixtures=["../proofs.py"], parts=')
    checks_path.write_text(source)
    with pytest.raises(DaglabError, match=r"proofs\.py"):
        create_handout(Course(tmp_path / "course"), [90], tmp_path / "handout")


@pytest.mark.parametrize("cell_type", ["markdown", "raw", "code"])
def test_solution_is_cleared_in_any_cell_type(cell_type):
    source = "Why?\n# BEGIN SOLUTION\nBecause.\n# END SOLUTION"
    cell = {"cell_type": cell_type, "id": "x", "source": source, "metadata": {"tags": ["answer"]}}
    notebook = nbformat.from_dict({"cells": [cell], "metadata": {}})
    assert clear_solutions(notebook).cells[0].source == "Why?\n..."
