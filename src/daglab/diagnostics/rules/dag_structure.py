"""Rules about code in a DAG file that has no effect on the DAG, or an unexpected one."""

import ast
import re
from collections.abc import Iterator
from difflib import get_close_matches

from daglab.analysis.module import Module, filter_nodes, list_names
from daglab.diagnostics.context import RunContext
from daglab.diagnostics.models import Match, RuleGroup

DAG_STRUCTURE_RULES = RuleGroup[RunContext]("The DAG differs from what its code suggests")


@DAG_STRUCTURE_RULES.register(
    "task-not-called",
    symptom="A task is missing from the graph.",
    explanation="A `@task` or `@task_group` function adds tasks to the DAG only when it is called.",
    fix="Call the function in the DAG body.",
    lesson=1,
)
def find_uncalled_task_functions(context: RunContext) -> Iterator[Match]:
    """Match each `@task` or `@task_group` function in the DAG body that is never referenced."""
    module = context.module
    function_locations = (task.function_location for task in context.dag_record.tasks.values())
    task_functions = [
        module.get_function_at_line(line)
        for file, line in filter(None, function_locations)
        if file == module.file
    ]
    dag_bodies = {module.parents[function] for function in task_functions if function}
    dag_bodies.discard(module.tree)
    for function in module.functions:
        parent = module.parents[function]
        is_in_dag_body = parent in dag_bodies or getattr(parent, "name", None) == context.dag.id
        is_unused = function not in task_functions and not module.is_referenced(function)
        if is_in_dag_body and is_unused and module.has_decorator(function, "task", "task_group"):
            yield Match(
                f"The function `{function.name}` is never called.",
                module.get_location(function),
                fix=f"Call `{function.name}(...)` in the DAG body.",
            )


def _is_presence_check(module: Module, line: int) -> bool:
    """Return True if the condition on `line` may test only whether a variable holds a task.

    An example is `if previous: previous >> task`, where `previous` starts as None.
    """
    expressions = module.list_expressions_on_line(line)
    variable_names = list_names(expressions)
    ancestors = list(module.iter_ancestors(expressions[0]))
    enclosing_functions = filter_nodes(ancestors, ast.FunctionDef)
    if enclosing_functions:
        parameters = enclosing_functions[0].args.args
        if any(parameter.arg in variable_names for parameter in parameters):
            return True
    if any(re.search(rf"\b{name} = None\b", module.text) for name in variable_names):
        return True
    is_in_loop = any(isinstance(ancestor, ast.For | ast.While) for ancestor in ancestors)
    return is_in_loop and not filter_nodes(expressions, ast.Compare)


@DAG_STRUCTURE_RULES.register(
    "if-on-result",
    symptom="An `if` in the DAG body always takes the same branch.",
    explanation="Python evaluates a condition in the DAG body at parse time, before any task runs. "
    "The condition tests the `XComArg` and not the return value, so its result is always the same.",
    fix="Make the decision inside a task, with `@task.branch` or `@task.short_circuit`.",
    lesson=3,
)
def find_conditions_on_xcom_args(context: RunContext) -> Iterator[Match]:
    """Match each parse-time condition that tests the `XComArg` of a task in the DAG."""
    for bool_use in context.dag_record.bool_uses:
        if bool_use.name not in context.dag.tasks:
            continue
        file, line = bool_use.location
        if not _is_presence_check(context.sources.load_module(file), line):
            observation = f"A condition tests the `XComArg` of task `{bool_use.name}`."
            yield Match(observation, bool_use.location)


@DAG_STRUCTURE_RULES.register(
    "not-an-asset",
    symptom="A task with `outlets` emits no asset event.",
    explanation="Airflow ignores an item of `inlets` or `outlets` that is not an `Asset`.",
    fix="Wrap each name or URI in `Asset(...)`, and put the assets in one flat list.",
    lesson=6,
)
def find_non_asset_inlets_and_outlets(context: RunContext) -> Iterator[Match]:
    """Match each `inlets` or `outlets` list that contains something other than an asset."""
    for task_id, task in context.dag_record.tasks.items():
        for argument_name, entry_repr in task.non_asset_entries.items():
            observation = f"The `{argument_name}` of task `{task_id}` contain `{entry_repr}`."
            yield Match(observation, task.function_location)


@DAG_STRUCTURE_RULES.register(
    "task-in-no-dag",
    symptom="An operator is missing from the graph.",
    explanation="An operator that is created outside a DAG body belongs to no DAG.",
    fix="Create the operator inside the DAG body, or pass `dag=` to the operator.",
    lesson=1,
)
def find_tasks_without_dag(context: RunContext) -> Iterator[Match]:
    """Match each operator in the DAG file that belongs to no DAG."""
    for task_id in context.dag_record.tasks_without_dag:
        location = context.module.find_unique_line(f'"{task_id}"')
        yield Match(f"Task `{task_id}` is not part of any DAG.", location)


@DAG_STRUCTURE_RULES.register(
    "default-ignored-by-tasks",
    symptom="A setting in `default_args` has no effect.",
    explanation="Airflow ignores a key of `default_args` that no task accepts as an argument.",
    lesson=1,
)
def find_ignored_default_args(context: RunContext) -> Iterator[Match]:
    """Match each key of `default_args` that no task of the DAG accepts."""
    for key, is_dag_argument in context.dag_record.ignored_default_args.items():
        observation = f"No task of DAG `{context.dag.id}` accepts the argument `{key}`."
        if is_dag_argument:
            observation += f" `{key}` is an argument of the DAG itself."
        yield Match(observation)


@DAG_STRUCTURE_RULES.register(
    "conf-for-no-param",
    symptom="A DAG run uses the default value of a param, although it was triggered with a value.",
    explanation="A key in `conf` overrides a param only if the names are exactly the same.",
    lesson=2,
)
def find_misspelled_param_names(context: RunContext) -> Iterator[Match]:
    """Match each `conf` key that is not a param, and resembles a param that was not set."""
    conf, params = context.run.conf, context.dag.params
    unset_params = [name for name in params if name not in conf]
    for key in conf:
        if key in params:
            continue
        for param in get_close_matches(key.lower(), unset_params, n=1, cutoff=0.75):
            yield Match(
                f"The `conf` of the DAG run has the key `{key}`, which is not a param of DAG "
                f"`{context.dag.id}`. The param `{param}` kept its default value."
            )


@DAG_STRUCTURE_RULES.register(
    "into-a-group",
    symptom="After `first() >> group()`, the first task of the group does not wait for `first`.",
    explanation="If a `@task_group` function returns an `XComArg`, `>>` sets the dependency only "
    "on the task of that `XComArg`.",
    lesson=4,
)
def find_partial_task_group_dependencies(context: RunContext) -> Iterator[Match]:
    """Match a dependency that enters a task group downstream of one of the group's root tasks."""
    dag = context.dag
    for task in dag.tasks.values():
        group_id = task.id.rpartition(".")[0]
        if not group_id or task.is_mapped:
            continue
        group_prefix = f"{group_id}."
        external_task_ids = {
            task_id for task_id in task.upstream if not task_id.startswith(group_prefix)
        }
        external_task_ids -= set(context.dag_record.tasks[task.id].argument_task_ids)
        if not external_task_ids:
            continue
        root_task_ids = [
            task_id
            for task_id in dag.get_upstream_task_ids(task.id)
            if task_id.startswith(group_prefix) and not dag.tasks[task_id].upstream
        ]
        if not root_task_ids:
            continue
        for external_id in sorted(external_task_ids):
            yield Match(
                f"Task `{task.id}` is downstream of `{external_id}`, but `{min(root_task_ids)}`, "
                f"an earlier task in the task group `{group_id}`, is not downstream of "
                f"`{external_id}`."
            )
