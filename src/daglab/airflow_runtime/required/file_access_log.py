"""Logs the files that a parser process imports, reads, lists or tests for existence.

The parser logs each path before it accesses it, so the log is also complete after a timeout.
"""

import json
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import wraps
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any, Literal

from daglab.airflow_runtime.config import IS_PARSE_ONLY
from daglab.airflow_runtime.paths import AirflowHomePaths
from daglab.airflow_runtime.required.parse_dependencies import (
    MAX_DEPENDENCIES,
    Dependencies,
    compute_fingerprint,
)

SlowLine = tuple[str, int, float]  # path in dags/, line number, seconds

_MAX_SLOW_LINES = 5
_SAMPLE_INTERVAL_SECONDS = 0.05
_SYSTEM_DIRECTORIES = (
    "/proc",
    "/sys",
    "/dev",
    "/usr",
    "/etc",
    "/private/etc",
    "/System",
    "/Library",
)


def read_and_delete_access_log(
    paths: AirflowHomePaths, pid: int
) -> tuple[Dependencies, list[SlowLine]]:
    """Return the dependencies of the parser process `pid` and its slowest lines, slowest first.

    A file that the parser wrote is not a dependency.
    """
    log_path = paths.get_access_log_path(pid)
    dependencies: Dependencies = {}
    written_paths = set()
    seconds_by_line = Counter[tuple[str, int]]()
    with suppress(OSError, ValueError):
        for entry in map(json.loads, log_path.read_bytes().splitlines()):
            match entry:
                case ["read", path, fingerprint]:
                    dependencies.setdefault(path, fingerprint)
                case ["write", path, _]:
                    written_paths.add(path)
                case ["sample", path, line_number, seconds]:
                    seconds_by_line[path, line_number] += seconds
    log_path.unlink(missing_ok=True)
    for path in written_paths:
        dependencies.pop(path, None)
    slow_lines = [
        (path, line_number, float(seconds))
        for (path, line_number), seconds in seconds_by_line.most_common(_MAX_SLOW_LINES)
    ]
    return dependencies, slow_lines


class FileAccessLog:
    """Logs a parser's file accesses, except those to Python, daglab, Airflow and the system."""

    def __init__(self, paths: AirflowHomePaths, dag_directory: str) -> None:
        self._paths = paths
        self._dag_prefix = os.path.join(dag_directory, "")
        ignored_directories = (
            sys.prefix,
            sys.base_prefix,
            paths.directory,
            Path(__file__).parents[2],
            *_SYSTEM_DIRECTORIES,
        )
        self._ignored_prefixes = tuple(os.path.join(path, "") for path in ignored_directories)
        self._logged_accesses: set[tuple[str, str]] = set()
        self._log_fd: int | None = None

    def start_logging(self) -> None:
        """Install the hooks. Call it in the parser process, before it runs the DAG file."""
        if self._log_fd is not None:  # the DAG file's code has forked
            return
        flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND
        self._log_fd = os.open(self._paths.get_access_log_path(os.getpid()), flags, 0o600)
        sys.addaudithook(self._handle_audit_event)
        sys.meta_path.append(self)
        os.stat = self._wrap_stat(os.stat)
        if IS_PARSE_ONLY:
            threading.Thread(target=self._sample_running_line, daemon=True).start()

    def _write_entry(self, *fields: object) -> None:
        """Append `fields` to the log as one line of JSON."""
        if self._log_fd is not None:
            with suppress(OSError):
                os.write(self._log_fd, json.dumps(fields).encode() + b"\n")

    def _log_access(self, mode: Literal["read", "write"], target: object) -> None:
        """Log the first access to `target` in `mode`. Ignore targets that are not paths."""
        if not isinstance(target, str | os.PathLike):
            return
        path = os.path.abspath(os.fsdecode(target))
        if path.startswith(self._ignored_prefixes) and not path.startswith(self._dag_prefix):
            return
        if path.endswith(".pyc"):
            with suppress(ValueError):
                path = source_from_cache(path)
        if (mode, path) in self._logged_accesses or len(self._logged_accesses) >= MAX_DEPENDENCIES:
            return
        # Add the access first: `compute_fingerprint` reads the file, which calls this method again.
        self._logged_accesses.add((mode, path))
        self._write_entry(mode, path, compute_fingerprint(path))

    def _handle_audit_event(self, event: str, args: tuple[Any, ...]) -> None:
        """Log the path of each audit event that opens a file or lists a directory."""
        if event == "open":
            path, _, flags = args
            self._log_access("write" if flags & (os.O_WRONLY | os.O_RDWR) else "read", path)
        elif event in ("os.listdir", "os.scandir"):
            # An import lists directories, but depends only on the module names that it looks up.
            is_import = "importlib" in sys._getframe(1).f_code.co_filename
            if not is_import:
                self._log_access("read", args[0])

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: Any = None) -> None:
        """Log the candidate paths of the module `name`, which no earlier finder has found."""
        for directory in path or [self._dag_prefix]:
            package_path = os.path.join(directory, name.rpartition(".")[2])
            self._log_access("read", package_path)
            self._log_access("read", f"{package_path}.py")

    def _wrap_stat(self, original_stat: Callable[..., Any]) -> Any:
        """Return a replacement for `os.stat` that logs missing paths; stat has no audit event."""

        @wraps(original_stat)
        def stat_and_log_missing(path: Any, **kwargs: Any) -> Any:
            try:
                return original_stat(path, **kwargs)
            except FileNotFoundError:
                self._log_access("read", path)
                raise

        for supported_functions in (
            os.supports_fd,
            os.supports_dir_fd,
            os.supports_follow_symlinks,
        ):
            if original_stat in supported_functions:
                supported_functions.add(stat_and_log_missing)
        return stat_and_log_missing

    def _sample_running_line(self) -> None:
        """Log the main thread's innermost line in dags/ at each sample interval, forever."""
        previous_time = time.monotonic()
        while True:
            time.sleep(_SAMPLE_INTERVAL_SECONDS)
            frame: Any = sys._current_frames()[threading.main_thread().ident or 0]
            while frame and not frame.f_code.co_filename.startswith(self._dag_prefix):
                frame = frame.f_back
            current_time = time.monotonic()
            if frame:
                filename = frame.f_code.co_filename.removeprefix(self._dag_prefix)
                self._write_entry("sample", filename, frame.f_lineno, current_time - previous_time)
            previous_time = current_time
