"""Copies the linted directory, so that top-level code which writes files cannot change it."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from daglab.errors import DaglabError
from daglab.lint.findings import Finding, Severity

MAX_FILES = 10_000
MAX_MEGABYTES = 200
_IGNORED_NAMES = {".git", ".hg", ".daglab", ".ipynb_checkpoints", "__pycache__", "node_modules"}
_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")


def copy_dag_directory(source: Path, destination: Path) -> list[Finding]:
    """Copy the regular files under `source` to `destination`.

    Returns a finding for each unreadable path, and for each symbolic link whose target is not a
    file under `source`. Tool directories and Python environments are omitted without a finding.
    Raises DaglabError if `source` exceeds a size limit or contains no Python or ZIP file.
    """
    file_paths: list[Path] = []
    findings: list[Finding] = []
    total_bytes = 0

    def report_omission(path: Path, cause: str, fix: str) -> None:
        location = (path.relative_to(source).as_posix(), 1)
        findings.append(Finding(location, Severity.NOT_EXAMINED, "left-out", cause, fix))

    for path in _walk_directory(source):
        real_path = Path(os.path.realpath(path))
        if path.is_symlink() and not (real_path.is_relative_to(source) and real_path.is_file()):
            report_omission(
                path,
                "This symbolic link was skipped, because its target is not a file inside the "
                "examined directory.",
                "Copy the directory, replace the link with the real files, and examine the copy.",
            )
        elif not _is_readable(path):
            report_omission(
                path,
                "This path was skipped, because you do not have permission to read it.",
                "Add read permission, for example with `chmod -R u+rX`, and run the command again.",
            )
        elif path.is_file():
            file_paths.append(path)
            total_bytes += path.stat().st_size
        if len(file_paths) > MAX_FILES or total_bytes > MAX_MEGABYTES * 1_000_000:
            limit_text = (
                f"{MAX_FILES:,} files" if len(file_paths) > MAX_FILES else f"{MAX_MEGABYTES} MB"
            )
            raise DaglabError(
                f"The directory {source} exceeds the limit of {limit_text}. Pass only the dags/ "
                "directory, or one of its subdirectories."
            )
    if not any(path.suffix in (".py", ".zip") for path in file_paths):
        raise DaglabError(
            f"The directory {source} contains no Python files. Pass the directory that contains "
            "your DAG files."
        )
    for path in file_paths:
        destination_path = destination / path.relative_to(source)
        destination_path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, destination_path)
    return findings


def _is_readable(path: Path) -> bool:
    """Return True if this user can read the file, or list and enter the directory, at `path`."""
    return os.access(path, os.R_OK | os.X_OK if path.is_dir() else os.R_OK)


def _walk_directory(directory: Path) -> Iterator[Path]:
    """Yield the paths under `directory` in sorted order, without following symbolic links."""
    for path in sorted(directory.iterdir()):
        is_environment = any(os.path.exists(path / marker) for marker in _ENVIRONMENT_MARKERS)
        if path.name in _IGNORED_NAMES or is_environment:
            continue
        yield path
        if not path.is_symlink() and path.is_dir() and _is_readable(path):
            yield from _walk_directory(path)
