"""Rules about a DAG file that parses, and that need no DAG run."""

from collections.abc import Iterator

from daglab.diagnostics.airflow2 import (
    AIRFLOW2_IMPORT_PATTERN,
    find_airflow2_names,
    format_airflow2_names,
)
from daglab.diagnostics.context import SaveContext
from daglab.diagnostics.models import Match, RuleGroup

PARSE_TIME_RULES = RuleGroup[SaveContext]("The DAG file parses without an error")


@PARSE_TIME_RULES.register(
    "dag-not-called",
    symptom="A DAG is missing, and there is no import error.",
    explanation="A `@dag` function creates its DAG only when it is called.",
    fix="Call the `@dag` function at the end of the file.",
    lesson=1,
)
def find_uncalled_dag_functions(context: SaveContext) -> Iterator[Match]:
    """Match each `@dag` function without required parameters that the file never references."""
    module = context.module
    for function in module.functions:
        # A function with required parameters is a DAG factory, which another file may call.
        is_factory = len(function.args.args) > len(function.args.defaults)
        if is_factory or not module.has_decorator(function, "dag"):
            continue
        if function.name not in context.dag_ids and not module.is_referenced(function):
            yield Match(
                f"The function `{function.name}` is never called.",
                module.get_location(function),
                fix=f"Add the line `{function.name}()` at the end of the file.",
            )


@PARSE_TIME_RULES.register(
    "old-import",
    symptom="A task log warns that an import is deprecated.",
    explanation="Airflow 3 deprecates many Airflow 2 import paths, and does not guarantee that "
    "those paths still work.",
    lesson=1,
)
def find_deprecated_imports(context: SaveContext) -> Iterator[Match]:
    """Match a file that uses Airflow 2 names which ruff reports as deprecated."""
    source = context.module.text
    if not AIRFLOW2_IMPORT_PATTERN.search(source):
        return
    if deprecated_names := [name for name in find_airflow2_names(source) if not name.is_removed]:
        yield Match(f"This file uses Airflow 2 names: {format_airflow2_names(deprecated_names)}.")
