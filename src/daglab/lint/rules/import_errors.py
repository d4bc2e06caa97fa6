"""Lint rules about files that fail to import, because of an error or a missing dependency."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from daglab.analysis.module import SourceDirectory, filter_nodes, get_string_value
from daglab.diagnostics.engine import apply_rules
from daglab.diagnostics.exception_context import ExceptionContext
from daglab.diagnostics.rules.exceptions import (
    EXCEPTION_RULES,
    get_missing_provider,
    get_unknown_decorator_name,
)
from daglab.errors import format_command
from daglab.formatting import truncate_text
from daglab.lint.findings import Finding, Severity
from daglab.lint.project import Project
from daglab.lint.rules.parse_time import SLOW_CODE_FIX
from daglab.lint.temporary_airflow import PARSE_TIMEOUT_SECONDS
from daglab.trace_models import SourceLocation

_UNREGISTERED_CLASS_PATTERN = re.compile(
    r"class '([\w.]+)' is not registered|Unknown priority strategy ([\w.]+)"
)
_PROVIDERS_BY_DECORATOR = {
    "docker": "docker",
    "kubernetes": "kubernetes",
    "kubernetes_cmd": "kubernetes",
    "pyspark": "spark",
}


@dataclass(frozen=True)
class MissingDependency:
    """Something that a file needs at parse time, and that the temporary Airflow does not have."""

    rule_id: str
    description: str  # a noun phrase, such as "the Variable `region`"
    fix: str


def find_import_errors(project: Project) -> Iterator[Finding]:
    """Report each file that timed out, lacks a dependency, or raised any other exception."""
    for file, parsed_file in project.parse_results.files.items():
        if not (failure := parsed_file.failure):
            continue
        context = ExceptionContext(failure, SourceDirectory(project.directory), file)
        location = context.location or _locate_dag_in_message(project, context)
        if failure.timed_out:
            cause = f"Parsing {file} exceeded the timeout of {PARSE_TIMEOUT_SECONDS} seconds."
            if parsed_file.slow_lines:
                slowest_file, slowest_line, _seconds = parsed_file.slow_lines[0]
                location = (slowest_file, slowest_line)
                cause += " This was the slowest line."
            yield Finding(location, Severity.ERROR, "parse-timeout", cause, SLOW_CODE_FIX)
        elif dependency := _identify_missing_dependency(project, context):
            cause = (
                f"Parsing {file} stopped at this line, because the temporary Airflow does not have "
                f"{dependency.description}."
            )
            yield Finding(
                location, Severity.NOT_EXAMINED, dependency.rule_id, cause, dependency.fix
            )
        else:
            yield _build_import_error_finding(context, location)


def _locate_dag_in_message(project: Project, context: ExceptionContext) -> SourceLocation:
    """Return the definition of the DAG named in an error without a traceback, such as a cycle."""
    if id_match := re.search(r"\b(?:Dag: |DAG ')([\w.-]*\w)", context.failure.message):
        return project.locate_dag(id_match[1], context.file)
    return context.file, 1


def _build_import_error_finding(context: ExceptionContext, location: SourceLocation) -> Finding:
    """Return the `import-error` finding, with the first diagnostic that explains the exception."""
    cause = f"Airflow cannot parse {context.file}. {truncate_text(str(context.failure))}"
    if diagnostics := apply_rules(EXCEPTION_RULES, context):
        diagnostic = diagnostics[0]
        cause += f"\n{diagnostic.cause}"
        location = diagnostic.location or location
        if diagnostic.rule_id == "airflow-2-name":  # each name has its own finding
            fix = "Replace each name that the `removed-name` and `old-name` findings report."
        else:
            fix = diagnostic.fix
    elif context.search_message(r"^ModuleNotFoundError: No module named 'airflow\.providers\."):
        fix = (
            "The installed provider version does not have this module. Check the spelling. If the "
            "name is correct, search the provider's changelog for the new module name."
        )
    elif context.location:
        fix = "Correct the error on this line, and run the command again."
    else:
        fix = "Correct the error that Airflow reports, and run the command again."
    return Finding(location, Severity.ERROR, "import-error", cause, fix)


def _identify_missing_dependency(
    project: Project, context: ExceptionContext
) -> MissingDependency | None:
    """Return the missing dependency that caused the exception, or None for any other cause."""
    message = str(context.failure)
    if match := re.search(r"Variable (.+?) (?:not found|does not exist)", message):
        fix = (
            "Pass the Variable in a JSON file with `--variables FILE`, or read the Variable "
            "inside a task."
        )
        return MissingDependency("needs-variable", f"the Variable `{match[1]}`", fix)
    if match := re.search(r"The conn_id `(.+?)` isn't defined", message):
        fix = "Read the Connection inside a task, and not in top-level code."
        return MissingDependency("needs-connection", f"the Connection `{match[1]}`", fix)
    if match := _UNREGISTERED_CLASS_PATTERN.search(message):
        fix = (
            "`daglab examine` cannot load plugins. In production, check that a plugin registers "
            "this class."
        )
        description = f"the plugin that registers `{match[1] or match[2]}`"
        return MissingDependency("needs-plugin", description, fix)
    if variable_name := _get_missing_environment_variable(context):
        fix = (
            "Set the environment variable, and run the command again. Environment variables whose "
            "names start with AIRFLOW are not passed to the temporary Airflow."
        )
        return MissingDependency(
            "needs-environment", f"the environment variable `{variable_name}`", fix
        )
    if provider := _get_missing_provider_name(context):
        fix = f"Run `{format_command(f'install {provider}')}`, and examine the directory again."
        return MissingDependency("needs-provider", f"the provider `{provider}`", fix)
    if match := re.match(r"ModuleNotFoundError: No module named '(\w+)'", message):
        fix = _get_missing_module_fix(project, match[1])
        return MissingDependency("needs-package", f"the module `{match[1]}`", fix)
    return None


def _get_missing_environment_variable(context: ExceptionContext) -> str | None:
    """Return the name in a `KeyError` from `os.environ[name]`, or None."""
    if context.failure.type != "KeyError":
        return None
    for subscript in filter_nodes(context.failing_expressions, ast.Subscript):
        variable_name = get_string_value(subscript.slice)
        is_environ = context.module.qualified_names.get(subscript.value) == "os.environ"
        if is_environ and context.failure.message == repr(variable_name):
            return variable_name
    return None


def _get_missing_provider_name(context: ExceptionContext) -> str | None:
    """Return the uninstalled provider that a failed import or task decorator needs, or None."""
    if decorator_name := get_unknown_decorator_name(context):
        return _PROVIDERS_BY_DECORATOR.get(decorator_name)
    provider = get_missing_provider(context)
    return provider.name if provider else None


def _get_missing_module_fix(project: Project, module_name: str) -> str:
    """Return the fix for a failed import of `module_name`, which may be in a subdirectory."""
    for file in reversed(project.analyzers):
        path_parts = PurePosixPath(file).with_suffix("").parts
        if module_name in path_parts[1:]:
            parent_directory = "/".join(path_parts[: path_parts.index(module_name, 1)])
            return (
                f"The module is in {parent_directory}/, which is not on the import path. Add that "
                "directory to PYTHONPATH, or import the module by its full dotted path."
            )
    return (
        "Check the spelling of the module name. If the name is correct, install the package into "
        "daglab's Python environment, or add the module's directory to PYTHONPATH."
    )
