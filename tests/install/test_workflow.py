"""The GitHub Actions workflow."""

import pytest
import yaml

from support import ROOT
from support.installation import run_command

pytestmark = pytest.mark.slow

WORKFLOW_PATH = ROOT / ".github" / "workflows" / "ci.yml"


def test_workflow_passes_actionlint(conda_command, tmp_path):
    prefix = tmp_path / "tools"
    channel_options = ["--override-channels", "-c", "conda-forge"]
    run_command(conda_command, "create", "-y", "-p", prefix, *channel_options, "actionlint")
    run_command(prefix / "bin" / "actionlint", WORKFLOW_PATH)


def test_workflow_runs_ci_script():
    steps = yaml.safe_load(WORKFLOW_PATH.read_text())["jobs"]["test"]["steps"]
    assert {"run": ".ci/run"} in steps
