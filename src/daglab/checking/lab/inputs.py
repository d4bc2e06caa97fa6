"""`Lab` methods that create input: random values, objects, Variables, rows and asset events."""

from collections.abc import Iterable
from typing import Any

from daglab.airflow_client import dags, resources
from daglab.airflow_client.check_isolation import restore_after_check
from daglab.airflow_client.client import Json
from daglab.airflow_client.events import post_event
from daglab.airflow_client.sql import Rows, SqlError, execute_query
from daglab.checking.lab.dag_assertions import DagAssertions


def _format_variable_label(key: str) -> str:
    return f"the Variable {key}"


class Inputs(DagAssertions):
    """Creates the input that the answer's DAG runs read."""

    def amounts(self, count: int, low: int = 1, high: int = 999) -> list[int]:
        """Return `count` distinct random integers from `low` to `high`, inclusive."""
        return self.rng.sample(range(low, high + 1), count)

    def shuffled[T](self, items: Iterable[T]) -> list[T]:
        """Return a new list with `items` in random order."""
        population = list(items)
        return self.rng.sample(population, len(population))

    def plant(self, prefix: str, objects: dict[str, Any] | None = None) -> None:
        """Delete every object under `prefix`, then `write` each of `objects` at prefix + name."""
        self.bucket.clear(prefix)
        self.inputs = {
            label: value for label, value in self.inputs.items() if not label.startswith(prefix)
        }
        for name, value in (objects or {}).items():
            self.write(prefix + name, value)

    def write(self, key: str, value: Any) -> None:
        """Write the object `key`. A str or bytes `value` is stored as is, any other as JSON."""
        if isinstance(value, str | bytes):
            self.bucket.write(key, value)
        else:
            self.bucket.write_json(key, value)
        self.given(key, value)

    def remove(self, key: str) -> None:
        """Delete the single object `key`, if it exists. To empty a prefix, use `plant`."""
        self.bucket.delete(key)
        self.inputs.pop(key, None)

    def variable(self, key: str, value: object) -> None:
        """Set the Airflow Variable `key` to `value` until the check ends."""
        with restore_after_check(self._client, "variable", key):
            resources.set_variable(self._client, key, value)
        self.given(_format_variable_label(key), resources.serialize_variable(value))

    def delete_variable(self, key: str) -> None:
        """Delete the Airflow Variable `key`, if it exists, until the check ends."""
        with restore_after_check(self._client, "variable", key):
            resources.delete_variable(self._client, key)
        self.inputs.pop(_format_variable_label(key), None)

    def connection(self, conn_id: str, uri: str) -> None:
        """Create or replace the Airflow Connection `conn_id` from `uri` until the check ends."""
        with restore_after_check(self._client, "connection", conn_id):
            resources.set_connection(self._client, conn_id, uri)

    def sql(self, query: str, *values: object) -> Rows:
        """Execute `query` in PostgreSQL with one of `values` for each `%s`. Return the rows."""
        try:
            return execute_query(self._client, query, values)
        except SqlError as error:
            self.fail("PostgreSQL rejected a query that the check executed.", seen=str(error))

    def pool(self, name: str, slots: int) -> None:
        """Create or resize the Airflow pool `name` with `slots` slots until the check ends."""
        with restore_after_check(self._client, "pool", name):
            resources.set_pool(self._client, name, slots)

    def clear_queue(self, dag_id: str) -> None:
        """Delete the asset events that are queued for the next DAG run of `dag_id`."""
        dags.delete_queued_events(self._client, dag_id)

    def plant_history(self, asset: str, extras: Iterable[Json]) -> None:
        """Post one past event of `asset` for each of `extras`.

        The events have no source task. They trigger no DAG run, because the consumers are paused
        while the events are posted.
        """
        extras = list(extras)
        self._post_events_while_paused(asset, extras)
        self.given(f"the most recent earlier events of {asset}", extras)

    def _post_events_while_paused(self, asset: str, extras: Iterable[Json]) -> None:
        asset_id = self.asset(asset).id
        consumer_ids = [dag.id for dag in self.dags.values() if dag.schedule_asset_names]
        try:
            for dag_id in consumer_ids:
                dags.set_paused(self._client, dag_id, True)
            for extra in extras:
                post_event(self._client, asset_id, extra)
        finally:
            for dag_id in consumer_ids:
                dags.set_paused(self._client, dag_id, False)
