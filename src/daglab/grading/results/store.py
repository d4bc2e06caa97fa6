"""Reads and writes the stored files of a results directory.

assignment.json  the index: the course, the lessons, every upload and the class roster
uploads/         the answer cells of each upload, by digest
marks/           every check result, in one file for each sender
reported.json    the scores that a command last reported
saved-marks.json the marks that the marking page saved; see saved_marks.py

Each file is replaced atomically. A read-modify-write holds `lock_directory`, which does not use
`flock`, because `flock` has no effect between a host and a Docker Desktop container.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from filelock import SoftFileLease, Timeout
from pydantic import TypeAdapter, ValidationError

from daglab.errors import DaglabError
from daglab.file_io import compute_digest, move_to_backup, read_versioned_json, write_atomic
from daglab.grading.results.migration import parse_index
from daglab.grading.results.schema import FORMAT, ReportedScores, ResultsIndex, StoredResult
from daglab.grading.submissions.answers import Cells, parse_cells, serialize_cells
from daglab.grading.submissions.download import Download
from daglab.grading.submissions.models import Sender, Upload

INDEX_FILE_NAME = "assignment.json"
LOCK_TIMEOUT_SECONDS = 60
LOCK_LEASE_SECONDS = 15  # after this time, the lock of a process that died is taken over
_RESULTS_ADAPTER = TypeAdapter(list[StoredResult])
_SCORES_ADAPTER = TypeAdapter(ReportedScores)


class IndexChangedError(Exception):
    """Another process saved the index after this process loaded it."""


@contextmanager
def lock_directory(output_directory: Path) -> Iterator[None]:
    """Hold the write lock of `output_directory`, a marker file. The lock is not reentrant."""
    lock_path = output_directory / ".write.lock"
    lock = SoftFileLease(lock_path, lease_duration=LOCK_LEASE_SECONDS)
    try:
        lock.acquire(timeout=LOCK_TIMEOUT_SECONDS)
    except Timeout:
        raise DaglabError(
            f"Another daglab command has held {lock_path} for {LOCK_TIMEOUT_SECONDS} seconds. "
            "Stop that command, and try again."
        ) from None
    try:
        yield
    finally:
        lock.release()


def read_optional_file(path: Path) -> bytes | None:
    """Return the content of `path`, or None if it does not exist."""
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


class Store:
    """A snapshot of a results directory. Changes to `index` stay in memory until `save_index`."""

    def __init__(self, output_directory: Path) -> None:
        """Load `output_directory`, which can be missing or empty."""
        self.output_directory = output_directory
        self._index_path = output_directory / INDEX_FILE_NAME
        self._scores_path = output_directory / "reported.json"
        self._cells_by_digest: dict[str, Cells] = {}
        self._unsaved_cells: dict[str, Cells] = {}
        self._results_by_path: dict[Path, list[StoredResult]] = {}
        # Read before the index is parsed, so that a save in between counts as a change.
        self._index_content = read_optional_file(self._index_path)
        self._result_contents = self._read_result_files()
        index = read_versioned_json(
            self._index_path,
            FORMAT,
            partial(parse_index, output_directory=output_directory),
            "Restore the file from a backup, or choose another --out and grade the downloads "
            "again.",
        )
        if index is None and (output_directory / "grades.csv").exists():
            raise DaglabError(
                f"{output_directory} has a grades.csv that daglab did not write. Choose another "
                "--out."
            )
        self.index = index or ResultsIndex()

    def is_stale(self) -> bool:
        """Return whether the index or a result file on disk differs from this snapshot."""
        return (
            read_optional_file(self._index_path) != self._index_content
            or self._read_result_files() != self._result_contents
        )

    def add_download(self, download: Download) -> None:
        """Add the uploads of `download` to the index.

        A file that `--student` assigned keeps its student until `--student` assigns it again.
        """
        self._cells_by_digest |= download.cells
        self._unsaved_cells |= download.cells
        reassigned_keys = {upload.file_key for upload in download.uploads if upload.assigned}
        kept_uploads = [
            upload for upload in self.index.uploads if upload.file_key not in reassigned_keys
        ]
        assigned_keys = {upload.file_key for upload in kept_uploads if upload.assigned}
        new_uploads = [
            upload for upload in download.uploads if upload.file_key not in assigned_keys
        ]
        self.index.uploads = list(dict.fromkeys([*kept_uploads, *new_uploads]))

    def save_index(self) -> None:
        """Write the added uploads and the index.

        Raises IndexChangedError if another process saved the index after this snapshot.
        """
        for digest, cells in self._unsaved_cells.items():
            write_atomic(self._get_upload_path(digest), serialize_cells(cells))
        content = self.index.model_dump_json(indent=1).encode()
        with lock_directory(self.output_directory):
            if read_optional_file(self._index_path) != self._index_content:
                raise IndexChangedError
            write_atomic(self._index_path, content)
        self._index_content = content
        self._unsaved_cells = {}

    def read_cells(self, upload: Upload) -> Cells:
        """Return the stored cells of `upload`."""
        if upload.digest not in self._cells_by_digest:
            path = self._get_upload_path(upload.digest)
            try:
                self._cells_by_digest[upload.digest] = parse_cells(path.read_bytes())
            except OSError, DaglabError:
                raise DaglabError(
                    f"{path}, the stored copy of `{upload.path}`, is missing or damaged. Grade the "
                    f"download that contains `{upload.path}` again."
                ) from None
        return self._cells_by_digest[upload.digest]

    def list_results(self, sender: Sender) -> list[StoredResult]:
        """Return all results of `sender`. A damaged file counts as empty, so it is regraded."""
        path = self._get_results_path(sender)
        if path not in self._results_by_path:
            self._results_by_path[path] = _parse_results(self._result_contents.get(path)) or []
        return self._results_by_path[path]

    def add_results(self, sender: Sender, new_results: Iterable[StoredResult]) -> None:
        """Append `new_results` to the file of `sender`, keeping what other processes added."""
        path = self._get_results_path(sender)
        with lock_directory(self.output_directory):
            stored_results = _parse_results(read_optional_file(path))
            if stored_results is None:
                move_to_backup(path)
            results = [*(stored_results or []), *new_results]
            content = _RESULTS_ADAPTER.dump_json(results, indent=1)
            write_atomic(path, content)
        self._result_contents[path] = content
        self._results_by_path[path] = results

    def read_reported_scores(self) -> ReportedScores:
        """Return the scores that a command last reported."""
        try:
            return _SCORES_ADAPTER.validate_json(self._scores_path.read_bytes())
        except FileNotFoundError, ValidationError:
            return self.index.legacy_scores

    def save_reported_scores(self, scores: ReportedScores) -> None:
        """Store `scores` as the baseline for the next report of decreases."""
        write_atomic(self._scores_path, _SCORES_ADAPTER.dump_json(scores, indent=1))

    def _read_result_files(self) -> dict[Path, bytes | None]:
        paths = self.output_directory.glob("marks/*.json")
        return {path: read_optional_file(path) for path in paths}

    def _get_upload_path(self, digest: str) -> Path:
        return self.output_directory / "uploads" / f"{digest}.ipynb"

    def _get_results_path(self, sender: Sender) -> Path:
        digest = compute_digest([sender.name, sender.id, sender.system])
        return self.output_directory / "marks" / f"{digest}.json"


def _parse_results(content: bytes | None) -> list[StoredResult] | None:
    """Return the results in a file's `content`: [] for no file, and None if it is damaged."""
    if content is None:
        return []
    try:
        return _RESULTS_ADAPTER.validate_json(content)
    except ValidationError:
        return None
