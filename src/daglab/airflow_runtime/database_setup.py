"""Prepares the metadata database before any component starts."""

from typing import Any

from airflow.models import Connection, Pool, Variable
from airflow.utils.session import create_session
from sqlalchemy import select
from sqlalchemy.orm import Session

from daglab.airflow_runtime.required import (
    deleted_runs,
    interrupted_runs,
    resource_backups,
    sqlite_workarounds,
)

# This text is stored in existing databases, where it identifies the Connections that daglab owns.
_MANAGED_DESCRIPTION = (
    "Set again at each start of daglab. To keep your own changes, change this description."
)


def prepare_database(
    variables: dict[str, str], pools: dict[str, int], connections: dict[str, dict[str, Any]]
) -> None:
    """Apply the SQLite workarounds, clean up after the last shutdown, and add the course's data.

    `variables` maps keys to values and `pools` maps names to slot counts; existing ones are kept.
    `connections` maps Connection ids to their fields.
    """
    sqlite_workarounds.assign_unique_trigger_ids()
    with create_session() as session:
        sqlite_workarounds.create_partition_cleanup_triggers(session)
        deleted_runs.create_deleted_run_table(session)
        interrupted_runs.fail_interrupted_runs(session)
        resource_backups.create_backup_table(session)
        resource_backups.restore_resources(session, keep_later_changes=True)
        for key, value in variables.items():
            if not session.scalar(select(Variable.id).where(Variable.key == key)):
                session.add(Variable(key=key, val=value))
        for name, slot_count in pools.items():
            if not session.scalar(select(Pool.id).where(Pool.pool == name)):
                session.add(Pool(pool=name, slots=slot_count, include_deferred=False))
        for conn_id, fields in connections.items():
            _replace_connection(session, conn_id, fields)


def _replace_connection(session: Session, conn_id: str, fields: dict[str, Any]) -> None:
    """Store the Connection `conn_id`, unless the user has created one with that id.

    The Connection `minio` is always replaced, because every lesson needs it.
    """
    if existing_connection := session.scalar(
        select(Connection).where(Connection.conn_id == conn_id)
    ):
        if existing_connection.description != _MANAGED_DESCRIPTION and conn_id != "minio":
            return
        session.delete(existing_connection)
        session.flush()
    session.add(Connection(conn_id=conn_id, description=_MANAGED_DESCRIPTION, **fields))
