"""Rules about dates that are None, and about empty data intervals."""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace

from daglab.airflow_client.runs import Run
from daglab.analysis.module import list_names
from daglab.diagnostics.airflow2 import REMOVED_DATE_KEYS
from daglab.diagnostics.context import TaskContext
from daglab.diagnostics.models import Diagnostic, Match, RuleGroup
from daglab.trace_models import DATE_KEYS_PATTERN, SourceLocation

DATE_RULES = RuleGroup[TaskContext]("A date is missing, or the data interval is empty")

MISSING_DATE_EXPLANATION = (
    "An asset-triggered DAG run never has a logical date. A manually triggered DAG run has one "
    "only if it is triggered with one."
)
MISSING_DATE_FIX = (
    "If the task needs a logical date, trigger the DAG run with one. If the task must also work "
    "without a logical date, use `dag_run.run_after`, which every DAG run has."
)
ASSET_TRIGGERED_DATE_FIX = (
    "Use `dag_run.run_after`, which every DAG run has, or a date in the asset event's `extra`."
)
MISSING_DATE_RULE_IDS = ("no-logical-date", "date-is-none")
_PARTITION_FIX = "Use `dag_run.partition_key`, which identifies the partition of this DAG run."
_PARTITION_LESSON = 19
_CONDITION_NODE_TYPES = (ast.If, ast.IfExp, ast.BoolOp, ast.Compare, ast.UnaryOp)
_LOGICAL_DATE_ATTRIBUTE = "dag_run.logical_date"


def adapt_missing_date_fix(diagnostic: Diagnostic, run: Run) -> Diagnostic:
    """Return `diagnostic`, with the fix that suits `run` if it reports a missing logical date."""
    if diagnostic.rule_id not in MISSING_DATE_RULE_IDS:
        return diagnostic
    if run.partition_key:  # `run_after` does not say which data a partitioned DAG run is for
        return replace(diagnostic, fix=_PARTITION_FIX, lesson=_PARTITION_LESSON)
    if run.type == "asset_triggered":
        return replace(diagnostic, fix=ASSET_TRIGGERED_DATE_FIX)
    return diagnostic


def _list_none_context_parameters(context: TaskContext) -> list[str]:
    """Return the task function's parameters that the DAG did not pass and whose value is None."""
    record = context.record
    return [name for name in record.context_arguments if record.arguments.get(name) == "None"]


@DATE_RULES.register(
    "old-date-argument",
    symptom="A parameter such as `execution_date=None` stays `None`.",
    explanation="Airflow 3 removed this key from the task context, so the parameter keeps its "
    "default value.",
    fix="Use `logical_date` or `dag_run.run_after`, and calculate the date from that value.",
    lesson=1,
)
def find_removed_date_parameters(context: TaskContext) -> Iterator[Match]:
    """Match a used parameter that is None because only Airflow 2's task context filled it."""
    used_names = list_names(context.function_nodes)
    for name in _list_none_context_parameters(context):
        if name in used_names and name in REMOVED_DATE_KEYS:
            yield Match(
                f"`{name}` is `None` in task `{context.task_id}`.",
                context.location,
                fix=REMOVED_DATE_KEYS[name],
            )


def _get_date_read_name(context: TaskContext, node: ast.AST) -> str | None:
    """Return the name of the date value that `node` reads without a default, or None.

    The forms are a parameter such as `ds`, `dag_run.logical_date`, and `context.get("ds")`.
    """
    if isinstance(node, ast.Name):
        date_match = re.fullmatch(DATE_KEYS_PATTERN, node.id)
        return node.id if date_match and node.id in _list_none_context_parameters(context) else None
    if isinstance(node, ast.Attribute) and node.attr == "logical_date":
        dag_run_match = re.fullmatch(r"dag_run|\w+\[.dag_run.\]", ast.unparse(node.value))
        return _LOGICAL_DATE_ATTRIBUTE if dag_run_match else None
    if isinstance(node, ast.Call) and context.function and context.function.args.kwarg:
        pattern = rf"{context.function.args.kwarg.arg}\.get\('({DATE_KEYS_PATTERN})'\)"
        call_match = re.fullmatch(pattern, ast.unparse(node))
        return call_match[1] if call_match else None
    return None


@DATE_RULES.register(
    "date-is-none",
    symptom="A parameter such as `ds=None`, or `dag_run.logical_date`, is `None`.",
    explanation=MISSING_DATE_EXPLANATION,
    fix=MISSING_DATE_FIX,
    lesson=2,
)
def find_none_date_values(context: TaskContext) -> Iterator[Match]:
    """Match a date value that is None, and that the task uses without testing it."""
    if context.run.logical_date:
        return

    def build_match(name: str, location: SourceLocation | None) -> Match:
        return Match(
            f"This DAG run has no logical date, so `{name}` is `None` in task `{context.task_id}`.",
            location,
        )

    module = context.module
    reads_by_name: dict[str, list[ast.AST]] = {}
    for node in context.function_nodes:
        if name := _get_date_read_name(context, node):
            reads_by_name.setdefault(name, []).append(node)
    for name, read_nodes in reads_by_name.items():
        is_tested = any(
            isinstance(module.parents[read_node], _CONDITION_NODE_TYPES) for read_node in read_nodes
        )
        if context.is_executed(read_nodes[0]) and not is_tested:
            yield build_match(name, module.get_location(read_nodes[0]))
    template_text = context.parsed_task.template_text
    template_match = re.search(r"\{\{\s*dag_run\.logical_date\s*\}\}", template_text)
    if template_match and context.instance.has_started:
        yield build_match(_LOGICAL_DATE_ATTRIBUTE, module.find_unique_line(_LOGICAL_DATE_ATTRIBUTE))


@DATE_RULES.register(
    "empty-interval",
    symptom="A task that selects rows between `data_interval_start` and `data_interval_end` finds "
    "no rows.",
    explanation="In Airflow 3, a cron or `timedelta` schedule gives each DAG run an empty data "
    "interval. `CronDataIntervalTimetable` gives a data interval that covers the period.",
    lesson=1,
)
def find_empty_data_intervals(context: TaskContext) -> Iterator[Match]:
    """Match a task that uses both bounds of a data interval whose start equals its end."""
    interval_start, interval_end = context.run.data_interval
    if not interval_start or interval_start != interval_end or not context.instance.has_started:
        return
    task_source = context.parsed_task.template_text
    if context.function:
        task_source += ast.unparse(context.function)
    if "data_interval_start" in task_source and "data_interval_end" in task_source:
        yield Match(
            f"Task `{context.task_id}` uses `data_interval_start` and `data_interval_end`, which "
            "are equal in this DAG run."
        )
