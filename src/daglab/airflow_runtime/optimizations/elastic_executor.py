"""Scales the number of worker processes with the load."""

import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import wait
from typing import Any, override

from daglab.airflow_runtime.required.executor import ReportingLocalExecutor

IDLE_TIMEOUT_SECONDS = 20  # after this time without a task, all workers but one exit
_WORKER_EXIT_TIMEOUT_SECONDS = 5


class ElasticLocalExecutor(ReportingLocalExecutor):
    """A LocalExecutor that starts workers on demand.

    The stock executor starts `parallelism` workers immediately, and each one keeps about 40 MB.
    """

    def __init__(self) -> None:
        super().__init__()
        self._max_workers = self.slots_available
        self._last_busy_time = time.monotonic()

    @contextmanager
    def _limit_worker_count(self, worker_count: int) -> Iterator[None]:
        """Within the block, let LocalExecutor start workers only up to `worker_count`."""
        previous_pids = set(self.workers)
        self.parallelism = max(1, min(self._max_workers, worker_count))
        try:
            yield
        finally:
            self.parallelism = self._max_workers
            if self.workers.keys() - previous_pids:
                gc.freeze()  # Airflow unfreezes after a fork; a collection would copy shared pages

    @override
    def start(self) -> None:
        """Start the executor with one worker."""
        with self._limit_worker_count(1):
            super().start()

    @override
    def _process_workloads(self, workloads: Any) -> None:
        with self._limit_worker_count(len(self.running) + len(workloads)):
            super()._process_workloads(workloads)

    @override
    def sync(self) -> None:
        """Read the workers' results, and stop one surplus worker if the executor is idle."""
        with self._limit_worker_count(len(self.running)):
            super().sync()
        idle_seconds = time.monotonic() - self._last_busy_time
        if self.running:
            self._last_busy_time = time.monotonic()
        elif len(self.workers) > 1 and idle_seconds > IDLE_TIMEOUT_SECONDS:
            self.activity_queue.put(None)  # the worker that reads None exits
            sentinels = [worker.sentinel for worker in self.workers.values()]
            wait(sentinels, timeout=_WORKER_EXIT_TIMEOUT_SECONDS)
