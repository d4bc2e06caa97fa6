"""Static checks of the files of every lesson."""

import re
import subprocess
import sys
from itertools import pairwise

import nbformat
import pytest

from daglab.authoring.course_tests import (  # noqa: F401
    test_learner_notebook_is_current,
)
from daglab.course import cells
from support import COURSE, ROOT
from support.outputs import get_plain_text

SOLUTION_PATHS = list(COURSE.solution_paths.values())


@pytest.fixture(params=SOLUTION_PATHS, ids=lambda path: f"l{path.stem}")
def path(request):
    return request.param


@pytest.fixture
def notebook(path):
    return nbformat.read(path, as_version=4)


def test_notebook_names_match_solutions():
    assert [path.name for path in COURSE.notebook_paths.values()] == [
        path.name for path in SOLUTION_PATHS
    ]


def test_solutions_store_plain_text_only(notebook):
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            assert output.get("data", {}).keys() <= {"text/plain"}


def test_stored_results_are_passed(path, notebook):
    lesson = COURSE.get_lesson(path.name[:2])
    output_text = get_plain_text(notebook.cells)
    for exercise_id in lesson.exercises:
        assert f"Exercise {exercise_id}: passed" in output_text
    for question in lesson.questions.values():
        assert f"Question {question.id}: {question.correct_option} is correct" in output_text
    assert len(lesson.questions) >= 2 or lesson.number in (0, 14)


def test_exercise_metadata_is_complete(path):
    for exercise in COURSE.get_lesson(path.name[:2]).exercises.values():
        assert exercise.starter and exercise.starter.keys() == exercise.solution.keys()
        assert len(exercise.hints) in (2, 3)
        assert exercise.explanation


def test_question_feedback_matches_options(path, notebook):
    for question in COURSE.get_lesson(path.name[:2]).questions.values():
        (answer_index,) = [
            cell_index
            for cell_index, cell in enumerate(notebook.cells)
            if f'"{question.id}"' in cell.source
        ]
        options = re.findall(r"^- \*\*([a-z])\.\*\*", notebook.cells[answer_index - 1].source, re.M)
        assert options == list(question.feedback_by_option)


def test_outputs_have_no_local_paths(notebook):
    assert not re.findall(
        r"\S*(?:site-packages|/tmp/|/root/|/home/)\S*", get_plain_text(notebook.cells)
    )


def test_link_targets_exist(path, notebook):
    text = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (path.parent / target).exists()


def test_dag_cells_pass_ruff(notebook, tmp_path):
    """Skip starter cells and unparseable examples, which are intentionally incorrect."""
    for cell in notebook.cells:
        dag_cell = cells.parse_dag_cell(cell.source)
        if dag_cell and "starter" not in cell.metadata.get("tags", []):
            file_name, source = dag_cell
            assert "daglab" not in source
            is_parseable = not get_plain_text([cell]).startswith("Airflow cannot parse")
            if is_parseable and file_name.endswith(".py"):
                (tmp_path / re.sub("[-/]", "_", f"{cell.id}_{file_name}")).write_text(source)
    command = [sys.executable, "-m", "ruff", "check", "--no-cache", str(tmp_path)]
    command += ["--config", str(ROOT / "pyproject.toml")]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr


def test_next_lesson_link():
    for path, next_path in pairwise(SOLUTION_PATHS):
        last_source = nbformat.read(path, as_version=4).cells[-1].source
        heading = nbformat.read(next_path, as_version=4).cells[0].source.splitlines()[0]
        assert last_source.endswith(f"Next: [{heading.removeprefix('# ')}]({next_path.name})")


def test_fixture_modules_match_lesson_cells():
    cell_contents = {}
    for solution_path in SOLUTION_PATHS:
        for cell in nbformat.read(solution_path, as_version=4).cells:
            if dag_cell := cells.parse_dag_cell(cell.source):
                file_name, source = dag_cell
                cell_contents[file_name] = source
    module_paths = [path for path in (ROOT / "course").rglob("*.py") if path.name in cell_contents]
    assert "lake.py" in [path.name for path in module_paths]
    for path in module_paths:
        assert cell_contents[path.name] == path.read_text(encoding="utf-8")


def test_file_names_are_unique():
    notebooks_by_file = {}
    for path in SOLUTION_PATHS:
        for cell in nbformat.read(path, as_version=4).cells:
            if dag_cell := cells.parse_dag_cell(cell.source):
                file_name, _source = dag_cell
                assert notebooks_by_file.setdefault(file_name, path.name) == path.name


def test_dag_ids_are_unique():
    notebooks_by_dag_id = {}
    for path in SOLUTION_PATHS:
        output_text = get_plain_text(nbformat.read(path, as_version=4).cells)
        for dag_id in re.findall(r"^DAG (\S+), schedule", output_text, re.M):
            assert notebooks_by_dag_id.setdefault(dag_id, path.name) == path.name, dag_id
    assert notebooks_by_dag_id
