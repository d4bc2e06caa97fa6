"""Makes a check independent of time schedules and of the user's Connections, Variables and pools.

The settings belong to the whole Airflow, so only one check runs in a workspace at a time.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from daglab.airflow_client.client import Client, ResourceKind
from daglab.airflow_client.dags import get_dag_file
from daglab.airflow_client.runs import list_active_run_keys
from daglab.analysis.sources import read_file_with_helpers
from daglab.errors import StackError
from daglab.workspace import Workspace


class ConnectionInUseError(StackError):
    """A check needs the course's `conn_id`, but the running `dag_id` may use the user's version."""

    def __init__(self, conn_id: str, dag_id: str) -> None:
        super().__init__(
            f"The check needs the course's Connection `{conn_id}`, but you have replaced that "
            f"Connection, and the running DAG `{dag_id}` may be using your version.",
            f'Wait until that DAG run finishes, or stop it with `daglab.stop("{dag_id}")`. Then '
            "run the check again. The check uses the course's Connection, and restores your "
            "version afterwards.",
        )


def _get_lock_path(workspace: Workspace) -> Path:
    return workspace.progress_directory / "check.lock"


def create_check_lock(workspace: Workspace) -> FileLock:
    """Return the lock that a process holds while it runs a check in `workspace`."""
    workspace.progress_directory.mkdir(parents=True, exist_ok=True)
    return FileLock(_get_lock_path(workspace))


@contextmanager
def isolate_check(
    workspace: Workspace, client: Client, dag_ids: Collection[str], sources: Collection[str]
) -> Iterator[None]:
    """Isolate the answer's `dag_ids`, and give the course's resources their original values.

    The caller must hold `create_check_lock`. `sources` are the texts of the answer and its
    fixtures. The user's values are restored when the `with` block ends.

    Raises:
        ConnectionInUseError: The check and a running DAG need different values of one Connection.
    """
    try:
        for resource in client.begin_check(dag_ids):
            if resource.kind == "connection" and resource.exists:
                running_dag_id = _find_running_dag(workspace, client, resource.name, dag_ids)
                if running_dag_id and _may_use_connection(sources, resource.name):
                    raise ConnectionInUseError(resource.name, running_dag_id)
                if running_dag_id:
                    continue
            client.reset_resource(resource.kind, resource.name)
        yield
    finally:
        with suppress(StackError):  # Airflow also restores the resources when it starts.
            client.end_check(was_interrupted=False)


@contextmanager
def restore_after_check(client: Client, kind: ResourceKind, name: str) -> Iterator[None]:
    """Back up a resource that the `with` block changes, so that the end of a check restores it."""
    client.track_resource(kind, name)
    try:
        yield
    finally:
        client.track_resource(kind, name)


def recover_interrupted_check(workspace: Workspace, client: Client) -> None:
    """End a check whose process was killed. Do nothing while a check is running."""
    if _get_lock_path(workspace).exists():
        with suppress(Timeout), create_check_lock(workspace).acquire(blocking=False):
            client.end_check(was_interrupted=True)


def _find_running_dag(
    workspace: Workspace, client: Client, conn_id: str, excluded_dag_ids: Collection[str]
) -> str | None:
    """Return the id of a DAG that has an active DAG run and may use `conn_id`, or None."""
    active_dag_ids = {dag_id for dag_id, _ in list_active_run_keys(client)}
    for dag_id in sorted(active_dag_ids.difference(excluded_dag_ids)):
        if file := get_dag_file(client, dag_id):
            contents = read_file_with_helpers(workspace.dags, file).values()
            sources = (content.decode(errors="replace") for content in contents)
            if _may_use_connection(sources, conn_id):
                return dag_id
    return None


def _may_use_connection(sources: Iterable[str], conn_id: str) -> bool:
    """Return whether any of `sources` names `conn_id`, or the provider whose default it is."""
    search_term = conn_id.removesuffix("_default")
    return any(search_term in source.lower() for source in sources)
