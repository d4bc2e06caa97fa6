"""A scheduler that holds the metadata write lock, reports each loop and can be woken.

During a check, it creates no DAG run of the answer that the check did not ask for.
"""

import select
import time
from collections.abc import Collection, Sequence
from copy import copy
from typing import Any, override

from airflow.jobs.job import Job, run_job
from airflow.jobs.scheduler_job_runner import SchedulerJobRunner
from airflow.models import DagModel
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from daglab.airflow_runtime.required.log_limit import LogSizeLimiter
from daglab.airflow_runtime.shared_state import SharedState

_LOOP_INTERVAL_SECONDS = 0.25


class LoopTimer:
    """Starts a scheduler loop after a fixed interval, or earlier if another component asks."""

    def __init__(self, state: SharedState) -> None:
        self._wakeup = state.scheduler_wakeup

    def wait_for_work(self) -> bool:
        """Block; return True if a loop is due, or False if only the executor has work to do."""
        select.select([self._wakeup], [], [], _LOOP_INTERVAL_SECONDS)
        return True

    def record_loop_end(self) -> None:
        """Do nothing. A subclass can adapt its interval here."""


class Scheduler(SchedulerJobRunner):
    """Airflow's scheduler. It releases the write lock only while it waits for work."""

    def __init__(self, state: SharedState, executor: Any, timer: LoopTimer) -> None:
        super().__init__(job=Job(), executors=[executor])
        self._state = state
        self._loop_started_at = 0.0  # monotonic clock; 0 if the last loop did not complete
        self._loop_timer = timer
        self._log_limiter = LogSizeLimiter(state.log_directory)

    @override
    def _do_scheduling(self, session: Session) -> int:
        """Report the previous loop, wait for work, and return the number of queued tasks."""
        running_ids = [str(key) for key in self.executors[0].running]
        self._log_limiter.enforce_limit(running_ids, session)
        self._state.last_loop_status.write(
            started_at=self._loop_started_at, running_task_instance_ids=running_ids
        )
        self._state.api_wakeup.notify()
        self._state.write_lock.release()
        is_loop_due = self._loop_timer.wait_for_work()
        self._state.write_lock.acquire()
        if not is_loop_due:
            return 0
        self._state.scheduler_wakeup.clear()
        self._loop_started_at = time.monotonic()
        try:
            return super()._do_scheduling(session)
        except SQLAlchemyError:
            # An API request that only inserts rows holds no lock, so it can duplicate a DAG run.
            self.log.exception("The scheduler loop raised a database error and will be retried")
            session.rollback()
            self._loop_started_at = 0.0
            return 0
        finally:
            self._loop_timer.record_loop_end()

    def _is_being_checked(self, dag_id: str) -> bool:
        return dag_id in self._state.check_status.read().get("dag_ids", ())

    @override
    def _create_dag_runs(self, dag_models: Collection[DagModel], session: Session) -> None:
        """Create the DAG runs that are due, except for the time schedules that a check suspends.

        A schedule that also requires asset events stays active, because the check emits those.
        """
        check_status = self._state.check_status.read()
        if check_status.get("are_schedules_suspended"):
            dag_models = [
                dag_model
                for dag_model in dag_models
                if dag_model.dag_id not in check_status["dag_ids"]
                or dag_model.timetable_asset_gated
            ]
        super()._create_dag_runs(dag_models, session)

    @override
    def _select_consumed_asset_events(self, dag: Any, **options: Any) -> Sequence[Any]:
        """Select the events of new DAG runs. During a check, select only the queued events.

        With `catchup=True`, Airflow would add all events of earlier checks, whose DAG runs were
        deleted, and the events that a check posts as history.
        """
        if dag.catchup and self._is_being_checked(dag.dag_id):
            dag = copy(dag)
            dag.catchup = False
        return super()._select_consumed_asset_events(dag, **options)

    @override
    def _queue_next_backlog_events(self, *, dag_id: str, session: Session) -> None:
        if not self._is_being_checked(dag_id):
            super()._queue_next_backlog_events(dag_id=dag_id, session=session)

    def run_as_job(self) -> None:
        """Run the scheduler job. This call blocks."""
        self._state.write_lock.acquire()  # each loop starts by releasing the lock
        run_job(job=self.job, execute_callable=self._execute)
