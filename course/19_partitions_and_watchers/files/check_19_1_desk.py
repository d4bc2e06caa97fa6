"""The check of exercise 19.1 runs these DAGs to simulate the returns desk."""

import os
from pathlib import Path

import lake
from airflow.sdk import dag, get_current_context, task

FLAG = Path(os.environ["AIRFLOW_HOME"]) / "returns.flag"
INBOX = "19/ex1/inbox/"


def load_answer_dag():
    """Parse the answer's file, and return the DAG `book_returns`."""
    from airflow.dag_processing.dagbag import DagBag

    return DagBag(Path(__file__).with_name("ex_19_1.py")).dags["book_returns"]


def iterate_watchers(condition):
    """Yield the watchers of every asset in the asset expression `condition`."""
    yield from getattr(condition, "watchers", ())
    for operand in getattr(condition, "objects", ()):
        yield from iterate_watchers(operand)


def describe_trigger(trigger):
    """Return the path that `trigger` polls, whether that is FLAG, and the interval in seconds."""
    _, arguments = trigger.serialize()
    path = Path(arguments.get("directory", ""), arguments.get("filename", ""))
    if arguments.get("filepath"):
        path = Path(arguments["filepath"])
    return {"path": str(path), "is_flag": path == FLAG, "seconds": arguments.get("poke_interval")}


@dag(tags=["check"])
def check_19_1_desk():
    @task
    def create_flag():
        """Describe the answer's watchers. Create FLAG only if one of them will delete it."""
        condition = load_answer_dag().timetable.asset_condition
        triggers = [describe_trigger(watcher.trigger) for watcher in iterate_watchers(condition)]
        if any(trigger["is_flag"] and trigger["seconds"] <= 1 for trigger in triggers):
            FLAG.touch()
        return triggers

    create_flag()


@dag(tags=["check"])
def check_19_1_late_notes():
    @task
    def book_during_returns(dag_run):
        """Execute `book`, and write one of the conf's `parcels` as a note after each listing.

        Return the result of `book` and the parcels that were written. Return None if `book`
        cannot be executed outside its own DAG run.
        """
        pending_parcels, written_parcels = list(dag_run.conf["parcels"]), []
        list_keys = lake.keys

        def list_keys_and_write_note(prefix):
            keys = list_keys(prefix)
            if pending_parcels:
                parcel_count = pending_parcels.pop()
                lake.write_json(f"{INBOX}late-{parcel_count}.json", {"parcels": parcel_count})
                written_parcels.append(parcel_count)
            return keys

        lake.keys = list_keys_and_write_note
        operator = load_answer_dag().get_task("book")
        if operator.upstream_task_ids or operator.downstream_task_ids:
            return None
        try:
            result = operator.execute(get_current_context())
        except Exception:
            return None
        return {"result": result, "written_parcels": written_parcels}

    book_during_returns()


check_19_1_desk()
check_19_1_late_notes()
