"""`Lab` methods that inspect the parsed DAGs, tasks and assets, and the answer's source."""

import ast
from datetime import timedelta
from itertools import pairwise

from daglab.airflow_client.client import build_path
from daglab.airflow_client.dags import Asset, Dag, Task
from daglab.analysis import sources
from daglab.checking.lab.assertions import Assertions, Causes, join_names


class DagAssertions(Assertions):
    """Assertions on what Airflow parsed. None of them triggers a DAG run."""

    @property
    def dags(self) -> dict[str, Dag]:
        """The DAGs of the fixtures and of the answer, by DAG id."""
        return {
            dag.id: dag
            for save_result in (*self.fixtures, *self.answer)
            for dag in save_result.dags
        }

    @property
    def answer_dags(self) -> list[Dag]:
        """The DAGs that the answer's files define."""
        return [dag for save_result in self.answer for dag in save_result.dags]

    def dag(self, dag_id: str) -> Dag:
        """Return the DAG `dag_id`. Fail if neither the answer nor a fixture defines it."""
        if dag_id not in self.dags:
            self.fail(
                f"The answer defines no DAG with the id `{dag_id}`.",
                expected=dag_id,
                seen=join_names(dag.id for dag in self.answer_dags),
            )
        return self.dags[dag_id]

    def task(self, dag_id: str, task_id: str) -> Task:
        """Return the task `task_id` of the DAG `dag_id`. Fail if it does not exist."""
        tasks = self.dag(dag_id).tasks
        if task_id not in tasks:
            message = f"The DAG `{dag_id}` has no task `{task_id}`."
            self.fail(message, expected=task_id, seen=join_names(tasks))
        return tasks[task_id]

    def asset(self, name: str) -> Asset:
        """Return the asset called `name`. Fail if no DAG of the exercise uses it."""
        assets: dict[str, Asset] = {}
        for dag in self.dags.values():
            assets.update(dag.assets)
        if name not in assets:
            message = f"No DAG uses an asset named `{name}`."
            self.fail(message, expected=name, seen=join_names(assets))
        return assets[name]

    def producer(self, asset: str) -> Dag:
        """Return the answer's DAG that has `asset` as an outlet. Fail unless exactly one does."""
        outlets_by_dag_id = {
            dag.id: {name for task in dag.tasks.values() for name in task.outlets}
            for dag in self.answer_dags
        }
        producer_ids = [dag_id for dag_id, outlets in outlets_by_dag_id.items() if asset in outlets]
        if not producer_ids:
            outlet_names = sorted(name for names in outlets_by_dag_id.values() for name in names)
            message = f"No task has `{asset}` as an outlet."
            self.fail(message, expected=asset, seen=join_names(outlet_names))
        self.require(
            len(producer_ids) == 1,
            f"{len(producer_ids)} DAGs have `{asset}` as an outlet, but the exercise needs "
            "exactly one.",
            seen=join_names(producer_ids),
        )
        return self.dags[producer_ids[0]]

    def kind(self, dag_id: str, task_id: str, *operators: str) -> None:
        """Assert that the task is created with one of `operators`, such as "@task.bash"."""
        operator = self.task(dag_id, task_id).operator
        if operator not in operators:
            operators_text = " or ".join(f"`{name}`" for name in operators)
            self.fail(
                f"The task `{task_id}` is not created with {operators_text}.",
                expected=" or ".join(operators),
                seen=operator,
            )

    def in_order(self, dag_id: str, *task_ids: str) -> None:
        """Assert that each of `task_ids` is downstream of the previous one, directly or not."""
        tasks = [self.task(dag_id, task_id) for task_id in task_ids]
        for upstream, downstream in pairwise(tasks):
            upstream_ids = self.dag(dag_id).get_upstream_task_ids(downstream.id)
            self.require(
                upstream.id in upstream_ids,
                f"The task `{downstream.id}` does not wait for `{upstream.id}`. It must be "
                f"downstream of `{upstream.id}`.",
                seen=f"upstream tasks: {join_names(sorted(upstream_ids))}",
            )

    def started_only_by(self, dag: Dag, asset: str, *, causes: Causes = ()) -> None:
        """Assert that `asset` is the only asset in the schedule of `dag`."""
        description = f"the list of assets in the schedule of `{dag.id}`"
        self.expect(description, dag.schedule_asset_names, [asset], causes=causes)

    def is_parseable(self, dag_id: str) -> bool:
        """Parse the file of `dag_id` again with the current bucket. Return True on success."""
        return not self._client.parse_file(self.dag(dag_id).file, force=True).error

    def get_execution_timeout(self, dag_id: str, task_id: str) -> float | None:
        """Return the task's `execution_timeout` in seconds, or None if it has none."""
        path = build_path("dags", dag_id, "tasks", self.task(dag_id, task_id).id)
        timeout_fields = self._client.get(path)["execution_timeout"]
        if not timeout_fields:
            return None
        duration = timedelta(
            timeout_fields["days"], timeout_fields["seconds"], timeout_fields["microseconds"]
        )
        return duration.total_seconds()

    # The remaining methods are for exercises about the form of the source code.

    def _parse_answer_files(self) -> list[ast.Module]:
        return [
            tree for save_result in self.answer if (tree := sources.parse_python(save_result.text))
        ]

    def uses(self, name: str) -> bool:
        """Return whether the answer uses the Airflow `name` ("asset.multi"), under any import."""
        return any(name in sources.list_airflow_names(tree) for tree in self._parse_answer_files())

    def list_imported_names(self) -> set[str]:
        """Return the fully qualified name of every imported object that the answer uses."""
        return {
            name
            for tree in self._parse_answer_files()
            for name in sources.resolve_imported_names(tree).values()
        }

    def callers(self, *called: str) -> list[str]:
        """Return the names of the answer's functions that call any of `called` ("lake.read").

        A call belongs to the innermost function that contains it.
        """
        caller_names = []
        for tree in self._parse_answer_files():
            qualified_names = sources.resolve_imported_names(tree)
            enclosing_functions: dict[ast.AST, ast.AST] = {}
            for node in ast.walk(tree):  # breadth first, so inner functions overwrite outer ones
                if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
                    enclosing_functions |= dict.fromkeys(ast.walk(node), node)
            calling_functions = dict.fromkeys(
                function
                for node, function in enclosing_functions.items()
                if isinstance(node, ast.Call)
                and qualified_names.get(node.func, ast.unparse(node.func)) in called
            )
            caller_names += [getattr(function, "name", "lambda") for function in calling_functions]
        return caller_names

    def words(self) -> set[str]:
        """Return every variable name, attribute name and string literal in the answer's code."""
        field_values = (
            getattr(node, field_name, None)
            for tree in self._parse_answer_files()
            for node in ast.walk(tree)
            for field_name in ("id", "attr", "value")
        )
        return {value for value in field_values if isinstance(value, str)}
