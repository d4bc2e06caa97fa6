"""The command that executes SQL on the course's PostgreSQL."""

import atexit
from contextlib import suppress

from IPython.display import display

from daglab.airflow_client.sql import Rows, SqlSession, execute_query
from daglab.errors import DaglabError
from daglab.formatting import format_count, truncate_text
from daglab.notebook.commands import session
from daglab.notebook.commands.output import display_user_errors
from daglab.notebook.rendering.blocks import Block, Code, Table, Text, View

MAX_DISPLAYED_ROWS = 25
_MAX_VALUE_CHARACTERS = 200

_sql_session = SqlSession()


@display_user_errors
def sql(query: str, *values: object) -> Rows:
    """Execute `query` on the course's PostgreSQL, then display and return its rows.

    Pass one value for each `%s`, either separately or in one tuple or list. For `%(name)s`
    placeholders, pass one dict. Each call is committed, unless BEGIN has started a transaction:
    that stays open across calls until COMMIT or ROLLBACK.
    """
    rows = execute_query(session.get_client(), query, values, _sql_session)
    view = _build_rows_view(rows)
    if _sql_session.in_transaction:
        view.blocks.append(Text("A transaction is open. End it with COMMIT or ROLLBACK."))
    elif rows.had_no_transaction and rows.status == "ROLLBACK":
        explanation = (
            "Earlier calls of `daglab.sql` are already committed, and were not rolled back. "
            'Call `daglab.sql("BEGIN")` before the statements that you may need to roll back.'
        )
        view = View("No transaction was open", [Text(explanation)], "warn")
    display(view)
    return rows


def _build_rows_view(rows: Rows) -> View:
    """Return a table of the first `rows`, or the command tag if the statement has no result."""
    if not rows.columns:
        return View(rows.status)
    table_rows = [list(map(_build_value_block, row)) for row in rows[:MAX_DISPLAYED_ROWS]]
    if rows.total > len(table_rows):
        title = f"The first {len(table_rows)} of {rows.total:,} rows"
    else:
        title = format_count(len(table_rows), "row")
    return View(title, [Table(rows.columns, table_rows)])


def _build_value_block(value: object) -> Block:
    return Code("NULL" if value is None else truncate_text(str(value), _MAX_VALUE_CHARACTERS))


@atexit.register
def _roll_back_open_transaction() -> None:
    """Release the locks of an open transaction when the kernel shuts down."""
    if _sql_session.in_transaction:
        with suppress(DaglabError):
            execute_query(session.get_client(), "ROLLBACK", session=_sql_session)
