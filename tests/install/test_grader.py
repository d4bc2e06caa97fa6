"""`daglab grade` in the Compose service `grader`, under Docker's default security profile."""

import json
import os

import pytest

from support import COURSE, ROOT
from support.classroom import DAGLAB_COMMAND, read_grades
from support.compose import ComposeProject
from support.installation import copy_checkout, run_command

pytestmark = pytest.mark.slow

PYTEST_COMMAND = ("pytest", "--confcutdir=tests/live", "--all", "-q", "--durations=5")


@pytest.fixture
def project(image, tmp_path):
    directory = copy_checkout(tmp_path / "clone")
    chown_to_non_root(directory)
    with ComposeProject(directory, image) as compose_project:
        yield compose_project


def chown_to_non_root(directory):
    if os.getuid() == 0:
        run_command("chown", "-R", "4321:4322", directory)


def run_in_grader(project, *command, compose_options=(), **run_options):
    return project.run_compose(
        "run", *compose_options, "--rm", "-T", "grader", *command, **run_options
    )


def test_solution_gets_full_score(project):
    submission_path = f"solutions/{COURSE.get_notebook_path(0).name}"
    run_in_grader(project, "daglab", "grade", submission_path, "--student", "ada", "--out", "out")
    output_directory = project.directory / "out"
    grade_row = read_grades(output_directory)["ada"]
    assert float(grade_row["score"]) == float(grade_row["max_score"]) > 0
    assert (output_directory / "grades.csv").stat().st_uid == project.directory.stat().st_uid
    # The stored results are also valid on the host, where `daglab mark` runs.
    host_output = run_command(*DAGLAB_COMMAND, "grade", "--out", output_directory, cwd=ROOT)
    assert "0 to grade" in host_output


def test_custom_course_from_volume(project, tmp_path):
    course_root = tmp_path / "custom"
    run_command(*DAGLAB_COMMAND, "new", course_root)
    chown_to_non_root(course_root)
    (solution_path,) = course_root.glob("solutions/90_*.ipynb")
    result = run_in_grader(
        project,
        *("daglab", "grade", str(solution_path.relative_to(course_root)), "--student", "ada"),
        compose_options=("--volume", f"{course_root}:/private/course"),
        check=False,
    )
    assert "to be marked" in result.stdout, result.stdout + result.stderr
    assert read_grades(course_root / "results")["ada"]["90.1"] == "3"


def test_sandbox_suite_passes(project):
    output = run_in_grader(project, *PYTEST_COMMAND, "tests/live/test_sandbox.py")
    print(output)
    assert " passed" in output
    assert "The sandbox failed to start" not in output  # the reason for skipping the tests


@pytest.mark.trial
def test_resource_limits_and_landlock(project):
    selection = "resource_limits or killed_scheduler or landlock_blocks or leftover_process"
    output = run_in_grader(project, *PYTEST_COMMAND, "tests/live/test_grading.py", "-k", selection)
    print(output)
    assert "4 passed" in output


def test_networked_or_non_root_container_is_rejected(image):
    docker_command = ("docker", "run", "--rm", "--entrypoint", "python")
    script = "from daglab.grading.runner.sandbox_selection import verify_sandbox; verify_sandbox()"
    networked_result = run_command(
        *(*docker_command, "--volume", "/private/course", image),
        *("-m", "daglab.grading.runner.container_entry", "python", "-c", script),
        check=False,
    )
    assert "could use this container's network (eth0)" in networked_result.stderr
    non_root_options = ("--network", "none", "--user", "4321", "--env", "DAGLAB_SANDBOX=users")
    non_root_result = run_command(
        *docker_command, *non_root_options, image, "-c", script, check=False
    )
    assert "must start as root" in non_root_result.stderr


def test_services_are_unprivileged(image):
    project = ComposeProject(ROOT, image)
    config_json = project.run_compose("--profile", "grader", "config", "--format", "json")
    for service in json.loads(config_json)["services"].values():
        assert not service.keys() & {"privileged", "cap_add", "devices", "pid"}
        assert "unconfined" not in str(service.get("security_opt"))
    assert "grader" not in project.run_compose("config", "--services").split()
