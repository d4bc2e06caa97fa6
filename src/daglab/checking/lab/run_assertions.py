"""`Lab` methods that inspect the results of DAG runs.

A `when` parameter is a phrase for the failure message, such as "after an event for `orders`".
`Assertions.expect` describes the `mistakes` and `causes` parameters.
"""

from typing import Any

from daglab.airflow_client import resources
from daglab.airflow_client.cascade import Cascade
from daglab.airflow_client.client import Json
from daglab.airflow_client.events import AssetEvent, list_events
from daglab.airflow_client.runs import Run, TaskRun
from daglab.checking.lab.assertions import Causes, Mistakes, join_names
from daglab.checking.lab.triggers import Triggers
from daglab.formatting import format_count
from daglab.storage import ObjectNotFoundError

MAX_DISPLAYED_KEYS = 5
PREVIEW_BYTES = 60


class RunAssertions(Triggers):
    """Assertions on DAG runs, task instances, asset events and stored objects."""

    def runs(
        self,
        cascade: Cascade,
        dag_id: str,
        count: int,
        when: str,
        *,
        causes: Causes = (),
    ) -> list[Run]:
        """Assert that `cascade` has `count` DAG runs of `dag_id`, and return them."""
        dag = self.dag(dag_id)
        runs = cascade.get_runs(dag.id)
        if len(runs) == count:
            return runs
        if not runs:
            message = f"The DAG `{dag_id}` did not run {when}."
        elif count == 0:
            message = f"The DAG `{dag_id}` ran {when}."
        else:
            message = f"The DAG `{dag_id}` ran {format_count(len(runs), 'time')} {when}."
        self.fail(
            message,
            expected=format_count(count, "DAG run"),
            seen=f"{format_count(len(runs), 'DAG run')}; its schedule is: {dag.schedule}",
            causes=causes,
        )

    def ran(self, cascade: Cascade, dag_id: str, task_id: str) -> TaskRun:
        """Return the task instance of `task_id`, in any state, from the last run of `dag_id`.

        Fail if the task is mapped, or if `cascade` has no DAG run with that task instance.
        """
        self.require(
            not self.task(dag_id, task_id).is_mapped,
            f"The task `{task_id}` is mapped, but this exercise needs an unmapped task.",
        )
        runs = cascade.get_runs(dag_id) or self.runs(cascade, dag_id, 1, "when it should have")
        self.require(
            task_id in runs[-1].states,
            f"The DAG run of `{dag_id}` has no task instance of `{task_id}`.",
        )
        return runs[-1].task(task_id)

    def assert_produced_once(
        self, cascade: Cascade, asset: str, when: str, *, causes: Causes = ()
    ) -> TaskRun:
        """Assert that the producer DAG of `asset` ran once in `cascade`.

        Return the task instance that has `asset` as an outlet, in any state.
        """
        dag = self.producer(asset)
        self.runs(cascade, dag.id, 1, when, causes=causes)
        task_id = next(task.id for task in dag.tasks.values() if asset in task.outlets)
        return self.ran(cascade, dag.id, task_id)

    def states(
        self,
        cascade: Cascade,
        dag_id: str,
        expected: dict[str, str],
        when: str,
        *,
        causes: Causes = (),
    ) -> None:
        """Assert the final task states in the last run of `dag_id`. `expected` is by task id."""
        for task_id, expected_state in expected.items():
            self._assert_state(self.ran(cascade, dag_id, task_id), expected_state, when, causes)

    def _assert_state(
        self, task: TaskRun, expected_state: str, scenario_text: str = "", causes: Causes = ()
    ) -> None:
        if task.state != expected_state:
            subject = f"The state of `{task.id}` {scenario_text}".rstrip()
            self.fail(
                f"{subject} is not right.",
                expected=expected_state,
                seen=task.state,
                failure=task.log.failure if task.state == "failed" else None,
                causes=causes,
            )

    def returned(
        self,
        cascade: Cascade,
        dag_id: str,
        task_id: str,
        expected: Any,
        *,
        mistakes: Mistakes = (),
        causes: Causes = (),
    ) -> None:
        """Assert that `task_id` succeeded and returned `expected` in the last run of `dag_id`."""
        task = self.ran(cascade, dag_id, task_id)
        self._assert_state(task, "success")
        description = f"the value that `{task_id}` returned"
        self.expect(description, task.value, expected, mistakes=mistakes, causes=causes)

    def events(
        self,
        cascade: Cascade,
        asset: str,
        count: int,
        when: str,
        *,
        causes: Causes = (),
    ) -> list[AssetEvent]:
        """Assert that `cascade` has `count` events of `asset`, and return them."""
        events = [event for event in cascade.events if event.asset == asset]
        self.expect(f"the number of events for `{asset}` {when}", len(events), count, causes=causes)
        return events

    def announced(
        self,
        cascade: Cascade,
        asset: str,
        extra: Json,
        when: str,
        *,
        mistakes: Mistakes = (),
    ) -> None:
        """Assert that `cascade` has one event of `asset`, whose extra includes all of `extra`."""
        (event,) = self.events(cascade, asset, 1, when)
        actual_extra = event.extra
        if extra.keys() <= event.extra.keys():  # additional keys are allowed
            actual_extra = {key: value for key, value in event.extra.items() if key in extra}
        description = f"the `extra` of the event for `{asset}` {when}"
        self.expect(description, actual_extra, extra, mistakes=mistakes)

    def history(self, asset: str) -> list[Json]:
        """Return the extra of every event of `asset`, oldest first."""
        return [event.extra for event in list_events(self._client, asset_id=self.asset(asset).id)]

    def asset_state(self, asset: str) -> dict[str, Any]:
        """Return the keys and values in the state store of `asset`."""
        return resources.get_asset_state(self._client, self.asset(asset))

    def stored(self, key: str) -> bytes:
        """Return the content of the object `key`. Fail if the bucket has no such object."""
        try:
            return self.bucket.read(key)
        except ObjectNotFoundError:
            parent_prefix = key.rpartition("/")[0] + "/"
            sibling_keys = self.bucket.keys(parent_prefix)[:MAX_DISPLAYED_KEYS]
            message = f"The bucket has no object with the key `{key}`."
            self.fail(message, expected=key, seen=join_names(sibling_keys))

    def stored_json(self, key: str) -> Any:
        """Return the decoded JSON object `key`. Fail if it is missing or is not valid JSON."""
        preview = repr(self.stored(key)[:PREVIEW_BYTES])
        try:
            return self.bucket.read_json(key)
        except ValueError:
            self.fail(f"The object `{key}` is not valid JSON.", expected="JSON", seen=preview)

    def stored_rows(self, key: str) -> list[Json]:
        """Return the rows of the Parquet object `key`. Fail if it is missing or is not Parquet."""
        preview = repr(self.stored(key)[:PREVIEW_BYTES])
        try:
            return self.bucket.read_parquet(key).to_dict("records")
        except ValueError, OSError:
            message = f"The object `{key}` is not a valid Parquet file."
            self.fail(message, expected="Parquet", seen=preview)
