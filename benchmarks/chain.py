"""The benchmark pipeline: three DAGs connected by two assets, with four tasks; two use pandas."""

import os
import time
from collections.abc import Sequence
from unittest.mock import patch

from daglab.airflow_client.dags import set_paused
from daglab.polling import poll
from daglab.workspace import Workspace
from support.stock_kernel import StockClient

FILE_NAME = "chain.py"
FIRST_DAG_ID = "chain_extract"
LAST_DAG_ID = "chain_report"
STOCK_TIMEOUT_SECONDS = 400  # without fork, the first edit takes minutes

_SOURCE = """from airflow.sdk import Asset, Metadata, dag, task

RAW, CLEAN = Asset("chain_raw"), Asset("chain_clean")


@dag
def chain_extract():
    @task
    def make():
        return [EDIT, 2, 3]

    @task(outlets=[RAW])
    def publish(amounts):
        yield Metadata(RAW, {"amounts": amounts})

    publish(make())


@dag(schedule=[RAW])
def chain_transform():
    @task(outlets=[CLEAN])
    def double(triggering_asset_events=None):
        import pandas

        amounts = pandas.Series(triggering_asset_events[RAW][0].extra["amounts"])
        yield Metadata(CLEAN, {"amounts": (amounts * 2).tolist()})

    double()


@dag(schedule=[CLEAN])
def chain_report():
    @task
    def total(triggering_asset_events=None):
        import pandas

        return int(pandas.Series(triggering_asset_events[CLEAN][0].extra["amounts"]).sum())

    total()


chain_extract()
chain_transform()
chain_report()
"""


def _build_source(edit_number: int) -> str:
    return _SOURCE.replace("EDIT", str(edit_number))


def _compute_expected_total(edit_number: int) -> int:
    return 2 * (edit_number + 5)


def measure_edit(edit_number: int) -> float:
    """Return the seconds for `%%dag` and `daglab.run`, including both displays."""
    import daglab
    from daglab.notebook.commands import magic

    start_time = time.perf_counter()
    magic.save_dag_cell(FILE_NAME, _build_source(edit_number))
    result = daglab.run(FIRST_DAG_ID)
    seconds = time.perf_counter() - start_time
    assert result.xcom("total") == _compute_expected_total(edit_number)
    return seconds


def measure_interleaved_edits(
    workspaces: Sequence[Workspace], edit_count: int
) -> list[list[float]]:
    """Return the seconds of `edit_count` edits on each of the running `workspaces`.

    The workspaces alternate, so that a change in the machine's speed affects them equally.
    """
    seconds_by_workspace: list[list[float]] = [[] for _ in workspaces]
    workspace_indexes = list(range(len(workspaces)))
    for edit_index in range(edit_count):
        for workspace_index in workspace_indexes:
            with patch.dict(os.environ, DAGLAB_WORKSPACE=str(workspaces[workspace_index].root)):
                measure_edit(2 * edit_index)  # warm-up after the change of workspace
                seconds_by_workspace[workspace_index].append(measure_edit(2 * edit_index + 1))
        workspace_indexes.reverse()
    return seconds_by_workspace


def measure_stock_edit(workspace: Workspace, edit_number: int) -> float:
    """Return the seconds from edit to result on stock Airflow, with no display."""
    with StockClient(workspace.load_endpoints()) as client:
        runs_path = f"/dags/{LAST_DAG_ID}/dagRuns"
        previous_run_count = len(client.get_all_pages(runs_path, "dag_runs"))
        start_time = time.perf_counter()
        (workspace.dags / FILE_NAME).write_text(_build_source(edit_number))
        for dag_id in client.parse_file(FILE_NAME, force=True).dag_ids:
            if previous_run_count == 0:
                set_paused(client, dag_id, False)
        client.post(f"/dags/{FIRST_DAG_ID}/dagRuns", {"logical_date": None})
        for _ in poll(STOCK_TIMEOUT_SECONDS, initial_interval=0.1, max_interval=0.1):
            successful_runs = client.get_all_pages(
                runs_path, "dag_runs", state="success", order_by="id"
            )
            if len(successful_runs) > previous_run_count:
                break
        else:
            raise TimeoutError(
                f"No DAG run of {LAST_DAG_ID} succeeded in {STOCK_TIMEOUT_SECONDS} s."
            )
        task_path = f"{runs_path}/{successful_runs[-1]['dag_run_id']}/taskInstances/total"
        xcom = client.get(f"{task_path}/xcomEntries/return_value")
        assert xcom["value"] == _compute_expected_total(edit_number)
        return time.perf_counter() - start_time
