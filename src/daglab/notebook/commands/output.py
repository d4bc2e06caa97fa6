"""Displays a command's progress, its result, a user error or an interruption."""

import os
from collections.abc import Callable
from functools import wraps

from IPython.display import DisplayHandle, display

from daglab.errors import DaglabError, StackError, format_os_error
from daglab.notebook.rendering.blocks import Text, View


class CommandInterrupted(KeyboardInterrupt):
    """An interrupt that the command has already reported. It ends Run All without a traceback."""

    def _render_traceback_(self) -> list[str]:
        return ["The remaining queued cells were cancelled."]


class OutputArea:
    """One output of a cell. It shows progress updates until the result replaces them."""

    def __init__(self) -> None:
        self._handle: DisplayHandle | None = None
        # nbval cannot compare updated outputs, so the course tests turn them off.
        self.is_progress_enabled = os.environ.get("DAGLAB_LIVE") != "0"

    def show_progress(self, view: View) -> None:
        """Display `view` in place of the previous progress, if progress updates are enabled."""
        if self.is_progress_enabled:
            self._handle = self._handle or display(view, display_id=True)
            self.show_result(view)

    def show_result(self, view: View) -> None:
        """Display `view`, in place of the progress if there is any."""
        if self._handle:
            self._handle.update(view)
        else:
            display(view)


def build_error_view(error: Exception) -> View:
    """Return the view of a user `error`."""
    message = format_os_error(error) if isinstance(error, OSError) else str(error)
    return View("The command failed", [Text(message)], "bad")


def display_user_errors[**P, T](command: Callable[P, T]) -> Callable[P, T | None]:
    """Make `command` display a user error and return None, so that Run All continues.

    A `StackError` is still raised, because the following cells would fail too.
    """

    @wraps(command)
    def run_command(*args: P.args, **kwargs: P.kwargs) -> T | None:
        try:
            return command(*args, **kwargs)
        except StackError, CommandInterrupted:
            raise
        except KeyboardInterrupt:
            display(View("Interrupted", severity="warn"))
            raise CommandInterrupted from None
        except (DaglabError, OSError) as error:
            display(build_error_view(error))
            return None

    return run_command
