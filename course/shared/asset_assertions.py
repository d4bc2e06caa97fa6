"""Assertions on how an answer's DAGs emit and consume asset events. None triggers a DAG run."""

import ast
from collections.abc import Collection, Iterator

from daglab.airflow_client.dags import Task
from daglab.checking import Dag, Lab

type Function = ast.FunctionDef | ast.AsyncFunctionDef

_BUCKET_WRITE_FUNCTIONS = ("write", "write_json", "put_object")


def walk_answer(lab: Lab) -> Iterator[ast.AST]:
    """Yield every syntax node of the answer's files."""
    for answer_file in lab.answer:
        yield from ast.walk(ast.parse(answer_file.text))


def list_answer_functions(lab: Lab) -> list[Function]:
    """Return every function definition in the answer, including nested functions."""
    return [
        node
        for node in walk_answer(lab)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    ]


def assert_no_time_schedule(lab: Lab, dag_id: str) -> None:
    """Assert that the scheduler never creates a DAG run of `dag_id` because of the time."""
    dag = lab.dag(dag_id)
    lab.require(
        not dag.has_time_schedule,
        f"The DAG `{dag_id}` has a time schedule, but only asset events may trigger it.",
        seen=dag.schedule,
    )


def assert_events_not_batched(lab: Lab) -> None:
    """Assert that the answer does not pass `batch_asset_events=True`.

    This inspects the source, because events share a DAG run only by a race, and the REST API does
    not return the option.
    """
    for node in walk_answer(lab):
        if isinstance(node, ast.keyword) and node.arg == "batch_asset_events":
            lab.require(
                ast.unparse(node.value) != "True",
                "With `batch_asset_events=True`, several asset events can share one DAG run.",
            )


def find_dependent_functions(functions: list[Function], names: Collection[str]) -> set[str]:
    """Return `names` and the names of the `functions` that refer to them, directly or not."""
    dependent_names = set(names)
    while new_names := {
        function.name
        for function in functions
        for node in ast.walk(function)
        if function.name not in dependent_names
        and getattr(node, "id", getattr(node, "attr", None)) in dependent_names
    }:
        dependent_names |= new_names
    return dependent_names


def assert_event_follows_write(
    lab: Lab, dag: Dag, asset: str, write_functions: Collection[str] = _BUCKET_WRITE_FUNCTIONS
) -> None:
    """Assert that each task with the outlet `asset` writes data, or waits for a task that does.

    A task writes if its function refers to one of `write_functions`, directly or not. A task whose
    id is not the name of a function is assumed to write, unless it is an `EmptyOperator`.
    """
    functions = list_answer_functions(lab)
    writer_names = find_dependent_functions(functions, write_functions)
    non_writer_names = {function.name for function in functions} - writer_names

    def is_writer(task: Task) -> bool:
        return task.operator != "EmptyOperator" and task.id not in non_writer_names

    def ends_after_write(task: Task) -> bool:
        if is_writer(task):
            return True
        if task.trigger_rule == "always" or not task.upstream:
            return False
        upstream_results = [ends_after_write(dag.tasks[task_id]) for task_id in task.upstream]
        waits_for_one_task = task.trigger_rule.startswith("one_")
        return all(upstream_results) if waits_for_one_task else any(upstream_results)

    if not any(map(is_writer, dag.tasks.values())):
        return  # the assertions on the stored objects report this answer
    for task in dag.tasks.values():
        if asset in task.outlets:
            lab.require(
                ends_after_write(task),
                f"The task `{task.id}` has the outlet `{asset}`, but it neither stores the data "
                "nor waits for the task that does. The task can emit the event before the data "
                "is stored.",
                seen=f"upstream tasks: {', '.join(task.upstream) or 'none'}; "
                f"trigger rule: {task.trigger_rule}",
            )
