"""Parsing marking.toml, and matching its overrides to answers."""

from codecs import BOM_UTF8
from pathlib import Path

import pytest

from daglab.errors import DaglabError
from daglab.grading.assignment import Assignment
from daglab.grading.results.rubric import (
    compute_answer_digest,
    is_answer_digest_match,
    parse_rubric,
)
from daglab.grading.submissions.answers import Answer
from support import COURSE
from support.classroom import make_stub_notebook

OVERRIDE = '[[override]]\nstudent = "ada"\nexercise = {}\npoints = 0.5\n'


def make_code_answer(source, file_name="a.py"):
    return Answer(files={file_name: source})


@pytest.mark.parametrize("content", [b"", b" \r\n", BOM_UTF8, bytes(300)])
def test_empty_file(content):
    with pytest.raises(DaglabError, match=r"marking\.toml is empty"):
        parse_rubric(content, Path("marking.toml"), Assignment(COURSE, [6]), students=[])


def test_duplicate_points_key():
    content = b'[points]\n6.1 = 2\n"6.1" = 3'
    with pytest.raises(DaglabError, match=r"6\.1 is listed twice"):
        parse_rubric(content, Path("marking.toml"), Assignment(COURSE, [6]), students=[])


def test_override_for_excluded_exercise():
    assignment = Assignment(COURSE, [0], excluded_ids=["0.2"])
    content = OVERRIDE.format('"0.2"').encode()
    assert parse_rubric(content, Path("marking.toml"), assignment, students=[]).points == {"0.1": 1}


def test_quoted_numbers():
    content = b'late_penalty_percent = "20"\n[points]\n"6.1" = "2.5"'
    rubric = parse_rubric(content, Path("marking.toml"), Assignment(COURSE, [6]), students=[])
    assert (rubric.late_penalty_percent, rubric.points["6.1"]) == (20, 2.5)


def test_unquoted_exercise_id(harness):
    harness.grade({"ada.ipynb": make_stub_notebook(6, "failed")})
    harness.write_file("out/marking.toml", OVERRIDE.format("6.10"))
    with pytest.raises(DaglabError, match=r'"6\.10" is not one of the exercises'):
        harness.grade()
    harness.write_file("out/marking.toml", OVERRIDE.format("6.1"))
    assert harness.grade() == {"ada": "0.5"}


@pytest.mark.parametrize(
    ("marked_answer", "new_answer", "is_match"),
    [
        (Answer(text="At each parse."), Answer(text="At  each\nparse. "), True),
        (Answer(text="At each parse."), Answer(text="At each run."), False),
        (Answer(text="See below."), Answer(text="See below.", adjacent_text="More."), False),
        (Answer(adjacent_text="One."), Answer(adjacent_text="Two."), False),
        (make_code_answer("x = 1"), make_code_answer("# Mine.\nx=1  # one\n\n"), True),
        (make_code_answer("x = 'a b'"), make_code_answer("x = 'a  b'"), False),
        (make_code_answer("x = '#a'"), make_code_answer("x = '#b'"), False),
        (make_code_answer("if x:\n a\n b"), make_code_answer("if x:\n a\nb"), False),
        (make_code_answer("def f(:"), make_code_answer("# Mine.\ndef  f(: # why"), True),
        (make_code_answer("def f(:"), make_code_answer("def g(:"), False),
        (make_code_answer("select 1", "a.sql"), make_code_answer("select  1\n", "a.sql"), True),
    ],
)
def test_resubmitted_answer(marked_answer, new_answer, is_match):
    digest = compute_answer_digest(marked_answer)
    assert is_answer_digest_match(digest, new_answer, [marked_answer]) == is_match


def test_digest_from_release_0_3_0():
    digest = "14d59169d979"  # what 0.3.0 wrote for the written answer "At each parse."
    history = [Answer(text="At each parse.")]
    assert is_answer_digest_match(digest, history[0], [])
    assert is_answer_digest_match(digest, Answer(text="At each  parse."), history)
    assert is_answer_digest_match(digest, Answer(text="At each parse.", adjacent_text="A."), [])
    assert not is_answer_digest_match(digest, Answer(text="At each run."), history)
