"""Clients that let the notebook commands work on stock Airflow, which lacks the daglab plugin.

They replace each plugin route by observing Airflow and requesting parses. `StockClient` waits as
briefly as the default options allow, so that the benchmarks' baseline is fair.
"""

import json
import os
import re
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from uuid import UUID, uuid4

import psutil
from itsdangerous import URLSafeSerializer

from daglab.airflow_client.client import ApiClientError, Client, ParseResult, ParseStatus
from daglab.airflow_client.dags import set_paused
from daglab.airflow_client.runs import list_active_run_keys, stop_runs
from daglab.airflow_runtime import sql
from daglab.airflow_runtime.dag_timezone import get_schedule_timezone
from daglab.analysis import sources
from daglab.errors import StackError
from daglab.file_io import compute_digest, write_atomic
from daglab.polling import poll
from daglab.stack import processes
from daglab.trace_models import AssetDependency, Records, ScheduleRecord
from daglab.workspace import Workspace

TIMEOUT_SECONDS = 90
PARSE_REQUEST_INTERVAL_SECONDS = 3

# Returns a row while the scheduler has not finished its cleanup for the file ?1 with the DAGs ?2.
_PENDING_CLEANUP_QUERY = """
with parsed as (select value from json_each(?2)), reference as (
    select dag_id, asset_id from dag_schedule_asset_reference
    union all select dag_id, asset_id from task_outlet_asset_reference
    union all select dag_id, asset_id from task_inlet_asset_reference
    union all select null, asset_id from asset_alias_asset
), active as (select id from asset join asset_active using (name, uri))
select 1 from dag where relative_fileloc = ?1 and not is_stale and dag_id not in parsed
union all select 1 from reference where dag_id in parsed and asset_id not in active
union all select 1 from active where id not in (select asset_id from reference)
union all select 1 from dag_warning where dag_id in parsed and warning_type = 'asset conflict'
"""
# Calls one route of resource_routes. A kernel must not import Airflow, so this is a subprocess.
_RESOURCE_ROUTE_PROGRAM = """import json, sys
from daglab.airflow_runtime.api.resource_routes import create_router
(route,) = [route for route in create_router().routes if route.path == sys.argv[1]]
print(json.dumps(route.endpoint(**json.load(sys.stdin))))
"""

_original_delete = Client.delete  # `install_client` replaces the attribute


class StockClient(Client):
    """A client for stock Airflow with default options. See `Client` for each method's contract."""

    def wait_until_ready(self) -> None:
        """Do nothing: `start_stock_airflow` has already waited."""

    def parse_file(self, file: str, force: bool) -> ParseResult:
        """Request a parse of `file`, unless the cached result is for its current text."""
        dag_directory = Workspace.find().dags
        cache_path = _get_airflow_home() / "parse-cache.json"
        # File name -> (fingerprint, DAG ids, import error).
        parse_cache = json.loads(cache_path.read_bytes()) if cache_path.exists() else {}
        sources_by_file = sources.read_file_with_helpers(dag_directory, file)
        fingerprint = (
            compute_digest(repr(sorted(sources_by_file.items()))) if sources_by_file else None
        )
        cached_fingerprint, dag_ids, error = parse_cache.pop(file, (None, [], None))
        if force or cached_fingerprint != fingerprint:
            previous_dag_ids = set(dag_ids)
            if _passes_safe_mode(dag_directory / file):
                dag_ids, error = _parse_file_and_wait(self, dag_directory / file, file)
            else:
                _wait_for_file_removal(self, file)
                dag_ids, error = [], None
            new_entry = {file: (fingerprint, dag_ids, error)} if fingerprint else {}
            write_atomic(cache_path, json.dumps(parse_cache | new_entry))
            removed_dag_ids = previous_dag_ids.difference(dag_ids)
            for other_file, (_, other_dag_ids, _) in parse_cache.items():
                if removed_dag_ids.intersection(other_dag_ids):
                    self.parse_file(other_file, force=True)  # it now owns the removed DAG id
            self.wait_for_cleanup(file, dag_ids)
        files_by_duplicate_dag_id = {
            dag_id: other_file
            for other_file, (_, other_dag_ids, _) in parse_cache.items()
            for dag_id in other_dag_ids
            if dag_id in dag_ids
        }
        return ParseResult(
            dag_ids, error, files_by_duplicate_dag_id, "DagBag import timeout" in (error or "")
        )

    def wait_for_cleanup(self, file: str, dag_ids: list[str]) -> None:
        """Do not wait: with default options, the scheduler cleans up only once a minute."""

    def wait_for_dag_parse(self, dag_id: str) -> None:
        """Parse the file that the metadata database names for `dag_id`."""
        for file in _fetch_column("select relative_fileloc from dag where dag_id = ?", dag_id):
            self.parse_file(file, force=False)

    def wait_for_all_parses(self, dependency: str | None = None) -> dict[str, str | None]:
        """Parse all files, or those that import `dependency`; return their import errors."""
        dag_directory = Workspace.find().dags
        errors = {}
        for path in sorted(dag_directory.rglob("*.py")):
            file = str(path.relative_to(dag_directory))
            if file == dependency:
                continue
            if not dependency or dependency in sources.read_file_with_helpers(dag_directory, file):
                errors[file] = self.parse_file(file, force=False).error
        return errors

    def get_parse_status(self, timeout: float) -> ParseStatus:
        """Parse all files regardless of `timeout`, so that none is pending."""
        return ParseStatus(self.wait_for_all_parses(), pending=[])

    def delete(self, path: str) -> None:
        """Stop a DAG before deleting it: on SQLite, a missing DAG run crashes the scheduler."""
        if match := re.fullmatch(r"/dags/([^/]+)", path):
            query = "select dag_id from dag where dag_id = ?"
            for dag_id in _fetch_column(query, unquote(match[1])):
                set_paused(self, dag_id, True)
                stop_runs(self, list_active_run_keys(self, dag_id))
                self.wait_for_scheduler_loop()
        _original_delete(self, path)

    def get_metadata_fingerprint(self) -> str:
        """Return a new value at each call, which disables the client's DAG cache."""
        return str(uuid4())

    def get_dag_timezone(self, dag_id: str) -> str | int:
        """Read the time zone from the newest serialized version of `dag_id`."""
        query = "select data from serialized_dag where dag_id = ? order by created_at desc limit 1"
        return get_schedule_timezone(json.loads(_fetch_column(query, dag_id)[0]))

    def get_deleted_run_dag_ids(self, asset_id: int) -> dict[int, list[str]]:
        """Return an empty dict: stock Airflow keeps no record of deleted DAG runs."""
        return {}

    def get_debugger_prompts(self, run_keys: list[tuple[str, str]]) -> list[Any]:
        """Return an empty list: stock Airflow has no debugger prompt."""
        return []

    def execute_sql(
        self, query: str, session_id: str | None, in_transaction: bool
    ) -> dict[str, Any]:
        """Run `query` through a direct connection to PostgreSQL."""
        connection_fields = json.loads((_get_airflow_home() / "postgres.json").read_bytes())
        return sql.execute_query(connection_fields, query, session_id, in_transaction)

    def begin_check(self, dag_ids: Any) -> list[Any]:
        """Return no resources: stock Airflow cannot isolate a check."""
        return []

    def resume_schedules(self) -> None:
        """Do nothing: no schedule is suspended."""

    def mark_run_scheduled(self, dag_id: str, run_id: str) -> None:
        """Do nothing: the public API cannot change a run type."""

    def track_resource(self, kind: str, name: str) -> None:
        """Do nothing: the public API does not return secrets, so there is no backup."""

    def end_check(self, was_interrupted: bool) -> None:
        """Do nothing: there is no backup to restore."""

    def parse_connection_uri(self, uri: str) -> dict[str, Any]:
        """Parse `uri` with Airflow in a subprocess."""
        return _call_resource_route("/parse-connection-uri", uri=uri)

    def mask_variable(self, key: str, value: str) -> str:
        """Mask `value` with Airflow in a subprocess."""
        return _call_resource_route("/mask-variable", key=key, value=value)

    def wait_for_scheduler_loop(self) -> set[str]:
        """Wait up to three seconds while an asset event is newly queued."""
        query = "select 1 from asset_dag_run_queue where created_at > datetime('now', '-2 seconds')"
        for _ in poll(3, initial_interval=0.05):
            if not _fetch_column(query):
                break
        return set()

    def wait_for_runs(self, run_keys: list[tuple[str, str]]) -> set[tuple[str, str]]:
        """Poll the metadata database for up to one second; return all active DAG run keys."""
        query = "select dag_id || ' ' || run_id from dag_run where state in ('queued', 'running')"
        joined_keys = {" ".join(run_key) for run_key in run_keys}
        for _ in poll(1, initial_interval=0.05):
            if joined_keys.isdisjoint(_fetch_column(query)):
                break
        return list_active_run_keys(self)

    def get_records(
        self, dag_ids: set[str], tasks: dict[str, str], include_schedules: bool
    ) -> Records:
        """Return only the `Asset.ref` entries of schedules, which the metadata database has."""
        records = Records()
        if not include_schedules:
            return records
        query = """select json_array(dag_id, relative_fileloc, part.value) from dag,
            json_tree(asset_expression) part where not is_stale and part.key = 'asset_ref'"""
        for dag_id, file, reference in map(json.loads, _fetch_column(query)):
            fields = json.loads(reference) if isinstance(reference, str) else reference
            schedule = records.schedules.setdefault(dag_id, ScheduleRecord(file, [], True, []))
            schedule.dependencies.append(
                AssetDependency(fields.get("name", ""), fields.get("uri", ""), is_reference=True)
            )
        return records


class LowLatencyStockClient(StockClient):
    """A client for `support.stock.LOW_LATENCY_OPTIONS`, with which it can wait for each step."""

    def wait_for_cleanup(self, file: str, dag_ids: list[str]) -> None:
        """Wait until removed DAGs are stale and assets are active. An asset conflict times out."""
        for _ in poll(4, initial_interval=0.1):
            if not _fetch_column(_PENDING_CLEANUP_QUERY, file, json.dumps(dag_ids)):
                return
        self.wait_for_scheduler_loop()

    def wait_for_scheduler_loop(self) -> set[str]:
        """Wait for one complete scheduler loop, which two new heartbeats delimit."""
        process_query = """select id || ' ' || pid from task_instance where pid is not null
            and (end_date is null or end_date > datetime('now', '-60 seconds'))"""
        running_ids = {
            str(UUID(task_instance_id))
            for task_instance_id, pid in map(str.split, _fetch_column(process_query))
            if psutil.pid_exists(int(pid))
        }
        heartbeat_query = "select max(latest_heartbeat) from job where job_type = 'SchedulerJob'"
        heartbeats = set()
        for _ in poll(TIMEOUT_SECONDS, initial_interval=0.03):
            heartbeats.update(_fetch_column(heartbeat_query))
            if len(heartbeats) > 2:
                return running_ids
        raise StackError(f"The stock scheduler sent no heartbeat within {TIMEOUT_SECONDS} seconds.")


def _call_resource_route(path: str, **arguments: str) -> Any:
    """Return the result of the plugin's route `path`, which a subprocess calls with `arguments`."""
    with tempfile.TemporaryDirectory() as airflow_home:
        output = subprocess.check_output(
            [sys.executable, "-P", "-c", _RESOURCE_ROUTE_PROGRAM, path],
            input=json.dumps(arguments),
            env=os.environ | {"AIRFLOW_HOME": airflow_home},
            stderr=subprocess.PIPE,
            text=True,
        )
    return json.loads(output.splitlines()[-1])


def _passes_safe_mode(path: Path) -> bool:
    """Return True if Airflow's default discovery heuristic would parse the file at `path`."""
    content = path.read_bytes().lower() if path.exists() else b""
    return b"airflow" in content and (b"dag" in content or b"asset" in content)


def _wait_for_file_removal(client: Client, file: str) -> None:
    """Wait until Airflow has no active DAG and no import error for `file`."""
    query = """select 1 from dag where relative_fileloc = ?1 and not is_stale
        union all select 1 from import_error where filename = ?1"""
    if _fetch_column(query, file):
        _request_parse(client, file)  # this also makes Airflow list the directory
    for _ in poll(TIMEOUT_SECONDS, initial_interval=0.05):
        if not _fetch_column(query, file) and not _is_being_parsed(file):
            return
    raise StackError(f"Stock Airflow still lists {file} after {TIMEOUT_SECONDS} seconds.")


def _parse_file_and_wait(client: Client, path: Path, file: str) -> tuple[list[str], str | None]:
    """Make Airflow parse `file`, which is at `path`; return its DAG ids and its import error."""
    requested_at = ""
    initial_log_size = 0
    next_request_seconds = 0.0
    for elapsed_seconds in poll(TIMEOUT_SECONDS, initial_interval=0.05, max_interval=0.1):
        # A file without a DAG leaves no row, but every parse appends to the file's log.
        has_started = requested_at and _get_parse_log_size(file) > initial_log_size
        if _is_being_parsed(file):  # before the request, this could be a parse of older text
            continue
        if has_started:
            dag_query = "select dag_id from dag where relative_fileloc = ? and last_parsed_time > ?"
            error_query = "select stacktrace from import_error where filename = ? and timestamp > ?"
            errors = _fetch_column(error_query, file, requested_at)
            return _fetch_column(dag_query, file, requested_at), errors[0] if errors else None
        if not requested_at:
            requested_at = f"{datetime.now(UTC):%F %T.%f}"
            initial_log_size = _get_parse_log_size(file)
        if elapsed_seconds >= next_request_seconds:
            next_request_seconds = elapsed_seconds + PARSE_REQUEST_INTERVAL_SECONDS
            path.touch()  # after its DAG was deleted, a request alone does not cause a parse
            _request_parse(client, file)
    raise StackError(f"Stock Airflow did not parse {file} within {TIMEOUT_SECONDS} seconds.")


def _get_parse_log_size(file: str) -> int:
    """Return the total size in bytes of the DAG processor's logs for `file`."""
    log_paths = _get_airflow_home().glob(f"logs/dag_processor/*/*/{file}.log")
    return sum(log_path.stat().st_size for log_path in log_paths)


def _request_parse(client: Client, file: str) -> None:
    """Request a parse of `file` as the UI does. Airflow may reject the request."""
    signer = URLSafeSerializer(client.endpoints.jupyter_token)
    file_token = signer.dumps({"bundle_name": "dags-folder", "relative_fileloc": file})
    with suppress(ApiClientError):
        client.request("PUT", f"/api/v2/parseDagFile/{file_token}")


def _is_being_parsed(file: str) -> bool:
    """Return True if the DAG processor has the log of `file` open, as it does during a parse."""
    root = Workspace.find().root
    try:
        if not _find_dag_processor(root).is_running():  # Airflow may have been restarted
            _find_dag_processor.cache_clear()
        open_files = _find_dag_processor(root).open_files()
    except psutil.NoSuchProcess, ValueError:
        raise StackError("The stock DAG processor is not running.") from None
    return any(open_file.path.endswith(f"/{file}.log") for open_file in open_files)


@cache
def _find_dag_processor(root: Path) -> psutil.Process:
    """Return the DAG processor of the workspace at `root`. Raise ValueError if there is none."""
    dag_processor_processes = []
    for process in processes.find_processes(Workspace(root), "airflow"):
        with suppress(psutil.Error):
            if "dag-processor" in " ".join(process.cmdline()):
                dag_processor_processes.append(process)
    return min(dag_processor_processes, key=psutil.Process.create_time)  # its parsers start later


def _get_airflow_home() -> Path:
    return Workspace.find().state_directory / "airflow"


def _fetch_column(query: str, *parameters: str) -> list[Any]:
    """Return the first column of `query` on the metadata database."""
    with closing(sqlite3.connect(_get_airflow_home() / "airflow.db", timeout=30)) as database:
        return [value for value, *_ in database.execute(query, parameters)]


def install_client(client_class: type[StockClient]) -> None:
    """Give every `Client` in this process the methods of `client_class`."""
    for name in vars(StockClient):
        if not name.startswith("_"):
            setattr(Client, name, getattr(client_class, name))
