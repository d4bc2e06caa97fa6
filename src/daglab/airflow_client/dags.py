"""DAGs, tasks and assets, as Airflow has parsed them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from graphlib import TopologicalSorter
from itertools import batched
from typing import Any

from daglab.airflow_client.client import Client, Json, build_path, parse_timestamp
from daglab.formatting import natural_sort_key
from daglab.trace_models import AssetDependency

_MAX_DAG_IDS_PER_QUERY = 50


@dataclass(frozen=True)
class Asset:
    """An asset, with the DAGs and tasks that use it. Each task is a (dag_id, task_id) pair."""

    id: int
    name: str
    uri: str
    extra: Json = field(compare=False)
    consumer_dag_ids: list[str] = field(compare=False)  # DAGs that are scheduled on it
    producing_tasks: set[tuple[str, str]] = field(compare=False)  # have it as an outlet
    inlet_tasks: set[tuple[str, str]] = field(compare=False)  # have it as an inlet
    has_events: bool = field(compare=False)

    @property
    def dag_ids(self) -> set[str]:
        """The ids of the DAGs that have this asset in a schedule, an inlet or an outlet."""
        task_dag_ids = {dag_id for dag_id, _ in self.producing_tasks | self.inlet_tasks}
        return task_dag_ids.union(self.consumer_dag_ids)

    @classmethod
    def from_row(cls, row: Json) -> Asset:
        """Create an asset from a `row` of the REST API."""
        return cls(
            id=row["id"],
            name=row["name"],
            uri=row["uri"],
            extra=row["extra"] or {},
            consumer_dag_ids=sorted(dag["dag_id"] for dag in row["scheduled_dags"]),
            producing_tasks={(task["dag_id"], task["task_id"]) for task in row["producing_tasks"]},
            inlet_tasks={(task["dag_id"], task["task_id"]) for task in row["consuming_tasks"]},
            has_events=bool((row.get("last_asset_event") or {}).get("id")),
        )


@dataclass(frozen=True)
class Task:
    """The definition of one task in a DAG."""

    id: str
    operator: str  # such as "@task", "@task.bash" or "PythonOperator"
    upstream: list[str]  # ids of the direct upstream tasks
    downstream: list[str]
    inlets: list[str]  # asset names
    outlets: list[str]
    trigger_rule: str
    pool: str
    queue: str
    retries: int
    retry_delay: timedelta
    is_mapped: bool
    start_date: datetime | None
    end_date: datetime | None


@dataclass
class Dag:
    """The definition of a DAG, and whether it is paused."""

    id: str
    file: str  # relative to dags/
    tasks: dict[str, Task]  # by id, with upstream tasks first
    assets: dict[str, Asset]  # by name; the active assets in its schedule, inlets and outlets
    is_paused: bool
    schedule: str  # such as "manual", "0 0 * * *" or "orders & (eu | us)"
    timetable: str  # Airflow's summary of the timetable, without the asset condition
    schedule_asset_names: list[str]  # includes aliases
    schedule_alias_names: list[str]
    has_time_schedule: bool
    is_partitioned: bool
    max_active_runs: int | None
    start_date: datetime | None
    end_date: datetime | None
    catchup: bool
    has_timeout: bool  # `dagrun_timeout` is set
    params: Json  # name -> default value

    def get_upstream_task_ids(self, task_id: str) -> set[str]:
        """Return the ids of the tasks that are directly or indirectly upstream of `task_id`."""
        upstream_ids: set[str] = set()
        pending_ids = [task_id]
        while pending_ids:
            new_ids = set(self.tasks[pending_ids.pop()].upstream) - upstream_ids
            upstream_ids |= new_ids
            pending_ids += new_ids
        return upstream_ids


def list_assets(client: Client, **query: Any) -> list[Asset]:
    """Return the assets that match the API filters in `query`."""
    return [Asset.from_row(row) for row in client.get_all_pages("/assets", "assets", **query)]


def find_asset(client: Client, name: str, only_active: bool = True) -> Asset | None:
    """Return the asset with exactly this `name`, or None."""
    candidates = list_assets(client, name_pattern=name, only_active=only_active)
    return next((asset for asset in candidates if asset.name == name), None)


def find_dag(client: Client, dag_id: str) -> Dag | None:
    """Return the DAG `dag_id`, or None if no file defines it now."""
    return next(iter(find_dags(client, [dag_id])), None)


def find_dags(client: Client, dag_ids: list[str]) -> list[Dag]:
    """Return the DAGs among `dag_ids` that a file defines now.

    The client caches them for as long as Airflow's metadata fingerprint stays the same.
    """
    if not dag_ids:
        return []
    fingerprint = client.get_metadata_fingerprint()
    dags_by_id = client.dag_cache.get(fingerprint, {})
    if uncached_ids := [dag_id for dag_id in dag_ids if dag_id not in dags_by_id]:
        dags_by_id = dags_by_id | {dag.id: dag for dag in _fetch_dags(client, uncached_ids)}
        is_unchanged = client.get_metadata_fingerprint() == fingerprint
        client.dag_cache = {fingerprint: dags_by_id} if is_unchanged else {}
    # Callers get copies, because they can change `is_paused`.
    return [
        replace(dags_by_id[dag_id]) for dag_id in dict.fromkeys(dag_ids) if dag_id in dags_by_id
    ]


def _fetch_dags(client: Client, dag_ids: list[str]) -> list[Dag]:
    """Fetch the DAGs among `dag_ids` that are not stale, with their tasks and assets."""
    rows = (client.get_or_none(build_path("dags", dag_id, "details")) for dag_id in dag_ids)
    details_by_id = {row["dag_id"]: row for row in rows if row and not row["is_stale"]}
    assets: set[Asset] = set()
    for id_batch in batched(details_by_id, _MAX_DAG_IDS_PER_QUERY, strict=False):
        assets.update(list_assets(client, dag_ids=id_batch))
    sorted_assets = sorted(assets, key=lambda asset: (asset.name, asset.id))
    return [_build_dag(client, details, sorted_assets) for details in details_by_id.values()]


def _build_dag(client: Client, details: Json, all_assets: list[Asset]) -> Dag:
    """Create a DAG from its `details` row. `all_assets` can include assets of other DAGs."""
    dag_id = details["dag_id"]
    assets = {asset.name: asset for asset in all_assets if dag_id in asset.dag_ids}
    asset_condition = details["asset_expression"] or {}
    _resolve_uri_references(client, asset_condition)
    operands = [
        (kind, _get_operand_name(operand)) for kind, operand in _iter_operands(asset_condition)
    ]
    return Dag(
        id=dag_id,
        file=details["relative_fileloc"],
        tasks=_fetch_tasks(client, dag_id, assets),
        assets=assets,
        is_paused=details["is_paused"],
        schedule=_format_schedule(asset_condition, details["timetable_summary"]),
        timetable=details["timetable_summary"] or "",
        schedule_asset_names=sorted({name for _, name in operands}),
        schedule_alias_names=sorted({name for kind, name in operands if kind == "alias"}),
        has_time_schedule=details["timetable_periodic"] or bool(details["next_dagrun_run_after"]),
        is_partitioned=details["timetable_partitioned"],
        max_active_runs=details["max_active_runs"],
        start_date=parse_timestamp(details["start_date"]),
        end_date=parse_timestamp(details["end_date"]),
        has_timeout=bool(details["dag_run_timeout"]),
        catchup=details["catchup"],
        params={name: param.get("value") for name, param in (details["params"] or {}).items()},
    )


def _fetch_tasks(client: Client, dag_id: str, assets: dict[str, Asset]) -> dict[str, Task]:
    """Fetch the tasks of `dag_id`, and return them by id in topological order."""
    rows_by_task_id = {
        row["task_id"]: row for row in client.get(build_path("dags", dag_id, "tasks"))["tasks"]
    }
    upstream_ids_by_task: dict[str, list[str]] = {
        task_id: [] for task_id in sorted(rows_by_task_id, key=natural_sort_key)
    }
    for task_id in upstream_ids_by_task:
        for downstream_id in rows_by_task_id[task_id]["downstream_task_ids"]:
            upstream_ids_by_task[downstream_id].append(task_id)
    return {
        task_id: _build_task(
            dag_id, rows_by_task_id[task_id], upstream_ids_by_task[task_id], assets
        )
        for task_id in TopologicalSorter(upstream_ids_by_task).static_order()
    }


def _build_task(dag_id: str, row: Json, upstream_ids: list[str], assets: dict[str, Asset]) -> Task:
    """Create a task from a `row` of the REST API. `assets` are the assets of its DAG."""
    task_key = (dag_id, row["task_id"])
    retry_delay = row["retry_delay"] or {}
    return Task(
        id=row["task_id"],
        operator=row["operator_name"],
        upstream=upstream_ids,
        downstream=sorted(row["downstream_task_ids"]),
        inlets=[name for name, asset in assets.items() if task_key in asset.inlet_tasks],
        outlets=[name for name, asset in assets.items() if task_key in asset.producing_tasks],
        trigger_rule=row["trigger_rule"],
        pool=row["pool"],
        queue=row["queue"],
        retries=int(row["retries"] or 0),
        retry_delay=timedelta(
            days=retry_delay.get("days", 0),
            seconds=retry_delay.get("seconds", 0),
            microseconds=retry_delay.get("microseconds", 0),
        ),
        is_mapped=row["is_mapped"],
        start_date=parse_timestamp(row["start_date"]),
        end_date=parse_timestamp(row["end_date"]),
    )


def _iter_operands(condition: Json) -> Iterator[tuple[str, Json]]:
    """Yield the kind and the fields of each asset, reference and alias in an asset `condition`."""
    for kind, value in condition.items():
        if isinstance(value, list):
            for subcondition in value:
                yield from _iter_operands(subcondition)
        else:
            yield kind, value


def _get_operand_name(operand: Json) -> str:
    """Return the name of `operand`, or its URI if it is a reference that matches no asset."""
    return operand.get("name") or operand["uri"]


def _resolve_uri_references(client: Client, condition: Json) -> None:
    """Add to each `Asset.ref(uri=...)` in `condition` the name of the asset with that URI."""
    for kind, operand in _iter_operands(condition):
        if kind == "asset_ref" and "name" not in operand:
            for asset in list_assets(client, uri=operand["uri"]):
                operand["name"] = asset.name


def _format_condition(condition: Json, is_nested: bool = False) -> str:
    """Format an asset `condition` with `&` and `|`, in parentheses if `is_nested`."""
    kind, value = next(iter(condition.items()))
    if not isinstance(value, list):
        return _get_operand_name(value)
    if len(value) == 1:
        return _format_condition(value[0], is_nested)
    operator = " & " if kind == "all" else " | "
    expression = operator.join(_format_condition(operand, is_nested=True) for operand in value)
    return f"({expression})" if is_nested else expression


def _format_schedule(condition: Json, timetable_summary: str | None) -> str:
    """Format a schedule from its asset `condition` and its timetable. Both can be empty."""
    if not condition:
        return timetable_summary or "manual"
    if timetable_summary in (None, "Asset"):
        return _format_condition(condition)
    return f"{_format_condition(condition)} ({timetable_summary})"


def list_dag_ids(client: Client) -> list[str]:
    """Return the ids of the DAGs that a file defines now."""
    return [row["dag_id"] for row in client.get_all_pages("/dags", "dags")]


def list_dag_ids_of_file(client: Client, file: str) -> list[str]:
    """Return the ids of the DAGs that dags/`file` defined last, even if it does not parse now."""
    rows = client.get_all_pages("/dags", "dags", exclude_stale=False)
    return sorted(row["dag_id"] for row in rows if row["relative_fileloc"] == file)


def get_dag_file(client: Client, dag_id: str) -> str | None:
    """Return the file that defined `dag_id` last, or None. The DAG can be stale."""
    row = client.get_or_none(build_path("dags", dag_id))
    return row["relative_fileloc"] if row else None


def list_consumer_dag_ids(client: Client, asset: Asset) -> list[str]:
    """Return the DAGs that are scheduled on `asset`, including those that use `Asset.ref`."""
    references = (AssetDependency(asset.name, "", True), AssetDependency("", asset.uri, True))
    schedules = client.get_records(set(), {}, include_schedules=True).schedules
    referring_dag_ids = {
        dag_id
        for dag_id, schedule in schedules.items()
        if any(dependency in references for dependency in schedule.dependencies)
    }
    return sorted(referring_dag_ids.union(asset.consumer_dag_ids))


def set_paused(client: Client, dag_id: str, is_paused: bool) -> None:
    """Pause or unpause the DAG `dag_id`."""
    client.patch(build_path("dags", dag_id), {"is_paused": is_paused}, update_mask="is_paused")


def get_queued_asset_ids(client: Client, dag_id: str) -> set[int]:
    """Return the ids of the assets that have an event queued for the next run of `dag_id`."""
    queue = client.get_or_none(build_path("dags", dag_id, "assets", "queuedEvents"))
    return {row["asset_id"] for row in queue["queued_events"]} if queue else set()


def delete_queued_events(client: Client, dag_id: str) -> None:
    """Delete the asset events that are queued for the next run of `dag_id`."""
    client.delete(build_path("dags", dag_id, "assets", "queuedEvents"))
