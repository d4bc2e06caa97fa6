"""Every pinned requirement has a wheel for each platform, so installation needs no compiler."""

import os
import sys

import pytest

from support import ROOT
from support.installation import run_command

PLATFORMS = [
    f"{architecture}-{system}"
    for architecture in ("x86_64", "aarch64")
    for system in ("manylinux_2_28", "apple-darwin")
]


@pytest.mark.slow
@pytest.mark.parametrize("platform", PLATFORMS)
def test_requirements_have_wheels(platform):
    command = [sys.executable, "-m", "uv", "pip", "compile", "--only-binary=:all:", "--no-header"]
    command += [f"--python-platform={platform}", "requirements.txt"]
    resolution = run_command(*command, cwd=ROOT, env={"UV_SYSTEM_CERTS": "true", **os.environ})
    assert "apache-airflow==" in resolution
