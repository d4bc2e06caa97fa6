"""The launcher after an interrupted installation, and on unusual file systems.

The tests use the real launcher, installer and uv in a clone with one small dependency.
"""

import os
import shutil
import signal
import subprocess
import sys

import pytest

from daglab.polling import wait_until
from support import ROOT
from support.installation import build_clean_environment, run_command, write_wheel
from support.preload import SIMULATED_FILESYSTEM_SOURCE, compile_preload_library

pytestmark = pytest.mark.slow

PYPROJECT = """
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "daglab"
version = "1"
dependencies = ["dependency"]
"""
# If PAUSE_MARKER is set, this .pth line creates that file and blocks uv's bytecode compiler.
PAUSE_COMPILER_PTH = (
    "import os, signal, sys; marker = os.environ.get('PAUSE_MARKER'); "
    "marker and 'compileall' in str(sys.orig_argv) and (open(marker, 'w'), signal.pause())\n"
)
# iCloud sets UF_HIDDEN on the files inside a dot directory. Both Python and the launcher get the
# flag from os.lstat. site.py imports sitecustomize after the .pth files, so this rereads them.
ICLOUD_SITECUSTOMIZE = """
import os, site, stat, sys, types

def lstat_with_hidden_flag(path, lstat=os.lstat, **options):
    if str(path).endswith(".pth"):
        directory = os.path.realpath(os.path.dirname(path))
        if directory.startswith(os.path.join(os.environ["ICLOUD_DIRECTORY"], ".")):
            return types.SimpleNamespace(st_flags=stat.UF_HIDDEN, st_mode=lstat(path).st_mode)
    return lstat(path, **options)

os.lstat = lstat_with_hidden_flag
sys.path[:] = [path for path in sys.path if not path.endswith("/src")]
site.addsitepackages(None)
"""


class MinimalClone:
    """A clone in `directory` whose daglab command prints "started"."""

    def __init__(self, directory):
        self.root = directory / "clone"
        stack_directory = self.root / "src/daglab/stack"
        stack_directory.mkdir(parents=True)
        shutil.copy(ROOT / "daglab", self.root)
        shutil.copy(ROOT / "requirements.txt", self.root)
        shutil.copy(ROOT / "src/daglab/stack/installer.py", stack_directory)
        (self.root / "pyproject.toml").write_text(PYPROJECT)
        (self.root / "src/daglab/__init__.py").touch()
        (self.root / "src/daglab/__main__.py").write_text("import dependency; print('started')")
        dependency_files = {"dependency/__init__.py": "", "pause.pth": PAUSE_COMPILER_PTH}
        write_wheel(directory, "dependency", dependency_files)
        self.command = [sys.executable, self.root / "daglab"]
        self.environment = build_clean_environment(
            UV_FIND_LINKS=str(directory),
            XDG_DATA_HOME=str(directory / "data"),
            PYTHONDONTWRITEBYTECODE="1",  # as in Airflow, so that only the installer compiles
        )

    def run_launcher(self, **variables):
        """Run the launcher with the extra environment `variables`, and return its stdout."""
        return run_command(*self.command, env=self.environment | variables)


@pytest.fixture
def clone(tmp_path):
    return MinimalClone(tmp_path)


def test_interrupted_install_is_completed(clone, tmp_path):
    marker_path = tmp_path / "compiling"
    launcher_process = subprocess.Popen(
        clone.command,
        env=clone.environment | {"PAUSE_MARKER": str(marker_path)},
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A background shell job ignores SIGINT, and a command in a terminal does not.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        wait_until(marker_path.exists, "uv to start compiling bytecode", 300)
    finally:
        os.killpg(launcher_process.pid, signal.SIGINT)  # a terminal signals the process group
    _, stderr = launcher_process.communicate(timeout=60)
    assert "The installation was interrupted" in stderr
    assert "Traceback" not in stderr
    (package_directory,) = clone.root.glob(".venv/lib/*/site-packages/dependency")
    assert not list(package_directory.rglob("*.pyc"))

    assert clone.run_launcher() == "started\n"
    assert list(package_directory.rglob("*.pyc"))


@pytest.mark.skipif(sys.platform != "linux", reason="relies on XDG_DATA_HOME")
def test_icloud_hidden_pth_file(clone, tmp_path):
    assert clone.run_launcher() == "started\n"
    (tmp_path / "icloud").mkdir()
    (tmp_path / "icloud/sitecustomize.py").write_text(ICLOUD_SITECUSTOMIZE)
    icloud_variables = {"PYTHONPATH": str(tmp_path / "icloud"), "ICLOUD_DIRECTORY": str(clone.root)}
    venv_command = [clone.root / ".venv/bin/python", "-P", "-m", "daglab"]
    venv_environment = clone.environment | icloud_variables
    failed_result = run_command(*venv_command, env=venv_environment, check=False)
    assert "No module named daglab" in failed_result.stderr

    assert clone.run_launcher(**icloud_variables) == "started\n"
    assert run_command(*venv_command, env=venv_environment) == "started\n"


def test_ownerless_mount_with_nfs_locks(clone, tmp_path):
    output = clone.run_launcher(
        LD_PRELOAD=compile_preload_library(SIMULATED_FILESYSTEM_SOURCE, tmp_path),
        OWNERLESS_MOUNT=str(clone.root),
    )
    assert output == "started\n"
    assert (clone.root / ".venv").resolve().is_relative_to(tmp_path / "data")
