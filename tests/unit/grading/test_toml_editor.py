"""Edits to the text of marking.toml keep all other data and every comment."""

import re
import tomllib

from hypothesis import given
from hypothesis import strategies as st

from daglab.grading.manual.toml_editor import append_override, delete_override, update_override

ENTRY_LINES = ["[[override]]", 'student = "s{index}"', "points = 1", 'comment = "Good."']


@st.composite
def generate_marking_file(draw):
    """Draw a file with 1 to 3 overrides and numbered comments, and the index of one override."""
    entry_count = draw(st.integers(1, 3))
    tables = [[line.format(index=index) for line in ENTRY_LINES] for index in range(entry_count)]
    tables.insert(draw(st.integers(0, entry_count)), ["[points]", '"6.1" = 1'])
    layouts = st.sampled_from(["{line}", "  {line}", "{line}  # {note}", "\n# {note}\n{line}"])
    lines = [line for table in tables for line in table]
    text = "\n".join(
        draw(layouts).format(line=line, note=f"note-{number}") for number, line in enumerate(lines)
    )
    ending = draw(st.sampled_from(["", "\n", "\n# note-99", "\n\n# note-99\n"]))
    return text + ending, draw(st.integers(0, entry_count - 1))


def list_comments(text):
    return sorted(re.findall(r"# (note-\d+)$", text, re.MULTILINE))


@given(generate_marking_file())
def test_delete_override(marking_file):
    text, index = marking_file
    expected_data = tomllib.loads(text)
    del expected_data["override"][index]
    edited_text = delete_override(text, index)
    edited_data = tomllib.loads(edited_text)
    edited_data.setdefault("override", [])  # deleting the only override removes the key
    assert edited_data == expected_data
    assert list_comments(edited_text) == list_comments(text)


@given(generate_marking_file(), st.text())
def test_update_override(marking_file, reason):
    text, index = marking_file
    expected_data = tomllib.loads(text)
    del expected_data["override"][index]["comment"]
    expected_data["override"][index] |= {"points": 0.5, "reason": reason}
    edited_text = update_override(text, index, {"points": 0.5, "comment": None, "reason": reason})
    assert tomllib.loads(edited_text) == expected_data
    assert list_comments(edited_text) == list_comments(text)


@given(generate_marking_file(), st.text())
def test_append_override(marking_file, comment):
    text, _ = marking_file
    expected_data = tomllib.loads(text)
    expected_data["override"].append({"student": "new", "comment": comment})
    edited_text = append_override(text, {"student": "new", "comment": comment})
    assert tomllib.loads(edited_text) == expected_data
    assert list_comments(edited_text) == list_comments(text)


def test_append_then_delete_restores_text():
    text = '[points]\n"6.1" = 1\n\n# A comment.\n'
    assert delete_override(append_override(text, {"student": "ada"}), 0) == text


def test_inline_array():
    text = 'override = [{student = "ada", points = 1, comment = "Good."}]\n'
    text = append_override(text, {"student": "bo", "points": 2})
    text = update_override(text, 0, {"comment": None, "points": 0})
    text = delete_override(text, 1)
    assert tomllib.loads(text) == {"override": [{"student": "ada", "points": 0}]}
