"""Checks for lesson 10: the `@asset` decorator, its arguments, and retries."""

import ast
from collections.abc import Sequence

from course.shared.asset_assertions import (
    Function,
    assert_event_follows_write,
    list_answer_functions,
)
from daglab.checking import Cascade, Dag, Json, Lab, Lesson, Run, generators

lesson = Lesson(10, "The @asset decorator")

ITEMS = ("bowl", "cup", "jug", "kettle", "pot", "sieve", "spoon", "tea", "tin", "tray")  # sorted
BARGAIN_LIMIT = 20
MAX_RETRY_DELAY_SECONDS = 20
MAX_AWAITED_DELAY_SECONDS = 2  # for a longer `retry_delay`, the check clears the task instance
MAX_TOTAL_RETRY_SECONDS = 6


def build_prices(prices: Sequence[float]) -> dict[str, float]:
    """Return a dict that maps the first `len(prices)` names in `ITEMS` to `prices`, in order."""
    return dict(zip(ITEMS, prices, strict=False))


def build_outages(outage_count: int) -> dict[str, str]:
    """Return `outage_count` marker objects, as a dict of relative object key to content.

    Each marker makes one call of `ask_supplier` or `upload` raise an exception.
    """
    return {f"outages/{index}": "down" for index in range(outage_count)}


def assert_asset_decorator(lab: Lab, asset: str) -> Dag:
    """Assert that `@asset` defines the DAG that produces `asset`, and return that DAG."""
    dag = lab.producer(asset)
    operators = [task.operator for task in dag.tasks.values()]
    # The operator of `@asset` on `@task` is the same as that of a task in a `@dag`.
    defines_other_dags = lab.uses("dag") or lab.uses("DAG")
    lab.require(
        lab.uses("asset") and (operators == ["_AssetMainOperator"] or not defines_other_dags),
        f"The DAG that produces `{asset}` is not defined with `@asset`.",
    )
    return dag


def assert_event_extra(
    lab: Lab, cascade: Cascade, asset: str, extra: Json, case_description: str
) -> None:
    """Assert that `cascade` has one event of `asset`, whose extra equals `extra`."""
    (event,) = lab.events(cascade, asset, 1, case_description)
    lab.expect(
        f"the `extra` of the asset event for `{asset}` {case_description}", event.extra, extra
    )


def _dump_body(function: Function) -> list[str]:
    """Return the statements of `function` without its docstring, comments and layout."""
    statements = function.body[1:] if ast.get_docstring(function) else function.body
    return [ast.dump(statement) for statement in statements]


def assert_function_unchanged(lab: Lab, name: str) -> None:
    """Assert that the answer defines the function `name` with the same body as the starter."""
    (starter_source,) = lab.exercise.starter.values()
    (starter_function,) = (
        node
        for node in ast.parse(starter_source).body
        if isinstance(node, ast.FunctionDef) and node.name == name
    )
    bodies = [
        _dump_body(function) for function in list_answer_functions(lab) if function.name == name
    ]
    lab.require(bodies, f"The answer does not define the function `{name}`.")
    lab.require(
        _dump_body(starter_function) in bodies,
        f"The body of the function `{name}` differs from the one that the exercise provides.",
    )


@lesson.exercise(1, "Port a producer")
def check_migrated_producer(lab: Lab) -> None:
    """Check these requirements.

    - The DAG is rewritten as one `@asset` function.
    - The asset keeps its name and its URI.
    - It stores the same data, and its event has the same extra.
    - The DAG still runs only when it is triggered manually.
    """
    asset = "suppliers.active"
    lab.asks(f"The asset keeps its name, `{asset}`, and its URI.")
    lab.producer(asset)
    lab.expect(f"the URI of `{asset}`", lab.asset(asset).uri, "s3://shop/10/ex1/active.json")
    lab.asks(f"The DAG that produces `{asset}` is defined as one `@asset` function.")
    dag = assert_asset_decorator(lab, asset)
    lab.asks(f"The DAG that produces `{asset}` still runs only when it is triggered manually.")
    lab.expect(f"the schedule of `{asset}`", dag.schedule, "manual")

    low_id, middle_id, high_id = sorted(lab.amounts(3))
    active_rows = [
        {"id": supplier_id, "active": True} for supplier_id in (middle_id, high_id, low_id, low_id)
    ]
    active_rows[1]["active"] = 1  # the original DAG accepts any truthy value
    inactive_row = {"id": high_id + 1, "active": False}
    lab.plant("10/ex1/")  # only once, so that the second DAG run must replace the stored object
    for suppliers in ([active_rows[0], inactive_row, *active_rows[1:]], [inactive_row]):
        expected_rows = [supplier for supplier in suppliers if supplier["active"]]
        lab.asks(f"The task that produces `{asset}` still stores the list of active suppliers.")
        lab.write("10/ex1/all.json", suppliers)
        cascade = lab.materialize(asset)
        stored_rows = lab.stored_json("10/ex1/active.json")
        lab.expect("the list in `active.json`", stored_rows, expected_rows)
        lab.asks(
            f"The asset event for `{asset}` keeps its extra, in which `count` is the number of "
            "active suppliers."
        )
        assert_event_extra(lab, cascade, asset, {"count": len(expected_rows)}, "after the DAG run")


@lesson.exercise(
    2,
    "A chain that fans out",
    feeds={"supplier_prices": "s3://shop/10/ex2/supplier.json"},
)
def check_asset_chain(lab: Lab) -> None:
    """Check these requirements.

    - The three assets are written with `@asset`, and have the URIs of the table.
    - Each runs when the asset that it reads has a new event.
    - `retail_prices` stores the supplier's dict with each price doubled.
    - `bargains` reads `retail_prices`, and stores the entries whose price is under 20.
    - `top_price` reads `retail_prices`, and stores the highest price as a number.
    """
    # For each asset: the asset that it reads, its object key, and what it stores.
    specifications = {
        "retail_prices": ("supplier_prices", "10/ex2/retail.json", "the dict with doubled prices"),
        "bargains": ("retail_prices", "10/ex2/bargains.json", "the entries priced under 20"),
        "top_price": ("retail_prices", "10/ex2/top.json", "the highest price, as a number"),
    }

    def assert_stored_values(supplier_prices: dict[str, float]) -> None:
        retail_prices = {item: 2 * price for item, price in supplier_prices.items()}
        expected_by_asset = {
            "retail_prices": retail_prices,
            "bargains": {
                item: price for item, price in retail_prices.items() if price < BARGAIN_LIMIT
            },
            "top_price": max(retail_prices.values()),
        }
        for asset, (upstream_asset, key, content) in specifications.items():
            lab.asks(f"`{asset}` reads `{upstream_asset}`, and stores {content}.")
            lab.expect(f"the value in `{key}`", lab.stored_json(key), expected_by_asset[asset])

    for asset, (upstream_asset, key, _) in specifications.items():
        lab.asks(f"The asset `{asset}` is defined with `@asset`.")
        dag = assert_asset_decorator(lab, asset)
        lab.asks(f"`{asset}` runs when `{upstream_asset}` has a new asset event.")
        lab.started_only_by(dag, upstream_asset)
        lab.asks(f"`{asset}` has the URI `s3://shop/{key}`.")
        lab.expect(f"the URI of `{asset}`", lab.asset(asset).uri, f"s3://shop/{key}")

    high_price = lab.rng.randint(50, 400) + 0.25  # doubled, it is less than "90" as a string
    prices_with_bargains = build_prices(
        [lab.rng.randint(1, 8), 9.75, high_price, 10, 0, high_price, 45, 9.75]
    )
    prices_without_bargains = build_prices([lab.rng.randint(11, 19)])
    lab.plant("10/ex2/")  # only once, so that the second DAG runs must replace the stored objects
    for supplier_prices in (prices_with_bargains, prices_without_bargains):
        lab.asks(
            "After an asset event for `supplier_prices`, each of `retail_prices`, `bargains` and "
            "`top_price` is materialized once."
        )
        lab.write("10/ex2/supplier.json", supplier_prices)
        cascade = lab.emit("supplier_prices")
        runs_by_asset = {
            asset: lab.assert_produced_once(
                cascade, asset, "after the asset event for `supplier_prices`"
            ).run
            for asset in specifications
        }
        assert_stored_values(supplier_prices)

    lab.asks("`bargains` and `top_price` read `retail_prices`.")
    lab.write("10/ex2/supplier.json", prices_with_bargains)
    rerun = lab.cascade()
    lab.record_run_input(
        "history", "this DAG run was repeated, but `retail_prices` was not materialized again"
    )
    for asset in ("bargains", "top_price"):
        rerun.clear(runs_by_asset[asset])
    lab.follow(rerun)
    assert_stored_values(prices_without_bargains)


@lesson.exercise(
    3,
    "The offer that is always empty",
    feeds={"supplier_offer": "supplier_offer"},
)
def check_offer_total(lab: Lab) -> None:
    """Check these requirements.

    - `offer_total` returns the sum of the prices in the offer that triggered the DAG run.
    - It does so also when that DAG run is repeated later.
    - In a manual DAG run, it uses the newest offer.
    """
    offers = {
        "first": build_prices([*generators.generate_amounts(lab.rng), 5000.5]),
        "second": {},
        "third": build_prices(lab.amounts(2, 50, 99)),
    }
    mistakes = [
        (sum(offers[ordinal].values()), f"The result is the sum of the {ordinal} offer.")
        for ordinal in ("first", "third")
    ]

    def assert_total(cascade: Cascade, ordinal: str, case_description: str) -> Run:
        task = lab.assert_produced_once(cascade, "offer_total", case_description)
        description = f"the value that `offer_total` returned {case_description}"
        lab.expect(description, task.value, sum(offers[ordinal].values()), mistakes=mistakes)
        return task.run

    lab.asks(
        "`offer_total` returns the sum of the prices in the offer whose asset event triggered "
        "the DAG run."
    )
    runs = {}
    for ordinal, offer in offers.items():
        cascade = lab.emit("supplier_offer", value=offer)
        runs[ordinal] = assert_total(cascade, ordinal, f"after the {ordinal} offer")
        lab.given(f"the {ordinal} offer", offer)

    lab.asks("In a manually triggered DAG run, `offer_total` uses the newest offer.")
    assert_total(lab.materialize("offer_total"), "third", "in a manual DAG run")

    lab.asks(
        "If a DAG run is repeated later, `offer_total` still uses the offer that triggered that "
        "DAG run."
    )
    for ordinal in ("first", "second"):
        case_description = f"when the DAG run for the {ordinal} offer was repeated"
        assert_total(lab.run_again(runs[ordinal]), ordinal, case_description)


@lesson.exercise(4, "An asset that tries again")
def check_asset_retries(lab: Lab) -> None:
    """Check these requirements.

    - `supplier_stock` stays an `@asset`, with its URI and its schedule.
    - The task has at most three tries, with no delay between tries.
    - It stores the same object, and emits the same extra.
    - `ask_supplier` is unchanged.
    """
    asset = "supplier_stock"
    tries_requirement = (
        f"The task that produces `{asset}` has at most 3 tries, including the first try."
    )
    lab.asks(f"`{asset}` stays an `@asset`, with the same URI and schedule.")
    dag = assert_asset_decorator(lab, asset)
    lab.expect(f"the URI of `{asset}`", lab.asset(asset).uri, "s3://shop/10/ex4/stock.json")
    lab.expect(f"the schedule of `{asset}`", dag.schedule, "manual")
    task = next(iter(dag.tasks.values()))
    lab.asks(tries_requirement)
    four_tries_mistake = (3, "`retries=3` allows 4 tries: the first try and 3 retries.")
    lab.expect("the task's `retries`", task.retries, 2, mistakes=[four_tries_mistake])
    lab.asks(f"The task that produces `{asset}` has no delay between tries.")
    lab.expect("the task's `retry_delay` in seconds", task.retry_delay.total_seconds(), 0)
    lab.asks("The function `ask_supplier` is unchanged.")
    assert_function_unchanged(lab, "ask_supplier")

    quantities = generators.generate_amounts(lab.rng, include_negative=False)
    for outage_count, stock in ((2, build_prices(quantities)), (0, {})):
        lab.asks(f"`{asset}` still stores the return value of `ask_supplier` in `stock.json`.")
        lab.plant("10/ex4/", {**build_outages(outage_count), "from_supplier.json": stock})
        cascade = lab.materialize(asset)
        lab.expect("the value in `stock.json`", lab.stored_json("10/ex4/stock.json"), stock)
        lab.asks(f"The asset event for `{asset}` still has an extra with `count` and `tries`.")
        extra = {"count": len(stock), "tries": outage_count + 1}
        assert_event_extra(lab, cascade, asset, extra, f"after {outage_count} outages")

    lab.asks(
        f"{tries_requirement} If all three tries fail, the task emits no asset event for `{asset}`."
    )
    lab.plant("10/ex4/", {**build_outages(3), "from_supplier.json": {}})
    with lab.probe():
        cascade = lab.materialize(asset, may_fail=True)
    lab.events(cascade, asset, 0, "after 3 outages")


@lesson.exercise(5, "When one task is not enough")
def check_upload_retry(lab: Lab) -> None:
    """Check these requirements.

    - A DAG with two tasks produces `french_catalogue`.
    - The asset keeps its name and its URI.
    - The two helpers are kept.
    - A failed upload is tried again, with a `retry_delay` of 20 seconds at most.
    - That retry causes no second bill.
    - `french_page_count` still runs once after the upload.
    """
    asset = "french_catalogue"
    consumer_requirement = (
        "`french_page_count` still runs once after `french_catalogue` is uploaded."
    )
    retry_requirement = (
        "If `upload` fails, Airflow retries the upload without a second call to `translate`, "
        "which would create a second bill."
    )
    lab.asks(f"The asset keeps its name, `{asset}`, and its URI.")
    dag = lab.producer(asset)
    lab.expect(f"the URI of `{asset}`", lab.asset(asset).uri, "s3://shop/10/ex5/french.json")
    lab.asks(f"A DAG with two tasks produces `{asset}`.")
    lab.expect(f"the number of tasks in `{dag.id}`", len(dag.tasks), 2)
    lab.asks("The helper functions `translate` and `upload` are unchanged.")
    for helper_name in ("translate", "upload"):
        assert_function_unchanged(lab, helper_name)

    lab.asks(consumer_requirement)
    assert_event_follows_write(lab, dag, asset, write_functions=["upload"])
    upload_task = next(task for task in dag.tasks.values() if asset in task.outlets)
    lab.require(
        not upload_task.downstream,
        f"The task `{upload_task.id}` emits the asset event before its downstream task has run.",
    )
    lab.asks(
        f"The `retry_delay` of `{upload_task.id}` is {MAX_RETRY_DELAY_SECONDS} seconds at most."
    )
    delay_seconds = upload_task.retry_delay.total_seconds() if upload_task.retries else 0
    lab.require(
        delay_seconds <= MAX_RETRY_DELAY_SECONDS,
        f"The task `{upload_task.id}` has a `retry_delay` of {delay_seconds:g} seconds.",
    )

    def materialize_with_retry() -> Cascade:
        if delay_seconds <= MAX_AWAITED_DELAY_SECONDS:
            return lab.materialize(asset)
        cascade = lab.run_until_idle(dag.id, "2026-01-01T00:00:00Z")
        run = cascade.runs[0]
        if run.states.get(upload_task.id) != "up_for_retry":
            return lab.follow(cascade)
        return lab.clear(run, upload_task.id)

    def assert_pages_uploaded(cascade: Cascade, pages: list[str], bill_count: int) -> None:
        lab.expect("the number of bills", len(lab.bucket.keys("10/ex5/bills/")), bill_count)
        stored_pages = lab.stored_json("10/ex5/french.json")
        lab.expect("the list in `french.json`", stored_pages, [f"le {page}" for page in pages])
        lab.asks(consumer_requirement)
        lab.events(cascade, asset, 1, "after the DAG run")
        task = lab.assert_produced_once(cascade, "french_page_count", "after the upload")
        lab.expect("the value that `french_page_count` returned", task.value, len(pages))

    lab.asks(retry_requirement)
    pages = lab.shuffled([*ITEMS[: lab.rng.randint(3, 8)], ITEMS[0]])
    lab.plant("10/ex5/", {**build_outages(1), "english.json": pages})
    assert_pages_uploaded(materialize_with_retry(), pages, bill_count=1)

    lab.asks(
        f"Each new DAG run produces `{asset}` from the current pages in `english.json`, and "
        "creates exactly one bill."
    )
    lab.remove("10/ex5/outages/0")
    lab.write("10/ex5/english.json", pages[:2])
    assert_pages_uploaded(lab.materialize(asset), pages[:2], bill_count=2)

    # Every try of this DAG run fails, so it is omitted if the retries would take too long.
    retry_seconds = sum(
        task.retries * (task.retry_delay.total_seconds() + 1) for task in dag.tasks.values()
    )
    if retry_seconds <= MAX_TOTAL_RETRY_SECONDS:
        lab.asks("`french_page_count` runs only after the translated pages are uploaded.")
        lab.write("10/ex5/english.json", "Not JSON")
        with lab.probe():
            cascade = lab.materialize(asset, may_fail=True)
        lab.events(cascade, asset, 0, "after the translation failed")
