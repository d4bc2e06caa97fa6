"""Lint rules about the top-level code of a DAG file."""

from collections.abc import Iterator

from daglab.diagnostics.context import SaveContext
from daglab.diagnostics.rules import RULES_BY_ID
from daglab.lint.findings import Finding, Severity
from daglab.lint.project import Project
from daglab.trace_models import SourceLocation

SLOW_LINE_SECONDS = 1.0
SLOW_CODE_FIX = "Move the slow code, including any slow import, into a task function."


def find_slow_lines(project: Project) -> Iterator[Finding]:
    """Report each line that took at least `SLOW_LINE_SECONDS` while a file was parsed."""
    max_seconds_by_location: dict[SourceLocation, float] = {}
    for parsed_file in project.parse_results.files.values():
        if parsed_file.failure and parsed_file.failure.timed_out:  # reported as `parse-timeout`
            continue
        for file, line, seconds in parsed_file.slow_lines:
            max_seconds_by_location[file, line] = max(
                seconds, max_seconds_by_location.get((file, line), 0)
            )
    for location, seconds in max_seconds_by_location.items():
        if seconds >= SLOW_LINE_SECONDS:
            cause = (
                f"This top-level line took {seconds:.1f} seconds. Airflow runs the line each time "
                "it parses the file, and again before each task of the file's DAGs."
            )
            yield Finding(location, Severity.WARNING, "slow-line", cause, SLOW_CODE_FIX)


def find_uncalled_dags(project: Project) -> Iterator[Finding]:
    """Report each `@dag` function that neither its own file nor another file refers to."""
    rule = RULES_BY_ID["dag-not-called"]
    imported_names = {
        qualified_name.rpartition(".")[2]
        for analyzer in project.analyzers.values()
        for qualified_name in analyzer.module.qualified_names.values()
    }
    for file, parsed_file in project.parse_results.files.items():
        if parsed_file.failure or file not in project.analyzers:
            continue
        # The rule skips a function whose name is a DAG id, so add the imported names as DAG ids.
        context = SaveContext(
            project.analyzers[file].module, [*parsed_file.dag_ids, *imported_names]
        )
        for diagnostic in map(rule.build_diagnostic, rule.find_matches(context)):
            location = diagnostic.location or (file, 1)
            yield Finding(location, Severity.WARNING, rule.id, diagnostic.cause, diagnostic.fix)
