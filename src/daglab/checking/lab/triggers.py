"""`Lab` methods that trigger DAG runs and wait for them.

Each returns a `Cascade`: the triggered DAG runs, and the DAG runs that they caused. A failed task
instance fails the check unless `may_fail` is true.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from daglab.airflow_client import operations, schedules
from daglab.airflow_client.blocking_reasons import BlockingKind
from daglab.airflow_client.cascade import Cascade
from daglab.airflow_client.client import ApiClientError, Json
from daglab.airflow_client.runs import Run
from daglab.checking import producer_dags
from daglab.checking.check_result import NotYet
from daglab.checking.lab.inputs import Inputs
from daglab.errors import DaglabError, StackError, WorkersBusyError
from daglab.polling import poll

RUN_TIMEOUT_SECONDS = 60
MAX_LISTED_RUNS = 100
_ACTIVE_TASK_STATES = frozenset({"scheduled", "queued", "running"})


class Triggers(Inputs):
    """Triggers DAG runs of the exercise's DAGs."""

    def cascade(self) -> Cascade:
        """Return a new, empty cascade. Call its `trigger` method, then pass it to `follow`."""
        cascade = Cascade(self._client, dag_ids=self.dags)
        cascade.dags.update(self.dags)
        self.cascades.append(cascade)
        self.clear_run_inputs()
        return cascade

    def follow(
        self,
        cascade: Cascade,
        may_fail: bool = False,
        seconds: float = RUN_TIMEOUT_SECONDS,
        may_wait: bool = False,
    ) -> Cascade:
        """Wait until the DAG runs of `cascade` finish, and return `cascade`.

        Args:
            cascade: The DAG runs to wait for.
            may_fail: Accept failed task instances.
            seconds: The timeout.
            may_wait: Accept task instances that wait for human input.

        Raises:
            WorkersBusyError: DAGs outside the exercise occupy the required worker or pool slots.
        """
        cascade.follow(seconds)
        blocking_reasons = cascade.blocking_reasons
        tasks = [task for run in cascade.runs for task in run.tasks]
        blocking_dag_ids = {
            dag_id for reason in blocking_reasons for dag_id in reason.blocking_dag_ids
        }
        if unrelated_dag_ids := blocking_dag_ids - self.dags.keys():
            raise WorkersBusyError(sorted(unrelated_dag_ids))
        accepted_kinds = {BlockingKind.HUMAN_INPUT} if may_wait else set()
        if any(reason.kind not in accepted_kinds for reason in blocking_reasons):
            if cascade.timed_out:
                message = f"The DAG run did not finish within the timeout of {seconds:g} seconds."
            else:
                message = "The DAG run is blocked, and cannot finish."
            retry_failures = (task.log.failure for task in tasks if task.state == "up_for_retry")
            raise NotYet(
                message,
                seen="\n".join(map(str, blocking_reasons)),
                failure=next(retry_failures, None),
                timed_out=cascade.timed_out,
            )
        for task in tasks:
            if task.state == "failed" and not may_fail:
                self.fail(
                    f"The task `{task.label}` of `{task.run.dag_id}` failed.",
                    seen="" if task.log.failure else "no exception in the task log",
                    failure=task.log.failure,
                )
        return cascade

    def _trigger_dag(self, cascade: Cascade, dag_id: str, conf: Json | None, **fields: Any) -> None:
        """Trigger `dag_id` in `cascade`, and fail the check if Airflow rejects the request."""
        try:
            cascade.trigger(self.dag(dag_id).id, conf, **fields)
        except ApiClientError as error:
            self.fail(f"Airflow refused to trigger the DAG `{dag_id}`.", seen=str(error))

    def run(
        self,
        dag_id: str,
        conf: Json | None = None,
        *,
        may_fail: bool = False,
        may_wait: bool = False,
        seconds: float = RUN_TIMEOUT_SECONDS,
        **fields: Any,
    ) -> Cascade:
        """Trigger `dag_id` with `conf`, and wait for every DAG run that it causes.

        `fields` are other fields of the DAG run, such as `logical_date`. See `follow` for
        `may_fail`, `may_wait` and `seconds`.
        """
        cascade = self.cascade()
        if any(dag.id == dag_id for dag in self.answer_dags):
            for name, value in {"conf": conf, **fields}.items():
                if value:
                    self.record_run_input(name, value)
        self._trigger_dag(cascade, dag_id, conf, **fields)
        return self.follow(cascade, may_fail, seconds, may_wait)

    def refuses(self, dag_id: str, conf: Json) -> bool:
        """Return whether Airflow rejects `conf` for `dag_id`. If not, wait for the DAG run."""
        cascade = self.cascade()
        self.record_run_input("conf", conf)
        try:
            cascade.trigger(self.dag(dag_id).id, conf)
        except ApiClientError:
            self.cascades.remove(cascade)
            return True
        self.probe_cascades.append(cascade)
        self.follow(cascade, may_fail=True)
        return False

    def materialize(self, asset: str, *, may_fail: bool = False) -> Cascade:
        """Trigger the answer's DAG that produces `asset`, and wait as `run` does."""
        return self.run(self.producer(asset).id, may_fail=may_fail)

    def get_producer_dag_id(self, asset: str) -> str:
        """Return the id of the generated DAG that emits `asset`, one of the exercise's `feeds`."""
        return producer_dags.get_dag_id(self.exercise, asset)

    def emit(
        self, asset: str, extra: Json | None = None, value: Any = None, *, may_fail: bool = False
    ) -> Cascade:
        """Emit an event with `extra` for `asset`, and wait for the DAG runs that it triggers.

        `asset` is one of the exercise's `feeds`. The event's source task returns `value`.
        """
        if extra:
            self._record_event_extra(asset, extra)
        if value is not None:
            self.given(f"the return value of the producer of {asset}", value)
        conf = {"extra": extra or {}, "value": value}
        return self.run(self.get_producer_dag_id(asset), conf, may_fail=may_fail)

    def post_external_event(self, asset: str, extra: Json) -> Cascade:
        """Post an event with `extra` and no source task, and wait for the triggered DAG runs."""
        self._record_event_extra(asset, extra)
        cascade = self.cascade()
        cascade.emit(self.asset(asset).id, extra)
        return self.follow(cascade)

    def _record_event_extra(self, asset: str, extra: Json) -> None:
        self.given(f"the extra of the triggering event of {asset}", extra)

    def run_again(self, run: Run) -> Cascade:
        """Clear the finished DAG run `run`, as the Clear button does, and wait for it."""
        cascade = self.cascade()
        cascade.clear(run)
        return self.follow(cascade)

    @contextmanager
    def _fail_on_rejected_request(self, operation: str) -> Iterator[None]:
        """Fail the check if the `with` block is rejected. `operation` is a noun phrase for it."""
        try:
            yield
        except StackError:
            raise
        except DaglabError as error:
            self.fail(f"{operation} was rejected.", seen=str(error))

    def backfill(
        self, dag_id: str, first: str, last: str, reprocess: str = "none", *, may_fail: bool = False
    ) -> Cascade:
        """Backfill `dag_id` from the date `first` to the date `last`, and wait for the DAG runs.

        `reprocess` selects the existing DAG runs to repeat: "none", "failed" or "completed".
        """
        dag = self.dag(dag_id)
        self.given("the backfill", f"{first} to {last}")
        cascade = self.cascade()
        with self._fail_on_rejected_request(f"The backfill of `{dag_id}`"):
            operations.start_backfill(cascade, dag, first, last, reprocess)
        return self.follow(cascade, may_fail)

    def clear(
        self, run: Run, task_id: str, *, downstream: bool = True, may_fail: bool = False
    ) -> Cascade:
        """Clear `task_id` in `run`, with its downstream tasks if `downstream`, and wait."""
        dag = self.dag(run.dag_id)
        cascade = self.cascade()
        with self._fail_on_rejected_request(f"The request to clear the task `{task_id}`"):
            operations.clear_task(cascade, dag, task_id, run, downstream)
        return self.follow(cascade, may_fail)

    def respond(
        self,
        run: Run,
        task_id: str,
        *options: str,
        values: Json | None = None,
        may_fail: bool = False,
    ) -> Cascade:
        """Respond to the human-in-the-loop task `task_id` of `run`, and wait for the DAG run.

        `options` are the chosen options, and `values` are the values of the task's params.
        """
        dag = self.dag(run.dag_id)
        cascade = self.cascade()
        self.record_run_input("human input", [*options, values] if values else list(options))
        with self._fail_on_rejected_request(f"The response to the task `{task_id}`"):
            operations.respond_to_task(cascade, dag, task_id, run, options, values or {})
        return self.follow(cascade, may_fail)

    def scheduled_runs(self, dag_id: str, most: int) -> list[Run]:
        """Wait for the DAG runs that are due on the time schedule. Return the first `most`.

        The answer's time schedules are suspended until the first call of this method.
        """
        self._client.resume_schedules()
        runs, _ = schedules.wait_for_due_runs(self._client, dag_id, RUN_TIMEOUT_SECONDS, most)
        return runs

    def list_runs(self, dag_id: str) -> list[Run]:
        """Return the first 100 DAG runs of `dag_id`, of any run type, without waiting."""
        return schedules.list_runs(self._client, dag_id, MAX_LISTED_RUNS)

    def run_until_idle(self, dag_id: str, logical_date: str) -> Cascade:
        """Trigger `dag_id` for `logical_date`, and return when no task instance is active.

        Use it for a DAG run that may wait for another DAG run. It asserts nothing about task
        states. Pass the returned cascade to `follow` to wait for the end.
        """
        cascade = self.cascade()
        self.record_run_input("logical_date", logical_date)
        self._trigger_dag(cascade, dag_id, None, logical_date=logical_date)
        if self.dag(dag_id).catchup:
            # With catchup, `depends_on_past` ignores manually triggered DAG runs.
            cascade.refresh()
            self._client.mark_run_scheduled(*cascade.runs[0].key)
        previous_states = None
        for _ in poll(RUN_TIMEOUT_SECONDS):
            self._client.wait_for_scheduler_loop()
            cascade.refresh()
            run = cascade.runs[0]
            current_states = (run.state, run.states)
            if current_states == previous_states and _ACTIVE_TASK_STATES.isdisjoint(
                run.states.values()
            ):
                return cascade
            previous_states = current_states
        return self.follow(cascade, seconds=1)
