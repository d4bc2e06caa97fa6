"""Installs packages into the current Python environment with uv.

The launcher runs this file as a script before daglab is installed, so it must not import daglab.
"""

import os
import subprocess
import sys


def _get_pip_index_url() -> str:
    """Return the package index that pip is configured to use, or "" for the default."""
    if index_url := os.environ.get("PIP_INDEX_URL"):
        return index_url.strip()
    command = [sys.executable, "-m", "pip", "config", "get", "global.index-url"]
    return os.fsdecode(subprocess.run(command, capture_output=True).stdout).strip()


def install_packages(*arguments: str) -> int:
    """Run `uv pip install` with `arguments` and bytecode compilation. Return its exit code."""
    environment = {"UV_SYSTEM_CERTS": "true", **os.environ}
    # uv ignores pip's configuration, where an organization's mirror is usually set.
    if index_url := _get_pip_index_url():
        environment.setdefault("UV_DEFAULT_INDEX", index_url)
    command = [sys.executable, "-m", "uv", "pip", "install", "--python", sys.executable]
    return subprocess.call([*command, "--compile-bytecode", *arguments], env=environment)


def uninstall_packages(*names: str) -> int:
    """Run `uv pip uninstall` for the distributions `names`. Return its exit code."""
    command = [sys.executable, "-m", "uv", "pip", "uninstall", "--python", sys.executable]
    return subprocess.call([*command, *names])


if __name__ == "__main__":
    sys.exit(install_packages(*sys.argv[1:]))
