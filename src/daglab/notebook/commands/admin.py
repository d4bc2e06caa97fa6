"""Commands that change Airflow's configuration or state without triggering a DAG run."""

from IPython.display import display

from daglab.airflow_client import resources
from daglab.airflow_client.check_isolation import recover_interrupted_check
from daglab.airflow_client.client import Client
from daglab.airflow_client.dags import set_paused
from daglab.course.cells import read_notebook
from daglab.formatting import format_count
from daglab.notebook.commands import session
from daglab.notebook.commands.output import OutputArea, display_user_errors
from daglab.notebook.rendering.blocks import Block, Code, DefinitionList, View
from daglab.notebook.rendering.views import HtmlOnlyText, describe_backup
from daglab.workspace import Workspace


@display_user_errors
def start() -> None:
    """Start Airflow and MinIO, if they are not running."""
    from daglab.stack import lifecycle, services

    output = OutputArea()
    output.show_progress(View("Starting Airflow and MinIO..."))
    workspace = Workspace.find()
    lifecycle.start_services(workspace, (services.AIRFLOW, services.MINIO))
    with Client(workspace.load_endpoints()) as client:
        recover_interrupted_check(workspace, client)
    output.show_result(View("Airflow and MinIO are ready", severity="good"))


@display_user_errors
def pause(dag_id: str) -> None:
    """Pause the DAG `dag_id`, so that the scheduler starts no DAG run or task for it."""
    set_paused(session.get_client(), session.get_dag(dag_id).id, True)
    display(View(f"{dag_id} is paused"))


@display_user_errors
def unpause(dag_id: str) -> None:
    """Unpause the DAG `dag_id`, so that the scheduler can run it."""
    set_paused(session.get_client(), session.get_dag(dag_id).id, False)
    display(View(f"{dag_id} is unpaused"))


@display_user_errors
def variable(key: str, value: object) -> None:
    """Set the Airflow Variable `key`. `value` is stored as a string; a list or dict as JSON.

    The output masks the value if `key` contains a word such as "secret" or "password".
    """
    client = session.get_client()
    resources.set_variable(client, key, value)
    masked_value = client.mask_variable(key, resources.serialize_variable(value))
    display(View(f"The Variable {key} is now {masked_value!r}"))


@display_user_errors
def connection(conn_id: str, uri: str) -> None:
    """Store the Connection `conn_id` from a `uri` like "postgres://LOGIN:PASSWORD@HOST:5432/DB"."""
    fields = resources.set_connection(session.get_client(), conn_id, uri)
    field_entries: list[tuple[str, Block]] = [
        (name, Code(str(value))) for name, value in fields.items() if value
    ]
    display(View(f"The Connection {conn_id} is stored", [DefinitionList(field_entries)]))


@display_user_errors
def pool(name: str, slots: int | None) -> None:
    """Create or resize the pool `name` with `slots` slots. With `slots=None`, delete the pool."""
    if slots is None:
        resources.delete_pool(session.get_client(), name)
        display(View(f"There is now no pool {name}"))
    else:
        resources.set_pool(session.get_client(), name, slots)
        display(View(f"The pool {name} now has {format_count(int(slots), 'slot')}"))


@display_user_errors
def forget(dag_id: str) -> None:
    """Delete the DAG runs and the queued asset events of `dag_id`. Its file is kept."""
    session.get_dag_directory().delete_dag_history(session.get_dag(dag_id))
    display(View(f"The runs and the queued events of {dag_id} are deleted"))


@display_user_errors
def remove(file: str) -> None:
    """Delete dags/`file`, and its DAGs with their DAG runs.

    If the file was edited outside a cell, its content is first moved to a backups/ directory.
    """
    dag_directory = session.get_dag_directory()
    has_file_or_dags = dag_directory.has_file_or_dags(file)
    was_saved = dag_directory.read_last_saved(file) is not None
    if not (has_file_or_dags or was_saved or _is_removed_by_lesson(file)):
        raise dag_directory.build_missing_file_error(file)
    backup_path = dag_directory.remove_file_and_dags(file)
    # The plain text states only the result, so that it is the same each time a lesson is run.
    view = View(f"There is now no file dags/{file}, and no DAG or DAG run from it")
    if not has_file_or_dags:
        view.blocks.append(HtmlOnlyText("The file did not exist, so nothing was deleted."))
    if backup_path:
        view.blocks.append(describe_backup(backup_path, Workspace.find().dags))
    display(view)


def _is_removed_by_lesson(file: str) -> bool:
    """Return True if a lesson calls `daglab.remove(file)`, which it can do before any save."""
    call_source = f'daglab.remove("{file}")'
    course = Workspace.find().course
    return any(
        call_source in "".join(cell["source"])
        for path in course.notebook_paths.values()
        for cell in read_notebook(path)["cells"]
    )
