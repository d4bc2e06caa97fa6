"""Incorrect and alternative correct answers to the exercises of lesson 19."""

from daglab.authoring.proofs import Constant, Right, Wrong

TRIGGER = "FileDeleteTrigger(str(FLAG), poke_interval=0.5)"
LIST_NOTES = 'lake.keys("19/ex1/inbox/")'
ROLLUP_MAPPER = "RollupMapper(upstream_mapper=QUARTER, window=QuarterWindow())"
WEEK_MAPPER = 'StartOfWeekMapper(input_format="%Y-%m-%d")'
RAISE_SKIP = 'raise AirflowSkipException(f"Still missing: {sorted(missing)}")'
SUM_REFUNDS = "sum(lake.read_json(key) for key in keys)"
MAPPER_CONFIG = "partition_mapper_config={BUDGET: MONTHS}"

ANSWERS = [
    Wrong("19.1", "no watcher", {", watchers=[WATCHER]": ""}, says="has no watcher"),
    Wrong("19.1", "other flag file", {"returns.flag": "return.flag"}, says="must be triggered"),
    Wrong("19.1", "default interval", {", poke_interval=0.5": ""}, says="at least once a second"),
    Wrong(
        "19.1",
        "other asset name",
        {
            '"return_notes"': '"notes_19"',
            "s3://shop/19/ex1/inbox/": "notes_19",
            ", watchers=[WATCHER]": "",
        },
        says="keep their names",
    ),
    Wrong("19.1", "last note only", {LIST_NOTES: f"{LIST_NOTES}[-1:]"}, says="the last note only"),
    Wrong("19.1", "keeps the notes", {"lake.remove(key)": "pass"}, says="removes every note"),
    Wrong(
        "19.1", "None for no notes", {"return parcels": "return parcels or None"}, says="returns 0"
    ),
    Wrong(
        "19.1",
        "lists the notes twice",
        {"for key in keys:": f"for key in {LIST_NOTES}:"},
        says="removes only the notes",
    ),
    Right(
        "19.1",
        "directory trigger",
        {
            TRIGGER: "DirectoryFileDeleteTrigger("
            "directory=str(FLAG.parent), filename=FLAG.name, poke_interval=1)",
            "import FileDeleteTrigger": "import DirectoryFileDeleteTrigger",
        },
    ),
    Right(
        "19.1",
        "repeats until the inbox is empty",
        {
            f"keys = {LIST_NOTES}": f"parcels = 0\n        while keys := {LIST_NOTES}:",
            "parcels = sum(": "    parcels += sum(",
            "for key in keys:\n": "    for key in keys:\n    ",
        },
    ),
    Wrong("19.2", "no offset", {", run_offset=-1": ""}, says="the previous month"),
    Wrong("19.2", "fixed UTC offset", {"Europe/Paris": "Africa/Lagos"}, says="06:00 in Paris"),
    Wrong("19.2", "no catchup", {"catchup=True,": ""}, says="keeps the given"),
    Wrong(
        "19.2",
        "month from the due time",
        {
            "pay(partition_key)": "pay(dag_run)",
            "{partition_key}": "{dag_run.run_after.year}-{dag_run.run_after.month - 1:02}",
        },
        says="manually triggered",
    ),
    Constant(
        "19.2",
        "constant month",
        {"{partition_key}": "2026-01"},
        says="the month in the partition key",
    ),
    Wrong("19.3", "no window", {ROLLUP_MAPPER: "QUARTER"}, says="waits until all three months"),
    Wrong("19.3", "no input format", {'input_format="%Y-%m"': ""}, says="once for each quarter"),
    Wrong(
        "19.3",
        "other key format",
        {'input_format="%Y-%m"': 'input_format="%Y-%m", output_format="%Y-%m"'},
        says="key such as `2026-Q1`",
    ),
    Wrong(
        "19.4",
        "rollup",
        {
            WEEK_MAPPER: f"RollupMapper(upstream_mapper={WEEK_MAPPER}, window=WeekWindow())",
            "import Asset,": "import RollupMapper, WeekWindow, Asset,",
        },
        says="runs for each asset event",
    ),
    Wrong("19.4", "two tasks", {"    total()": "    total() >> total()"}, says="has one task"),
    Wrong("19.4", "sums an incomplete week", {RAISE_SKIP: "keys -= missing"}, says="is skipped"),
    Wrong(
        "19.4",
        "does not require Sunday",
        {
            RAISE_SKIP: f"if missing != {{max(keys)}}:\n                {RAISE_SKIP}\n"
            "            return 0"
        },
        says="is skipped",
    ),
    Wrong(
        "19.4",
        "drops duplicate amounts",
        {SUM_REFUNDS: "sum({lake.read_json(key) for key in keys})"},
        says="the sum of the refunds",
    ),
    Constant("19.4", "constant total", {SUM_REFUNDS: "7"}, says="the sum of the refunds"),
    Right(
        "19.4",
        "no mapper",
        {
            ", default_partition_mapper=WEEK": "",
            "import timedelta": "import date, timedelta",
            "def total(partition_date):": "def total(partition_key):\n"
            "        day = date.fromisoformat(partition_key)",
            "partition_date + timedelta(days=n)": "day + timedelta(days=n - day.weekday())",
        },
    ),
    Wrong(
        "19.5",
        "either asset",
        {"BUDGET & SPENDING": "BUDGET | SPENDING"},
        says="waits for asset events of both",
    ),
    Wrong(
        "19.5",
        "one mapper for both assets",
        {MAPPER_CONFIG: "default_partition_mapper=MONTHS"},
        says="once for each month",
    ),
]
