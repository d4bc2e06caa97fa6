"""Lesson 16's optional cells, whose output nbval does not compare.

The test of a real run skips without the Amazon provider. It fails instead if
DAGLAB_REQUIRE_RUNTIMES names `amazon`.
"""

import os
from importlib.util import find_spec

import nbformat
import pytest
from nbclient import NotebookClient

from daglab.storage import Bucket
from support import COURSE
from support.outputs import get_plain_text

pytestmark = pytest.mark.slow

IS_PROVIDER_INSTALLED = find_spec("airflow.providers.amazon") is not None
IS_PROVIDER_REQUIRED = "amazon" in os.environ.get("DAGLAB_REQUIRE_RUNTIMES", "").split(",")


@pytest.fixture
def outputs(kernel_environment):
    """Run the two optional cells, and return the plain-text output of each."""
    lesson_notebook = nbformat.read(COURSE.solution_paths[16], as_version=4)
    cells = [cell for cell in lesson_notebook.cells if cell.id in ("amazon-dag", "amazon-run")]
    sources = ["%load_ext daglab\nimport daglab", *(cell.source for cell in cells)]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    NotebookClient(notebook, timeout=200).execute(env=kernel_environment)
    return [get_plain_text([cell]) for cell in notebook.cells[1:]]


@pytest.mark.skipif(
    not (IS_PROVIDER_INSTALLED or IS_PROVIDER_REQUIRED),
    reason="the Amazon provider is not installed",
)
def test_object_storage_path_round_trip(outputs, client):
    _, run_output = outputs
    assert "1 run succeeded" in run_output
    assert "'conn_id': 'aws_default'" in run_output
    assert client.endpoints.aws_connection_fields["password"] not in run_output
    assert "In the folder: ['cups.csv']" in run_output
    assert "['cup,40', 'mug,25']" in run_output
    assert Bucket(client.endpoints).read("16/demo/cups.csv") == b"cup,40\r\nmug,25\r\n"


@pytest.mark.skipif(IS_PROVIDER_INSTALLED, reason="the Amazon provider is installed")
def test_run_is_skipped_without_provider(outputs):
    save_output, run_output = outputs
    assert "DAG export_cups" in save_output
    assert "\n" not in run_output
    assert "`./daglab install amazon`" in run_output
