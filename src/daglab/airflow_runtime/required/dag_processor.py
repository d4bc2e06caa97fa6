"""A DAG processor that parses a file when its dependencies change, and stores a parse result.

The stock processor parses at fixed intervals, so it can miss a save that happens during a parse,
and it reports nothing about a file that defines no DAG. A parse result lists the files that the
parse depended on, the DAG ids and the import error.
"""

import os
import selectors
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, override

from airflow.configuration import conf
from airflow.dag_processing.manager import DagFileInfo, DagFileProcessorManager
from airflow.jobs.dag_processor_job_runner import DagProcessorJobRunner
from airflow.jobs.job import Job, run_job
from airflow.models import DagModel
from airflow.models.errors import ParseImportError
from airflow.utils.file import might_contain_dag
from airflow.utils.session import create_session
from sqlalchemy import delete, func, select, update
from sqlalchemy.exc import SQLAlchemyError, StatementError

from daglab.airflow_runtime.config import IS_PARSE_ONLY, USES_FORK
from daglab.airflow_runtime.ipc import WakeupPipe
from daglab.airflow_runtime.required.asset_references import refresh_asset_references
from daglab.airflow_runtime.required.file_access_log import SlowLine, read_and_delete_access_log
from daglab.airflow_runtime.required.parse_dependencies import (
    Dependencies,
    compute_fingerprint,
    find_changed_paths,
    is_up_to_date,
)
from daglab.airflow_runtime.required.parser_client import ParserClient
from daglab.airflow_runtime.required.parser_setup import configure_parsers
from daglab.airflow_runtime.shared_state import SharedState

MAX_QUEUE_LENGTH_FOR_RESCAN = 2
_DEFAULT_BUNDLE_NAME = "dags-folder"
_BUSY_POLL_SECONDS = 0.01
_TIMEOUT_ERROR = "AirflowTaskTimeout: DagBag import timeout"  # Airflow's own text
_PARSER_EXIT_ERROR = (
    "The process that parsed this file exited before it reported a result. Check the file's "
    "top-level code for a call that terminates the process, such as os._exit."
)


@dataclass(frozen=True)
class _ParseStart:
    """The Unix time at which a parse started, and the DAG file's fingerprint at that time."""

    started_at: float
    dependencies: Dependencies

    @classmethod
    def capture_for(cls, file: DagFileInfo) -> Self:
        """Return the current time and the current fingerprint of `file`."""
        path = str(file.absolute_path)
        return cls(time.time(), {path: compute_fingerprint(path)})


class DagProcessor(DagFileProcessorManager):
    """Parses the files in dags/ whose stored parse result is missing or out of date."""

    def __init__(self, state: SharedState) -> None:
        super().__init__(max_runs=-1)
        self.client = ParserClient()
        self._state = state
        self._dag_directory = Path(conf.get("core", "dags_folder"))
        self._directory_listing: Dependencies | None = None
        self._watched_dependencies: Dependencies = {}  # of all up-to-date parse results
        self._parse_starts: dict[DagFileInfo, _ParseStart] = {}
        self._changed_during_last_parse: dict[str, set[str]] = {}  # by path in dags/
        self._is_scan_due = True
        self._is_scan_requested = False  # by the API server, which is waiting for the scan
        self._persist_error: Exception | None = None

    @override
    def prepare_process_context(self) -> None:
        """Also listen for the API server's requests to scan dags/."""
        super().prepare_process_context()
        handlers = (self._handle_wakeup, None)
        self.selector.register(self._state.processor_wakeup, selectors.EVENT_READ, handlers)

    def _handle_wakeup(self, wakeup: WakeupPipe) -> bool:
        """Schedule a scan. Return True, which keeps `wakeup` registered with the selector."""
        wakeup.clear()
        self._is_scan_due = True
        self._is_scan_requested = True
        return True

    @override
    def _refresh_dag_bundles(self, known_files: Any) -> None:
        """Refresh the bundle only if its listing changed, and queue the out-of-date files."""
        started_at = time.time()
        listing = self._list_dag_directory()
        # Reset the flags first, because the calls below can set them again.
        is_due, is_urgent = self._is_scan_due, self._is_scan_requested
        self._is_scan_due = self._is_scan_requested = False
        if listing != self._directory_listing:
            self._directory_listing = listing
            is_due = is_urgent = True
            self.request_bundle_refresh([_DEFAULT_BUNDLE_NAME])
            super()._refresh_dag_bundles(known_files)
        if is_due and not is_urgent and len(self._file_queue) > MAX_QUEUE_LENGTH_FOR_RESCAN:
            self._is_scan_due = True  # postponed: one scan for each parse takes quadratic time
        elif is_due or find_changed_paths(self._watched_dependencies):
            files_by_path = {
                str(file.rel_path): file
                for bundle_files in known_files.values()
                for file in bundle_files
            }
            self._queue_outdated_files(files_by_path)
            self._state.last_scan_status.write(started_at=started_at, files=sorted(files_by_path))
            self._state.api_wakeup.notify()

    def _list_dag_directory(self) -> Dependencies:
        """Return the paths that determine which DAG definitions Airflow discovers.

        A path has a fingerprint only if its content affects the discovery.
        """
        listing: Dependencies = {}
        for directory, _, filenames in os.walk(self._dag_directory):
            for filename in filenames:
                path = f"{directory}/{filename}"
                if filename.endswith(".py"):
                    listing[path] = None
                elif filename == ".airflowignore" or filename.lower().endswith(".zip"):
                    listing[path] = compute_fingerprint(path)
        return listing

    def _queue_outdated_files(self, files_by_path: dict[str, DagFileInfo]) -> None:
        """Queue the files that need a parse, and delete the parse results of deleted files."""
        for filename in self._state.read_parse_results().keys() - files_by_path.keys():
            self._deactivate_removed_dags(filename, dags=[])
            self._state.get_parse_result_file(filename).delete()
        parse_results = self._state.read_parse_results()
        outdated_files = []
        self._watched_dependencies = {}
        for filename, file in files_by_path.items():
            parse_result = parse_results.get(filename, {})
            if is_up_to_date(parse_result):
                self._watched_dependencies |= parse_result["dependencies"]
            elif file not in self._processors:
                self._parse_starts[file] = _ParseStart.capture_for(file)
                if _is_parse_candidate(file):
                    outdated_files.append(file)
                else:
                    self._skip_file(file)
        # The last file added is parsed first. A user is most likely waiting for the newest one.
        self._add_files_to_queue(sorted(outdated_files, key=_get_mtime), mode="frontprio")

    def _skip_file(self, file: DagFileInfo) -> None:
        """Store an empty parse result for `file` without running it."""
        with self._state.write_lock, create_session() as session:
            file_condition = ParseImportError.filename == str(file.rel_path)
            session.execute(delete(ParseImportError).where(file_condition))
        self._write_parse_result(file, process=None, dags=[])
        self._is_scan_due = True

    @override
    def _add_new_files_to_queue(self, known_files: Any) -> None:
        """Do nothing. Parse results fill the queue, so a restart does not parse every file."""

    @override
    def prepare_file_queue(self, known_files: Any) -> None:
        """Do nothing. No file is parsed at fixed intervals."""

    @override
    def _create_process(self, dag_file: DagFileInfo) -> Any:
        self._parse_starts[dag_file] = _ParseStart.capture_for(dag_file)
        return super()._create_process(dag_file)

    @override
    def _service_processor_sockets(self, timeout: float | None = 1.0) -> None:
        # A parser can close its sockets just before it exits, and its exit causes no event.
        is_parser_exiting = any(not process._open_sockets for process in self._processors.values())
        is_busy = is_parser_exiting or self._file_queue or self._is_scan_due
        super()._service_processor_sockets(_BUSY_POLL_SECONDS if is_busy else timeout)

    @override
    def persist_parsing_result(self, **kwargs: Any) -> None:
        """Keep any exception for `handle_parsing_result`, because Airflow only logs it."""
        try:
            super().persist_parsing_result(**kwargs)
        except Exception as error:
            self._persist_error = error
            raise

    @override
    def handle_parsing_result(self, file: DagFileInfo, proc: Any, **kwargs: Any) -> None:
        """Persist the DAGs of the parser `proc` under the write lock; store the parse result."""
        self._is_scan_due = True
        if proc.parsing_result is None:
            super().handle_parsing_result(file, proc, **kwargs)
            if not proc.had_callbacks:
                self._write_parse_result(file, proc, dags=[], error=_PARSER_EXIT_ERROR)
            return
        self._persist_error = None
        try:
            with self._state.write_lock:
                super().handle_parsing_result(file, proc, **kwargs)
        except SQLAlchemyError as error:
            self.log.exception("Could not store the DAGs of %s", file.rel_path)
            self._persist_error = self._persist_error or error
        if self._persist_error is None:
            self._write_parse_result(file, proc, proc.parsing_result.serialized_dags)
        else:
            message = _format_persist_error(self._persist_error)
            self._write_parse_result(file, proc, dags=[], error=message)

    @override
    def _kill_timed_out_processors(self) -> None:
        parsers_by_file = dict(self._processors)
        super()._kill_timed_out_processors()
        for file in parsers_by_file.keys() - self._processors.keys():
            self._write_parse_result(file, parsers_by_file[file], dags=[], error=_TIMEOUT_ERROR)
            self._is_scan_due = True

    def _write_parse_result(
        self, file: DagFileInfo, process: Any, dags: list[Any], error: str | None = None
    ) -> None:
        """Store the parse result of `file`, and wake the API server and the scheduler.

        `process` is the parser, or None if the file was skipped. An import error in the metadata
        database takes precedence over `error`.
        """
        filename = str(file.rel_path)
        dag_ids = [dag.dag_id for dag in dags]
        self._state.on_dags_parsed(dag_ids)
        self._deactivate_removed_dags(filename, dags)
        error = _get_import_error(filename) or error
        parse_start = self._parse_starts[file]
        dependencies: Dependencies = {}
        slow_lines: list[SlowLine] = []
        if process:
            dependencies, slow_lines = read_and_delete_access_log(self._state, process.pid)
        dependencies = self._exclude_volatile_dependencies(filename, dependencies)
        self._state.get_parse_result_file(filename).write(
            started_at=parse_start.started_at,
            dependencies=dependencies | parse_start.dependencies,
            was_run=bool(process),
            slow_lines=slow_lines,
            dag_ids=dag_ids,
            error=error,
            timed_out_at=time.time() if error and _TIMEOUT_ERROR in error else None,
        )
        self._state.api_wakeup.notify()
        self._state.scheduler_wakeup.notify()

    def _exclude_volatile_dependencies(
        self, filename: str, dependencies: Dependencies
    ) -> Dependencies:
        """Return `dependencies` without the data files that changed during the last two parses.

        Such a file, for example a log, would cause `filename` to be parsed endlessly.
        """
        changed_paths = {
            path for path in find_changed_paths(dependencies) if not path.endswith(".py")
        }
        volatile_paths = changed_paths & self._changed_during_last_parse.get(filename, set())
        self._changed_during_last_parse[filename] = changed_paths
        return {
            path: fingerprint
            for path, fingerprint in dependencies.items()
            if path not in volatile_paths
        }

    def _deactivate_removed_dags(self, filename: str, dags: list[Any]) -> None:
        """Mark the DAGs of `filename` that are not in `dags` as stale, and refresh the assets."""
        dag_ids = [dag.dag_id for dag in dags]
        previous_result = self._state.get_parse_result_file(filename).read()
        removed_dag_ids = set(previous_result.get("dag_ids", [])) - set(dag_ids)
        # Another file that defines a removed DAG id becomes its owner in its next parse.
        filenames_by_dag_id = self._state.find_duplicate_dag_ids(removed_dag_ids, filename)
        for other_filename in filenames_by_dag_id.values():
            self._state.invalidate_parse_result(other_filename)
            self._is_scan_due = True
        with self._state.write_lock, create_session() as session:
            statement = update(DagModel).where(
                _is_in_file(DagModel.relative_fileloc, filename), DagModel.dag_id.not_in(dag_ids)
            )
            session.execute(statement.values(is_stale=True))
            refresh_asset_references(session, dags)


def _is_in_file(path_column: Any, filename: str) -> Any:
    """Return the SQL condition that `path_column` is `filename` or a member of that archive."""
    member_prefix = f"{filename}/"
    # LIKE would ignore the case of the name on SQLite.
    is_member = func.substr(path_column, 1, len(member_prefix)) == member_prefix
    return (path_column == filename) | is_member


def _get_import_error(filename: str) -> str | None:
    """Return the stack trace of the import error that Airflow stored for `filename`, if any."""
    with create_session() as session:
        file_condition = _is_in_file(ParseImportError.filename, filename)
        return session.scalar(select(ParseImportError.stacktrace).where(file_condition))


def _format_persist_error(error: BaseException) -> str:
    """Return the message for an `error` that Airflow raised while it stored a file's DAGs."""
    if isinstance(error, StatementError) and error.orig:
        error = error.orig  # omits the SQL statement and its parameters
    return f"Airflow could not store the DAGs of this file. {type(error).__name__}: {error}"


def _is_parse_candidate(file: DagFileInfo) -> bool:
    """Return True if `file` is directly in dags/, or Airflow's safe mode would parse it.

    A module in a package may fail when it is run alone, so it is not parsed unconditionally.
    """
    if len(file.rel_path.parts) == 1 and not IS_PARSE_ONLY:
        return True
    try:
        return might_contain_dag(str(file.absolute_path), safe_mode=True, conf=conf)
    except OSError:
        return True


def _get_mtime(file: DagFileInfo) -> float:
    """Return the modification time of `file`, or 0 if it cannot be read."""
    try:
        return file.absolute_path.stat().st_mtime
    except OSError:
        return 0


def run_dag_processor(state: SharedState, processor_class: type[DagProcessor]) -> None:
    """Run the DAG processor job with an instance of `processor_class`. This call blocks."""
    if USES_FORK:
        os.register_at_fork(after_in_child=configure_parsers(state).start_logging)
    runner = DagProcessorJobRunner(job=Job(), processor=processor_class(state))
    run_job(job=runner.job, execute_callable=runner._execute)
