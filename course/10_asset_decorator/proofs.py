"""Incorrect answers and alternative correct answers for the checks of lesson 10."""

from daglab.authoring.proofs import Constant, Right, Wrong

YIELD_COUNT = 'yield Metadata(self, {"count": len(active)})'
WRITE_ACTIVE = 'lake.write_json("10/ex1/active.json", active)'
TOP_PRICE_ASSET = """\
@asset(schedule=retail_prices, uri="s3://shop/10/ex2/top.json")
def top_price(self, retail_prices):
    lake.write_json(key(self), max(lake.read_json(key(retail_prices)).values()))
"""
TOP_PRICE_DAG = """\
@dag(schedule=retail_prices)
def top_price():
    @task(outlets=[Asset(name="top_price", uri="s3://shop/10/ex2/top.json")])
    def store():
        lake.write_json("10/ex2/top.json", max(lake.read_json("10/ex2/retail.json").values()))

    store()


top_price()
"""
NEWEST_OFFER = 'context["inlet_events"][supplier_offer][-1]'
SELECT_OFFER = f"events[0] if events else {NEWEST_OFFER}"
UPLOAD_RETRIES = ", retries=2, retry_delay=timedelta(seconds=0)"
CALL_UPLOAD = "        upload(pages)"

ANSWERS = [
    Wrong("10.1", "no name", {'name="suppliers.active", ': ""}, says="keeps its name"),
    Wrong(
        "10.1",
        "no URI",
        {', uri="s3://shop/10/ex1/active.json"': ""},
        says="The URI of `suppliers.active`",
    ),
    Wrong(
        "10.1",
        "daily schedule",
        {"schedule=None": 'schedule="@daily"'},
        says="only when it is triggered manually",
    ),
    Wrong(
        "10.1",
        "no write for an empty list",
        {WRITE_ACTIVE: f"if active:\n        {WRITE_ACTIVE}"},
        says="still stores the list",
    ),
    Wrong("10.1", "returns the Metadata", {"yield ": "return "}, says="keeps its extra"),
    Wrong(
        "10.1",
        "additional key in the extra",
        {"len(active)}": 'len(active), "schema": 2}'},
        says="keeps its extra",
    ),
    Wrong(
        "10.1",
        "identity test for True",
        {'row["active"]': 'row["active"] is True'},
        says="still stores the list",
    ),
    Constant("10.1", "hard-coded count", {"len(active)": "4"}, says="at ['count']"),
    Right(
        "10.1",
        "outlet_events",
        {
            "(self)": "(self, outlet_events)",
            YIELD_COUNT: 'outlet_events[self].extra["count"] = len(active)',
        },
    ),
    Wrong(
        "10.2",
        "one asset from a @dag",
        {"import Asset, asset": "import Asset, asset, dag, task", TOP_PRICE_ASSET: TOP_PRICE_DAG},
        says="`top_price` is defined with `@asset`",
    ),
    Wrong(
        "10.2",
        "all scheduled on the supplier",
        {"schedule=retail_prices": "schedule=SUPPLIER_PRICES"},
        says="`bargains` runs when `retail_prices` has a new asset event",
    ),
    Wrong("10.2", "other URI", {"top.json": "top_price.json"}, says="`top_price` has the URI"),
    Wrong("10.2", "truncated prices", {"2 * price": "int(2 * price)"}, says="doubled prices"),
    Wrong("10.2", "20 is a bargain", {"price < 20": "price <= 20"}, says="priced under 20"),
    Wrong("10.2", "drops a price of 0", {"price < 20": "0 < price < 20"}, says="priced under 20"),
    Wrong("10.2", "highest item name", {".values()))": "))"}, says="the highest price"),
    Wrong(
        "10.2",
        "top price from the supplier's object",
        {"max(lake.read_json(key(retail_prices))": "2 * max(lake.read_json(key(SUPPLIER_PRICES))"},
        says="`top_price` reads `retail_prices`",
    ),
    Right(
        "10.2",
        "reference by URI",
        {"schedule=retail_prices": 'schedule=Asset.ref(uri="s3://shop/10/ex2/retail.json")'},
    ),
    Wrong(
        "10.3",
        "assumes an event",
        {SELECT_OFFER: "events[0]"},
        says="In a manually triggered DAG run",
    ),
    Wrong(
        "10.3",
        "oldest offer in a manual run",
        {"[supplier_offer][-1]": "[supplier_offer][0]"},
        says="uses the newest offer",
    ),
    Wrong("10.3", "newest event", {SELECT_OFFER: NEWEST_OFFER}, says="is repeated later"),
    Wrong(
        "10.3",
        "empty offer counts as missing",
        {".xcom_pull()": f".xcom_pull() or {NEWEST_OFFER}.source_task_instance.xcom_pull()"},
        says="for the second offer was repeated",
    ),
    Wrong(
        "10.3",
        "set drops equal prices",
        {"offer.values()": "set(offer.values())"},
        says="the sum of the prices in the offer",
    ),
    Constant("10.3", "hard-coded sum", {"sum(offer.values())": "1"}, says="seen: 1"),
    Right(
        "10.3",
        "triggering events or history",
        {SELECT_OFFER: '(events or context["inlet_events"][supplier_offer])[-1]'},
    ),
    Wrong(
        "10.4", "daily schedule", {"schedule=None": 'schedule="@daily"'}, says="stays an `@asset`"
    ),
    Wrong("10.4", "three retries", {"retries=2": "retries=3"}, says="allows 4 tries"),
    Wrong("10.4", "default delay", {", retry_delay=timedelta(seconds=0)": ""}, says="no delay"),
    Wrong(
        "10.4",
        "changed helper",
        {"raise ConnectionError": "raise TimeoutError"},
        says="`ask_supplier` is unchanged",
    ),
    Wrong(
        "10.4",
        "context argument under @task",
        {
            "supplier_stock(ti)": "supplier_stock(context)",
            "ti.try_number": 'context["ti"].try_number',
        },
        says="TypeError",
    ),
    Wrong(
        "10.4",
        "other object key",
        {'supplier_stock.uri.removeprefix("s3://shop/")': '"10/ex4/supplier_stock.json"'},
        says="still stores the return value",
    ),
    Wrong(
        "10.4",
        "counts retries",
        {"ti.try_number": "ti.try_number - 1"},
        says="still has an extra with",
    ),
    Wrong(
        "10.4",
        "ignores the last failure",
        {
            "    stock = ask_supplier()\n": "    try:\n        stock = ask_supplier()\n"
            "    except ConnectionError:\n        if ti.try_number < 3:\n            raise\n"
            "        stock = {}\n"
        },
        says="If all three tries fail",
    ),
    Wrong("10.5", "other URI", {'5/french.json")\n\n\ndef t': '5/")\n\n\ndef t'}, says="its URI"),
    Wrong(
        "10.5",
        "one task",
        {"publish(get_translation())": "publish([])", CALL_UPLOAD: "        upload(translate())"},
        says="A DAG with two tasks",
    ),
    Wrong(
        "10.5",
        "changed helper",
        {'raise ConnectionError("The upload broke off")': "pass"},
        says="The helper functions",
    ),
    Wrong(
        "10.5",
        "both tasks translate",
        {CALL_UPLOAD: "        upload(translate())"},
        says="The number of bills",
    ),
    Wrong("10.5", "no retries", {UPLOAD_RETRIES: ""}, says="Airflow retries the upload"),
    Wrong("10.5", "delay of 21 seconds", {"seconds=0": "seconds=21"}, says="20 seconds at most"),
    Wrong(
        "10.5",
        "outlet on the translation task",
        {"outlets=[FRENCH], ": "", "@task\n": "@task(outlets=[FRENCH])\n"},
        says="still runs once after `french_catalogue`",
    ),
    Wrong(
        "10.5",
        "consumer without a schedule",
        {"schedule=FRENCH": "schedule=None"},
        says="still runs once after `french_catalogue`",
    ),
    Wrong(
        "10.5",
        "reuses the translation of an earlier DAG run",
        {
            "return translate()": 'return lake.read_json("10/ex5/french.json") '
            'if lake.keys("10/ex5/french.json") else translate()'
        },
        says="from the current pages",
    ),
    Wrong(
        "10.5",
        "uploads after a failed translation",
        {
            "[FRENCH], ": '[FRENCH], trigger_rule="all_done", ',
            CALL_UPLOAD: "        upload(pages or [])",
        },
        says="after the translation failed",
    ),
    Right("10.5", "delay of 20 seconds", {"seconds=0": "seconds=20"}),
]
