"""Fails the DAG runs that the last shutdown interrupted, so that they block no pool or DAG."""

from airflow.jobs.job import Job
from airflow.models import DagRun, TaskInstance
from airflow.sdk import timezone
from sqlalchemy import select, update
from sqlalchemy.orm import Session

RESTART_NOTE = (
    "Airflow was restarted before this DAG run finished, so daglab marked the DAG run as failed. "
    "Trigger the DAG again."
)
_INTERRUPTED_TASK_STATES = (
    "scheduled",
    "queued",
    "running",
    "restarting",
    "deferred",
    "up_for_retry",
    "up_for_reschedule",
)
_AWAITING_INPUT = "awaiting_input"


def fail_interrupted_runs(session: Session) -> None:
    """Fail the unfinished DAG runs, task instances and jobs, and add a note to each failed run.

    A DAG run that is only waiting for human input has no process to lose, so it continues.
    """
    failed_values = {"state": "failed", "end_date": timezone.utcnow()}
    active_runs = session.scalars(select(DagRun).where(DagRun.state.in_(("queued", "running"))))
    for dag_run in active_runs.all():
        run_condition = (TaskInstance.dag_id == dag_run.dag_id) & (
            TaskInstance.run_id == dag_run.run_id
        )
        task_states = set(session.scalars(select(TaskInstance.state).where(run_condition)))
        if _AWAITING_INPUT in task_states and task_states.isdisjoint(_INTERRUPTED_TASK_STATES):
            continue
        dag_run.set_state("failed")
        dag_run.note = f"{dag_run.note}\n\n{RESTART_NOTE}" if dag_run.note else RESTART_NOTE
        awaiting_tasks_statement = update(TaskInstance).where(
            run_condition, TaskInstance.state == _AWAITING_INPUT
        )
        session.execute(awaiting_tasks_statement.values(failed_values))
    for statement in (
        update(TaskInstance).where(TaskInstance.state.in_(_INTERRUPTED_TASK_STATES)),
        update(Job).where(Job.state == "running"),
    ):
        session.execute(statement.values(failed_values))
