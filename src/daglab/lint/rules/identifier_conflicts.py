"""Lint rules about DAG ids and assets, which must be consistent across all files."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter

from daglab.airflow_client.dags import Asset
from daglab.analysis.dag_definitions import get_airflow_name
from daglab.analysis.module import filter_nodes, get_string_value
from daglab.diagnostics.formatting import format_names
from daglab.diagnostics.name_similarity import is_similar_asset
from daglab.diagnostics.rules import RULES_BY_ID
from daglab.lint.findings import Finding, Severity
from daglab.lint.project import Project
from daglab.trace_models import SourceLocation

_ASSET_CONSTRUCTORS = ("Asset", "AssetAlias", "Dataset", "ref")


@dataclass(frozen=True)
class _AssetCall:
    """A call in `file` that creates an asset, an asset alias or an asset reference."""

    file: str
    call: ast.Call


type _AssetCallIndex = dict[str, list[_AssetCall]]  # by asset name and by URI


def find_duplicate_dag_ids(project: Project) -> Iterator[Finding]:
    """Report each file that defines a DAG id which an earlier file also defines."""
    files_by_dag_id: dict[str, list[str]] = {}
    for dag_file, parsed_file in project.parse_results.files.items():
        for dag_id in parsed_file.dag_ids:
            files_by_dag_id.setdefault(dag_id, []).append(dag_file)
    for dag_id, (first_file, *other_files) in files_by_dag_id.items():
        for dag_file in other_files:
            _, first_line = project.locate_dag(dag_id, first_file)
            yield Finding(
                project.locate_dag(dag_id, dag_file),
                Severity.ERROR,
                "shared-dag-id",
                f"The DAG id `{dag_id}` is also defined in {first_file}, line {first_line}. "
                "Airflow keeps one DAG for each id, from the file that it parsed last.",
                "Rename one of the DAGs. If one DAG file imports the other, move the shared code "
                "to a separate module.",
            )


def find_asset_conflicts(project: Project) -> Iterator[Finding]:
    """Report each asset that has the same name or the same URI as a different asset.

    Airflow's own warning names only the asset that it parsed later. This finding names both.
    """
    rule = RULES_BY_ID["inactive-asset"]
    asset_calls = _index_asset_calls(project)

    def locate_asset(asset: Asset) -> SourceLocation:
        return _locate_asset(project, asset_calls, asset)

    for identifier_kind, get_identifier in (
        ("name", attrgetter("name")),
        ("URI", attrgetter("uri")),
    ):
        assets_by_identifier: dict[str, list[Asset]] = {}
        for asset in project.parse_results.assets:
            assets_by_identifier.setdefault(get_identifier(asset), []).append(asset)
        for assets in assets_by_identifier.values():
            if len(assets) == 1:
                continue
            first_asset, *other_assets = sorted(assets, key=locate_asset)
            first_file, first_line = locate_asset(first_asset)
            for asset in other_assets:
                cause = (
                    f"The asset {_format_asset(asset)} has the same {identifier_kind} as "
                    f"{_format_asset(first_asset)} in {first_file}, line {first_line}. "
                    f"{rule.explanation}"
                )
                yield Finding(locate_asset(asset), Severity.ERROR, "asset-clash", cause, rule.fix)


def find_assets_without_producer(project: Project) -> Iterator[Finding]:
    """Report each asset in a schedule that nothing in the directory can update.

    This is a warning, because the events may come from another directory or from the REST API.
    """
    parse_results = project.parse_results
    asset_calls = _index_asset_calls(project)
    produced_assets = [asset for asset in parse_results.assets if asset.producing_tasks]
    updated_identifiers = _list_possibly_updated_identifiers(project, asset_calls)
    for dag_id, schedule in parse_results.records.schedules.items():
        file = parse_results.files_by_dag_id.get(dag_id, schedule.file)
        for dependency in schedule.dependencies:
            if updated_identifiers & {dependency.name, dependency.uri}:
                continue
            identifier = dependency.name or dependency.uri
            cause = (
                f"DAG `{dag_id}` is scheduled on the asset `{identifier}`, but no parsed task has "
                "that asset as an outlet."
            )
            similar_names = [
                asset.name
                for asset in produced_assets
                if is_similar_asset(dependency, asset.name, asset.uri)
            ]
            if similar_names:
                fix = (
                    f"Check the spelling of `{identifier}`. A parsed task produces "
                    f"{format_names(similar_names)}."
                )
            else:
                fix = (
                    "Add the asset to the `outlets` of its producer task, unless the asset events "
                    "come from outside this directory."
                )
            line_numbers = [
                asset_call.call.lineno
                for asset_call in asset_calls.get(identifier, [])
                if asset_call.file == file
            ]
            location = (
                (file, min(line_numbers)) if line_numbers else project.locate_dag(dag_id, file)
            )
            yield Finding(location, Severity.WARNING, "no-producer", cause, fix)


def _list_possibly_updated_identifiers(project: Project, asset_calls: _AssetCallIndex) -> set[str]:
    """Return the names and URIs of the assets and aliases that may receive asset events."""
    parse_results = project.parse_results
    identifiers: set[str] = set()
    for asset in parse_results.assets:
        if asset.producing_tasks:
            identifiers.update((asset.name, asset.uri))
    for dag_record in parse_results.records.dags.values():
        for task in dag_record.tasks.values():
            identifiers.update(task.outlet_aliases)
    failed_files = {
        file for file, parsed_file in parse_results.files.items() if parsed_file.failure
    }
    for identifier, calls in asset_calls.items():
        for asset_call in calls:
            has_watchers = any(keyword.arg == "watchers" for keyword in asset_call.call.keywords)
            # A task can add an asset that it creates at run time to an asset alias.
            is_in_task = asset_call.call in project.analyzers[asset_call.file].task_nodes
            if has_watchers or is_in_task or asset_call.file in failed_files:
                identifiers.add(identifier)
    return identifiers


def _locate_asset(project: Project, asset_calls: _AssetCallIndex, asset: Asset) -> SourceLocation:
    """Return the call that creates `asset`, or else the definition of a DAG that uses it."""
    identifiers = {asset.name.rstrip("/"), asset.uri.rstrip("/")}
    for asset_call in asset_calls.get(asset.name, []):
        if _list_literal_identifiers(asset_call.call) == identifiers:
            return asset_call.file, asset_call.call.lineno
    files_by_dag_id = project.parse_results.files_by_dag_id
    if dag_ids := sorted(files_by_dag_id.keys() & asset.dag_ids):
        return project.locate_dag(dag_ids[0], files_by_dag_id[dag_ids[0]])
    return min(project.parse_results.files), 1


def _format_asset(asset: Asset) -> str:
    return f"`{asset.name}` (URI `{asset.uri}`)"


def _list_literal_identifiers(call: ast.Call) -> set[str]:
    """Return the literal name and URI in `call`, without a trailing slash. Airflow may add one."""
    arguments = call.args + [
        keyword.value for keyword in call.keywords if keyword.arg in ("name", "uri")
    ]
    return {text.rstrip("/") for argument in arguments if (text := get_string_value(argument))}


def _index_asset_calls(project: Project) -> _AssetCallIndex:
    """Return the asset calls in `project` by name and by URI, with and without a trailing slash."""
    calls_by_identifier: _AssetCallIndex = {}
    for file, analyzer in project.analyzers.items():
        for call in filter_nodes(analyzer.module.nodes, ast.Call):
            if get_airflow_name(analyzer.module, call.func) not in _ASSET_CONSTRUCTORS:
                continue
            for identifier in _list_literal_identifiers(call):
                for key in (identifier, f"{identifier}/"):
                    calls_by_identifier.setdefault(key, []).append(_AssetCall(file, call))
    return calls_by_identifier
