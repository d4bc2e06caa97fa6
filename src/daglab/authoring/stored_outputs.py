"""Executes a solution notebook to refresh the plain-text outputs that nbval compares."""

import os
import re
from configparser import RawConfigParser
from importlib.metadata import version
from pathlib import Path

import nbformat

from daglab.errors import DaglabError
from daglab.workspace import Workspace

SANITIZE_CONFIG_PATH = Path(__file__).with_name("sanitize.cfg")
CELL_TIMEOUT_SECONDS = 600


def build_kernel_environment(workspace: Workspace) -> dict[str, str]:
    """Return the environment of a kernel that uses `workspace` and displays no live progress."""
    return {
        **os.environ,
        "DAGLAB_WORKSPACE": str(workspace.root),
        "DAGLAB_COURSE": str(workspace.course.root),
        "DAGLAB_LIVE": "0",
    }


def record_outputs_version(notebook: nbformat.NotebookNode) -> None:
    """Record in the metadata of `notebook` that this version of daglab produced its outputs."""
    notebook.metadata["daglab"] = {"outputs_version": version("daglab")}


def has_current_outputs(notebook: nbformat.NotebookNode) -> bool:
    """Return True if `record_outputs_version` of this version of daglab marked `notebook`."""
    return notebook.metadata.get("daglab", {}).get("outputs_version") == version("daglab")


def refresh_outputs(
    path: Path, solution: nbformat.NotebookNode, workspace: Workspace
) -> nbformat.NotebookNode:
    """Execute `solution`, and return the notebook at `path` with the new outputs.

    `solution` contains the cells of `path`, and also the shipped cells if `path` extends a lesson.
    """
    from nbclient import NotebookClient
    from nbclient.exceptions import CellExecutionError

    workspace.delete_progress()
    client = NotebookClient(
        solution, timeout=CELL_TIMEOUT_SECONDS, record_timing=False, coalesce_streams=True
    )
    client.extra_arguments = ["--IPKernelApp.log_level=ERROR"]  # hides a warning about plain TCP
    try:
        client.execute(cwd=str(path.parent), env=build_kernel_environment(workspace))
    except CellExecutionError as error:
        raise DaglabError(f"{path.name}: {error}") from None
    executed_cells = {cell.id: cell for cell in solution.cells}
    notebook = nbformat.read(path, as_version=4)
    for cell in notebook.cells:
        if cell.cell_type != "code":
            continue
        executed_cell = executed_cells[cell.id]
        is_ignored = "nbval-ignore-output" in cell.metadata.get("tags", [])
        cell.outputs = [] if is_ignored else list(map(_to_stored_output, executed_cell.outputs))
        cell.execution_count = executed_cell.execution_count
    if len(workspace.course.roots) > 1:
        record_outputs_version(notebook)
    return notebook


def sanitize_output(text: str) -> str:
    """Replace the timestamps, durations and ids in `text` by the constants in sanitize.cfg."""
    config = RawConfigParser()
    config.read(SANITIZE_CONFIG_PATH)
    for section in config.sections():
        text = re.sub(config[section]["regex"], config[section]["replace"], text)
    return text


def _to_stored_output(output: nbformat.NotebookNode) -> nbformat.NotebookNode:
    """Reduce `output`, in place, to its sanitized plain text."""
    if "data" in output:
        output.data = {"text/plain": sanitize_output(output.data.get("text/plain", ""))}
    elif "text" in output:
        output.text = sanitize_output(output.text)
    return output
