"""Reads the parse results of the temporary Airflow."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote, unquote

from daglab.airflow_client.client import Client
from daglab.airflow_client.dags import Asset, Dag, find_dag, list_assets
from daglab.airflow_client.tracebacks import Failure, parse_traceback
from daglab.airflow_runtime.paths import AirflowHomePaths
from daglab.errors import StackError
from daglab.trace_models import Records
from daglab.workspace import Workspace


@dataclass
class ParsedFile:
    """The result of importing one file."""

    dag_ids: list[str] = field(default_factory=list)
    failure: Failure | None = None
    slow_lines: list[tuple[str, int, float]] = field(default_factory=list)  # file, line, seconds


@dataclass
class ParseResults:
    """The result of parsing a directory. File names are relative to that directory."""

    files: dict[str, ParsedFile] = field(default_factory=dict)  # the files that Airflow imported
    ignored_files: set[str] = field(default_factory=set)  # Python files in .airflowignore
    assets: list[Asset] = field(default_factory=list)  # including inactive assets
    records: Records = field(default_factory=Records)
    asset_triggered_dag_ids: set[str] = field(default_factory=set)  # with no time schedule

    @property
    def files_by_dag_id(self) -> dict[str, str]:
        """The file that defines each DAG."""
        return {
            dag_id: file
            for file, parsed_file in self.files.items()
            for dag_id in parsed_file.dag_ids
        }


def read_parse_results(
    client: Client, workspace: Workspace, original_directory: Path
) -> ParseResults:
    """Wait until Airflow has parsed each file in the workspace's dags/, and return the results.

    Error messages show `original_directory` in place of the path of its copy.
    """
    airflow_home = AirflowHomePaths(workspace.ensure_state_directory("airflow"))
    discovered_files = _wait_for_all_parses(client, airflow_home)
    python_files = {
        path.relative_to(workspace.dags).as_posix() for path in workspace.dags.rglob("*.py")
    }
    results = ParseResults(ignored_files=python_files - discovered_files)
    # The API route for one file accepts only the names that a cell can save, so read from disk.
    for file in sorted(discovered_files):
        stored_result = airflow_home.get_parse_result_file(file).read()
        if not stored_result.get("was_run"):
            continue
        failure = None
        if stored_result["error"]:
            failure = _parse_import_error(
                stored_result["error"], workspace.dags, original_directory
            )
            failure = replace(failure, timed_out=bool(stored_result["timed_out_at"]))
        results.files[file] = ParsedFile(
            stored_result["dag_ids"], failure, stored_result["slow_lines"]
        )
    results.assets = list_assets(client, only_active=False)
    results.records = client.get_records(set(results.files_by_dag_id), {}, include_schedules=True)
    results.asset_triggered_dag_ids = {
        dag["dag_id"]
        for dag in client.get_all_pages("/dags", "dags")
        if dag["timetable_summary"] == "Asset"
    }
    return results


def read_lineage(client: Client, results: ParseResults) -> list[Dag]:
    """Return the DAGs that have an asset as an inlet, as an outlet or in their schedule."""
    dag_ids = set(results.records.schedules)
    for asset in results.assets:
        dag_ids.update(dag_id for dag_id, _task_id in asset.producing_tasks | asset.inlet_tasks)
    return [dag for dag_id in sorted(dag_ids) if (dag := find_dag(client, dag_id))]


def _parse_import_error(traceback: str, dags_directory: Path, original_directory: Path) -> Failure:
    """Return the exception in `traceback`, with frames relative to `dags_directory`."""
    # parse_traceback splits paths at the last "/dags/", and the linted directory can contain its
    # own dags/. Percent-encoding the relative path hides that inner directory.
    path_pattern = re.compile(rf'(?<=File "){re.escape(str(dags_directory))}/(.*)(?=", line)')
    encoded_traceback = path_pattern.sub(
        lambda match: f"/dags/{quote(match[1], safe='')}", traceback
    )
    failure = parse_traceback(encoded_traceback)
    frames = (replace(frame, file=unquote(frame.file)) for frame in failure.frames)
    return replace(
        failure,
        message=failure.message.replace(str(dags_directory), str(original_directory)),
        frames=tuple(frame for frame in frames if (dags_directory / frame.file).is_file()),
    )


def _wait_for_all_parses(client: Client, airflow_home: AirflowHomePaths) -> set[str]:
    """Return the files that Airflow discovered, after it has parsed all of them.

    A large directory can take longer than one request waits, so retry while Airflow makes progress.
    """
    previous_parsed_count = 0
    while True:
        try:
            return set(client.wait_for_all_parses())
        except StackError as error:
            parsed_count = len(airflow_home.read_parse_results())
            if parsed_count == previous_parsed_count:
                remedy = (
                    "Examine each subdirectory separately to find the file that blocks parsing."
                )
                raise StackError(error.cause, remedy) from None
            previous_parsed_count = parsed_count
