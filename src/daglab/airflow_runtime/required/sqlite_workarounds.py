"""Workarounds for the rows and cursors that Airflow leaves behind on SQLite."""

import itertools
import time
from typing import Any

from airflow.models import Trigger
from sqlalchemy import Engine, event, text
from sqlalchemy.engine.cursor import FullyBufferedCursorFetchStrategy
from sqlalchemy.orm import Session

# Existing databases have these SQL triggers under these names.
_PARTITION_CLEANUP_TRIGGERS = (
    """
CREATE TRIGGER IF NOT EXISTS forget_partition_keys AFTER DELETE ON asset_partition_dag_run BEGIN
    DELETE FROM partitioned_asset_key_log WHERE asset_partition_dag_run_id = OLD.id;
END
""",
    """
CREATE TRIGGER IF NOT EXISTS forget_partitions AFTER DELETE ON dag BEGIN
    DELETE FROM asset_partition_dag_run WHERE target_dag_id = OLD.dag_id;
END
""",
)


def create_partition_cleanup_triggers(session: Session) -> None:
    """Make the deletion of a DAG also delete its partition rows.

    Airflow keeps those rows. SQLite reuses row ids, so a new partition would inherit the asset
    events of a deleted one.
    """
    for statement in _PARTITION_CLEANUP_TRIGGERS:
        session.execute(text(statement))


def assign_unique_trigger_ids() -> None:
    """Give each new Trigger row an id that is derived from the current time.

    SQLite would reuse the id of a deleted trigger, which the triggerer may still be running.
    """
    counter = itertools.count()

    def assign_trigger_id(mapper: Any, connection: Any, trigger: Any) -> None:
        if not trigger.id:
            timestamp_ms = time.time_ns() // 1_000_000
            trigger.id = timestamp_ms * 1000 + next(counter) % 1000

    event.listen(Trigger, "before_insert", assign_trigger_id)


def buffer_query_results(engine: Engine) -> None:
    """Make `engine` fetch all rows of a query immediately, as the PostgreSQL driver does.

    Airflow leaves some results unread, such as the lock query of a backfill. An open cursor keeps
    its SQLite connection on an old snapshot, also for the later requests that get that connection.
    """

    def buffer_rows(
        connection: Any, cursor: Any, statement: str, parameters: Any, context: Any, is_many: bool
    ) -> None:
        if statement.startswith(("SELECT", "WITH")):
            context.cursor_fetch_strategy = FullyBufferedCursorFetchStrategy(cursor)

    event.listen(engine, "after_cursor_execute", buffer_rows)
