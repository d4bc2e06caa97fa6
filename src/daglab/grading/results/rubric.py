"""Reads marking.toml: the points of each exercise, the late penalty and the overrides."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticCustomError

from daglab.errors import DaglabError
from daglab.file_io import compute_digest
from daglab.grading.assignment import Assignment
from daglab.grading.results.answer_equivalence import normalize_answer
from daglab.grading.submissions.answers import Answer
from daglab.grading.submissions.name_matching import normalize_text
from daglab.grading.submissions.student_resolver import Student
from daglab.toml_loader import parse_toml

ANSWER_DIGEST_LENGTH = 12  # hexadecimal digits

_TEMPLATE = """\
# After you edit this file, run `daglab grade` again to update the grades. No answer is rerun.
# `daglab mark` opens a web page that writes the overrides for you.

late_penalty_percent = 0  # deducted from the points of each late answer

[points]
{points}

# [[override]]
# student = "a name, an id or a group from grades.csv"
# exercise = "{first_exercise_id}"
# points = 0.5
# reason = "The student sees this text."
"""


class _FloatLiteral(float):
    """A TOML float that keeps its source text, because the exercise ids 6.1 and 6.10 differ."""

    def __init__(self, source: str) -> None:
        self.source = source


def _restore_unquoted_text(value: object) -> object:
    """Return the source text of an unquoted float, and any other value unchanged."""
    return value.source if isinstance(value, _FloatLiteral) else value


def _parse_quoted_number(value: object) -> object:
    """Return a string such as "1.5" as a float, and any other value unchanged."""
    if isinstance(value, str) and re.fullmatch(r"[0-9]+(\.[0-9]+)?", value.strip()):
        return float(value)
    return value


Points = Annotated[
    float, Field(ge=0, allow_inf_nan=False, strict=True), BeforeValidator(_parse_quoted_number)
]
Text = Annotated[str, BeforeValidator(_restore_unquoted_text)]


def compute_answer_digest(answer: Answer) -> str:
    """Return the value for an override's `answer` key. The digest covers all displayed text."""
    content = [answer.files, answer.text, answer.adjacent_text]
    return compute_digest(content)[:ANSWER_DIGEST_LENGTH]


def is_answer_digest_match(
    digest: str, answer: Answer, submitted_answers: Iterable[Answer]
) -> bool:
    """Return whether `digest` identifies `answer`, ignoring changes to whitespace and comments.

    `digest` is looked up in `submitted_answers`. An empty `digest` matches every answer.
    """
    for candidate in (answer, *submitted_answers):
        if compute_answer_digest(candidate).startswith(digest):
            return normalize_answer(candidate) == normalize_answer(answer)
        # A marking.toml from 0.3.0 holds `Answer.digest`, which omits the adjacent text.
        if candidate.digest.startswith(digest):
            marked_content, current_content = normalize_answer(candidate), normalize_answer(answer)
            return (
                marked_content.files == current_content.files
                and marked_content.text == current_content.text
            )
    return False


class Override(BaseModel):
    """One `[[override]]` table: the instructor's points or comment for one answer."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, str_strip_whitespace=True)

    student: Text
    exercise: Text
    points: Points | None = None
    reason: Text = ""  # requires `points`
    comment: Text = ""
    answer: Text = ""  # the digest of the marked answer; if empty, the override applies to any

    @model_validator(mode="after")
    def _require_points_or_comment(self) -> Self:
        if self.points is None and self.reason:
            raise PydanticCustomError(
                "missing_points",
                "`reason` requires `points`. Add `points`, or rename `reason` to `comment`",
            )
        if self.points is None and not self.comment:
            raise PydanticCustomError(
                "empty_override",
                "An override requires `points` or `comment`. Add one of these keys",
            )
        return self

    @property
    def feedback_text(self) -> str:
        """The reason and the comment, as the student sees them."""
        return "\n".join(filter(None, (self.reason, self.comment)))


class _RubricFile(BaseModel):
    """The schema of marking.toml."""

    model_config = ConfigDict(extra="forbid")

    late_penalty_percent: Annotated[Points, Field(le=100)] = 0
    points: dict[str, Points] = {}
    override: list[Override] = []

    @field_validator("points", mode="before")
    @classmethod
    def _flatten_dotted_keys(cls, table: Any) -> Any:
        """Convert {"6": {"1": 2}}, which is how TOML reads `6.1 = 2`, to {"6.1": 2}."""
        if not isinstance(table, dict):
            return table
        points = {key: value for key, value in table.items() if not isinstance(value, dict)}
        for lesson, nested_table in table.items():
            if lesson in points:
                continue
            for exercise_number, value in nested_table.items():
                exercise_id = f"{lesson}.{exercise_number}"
                if exercise_id in points:
                    raise PydanticCustomError(
                        "duplicate_key",
                        "{exercise_id} is listed twice. Delete one of the lines",
                        {"exercise_id": exercise_id},
                    )
                points[exercise_id] = value
        return points


@dataclass
class Rubric:
    """The content of marking.toml, validated against an assignment and its students."""

    points: dict[str, float]  # the maximum points, by exercise id
    late_penalty_percent: float = 0
    all_overrides: Sequence[Override] = ()  # in file order
    # By student and exercise id. There is one override for each marked version of the answer.
    overrides_by_student: dict[tuple[Student, str], list[Override]] = field(default_factory=dict)

    @property
    def max_score(self) -> float:
        """The sum of the maximum points of all exercises."""
        return sum(self.points.values())

    def list_overrides(self, student: Student, exercise_id: str) -> list[Override]:
        """Return the overrides for all versions of the student's answer, in file order."""
        return self.overrides_by_student.get((student, exercise_id), [])

    def find_override(
        self,
        student: Student,
        exercise_id: str,
        answer: Answer,
        submitted_answers: Iterable[Answer],
    ) -> Override | None:
        """Return the override that applies to `answer`, or None.

        `submitted_answers` are the student's answers to the exercise in all stored uploads.
        """
        overrides = self.list_overrides(student, exercise_id)
        candidates = list(submitted_answers) if overrides else []
        for override in reversed(overrides):
            if is_answer_digest_match(override.answer, answer, candidates):
                return override
        return None


def format_points(points: float | None) -> str:
    """Format `points` with at most two decimals. Return an empty string for None."""
    return "" if points is None else f"{points:.2f}".rstrip("0").rstrip(".")


def render_rubric_template(assignment: Assignment) -> str:
    """Return the text of a new marking.toml with the default points of `assignment`."""
    points_lines = "\n".join(
        f'"{item.id}" = {item.points:g}  # {item.title}' for item in assignment.items
    )
    return _TEMPLATE.format(points=points_lines, first_exercise_id=assignment.items[0].id)


def read_rubric(path: Path, assignment: Assignment, students: Sequence[Student]) -> Rubric:
    """Read and validate the marking.toml at `path`. A missing file gives the default points."""
    if not path.exists():
        return _build_rubric(_RubricFile(), path, assignment, students)
    return parse_rubric(path.read_bytes(), path, assignment, students)


def parse_rubric(
    content: bytes, path: Path, assignment: Assignment, students: Sequence[Student]
) -> Rubric:
    """Parse and validate the `content` of marking.toml. `path` is used in error messages."""
    return _build_rubric(_parse_rubric_file(content, path), path, assignment, students)


def read_points(path: Path, assignment: Assignment) -> dict[str, float]:
    """Return the maximum points by exercise id from the file at `path`, ignoring its overrides."""
    rubric_file = _parse_rubric_file(path.read_bytes(), path).model_copy(update={"override": []})
    return _build_rubric(rubric_file, path, assignment, students=[]).points


def _parse_rubric_file(content: bytes, path: Path) -> _RubricFile:
    # A power failure can leave a file with length 0, or filled with zero bytes.
    if not content.removeprefix(BOM_UTF8).strip(b"\0 \t\r\n"):
        raise DaglabError(
            f"{path} is empty, so its points and marks may have been lost. Restore the file from "
            f"a backup (`daglab mark` keeps backups in {path.parent / 'backups'}), or delete the "
            "file to use the default points and no marks."
        )
    return parse_toml(content, path, _RubricFile, parse_float=_FloatLiteral)


def _build_rubric(
    rubric_file: _RubricFile, path: Path, assignment: Assignment, students: Sequence[Student]
) -> Rubric:
    points = {item.id: rubric_file.points.get(item.id, item.points) for item in assignment.items}
    rubric = Rubric(points, rubric_file.late_penalty_percent, rubric_file.override)
    try:
        _validate_exercise_ids(rubric_file, assignment)
        for override in rubric_file.override:
            if override.exercise not in assignment.excluded_ids:
                _add_override(rubric, override, students)
    except ValueError as error:
        raise DaglabError(f"{path}: {error}.") from None
    return rubric


def _validate_exercise_ids(rubric_file: _RubricFile, assignment: Assignment) -> None:
    """Raise ValueError for an id that is not in the course, or an override outside `assignment`."""
    if "late_penalty_percent" in rubric_file.points:
        raise ValueError("late_penalty_percent is in the [points] table. Move it above `[points]`")
    course_ids = set(assignment.list_course_item_ids())
    assignment_ids = [item.id for item in assignment.items]
    override_ids = [override.exercise for override in rubric_file.override]
    for exercise_id in (*rubric_file.points, *override_ids):
        if exercise_id not in course_ids:
            raise ValueError(
                f'"{exercise_id}" is not one of the exercises. Use one of these ids: '
                f"{', '.join(assignment_ids)}"
            )
    for exercise_id in override_ids:
        if exercise_id not in assignment_ids and exercise_id not in assignment.excluded_ids:
            raise ValueError(
                f"exercise {exercise_id} has an override, but is not in --lessons {assignment}. "
                "Delete the override, or add the exercise's lesson to --lessons"
            )


def _add_override(rubric: Rubric, override: Override, students: Sequence[Student]) -> None:
    """Index `override` under each student that it names. Raise ValueError if it is invalid."""
    max_points = rubric.points[override.exercise]
    if override.points is not None and override.points > max_points:
        raise ValueError(
            f"an override assigns {override.points:g} points to {override.student} for exercise "
            f"{override.exercise}, but the maximum is {max_points:g}. Decrease the override's "
            "points, or increase the exercise's value in [points]"
        )
    for student in find_students_by_name(override.student, students):
        overrides = rubric.overrides_by_student.setdefault((student, override.exercise), [])
        if any(
            _is_duplicate_override(override, existing_override) for existing_override in overrides
        ):
            raise ValueError(
                f"{student} has two overrides for {override.exercise}. Delete one of the overrides"
            )
        overrides.append(override)


def _is_duplicate_override(first_override: Override, second_override: Override) -> bool:
    """Return whether both overrides can refer to the same version of an answer."""
    first_digest, second_digest = first_override.answer, second_override.answer
    return first_digest.startswith(second_digest) or second_digest.startswith(first_digest)


def find_students_by_name(name: str, students: Sequence[Student]) -> list[Student]:
    """Return the student with this name or id, or the members of the group with this name.

    Raises ValueError if `name` matches no student, or several.
    """
    exact_matches = [student for student in students if str(student) == name]
    if len(exact_matches) == 1:
        return exact_matches
    normalized_name = normalize_text(name)
    matches = [
        student for student in students if normalized_name in map(normalize_text, student.aliases)
    ]
    if len(matches) == 1:
        return matches
    if matches:
        raise ValueError(
            f"{len(matches)} students are called {name!r}. Use the student's id from grades.csv"
        )
    members = [
        student
        for student in students
        if normalized_name in map(normalize_text, student.group_aliases)
    ]
    if not members:
        raise ValueError(f"no student is called {name!r}. Use a name or an id from grades.csv")
    return members
