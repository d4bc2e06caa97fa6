"""The lint rules. Each takes a `Project` and yields findings. docs/examine.md lists them.

Where a diagnostic rule reports the same problem at run time, the lint rule uses its texts.
"""

from daglab.lint.findings import Finding
from daglab.lint.project import Project
from daglab.lint.rules import (
    airflow2_names,
    dates,
    identifier_conflicts,
    import_errors,
    parse_time,
    task_code,
)

LINT_RULES = (
    import_errors.find_import_errors,
    parse_time.find_slow_lines,
    parse_time.find_uncalled_dags,
    airflow2_names.find_removed_and_deprecated_names,
    airflow2_names.find_removed_context_keys,
    dates.find_shifted_logical_dates,
    dates.find_missing_logical_dates,
    dates.find_implicit_catchup,
    task_code.find_incomplete_xcom_pulls,
    task_code.find_database_access,
    identifier_conflicts.find_duplicate_dag_ids,
    identifier_conflicts.find_asset_conflicts,
    identifier_conflicts.find_assets_without_producer,
)


def apply_lint_rules(project: Project) -> list[Finding]:
    """Return the findings of all rules for `project`, unsorted."""
    return [finding for rule in LINT_RULES for finding in rule(project)]
