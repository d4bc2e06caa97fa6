"""The state of one `daglab mark` command. It writes only marking.toml and the outputs."""

import secrets
import threading

from pydantic import BaseModel

from daglab.course.models import WrittenQuestion
from daglab.errors import DaglabError, format_os_error
from daglab.grading.manual.override_writer import FieldUpdate, OverrideWriter
from daglab.grading.manual.review_items import (
    FieldName,
    ReviewItem,
    count_unmarked,
    find_review_item,
    list_review_items,
)
from daglab.grading.results.class_grades import ClassGrades
from daglab.grading.results.outputs import OutputReport, write_outputs
from daglab.grading.results.reports import render_page
from daglab.grading.results.rubric import Rubric


class SaveResponse(BaseModel):
    """The state of a card after a successful save."""

    status: str
    field_values: dict[FieldName, str]
    unmarked_count: int  # of the card's question
    output_error: str = ""  # set if marking.toml was saved but the output files were not updated
    overwrite_warning: str = ""  # lists the saved marks that another program has changed


class MarkingSession:
    """Serves one results directory. Each method reads the current files, and is thread-safe."""

    def __init__(self, class_grades: ClassGrades) -> None:
        self._class_grades = class_grades
        self._writer = OverrideWriter()
        self._lock = threading.Lock()

    def find_start_question(self) -> str:
        """Return the id of the first question with an unmarked answer.

        If all are marked, return the first written question, or else the first exercise.
        """
        with self._lock:
            _, review_items = self._load_review_items()
            questions = self._class_grades.assignment.items
        unmarked_questions = [
            question for question in questions if count_unmarked(review_items[question.id])
        ]
        written_questions = [
            question for question in questions if isinstance(question, WrittenQuestion)
        ]
        return (unmarked_questions or written_questions or questions)[0].id

    def render_question(self, exercise_id: str) -> str:
        """Return the HTML page with all answers to `exercise_id`."""
        with self._lock:
            rubric, review_items = self._load_review_items()
            assignment = self._class_grades.assignment
        questions_by_id = {question.id: question for question in assignment.items}
        if exercise_id not in questions_by_id:
            raise DaglabError(
                f"This assignment has no exercise {exercise_id!r}. End the URL with one of "
                f"these ids: {', '.join(questions_by_id)}."
            )
        return render_page(
            "marking.html",
            assignment,
            rubric,
            questions=assignment.items,
            current_question=questions_by_id[exercise_id],
            review_items=review_items[exercise_id],
            unmarked_counts={
                question_id: count_unmarked(items) for question_id, items in review_items.items()
            },
            overwrite_warning=self._build_overwrite_warning(),
            nonce=secrets.token_urlsafe(16),
        )

    def save_field(self, update: FieldUpdate) -> SaveResponse:
        """Save `update` in marking.toml, rewrite the output files, and return the card's state."""
        with self._lock:
            class_grades = self._class_grades = self._class_grades.reload()
            rubric = self._writer.save_field(class_grades, update)
            output_error = ""
            try:
                write_outputs(class_grades)
            except OSError as error:
                output_error = format_os_error(error)
            except DaglabError as error:
                output_error = str(error)
            review_items = list_review_items(class_grades.compute_grades(rubric), update.exercise)
        # Clearing a group member's own override can merge the member's card into the group's.
        review_item = find_review_item(review_items, update.name, update.answer)
        return SaveResponse(
            status=review_item.item_grade.status if review_item else "",
            field_values=review_item.field_values if review_item else {"points": "", "comment": ""},
            unmarked_count=count_unmarked(review_items),
            output_error=output_error,
            overwrite_warning=self._build_overwrite_warning(),
        )

    def update_outputs(self) -> OutputReport:
        """Rewrite the output files from the current marking.toml."""
        with self._lock:
            return write_outputs(self._class_grades)

    def _build_overwrite_warning(self) -> str:
        """Return the text about saved marks that another program has changed, or ""."""
        try:
            return "\n".join(self._class_grades.describe_overwritten_marks())
        except DaglabError:  # an invalid marking.toml is reported by the load or the next save
            return ""

    def _load_review_items(self) -> tuple[Rubric, dict[str, list[ReviewItem]]]:
        """Return the current rubric, and the review items by exercise id."""
        self._class_grades = self._class_grades.reload()
        rubric = self._class_grades.load_rubric()
        grades = self._class_grades.compute_grades(rubric)
        return rubric, {
            exercise_id: list_review_items(grades, exercise_id) for exercise_id in rubric.points
        }
