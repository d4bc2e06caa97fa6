"""Lets a check run its independent cases concurrently, and report on one DAG run at a time."""

from typing import Any

from daglab.airflow_client.client import ApiClientError
from daglab.checking import Cascade, Json, Lab, Run


def start_run(lab: Lab, dag_id: str, conf: Json | None = None, **fields: Any) -> Cascade:
    """Trigger `dag_id` with `conf` in a new cascade, and return the cascade without waiting.

    `fields` are other fields of the DAG run, such as `logical_date`.
    """
    lab.require(lab.dag(dag_id).tasks, f"The DAG `{dag_id}` has no tasks.")
    cascade = lab.cascade()
    try:
        cascade.trigger(dag_id, conf, **fields)
    except ApiClientError as error:
        lab.fail(f"Airflow refused to trigger the DAG `{dag_id}`.", seen=str(error))
    return cascade


def wait_for_run(
    lab: Lab, cascade: Cascade, *, may_fail: bool = False, may_wait: bool = False
) -> Run:
    """Wait for a `cascade` from `start_run`, and return its first DAG run.

    A later failure shows the inputs of that DAG run, and links to it. `Lab.follow` describes
    `may_fail` and `may_wait`.
    """
    lab.cascades.remove(cascade)
    lab.cascades.append(cascade)
    cascade.refresh()
    run = cascade.runs[0]
    lab.clear_run_inputs()
    if run.conf:
        lab.record_run_input("conf", run.conf)
    if run.logical_date:
        lab.record_run_input("logical_date", run.logical_date.isoformat())
    return lab.follow(cascade, may_fail=may_fail, may_wait=may_wait).runs[0]
