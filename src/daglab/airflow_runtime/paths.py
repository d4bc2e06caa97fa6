"""The files below AIRFLOW_HOME through which the runtime's processes exchange data."""

import os
import sqlite3
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from daglab.airflow_runtime.ipc import JsonFile, is_ctime_stable

_DATABASE_TIMEOUT_SECONDS = 30


@lru_cache(maxsize=4096)
def _read_json_cached(path: str, ctime_ns: int) -> dict[str, Any]:
    """Read the JSON file at `path`. `ctime_ns` is only part of the cache key."""
    return JsonFile(Path(path)).read()


def _read_json(path: str) -> dict[str, Any]:
    """Read the JSON file at `path`, from the cache if its ctime is a valid cache key."""
    file_stat = os.stat(path)
    if is_ctime_stable(file_stat):
        return _read_json_cached(path, file_stat.st_ctime_ns)
    return JsonFile(Path(path)).read()


def get_task_record_path(log_directory: Path, dag_id: str, task_instance_id: object) -> Path:
    """Return the path of a `TaskRecord`. It is among the DAG's logs, and is deleted with them."""
    return log_directory / f"dag_id={dag_id}" / "task_records" / f"{task_instance_id}.json"


class AirflowHomePaths:
    """The runtime's files in `directory`, which defaults to AIRFLOW_HOME."""

    def __init__(self, directory: Path | None = None) -> None:
        self.directory = directory or Path(os.environ["AIRFLOW_HOME"])
        self.log_directory = self.directory / "logs"
        self.dag_record_directory = self.directory / "dag_records"
        self._parse_result_directory = self.directory / "parse_results"
        self.transient_directory = self.directory / "transient"  # emptied at each start
        # Keys: started_at (monotonic clock), running_task_instance_ids.
        self.last_loop_status = JsonFile(self.transient_directory / "last-loop.json")
        # Keys: started_at (Unix time), files (paths relative to dags/).
        self.last_scan_status = JsonFile(self.transient_directory / "last-scan.json")
        # Exists during a check. Keys: dag_ids (of the answer), are_schedules_suspended.
        self.check_status = JsonFile(self.transient_directory / "check.json")
        # Key: messages.
        self.startup_warnings = JsonFile(self.transient_directory / "startup-warnings.json")

    def connect_to_database(self) -> sqlite3.Connection:
        """Open a connection to the metadata database that any thread may use."""
        return sqlite3.connect(
            self.directory / "airflow.db",
            timeout=_DATABASE_TIMEOUT_SECONDS,
            check_same_thread=False,
        )

    def get_parse_result_file(self, filename: str) -> JsonFile:
        """Return the file with the result of the last parse of `filename`, a path in dags/.

        `DagProcessor._write_parse_result` defines its keys.
        """
        return JsonFile(self._parse_result_directory / f"{filename}.json")

    def get_access_log_path(self, pid: int) -> Path:
        """Return the path of the `FileAccessLog` of the parser process `pid`."""
        return self.transient_directory / f"parser-{pid}"

    def get_debugger_prompt_file(self, task_instance_id: object) -> JsonFile:
        """Return the file that holds the output of a debugger that is waiting for a command."""
        return JsonFile(self.transient_directory / "prompts" / f"{task_instance_id}.json")

    def get_debugger_command_file(self, task_instance_id: object) -> JsonFile:
        """Return the file that holds the next command for a task instance's debugger."""
        return JsonFile(self.transient_directory / "commands" / f"{task_instance_id}.json")

    def get_dag_record_path(self, dag_id: str) -> Path:
        """Return the path of the `DagRecord` of `dag_id`."""
        return self.dag_record_directory / f"{dag_id}.json"

    def get_schedule_record_path(self, dag_id: str) -> Path:
        """Return the path of the `ScheduleRecord` of `dag_id`."""
        return self.dag_record_directory / "schedules" / f"{dag_id}.json"

    def read_parse_results(self) -> dict[str, dict[str, Any]]:
        """Return all parse results by path in dags/. They are cached, so do not modify them."""
        parse_results = {}
        directory_prefix = os.path.join(self._parse_result_directory, "")
        for directory, _, entry_names in os.walk(self._parse_result_directory):
            for entry_name in entry_names:
                if entry_name.endswith(".json"):
                    path = f"{directory}/{entry_name}"
                    filename = path.removeprefix(directory_prefix).removesuffix(".json")
                    with suppress(FileNotFoundError):
                        parse_results[filename] = _read_json(path)
        return dict(sorted(parse_results.items()))

    def find_duplicate_dag_ids(self, dag_ids: set[str], filename: str) -> dict[str, str]:
        """Map each of `dag_ids` that a file other than `filename` defines to that file."""
        if not dag_ids:
            return {}
        return {
            dag_id: other_filename
            for other_filename, parse_result in self.read_parse_results().items()
            if other_filename != filename
            for dag_id in dag_ids.intersection(parse_result.get("dag_ids", []))
        }
