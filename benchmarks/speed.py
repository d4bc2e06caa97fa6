"""Compares daglab with stock `airflow standalone`. Prints a Markdown table."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

from benchmarks import chain
from benchmarks.measurement import (
    DAGLAB_COMMAND,
    capture_displays,
    format_median,
    format_ratio,
    measure_cpu_cores,
    measure_pss_mb,
    measure_seconds,
    print_table,
)
from daglab.stack import lifecycle, processes
from daglab.stack.services import AIRFLOW, MINIO
from daglab.workspace import Workspace
from support import COURSE, stock

Samples = dict[str, list[float]]
ROW_FORMATS = {  # sample key -> (title, decimal digits)
    "edit": ("Edit to result, s", 2),
    "first": ("The same, first after a start, s", 2),
    "start": ("Start to ready, s", 2),
    "memory": ("Memory of Airflow, MB", 0),
    "idle": ("Idle load, cores", 3),
}


def start_daglab(workspace: Workspace) -> None:
    """Run `daglab start`, which starts Airflow, MinIO and JupyterLab."""
    command = [*DAGLAB_COMMAND, "start", "--detach", "--no-browser"]
    subprocess.run(command, check=True, capture_output=True)


def measure_session(
    workspace: Workspace, is_stock: bool, edit_count: int, samples: Samples
) -> None:
    """Start a stack, make `edit_count` edits, stop it, and append each measurement to `samples`."""
    os.environ["DAGLAB_WORKSPACE"] = str(workspace.root)
    try:
        if is_stock:
            lifecycle.start_services(workspace, [MINIO])
        start_stack = stock.start_stock_airflow if is_stock else start_daglab
        samples["start"].append(measure_seconds(lambda: start_stack(workspace)))
        for edit_index in range(edit_count):
            edit_number = time.time_ns() % 1_000_000
            seconds = (
                chain.measure_stock_edit(workspace, edit_number)
                if is_stock
                else chain.measure_edit(edit_number)
            )
            samples["edit" if edit_index else "first"].append(seconds)
        if edit_count:
            samples["memory"].append(measure_pss_mb(processes.find_processes(workspace, "airflow")))
            time.sleep(2)  # exclude the cleanup after the last DAG run
            samples["idle"].append(
                measure_cpu_cores(
                    processes.find_processes(workspace, "airflow", "minio", "jupyter")
                )
            )
    finally:
        lifecycle.stop_services(workspace)


def run_all_solutions(workspace: Workspace) -> None:
    """Run every solution notebook, so that `workspace` has their DAG files and DAG runs."""
    command = [sys.executable, "-P", "-m", "daglab.authoring.nbval"]
    environment = {**os.environ, "DAGLAB_WORKSPACE": str(workspace.root)}
    try:
        lifecycle.start_services(workspace, [AIRFLOW, MINIO])
        notebooks = list(COURSE.solution_paths.values())
        subprocess.run([*command, *notebooks], env=environment, stdout=sys.stderr, check=True)
    finally:
        lifecycle.stop_services(workspace)


def compare_workspaces(*workspaces: Workspace) -> list[list[float]]:
    """Start all `workspaces`, and return the seconds of 24 interleaved edits on each."""
    with ExitStack() as exit_stack:
        for workspace in workspaces:
            exit_stack.callback(lifecycle.stop_services, workspace)
            lifecycle.start_services(workspace, [AIRFLOW, MINIO])
        return chain.measure_interleaved_edits(workspaces, 24)


def main() -> None:
    """Print two comparisons: stock Airflow with daglab, and an empty workspace with a used one."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--used", type=Path, help="a stopped workspace that has run every lesson")
    options = parser.parse_args()
    samples_by_workspace: dict[str, Samples] = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as directory, capture_displays():
        if options.used:
            shutil.copytree(options.used, Path(directory, "used"), symlinks=True)
        else:
            run_all_solutions(Workspace(Path(directory, "used")))
        for round_index in range(options.rounds + 1):  # round 0 is a warm-up
            for workspace_name in ("stock", "daglab", "used"):
                samples = samples_by_workspace[workspace_name] if round_index else defaultdict(list)
                edit_count = 4 if round_index and workspace_name != "used" else 0
                measure_session(
                    Workspace(Path(directory, workspace_name)),
                    workspace_name == "stock",
                    edit_count,
                    samples,
                )
        empty_seconds, used_seconds = compare_workspaces(
            Workspace(Path(directory, "daglab")), Workspace(Path(directory, "used"))
        )
    stock_samples, daglab_samples = samples_by_workspace["stock"], samples_by_workspace["daglab"]
    rows = []
    for key, (title, digits) in ROW_FORMATS.items():
        sample_lists = stock_samples[key], daglab_samples[key]
        rows.append(
            [
                title,
                *(format_median(values, digits) for values in sample_lists),
                format_ratio(*sample_lists),
            ]
        )
    print_table(["Measure", "Stock", "daglab", "Stock / daglab"], rows)
    print()
    comparisons = {
        "Edit to result, s": (empty_seconds, used_seconds),
        "Start to ready, s": (daglab_samples["start"], samples_by_workspace["used"]["start"]),
    }
    rows = [
        [
            title,
            format_median(empty_samples),
            format_median(used_samples),
            format_ratio(used_samples, empty_samples),
        ]
        for title, (empty_samples, used_samples) in comparisons.items()
    ]
    print_table(["Measure", "Empty", "After the whole course", "Ratio"], rows)


if __name__ == "__main__":
    main()
