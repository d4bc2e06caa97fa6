"""Detects whether the files that a parse depended on have changed."""

import hashlib
import os
from functools import lru_cache
from pathlib import Path
from stat import S_ISDIR, S_ISREG
from typing import Any

from daglab.airflow_runtime.ipc import is_ctime_stable

MAX_DEPENDENCIES = 5000  # for each parse
MAX_HASHED_BYTES = 5_000_000  # a larger file is identified by its inode, size and timestamps

Dependencies = dict[str, str | None]  # absolute path -> fingerprint


def compute_fingerprint(path: str) -> str | None:
    """Return a string that changes with a file's content or a directory's entries.

    Return None if `path` does not exist or cannot be read.
    """
    try:
        file_stat = os.stat(path)
        inode_and_timestamps = file_stat.st_ino, file_stat.st_mtime_ns, file_stat.st_ctime_ns
        hash_function = _hash_path_cached if is_ctime_stable(file_stat) else _hash_path
        return hash_function(path, file_stat.st_mode, file_stat.st_size, inode_and_timestamps)
    except OSError, ValueError:
        return None


def _hash_path(path: str, mode: int, size: int, inode_and_timestamps: tuple[int, ...]) -> str:
    """Return the fingerprint of `path`. The other arguments come from its stat result."""
    if S_ISDIR(mode):
        entry_names = sorted(name for name in os.listdir(path) if not name.endswith(".tmp"))
        return hashlib.sha256(repr(entry_names).encode()).hexdigest()
    if not S_ISREG(mode):
        return "special"
    if size > MAX_HASHED_BYTES:
        return str((size, *inode_and_timestamps))
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


_hash_path_cached = lru_cache(maxsize=4 * MAX_DEPENDENCIES)(_hash_path)


def find_changed_paths(dependencies: Dependencies) -> set[str]:
    """Return the paths in `dependencies` whose fingerprint is now different."""
    return {
        path
        for path, fingerprint in dependencies.items()
        if compute_fingerprint(path) != fingerprint
    }


def is_up_to_date(parse_result: dict[str, Any]) -> bool:
    """Return True if `parse_result` is not invalidated and none of its dependencies changed."""
    return "dependencies" in parse_result and not find_changed_paths(parse_result["dependencies"])
