"""`daglab.sql`, on the live stack."""

from datetime import date
from decimal import Decimal

import pytest

import daglab
from daglab.airflow_client.sql import SqlError, execute_query
from daglab.notebook.commands.magic import save_dag_cell
from support.dag_sources import save_dag


@pytest.fixture(autouse=True)
def customers_table(read_output):
    daglab.sql(
        "DROP TABLE IF EXISTS t_customers; CREATE TABLE t_customers (name text);"
        "INSERT INTO t_customers VALUES ('Ada')"
    )
    yield
    daglab.sql("ROLLBACK")


def list_committed_names(client):
    """Read the table outside the notebook's transaction."""
    return [name for (name,) in execute_query(client, "SELECT name FROM t_customers ORDER BY 1")]


@pytest.mark.parametrize(
    ("placeholder", "arguments"),
    [
        ("%s", ["O'Neil \\ 5%"]),
        ("%s", [("O'Neil \\ 5%",)]),
        ("%s", [["O'Neil \\ 5%"]]),
        ("%(name)s", [{"name": "O'Neil \\ 5%"}]),
    ],
)
def test_parameter_styles(placeholder, arguments, client):
    daglab.sql(f"INSERT INTO t_customers VALUES ({placeholder})", *arguments)
    assert list_committed_names(client) == ["Ada", "O'Neil \\ 5%"]


def test_parameter_types():
    rows = daglab.sql(
        "SELECT %s + 1, %s * 2, length(%s), %s::jsonb ->> 'a', 2 = ANY(%s), 1 -%s, %s IS NULL",
        (date(2025, 2, 28), Decimal("1.25"), b"\x00\xff", {"a": "b"}, [1, 2], -1, None),
    )
    assert rows == [("2025-03-01", "2.50", 2, "b", True, 2, True)]


@pytest.mark.parametrize(("ending", "expected_names"), [("ROLLBACK", ["Ada"]), ("COMMIT", [])])
def test_transaction_across_calls(ending, expected_names, client, read_output):
    daglab.sql("BEGIN")
    daglab.sql("DELETE FROM t_customers")
    assert "A transaction is open" in read_output()
    assert daglab.sql("SELECT count(*) FROM t_customers") == [(0,)]
    assert list_committed_names(client) == ["Ada"]
    assert daglab.sql(ending).status == ending
    assert list_committed_names(client) == expected_names


def test_failed_transaction_rejects_statements(client, read_output):
    daglab.sql("BEGIN")
    daglab.sql("SELECT 1 / 0")
    assert 'daglab.sql("ROLLBACK")' in read_output()
    assert daglab.sql("DELETE FROM t_customers") is None
    assert daglab.sql("COMMIT").status == "ROLLBACK"
    assert list_committed_names(client) == ["Ada"]


def test_failed_transaction_in_one_call_is_closed():
    assert daglab.sql("BEGIN; DELETE FROM t_customers; SELECT 1 / 0; COMMIT;") is None
    assert daglab.sql("SELECT name FROM t_customers") == [("Ada",)]


def test_lost_transaction_rejects_statements(client, read_output):
    daglab.sql("BEGIN")
    [(backend_pid,)] = daglab.sql("SELECT pg_backend_pid()")
    execute_query(client, "SELECT pg_terminate_backend(%s, 10000)", [backend_pid])
    for _ in range(2):
        assert daglab.sql("DELETE FROM t_customers") is None
    assert "The open transaction was rolled back" in read_output()
    daglab.sql("ROLLBACK")
    assert daglab.sql("SELECT name FROM t_customers") == [("Ada",)]


def test_rollback_without_transaction(read_output):
    read_output()
    daglab.sql("ROLLBACK")
    assert read_output().startswith("No transaction was open")


def test_unfinished_transaction_without_session(client):
    with pytest.raises(SqlError, match="rolled back"):
        execute_query(client, "BEGIN; DELETE FROM t_customers")
    assert list_committed_names(client) == ["Ada"]


def test_query_error(read_output):
    daglab.sql("SELECT * FROM nowhere")
    assert 'relation "nowhere" does not exist' in read_output()


def test_row_limit(read_output):
    daglab.sql("SELECT generate_series(1, 100000) AS n")
    assert "The first 25 of 100,000 rows\nn\n1\n" in read_output()


def test_task_shares_database(read_output):
    daglab.sql("DROP TABLE IF EXISTS t_sales; CREATE TABLE t_sales (day date, sum numeric(5, 2))")
    save_dag_cell("t_sql/load.sql", "INSERT INTO t_sales VALUES ('{{ ds }}', 1.5)")
    body = """
        from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
        SQLExecuteQueryOperator(task_id="load", conn_id="postgres_default", sql="t_sql/load.sql")
    """
    save_dag("t_load", body)
    assert daglab.run("t_load", logical_date="2025-03-01").ok, read_output()
    assert daglab.sql("SELECT *, %s FROM t_sales", "a'; --") == [("2025-03-01", "1.50", "a'; --")]
    daglab.remove("t_load.py")
