"""Lints a directory: copies it, parses the copy in a temporary Airflow, and applies the rules."""

import json
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from daglab.airflow_client.dags import Dag
from daglab.errors import DaglabError
from daglab.lint.copy_directory import copy_dag_directory
from daglab.lint.findings import Finding, Severity
from daglab.lint.parse_results import ParseResults, read_lineage, read_parse_results
from daglab.lint.project import Project
from daglab.lint.rules import apply_lint_rules
from daglab.lint.temporary_airflow import create_empty_workspace, run_temporary_airflow


@dataclass
class LintReport:
    """The result of linting `directory`."""

    directory: Path
    parse_results: ParseResults
    findings: list[Finding]  # sorted by file and line
    lineage: list[Dag]  # the DAGs that use assets; empty unless it was requested

    def count_findings(self, severity: Severity) -> int:
        """Return the number of findings with `severity`."""
        return sum(finding.severity is severity for finding in self.findings)


def lint_directory(
    directory: Path, variables: Mapping[str, str] | None = None, include_lineage: bool = False
) -> LintReport:
    """Lint the DAG files in `directory`. This executes their top-level code.

    `variables` are the Airflow Variables that the files can read at parse time.
    """
    if not directory.is_dir():
        raise DaglabError(
            f"{directory} is not a directory. Pass the directory that contains your DAG files."
        )
    with tempfile.TemporaryDirectory(prefix="daglab-examine-") as temporary_directory:
        workspace = create_empty_workspace(Path(temporary_directory), variables or {})
        copy_path = workspace.root / "copy"
        copy_findings = copy_dag_directory(directory.resolve(), copy_path)
        with run_temporary_airflow(workspace, copy_path) as client:
            parse_results = read_parse_results(client, workspace, directory)
            lineage = read_lineage(client, parse_results) if include_lineage else []
        rule_findings = apply_lint_rules(Project(workspace.dags, parse_results))
    return LintReport(directory, parse_results, sorted({*copy_findings, *rule_findings}), lineage)


def read_variables(path: Path) -> dict[str, str]:
    """Return the Variables in the JSON file at `path`, in the format of `airflow variables export`.

    Values that are not strings are encoded as JSON.
    """
    try:
        document = json.loads(path.read_bytes())
    except ValueError:
        document = None
    if not isinstance(document, dict):
        raise DaglabError(
            f"The Variables file {path} must contain one JSON object, such as "
            '{"region": "eu"}. Create the file with `airflow variables export`.'
        )
    variables = {}
    for key, entry in document.items():
        has_description = isinstance(entry, dict) and entry.keys() == {"value", "description"}
        value = entry["value"] if has_description else entry
        variables[key] = value if isinstance(value, str) else json.dumps(value)
    return variables
