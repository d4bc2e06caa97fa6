import json
from collections import Counter
from typing import Any

from course.shared.asset_assertions import (
    assert_no_time_schedule,
    find_dependent_functions,
    list_answer_functions,
)
from course.shared.transactions import (
    WRITER_POOL,
    assert_each_id_once,
    assert_no_concurrent_runs,
    assert_prefix_empty,
    assert_stored_once,
    generate_transaction_id,
    read_parquet_rows,
)
from daglab.checking import Cascade, Json, Lab, Lesson
from daglab.formatting import format_value

lesson = Lesson(14, "Capstone")

INBOX_PREFIX = "14/ex1/inbox/"
VALID_PREFIX = "14/ex1/valid/"
REJECTED_PREFIX = "14/ex1/rejected/"
PENDING_PREFIX = "14/ex2/pending/"
PARQUET_PREFIX = "14/ex2/parquet/"
REPORT_KEY = "14/ex2/report.json"
FAULT_KEY = "14/fault.json"  # files/ledger_store.py reads it

FIELDS = ("transaction_id", "day", "merchant", "cents")
DAYS = ("2024-02-29", "2026-03-03")
MERCHANTS = ("Tea", "Cups & Pots", " Café ")
INVALID_DAYS = (
    *("2026-02-29", "2026-04-31", "20260302", "2026-3-2", "2026-W10-1"),
    *("2026-03-02\n", "2026-03-02T00:00", 20260302, None),
)
REPORT_REQUIREMENT = "`report_ledger` stores each merchant's total `cents` in the whole ledger."


def generate_transactions(lab: Lab, count: int) -> list[Json]:
    """Return `count` valid transactions on both `DAYS`, one of them with 1 cent.

    The last differs from the first only by its id.
    """
    amounts = [*lab.amounts(count - 2, 2, 9_000), 1]
    rows = [
        {"day": DAYS[index % 2], "merchant": MERCHANTS[index % 3], "cents": cents}
        for index, cents in enumerate(amounts)
    ]
    return [{"transaction_id": generate_transaction_id(lab), **row} for row in (*rows, rows[0])]


def generate_invalid_lines(lab: Lab) -> list[str]:
    """Return one line for each way in which a line can be invalid."""
    invalid_cents = (0, -lab.rng.randint(1, 99), 12.5, "120", True, None)
    changes: list[Json] = [{"cents": cents} for cents in invalid_cents]
    changes += [{"day": day} for day in INVALID_DAYS]
    for field in ("merchant", "transaction_id"):
        changes += [{field: value} for value in ("", 7, None)]
    truncated_row, nested_row, *rows = generate_transactions(lab, 2 + len(changes) + len(FIELDS))
    values: list[Any] = [[nested_row], lab.rng.randint(1, 99), None, " ".join(FIELDS), {}]
    values += [rows.pop() | change for change in changes]
    for missing_field in FIELDS:
        values.append({name: value for name, value in rows.pop().items() if name != missing_field})
    return [json.dumps(truncated_row)[:-9], *map(json.dumps, values)]


def assert_asset_schedule(lab: Lab, dag_id: str, asset: str) -> None:
    """Assert that `asset` is the whole schedule of `dag_id`."""
    lab.asks(f"`{dag_id}` is scheduled on `{asset}`.")
    lab.started_only_by(lab.dag(dag_id), asset)
    assert_no_time_schedule(lab, dag_id)


def assert_runs_are_serialized(lab: Lab, dag_id: str) -> None:
    """Assert that `dag_id` has `max_active_runs=1`, or changes objects only in `WRITER_POOL`."""
    lab.asks(f"Two DAG runs of `{dag_id}` never work concurrently.")
    dag = lab.dag(dag_id)
    assert_no_concurrent_runs(lab, dag)
    if dag.max_active_runs == 1:
        return
    write_functions = ("write", "write_json", "write_parquet", "put_object")
    writer_names = find_dependent_functions(list_answer_functions(lab), write_functions)
    for task in dag.tasks.values():
        lab.require(
            task.pool == WRITER_POOL or task.id not in writer_names - set(write_functions),
            f"The task `{task.id}` writes objects, but it is not in the pool `{WRITER_POOL}`.",
            seen=f"max_active_runs={dag.max_active_runs}, pool={task.pool}",
        )


def emit_two_events(lab: Lab, asset: str, dag_id: str, idle_requirement: str) -> Cascade:
    """Emit two concurrent events for `asset`, and wait for the DAG runs of `dag_id`.

    One of these DAG runs finds no input. If only that one fails, `idle_requirement` is quoted.
    """
    cascade = lab.cascade()
    for _ in range(2):
        cascade.trigger(lab.get_producer_dag_id(asset))
    lab.follow(cascade, may_fail=True)
    runs = cascade.get_runs(dag_id)
    if not runs:  # with batched events, one DAG run is also correct
        lab.runs(cascade, dag_id, 2, f"after two asset events for `{asset}`")
    if not cascade.ok:
        failed_runs = [run for run in cascade.runs if "failed" in run.states.values()]
        if failed_runs and failed_runs[0].dag_id == "report_ledger":
            lab.asks(REPORT_REQUIREMENT)
        elif any(run.events and run not in failed_runs for run in runs):
            lab.asks(idle_requirement)
        lab.follow(cascade)
    return cascade


def read_list_items(lab: Lab, prefix: str) -> list[Any]:
    """Return the items of every object under `prefix`. Fail if one is not a JSON list."""
    items = []
    for key in lab.bucket.keys(prefix):
        value = lab.stored_json(key)
        message = f"The object `{key}` is not a JSON list."
        lab.require(isinstance(value, list), message, seen=format_value(value))
        items += value
    return items


class Inbox:
    """The deliveries for `split_ledger`, and the lines that its output must contain."""

    HANDLE_REQUIREMENT = (
        "Every DAG run of `split_ledger` handles every delivery, and does not fail on invalid "
        "lines."
    )
    EVENT_REQUIREMENT = (
        "A DAG run of `split_ledger` emits one asset event for `ledger_valid` if it found valid "
        "lines, and one for `ledger_rejected` if it found invalid lines. It emits no other asset "
        "event."
    )

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.valid_rows: list[Json] = []
        self.invalid_lines: list[str] = []

    def build_delivery(self, rows: list[Json], invalid_lines: list[str], ending: str = "\n") -> str:
        """Record `rows` and `invalid_lines` as expected output, and return them as a delivery.

        The returned text has the lines in random order, followed by `ending`.
        """
        self.valid_rows += rows
        self.invalid_lines += invalid_lines
        valid_lines = [json.dumps(row, ensure_ascii=False) for row in rows]
        return "\n".join(self.lab.shuffled(valid_lines + invalid_lines)) + ending

    def store_deliveries(self, deliveries: dict[str, str]) -> None:
        """Store `deliveries`, which are texts by file name, in the inbox."""
        self.lab.asks(self.HANDLE_REQUIREMENT)
        self.lab.plant(INBOX_PREFIX, deliveries)

    def assert_lines_split(
        self,
        cascade: Cascade,
        case_description: str,
        valid_event_count: int,
        rejected_event_count: int,
    ) -> None:
        """Assert rules 1 to 5 for `cascade`, which has handled all deliveries."""
        lab = self.lab
        lab.asks("Every DAG run of `split_ledger` handles and removes every delivery in the inbox.")
        assert_prefix_empty(lab, INBOX_PREFIX, case_description)
        rejected_lines = self._read_rejected_lines()
        valid_rows = self._read_valid_rows()

        lab.asks(f"The invalid lines are stored in `{REJECTED_PREFIX}`.")
        assert_each_id_once(
            f"`{REJECTED_PREFIX}`", set(rejected_lines), self.invalid_lines, case_description
        )
        lab.asks(f"The valid transactions are stored, unchanged, in `{VALID_PREFIX}`.")
        distinct_rows = list({json.dumps(row): row for row in valid_rows}.values())
        assert_stored_once(f"`{VALID_PREFIX}`", distinct_rows, self.valid_rows, case_description)
        for row in valid_rows:
            message = (
                f"A transaction in `{VALID_PREFIX}` has a field that is not in the delivered line."
            )
            lab.require(row in self.valid_rows, message, seen=format_value(row))
        lab.asks("`split_ledger` stores each line only once, even if a delivery is sent again.")
        assert_stored_once(f"`{VALID_PREFIX}`", valid_rows, self.valid_rows, case_description)
        assert_each_id_once(
            f"`{REJECTED_PREFIX}`", rejected_lines, self.invalid_lines, case_description
        )

        lab.asks(self.EVENT_REQUIREMENT)
        lab.events(cascade, "ledger_valid", valid_event_count, case_description)
        lab.events(cascade, "ledger_rejected", rejected_event_count, case_description)

    def _read_valid_rows(self) -> list[Any]:
        self.lab.asks(f"The valid transactions are stored as JSON lists in `{VALID_PREFIX}`.")
        return read_list_items(self.lab, VALID_PREFIX)

    def _read_rejected_lines(self) -> list[str]:
        """Return the `line` of each rejected item. Fail if it is not one of the invalid lines."""
        lab = self.lab
        lab.asks(
            f"`{REJECTED_PREFIX}` has JSON lists of the lines that are not valid. Each item has "
            "the text as `line`, and a `reason`."
        )
        items = read_list_items(lab, REJECTED_PREFIX)
        for item in items:
            has_fields = isinstance(item, dict) and item.get("reason") and "line" in item
            message = "A rejected item has no `line` or no `reason`."
            lab.require(has_fields, message, seen=format_value(item))
            is_invalid = (
                isinstance(item["line"], str) and item["line"].strip() in self.invalid_lines
            )
            message = "The `line` of a rejected item is not the text of an invalid line."
            lab.require(is_invalid, message, seen=format_value(item))
        return [item["line"].strip() for item in items]


@lesson.exercise(
    1,
    "Ingest and split",
    feeds={"ledger_inbox": "s3://shop/14/ex1/inbox/"},
    fixtures=["l14_assets.py"],
)
def check_split_ledger(lab: Lab) -> None:
    """Check these requirements, for asset-triggered and manual DAG runs.

    - `split_ledger` is scheduled on `ledger_inbox`.
    - It handles and removes every delivery, and invalid lines do not fail it.
    - It stores the valid transactions, unchanged, as JSON lists.
    - It stores the other lines as JSON lists of items with `line` and `reason`.
    - It emits one event for each kind of line that it found, and no other.
    - A resent delivery adds no second copy, and other deliveries are not overwritten.
    - Two DAG runs never work concurrently.
    """
    dag_id = "split_ledger"
    assert_asset_schedule(lab, dag_id, "ledger_inbox")
    assert_runs_are_serialized(lab, dag_id)
    lab.plant("14/ex1/")
    inbox = Inbox(lab)
    invalid_lines = generate_invalid_lines(lab)
    rows = generate_transactions(lab, 4)
    rows[0]["note"] = "an additional field"
    # The names collide if they are truncated at the first dot, or with `rstrip(".jsonl")`.
    stem = f"shop.{lab.rng.randint(100, 999)}"
    valid_delivery = {f"{stem}.jsonl": inbox.build_delivery(generate_transactions(lab, 3), [], "")}
    mixed_delivery = {f"{stem}l.jsonl": inbox.build_delivery(rows, invalid_lines[2:])}
    last_delivery = {f"{stem}n.jsonl": inbox.build_delivery(generate_transactions(lab, 3), [])}

    inbox.store_deliveries(valid_delivery | mixed_delivery | last_delivery)
    idle_requirement = (
        "A DAG run of `split_ledger` that finds no delivery emits no asset event, and does not "
        "fail."
    )
    cascade = emit_two_events(lab, "ledger_inbox", dag_id, idle_requirement)
    inbox.assert_lines_split(cascade, "after two concurrent asset events", 1, 1)

    new_text = inbox.build_delivery(generate_transactions(lab, 3), [])
    inbox.store_deliveries(valid_delivery | {f"{stem}o.jsonl": new_text})
    inbox.assert_lines_split(
        lab.run(dag_id), "after a valid delivery was sent again, with a new one", 1, 0
    )

    inbox.store_deliveries({f"{stem}s.jsonl": inbox.build_delivery([], invalid_lines[:2])})
    inbox.assert_lines_split(lab.run(dag_id), "after a delivery with no valid line", 0, 1)

    inbox.store_deliveries(mixed_delivery)
    inbox.assert_lines_split(lab.run(dag_id), "after a mixed delivery was sent again", 1, 1)


class Ledger:
    """The input of `compact_ledger`, and the rows that its Parquet files must contain."""

    COMPACT_REQUIREMENT = (
        "Every DAG run of `compact_ledger` stores all pending transactions in the ledger."
    )
    IDLE_REQUIREMENT = (
        "If nothing is pending, `compact_ledger` emits no asset event, and does not fail."
    )
    FILE_REQUIREMENT = (
        "A DAG run of `compact_ledger` writes at most one Parquet file, or one for each `day`, "
        "with `write_parquet`."
    )

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.expected_rows: list[Json] = []
        self.sent_objects: dict[str, list[Json]] = {}
        self._previous_files: dict[str, bytes] = {}

    def add_pending_object(self, repeated_count: int = 0, key: str = "") -> None:
        """Store new transactions, one of them twice, and `repeated_count` earlier ones.

        The object has a new key, unless `key` is given.
        """
        lab = self.lab
        new_rows = generate_transactions(lab, 5)
        repeated_rows = [new_rows[0], *lab.rng.sample(self.expected_rows, repeated_count)]
        key = key or f"{PENDING_PREFIX}{generate_transaction_id(lab)}.json"
        self.expected_rows += new_rows
        self.sent_objects[key] = lab.shuffled(new_rows + repeated_rows)
        lab.write(key, self.sent_objects[key])

    def resend_objects(self) -> None:
        """Store every earlier pending object again."""
        for key, rows in self.sent_objects.items():
            self.lab.write(key, rows)

    def run_compaction(self, **fault: Any) -> Cascade:
        """Run `compact_ledger`, and make `write_parquet` simulate `fault`, if it is given."""
        lab = self.lab
        lab.asks(self.COMPACT_REQUIREMENT)
        self._previous_files = self._read_files()
        if not fault:
            return lab.run("compact_ledger")
        lab.bucket.write_json(FAULT_KEY, fault)
        try:
            with lab.probe():
                cascade = lab.run("compact_ledger", may_fail="crash" in fault)
            was_called = not lab.bucket.keys(FAULT_KEY)
        finally:
            lab.bucket.delete(FAULT_KEY)
        lab.asks(self.FILE_REQUIREMENT)
        message = "New transactions were pending, but the DAG run did not call `write_parquet`."
        lab.require(was_called, message)
        return cascade

    def assert_rows_stored_once(self, case_description: str) -> None:
        """Assert that the ledger has each expected row exactly once, and no other row."""
        self.lab.asks(
            "Each transaction is in `14/ex2/parquet/` exactly once, with all four fields."
        )
        rows = read_parquet_rows(self.lab, PARQUET_PREFIX)
        for row in rows:
            if isinstance(day := row.get("day"), str):  # the column may hold dates or timestamps
                row["day"] = day.removesuffix("+00:00").removesuffix(" 00:00:00")
        assert_stored_once("The ledger", rows, self.expected_rows, case_description)

    def assert_ledger_compacted(self, cascade: Cascade, case_description: str) -> None:
        """Assert all rules for `cascade`, in which one DAG run found pending objects."""
        lab = self.lab
        self.assert_rows_stored_once(case_description)
        self._assert_file_count(case_description)
        lab.asks(
            "`compact_ledger` removes the pending objects whose transactions are in the ledger."
        )
        assert_prefix_empty(lab, PENDING_PREFIX, case_description)
        lab.asks(
            "`compact_ledger` emits one asset event if any transaction was pending, new or not, "
            "and otherwise none."
        )
        lab.events(cascade, "ledger_parquet", 1, case_description)
        lab.asks(REPORT_REQUIREMENT)
        lab.runs(cascade, "report_ledger", 1, "after the asset event for `ledger_parquet`")
        totals: Counter[str] = Counter()
        for row in self.expected_rows:
            totals[row["merchant"]] += row["cents"]
        lab.expect(f"the report {case_description}", lab.stored_json(REPORT_KEY), dict(totals))

    def _read_files(self) -> dict[str, bytes]:
        return {key: self.lab.stored(key) for key in self.lab.bucket.keys(PARQUET_PREFIX)}

    def _assert_file_count(self, case_description: str) -> None:
        """Assert that the last DAG run wrote at most one file, or one file for each day."""
        lab = self.lab
        lab.asks(self.FILE_REQUIREMENT)
        written_keys = [
            key for key, data in self._read_files().items() if self._previous_files.get(key) != data
        ]
        file_counts_by_day = Counter(
            day for key in written_keys for day in {str(row["day"]) for row in lab.stored_rows(key)}
        )
        lab.require(
            len(written_keys) <= len(DAYS) and set(file_counts_by_day.values()) <= {1},
            f"One DAG run wrote {len(written_keys)} Parquet files"
            f" {case_description}, and they are not "
            "one file for each day.",
            seen=format_value(written_keys),
        )


@lesson.exercise(
    2,
    "Exactly once",
    feeds={"ledger_pending": "s3://shop/14/ex2/pending/"},
    fixtures=["l14_assets.py", "ledger_store.py"],
)
def check_compact_ledger(lab: Lab) -> None:
    """Check these requirements, for asset-triggered and manual DAG runs.

    - `compact_ledger` is scheduled on `ledger_pending`, and `report_ledger` on `ledger_parquet`.
    - A DAG run stores all pending transactions in the ledger, and removes their objects.
    - It writes at most one Parquet file, or one for each day, with `write_parquet`.
    - It emits one event if anything was pending. Otherwise it emits none, and does not fail.
    - Two DAG runs never work concurrently.
    - The report has each merchant's total in the whole ledger.
    - Each transaction is in the ledger exactly once after each of the six faults in the text.
    """
    assert_asset_schedule(lab, "compact_ledger", "ledger_pending")
    assert_asset_schedule(lab, "report_ledger", "ledger_parquet")
    assert_runs_are_serialized(lab, "compact_ledger")
    lab.plant("14/ex2/")
    lab.remove(FAULT_KEY)
    ledger = Ledger(lab)

    lab.asks(ledger.COMPACT_REQUIREMENT)
    for repeated_count in (0, 2, 2):
        ledger.add_pending_object(repeated_count)
    first_keys = list(ledger.sent_objects)
    cascade = emit_two_events(lab, "ledger_pending", "compact_ledger", ledger.IDLE_REQUIREMENT)
    ledger.assert_ledger_compacted(cascade, "after two concurrent asset events")
    if len(cascade.get_runs("compact_ledger")) == 1:  # the events were batched
        lab.asks(ledger.IDLE_REQUIREMENT)
        lab.events(lab.run("compact_ledger"), "ledger_parquet", 0, "with nothing pending")

    ledger.resend_objects()
    ledger.assert_ledger_compacted(ledger.run_compaction(), "after the inputs were sent again")

    ledger.resend_objects()
    ledger.add_pending_object(repeated_count=1)
    case_description = "after the inputs were sent again, with new input"
    ledger.assert_ledger_compacted(ledger.run_compaction(), case_description)

    ledger.add_pending_object()
    ledger.run_compaction(crash="before")
    late_key = f"{PENDING_PREFIX}{generate_transaction_id(lab)}.json"
    late_rows = generate_transactions(lab, 3)
    case_description = "after a write failed and the DAG ran again"
    if not lab.bucket.keys(PENDING_PREFIX):
        # The inputs were moved to another prefix, or a retry has stored them, or they are lost.
        ledger.run_compaction()
        ledger.assert_rows_stored_once(case_description)
        ledger.add_pending_object()
    ledger.run_compaction(arrives={late_key: late_rows})
    is_still_pending = bool(lab.bucket.keys(late_key))
    if is_still_pending:
        ledger.assert_rows_stored_once(case_description)
    ledger.expected_rows += late_rows
    lab.given(f"{late_key}, which arrived during a write", late_rows)
    if not is_still_pending:
        ledger.assert_rows_stored_once("after an object arrived during a DAG run, which removed it")

    ledger.add_pending_object()
    ledger.run_compaction(crash="after")
    ledger.add_pending_object()
    case_description = "after a crash just after the write, new input and another DAG run"
    ledger.assert_ledger_compacted(ledger.run_compaction(), case_description)

    for key in first_keys:
        ledger.add_pending_object(key=key)
    case_description = "after new transactions arrived in objects with earlier keys"
    ledger.assert_ledger_compacted(ledger.run_compaction(), case_description)
