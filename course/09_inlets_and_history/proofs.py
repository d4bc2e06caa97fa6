"""Incorrect answers and alternative correct answers for the checks of lesson 09."""

from daglab.authoring.proofs import Constant, Right, Wrong

CLOSED_EVENT = "triggering_asset_events[CLOSED][0]"
SELECT_CODES = 'source.xcom_pull() if source else events[0].extra["codes"]'
PREVIOUS_EVENTS = "inlet_events[COUNTED].before(event.timestamp).ascending(False).limit(4)[1:]"
TILL_FILTER = '.extra("till", event.extra["till"])'
BALANCE = "sum(totals.values())"
BATCH_SUM = 'sum(event.extra["total"] for event in triggering_asset_events[BATCHES])'


def add_inlets(assets: str) -> dict[str, str]:
    """Return edits that give the task the inlets `assets` and the argument `inlet_events`."""
    return {
        "@task\n": f"@task(inlets=[{assets}])\n",
        "(triggering_asset_events):": "(triggering_asset_events, inlet_events):",
    }


ANSWERS = [
    Wrong(
        "9.1",
        "newest event",
        add_inlets("CLOSED") | {CLOSED_EVENT: "inlet_events[CLOSED].ascending(False)[0]"},
        says="the total of the newest batch",
    ),
    Wrong(
        "9.1",
        "oldest event",
        add_inlets("CLOSED") | {CLOSED_EVENT: "inlet_events[CLOSED][0]"},
        says="whose asset event triggered the DAG run",
    ),
    Right(
        "9.1",
        "history up to the triggering event",
        add_inlets("CLOSED")
        | {CLOSED_EVENT: f"inlet_events[CLOSED].before({CLOSED_EVENT}.timestamp)[-1]"},
    ),
    Wrong(
        "9.2",
        "assumes a source task",
        {SELECT_CODES: "source.xcom_pull()"},
        says="If an external asset event",
    ),
    Wrong(
        "9.2",
        "prefers the extra",
        {"if source else": 'if "codes" not in events[0].extra else'},
        says="the `codes` list in the asset event's extra",
    ),
    Wrong(
        "9.2",
        "empty return value counts as missing",
        {SELECT_CODES: '(source and source.xcom_pull()) or events[0].extra["codes"]'},
        says="the return value of that producer task",
    ),
    Wrong(
        "9.2",
        "empty codes become None",
        {'events[0].extra["codes"]': 'events[0].extra["codes"] or None'},
        says="If an external asset event",
    ),
    Wrong(
        "9.2",
        "newest event",
        add_inlets("VOUCHERS")
        | {"        source =": "        events = inlet_events[VOUCHERS][-1:]\n        source ="},
        says="the `codes` list of the newest asset event",
    ),
    Wrong(
        "9.2",
        "newest event with a source task",
        add_inlets("VOUCHERS")
        | {
            "source.xcom_pull()": "[e for e in inlet_events[VOUCHERS] if e.source_task_id][-1]"
            ".source_task_instance.xcom_pull()"
        },
        says="the return value of that producer task",
    ),
    Wrong(
        "9.2",
        "manual run succeeds",
        {'raise AirflowSkipException("No event started this run")': "return []"},
        says="was triggered manually",
    ),
    Right(
        "9.2", "tests the REST API flag", {"if source": 'if "from_rest_api" not in events[0].extra'}
    ),
    Wrong("9.3", "not a branch task", {"@task.branch": "@task"}, says="['bulk', 'normal']"),
    Wrong(
        "9.3",
        "includes its own event",
        {".limit(4)[1:]": ".limit(3)"},
        says="three preceding asset events",
    ),
    Wrong(
        "9.3", "at least twice the mean", {"> 2 * usual": ">= 2 * usual"}, says="more than twice"
    ),
    Wrong("9.3", "truncated mean", {"/ 3": "// 3"}, says="expected: ['normal']"),
    Wrong(
        "9.3",
        "rounded mean",
        {"2 * usual": "2 * round(usual)"},
        says="expected: ['bulk']",
    ),
    Wrong(
        "9.3",
        "divides by a mean of 0",
        {"> 2 * usual": "/ usual > 2"},
        says="ZeroDivisionError",
    ),
    Wrong(
        "9.3",
        "excludes its own event by count",
        {
            PREVIOUS_EVENTS: "[e for e in inlet_events[COUNTED].before(event.timestamp) "
            'if e.extra["count"] != event.extra["count"]][-3:]'
        },
        says="after [0, 0, ",
    ),
    Wrong(
        "9.3",
        "end of the history",
        {PREVIOUS_EVENTS: "list(inlet_events[COUNTED])[-4:-1]"},
        says="selects the same branch",
    ),
    Wrong(
        "9.3",
        "count of the newest event",
        {'if event.extra["count"]': 'if inlet_events[COUNTED][-1].extra["count"]'},
        says="selects the same branch",
    ),
    Wrong(
        "9.3",
        "searches the newest 10 events",
        {
            PREVIOUS_EVENTS: "[e for e in inlet_events[COUNTED].ascending(False).limit(10) "
            "if e.timestamp < event.timestamp][:3]"
        },
        says="selects the same branch",
    ),
    Constant("9.3", "hard-coded threshold", {"2 * usual": "40"}, says="The branch for a count of"),
    Right(
        "9.3",
        "filters in Python",
        {
            PREVIOUS_EVENTS: "[e for e in inlet_events[COUNTED] "
            "if e.timestamp < event.timestamp][-3:]"
        },
    ),
    Wrong("9.4", "no schedule", {"(schedule=[TAKINGS])": ""}, says="runs for each asset event"),
    Wrong(
        "9.4",
        "triggering event only",
        {BALANCE: 'event.extra["total"]'},
        says="only the batch that triggered",
    ),
    Wrong(
        "9.4",
        "all tills",
        {TILL_FILTER: "", "in past}": 'in past if "till" in e.extra}'},
        says="sum of all batch totals",
    ),
    Wrong(
        "9.4",
        "assumes that old events have the keys",
        {TILL_FILTER: "", "in past}": 'in past if e.extra["till"] == event.extra["till"]}'},
        says="KeyError",
    ),
    Wrong(
        "9.4",
        "set drops equal totals",
        {BALANCE: "sum(set(totals.values()))"},
        says="sum of all batch totals",
    ),
    Wrong(
        "9.4",
        "adds the corrections",
        {BALANCE: 'sum(e.extra["total"] for e in past)'},
        says="totals that were corrected later",
    ),
    Wrong(
        "9.4",
        "oldest event of a batch",
        {"in past}": "in past.ascending(False)}"},
        says="uses only the newest `total`",
    ),
    Wrong(
        "9.4",
        "ignores a correction to 0",
        {"in past}": 'in past if e.extra["total"]}'},
        says="uses only the newest `total`",
    ),
    Wrong(
        "9.4",
        "till of the newest event",
        {"triggering_asset_events[TAKINGS][0]": "inlet_events[TAKINGS][-1]"},
        says="the `till` in the newest asset event",
    ),
    Right(
        "9.4",
        "filters in Python",
        {TILL_FILTER: "", "in past}": 'in past if e.extra.get("till") == event.extra["till"]}'},
    ),
    Wrong(
        "9.4",
        "deduplicates batches across tills",
        {
            TILL_FILTER: "",
            'e.extra["batch"]: e.extra["total"]': 'e.extra.get("batch"): e.extra',
            BALANCE: 'sum(x["total"] for x in totals.values() '
            'if x.get("till") == event.extra["till"])',
        },
        says="sum of all batch totals",
    ),
    Right(
        "9.4",
        "catchup",
        {
            "from airflow": "from datetime import datetime\nfrom airflow",
            "@dag(": "@dag(catchup=True, start_date=datetime(2025, 1, 1), ",
        },
    ),
    Right("9.4", "whole history", {".before(event.timestamp)": ""}),
    Wrong(
        "9.5",
        "runs for each batch",
        {
            "BATCHES & COUNTED": "BATCHES | COUNTED",
            "        sold =": "        if not triggering_asset_events[COUNTED]:\n"
            "            return None\n        sold =",
        },
        says="runs only after an asset event",
    ),
    Wrong(
        "9.5",
        "batches are not in the schedule",
        {"BATCHES & COUNTED": "COUNTED"},
        says="no triggering asset event for `cash_batches`",
    ),
    Wrong(
        "9.5",
        "one batch only",
        {BATCH_SUM: 'triggering_asset_events[BATCHES][-1].extra["total"]'},
        says="one batch minus the cash",
    ),
    Wrong(
        "9.5",
        "all batches in the history",
        add_inlets("BATCHES") | {"in triggering_asset_events[": "in inlet_events["},
        says="since the previous `drawer_counted`",
    ),
    Wrong(
        "9.5",
        "absolute difference",
        {"return sold": "return abs(sold", '.extra["cash"]': '.extra["cash"])'},
        says="the cash minus the batches",
    ),
    Wrong(
        "9.5",
        "cash of the newest count",
        add_inlets("COUNTED")
        | {"triggering_asset_events[COUNTED][0]": "inlet_events[COUNTED][-1]"},
        says="asset event that triggered the DAG run",
    ),
    Constant("9.5", "hard-coded 0", {"return sold": "return 0 and sold"}, says="seen: 0"),
    Right(
        "9.5",
        "history between two counts",
        add_inlets("BATCHES, COUNTED")
        | {
            "BATCHES & COUNTED": "COUNTED",
            "        sold =": "        end = triggering_asset_events[COUNTED][0].timestamp\n"
            "        start = inlet_events[COUNTED].before(end)[-2].timestamp\n        sold =",
            "triggering_asset_events[BATCHES]": "inlet_events[BATCHES].after(start).before(end)",
        },
    ),
]
