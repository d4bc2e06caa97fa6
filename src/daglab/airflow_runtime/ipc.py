"""Primitives for communication between the API server, the scheduler and the DAG processor."""

import json
import multiprocessing
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from daglab.file_io import write_atomic

_PIPE_CAPACITY_BYTES = 65_536
_TIMESTAMP_RESOLUTION_SECONDS = 2  # the coarsest resolution among common file systems


class WakeupPipe:
    """A non-blocking pipe by which one process wakes another that waits in `select()`."""

    def __init__(self) -> None:
        self._read_fd, self._write_fd = os.pipe()
        os.set_blocking(self._read_fd, False)
        os.set_blocking(self._write_fd, False)

    def fileno(self) -> int:
        """Return the file descriptor that is readable while a notification is pending."""
        return self._read_fd

    def notify(self) -> None:
        """Wake the reader. This call never blocks."""
        with suppress(BlockingIOError):
            os.write(self._write_fd, b"!")

    def clear(self) -> None:
        """Discard all pending notifications."""
        with suppress(BlockingIOError):
            os.read(self._read_fd, _PIPE_CAPACITY_BYTES)


class MetadataWriteLock:
    """An inter-process lock that replaces the row locks that SQLite lacks.

    Without row locks, an Airflow component crashes if another component deletes a row that it is
    using. Therefore each scheduler loop, each write of a parse result and each API request that
    can delete rows holds this lock.
    """

    def __init__(self) -> None:
        context = multiprocessing.get_context("fork")
        self._lock = context.Lock()
        self._waiter_lock = context.Lock()

    def acquire(self) -> None:
        """Block until the lock is acquired."""
        # The second lock provides fairness: a busy scheduler cannot starve a waiting process.
        with self._waiter_lock:
            self._lock.acquire()

    def release(self) -> None:
        """Release the lock. The caller need not be the thread that acquired it."""
        self._lock.release()

    def __enter__(self) -> None:
        self.acquire()

    def __exit__(self, *_: object) -> None:
        self.release()


class JsonFile:
    """A small file with one JSON object, which one process writes and another reads."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self) -> dict[str, Any]:
        """Return the stored object, or an empty dict if the file is missing or invalid."""
        try:
            return json.loads(self._path.read_bytes())
        except FileNotFoundError, ValueError:  # a power failure can leave an empty file
            return {}

    def write(self, **values: object) -> None:
        """Atomically replace the stored object with `values`."""
        # No fsync: this runs in every scheduler loop, and `read` tolerates a lost write.
        write_atomic(self._path, json.dumps(values), fsync=False)

    def delete_key(self, key: str) -> None:
        """Remove `key` from the stored object, if it is present."""
        values = self.read()
        if key in values:
            del values[key]
            self.write(**values)

    def delete(self) -> None:
        """Delete the file, if it exists."""
        self._path.unlink(missing_ok=True)


def is_ctime_stable(file_stat: os.stat_result) -> bool:
    """Return True if any further change to the file would give it a different ctime.

    Two changes within the timestamp resolution of the file system get the same ctime, so the
    ctime of a recently changed file is not a valid cache key.
    """
    return time.time() - file_stat.st_ctime > _TIMESTAMP_RESOLUTION_SECONDS
