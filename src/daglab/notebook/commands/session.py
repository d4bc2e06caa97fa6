"""The kernel's access to its stack. Endpoints are read on each call, so a restart is detected."""

from difflib import get_close_matches
from functools import lru_cache

from daglab.airflow_client.client import Client, ParseStatus
from daglab.airflow_client.dag_directory import DagDirectory
from daglab.airflow_client.dags import (
    Asset,
    Dag,
    find_asset,
    find_dag,
    get_dag_file,
    list_assets,
    list_dag_ids,
)
from daglab.airflow_client.source_locations import format_file_location
from daglab.airflow_client.tracebacks import parse_traceback
from daglab.errors import DaglabError
from daglab.formatting import format_count, truncate_text
from daglab.workspace import Workspace

PARSE_BACKLOG_TIMEOUT_SECONDS = 20
_MAX_IMPORT_ERROR_CHARACTERS = 200


@lru_cache(maxsize=1)
def _get_cached_client(airflow_url: str, airflow_password: str) -> Client:
    """Return a client that keeps its token and connection. The arguments are the cache key."""
    return Client(Workspace.find().load_endpoints())


def get_client() -> Client:
    """Return the client of the current workspace's Airflow."""
    endpoints = Workspace.find().load_endpoints()
    client = _get_cached_client(endpoints.airflow_url, endpoints.airflow_password)
    client.endpoints = endpoints
    return client


def get_dag_directory() -> DagDirectory:
    """Return the dags/ directory of the current workspace."""
    return DagDirectory(Workspace.find(), get_client())


def get_dag(dag_id: str) -> Dag:
    """Return the DAG `dag_id` as its file defines it now, even just after an external edit.

    Raises:
        DaglabError: Airflow has no such DAG. The message includes the import errors in dags/.
    """
    if not isinstance(dag_id, str) or dag_id in ("", "~"):
        raise DaglabError(f'`dag_id` must be a DAG id such as "welcome", but got {dag_id!r}.')
    client = get_client()
    client.wait_for_dag_parse(dag_id)
    if dag := find_dag(client, dag_id):
        return dag
    # A new file can define the DAG.
    parse_status = client.get_parse_status(PARSE_BACKLOG_TIMEOUT_SECONDS)
    if dag := find_dag(client, dag_id):
        return dag
    raise DaglabError(_describe_missing_dag(client, dag_id, parse_status))


def _describe_missing_dag(client: Client, dag_id: str, parse_status: ParseStatus) -> str:
    """Return the error message for `dag_id`, which Airflow does not have."""
    summary = f"Airflow has no DAG `{dag_id}`."
    file = get_dag_file(client, dag_id)
    if file and (error := parse_status.errors.get(file)):
        error_line = _format_import_error(file, error)
        return f"{summary} Fix the import error in the DAG's file:\n{error_line}"
    if parse_status.pending:
        next_step = f"{format_parse_backlog(parse_status)} Try again when parsing has finished."
    else:
        next_step = "Run the `%%dag` cell that defines the DAG."
    suggestion = _format_suggestion(dag_id, list_dag_ids(client))
    return "\n".join([f"{summary} {next_step}{suggestion}", *format_import_errors(parse_status)])


def get_asset(name: str, only_active: bool = True) -> Asset:
    """Return the asset `name`. Raise `DaglabError` if Airflow has none.

    Without `only_active`, also accept an inactive asset: one that no DAG uses, or that an alias
    has just created.
    """
    client = get_client()
    if asset := find_asset(client, name):
        return asset
    if not only_active and (asset := find_asset(client, name, only_active=False)):
        return asset
    suggestion = _format_suggestion(str(name), [asset.name for asset in list_assets(client)])
    raise DaglabError(
        f"Airflow has no asset `{name}`. Run the `%%dag` cell of a DAG that uses the asset."
        f"{suggestion}"
    )


def format_parse_backlog(parse_status: ParseStatus) -> str:
    """Return a sentence with the number of files in `parse_status` that are not parsed yet."""
    file_count_text = format_count(len(parse_status.pending), "file")
    return f"The DAG processor has {file_count_text} in dags/ left to parse."


def format_import_errors(parse_status: ParseStatus) -> list[str]:
    """Return a heading and one line for each import error in `parse_status`, or no lines."""
    lines = [
        _format_import_error(file, error) for file, error in parse_status.errors.items() if error
    ]
    return ["These files do not parse:", *lines] if lines else []


def _format_import_error(file: str, error: str) -> str:
    """Return one line with the exception in the traceback `error`, and its innermost frame."""
    failure = parse_traceback(error)
    error_line = f"`dags/{file}`: {truncate_text(str(failure), _MAX_IMPORT_ERROR_CHARACTERS)}"
    if not failure.frames:
        return error_line
    innermost_frame = failure.frames[-1]
    return f"{error_line} ({format_file_location(innermost_frame.file, innermost_frame.line)})"


def _format_suggestion(name: str, known_names: list[str]) -> str:
    """Return a sentence that suggests the most similar of `known_names`, or an empty string."""
    matches = get_close_matches(name, known_names, n=1, cutoff=0.75)
    return f" Did you mean `{matches[0]}`?" if matches else ""
