"""DAG runs and their task instances. Logs and XComs are fetched on first use."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

from daglab.airflow_client.client import (
    ApiClientError,
    Client,
    Json,
    RunKey,
    build_path,
    parse_timestamp,
)
from daglab.airflow_client.dags import Dag, find_dag, set_paused
from daglab.airflow_client.events import AssetEvent
from daglab.airflow_client.task_logs import TaskLog, parse_task_log, remove_task_context
from daglab.airflow_client.task_states import TASK_STATE_PHRASES
from daglab.errors import DaglabError
from daglab.formatting import natural_sort_key
from daglab.polling import poll

ACTIVE_RUN_STATES = ("queued", "running")
FINISHED_TASK_STATES = tuple(TASK_STATE_PHRASES)
MAX_NOTABLE_RUNS = 12
MAX_NOTABLE_TASKS = 20
_MIN_RUNS_TO_PREFETCH = 4  # per DAG; for fewer runs, separate requests are faster
_PROCESS_EXIT_TIMEOUT_SECONDS = 15
_DELETED_RUN_ROW = {"state": "deleted", "run_type": "deleted", "run_after": "1970-01-01T00:00Z"}


class TaskInstanceKey(NamedTuple):
    """Identifies a task instance in its DAG run. The region identifies an iteration of a loop."""

    task_id: str
    map_index: int
    region_id: str | None
    region_index: int | None

    @classmethod
    def from_row(cls, row: Json) -> TaskInstanceKey:
        """Create the key of a task instance `row` or an XCom `row` of the REST API."""
        return cls(row["task_id"], row["map_index"], row.get("region_id"), row.get("region_index"))


def get_region_query(row: Json) -> Json:
    """Return the query parameters that select the loop iteration of a task instance `row`."""
    if not row.get("region_id"):
        return {}
    return {"region_id": row["region_id"], "region_index": row["region_index"]}


class TaskRun:
    """A task instance: one task in the DAG run `run`, created from a `row` of the REST API."""

    def __init__(self, run: Run, row: Json) -> None:
        self.run = run
        self.details = row  # Lesson cells read this.
        self.uuid: str = row["id"]
        self.id: str = row["task_id"]
        self.map_index: int = row["map_index"]
        self.state: str = row["state"] or "none"
        is_awaiting_retry = self.state == "up_for_retry"
        # While a task instance waits for a retry, `try_number` already includes the next try.
        self.tries: int = row["try_number"] - 1 if is_awaiting_retry else row["try_number"]
        self.has_started = bool(row["hostname"]) or is_awaiting_retry  # A process was started.
        self.retry_at = parse_timestamp(row["retry_at"])
        self.start_date = parse_timestamp(row["start_date"])
        self.end_date = parse_timestamp(row["end_date"])
        self.pool: str = row["pool"]
        self.pool_slots: int = row["pool_slots"]
        self.rendered_fields: Json = row["rendered_fields"] or {}
        self.key = TaskInstanceKey.from_row(row)
        self.region_query = get_region_query(row)
        self._query = self.region_query or {"map_index": self.map_index}
        index = row["region_index"] if self.region_query else self.map_index
        self.is_repeated = index >= 0  # It is a mapped task instance or a loop iteration.
        self.label = f"{self.id}[{index}]" if self.is_repeated else self.id
        self.path = run.path + build_path("taskInstances", self.id)

    def __repr__(self) -> str:
        return f"<{self.label}: {self.state}>"

    @property
    def url(self) -> str:
        """The URL of this task instance in the Airflow UI."""
        mapped_path = build_path("mapped", self.map_index) if self.map_index >= 0 else ""
        return self.run.url + build_path("tasks", self.id) + mapped_path

    def xcom(self, key: str) -> Any:
        """Return the stored XCom `key`, or None. A non-JSON type is a dict with `__classname__`."""
        if key not in self.xcom_keys:
            return None
        path = self.path + build_path("xcomEntries", key)
        entry = self.run.client.get_or_none(path, **self._query)
        return entry["value"] if entry else None

    @property
    def xcom_keys(self) -> list[str]:
        """The sorted keys of the XComs that this task instance pushed."""
        return self.run.xcom_keys.get(self.key, [])

    @cached_property
    def value(self) -> Any:
        """The task's return value, or None."""
        return self.xcom("return_value")

    @cached_property
    def skip_decision(self) -> dict[str, list[str]]:
        """The task ids that a branch or short circuit chose, under "followed" or "skipped"."""
        return self.xcom("skipmixin_key") or {}

    @cached_property
    def log(self) -> TaskLog:
        """The log of the last try."""
        if not self.has_started:
            return TaskLog()
        path = self.path + build_path("logs", self.tries)
        log_response = self.run.client.get_or_none(path, full_content=True, **self._query)
        task_context = {
            "dag_id": self.run.dag_id,
            "run_id": self.run.id,
            "task_id": self.id,
            "map_index": self.map_index,
            "try_number": self.tries,
        }
        # A scheduled run that is deleted and created again appends to the old run's log file.
        queued_at = self.run.queued_at
        entries = [
            remove_task_context(entry, task_context)
            for entry in (log_response["content"] if log_response else [])
            if entry.get("timestamp") and datetime.fromisoformat(entry["timestamp"]) >= queued_at
        ]
        dag_file_name = self.run.dag.file.rpartition("/")[2] if self.run.dag else ""
        return parse_task_log(entries, dag_file_name)

    @property
    def events(self) -> list[AssetEvent]:
        """The asset events that this task instance emitted."""
        return [
            event
            for event in self.run.events
            if event.task_id == self.id and event.map_index == self.map_index
        ]


class Run:
    """A DAG run. Its data is fetched on first use, and cached until `invalidate_cache`.

    `dags` caches DAGs by id, so that the runs of one cascade fetch each DAG once.
    """

    def __init__(
        self, client: Client, dag_id: str, run_id: str, dags: dict[str, Dag | None] | None = None
    ) -> None:
        self.client = client
        self.dag_id = dag_id
        self.id = run_id
        self.key: RunKey = (dag_id, run_id)
        self.path = build_path("dags", dag_id, "dagRuns", run_id)
        self.url = client.build_ui_url("dags", dag_id, "runs", run_id)
        self.events: list[AssetEvent] = []  # emitted by its tasks; `Cascade` sets this
        self._dags = {} if dags is None else dags

    @classmethod
    def from_row(cls, client: Client, row: Json) -> Run:
        """Create a DAG run from a `row` of the REST API."""
        run = cls(client, row["dag_id"], row["dag_run_id"])
        run._row = row
        return run

    def __repr__(self) -> str:
        return f"<run of {self.dag_id}: {self.state}>"

    def invalidate_cache(self) -> None:
        """Discard the cached state, task instances and XCom keys."""
        for attribute_name in ("_row", "tasks", "xcom_keys"):
            self.__dict__.pop(attribute_name, None)

    @property
    def dag(self) -> Dag | None:
        """The DAG of this run, or None if no file defines it now."""
        if self.dag_id not in self._dags:
            self._dags[self.dag_id] = find_dag(self.client, self.dag_id)
        return self._dags[self.dag_id]

    @cached_property
    def _row(self) -> Json:
        return self.client.get_or_none(self.path) or _DELETED_RUN_ROW

    @property
    def state(self) -> str:
        """Airflow's state of the DAG run, or "deleted"."""
        return self._row["state"]

    @property
    def exists(self) -> bool:
        """False if the DAG run was deleted."""
        return self.state != "deleted"

    @property
    def type(self) -> str:
        """The run type, such as "manual", "scheduled" or "asset_triggered"."""
        return self._row["run_type"]

    @property
    def note(self) -> str:
        """The note that is attached to the DAG run, or an empty string."""
        return self._row.get("note") or ""

    @property
    def run_after(self) -> datetime:
        """The earliest time at which the DAG run can start."""
        return datetime.fromisoformat(self._row["run_after"])

    @property
    def queued_at(self) -> datetime:
        """The time at which the DAG run was queued, or `run_after` if that is not recorded."""
        return parse_timestamp(self._row.get("queued_at")) or self.run_after

    @property
    def logical_date(self) -> datetime | None:
        """The logical date, or None if the DAG run has none."""
        return parse_timestamp(self._row.get("logical_date"))

    @property
    def data_interval(self) -> tuple[datetime | None, datetime | None]:
        """The start and end of the data interval. Both are None if the DAG run has none."""
        start, end = self._row.get("data_interval_start"), self._row.get("data_interval_end")
        return parse_timestamp(start), parse_timestamp(end)

    @property
    def conf(self) -> Json:
        """The configuration that the DAG run was triggered with."""
        return self._row.get("conf") or {}

    @property
    def partition_key(self) -> str | None:
        """The partition key, or None if the DAG run has none."""
        return self._row.get("partition_key")

    @cached_property
    def triggering_events(self) -> list[AssetEvent]:
        """The asset events that triggered the DAG run, oldest first."""
        response = self.client.get_or_none(f"{self.path}/upstreamAssetEvents")
        rows = response["asset_events"] if response else []
        return [AssetEvent.from_row(row) for row in sorted(rows, key=lambda row: row["id"])]

    @cached_property
    def tasks(self) -> list[TaskRun]:
        """The task instances, with upstream tasks first."""
        path = f"{self.path}/taskInstances"
        return self._build_tasks(self.client.get_all_pages(path, "task_instances", order_by="id"))

    def _build_tasks(self, rows: list[Json]) -> list[TaskRun]:
        """Create task instances from `rows` of the REST API, in topological order."""
        task_ids = self.dag.tasks if self.dag else ()
        index_by_task_id = {task_id: index for index, task_id in enumerate(task_ids)}
        return sorted(
            (TaskRun(self, row) for row in rows),
            key=lambda task: (
                index_by_task_id.get(task.id, -1),
                task.id,
                natural_sort_key(task.label),
            ),
        )

    @cached_property
    def xcom_keys(self) -> dict[TaskInstanceKey, list[str]]:
        """The sorted XCom keys of each task instance that pushed an XCom."""
        keys_by_task = defaultdict(list)
        path = f"{self.path}/taskInstances/~/xcomEntries"
        for row in self.client.get_all_pages(path, "xcom_entries"):
            keys_by_task[TaskInstanceKey.from_row(row)].append(row["key"])
        return {task_key: sorted(keys) for task_key, keys in keys_by_task.items()}

    @property
    def states(self) -> dict[str, str]:
        """The state of each task instance, by its label."""
        return {task.label: task.state for task in self.tasks}

    def task(self, label: str) -> TaskRun:
        """Return the task instance with `label`: a task id, or "task_id[index]" if it repeats."""
        for task in self.tasks:
            if task.label == label:
                return task
        raise DaglabError(
            f"The DAG run of `{self.dag_id}` has no task instance {label!r}. "
            f"The available task instances are: {', '.join(self.states) or 'none'}."
        )


def _group_runs_to_prefetch(runs: Sequence[Run], attribute: str) -> dict[str, list[Run]]:
    """Group by DAG id the `runs` that have not cached `attribute`, and omit small groups."""
    runs_by_dag = defaultdict(list)
    for run in runs:
        if attribute not in vars(run):
            runs_by_dag[run.dag_id].append(run)
    return {
        dag_id: dag_runs
        for dag_id, dag_runs in runs_by_dag.items()
        if len(dag_runs) >= _MIN_RUNS_TO_PREFETCH
    }


def prefetch_run_states(runs: Sequence[Run], since: datetime) -> None:
    """Cache the state of the `runs` that were updated after `since`, in one request per DAG."""
    for dag_id, dag_runs in _group_runs_to_prefetch(runs, "_row").items():
        rows = dag_runs[0].client.get_all_pages(
            build_path("dags", dag_id, "dagRuns"), "dag_runs", updated_at_gte=since.isoformat()
        )
        rows_by_run_id = {row["dag_run_id"]: row for row in rows}
        for run in dag_runs:
            if run.id in rows_by_run_id:
                run._row = rows_by_run_id[run.id]


def prefetch_task_instances(runs: Sequence[Run]) -> None:
    """Cache the task instances of `runs`, in one request per DAG."""
    existing_runs = [run for run in runs if run.exists]
    for dag_id, dag_runs in _group_runs_to_prefetch(existing_runs, "tasks").items():
        rows = dag_runs[0].client.get_all_pages(
            build_path("dags", dag_id, "dagRuns", "~", "taskInstances"),
            "task_instances",
            order_by="id",
            run_after_gte=min(run.run_after for run in dag_runs).isoformat(),
            run_after_lte=max(run.run_after for run in dag_runs).isoformat(),
        )
        rows_by_run_id = defaultdict(list)
        for row in rows:
            rows_by_run_id[row["dag_run_id"]].append(row)
        for run in dag_runs:
            run.tasks = run._build_tasks(rows_by_run_id[run.id])


def select_notable_tasks(tasks: Sequence[TaskRun]) -> list[TaskRun]:
    """Return up to `MAX_NOTABLE_TASKS` of `tasks` in their order, preferring the failed ones."""
    selected_tasks = set(sorted(tasks, key=lambda task: task.state != "failed")[:MAX_NOTABLE_TASKS])
    return [task for task in tasks if task in selected_tasks]


def select_notable_runs(runs: Sequence[Run]) -> list[Run]:
    """Return up to `MAX_NOTABLE_RUNS` of `runs` in their order, preferring unsuccessful ones."""
    selected_runs = set(sorted(runs, key=lambda run: run.state == "success")[:MAX_NOTABLE_RUNS])
    return [run for run in runs if run in selected_runs]


def list_active_run_keys(client: Client, dag_id: str = "~") -> set[RunKey]:
    """Return the queued and running runs of `dag_id`. The default, "~", means all DAGs."""
    path = build_path("dags", dag_id, "dagRuns")
    rows = client.get_all_pages(path, "dag_runs", state=ACTIVE_RUN_STATES)
    return {(row["dag_id"], row["dag_run_id"]) for row in rows}


def stop_runs(client: Client, run_keys: set[RunKey]) -> bool:
    """Mark the active `run_keys` as failed. Return True once their task processes have exited.

    Return False if a process is still running after `_PROCESS_EXIT_TIMEOUT_SECONDS`.
    """
    # The DAG is needed only to sort the task instances, so it is not fetched.
    runs = [Run(client, dag_id, run_id, {dag_id: None}) for dag_id, run_id in run_keys]
    for run in runs:
        if run.state in ACTIVE_RUN_STATES:
            client.patch(run.path, {"state": "failed"})
    task_uuids = {task.uuid for run in runs for task in run.tasks}
    if not task_uuids:
        return True
    for _ in poll(_PROCESS_EXIT_TIMEOUT_SECONDS, initial_interval=0.1):
        if task_uuids.isdisjoint(client.wait_for_scheduler_loop()):
            return True
    return False


def delete_dag(client: Client, dag_id: str) -> None:
    """Delete a DAG with its runs, XComs and queued events. Parsing its file adds it again."""
    path = build_path("dags", dag_id)
    try:
        client.delete(path)
    except ApiClientError:  # Airflow rejects the request while a task instance is running.
        set_paused(client, dag_id, True)
        stop_runs(client, list_active_run_keys(client, dag_id))
        client.delete(path)
