"""Copied answers get a note, and independently written answers do not."""

import ast
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from daglab.grading.results.ngrams import NGRAM_LENGTH, extract_code_ngrams
from support import COURSE
from support.classroom import (
    get_solution_files,
    load_independent_answers,
    make_code_cell,
    make_lesson_90_notebook,
    make_lesson_notebook,
    read_grades,
)

LONG_ANSWER_LESSONS = (2, 6, 7, 8, 14)
SHORT_ANSWER_LESSONS = (0, 1, 13)
SOLUTION_FILES = {
    lesson: get_solution_files(*COURSE.get_lesson(lesson).exercises)
    for lesson in (*LONG_ANSWER_LESSONS, *SHORT_ANSWER_LESSONS)
}
SOLUTION_SOURCES = [source for files in SOLUTION_FILES.values() for source in files.values()]
INDEPENDENT_FILES = {
    style: {name: source for files in answers.values() for name, source in files.items()}
    for style, answers in load_independent_answers().items()
}


def obfuscate_source(source, seed=0):
    """Rename the variables, change the layout, and add comments, docstrings and annotations."""
    rng = random.Random(seed)
    tree = ast.parse(source)
    nodes = list(ast.walk(tree))
    bound_names = {
        name_node.id
        for name_node in nodes
        if isinstance(name_node, ast.Name) and isinstance(name_node.ctx, ast.Store)
    }
    bound_names |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    new_names = {name: f"v{rng.getrandbits(40):x}" for name in sorted(bound_names)}
    for node in nodes:
        if isinstance(node, ast.Name):
            node.id = new_names.get(node.id, node.id)
        elif isinstance(node, ast.arg):
            node.arg = new_names[node.arg]
        elif isinstance(node, ast.FunctionDef):
            for parameter in node.args.args:
                parameter.annotation = ast.Name("object")
            node.body[:0] = ast.parse(f"'Mine.'; print('step {rng.random()}')").body
    return "".join(f"# {rng.random()}\n{ast.unparse(statement)}\n\n" for statement in tree.body)


def make_submission(files, transform=lambda source: source):
    cells = [make_code_cell(f"%%dag {name}\n{transform(source)}") for name, source in files.items()]
    return json.dumps({"cells": cells}).encode()


def select_lesson_files(style, lesson):
    return {name: INDEPENDENT_FILES[style][name] for name in SOLUTION_FILES[lesson]}


def read_similarity_notes(harness):
    rows = read_grades(harness.output_directory)
    return {name: row["note"] for name, row in rows.items() if "Matches" in row["note"]}


@settings(max_examples=60)
@given(st.sampled_from(SOLUTION_SOURCES), st.integers())
def test_ngrams_ignore_obfuscation(source, seed):
    ngrams = extract_code_ngrams(source)
    assert ngrams
    assert extract_code_ngrams(obfuscate_source(source, seed)) == ngrams


@given(st.text() | st.sampled_from(["x = " + "1+" * 900 + "1", "a: int", "f'{1!r:{2}}'", "def ("]))
def test_ngrams_of_arbitrary_text(text):
    assert all(len(ngram) == NGRAM_LENGTH for ngram in extract_code_ngrams(text))


def test_obfuscated_solution(harness):
    submissions = {
        f"s{lesson:02}x.ipynb": make_submission(files, obfuscate_source)
        for lesson, files in SOLUTION_FILES.items()
    }
    scores = harness.grade(submissions, lessons=",".join(map(str, SOLUTION_FILES)))
    notes = read_similarity_notes(harness)
    assert sorted(notes) == [f"s{lesson:02}x" for lesson in LONG_ANSWER_LESSONS]
    assert all(note.startswith("Matches the solution in ") for note in notes.values())
    assert scores["s06x"] == "5"
    assert "Matches the solution in 6.5." in harness.read_output("class.html")
    feedback_pages = [path.read_text() for path in harness.output_directory.glob("feedback/*")]
    assert feedback_pages
    assert not any("Matches" in page for page in feedback_pages)


def test_independent_answers(harness):
    """tests/live/test_grading.py shows that these answers pass their checks."""
    ada_files, bo_files = INDEPENDENT_FILES.values()
    harness.grade({"ada.ipynb": make_submission(ada_files), "bo.ipynb": make_submission(bo_files)})
    assert len(harness.checked_exercise_ids) == 34
    assert read_similarity_notes(harness) == {}


@pytest.mark.parametrize("style", INDEPENDENT_FILES)
def test_obfuscated_copy_of_other_student(harness, style):
    (other_style,) = INDEPENDENT_FILES.keys() - {style}
    submissions = {
        "ada.ipynb": make_submission(INDEPENDENT_FILES[style]),
        "bo.ipynb": make_submission(INDEPENDENT_FILES[style], obfuscate_source),
        "cy.ipynb": make_submission(INDEPENDENT_FILES[other_style]),
    }
    scores = harness.grade(submissions)
    notes = read_similarity_notes(harness)
    assert notes.keys() == {"ada", "bo"}
    assert "Matches bo in 14.1, 14.2." in notes["ada"]
    assert "Matches ada in 2.1, " in notes["bo"]
    assert set(scores.values()) == {"17"}


@pytest.mark.parametrize("solution_count", [0, 2, 5])
@pytest.mark.parametrize("style", INDEPENDENT_FILES)
def test_identical_submissions(harness, style, solution_count):
    copied_solution_files = dict(list(SOLUTION_FILES[6].items())[:solution_count])
    files = select_lesson_files(style, 6) | copied_solution_files
    commented_copy = make_submission(files, lambda source: f"# Mine.\n{source}")
    harness.grade({"ada.ipynb": make_submission(files), "bo.ipynb": commented_copy})
    notes = read_similarity_notes(harness)
    assert "Matches bo exactly in 6.1, 6.2, 6.3, 6.4, 6.5." in notes["ada"]
    assert "Matches ada exactly in 6.1, 6.2, 6.3, 6.4, 6.5." in notes["bo"]


def test_identical_short_submissions_in_large_class(harness):
    submission = make_submission(get_solution_files("0.1"))
    harness.grade(
        {f"{name}.ipynb": submission for name in ("a", "b", "c", "d", "e", "f", "g", "h")}
    )
    notes = read_similarity_notes(harness)
    assert len(notes) == 8
    assert "Matches b; c; d; e; f and 2 more exactly in 0.1." in notes["a"]


def test_copy_that_partly_matches_solution(harness):
    files = select_lesson_files("step_by_step", 7) | get_solution_files("7.2")
    copied_submission = make_submission(files, obfuscate_source)
    harness.grade({"ada.ipynb": make_submission(files), "bo.ipynb": copied_submission})
    assert "Matches bo in 7.2, 7.4." in read_similarity_notes(harness)["ada"]


def test_group_members_and_unedited_notebooks(harness):
    submissions = {"red.ipynb": make_submission(INDEPENDENT_FILES["step_by_step"])}
    submissions |= {f"{name}.ipynb": make_lesson_notebook(14) for name in ("cy", "dee")}
    harness.grade(submissions, class_list="name,group\nAda,Red\nBo,Red\nCy,\nDee,\n")
    assert read_similarity_notes(harness) == {}


def test_written_answer_length_threshold(private_harness):
    short_text = "Because the top of the file runs at every parse."
    long_text = (
        "Airflow reads my file again and again to see whether anything has changed, so whatever "
        "stands outside a task is done far too often, and it would also slow the other DAGs down."
    )
    texts = {"ada": long_text, "bo": long_text.upper(), "cy": short_text, "dee": short_text.upper()}
    private_harness.grade(
        {f"{name}.ipynb": make_lesson_90_notebook(written=text) for name, text in texts.items()}
    )
    assert read_similarity_notes(private_harness).keys() == {"ada", "bo"}
