"""Fails a task instance whose log grows too large, before it fills the disk or the kernel."""

import time
from pathlib import Path

from airflow.configuration import conf
from airflow.models import TaskInstance
from airflow.utils.log.task_log_address import prepare_task_log_contexts, render_task_log_filename
from sqlalchemy import select
from sqlalchemy.orm import Session

from daglab.airflow_runtime.required.task_log import append_error_entry

MAX_LOG_MB = 64
TRUNCATED_LOG_BYTES = 100_000
_CHECK_INTERVAL_SECONDS = 1


class LogSizeLimiter:
    """Enforces MAX_LOG_MB on the task logs in `log_directory`."""

    def __init__(self, log_directory: Path) -> None:
        self._log_directory = log_directory
        self._logs_to_truncate: dict[str, Path] = {}  # by the id of a failed task instance
        self._next_check_time = 0.0

    def enforce_limit(self, running_ids: list[str], session: Session) -> None:
        """Fail each task instance whose log is too large, and truncate the log after it exits.

        `running_ids` has the ids of the task instances that have a process.
        """
        for task_instance_id in self._logs_to_truncate.keys() - set(running_ids):
            _truncate_log(self._logs_to_truncate.pop(task_instance_id))
        if not running_ids or time.monotonic() < self._next_check_time:
            return
        self._next_check_time = time.monotonic() + _CHECK_INTERVAL_SECONDS
        query = select(TaskInstance).where(TaskInstance.state == "running")
        task_instances = session.scalars(query).all()
        log_contexts = prepare_task_log_contexts(
            task_instances,
            session=session,
            filename_template=conf.get("logging", "log_filename_template"),
        )
        for task_instance in task_instances:
            log_path = self._log_directory / render_task_log_filename(
                task_instance, task_instance.try_number, context=log_contexts[task_instance.id]
            )
            if log_path.exists() and log_path.stat().st_size > MAX_LOG_MB * 1024 * 1024:
                # The worker terminates the process after its next heartbeat.
                task_instance.set_state("failed", session=session)
                self._logs_to_truncate[str(task_instance.id)] = log_path
        session.commit()


def _truncate_log(log_path: Path) -> None:
    """Keep the complete lines in the first TRUNCATED_LOG_BYTES, and append the failure reason."""
    with log_path.open("r+b") as log_file:
        log_file.truncate(log_file.read(TRUNCATED_LOG_BYTES).rfind(b"\n") + 1)
    append_error_entry(
        log_path,
        "LogTooLarge",
        f"The task wrote over {MAX_LOG_MB} MB of log output, so daglab stopped the task and kept "
        f"only the first {TRUNCATED_LOG_BYTES // 1000} kB. "
        "Check the task for an infinite loop that prints output.",
    )
