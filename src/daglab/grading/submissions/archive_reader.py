"""Lists the files of a download (a file, a directory or a zip archive), and parses its notebooks.

Nothing is extracted to disk. The size limits apply only to the files that are read, so a student's
archive can also contain a virtual environment or large data files.
"""

import os
import re
import unicodedata
import zipfile
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import IO, Any, cast

from daglab.errors import DaglabError
from daglab.grading.submissions.notebook_cells import NotebookCell, parse_notebook

MB = 1024 * 1024
MAX_NOTEBOOK_BYTES = 50 * MB
MAX_ARCHIVE_READ_BYTES = 2048 * MB  # the total of the notebooks in one archive
MAX_ARCHIVE_NOTEBOOKS = 100_000
MAX_NESTED_ARCHIVE_BYTES = 4096 * MB
MAX_ARCHIVE_INDEX_BYTES = 128 * MB  # the central directory; about one million members
NOT_A_NOTEBOOK = "the file is not a notebook"

# The subdirectories of a course directory that contain a student's notebooks, and the others.
NOTEBOOK_DIRECTORIES = frozenset({"work", "notebooks"})
_COURSE_DIRECTORIES = frozenset(
    {"solutions", "src", "course", "tests", "docs", "assets", "dags", "benchmarks"}
)
_ENVIRONMENT_MARKERS = frozenset({"pyvenv.cfg", "conda-meta"})
_SYSTEM_NAMES = frozenset({"__MACOSX", "__pycache__", "Thumbs.db", "desktop.ini"})
# Moodle and Blackboard begin a file name with a name or a title, which can start with ".".
_LMS_NAME = re.compile(r"_assignsubmission_|_attempt_[0-9]{4}-")
# Browsers and mail programs can remove `.ipynb`, or append `.txt` or `.json` to it.
_RENAMED_NOTEBOOK_SUFFIXES = ("", ".txt", ".json")
# Such a file is read only if a top-level notebook key occurs in its first bytes.
_PREFIX_BYTES = 300
_NOTEBOOK_KEY = re.compile(rb'"(?:cells|nbformat|metadata)"')
_DEFAULT_ZIP_TIME = datetime(1980, 1, 1)

PathParts = tuple[str, ...]
Opener = Callable[[], IO[bytes]]
_DirectoryTree = dict[str, "_DirectoryTree"]


@dataclass(frozen=True, eq=False)
class SubmittedFile:
    """A file in a download, or a directory that is ignored as a whole."""

    parts: PathParts  # the path in the download, where a nested archive counts as a directory
    modified_at: datetime = _DEFAULT_ZIP_TIME
    cells: tuple[NotebookCell, ...] | None = None  # set for a readable notebook
    error: str = ""  # the reason why a notebook or an archive is unreadable
    ignore_reason: str = ""  # set for a path that is never a student's work
    first_line: str = ""  # of a .txt file, which can be a Blackboard receipt
    is_directory: bool = False

    @property
    def path(self) -> str:
        """The path in the download. The path of a directory ends with "/"."""
        return "/".join(self.parts) + ("/" if self.is_directory else "")

    @property
    def is_submission(self) -> bool:
        """True for a notebook, and for an unreadable notebook or archive."""
        return self.cells is not None or bool(self.error)


def read_files(source: Path, excluded_directory: Path | None = None) -> list[SubmittedFile]:
    """Return the files in `source`, sorted by path, without those in `excluded_directory`.

    Raise DaglabError if `source` is missing, or is an archive that is unreadable as a whole.
    """
    if not source.exists():
        raise DaglabError("there is no such file or directory")
    if source.is_dir():
        excluded_directory = excluded_directory.resolve() if excluded_directory else None
        files = list(_read_directory(source.resolve(), excluded_directory))
    elif source.suffix.lower() != ".zip":
        files = _read_local_file(source.resolve(), (source.name,))
    else:
        try:
            files = _read_archive(lambda: source.open("rb"), (), "utf-8")
        except UnicodeDecodeError:
            raise DaglabError(
                "the file names in the archive are not UTF-8. Extract the archive on the "
                "computer that created it, and grade the directory"
            ) from None
    return sorted(files, key=lambda file: file.parts)


def _get_suffix(name: str) -> str:
    return os.path.splitext(name)[1].lower()


def _normalize_name(name: str) -> str:
    """Return `name` in NFC, with undecodable bytes replaced."""
    return unicodedata.normalize("NFC", name.encode(errors="replace").decode())


def _get_ignore_reason(
    name: str, parent_name: str, sibling_names: Collection[str], child_names: Collection[str]
) -> str:
    """Return why the entry `name` is never a student's work, or "" if it can be.

    `child_names` is empty for a file.
    """
    is_hidden = name.startswith("._") or (name.startswith(".") and not _LMS_NAME.search(name))
    if is_hidden or name in _SYSTEM_NAMES:
        return "hidden and system files are not read"
    if not child_names:
        return ""
    if any(marker in child_names for marker in _ENVIRONMENT_MARKERS):
        return "the directory is a Python environment"
    if (parent_name, name) == ("work", "backups"):
        return "the directory contains automatic backups"
    if name in _COURSE_DIRECTORIES and any(
        directory_name in sibling_names for directory_name in NOTEBOOK_DIRECTORIES
    ):
        return "the directory is part of the course material"
    return ""


def _read_directory(root: Path, excluded_directory: Path | None) -> Iterator[SubmittedFile]:
    """Yield the files under `root`. `Path.walk` lists a symbolic link as a file."""
    for parent, directory_names, file_names in root.walk(on_error=_raise_directory_error):
        sibling_names = set(directory_names)
        for name in [*directory_names, *file_names]:
            path = parent / name
            parts = tuple(map(_normalize_name, path.relative_to(root).parts))
            is_directory = name in sibling_names
            reason = _get_ignore_reason(name, parent.name, sibling_names, ())
            if is_directory and not reason and path != excluded_directory:
                reason = _get_ignore_reason(name, parent.name, sibling_names, os.listdir(path))
            if is_directory and (reason or path == excluded_directory):
                directory_names.remove(name)
            if reason:
                yield SubmittedFile(parts, ignore_reason=reason, is_directory=is_directory)
            elif not is_directory:
                yield from _read_local_file(path, parts)


def _raise_directory_error(error: OSError) -> None:
    raise error


def _read_local_file(path: Path, parts: PathParts) -> list[SubmittedFile]:
    """Read the file at `path`. A link is not followed, because it can point to other work."""
    file_stat = path.lstat()
    file = SubmittedFile(
        tuple(map(_normalize_name, parts)), datetime.fromtimestamp(file_stat.st_mtime)
    )
    if path.is_symlink() or not path.is_file():
        reason = "the path is a symbolic link or a special file, which is not read"
        if len(parts) == 1 or _get_suffix(path.name) in (".ipynb", ".zip"):
            return [replace(file, error=reason)]
        return [replace(file, ignore_reason=reason)]
    if _get_suffix(path.name) == ".zip":
        return _read_nested_archive(file, lambda: path.open("rb"))
    return [_read_notebook(file, file_stat.st_size, lambda: path.open("rb"))]


def _read_bytes(opener: Opener, byte_count: int) -> bytes:
    """Return at most `byte_count` bytes from `opener`. Raise DaglabError if the read fails."""
    try:
        with opener() as stream:
            return stream.read(byte_count)
    except Exception as error:  # each zip compression method has its own exception types
        raise DaglabError(f"the file cannot be read ({error})") from None


def _read_notebook(file: SubmittedFile, size: int, opener: Opener) -> SubmittedFile:
    """Return `file` with its cells or its error. `size` is its uncompressed size in bytes."""
    suffix = _get_suffix(file.parts[-1])
    if suffix != ".ipynb" and suffix not in _RENAMED_NOTEBOOK_SUFFIXES:
        return file
    is_named_notebook = ".ipynb" in file.parts[-1].lower()
    try:
        if not is_named_notebook:
            prefix = _read_bytes(opener, _PREFIX_BYTES)
            if not _NOTEBOOK_KEY.search(prefix):
                first_line = prefix.decode("utf-8-sig", errors="replace").partition("\n")[0]
                return replace(file, first_line=first_line)
        if size > MAX_NOTEBOOK_BYTES:
            raise DaglabError(_format_size_error("the file", size, MAX_NOTEBOOK_BYTES))
        return replace(file, cells=parse_notebook(_read_bytes(opener, size + 1)))
    except DaglabError as error:
        return replace(file, error=str(error)) if is_named_notebook else file


def _format_size_error(subject: str, size: int, limit: int) -> str:
    return f"{subject} has {size / MB:,.1f} MB; the limit is {limit // MB:,} MB"


def _read_nested_archive(file: SubmittedFile, opener: Opener) -> list[SubmittedFile]:
    """Return the files in the student's archive `file`, or `file` with an error."""
    try:
        try:
            members = _read_archive(opener, file.parts, "utf-8")
        except UnicodeDecodeError:  # the archive's name identifies the student, not these names
            members = _read_archive(opener, file.parts, "cp437")
    except (DaglabError, UnicodeDecodeError) as error:
        return [replace(file, error=str(error))]
    if any(member.cells is not None for member in members):
        # Next to notebooks, a further archive is data or the handout, and not a failed submission.
        return [
            replace(member, error="", ignore_reason=member.error)
            if _get_suffix(member.parts[-1]) == ".zip" and member.error
            else member
            for member in members
        ]
    if any(member.error for member in members):
        return members
    return [file]


class _IndexSizeGuard:
    """A stream wrapper that refuses an oversized central directory, which `zipfile` reads whole."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def read(self, size: int = -1) -> bytes:
        """Return up to `size` bytes. Raise DaglabError if `size` exceeds the limit."""
        if size > MAX_ARCHIVE_INDEX_BYTES:
            subject = "the file index of the archive"
            raise DaglabError(_format_size_error(subject, size, MAX_ARCHIVE_INDEX_BYTES))
        return self._stream.read(size)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _read_archive(opener: Opener, parent_parts: PathParts, encoding: str) -> list[SubmittedFile]:
    """Return the files of a zip archive. `parent_parts` is empty for the download itself.

    `encoding` applies to member names that are not flagged as UTF-8.
    """
    with ExitStack() as stack:
        try:
            stream = cast(IO[bytes], _IndexSizeGuard(stack.enter_context(opener())))
            archive = stack.enter_context(zipfile.ZipFile(stream, metadata_encoding=encoding))
        except DaglabError, UnicodeDecodeError:
            raise
        except Exception as error:  # each zip compression method has its own exception types
            raise DaglabError(f"the file is not a valid zip archive ({error})") from None
        members, files = _select_members(archive, parent_parts)
        _check_archive_limits([member for member, _ in members])
        for member, file in members:
            files += _read_member(archive, member, file, is_nested=bool(parent_parts))
        return files


def _select_members(
    archive: zipfile.ZipFile, parent_parts: PathParts
) -> tuple[list[tuple[zipfile.ZipInfo, SubmittedFile]], list[SubmittedFile]]:
    """Return the members to read, and one entry for each ignored file or directory.

    The members are in file order, because a backward seek decompresses a nested archive again.
    """
    members = sorted(archive.infolist(), key=lambda member: member.header_offset)
    member_paths = [(member, _split_member_name(member.filename)) for member in members]
    tree: _DirectoryTree = {}
    for _, parts in member_paths:
        node = tree
        for name in parts:
            node = node.setdefault(name, {})
    selected_members = []
    ignored_entries: dict[PathParts, SubmittedFile] = {}
    for member, parts in member_paths:
        if not parts:
            continue
        depth, reason = _find_ignored_ancestor(parts, tree)
        if not reason:
            selected_members.append(
                (member, SubmittedFile(parent_parts + parts, _get_modification_time(member)))
            )
        elif parts[:depth] not in ignored_entries:
            ignored_entries[parts[:depth]] = SubmittedFile(
                parent_parts + parts[:depth], ignore_reason=reason, is_directory=depth < len(parts)
            )
    return selected_members, list(ignored_entries.values())


def _find_ignored_ancestor(parts: PathParts, tree: _DirectoryTree) -> tuple[int, str]:
    """Return the length of the shortest ignored prefix of `parts` and the reason, or (0, "")."""
    parent_name, siblings = "", tree
    for depth, name in enumerate(parts, start=1):
        if reason := _get_ignore_reason(name, parent_name, siblings, siblings[name]):
            return depth, reason
        parent_name, siblings = name, siblings[name]
    return 0, ""


def _check_archive_limits(members: Collection[zipfile.ZipInfo]) -> None:
    """Raise DaglabError if the notebooks among `members` exceed a limit, before any is read."""
    sizes = [
        member.file_size
        for member in members
        if ".ipynb" in member.filename.lower() and member.file_size <= MAX_NOTEBOOK_BYTES
    ]
    if len(sizes) > MAX_ARCHIVE_NOTEBOOKS:
        raise DaglabError(
            f"the archive has {len(sizes):,} notebooks; the limit is {MAX_ARCHIVE_NOTEBOOKS:,}"
        )
    if sum(sizes) > MAX_ARCHIVE_READ_BYTES:
        subject = "the uncompressed notebook data in the archive"
        raise DaglabError(_format_size_error(subject, sum(sizes), MAX_ARCHIVE_READ_BYTES))


def _read_member(
    archive: zipfile.ZipFile, member: zipfile.ZipInfo, file: SubmittedFile, is_nested: bool
) -> list[SubmittedFile]:
    opener = partial(archive.open, member)
    if _get_suffix(file.parts[-1]) != ".zip":
        return [_read_notebook(file, member.file_size, opener)]
    if is_nested:
        return [replace(file, error="an archive inside a student's archive is not read")]
    if member.file_size > MAX_NESTED_ARCHIVE_BYTES:
        error = _format_size_error("the archive", member.file_size, MAX_NESTED_ARCHIVE_BYTES)
        return [replace(file, error=error)]
    return _read_nested_archive(file, opener)


def _split_member_name(name: str) -> PathParts:
    """Return the components of a member `name`, or () for a directory.

    Raise DaglabError if `name` is absolute or contains "..".
    """
    path = _normalize_name(name).replace("\\", "/")
    parts = tuple(part for part in path.split("/") if part not in ("", "."))
    if ".." in parts or (parts and re.match(r"/|[A-Za-z]:/", path)):
        raise DaglabError(f"the member path {name!r} points outside the archive")
    return () if path.endswith("/") else parts


def _get_modification_time(member: zipfile.ZipInfo) -> datetime:
    """Return the modification time of `member`, or 1980-01-01 if it is invalid."""
    try:
        return datetime(*member.date_time)
    except ValueError:
        return _DEFAULT_ZIP_TIME
