from collections import Counter
from datetime import date

from course.shared.parse_time import assert_parses_without_input
from daglab.airflow_client.client import ApiClientError
from daglab.checking import Json, Lab, Lesson, Run, generators
from daglab.checking.generators import ONE_DAY
from daglab.formatting import format_value

ITEM_NAMES = ["cup", "tea", "teapot", "spoon", "tray", "jug", "honey"]
DEFAULT_LIMIT = 50
WEBSITE_KEY = "02/ex5/website.json"

lesson = Lesson(2, "Passing data")


@lesson.exercise(1, "Give each task only its part")
def check_split_cart(lab: Lab) -> None:
    """Requirements:

    - One task, `split`, reads the cart.
    - It stores two XComs: `email`, and `prices` with the price of every line in order.
    - `thank` gets only the email, and `add_up` gets only the prices.
    """
    dag_id = "split_cart"
    lab.asks("One task, `split`, reads the cart.")
    lab.task(dag_id, "split")
    tasks = lab.dag(dag_id).tasks
    lab.require(
        "split__1" not in tasks,
        f"The DAG `{dag_id}` has a second `split` task.",
        seen=", ".join(tasks),
    )
    for function_name in lab.callers("lake.read_json", "lake.read"):
        message = f"The function `{function_name}` reads an object from the bucket."
        lab.require(function_name not in ("thank", "add_up"), message)
    assert_parses_without_input(lab, dag_id, "02/ex1/")

    xcom_requirement = (
        "`thank` gets only the XCom `email`, and `add_up` gets only the XCom `prices`."
    )
    lab.asks(xcom_requirement)
    for task_id in ("thank", "add_up"):
        lab.in_order(dag_id, "split", task_id)

    lab.asks("`split` stores two XComs: `email`, and `prices` with the price of each line.")
    email = f"Customer{lab.rng.randint(100, 999)}@example.com"
    prices = generators.generate_amounts(lab.rng, include_negative=False)
    item_by_price = dict(zip(prices, ITEM_NAMES, strict=False))
    lines = [{"item": item_by_price[price], "price": price} for price in prices]
    lab.plant(
        "02/ex1/", {"cart.json": {"customer": {"name": "Ada", "email": email}, "lines": lines}}
    )
    cascade = lab.run(dag_id, may_fail=True)
    split_task = lab.ran(cascade, dag_id, "split")
    if (
        split_task.state == "success"
    ):  # a missing XCom explains a downstream failure better than its log
        for key, expected in (("email", email), ("prices", prices)):
            single_output_cause = (
                isinstance(split_task.value, dict)
                and key in split_task.value
                and key not in split_task.xcom_keys,
                "`split` returned a dict with that key, but `multiple_outputs` is off.",
            )
            description = f"the XCom `{key}` of `split`"
            lab.expect(description, split_task.xcom(key), expected, causes=[single_output_cause])
        xcom_keys = [key for key in split_task.xcom_keys if key != "return_value"]
        lab.expect("the list of the XCom keys of `split`", xcom_keys, ["email", "prices"])
        lab.asks(xcom_requirement)
    lab.follow(cascade)
    lab.returned(cascade, dag_id, "thank", f"Thank you, {email}")
    lab.returned(cascade, dag_id, "add_up", sum(prices))
    for task_id, key, value in (("thank", "prices", prices), ("add_up", "email", email)):
        fields = lab.ran(cascade, dag_id, task_id).rendered_fields
        arguments = [fields[name] for name in ("op_args", "op_kwargs") if fields.get(name)]
        lab.require(
            str(value) not in str(arguments),
            f"The arguments of `{task_id}` also contain the value of `{key}`.",
            seen=", ".join(map(format_value, arguments)),
        )


def _generate_totals(lab: Lab, limit: int) -> list[float]:
    """Return unsorted totals with `limit`, values just below and above it, and a duplicate."""
    large_total, largest_total = sorted(lab.amounts(2, limit + 2, limit + 999))
    return [large_total, limit - 1, largest_total, limit, limit - 0.5, limit + 0.5, large_total]


def _is_limit_rejected(lab: Lab, dag_id: str, limit: object, logical_date: str) -> bool:
    """Return whether Airflow rejects `limit` for `logical_date`. If not, wait for the DAG run."""
    with lab.probe():
        cascade = lab.cascade()
        lab.record_run_input("conf", {"limit": limit})
        try:
            cascade.trigger(dag_id, {"limit": limit}, logical_date=logical_date)
        except ApiClientError:
            lab.cascades.remove(cascade)
            return True
        lab.follow(cascade, may_fail=True)
    return False


@lesson.exercise(2, "The big carts of one day")
def check_big_carts(lab: Lab) -> None:
    """Requirements:

    - `limit` is a param, with the default 50.
    - `pick` reads the list for the logical date.
    - It returns the totals of `limit` or more, in their order.
    - Airflow rejects a limit that is negative or is not a whole number, and accepts any other.
    """
    dag_id = "big_carts"
    lab.asks(f"The DAG `{dag_id}` has a param `limit` with the default value 50.")
    dag = lab.dag(dag_id)
    message = f"The DAG `{dag_id}` has no param `limit`."
    lab.require("limit" in dag.params, message, seen=format_value(dag.params))
    lab.expect("the default value of `limit`", dag.params["limit"], DEFAULT_LIMIT)

    # The four days cross a month boundary, unless the answer has a later `start_date`.
    first_day = date(2025, lab.rng.randint(4, 9), 1) - 2 * ONE_DAY
    if dag.start_date:
        first_day = max(first_day, dag.start_date.date() + ONE_DAY)
    large_limit = lab.rng.randint(100_000, 800_000)
    cases: list[tuple[Json, list[float], str]] = [
        ({}, _generate_totals(lab, DEFAULT_LIMIT), "00:10"),
        ({"limit": large_limit}, _generate_totals(lab, large_limit), "23:50"),
        ({"limit": 0}, [*_generate_totals(lab, 0), 7], "12:10"),
        ({}, lab.amounts(2, 1, DEFAULT_LIMIT - 1), "12:10"),
    ]
    for index, (conf, totals, time_of_day) in enumerate(cases):
        day, limit = first_day + index * ONE_DAY, conf.get("limit", DEFAULT_LIMIT)
        lab.asks(
            "`pick` reads the cart totals for the logical date, and returns those of `limit` or "
            "more, in their original order. `limit` can be any non-negative integer."
        )
        lab.task(dag_id, "pick")
        lab.plant("02/ex2/", {f"{day}.json": totals})
        for other_day in (day - ONE_DAY, day + ONE_DAY):
            lab.bucket.write_json(f"02/ex2/{other_day}.json", [limit + 1000])
        cascade = lab.run(dag_id, conf, logical_date=f"{day}T{time_of_day}:00Z")
        mistakes = [
            ([total for total in totals if total > limit], f"The total {limit} is missing."),
            ([limit + 1000], "That is the list of another day."),
        ]
        expected = [total for total in totals if total >= limit]
        lab.returned(cascade, dag_id, "pick", expected, mistakes=mistakes)

    lab.asks(f"Airflow refuses to trigger `{dag_id}` if `limit` is negative or is not an integer.")
    for invalid_limit in (-1, "many", 2.5, None):
        lab.require(
            _is_limit_rejected(lab, dag_id, invalid_limit, f"{day}T13:10:00Z"),
            f"Airflow created a DAG run with the limit {invalid_limit!r}.",
        )


@lesson.exercise(3, "Nobody gets a discount")
def check_discounts(lab: Lab) -> None:
    """Requirements:

    - The DAG keeps its three tasks, and none of them fails.
    - `to_pay` returns the cost of each cart after its customer's discount.
    - A customer who is not in customers.json gets no discount.
    """
    dag_id = "discount_carts"
    lab.asks(
        f"The DAG `{dag_id}` keeps its three tasks, and `to_pay` is downstream of `carts` and "
        "`discounts`."
    )
    for task_id in ("carts", "discounts"):
        lab.in_order(dag_id, task_id, "to_pay")

    lab.asks(
        "`to_pay` returns the total of each cart minus the customer's discount. Customers who are "
        "not in `customers.json` get no discount."
    )
    repeat_customer_id, one_cart_customer_id, no_discount_id, no_cart_id, unknown_id = lab.amounts(
        5
    )
    discounts = dict(
        zip(
            (no_cart_id, one_cart_customer_id, repeat_customer_id),
            lab.amounts(3, 1, 60),
            strict=True,
        )
    )
    discounts |= {repeat_customer_id: discounts[repeat_customer_id] + 0.5, no_discount_id: 0}
    repeated_total, *other_totals = lab.amounts(4, 100)
    carts = [
        {"customer": customer_id, "total": total}
        for customer_id, total in (
            (repeat_customer_id, repeated_total),
            (unknown_id, other_totals[0]),
            (one_cart_customer_id, discounts[one_cart_customer_id]),
            (repeat_customer_id, other_totals[1]),
            (no_discount_id, other_totals[2]),
            (repeat_customer_id, repeated_total),
        )
    ]
    customers = [
        {"id": customer_id, "euros_off": euros} for customer_id, euros in discounts.items()
    ]
    lab.plant("02/ex3/", {"carts.json": carts, "customers.json": customers})
    expected = [cart["total"] - discounts.get(cart["customer"], 0) for cart in carts]
    no_discount_mistake = (
        [cart["total"] for cart in carts],
        "Those are the totals without any discount.",
    )
    lab.returned(lab.run(dag_id), dag_id, "to_pay", expected, mistakes=[no_discount_mistake])


@lesson.exercise(4, "A class with a past", fixtures=["check_2_4.py"])
def check_saved_cart(lab: Lab) -> None:
    """Requirements:

    - A cart of version 2 arrives as a `SavedCart` with `customer` and `counts`.
    - A cart that version 1 stored, with a list of `items`, arrives in the same form.
    """
    dag_id = "check_2_4_saved_cart"
    for version in (2, 1):
        lab.asks(
            f"A cart of version {version} is deserialized as a `SavedCart` with the attributes "
            "`customer` and `counts`."
        )
        repeated_item, second_item, third_item = lab.rng.sample(ITEM_NAMES, 3)
        repetitions = [repeated_item] * lab.rng.randint(1, 3)
        item_lists = [[repeated_item, second_item, *repetitions, third_item, second_item], []]
        stored_carts, expected_carts = [], []
        for customer_number, items in zip(lab.amounts(2, 100), item_lists, strict=True):
            customer = f"customer-{customer_number}"
            cart = {"customer": customer, "counts": dict(Counter(items))}
            stored_carts.append(cart if version == 2 else {"customer": customer, "items": items})
            expected_carts.append({"class": "SavedCart", **cart})
        lab.given("the carts", stored_carts)
        cascade = lab.run(dag_id, {"version": version, "carts": stored_carts}, may_fail=True)
        for task_id in ("send", "receive"):
            task = lab.ran(cascade, dag_id, task_id)
            if task.state == "failed":
                message = f"The task `{task_id}` of the test DAG `{dag_id}` failed."
                lab.fail(message, failure=task.log.failure)
        lab.returned(cascade, dag_id, "receive", expected_carts)


def _assert_lists_stored(lab: Lab, run: Run, carts: list[Json], used_keys: set[str]) -> None:
    """Assert the objects and XComs of `run` for `carts`, and add the object keys to `used_keys`."""
    unpaid_carts = [cart for cart in carts if not cart["paid"]]
    run_keys = set()
    for task_id, expected in (("export", carts), ("abandoned", unpaid_carts)):
        lab.asks(
            f"`{task_id}` stores its list as JSON under `02/ex5/`, and returns only the object key."
        )
        lab.require(task_id in run.states, f"The DAG run has no task instance of `{task_id}`.")
        task = run.task(task_id)
        key = task.value
        lab.require(
            key in lab.bucket.keys("02/ex5/") and key != WEBSITE_KEY,
            f"The task `{task_id}` did not return the key of a new object under `02/ex5/`.",
            seen=format_value(key),
        )
        description = f"the list at the key that `{task_id}` returned"
        lab.expect(description, lab.stored_json(key), expected)
        for xcom_key in task.xcom_keys:
            message = f"The task `{task_id}` also stores its list in the XCom `{xcom_key}`."
            lab.require(xcom_key == "return_value" or task.xcom(xcom_key) != expected, message)

        lab.asks(f"No two DAG runs of `{run.dag_id}` use the same object key.")
        lab.require(key not in used_keys, f"Two DAG runs used the object key `{key}`.")
        run_keys.add(key)
    used_keys |= run_keys

    lab.asks("`lost_sales` still returns the sum of the totals of the carts that are not paid.")
    lab.require("lost_sales" in run.states, "The DAG run has no task instance of `lost_sales`.")
    expected_sum = sum(cart["total"] for cart in unpaid_carts)
    lab.expect("the value that `lost_sales` returned", run.task("lost_sales").value, expected_sum)


@lesson.exercise(5, "Take the data out of XCom")
def check_keys_in_xcom(lab: Lab) -> None:
    """Requirements:

    - `export` and `abandoned` each store their list as JSON under 02/ex5/.
    - Each returns only the key.
    - The downstream tasks use the copy from `export`, because website.json changes all day.
    - No two DAG runs use the same key.
    - `lost_sales` returns the same sum as before.
    """
    dag_id, used_keys = "abandoned_carts", set[str]()
    storage_requirement = (
        "In every DAG run, `export` and `abandoned` store their lists in the bucket and "
        "return only the object keys, "
        "and `lost_sales` returns the sum of the totals of the unpaid carts."
    )
    lab.asks(
        "`abandoned` is downstream of `export`, and `lost_sales` is downstream of `abandoned`."
    )
    lab.in_order(dag_id, "export", "abandoned", "lost_sales")

    lab.asks(storage_requirement)
    unpaid_totals = generators.generate_amounts(lab.rng, include_negative=False)
    paid_carts = [{"total": total, "paid": True} for total in lab.amounts(2)]
    carts = lab.shuffled(
        [*paid_carts, *({"total": total, "paid": False} for total in unpaid_totals)]
    )
    lab.plant("02/ex5/", {"website.json": carts})
    first_run = lab.run(dag_id).runs[0]
    _assert_lists_stored(lab, first_run, carts, used_keys)

    lab.asks(
        "`website.json` can change at any time, so `abandoned` and `lost_sales` use the copy "
        "that `export` stored."
    )
    lab.write(WEBSITE_KEY, paid_carts)
    cascade = lab.clear(first_run, "abandoned")
    lab.record_run_input("history", "website.json changed after `export` had finished")
    lab.returned(cascade, dag_id, "lost_sales", sum(unpaid_totals))

    # Concurrent DAG runs with equal input expose a key that depends only on the data or the date.
    lab.asks(storage_requirement)
    cascade = lab.cascade()
    for _ in range(2):
        cascade.trigger(dag_id)
    for run in lab.follow(cascade).get_runs(dag_id):
        _assert_lists_stored(lab, run, paid_carts, used_keys)
