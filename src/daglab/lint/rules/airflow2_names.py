"""Lint rules about Airflow 2 imports, arguments and context keys."""

from collections.abc import Iterator

from daglab.analysis.python_usages import ModuleAnalyzer
from daglab.analysis.usage_models import ContextRead
from daglab.diagnostics.airflow2 import REMOVED_CONTEXT_KEYS, Airflow2Name, find_airflow2_names
from daglab.diagnostics.rules import RULES_BY_ID
from daglab.lint.findings import Finding, Severity, get_severity
from daglab.lint.project import Project


def list_airflow2_names(analyzer: ModuleAnalyzer) -> list[Airflow2Name]:
    """Return the Airflow 2 names in the module of `analyzer`, excluding context keys.

    Ruff also reports a parameter that the DAG passes explicitly, so context keys have another rule.
    """
    source = analyzer.module.text
    if "airflow" not in source:
        return []
    return [name for name in find_airflow2_names(source) if name.name not in REMOVED_CONTEXT_KEYS]


def find_removed_and_deprecated_names(project: Project) -> Iterator[Finding]:
    """Report each removed name as an error, and other Airflow 2 names in one warning per file."""
    for file, analyzer in project.analyzers.items():
        deprecated_names = []
        for name in list_airflow2_names(analyzer):
            if name.is_removed and not _is_verified_by_parse(project, analyzer, name.line):
                cause = f"`{name.name}` is an Airflow 2 name, which Airflow 3 moved or removed."
                fix = f"{name.advice[0].upper()}{name.advice[1:]}."
                yield Finding((file, name.line), Severity.ERROR, "removed-name", cause, fix)
            else:
                deprecated_names.append(name)
        if deprecated_names:
            cause = f"This file uses Airflow 2 names. {RULES_BY_ID['old-import'].explanation}"
            fix = "\n".join(
                f"Line {name.line}, `{name.name}`: {name.advice}." for name in deprecated_names
            )
            location = (file, deprecated_names[0].line)
            yield Finding(location, Severity.WARNING, "old-name", cause, fix)


def _is_verified_by_parse(project: Project, analyzer: ModuleAnalyzer, line: int) -> bool:
    """Return True if `line` is outside the tasks, and its file parsed without an error."""
    parsed_file = project.parse_results.files.get(analyzer.module.file)
    if parsed_file is None or parsed_file.failure:
        return False
    return analyzer.task_nodes.isdisjoint(analyzer.module.list_expressions_on_line(line))


def find_removed_context_keys(project: Project) -> Iterator[Finding]:
    """Report each read of a context key that Airflow 3 removed, in code or in a Jinja template."""
    for read in project.list_usages(ContextRead):
        if read.key not in REMOVED_CONTEXT_KEYS or read.key in project.user_macro_names:
            continue
        if read.key == "conf" and not read.is_in_task:  # a common name outside Airflow too
            continue
        yield Finding(
            read.location,
            get_severity(is_certain=read.is_in_task and not read.is_optional),
            "removed-key",
            f"Airflow 3 removed `{read.key}` from the task context and from Jinja templates.",
            REMOVED_CONTEXT_KEYS[read.key],
        )
