"""Checks for lesson 07: consumers that list the bucket, Variables, pools and idempotent tasks."""

import json
from collections.abc import Iterable, Sequence

from course.shared.asset_assertions import assert_event_follows_write
from course.shared.transactions import (
    WRITER_POOL,
    assert_each_id_once,
    assert_prefix_empty,
    assert_stored_once,
    generate_transaction_id,
    read_parquet_rows,
)
from daglab.checking import Json, Lab, Lesson, generators

lesson = Lesson(7, "A transaction lakehouse")

REVIEW_MINIMUM = 500
BACKLOG_SIZE = 100  # with the boundary cases, more than a typical page or batch size
DEFAULT_ALERT_LIMIT = 500


def generate_transactions(lab: Lab, amounts: Sequence[float]) -> list[Json]:
    """Return one transaction with a random id for each of `amounts`. The ids are ascending."""
    transaction_ids = sorted(generate_transaction_id(lab) for _ in amounts)
    return [
        {"transaction_id": transaction_id, "amount": amount}
        for transaction_id, amount in zip(transaction_ids, amounts, strict=True)
    ]


def write_transactions(lab: Lab, prefix: str, rows: Iterable[Json]) -> dict[str, Json]:
    """Write each of `rows` as one object under `prefix`. Return the rows by object key."""
    rows_by_key = {f"{prefix}{row['transaction_id']}.json": row for row in rows}
    for key, row in rows_by_key.items():
        lab.bucket.write_json(key, row)
    return rows_by_key


def read_json_rows(lab: Lab, prefix: str) -> list[Json]:
    """Return the decoded content of every object under `prefix`."""
    return [lab.stored_json(key) for key in lab.bucket.keys(prefix)]


@lesson.exercise(
    1,
    "Find the work that waits",
    feeds={"card_transactions": "s3://shop/07/ex1/inbox/"},
)
def check_inbox_consumer(lab: Lab) -> None:
    """Check these requirements.

    - An event for `card_transactions` triggers the consumer.
    - After a DAG run, every transaction of the inbox is in `review/` (an amount of 500 or more) or
      in `accepted/`. That includes the transactions that had no event of their own.
    - The inbox is then empty.
    """
    # The first transaction of both DAG runs is accepted, so index-based object keys collide.
    backlog = [1, *generators.generate_amounts(lab.rng, threshold=REVIEW_MINIMUM)]
    backlog += [REVIEW_MINIMUM - 0.01, *lab.amounts(BACKLOG_SIZE)]
    all_rows: list[Json] = []
    lab.plant("07/ex1/")
    for amounts, case_description in (
        (backlog, "after the DAG run"),
        ([1, 900], "after a second DAG run"),
    ):
        lab.asks(
            "After a DAG run, every transaction that was in `inbox/` is in `review/` if its "
            "amount is 500 or more, and otherwise in `accepted/`. This includes transactions "
            "that arrived while the consumer was paused."
        )
        rows_by_key = write_transactions(lab, "07/ex1/inbox/", generate_transactions(lab, amounts))
        lab.given("the amounts of the transactions in 07/ex1/inbox/", amounts)
        all_rows += rows_by_key.values()
        cascade = lab.emit("card_transactions", value=list(rows_by_key)[-1:])
        lab.runs(cascade, "screen_transactions", 1, "after an asset event for `card_transactions`")
        expected_by_prefix = {
            "07/ex1/accepted/": [row for row in all_rows if row["amount"] < REVIEW_MINIMUM],
            "07/ex1/review/": [row for row in all_rows if row["amount"] >= REVIEW_MINIMUM],
        }
        for prefix, expected_rows in expected_by_prefix.items():
            assert_stored_once(
                f"`{prefix}`", read_json_rows(lab, prefix), expected_rows, case_description
            )
        lab.asks("After a DAG run of `screen_transactions`, the inbox is empty.")
        assert_prefix_empty(lab, "07/ex1/inbox/", case_description)


@lesson.exercise(2, "A limit that can change")
def check_alert_limit(lab: Lab) -> None:
    """Check these requirements.

    - `count_large` returns how many transactions have an `amount` above the limit.
    - The limit is in the Variable `transaction_alert_amount`, and may change between DAG runs.
    - The limit may have decimals.
    - If the Variable does not exist, the limit is 500.
    """
    dag_id, variable_key = "alert_on_transactions", "transaction_alert_amount"

    def assert_count(amounts: list[float], limit: float) -> None:
        lab.plant("07/ex2/", {"transactions.json": generate_transactions(lab, amounts)})
        lab.given("the amounts in transactions.json", amounts)
        expected_count = sum(amount > limit for amount in amounts)
        inclusive_count = sum(amount >= limit for amount in amounts)
        mistake = (inclusive_count, f"The result is the number of amounts of {limit} or more.")
        lab.returned(lab.run(dag_id), dag_id, "count_large", expected_count, mistakes=[mistake])

    def generate_amounts_around(limit: float) -> list[float]:
        boundary_amounts = [round(limit + offset, 2) for offset in (-0.01, 0, 0.01)]
        return lab.shuffled([*generators.generate_amounts(lab.rng), *boundary_amounts, 1000, 1000])

    for limit, requirement in (
        (lab.rng.randint(100, 400), "`count_large` returns how many amounts are above the limit."),
        (
            0,
            "`count_large` uses the current value of the Variable `transaction_alert_amount` as "
            "the limit. The value may change between DAG runs.",
        ),
        (
            -lab.rng.randint(1, 99) - 0.25,
            "`count_large` reads the Variable `transaction_alert_amount` without dropping "
            "decimal places.",
        ),
    ):
        lab.asks(requirement)
        lab.variable(variable_key, limit)
        assert_count(generate_amounts_around(limit), limit)

    lab.asks(
        "If the Variable `transaction_alert_amount` does not exist, `count_large` uses a limit "
        "of 500."
    )
    lab.delete_variable(variable_key)
    assert_count(generate_amounts_around(DEFAULT_ALERT_LIMIT), DEFAULT_ALERT_LIMIT)

    lab.asks(
        "`count_large` returns how many amounts are above the limit, which is 0 for an empty "
        "list of transactions."
    )
    assert_count([], DEFAULT_ALERT_LIMIT)


@lesson.exercise(3, "A key that is the same on every try")
def check_idempotent_key(lab: Lab) -> None:
    """Check these requirements.

    - Each transaction is exactly one object in `07/ex3/stored/`.
    - Each terminal numbers its own transactions, so two terminals can use the same number.
    - A transaction can be sent again, in any order and among new ones.
    """
    dag_id = "store_terminal_transactions"

    def assert_stored_objects(sent_rows: list[Json], expected_rows: list[Json], day: str) -> None:
        lab.write("07/ex3/from_terminals.json", sent_rows)
        lab.run(dag_id, logical_date=f"{day}T00:00:00Z")
        stored_rows = read_json_rows(lab, "07/ex3/stored/")
        assert_each_id_once(
            "`07/ex3/stored/`",
            [json.dumps(row, sort_keys=True) for row in stored_rows],
            [json.dumps(row, sort_keys=True) for row in expected_rows],
            f"after the DAG run for {day}",
        )

    amount, base_number = lab.amounts(2)
    # Only the pair of terminal and number is unique. The last two pairs are equal if they are
    # joined without a separator.
    rows = [
        {"terminal": terminal, "number": row_number, "amount": amount}
        for terminal, row_number in (
            ("door", base_number),
            ("deli", base_number),
            ("door", 0),
            ("door", base_number + 1000),
            ("kiosk1", int(f"1{base_number}")),
            ("kiosk11", base_number),
        )
    ]
    lab.asks(
        "Each transaction is exactly one object in `07/ex3/stored/`. Each terminal numbers its "
        "own transactions, so two terminals can use the same `number`."
    )
    lab.plant("07/ex3/")
    assert_stored_objects(rows, rows, "2025-12-31")

    lab.asks(
        "Each transaction is exactly one object in `07/ex3/stored/`, even if the transactions "
        "are sent again or in a different order."
    )
    # All task processes in a check have the same hash seed, so no DAG run shows this mistake.
    lab.require(
        not lab.callers("hash"),
        "The answer calls `hash`. The hash of a string changes when Python restarts, so the same "
        "transaction would get a different object key. Build the object key from the fields of "
        "the transaction.",
    )
    new_rows = [{**row, "number": base_number + 1} for row in rows[:2]]
    lab.given("the transactions of the first DAG run", rows)
    sent_rows = [new_rows[0], rows[3], rows[2], new_rows[1], rows[0], rows[3], new_rows[0]]
    assert_stored_objects(sent_rows, rows + new_rows, "2026-01-01")


@lesson.exercise(
    4,
    "Catch up in one run",
    feeds={"old_transactions": "s3://shop/07/ex4/json/"},
)
def check_archive_backlog(lab: Lab) -> None:
    """Check these requirements.

    - `archive_transactions` is scheduled on `OLD`.
    - Its task `archive` is in the pool `parquet_writer`.
    - The Variable `transactions_per_archive` gives the size of a group.
    - Every full group is written as a Parquet file of its own.
    - The inputs of those groups are removed, and the others are left.
    - The DAG run emits one event for `ARCHIVE` if it wrote anything, and none if not.
    """
    dag_id = "archive_transactions"
    schedule_requirement = f"`{dag_id}` is scheduled on `OLD`."
    event_requirement = (
        "A DAG run of `archive_transactions` emits one asset event for `ARCHIVE` if it wrote a "
        "Parquet file, and no asset event otherwise."
    )
    lab.asks(f"`{dag_id}` has a task `archive` in the pool `{WRITER_POOL}`.")
    lab.expect("the pool of `archive`", lab.task(dag_id, "archive").pool, WRITER_POOL)
    lab.asks(schedule_requirement)
    lab.started_only_by(lab.dag(dag_id), "old_transactions")
    lab.asks(event_requirement)
    assert_event_follows_write(lab, lab.dag(dag_id), "transaction_archive")

    lab.plant("07/ex4/")
    all_rows: list[Json] = []
    expected_file_sizes: list[int] = []
    base_size = lab.rng.randint(3, 5)
    for group_size, new_count in (
        (base_size, 3 * base_size + 2),  # three groups and a remainder of 2
        (base_size + 1, base_size - 1),  # exactly one group
        (base_size, 0),  # no input
        (base_size, base_size - 1),  # one object less than a group
        (1, 0),  # groups of one
    ):
        lab.asks(
            "The task `archive` writes every full group of transactions to a separate Parquet "
            "file. The Variable `transactions_per_archive` gives the size of a group."
        )
        amounts = lab.rng.choices((-5, 0, 12.5, 24), k=new_count)
        new_rows = generate_transactions(lab, amounts)
        write_transactions(lab, "07/ex4/json/", new_rows)
        all_rows += new_rows
        pending_count = len(all_rows) - sum(expected_file_sizes)
        lab.given("the number of rows in each earlier Parquet file", expected_file_sizes)
        lab.given("the number of objects in 07/ex4/json/", pending_count)
        lab.variable("transactions_per_archive", group_size)
        group_count = pending_count // group_size
        expected_file_sizes += [group_size] * group_count
        case_description = f"for an input count of {pending_count} and a group size of {group_size}"

        cascade = lab.post_external_event("old_transactions", {})
        lab.runs(cascade, dag_id, 1, "after an asset event for `old_transactions`")
        file_sizes = [len(lab.stored_rows(key)) for key in lab.bucket.keys("07/ex4/parquet/")]
        description = f"the number of rows in each Parquet file, {case_description},"
        lab.expect(description, sorted(file_sizes), sorted(expected_file_sizes))

        lab.asks(
            "The task `archive` removes the JSON objects that it wrote to Parquet, and keeps all "
            "other objects in `07/ex4/json/`."
        )
        stored_rows = read_parquet_rows(lab, "07/ex4/parquet/")
        stored_rows += read_json_rows(lab, "07/ex4/json/")
        assert_stored_once("`07/ex4/`", stored_rows, all_rows, case_description)
        lab.asks(event_requirement)
        lab.events(cascade, "transaction_archive", 1 if group_count else 0, case_description)


@lesson.exercise(5, "Fail without losing anything")
def check_failure_without_loss(lab: Lab) -> None:
    """Check these requirements.

    - An object that is not JSON fails the DAG run.
    - An object with a value that Parquet cannot store fails the DAG run.
    - After the repair and another DAG run, each transaction is in Parquet once.
    - `07/ex5/json/` is then empty.
    """
    dag_id = "close_transaction_day"
    all_rows: list[Json] = []

    def fail_run_and_repair_object(damaged_index: int, is_valid_json: bool) -> None:
        """Add three objects, damage the one at `damaged_index` in key order, run, and repair it."""
        rows = generate_transactions(lab, [amount, amount, 0])
        all_rows.extend(rows)
        rows_by_key = write_transactions(lab, "07/ex5/json/", rows)
        key = sorted(rows_by_key)[damaged_index]
        if is_valid_json:
            fault = "contains a value that Parquet cannot store"
            lab.write(key, {**rows_by_key[key], "amount": 10**30})
        else:
            fault = "is not JSON"
            lab.write(key, json.dumps(rows_by_key[key])[:30])
        lab.asks(f"An object that {fault} still fails the DAG run of `{dag_id}`.")
        with lab.probe():
            cascade = lab.run(dag_id, may_fail=True)
        lab.expect("the state of the DAG run", cascade.runs[0].state, "failed")
        lab.asks(
            f"A failed DAG run of `{dag_id}` loses no transaction, so the damaged object can be "
            "repaired."
        )
        transaction_id = rows_by_key[key]["transaction_id"]
        lab.require(
            any(transaction_id in stored_key for stored_key in lab.bucket.keys("07/")),
            f"The failed DAG run removed the damaged object `{key}`.",
        )
        lab.write(key, rows_by_key[key])

    def assert_rerun_stores_all_rows(case_description: str) -> None:
        lab.asks(
            f"After the damaged object is repaired and `{dag_id}` runs again, each transaction is "
            "stored exactly once in `07/ex5/parquet/`."
        )
        pending_count = len(lab.bucket.keys("07/ex5/json/"))
        lab.given("the number of objects in 07/ex5/json/ after the repair", pending_count)
        lab.run(dag_id)
        parquet_rows = read_parquet_rows(lab, "07/ex5/parquet/")
        assert_stored_once("`07/ex5/parquet/`", parquet_rows, all_rows, case_description)
        lab.asks(
            f"After the damaged object is repaired and `{dag_id}` runs again, `07/ex5/json/` is "
            "empty."
        )
        assert_prefix_empty(lab, "07/ex5/json/", case_description)

    amount = lab.rng.randint(1, 999)
    lab.plant("07/ex5/")
    fail_run_and_repair_object(damaged_index=1, is_valid_json=False)
    assert_rerun_stores_all_rows("after a failed DAG run, a repair and another DAG run")
    fail_run_and_repair_object(damaged_index=0, is_valid_json=False)
    fail_run_and_repair_object(damaged_index=-1, is_valid_json=True)
    assert_rerun_stores_all_rows(
        "after a second day with two failed DAG runs, repairs and another DAG run"
    )
