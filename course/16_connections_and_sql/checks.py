"""The checks of lesson 16."""

import ast
import re
from collections.abc import Sequence
from datetime import date, timedelta
from typing import Any

from course.shared.concurrent_runs import start_run, wait_for_run
from daglab.checking import Cascade, Lab, Lesson, Run, generators

lesson = Lesson(16, "Connections and SQL")

DOLLAR_QUOTE_PATTERN = re.compile(r"\$\w*\$")

Rows = Sequence[Sequence[Any]]


def create_schema(lab: Lab, schema: str, **columns_by_table: str) -> None:
    """Drop `schema`, and create it with a table for each of `columns_by_table`."""
    statements = [f"DROP SCHEMA IF EXISTS {schema} CASCADE", f"CREATE SCHEMA {schema}"]
    for table, columns in columns_by_table.items():
        statements.append(f"CREATE TABLE {schema}.{table} ({columns})")
    lab.sql("; ".join(statements))


def replace_rows(lab: Lab, table: str, rows: Rows) -> None:
    """Replace the content of `table` with `rows`, which must not be empty."""
    placeholders = ", ".join(f"({', '.join(['%s'] * len(row))})" for row in rows)
    values = [value for row in rows for value in row]
    lab.sql(f"DELETE FROM {table}; INSERT INTO {table} VALUES {placeholders}", *values)
    lab.given(table, [list(row) for row in rows])


def sort_rows(rows: Rows) -> list[list[Any]]:
    """Return `rows` as lists, in an order that is defined for any column types."""
    return sorted(map(list, rows), key=str)


def select_rows(lab: Lab, table: str) -> list[list[Any]]:
    """Return all rows of `table`, sorted."""
    return sort_rows(lab.sql(f"SELECT * FROM {table}"))


def unwrap_xcom(value: Any) -> Any:
    """Return `value` without the wrapper in which XCom serializes a tuple, date or Decimal."""
    if isinstance(value, dict) and "__data__" in value:
        data = value["__data__"]
        return float(data) if value.get("__classname__") == "decimal.Decimal" else unwrap_xcom(data)
    return [unwrap_xcom(item) for item in value] if isinstance(value, list) else value


def generate_days(lab: Lab, count: int) -> list[str]:
    """Return `count` consecutive past dates. The third is the first day of a month."""
    first_of_month = date(2025, lab.rng.randint(2, 11), 1)
    return [str(first_of_month + timedelta(days=index - 2)) for index in range(count)]


def append_special_characters(lab: Lab, name: str) -> str:
    """Return `name` with characters that end each kind of SQL string literal or LIKE pattern.

    The result also has each dollar quote in the answer's source, so only a query parameter or
    correct escaping passes it to PostgreSQL unchanged.
    """
    source = "\n".join(answer_file.text for answer_file in lab.answer)
    dollar_quotes = sorted({"$$", *DOLLAR_QUOTE_PATTERN.findall(source)})
    return f'{name} "Chef\'s" \\ {" ".join(dollar_quotes)} 100%'


def assert_run_failed(lab: Lab, run: Run, case_description: str) -> None:
    """Assert that the state of `run` is "failed". `case_description` describes the input."""
    lab.expect(f"the state of the DAG run {case_description}", run.state, "failed")


def create_branch(lab: Lab, branch: str, orders: Rows) -> None:
    """Create the Connection of `branch`, and a login whose table `orders` has the rows `orders`."""
    login = f"ex16_1_{branch}"  # the default search path starts with the schema of that name
    password = f"{lab.rng.getrandbits(64):016x}"
    create_schema(lab, login, orders="customer text, cents int")
    port = lab.sql(
        f"DROP ROLE IF EXISTS {login}; CREATE ROLE {login} LOGIN PASSWORD '{password}';"
        f"GRANT USAGE ON SCHEMA {login} TO {login}; GRANT SELECT ON {login}.orders TO {login};"
        "SHOW port"
    )[0][0]
    lab.connection(f"till_{branch}", f"postgres://{login}:{password}@127.0.0.1:{port}/shop")
    replace_rows(lab, f"{login}.orders", orders)


@lesson.exercise(1, "One DAG for every branch")
def check_customer_total(lab: Lab) -> None:
    """Check these requirements.

    - `total` returns the sum of `cents` for the DAG run's `customer`, whatever the name is.
    - It uses the Connection of the DAG run's `branch`, also for a new branch.
    - The result is a number.
    - The result is 0 if there are no such orders.
    """
    dag_id = "customer_total"
    sum_requirement = (
        "`total` returns the sum of `cents` for the customer in the param `customer`, as a number."
    )
    lab.asks(sum_requirement)
    lab.task(dag_id, "total")
    first_cents, second_cents, other_cents = lab.amounts(3, 100, 999)
    special_name = append_special_characters(lab, "Shop")
    orders_by_branch = {
        "north": [
            *(("Meier", cents) for cents in generators.generate_amounts(lab.rng)),
            ("Meiers", other_cents),
            ("meier", other_cents),
            ("O'Brien", first_cents),
            (special_name, second_cents),
            ("Novak", other_cents),
        ],
        "harbour": [("Novak", first_cents), ("Novak", -1000 - second_cents)],
    }
    for branch, orders in orders_by_branch.items():
        create_branch(lab, branch, orders)

    cases = [
        ("north", "Meier", sum_requirement),
        ("north", "O'Brien", sum_requirement),
        ("north", special_name, sum_requirement),
        (
            "harbour",
            "Novak",
            "`total` returns the sum for the shop branch in the param `branch`, including a "
            "newly opened branch.",
        ),
        ("harbour", "Meier", "`total` returns 0 if the customer has no orders in the shop branch."),
    ]
    cascades = [
        start_run(lab, dag_id, {"branch": branch, "customer": customer})
        for branch, customer, _ in cases
    ]
    for cascade, (branch, customer, requirement) in zip(cascades, cases, strict=True):
        lab.asks(requirement)
        wait_for_run(lab, cascade)
        lab.states(cascade, dag_id, {"total": "success"}, "in a DAG run")
        total = sum(cents for name, cents in orders_by_branch[branch] if name == customer)
        mistakes = [
            ([total], "`total` returned a row. Return the first value of the row."),
            (
                [[total]],
                "`total` returned a list of rows. Return the first value of the first row.",
            ),
        ]
        actual_total = unwrap_xcom(lab.ran(cascade, dag_id, "total").value)
        lab.expect("the value that `total` returned", actual_total, total, mistakes=mistakes)


def sum_orders_by_day(orders: Rows, product: str, days: Sequence[str]) -> list[list[Any]]:
    """Return a [day, total] row for each of `days` on which `orders` has `product`."""
    totals: dict[str, int] = {}
    for day, name, cents in orders:
        if name == product and day in days:
            totals[day] = totals.get(day, 0) + cents
    return sort_rows(list(totals.items()))


@lesson.exercise(2, "A week of one product")
def check_product_week(lab: Lab) -> None:
    """Check these requirements.

    - `week` stays a `SQLExecuteQueryOperator` with its SQL file.
    - It returns one row for each day on which the DAG run's `product` was sold.
    - The days are the seven that end with the logical date.
    - It works for any product name, such as `baker's tray`.
    """
    dag_id = "product_week"
    lab.asks(
        "`week` is still a `SQLExecuteQueryOperator` that uses the SQL file `sql/ex_16_2.sql`."
    )
    lab.kind(dag_id, "week", "SQLExecuteQueryOperator")
    source = next(
        answer_file.text for answer_file in lab.answer if answer_file.file == "ex_16_2.py"
    )
    constants = [
        node.value for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Constant)
    ]
    has_file_name = any(str(constant).endswith("ex_16_2.sql") for constant in constants)
    lab.require(has_file_name, "`ex_16_2.py` does not refer to `sql/ex_16_2.sql`.")

    week_requirement = (
        "`week` returns one row for each day on which the product in the param `product` was "
        "sold, within the seven days that end with the logical date."
    )
    name_requirement = "`week` works for any `product`, including a name with special characters."
    days = generate_days(lab, 11)
    special_name = append_special_characters(lab, "mug")
    first_cents, second_cents, third_cents, fourth_cents = lab.amounts(4, 100, 999)
    orders = [
        (days[0], "teapot", fourth_cents),
        (days[1], "teapot", first_cents),
        (days[1], "teapot", first_cents),
        (days[1], "teapot", -lab.rng.randint(1, 99)),
        (days[4], "teapot", 0),
        (days[7], "teapot", second_cents),
        (days[7], "teapot lid", third_cents),
        (days[7], "Teapot", third_cents),
        (days[8], "teapot", fourth_cents),
        *((days[index], "baker's tray", third_cents + index) for index in (1, 2, 8, 9)),
        (days[5], special_name, second_cents),
    ]
    create_schema(lab, "ex16_2", orders="day date, product text, cents int")
    replace_rows(lab, "ex16_2.orders", orders)

    # The product, and the index of the day and the time of the logical date.
    cases = [
        ("teapot", 7, "15:30", week_requirement),
        ("baker's tray", 8, "00:00", name_requirement),
        (special_name, 9, "00:00", name_requirement),
    ]
    cascades = [
        start_run(
            lab, dag_id, {"product": product}, logical_date=f"{days[index]}T{time_of_day}:00Z"
        )
        for product, index, time_of_day, _ in cases
    ]
    for cascade, (product, index, _, requirement) in zip(cascades, cases, strict=True):
        lab.asks(requirement)
        wait_for_run(lab, cascade)
        actual_rows = unwrap_xcom(lab.ran(cascade, dag_id, "week").value)
        if isinstance(actual_rows, list):
            actual_rows.sort(key=str)
        mistakes = [
            (
                sum_orders_by_day(orders, product, days[index - 7 : index + 1]),
                "The rows cover eight days. `BETWEEN` includes both of its limits.",
            )
        ]
        if rows_without_last_day := sum_orders_by_day(orders, product, days[index - 6 : index]):
            mistakes.append((rows_without_last_day, "The row for the logical date is missing."))
        expected_rows = sum_orders_by_day(orders, product, days[index - 6 : index + 1])
        description = "the sorted list of rows that `week` returned"
        lab.expect(description, actual_rows, expected_rows, mistakes=mistakes)


@lesson.exercise(3, "The order that was cancelled")
def check_daily_product_totals(lab: Lab) -> None:
    """Check these requirements.

    - After a DAG run, the rows for its logical date match the orders of that day.
    - That holds however often it runs, also if all orders of the day were removed.
    - The rows of other days do not change.
    - If the table rejects a total, the DAG run fails.
    - The day's old rows then stay in the table.
    """
    dag_id, table = "daily_product_totals", "ex16_3.totals"
    match_requirement = (
        "After each DAG run or rerun, the rows for the logical date in `ex16_3.totals` match "
        "the orders of that day."
    )
    columns = "day date, product text, cents int"
    totals_columns = f"{columns} CHECK (cents >= 0), PRIMARY KEY (day, product)"
    create_schema(lab, "ex16_3", orders=columns, totals=totals_columns)
    previous_day, day, next_day = generate_days(lab, 3)
    cup_cents, vase_cents, jug_cents, other_cents = lab.amounts(4, 100, 999)
    refund_cents = lab.rng.randint(1, 99)
    # These totals differ from the orders, so a DAG run that recomputes another day changes them.
    other_totals = [(previous_day, "vase", other_cents), (next_day, "cup", other_cents)]
    other_orders = [(previous_day, "vase", cup_cents), (next_day, "jug", cup_cents)]

    def assert_totals(expected_totals: Rows, case_description: str) -> None:
        rows = select_rows(lab, table)
        lab.asks(
            "`daily_product_totals` does not change the rows of other days in `ex16_3.totals`."
        )
        other_rows = [[row_day, *values] for row_day, *values in rows if row_day != day]
        description = f"the list of rows for other days in `{table}` {case_description}"
        lab.expect(description, other_rows, sort_rows(other_totals))
        lab.asks(match_requirement)
        day_rows = [[row_day, *values] for row_day, *values in rows if row_day == day]
        description = f"the list of rows for {day} in `{table}` {case_description}"
        lab.expect(description, day_rows, sort_rows(expected_totals))

    lab.asks(match_requirement)
    replace_rows(lab, table, other_totals)
    cup_orders = [(day, "cup", cup_cents), (day, "cup", cup_cents), (day, "cup", -refund_cents)]
    cup_total = 2 * cup_cents - refund_cents
    orders = [*cup_orders, (day, "vase", vase_cents), (day, "straw", 0)]
    replace_rows(lab, "ex16_3.orders", other_orders + orders)
    run = lab.run(dag_id, logical_date=f"{day}T15:30:00Z").runs[0]
    totals = [(day, "cup", cup_total), (day, "vase", vase_cents), (day, "straw", 0)]
    assert_totals(totals, "after the first DAG run")

    orders = [*cup_orders, (day, "cup", jug_cents), (day, "jug", jug_cents)]
    replace_rows(lab, "ex16_3.orders", other_orders + orders)
    lab.run_again(run)
    totals = [(day, "cup", cup_total + jug_cents), (day, "jug", jug_cents)]
    assert_totals(totals, "after the orders changed and the DAG run was cleared")

    replace_rows(lab, "ex16_3.orders", other_orders)
    lab.run_again(run)
    assert_totals([], "after all orders of that day were removed and the DAG run was cleared")

    lab.asks("The DAG run must fail if `ex16_3.totals` rejects a total below zero.")
    old_totals = [*other_totals, (next_day, "vase", vase_cents)]
    replace_rows(lab, table, old_totals)
    orders = [(next_day, "cup", cup_cents), (next_day, "mug", -refund_cents)]
    replace_rows(lab, "ex16_3.orders", orders)
    with lab.probe():
        cascade = lab.run(dag_id, logical_date=f"{next_day}T00:00:00Z", may_fail=True)
    assert_run_failed(lab, cascade.runs[0], "for a total below zero")
    lab.asks(
        "If a total below zero fails the DAG run, `ex16_3.totals` keeps the old rows for the "
        "logical date."
    )
    rows_without_day = sort_rows(
        [(row_day, *values) for row_day, *values in old_totals if row_day != next_day]
    )
    lab.expect(
        f"the content of `{table}` after the failed DAG run",
        select_rows(lab, table),
        sort_rows(old_totals),
        mistakes=[
            (rows_without_day, "The day's rows were deleted, and the deletion was not rolled back.")
        ],
    )


def assert_waits_for_load(lab: Lab, run: Run) -> None:
    """Assert that no task of `run` emits the event or reads the payouts while `load` can run."""
    dag = lab.dag(run.dag_id)
    if "load" not in dag.tasks:
        return
    for task in run.tasks:
        emits_event = "checked_payouts" in dag.tasks[task.id].outlets
        reads_payouts = "ex16_4.payouts" in str(task.rendered_fields)
        runs_before_load = task.id in dag.get_upstream_task_ids("load")
        if task.id != "load" and (emits_event or (reads_payouts and not runs_before_load)):
            lab.in_order(dag.id, "load", task.id)


@lesson.exercise(4, "Hold back the event")
def check_checked_payouts(lab: Lab) -> None:
    """Check these requirements.

    - `checked_payouts` gets one event, after the load, if the rows of the logical date are good.
    - Otherwise the DAG run fails, with no event.
    - Good rows: at least one, no missing `account`, no duplicate `id`, no negative `cents`.
    - A payout of 0 is allowed.
    - Rows of other days are ignored.
    - The SQL of `load` does not change.
    """
    dag_id, asset = "load_checked_payouts", "checked_payouts"
    columns = "day date, id int, account text, cents int"
    create_schema(lab, "ex16_4", export=columns, payouts=columns)
    first_id, second_id, third_id = lab.amounts(3)
    cents = lab.rng.randint(100, 999)
    first_row, last_row = (first_id, "A1", cents), (third_id, "A3", cents + 1)
    good_cases: dict[str, Rows] = {
        "good rows": [first_row, (second_id, "A1", cents), last_row],
        "one payout of 0": [(first_id, "A1", 0)],
    }
    bad_cases: dict[str, Rows] = {
        "a missing `account`": [first_row, (second_id, None, cents), last_row],
        "a duplicate `id`": [first_row, last_row, (first_id, "A2", cents + 2)],
        "the same row twice": [first_row, first_row],
        "`cents` below 0": [first_row, (second_id, "A2", -1), last_row],
        "no rows": [],
    }
    cases = good_cases | bad_cases
    earlier_day, *case_days, later_day = generate_days(lab, len(cases) + 2)
    day_by_case = dict(zip(cases, case_days, strict=True))
    other_rows = [(day, first_id, None, -cents) for day in (earlier_day, later_day)]
    rows_by_case = {case: [(day_by_case[case], *row) for row in cases[case]] for case in cases}
    exported_rows = [row for rows in rows_by_case.values() for row in rows]
    # `load` must delete these two rows.
    stale_rows = [(day_by_case["good rows"], 1000, None, -1), (day_by_case["no rows"], *first_row)]
    replace_rows(lab, "ex16_4.payouts", other_rows + stale_rows)
    replace_rows(lab, "ex16_4.export", other_rows + exported_rows)

    def start_case(case: str) -> Cascade:
        return start_run(lab, dag_id, logical_date=f"{day_by_case[case]}T00:00:00Z")

    good_requirement = (
        "`checked_payouts` gets one asset event if the loaded rows for the logical date are valid."
    )
    lab.asks(good_requirement)
    cascades = {case: start_case(case) for case in good_cases}
    with lab.probe():
        cascades |= {case: start_case(case) for case in bad_cases}

    for case in good_cases:
        lab.given("the rows of the logical date in ex16_4.export", rows_by_case[case])
        if case == "good rows":
            lab.asks(f"{good_requirement} Rows of other days are ignored.")
        else:
            lab.asks(
                "`checked_payouts` gets one asset event for a day with a single payout. A payout "
                "of 0 is allowed."
            )
        assert_waits_for_load(lab, wait_for_run(lab, cascades[case], may_fail=True))
        lab.follow(cascades[case])
        lab.events(cascades[case], asset, 1, f"for a day with {case}")
        lab.asks("The SQL of `load` is unchanged, and copies the payouts for the logical date.")
        loaded_rows = lab.sql("SELECT * FROM ex16_4.payouts WHERE day = %s", day_by_case[case])
        description = "the list of rows for the logical date in `ex16_4.payouts`"
        lab.expect(description, sort_rows(loaded_rows), sort_rows(rows_by_case[case]))

    for case in bad_cases:
        case_description = f"for a day with {case}"
        lab.given("the rows of the logical date in ex16_4.export", rows_by_case[case])
        lab.asks(
            f"The DAG run must fail and emit no asset event for `checked_payouts` "
            f"{case_description}."
        )
        run = wait_for_run(lab, cascades[case], may_fail=True)
        cause = "The DAG run failed, but a task that has the outlet succeeded."
        lab.events(
            cascades[case], asset, 0, case_description, causes=[(run.state == "failed", cause)]
        )
        assert_run_failed(lab, run, case_description)


@lesson.exercise(
    5,
    "From staging to the price list",
    feeds={"staged_price_rows": "postgres://shop-db:5432/shop/ex16_5/staged"},
)
def check_publish_prices(lab: Lab) -> None:
    """Check these requirements.

    - `publish_prices` runs for each event, on the batch that this event names.
    - The supplier chooses the name of a batch, so it can have any characters.
    - A batch is bad if it has no rows, or a price that is missing or below 1.
    - For a bad batch, the DAG run fails, changes nothing and emits nothing.
    - The prices of a good batch go into `ex16_5.prices`, and `PRICES` gets one event.
    - Products that the batch does not name keep their prices.
    - A batch may be announced twice.
    - `ex16_5.staged` does not change.
    """
    dag_id, staged_asset, prices_asset = (
        "publish_prices",
        "staged_price_rows",
        "published_price_rows",
    )
    event_requirement = "`publish_prices` runs for each asset event of `STAGED`."
    lab.asks(event_requirement)
    lab.started_only_by(lab.dag(dag_id), staged_asset)

    create_schema(
        lab,
        "ex16_5",
        staged="batch text, product text, cents int",
        prices="product text PRIMARY KEY, cents int",
    )
    low_price, old_price, high_price, highest_price = sorted(lab.amounts(4, 100, 999))
    plain_batch, *bad_batches = (f"B{number}" for number in lab.amounts(5, 100, 999))
    special_batch = append_special_characters(lab, plain_batch)
    prices_by_batch = {
        plain_batch: {"cup": high_price, "plate": low_price, "straw": 1},
        special_batch: {"cup": highest_price, "bowl": highest_price},
    }
    bad_cases = {
        "a missing price": {"cup": low_price, "mug": None},
        "a price of 0": {"jug": 0, "vase": high_price},
        "a negative price": {"cup": low_price, "jug": -1, "vase": high_price},
        "no rows": {},
    }
    prices_by_batch |= dict(zip(bad_batches, bad_cases.values(), strict=True))
    staged_rows = [
        (batch, product, cents)
        for batch, prices in prices_by_batch.items()
        for product, cents in prices.items()
    ]
    old_prices = {"cup": old_price, "plate": old_price, "vase": old_price}
    replace_rows(lab, "ex16_5.staged", staged_rows)
    replace_rows(lab, "ex16_5.prices", list(old_prices.items()))

    def emit_batch(batch: str) -> Cascade:
        lab.asks(event_requirement)
        cascade = lab.emit(staged_asset, {"batch": batch}, may_fail=True)
        lab.runs(cascade, dag_id, 1, f"after an asset event for `{staged_asset}`")
        return cascade

    def assert_prices(expected_prices: dict[str, Any], case_description: str) -> None:
        actual_prices = dict(select_rows(lab, "ex16_5.prices"))
        lab.expect(
            f"the content of `ex16_5.prices` {case_description}", actual_prices, expected_prices
        )

    def assert_staged_unchanged(case_description: str) -> None:
        lab.asks("`publish_prices` does not change `ex16_5.staged`.")
        actual_rows = select_rows(lab, "ex16_5.staged")
        lab.expect(
            f"the content of `ex16_5.staged` {case_description}",
            actual_rows,
            sort_rows(staged_rows),
        )

    publish_requirement = "`publish_prices` writes the prices of a valid batch to `ex16_5.prices`."
    lab.asks(publish_requirement)
    cascade, case_description = emit_batch(plain_batch), "after a good batch"
    (first_run,) = cascade.get_runs(dag_id)
    lab.asks(publish_requirement)
    lab.follow(cascade)
    if ["vase", old_price] not in select_rows(lab, "ex16_5.prices"):
        lab.asks("In `ex16_5.prices`, products that are not in the batch keep their prices.")
    prices = old_prices | prices_by_batch[plain_batch]
    assert_prices(prices, case_description)
    lab.asks("For a valid batch, `PRICES` gets one asset event.")
    lab.events(cascade, prices_asset, 1, case_description)
    assert_staged_unchanged(case_description)

    for batch, case_description, requirement in (
        (plain_batch, "after the same batch again", "Two asset events can name the same batch."),
        (
            special_batch,
            "after another good batch",
            "The name of a batch can contain quotes and other special characters.",
        ),
    ):
        cascade = emit_batch(batch)
        lab.asks(
            f"{requirement} `publish_prices` writes the prices of the batch to `ex16_5.prices`, "
            "and `PRICES` gets one asset event."
        )
        lab.follow(cascade)
        prices |= prices_by_batch[batch]
        assert_prices(prices, case_description)
        lab.events(cascade, prices_asset, 1, case_description)

    lab.asks(
        "Each DAG run of `publish_prices` publishes the batch that the triggering asset event "
        "names."
    )
    lab.given(f"the extra of the triggering event of {staged_asset}", {"batch": plain_batch})
    lab.rerun_after_newer_events(first_run, {staged_asset: [{"batch": special_batch}]})
    prices |= prices_by_batch[plain_batch]
    assert_prices(prices, "after the first DAG run was cleared")

    for batch, case in zip(bad_batches, bad_cases, strict=True):
        case_description = f"after a batch with {case}"
        with lab.probe():
            cascade = emit_batch(batch)
        lab.asks(
            f"A batch with {case} is invalid. The DAG run of `publish_prices` fails, changes no "
            "table, and emits no asset event."
        )
        assert_prices(prices, case_description)
        lab.events(cascade, prices_asset, 0, case_description)
        assert_run_failed(lab, cascade.get_runs(dag_id)[0], case_description)
        assert_staged_unchanged(case_description)
