"""Incorrect answers and alternative correct answers for the checks of lesson 06."""

from daglab.authoring.proofs import Constant, Right, Wrong

REFUNDS_OUTLET = "@task(outlets=[REFUNDS])"
STORE_REFUNDS = "    store(fetch())\n"
PAYOUTS_ASSET = 'Asset(name="payouts", uri="s3://shop/06/ex2/payouts.json")'
SKIP_DISPUTES = 'raise AirflowSkipException("No disputes")'
READ_DISPUTES = '        disputes = lake.read_json("06/ex3/from_bank.json")\n'
WRITE_DISPUTES = 'lake.write_json("06/ex3/disputes.json", disputes)'
SETTLE_CONDITION = "(CARD | BANK) & RATE"
SKIP_ORDERS = 'raise AirflowSkipException(f"Nothing for {key}")'
WRITE_ORDERS = "lake.write_json(key, amounts)"
CALL_ORDER_TASKS = "store_large()\n    store_small()"
IMPORT_TIMETABLES = {
    "from airflow.sdk import ": "from airflow.sdk import "
    "AssetOrTimeSchedule, AssetTriggeredTimetable, CronTriggerTimetable, "
}
REFUNDS_OR_YEARLY = (
    'AssetOrTimeSchedule(timetable=CronTriggerTimetable("@yearly", timezone="UTC"), assets=REFUNDS)'
)
BATCHED_PAYOUTS = f"AssetTriggeredTimetable({PAYOUTS_ASSET}, batch_asset_events=True)"


def add_announce_task(dependencies: str, trigger_rule: str = "all_success") -> dict[str, str]:
    """Return edits that move the outlet of 6.1 to a task `announce`, with `dependencies`."""
    return {
        REFUNDS_OUTLET: "@task",
        STORE_REFUNDS: f"""\
    @task(outlets=[REFUNDS], trigger_rule="{trigger_rule}")
    def announce():
        print("Imported")

    refunds = fetch()
    {dependencies}
""",
    }


ANSWERS = [
    Wrong(
        "6.1",
        "outlet on the fetch task",
        {REFUNDS_OUTLET: "@task", "@task\n    def fetch": f"{REFUNDS_OUTLET}\n    def fetch"},
        says="never runs before the new refunds are stored",
    ),
    Wrong(
        "6.1",
        "outlet task parallel to the write",
        add_announce_task("refunds >> [store(refunds), announce()]"),
        says="can emit the event before the data is stored",
    ),
    Wrong(
        "6.1",
        "outlet task waits for either upstream task",
        add_announce_task("[refunds, store(refunds)] >> announce()", "one_success"),
        says="can emit the event before the data is stored",
    ),
    Wrong(
        "6.1",
        "event after a failed import",
        add_announce_task("store(refunds) >> announce()", "all_done"),
        says="after an import that could not read the refunds",
    ),
    Wrong("6.1", "no outlet", {REFUNDS_OUTLET: "@task"}, says="produces the asset `REFUNDS`"),
    Wrong("6.1", "no schedule", {"(schedule=[REFUNDS])": ""}, says="runs once after each DAG run"),
    Wrong(
        "6.1",
        "additional time schedule",
        IMPORT_TIMETABLES | {"schedule=[REFUNDS]": f"schedule={REFUNDS_OR_YEARLY}"},
        says="has a time schedule",
    ),
    Wrong(
        "6.1",
        "empty import is not stored",
        {"        lake.write_json(": "        if refunds:\n            lake.write_json("},
        says="the sum of the refunds before the import",
    ),
    Constant("6.1", "hard-coded sum", {"return sum(": "return 45 or sum("}, says="seen: 45"),
    Right("6.1", "schedule without a list", {"schedule=[REFUNDS]": "schedule=REFUNDS"}),
    Right("6.1", "outlet task after the write", add_announce_task("store(refunds) >> announce()")),
    Wrong("6.2", "name without URI", {PAYOUTS_ASSET: 'Asset("payouts")'}, says="conflicts with"),
    Wrong(
        "6.2",
        "waits for a second asset",
        {PAYOUTS_ASSET: f'{PAYOUTS_ASSET}, Asset("s3://shop/06/ex2/*")'},
        says="runs for each asset event",
    ),
    Wrong(
        "6.2",
        "batched events",
        IMPORT_TIMETABLES | {f"[{PAYOUTS_ASSET}]": BATCHED_PAYOUTS},
        says="can share one DAG run",
    ),
    Wrong(
        "6.2",
        "pauses after a failed run",
        {"@dag(": "@dag(max_consecutive_failed_dag_runs=1, "},
        says="followed a failed DAG run",
    ),
    Constant("6.2", "hard-coded count", {"return len(": "return 3 or len("}, says="seen: 3"),
    Right("6.2", "asset reference", {PAYOUTS_ASSET: 'Asset.ref(name="payouts")'}),
    Wrong("6.3", "returns for an empty list", {SKIP_DISPUTES: "return"}, says="`store` succeeded"),
    Wrong(
        "6.3",
        "fails for an empty list",
        {SKIP_DISPUTES: 'raise ValueError("No disputes")'},
        says="emits no asset event and does not fail",
    ),
    Wrong(
        "6.3",
        "skips invalid JSON",
        {
            READ_DISPUTES: f"        try:\n    {READ_DISPUTES}"
            "        except ValueError:\n            disputes = []\n"
        },
        says="A skipped task is not a failed task",
    ),
    Wrong(
        "6.3",
        "skips a file of 0 bytes",
        {
            READ_DISPUTES: '        if not lake.read("06/ex3/from_bank.json"):\n'
            f"            {SKIP_DISPUTES}\n{READ_DISPUTES}"
        },
        says="No task failed for a file of 0 bytes",
    ),
    Wrong("6.3", "no write", {WRITE_DISPUTES: "print(disputes)"}, says="stores them and emits"),
    Wrong(
        "6.3",
        "skips a single dispute",
        {"not disputes": "len(disputes) <= 1"},
        says="stores them and emits",
    ),
    Wrong(
        "6.3",
        "skips unchanged disputes",
        {"not disputes": 'disputes in ([], lake.read_json("06/ex3/disputes.json"))'},
        says="stores them and emits",
    ),
    Right("6.3", "compares with an empty list", {"not disputes": "disputes == []"}),
    Wrong(
        "6.4",
        "no parentheses",
        {SETTLE_CONDITION: "CARD | BANK & RATE"},
        says="needs a new exchange rate",
    ),
    Wrong(
        "6.4",
        "any two assets",
        {SETTLE_CONDITION: f"({SETTLE_CONDITION}) | (CARD & BANK)"},
        says="needs a new exchange rate",
    ),
    Wrong("6.4", "exchange rate only", {SETTLE_CONDITION: "RATE"}, says="needs new sales"),
    Wrong("6.4", "Python's or", {SETTLE_CONDITION: "[CARD or BANK, RATE]"}, says="is enough"),
    Wrong("6.4", "all three assets", {SETTLE_CONDITION: "[CARD, BANK, RATE]"}, says="is enough"),
    Right("6.4", "distributed condition", {SETTLE_CONDITION: "(CARD & RATE) | (RATE & BANK)"}),
    Wrong("6.5", "undeclared outlet", {"(outlets=[SMALL])": ""}, says="declares both assets"),
    Wrong("6.5", "returns for no amounts", {SKIP_ORDERS: "return"}, says="`store_large` succeeded"),
    Wrong(
        "6.5",
        "fails for no amounts",
        {SKIP_ORDERS: "raise ValueError(key)"},
        says="The DAG run succeeds",
    ),
    Wrong(
        "6.5",
        "100 is small",
        {"a >= 100": "a > 100", "a < 100": "a <= 100"},
        says="The list in `large.json`",
    ),
    Wrong("6.5", "drops 99.99", {"a < 100": "a <= 99"}, says="The list in `small.json`"),
    Wrong("6.5", "drops negative amounts", {"a < 100": "0 <= a < 100"}, says="`small.json`"),
    Wrong(
        "6.5",
        "sorted amounts",
        {WRITE_ORDERS: "lake.write_json(key, sorted(amounts))"},
        says="in their original order",
    ),
    Wrong(
        "6.5",
        "an amount of 0 counts as no amount",
        {"not amounts": "not any(amounts)"},
        says="one asset event if there are amounts",
    ),
    Wrong(
        "6.5",
        "event for a stale object",
        {"not amounts": "not amounts and not lake.keys(key)"},
        says="when there are no large orders",
    ),
    Wrong(
        "6.5",
        "skip propagates downstream",
        {CALL_ORDER_TASKS: "store_large() >> store_small()"},
        says="its upstream task `store_large` was skipped",
    ),
    Right(
        "6.5",
        "sequential tasks with a trigger rule",
        {
            CALL_ORDER_TASKS: "store_large() >> store_small()",
            "[SMALL])": '[SMALL], trigger_rule="none_failed")',
        },
    ),
]
