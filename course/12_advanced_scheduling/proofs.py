from daglab.authoring.proofs import Constant, Right, Wrong

EMIT_EVENT = 'yield Metadata(warehouse(town), {"parcels": parcels}, alias=RESTOCKED)'
CRON = 'CronTriggerTimetable("0 6 * * *", timezone="UTC")'
SEND = "        send([event.extra for event in events])\n"
SET_WATERMARK = '            state.set("sent_until", events[-1].timestamp.isoformat())\n'
RESET_WATERMARK = 'state.set("sent_until", "2000-01-01T00:00:00+00:00")\n'

ANSWERS = [
    Wrong("12.1", "no alias named", {", alias=RESTOCKED": ""}, says="seen: []"),
    Constant(
        "12.1", "a fixed count", {'"parcels": parcels': '"parcels": 12'}, says="at ['parcels']"
    ),
    Right(
        "12.1",
        "outlet_events",
        {
            "def restock():": "def restock(outlet_events):",
            EMIT_EVENT: 'outlet_events[RESTOCKED].add(warehouse(town), {"parcels": parcels})',
        },
    ),
    Wrong(
        "12.1",
        "no parcels in the extra",
        {'{"parcels": parcels}': '{"count": parcels}'},
        says="at ['parcels']",
    ),
    Wrong(
        "12.2",
        "assets or time",
        {"AssetAndTimeSchedule": "AssetOrTimeSchedule"},
        says="The time schedule alone",
    ),
    Wrong(
        "12.2",
        "any asset",
        {"PACKED & LABELLED": "PACKED | LABELLED"},
        says="`parcels_labelled` alone",
    ),
    Wrong("12.2", "Berlin", {'"UTC"': '"Europe/Berlin"'}, says="seen: Thu 2026-01-01 05:00"),
    Wrong("12.2", "London", {'"UTC"': '"Europe/London"'}, says="seen: Sun 2026-03-29 05:00"),
    Wrong("12.2", "weekends", {"0 6 * * *": "0 6 * * 0,6"}, says="expected: Mon 2026-01-05 06:00"),
    Wrong(
        "12.2",
        "Python's and",
        {"PACKED & LABELLED": "PACKED and LABELLED"},
        says="seen: ['parcels_labelled']",
    ),
    Wrong("12.2", "a cron string as the timetable", {CRON: '"0 6 * * *"'}, says="AttributeError"),
    Right(
        "12.2",
        "Tokyo, and every weekday by name",
        {CRON: 'CronTriggerTimetable("0 15 * * sun-sat", timezone="Asia/Tokyo")'},
    ),
    Right(
        "12.2",
        "two crons",
        {
            CRON: 'MultipleCronTriggerTimetable("0 6 * * 1-5", "0 6 * * 0,6", timezone="UTC")',
            "Schedule, CronTrigger": "Schedule, MultipleCronTrigger",
        },
    ),
    Wrong(
        "12.3",
        "an unpartitioned consumer",
        {"PartitionedAssetTimetable(assets=PAID & INSPECTED)": "PAID & INSPECTED"},
        says="is not partitioned",
    ),
    Constant(
        "12.3",
        "a fixed id",
        {"dag_run.partition_key": '"box-1"'},
        says="returns the id of the container",
    ),
    Wrong(
        "12.3",
        "a list of assets",
        {"assets=PAID & INSPECTED": "assets=[PAID, INSPECTED]"},
        says="cannot parse",
    ),
    Wrong(
        "12.4",
        "moves the watermark first",
        {SEND: "", SET_WATERMARK: SET_WATERMARK + SEND},
        says="must fail and lose no asset event",
    ),
    Wrong(
        "12.4",
        "sends the event at the watermark again",
        {" if event.timestamp.isoformat() != watermark": ""},
        says="repeats the last event",
    ),
    Right(
        "12.4",
        "an event id as the watermark",
        {
            '"2000-01-01T00:00:00+00:00"': "0",
            ".after(watermark)": "",
            "event.timestamp.isoformat() != watermark": "event.id > watermark",
            "events[-1].timestamp.isoformat()": "events[-1].id",
        },
    ),
    Wrong(
        "12.4",
        "one send for each event",
        {SEND: "        for event in events:\n            send([event.extra])\n"},
        says="That is the newest asset event alone",
    ),
    Wrong("12.1", "every town", {"if parcels:": "if parcels >= 0:"}, says="emits no asset event"),
    Wrong("12.1", "omits one parcel", {"if parcels:": "if parcels > 1:"}, says="For each town"),
    Wrong(
        "12.1",
        "stops at a town without parcels",
        {"if parcels:": "if not parcels:\n                return\n            else:"},
        says="For each town",
    ),
    Wrong(
        "12.1",
        "a consumer without a schedule",
        {", schedule=[RESTOCKED]": ""},
        says="`recount_warehouse` runs for each",
    ),
    Wrong(
        "12.2",
        "packed parcels are enough",
        {"PACKED & LABELLED": "PACKED & (PACKED | LABELLED)"},
        says="`parcels_packed` alone",
    ),
    Wrong("12.2", "another start date", {"2026, 1, 1": "2026, 2, 1"}, says="Keep the `start_date`"),
    Right("12.2", "catchup", {"schedule=SCHEDULE": "schedule=SCHEDULE, catchup=True"}),
    Wrong("12.3", "either asset", {"PAID & INSPECTED": "PAID | INSPECTED"}, says="runs once for"),
    Wrong("12.3", "the first id only", {'paid.json"))': 'paid.json")[:1])'}, says="runs once for"),
    Wrong("12.4", "another task id", {"notify(": "send_scans("}, says="the task `notify`"),
    Wrong("12.4", "newest first", {SEND: SEND.replace("events]", "events[::-1]]")}, says="oldest"),
    Wrong(
        "12.4",
        "drops equal extras",
        {SEND: "        send(list({str(e.extra): e.extra for e in events}.values()))\n"},
        says="all unsent events",
    ),
    Wrong(
        "12.4",
        "recognizes the last sent event by its extra",
        {
            "event.timestamp.isoformat() != watermark": 'event.extra != state.get("extra")',
            SET_WATERMARK: f'{SET_WATERMARK}            state.set("extra", events[-1].extra)\n',
        },
        says="all unsent events",
    ),
    Wrong("12.4", "no watermark", {SET_WATERMARK: "            pass\n"}, says="Keep a watermark"),
    Wrong(
        "12.4",
        "catches the error of send",
        {SEND: f"        try:\n    {SEND}        except ConnectionError:\n            return\n"},
        says="the DAG run must fail",
    ),
    Wrong("12.4", "requires a new event", {"if events:": "if True:"}, says="must not fail"),
    Wrong(
        "12.4",
        "resets the watermark if nothing is new",
        {SET_WATERMARK: f"{SET_WATERMARK}        else:\n            {RESET_WATERMARK}"},
        says="after a DAG run with no new event",
    ),
    Wrong(
        "12.4",
        "the current time as the watermark",
        {"events[-1].timestamp": "pendulum.now()", "import lake": "import lake\nimport pendulum"},
        says="the time after the call of `send`",
    ),
]
