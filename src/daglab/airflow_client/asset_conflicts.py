"""Explains Airflow's warning that two assets have the same name or the same URI, but not both."""

import ast
import re

from daglab.airflow_client.source_locations import format_cell_location
from daglab.analysis.sources import parse_python

_MAX_LOCATIONS = 2
_WARNING_PATTERN = re.compile(
    r'Asset\(name="(?P<name>.*)", uri="(?P<uri>.*)", group=".*"\); '
    r"(?P<shared_field>name|uri) is already associated to '(?P<other_value>.*)'"
)
_UNIQUENESS_RULE = (
    "Across all DAG files, each asset name must have exactly one URI, and each URI one name. "
    "Airflow activates only one of the two assets."
)


def explain_asset_conflict(warning: str, file: str, source: str) -> str:
    """Return a message for Airflow's `warning`, with the matching lines of the cell `source`.

    The message names both definitions, because either of them can be the wrong one.
    """
    match = _WARNING_PATTERN.search(warning)
    if not match:
        return f"Two assets conflict: {warning}. {_UNIQUENESS_RULE}"
    name, uri, other_value = match.group("name", "uri", "other_value")
    if match["shared_field"] == "name":
        shared_value = name
        conflict_description = f"the name `{name}` has the URI `{uri}` and the URI `{other_value}`"
    else:
        shared_value = uri
        conflict_description = f"the URI `{uri}` has the name `{name}` and the name `{other_value}`"
    sentences = [f"Two assets conflict: {conflict_description}.", _UNIQUENESS_RULE]
    if name == uri or other_value == shared_value:
        sentences.append("If an asset has only a name or only a URI, Airflow uses it for both.")
    if line_numbers := _find_asset_lines(source, shared_value)[:_MAX_LOCATIONS]:
        locations = " and ".join(format_cell_location(file, line) for line in line_numbers)
        sentences.append(f"See {locations}.")
    sentences.append("Define the asset with the same name and the same URI everywhere.")
    return " ".join(sentences)


def _find_asset_lines(source: str, value: str) -> list[int]:
    """Return the line numbers of the `Asset(...)` calls in `source` with the argument `value`."""
    tree = parse_python(source)
    if tree is None:
        return []
    return sorted(
        call.lineno
        for call in ast.walk(tree)
        if isinstance(call, ast.Call) and ast.unparse(call.func).endswith("Asset")
        for argument in (*call.args, *(keyword.value for keyword in call.keywords))
        if isinstance(argument, ast.Constant) and argument.value == value
    )
