"""Four large jobs, on daglab and on a stock `airflow standalone`. Prints a Markdown table."""

import argparse
import os
import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial
from itertools import product

import daglab
from benchmarks.measurement import (
    capture_displays,
    format_median,
    format_ratio,
    measure_seconds,
    print_table,
)
from benchmarks.sizes import DAG_FILE_HEADER, DAG_TEMPLATES, SIZES
from daglab.airflow_client.client import Client
from daglab.airflow_client.dags import find_asset, set_paused
from daglab.airflow_client.events import post_event
from daglab.airflow_client.operations import create_backfill, wait_for_backfills
from daglab.notebook.commands.dag_runs import Result
from daglab.notebook.commands.magic import save_dag_cell
from daglab.polling import poll, wait_until
from daglab.stack.temporary_stack import run_temporary_stack
from daglab.workspace import Workspace
from support import COURSE
from support.stock import stock_stack
from support.stock_kernel import StockClient

COUNTS = SIZES["large"]
TIMEOUT_SECONDS = 1800


@dataclass(frozen=True)
class Job:
    """One workload. Both callables receive the index of the round."""

    title: str
    kind: str  # a key of DAG_TEMPLATES
    task_count: int  # the task instances that must succeed in each round
    run_command: Callable[[int], Result]
    send_request: Callable[[Client, int], object]

    @property
    def source(self) -> str:
        """The content of the DAG file."""
        return DAG_FILE_HEADER + DAG_TEMPLATES[self.kind].format(size="large", **COUNTS)


def build_single_run_job(title: str, kind: str) -> Job:
    """Return a job that triggers one DAG run of the DAG template `kind`."""
    return Job(
        title,
        kind,
        COUNTS[kind],
        lambda _: daglab.run(f"{kind}_large", timeout=TIMEOUT_SECONDS),
        lambda client, _: client.post(f"/dags/{kind}_large/dagRuns", {"logical_date": None}),
    )


def post_events(client: Client, _round_index: int) -> None:
    """Post the asset events that trigger the consumer DAG."""
    asset = find_asset(client, "fed_large")
    assert asset
    for _ in range(COUNTS["runs"]):
        post_event(client, asset.id, {})


def get_date_range(round_index: int) -> list[str]:
    """Return the first and last logical date of a range that no other round uses."""
    first_date = date(2001 + round_index, 1, 1)
    last_date = first_date + timedelta(days=COUNTS["days"] - 1)
    return [f"{first_date}T00:00:00Z", f"{last_date}T00:00:00Z"]


def request_backfill(client: Client, round_index: int) -> None:
    """Create the backfill of this round through the REST API."""
    first_date, last_date = get_date_range(round_index)
    create_backfill(
        client, {"dag_id": "daily_large", "from_date": first_date, "to_date": last_date}
    )


JOBS = [
    build_single_run_job("A DAG of 200 tasks", "tasks"),
    build_single_run_job("A task mapped 100 ways", "mapped"),
    Job(
        "200 events, each of which starts a run",
        "consumer",
        COUNTS["runs"],
        lambda _: daglab.emit("fed_large", *[{}] * COUNTS["runs"], timeout=TIMEOUT_SECONDS),
        post_events,
    ),
    Job(
        "A backfill of 30 days",
        "daily",
        COUNTS["days"],
        lambda round_index: daglab.backfill(
            "daily_large", *get_date_range(round_index), timeout=TIMEOUT_SECONDS
        ),
        request_backfill,
    ),
]


def wait_for_success(workspace: Workspace, job: Job, round_count: int) -> None:
    """Poll the metadata database until `round_count` rounds of `job` have succeeded."""
    query = """SELECT count(*) FROM task_instance task JOIN dag_run run USING (dag_id, run_id)
        WHERE dag_id = ? AND task.state = 'success' AND run.state = 'success'"""
    with closing(
        sqlite3.connect(workspace.state_directory / "airflow/airflow.db", timeout=30)
    ) as database:
        for _ in poll(TIMEOUT_SECONDS, initial_interval=0.2):
            (success_count,) = database.execute(query, [f"{job.kind}_large"]).fetchone()
            if success_count == job.task_count * round_count:
                return
    raise TimeoutError(f"The job {job.title!r} did not succeed within {TIMEOUT_SECONDS} seconds.")


def measure_daglab(round_count: int) -> dict[Job, list[float]]:
    """Return the seconds of each round of each job, including its display."""
    seconds_by_job: dict[Job, list[float]] = {job: [] for job in JOBS}
    with run_temporary_stack(COURSE) as workspace, capture_displays():
        os.environ["DAGLAB_WORKSPACE"] = str(workspace.root)
        for job in JOBS:
            save_dag_cell(f"{job.kind}.py", job.source)
        for round_index, job in product(range(round_count), JOBS):
            seconds_by_job[job].append(measure_seconds(partial(job.run_command, round_index)))
            wait_for_success(workspace, job, round_index + 1)
    return seconds_by_job


def measure_stock(round_count: int) -> dict[Job, list[float]]:
    """Return the seconds of each round of each job on stock Airflow, with no display."""
    seconds_by_job: dict[Job, list[float]] = {job: [] for job in JOBS}
    with stock_stack() as (workspace, _), StockClient(workspace.load_endpoints()) as client:
        os.environ["DAGLAB_WORKSPACE"] = str(workspace.root)
        for job in JOBS:
            (workspace.dags / f"{job.kind}.py").write_text(job.source)
            set_paused(client, client.parse_file(f"{job.kind}.py", force=True).dag_ids[0], False)
        for round_index, job in product(range(round_count), JOBS):
            wait_until(lambda: find_asset(client, "fed_large"), "the asset to be active", 120)
            wait_for_backfills(client, "daily_large")
            request_seconds = measure_seconds(partial(job.send_request, client, round_index))
            wait_seconds = measure_seconds(
                partial(wait_for_success, workspace, job, round_index + 1)
            )
            seconds_by_job[job].append(request_seconds + wait_seconds)
    return seconds_by_job


def main() -> None:
    """Print the median duration of each job on stock Airflow and on daglab, and their ratio."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    round_count = parser.parse_args().rounds
    daglab_seconds, stock_seconds = measure_daglab(round_count), measure_stock(round_count)
    rows = []
    for job in JOBS:
        cells = (
            format_median(stock_seconds[job], 1),
            format_median(daglab_seconds[job], 1),
            format_ratio(stock_seconds[job], daglab_seconds[job]),
        )
        rows.append([job.title, *cells])
    print_table(["Job", "Stock, s", "daglab, s", "Speedup"], rows)


if __name__ == "__main__":
    main()
