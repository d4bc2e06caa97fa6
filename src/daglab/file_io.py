"""File operations for user data. A concurrent reader or a crash never sees a partial file."""

import hashlib
import json
import os
import secrets
from collections.abc import Callable
from datetime import datetime
from errno import ENOTSUP, EPERM
from pathlib import Path
from typing import Any

from daglab.errors import DaglabError


def write_atomic(
    path: Path, content: str | bytes, mode: int = 0o666, *, fsync: bool = True
) -> None:
    """Replace `path` with `content` (UTF-8 if a string) through a temporary file.

    Missing parent directories are created. The umask applies to the permission bits in `mode`.
    Pass `fsync=False` for a file that need not survive a power failure.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temp_path = path.with_name(f".{secrets.token_hex(6)}.tmp")
    descriptor = os.open(temp_path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        with open(descriptor, "wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            if fsync:
                file.flush()
                os.fsync(descriptor)
        temp_path.replace(path)
    finally:
        temp_path.unlink(missing_ok=True)


def set_mode(path: Path, mode: int) -> None:
    """Set the permission bits of `path`, unless its file system does not support chmod."""
    try:
        path.chmod(mode)
    except OSError as error:
        if error.errno not in (EPERM, ENOTSUP) or not os.access(path, os.W_OK):
            raise


def compute_digest(value: object) -> str:
    """Return 32 hex digits of the SHA-256 of the JSON `value`. Stored file names depend on this."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def read_versioned_json[T](
    path: Path, max_format: int, parse: Callable[[Any], T], remedy: str
) -> T | None:
    """Return `parse` applied to the JSON document in `path`, or None if the file does not exist.

    Raises DaglabError if the document's "format" exceeds `max_format`, or if it is corrupt. In the
    second case the message ends with `remedy`.
    """
    if not path.exists():
        return None
    try:
        document = json.loads(path.read_bytes())
        if document["format"] <= max_format:
            return parse(document)
    except ValueError, KeyError, TypeError:
        raise DaglabError(f"{path} is damaged and cannot be read. {remedy}") from None
    raise DaglabError(
        f"{path} was written by a newer daglab: it has format {document['format']}, and this "
        f"version reads formats up to {max_format}. Update daglab."
    )


def move_to_backup(path: Path, suffix: str = "") -> Path:
    """Move `path` into the sibling directory backups/, and return its new path.

    The new name has a timestamp before the extension, and ends with `suffix`.
    """
    timestamp = datetime.now().strftime("%Y%m%d-%H%M%S-%f")
    backup_path = path.parent / "backups" / f"{path.stem}-{timestamp}{path.suffix}{suffix}"
    backup_path.parent.mkdir(exist_ok=True)
    return path.rename(backup_path)
