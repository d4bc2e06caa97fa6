"""Extracts an exception and the user's own stack frames from Airflow's logs and import errors."""

import re
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from daglab.airflow_client.client import Json
from daglab.airflow_client.source_locations import (
    format_cell_location,
    format_file_location,
    format_location,
)
from daglab.formatting import truncate_text

MAX_FRAMES = 4
TRACEBACK_HEADER = "Traceback (most recent call last):"
_PARSE_TIMEOUT_MESSAGE = (
    "Parsing this file timed out. Airflow runs all code outside the tasks each time it parses the "
    "file. Move slow code into a task, or run the cell again to retry."
)
_FRAME_PATTERN = re.compile(
    r'^ +File "(?P<path>.*)", line (?P<line>\d+).*\n(?: {4}(?P<code>.*)\n)?', re.MULTILINE
)
_LEADING_INDENTED_LINES_PATTERN = re.compile(r"\A( .*\n|\n)*")
_EXCEPTION_PATTERN = re.compile(r"(?:[\w<>]+\.)*(?P<type>\w+)(?:: (?P<message>.*))?", re.DOTALL)
_SITE_PACKAGES_PATH_PATTERN = re.compile(r" \(/[^()\n]*site-packages/[^()\n]*\)")
_MODULE_PREFIX_PATTERN = re.compile(r"unusual_prefix_[0-9a-f]{40}_")


@dataclass(frozen=True)
class Frame:
    """A stack frame in a file in dags/."""

    file: str  # relative to dags/
    line: int
    code: str


@dataclass(frozen=True)
class Failure:
    """Why a parse or a task instance failed: usually an exception's type and message."""

    type: str
    message: str
    frames: tuple[Frame, ...] = ()  # outermost first
    in_template: bool = False  # It was raised while Jinja rendered a template.
    timed_out: bool = False  # The parse exceeded its timeout.

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.type, self.message)))

    def format_report(self, width: int, dags_directory: Path | None = None) -> str:
        """Return the exception, truncated to `width` characters, and its last `MAX_FRAMES` frames.

        Lines of the outermost frame's file are numbered as in its cell. With `dags_directory`,
        that applies only if a cell saved the file.
        """
        summary = _PARSE_TIMEOUT_MESSAGE if self.timed_out else truncate_text(str(self), width)
        # A lambda or a recursive call has several frames on the same line.
        distinct_frames = [frame for frame, _ in groupby(self.frames)]
        report_lines = [summary]
        for frame in distinct_frames[-MAX_FRAMES:]:
            report_lines.append(
                f"{self._format_frame_location(frame, dags_directory)}: {frame.code}"
            )
        return "\n".join(report_lines)

    def _format_frame_location(self, frame: Frame, dags_directory: Path | None) -> str:
        if frame.file != self.frames[0].file:
            return format_file_location(frame.file, frame.line)
        if dags_directory is None:
            return format_cell_location(frame.file, frame.line)
        return format_location(dags_directory, frame.file, frame.line)


def _get_dag_file(path: str) -> str | None:
    """Return `path` relative to dags/, or None if it is outside dags/ or is installed code."""
    _, separator, file = path.rpartition("/dags/")
    is_installed = "/site-packages/" in path or "/lib/python3" in file or "src/daglab/" in file
    return file if separator and not is_installed else None


def _clean_message(message: str) -> str:
    """Remove installation paths and Airflow's generated module prefix from `message`."""
    message = _SITE_PACKAGES_PATH_PATTERN.sub("", message)
    return _MODULE_PREFIX_PATTERN.sub("", message).strip()


def parse_error_detail(detail: Json) -> Failure:
    """Return the failure in `detail`, one item of the `error_detail` of a task log entry."""
    frames = tuple(
        Frame(file, frame["lineno"], frame.get("line") or "")
        for frame in detail["frames"]
        if (file := _get_dag_file(frame["filename"]))
    )
    in_template = any(frame["filename"] == "<template>" for frame in detail["frames"])
    return Failure(detail["exc_type"], _clean_message(detail["exc_value"]), frames, in_template)


def parse_traceback(text: str) -> Failure:
    """Return the last exception in the traceback `text`. Other text becomes the message."""
    last_traceback = text.rpartition(f"{TRACEBACK_HEADER}\n")[2]
    frame_matches = list(_FRAME_PATTERN.finditer(last_traceback))
    frames = tuple(
        Frame(file, int(match["line"]), (match["code"] or "").strip())
        for match in frame_matches
        if (file := _get_dag_file(match["path"]))
    )
    text_after_frames = (
        last_traceback[frame_matches[-1].end() :] if frame_matches else last_traceback
    )
    exception_text = _LEADING_INDENTED_LINES_PATTERN.sub("", text_after_frames)
    if match := _EXCEPTION_PATTERN.fullmatch(exception_text.strip()):
        return Failure(match["type"], _clean_message(match["message"] or ""), frames)
    return Failure("", _clean_message(exception_text), frames)
