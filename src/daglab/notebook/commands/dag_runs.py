"""Commands that trigger DAG runs, follow them and display their results."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from daglab import diagnostics
from daglab.airflow_client.cascade import Cascade, get_poll_interval
from daglab.airflow_client.client import Json
from daglab.airflow_client.dags import Dag
from daglab.airflow_client.dates import DateLike, parse_datetime
from daglab.airflow_client.events import AssetEvent
from daglab.airflow_client.operations import find_run, replace_run
from daglab.airflow_client.runs import (
    MAX_NOTABLE_RUNS,
    Run,
    TaskRun,
    list_active_run_keys,
    stop_runs,
)
from daglab.airflow_client.schedules import list_runs
from daglab.errors import DaglabError, StackError
from daglab.formatting import format_count
from daglab.notebook.commands import session
from daglab.notebook.commands.debugger import serve_debugger_prompts
from daglab.notebook.commands.output import (
    CommandInterrupted,
    OutputArea,
    build_error_view,
    display_user_errors,
)
from daglab.notebook.commands.starters import is_starter
from daglab.notebook.rendering.blocks import Text, View
from daglab.notebook.rendering.views import build_cascade_view, build_progress_view
from daglab.polling import wait_until
from daglab.workspace import Workspace

DEFAULT_TIMEOUT_SECONDS = 180
_FIRST_PROGRESS_DELAY_SECONDS = 2
_FIRST_DEBUGGER_POLL_DELAY_SECONDS = 0.8  # A short DAG run finishes without these requests.
_MAX_PREFETCHED_VALUES = 5  # per DAG run


class Result:
    """The outcome of a command that follows DAG runs.

    Attributes:
        runs: The DAG runs, producers before consumers.
        events: The asset events that were posted or emitted.
        ok: True if every DAG run succeeded and no task instance failed.
    """

    def __init__(self, runs: list[Run], events: list[AssetEvent], ok: bool) -> None:
        self.runs = runs
        self.events = events
        self.ok = ok

    def __repr__(self) -> str:
        return f"<Result ok={self.ok} runs={self.runs}>"

    def _ipython_display_(self) -> None:
        """Display nothing, because the command has already displayed the result."""

    def task(self, task_id: str, dag_id: str | None = None) -> TaskRun:
        """Return the task instance `task_id` from the last DAG run that has it.

        Select a mapped task instance with "name[0]". `dag_id` limits the search to one DAG.
        """
        runs = [run for run in self.runs if dag_id in (None, run.dag_id)]
        for run in reversed(runs):
            if task_id in run.states:
                return run.task(task_id)
        labels = dict.fromkeys(label for run in runs for label in run.states)
        raise DaglabError(
            f"This result has no task instance {task_id!r}. "
            f"The available task instances are: {', '.join(labels) or 'none'}."
        )

    def xcom(self, task_id: str, key: str = "return_value", dag_id: str | None = None) -> Any:
        """Return the XCom `key` that `task_id` pushed, or None."""
        return self.task(task_id, dag_id).xcom(key)

    def log(self, task_id: str, dag_id: str | None = None) -> str:
        """Return the complete log of the last try of `task_id`, including Airflow's own lines."""
        return self.task(task_id, dag_id).log.text


class _ProgressReporter:
    """The `on_poll` callback of `Cascade.follow`. It handles pdb prompts and displays progress."""

    def __init__(self, cascade: Cascade, output: OutputArea) -> None:
        self._cascade = cascade
        self._output = output
        self._next_progress_time = time.monotonic() + _FIRST_PROGRESS_DELAY_SECONDS
        self._first_debugger_poll_time = time.monotonic() + _FIRST_DEBUGGER_POLL_DELAY_SECONDS

    def __call__(self) -> bool:
        """Return True after a pdb session, so that the caller restarts its timeout."""
        is_debugger_poll_due = time.monotonic() > self._first_debugger_poll_time
        if is_debugger_poll_due and serve_debugger_prompts(self._cascade):
            return True
        self._prefetch_results()
        now = time.monotonic()
        if self._output.is_progress_enabled and now > self._next_progress_time:
            self._cascade.prefetch_states()
            self._output.show_progress(build_progress_view(self._cascade))
            self._next_progress_time = now + get_poll_interval(now)
        return False

    def _prefetch_results(self) -> None:
        """Read the cached properties that the final view needs, while other runs are active."""
        runs = self._cascade.runs
        if len(runs) > MAX_NOTABLE_RUNS:
            return
        for run in runs:
            _ = run.dag
            if run is not runs[0]:
                _ = run.triggering_events
            if self._cascade.has_finished(run):
                _ = run.state
                _ = [task.value for task in run.tasks[:_MAX_PREFETCHED_VALUES]]


def _stop_after_interrupt(cascade: Cascade, output: OutputArea) -> None:
    """Stop `cascade`, and report whether that was confirmed. A second interrupt ends the wait."""
    is_stopped = False
    with suppress(KeyboardInterrupt, DaglabError):
        output.show_progress(View("Stopping the DAG runs..."))
        is_stopped = cascade.stop() and bool(cascade.runs or cascade.events)
    if is_stopped:
        message = "The unfinished DAG runs were stopped."
    else:
        message = "DAG runs may still be running. Call `daglab.stop(dag_id)` to stop them."
    output.show_result(View("Interrupted", [Text(message)], "warn"))


def _build_result_view(cascade: Cascade) -> View:
    """Return the final view of `cascade`. Unedited starter code gets no diagnostics."""
    dags_directory = Workspace.find().dags
    dag_files = {run.dag.file for run in cascade.runs if run.dag}
    has_starter = any(map(is_starter, dag_files))
    run_diagnostics = [] if has_starter else diagnostics.diagnose_runs(cascade, dags_directory)
    return build_cascade_view(cascade, run_diagnostics, dags_directory)


def start_and_follow(start_runs: Callable[[Cascade], str | None], timeout: float) -> Result:
    """Call `start_runs` with a new cascade, follow it for `timeout` seconds, and display it.

    `start_runs` can return a remark to display. A user error is displayed, and returns a result
    whose `ok` is False.
    """
    output, cascade = OutputArea(), Cascade(session.get_client())
    try:
        output.show_progress(View("Starting..."))
        notice_text = start_runs(cascade)
        while not (cascade.is_complete or cascade.blocking_reasons):
            cascade.follow(timeout, _ProgressReporter(cascade, output))
        view = _build_result_view(cascade)
        if notice_text:
            view.blocks.insert(0, Text(notice_text))
        output.show_result(view)
    except KeyboardInterrupt:
        _stop_after_interrupt(cascade, output)
        raise CommandInterrupted from None
    except StackError:
        output.show_progress(View("A request to Airflow failed", severity="bad"))
        raise
    except (DaglabError, TimeoutError) as error:
        output.show_result(build_error_view(error))
        return Result([], [], ok=False)
    return Result(cascade.runs, cascade.events, cascade.ok)


def validate_json_object(value: Json | None, parameter_name: str) -> Json:
    """Return the argument `value` as a JSON object. None becomes an empty dict.

    Raises:
        DaglabError: `value` is not a dict of JSON values. The message names `parameter_name`.
    """
    if not isinstance(value, dict | None):
        raise DaglabError(f"`{parameter_name}` must be a dict, but got a {type(value).__name__}.")
    try:
        return json.loads(json.dumps(value or {}, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise DaglabError(
            f"`{parameter_name}` must contain only JSON values: {error}. "
            "Use strings, finite numbers, booleans, None, lists and dicts."
        ) from None


def get_unpaused_dag(dag_id: str, cascade: Cascade) -> Dag:
    """Return the DAG `dag_id`, and cache it in `cascade`. Raise `DaglabError` if it is paused."""
    dag = session.get_dag(dag_id)
    if dag.is_paused:
        raise DaglabError(f'The DAG `{dag_id}` is paused. Call `daglab.unpause("{dag_id}")` first.')
    cascade.dags[dag_id] = dag
    return dag


def run(
    dag_id: str,
    conf: Json | None = None,
    *,
    logical_date: DateLike | None = None,
    partition_key: str | None = None,
    replace: bool = False,
    timeout: float = DEFAULT_TIMEOUT_SECONDS,
) -> Result:
    """Trigger a DAG, follow every DAG run that its asset events trigger, and display them all.

    Args:
        dag_id: The DAG to trigger.
        conf: The DAG run's configuration, which overrides the DAG's params.
        logical_date: The logical date. Without a UTC offset, it is in UTC, like `ds`.
        partition_key: The partition key, for a partitioned DAG.
        replace: Replace the existing DAG run for `logical_date`, if the new one is valid.
        timeout: The maximum time to wait, in seconds.
    """

    def start_runs(cascade: Cascade) -> None:
        run_date = parse_datetime(logical_date) if logical_date else None
        dag = get_unpaused_dag(dag_id, cascade)
        run_conf = validate_json_object(conf, "conf")
        if replace and run_date:
            replace_run(cascade, dag.id, run_conf, run_date, partition_key)
        else:
            timestamp = run_date.isoformat() if run_date else None
            cascade.trigger(dag.id, run_conf, logical_date=timestamp, partition_key=partition_key)

    return start_and_follow(start_runs, timeout)


def materialize(asset: str, *, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> Result:
    """Trigger the DAG that produces `asset`, and follow it for up to `timeout` seconds.

    This is what the Materialize button in the Airflow UI does.
    """

    def start_runs(cascade: Cascade) -> None:
        cascade.materialize(session.get_asset(asset).id)

    return start_and_follow(start_runs, timeout)


def emit(asset: str, *extras: Json, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> Result:
    """Post one event for `asset` for each dict in `extras`, or one event with no extra.

    Follow the DAG runs that the events trigger for up to `timeout` seconds.
    """

    def start_runs(cascade: Cascade) -> None:
        asset_id = session.get_asset(asset).id
        valid_extras = [validate_json_object(extra, "extra") for extra in extras]
        for extra in valid_extras or [{}]:
            cascade.emit(asset_id, extra)

    return start_and_follow(start_runs, timeout)


def follow(
    dag_id: str, run: Run | DateLike | None = None, *, timeout: float = DEFAULT_TIMEOUT_SECONDS
) -> Result:
    """Follow a run of `dag_id` for up to `timeout` seconds, and display it.

    `run` is a run id, or a logical date in the DAG's time zone. The default is the newest DAG
    run. If there is none yet, wait for the scheduler to create one.
    """

    def add_existing_run(cascade: Cascade) -> None:
        dag = get_unpaused_dag(dag_id, cascade)
        if run is None:
            description = f"a DAG run of `{dag_id}`"
            wait_until(lambda: list_runs(cascade.client, dag_id, 1), description, timeout)
        cascade.add_run(find_run(cascade.client, dag, run))

    return start_and_follow(add_existing_run, timeout)


@display_user_errors
def stop(dag_id: str) -> None:
    """Stop the queued and running DAG runs of `dag_id`. Airflow marks them as failed."""
    client = session.get_client()
    run_keys = list_active_run_keys(client, session.get_dag(dag_id).id)
    if not stop_runs(client, run_keys):
        raise DaglabError(
            f"The DAG runs of `{dag_id}` are marked as failed, but a task process has not exited "
            "yet. Wait a few seconds before you run the DAG again."
        )
    OutputArea().show_result(View(f"Stopped {format_count(len(run_keys), 'run')} of {dag_id}"))
