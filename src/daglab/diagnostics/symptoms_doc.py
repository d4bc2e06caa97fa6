"""Generates docs/symptoms.md from the registered rules."""

from daglab.diagnostics.rules import RULE_GROUPS

_INTRODUCTION = """\
# Symptoms

`%%dag`, `daglab.run` and `daglab.check` explain these symptoms in any DAG, including your own. In
the notebook, a diagnostic also names the tasks, assets and values involved, and gives the line if
it is known. A row without a fix describes behavior that is often intended, so the notebook shows it
as a one-line fact.

Each diagnostic is derived from the parsed DAG and from
[the record of the DAG run](how-it-works.md#the-record-of-a-run).
A DAG without diagnostics can still be incorrect.
"""

_TABLE_HEADER = """\
| Symptom | Cause | Fix | Lesson | Rule |
|---|---|---|---|---|
"""

_CONTRIBUTING_SECTION = """\
## Adding a rule

`./daglab build` generates this page from the rules in `src/daglab/diagnostics/rules/`. A rule is a
function that yields a `Match` for each occurrence of its symptom. Its `register` decorator holds
the rule's row on this page. Add the function to the module for its subject, and add a DAG that
triggers it to `tests/support/diagnostic_cases.py`.
"""


def render_symptoms_page() -> str:
    """Return the Markdown of docs/symptoms.md, with one table for each rule group."""
    sections = [_INTRODUCTION]
    for group in RULE_GROUPS:
        rows = [
            _format_row(
                rule.symptom, rule.explanation, rule.fix, f"{rule.lesson:02}", f"`{rule.id}`"
            )
            for rule in group.rules
        ]
        sections.append(f"## {group.title}\n\n{_TABLE_HEADER}{''.join(rows)}")
    sections.append(_CONTRIBUTING_SECTION)
    return "\n".join(sections)


def _format_row(*cells: str) -> str:
    """Return `cells` as one line of a Markdown table, with pipe characters escaped."""
    escaped_cells = (cell.replace("|", r"\|") for cell in cells)
    return f"| {' | '.join(escaped_cells)} |\n"
