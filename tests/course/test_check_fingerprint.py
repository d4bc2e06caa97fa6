"""Which edits change the fingerprint of a check, and which of its two digests they change."""

import json

import pytest

from daglab.course import Course
from daglab.grading.runner.check_fingerprint import compute_check_fingerprint
from support import COURSE
from support.classroom import make_code_cell, write_files

CHECKS = """\
from course.shared.limits import MAX_PRICE
from daglab.checking import Lesson

lesson = Lesson(90)
ROW_COUNT = 3

def make_rows():
    return [MAX_PRICE] * ROW_COUNT

@lesson.exercise(1, "First", fixtures=["load.sql", "broken.py"])
def check_first(lab):
    \"\"\"A docstring.\"\"\"
    lab.plant("rows", make_rows())

@lesson.exercise(2, "Second")
def check_second(lab):
    lab.plant("rows", 99)
"""
CHECKS_PATH = "course/90_rows/checks.py"


def compute_fingerprints(root):
    """Return the fingerprints of exercises 90.1 and 90.2 of the course in `root`."""
    course = Course(root)
    exercises = course.get_lesson(90).exercises.values()
    return [compute_check_fingerprint(exercise, course) for exercise in exercises]


@pytest.fixture
def course_root(tmp_path):
    """A private course with two exercises."""
    cells = [
        make_code_cell(f"%%dag ex_90_{number}.py\npass") | {"id": f"ex-90-{number}"}
        for number in (1, 2)
    ]
    files = {
        "course/course.toml": "extends_daglab = true\n",
        "course/shared/limits.py": "MAX_PRICE = 50\n",
        CHECKS_PATH: CHECKS,
        "course/90_rows/hints.toml": '1 = ["A hint."]\n',
        "course/90_rows/files/load.sql": "SELECT * FROM sales;\n",
        "course/90_rows/files/broken.py": "def broken(\n",
        "notebooks/90_rows.ipynb": json.dumps({"cells": cells}),
    }
    return write_files(tmp_path, {name: text.encode() for name, text in files.items()})


@pytest.mark.parametrize(
    ("path", "old_text", "new_text", "expected_changes"),
    [
        (CHECKS_PATH, "def check_first(", "# A comment.\ndef check_first(", [False, False]),
        (CHECKS_PATH, "A docstring.", "Another docstring.", [False, False]),
        ("course/90_rows/hints.toml", "A hint.", "Another hint.", [False, False]),
        ("course/90_rows/files/load.sql", "\n", "\r\n", [False, False]),
        (CHECKS_PATH, "99", "98", [False, True]),
        (CHECKS_PATH, "ROW_COUNT = 3", "ROW_COUNT = 4", [True, False]),
        ("course/shared/limits.py", "50", "51", [True, False]),
        ("course/90_rows/files/load.sql", "sales", "refunds", [True, False]),
        ("course/90_rows/files/broken.py", "broken", "invalid", [True, False]),
        ("course/course.toml", "\n", "\n[pools]\nwriters = 1\n", [True, True]),
    ],
    ids=[
        *("comment", "docstring", "hint", "line endings", "check", "constant", "shared module"),
        *("sql fixture", "invalid python fixture", "setting"),
    ],
)
def test_edit_changes_only_affected_custom_digests(
    course_root, path, old_text, new_text, expected_changes
):
    original_fingerprints = compute_fingerprints(course_root)
    text = (course_root / path).read_text()
    assert old_text in text
    (course_root / path).write_text(text.replace(old_text, new_text))
    fingerprint_pairs = list(
        zip(original_fingerprints, compute_fingerprints(course_root), strict=True)
    )
    assert [old.custom != new.custom for old, new in fingerprint_pairs] == expected_changes
    assert all(old.shipped == new.shipped for old, new in fingerprint_pairs)


def test_custom_digest_is_stable(course_root):
    """Stored results hold these digests. If they change, an upgrade regrades private courses."""
    digests = [fingerprint.custom for fingerprint in compute_fingerprints(course_root)]
    assert digests == ["8f3aee9811a828f3dabdeb54e29c5927", "26bb4f659c4f12e50db9ad6aa95470a7"]


def test_custom_setting_does_not_regrade_shipped_check(course_root):
    course = Course(course_root)
    assert compute_check_fingerprint(course.get_exercise("0.1"), course).custom == ""


def test_shipped_exercises_have_distinct_fingerprints():
    exercises = [
        exercise for lesson in COURSE.list_lessons() for exercise in lesson.exercises.values()
    ]
    fingerprints = {compute_check_fingerprint(exercise, COURSE) for exercise in exercises}
    assert len(fingerprints) == len(exercises)
    assert {fingerprint.custom for fingerprint in fingerprints} == {""}
