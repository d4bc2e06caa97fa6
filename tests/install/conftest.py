import os
import shutil
import tempfile
from pathlib import Path

import pytest

from support.compose import ensure_image, find_compose_command
from support.installation import build_clean_environment, copy_checkout, run_command


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    """The Docker image, built from a checkout with CRLF line endings as on Windows."""
    if not find_compose_command():
        pytest.skip("requires a Docker engine with Compose")
    return ensure_image(copy_checkout(tmp_path_factory.mktemp("image"), crlf=True))


@pytest.fixture(scope="session")
def conda_command():
    """The name of an installed conda-compatible program."""
    for name in ("micromamba", "mamba", "conda"):
        if shutil.which(name):
            return name
    pytest.skip("requires micromamba, mamba or conda")


@pytest.fixture(scope="session")
def python39_prefix(conda_command):
    """A world-readable conda environment with Python 3.9 and JupyterHub's HTTP proxy."""
    with tempfile.TemporaryDirectory(prefix="daglab-") as temp_directory:
        Path(temp_directory).chmod(0o755)
        prefix = Path(temp_directory, "python39")
        run_command(
            *(conda_command, "create", "-qy", "-p", prefix),
            *("-c", "conda-forge", "--override-channels"),
            *("python=3.9", "configurable-http-proxy"),
        )
        yield prefix


@pytest.fixture(scope="session")
def installed_clone(python39_prefix):
    """A clone that the launcher installed with Python 3.9, and a function that runs it."""
    clone = copy_checkout(python39_prefix.parent / "clone")
    # A failing python3.14 at the front of PATH makes the launcher download Python.
    stub_directory = python39_prefix.parent / "stubs"
    stub_directory.mkdir()
    (stub_directory / "python3.14").symlink_to(shutil.which("false"))
    environment = build_clean_environment(
        DAGLAB_DATA=str(clone / "data"),
        PATH=os.pathsep.join([str(stub_directory), *os.get_exec_path()]),
    )

    def run_launcher(*arguments, check=True, python=python39_prefix / "bin/python", **variables):
        return run_command(
            python, "daglab", *arguments, cwd=clone, env=environment | variables, check=check
        )

    run_launcher("fetch")
    yield clone, run_launcher
    run_launcher("stop")
