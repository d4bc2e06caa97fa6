"""Reduces the latency of Airflow's SQLite metadata database."""

from contextlib import closing
from typing import Any, override

from airflow import settings
from sqlalchemy import Engine, event
from sqlalchemy.dialects.sqlite.base import SQLiteCompiler

# The current UTC time with microseconds, rounded up, in the format of Airflow's timestamps.
CURRENT_TIME_SQL = "strftime('%Y-%m-%d %H:%M:%f999', 'now')"


class _SubsecondClockCompiler(SQLiteCompiler):
    @override
    def visit_now_func(self, fn: Any, **kwargs: Any) -> str:
        """Compile `func.now()` to CURRENT_TIME_SQL."""
        return CURRENT_TIME_SQL


def use_subsecond_clock(engine: Engine) -> None:
    """Make `func.now()` return fractional seconds on `engine`.

    SQLite's CURRENT_TIMESTAMP has whole seconds, which delays each new DAG run by up to a second.
    """
    engine.dialect.statement_compiler = _SubsecondClockCompiler


def disable_fsync_on_commit(engine: Engine) -> None:
    """Make `engine` sync only at checkpoints. In WAL mode, a crash cannot corrupt the database."""

    def set_synchronous_normal(connection: Any, connection_record: Any) -> None:
        connection.cursor().execute("PRAGMA synchronous=NORMAL")

    event.listen(engine, "connect", set_synchronous_normal)


def fetch_column(query: str) -> list[Any]:
    """Return the committed values of the one-column `query`, without the ORM. It is thread-safe."""
    with closing(settings.engine.raw_connection()) as connection:
        return [value for (value,) in connection.cursor().execute(query)]
