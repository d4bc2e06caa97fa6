"""Executes SQL on the course's PostgreSQL, and keeps a notebook's transaction open across calls."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from math import isfinite
from threading import Lock
from typing import Any

import psycopg
from psycopg.errors import Diagnostic, InFailedSqlTransaction, NoActiveSqlTransaction
from psycopg.pq import TransactionStatus

MAX_ROWS = 10_000
STATEMENT_TIMEOUT_SECONDS = 30
IDLE_TRANSACTION_TIMEOUT_MINUTES = 10

_TRANSACTION_END_PATTERN = re.compile(r"(^|;)\s*(COMMIT|ROLLBACK|END)\b[^;]*;?\s*\Z", re.IGNORECASE)
_LOST_TRANSACTION_MESSAGE = (
    "The open transaction was rolled back, because its connection closed. That happens after "
    f"a restart, or after {IDLE_TRANSACTION_TIMEOUT_MINUTES} minutes without a statement. "
    "This statement was not executed. Run ROLLBACK, then repeat the transaction."
)
_UNFINISHED_TRANSACTION_MESSAGE = (
    "The query started a transaction and did not end it, so the transaction was rolled back. "
    "Add COMMIT at the end of the query."
)

type _Connection = psycopg.Connection[tuple[Any, ...]]


@dataclass
class _Session:
    """The state of one client. It holds a connection only while a transaction is open."""

    lock: Lock = field(default_factory=Lock)
    connection: _Connection | None = None


_sessions: defaultdict[str, _Session] = defaultdict(_Session)


def execute_query(
    connection_fields: dict[str, Any], query: str, session_id: str | None, in_transaction: bool
) -> dict[str, Any]:
    """Execute `query`, and return the last statement's result or an `error` message.

    Args:
        connection_fields: The fields of the Airflow Connection to PostgreSQL.
        query: One or more statements. Outside a transaction, they are committed together.
        session_id: Identifies the client, so that a transaction can span calls. With None, a
            transaction that the query leaves open is rolled back.
        in_transaction: Whether the client expects its transaction to be open.

    Raises:
        psycopg.OperationalError: The connection to PostgreSQL failed.
    """
    session = _sessions[session_id] if session_id else _Session()
    with session.lock:
        open_connection = _take_open_connection(session)
        connection = open_connection or _connect_to_postgres(connection_fields)
        try:
            is_transaction_lost = in_transaction and open_connection is None
            if is_transaction_lost:
                _start_aborted_transaction(connection)
            result = _execute_statements(connection, query, is_transaction_lost)
            is_transaction_open = connection.info.transaction_status != TransactionStatus.IDLE
            # After an error, PostgreSQL skips the COMMIT of a self-contained `BEGIN; ...; COMMIT`.
            is_self_contained = not in_transaction and _TRANSACTION_END_PATTERN.search(query)
            if is_transaction_open and session_id and not ("error" in result and is_self_contained):
                session.connection = connection
            elif is_transaction_open and "error" not in result:
                result = {"error": _UNFINISHED_TRANSACTION_MESSAGE}
        finally:
            if session.connection is None:
                connection.close()
        return result | {"in_transaction": session.connection is not None}


def _connect_to_postgres(connection_fields: dict[str, Any]) -> _Connection:
    """Open a connection in autocommit mode, so that only BEGIN starts a transaction."""
    return psycopg.connect(
        host=connection_fields["host"],
        port=connection_fields["port"],
        dbname=connection_fields["schema"],
        user=connection_fields["login"],
        password=connection_fields["password"],
        autocommit=True,
        prepare_threshold=None,
        options=(
            f"-c statement_timeout={STATEMENT_TIMEOUT_SECONDS}s "
            f"-c idle_in_transaction_session_timeout={IDLE_TRANSACTION_TIMEOUT_MINUTES}min"
        ),
    )


def _take_open_connection(session: _Session) -> _Connection | None:
    """Remove the connection from `session`, and return it unless PostgreSQL has closed it."""
    connection, session.connection = session.connection, None
    if connection is None:
        return None
    try:
        connection.execute("")
    except psycopg.Error:
        connection.close()
        return None
    return connection


def _start_aborted_transaction(connection: _Connection) -> None:
    """Make PostgreSQL reject every statement until the client ends its lost transaction.

    Otherwise the remaining statements of that transaction would each be committed.
    """
    with suppress(psycopg.errors.DivisionByZero):
        connection.execute("BEGIN; SELECT 1 / 0")


def _execute_statements(
    connection: _Connection, query: str, is_transaction_lost: bool
) -> dict[str, Any]:
    """Execute `query` on `connection`, and return its last result as JSON values."""
    notice_codes: list[str | None] = []

    def record_notice(notice: Diagnostic) -> None:
        notice_codes.append(notice.sqlstate)

    connection.add_notice_handler(record_notice)
    try:
        cursor = psycopg.ClientCursor(connection).execute(query)
        while cursor.nextset():
            pass
        rows = cursor.fetchmany(MAX_ROWS) if cursor.description else []
    except psycopg.Error as error:
        if connection.broken:
            raise
        if is_transaction_lost and isinstance(error, InFailedSqlTransaction):
            return {"error": _LOST_TRANSACTION_MESSAGE}
        return {"error": f"PostgreSQL error: {error}"}
    finally:
        connection.remove_notice_handler(record_notice)
    return {
        "columns": [column.name for column in cursor.description or ()],
        "rows": [[_convert_to_json(value) for value in row] for row in rows],
        "count": cursor.rowcount,
        "status": cursor.statusmessage or "",
        "had_no_transaction": NoActiveSqlTransaction.sqlstate in notice_codes,
    }


def _convert_to_json(value: Any) -> Any:
    """Return `value` if JSON can represent it exactly, otherwise its string form."""
    if isinstance(value, list):
        return [_convert_to_json(item) for item in value]
    if isinstance(value, Decimal) and value.as_tuple().exponent == 0:
        return int(value)
    if isinstance(value, int | str | dict | None) or (isinstance(value, float) and isfinite(value)):
        return value
    return str(value)
