"""Assertions for checks that verify that no transaction in the bucket is lost or duplicated.

A `location` parameter names the storage in a failure message, such as "`07/ex1/review/`". A
`situation` parameter is a phrase for that message, such as "after the DAG run".
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from numbers import Number
from typing import Any
from uuid import UUID

from daglab.checking import Dag, Json, Lab, NotYet, same
from daglab.formatting import format_value

WRITER_POOL = "parquet_writer"


def generate_transaction_id(lab: Lab) -> str:
    """Return a random UUID from `lab.rng`, as a string."""
    return str(UUID(int=lab.rng.getrandbits(128), version=4))


def _normalize_cell(cell: object) -> object:
    """Return None or a number unchanged, and any other `cell` as a string.

    Comparing an array or `pandas.NA` with `==` does not give a bool.
    """
    return cell if cell is None or isinstance(cell, Number) else str(cell)


def read_parquet_rows(lab: Lab, prefix: str) -> list[Json]:
    """Return the rows of every object under `prefix`. Fail if an object is not a Parquet file."""
    rows = (row for key in lab.bucket.keys(prefix) for row in lab.stored_rows(key))
    return [{column: _normalize_cell(cell) for column, cell in row.items()} for row in rows]


def assert_stored_once(
    location: str, actual_rows: Sequence[Any], expected_rows: Sequence[Json], situation: str
) -> None:
    """Assert that `actual_rows` has each of `expected_rows` exactly once, and no other row.

    Rows are matched by `transaction_id`. An actual row may have additional fields.
    """
    expected_by_id = {row["transaction_id"]: row for row in expected_rows}
    for row in actual_rows:
        if not isinstance(row, dict) or str(row.get("transaction_id")) not in expected_by_id:
            message = f"{location} contains an unexpected row {situation}."
            raise NotYet(message, seen=format_value(row))
        expected_row = expected_by_id[str(row["transaction_id"])]
        if not same({field: row.get(field) for field in expected_row}, expected_row):
            message = f"A transaction in {location} differs from its input {situation}."
            raise NotYet(message, expected=format_value(expected_row), seen=format_value(row))
    actual_ids = [str(row["transaction_id"]) for row in actual_rows]
    assert_each_id_once(location, actual_ids, expected_by_id, situation)


def assert_each_id_once(
    location: str, actual_ids: Iterable[str], expected_ids: Iterable[str], situation: str
) -> None:
    """Assert that each of `expected_ids` occurs exactly once in `actual_ids`."""
    actual_counts = Counter(actual_ids)
    expected_ids = list(expected_ids)
    expected_count = len(expected_ids)
    if missing_ids := [row_id for row_id in expected_ids if actual_counts[row_id] == 0]:
        message = f"{location} is missing {len(missing_ids)} of {expected_count} rows {situation}."
        raise NotYet(message, expected=missing_ids[0], seen="no such row")
    if duplicate_ids := [row_id for row_id in expected_ids if actual_counts[row_id] > 1]:
        raise NotYet(
            f"{location} contains {len(duplicate_ids)} of {expected_count} rows more than once "
            f"{situation}.",
            expected=f"{duplicate_ids[0]} once",
            seen=f"{actual_counts[duplicate_ids[0]]} times",
        )


def assert_prefix_empty(lab: Lab, prefix: str, situation: str) -> None:
    """Assert that the bucket has no object under `prefix`."""
    lab.expect(f"the list of objects in `{prefix}` {situation}", lab.bucket.keys(prefix), [])


def assert_no_concurrent_runs(lab: Lab, dag: Dag) -> None:
    """Assert that `dag` has `max_active_runs=1`, or a task in the one-slot pool `WRITER_POOL`.

    This inspects the configuration, because concurrent DAG runs would fail only by a race.
    """
    if dag.max_active_runs != 1 and all(task.pool != WRITER_POOL for task in dag.tasks.values()):
        lab.fail(
            f"The DAG `{dag.id}` is not limited to one DAG run at a time.",
            expected=f"max_active_runs=1, or a task in the pool {WRITER_POOL}",
            seen=f"max_active_runs={dag.max_active_runs}, and no task in that pool",
        )
