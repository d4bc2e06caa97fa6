"""Operations on a DAG: backfill it, clear a task, replace a DAG run, respond to a waiting task.

Each operation adds the DAG runs that it starts to a `Cascade`, which the caller then follows.
"""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from http import HTTPStatus

from daglab.airflow_client.cascade import Cascade
from daglab.airflow_client.client import (
    ApiClientError,
    Client,
    Json,
    ServiceUnavailableError,
    build_path,
)
from daglab.airflow_client.dags import Dag
from daglab.airflow_client.dates import DateLike, get_dag_timezone, parse_datetime, parse_range_end
from daglab.airflow_client.runs import (
    ACTIVE_RUN_STATES,
    Run,
    get_region_query,
    list_active_run_keys,
    stop_runs,
)
from daglab.airflow_client.schedules import list_runs
from daglab.errors import DaglabError
from daglab.polling import poll

MAX_BACKFILL_RUNS = 1000
REPROCESS_BEHAVIORS = ("none", "failed", "completed")
_BACKFILL_RETRY_TIMEOUT_SECONDS = 30
_BACKFILL_COMPLETION_TIMEOUT_SECONDS = 40
_WAITING_STATES = ("awaiting_input", "deferred")


def find_run(client: Client, dag: Dag, selector: Run | DateLike | None) -> Run:
    """Return the run of `dag` that `selector` names: a `Run`, a run id or a logical date.

    With None, return the run that was created last.

    Raises:
        DaglabError: No run matches, or more than one.
    """
    if selector is None:
        matching_runs = list_runs(client, dag.id, 1, order_by="-id")
        if not matching_runs:
            raise DaglabError(
                f'`{dag.id}` has no DAG run yet. Call `daglab.run("{dag.id}")` to trigger one.'
            )
        return matching_runs[0]
    run_id_or_date = selector.id if isinstance(selector, Run) else str(selector)
    if run_id_or_date and (
        row := client.get_or_none(build_path("dags", dag.id, "dagRuns", run_id_or_date))
    ):
        return Run.from_row(client, row)
    matching_runs = (
        _list_runs_on_date(client, dag, run_id_or_date) if run_id_or_date[:1].isdigit() else []
    )
    if len(matching_runs) != 1:
        match_count_text = f"{len(matching_runs)} DAG runs" if matching_runs else "no DAG run"
        raise DaglabError(
            f"`{dag.id}` has {match_count_text} for {run_id_or_date!r}. "
            f'Call `daglab.runs("{dag.id}")` to list the run ids, and pass one as `run`.'
        )
    return matching_runs[0]


def _list_runs_on_date(client: Client, dag: Dag, logical_date: DateLike) -> list[Run]:
    """Return the runs of `dag` at `logical_date`, a day or a time in the DAG's time zone."""
    timezone = get_dag_timezone(client, dag.id)
    start, end = parse_datetime(logical_date, timezone), parse_range_end(logical_date, timezone)
    if runs := _list_runs_between(client, dag.id, start, end):
        return runs
    # `daglab.run(logical_date=...)` reads the same string in UTC, which can be another local day.
    utc_start = parse_datetime(logical_date, UTC)
    utc_runs = _list_runs_between(client, dag.id, utc_start, utc_start)
    return [run for run in utc_runs if run.type == "manual"]


def _list_runs_between(client: Client, dag_id: str, start: datetime, end: datetime) -> list[Run]:
    """Return the runs of `dag_id` whose logical date is from `start` to `end`, inclusive."""
    rows = client.get_all_pages(
        build_path("dags", dag_id, "dagRuns"),
        "dag_runs",
        logical_date_gte=start.isoformat(),
        logical_date_lte=end.isoformat(),
    )
    return [Run.from_row(client, row) for row in rows]


def replace_run(
    cascade: Cascade, dag_id: str, conf: Json, logical_date: datetime, partition_key: str | None
) -> None:
    """Trigger `dag_id`, and delete its existing run for `logical_date` to make that possible.

    If Airflow rejects `conf` or `partition_key`, the existing run is kept.
    """
    fields = {"logical_date": logical_date.isoformat(), "partition_key": partition_key}
    try:
        cascade.trigger(dag_id, conf, **fields)
    except ApiClientError as error:
        # Airflow validates the whole request before it detects the duplicate logical date.
        if error.status != HTTPStatus.CONFLICT:
            raise
        for run in _list_runs_between(cascade.client, dag_id, logical_date, logical_date):
            stop_runs(cascade.client, {run.key})
            cascade.client.delete(run.path)
        cascade.trigger(dag_id, conf, **fields)


def start_backfill(
    cascade: Cascade, dag: Dag, first: DateLike, last: DateLike, reprocess: str
) -> int:
    """Backfill `dag` from `first` to `last`, inclusive, in the DAG's time zone.

    `reprocess` is one of `REPROCESS_BEHAVIORS`. Return the number of logical dates that Airflow
    skipped because they already have a DAG run.
    """
    client = cascade.client
    body = _build_backfill_request(client, dag, first, last, reprocess)
    run_count = client.post("/backfills/dry_run", body)["total_entries"]
    if run_count > MAX_BACKFILL_RUNS:
        raise DaglabError(
            f"This backfill of `{dag.id}` has {run_count:,} DAG runs; the limit is "
            f"{MAX_BACKFILL_RUNS:,}. Use a shorter date range."
        )
    wait_for_backfills(client, dag.id)
    backfill_id = create_backfill(client, body)["id"]
    backfill_entries = client.get_all_pages(
        build_path("backfills", backfill_id, "dag_runs"), "backfill_dag_runs"
    )
    run_ids = {entry["dag_run_id"] for entry in backfill_entries if not entry["exception_reason"]}
    runs_path = build_path("dags", dag.id, "dagRuns")
    for row in client.get_all_pages(runs_path, "dag_runs", order_by="run_after"):
        if row["dag_run_id"] in run_ids:
            cascade.add_run(Run.from_row(client, row))
    return sum(1 for entry in backfill_entries if entry["exception_reason"])


def _build_backfill_request(
    client: Client, dag: Dag, first_date: DateLike, last_date: DateLike, reprocess: str
) -> Json:
    """Validate the arguments of `start_backfill`, and return the body of the API request."""
    if reprocess not in REPROCESS_BEHAVIORS:
        valid_behaviors = ", ".join(map(repr, REPROCESS_BEHAVIORS))
        raise DaglabError(f"`reprocess` must be one of {valid_behaviors}, but got {reprocess!r}.")
    if not dag.has_time_schedule:
        raise DaglabError(
            f"Cannot backfill `{dag.id}`, because it has no time schedule. "
            f'Call `daglab.run("{dag.id}", logical_date=...)` to run the DAG for one date.'
        )
    timezone = get_dag_timezone(client, dag.id)
    start, end = parse_datetime(first_date, timezone), parse_range_end(last_date, timezone)
    if start > end:
        raise DaglabError(
            f"`first` ({first_date}) is later than `last` ({last_date}). Swap the two dates."
        )
    if dag.is_partitioned:
        # A partitioned timetable ignores the UTC offset, and reads the time in its own zone.
        start = start.astimezone(timezone).replace(tzinfo=UTC)
        end = end.astimezone(timezone).replace(tzinfo=UTC)
    return {
        "dag_id": dag.id,
        "from_date": start.isoformat(),
        "to_date": end.isoformat(),
        "reprocess_behavior": reprocess,
    }


def create_backfill(client: Client, body: Json) -> Json:
    """Post the backfill request `body`, and return the new backfill.

    On SQLite, Airflow responds with status 503 after a concurrent write, so this retries.
    """
    for _ in poll(_BACKFILL_RETRY_TIMEOUT_SECONDS):
        with suppress(ServiceUnavailableError):
            return client.post("/backfills", body)
    return client.post("/backfills", body)


def wait_for_backfills(client: Client, dag_id: str) -> None:
    """Wait until Airflow marks the finished backfills of `dag_id` as completed.

    A DAG can have only one incomplete backfill. An unpatched scheduler checks it every 30 s.
    """
    for _ in poll(_BACKFILL_COMPLETION_TIMEOUT_SECONDS):
        backfills = client.get_all_pages("/backfills", "backfills", dag_id=dag_id)
        if all(row["completed_at"] for row in backfills) or list_active_run_keys(client, dag_id):
            return


def _require_task(dag: Dag, task_id: str) -> None:
    """Raise `DaglabError` unless `dag` has the task `task_id`."""
    if not isinstance(task_id, str) or task_id not in dag.tasks:
        task_ids = ", ".join(dag.tasks)
        raise DaglabError(
            f"The DAG `{dag.id}` has no task {task_id!r}. The DAG's tasks are: {task_ids}."
        )


def clear_task(cascade: Cascade, dag: Dag, task_id: str, run: Run, downstream: bool) -> None:
    """Clear `task_id` in `run`, and with `downstream` its downstream tasks, so they run again."""
    _require_task(dag, task_id)
    body = {
        "dag_run_id": run.id,
        "task_ids": [task_id],
        "include_downstream": bool(downstream),
        "dry_run": False,
        "only_failed": False,
    }
    clear_response = cascade.client.post(build_path("dags", dag.id, "clearTaskInstances"), body)
    if not clear_response["total_entries"]:
        raise DaglabError(
            f"The DAG run `{run.id}` has no task instance of `{task_id}` to clear. "
            f'Call `daglab.run("{dag.id}")` to run the current version of the DAG.'
        )
    run.invalidate_cache()
    cascade.add_run(run)


def respond_to_task(
    cascade: Cascade, dag: Dag, task_id: str, run: Run | None, options: Sequence[str], values: Json
) -> None:
    """Respond to the oldest open input request of `task_id`, in `run` or else in any DAG run.

    `options` are the chosen options, and `values` are the values for the request's params.
    """
    _require_task(dag, task_id)
    input_request, waiting_run = _find_input_request(cascade.client, dag, task_id, run)
    chosen_options = _validate_options(task_id, input_request, options)
    if unknown_names := sorted(values.keys() - input_request["params"].keys()):
        raise DaglabError(
            f"The task `{task_id}` has no input named {unknown_names[0]!r}. "
            f"The task's inputs are: {', '.join(input_request['params']) or 'none'}."
        )
    default_values = {name: param["value"] for name, param in input_request["params"].items()}
    task_row = input_request["task_instance"]
    details_path = build_path("taskInstances", task_id, task_row["map_index"], "hitlDetails")
    cascade.client.patch(
        waiting_run.path + details_path,
        {"chosen_options": chosen_options, "params_input": default_values | values},
        **get_region_query(task_row),
    )
    cascade.add_run(waiting_run)


def _find_input_request(
    client: Client, dag: Dag, task_id: str, run: Run | None
) -> tuple[Json, Run]:
    """Return the oldest request of `task_id` that can still receive a response, with its run."""
    path = build_path("dags", dag.id, "dagRuns", run.id if run else "~", "hitlDetails")
    requests = client.get_all_pages(path, "hitl_details", task_id=task_id, response_received=False)
    requesting_run = None
    for request in sorted(requests, key=lambda row: row["created_at"]):
        task_row = request["task_instance"]
        requesting_run = Run(client, dag.id, task_row["dag_run_id"])
        if task_row["state"] in _WAITING_STATES and requesting_run.state in ACTIVE_RUN_STATES:
            return request, requesting_run
    sentences = [f"The task `{dag.id}.{task_id}` is not waiting for input."]
    if requesting_run and requesting_run.state == "failed":
        sentences.append(f"The DAG run `{requesting_run.id}` failed before it got a response.")
        sentences.append(requesting_run.note)
    sentences.append(f'Call `daglab.run("{dag.id}")` to trigger a new DAG run.')
    raise DaglabError(" ".join(filter(None, sentences)))


def _validate_options(task_id: str, request: Json, options: Sequence[str]) -> list[str]:
    """Return the options to send for `request`. Empty `options` select its only option."""
    offered_options = request["options"]
    if not options and len(offered_options) == 1:
        return offered_options
    is_count_valid = len(options) == 1 or (len(options) > 1 and request["multiple"])
    if is_count_valid and all(option in offered_options for option in options):
        return list(options)
    quantity = "one or more" if request["multiple"] else "one"
    raise DaglabError(
        f"The task `{task_id}` accepts {quantity} of {', '.join(map(repr, offered_options))}, "
        f"but got {', '.join(map(repr, options)) or 'no option'}."
    )
