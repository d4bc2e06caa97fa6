"""Times each notebook command and CLI command on small and large inputs.

The output of the commands goes to stderr.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import daglab
from benchmarks.measurement import (
    DAGLAB_COMMAND,
    capture_displays,
    measure_seconds,
    print_table,
)
from daglab.notebook.commands.magic import save_dag_cell
from daglab.stack.temporary_stack import run_temporary_stack
from support import COURSE

DAG_FILE_HEADER = """from datetime import datetime

from airflow.sdk import DAG, Asset, task

DATES = {"start_date": datetime(2000, 1, 1), "end_date": datetime(2020, 1, 1)}

@task
def step(n):
    return n

@task
def print_lines(lines):
    for n in range(lines):
        print(n, "x" * 60)

"""
# Each DAG has its own file, because every task parses the whole of its file again.
DAG_TEMPLATES = {
    "tasks": 'with DAG("tasks_{size}"):\n    for n in range({tasks}):\n        step(n)',
    "mapped": 'with DAG("mapped_{size}"):\n    step.expand(n=list(range({mapped})))',
    "log": 'with DAG("log_{size}"):\n    print_lines.override(outlets=[Asset("{size}")])({lines})',
    "consumer": 'with DAG("consumer_{size}", schedule=Asset("fed_{size}")):\n    step(0)',
    "daily": 'with DAG("daily_{size}", schedule="@daily", **DATES):\n    step(0)',
}
SIZES = {
    "small": {
        "tasks": 2,
        "mapped": 2,
        "lines": 2,
        "events": 2,
        "runs": 2,
        "objects": 2,
        "days": 2,
        "rows": 2,
    },
    "large": {
        "tasks": 200,
        "mapped": 100,
        "lines": 80_000,
        "events": 1000,
        "runs": 200,
        "objects": 10_000,
        "days": 30,
        "rows": 100_000,
    },
}
Actions = dict[str, Callable[[], object]]


def build_sized_actions(size: str, counts: dict[str, int]) -> Actions:
    """Create inputs of the sizes in `counts`, and return the actions on them by title."""

    def save_dag(kind: str) -> None:
        save_dag_cell(
            f"{kind}_{size}.py", DAG_FILE_HEADER + DAG_TEMPLATES[kind].format(size=size, **counts)
        )

    def assert_command_succeeds(function: Callable, *arguments: object) -> None:
        assert function(*arguments, timeout=600).ok

    bucket = daglab.bucket()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda index: bucket.write(f"{size}/{index}", "x"), range(counts["objects"])))
    for kind in ("mapped", "log", "consumer", "daily"):
        save_dag(kind)
    daglab.sql("SELECT 1")  # the first query starts the server
    run_dag = partial(assert_command_succeeds, daglab.run)
    emit_events = partial(assert_command_succeeds, daglab.emit)
    return {
        "`%%dag`, 2 or 200 tasks": lambda: save_dag("tasks"),
        "`run`, 2 or 200 tasks": lambda: run_dag(f"tasks_{size}"),
        "`follow`, that run": lambda: assert_command_succeeds(daglab.follow, f"tasks_{size}"),
        "`clear`, one task of it": lambda: assert_command_succeeds(
            daglab.clear, f"tasks_{size}", "step"
        ),
        "`lineage`, that DAG": lambda: daglab.lineage(f"tasks_{size}"),
        "`run`, mapped 2 or 100 ways": lambda: run_dag(f"mapped_{size}"),
        "`materialize`, 2 lines or 5 MB printed": lambda: assert_command_succeeds(
            daglab.materialize, size
        ),
        "`emit`, 2 or 1,000 events": lambda: emit_events(size, *[{}] * counts["events"]),
        "`events`, those": lambda: daglab.events(size),
        "`emit`, starting 2 or 200 runs": lambda: emit_events(
            f"fed_{size}", *[{}] * counts["runs"]
        ),
        "`runs`, those": lambda: daglab.runs(f"consumer_{size}"),
        "`forget`, those": lambda: daglab.forget(f"consumer_{size}"),
        "`remove`, that DAG": lambda: daglab.remove(f"consumer_{size}.py"),
        "`backfill`, 2 or 30 days": lambda: assert_command_succeeds(
            daglab.backfill, f"daily_{size}", "2001-01-01", f"2001-01-{counts['days']:02}"
        ),
        "`sql`, 2 or 100,000 rows": lambda: daglab.sql(
            f"SELECT n, n * 2 FROM generate_series(1, {counts['rows']}) n"
        ),
        "`files`, 2 or 10,000 objects": lambda: daglab.files(f"{size}/"),
        "`bucket().clear`, those": lambda: bucket.clear(f"{size}/"),
    }


def build_unsized_actions() -> Actions:
    """Return the notebook commands whose time does not depend on an input size."""
    save_dag_cell("test_nothing.py", "def test_nothing():\n    assert 1 + 1 == 2")
    arguments_by_command = {
        "hint": ["6.1"],
        "solution": ["6.1"],
        "answer": ["6.q1", "a"],
        "progress": [],
        "status": [],
        "unpause": ["welcome"],
        "pause": ["welcome"],
        "stop": ["welcome"],
        "variable": ["key", 1],
        "connection": ["shop", "http://localhost"],
        "pool": ["name", 1],
        "source": ["dags/lake.py"],
        "chart": ["Bars", dict.fromkeys(range(50), 1)],
        "has": ["spark"],
        "pytest": ["test_nothing.py"],
    }
    return {
        f"`{command_name}`": partial(getattr(daglab, command_name), *arguments)
        for command_name, arguments in arguments_by_command.items()
    }


def build_cli_actions(directory: str) -> Actions:
    """Return CLI commands that run in `directory`, by title."""

    def run_command(command_line: str) -> None:
        arguments = [*DAGLAB_COMMAND, *command_line.split()]
        subprocess.run(arguments, cwd=directory, check=True, capture_output=True)

    command_lines = (
        "init DIR",
        "new OWN",
        "handout",
        "airflow dags list",
        "status",
        "reset 6",
        "reset",
        "stop",
    )
    return {
        f"`daglab {command_line}`": partial(run_command, command_line)
        for command_line in command_lines
    }


def measure_actions(actions: Actions) -> dict[str, float]:
    """Call each of `actions` once, and return its seconds by title."""
    return {title: measure_seconds(action) for title, action in actions.items()}


def main() -> None:
    """Run each action once on a temporary stack, and print its duration by input size."""
    with (
        run_temporary_stack(COURSE) as workspace,
        tempfile.TemporaryDirectory() as directory,
        capture_displays() as output,
    ):
        os.environ["DAGLAB_WORKSPACE"] = str(workspace.root)
        small_seconds = measure_actions(build_sized_actions("small", SIZES["small"]))
        large_seconds = measure_actions(build_sized_actions("large", SIZES["large"]))
        unsized_seconds = measure_actions(build_unsized_actions() | build_cli_actions(directory))
    print(output.getvalue(), file=sys.stderr)
    rows = [
        [title, f"{small_seconds[title]:.2f}", f"{large_seconds[title]:.2f}"]
        for title in small_seconds
    ]
    rows += [[title, f"{seconds:.2f}", ""] for title, seconds in unsized_seconds.items()]
    print_table(["Action", "Small, s", "Large, s"], rows)


if __name__ == "__main__":
    main()
