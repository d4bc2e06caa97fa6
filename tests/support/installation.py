"""Helpers for the tests of each installation method."""

import json
import os
import shutil
import subprocess
import zipfile
from contextlib import contextmanager

import httpx

from support import COURSE, ROOT

COMMAND_TIMEOUT_SECONDS = 1800


def run_command(*command, cwd=None, env=None, check=True, input=None):
    """Run `command` and return its stdout. With check=False, return the CompletedProcess."""
    result = subprocess.run(
        command,
        cwd=cwd,
        env=env,
        input=input,
        capture_output=True,
        text=True,
        timeout=COMMAND_TIMEOUT_SECONDS,
    )
    if not check:
        return result
    assert result.returncode == 0, f"{command}\n{result.stdout[-8000:]}\n{result.stderr[-8000:]}"
    return result.stdout


def build_clean_environment(**overrides):
    """Return os.environ without daglab's settings, plus `overrides`.

    DAGLAB_DATA is kept, so that the servers are not downloaded again.
    """
    excluded_prefixes = ("DAGLAB_", "COMPOSE_", "PYTHONPATH", "VIRTUAL_ENV")
    environment = {
        name: value
        for name, value in os.environ.items()
        if name == "DAGLAB_DATA" or not name.startswith(excluded_prefixes)
    }
    return environment | overrides


def copy_checkout(directory, crlf=False):
    """Copy the files that git does not ignore to `directory`, and return it.

    With `crlf`, text files get Windows line endings.
    """
    list_command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for relative_path in filter(None, run_command(*list_command, cwd=ROOT).split("\0")):
        source_path, target_path = ROOT / relative_path, directory / relative_path
        if source_path.is_file():
            target_path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source_path, target_path)
            if crlf and b"\0" not in (content := target_path.read_bytes()):
                target_path.write_bytes(content.replace(b"\n", b"\r\n"))
    return directory


def write_wheel(directory, name, files, requirement=None, entry_points=None):
    """Write version 1 of the distribution `name` to `directory`. `files` maps paths to text."""
    dist_info = f"{name}-1.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n"
    if requirement:
        metadata += f"Requires-Dist: {requirement}\n"
    members = files | {
        f"{dist_info}/METADATA": metadata,
        f"{dist_info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any",
    }
    if entry_points:
        members[f"{dist_info}/entry_points.txt"] = entry_points
    record_path = f"{dist_info}/RECORD"
    members[record_path] = "".join(f"{path},,\n" for path in [*members, record_path])
    with zipfile.ZipFile(directory / f"{name}-1-py3-none-any.whl", "w") as wheel:
        for path, text in members.items():
            wheel.writestr(path, text)


def select_lessons(default):
    """Return the lessons in DAGLAB_TEST_LESSONS (`all`, or a list like `03,11`), or `default`."""
    selection = os.environ.get("DAGLAB_TEST_LESSONS")
    if selection == "all":
        return [path.name[:2] for path in COURSE.notebook_paths.values()]
    return selection.split(",") if selection else list(default)


def build_nbval_arguments(lesson):
    """Return the Python arguments that run nbval on the solution of `lesson`."""
    return ["-m", "daglab.authoring.nbval", f"solutions/{COURSE.get_notebook_path(lesson).name}"]


@contextmanager
def run_stack(daglab_command, directory, environment):
    """Run `daglab start` in `directory`. Yield its output and the parsed `status --json`."""
    run_options = {"cwd": directory, "env": environment}
    try:
        output = run_command(*daglab_command, "start", "--detach", "--no-browser", **run_options)
        status = json.loads(run_command(*daglab_command, "status", "--json", **run_options))
        assert status["ready"]
        assert "jupyter-config-data" in httpx.get(status["jupyter_url"], trust_env=False).text
        yield output, status
    finally:
        run_command(*daglab_command, "stop", **run_options)
