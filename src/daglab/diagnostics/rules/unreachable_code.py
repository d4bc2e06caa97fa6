"""Rules about a line of a task function that was not executed."""

import ast
from collections.abc import Iterator
from itertools import pairwise

from daglab.airflow_client.source_locations import format_location
from daglab.analysis.module import filter_nodes
from daglab.diagnostics.context import TaskContext
from daglab.diagnostics.models import Match, RuleGroup

UNREACHABLE_CODE_RULES = RuleGroup[TaskContext]("A line of a task function is not executed")

_ACCUMULATOR_METHODS = ("append", "extend", "add", "update")
_PYTHON_SENSOR_OPERATORS = ("@task.sensor", "PythonSensor")
_SENSOR_EXPLANATION = (
    "The return value of a sensor decides only whether the sensor is done. To push a value, return "
    "`PokeReturnValue(is_done=True, xcom_value=...)`."
)


def _list_statements_after_return(context: TaskContext) -> list[ast.stmt]:
    """Return each statement that directly follows an executed `return` in the same block."""
    if context.executed_lines is None:
        return []
    statements = []
    for node in (context.function, *context.function_nodes):
        for field_name in ("body", "orelse"):
            block = getattr(node, field_name, None)
            if not isinstance(block, list):
                continue
            for statement, next_statement in pairwise(block):
                if isinstance(statement, ast.Return) and context.is_executed(statement):
                    statements.append(next_statement)
    return statements


@UNREACHABLE_CODE_RULES.register(
    "after-return",
    symptom="A `yield Metadata(...)` or another statement has no effect.",
    explanation="The `return` directly above the statement ends the function.",
    fix="Move the statement above the `return`.",
    lesson=8,
)
def find_statements_after_return(context: TaskContext) -> Iterator[Match]:
    """Match each statement that an executed `return` makes unreachable."""
    for statement in _list_statements_after_return(context):
        observation = f"A statement in task `{context.task_id}` was not executed."
        yield Match(observation, context.module.get_location(statement))


def _is_accumulation(node: ast.AST) -> bool:
    """Return True if `node` adds to a collection, or updates a variable from its own value."""
    if isinstance(node, ast.Assign):
        operands = {ast.unparse(operand) for operand in ast.walk(node.value)}
        return any(
            isinstance(target, ast.Subscript) or ast.unparse(target) in operands
            for target in node.targets
        )
    if isinstance(node, ast.Attribute):
        return node.attr in _ACCUMULATOR_METHODS
    return isinstance(node, ast.AugAssign)


@UNREACHABLE_CODE_RULES.register(
    "return-in-a-loop",
    symptom="A loop processes only its first item.",
    explanation="The loop body ends with a `return` that has no condition.",
    fix="To process every item, move the `return` below the loop, with the same indentation as "
    "`for`.",
    lesson=0,
)
def find_returns_in_loops(context: TaskContext) -> Iterator[Match]:
    """Match an unconditional `return` at the end of a loop that accumulates a result."""
    for loop in filter_nodes(context.function_nodes, ast.For):
        last_statement = loop.body[-1]
        if not isinstance(last_statement, ast.Return) or not context.is_executed(last_statement):
            continue
        has_continue = any(isinstance(node, ast.Continue) for node in ast.walk(loop))
        # A loop that accumulates nothing is a common way to take the first item.
        if not has_continue and any(map(_is_accumulation, ast.walk(loop))):
            observation = f"Task `{context.task_id}` returned in the first iteration of a loop."
            yield Match(observation, context.module.get_location(last_statement))


def _describe_early_exit(context: TaskContext, node: ast.AST, construct_text: str) -> str:
    """Return a sentence with the last executed line, and the line of the unexecuted `node`."""
    file, line = context.module.get_location(node)
    dags_directory = context.run_context.sources.path
    last_location = format_location(dags_directory, file, context.record.last_line or 0)
    unexecuted_location = format_location(dags_directory, file, line)
    return (
        f"The function ended on {last_location}, and did not execute {construct_text} on "
        f"{unexecuted_location}."
    )


def _describe_event_construct(node: ast.AST) -> str | None:
    """Return a noun phrase for `node` if it adds data to an asset event, or else None."""
    if isinstance(node, ast.Yield):
        return "the `yield`"
    if isinstance(node, ast.Attribute) and node.attr == "add_partitions":
        return "the call of `add_partitions`"
    if isinstance(node, ast.Subscript) and "outlet_events" in ast.unparse(node.value):
        return "the use of `outlet_events`"
    return None


@UNREACHABLE_CODE_RULES.register(
    "event-without-its-line",
    symptom="A task returns early, and still emits an asset event with an empty `extra`.",
    explanation="A task that succeeds emits an asset event for each outlet, even if the task sets "
    "no `extra`.",
    lesson=8,
)
def find_unexecuted_event_updates(context: TaskContext) -> Iterator[Match]:
    """Match an empty asset event from a task that ended before the code that sets its `extra`."""
    empty_events = [
        event for event in context.instance.events if not event.extra and not event.partition_key
    ]
    if not empty_events or context.executed_lines is None or context.record.outlet_metadata:
        return
    if _list_statements_after_return(context):  # reported as `after-return`
        return
    for node in context.function_nodes:
        if (construct := _describe_event_construct(node)) and not context.is_executed(node):
            yield Match(
                f"Task `{context.task_id}` emitted an asset event for `{empty_events[0].asset}` "
                f"with an empty `extra`. {_describe_early_exit(context, node, construct)}"
            )
            return


def _describe_xcom_construct(context: TaskContext, node: ast.AST) -> str | None:
    """Return a noun phrase for `node` if it returns a value or pushes an XCom, or else None."""
    if isinstance(node, ast.Return) and node.value and ast.unparse(node.value) != "None":
        return "the `return`"
    # Only the latest try is traced, and an earlier try may have executed the push.
    if isinstance(node, ast.Attribute) and node.attr == "xcom_push" and context.instance.tries == 1:
        return "the call of `xcom_push`"
    return None


@UNREACHABLE_CODE_RULES.register(
    "no-result",
    symptom="A task that has a `return` or an `xcom_push` pushes no XCom.",
    explanation="The task function ended before it executed the `return` or the `xcom_push`.",
    lesson=2,
)
def find_unexecuted_xcom_pushes(context: TaskContext) -> Iterator[Match]:
    """Match a successful task without XComs that ended before a `return` or an `xcom_push`."""
    if not context.has_succeeded or context.instance.xcom_keys or context.executed_lines is None:
        return
    if context.parsed_task.is_branch or context.parsed_task.is_short_circuit:
        return
    if _list_statements_after_return(context):  # reported as `after-return`
        return
    for node in context.function_nodes:
        if (construct := _describe_xcom_construct(context, node)) and not context.is_executed(node):
            if isinstance(node, ast.Return) and context.task.operator in _PYTHON_SENSOR_OPERATORS:
                explanation = _SENSOR_EXPLANATION
            else:
                explanation = _describe_early_exit(context, node, construct)
            yield Match(f"Task `{context.task_id}` pushed no XCom.", explanation=explanation)
            return
