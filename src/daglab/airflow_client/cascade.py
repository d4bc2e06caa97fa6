"""Follows a DAG run, and every DAG run that its asset events trigger, until all have finished."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from datetime import datetime
from http import HTTPStatus
from typing import Any

from daglab.airflow_client.blocking_reasons import (
    BlockingKind,
    BlockingReason,
    find_blocking_reasons,
)
from daglab.airflow_client.client import ApiClientError, Client, Json, RunKey, build_path
from daglab.airflow_client.dags import Dag, get_queued_asset_ids
from daglab.airflow_client.events import AssetEvent, list_events, post_event
from daglab.airflow_client.runs import (
    Run,
    list_active_run_keys,
    prefetch_run_states,
    prefetch_task_instances,
    stop_runs,
)
from daglab.errors import DaglabError
from daglab.polling import poll

MAX_RUNS = 2000
MIN_POLL_INTERVAL_SECONDS = 0.9
MAX_POLL_INTERVAL_SECONDS = 5
_MAX_INSPECTED_RUNS = 10
_STOP_TIMEOUT_SECONDS = 30


class RunLimitError(DaglabError):
    """A cascade had more than `MAX_RUNS` DAG runs, and was stopped."""


def get_poll_interval(poll_started_at: float) -> float:
    """Return the seconds until the next poll, given the `time.monotonic()` of this poll's start.

    Polling delays the DAG runs, so the interval is about ten times the duration of one poll.
    """
    poll_duration = time.monotonic() - poll_started_at
    return min(max(MIN_POLL_INTERVAL_SECONDS, 10 * poll_duration), MAX_POLL_INTERVAL_SECONDS)


class Cascade:
    """The DAG runs and asset events that result from one or more triggers.

    Args:
        client: The client to send requests with.
        dag_ids: Follow only the asset-triggered runs of these DAGs. None means all DAGs.

    Attributes:
        runs: The DAG runs, producers before consumers, in an order that is independent of timing.
        events: The asset events that were posted, or emitted by `runs`.
        blocking_reasons: Why the DAG runs were unfinished when `follow` returned.
        timed_out: True if the last call of `follow` reached its timeout.
        is_complete: True if all DAG runs have finished and no more can be triggered.
        dags: The DAGs of `runs` by id, fetched on first use.
    """

    def __init__(self, client: Client, dag_ids: Collection[str] | None = None) -> None:
        self.client = client
        self.runs: list[Run] = []
        self.events: list[AssetEvent] = []
        self.blocking_reasons: list[BlockingReason] = []
        self.timed_out = False
        self.is_complete = False
        self.dags: dict[str, Dag | None] = {}
        self._followed_dag_ids = dag_ids
        self._runs_by_key: dict[RunKey, Run] = {}
        self._finished_run_keys: set[RunKey] = set()
        self._root_run_keys: list[RunKey] = []
        self._root_event_ids: list[int] = []
        self._start_time: datetime | None = None

    @property
    def ok(self) -> bool:
        """True if every DAG run succeeded and no task instance failed."""
        all_succeeded = all(run.state == "success" for run in self.runs)
        has_failed_task = any("failed" in run.states.values() for run in self.runs)
        return all_succeeded and not has_failed_task and not self.blocking_reasons

    def get_runs(self, dag_id: str) -> list[Run]:
        """Return the runs of `dag_id` in this cascade."""
        return [run for run in self.runs if run.dag_id == dag_id]

    def has_finished(self, run: Run) -> bool:
        """Return True if `follow` has seen `run` finish. This sends no request."""
        return run.key in self._finished_run_keys

    def trigger(self, dag_id: str, conf: Json | None = None, **fields: Any) -> None:
        """Trigger `dag_id` with `conf` and other API `fields`, such as `logical_date`."""
        body = {"logical_date": None, "conf": conf or {}, **fields}
        try:
            self._start_run(build_path("dags", dag_id, "dagRuns"), body)
        except ApiClientError as error:
            if error.status != HTTPStatus.CONFLICT or not body["logical_date"]:
                raise
            message = (
                f"`{dag_id}` already has a DAG run for the logical date {body['logical_date']}. "
                "Airflow allows only one DAG run for each logical date."
            )
            raise ApiClientError(error.status, message) from None

    def materialize(self, asset_id: int) -> None:
        """Trigger the DAG that produces the asset `asset_id`."""
        self._start_run(build_path("assets", asset_id, "materialize"), {})

    def clear(self, run: Run) -> None:
        """Clear all task instances of `run`, so that they run again."""
        self._start_run(f"{run.path}/clear", {"dry_run": False})

    def _start_run(self, path: str, body: Json) -> None:
        """Post `body` to `path`, and add the DAG run in the response."""
        self.add_run(Run.from_row(self.client, self.client.post(path, body)))

    def add_run(self, run: Run) -> None:
        """Add an existing DAG run to the runs that `follow` starts from."""
        self._root_run_keys.append(run.key)
        self._start_time = min(self._start_time or run.queued_at, run.queued_at)

    def emit(self, asset_id: int, extra: Json) -> None:
        """Post an event with `extra` for the asset `asset_id`."""
        event = post_event(self.client, asset_id, extra)
        self._root_event_ids.append(event.id)
        self._start_time = min(self._start_time or event.time, event.time)

    def stop(self) -> bool:
        """Mark the unfinished DAG runs as failed. Return True if all task processes exited."""
        have_processes_exited = True
        for _ in poll(_STOP_TIMEOUT_SECONDS):
            self.client.wait_for_scheduler_loop()
            self._discover_runs(fetch_events=self._start_time is not None)
            active_run_keys = list_active_run_keys(self.client) & self._runs_by_key.keys()
            if not active_run_keys:
                break
            have_processes_exited &= stop_runs(self.client, active_run_keys)
        self.refresh()
        return have_processes_exited and not active_run_keys

    def refresh(self) -> None:
        """Find the newly triggered DAG runs, and invalidate the cache of the unfinished ones."""
        self._discover_runs(fetch_events=self._start_time is not None)
        for run_key in self._get_unfinished_run_keys():
            self._runs_by_key[run_key].invalidate_cache()

    def prefetch_states(self) -> None:
        """Cache the states of `runs` with as few requests as possible."""
        if self._start_time:
            prefetch_run_states(self.runs, self._start_time)

    def follow(self, timeout: float, on_poll: Callable[[], object] | None = None) -> None:
        """Wait up to `timeout` seconds until `is_complete`; otherwise set `blocking_reasons`.

        This returns early if the DAG runs cannot finish in time. `on_poll` is called before each
        wait, and a truthy result also ends the call.

        Raises:
            RunLimitError: There are more than `MAX_RUNS` DAG runs.
        """
        self.blocking_reasons, self.timed_out = [], False
        self._discover_runs(fetch_events=bool(self._root_event_ids))
        next_inspection_seconds = MIN_POLL_INTERVAL_SECONDS
        for elapsed_seconds in poll(timeout, initial_interval=0, max_interval=0.05):
            unfinished_run_keys = sorted(self._get_unfinished_run_keys())
            if unfinished_run_keys and on_poll and on_poll():
                return
            active_run_keys = self.client.wait_for_runs(unfinished_run_keys)
            self._record_finished_runs(active_run_keys)
            if self._has_completed(active_run_keys):
                self.is_complete = True
                self.prefetch_states()
                prefetch_task_instances(self.runs)
                return
            self._enforce_run_limit()
            if elapsed_seconds > next_inspection_seconds:
                inspection_started_at = time.monotonic()
                self.refresh()
                if elapsed_seconds < timeout:
                    self.blocking_reasons = self._collect_blocking_reasons(
                        active_run_keys, timeout - elapsed_seconds
                    )
                    if self.blocking_reasons:
                        return
                next_inspection_seconds = elapsed_seconds + get_poll_interval(inspection_started_at)
        self._record_timeout(timeout)

    def _enforce_run_limit(self) -> None:
        """Stop the cascade and raise `RunLimitError` if it has more than `MAX_RUNS` DAG runs."""
        if len(self._runs_by_key) > MAX_RUNS:
            self.stop()
            raise RunLimitError(
                f"Stopped after {MAX_RUNS:,} DAG runs, which is the limit for one command. "
                "Check whether the DAGs trigger each other in a cycle of assets."
            )

    def _record_timeout(self, timeout: float) -> None:
        """Set `timed_out` and `blocking_reasons` after `timeout` seconds have passed."""
        self.client.wait_for_scheduler_loop()  # This raises if the scheduler is unresponsive.
        self.refresh()
        self.timed_out = True
        reasons = self._collect_blocking_reasons(
            list_active_run_keys(self.client), remaining_seconds=0
        )
        self.blocking_reasons = reasons or [BlockingReason(BlockingKind.NEW_RUNS, limit=timeout)]

    def _collect_blocking_reasons(
        self, active_run_keys: set[RunKey], remaining_seconds: float
    ) -> list[BlockingReason]:
        """Return why the active runs are blocked, or no reasons if one can progress in time."""
        unfinished_runs = [run for run in self.runs if run.key in active_run_keys]
        reasons = []
        for run in unfinished_runs[:_MAX_INSPECTED_RUNS]:
            for reason in find_blocking_reasons(run, remaining_seconds):
                if remaining_seconds > 0 and not reason.exceeds_timeout:
                    return []
                reasons.append(reason)
        return list(dict.fromkeys(reasons))

    def _has_completed(self, active_run_keys: set[RunKey]) -> bool:
        """Return True if all runs finished, and one more scheduler loop triggers no new run."""
        if active_run_keys & self._runs_by_key.keys() or self._discover_runs():
            return False
        running_task_uuids = self.client.wait_for_scheduler_loop()
        # Read the event queues before the DAG runs, so that an event dequeued between the two
        # requests is found through the DAG run that it triggered.
        if self.events and (self._has_queued_event(active_run_keys) or self._discover_runs()):
            return False
        if not running_task_uuids:
            return True
        # A task's log is complete only after its process has exited.
        return not any(task.uuid in running_task_uuids for run in self.runs for task in run.tasks)

    def _has_queued_event(self, active_run_keys: set[RunKey]) -> bool:
        """Return True if one of `events` waits for a consumer that has unrelated active runs."""
        asset_ids = {event.asset_id for event in self.events}
        # A consumer can also have started a DAG run during the last scheduler loop.
        all_active_run_keys = active_run_keys | self.client.wait_for_runs([])
        active_dag_ids = {dag_id for dag_id, _ in all_active_run_keys if self._is_followed(dag_id)}
        return any(
            asset_ids & get_queued_asset_ids(self.client, dag_id) for dag_id in active_dag_ids
        )

    def _is_followed(self, dag_id: str) -> bool:
        return self._followed_dag_ids is None or dag_id in self._followed_dag_ids

    def _get_unfinished_run_keys(self) -> set[RunKey]:
        return self._runs_by_key.keys() - self._finished_run_keys

    def _record_finished_runs(self, active_run_keys: set[RunKey]) -> None:
        """Mark each known run outside `active_run_keys` as finished.

        `active_run_keys` must have been fetched after the last run was discovered.
        """
        for run_key in self._get_unfinished_run_keys() - active_run_keys:
            self._runs_by_key[run_key].invalidate_cache()
            self._finished_run_keys.add(run_key)

    def _discover_runs(self, fetch_events: bool = True) -> bool:
        """Rebuild `runs` and `events` breadth-first from the roots. Return True if a run is new."""
        start_timestamp = self._start_time.isoformat() if self._start_time else None
        all_events = list_events(self.client, timestamp_gte=start_timestamp) if fetch_events else []
        events_by_run: dict[tuple[str | None, str | None], list[AssetEvent]] = defaultdict(list)
        for event in sorted(all_events, key=_get_event_sort_key):
            events_by_run[event.dag_id, event.run_id].append(event)
        previous_run_count = len(self._runs_by_key)
        self.events = [event for event in all_events if event.id in self._root_event_ids]
        self.runs = []
        visited_keys: set[RunKey] = set()
        next_keys = self._root_run_keys + self._list_triggered_run_keys(self.events)
        while level_keys := [key for key in dict.fromkeys(next_keys) if key not in visited_keys]:
            visited_keys.update(level_keys)
            level_events: list[AssetEvent] = []
            for run_key in level_keys:
                run = self._runs_by_key.setdefault(run_key, Run(self.client, *run_key, self.dags))
                run.events = events_by_run[run_key]
                self.runs.append(run)
                level_events += run.events
            self.events += level_events
            next_keys = self._list_triggered_run_keys(level_events)
        return len(self._runs_by_key) > previous_run_count

    def _list_triggered_run_keys(self, events: Iterable[AssetEvent]) -> list[RunKey]:
        """Return the followed runs that `events` triggered, by DAG id and then in event order."""
        run_keys = [
            (dag_id, run_id)
            for event in events
            for dag_id, run_id in event.triggered_runs
            if self._is_followed(dag_id)
        ]
        return sorted(run_keys, key=lambda run_key: run_key[0])  # stable sort by DAG id


def _get_event_sort_key(event: AssetEvent) -> tuple[str, int, str, str]:
    """Return a sort key for `event` that does not depend on when it was emitted."""
    return event.task_id or "", event.map_index, event.asset, event.partition_key or ""
