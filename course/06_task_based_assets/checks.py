"""Checks for lesson 06: outlets, asset schedules, and when a task emits an asset event."""

from course.shared.asset_assertions import (
    assert_event_follows_write,
    assert_events_not_batched,
    assert_no_time_schedule,
)
from daglab.checking import Cascade, Lab, Lesson, generators

lesson = Lesson(6, "Task-based assets")

LARGE_ORDER_MINIMUM = 100


def explain_unexpected_event(cascade: Cascade, asset: str) -> list[tuple[bool, str]]:
    """Return a cause that names the source task of each event of `asset` in `cascade`."""
    return [
        (True, f"`{event.task_id}` succeeded, so it emitted an asset event for each outlet.")
        for event in cascade.events
        if event.asset == asset
    ]


def explain_missing_event(lab: Lab, cascade: Cascade, asset: str) -> list[tuple[bool, str]]:
    """Return a cause that applies if a skip propagated to the task with the outlet `asset`."""
    states = cascade.runs[0].states
    return [
        (
            states.get(task.id) == "skipped" and states.get(upstream_id) == "skipped",
            f"`{task.id}` has the trigger rule `all_success`, and its upstream task "
            f"`{upstream_id}` was skipped.",
        )
        for task in lab.producer(asset).tasks.values()
        if asset in task.outlets and task.trigger_rule == "all_success"
        for upstream_id in task.upstream
    ]


@lesson.exercise(1, "Join two DAGs")
def check_joined_dags(lab: Lab) -> None:
    """Check these requirements.

    - The asset `REFUNDS` joins the two DAGs.
    - `sum_refunds` runs once after each DAG run of `import_refunds`.
    - It never runs before the new refunds are stored.
    - It adds up what was stored.
    """
    run_count_requirement = "`sum_refunds` runs once after each DAG run of `import_refunds`."
    order_requirement = "`sum_refunds` never runs before the new refunds are stored."

    lab.asks("`import_refunds` produces the asset `REFUNDS`, which triggers `sum_refunds`.")
    import_dag = lab.dag("import_refunds")
    lab.expect("the DAG that has the outlet `refunds`", lab.producer("refunds").id, import_dag.id)
    lab.expect("the URI of `refunds`", lab.asset("refunds").uri, "s3://shop/06/ex1/refunds.json")
    lab.asks(order_requirement)
    assert_event_follows_write(lab, import_dag, "refunds")
    assert_no_time_schedule(lab, "sum_refunds")
    lab.asks(run_count_requirement)
    assert_events_not_batched(lab)

    previous_refunds = lab.amounts(2, 1, 20)
    amounts = [*generators.generate_amounts(lab.rng, threshold=1000), 0.5]
    for refunds, stored_refunds in ((amounts, amounts), ([], previous_refunds)):
        lab.asks(run_count_requirement)
        lab.plant("06/ex1/", {"from_bank.json": refunds, "refunds.json": stored_refunds})
        cascade = lab.run("import_refunds")
        lab.events(cascade, "refunds", 1, "after an import")
        lab.runs(cascade, "sum_refunds", 1, "after the asset event for `refunds`")
        lab.asks("`sum_refunds` returns the sum of the refunds that `import_refunds` stored.")
        stale_sum_mistake = (
            sum(stored_refunds),
            "The result is the sum of the refunds before the import.",
        )
        lab.returned(cascade, "sum_refunds", "add_up", sum(refunds), mistakes=[stale_sum_mistake])

    lab.asks(order_requirement)
    lab.plant("06/ex1/", {"from_bank.json": "Not JSON", "refunds.json": previous_refunds})
    with lab.probe():
        cascade = lab.run("import_refunds", may_fail=True)
    lab.runs(cascade, "sum_refunds", 0, "after an import that could not read the refunds")


@lesson.exercise(
    2,
    "The consumer that never runs",
    feeds={"payouts": "s3://shop/06/ex2/payouts.json"},
)
def check_payout_consumer(lab: Lab) -> None:
    """Check these requirements.

    - `count_payouts` runs for each event of the asset `payouts`.
    - It still counts the stored payouts.
    """
    run_count_requirement = "`count_payouts` runs for each asset event of `payouts`."
    lab.asks(run_count_requirement)
    assert_events_not_batched(lab)
    payouts = generators.generate_amounts(lab.rng) + lab.amounts(lab.rng.randint(1, 30))

    def assert_payout_count(case_description: str) -> None:
        lab.asks(run_count_requirement)
        lab.plant("06/ex2/", {"payouts.json": payouts})
        cascade = lab.emit("payouts")
        lab.runs(cascade, "count_payouts", 1, case_description)
        lab.asks("The task `count` still returns the number of stored payouts.")
        lab.returned(cascade, "count_payouts", "count", len(payouts))

    assert_payout_count("after an asset event for `payouts`")
    lab.asks(run_count_requirement)
    lab.write("06/ex2/payouts.json", "Not JSON")
    with lab.probe():
        lab.emit("payouts", may_fail=True)
    payouts.pop()
    assert_payout_count("for the asset event that followed a failed DAG run")


@lesson.exercise(3, "Events that tell the truth")
def check_dispute_events(lab: Lab) -> None:
    """Check these requirements.

    - If the file has disputes, the task stores them and emits one event.
    - If the file is an empty list, the task emits nothing and does not fail.
    - If the file is not JSON, the task emits nothing and fails.
    """

    def run_import(content: object, may_fail: bool = False) -> Cascade:
        lab.plant("06/ex3/", {"disputes.json": previous_disputes, "from_bank.json": content})
        return lab.run("import_disputes", may_fail=may_fail)

    def assert_no_event(cascade: Cascade, case_description: str) -> None:
        causes = explain_unexpected_event(cascade, "disputes")
        lab.events(cascade, "disputes", 0, case_description, causes=causes)

    previous_disputes = [0]  # also imported again: a single, falsy and unchanged dispute
    lab.asks(
        "If `from_bank.json` contains disputes, `import_disputes` stores them and emits one "
        "asset event."
    )
    assert_event_follows_write(lab, lab.dag("import_disputes"), "disputes")
    for disputes in (generators.generate_amounts(lab.rng), previous_disputes):
        lab.events(run_import(disputes), "disputes", 1, "for a file with disputes")
        lab.expect("the list in `disputes.json`", lab.stored_json("06/ex3/disputes.json"), disputes)

    lab.asks(
        "If `from_bank.json` contains an empty list, `import_disputes` emits no asset event and "
        "does not fail."
    )
    assert_no_event(run_import("[ ]\n"), "for an empty list")

    lab.asks(
        "If `from_bank.json` is not valid JSON, `import_disputes` fails and emits no asset event."
    )
    for content, case_description in (
        ("<html>Try again later</html>", "for a file that contains HTML"),
        ("", "for a file of 0 bytes"),
    ):
        with lab.probe():
            cascade = run_import(content, may_fail=True)
        assert_no_event(cascade, case_description)
        states = cascade.runs[0].states
        lab.require(
            "failed" in states.values(),
            f"No task failed {case_description}; the DAG run of `import_disputes` must fail.",
            seen=", ".join(f"{task_id}: {state}" for task_id, state in states.items()),
            causes=[(states == {"store": "skipped"}, "A skipped task is not a failed task.")],
        )


@lesson.exercise(
    4,
    "Write a condition",
    feeds={
        "card_sales": "s3://shop/06/ex4/card",
        "bank_sales": "s3://shop/06/ex4/bank",
        "euro_rate": "s3://shop/06/ex4/rate",
    },
)
def check_asset_condition(lab: Lab) -> None:
    """Check these requirements.

    - `settle` needs a new exchange rate.
    - It needs new money.
    - An event for `card_sales` or for `bank_sales` is enough as new money.
    """

    def assert_run_count(asset: str, run_count: int, case_description: str) -> None:
        lab.runs(lab.post_external_event(asset, {}), "settle", run_count, case_description)

    lab.asks(
        "`settle` is triggered by new asset events for both sales (`card_sales` or `bank_sales`) "
        "and the exchange rate (`euro_rate`)."
    )
    assert_no_time_schedule(lab, "settle")
    schedule_assets = lab.dag("settle").schedule_asset_names
    other_assets = [name for name in schedule_assets if name not in lab.exercise.feeds]
    lab.expect("the list of other assets in the schedule of `settle`", other_assets, [])

    lab.asks("`settle` needs a new exchange rate, which is an asset event for `euro_rate`.")
    assert_run_count("card_sales", 0, "after an asset event for `card_sales` alone")
    assert_run_count("bank_sales", 0, "after both kinds of sales, with no `euro_rate`")
    lab.clear_queue("settle")

    lab.asks(
        "`settle` needs new sales, which means an asset event for `card_sales` or for `bank_sales`."
    )
    assert_run_count("euro_rate", 0, "after an asset event for `euro_rate` alone")

    lab.asks(
        "After an asset event for `euro_rate`, an asset event for either `card_sales` or "
        "`bank_sales` is enough to trigger `settle`."
    )
    assert_run_count("card_sales", 1, "after `euro_rate` and then `card_sales`")
    assert_run_count("bank_sales", 0, "after `bank_sales`, with no new `euro_rate`")
    assert_run_count("euro_rate", 1, "after `bank_sales` and then `euro_rate`")


@lesson.exercise(5, "Two assets, each with its own events")
def check_independent_outlets(lab: Lab) -> None:
    """Check these requirements.

    - The DAG `sort_orders` declares both assets as outlets.
    - It stores the amounts of 100 or more at the key of `LARGE`, and the others at that of `SMALL`.
    - Both are lists in the original order.
    - An asset gets one event if there are amounts for it, and none if there are not.
    - The DAG run succeeds in either case.
    """
    event_requirement = (
        "For each of `large_orders` and `small_orders`, `sort_orders` emits one asset event if "
        "there are amounts of that size, and no asset event otherwise."
    )
    dag = lab.dag("sort_orders")
    for asset in ("large_orders", "small_orders"):
        lab.asks("`sort_orders` declares both assets, `LARGE` and `SMALL`, as outlets.")
        lab.expect(f"the DAG that has the outlet `{asset}`", lab.producer(asset).id, dag.id)
        lab.asks(event_requirement)
        assert_event_follows_write(lab, dag, asset)

    # Each sublist has a duplicate, and is sorted in neither direction.
    large_amount, small_amount = lab.rng.randint(101, 900), lab.rng.randint(1, 98)
    mixed_orders = [
        large_amount,
        small_amount,
        100,
        99.99,
        -small_amount,
        0,
        small_amount,
        large_amount + 0.5,
        large_amount,
    ]
    # Each DAG run finds stale objects. For the first one, `large.json` is already up to date.
    lab.plant("06/ex5/", {"large.json": [large_amount, 100, large_amount + 0.5, large_amount]})
    for orders in (mixed_orders, [0], [100], []):
        lab.asks(
            "The DAG run succeeds even if `sort_orders` finds no large orders or no small orders."
        )
        lab.write("06/ex5/orders.json", orders)
        cascade = lab.run("sort_orders")
        amounts_by_size = {
            "large": [amount for amount in orders if amount >= LARGE_ORDER_MINIMUM],
            "small": [amount for amount in orders if amount < LARGE_ORDER_MINIMUM],
        }
        for size, amounts in amounts_by_size.items():
            asset = f"{size}_orders"
            lab.asks(event_requirement)
            if not amounts:
                causes = explain_unexpected_event(cascade, asset)
                lab.events(cascade, asset, 0, f"when there are no {size} orders", causes=causes)
                continue
            causes = explain_missing_event(lab, cascade, asset)
            lab.events(cascade, asset, 1, f"when there are {size} orders", causes=causes)
            lab.asks(
                "`sort_orders` stores the amounts of 100 or more at the object key of `LARGE`, "
                "and the smaller amounts at the object key of `SMALL`, as lists in their "
                "original order."
            )
            stored_amounts = lab.stored_json(f"06/ex5/{size}.json")
            lab.expect(f"the list in `{size}.json`", stored_amounts, amounts)
