"""The routes that isolate a check from time schedules and from the user's configuration."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from airflow.models import Connection, DagRun, Pool, Variable
from airflow.utils.session import create_session
from airflow.utils.types import DagRunType
from fastapi import APIRouter, Body
from sqlalchemy import select, update
from sqlalchemy.orm import Session

from daglab.airflow_runtime.required import resource_backups
from daglab.airflow_runtime.required.resource_backups import ResourceKind
from daglab.airflow_runtime.shared_state import SharedState

_CONNECTION_FIELDS = ("conn_type", "host", "port", "schema", "login", "password", "extra")


def create_router(state: SharedState) -> APIRouter:
    """Return the /check routes, which isolate a check and back up and restore resources."""
    router = APIRouter(prefix="/check")

    @contextmanager
    def create_locked_session() -> Iterator[Session]:
        """Yield a session while no scheduler loop runs. Commit it, and wake the scheduler."""
        with state.write_lock, create_session() as session:
            yield session
        state.scheduler_wakeup.notify()

    @router.post("/begin")
    def begin_check(dag_ids: list[str]) -> list[dict[str, Any]]:
        """Isolate `dag_ids`, and return the course's resources that are changed or missing."""
        with create_locked_session() as session:
            resource_backups.restore_resources(session, keep_later_changes=True)
            state.check_status.write(dag_ids=dag_ids, are_schedules_suspended=True)
            return list(_find_changed_resources(session, state.course_resources))

    @router.post("/resume-schedules")
    def resume_schedules() -> None:
        """Let the scheduler create the DAG runs that are due."""
        state.check_status.delete_key("are_schedules_suspended")
        state.scheduler_wakeup.notify()

    @router.post("/mark-run-scheduled")
    def mark_run_scheduled(dag_id: str, run_id: str) -> None:
        """Change the run type of a DAG run to "scheduled"."""
        statement = update(DagRun).where(DagRun.dag_id == dag_id, DagRun.run_id == run_id)
        with create_locked_session() as session:
            session.execute(statement.values(run_type=DagRunType.SCHEDULED))

    @router.post("/track-resource")
    def track_resource(kind: ResourceKind, name: Annotated[str, Body(embed=True)]) -> None:
        """Record the current value of a resource."""
        with create_locked_session() as session:
            resource_backups.track_resource(session, kind, name)

    @router.post("/reset-resource")
    def reset_resource(kind: ResourceKind, name: str) -> None:
        """Back up the resource `name` of `kind`, and set it to the course's default value."""
        with create_locked_session() as session:
            resource_backups.track_resource(session, kind, name)
            resource_backups.delete_resource(session, kind, name)
            session.add(_build_resource(kind, name, state.course_resources[f"{kind}s"][name]))
            session.flush()
            resource_backups.track_resource(session, kind, name)

    @router.post("/end")
    def end_check(was_interrupted: bool) -> None:
        """Restore the user's resources, and end the isolation of the DAGs."""
        with create_locked_session() as session:
            resource_backups.restore_resources(session, keep_later_changes=was_interrupted)
            state.check_status.delete()

    return router


def _build_resource(kind: ResourceKind, name: str, value: Any) -> Connection | Variable | Pool:
    """Return a new model from `value`: a Connection's fields, a string, or a slot count."""
    match kind:
        case "connection":
            return Connection(conn_id=name, **value)
        case "variable":
            return Variable(key=name, val=value)
        case "pool":
            return Pool(pool=name, slots=value, include_deferred=False)


def _find_changed_resources(
    session: Session, course_resources: dict[str, dict[str, Any]]
) -> Iterator[dict[str, Any]]:
    """Yield `kind`, `name` and `exists` for each of `course_resources` that differs now."""
    for conn_id, fields in course_resources["connections"].items():
        connection = session.scalar(select(Connection).where(Connection.conn_id == conn_id))
        if not connection or any(
            (getattr(connection, name) or None) != (fields.get(name) or None)
            for name in _CONNECTION_FIELDS
        ):
            yield {"kind": "connection", "name": conn_id, "exists": bool(connection)}
    for key, value in course_resources["variables"].items():
        variable = session.scalar(select(Variable).where(Variable.key == key))
        if not variable or variable.val != value:
            yield {"kind": "variable", "name": key, "exists": bool(variable)}
    for name, slot_count in course_resources["pools"].items():
        pool = session.scalar(select(Pool).where(Pool.pool == name))
        if not pool or pool.slots != slot_count:
            yield {"kind": "pool", "name": name, "exists": bool(pool)}
