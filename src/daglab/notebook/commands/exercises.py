"""The notebook commands for exercises and prediction questions."""

import re
import secrets
from collections.abc import Iterable
from urllib.parse import quote

from IPython.display import display

from daglab.airflow_client.dags import find_dag, set_paused
from daglab.checking.check_result import CheckResult, Status
from daglab.checking.outcome import Outcome
from daglab.checking.progress import Progress
from daglab.errors import DaglabError
from daglab.notebook.commands import session
from daglab.notebook.commands.output import CommandInterrupted, OutputArea, display_user_errors
from daglab.notebook.rendering.blocks import (
    Block,
    Code,
    DefinitionList,
    Line,
    Link,
    StateBadge,
    Table,
    Text,
    View,
)
from daglab.notebook.rendering.views import build_check_result_view
from daglab.workspace import Workspace

_TODO_COMMENT = re.compile(r"^ *# TODO:.*\n", re.MULTILINE)


@display_user_errors
def check(exercise_id: str) -> None:
    """Check your answer to an exercise by running it in Airflow with new random input.

    The answer is the code that the exercise's `%%dag` cell saved when you last ran the cell.

    Args:
        exercise_id: The number of the exercise, such as "6.2".
    """
    from daglab.checking.check_runner import is_attempted, run_checks

    workspace = Workspace.find()
    exercise = workspace.course.get_exercise(exercise_id)
    client = session.get_client()
    dag_directory = session.get_dag_directory()
    answer_files = {
        file_name: source
        for file_name in exercise.starter
        if (source := dag_directory.read_last_saved(file_name)) is not None
    }
    output = OutputArea()
    client.wait_until_ready()
    if is_attempted(exercise, answer_files):
        output.show_progress(View(f"Checking exercise {exercise.id}..."))
        try:
            result = run_checks(
                exercise, answer_files, workspace, client, seed=secrets.randbits(32)
            )
        except KeyboardInterrupt:
            title = f"Exercise {exercise.id}: the check was interrupted and has no result"
            output.show_result(View(title, severity="warn"))
            raise CommandInterrupted from None
    else:
        _pause_scheduled_dags(answer_files)
        cell_names = " and ".join(f"`%%dag {file_name}`" for file_name in exercise.starter)
        message = f"Write your answer in {cell_names}, run it, then run this check again."
        result = CheckResult(Status.NOT_ATTEMPTED, message)
    output.show_result(build_check_result_view(exercise, result, answer_files))
    Progress(workspace).record_outcome(exercise.id, result.outcome)


def _pause_scheduled_dags(file_names: Iterable[str]) -> None:
    """Pause the DAGs in `file_names` that have a time schedule, so they create no more runs."""
    client = session.get_client()
    for file_name in file_names:
        for dag_id in session.get_dag_directory().parse_file(file_name).dag_ids:
            dag = find_dag(client, dag_id)
            if dag and dag.has_time_schedule:
                set_paused(client, dag_id, True)


@display_user_errors
def hint(exercise_id: str) -> None:
    """Show the next hint for an exercise, below the hints that you have already seen.

    Args:
        exercise_id: The number of the exercise, such as "6.2".
    """
    workspace = Workspace.find()
    exercise = workspace.course.get_exercise(exercise_id)
    revealed_count = Progress(workspace).reveal_next_hint(exercise.id, len(exercise.hints))
    if not exercise.hints:
        raise DaglabError(f"Exercise {exercise.id} has no hints.")
    hints = [
        (f"hint {number}", Text(text))
        for number, text in enumerate(exercise.hints[:revealed_count], start=1)
    ]
    if revealed_count < len(exercise.hints):
        footer = "Run this cell again for another hint."
    else:
        footer = "That was the last hint."
    display(View(f"Exercise {exercise.id}", [DefinitionList(hints), Text(footer)]))


@display_user_errors
def solution(exercise_id: str) -> None:
    """Show the solution of an exercise, with an explanation.

    Args:
        exercise_id: The number of the exercise, such as "6.2".
    """
    exercise = Workspace.find().course.get_exercise(exercise_id)
    code_blocks: list[Block] = [
        Code(f"%%dag {file_name}\n{_TODO_COMMENT.sub('', source)}")
        for file_name, source in exercise.solution.items()
    ]
    explanation = (
        exercise.explanation if code_blocks else "Your instructor has withheld the solutions."
    )
    display(View(f"Solution of exercise {exercise.id}", [Text(explanation), *code_blocks]))


@display_user_errors
def answer(question_id: str, choice: str = "") -> None:
    """Answer a prediction question, and show the feedback. Questions are never graded.

    Args:
        question_id: The id of the question, such as "6.q1".
        choice: The letter of the option that you choose, such as "b".
    """
    workspace = Workspace.find()
    question = workspace.course.get_question(question_id)
    letter = str(choice).strip(" ().").lower()
    option_letters = ", ".join(question.feedback_by_option)
    if not letter:
        advice = Text(
            f"Put one of {option_letters} between the empty quotes, and run the cell again."
        )
        display(View(f"Question {question.id}: not answered", [advice]))
        return
    if letter not in question.feedback_by_option:
        raise DaglabError(
            f"Question {question.id} has no option {choice!r}. Choose from {option_letters}."
        )
    Progress(workspace).record_choice(question.id, letter)
    feedback = Text(question.feedback_by_option[letter])
    if letter == question.correct_option:
        display(View(f"Question {question.id}: {letter} is correct", [feedback], "good"))
    else:
        display(View(f"Question {question.id}: {letter} is not correct", [feedback], "warn"))


@display_user_errors
def progress() -> None:
    """Show the result of every exercise, and link to the first one that has not passed."""
    workspace = Workspace.find()
    course = workspace.course
    progress_entries = Progress(workspace).read()
    rows: list[list[Block]] = []
    outcomes: list[str] = []
    unfinished_links: list[Block] = []
    for lesson in course.list_lessons():
        # JupyterLab resolves this URL relative to the current notebook.
        notebook_url = quote(course.get_notebook_path(lesson.number).name)
        badges = []
        for exercise_id, exercise in lesson.exercises.items():
            outcome = progress_entries.get(exercise_id, {}).get("outcome", Outcome.NOT_ATTEMPTED)
            outcomes.append(outcome)
            badges.append(StateBadge(outcome, label=exercise_id))
            if outcome != Outcome.PASSED:
                link_text = f"Next: exercise {exercise_id}, {exercise.title}"
                unfinished_links.append(Link(link_text, notebook_url))
        answered_count = sum(question_id in progress_entries for question_id in lesson.questions)
        lesson_link = Link(f"{lesson.number:02} {lesson.title}", notebook_url)
        rows.append(
            [lesson_link, Line(badges), Text(f"{answered_count} of {len(lesson.questions)}")]
        )
    title = f"{outcomes.count(Outcome.PASSED)} of {len(outcomes)} exercises passed"
    table = Table(["lesson", "exercises", "questions answered"], rows)
    display(View(title, [*unfinished_links[:1], table]))
