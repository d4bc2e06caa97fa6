"""The routes by which a client waits for DAG runs and reads their records."""

import time
from pathlib import Path
from typing import Any

from fastapi import APIRouter
from fastapi.responses import JSONResponse, Response
from pydantic import BaseModel

from daglab.airflow_runtime.api.polling import wait_until
from daglab.airflow_runtime.api.validation import PathSafeId
from daglab.airflow_runtime.ipc import JsonFile
from daglab.airflow_runtime.paths import get_task_record_path
from daglab.airflow_runtime.required.deleted_runs import get_deleted_run_dag_ids
from daglab.airflow_runtime.shared_state import SharedState

_LONG_POLL_SECONDS = 1


class _RecordsRequest(BaseModel):
    dags: list[PathSafeId]  # DAG ids
    tasks: dict[PathSafeId, PathSafeId]  # task instance id -> DAG id
    schedules: bool  # whether to include the schedule records of all active DAGs


def create_router(state: SharedState) -> APIRouter:
    """Return the router whose routes wait for the scheduler and DAG runs, and read records."""
    router = APIRouter()
    database = state.connect_to_database()

    def get_active_run_keys() -> set[tuple[str, str]]:
        """Return (dag_id, run_id) of each queued or running DAG run."""
        query = "SELECT dag_id, run_id FROM dag_run WHERE state = 'queued' OR state = 'running'"
        return set(database.execute(query))

    @router.post("/wait-for-scheduler-loop")
    async def wait_for_scheduler_loop() -> list[str]:
        """Wait for one complete scheduler loop; return the task instance ids with a process."""
        requested_at = time.monotonic()
        state.scheduler_wakeup.notify()
        await wait_until(
            lambda: state.last_loop_status.read().get("started_at", 0) > requested_at, "scheduler"
        )
        return state.last_loop_status.read()["running_task_instance_ids"]

    @router.post("/wait-for-runs")
    async def wait_for_runs(run_keys: list[tuple[str, str]]) -> list[tuple[str, str]]:
        """Wait up to one second for the DAG runs `run_keys` to finish; return all active keys."""
        deadline = time.monotonic() + _LONG_POLL_SECONDS
        await wait_until(
            lambda: time.monotonic() > deadline or get_active_run_keys().isdisjoint(run_keys),
            "metadata database",
        )
        return list(get_active_run_keys())

    @router.post("/records")
    async def get_records(request: _RecordsRequest) -> Response:
        """Return the requested records that exist, in the shape of `trace_models.Records`."""
        dag_paths = {dag_id: state.get_dag_record_path(dag_id) for dag_id in request.dags}
        task_paths = {
            task_instance_id: get_task_record_path(state.log_directory, dag_id, task_instance_id)
            for task_instance_id, dag_id in request.tasks.items()
        }
        schedule_paths = {}
        if request.schedules:
            for (dag_id,) in database.execute("SELECT dag_id FROM dag WHERE NOT is_stale"):
                schedule_paths[dag_id] = state.get_schedule_record_path(dag_id)
        return JSONResponse(
            {
                "dags": _read_records(dag_paths),
                "tasks": _read_records(task_paths),
                "schedules": _read_records(schedule_paths),
            }
        )

    @router.post("/deleted-runs")
    async def get_deleted_runs(asset_id: int) -> dict[int, list[str]]:
        """Return the DAG ids of the deleted DAG runs that each event of `asset_id` triggered."""
        return get_deleted_run_dag_ids(database, asset_id)

    @router.post("/ready")
    async def wait_until_ready() -> None:
        """Return when the DAG processor has scanned dags/ and the scheduler is running."""
        await wait_until(state.last_scan_status.read, "DAG processor")
        await wait_for_scheduler_loop()

    return router


def _read_records(paths_by_id: dict[str, Path]) -> dict[str, dict[str, Any]]:
    """Return the JSON record of each id in `paths_by_id` whose file exists."""
    records = {record_id: JsonFile(path).read() for record_id, path in paths_by_id.items()}
    return {record_id: record for record_id, record in records.items() if record}
