"""Tests of cell selection and answer extraction."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from daglab.authoring import handout
from daglab.errors import DaglabError
from daglab.file_io import compute_digest
from daglab.grading.assignment import Assignment
from daglab.grading.submissions.answers import parse_cells, read_answers, serialize_cells
from daglab.grading.submissions.notebook_cells import CellSelector, parse_notebook
from support import COURSE
from support.classroom import (
    get_solution_files,
    make_code_cell,
    make_lesson_notebook,
    make_total_answer,
)

LESSON_0 = Assignment(COURSE, [0])
SOLUTION = get_solution_files("0.1")
OTHER_ANSWER = make_total_answer("return 1")


def extract_answers(content, assignment=LESSON_0):
    """Return the answers in the notebook `content`, after a round trip through the stored form."""
    cells = CellSelector(assignment).select_cells(parse_notebook(content))
    assert parse_cells(serialize_cells(cells).encode()) == cells
    return read_answers(cells, assignment.items)


def extract_answer(files=SOLUTION, edit=lambda cells: cells, extra_cells=()):
    """Return the answer to 0.1 in lesson 0 with `files`, changed by `edit`, plus `extra_cells`."""
    content = make_lesson_notebook(0, files, lambda cells: [*edit(cells), *extra_cells])
    return extract_answers(content).get("0.1")


def make_dag_cell(files, cell_type="code"):
    return make_code_cell(f"%%dag ex_0_1.py\n{files['ex_0_1.py']}") | {"cell_type": cell_type}


def make_markdown_cell(source):
    return {"cell_type": "markdown", "id": "7f3a", "source": source}


def test_missing_ids_and_crlf():
    def remove_ids_and_use_crlf(cells):
        return [make_code_cell("".join(cell["source"]).replace("\n", "\r\n")) for cell in cells]

    assert extract_answer(edit=remove_ids_and_use_crlf).files == SOLUTION


def test_last_edited_copy_is_graded():
    copies = [make_dag_cell(OTHER_ANSWER), make_dag_cell(LESSON_0.exercises[0].starter)]
    answer = extract_answer(extra_cells=copies)
    assert answer.files == OTHER_ANSWER
    assert "3 cells write" in answer.notes[0]


@pytest.mark.parametrize("cell_type", ["code", "raw", "markdown"])
@pytest.mark.parametrize("first_line", ["%%dag renamed.py\n", ""])
def test_changed_magic_line_uses_cell_id(cell_type, first_line):
    cell = {"cell_type": cell_type, "id": "ex-0-1", "source": first_line + SOLUTION["ex_0_1.py"]}
    answer = extract_answers(json.dumps({"cells": [cell]}).encode())["0.1"]
    assert answer.files == SOLUTION
    assert "does not start with" in answer.notes[0]


@pytest.mark.parametrize("cell_type", ["raw", "markdown"])
@pytest.mark.parametrize("has_ids", [True, False])
def test_answer_in_non_code_cell(cell_type, has_ids):
    def change_cell_types(cells):
        return [
            cell | {"cell_type": cell_type, "id": cell["id"] if has_ids else ""} for cell in cells
        ]

    assert extract_answer(edit=change_cell_types).files == SOLUTION


def test_answer_in_markdown_code_fence():
    fenced_cell = make_markdown_cell(f"```python\n{make_dag_cell(SOLUTION)['source']}```\n")
    assert extract_answer(files={}, extra_cells=[fenced_cell]).files == SOLUTION


def test_raw_draft_does_not_replace_code_cell():
    answer = extract_answer(extra_cells=[make_dag_cell(OTHER_ANSWER, "raw")])
    assert (answer.files, answer.notes) == (SOLUTION, [])


def test_lesson_digest_has_only_code_cells():
    """The digest names stored uploads, so it must exclude the lesson's Markdown cells."""
    selector = CellSelector(Assignment(COURSE))
    for path in COURSE.notebook_paths.values():
        cells = json.loads(path.read_bytes())["cells"]
        expected_cells = [
            [cell["id"], "".join(cell["source"])] for cell in cells if cell["cell_type"] == "code"
        ]
        selected_cells = selector.select_cells(parse_notebook(path.read_bytes()))
        assert compute_digest(selected_cells) == compute_digest(expected_cells)


def test_imported_helpers_exclude_course_files():
    helpers = ["one.py\nimport two", "two.py\nimport one", "unused.py\n1", "lake.py\n1"]
    cells = [make_code_cell(f"%%dag {helper}") for helper in helpers]
    answer = extract_answer({"ex_0_1.py": "import lake, one\n"}, extra_cells=cells)
    assert list(answer.files) == ["one.py", "two.py", "ex_0_1.py"]


def test_packages_and_templates_are_included():
    helpers = ["shop/a.py\nfrom . import b", "shop/b.py\n1", "lake/__init__.py\n1"]
    helpers += ["sql/load.sql\nSELECT 1", "sql/other.sql\nSELECT 2"]
    cells = [make_code_cell(f"%%dag {helper}") for helper in helpers]
    files = {"ex_0_1.py": "import lake, shop.a\nsql = 'load.sql'\n"}
    answer = extract_answer(files, extra_cells=cells)
    assert sorted(answer.files) == ["ex_0_1.py", "shop/a.py", "shop/b.py", "sql/load.sql"]


@pytest.mark.parametrize("text", ["x = " + "1+" * 900 + "1", "\ud800 = \0", "def ("], ids=range(3))
def test_invalid_python_is_an_attempt(text):
    assert extract_answer({"ex_0_1.py": text}).files["ex_0_1.py"].encode()


def test_answer_size_limit():
    answer = extract_answer({"ex_0_1.py": "#" * 600_000})
    assert not answer.files
    assert "600,001 characters" in answer.notes[0]


@pytest.fixture
def extract_written_answer(sample_course):
    """A function that returns the answer to 90.2 after `edit(prompt, answer)`."""
    notebook = json.loads(sample_course.get_notebook_path(90).read_bytes())
    *earlier_cells, prompt, answer = notebook["cells"]

    def extract_edited_answer(edit, has_ids=True):
        cells = [*earlier_cells, *edit(prompt, answer)]
        if not has_ids:
            cells = [cell | {"id": f"lost{index}"} for index, cell in enumerate(cells)]
        content = json.dumps({"cells": cells}).encode()
        return extract_answers(content, Assignment(sample_course, [90]))["90.2"]

    return extract_edited_answer


NEW_CELL = make_markdown_cell("Mine.")
HANDOUT_CELL = make_markdown_cell(handout._SUBMISSION_TEMPLATE)
ADJACENT_TEXT_EDITS = {
    "below": lambda prompt, answer: [prompt, answer, NEW_CELL, HANDOUT_CELL],
    "above": lambda prompt, answer: [prompt, NEW_CELL, answer],
    "code cell": lambda prompt, answer: [prompt, answer, make_code_cell("Mine.")],
    "answer cell deleted": lambda prompt, answer: [prompt, NEW_CELL],
    "prompt deleted": lambda prompt, answer: [NEW_CELL, answer],
    "appended to prompt": lambda prompt, answer: [
        prompt | {"source": "".join(prompt["source"]) + "\n\nMine."},
        answer,
    ],
}


@pytest.mark.parametrize("edit", ADJACENT_TEXT_EDITS.values(), ids=ADJACENT_TEXT_EDITS)
@pytest.mark.parametrize("has_ids", [True, False])
def test_adjacent_text_is_an_attempt(extract_written_answer, edit, has_ids):
    answer = extract_written_answer(edit, has_ids)
    assert (answer.text, answer.adjacent_text) == ("", "Mine.")
    assert answer.is_attempt


@pytest.mark.parametrize("has_ids", [True, False])
def test_lesson_cells_are_not_adjacent_text(extract_written_answer, has_ids):
    other_cells = [make_code_cell(""), make_code_cell("daglab.progress()"), HANDOUT_CELL]
    answer = extract_written_answer(lambda *cells: [NEW_CELL, *cells, *other_cells], has_ids)
    assert not answer.is_attempt


def test_adjacent_text_keeps_answer_digest(extract_written_answer):
    answer = extract_written_answer(
        lambda prompt, cell: [prompt, cell | {"source": "A."}, NEW_CELL]
    )
    assert (answer.digest, answer.adjacent_text) == (compute_digest("A."), "Mine.")


JSON_KEYS = st.sampled_from(["cells", "cell_type", "source", "id"])
JSON_LEAVES = st.sampled_from([None, 1, "code", "raw", "ex-0-1", "%%dag ex_0_1.py\nx"])
JSON_VALUES = st.recursive(
    JSON_LEAVES, lambda child: st.lists(child) | st.dictionaries(JSON_KEYS, child), max_leaves=8
)
JSON_CELLS = st.lists(st.dictionaries(JSON_KEYS, JSON_VALUES), max_size=3)


@given(JSON_VALUES | st.fixed_dictionaries({"cells": JSON_CELLS}))
def test_arbitrary_json(value):
    try:
        assert extract_answers(json.dumps(value).encode()).keys() <= {"0.1"}
    except DaglabError as error:
        assert "not a notebook" in str(error)


def test_parse_lesson_numbers():
    assert COURSE.parse_lesson_numbers("6, 00-1") == [0, 1, 6]
    for invalid_text in ("", "six", "6-1", "6-", "99"):
        with pytest.raises(DaglabError, match=r"(?i)lesson"):
            COURSE.parse_lesson_numbers(invalid_text)
