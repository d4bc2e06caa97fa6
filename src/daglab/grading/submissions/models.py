"""Data types for uploaded files.

The field names of `Sender` and `Upload` and the values of `Lms` are stored in assignment.json.
"""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum


class Lms(StrEnum):
    """A learning management system. `NONE` is for files and ids that come from no LMS."""

    CANVAS = "Canvas"
    MOODLE = "Moodle"
    BLACKBOARD = "Blackboard"
    BRIGHTSPACE = "Brightspace"
    NONE = ""


@dataclass(frozen=True, order=True)
class Sender:
    """The student or group that a file path names. One student can have several senders."""

    name: str
    id: str = ""  # the id in `system`
    system: Lms = Lms.NONE
    anonymous: bool = False
    inner_names: tuple[str, ...] = ()  # the labels of the later components of a non-LMS path

    def __str__(self) -> str:
        return format_name_with_id(self.name, self.id)


def format_name_with_id(name: str, person_id: str) -> str:
    """Return "name (person_id)", or only `name` if `person_id` is empty or equal to it."""
    if person_id and person_id != name:
        return f"{name} ({person_id})"
    return name


@dataclass(frozen=True)
class PathMetadata:
    """The metadata that is encoded in the path of a submitted file."""

    sender: Sender
    submitted_at: datetime | None = None
    attachment_id: int = 0  # Canvas only; it increases with each upload
    is_late: bool = False


@dataclass(frozen=True)
class Upload:
    """One submitted file, with its sender and a reference to its stored cells."""

    sender: Sender
    path: str  # relative to the download
    time: datetime  # the submission time, or else the modification time of the file
    location: str = ""  # the absolute path on the instructor's computer
    number: int = 0  # the Canvas attachment id
    late: bool = False
    assigned: bool = False  # True if `--student` set the sender
    digest: str = ""  # of the cells; empty if the file is unreadable
    lessons: tuple[int, ...] = ()  # the lessons of which the file has an answer cell
    problem: str = ""  # the reason why the file is unreadable
    migrated: bool = False  # True for the placeholder of a format 1 grade, which has no cells

    @property
    def download_path(self) -> str:
        """The prefix of `location` that all uploads of one download share."""
        return self.location.removesuffix(self.path)

    @property
    def file_key(self) -> tuple[str, datetime, str]:
        """A key that is equal for two reads of the same unchanged file."""
        return self.location, self.time, self.digest
