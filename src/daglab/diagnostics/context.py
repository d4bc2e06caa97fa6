"""The inputs of the rules about a saved file, a DAG run and a task instance."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from daglab.airflow_client.cascade import Cascade
from daglab.airflow_client.dags import Dag, Task
from daglab.airflow_client.runs import Run, TaskRun
from daglab.analysis.module import FunctionNode, Module, SourceDirectory, walk_scope
from daglab.trace_models import DagRecord, ParsedTask, SourceLocation, TaskRecord

UNSUCCESSFUL_STATES = ("skipped", "failed", "upstream_failed")


@dataclass
class SaveContext:
    """A DAG file that Airflow parsed without an error, and the ids of its DAGs."""

    module: Module
    dag_ids: list[str]


@dataclass
class RunContext:
    """One DAG run, its DAG, and what was recorded when the DAG was parsed."""

    run: Run
    dag: Dag
    dag_record: DagRecord
    cascade: Cascade
    sources: SourceDirectory

    @property
    def module(self) -> Module:
        """The parsed source of the file that defines the DAG."""
        return self.sources.load_module(self.dag.file)

    def get_instances(self, task_id: str) -> list[TaskRun]:
        """Return the task instances of `task_id` in this DAG run."""
        return self._instances_by_task_id.get(task_id, [])

    def get_states(self, task_id: str) -> set[str]:
        """Return the distinct states of the task instances of `task_id`."""
        return {instance.state for instance in self.get_instances(task_id)}

    @cached_property
    def _instances_by_task_id(self) -> dict[str, list[TaskRun]]:
        instances_by_task_id: dict[str, list[TaskRun]] = {}
        for instance in self.run.tasks:
            instances_by_task_id.setdefault(instance.id, []).append(instance)
        return instances_by_task_id


@dataclass
class TaskContext:
    """One task instance, and what was recorded when it was parsed and executed."""

    run_context: RunContext
    instance: TaskRun
    parsed_task: ParsedTask
    record: TaskRecord  # empty if the task instance had no process, or the process wrote no record

    @property
    def task_id(self) -> str:
        """The id of the task."""
        return self.instance.id

    @property
    def run(self) -> Run:
        """The DAG run of the task instance."""
        return self.instance.run

    @property
    def dag(self) -> Dag:
        """The DAG of the task."""
        return self.run_context.dag

    @property
    def task(self) -> Task:
        """The task's definition, as the REST API reports it."""
        return self.dag.tasks[self.task_id]

    @property
    def has_succeeded(self) -> bool:
        """Whether the task instance is in the state `success`."""
        return self.instance.state == "success"

    @property
    def location(self) -> SourceLocation | None:
        """The `def` line of the task function, or else the only line that quotes the task id."""
        if self.function:
            return self.module.get_location(self.function)
        dag_module = self.run_context.module
        double_quoted_location = dag_module.find_unique_line(f'"{self.task_id}"')
        return double_quoted_location or dag_module.find_unique_line(f"'{self.task_id}'")

    @cached_property
    def module(self) -> Module:
        """The file that defines the task function, or the DAG file if the task has no function."""
        if location := self.parsed_task.function_location:
            file, _line = location
            return self.run_context.sources.load_module(file)
        return self.run_context.module

    @cached_property
    def function(self) -> FunctionNode | None:
        """The task function, if the task has one in dags/."""
        if location := self.parsed_task.function_location:
            _file, line = location
            return self.module.get_function_at_line(line)
        return None

    @cached_property
    def function_nodes(self) -> list[ast.AST]:
        """The nodes in the body of the task function, excluding nested functions and classes."""
        return list(self._walk_function_body())

    @cached_property
    def executed_lines(self) -> set[int] | None:
        """The executed lines of the task function's file, or None if they were not traced."""
        if self.record.executed_lines is None or not self.record.last_line or not self.function:
            return None
        return set(self.record.executed_lines.get(self.module.file, ()))

    def is_executed(self, node: ast.AST) -> bool:
        """Return True if the trace has a line of the statement that contains `node`."""
        enclosing_nodes = (node, *self.module.iter_ancestors(node))
        statement = next(
            enclosing_node
            for enclosing_node in enclosing_nodes
            if isinstance(enclosing_node, ast.stmt)
        )
        statement_lines = range(statement.lineno, (statement.end_lineno or 0) + 1)
        return not (self.executed_lines or set()).isdisjoint(statement_lines)

    def _walk_function_body(self) -> Iterator[ast.AST]:
        if self.function is None:
            return
        for statement in self.function.body:
            if not isinstance(statement, FunctionNode | ast.ClassDef):
                yield statement
                yield from walk_scope(statement)
