"""The `%%dag FILE` cell magic."""

from collections.abc import Callable
from typing import Any

from IPython.display import display

from daglab import diagnostics
from daglab.course.cells import move_magic_to_top, normalize_file_text
from daglab.notebook.commands import completion, runtimes, session
from daglab.notebook.commands.output import display_user_errors
from daglab.notebook.commands.starters import is_starter
from daglab.notebook.rendering.views import build_save_view
from daglab.workspace import Workspace

type _CellTransform = Callable[[list[str]], list[str]]


@display_user_errors
def save_dag_cell(line: str, cell: str) -> None:
    """Save the cell as dags/FILE, wait until Airflow has parsed it, then unpause and draw its DAGs.

    `line` is the file name after `%%dag`, and `cell` is the rest of the cell.
    """
    dag_directory = session.get_dag_directory()
    result = dag_directory.save_file(line.strip(), normalize_file_text(cell))
    if result.failure and (runtime := runtimes.find_missing_provider(result.failure)):
        # Remove the file, so that the Airflow UI stops reporting its import error.
        dag_directory.remove_file(result.file)
        runtimes.display_missing_requirement(runtime, "provider")
        return
    dags_path = Workspace.find().dags
    save_diagnostics = []
    if result.file.endswith(".py") and not is_starter(result.file):
        save_diagnostics = diagnostics.diagnose_save(result, dags_path)
    display(build_save_view(result, save_diagnostics, session.get_client().build_ui_url, dags_path))


def load_ipython_extension(shell: Any) -> None:
    """Register `%%dag` and its code completion with the IPython `shell`."""
    from IPython.core.magic import no_var_expand

    if shell.find_cell_magic("dag"):
        return
    # Every lesson runs `%load_ext daglab`, and IPython would print a hint about reloading.
    shell.events.register(
        "pre_run_cell", lambda _: shell.extension_manager.loaded.discard("daglab")
    )
    shell.register_magic_function(no_var_expand(save_dag_cell), "cell", "dag")
    if hasattr(shell, "kernel"):
        completion.install_completion_handlers(shell.kernel)
    # IPython's cleanup strips `>>> ` and `... ` prompts, which a saved file must keep.
    transforms = shell.input_transformer_manager.cleanup_transforms
    transforms[:] = [_move_magic_line_to_top, *map(_skip_dag_cells, transforms)]


def _move_magic_line_to_top(lines: list[str]) -> list[str]:
    """Move a `%%dag` line above the comments before it, so that IPython recognizes it."""
    return move_magic_to_top("".join(lines)).splitlines(keepends=True)


def _skip_dag_cells(transform: _CellTransform) -> _CellTransform:
    """Return a version of `transform` that leaves `%%dag` cells unchanged."""

    def transform_other_cells(lines: list[str]) -> list[str]:
        is_dag_cell = bool(lines) and lines[0].startswith("%%dag")
        return lines if is_dag_cell else transform(lines)

    return transform_other_cells
