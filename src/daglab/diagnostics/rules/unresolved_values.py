"""Rules about an `XComArg`, another Airflow object or an unrendered template used as data."""

import ast
import re
from collections.abc import Iterator

from daglab.analysis.module import filter_nodes, get_string_value
from daglab.diagnostics.context import TaskContext
from daglab.diagnostics.models import Match, RuleGroup
from daglab.formatting import truncate_text
from daglab.trace_models import JINJA_EXPRESSION_PATTERN, UnresolvedKind, UnresolvedValue

UNRESOLVED_VALUE_RULES = RuleGroup[TaskContext](
    "An Airflow object or an unrendered Jinja template is used as data"
)

MAX_EXPRESSION_CHARACTERS = 60


def _get_unresolved_argument_fix(value: UnresolvedValue) -> str:
    """Return the fix for a task argument that was the Airflow object `value`."""
    match value.kind:
        case UnresolvedKind.TASK_GROUP:
            return (
                "Return the `XComArg` of one of the group's tasks from the `@task_group` function. "
                "Without a `return`, calling that function returns the task group."
            )
        case UnresolvedKind.TASK_FUNCTION:
            return f"Call the function, as in `{value.source_id}()`, and pass the result."
        case UnresolvedKind.OPERATOR:
            return "Pass the operator's `.output`."
        case UnresolvedKind.XCOM_ARG:
            return (
                "Pass the `XComArg` as an argument of a `@task` function, or in a templated field "
                "of an operator."
            )


@UNRESOLVED_VALUE_RULES.register(
    "object-as-argument",
    symptom="A task prints a value such as `<TaskGroup object at 0x...>`, or fails because of that "
    "value.",
    explanation="Airflow passes the return value of an upstream task only for an `XComArg` in a "
    "`@task` argument or in a templated field.",
    fix="Pass an `XComArg`: the result of calling a `@task` function, or an operator's `.output`.",
    lesson=4,
)
def find_unresolved_arguments(context: TaskContext) -> Iterator[Match]:
    """Match each task argument that contained an Airflow object when the task ran."""
    for argument in context.record.unresolved_values:
        if argument.is_argument:
            yield Match(
                f"The argument `{argument.name}` of task `{context.task_id}` contained the "
                f"{argument.kind} `{argument.source_id}`, and not a return value.",
                context.location,
                fix=_get_unresolved_argument_fix(argument),
            )


@UNRESOLVED_VALUE_RULES.register(
    "placeholder-from-outside",
    symptom="A task prints `{{ task_instance.xcom_pull(...) }}`, or fails on an `XComArg`.",
    explanation="Airflow replaces an `XComArg` with its value only if the `XComArg` is passed to "
    "the task as an argument.",
    fix="Add a parameter to the task function, and pass the `XComArg` in the call of the task.",
    lesson=1,
)
def find_captured_xcom_args(context: TaskContext) -> Iterator[Match]:
    """Match an executed use of an `XComArg` that the task function takes from an outer scope."""
    module = context.module
    for variable in context.record.unresolved_values:
        if variable.is_argument:
            continue
        for node in filter_nodes(context.function_nodes, ast.Name):
            # `.operator` and `.key` are attributes of the XComArg, and reading them is valid.
            is_own_attribute = getattr(module.parents[node], "attr", "") in ("operator", "key")
            if node.id == variable.name and not is_own_attribute and context.is_executed(node):
                yield Match(
                    f"Task `{context.task_id}` uses `{variable.name}` from outside its function. "
                    f"That variable is the `XComArg` of task `{variable.source_id}`.",
                    module.get_location(node),
                    fix=f"Add a parameter to the task function, and pass `{variable.name}` "
                    f"where the DAG calls `{context.task_id}`.",
                )
                break


@UNRESOLVED_VALUE_RULES.register(
    "task-inside-a-task",
    symptom="A `@task` function that another task calls never runs.",
    explanation="Calling a `@task` function returns an `XComArg` and does not run the function. "
    "Airflow creates tasks only when it parses the DAG file.",
    fix="Call the function in the DAG body, or remove `@task` so that the function is an ordinary "
    "Python function.",
    lesson=1,
)
def find_nested_task_calls(context: TaskContext) -> Iterator[Match]:
    """Match each call of a `@task` function from a running task."""
    for location, function_name in context.record.task_calls:
        observation = f"Task `{context.task_id}` called the `@task` function `{function_name}`."
        yield Match(observation, location)


@UNRESOLVED_VALUE_RULES.register(
    "unrendered-braces",
    symptom="A Jinja template such as `{{ ds }}` appears unrendered in a return value, an asset "
    "event or a task log.",
    explanation="Airflow renders Jinja templates only in the arguments that the DAG body passes to "
    "a task, and not in strings inside the task function.",
    fix="Add a parameter such as `run_id` or `ds` to the task function, and use the parameter in "
    "an f-string.",
    lesson=2,
)
def find_unrendered_templates(context: TaskContext) -> Iterator[Match]:
    """Match a Jinja expression in the task function that reaches the task's output unchanged."""
    module = context.module
    if not context.has_succeeded or "{{" not in module.text:
        return
    instance = context.instance
    texts_by_output = {
        "return value": str(instance.value),
        "asset event": str([event.extra for event in instance.events]),
        "log": "\n".join(instance.log.printed + instance.log.logged),
    }
    for literal in filter_nodes(context.function_nodes, ast.Constant):
        if isinstance(module.parents[literal], ast.Expr):  # a docstring
            continue
        for expression in JINJA_EXPRESSION_PATTERN.findall(get_string_value(literal) or ""):
            output_name = next(
                (name for name, text in texts_by_output.items() if expression in text), None
            )
            if output_name:
                yield Match(
                    f"The {output_name} of task `{context.task_id}` contains the unrendered Jinja "
                    f"template `{truncate_text(expression, MAX_EXPRESSION_CHARACTERS)}`.",
                    module.get_location(literal),
                )


@UNRESOLVED_VALUE_RULES.register(
    "field-not-rendered",
    symptom="An operator receives a Jinja template such as `{{ ds }}` unrendered.",
    explanation="Airflow renders only the `template_fields` of an operator, and only once. It does "
    "not render a template that comes from `params` or from an XCom.",
    lesson=2,
)
def find_unrendered_fields(context: TaskContext) -> Iterator[Match]:
    """Match each operator field that contained a Jinja expression when the task started."""
    if re.search(r"\bliteral\(|\{%-? *raw", context.run_context.module.text):
        return  # the DAG file prevents rendering on purpose
    for field_name, expression in context.record.unrendered_fields.items():
        yield Match(
            f"When task `{context.task_id}` started, its field `{field_name}` contained the "
            f"unrendered Jinja template `{truncate_text(expression, MAX_EXPRESSION_CHARACTERS)}`."
        )
