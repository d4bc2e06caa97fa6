from daglab.authoring.proofs import Constant, Right, Wrong

SPLIT = "@task(multiple_outputs=True)\n    def split():"
READ_CART = 'cart = lake.read_json("02/ex1/cart.json")'
CART_PRICES = 'line["price"] for line in cart["lines"]'
PICK = '[total for total in totals if total >= params["limit"]]'
DISCOUNT = 'off.get(str(cart["customer"]), 0)'
COUNTS = 'dict(Counter(data["items"])) if version == 1 else data["counts"]'
EXPORT = 'lake.write_json(key, lake.read_json("02/ex5/website.json"))'

ANSWERS = [
    Wrong(
        "2.1", "single output", {"(multiple_outputs=True)": ""}, says="`multiple_outputs` is off"
    ),
    Wrong("2.1", "second split", {'add_up(parts["': 'add_up(split()["'}, says="a second `split`"),
    Wrong(
        "2.1",
        "reads at parse time",
        {READ_CART: "pass", "@dag": f"{READ_CART}\n\n@dag"},
        says="cannot parse",
    ),
    Wrong(
        "2.1",
        "add_up reads the cart",
        {"return sum(prices)": f"{READ_CART}\n        return sum({CART_PRICES})"},
        says="One task, `split`, reads the cart",
    ),
    Wrong("2.1", "sorted prices", {": prices}": ": sorted(prices)}"}, says="price of each line"),
    Wrong(
        "2.1",
        "drops a price of 0",
        {'in cart["lines"]': 'in cart["lines"] if line["price"]'},
        says="price of each line",
    ),
    Wrong("2.1", "third XCom", {": prices}": ': prices, "cart": cart}'}, says="stores two XComs"),
    Wrong(
        "2.1",
        "passes the whole dict",
        {'add_up(parts["prices"])': "add_up(parts)", "sum(prices)": 'sum(prices["prices"])'},
        says="`add_up` also contain",
    ),
    Right("2.1", "return annotation", {SPLIT: "@task\n    def split() -> dict:"}),
    Wrong("2.2", "other default", {"Param(50": "Param(10"}, says="default value of `limit`"),
    Wrong("2.2", "no minimum", {", minimum=0": ""}, says="with the limit -1"),
    Wrong("2.2", "accepts fractions", {'"integer"': '"number"'}, says="with the limit 2.5"),
    Wrong("2.2", "accepts null", {'"integer"': '["integer", "null"]'}, says="with the limit None"),
    Wrong("2.2", "rejects 0", {"minimum=0": "minimum=1"}, says="refused to trigger"),
    Wrong(
        "2.2",
        "limit of 0 becomes 50",
        {'"limit"]]': '"limit"] + 50 * (not params["limit"])]'},
        says="`limit` or more",
    ),
    Wrong("2.2", "excludes the limit", {">=": ">"}, says="The total 50 is missing"),
    Wrong("2.2", "sorts", {PICK: f"sorted({PICK})"}, says="in their original order"),
    Wrong("2.2", "None for an empty list", {PICK: f"{PICK} or None"}, says="seen: None"),
    Wrong(
        "2.2",
        "reads the newest object",
        {'f"02/ex2/{ds}.json"': 'lake.keys("02/ex2/")[-1]'},
        says="the list of another day",
    ),
    Constant("2.2", "constant list", {PICK: "[50, 120]"}, says="seen: [50, 120]"),
    Right(
        "2.2",
        "context as keyword arguments",
        {"(ds, params):": "(**c):\n        ds, params = c['ds'], c['params']"},
    ),
    Right(
        "2.2",
        "late start date",
        {
            "import lake": "import datetime\nimport lake",
            "@dag(": "@dag(start_date=datetime.datetime(2026, 1, 1), ",
        },
    ),
    Wrong(
        "2.3",
        "integer keys",
        {'str(cart["customer"])': 'cart["customer"]'},
        says="without any discount",
    ),
    Wrong("2.3", "returns bytes", {'read_json("02/ex3/carts': 'read("02/ex3/carts'}, says="bytes"),
    Wrong(
        "2.3",
        "removes a task",
        {"discounts())": "{})", "(rows, off):": "(rows, off):\n        off = discounts.function()"},
        says="keeps its three tasks",
    ),
    Wrong(
        "2.3",
        "omits unknown customers",
        {"in rows]": 'in rows if str(cart["customer"]) in off]'},
        says="get no discount",
    ),
    Wrong(
        "2.3",
        "discount for the first cart only",
        {"off.get(": "off.pop("},
        says="the total of each cart minus",
    ),
    Wrong(
        "2.3",
        "truncates discounts",
        {'row["euros_off"]': 'int(row["euros_off"])'},
        says="the total of each cart minus",
    ),
    Right(
        "2.3",
        "restores integer keys",
        {DISCOUNT: '{int(k): v for k, v in off.items()}.get(cart["customer"], 0)'},
    ),
    Wrong("2.4", "ignores version 1", {"version == 1": "False"}, says="A cart of version 1"),
    Wrong(
        "2.4",
        "counts only adjacent items",
        {
            "from collections import Counter": "from itertools import groupby",
            'dict(Counter(data["items"]))': '{k: len(list(g)) for k, g in groupby(data["items"])}',
        },
        says="A cart of version 1",
    ),
    Wrong(
        "2.4",
        "empty counts select version 1",
        {COUNTS: 'data.get("counts") or dict(Counter(data["items"]))'},
        says="A cart of version 2",
    ),
    Wrong(
        "2.4",
        "returns a dict",
        {'SavedCart(data["customer"], counts)': '{"customer": data["customer"], "counts": counts}'},
        says="deserialized as a `SavedCart`",
    ),
    Right("2.4", "detects the version by its key", {"version == 1": '"items" in data'}),
    Wrong(
        "2.5",
        "one key for all DAG runs",
        {"{run_id}/": ""},
        says="Two DAG runs used the object key",
    ),
    Wrong(
        "2.5",
        "key from the content",
        {"{run_id}/all": "{len(lake.read('02/ex5/website.json'))}/all"},
        says="Two DAG runs used the object key",
    ),
    Wrong("2.5", "other prefix", {"02/ex5/{run_id}": "02/other/{run_id}"}, says="under `02/ex5/`"),
    Wrong(
        "2.5",
        "export takes no copy",
        {EXPORT: 'key = "02/ex5/website.json"'},
        says="`export` stores its list",
    ),
    Wrong(
        "2.5",
        "abandoned reads the website",
        {"lake.read_json(source) if": 'lake.read_json("02/ex5/website.json") if'},
        says="the copy that `export` stored",
    ),
    Wrong(
        "2.5",
        "also pushes the list",
        {
            "export(run_id):": "export(run_id, ti):",
            EXPORT: f'{EXPORT}\n        ti.xcom_push("carts", lake.read_json(key))',
        },
        says="returns only the object key",
    ),
    Constant("2.5", "constant sum", {"return sum(": "return 9 or sum("}, says="seen: 9"),
    Right(
        "2.5",
        "random keys",
        {"import lake": "import uuid\nimport lake", "{run_id}": "{uuid.uuid4()}"},
    ),
]
