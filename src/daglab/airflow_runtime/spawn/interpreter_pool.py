"""A pool of prewarmed interpreters, which replace those that Airflow would start itself."""

import json
import os
import select
import socket
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from math import inf
from typing import Any, Self

from daglab.airflow_runtime.ipc import JsonFile
from daglab.airflow_runtime.paths import AirflowHomePaths
from daglab.polling import poll

POOL_SIZE = 5  # enough for one parse and a short pipeline
MAX_PANDAS_INTERPRETERS = 2  # importing pandas saves half a second, and adds 50% memory
IDLE_DELAY_SECONDS = 1.5  # the pool is refilled after this idle time, so as not to slow tasks down

# The name of the requesting thread tells the pool what kind of job it gets.
PANDAS_WORKER_THREAD_NAME = "pandas-worker"

# The protocol between the pool and pool_worker.py.
CONTROL_FD = 3  # the interpreter's end of the control socket
JOB_FDS = [0, 1, 2, 3]  # the descriptors on which Airflow passes sockets to its child process
READY_MESSAGE = b"r"
JOB_MESSAGE = b"j"
IMPORT_PANDAS_MESSAGE = b"p"
JOB_ACCEPTED_MESSAGE = b"accepted\n"


def get_pandas_task_ids(dag_id: str) -> set[str]:
    """Return the ids of the tasks in `dag_id` whose function refers to pandas or Parquet."""
    tasks = JsonFile(AirflowHomePaths().get_dag_record_path(dag_id)).read().get("tasks", {})
    return {task_id for task_id, task in tasks.items() if task.get("uses_pandas")}


class _PrewarmedInterpreter:
    """A process that runs pool_worker.py, started by `posix_spawn` with `environment`."""

    def __init__(self, posix_spawn: Callable[..., int], environment: Mapping[str, str]) -> None:
        self.has_pandas = False
        self._socket, child_socket = socket.socketpair()
        with child_socket:
            command = [sys.executable, "-P", "-m", "daglab.airflow_runtime.spawn.pool_worker"]
            file_actions = [(os.POSIX_SPAWN_DUP2, child_socket.fileno(), CONTROL_FD)]
            self.pid = posix_spawn(
                sys.executable, command, environment, file_actions=file_actions, setpgroup=0
            )

    @property
    def is_ready(self) -> bool:
        """Whether the process has sent READY_MESSAGE, or has exited, which `submit_job` detects."""
        readable, _, _ = select.select([self._socket], [], [], 0)
        return bool(readable)

    def import_pandas(self) -> None:
        """Tell the process to import pandas while it waits for a job."""
        if not self.has_pandas:
            self.has_pandas = True
            with suppress(OSError):
                self._socket.sendall(IMPORT_PANDAS_MESSAGE)

    def submit_job(self, job: dict[str, Any], fds: list[int]) -> bool:
        """Send `job` and the descriptors `fds`. Return False if the process has exited.

        This waits for an acknowledgement: macOS can lose a descriptor that is closed in transit.
        """
        with self._socket, suppress(OSError):
            socket.send_fds(self._socket, [JOB_MESSAGE], fds)
            self._socket.sendall(json.dumps(job).encode() + b"\n")
            with self._socket.makefile("rb") as reader:
                if reader.readline().endswith(JOB_ACCEPTED_MESSAGE):
                    return True
        os.waitpid(self.pid, 0)
        return False


class InterpreterPool:
    """Keeps up to POOL_SIZE idle interpreters, which it starts with the real `posix_spawn`."""

    def __init__(self, posix_spawn: Callable[..., int]) -> None:
        self._real_posix_spawn = posix_spawn
        self._environment = dict(os.environ)
        self._idle_interpreters: list[_PrewarmedInterpreter] = []
        self._lock = threading.Lock()
        self._last_acquire_time = -inf
        self._was_exhausted = False
        self._replenish_pool()

    @classmethod
    def install(cls) -> Self:
        """Return a new pool that has replaced `os.posix_spawn`. The caller must replenish it."""
        pool = cls(os.posix_spawn)
        os.posix_spawn = pool.posix_spawn  # type: ignore[assignment]
        return pool

    def posix_spawn(
        self, path: Any, command: Sequence[str], environment: Mapping[str, str], **kwargs: Any
    ) -> int:
        """Replace `os.posix_spawn`: run Airflow's child processes in the pool; return the pid."""
        file_actions = kwargs.get("file_actions") or ()
        target_fds = [target_fd for *_, target_fd in file_actions]
        if list(command[:2]) != [sys.executable, "-c"] or target_fds != JOB_FDS:
            return self._real_posix_spawn(path, command, environment, **kwargs)
        thread_name = threading.current_thread().name
        job = {"code": command[2], "environment": dict(environment)}
        source_fds = [source_fd for _, source_fd, *_ in file_actions]
        max_attempts = POOL_SIZE + 1
        for _ in range(max_attempts):
            interpreter = self._acquire_interpreter(thread_name == PANDAS_WORKER_THREAD_NAME)
            if interpreter.submit_job(job, source_fds):
                return interpreter.pid
        raise ChildProcessError(
            f"{max_attempts} Python interpreters exited before they accepted the job. "
            "See the interpreters' errors earlier in this log."
        )

    def _acquire_interpreter(self, needs_pandas: bool) -> _PrewarmedInterpreter:
        """Remove and return an idle interpreter, preferably a ready match for `needs_pandas`.

        If the pool is empty, start a new interpreter.
        """
        with self._lock:
            self._last_acquire_time = time.monotonic()
            ready_interpreters = [
                candidate for candidate in self._idle_interpreters if candidate.is_ready
            ]
            if not ready_interpreters:
                self._was_exhausted = True
            if not self._idle_interpreters:
                return self._start_interpreter()
            matching_interpreters = [
                candidate
                for candidate in ready_interpreters
                if candidate.has_pandas == needs_pandas
            ]
            interpreter = (matching_interpreters or ready_interpreters or self._idle_interpreters)[
                0
            ]
            self._idle_interpreters.remove(interpreter)
            return interpreter

    def _start_interpreter(self) -> _PrewarmedInterpreter:
        return _PrewarmedInterpreter(self._real_posix_spawn, self._environment)

    def preload_for_dags(self, dag_ids: list[str]) -> None:
        """Import pandas in idle interpreters if the newly parsed DAGs `dag_ids` will need it."""
        pandas_task_count = sum(len(get_pandas_task_ids(dag_id)) for dag_id in dag_ids)
        with self._lock:
            interpreters = sorted(
                self._idle_interpreters,
                key=lambda idle_interpreter: not idle_interpreter.has_pandas,
            )
            for interpreter in interpreters[: min(pandas_task_count, MAX_PANDAS_INTERPRETERS)]:
                interpreter.import_pandas()

    def replenish_forever(self) -> None:
        """Keep the pool filled. This call never returns."""
        for _ in poll(inf, max_interval=0.1):
            self._replenish_pool()

    def _replenish_pool(self) -> None:
        """Start one interpreter if the pool is not full, and is either idle or was exhausted."""
        with self._lock:
            if len(self._idle_interpreters) >= POOL_SIZE:
                self._was_exhausted = False
                return
            is_idle = time.monotonic() - self._last_acquire_time > IDLE_DELAY_SECONDS
            starting_count = sum(
                not idle_interpreter.is_ready for idle_interpreter in self._idle_interpreters
            )
            cpu_count = os.cpu_count() or 2
            # While tasks are running, one CPU is reserved for them.
            max_starting_count = cpu_count if is_idle else max(1, cpu_count - 1)
            if (is_idle or self._was_exhausted) and starting_count < max_starting_count:
                self._idle_interpreters.append(self._start_interpreter())
