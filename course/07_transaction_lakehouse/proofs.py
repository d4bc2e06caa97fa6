"""Incorrect answers and alternative correct answers for the checks of lesson 07."""

from daglab.authoring.proofs import Constant, Right, Wrong

LIST_INBOX = 'lake.keys("07/ex1/inbox/")'
SOURCE_TASK_KEYS = "triggering_asset_events[INBOX][0].source_task_instance.xcom_pull()"
READ_LIMIT = 'float(Variable.get("transaction_alert_amount", default=500))'
OBJECT_NAME = "f\"{row['terminal']}-{row['number']}\""
READ_TERMINAL_ROWS = 'lake.read_json("07/ex3/from_terminals.json")'
SKIP_ARCHIVE = 'raise AirflowSkipException("No full group")'
READ_DAY = "rows = [lake.read_json(key) for key in keys]"
WRITE_DAY = 'lake.write(f"07/ex5/parquet/{name}.parquet", pd.DataFrame(rows).to_parquet())'
REMOVE_DAY = "        for key in keys:\n            lake.remove(key)\n"

ANSWERS = [
    Wrong(
        "7.1",
        "keys of the triggering event only",
        {"screen():": "screen(triggering_asset_events=None):", LIST_INBOX: SOURCE_TASK_KEYS},
        says="while the consumer was paused",
    ),
    Wrong("7.1", "first 100 keys", {LIST_INBOX: f"{LIST_INBOX}[:100]"}, says="every transaction"),
    Wrong("7.1", "500 is accepted", {">= 500": "> 500"}, says="contains an unexpected row"),
    Wrong("7.1", "inputs are not removed", {"lake.remove(key)": "pass"}, says="the inbox is empty"),
    Wrong(
        "7.1", "no schedule", {"(schedule=[INBOX])": ""}, says="did not run after an asset event"
    ),
    Wrong(
        "7.1",
        "index as the output key",
        {
            f"for key in {LIST_INBOX}": f"for index, key in enumerate({LIST_INBOX})",
            'key.replace("inbox", folder)': 'f"07/ex1/{folder}/{index}.json"',
        },
        says="after a second DAG run",
    ),
    Right("7.1", "reverse order", {LIST_INBOX: f"reversed({LIST_INBOX})"}),
    Wrong("7.2", "counts the limit", {"> limit": ">= limit"}, says="or more."),
    Wrong("7.2", "integer limit", {"float(Var": "int(Var"}, says="without dropping decimal places"),
    Wrong(
        "7.2",
        "truncated limit",
        {READ_LIMIT: f"int({READ_LIMIT})"},
        says="without dropping decimal places",
    ),
    Wrong(
        "7.2",
        "a limit of 0 becomes 500",
        {"default=500))": "default=0)) or 500"},
        says="the current value of the Variable",
    ),
    Wrong(
        "7.2", "no default", {", default=500": ""}, says="`transaction_alert_amount` does not exist"
    ),
    Wrong(
        "7.2",
        "set drops equal amounts",
        {
            'sum(row["amount"] > limit for row in rows)': (
                'len({row["amount"] for row in rows if row["amount"] > limit})'
            )
        },
        says="how many amounts are above the limit",
    ),
    Constant("7.2", "hard-coded limit", {READ_LIMIT: "500"}, says="are above the limit"),
    Right(
        "7.2",
        "default of None",
        {READ_LIMIT: 'float(Variable.get("transaction_alert_amount", default=None) or "500")'},
    ),
    Wrong("7.3", "number only", {OBJECT_NAME: 'row["number"]'}, says="numbers its own"),
    Wrong("7.3", "no separator", {"']}-{row": "']}{row"}, says="is missing 1 of 6 rows"),
    Wrong(
        "7.3",
        "list index",
        {
            f"row in {READ_TERMINAL_ROWS}": f"index, row in enumerate({READ_TERMINAL_ROWS})",
            OBJECT_NAME: "index",
        },
        says="sent again or in a different order",
    ),
    Wrong(
        "7.3",
        "logical date in the key",
        {"def store():": "def store(ds=None):", "stored/{name}": "stored/{ds}/{name}"},
        says="sent again or in a different order",
    ),
    Wrong("7.3", "built-in hash", {OBJECT_NAME: f"hash({OBJECT_NAME})"}, says="calls `hash`"),
    Right("7.3", "one prefix for each terminal", {"']}-{row": "']}/{row"}),
    Wrong("7.4", "no schedule", {"(schedule=[OLD])": ""}, says="is scheduled on `OLD`"),
    Wrong("7.4", "default pool", {', pool="parquet_writer"': ""}, says="in the pool"),
    Wrong("7.4", "first group only", {"in groups:": "in groups[:1]:"}, says="every full group"),
    Wrong(
        "7.4",
        "file name repeats in the next DAG run",
        {"PurePosixPath(keys[0]).stem": "groups.index(keys)"},
        says="a separate Parquet file",
    ),
    Wrong(
        "7.4",
        "removes the remainder",
        {
            "            for key in keys:\n                lake.remove(key)": (
                "        for key in waiting:\n            lake.remove(key)"
            )
        },
        says="keeps all other objects",
    ),
    Wrong(
        "7.4", "event without a write", {SKIP_ARCHIVE: "return"}, says="if it wrote a Parquet file"
    ),
    Wrong(
        "7.4",
        "event for an empty prefix",
        {"if not groups:": "if waiting and not groups:"},
        says="for an input count of 0",
    ),
    Constant(
        "7.4",
        "hard-coded group size",
        {'int(Variable.get("transactions_per_archive"))': "4"},
        says="gives the size of a group",
    ),
    Right(
        "7.4",
        "interleaved groups with the run id in the key",
        {
            "waiting[n * size : (n + 1) * size]": "waiting[n :: len(waiting) // size][:size]",
            "def archive():": "def archive(run_id=None):",
            "PurePosixPath(keys[0]).stem": 'f"{run_id}-{groups.index(keys)}"',
        },
    ),
    Wrong(
        "7.5",
        "ignores invalid JSON",
        {READ_DAY: "rows = [lake.read_json(k) for k in keys if lake.read(k).endswith(b'}')]"},
        says="An object that is not JSON still fails",
    ),
    Wrong(
        "7.5",
        "converts a value that Parquet cannot store",
        {"pd.DataFrame(rows)": 'pd.DataFrame(rows).astype({"amount": float})'},
        says="that Parquet cannot store still fails",
    ),
    Wrong(
        "7.5",
        "removes before the write",
        {REMOVE_DAY: "", READ_DAY: f"{READ_DAY}\n{REMOVE_DAY}"},
        says="loses no transaction",
    ),
    Wrong(
        "7.5",
        "constant file name",
        {'rows[0]["transaction_id"]': '"day"'},
        says="each transaction is stored exactly once",
    ),
    Wrong("7.5", "inputs are not removed", {REMOVE_DAY: ""}, says="`07/ex5/json/` is empty"),
    Right(
        "7.5",
        "one file for each transaction",
        {
            f"{READ_DAY}\n        if rows:": "for key in keys:\n"
            "            rows = [lake.read_json(key)]",
            f"{WRITE_DAY}\n{REMOVE_DAY}": f"{WRITE_DAY}\n            lake.remove(key)\n",
        },
    ),
]
