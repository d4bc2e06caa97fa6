"""Shared fixtures. The options, `workspace` and `client` are in daglab.authoring.pytest_plugin."""

import pytest
from hypothesis import settings

from daglab.airflow_client.dag_directory import DagDirectory
from daglab.authoring.stored_outputs import build_kernel_environment

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def dag_directory(workspace, client):
    return DagDirectory(workspace, client)


@pytest.fixture
def kernel_environment(workspace):
    return build_kernel_environment(workspace)


@pytest.fixture
def read_output(workspace, monkeypatch, capsys):
    """Point the notebook commands at the test stack, and return a reader of their new output."""
    monkeypatch.setenv("DAGLAB_WORKSPACE", str(workspace.root))
    monkeypatch.setenv("DAGLAB_LIVE", "0")
    return lambda: capsys.readouterr().out
