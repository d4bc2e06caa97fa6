"""Checks for lesson 08: writing and reading the extra of an asset event."""

import ast
import json
import math

from course.shared.asset_assertions import assert_events_not_batched, list_answer_functions
from daglab.checking import Cascade, Json, Lab, Lesson, generators
from daglab.formatting import format_value

lesson = Lesson(8, "Event metadata")

AFTER_RUN = "after the DAG run"


def get_event_extra(lab: Lab, cascade: Cascade, asset: str) -> Json:
    """Return the extra of the event of `asset`. Fail unless `cascade` has exactly one."""
    (event,) = lab.events(cascade, asset, 1, AFTER_RUN)
    return event.extra


@lesson.exercise(1, "Announce a batch")
def check_batch_metadata(lab: Lab) -> None:
    """Check these requirements.

    - The event's extra has `batch_id`, `path`, `count` (how many amounts) and `total` (their sum).
    - `read_back` still gets the path as its argument.
    """
    dag_id = "store_invoices"
    batches = ([*generators.generate_amounts(lab.rng), 2.25], [])
    for number, amounts in zip(lab.amounts(2), batches, strict=True):
        batch_id, path = f"B{number}", f"08/ex1/B{number}.json"
        lab.asks(
            "The extra of the asset event for `invoices` has `batch_id`, `path`, `count` (the "
            "number of amounts) and `total` (the sum of the amounts)."
        )
        lab.plant("08/ex1/", {"inbox.json": {"batch_id": batch_id, "amounts": amounts}})
        # `read_back` can fail because of the return value of `store`, so check the event first.
        cascade = lab.run(dag_id, may_fail=True)
        lab.states(cascade, dag_id, {"store": "success"}, AFTER_RUN)
        extra = {"batch_id": batch_id, "path": path, "count": len(amounts), "total": sum(amounts)}
        lab.announced(cascade, "invoices", extra, AFTER_RUN)

        lab.asks("The task `read_back` still receives the path of the stored batch as an argument.")
        lab.in_order(dag_id, "store", "read_back")
        lab.returned(cascade, dag_id, "read_back", amounts)
        rendered_fields = lab.ran(cascade, dag_id, "read_back").rendered_fields
        arguments = [rendered_fields.get("op_args"), rendered_fields.get("op_kwargs")]
        lab.require(
            path in json.dumps(arguments),
            f"No argument of `read_back` is the path `{path}`.",
            seen=format_value(arguments),
        )


@lesson.exercise(2, "Two outlets, two extras")
def check_async_outlets(lab: Lab) -> None:
    """Check these requirements.

    - `split` stays `async`.
    - It succeeds, and still stores the two lists.
    - Each of the two events has the `count` and the `total` amount of its own invoices.
    """
    lab.asks("The task `split` remains an `async` function.")
    functions = list_answer_functions(lab)
    # An operator can run a function with another name as the task `split`.
    candidates = [function for function in functions if function.name == "split"] or functions
    lab.require(
        any(isinstance(function, ast.AsyncFunctionDef) for function in candidates),
        "The answer has no `async def split`.",
    )

    amounts = generators.generate_amounts(lab.rng)
    single_amount = [lab.rng.randint(1, 99) + 0.5]
    for paid_amounts, unpaid_amounts in (
        (amounts, [*amounts, *single_amount]),
        (single_amount, []),
        ([], single_amount),
    ):
        lab.asks(
            "The asset events for `paid_invoices` and `unpaid_invoices` each have an extra with "
            "the `count` and the `total` of the invoices with that status."
        )
        invoices = lab.shuffled(
            [{"amount": amount, "paid": True} for amount in paid_amounts]
            + [{"amount": amount, "paid": False} for amount in unpaid_amounts]
        )
        lab.plant("08/ex2/", {"inbox.json": invoices})
        cascade = lab.run("split_invoices")
        amounts_by_status = {"paid": paid_amounts, "unpaid": unpaid_amounts}
        for status, status_amounts in amounts_by_status.items():
            extra = {"count": len(status_amounts), "total": sum(status_amounts)}
            lab.announced(cascade, f"{status}_invoices", extra, AFTER_RUN)
        lab.asks("The task `split` still stores the paid and the unpaid amounts.")
        for status, is_paid in (("paid", True), ("unpaid", False)):
            expected = [invoice["amount"] for invoice in invoices if invoice["paid"] == is_paid]
            stored_amounts = lab.stored_json(f"08/ex2/{status}.json")
            lab.expect(f"the list in `{status}.json`", stored_amounts, expected)


@lesson.exercise(3, "Each fact in its place")
def check_asset_and_event_extras(lab: Lab) -> None:
    """Check these requirements.

    - Each of `owner`, `customer` and `count` is on the asset or on the event, with its value.
    - None of them is on both.

    `owner` never changes, so either location is correct. Only an event can have the current
    `customer` and `count`.
    """
    lab.asks("The asset `sent_invoices` keeps its name and its URI.")
    asset = lab.asset("sent_invoices")
    lab.expect("the URI of `sent_invoices`", asset.uri, "s3://shop/08/ex3/sent.json")
    batches = (generators.generate_amounts(lab.rng), [])
    for customer_number, amounts in zip(lab.amounts(2), batches, strict=True):
        lab.asks(
            "Each of the keys `owner`, `customer` and `count` is in the extra of either the "
            "asset `sent_invoices` or its asset event."
        )
        customer = f"C{customer_number}"
        lab.plant("08/ex3/", {"inbox.json": {"customer": customer, "amounts": amounts}})
        event_extra = get_event_extra(lab, lab.run("send_invoices"), asset.name)
        extras_description = (
            f"the asset's extra: {format_value(asset.extra)}; "
            f"the asset event's extra: {format_value(event_extra)}"
        )
        expected_values = {"owner": "accounts", "customer": customer, "count": len(amounts)}
        for key, expected_value in expected_values.items():
            lab.asks(
                f"The key `{key}` is in only one extra: either on the asset `sent_invoices` or on "
                "its asset event."
            )
            is_on_asset, is_on_event = key in asset.extra, key in event_extra
            message = f"The key `{key}` is in both the asset's extra and the asset event's extra."
            lab.require(not (is_on_asset and is_on_event), message, seen=extras_description)

            lab.asks(
                f"The correct value of `{key}` is in the extra of the asset `sent_invoices` or of "
                "its asset event."
            )
            message = f"Neither the asset nor the asset event has `{key}` in its extra."
            lab.require(is_on_asset or is_on_event, message, seen=extras_description)
            if is_on_event:
                lab.expect(f"`{key}` in the asset event's extra", event_extra[key], expected_value)
            else:
                cause = (
                    "Airflow stores an asset's extra when it parses the DAG file, so a task "
                    "cannot change that extra."
                )
                lab.expect(
                    f"`{key}` in the asset's extra",
                    asset.extra[key],
                    expected_value,
                    causes=[(key != "owner", cause)],
                )


@lesson.exercise(4, "Profile a table")
def check_table_profile(lab: Lab) -> None:
    """Check these requirements on the event's extra. A complete row has a shop and an amount.

    - `count` is the number of all rows.
    - `quality` is the share of complete rows, not rounded.
    - `total` is the sum of `amount` over the complete rows.
    - `sample` is the first two complete rows, as a list of dicts.
    """
    low_amount, middle_amount, high_amount = sorted(lab.amounts(3, 10, 99))
    shop = f"S{lab.rng.randint(2, 9)}"
    row_without_shop, row_without_amount = ("", high_amount), (shop, "")
    mixed_table = [
        row_without_shop,
        (shop, middle_amount),
        row_without_amount,
        ("S1", 0),
        (shop, -low_amount),
        ("", ""),
        *[("S1", high_amount + 0.25)]
        * lab.rng.choice((3, 5, 7)),  # makes `quality` a repeating decimal
    ]
    for table in (mixed_table, [(shop, low_amount)], [row_without_shop, row_without_amount]):
        complete_rows = [
            {"shop": row_shop, "amount": amount}
            for row_shop, amount in table
            if "" not in (row_shop, amount)
        ]
        quality = len(complete_rows) / len(table)
        lab.asks(
            "The extra of the asset event for `profiled_receipts` has the table's `count`, "
            "`quality`, `total` and `sample`."
        )
        csv_lines = [f"{row_shop},{amount}\n" for row_shop, amount in (("shop", "amount"), *table)]
        lab.plant("08/ex4/", {"receipts.csv": "".join(csv_lines)})
        cascade = lab.run("profile_receipts")
        extra = get_event_extra(lab, cascade, "profiled_receipts")
        total = sum(row["amount"] for row in complete_rows)
        for key, expected_value, definition in (
            ("count", len(table), "the number of all rows"),
            ("quality", quality, "the share of complete rows, from 0 to 1, not rounded"),
            ("total", total, "the sum of `amount` over the complete rows"),
            ("sample", complete_rows[:2], "the first two complete rows, as a list of dicts"),
        ):
            lab.asks(
                f"In the extra of the asset event for `profiled_receipts`, `{key}` is "
                f"{definition}. A row is complete if it has both a `shop` and an `amount`."
            )
            lab.announced(cascade, "profiled_receipts", {key: expected_value}, AFTER_RUN)
        # `lab.announced` accepts a value that is rounded to six decimal places.
        lab.asks("`quality` in the asset event for `profiled_receipts` is not rounded.")
        if not math.isclose(extra["quality"], quality, abs_tol=1e-12):
            message = "`quality` in the asset event's extra is rounded."
            lab.fail(message, expected=repr(quality), seen=repr(extra["quality"]))


@lesson.exercise(
    5,
    "A consumer that reads the label first",
    feeds={"receipt_scans": "s3://shop/08/ex5/"},
)
def check_scan_consumer(lab: Lab) -> None:
    """Check these requirements.

    - `book_scans` runs for each event, and uses the extra of that event.
    - It has one task, `book`.
    - If `quality` is below 0.9, `book` logs a warning that contains the path, and skips.
    - Otherwise it returns the total in euros, for schema 1 (euros) and for schema 2 (cents).
    """
    dag_id = "book_scans"
    total_requirement = (
        "If `quality` is 0.9 or more in the triggering asset event, the task `book` returns the "
        "total in euros."
    )
    object_numbers = iter(lab.amounts(6))

    def write_scan(content: object, schema: int, quality: float) -> Json:
        """Write a new object with `content`, and return the extra of an event for it."""
        path = f"08/ex5/{next(object_numbers)}.json"
        lab.write(path, content)
        return {"path": path, "schema": schema, "quality": quality}

    def emit_scan(extra: Json) -> Cascade:
        cascade = lab.emit("receipt_scans", extra)
        lab.runs(cascade, dag_id, 1, "after an asset event for `receipt_scans`")
        return cascade

    def has_warning(cascade: Cascade, path: str) -> bool:
        """Return whether a warning has `path` in its message or in a structured field."""
        entries = lab.ran(cascade, dag_id, "book").log.entries
        return any(entry.get("level") == "warning" and path in str(entry) for entry in entries)

    def assert_total(cascade: Cascade, euros: float, *mistakes: tuple[float, str]) -> None:
        lab.states(cascade, dag_id, {"book": "success"}, AFTER_RUN)
        value = lab.ran(cascade, dag_id, "book").value
        if isinstance(value, dict) and value.get("__classname__") == "decimal.Decimal":
            value = float(value["__data__"])
        lab.expect("the value that `book` returned", value, euros, mistakes=mistakes)

    lab.asks("The DAG `book_scans` has one task, `book`.")
    lab.expect("the list of task ids", list(lab.dag(dag_id).tasks), ["book"])
    lab.asks("`book_scans` runs for each asset event of `SCANS`.")
    lab.started_only_by(lab.dag(dag_id), "receipt_scans")
    assert_events_not_batched(lab)

    lab.asks(f"{total_requirement} In schema 1, the amounts are in euros.")
    for amounts in ([*generators.generate_amounts(lab.rng), 2.25], []):
        lab.plant("08/ex5/")
        extra = write_scan([{"euros": amount} for amount in amounts], schema=1, quality=1.0)
        assert_total(emit_scan(extra), sum(amounts))

    lab.asks(
        "If `quality` is below 0.9 in the triggering asset event, the task `book` logs a warning "
        "that contains the event's `path`, and is skipped."
    )
    for content, schema, quality in (([{"cents": 100}], 2, 0.899), ("Unreadable scan", 1, 0)):
        lab.plant("08/ex5/")
        extra = write_scan(content, schema, quality)
        cascade = emit_scan(extra)
        lab.states(cascade, dag_id, {"book": "skipped"}, f"for a quality of {quality}")
        lab.require(
            has_warning(cascade, extra["path"]),
            "The log of `book` has no WARNING entry that contains the `path` of the asset event.",
        )

    lab.asks(f"{total_requirement} In schema 2, the amounts are in cents.")
    lab.plant("08/ex5/")
    cents = [100 * euros + 3 for euros in generators.generate_amounts(lab.rng)]
    extra = write_scan([{"cents": amount} for amount in cents], schema=2, quality=0.9)
    cascade = emit_scan(extra)
    assert_total(
        cascade,
        sum(cents) / 100,
        (sum(cents), "The result is the total in cents, not in euros."),
        (sum(cents) // 100, "The result is the total rounded down to whole euros."),
    )
    lab.asks(
        "The task `book` logs a warning with the scan's `path` only if `quality` is below 0.9."
    )
    lab.require(
        not has_warning(cascade, extra["path"]),
        "The log of `book` has a warning that contains the scan's `path`, although `quality` is "
        "0.9.",
    )

    lab.asks(
        "The task `book` reads the object at the `path` of the asset event that triggered the "
        "DAG run."
    )
    newer_extra = write_scan([{"euros": 100_000}], schema=1, quality=1.0)
    rerun = lab.rerun_after_newer_events(
        cascade.get_runs(dag_id)[0], {"receipt_scans": [newer_extra]}
    )
    assert_total(
        rerun, sum(cents) / 100, (100_000, "The result is the total for the newest asset event.")
    )
