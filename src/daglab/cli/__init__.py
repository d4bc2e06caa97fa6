"""The `daglab` command. Each module has one command group, and imports its dependencies lazily."""

import os
import sys
from collections.abc import Callable

import typer

import daglab.import_blocklist  # noqa: F401
from daglab.cli import authoring, grading, lint, stack
from daglab.errors import DaglabError, format_os_error

_LEARNING_COMMANDS: dict[str, Callable[..., None]] = {
    "start": stack.start_stack,
    "stop": stack.stop_stack,
    "status": stack.show_status,
    "reset": stack.reset_lesson_or_stack,
    "init": stack.create_workspace,
    "install": stack.install_package,
    "fetch": stack.download_servers,
    "examine": lint.examine_directory,
    "airflow": stack.run_airflow_cli,
}
_TEACHING_COMMANDS: dict[str, Callable[..., None]] = {
    "new": authoring.create_course_directory,
    "build": authoring.build_lessons,
    "handout": authoring.write_handout,
    "grade": grading.grade_submissions,
    "mark": grading.mark_answers,
    "gradescope": grading.write_gradescope_autograder,
    "test": authoring.run_tests,
    "hub": stack.run_hub_server,
}
# These commands forward unknown arguments to another program.
_FORWARDING_COMMANDS = ("airflow", "test", "hub")


def _create_app() -> typer.Typer:
    """Return the Typer application, with each command registered in its help panel."""
    typer_app = typer.Typer(
        help="A hands-on Apache Airflow 3 course.",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
    )
    for panel_title, commands in (
        ("Learning", _LEARNING_COMMANDS),
        ("Teaching", _TEACHING_COMMANDS),
    ):
        for command_name, command_function in commands.items():
            forwards_arguments = command_name in _FORWARDING_COMMANDS
            typer_app.command(
                command_name,
                rich_help_panel=panel_title,
                context_settings={
                    "allow_extra_args": forwards_arguments,
                    "ignore_unknown_options": forwards_arguments,
                },
                add_help_option=command_name != "airflow",  # Airflow prints its own help
            )(command_function)
    return typer_app


app = _create_app()


def main() -> None:
    """Run the command in sys.argv. An expected error is printed, and the exit code is 1."""
    try:
        if os.name == "nt":
            raise DaglabError(
                "Airflow does not run natively on Windows. Use WSL, or run `docker compose up`."
            )
        app(prog_name="daglab")
    except DaglabError as error:
        sys.exit(str(error))
    except OSError as error:
        sys.exit(format_os_error(error))
