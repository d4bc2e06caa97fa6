"""The autograder zip in a plain container with the directory layout that Gradescope documents."""

import json
import subprocess
import time
import zipfile

import pytest

from daglab.course import Course
from support.classroom import DAGLAB_COMMAND, make_code_cell, write_files
from support.compose import find_compose_command
from support.installation import run_command

pytestmark = pytest.mark.trial

IMAGE_NAME = "daglab-gradescope-test"
DOCKERFILE = b"""\
FROM python:3.14-slim-bookworm
COPY source /autograder/source
RUN cd /autograder && install source/run_autograder . && mkdir -m 777 results
RUN bash /autograder/source/setup.sh
"""
# Task code that fails if it runs as root or can write to the autograder's files.
ISOLATION_ASSERTIONS = """\
    import os
    for path in ("/autograder/results/results.json", "/autograder/source/marking.toml"):
        try:
            open(path, "a")
        except PermissionError:
            continue
        raise ValueError(f"opened {path}")
    assert os.getuid() != 0
"""


@pytest.fixture(scope="module")
def custom_course(tmp_path_factory):
    course_root = tmp_path_factory.mktemp("custom")
    run_command(*DAGLAB_COMMAND, "new", course_root)
    return Course(course_root)


@pytest.fixture(scope="module")
def autograder_image(custom_course, tmp_path_factory):
    if not find_compose_command():
        pytest.skip("requires a Docker engine")
    run_command(*DAGLAB_COMMAND, "gradescope", "--lessons", "90", cwd=custom_course.root)
    build_context = write_files(tmp_path_factory.mktemp("context"), {"Dockerfile": DOCKERFILE})
    with zipfile.ZipFile(custom_course.root / "autograder.zip") as archive:
        archive.extractall(build_context / "source")
    run_command("docker", "build", "--network", "host", "--tag", IMAGE_NAME, build_context)
    return IMAGE_NAME


def build_submission(course, old_text="", new_text=""):
    """Return a notebook with the solution of 90.1, in which `new_text` replaces `old_text`."""
    solution = course.get_exercise("90.1").solution["ex_90_1.py"]
    assert old_text in solution
    cell = make_code_cell("%%dag ex_90_1.py\n" + solution.replace(old_text, new_text))
    return json.dumps({"cells": [cell]}).encode()


def run_autograder(image, submission_directory, notebook):
    """Grade the bytes `notebook` in a container of `image`, and return results.json."""
    write_files(submission_directory, {"90_refunds.ipynb": notebook})
    script = "/autograder/run_autograder >&2 && cat /autograder/results/results.json"
    command = ["docker", "run", "--rm", "--network", "none", "--memory", "2g", "--cpus", "1"]
    command += ["--volume", f"{submission_directory}:/autograder/submission"]
    start_time = time.monotonic()
    results = json.loads(subprocess.check_output([*command, image, "sh", "-c", script]))
    print(f"{time.monotonic() - start_time:.0f} s", json.dumps(results, indent=1))
    return results


def assert_exercise_result(results, score, status, message):
    exercise_result, written_question_result = results["tests"]
    assert (results["score"], exercise_result["score"], exercise_result["max_score"]) == (
        score,
        score,
        3,
    )
    assert exercise_result["status"] == status
    assert "score" not in written_question_result
    assert message in results["output"] + exercise_result["output"]


def test_correct_answer_passes_in_sandbox(autograder_image, custom_course, tmp_path):
    signature = "def largest_refund():\n"
    notebook = build_submission(custom_course, signature, signature + ISOLATION_ASSERTIONS)
    results = run_autograder(autograder_image, tmp_path, notebook)
    assert_exercise_result(results, score=3, status="passed", message="passed")


def test_wrong_answer_gets_partial_score(autograder_image, custom_course, tmp_path):
    notebook = build_submission(custom_course, old_text=", default=0", new_text="")
    results = run_autograder(autograder_image, tmp_path, notebook)
    assert_exercise_result(results, score=2, status="failed", message="a day with no refunds")


def test_truncated_notebook_is_reported(autograder_image, custom_course, tmp_path):
    truncated_notebook = build_submission(custom_course)[:99]
    results = run_autograder(autograder_image, tmp_path, truncated_notebook)
    assert (results["score"], results["tests"]) == (0, [])
    assert "90_refunds.ipynb" in results["output"]
    assert "truncated" in results["output"]
