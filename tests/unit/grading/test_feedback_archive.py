"""Tests of feedback.zip, and of the notebook that carries the feedback to Canvas."""

import io
import zipfile

import nbformat
from bs4 import BeautifulSoup

from support.classroom import HTML_INJECTION, make_stub_notebook, make_zip

TWO_POINTS = make_stub_notebook(0, "passed", "passed")
ONE_POINT = make_stub_notebook(0, "passed", "failed")
MOODLE_WORKSHEET = """\
Identifier,Full name,Group,Grade,Maximum Grade
Participant 5,Ada_O,Red,,2
Participant 6,Bo,Red,,2
Participant 7,Cy,Blue,,2
"""


def read_feedback_archive(harness):
    """Return the content of each member of feedback.zip, by name."""
    with zipfile.ZipFile(harness.output_directory / "feedback.zip") as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_canvas_file_type_matches_upload(harness):
    harness.grade(
        {
            "ada_101_9001_a.ipynb": TWO_POINTS,
            "ada_101_9005_a-1.ipynb": ONE_POINT,
            "bo_LATE_102_9002_work.zip": make_zip({"a.ipynb": TWO_POINTS}),
            "cy_103_9003_a.ipynb": make_stub_notebook(0, "ungraded"),
        }
    )
    files = read_feedback_archive(harness)
    assert list(files) == ["ada_101_9005_feedback.ipynb", "bo_LATE_102_9002_feedback.zip"]
    notebook, archive = files.values()
    assert b"1 of 2 points" in notebook
    assert b"2 of 2 points" in zipfile.ZipFile(io.BytesIO(archive)).read("feedback.html")
    assert "Not in feedback.zip: cy (103). Reason: the grade is not complete." in harness.stdout


def test_canvas_notebook_needs_no_stylesheet(harness):
    harness.grade({"ada_101_9001_a.ipynb": ONE_POINT})
    (content,) = read_feedback_archive(harness).values()
    notebook = nbformat.reads(content.decode(), as_version=4)
    nbformat.validate(notebook)
    assert notebook.metadata.kernelspec.name == "python3"
    soup = BeautifulSoup(notebook.cells[0].outputs[0].data["text/html"], "html.parser")
    assert not soup.select("dl, style, script")
    assert soup.select_one("tr > th + td").get_text().strip() == HTML_INJECTION
    assert soup.select_one("pre.listing").get_text().startswith("  1  %%dag ex_0_1.py\n  2  ")


def test_moodle_group_feedback_uses_participant_ids(harness):
    harness.grade({"Red_7_assignsubmission_file/a.ipynb": ONE_POINT})
    assert not (harness.output_directory / "feedback.zip").exists()
    assert "Pass the grading worksheet" in harness.stdout
    harness.grade(gradebook=MOODLE_WORKSHEET)
    files = read_feedback_archive(harness)
    member_names = [
        f"{sender}_assignsubmission_file/feedback.html" for sender in ("Ada O_5", "Bo_6")
    ]
    assert list(files) == member_names
    assert files[member_names[1]].decode() == harness.read_output("feedback/bo-6.html")


def test_blackboard_has_no_archive(harness):
    harness.grade({"Lab_ed_attempt_2026-10-01-10-00-00_a.ipynb": TWO_POINTS})
    assert not (harness.output_directory / "feedback.zip").exists()
    assert "feedback.zip" not in harness.stdout


def test_brightspace_directory_name(harness):
    directory = "501-77 - Ada Okoro - Oct 10, 2026 1022 AM"
    harness.grade({f"{directory}/a.ipynb": TWO_POINTS})
    assert list(read_feedback_archive(harness)) == [f"{directory}/feedback.html"]
