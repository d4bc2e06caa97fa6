"""Measures the resource usage of a student's processes from outside the sandbox, and kills them."""

import mmap
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from daglab.grading.runner.limits import MB, Resource
from daglab.grading.runner.sandbox_base import Sandbox
from daglab.polling import poll
from daglab.stack.processes import is_alive

PSS_INTERVAL_SECONDS = 2
PSS_GROWTH_THRESHOLD_BYTES = 512 * MB
KILL_TIMEOUT_SECONDS = 10
_MINOR_FAULTS_INDEX = 7  # in the fields of /proc/PID/stat that follow the command name


class ResourceMonitor:
    """Compares the usage of `server_process` and its stack with the limits of `sandbox`."""

    def __init__(self, server_process: psutil.Process, sandbox: Sandbox) -> None:
        self._server_process = server_process
        self._sandbox = sandbox
        self._last_sample_time = 0.0
        self._last_rss_bytes = 0

    def list_processes(self) -> list[psutil.Process]:
        """Return the check server, its descendants, and the other processes of the student."""
        processes = set(self._sandbox.find_user_processes())
        with suppress(psutil.Error):
            processes |= {self._server_process, *self._server_process.children(recursive=True)}
        return list(processes)

    def find_exceeded_limit(self) -> Resource | None:
        """Return the resource whose limit is currently exceeded, or None."""
        processes = self.list_processes()
        if len(processes) > self._sandbox.limits.processes:
            return Resource.PROCESSES
        if self._sandbox.is_over_disk_limit():
            return Resource.DISK
        if self._is_over_memory_limit(processes):
            return Resource.MEMORY
        return None

    def _is_over_memory_limit(self, processes: list[psutil.Process]) -> bool:
        """Compare the proportional set size (PSS) of `processes` with the memory limit.

        RSS counts the pages that forked processes share more than once. PSS does not, but it is
        slow to read, so it is sampled only periodically or after RSS has grown quickly.
        """
        rss_bytes = sum(map(_get_rss, processes))
        has_grown = rss_bytes > self._last_rss_bytes + PSS_GROWTH_THRESHOLD_BYTES
        is_sample_due = time.monotonic() > self._last_sample_time + PSS_INTERVAL_SECONDS
        if not (has_grown or is_sample_due):
            return False
        self._last_rss_bytes = rss_bytes
        self._last_sample_time = time.monotonic()
        limit_bytes = self._sandbox.limits.memory_mb * MB
        return rss_bytes > limit_bytes and sum(map(_get_pss, processes)) > limit_bytes


def _get_rss(process: psutil.Process) -> int:
    """Return the resident set size in bytes, or 0 if `process` has exited."""
    with suppress(psutil.Error):
        return process.memory_info().rss
    return 0


def _get_pss(process: psutil.Process) -> int:
    """Return the proportional set size in bytes, or an estimate if it cannot be read."""
    with suppress(psutil.Error):
        memory = process.memory_full_info()
        return getattr(memory, "pss", memory.uss)  # only Linux reports PSS
    return _estimate_private_bytes(process)


def _estimate_private_bytes(process: psutil.Process) -> int:
    """Estimate the unshared memory of another user's `process`, whose page maps are unreadable.

    A forked process gets private pages by growing beyond its parent or by copy-on-write faults.
    """
    rss_bytes = _get_rss(process)
    with suppress(psutil.Error, OSError):
        growth_bytes = rss_bytes - _get_rss(psutil.Process(process.ppid()))
        stat_fields = Path(f"/proc/{process.pid}/stat").read_bytes().rpartition(b")")[2].split()
        faulted_bytes = int(stat_fields[_MINOR_FAULTS_INDEX]) * mmap.PAGESIZE
        return max(growth_bytes, min(rss_bytes, faulted_bytes))
    return rss_bytes


def kill_processes(list_processes: Callable[[], list[psutil.Process]]) -> None:
    """Kill the processes that `list_processes` returns, repeatedly, in case they start others."""
    alive_processes: set[psutil.Process] = set()
    for _ in poll(KILL_TIMEOUT_SECONDS):
        alive_processes = set(filter(is_alive, {*alive_processes, *list_processes()}))
        if not alive_processes:
            return
        for process in alive_processes:
            with suppress(psutil.Error):
                process.kill()
