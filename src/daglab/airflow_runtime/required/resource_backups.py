"""Backs up the Connections, Variables and pools that a check changes, and restores them.

The backups are rows of the metadata database, so they survive a crash, and secrets stay encrypted.
"""

import json
from typing import Any, Literal

from sqlalchemy import text
from sqlalchemy.orm import Session

ResourceKind = Literal["connection", "variable", "pool"]

_TABLE_AND_NAME_COLUMN = {
    "connection": ("connection", "conn_id"),
    "variable": ("variable", "key"),
    "pool": ("slot_pool", "pool"),
}
# Each row column holds a JSON object, or JSON null if the resource does not exist.
_CREATE_TABLE_STATEMENT = """
CREATE TABLE IF NOT EXISTS daglab_resource_backup (
    kind TEXT, name TEXT, original_row TEXT NOT NULL, check_row TEXT NOT NULL,
    PRIMARY KEY (kind, name)
)"""
_TRACK_STATEMENT = """
INSERT INTO daglab_resource_backup VALUES (:kind, :name, :row, :row)
ON CONFLICT DO UPDATE SET check_row = :row"""


def create_backup_table(session: Session) -> None:
    """Create the table of backups, if it does not exist."""
    session.execute(text(_CREATE_TABLE_STATEMENT))


def track_resource(session: Session, kind: ResourceKind, name: str) -> None:
    """Record the current value of a resource. Call it before and after a check changes the value.

    The first call makes the backup. The last call identifies the value that the check set.
    """
    row_json = json.dumps(_read_row(session, kind, name))
    session.execute(text(_TRACK_STATEMENT), {"kind": kind, "name": name, "row": row_json})


def restore_resources(session: Session, keep_later_changes: bool) -> None:
    """Restore every tracked resource, and delete the backups.

    With `keep_later_changes`, a resource is restored only if it still has the value that the check
    set. Use it after an interrupted check, because the user may have set a new value since.
    """
    query = "SELECT kind, name, original_row, check_row FROM daglab_resource_backup"
    backups = session.execute(text(query)).all()
    for kind, name, original_row, check_row in backups:
        if keep_later_changes and _read_row(session, kind, name) != json.loads(check_row):
            continue
        delete_resource(session, kind, name)
        if original_values := json.loads(original_row):
            table, _ = _TABLE_AND_NAME_COLUMN[kind]
            columns = ", ".join(f'"{column}"' for column in original_values)
            placeholders = ", ".join(f":{column}" for column in original_values)
            session.execute(
                text(f"INSERT INTO {table} ({columns}) VALUES ({placeholders})"), original_values
            )
    if backups:
        session.execute(text("DELETE FROM daglab_resource_backup"))


def delete_resource(session: Session, kind: ResourceKind, name: str) -> None:
    """Delete the resource of `kind` called `name`, if it exists."""
    table, name_column = _TABLE_AND_NAME_COLUMN[kind]
    session.execute(text(f'DELETE FROM {table} WHERE "{name_column}" = :name'), {"name": name})


def _read_row(session: Session, kind: ResourceKind, name: str) -> dict[str, Any] | None:
    """Return the stored columns of a resource without its id, or None if it does not exist."""
    table, name_column = _TABLE_AND_NAME_COLUMN[kind]
    query = text(f'SELECT * FROM {table} WHERE "{name_column}" = :name')
    row = session.execute(query, {"name": name}).mappings().first()
    return {column: value for column, value in row.items() if column != "id"} if row else None
