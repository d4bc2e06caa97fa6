"""Rules that show the values involved in an exception which no other rule explains."""

import ast
import re
from collections.abc import Iterator

from daglab.analysis.module import filter_nodes, list_names
from daglab.diagnostics.exception_context import ExceptionContext
from daglab.diagnostics.formatting import format_names
from daglab.diagnostics.models import Match, RuleGroup
from daglab.formatting import truncate_text

FAILURE_VALUE_RULES = RuleGroup[ExceptionContext]("Any other exception in a task")

MAX_VARIABLES = 3
MAX_VALUE_CHARACTERS = 160


@FAILURE_VALUE_RULES.register(
    "template-gives-text",
    symptom="A task fails on a `str`, where a Jinja template was expected to render to a number, "
    "list or dict.",
    explanation="A Jinja template renders to a string, unless the DAG has "
    "`render_template_as_native_obj=True`.",
    lesson=2,
)
def find_string_template_arguments(context: ExceptionContext) -> Iterator[Match]:
    """Match a string argument on the failing line of a task that has a Jinja template."""
    task_context = context.task_context
    if not task_context or not task_context.parsed_task.template_text:
        return
    if not context.search_message(r"\bstr(ing)?\b"):
        return
    for name in sorted(list_names(context.failing_expressions)):
        is_string = context.record.arguments.get(name, "").startswith(("'", '"'))
        if is_string and name not in context.record.context_arguments:
            yield Match(
                f"The argument `{name}` of task `{task_context.task_id}` was a string, and the "
                "task's arguments include a Jinja template."
            )


@FAILURE_VALUE_RULES.register(
    "not-in-the-conf",
    symptom="`dag_run.conf[key]` raises `KeyError`.",
    explanation="`dag_run.conf` contains only the values with which the DAG run was triggered.",
    lesson=2,
)
def find_missing_conf_keys(context: ExceptionContext) -> Iterator[Match]:
    """Match a `KeyError` from `dag_run.conf` for a key that the DAG run does not have."""
    message_match = context.search_message(r"^KeyError: '(?P<key>.*)'$")
    if not message_match or not context.task_context:
        return
    key = message_match["key"]
    mappings = context.list_subscripted_expressions(key)
    if not mappings or not all(re.search(r"dag_run\W*\.conf$", mapping) for mapping in mappings):
        return
    conf = context.task_context.run.conf
    if key not in conf:
        keys_sentence = (
            f"The `conf` has only {format_names(conf)}." if conf else "The `conf` is empty."
        )
        yield Match(f"The `conf` of this DAG run has no key `{key}`. {keys_sentence}")


@FAILURE_VALUE_RULES.register(
    "values-at-the-failure",
    symptom="A task raises an exception.",
    explanation="The diagnostic shows the values of the variables on the line that raised the "
    "exception.",
    lesson=0,
)
def find_values_on_failing_line(context: ExceptionContext) -> Iterator[Match]:
    """Match a failed task, and report the recorded values of the variables on the failing line."""
    if not context.task_context:
        return
    record = context.record
    descriptions = []
    name_nodes = filter_nodes(context.failing_expressions, ast.Name)
    for name in dict.fromkeys(node.id for node in name_nodes):
        value = record.local_values.get(name)
        # A repr such as `<Foo object>` says nothing about the value.
        if not value or value.startswith("<") or name in record.context_variable_names:
            continue
        value = truncate_text(value, MAX_VALUE_CHARACTERS).replace("`", "'")
        descriptions.append(f"`{name}` was `{value}`")
    if descriptions:
        values_text = " and ".join(descriptions[:MAX_VARIABLES])
        task_id = context.task_context.task_id
        yield Match(f"When task `{task_id}` failed, {values_text}.", explanation="")
