"""Incorrect and alternative correct answers to the exercises of lesson 18."""

from daglab.authoring.proofs import Constant, Right, Wrong

PREVIOUS_DAY = "{{ macros.ds_add(ds, -1) }}"
RETURN_LARGE_IDS = 'return [row["id"] for row in rows if row["amount"] >= least]'
TIMETABLE = 'CronDataIntervalTimetable("0 6 * * 1-5", timezone="Europe/Berlin")'
DATE_FILTER = ' if key <= f"18/ex3/limits/{ds}"'
WRITE_LIMIT = 'lake.write_json(f"18/ex3/limits/{ds}", params["limit"])'
LIST_LIMITS = f'[key for key in lake.keys("18/ex3/limits/"){DATE_FILTER}]'
GET_PREVIOUS_RUN = 'last_good = ti.get_previous_dagrun(state="success")'
SET_START = "since = last_good.logical_date if last_good else OPENING_DAY"
RETURN_PERIOD = 'return orders.between("ex4", since, logical_date)'
CLOSED_DAY = 'triggering_asset_events[CLOSED][0].extra["day"]'
BOOKED_DAY = 'triggering_asset_events[BOOKED][0].extra["day"]'

ANSWERS = [
    Wrong("18.1", "removed macro", {PREVIOUS_DAY: "{{ yesterday_ds }}"}, says="yesterday_ds"),
    Wrong("18.1", "one day", {PREVIOUS_DAY: "{{ ds }}"}, says="only the orders of the logical"),
    Wrong("18.1", "0 becomes 100", {"=100))": "=100)) or 100"}, says="`review_from_amount` is 0"),
    Wrong("18.1", "no default", {", default=100": ""}, says="`review_from_amount` is not set"),
    Wrong("18.1", "other task id", {'"select"': '"choose"'}, says="task id is still"),
    Wrong(
        "18.1", "time schedule", {"schedule=None": 'schedule="@yearly"'}, says="triggered manually"
    ),
    Wrong(
        "18.1",
        "unused old import",
        {"import l18_orders": "from airflow.models import DagRun\nimport l18_orders"},
        says="names only from",
    ),
    Constant("18.1", "constant ids", {RETURN_LARGE_IDS: "return [3, 4]"}, says="seen: [3, 4]"),
    Right(
        "18.1",
        "date arithmetic",
        {PREVIOUS_DAY: "{{ (logical_date - macros.timedelta(days=1)) | ds }}"},
    ),
    Wrong("18.2", "cron string", {TIMETABLE: '"0 6 * * 1-5"'}, says="one period early"),
    Wrong("18.2", "UTC", {'timezone="Europe/Berlin"': 'timezone="UTC"'}, says="not in Berlin"),
    Wrong("18.2", "no catchup", {"catchup=True,": ""}, says="`catchup` is off"),
    Wrong("18.2", "four DAG runs", {"2025, 4, 1": "2025, 4, 2"}, says="the same three DAG runs"),
    Wrong(
        "18.2",
        "subtracts one day",
        {'"ex2", data_interval_start': '"ex2", data_interval_end - pendulum.duration(days=1)'},
        says="the last 24 hours",
    ),
    Wrong("18.3", "newest limit", {DATE_FILTER: ""}, says="not after the logical date"),
    Wrong("18.3", "ignores the same day", {"key <= ": "key < "}, says="not after the logical date"),
    Wrong("18.3", "no task_ids", {'task_ids="find_limit", ': ""}, says="orders above 0."),
    Wrong("18.3", "inclusive limit", {"> limit": ">= limit"}, says="that are above"),
    Wrong("18.3", "default of 50", {"else None": "else 50"}, says="0 if none was set"),
    Wrong("18.3", "no param", {', params={"limit": 50}': ""}, says="their tasks, and the param"),
    Wrong(
        "18.3",
        "ignores a limit of 0",
        {WRITE_LIMIT: f'if params["limit"]:\n        {WRITE_LIMIT}'},
        says="the limit is 0.",
    ),
    Wrong(
        "18.3",
        "day-first object keys",
        {
            "limits/{ds}": "limits/{logical_date:%d-%m-%Y}",
            "publish(params, ds)": "publish(params, logical_date)",
            "find_limit(ti, ds)": "find_limit(ti, logical_date)",
        },
        says="latest logical date",
    ),
    Wrong("18.3", "other prefix", {"18/ex3/limits/": "18/limits/"}, says="`18/ex3/`"),
    Right(
        "18.3",
        "one object for all limits",
        {
            "@task\ndef publish": 'KEY = "18/ex3/limits.json"\n\n\ndef read_limits():\n'
            "    return lake.read_json(KEY) if lake.keys(KEY) else {}\n\n\n@task\ndef publish",
            WRITE_LIMIT: 'lake.write_json(KEY, read_limits() | {ds: params["limit"]})',
            LIST_LIMITS: "[day for day in read_limits() if day <= ds]",
            "lake.read_json(max(so_far))": "read_limits()[max(so_far)]",
        },
    ),
    Wrong("18.4", "any earlier DAG run", {'state="success"': ""}, says="a DAG run that failed"),
    Wrong("18.4", "other opening day", {"2025, 3, 1": "2025, 2, 1"}, says="the opening day"),
    Wrong(
        "18.4",
        "fails for an empty period",
        {RETURN_PERIOD: f'assert orders.between("ex4", since, logical_date)\n    {RETURN_PERIOD}'},
        says="latest earlier DAG run that succeeded",
    ),
    Wrong(
        "18.4",
        "accepts missing orders",
        {RETURN_PERIOD: f'{RETURN_PERIOD} if orders.lake.keys("18/ex4/") else []'},
        says="must fail if the object",
    ),
    Constant("18.4", "constant start", {SET_START: "since = OPENING_DAY"}, says="that succeeded"),
    Right(
        "18.4",
        "previous task instance",
        {GET_PREVIOUS_RUN: 'last_good = ti.get_previous_ti(state="success")'},
    ),
    Wrong("18.5", "no outlet", {"outlets=[BOOKED]": ""}, says="`book` updates the asset"),
    Wrong(
        "18.5",
        "two assets",
        {"schedule=[BOOKED]": "schedule=BOOKED | CLOSED"},
        says="Only the asset",
    ),
    Wrong("18.5", "other object key", {"/booked/": "/books/"}, says="the same objects"),
    Wrong(
        "18.5",
        "ds in an asset-triggered DAG run",
        {"def report(triggering_asset_events)": "def report(ds)", f"    ds = {BOOKED_DAY}\n": ""},
        says="'ds'",
    ),
    Wrong(
        "18.5",
        "latest object key",
        {BOOKED_DAY: 'max(lake.keys("18/ex5/booked/"))[-15:-5]'},
        says="the orders of the latest day",
    ),
    Wrong(
        "18.5",
        "newest event in book",
        {
            "outlets=[BOOKED]": "inlets=[CLOSED], outlets=[BOOKED]",
            "def book(triggering_asset_events)": "def book(inlet_events)",
            CLOSED_DAY: 'inlet_events[CLOSED][-1].extra["day"]',
        },
        says="after other days were closed",
    ),
    Wrong(
        "18.5",
        "newest event in report",
        {
            "@task\ndef report(triggering_asset_events)": (
                "@task(inlets=[BOOKED])\ndef report(inlet_events)"
            ),
            BOOKED_DAY: 'inlet_events[BOOKED][-1].extra["day"]',
        },
        says="after other days were closed",
    ),
]
