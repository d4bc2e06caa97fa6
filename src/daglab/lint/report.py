"""Renders a lint report as terminal text, or as a self-contained HTML page."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from markupsafe import Markup

from daglab.airflow_client.dags import Dag
from daglab.formatting import format_count
from daglab.lint.findings import Finding, Severity
from daglab.lint.linter import LintReport
from daglab.notebook.rendering.blocks import Block, DefinitionList, Line, StateBadge, Text, View
from daglab.notebook.rendering.graph import DagGraph

CODE_EXECUTION_NOTICE = (
    "Parsing runs the top-level code of each DAG file with your user's permissions. No task runs."
)
_BADGE_STATES = {
    Severity.ERROR: "failed",
    Severity.WARNING: "warning",
    Severity.NOT_EXAMINED: "not examined",
}
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]")
_PAGE_TEMPLATE = Markup(
    '<!doctype html><html lang="en"><meta charset="utf-8">'
    '<meta name="viewport" content="width=device-width"><title>{}</title>'
    "<style>body {{ max-width: 1200px; margin: 2em auto; padding: 0 1em }} "
    "body > .dl.dl {{ margin: 14px 0 }} .finding {{ margin: 8px 0; white-space: pre-line }}</style>"
    "<body>{}</body></html>\n"
)


def format_summary(report: LintReport) -> str:
    """Return the numbers of files, DAGs and findings in `report` as two sentences."""
    parsed_files = report.parse_results.files
    parsed_count = sum(not parsed_file.failure for parsed_file in parsed_files.values())
    dag_count = len(report.parse_results.files_by_dag_id)
    finding_counts = [
        format_count(report.count_findings(severity), severity)
        for severity in (Severity.ERROR, Severity.WARNING)
    ]
    if unexamined_count := report.count_findings(Severity.NOT_EXAMINED):
        finding_counts.append(f"{unexamined_count:,} not examined")
    return (
        f"Airflow parsed {parsed_count:,} of {format_count(len(parsed_files), 'file')}, and found "
        f"{format_count(dag_count, 'DAG')}. {', '.join(finding_counts)}."
    )


def render_text(report: LintReport) -> str:
    """Return `report` as text. Each finding starts with `file:line:`, which editors can open."""
    paragraphs = []
    for finding in report.findings:
        file, line = finding.location
        lines = [
            f"{report.directory / file}:{line}: {finding.severity} [{finding.rule_id}]",
            *finding.cause.splitlines(),
            *f"Fix: {finding.fix}".splitlines(),
        ]
        paragraphs.append("\n    ".join(lines))
    paragraphs.append(format_summary(report))
    return _CONTROL_CHARACTERS.sub("?", "\n\n".join(paragraphs))


def render_html(report: LintReport) -> str:
    """Return `report` as an HTML page with the summary, the findings and the asset lineage."""
    title = f"Findings for {report.directory}"
    summary_blocks: list[Block] = [Text(format_summary(report)), Text(CODE_EXECUTION_NOTICE)]
    views = [View(title, summary_blocks, _get_view_severity(report.findings))]
    for file, findings in groupby(report.findings, lambda finding: finding.location[0]):
        views.append(_build_file_view(file, list(findings)))
    graphs: list[Block] = [
        DagGraph(dags, lambda *_: "") for dags in _group_connected_dags(report.lineage)
    ]
    views.append(View("Lineage", graphs or [Text("None of the parsed DAGs uses an asset.")]))
    page = _PAGE_TEMPLATE.format(title, Markup().join(view.render_html() for view in views))
    return _CONTROL_CHARACTERS.sub("?", page)


def _build_file_view(file: str, findings: Sequence[Finding]) -> View:
    """Return the section of the HTML page that lists the `findings` of `file`."""
    blocks: list[Block] = []
    for finding in findings:
        label = finding.severity if finding.severity is Severity.ERROR else ""
        badge = StateBadge(_BADGE_STATES[finding.severity], label)
        _file, line_number = finding.location
        definitions: list[tuple[str, Block]] = [
            (f"line {line_number}", Line([badge, Text(f"`{finding.rule_id}`")])),
            ("cause", Text(finding.cause)),
            ("fix", Text(finding.fix)),
        ]
        blocks.append(DefinitionList(definitions, "finding"))
    return View(file, blocks, _get_view_severity(findings))


def _get_view_severity(findings: Sequence[Finding]) -> str:
    """Return the style of a view that contains `findings`."""
    if any(finding.severity is Severity.ERROR for finding in findings):
        return "bad"
    return "warn" if findings else "good"


@dataclass
class _ConnectedComponent:
    """DAGs that are connected by shared assets."""

    asset_names: set[str]
    dags: list[Dag]


def _group_connected_dags(dags: Sequence[Dag]) -> list[list[Dag]]:
    """Return the groups of `dags` that shared assets connect, largest first."""
    components: list[_ConnectedComponent] = []
    for dag in dags:
        merged_component = _ConnectedComponent({*dag.assets, *dag.schedule_asset_names}, [dag])
        overlapping_components = [
            component
            for component in components
            if component.asset_names & merged_component.asset_names
        ]
        for component in overlapping_components:
            components.remove(component)
            merged_component.asset_names |= component.asset_names
            merged_component.dags = component.dags + merged_component.dags
        components.append(merged_component)
    return sorted((component.dags for component in components), key=len, reverse=True)
