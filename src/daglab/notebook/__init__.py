"""The notebook interface: the `%%dag` magic and the commands that `daglab.NAME` resolves to."""

from daglab.notebook.commands.admin import (
    connection,
    forget,
    pause,
    pool,
    remove,
    start,
    unpause,
    variable,
)
from daglab.notebook.commands.dag_runs import emit, follow, materialize, run, stop
from daglab.notebook.commands.database import sql
from daglab.notebook.commands.exercises import answer, check, hint, progress, solution
from daglab.notebook.commands.magic import load_ipython_extension
from daglab.notebook.commands.operations import backfill, clear, respond
from daglab.notebook.commands.pytest_runner import pytest
from daglab.notebook.commands.queries import (
    bucket,
    chart,
    events,
    files,
    lineage,
    runs,
    source,
    status,
)
from daglab.notebook.commands.runtimes import has, pod

__all__ = [
    "answer",
    "backfill",
    "bucket",
    "chart",
    "check",
    "clear",
    "connection",
    "emit",
    "events",
    "files",
    "follow",
    "forget",
    "has",
    "hint",
    "lineage",
    "load_ipython_extension",
    "materialize",
    "pause",
    "pod",
    "pool",
    "progress",
    "pytest",
    "remove",
    "respond",
    "run",
    "runs",
    "solution",
    "source",
    "sql",
    "start",
    "status",
    "stop",
    "unpause",
    "variable",
]
