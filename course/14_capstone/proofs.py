from daglab.authoring.proofs import Constant, Right, Wrong

READ_LEDGER_IDS = 'written = {row["transaction_id"] for row in ledger_rows()}'
WRITE = 'write_parquet(f"14/ex2/parquet/{uuid4()}.parquet", pd.DataFrame(new))'
REMOVE = "        for key in keys:\n            lake.remove(key)\n"
WITH_DATES = "pd.DataFrame(new).assign(day=lambda table: pd.to_datetime(table.day).dt.date)"
IF_NEW = "        if new:\n"

READ_DONE_IDS = (
    'written = {id_ for key in lake.keys("14/ex2/done/") for id_ in lake.read_json(key)}'
)
WRITE_DONE_IDS = '        lake.write_json(f"14/ex2/done/{uuid4()}.json", list(pending))\n'

MERGE_EACH_DAY = """for day, table in pd.DataFrame(new).groupby("day"):
                path = f"14/ex2/parquet/day={day}/all.parquet"
                merged = pd.concat([*map(read_parquet, lake.keys(path)), table])
                write_parquet(path, merged.drop_duplicates("transaction_id"))"""

# A plan is written before its Parquet file, and counts only when that file exists.
READ_PLANNED_IDS = """written = {
            id_
            for key in lake.keys("14/ex2/plans/")
            if lake.keys(key.replace("plans", "parquet"))
            for id_ in lake.read_json(key)
        }"""
PLAN_THEN_WRITE = """name = f"{uuid4()}.parquet"
            lake.write_json(f"14/ex2/plans/{name}", [row["transaction_id"] for row in new])
            write_parquet(f"14/ex2/parquet/{name}", pd.DataFrame(new))"""

NO_RUN_LIMIT = {", max_active_runs=1)\ndef split": ")\ndef split"}
REJECTED_ITEM = '{"line": line, "reason": reason}'
VALID_ROW = "append(json.loads(line))"
SKIP_IF_IDLE = 'raise AirflowSkipException("Nothing is pending")'

ANSWERS = [
    Wrong("14.1", "no schedule", {"schedule=[INBOX], ": ""}, says="scheduled on `ledger_inbox`"),
    Wrong("14.1", "no concurrency limit", NO_RUN_LIMIT, says="never work concurrently"),
    Wrong(
        "14.1",
        "only the emitting tasks are in the pool",
        NO_RUN_LIMIT | {"@task\n": '@task(pool="parquet_writer")\n'},
        says="never work concurrently",
    ),
    Right(
        "14.1",
        "the pool, with catchup",
        {
            "max_active_runs=1": "catchup=True, start_date=datetime(2025, 1, 1)",
            "import date\n": "import date, datetime\n",
            "multiple_outputs=True": 'multiple_outputs=True, pool="parquet_writer"',
        },
    ),
    Wrong(
        "14.1",
        "keeps the deliveries",
        {"lake.remove(key)": "pass"},
        says="and removes every delivery",
    ),
    Wrong(
        "14.1",
        "fails on a line that is not an object",
        {"ValueError, TypeError, KeyError": "ValueError, KeyError"},
        says="does not fail on invalid lines",
    ),
    Wrong(
        "14.1",
        "drops an unterminated last line",
        {".splitlines()": '.split("\\n")[:-1]'},
        says="The valid transactions are stored",
    ),
    Wrong(
        "14.1",
        "drops additional fields",
        {VALID_ROW: 'append({k: v for k, v in json.loads(line).items() if k != "note"})'},
        says="unchanged",
    ),
    Wrong(
        "14.1",
        "adds a field",
        {VALID_ROW: 'append(json.loads(line) | {"source": key})'},
        says="unchanged",
    ),
    Wrong("14.1", "no reason", {REJECTED_ITEM: '{"line": line}'}, says="and a `reason`"),
    Wrong(
        "14.1",
        "strips characters instead of the suffix",
        {"PurePosixPath(key).stem": "PurePosixPath(key).name.rstrip('.jsonl')"},
        says="The valid transactions are stored",
    ),
    Wrong(
        "14.1",
        "counts only the last delivery",
        {"counts[kind] += ": "counts[kind] = "},
        says="number of events for `ledger_rejected`",
    ),
    Wrong(
        "14.1",
        "accepts an ISO week date",
        {'.isoformat() != row["day"]': ' and len(row["day"]) != 10'},
        says="2026-W10-1",
    ),
    Wrong(
        "14.1",
        "random keys",
        {
            "{PurePosixPath(key).stem}": "{uuid4()}",
            "import json": "import json\nfrom uuid import *",
        },
        says="more than once after a valid delivery was sent again",
    ),
    Wrong(
        "14.1",
        "accepts any ISO date",
        {'.isoformat() != row["day"]': " is None"},
        says="20260302",
    ),
    Constant(
        "14.1",
        "fixed counts",
        {"return counts": 'return {"valid": 7, "rejected": 11}'},
        says="number of events for `ledger_valid`",
    ),
    Right(
        "14.1",
        "outputs named by a hash, and empty lists kept",
        {
            "import json": "import hashlib\nimport json",
            "PurePosixPath(key).stem": "hashlib.sha256(key.encode()).hexdigest()",
            "if items:": "if True:",
        },
    ),
    Wrong(
        "14.1",
        "accepts true as an integer",
        {'type(row["cents"]) is not int': 'not isinstance(row["cents"], int)'},
        says='"cents": true',
    ),
    Wrong("14.1", "raises an exception", {".decode()": ".decoded()"}, says="AttributeError"),
    Wrong(
        "14.2",
        "no concurrency limit",
        {"[PENDING], max_active_runs=1": "[PENDING]"},
        says="never work concurrently",
    ),
    Wrong(
        "14.2",
        "a report on the wrong asset",
        {"schedule=[PARQUET]": "schedule=[PENDING]"},
        says="scheduled on `ledger_parquet`",
    ),
    Wrong(
        "14.2",
        "fails if nothing is pending",
        {SKIP_IF_IDLE: 'raise ValueError("Nothing is pending")'},
        says="If nothing is pending",
    ),
    Wrong("14.2", "emits if nothing is pending", {SKIP_IF_IDLE: "return"}, says="otherwise none"),
    Wrong(
        "14.2",
        "skips if nothing is new",
        {REMOVE: f"{REMOVE}        if not new:\n            raise AirflowSkipException\n"},
        says="new or not",
    ),
    Wrong("14.2", "keeps the pending objects", {REMOVE: ""}, says="removes the pending objects"),
    Wrong(
        "14.2",
        "two files with both days",
        {
            WRITE: "for rows in (new[:7], new[7:]):\n                "
            + WRITE.replace("(new)", "(rows)")
        },
        says="or one for each `day`",
    ),
    Wrong(
        "14.2",
        "does not call write_parquet",
        {
            WRITE: WRITE.replace("write_parquet", "lake.write").replace(
                "(new)", "(new).to_parquet()"
            )
        },
        says="with `write_parquet`",
    ),
    Wrong(
        "14.2",
        "reports the last transaction of each merchant",
        {'] += row["cents"]': '] = row["cents"]'},
        says="each merchant's total",
    ),
    Wrong(
        "14.2",
        "loses rows: overwrites a file named after its input keys",
        {"{uuid4()}": "{'+'.join(key[-12:-5] for key in keys)}"},
        says="objects with earlier keys",
    ),
    Wrong(
        "14.2",
        "duplicates rows: a file named after its inputs",
        {
            READ_LEDGER_IDS: "written = set()",
            "{uuid4()}": "{'+'.join(key[-12:-5] for key in keys)}",
        },
        says="more than once after the inputs were sent again, with new input",
    ),
    Wrong(
        "14.2",
        "duplicates rows: records the ids after the write",
        {READ_LEDGER_IDS: READ_DONE_IDS, REMOVE: WRITE_DONE_IDS + REMOVE},
        says="more than once after a crash",
    ),
    Wrong(
        "14.2",
        "loses rows: removes before the write",
        {REMOVE: "", IF_NEW: REMOVE + IF_NEW},
        says="rows after a write failed",
    ),
    Wrong(
        "14.2",
        "loses rows: lists again to clean up",
        {"        for key in keys:\n": '        for key in lake.keys("14/ex2/pending/"):\n'},
        says="which removed it",
    ),
    Constant(
        "14.2",
        "loses rows: a fixed file name",
        {"{uuid4()}": "all"},
        says="rows after the inputs were sent again, with new input",
    ),
    Right(
        "14.2",
        "merges into one file for each day, in the pool",
        {
            READ_LEDGER_IDS: "written = set()",
            WRITE: MERGE_EACH_DAY,
            "[PENDING], max_active_runs=1": "[PENDING]",
            "outlets=[PARQUET]": 'outlets=[PARQUET], pool="parquet_writer"',
        },
    ),
    Right(
        "14.2", "writes a plan first", {READ_LEDGER_IDS: READ_PLANNED_IDS, WRITE: PLAN_THEN_WRITE}
    ),
    Wrong(
        "14.2", "raises an exception", {"pending.items()": "pending.item()"}, says="AttributeError"
    ),
    Right(
        "14.2",
        "the day as a Parquet date",
        {"pd.DataFrame(new)": WITH_DATES},
    ),
]
