"""The JSON files of a results directory. Field names and aliases are stored keys."""

from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer

from daglab.checking.check_result import CheckResult
from daglab.grading.runner.check_fingerprint import CheckFingerprint
from daglab.grading.runner.limits import Limits
from daglab.grading.submissions.models import Upload
from daglab.grading.submissions.person import Person

FORMAT = 3
_FROM_HEX = BeforeValidator(lambda value: bytes.fromhex(value) if isinstance(value, str) else value)

# The text of a written question's cell, or an exercise's files by name, as students receive it.
Starter = str | dict[str, str]


class _StoredModel(BaseModel):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)


class StoredResult(_StoredModel):
    """The result of one check run, with its inputs. A file in marks/ is a list of these."""

    exercise_id: Annotated[str, Field(alias="exercise")]
    answer_digest: Annotated[str, Field(alias="answer")]
    fingerprint: CheckFingerprint | None = None  # None in a result of format 1 or 2
    seed: int
    limits: Limits
    result: Annotated[CheckResult, Field(alias="mark")]
    time: datetime


class LegacyGrade(_StoredModel):
    """A student's record of format 1, which has check results but no upload."""

    seed: int
    limits: Limits = Limits()
    results: Annotated[dict[str, CheckResult], Field(alias="marks")]  # by exercise id
    notes: list[str] = []
    answer_notes: dict[str, list[str]] = {}  # by exercise id
    answer_digests: dict[str, str] = {}  # by exercise id, if the grading notebook was found


class ReportedScore(_StoredModel):
    """The points of one student for one item, as a command last reported them."""

    points: float | None
    max_points: Annotated[float | None, Field(alias="worth")] = None
    answer_digest: Annotated[str, Field(alias="answer")] = ""
    is_overridden: Annotated[bool, Field(alias="overridden")] = False
    penalty: float = 0


# Student name -> item id -> score. This is the content of reported.json.
ReportedScores = dict[str, dict[str, ReportedScore]]


class StoredGradebook(_StoredModel):
    """The file of `--gradebook`, with the value of `--column`."""

    content: Annotated[bytes, _FROM_HEX, PlainSerializer(bytes.hex)]
    column: str | None


class CourseRecord(_StoredModel):
    """The course that a results directory belongs to."""

    path: str | None = None  # of a private course; None for the course that comes with daglab
    lesson_directories: list[str] = []  # names of the private directories of the graded lessons
    fingerprints: dict[str, str] = {}  # exercise id -> digest of its custom check


class ResultsIndex(_StoredModel):
    """assignment.json. Only `daglab grade` writes it."""

    format: int = FORMAT
    course: CourseRecord | None = None  # None until it is known
    lessons: list[int] = []
    has_fixed_lessons: bool = False  # if False, each run infers `lessons` from the uploads
    starters: dict[str, list[Starter]] = {}  # graded item id -> each version of its starter
    uploads: list[Upload] = []
    gradebook: StoredGradebook | None = None  # the most recent one
    gradebook_people: list[Person] = []  # from all gradebooks
    class_list: list[Person] = []

    # migration.py sets the following fields. `legacy_grades` is by the path of the record.
    legacy_grades: Annotated[dict[str, LegacyGrade], Field(alias="old_grades")] = {}
    legacy_scores: Annotated[ReportedScores, Field(alias="reported")] = {}
    # A student who has only these uploads is graded on the answers in `legacy_scores`.
    legacy_uploads: list[Upload] = []
    # Exercise id -> the custom check digest that is assumed for results without a fingerprint.
    legacy_fingerprints: dict[str, str] = {}
