import json
import os
import subprocess
import sys

import pytest

from daglab.stack import lifecycle
from daglab.workspace import Workspace


class CliWorkspace(Workspace):
    """A workspace that one test controls through the command line."""

    def __init__(self, root):
        super().__init__(root)
        self.environment = {**os.environ, "DAGLAB_WORKSPACE": str(self.root)}
        self.command = [sys.executable, "-P", "-m", "daglab"]

    def run_cli(self, *arguments):
        """Run daglab with `arguments`, assert that it succeeds, and return its stdout."""
        result = subprocess.run(
            [*self.command, *arguments], env=self.environment, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def start_services(self):
        """Start all services in the background, and return the output of `daglab start`."""
        return self.run_cli("start", "--detach", "--no-browser")

    def get_status(self):
        """Return the parsed output of `daglab status --json`."""
        return json.loads(self.run_cli("status", "--json"))


@pytest.fixture
def create_workspace(tmp_path):
    """A function that returns a new CliWorkspace by name. Its services stop after the test."""
    workspaces = []

    def create_named_workspace(name):
        workspaces.append(CliWorkspace(tmp_path / name))
        return workspaces[-1]

    yield create_named_workspace
    for workspace in workspaces:
        lifecycle.stop_services(workspace)


@pytest.fixture
def cli_workspace(create_workspace, monkeypatch):
    """A workspace that is not started yet. The notebook commands of this process use it."""
    workspace = create_workspace("mön cours 100%?")
    monkeypatch.setenv("DAGLAB_WORKSPACE", str(workspace.root))
    monkeypatch.setenv("DAGLAB_LIVE", "0")
    return workspace
