from daglab.authoring.proofs import Constant, Right, Wrong

RELATIVE_KEY = "source.removeprefix('13/ex1/inbox/')"
BATCH_KEY = 'triggering_asset_events[BATCHES][0].extra["key"]'
RETURN_SUM = "return sum(lake.read_json(key))"
NEW_ORDER_TEST = 'order["id"] not in account["orders"]'
CALL_SEND_MAIL = "        send_mail(order)\n"
KEEP_INVALID = '            lake.write(key.replace("/inbox/", "/damaged/"), lake.read(key))\n'
REMOVE_INVALID = "            lake.remove(key)\n"

ANSWERS = [
    Wrong(
        "13.1",
        "one key for each shop",
        {RELATIVE_KEY: "source.split('/')[-2]"},
        says="one object for each till",
    ),
    Wrong(
        "13.1",
        "random keys",
        {RELATIVE_KEY: "uuid.uuid4()", "import lake": "import uuid\nimport lake"},
        says="after a second DAG run",
    ),
    Wrong(
        "13.1",
        "keys from the content",
        {RELATIVE_KEY: "sum(lake.read_json(source))"},
        says="one object for each till",
    ),
    Wrong("13.1", "no filter", {" if amount > 0": ""}, says="amounts above 0"),
    Wrong(
        "13.1",
        "adds up distinct sums",
        {"sum(sum(": "sum({sum(", " in keys)": " in keys})"},
        says="the true total",
    ),
    Constant("13.1", "a fixed total", {"return sum(": "return 1 or sum("}, says="the true total"),
    Right("13.1", "flat keys", {RELATIVE_KEY: "source.replace('/', '_')"}),
    Wrong(
        "13.2",
        "the highest batch number",
        {BATCH_KEY: 'max(lake.keys("13/ex2/"), key=lambda key: (len(key), key))'},
        says="That is the sum of batch",
    ),
    Wrong(
        "13.2",
        "the newest event",
        {
            "@task": "@task(inlets=[BATCHES])",
            "report(triggering_asset_events": "report(inlet_events",
            BATCH_KEY: 'inlet_events[BATCHES][-1].extra["key"]',
        },
        says="repeats an old DAG run",
    ),
    Wrong(
        "13.2",
        "caches each sum",
        {
            RETURN_SUM: 'if not lake.keys(f"{key}.sum"):\n'
            '            lake.write_json(f"{key}.sum", sum(lake.read_json(key)))\n'
            '        return lake.read_json(f"{key}.sum")'
        },
        says="corrected and sent again",
    ),
    Constant(
        "13.2", "a fixed key", {BATCH_KEY: '"13/ex2/batch-10.json"'}, says="the sum of batch 10"
    ),
    Right(
        "13.2",
        "catchup",
        {
            "schedule=[BATCHES]": "schedule=BATCHES, catchup=True, start_date=datetime(2025, 1, 1)",
            "import lake": "from datetime import datetime\nimport lake",
        },
    ),
    Wrong(
        "13.3",
        "returns before the mail",
        {CALL_SEND_MAIL: f"    {CALL_SEND_MAIL}"},
        says="must send a mail",
    ),
    Wrong(
        "13.3",
        "sends the mail only for a new order or in a retry",
        {
            "def credit():": "def credit(ti):",
            CALL_SEND_MAIL: "        elif ti.try_number == 1:\n            return\n"
            + CALL_SEND_MAIL,
        },
        says="must send a mail",
    ),
    Wrong(
        "13.3",
        "remembers only the last order",
        {NEW_ORDER_TEST: 'order["id"] != account["orders"][-1]'},
        says="another DAG run for the first order",
    ),
    Wrong(
        "13.3",
        "searches the ids as text",
        {NEW_ORDER_TEST: 'order["id"] not in ",".join(account["orders"])'},
        says="credited once",
    ),
    Wrong(
        "13.3",
        "credits in the first try",
        {"def credit():": "def credit(ti):", NEW_ORDER_TEST: "ti.try_number == 1"},
        says="credited once",
    ),
    Wrong(
        "13.3",
        "removes the outage from send_mail",
        {'raise ConnectionError("The mail server does not answer")': "pass"},
        says="Do not change the function",
    ),
    Right(
        "13.3",
        "sends the mail first",
        {CALL_SEND_MAIL: "", "        account = ": f"{CALL_SEND_MAIL}        account = "},
    ),
    Wrong("13.4", "deletes invalid files", {KEEP_INVALID: ""}, says="must be kept unchanged"),
    Wrong(
        "13.4",
        "strips invalid files",
        {"lake.read(key))": "lake.read(key).strip())"},
        says="must be kept unchanged",
    ),
    Wrong(
        "13.4",
        "archives invalid files",
        {'"/damaged/"': '"/archive/damaged/"'},
        says="must not be stored in",
    ),
    Wrong(
        "13.4",
        "fails on a binary file",
        {
            "except ValueError": "except json.JSONDecodeError",
            "import logging": "import json, logging",
        },
        says="must succeed",
    ),
    Wrong(
        "13.4",
        "rejects an empty list",
        {"= lake.read_json(key)": '= lake.read_json(key) or int("empty")'},
        says="every good file must be moved",
    ),
    Wrong(
        "13.4",
        "changes the file name",
        {'"/inbox/", "/archive/"': '"inbox", "archive"'},
        says="with the same file name",
    ),
    Wrong("13.4", "leaves invalid files in front", {REMOVE_INVALID: ""}, says="every good file"),
    Wrong("13.4", "four files in a DAG run", {"[:3]": "[:4]"}, says="three files at most"),
    Right(
        "13.4",
        "skips invalid files",
        {
            KEEP_INVALID + REMOVE_INVALID: "",
            "[:3]:": ":\n        if moved == 3:\n            break",
        },
    ),
    Right("13.4", "one file in a DAG run", {"[:3]": "[:1]"}),
]
