"""Runs a scheduler loop immediately if there may be work, and otherwise with a backoff."""

import select
import time
from typing import Any

from daglab.airflow_runtime.optimizations.sqlite import CURRENT_TIME_SQL
from daglab.airflow_runtime.required.scheduler import LoopTimer
from daglab.airflow_runtime.shared_state import SharedState

# The range of the delay between two loops when nothing wakes the scheduler.
MIN_DELAY_SECONDS = 0.125
MAX_DELAY_SECONDS = 1.0
# The delay after a loop that filled all worker slots. It ends early when half of them are free.
SATURATED_DELAY_SECONDS = 0.6
_PROGRESS_POLLS_PER_DELAY = 40

# The result changes with each state transition that can make more work schedulable. The
# transitions from scheduled to queued to running cannot.
_PROGRESS_QUERY = """
SELECT CASE WHEN task.state NOT IN ('scheduled', 'queued', 'running') THEN task.state END,
    run.state, count(*), total(run.id)
FROM dag_run run LEFT JOIN task_instance task USING (dag_id, run_id)
WHERE run.state = 'queued' OR run.state = 'running' GROUP BY 1, 2"""
# The inputs of DAG run creation: due schedules, queued asset events, and the runs that block them.
_RUN_DEMAND_QUERY = f"""
SELECT dag_id, next_dagrun_create_after || exceeds_max_non_backfill FROM dag
WHERE next_dagrun_create_after <= {CURRENT_TIME_SQL}
UNION ALL SELECT count(*), max(created_at) FROM asset_dag_run_queue
UNION ALL SELECT count(*), max(id) FROM partitioned_asset_key_log
UNION ALL SELECT count(*), total(id) FROM dag_run WHERE (state = 'queued' OR state = 'running')
    AND dag_id IN (SELECT target_dag_id FROM asset_dag_run_queue)"""


class SchedulerBackoff(LoopTimer):
    """Decides when the scheduler that uses `executor` runs its next loop."""

    def __init__(self, state: SharedState, executor: Any) -> None:
        super().__init__(state)
        self._executor = executor
        self._database = state.connect_to_database()
        self._half_slot_count = executor.slots_available / 2
        self._delay_seconds = MIN_DELAY_SECONDS
        self._next_loop_time = 0.0
        self._was_saturated = False
        self._saturated_until = 0.0
        self._last_progress: list[Any] = []
        self._last_run_demand: list[Any] = []
        self._run_demand_expiry = 0.0

    def wait_for_work(self) -> bool:
        """Block; return True if a loop is due, or False if only the executor has work to do."""
        result_pipe = self._executor.result_queue._reader
        saturated_seconds = self._saturated_until - time.monotonic()
        if saturated_seconds > 0 and self._executor.slots_available < self._half_slot_count:
            # One loop for each freed slot would take CPU time from the running tasks.
            select.select([result_pipe], [], [], saturated_seconds)
            return False
        timeout = 0.0
        while True:
            readable_pipes, _, _ = select.select([self._wakeup, result_pipe], [], [], timeout)
            is_notified = self._wakeup in readable_pipes
            progress_rows = self._database.execute(_PROGRESS_QUERY).fetchall()
            has_free_slot = self._executor.slots_available > 0
            can_progress = has_free_slot and (
                self._was_saturated or progress_rows != self._last_progress
            )
            if not has_free_slot:
                self._was_saturated = True
            if is_notified or can_progress:
                self._delay_seconds = MIN_DELAY_SECONDS
                break
            timeout = self._next_loop_time - time.monotonic()
            if timeout <= 0:
                break
            if readable_pipes:
                return False
            if progress_rows:  # a DAG run is active, so poll for its state changes
                timeout = min(timeout, self._delay_seconds / _PROGRESS_POLLS_PER_DELAY)
        self._last_progress = progress_rows
        if is_notified or not can_progress:
            self._run_demand_expiry = 0.0
        return True

    def should_create_runs(self) -> bool:
        """Return False if only a state change caused this loop, and no new DAG run can be due."""
        run_demand = self._database.execute(_RUN_DEMAND_QUERY).fetchall()
        if run_demand == self._last_run_demand and time.monotonic() < self._run_demand_expiry:
            return False
        self._last_run_demand = run_demand
        self._run_demand_expiry = time.monotonic() + MAX_DELAY_SECONDS
        return True

    def record_loop_end(self) -> None:
        """Double the delay up to MAX_DELAY_SECONDS, and record whether all slots are in use."""
        now = time.monotonic()
        self._delay_seconds = min(MAX_DELAY_SECONDS, self._delay_seconds * 2)
        self._next_loop_time = now + self._delay_seconds
        self._was_saturated = self._executor.slots_available <= 0
        self._saturated_until = now + SATURATED_DELAY_SECONDS if self._was_saturated else now
