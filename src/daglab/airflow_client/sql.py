"""Queries on the course's PostgreSQL, which Airflow's API server executes."""

import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from daglab.airflow_client.client import Client
from daglab.airflow_client.sql_parameters import bind_parameters
from daglab.errors import DaglabError

# The caret under the error position lines up only in a monospace font.
_CARET_LINE_PATTERN = re.compile(r"\n *\^$", re.MULTILINE)


class SqlError(DaglabError):
    """PostgreSQL rejected the query."""


class Rows(list[tuple[Any, ...]]):
    """The rows of a query. Dates and numbers with decimal places are strings."""

    columns: list[str]
    total: int  # includes the rows past the server's row limit
    status: str  # PostgreSQL's command tag, such as "INSERT 0 3"
    had_no_transaction: bool  # a statement needed an open transaction, and there was none

    def _ipython_display_(self) -> None:
        """Display nothing, because `daglab.sql` has already displayed the rows."""


@dataclass
class SqlSession:
    """Lets a transaction that starts with BEGIN span several calls of `execute_query`."""

    id: str = field(default_factory=lambda: secrets.token_hex(16))
    in_transaction: bool = False


def execute_query(
    client: Client, query: str, values: Sequence[object] = (), session: SqlSession | None = None
) -> Rows:
    """Execute `query` with the parameters `values`, and return the last statement's rows.

    The query is committed unless `session` has an open transaction. See `bind_parameters` for
    the forms that `values` can have.

    Raises:
        SqlError: PostgreSQL rejected the query.
    """
    if not isinstance(query, str) or not query.strip():
        raise DaglabError(f'`query` must be a string such as "SELECT 1", but got {query!r}.')
    statement = bind_parameters(query, values)
    if session is None:
        result = client.execute_sql(statement, None, in_transaction=False)
    else:
        result = client.execute_sql(statement, session.id, session.in_transaction)
        session.in_transaction = result["in_transaction"]
    if "error" in result:
        message = _CARET_LINE_PATTERN.sub("", result["error"])
        if result["in_transaction"]:
            message += '\nThe transaction has failed. To end it, call `daglab.sql("ROLLBACK")`.'
        raise SqlError(message)
    rows = Rows(map(tuple, result["rows"]))
    rows.columns = result["columns"]
    rows.total = result["count"]
    rows.status = result["status"]
    rows.had_no_transaction = result["had_no_transaction"]
    return rows
