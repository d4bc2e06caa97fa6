"""Installation from environment.yml, from a wheel and from a git URL."""

import shutil
import sys

import pytest

from daglab.stack import installer
from support.installation import (
    build_clean_environment,
    build_nbval_arguments,
    copy_checkout,
    run_command,
    run_stack,
    select_lessons,
)

pytestmark = pytest.mark.slow


def assert_lessons_pass(command_prefix, directory, environment):
    """Run nbval in `directory`. `command_prefix` runs a command in the installed environment."""
    with run_stack([*command_prefix, "daglab"], directory, environment):
        for lesson in select_lessons(["00"]):
            command = [*command_prefix, "python", *build_nbval_arguments(lesson)]
            assert " passed" in run_command(*command, cwd=directory, env=environment)


def test_conda_environment(conda_command, tmp_path):
    clone, prefix = copy_checkout(tmp_path / "clone"), tmp_path / "env"
    environment = build_clean_environment(CONDA_ALWAYS_YES="true", MAMBA_ALWAYS_YES="true")
    create_command = [conda_command, "env", "create", "-f", "environment.yml", "-p", prefix]
    run_command(*create_command, cwd=clone, env=environment)
    assert_lessons_pass([conda_command, "run", "-p", prefix], clone, environment)


@pytest.fixture(scope="module")
def venv_directory(tmp_path_factory):
    """A virtual environment that both package tests share, so dependencies are installed once."""
    directory = tmp_path_factory.mktemp("venv")
    run_command(sys.executable, "-m", "venv", directory)
    run_command(directory / "bin/pip", "install", "uv")
    return directory


def build_wheel(clone, venv_directory):
    """Build the wheel of `clone`, and return its path."""
    pip = venv_directory / "bin/pip"
    run_command(pip, "wheel", "--no-deps", "--wheel-dir", clone.parent, clone)
    (wheel_path,) = clone.parent.glob("daglab-*.whl")
    return wheel_path


def create_git_repository(clone, _venv_directory):
    """Commit the files of `clone`, and return the pip URL of the repository."""
    identity_options = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (
        ["init"],
        ["add", "."],
        [*identity_options, "commit", "--no-gpg-sign", "-m", "Test"],
    ):
        run_command("git", *arguments, cwd=clone)
    return f"git+{clone.as_uri()}"


@pytest.mark.parametrize("create_requirement", [build_wheel, create_git_repository])
def test_package_works_without_clone(create_requirement, venv_directory, tmp_path):
    clone, course_directory = copy_checkout(tmp_path / "clone"), tmp_path / "my course"
    bin_directory = venv_directory / "bin"
    daglab_executable = bin_directory / "daglab"
    requirement = create_requirement(clone, venv_directory)
    installer_command = [bin_directory / "python", "-P", installer.__file__]
    run_command(*installer_command, "--reinstall-package", "daglab", requirement)
    clone.rename(tmp_path / "moved-clone")
    environment = build_clean_environment()

    run_command(daglab_executable, "init", course_directory, env=environment)
    edited_notebook, deleted_notebook = sorted(course_directory.glob("work/*.ipynb"))[:2]
    edited_paths = [
        edited_notebook,
        course_directory / "dags/welcome.py",
        next(course_directory.glob("assets/*/*.json")),
    ]
    for path in edited_paths:
        path.write_bytes(path.read_bytes() + b"\n\n")
    edited_contents = [path.read_bytes() for path in edited_paths]
    deleted_notebook.unlink()
    run_command(daglab_executable, "init", course_directory, env=environment)
    assert [path.read_bytes() for path in edited_paths] == edited_contents
    assert deleted_notebook.exists()

    custom_course = tmp_path / "custom"
    run_command(daglab_executable, "new", custom_course, env=environment)
    handout_arguments = ["handout", "--lessons", "0,90", "--out", "week"]
    run_command(daglab_executable, *handout_arguments, cwd=custom_course, env=environment)
    build_wheel(custom_course / "week", venv_directory)

    (solutions_directory,) = venv_directory.glob("lib/*/site-packages/daglab/material/solutions")
    shutil.copytree(solutions_directory, course_directory / "solutions")
    command_prefix = ["env", f"PATH={bin_directory}:{environment['PATH']}"]
    assert_lessons_pass(command_prefix, course_directory, environment)
