"""Skips steps of the scheduler and the DAG processor that have no rows to process.

Airflow spends milliseconds to build the query of each step in each loop, even if it is empty.
"""

from typing import Any, override

from airflow.models import DagRun, Pool

from daglab.airflow_runtime.optimizations.sqlite import CURRENT_TIME_SQL, fetch_column
from daglab.airflow_runtime.required.dag_processor import DagProcessor


def _has_rows(from_clause: str) -> bool:
    """Return True if `SELECT 1 <from_clause>` returns a row."""
    return bool(fetch_column(f"SELECT 1 {from_clause} LIMIT 1"))


def has_pending_run_triggers() -> bool:
    """Return True if an asset event is queued, a schedule is due, or a partition is pending."""
    return (
        _has_rows("FROM asset_dag_run_queue")
        or _has_rows(f"""FROM dag WHERE next_dagrun_create_after <= {CURRENT_TIME_SQL}
            AND NOT (is_paused OR is_stale)""")
        or _has_rows("""FROM asset_partition_dag_run JOIN dag ON dag_id = target_dag_id
            WHERE created_dag_run_id IS NULL AND NOT is_stale""")
    )


def skip_empty_scheduler_queries() -> None:
    """Skip the queries for queued DAG runs and for pool statistics when they have no input rows."""
    get_queued_runs = DagRun.get_queued_dag_runs_to_set_running
    get_pool_stats = Pool.slots_stats

    def get_queued_runs_if_any(session: Any) -> Any:
        return get_queued_runs(session) if _has_rows("FROM dag_run WHERE state = 'queued'") else []

    def get_pool_stats_if_needed(**kwargs: Any) -> Any:
        # If there are no pools, the scheduler skips its search for task instances to queue.
        if not _has_rows("FROM task_instance WHERE state = 'scheduled'"):
            return {}
        return get_pool_stats(**kwargs)

    DagRun.get_queued_dag_runs_to_set_running = get_queued_runs_if_any
    Pool.slots_stats = get_pool_stats_if_needed


class SkipEmptyQueriesProcessor(DagProcessor):
    """A DAG processor that runs three periodic queries only if they can match a row."""

    @override
    def claim_priority_files(self) -> Any:
        """Return the files for which the UI requested a parse."""
        return (
            super().claim_priority_files() if _has_rows("FROM dag_priority_parsing_request") else []
        )

    @override
    def fetch_callbacks(self) -> Any:
        """Return the callbacks that the DAG processor must run."""
        if not _has_rows("FROM callback WHERE type = 'dag_processor'"):
            return []
        return super().fetch_callbacks()

    @override
    def purge_inactive_dag_warnings(self) -> None:
        """Delete the warnings of stale DAGs."""
        if _has_rows("FROM dag_warning JOIN dag USING (dag_id) WHERE is_stale"):
            super().purge_inactive_dag_warnings()
