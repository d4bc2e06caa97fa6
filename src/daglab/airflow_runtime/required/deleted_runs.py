"""Keeps track of the deleted DAG runs that each asset event had triggered.

Airflow deletes that link together with the DAG run, after which the event appears to have
triggered nothing.
"""

import sqlite3
from collections import defaultdict

from sqlalchemy import text
from sqlalchemy.orm import Session

_SCHEMA_STATEMENTS = (
    """
CREATE TABLE IF NOT EXISTS daglab_deleted_dag_run (
    event_id INTEGER NOT NULL REFERENCES asset_event (id) ON DELETE CASCADE,
    dag_id TEXT NOT NULL
)""",
    "CREATE INDEX IF NOT EXISTS daglab_deleted_dag_run_event ON daglab_deleted_dag_run (event_id)",
    # A bulk delete removes the DAG run first, and its links by cascade.
    """
CREATE TRIGGER IF NOT EXISTS daglab_record_deleted_run BEFORE DELETE ON dag_run BEGIN
    INSERT INTO daglab_deleted_dag_run
    SELECT event_id, OLD.dag_id FROM dagrun_asset_event WHERE dag_run_id = OLD.id;
END""",
    # The ORM removes the links first, while the DAG run still exists.
    """
CREATE TRIGGER IF NOT EXISTS daglab_record_deleted_link AFTER DELETE ON dagrun_asset_event BEGIN
    INSERT INTO daglab_deleted_dag_run
    SELECT asset_event.id, dag_run.dag_id FROM asset_event, dag_run
    WHERE asset_event.id = OLD.event_id AND dag_run.id = OLD.dag_run_id;
END""",
)
_DELETED_RUNS_QUERY = """
SELECT event_id, dag_id FROM daglab_deleted_dag_run JOIN asset_event ON asset_event.id = event_id
WHERE asset_id = ? ORDER BY event_id, dag_id"""


def create_deleted_run_table(session: Session) -> None:
    """Create the table of deleted DAG runs, and the SQL triggers that fill it."""
    for statement in _SCHEMA_STATEMENTS:
        session.execute(text(statement))


def get_deleted_run_dag_ids(database: sqlite3.Connection, asset_id: int) -> dict[int, list[str]]:
    """Map the id of each event of `asset_id` to one DAG id for each of its deleted DAG runs."""
    dag_ids_by_event = defaultdict(list)
    for event_id, dag_id in database.execute(_DELETED_RUNS_QUERY, [asset_id]):
        dag_ids_by_event[event_id].append(dag_id)
    return dict(dag_ids_by_event)
