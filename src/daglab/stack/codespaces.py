"""Adapts the course to GitHub Codespaces. The dev container runs this module in a terminal.

GitHub stops a codespace after an idle timeout, which terminal output resets and work in a forwarded
JupyterLab does not. It deletes a stopped codespace after a retention period, so only pushed files
are permanent.
"""

import os
import time
from contextlib import suppress
from datetime import datetime

import httpx

from daglab.errors import StackError
from daglab.file_io import write_atomic
from daglab.stack.services import request_jupyter_api
from daglab.workspace import Workspace

POLL_INTERVAL_SECONDS = 60  # the shortest idle timeout that GitHub allows is 5 minutes

# These patterns take precedence over the .gitignore of the clone, which ignores both directories.
_WORK_GITIGNORE = "!/.gitignore\n!/*.ipynb\n!/.daglab/\n*.lock\n"
_DAGS_GITIGNORE = "!/*\n.env\n__pycache__/\n.ipynb_checkpoints/\n"


def unignore_learner_files(workspace: Workspace) -> None:
    """Make git list the notebooks, progress and DAG files of `workspace`, so they can be pushed."""
    for directory, patterns in (
        (workspace.work, _WORK_GITIGNORE),
        (workspace.dags, _DAGS_GITIGNORE),
    ):
        if not (directory / ".gitignore").exists():
            write_atomic(directory / ".gitignore", patterns)


def get_last_activity_time(workspace: Workspace) -> float:
    """Return the Unix time of the latest kernel message or notebook save, or 0 if there is none.

    The `last_activity` of Jupyter's /api/status is not used: it reflects every API request, even
    those that an unattended browser tab sends.
    """
    timestamps = [0.0]
    for notebook_path in workspace.work.glob("*.ipynb"):
        with suppress(FileNotFoundError):
            timestamps.append(notebook_path.stat().st_mtime)
    with suppress(StackError, httpx.HTTPError):  # JupyterLab is not running
        for kernel in request_jupyter_api(workspace.load_endpoints(), "kernels").json():
            timestamps.append(datetime.fromisoformat(kernel["last_activity"]).timestamp())
    return max(timestamps)


def report_activity(workspace: Workspace, last_reported_time: float) -> float:
    """Print a line if there was activity after `last_reported_time`. Return the new Unix time."""
    activity_time = get_last_activity_time(workspace)
    if activity_time <= last_reported_time:
        return last_reported_time
    local_activity_time = datetime.fromtimestamp(activity_time).astimezone()
    print(f"Last activity in JupyterLab: {local_activity_time:%H:%M:%S %Z}", flush=True)
    return activity_time


def main() -> None:
    """In a codespace, report activity until interrupted. Elsewhere, return immediately."""
    if "CODESPACES" not in os.environ:
        return
    workspace = Workspace.find()
    unignore_learner_files(workspace)
    print(
        "Keep this terminal and the editor's tab open. The output here prevents GitHub from "
        "stopping the codespace while you work in JupyterLab.\n"
        "GitHub deletes a codespace that is unused for 30 days, or sooner if the retention "
        "period is shorter. To keep your work, commit and push work/ and dags/ in the Source "
        "Control view.",
        flush=True,
    )
    last_reported_time = 0.0
    while True:
        last_reported_time = report_activity(workspace, last_reported_time)
        time.sleep(POLL_INTERVAL_SECONDS)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main()
