"""Incorrect answers and alternative correct answers for the checks of lesson 08."""

from daglab.authoring.proofs import Constant, Right, Wrong

YIELD_INVOICES = "yield Metadata(INVOICES, facts)"
SET_PAID_EXTRA = 'outlet_events[PAID].extra = {"count": len(paid), "total": sum(paid)}'
ASSET_EXTRA = ', extra={"owner": "accounts"}'
OWNER_ON_EVENT = {'{"customer":': '{"owner": "accounts", "customer":'}
QUALITY = "len(complete) / len(table)"
LOG_WARNING = 'log.warning("Refused %s: its quality is %s", label["path"], label["quality"])'
READ_SCAN = '        rows = lake.read_json(label["path"])\n'
TEST_QUALITY = '        if label["quality"] < 0.9:\n'

ANSWERS = [
    Wrong(
        "8.1",
        "returns the Metadata",
        {YIELD_INVOICES: "return Metadata(INVOICES, facts)"},
        says="seen: {}",
    ),
    Wrong(
        "8.1",
        "returns before the yield",
        {f"{YIELD_INVOICES}\n        return path": f"return path\n        {YIELD_INVOICES}"},
        says="seen: {}",
    ),
    Wrong("8.1", "no batch id", {'"batch_id": batch_id, ': ""}, says="at ['batch_id']"),
    Wrong("8.1", "URI as the path", {'"path": path': '"path": INVOICES.uri'}, says="at ['path']"),
    Wrong("8.1", "distinct amounts", {"len(amounts)": "len(set(amounts))"}, says="at ['count']"),
    Wrong(
        "8.1",
        "no extra for an empty batch",
        {YIELD_INVOICES: f"if amounts:\n            {YIELD_INVOICES}"},
        says="The extra of the asset event for `invoices` has",
    ),
    Wrong("8.1", "no return value", {"        return path\n": ""}, says="still receives the path"),
    Wrong(
        "8.1",
        "passes the batch id",
        {"return path": "return batch_id", "read_json(path)": 'read_json(f"08/ex1/{path}.json")'},
        says="No argument of `read_back` is the path",
    ),
    Wrong("8.1", "truncated total", {"sum(amounts)": "int(sum(amounts))"}, says="at ['total']"),
    Constant("8.1", "hard-coded total", {"sum(amounts)": "42"}, says="at ['total']"),
    Right(
        "8.1",
        "outlet_events",
        {
            "def store():": "def store(**context):",
            YIELD_INVOICES: 'context["outlet_events"][INVOICES].extra.update(facts, schema=1)',
        },
    ),
    Right(
        "8.1",
        "multiple outputs and a keyword argument",
        {
            "[INVOICES])": "[INVOICES], multiple_outputs=True)",
            "return path": "return facts",
            "read_back(store())": 'read_back(path=store()["path"])',
        },
    ),
    Wrong(
        "8.2",
        "yields in an async task",
        {"import Asset,": "import Asset, Metadata,", SET_PAID_EXTRA: "yield Metadata(PAID, {})"},
        says="async_generator",
    ),
    Wrong("8.2", "not async", {"async def": "def"}, says="remains an `async` function"),
    Wrong("8.2", "counts all invoices", {"len(paid)": "len(invoices)"}, says="at ['count']"),
    Wrong("8.2", "total of the other asset", {"sum(unpaid)": "sum(paid)"}, says="at ['total']"),
    Wrong(
        "8.2",
        "no extra without paid invoices",
        {SET_PAID_EXTRA: f"if paid:\n            {SET_PAID_EXTRA}"},
        says="of the invoices with that status",
    ),
    Wrong(
        "8.2",
        "no write",
        {'lake.write_json("08/ex2/paid.json", paid)': "pass"},
        says="still stores",
    ),
    Wrong(
        "8.3",
        "count on both",
        {'"owner": "accounts"': '"owner": "accounts", "count": 0'},
        says="`count` is in only one extra",
    ),
    Wrong("8.3", "owner on both", OWNER_ON_EVENT, says="`owner` is in only one extra"),
    Wrong("8.3", "no owner", {ASSET_EXTRA: ""}, says="nor the asset event has `owner`"),
    Wrong(
        "8.3",
        "customer on the asset",
        {'"customer": batch["customer"], ': "", '"accounts"': '"accounts", "customer": None'},
        says="The correct value of `customer`",
    ),
    Wrong(
        "8.3",
        "counts the keys of the batch",
        {'len(batch["amounts"])': "len(batch)"},
        says="The correct value of `count`",
    ),
    Right("8.3", "all facts on the event", {ASSET_EXTRA: ""} | OWNER_ON_EVENT),
    Wrong("8.4", "numpy total", {"float(complete": "(complete"}, says="numpy.float64"),
    Wrong(
        "8.4",
        "counts complete rows",
        {'"count": len(table)': '"count": len(complete)'},
        says="the number of all rows",
    ),
    Wrong(
        "8.4",
        "amounts of 0 or less are incomplete",
        {"table.dropna()": 'table[table["shop"].notna() & (table["amount"] > 0)]'},
        says="the share of complete rows",
    ),
    Wrong("8.4", "quality with 2 decimals", {QUALITY: f"round({QUALITY}, 2)"}, says="not rounded"),
    Wrong("8.4", "quality with 6 decimals", {QUALITY: f"round({QUALITY}, 6)"}, says="is rounded"),
    Wrong("8.4", "total of all rows", {"float(complete": "float(table"}, says="`total` is the sum"),
    Wrong("8.4", "truncated total", {"float(complete": "int(complete"}, says="`total` is the sum"),
    Wrong(
        "8.4",
        "sample from the first two rows",
        {"complete.head(2)": "table.head(2).dropna()"},
        says="the first two complete rows",
    ),
    Constant("8.4", "hard-coded quality", {QUALITY: "1.0"}, says="at ['quality']"),
    Right("8.4", "mean of a boolean mask", {QUALITY: "table.notna().all(axis=1).mean().item()"}),
    Wrong("8.5", "no schedule", {"(schedule=[SCANS])": ""}, says="runs for each asset event"),
    Wrong(
        "8.5",
        "second task",
        {"    book()\n": '    book() >> task(lambda: None, task_id="report")()\n'},
        says="has one task",
    ),
    Wrong(
        "8.5",
        "newest event",
        {
            "@task\n": "@task(inlets=[SCANS])\n",
            "triggering_asset_events[SCANS][0]": "inlet_events[SCANS][-1]",
            "book(triggering_asset_events)": "book(inlet_events)",
        },
        says="the asset event that triggered the DAG run",
    ),
    Wrong("8.5", "skips a quality of 0.9", {"< 0.9": "<= 0.9"}, says="is 0.9 or more"),
    Wrong("8.5", "whole euros", {"/ 100": "// 100"}, says="rounded down to whole euros"),
    Wrong("8.5", "schema 1 in cents", {'row["euros"]': 'row["euros"] / 100'}, says="In schema 1"),
    Wrong(
        "8.5",
        "a quality of 0 counts as missing",
        {'if label["quality"]': 'if (label["quality"] or 1)'},
        says="If `quality` is below 0.9",
    ),
    Wrong(
        "8.5",
        "reads the object before the quality",
        {READ_SCAN: "", TEST_QUALITY: READ_SCAN + TEST_QUALITY},
        says="If `quality` is below 0.9",
    ),
    Wrong(
        "8.5",
        "prints the warning",
        {LOG_WARNING: 'print("WARNING", label["path"])'},
        says="no WARNING entry",
    ),
    Wrong(
        "8.5",
        "warning without the path",
        {LOG_WARNING: 'log.warning("Refused")'},
        says="no WARNING entry",
    ),
    Wrong(
        "8.5",
        "returns instead of skipping",
        {'raise AirflowSkipException("The quality is too low")': "return None"},
        says="expected: skipped",
    ),
    Right(
        "8.5",
        "path in a structured log field",
        {
            "import logging": "import logging, structlog",
            LOG_WARNING: 'structlog.get_logger("task").warning("Refused", path=label["path"])',
        },
    ),
    Right(
        "8.5",
        "Decimal total",
        {"import logging": "import decimal, logging", "/ 100": "/ decimal.Decimal(100)"},
    ),
]
