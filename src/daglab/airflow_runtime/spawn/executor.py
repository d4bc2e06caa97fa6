"""An executor whose workers are threads. Each task still runs in a separate process."""

import multiprocessing
import threading
from collections import Counter
from typing import Any, override

from airflow.executors.base_executor import BaseExecutor
from airflow.executors.executor_loader import ExecutorLoader
from airflow.executors.local_executor import LocalExecutor
from airflow.executors.workloads import ExecuteTask

from daglab.airflow_runtime.spawn.interpreter_pool import (
    PANDAS_WORKER_THREAD_NAME,
    get_pandas_task_ids,
)


class ThreadedExecutor(BaseExecutor):
    """Runs each workload that LocalExecutor supports in a new thread."""

    is_local = True
    supports_task_instance_uuid = True
    supported_workload_types = LocalExecutor.supported_workload_types

    def __init__(self) -> None:
        super().__init__()
        self.name = ExecutorLoader.get_default_executor_name()
        # This queue is a pipe on which SchedulerBackoff can select. Creating it does not fork.
        self.result_queue: Any = multiprocessing.get_context("fork").SimpleQueue()
        # By workload key. A deferred task can resume before its previous thread has exited.
        self._thread_counts = Counter[Any]()

    @override
    def _process_workloads(self, workloads: Any) -> None:
        for workload in workloads:
            key = self.get_workload_key(workload)
            del self.executor_queues[workload.type][key]
            self.running.add(key)
            self._thread_counts[key] += 1
            if workload.running_state:
                self.change_state(key, workload.running_state, remove_running=False)
            thread_name = PANDAS_WORKER_THREAD_NAME if _is_pandas_task(workload) else "worker"
            threading.Thread(
                target=self._run_and_report, args=[key, workload], name=thread_name, daemon=True
            ).start()

    def _run_and_report(self, key: Any, workload: Any) -> None:
        """Run `workload`, and put `key` and its final state on the result queue."""
        state = workload.success_state
        try:
            if isinstance(workload, ExecuteTask):
                self.run_workload(workload)
            else:
                _run_in_subprocess(workload)
        except Exception:
            self.log.exception("The workload %s failed.", key)
            state = workload.failure_state
        self.result_queue.put((key, state))

    @override
    def sync(self) -> None:
        """Apply the final states of the workloads that have finished."""
        while not self.result_queue.empty():
            key, state = self.result_queue.get()
            self._thread_counts -= Counter([key])  # removes the key when its count reaches 0
            if key in self.running:
                self.change_state(key, state, remove_running=key not in self._thread_counts)

    @override
    def end(self) -> None:
        """Do nothing, because the whole process exits with the scheduler."""


def _is_pandas_task(workload: Any) -> bool:
    """Return True if `workload` is a task whose function refers to pandas."""
    if not isinstance(workload, ExecuteTask):
        return False
    return workload.ti.task_id in get_pandas_task_ids(workload.ti.dag_id)


def _run_in_subprocess(workload: Any) -> None:
    """Run `workload` in a new single-threaded process, where Airflow can safely fork for it.

    Airflow forks for a callback even on macOS.
    """
    process = multiprocessing.get_context("spawn").Process(
        target=BaseExecutor.run_workload, args=[workload]
    )
    process.start()
    process.join()
    if process.exitcode:
        raise ChildProcessError(
            f"The worker process of {workload.display_name} exited with code {process.exitcode}."
        )


def make_secrets_masker_thread_local() -> None:
    """Give each worker thread its own secrets, because a worker resets them for each task."""
    from airflow.sdk._shared.secrets_masker import SecretsMasker

    class MaskerState(threading.local):
        def __init__(self) -> None:
            self.patterns: set[str] = set()
            self.replacer = None

    masker_state = MaskerState()

    def create_thread_local_property(name: str) -> property:
        return property(
            lambda _: getattr(masker_state, name),
            lambda _, value: setattr(masker_state, name, value),
        )

    SecretsMasker.patterns = create_thread_local_property("patterns")
    SecretsMasker.replacer = create_thread_local_property("replacer")
