"""Lists the runs of a DAG, and waits for the runs that are due by its time schedule."""

from datetime import UTC, datetime

from daglab.airflow_client.client import Client, build_path, parse_timestamp
from daglab.airflow_client.runs import Run, list_active_run_keys
from daglab.polling import poll


def list_runs(client: Client, dag_id: str, limit: int, order_by: str = "run_after") -> list[Run]:
    """Return the first `limit` runs of `dag_id`, sorted by the API field `order_by`."""
    page = client.get(build_path("dags", dag_id, "dagRuns"), order_by=order_by, limit=limit)
    return [Run.from_row(client, row) for row in page["dag_runs"]]


def count_runs(client: Client, dag_id: str) -> int:
    """Return the number of runs that `dag_id` has."""
    return client.get(build_path("dags", dag_id, "dagRuns"), limit=1)["total_entries"]


def get_next_run_time(client: Client, dag_id: str) -> datetime | None:
    """Return when the next scheduled run is due; None if the DAG is paused or has no such run."""
    row = client.get(build_path("dags", dag_id))
    return None if row["is_paused"] else parse_timestamp(row["next_dagrun_run_after"])


def is_caught_up(client: Client, dag_id: str) -> bool:
    """Return True if `dag_id` is paused, or has no active run and no run that is due."""
    # The DAG is read before its runs, so that a run created between the requests is detected.
    row = client.get(build_path("dags", dag_id))
    if row["is_paused"]:
        return True
    next_run_time = parse_timestamp(row["next_dagrun_run_after"])
    if next_run_time is not None and next_run_time <= datetime.now(UTC):
        return False
    return not list_active_run_keys(client, dag_id)


def wait_for_due_runs(
    client: Client, dag_id: str, timeout: float, max_runs: int
) -> tuple[list[Run], bool]:
    """Wait until every due run of `dag_id` has finished.

    The wait also ends after `timeout` seconds, or when the DAG has more than `max_runs` runs.
    Return the oldest `max_runs` runs, and True if the DAG is caught up and has no other runs.
    """
    runs: list[Run] = []
    for _ in poll(timeout):
        is_complete = is_caught_up(client, dag_id)
        runs = list_runs(client, dag_id, max_runs + 1)
        if len(runs) > max_runs:
            break
        if is_complete:
            return runs, True
    return runs[:max_runs], False
