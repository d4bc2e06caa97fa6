"""The input of the rules about asset-aware scheduling."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

from daglab.airflow_client.cascade import Cascade
from daglab.airflow_client.dags import (
    Asset,
    Dag,
    find_asset,
    find_dag,
    get_queued_asset_ids,
    list_assets,
)
from daglab.airflow_client.events import AssetEvent
from daglab.airflow_client.runs import TaskRun
from daglab.analysis.module import SourceDirectory
from daglab.diagnostics.name_similarity import is_similar_asset
from daglab.trace_models import AssetDependency, ScheduleRecord, SourceLocation

MAX_UNTRIGGERED_CONSUMERS = 10


@dataclass(frozen=True)
class SimilarDependency:
    """An asset in the schedule of `dag_id` that resembles the updated asset and has no producer."""

    dag_id: str
    dependency: AssetDependency
    location: SourceLocation | None


@dataclass
class AssetUpdateContext:
    """The events and producers of one asset in a cascade of DAG runs.

    The properties are lazy, so that a cascade in which every consumer ran costs no API request.
    """

    asset_name: str
    events: list[AssetEvent]
    producers: list[TaskRun]  # the task instances that have the asset as an outlet
    cascade: Cascade
    sources: SourceDirectory
    schedules: dict[str, ScheduleRecord]  # by DAG id; empty if the cascade has no asset event
    dag_ids: Collection[str] | None  # the DAGs to diagnose; None for all DAGs

    def is_selected(self, dag_id: str) -> bool:
        """Return True if the caller asked for diagnostics about `dag_id`."""
        return self.dag_ids is None or dag_id in self.dag_ids

    def get_dag(self, dag_id: str) -> Dag | None:
        """Return the DAG `dag_id` from the cascade's cache or from Airflow, or None if missing."""
        if dag_id not in self.cascade.dags:
            self.cascade.dags[dag_id] = find_dag(self.cascade.client, dag_id)
        return self.cascade.dags[dag_id]

    @cached_property
    def asset(self) -> Asset | None:
        """The updated asset, from the cached DAGs or else from Airflow. None if missing."""
        for dag in self.cascade.dags.values():
            if dag and self.asset_name in dag.assets:
                return dag.assets[self.asset_name]
        return find_asset(self.cascade.client, self.asset_name)

    @cached_property
    def triggered_run_counts(self) -> Counter[str]:
        """The number of DAG runs that the events triggered, by DAG id."""
        run_keys = {run_key for event in self.events for run_key in event.triggered_runs}
        return Counter(dag_id for dag_id, _run_id in run_keys)

    def iter_untriggered_schedules(self) -> Iterator[tuple[str, ScheduleRecord]]:
        """Yield the id and schedule of each asset-aware DAG that the events did not trigger."""
        if not self.events:
            return
        for dag_id, schedule in sorted(self.schedules.items()):
            if self.is_selected(dag_id) and dag_id not in self.triggered_run_counts:
                yield dag_id, schedule

    def is_updated_asset(self, dependency: AssetDependency) -> bool:
        """Return True if `dependency` refers to the updated asset."""
        if dependency.is_reference:
            return self.has_same_name_or_uri(dependency)
        return dependency.name == self.asset_name and dependency.uri == self.events[0].uri

    def has_same_name_or_uri(self, dependency: AssetDependency) -> bool:
        """Return True if `dependency` has the name or the URI of the updated asset."""
        return dependency.name == self.asset_name or dependency.uri == self.events[0].uri

    @cached_property
    def consumer_dag_ids(self) -> list[str]:
        """The sorted ids of the selected DAGs that are scheduled on the asset."""
        dag_ids = {
            dag_id
            for dag_id, schedule in self.iter_untriggered_schedules()
            if any(map(self.is_updated_asset, schedule.dependencies))
        }
        if self.asset:
            dag_ids.update(self.asset.consumer_dag_ids)
        return sorted(filter(self.is_selected, dag_ids))

    @cached_property
    def untriggered_consumers(self) -> list[Dag]:
        """The consumers that no event triggered. Empty if the asset has no event."""
        if not self.events:
            return []
        dag_ids = [
            dag_id for dag_id in self.consumer_dag_ids if dag_id not in self.triggered_run_counts
        ]
        dags = map(self.get_dag, dag_ids[:MAX_UNTRIGGERED_CONSUMERS])
        return [dag for dag in dags if dag]

    @cached_property
    def consumers_with_queued_event(self) -> list[Dag]:
        """The active, untriggered consumers for which Airflow has queued an event of the asset."""
        if self.cascade.blocking_reasons:
            return []
        return [
            dag
            for dag in self.untriggered_consumers
            if not dag.is_paused
            and self.events[0].asset_id in get_queued_asset_ids(self.cascade.client, dag.id)
        ]

    @cached_property
    def similar_dependencies(self) -> list[SimilarDependency]:
        """The schedule entries that were probably meant to be the updated asset."""
        similar_dependencies = []
        for dag_id, schedule in self.iter_untriggered_schedules():
            if any(map(self.is_updated_asset, schedule.dependencies)):
                continue
            for dependency in schedule.dependencies:
                is_similar = is_similar_asset(dependency, self.asset_name, self.events[0].uri)
                if is_similar and not self._has_producer_or_events(dependency):
                    module = self.sources.load_module(schedule.file)
                    location = module.find_unique_line(f'"{dependency.name or dependency.uri}"')
                    similar_dependencies.append(SimilarDependency(dag_id, dependency, location))
        return similar_dependencies

    def _has_producer_or_events(self, dependency: AssetDependency) -> bool:
        """Return True if the asset of `dependency` has a producing task or any asset event."""
        if dependency.uri:
            query = {"uri_pattern": dependency.uri}
        else:
            query = {"name_pattern": dependency.name}
        return any(
            asset.producing_tasks or asset.has_events
            for asset in list_assets(self.cascade.client, only_active=False, **query)
            if dependency.name in (asset.name, "") and dependency.uri in (asset.uri, "")
        )
