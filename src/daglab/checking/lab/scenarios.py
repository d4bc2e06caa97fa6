"""`Lab` methods that run a sequence of steps which many checks need."""

from collections.abc import Iterable, Iterator, Mapping

from daglab.airflow_client.cascade import Cascade
from daglab.airflow_client.client import Json
from daglab.airflow_client.runs import Run
from daglab.checking.lab.run_assertions import RunAssertions


class Scenarios(RunAssertions):
    """Scenarios that distinguish a DAG run's triggering asset event from the newest event."""

    def rerun_after_newer_events(
        self, run: Run, newer_extras: Mapping[str, Iterable[Json]]
    ) -> Cascade:
        """Post newer asset events that trigger no DAG run, then clear the finished `run` and wait.

        `newer_extras` maps each asset name to the extras of its new events. An answer that reads
        the newest event instead of the triggering event gives a different result in the rerun.
        """
        for asset, extras in newer_extras.items():
            extras = list(extras)
            self._post_events_while_paused(asset, extras)
            self.given(f"events of {asset} that arrived after this DAG run was triggered", extras)
        cascade = self.run_again(run)
        self.record_run_input("history", "it had finished, and was cleared and run again")
        return cascade

    def emit_and_rerun(
        self, asset: str, dag_id: str, extra: Json, newer_extra: Json, value: object = None
    ) -> Iterator[Cascade]:
        """Yield the cascade of an event with `extra`, then that of its rerun after a newer event.

        The event must trigger one DAG run of `dag_id`, and its source task returns `value`. Make
        the same assertions on both cascades, in a `for` loop. `newer_extra` must lead to a result
        that differs from the expected one.
        """
        cascade = self.emit(asset, extra, value)
        (run,) = self.runs(cascade, dag_id, 1, f"after an event for `{asset}`")
        yield cascade
        yield self.rerun_after_newer_events(run, {asset: [newer_extra]})
