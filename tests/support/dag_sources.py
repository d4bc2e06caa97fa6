"""Builds and saves small DAG files for the tests of the notebook commands."""

from textwrap import dedent, indent

from daglab.notebook.commands.magic import save_dag_cell

IMPORTS = "import time, pendulum\nfrom airflow.sdk import *\n"


def build_single_task_dag(dag_id, body, task_options="", dag_options=""):
    """Return the source of a DAG whose only task, `work`, runs the one-line `body`."""
    return (
        f"@dag({dag_options})\ndef {dag_id}():\n    @task({task_options})\n"
        f"    def work(params=None, triggering_asset_events=None):\n        {body}\n"
        f"    work()\n{dag_id}()\n"
    )


def save_single_task_dag(dag_id, body, task_options="", dag_options=""):
    """Save `build_single_task_dag(...)` as `dag_id`.py. `body` is on line 8 of the cell."""
    source = build_single_task_dag(dag_id, body, task_options, dag_options)
    save_dag_cell(f"{dag_id}.py", IMPORTS + source)


def save_dag(dag_id, body, dag_options=""):
    """Save `dag_id`.py, with `body` inside a `with DAG(...)` block."""
    header = f"{IMPORTS}with DAG('{dag_id}', {dag_options}):\n"
    save_dag_cell(f"{dag_id}.py", header + indent(dedent(body), "    ") + "\n")
