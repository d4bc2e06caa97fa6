"""The state that the API server, the scheduler and the DAG processor share."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

from daglab.airflow_runtime.ipc import MetadataWriteLock, WakeupPipe
from daglab.airflow_runtime.paths import AirflowHomePaths


class SharedState(AirflowHomePaths):
    """The files, lock and pipes of one Airflow. Create it once, before any component starts.

    `directory` is AIRFLOW_HOME. `postgres_connection` has the fields of the Airflow Connection to
    the course's PostgreSQL. `course_resources` has the arguments of `prepare_database`.
    """

    instance: ClassVar[SharedState]
    is_api_server: ClassVar[bool] = False  # True in the process that serves the REST API

    def __init__(
        self,
        directory: Path,
        postgres_connection: dict[str, Any],
        course_resources: dict[str, dict[str, Any]],
    ) -> None:
        super().__init__(directory)
        SharedState.instance = self
        self.postgres_connection = postgres_connection
        self.course_resources = course_resources
        self.write_lock = MetadataWriteLock()
        self.scheduler_wakeup = WakeupPipe()
        self.processor_wakeup = WakeupPipe()
        self.api_wakeup = WakeupPipe()  # notified after each scheduler loop, scan and parse
        self.on_dags_parsed: Callable[[list[str]], None] = lambda dag_ids: None
        shutil.rmtree(self.transient_directory, ignore_errors=True)
        self.transient_directory.mkdir()
        # Retry failed parses: a package may have been installed, or the machine was overloaded.
        for filename, parse_result in self.read_parse_results().items():
            if parse_result.get("error"):
                self.invalidate_parse_result(filename)

    def invalidate_parse_result(self, filename: str) -> None:
        """Make the DAG processor parse `filename`, a path in dags/, again in its next scan."""
        self.get_parse_result_file(filename).delete_key("dependencies")
