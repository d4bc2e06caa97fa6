"""`daglab build` on notebooks that were edited only in JupyterLab."""

import shutil

import nbformat
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nbformat.v4 import new_code_cell, new_markdown_cell

from daglab.authoring.build import build_notebooks
from daglab.authoring.clear_solutions import clear_solution_blocks
from daglab.authoring.handout import create_handout
from daglab.authoring.scaffold import create_course
from daglab.course import Course
from daglab.errors import DaglabError

SOLUTION_BLOCK = "# BEGIN SOLUTION\nsecret = 1\n# END SOLUTION"
EXERCISE_3 = '\n@lesson.exercise(3, "Three")\ndef check_three(lab):\n    pass\n'
WRITTEN_3 = '\nlesson.written(3, "Three")\n'
WRITTEN_4 = '\nlesson.written(4, "Four")\n'

source_lines = st.lists(st.text("abc =()", max_size=8), max_size=4)


def add_cell_tag(cell, tag="answer"):
    cell.metadata["tags"] = [tag]
    return cell


def make_answer_cell(file_name, body=SOLUTION_BLOCK):
    return add_cell_tag(new_code_cell(f"%%dag {file_name}\n{body}"))


def make_written_cell(body=SOLUTION_BLOCK):
    return add_cell_tag(new_markdown_cell(body))


def append_to_lesson(root, new_cells, definitions=""):
    solution_path = root / "solutions/90_refunds.ipynb"
    notebook = nbformat.read(solution_path, as_version=4)
    notebook.cells += new_cells
    nbformat.write(notebook, solution_path)
    with (root / "course/90_refunds/checks.py").open("a") as checks_file:
        checks_file.write(definitions)


def build_course(root):
    list(build_notebooks(Course(root), [], run=False))
    return Course(root)


def read_cell_ids(path):
    return [cell.id for cell in nbformat.read(path, as_version=4).cells]


@pytest.fixture
def root(tmp_path):
    create_course(tmp_path / "course")
    return tmp_path / "course"


@pytest.mark.parametrize(
    "new_cells",
    [
        pytest.param([make_answer_cell("ex_90_3.py")], id="file name"),
        pytest.param([new_markdown_cell("## Task 90.3"), make_answer_cell("a.py")], id="heading"),
        pytest.param([make_answer_cell("a.py"), new_code_cell("daglab.check('90.3')")], id="check"),
        pytest.param([make_answer_cell("a.py")], id="only candidate"),
    ],
)
def test_exercise_id_is_assigned(root, new_cells):
    append_to_lesson(root, new_cells, EXERCISE_3)
    course = build_course(root)
    assert list(course.get_exercise("90.3").starter.values()) == ["...\n"]
    assert list(course.get_exercise("90.3").solution.values()) == ["secret = 1\n"]
    assert "ex-90-3" in read_cell_ids(course.solution_paths[90])


def test_second_build_writes_no_solution(root):
    append_to_lesson(root, [make_answer_cell("ex_90_3.py")], EXERCISE_3)
    build_course(root)
    assert list(build_notebooks(Course(root), [], run=False)) == [
        root / "notebooks/90_refunds.ipynb"
    ]


def test_inserted_cell_keeps_existing_id(root):
    path = root / "solutions/90_refunds.ipynb"
    notebook = nbformat.read(path, as_version=4)
    notebook.cells.insert(3, make_answer_cell("query.sql"))
    nbformat.write(notebook, path)
    assert list(build_course(root).get_exercise("90.1").starter) == ["query.sql", "ex_90_1.py"]
    assert read_cell_ids(path)[3:5] == ["ex-90-1-b", "ex-90-1"]


def test_written_ids_are_assigned(root):
    new_cells = [new_markdown_cell("### Exercise 90.4: Why"), make_written_cell()]
    new_cells += [new_markdown_cell("A question without a heading."), make_written_cell()]
    append_to_lesson(root, new_cells, WRITTEN_3 + WRITTEN_4)
    cells = nbformat.read(build_course(root).get_notebook_path(90), as_version=4).cells
    assert (cells[-3].id, cells[-3].source) == ("written-90-4", "**Your answer to 90.4**\n\n...")
    assert cells[-1].id == "written-90-3"


def test_copied_lesson_is_renumbered(root):
    for relative_path in ("solutions/90_refunds.ipynb", "course/90_refunds/checks.py"):
        copy_path = root / relative_path.replace("90", "91")
        copy_path.parent.mkdir(exist_ok=True)
        copy_path.write_text(
            (root / relative_path).read_text().replace("90", "91").replace("-91-", "-90-")
        )
    cell_ids = read_cell_ids(build_course(root).get_notebook_path(91))
    assert {"ex-91-1", "written-91-2"} <= set(cell_ids)


@pytest.mark.parametrize(
    ("new_cells", "definitions", "expected_error"),
    [
        ([make_answer_cell("ex_90_3.py", "secret = 1")], EXERCISE_3, "no solution block"),
        ([make_written_cell("secret")], WRITTEN_3, "no solution block"),
        ([new_code_cell("%%dag ex_90_3.py\nsecret = 1")], EXERCISE_3, "no answer cell"),
        ([new_code_cell("%%dag a.py\nsecret = 1", id="ex-90-3")], EXERCISE_3, "tag `answer`"),
        ([new_markdown_cell("**Your answer to 90.2** secret")], "", "solution block"),
        ([new_code_cell(SOLUTION_BLOCK)], "", "does not have the tag"),
        ([new_code_cell("daglab.answer('90.q1', 'b')")], "", "does not have the tag"),
        ([new_code_cell("%%dag ex_90_1.py\nsecret = 1")], "", "writes the same file"),
        ([make_answer_cell("a.py")], "", "matches no exercise"),
        ([make_written_cell()], "", "matches no exercise"),
        ([], WRITTEN_3, "no answer cell"),
        ([make_answer_cell("ex_6_1.py")], EXERCISE_3, "lesson 6 both write ex_6_1.py"),
        ([new_code_cell("%%dag ex_6_1.py\nexample = 1")], "", "lesson 6 both write ex_6_1.py"),
        ([make_answer_cell("lake.py")], EXERCISE_3, "helper module"),
        (
            [new_code_cell("%%dag trial.py\nsecret = 1"), make_answer_cell("ex_90_3.py")],
            EXERCISE_3,
            "copy of the solution",
        ),
        (
            [
                add_cell_tag(new_code_cell("%%dag a.py\nsecret = 1"), "starter"),
                make_answer_cell("a.py"),
            ],
            EXERCISE_3,
            "copy of the solution",
        ),
        (
            [make_answer_cell("ex_90_3.py", "secret = 1\n# BEGIN SOLUTION\n# END SOLUTION")],
            EXERCISE_3,
            "is empty",
        ),
        (
            [new_markdown_cell("### Exercise 90.1"), make_answer_cell("ex_90_3.py")],
            EXERCISE_3,
            "90.1 or 90.3",
        ),
        (
            [
                add_cell_tag(new_code_cell("%%dag b.py\nbug"), "starter"),
                make_answer_cell("a.py", "x"),
            ],
            EXERCISE_3,
            "line differs",
        ),
        (
            [
                add_cell_tag(new_code_cell("%%dag a.py\nx "), "starter"),
                make_answer_cell("a.py", "x"),
            ],
            EXERCISE_3,
            "no solution block",
        ),
    ],
)
def test_exposed_solution_or_unmatched_answer_is_refused(
    root, tmp_path, new_cells, definitions, expected_error
):
    append_to_lesson(root, new_cells, definitions)
    original_contents = {path: path.read_bytes() for path in root.glob("*/*.ipynb")}
    with pytest.raises(DaglabError, match=expected_error):
        build_course(root)
    with pytest.raises(DaglabError, match=expected_error):
        create_handout(Course(root), [90], tmp_path / "handout")
    assert {path: path.read_bytes() for path in root.glob("*/*.ipynb")} == original_contents
    assert not (tmp_path / "handout").exists()


def test_solution_in_assets_is_refused(root, tmp_path):
    (root / "assets").mkdir(exist_ok=True)
    shutil.copy(root / "solutions/90_refunds.ipynb", root / "assets/backup.ipynb")
    with pytest.raises(DaglabError, match=r"backup\.ipynb contains a solution block"):
        create_handout(Course(root), [90], tmp_path / "handout")


def test_handout_requires_build(root, tmp_path):
    append_to_lesson(root, [make_written_cell()], WRITTEN_3)
    with pytest.raises(DaglabError, match="daglab build 90"):
        create_handout(Course(root), [90], tmp_path / "handout")


def test_handout_refuses_stale_starter(root, tmp_path):
    path = root / "solutions/90_refunds.ipynb"
    path.write_text(path.read_text().replace("import lake", "import lake, json"))
    with pytest.raises(DaglabError, match="out of date"):
        create_handout(Course(root), [90], tmp_path / "handout")


@pytest.mark.parametrize("file_name", ["90_refunds_old.ipynb", "90_refunds-Copy1.ipynb"])
def test_duplicate_lesson_number_is_refused(root, tmp_path, file_name):
    shutil.copy(root / "solutions/90_refunds.ipynb", root / "solutions" / file_name)
    with pytest.raises(DaglabError, match=file_name):
        build_course(root)
    with pytest.raises(DaglabError, match=file_name):
        create_handout(Course(root), [90], tmp_path / "handout")
    assert Course(root).get_lesson(0).exercises


def test_renamed_solution_replaces_notebook(root):
    (root / "solutions/90_refunds.ipynb").rename(root / "solutions/90_money.ipynb")
    assert build_course(root).get_notebook_path(90).name == "90_money.ipynb"


def test_widget_state_is_removed(root):
    path = root / "solutions/90_refunds.ipynb"
    notebook = nbformat.read(path, as_version=4)
    notebook.metadata["widgets"] = {"state": "secret"}
    nbformat.write(notebook, path)
    assert "secret" not in build_course(root).get_notebook_path(90).read_text()


@given(st.lists(st.tuples(source_lines, source_lines), min_size=1, max_size=3))
def test_solution_blocks_are_cleared(blocks):
    input_lines, expected_lines = [], []
    for visible_lines, solution_lines in blocks:
        input_lines += [
            *visible_lines,
            "  # BEGIN SOLUTION",
            *solution_lines,
            "secret",
            "  # END SOLUTION",
        ]
        expected_lines += [*visible_lines, "  ..."]
    assert clear_solution_blocks("\n".join(input_lines)) == "\n".join(expected_lines)


@pytest.mark.parametrize(
    "source",
    [
        "# BEGIN SOLUTION\nx",
        "x\n# END SOLUTION",
        "#begin solution\nx\n#end solution",
        "<!-- BEGIN SOLUTION -->",
        "# BEGIN SOLUTION\n# BEGIN SOLUTION\nx\n# END SOLUTION",
    ],
)
def test_invalid_marker_is_refused(source):
    with pytest.raises(DaglabError):
        clear_solution_blocks(source)
