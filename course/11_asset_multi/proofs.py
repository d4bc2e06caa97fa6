from daglab.authoring.proofs import Constant, Right, Wrong

HALVES = "ids[: len(ids) // 2], ids[len(ids) // 2 :]"
SHUFFLE = "random.shuffle(ids)"
TARIFFS = 'context["inlet_events"][carrier_tariff]'
NEWEST_TARIFF = f'{TARIFFS}[-1].extra["per_kg"]'
SPENT_LIST = '    spent = [row["points"]'
WRITE_SPENT = '    lake.write_json("11/ex3/spent.json", spent)\n'
SKIP_EMPTY = '        raise AirflowSkipException("No changes")'
HAS_LOSSES = 'any(event.extra.get("count") for event in events)'
LOST_VALUES = 'lake.read_json("11/ex4/lost.json")'
NEWEST_COUNT = 'max(events, key=lambda event: event.timestamp).extra["count"]'
APOLOGY_COUNT = '{"count": newest_count(context, LATE)}'
IMPORT_SDK = "from airflow.sdk import "

OR_DAILY = (
    'AssetOrTimeSchedule(timetable=CronTriggerTimetable("@daily", timezone="UTC"), assets={})'
)
IMPORT_TIMETABLES = {IMPORT_SDK: f"{IMPORT_SDK}AssetOrTimeSchedule, CronTriggerTimetable, "}

CLAIMS_WITH_TASKFLOW = """\
from datetime import datetime

import lake
from airflow.sdk import DAG, Asset, task

LOST = Asset(name="lost_shipments", uri="s3://shop/11/ex4/lost.json")
CLAIMS = Asset("shipment_claims")

with DAG("shipment_claims", schedule=[LOST], catchup=True, start_date=datetime(2025, 1, 1)):

    @task.short_circuit
    def has_losses(triggering_asset_events):
        return triggering_asset_events[LOST][0].extra.get("count", 0) > 0

    @task(outlets=[CLAIMS])
    def claim(outlet_events):
        outlet_events[CLAIMS].extra = {"amount": sum(lake.read_json("11/ex4/lost.json"))}

    has_losses() >> claim()
"""

ANSWERS = [
    Wrong(
        "11.1",
        "two draws",
        {HALVES: "ids[: len(ids) // 2], random.sample(ids, len(ids) - len(ids) // 2)"},
        says="Each member is in exactly one group",
    ),
    Constant("11.1", "a fixed count", {"len(offer)": "5"}, says="Keep the `count`"),
    Right("11.1", "alternating members", {HALVES: "ids[1::2], ids[::2]"}),
    Wrong("11.1", "no shuffle", {SHUFFLE: "pass"}, says="at random"),
    Wrong("11.1", "a fixed seed", {SHUFFLE: "random.Random(1).shuffle(ids)"}, says="at random"),
    Wrong(
        "11.1",
        "a random rotation",
        {SHUFFLE: "start = random.randrange(len(ids))\n    ids = ids[start:] + ids[:start]"},
        says="at random",
    ),
    Wrong("11.1", "a rounded size", {"len(ids) // 2": "round(len(ids) / 2)"}, says="the sizes"),
    Wrong("11.1", "another URI", {'ex1/offer.json")': 'ex1/offers.json")'}, says="both URIs"),
    Wrong("11.1", "another name", {'"offer_group"': '"offer_members"'}, says="both names"),
    Wrong(
        "11.1",
        "an additional time schedule",
        {"schedule=MEMBERS": f"schedule={OR_DAILY.format('MEMBERS')}", **IMPORT_TIMETABLES},
        says="Keep the schedule",
    ),
    Wrong(
        "11.1",
        "a DAG with a task",
        {
            IMPORT_SDK: f"{IMPORT_SDK}DAG, task, ",
            "@asset.multi(schedule=MEMBERS, ": "@task(",
            "len(control)})": 'len(control)})\nwith DAG("draw_member_groups", schedule=MEMBERS):\n'
            "    draw_member_groups()",
        },
        says="into one `@asset.multi`",
    ),
    Wrong(
        "11.2",
        "the tariff in the schedule",
        {"schedule=SHIPMENTS": 'schedule=[SHIPMENTS, Asset("carrier_tariff")]'},
        says="never for a new tariff",
    ),
    Wrong("11.2", "no schedule", {"schedule=SHIPMENTS": "schedule=None"}, says="for each event"),
    Right(
        "11.2",
        "a reference by URI",
        {"schedule=SHIPMENTS": "schedule=Asset.ref(uri=SHIPMENTS.uri)"},
    ),
    Constant("11.2", "a fixed price", {NEWEST_TARIFF: "1"}, says="the newest tariff"),
    *(
        Wrong("11.2", name, {NEWEST_TARIFF: expression}, says="the newest tariff")
        for name, expression in {
            "the oldest tariff": f'{TARIFFS}[0].extra["per_kg"]',
            "the highest tariff": f'max(event.extra["per_kg"] for event in {TARIFFS})',
            "a default in place of 0": f"{NEWEST_TARIFF} or 3",
            "the tariff from before the DAG run": f"{TARIFFS}"
            '.before(context["dag_run"].run_after)[-1].extra["per_kg"]',
            "a truncated tariff": f"int({NEWEST_TARIFF})",
        }.items()
    ),
    Wrong("11.2", "another weight limit", {"kg > 20": "kg >= 20"}, says="as in the given code"),
    Wrong(
        "11.2",
        "the tariff is not an argument",
        {
            "shipments, carrier_tariff, context": "shipments, context",
            "[carrier_tariff]": '[Asset("carrier_tariff")]',
        },
        says="has no inlet",
    ),
    Wrong(
        "11.3",
        "writes before validating",
        {SPENT_LIST: f'    lake.write_json("11/ex3/earned.json", earned)\n{SPENT_LIST}'},
        says="fails, and changes no object",
    ),
    Wrong(
        "11.3",
        "a default for missing points",
        {'row["points"]': 'row.get("points", 0)'},
        says="fails, and changes no object",
    ),
    Wrong(
        "11.3",
        "rejects 0 points",
        {SPENT_LIST: f'    assert all(row.get("points") for row in rows)\n{SPENT_LIST}'},
        says="stores both lists",
    ),
    Wrong(
        "11.3",
        "does not store an empty list",
        {WRITE_SPENT: f"    if spent:\n    {WRITE_SPENT}"},
        says="stores both lists",
    ),
    Wrong("11.3", "counts distinct points", {"len(spent)": "len(set(spent))"}, says="true `count`"),
    Wrong("11.3", "returns for no rows", {SKIP_EMPTY: "        return"}, says="is skipped"),
    Wrong(
        "11.3",
        "writes before skipping",
        {SKIP_EMPTY: f'        lake.write_json("11/ex3/spent.json", [])\n{SKIP_EMPTY}'},
        says="is skipped, and changes no object",
    ),
    Wrong(
        "11.3",
        "a task instead of a multi-asset",
        {
            "import Asset, ": "import DAG, task, Asset, ",
            "@asset.multi(schedule=None, ": "@task(",
            "len(spent)})": 'len(spent)})\nwith DAG("sort_loyalty_points"):\n'
            "    sort_loyalty_points()",
        },
        says="One `@asset.multi` produces",
    ),
    Wrong(
        "11.4",
        "returns instead of skipping",
        {'raise AirflowSkipException("No new losses")': "return"},
        says="a task that succeeds emits",
    ),
    Wrong(
        "11.4",
        "the newest event",
        {'["triggering_asset_events"][lost_shipments]': '["inlet_events"][lost_shipments]'}
        | {HAS_LOSSES: 'events[-1].extra.get("count")'},
        says="after a newer asset event",
    ),
    Wrong("11.4", "requires a count", {'.get("count")': '["count"]'}, says="does not fail"),
    Wrong(
        "11.4",
        "takes a count of 0 for losses",
        {'event.extra.get("count")': '"count" in event.extra'},
        says="emits nothing",
    ),
    Wrong("11.4", "distinct values", {LOST_VALUES: f"set({LOST_VALUES})"}, says="the sum of their"),
    Wrong(
        "11.4",
        "skips an amount of 0",
        {HAS_LOSSES: f"({HAS_LOSSES} and sum({LOST_VALUES}))"},
        says="the sum of their",
    ),
    Right("11.4", "a short circuit, with catchup", files={"ex_11_4.py": CLAIMS_WITH_TASKFLOW}),
    Wrong(
        "11.5",
        "adds up every event",
        {NEWEST_COUNT: 'sum(event.extra["count"] for event in events)'},
        says="and the counts of the corrections",
    ),
    *(
        Wrong("11.5", name, {NEWEST_COUNT: expression}, says="the newest count of each outlet")
        for name, expression in {
            "the first event": 'events[0].extra["count"]',
            "the last event": 'events[-1].extra["count"]',
            "the smallest count": 'min(event.extra["count"] for event in events)',
            "the greatest count": 'max(event.extra["count"] for event in events)',
        }.items()
    ),
    Wrong(
        "11.5",
        "apologizes for the newest event",
        {
            "apologies(self, context)": "apologies(self, context, late_shipments)",
            APOLOGY_COUNT: 'context["inlet_events"][LATE][-1].extra',
        },
        says="copied from the triggering asset event",
    ),
    Wrong(
        "11.5",
        "apologizes only after a sorting",
        {"schedule=LATE": "schedule=sort_shipments"},
        says="runs for each event of `late_shipments`",
    ),
    Wrong(
        "11.5",
        "summarizes after a correction",
        {
            "schedule=sort_shipments": "schedule=LATE",
            "newest_count(context, PUNCTUAL) + ": "",
        },
        says="does not run after a correction",
    ),
    Wrong(
        "11.5",
        "a summary without a schedule",
        {"schedule=sort_shipments": "schedule=None"},
        says="runs once after each DAG run",
    ),
    Right(
        "11.5",
        "the event that the sorting emitted",
        {
            NEWEST_COUNT: 'min(events, key=lambda e: e.source_dag_id != "sort_shipments")'
            '.extra["count"]'
        },
    ),
    Right(
        "11.5",
        "a summary from the history",
        {
            "schedule=sort_shipments": "schedule=PUNCTUAL",
            "summary(self, context)": "summary(self, context, punctual_shipments, late_shipments)",
            "newest_count(context, PUNCTUAL) + newest_count(context, LATE)": "sum("
            'context["inlet_events"][outlet][-1].extra["count"] for outlet in (PUNCTUAL, LATE))',
        },
    ),
]
