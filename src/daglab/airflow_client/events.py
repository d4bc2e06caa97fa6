"""Reads and posts asset events."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from daglab.airflow_client.client import Client, Json, RunKey


@dataclass(frozen=True)
class AssetEvent:
    """One update of an asset. `dag_id`, `run_id` and `task_id` are None if no task emitted it."""

    id: int
    asset: str  # the asset's name
    asset_id: int
    uri: str
    extra: Json
    time: datetime
    partition_key: str | None
    dag_id: str | None
    run_id: str | None
    task_id: str | None
    map_index: int
    triggered_runs: list[RunKey]  # does not include DAG runs that were deleted

    @classmethod
    def from_row(cls, row: Json) -> AssetEvent:
        """Create an event from a `row` of the REST API."""
        return cls(
            id=row["id"],
            asset=row["name"],
            asset_id=row["asset_id"],
            uri=row["uri"],
            extra=row["extra"] or {},
            time=datetime.fromisoformat(row["timestamp"]),
            partition_key=row["partition_key"],
            dag_id=row["source_dag_id"],
            run_id=row["source_run_id"],
            task_id=row["source_task_id"],
            map_index=row["source_map_index"],
            triggered_runs=sorted((run["dag_id"], run["run_id"]) for run in row["created_dagruns"]),
        )


def list_events(client: Client, **query: Any) -> list[AssetEvent]:
    """Return the asset events that match the API filters in `query`, oldest first."""
    rows = client.get_all_pages("/assets/events", "asset_events", order_by="timestamp", **query)
    return [AssetEvent.from_row(row) for row in rows]


def post_event(client: Client, asset_id: int, extra: Json) -> AssetEvent:
    """Create an event with `extra` for the asset `asset_id`, and return it."""
    row = client.post("/assets/events", {"asset_id": asset_id, "extra": extra})
    return AssetEvent.from_row(row)
