"""Every installation method uses the Python version in .python-version."""

import ast

import pytest

from support import ROOT

PYTHON_VERSION = (ROOT / ".python-version").read_text().strip()


@pytest.mark.parametrize(
    ("path", "template"),
    [
        ("pyproject.toml", 'requires-python = ">={},'),
        ("daglab", 'PYTHON_VERSION = "{}"'),
        ("Dockerfile", "FROM python:{}-slim-bookworm"),
        ("solutions/05_where_tasks_run.ipynb", "python:{}-slim-bookworm"),
        ("environment.yml", "- python={}\n"),
        ("src/daglab/stack/install_python.py", '"python={}"'),
    ],
)
def test_python_version_is_consistent(path, template):
    assert template.format(PYTHON_VERSION) in (ROOT / path).read_text()


@pytest.mark.parametrize("path", ["daglab", "src/daglab/stack/install_python.py"])
def test_bootstrap_script_parses_on_python_3_9(path):
    assert ast.parse((ROOT / path).read_text(), feature_version=(3, 9)).body
