"""The launcher's decisions that depend on the platform. Nothing is installed here."""

import os
import runpy
import shutil
import sys

import pytest

from support import ROOT


@pytest.mark.parametrize(
    ("module", "attribute", "value", "expected_message"),
    [
        (sys, "version_info", (3, 8, 0), "needs Python 3.9 or later"),
        (os, "name", "nt", "docker compose up"),
    ],
)
def test_unsupported_platform(module, attribute, value, expected_message, monkeypatch):
    launcher = runpy.run_path(str(ROOT / "daglab"))
    with pytest.raises(SystemExit, match=expected_message), monkeypatch.context() as patch:
        patch.setattr(module, attribute, value)
        launcher["check_platform"]()


@pytest.mark.parametrize(
    ("platform", "clone_path", "is_external"),
    [
        ("darwin", "Documents/daglab", True),
        ("darwin", "Desktop/courses/daglab", True),
        ("darwin", "Library/Mobile Documents/com~apple~CloudDocs/daglab", True),
        ("darwin", "Documents-old/daglab", False),
        ("linux", "Documents/daglab", False),
    ],
)
def test_icloud_install_directory(platform, clone_path, is_external, tmp_path, monkeypatch):
    clone = tmp_path / clone_path
    clone.mkdir(parents=True)
    (clone / ".venv.lock").touch()
    launcher = runpy.run_path(shutil.copy(ROOT / "daglab", clone))
    with monkeypatch.context() as patch:
        patch.setenv("HOME", str(tmp_path))
        patch.setattr(sys, "platform", platform)
        install_directory = launcher["choose_install_directory"]()
    expected_parent = tmp_path / "Library/Application Support/daglab" if is_external else clone
    assert install_directory.startswith(str(expected_parent))
