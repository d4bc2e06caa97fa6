"""Commands that operate a DAG: backfill, clear and respond. Each follows the affected DAG runs."""

from daglab.airflow_client.cascade import Cascade
from daglab.airflow_client.client import Json
from daglab.airflow_client.dates import DateLike
from daglab.airflow_client.operations import clear_task, find_run, respond_to_task, start_backfill
from daglab.airflow_client.runs import Run
from daglab.formatting import format_count
from daglab.notebook.commands.dag_runs import (
    DEFAULT_TIMEOUT_SECONDS,
    Result,
    get_unpaused_dag,
    start_and_follow,
    validate_json_object,
)

BACKFILL_TIMEOUT_SECONDS = 900


def backfill(
    dag_id: str,
    first: DateLike,
    last: DateLike,
    *,
    reprocess: str = "none",
    timeout: float = BACKFILL_TIMEOUT_SECONDS,
) -> Result:
    """Run a DAG for each logical date of its schedule from `first` to `last`, inclusive.

    Args:
        dag_id: The DAG to backfill.
        first: The first day or time. Without a UTC offset, it is in the DAG's time zone.
        last: The last day or time, in the same format.
        reprocess: Which existing DAG runs to run again: "none", "failed" or "completed".
        timeout: The maximum time to wait, in seconds.
    """

    def start_runs(cascade: Cascade) -> str | None:
        dag = get_unpaused_dag(dag_id, cascade)
        skipped_count = start_backfill(cascade, dag, first, last, reprocess)
        if not skipped_count:
            return None
        date_count_text = format_count(skipped_count, "logical date")
        notice_text = f"Airflow skipped {date_count_text} that already had a DAG run."
        if reprocess == "completed":
            return notice_text
        return f'{notice_text} Pass `reprocess="completed"` to run finished DAG runs again.'

    return start_and_follow(start_runs, timeout)


def clear(
    dag_id: str,
    task_id: str,
    run: Run | DateLike | None = None,
    *,
    downstream: bool = True,
    timeout: float = DEFAULT_TIMEOUT_SECONDS,
) -> Result:
    """Clear a task instance so that it runs again, as the Clear button in the Airflow UI does.

    Args:
        dag_id: The DAG that has the task.
        task_id: The task to clear.
        run: A run id, or a logical date in the DAG's time zone. The default is the newest run.
        downstream: Also clear the downstream tasks.
        timeout: The maximum time to wait, in seconds.
    """

    def start_runs(cascade: Cascade) -> None:
        dag = get_unpaused_dag(dag_id, cascade)
        clear_task(cascade, dag, task_id, find_run(cascade.client, dag, run), downstream)

    return start_and_follow(start_runs, timeout)


def respond(
    dag_id: str,
    task_id: str,
    *options: str,
    values: Json | None = None,
    run: Run | DateLike | None = None,
    timeout: float = DEFAULT_TIMEOUT_SECONDS,
) -> Result:
    """Respond to a task that is waiting for human input.

    Args:
        dag_id: The DAG that has the task.
        task_id: The waiting task.
        options: The options to choose.
        values: Values for the params of the task's form, by name.
        run: A run id, or a logical date in the DAG's time zone. The default is the DAG run that
            has waited longest.
        timeout: The maximum time to wait, in seconds.
    """

    def start_runs(cascade: Cascade) -> None:
        dag = get_unpaused_dag(dag_id, cascade)
        selected_run = None if run is None else find_run(cascade.client, dag, run)
        form_values = validate_json_object(values, "values")
        respond_to_task(cascade, dag, task_id, selected_run, options, form_values)

    return start_and_follow(start_runs, timeout)
