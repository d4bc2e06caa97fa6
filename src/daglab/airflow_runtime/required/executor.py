"""A LocalExecutor that reports a killed worker in the log of its task."""

import signal
from contextlib import suppress
from pathlib import Path
from typing import Any, override

from airflow.configuration import conf
from airflow.executors.executor_loader import ExecutorLoader
from airflow.executors.local_executor import LocalExecutor
from airflow.executors.workloads import ExecuteTask

from daglab.airflow_runtime.required.task_log import append_error_entry


class ReportingLocalExecutor(LocalExecutor):
    """Airflow's LocalExecutor. It also names the signal that killed a task's worker."""

    def __init__(self) -> None:
        super().__init__()
        self.name = ExecutorLoader.get_default_executor_name()
        self.workers: dict[int, Any] = {}
        self._log_directory = Path(conf.get("logging", "base_log_folder"))
        self._log_paths: dict[Any, Path] = {}  # by the key of a running workload

    def _log_killed_workers(self) -> None:
        """Write the signal that killed a worker to the log of the task that it was running.

        Call it before LocalExecutor reaps its workers, which discards their exit codes.
        """
        for pid, worker in self.workers.items():
            if (worker.exitcode or 0) >= 0:
                continue
            if log_path := self._log_paths.pop(self._worker_tasks.get(pid), None):
                with suppress(OSError, ValueError):  # no log directory, or a signal with no name
                    signal_name = signal.Signals(-worker.exitcode).name
                    message = (
                        f"The worker process (pid {pid}) that ran this task was terminated by "
                        f"signal {signal_name}."
                    )
                    append_error_entry(log_path, "WorkerKilled", message)

    @override
    def _process_workloads(self, workloads: Any) -> None:
        self._log_killed_workers()
        for workload in workloads:
            if isinstance(workload, ExecuteTask) and workload.log_path:
                key = self.get_workload_key(workload)
                self._log_paths[key] = self._log_directory / workload.log_path
        super()._process_workloads(workloads)

    @override
    def sync(self) -> None:
        """Report the killed workers, and read the results of the remaining workers."""
        self._log_killed_workers()
        super().sync()
        for key in self._log_paths.keys() - self.running:
            del self._log_paths[key]
