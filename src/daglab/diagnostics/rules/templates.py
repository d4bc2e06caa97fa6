"""Rules about exceptions from Jinja templates, the task context and implicit settings."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches

from daglab.diagnostics.airflow2 import REMOVED_DATE_KEYS
from daglab.diagnostics.exception_context import ExceptionContext
from daglab.diagnostics.formatting import format_names
from daglab.diagnostics.models import Match, RuleGroup
from daglab.diagnostics.rules.dates import MISSING_DATE_EXPLANATION, MISSING_DATE_FIX
from daglab.formatting import truncate_text
from daglab.trace_models import DATE_KEYS_PATTERN, SourceLocation

TEMPLATE_AND_CONTEXT_RULES = RuleGroup[ExceptionContext](
    "An exception from a Jinja template, the task context or an implicit setting"
)

MAX_TEMPLATE_CHARACTERS = 80
_TEMPLATE_SEARCH_CHARACTERS = 40  # the prefix of a template that is looked for in the DAG file
_JINJA_SYNTAX_PATTERN = re.compile(r"\{\{.*?\}\}|\{%.*?%\}|\{#.*|\{[{%].*")
_JINJA_EXCEPTION_TYPES = ("UndefinedError", "TemplateSyntaxError", "TemplateAssertionError")


@dataclass(frozen=True)
class _Template:
    """One Jinja expression, statement or comment in a templated field."""

    text: str
    location: SourceLocation | None


def _list_templates(context: ExceptionContext) -> list[str]:
    """Return the Jinja fragments in the task's fields, recorded only if rendering failed."""
    field_values = context.record.templates.values()
    return [fragment for value in field_values for fragment in _JINJA_SYNTAX_PATTERN.findall(value)]


def _find_template(context: ExceptionContext, pattern: str) -> _Template | None:
    """Return the first Jinja fragment of the task that matches the regular expression `pattern`."""
    for fragment in _list_templates(context):
        if re.search(pattern, fragment):
            location = context.module.find_unique_line(fragment[:_TEMPLATE_SEARCH_CHARACTERS])
            text = truncate_text(fragment, MAX_TEMPLATE_CHARACTERS)
            return _Template(text, location or context.location)
    return None


def _get_missing_context_key(context: ExceptionContext, key_pattern: str) -> str | None:
    """Return the key of a `KeyError`, if it matches `key_pattern` and the dict is the context."""
    if not (message_match := context.search_message(rf"^KeyError: '(?P<key>{key_pattern})'")):
        return None
    key = message_match["key"]
    for mapping in context.list_subscripted_expressions(key):
        is_context_variable = mapping in context.record.context_variable_names
        if is_context_variable or mapping.endswith("get_current_context()"):
            return key
    return None


def _get_missing_argument(context: ExceptionContext, name_pattern: str) -> str | None:
    """Return the parameter matching `name_pattern` that Airflow did not pass to the task."""
    if context.failure.frames:  # the task function started, so a different call failed
        return None
    pattern = rf"^TypeError: .* missing \d+ required .*'(?P<name>{name_pattern})'"
    message_match = context.search_message(pattern)
    return message_match["name"] if message_match else None


@TEMPLATE_AND_CONTEXT_RULES.register(
    "no-logical-date",
    symptom="`'ds' is undefined`, `KeyError: 'ds'`, a missing argument `ds`, or `'None' has no "
    "attribute` in a Jinja template.",
    explanation=MISSING_DATE_EXPLANATION,
    fix=MISSING_DATE_FIX,
    lesson=2,
)
def find_missing_logical_date_errors(context: ExceptionContext) -> Iterator[Match]:
    """Match a failed read of a date value in a DAG run that has no logical date."""
    if not context.task_context or context.task_context.run.logical_date:
        return

    def build_match(key: str, location: SourceLocation | None) -> Match:
        return Match(f"This DAG run has no logical date, so `{key}` is not available.", location)

    if message_match := context.search_message(rf"^UndefinedError: '(?P<key>{DATE_KEYS_PATTERN})'"):
        template = _find_template(context, message_match["key"])
        yield build_match(message_match["key"], template.location if template else context.location)
    if parameter_name := _get_missing_argument(context, DATE_KEYS_PATTERN):
        yield build_match(parameter_name, context.location)
    if context_key := _get_missing_context_key(context, DATE_KEYS_PATTERN):
        yield build_match(context_key, context.location)
    template = _find_template(context, rf"dag_run\.({DATE_KEYS_PATTERN})\b")
    if template and context.search_message("'None' has no attribute|NoneType"):
        yield build_match(re.findall(r"dag_run\.\w+", template.text)[0], template.location)


@TEMPLATE_AND_CONTEXT_RULES.register(
    "not-in-the-context",
    symptom="A task function is missing an argument that the DAG does not pass, or a lookup in the "
    "task context raises `KeyError`.",
    explanation="A task receives only the keys of the task context and the arguments that the DAG "
    "passes to the task.",
    fix="Correct the name of the parameter or key, or pass the value as an argument where the DAG "
    "calls the task.",
    lesson=2,
)
def find_unknown_context_keys(context: ExceptionContext) -> Iterator[Match]:
    """Match a context lookup, or a required parameter, whose name is not a context key."""
    context_keys = context.record.context_keys
    key = _get_missing_context_key(context, r"\w+") or _get_missing_argument(context, r"\w+")
    if not key or not context_keys or key in context_keys:
        return
    observation = f"The task context has no key `{key}`."
    if similar_keys := get_close_matches(key, context_keys, cutoff=0.7):
        observation += f" Similar keys: {format_names(similar_keys)}."
    yield Match(observation, context.location, fix=_get_removed_key_fix(key))


def _get_removed_key_fix(key: str) -> str | None:
    """Return the fix for `key` if it is a date key of Airflow 2's task context, or else None."""
    if key not in REMOVED_DATE_KEYS:
        return None
    return f"Airflow 3 removed `{key}`. {REMOVED_DATE_KEYS[key]}"


@TEMPLATE_AND_CONTEXT_RULES.register(
    "read-as-a-file",
    symptom="`TemplateNotFound` for a command or a query.",
    explanation="If the value of a templated field ends in a template file extension, Airflow "
    "treats the entire value as a file name. Airflow does not render Jinja in that file name.",
    fix="If the value is a file name, write the name without Jinja, and save the file in dags/. If "
    "the value is a command, append a space to the command, or wrap the command in `literal(...)` "
    "from `airflow.sdk`.",
    lesson=1,
)
def find_missing_template_files(context: ExceptionContext) -> Iterator[Match]:
    """Match a templated field whose value Airflow tried to load as a template file."""
    task_context = context.task_context
    if not task_context or context.failure.type != "TemplateNotFound":
        return
    for field_name, value in context.record.templates.items():
        for line in value.splitlines():
            for extension in filter(line.endswith, task_context.parsed_task.template_extensions):
                yield Match(
                    f"The field `{field_name}` of task `{task_context.task_id}` ends in "
                    f"`{extension}`, and Airflow found no template file with that name.",
                    context.module.find_unique_line(line) or context.location,
                )


@TEMPLATE_AND_CONTEXT_RULES.register(
    "template-failed",
    symptom="`UndefinedError` or `TemplateSyntaxError`, and the traceback has none of your code.",
    explanation="Airflow renders the templated fields of a task as Jinja templates before the "
    "task's code starts.",
    fix="Correct the template, or provide the value that the template uses. If the string is not "
    "meant to be a template, wrap the string in `literal(...)` from `airflow.sdk`.",
    lesson=2,
)
def find_template_rendering_errors(context: ExceptionContext) -> Iterator[Match]:
    """Match an exception that Jinja raised while it rendered a templated field."""
    failure = context.failure
    fragments = _list_templates(context)
    is_jinja_error = failure.type in _JINJA_EXCEPTION_TYPES or failure.in_template
    if not context.task_context or not fragments or not is_jinja_error:
        return
    if any(read.count == 0 for read in context.record.event_reads):
        return  # the rules about empty lookups explain this error
    name_match = re.search(r"'(\w+)'(?: is undefined)?$", failure.message)
    variable_name = name_match[1] if name_match else ""
    template = _find_template(context, rf"\b{variable_name}\b") if variable_name else None
    if template is None and len(fragments) == 1:
        template = _find_template(context, "")
    template_text = f"the Jinja template `{template.text}`" if template else "a Jinja template"
    observation = f"Task `{context.task_context.task_id}` failed while rendering {template_text}."
    fix = None
    if failure.message.endswith("is undefined"):
        observation += f" The task context has no key `{variable_name}`."
        fix = _get_removed_key_fix(variable_name)
    yield Match(observation, template.location if template else context.location, fix=fix)


@TEMPLATE_AND_CONTEXT_RULES.register(
    "outputs-by-annotation",
    symptom="An error about `multiple_outputs`, which the code does not set.",
    explanation="Airflow sets `multiple_outputs=True` for a task function whose return annotation "
    "is a dict.",
    fix="Write `@task(multiple_outputs=False)`, or return a dict whose keys are strings.",
    lesson=2,
)
def find_inferred_multiple_outputs(context: ExceptionContext) -> Iterator[Match]:
    """Match a `multiple_outputs` error in a task that has the setting only by its annotation."""
    task_context = context.task_context
    if not task_context or not task_context.parsed_task.multiple_outputs:
        return
    function = task_context.function
    if not function or not function.returns:
        return
    source = task_context.module.text
    decorator_source = "".join(map(ast.unparse, function.decorator_list))
    is_possibly_explicit = "multiple_outputs" in decorator_source or (
        "multiple_outputs" in source and "override" in source
    )
    if not is_possibly_explicit and context.search_message("^TypeError: .*multiple_outputs"):
        observation = f"The return annotation of task `{task_context.task_id}` is a dict."
        yield Match(observation, task_context.location)


@TEMPLATE_AND_CONTEXT_RULES.register(
    "not-on-the-task-instance",
    symptom="`'RuntimeTaskInstance' object has no attribute ...`.",
    explanation="In Airflow 3, the task instance and the DAG run in the task context are not "
    "database models, and they have fewer attributes than in Airflow 2.",
    fix="Get the value from the task context or from Airflow's REST API.",
    lesson=2,
)
def find_missing_runtime_attributes(context: ExceptionContext) -> Iterator[Match]:
    """Match a read of an attribute that the Task SDK's task instance or DAG run does not have."""
    pattern = r"'(?P<type>RuntimeTaskInstance|DagRun)' object has no attribute '(?P<name>\w+)'"
    if not (message_match := context.search_message(pattern)):
        return
    class_name, attribute_name = message_match["type"], message_match["name"]
    context_key = attribute_name.removeprefix("get_").replace("dagrun", "dag_run")
    fix = None
    if context_key in context.record.context_keys:
        fix = (
            f"Add the parameter `{context_key}` to the task function. "
            "Airflow passes the value from the task context."
        )
    yield Match(f"`{class_name}` has no attribute `{attribute_name}`.", context.location, fix=fix)


@TEMPLATE_AND_CONTEXT_RULES.register(
    "database-from-a-task",
    symptom="`Direct database access via the ORM is not allowed`.",
    explanation="In Airflow 3, a task cannot access the metadata database directly.",
    fix="In a task, use `ti.get_dr_count`, `ti.get_task_states`, `Variable` and `Connection` from "
    "`airflow.sdk`, or Airflow's REST API.",
    lesson=18,
)
def find_metadata_database_access(context: ExceptionContext) -> Iterator[Match]:
    """Match a task that opens a session on the metadata database."""
    return context.match_message("Direct database access via the ORM|airflow-db-not-allowed")
