"""Compares spawned processes (macOS) with forked ones (Linux), and with spawning stock Airflow.

Prints a Markdown table.
"""

import argparse
import os
import time
from collections import defaultdict
from functools import partial

from benchmarks import chain
from benchmarks.measurement import (
    capture_displays,
    format_median,
    format_ratio,
    measure_pss_mb,
    measure_seconds,
    print_table,
)
from daglab.airflow_client.client import Client
from daglab.checking.check_runner import run_checks
from daglab.stack import processes
from daglab.stack.temporary_stack import run_temporary_stack
from support import COURSE
from support.stock import stock_stack

IDLE_SECONDS = 15  # between edits, as when a learner types
EXERCISE_IDS = ("0.1", "2.1", "6.1", "8.2", "10.1")
ROW_TITLES = {
    "edit": f"Edit to result, {IDLE_SECONDS} s between edits, s",
    "back_to_back": "The same, back to back, s",
    "check": f"A check, {IDLE_SECONDS} s after the last, s",
    "memory": "Memory of Airflow, at rest, MB",
}


def measure_daglab(no_fork: bool, edit_count: int) -> dict[str, list[float]]:
    """Return the samples of each row of the table, from `edit_count` edits."""
    os.environ["DAGLAB_NO_FORK"] = str(int(no_fork))
    samples = defaultdict(list)

    def idle_and_sample_memory() -> None:
        time.sleep(IDLE_SECONDS if no_fork else 1)  # with fork, no process is prewarmed
        samples["memory"].append(measure_pss_mb(processes.find_processes(workspace, "airflow")))

    with (
        run_temporary_stack(COURSE) as workspace,
        capture_displays(),
        Client(workspace.load_endpoints()) as client,
    ):
        os.environ["DAGLAB_WORKSPACE"] = str(workspace.root)
        chain.measure_edit(0)
        for edit_number in range(1, edit_count + 1):
            idle_and_sample_memory()
            samples["edit"].append(chain.measure_edit(edit_number))
        samples["back_to_back"] = [chain.measure_edit(-edit_number) for edit_number in (1, 2)]
        for exercise in map(COURSE.get_exercise, EXERCISE_IDS):
            idle_and_sample_memory()
            seconds = measure_seconds(
                partial(run_checks, exercise, exercise.solution, workspace, client, seed=1)
            )
            samples["check"].append(seconds)
    return samples


def measure_stock(edit_count: int) -> dict[str, list[float]]:
    """Return the samples of stock Airflow. It prewarms nothing, so it needs no idle time."""
    os.environ["DAGLAB_NO_FORK"] = "1"
    with stock_stack() as (workspace, _):
        os.environ["DAGLAB_WORKSPACE"] = str(workspace.root)
        seconds = [
            chain.measure_stock_edit(workspace, edit_number)
            for edit_number in range(edit_count + 1)
        ]
        return {
            "edit": seconds[1:],
            "memory": [measure_pss_mb(processes.find_processes(workspace, "airflow"))],
        }


def main() -> None:
    """Print the measurements of daglab with and without fork, and of stock Airflow without fork."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edits", type=int, default=5)
    edit_count = parser.parse_args().edits
    fork_samples = measure_daglab(no_fork=False, edit_count=edit_count)
    spawn_samples = measure_daglab(no_fork=True, edit_count=edit_count)
    stock_samples_by_key = measure_stock(edit_count)
    rows = []
    for key, title in ROW_TITLES.items():
        digits = 0 if key == "memory" else 2
        cells = [format_median(samples[key], digits) for samples in (fork_samples, spawn_samples)]
        cells.append(format_ratio(spawn_samples[key], fork_samples[key]))
        stock_samples = stock_samples_by_key.get(key)
        if stock_samples:
            cells.append(format_median(stock_samples, digits))
            cells.append(format_ratio(stock_samples, spawn_samples[key]))
        else:
            cells += ["", ""]
        rows.append([title, *cells])
    print_table(["Measure", "With fork", "Without", "Ratio", "Stock without fork", "Ratio"], rows)


if __name__ == "__main__":
    main()
