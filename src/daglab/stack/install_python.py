"""Installs the course's Python from conda-forge: `python install_python.py PREFIX`.

The launcher and the Dockerfile run this script with any Python from 3.9, which may not have pip.
"""

from __future__ import annotations

import asyncio
import shutil
import subprocess
import sys
import tempfile
from importlib import import_module, invalidate_caches
from importlib.util import find_spec
from pathlib import Path

RATTLER_REQUIREMENT = "py-rattler==0.25.0"  # the last release that supports Python 3.9
PYTHON_SPEC = "python=3.14"


def bootstrap_pip(temp_directory: Path) -> list[str]:
    """Return a command that runs pip. If pip is missing, install it in `temp_directory`."""
    if find_spec("pip"):
        return [sys.executable, "-m", "pip"]
    if find_spec("ensurepip"):
        subprocess.run([sys.executable, "-m", "venv", temp_directory / "venv"], check=True)
        return [str(temp_directory / "venv/bin/python"), "-m", "pip"]
    if not shutil.which("apt-get"):
        sys.exit(f"{sys.executable} has neither pip nor ensurepip. Install pip, then try again.")
    # Debian and Ubuntu omit both modules. Downloading and extracting a package needs no root.
    (temp_directory / "lists/partial").mkdir(parents=True)
    apt_command = [
        "apt-get",
        "-qq",
        f"-oDir::State::Lists={temp_directory}/lists",
        f"-oDir::Cache={temp_directory}",
    ]
    subprocess.run([*apt_command, "update"], cwd=temp_directory, check=True)
    subprocess.run([*apt_command, "download", "python3-pip-whl"], cwd=temp_directory, check=True)
    subprocess.run(["dpkg", "-x", next(temp_directory.glob("*.deb")), temp_directory], check=True)
    pip_wheel = next(temp_directory.glob("usr/**/pip-*.whl"))
    return [sys.executable, str(pip_wheel / "pip")]


async def install_interpreter(prefix: Path) -> None:
    """Install PYTHON_SPEC and its dependencies into `prefix`. Requires py-rattler on sys.path."""
    rattler = import_module("rattler")
    virtual_packages = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], [PYTHON_SPEC], virtual_packages=virtual_packages)
    await rattler.install(records, prefix, show_progress=False)


def main(prefix: Path) -> None:
    """Install Python into `prefix` with a temporary py-rattler; compile its standard library."""
    with tempfile.TemporaryDirectory() as temp_directory:
        site_directory = str(Path(temp_directory, "packages"))
        pip_command = bootstrap_pip(Path(temp_directory))
        options = ["--quiet", "--only-binary", ":all:", "--target", site_directory]
        subprocess.run([*pip_command, "install", *options, RATTLER_REQUIREMENT], check=True)
        sys.path.insert(0, site_directory)
        invalidate_caches()
        asyncio.run(install_interpreter(prefix))
    # Some packaged bytecode is stale, and users of a hub or a container cannot write to `prefix`.
    stdlib_directory = prefix / "lib" / PYTHON_SPEC.replace("=", "")
    subprocess.run([prefix / "bin/python", "-m", "compileall", "-q", stdlib_directory], check=True)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]))
    except Exception as error:  # rattler's exceptions have no common base class
        sys.exit(f"Cannot install {PYTHON_SPEC} from conda-forge. {type(error).__name__}: {error}")
