"""All outputs of `daglab grade` agree, and treat student-supplied text as text."""

import socket

import pytest

from daglab.errors import DaglabError
from support.classroom import make_stub_notebook, read_grades

BOTH_PASSED = make_stub_notebook(0, "passed", "passed")
ONE_PASSED = make_stub_notebook(0, "passed", "failed")
GRADEBOOK = 'Student,ID,Lab (7)\nPoints Possible,,2\n"Ada",101,\n'
OVERRIDE = '[[override]]\nstudent = "{}"\nexercise = "{}"\npoints = {}\nreason = "Nearly."\n'


def test_override_is_applied_to_all_outputs(harness):
    harness.grade({"ada_101_9001_a.ipynb": ONE_PASSED}, gradebook=GRADEBOOK)
    for points, score in [(1, "2"), (0.5, "1.5")]:
        harness.write_file("out/marking.toml", OVERRIDE.format(101, 0.2, points))
        assert harness.grade() == {"Ada": score}
        assert harness.jobs == []
        assert f"Ada,101,{score}\n" in harness.read_output("gradebook-filled.csv")
        page = harness.read_output("feedback/ada-101.html")
        assert f"{score} of 2 points" in page
        assert "Nearly." in page
        assert ">failed<" not in page
        assert f"The mean score is {score} of 2" in harness.read_output("class.html")
        assert "1 failed" not in harness.read_output("class.html")
    assert "decreased from 2 to 1.5.\n  0.2: an override sets the points to 0.5." in harness.stdout


def test_group_override_with_custom_points(harness):
    harness.grade({"red.ipynb": ONE_PASSED}, class_list="name,group\nAda,Red\nBo,Red\n")
    rubric = '[points]\n"0.2" = 4\n' + OVERRIDE.format("Red", 0.2, 2.5)
    harness.write_file("out/marking.toml", rubric)
    assert harness.grade(regrade=True) == {"Ada": "3.5", "Bo": "3.5"}
    assert harness.checked_exercise_ids == ["0.1", "0.2"]
    assert read_grades(harness.output_directory)["Bo"]["max_score"] == "5"


def test_missing_notebook_and_missing_cell(harness):
    harness.grade({"ada.ipynb": make_stub_notebook(0, "passed")}, lessons="0,6")
    harness.grade({"bo.ipynb": BOTH_PASSED})
    page = harness.read_output("feedback/ada.html")
    assert (page.count(">not handed in<"), page.count(">not attempted<")) == (5, 1)
    assert "no cell for this exercise" in page
    assert "earlier run" not in page


@pytest.mark.parametrize(
    ("rubric_text", "expected_message"),
    [
        ("[points", "marking.toml"),
        ("[point]", "point"),
        ('[points]\n"0.9" = 1', "0.9"),
        ('[points]\n"0.1" = -1', "greater than or equal to 0"),
        ('[points]\n"0.1" = nan', "finite"),
        ('[[override]]\nstudent = "ada"', "override 1 exercise"),
        (OVERRIDE.format("z", 0.1, 1), "'z'"),
        (OVERRIDE.format("ada", 0.1, 1) * 2, "two overrides"),
        (OVERRIDE.format("ada", 0.1, 15), "15 points"),
    ],
)
def test_invalid_rubric_stores_nothing(harness, rubric_text, expected_message):
    harness.write_file("out/marking.toml", rubric_text)
    with pytest.raises(DaglabError, match=expected_message):
        harness.grade({"ada.ipynb": BOTH_PASSED})
    assert not (harness.output_directory / "assignment.json").exists()


def test_names_and_messages_are_escaped(harness):
    harness.grade({f"{name}.ipynb": ONE_PASSED for name in ["=x+y", "<img src=z>", "\x1b[2J"]})
    assert "'=x+y" in harness.scores
    assert "\x1b" not in harness.stdout
    pages = [path.read_text() for path in harness.output_directory.rglob("*.html")]
    assert len(pages) == 4
    for page in pages:
        assert "<code>&lt;script&gt;" in page
        assert "<script" not in page
        assert "<img" not in page


def test_class_page_statistics(harness):
    statuses = {"ada": "passed", "bo": "failed", "cy": "failed", "dee": "failed", "ed": "ungraded"}
    harness.grade(
        {f"{name}.ipynb": make_stub_notebook(0, status) for name, status in statuses.items()}
    )
    assert ">25%<" in harness.read_output("class.html")
    assert '<td class="figure">3</td><td>0.1</td>' in harness.read_output("class.html")


def test_progress_callback(harness):
    scores = []
    harness.grade({"ada.ipynb": ONE_PASSED}, on_progress=lambda grade: scores.append(grade.score))
    assert scores[0] is None
    assert scores[-1] == 1


@pytest.mark.slow
def test_unreachable_dask_scheduler(harness):
    pytest.importorskip("distributed", reason="needs `daglab install dask`")
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{bound_socket.getsockname()[1]}"
        with pytest.raises(DaglabError, match=address):
            harness.grade({"ada.ipynb": BOTH_PASSED}, scheduler=address)
