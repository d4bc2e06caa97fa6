"""The routes for DAG metadata that Airflow's REST API does not provide."""

from airflow.models.serialized_dag import SerializedDagModel
from fastapi import APIRouter, HTTPException

from daglab.airflow_runtime.dag_timezone import get_schedule_timezone
from daglab.airflow_runtime.shared_state import SharedState
from daglab.file_io import compute_digest

# An edit to the body of a task's function does not change the result of this query.
_FINGERPRINT_QUERY = """
SELECT (SELECT count(*) || ' ' || max(last_updated) FROM serialized_dag),
    group_concat(json_array(dag_id, relative_fileloc, asset_expression))
        FILTER (WHERE NOT is_stale),
    group_concat(dag_id) FILTER (WHERE is_paused),
    group_concat(dag_id) FILTER (WHERE next_dagrun_create_after AND NOT timetable_periodic),
    (SELECT group_concat(name || uri) FROM asset_active),
    (SELECT group_concat(extra || EXISTS (SELECT 1 FROM asset_event WHERE asset_id = asset.id))
        FROM asset),
    (SELECT group_concat(dag_id || ' ' || asset_id) FROM dag_schedule_asset_reference),
    (SELECT group_concat(json_array(dag_id, task_id, asset_id)) FROM task_inlet_asset_reference),
    (SELECT group_concat(json_array(dag_id, task_id, asset_id)) FROM task_outlet_asset_reference)
FROM dag"""


def create_router(state: SharedState) -> APIRouter:
    """Return the routes that report the metadata fingerprint and a DAG's time zone."""
    router = APIRouter()
    database = state.connect_to_database()

    @router.post("/metadata-fingerprint")
    async def get_metadata_fingerprint() -> str:
        """Return a hash of all DAG and asset metadata that a client may cache."""
        return compute_digest(repr(database.execute(_FINGERPRINT_QUERY).fetchall()))

    @router.post("/dag-timezone")
    def get_dag_timezone(dag_id: str) -> str | int:
        """Return the time zone of `dag_id` as an IANA name, or as a UTC offset in seconds."""
        serialized_dag = SerializedDagModel.get(dag_id)
        if serialized_dag is None:
            raise HTTPException(404, f"Airflow has no DAG with the id {dag_id!r}.")
        return get_schedule_timezone(serialized_dag.data)

    return router
