"""Finds what an unfinished DAG run is waiting for."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import Enum

from daglab.airflow_client.client import build_path
from daglab.airflow_client.runs import FINISHED_TASK_STATES, Run, TaskRun
from daglab.formatting import format_utc_minute
from daglab.workspace import WORKER_SLOTS

_MAX_INSPECTED_TASKS = 10
_MAX_UNMET_DEPENDENCIES = 2


class BlockingKind(Enum):
    """What blocks a DAG run. Each value is a message template that follows the DAG or task id."""

    MISSING_DAG_FILE = "cannot run, because no file in dags/ defines this DAG now."
    PAUSED_DAG = "is paused, so the scheduler does not start its tasks."
    QUEUED_RUN = "has a queued DAG run that has not started (`max_active_runs` is {limit})."
    FUTURE_RUN = "has a DAG run that stays queued until {name} UTC."
    UNMET_DEPENDENCY = "cannot start. Airflow reports: {name}"
    NO_READY_TASK = "has no task instance that is ready to start."
    MISSING_POOL = "is waiting for the pool `{name}`, which does not exist."
    POOL_SLOT = "is waiting for a free slot in the pool `{name}` (slots: {limit})."
    WORKER_SLOT = "is waiting for a worker slot. Tasks of these DAGs use all slots: {dag_ids}."
    RETRY_DELAY = "failed, and is waiting for its `retry_delay` before the next try."
    SENSOR = "is a sensor whose condition is not true yet."
    TRIGGER = "is deferred, and its trigger has not fired."
    HUMAN_INPUT = "is waiting for human input: {name}"
    UNFINISHED_TASK = "is still in the state `{name}`."
    NEW_RUNS = "Asset events were still triggering new DAG runs after the timeout of {limit:g} s."


@dataclass(frozen=True)
class BlockingReason:
    """One reason why a DAG run has not finished. `str()` gives the message."""

    kind: BlockingKind
    dag_id: str = ""
    task_label: str = ""
    name: str = ""  # the pool name, time, state or question in the message
    limit: float = 0
    exceeds_timeout: bool = False  # The wait cannot end in the remaining time.
    blocking_dag_ids: tuple[str, ...] = ()  # DAGs whose tasks use the pool or worker slots

    def __str__(self) -> str:
        subject = ".".join(filter(None, (self.dag_id, self.task_label)))
        predicate = self.kind.value.format(
            name=self.name, limit=self.limit, dag_ids=", ".join(self.blocking_dag_ids)
        )
        return f"{subject} {predicate}".strip()


def find_blocking_reasons(run: Run, remaining_seconds: float) -> Iterable[BlockingReason]:
    """Return what `run` is waiting for, given the `remaining_seconds` until the caller's timeout.

    The result is lazy, because the reason for each task instance needs requests.
    """
    dag_id = run.dag_id
    dag_row = run.client.get_or_none(build_path("dags", dag_id))
    if not dag_row or dag_row["is_stale"]:
        return [BlockingReason(BlockingKind.MISSING_DAG_FILE, dag_id, exceeds_timeout=True)]
    if dag_row["is_paused"]:
        return [BlockingReason(BlockingKind.PAUSED_DAG, dag_id, exceeds_timeout=True)]
    if run.state == "queued":
        return [_explain_queued_run(run, dag_row["max_active_runs"], remaining_seconds)]
    pending_tasks = [
        task for task in run.tasks if task.state not in (*FINISHED_TASK_STATES, "none")
    ]
    if pending_tasks:
        inspected_tasks = pending_tasks[:_MAX_INSPECTED_TASKS]
        return (_explain_pending_task(task, remaining_seconds) for task in inspected_tasks)
    return _find_unmet_dependencies(run) or [BlockingReason(BlockingKind.NO_READY_TASK, dag_id)]


def _explain_queued_run(run: Run, max_active_runs: int, remaining_seconds: float) -> BlockingReason:
    """Return why the queued `run` has not started."""
    seconds_until_due = (run.run_after - datetime.now(UTC)).total_seconds()
    if seconds_until_due <= 0:
        return BlockingReason(BlockingKind.QUEUED_RUN, run.dag_id, limit=max_active_runs)
    return BlockingReason(
        BlockingKind.FUTURE_RUN,
        run.dag_id,
        name=format_utc_minute(run.run_after),
        exceeds_timeout=seconds_until_due > remaining_seconds,
    )


def _find_unmet_dependencies(run: Run) -> list[BlockingReason]:
    """Return the unmet dependencies, such as `depends_on_past`, of the first unscheduled task."""
    task = next((task for task in run.tasks if task.state == "none" and not task.is_repeated), None)
    if task is None:
        return []
    response = run.client.get_or_none(f"{task.path}/dependencies")
    reasons = [
        BlockingReason(BlockingKind.UNMET_DEPENDENCY, run.dag_id, task.label, row["reason"])
        for row in (response["dependencies"] if response else [])
        if row["name"] != "Task Instance State"
    ]
    return reasons[:_MAX_UNMET_DEPENDENCIES]


def _explain_pending_task(task: TaskRun, remaining_seconds: float) -> BlockingReason:
    """Return what the unfinished task instance `task` is waiting for."""
    dag_id_and_task_label = (task.run.dag_id, task.label)
    match task.state:
        case "scheduled" | "queued" if reason := _find_missing_slot(task):
            return reason
        case "up_for_retry":
            exceeds_timeout = _get_seconds_until_retry(task) > remaining_seconds
            return BlockingReason(
                BlockingKind.RETRY_DELAY, *dag_id_and_task_label, exceeds_timeout=exceeds_timeout
            )
        case "awaiting_input":
            return _explain_input_request(task, remaining_seconds)
        case "up_for_reschedule":
            return BlockingReason(BlockingKind.SENSOR, *dag_id_and_task_label)
        case "deferred":
            return BlockingReason(BlockingKind.TRIGGER, *dag_id_and_task_label)
        case _:
            return BlockingReason(BlockingKind.UNFINISHED_TASK, *dag_id_and_task_label, task.state)


def _find_missing_slot(task: TaskRun) -> BlockingReason | None:
    """Return a reason if `task` cannot get a pool slot or a worker slot."""
    client = task.run.client
    dag_id_and_task_label = (task.run.dag_id, task.label)
    pool = client.get_or_none(build_path("pools", task.pool))
    if not pool:
        return BlockingReason(
            BlockingKind.MISSING_POOL, *dag_id_and_task_label, task.pool, exceeds_timeout=True
        )
    # A negative slot count means that the pool is unlimited.
    if 0 <= pool["slots"] < task.pool_slots:
        return BlockingReason(
            BlockingKind.POOL_SLOT,
            *dag_id_and_task_label,
            task.pool,
            pool["slots"],
            exceeds_timeout=True,
        )
    running_rows = client.get_all_pages(
        "/dags/~/dagRuns/~/taskInstances", "task_instances", state="running"
    )
    if task.state == "scheduled" and 0 <= pool["open_slots"] < task.pool_slots:
        dag_ids = tuple(sorted({row["dag_id"] for row in running_rows if row["pool"] == task.pool}))
        return BlockingReason(
            BlockingKind.POOL_SLOT,
            *dag_id_and_task_label,
            task.pool,
            pool["slots"],
            blocking_dag_ids=dag_ids,
        )
    if len(running_rows) >= WORKER_SLOTS:
        dag_ids = tuple(sorted({row["dag_id"] for row in running_rows}))
        return BlockingReason(
            BlockingKind.WORKER_SLOT, *dag_id_and_task_label, blocking_dag_ids=dag_ids
        )
    return None


def _get_seconds_until_retry(task: TaskRun) -> float:
    """Return the seconds until the next try of `task`, or its `retry_delay` if none is set."""
    if task.retry_at:
        return (task.retry_at - datetime.now(UTC)).total_seconds()
    dag = task.run.dag
    return dag.tasks[task.id].retry_delay.total_seconds() if dag else 0


def _explain_input_request(task: TaskRun, remaining_seconds: float) -> BlockingReason:
    """Return the reason for `task`, which waits for human input, with its question and options."""
    path = task.path + build_path(task.map_index, "hitlDetails")
    input_request = task.run.client.get(path, **task.region_query)
    question = f"{input_request['subject']} ({' / '.join(input_request['options'])})"
    # When the task's response timeout expires, Airflow ends the wait without a response.
    exceeds_timeout = not 0 < _get_response_timeout_seconds(task) < remaining_seconds
    return BlockingReason(
        BlockingKind.HUMAN_INPUT,
        task.run.dag_id,
        task.label,
        question,
        exceeds_timeout=exceeds_timeout,
    )


def _get_response_timeout_seconds(task: TaskRun) -> float:
    """Return how long `task` waits for human input, or 0 if it has no timeout."""
    dag_id = task.run.dag_id
    dag_record = task.run.client.get_records({dag_id}, {}, include_schedules=False).dags.get(dag_id)
    parsed_task = dag_record.tasks.get(task.id) if dag_record else None
    return parsed_task.response_timeout_seconds if parsed_task else 0
