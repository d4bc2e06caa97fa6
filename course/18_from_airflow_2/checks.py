"""The checks of lesson 18. They expect the rows that each starter selects in Airflow 2.11."""

import ast
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from itertools import pairwise

from course.shared.concurrent_runs import start_run, wait_for_run
from daglab.checking import Cascade, Json, Lab, Lesson, Run

lesson = Lesson(18, "From Airflow 2")

ORDERS_MODULE = "l18_orders.py"
DAY, SECOND = timedelta(days=1), timedelta(seconds=1)
PUBLIC_PACKAGES = (["airflow", "sdk"], ["airflow", "providers"])

Orders = list[tuple[datetime, int]]  # the time and the amount of each order


def get_march_time(day: int, hour: int = 0) -> datetime:
    """Return `hour` UTC on `day` of March 2025. A `day` above 31 is in April."""
    return datetime(2025, 3, 1, hour, tzinfo=UTC) + (day - 1) * DAY


def format_utc(timestamp: datetime) -> str:
    """Return `timestamp` in UTC to the minute, with its weekday."""
    return f"{timestamp.astimezone(UTC):%a %Y-%m-%d %H:%M}"


def plant_orders(lab: Lab, directory: str, orders: Orders) -> list[Json]:
    """Write `orders` in random order under 18/`directory`/, and return the rows.

    The ids are random and ascending, so that an answer may sort them.
    """
    order_ids = sorted(lab.amounts(len(orders)))
    rows = [
        {"id": order_id, "at": order_time.isoformat(), "amount": amount}
        for order_id, (order_time, amount) in zip(order_ids, lab.shuffled(orders), strict=True)
    ]
    lab.plant(f"18/{directory}/", {"orders.json": rows})
    return rows


def generate_boundary_orders(lab: Lab, boundaries: Iterable[datetime]) -> Orders:
    """Return an order at each of `boundaries`, and another one second earlier."""
    times = [order_time for boundary in boundaries for order_time in (boundary - SECOND, boundary)]
    return [(order_time, lab.rng.randint(5, 200)) for order_time in times]


def select_ids(
    rows: list[Json], start: datetime, end: datetime, min_amount: int | None = None
) -> list[int]:
    """Return the ids of `rows` from `start` to before `end` that have at least `min_amount`."""
    return [
        row["id"]
        for row in rows
        if start <= datetime.fromisoformat(row["at"]) < end
        and (min_amount is None or row["amount"] >= min_amount)
    ]


def assert_manual_schedule(lab: Lab, dag_id: str) -> None:
    """Assert that `dag_id` has no time schedule."""
    dag = lab.dag(dag_id)
    message = f"The DAG `{dag_id}` has a time schedule."
    lab.require(not dag.has_time_schedule, message, seen=dag.schedule)


def assert_selected_ids(
    lab: Lab, run: Run, expected_ids: list[int], mistakes: Sequence[tuple[list[int], str]] = ()
) -> None:
    """Assert that `select` succeeded in `run`, and returned `expected_ids`."""
    message = f"The DAG run of `{run.dag_id}` has no task instance of `select`."
    lab.require("select" in run.states, message)
    task = run.task("select")
    lab.expect("the state of `select`", task.state, "success")
    mistakes = [(ids, text) for ids, text in mistakes if ids]  # an empty list proves no cause
    lab.expect(
        "the list of ids that `select` returned", task.value, expected_ids, mistakes=mistakes
    )


def list_airflow_imports(lab: Lab) -> list[str]:
    """Return the qualified names that the answer imports from Airflow, used or not."""
    names = lab.list_imported_names()
    for answer_file in lab.answer:
        for node in ast.walk(ast.parse(answer_file.text)):
            if isinstance(node, ast.ImportFrom):
                names |= {f"{node.module}.{alias.name}" for alias in node.names}
            elif isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
    return sorted(name for name in names if name.startswith("airflow."))


@lesson.exercise(1, "Port the review list", fixtures=[ORDERS_MODULE])
def check_review_orders(lab: Lab) -> None:
    """Check these requirements.

    - Airflow's names are imported only from `airflow.sdk` and `airflow.providers`.
    - The DAG and the task keep their ids, and the DAG is triggered manually.
    - `select` returns the large orders of the logical date and of the previous day.
    - The minimum amount is the value of the Variable if it is set, and otherwise 100.
    """
    dag_id, variable_key = "review_orders", "review_from_amount"
    lab.asks(
        "`ex_18_1.py` imports Airflow's names only from `airflow.sdk` and `airflow.providers`."
    )
    for name in list_airflow_imports(lab):
        lab.require(name.split(".")[:2] in PUBLIC_PACKAGES, f"`ex_18_1.py` imports `{name}`.")
    lab.asks("The DAG id is still `review_orders`, and the task id is still `select`.")
    lab.task(dag_id, "select")
    lab.asks("`review_orders` is triggered manually, and has no time schedule.")
    assert_manual_schedule(lab, dag_id)

    # The last case deletes the Variable, as it was before the check.
    for logical_date, variable_value in (
        (get_march_time(lab.rng.randint(3, 28), 15), lab.rng.randint(101, 300)),
        (datetime(2026, 1, 1, tzinfo=UTC), 0),
        (get_march_time(1), None),
    ):
        min_amount = 100 if variable_value is None else variable_value
        condition = "is not set" if variable_value is None else f"is {variable_value}"
        lab.asks(
            "As in Airflow 2, `select` returns the large orders of the logical date and of "
            f"the previous day. When the Variable `{variable_key}` {condition}, a large order "
            f"has an amount of {min_amount} or more."
        )
        day = logical_date.replace(hour=0)
        times = [day - DAY - SECOND, day - DAY, day, day + DAY - SECOND, day + DAY]
        orders = [
            (order_time, amount) for order_time in times for amount in (min_amount, min_amount - 1)
        ]
        rows = plant_orders(lab, "ex1", [*orders, (day, 1000)])
        if variable_value is None:
            lab.delete_variable(variable_key)
        else:
            lab.variable(variable_key, variable_value)
        run = lab.run(dag_id, logical_date=logical_date.isoformat()).runs[0]
        one_day_ids = select_ids(rows, day, day + DAY, min_amount)
        mistakes = [(one_day_ids, "`select` returned only the orders of the logical date.")]
        assert_selected_ids(lab, run, select_ids(rows, day - DAY, day + DAY, min_amount), mistakes)


@lesson.exercise(2, "The same runs, and the same rows", fixtures=[ORDERS_MODULE])
def check_bank_orders(lab: Lab) -> None:
    """Check these requirements.

    - The scheduler creates the same three DAG runs as in Airflow 2, and no others.
    - They are due at 06:00 in Berlin, on 28 March, 31 March and 1 April.
    - Each selects the orders since 06:00 on the previous weekday.
    """
    # 06:00 in Berlin on four weekdays. Daylight saving time begins after the second.
    boundaries = [get_march_time(day, hour) for day, hour in ((27, 5), (28, 5), (31, 4), (32, 4))]
    rows = plant_orders(lab, "ex2", generate_boundary_orders(lab, boundaries))
    lab.asks(
        "The scheduler creates the same three DAG runs of `bank_orders` as in Airflow 2. The "
        "DAG runs are due at 06:00 in Berlin, on 28 March, 31 March and 1 April."
    )
    dag = lab.dag("bank_orders")
    message = "The DAG `bank_orders` has no time schedule."
    lab.require(dag.has_time_schedule, message, seen=dag.schedule)
    runs = lab.scheduled_runs(dag.id, 4)
    due_times = boundaries[1:]
    lab.expect(
        "the list of times, in UTC, when the first DAG runs were due",
        [format_utc(run.run_after) for run in runs],
        list(map(format_utc, due_times)),
        mistakes=[
            (list(map(format_utc, boundaries[:-1])), "Each DAG run is due one period early."),
            (
                [format_utc(due_time.replace(hour=6)) for due_time in due_times],
                "The DAG runs are due at 06:00 in UTC, not in Berlin.",
            ),
        ],
        causes=[
            (
                not runs and not dag.catchup,
                "`catchup` is off, so the scheduler creates no DAG runs for these past times.",
            )
        ],
    )

    lab.asks(
        "In each DAG run of `bank_orders`, `select` returns the orders since 06:00 on the "
        "previous weekday."
    )
    cascade = lab.cascade()  # the DAG runs may have started before the orders were written
    for run in runs:
        cascade.clear(run)
    run_by_due_time = {run.run_after: run for run in lab.follow(cascade).get_runs(dag.id)}
    for start, end in pairwise(boundaries):
        lab.given("the expected period, in UTC", f"{format_utc(start)} to {format_utc(end)}")
        mistakes = [
            (select_ids(rows, end - DAY, end), "`select` returned the orders of the last 24 hours.")
        ]
        assert_selected_ids(lab, run_by_due_time[end], select_ids(rows, start, end), mistakes)


def find_limit(limits: dict[datetime, int], day: datetime) -> int:
    """Return the value in `limits` for the latest date on or before `day`, or 0 if none exists."""
    eligible_dates = [date for date in limits if date <= day]
    return limits[max(eligible_dates)] if eligible_dates else 0


@lesson.exercise(3, "The limit of the day", fixtures=[ORDERS_MODULE])
def check_flag_orders(lab: Lab) -> None:
    """Check these requirements.

    - The answer keeps the DAGs, their tasks and the param.
    - `flag_orders` selects its day's orders above the limit.
    - The limit is the one with the latest logical date that is not after the DAG run's own.
    - The limit is 0 if there is no such date.
    - Stored data is in the bucket, under 18/ex3/.
    """
    default_limit = 50
    lab.asks(
        "The answer keeps the DAGs `set_limit` and `flag_orders`, their tasks, and the param "
        "`limit`."
    )
    lab.task("set_limit", "publish")
    lab.in_order("flag_orders", "find_limit", "select")
    actual_default = lab.dag("set_limit").params.get("limit")
    lab.expect("the default value of the param `limit`", actual_default, default_limit)
    for dag_id in ("set_limit", "flag_orders"):
        assert_manual_schedule(lab, dag_id)

    def generate_date(year: int, month: int, first_day: int, last_day: int) -> datetime:
        return datetime(year, month, lab.rng.randint(first_day, last_day), tzinfo=UTC)

    # These dates sort incorrectly as day-first, month-first or unpadded strings. The limits are
    # set in this order, which is not the order of the dates.
    october_date, january_date = generate_date(2025, 10, 2, 8), generate_date(2026, 1, 5, 9)
    all_limits = {
        october_date: lab.rng.randint(101, 200),
        january_date: default_limit,
        generate_date(2025, 12, 10, 19): 0,
        generate_date(2025, 9, 20, 28): lab.rng.randint(5, 40),
    }
    first_day = generate_date(2025, 8, 1, 28)
    later_days = [
        generate_date(2025, 11, 1, 28),
        october_date,
        generate_date(2025, 9, 10, 19),
        january_date - DAY,
        generate_date(2026, 2, 20, 28),
    ]
    amounts = [limit + excess for limit in all_limits.values() for excess in (0, 1)]
    orders = [(day, amount) for day in (first_day, *later_days) for amount in amounts]
    rows = plant_orders(lab, "ex3", orders)
    limits: dict[datetime, int] = {}

    def assert_flagged_orders(days: list[datetime]) -> None:
        cascades = [start_run(lab, "flag_orders", logical_date=day.isoformat()) for day in days]
        for day, cascade in zip(days, cascades, strict=True):
            limit = find_limit(limits, day)
            if any(date <= day for date in limits):
                rule_description = (
                    "the limit with the latest logical date that is not after the logical date "
                    "of the DAG run"
                )
            else:
                rule_description = (
                    "the limit, which is 0 if none was set for that day or an earlier day"
                )
            lab.asks(
                f"`flag_orders` selects the orders of the logical date that are above "
                f"{rule_description}. For this DAG run, the limit is {limit}."
            )
            mistakes = [
                (
                    select_ids(rows, day, day + DAY, other_limit + 1),
                    f"`select` returned the orders above {other_limit}.",
                )
                for other_limit in limits.values()
            ]
            expected_ids = select_ids(rows, day, day + DAY, limit + 1)
            assert_selected_ids(lab, wait_for_run(lab, cascade), expected_ids, mistakes)

    assert_flagged_orders([first_day])
    lab.asks("A manual DAG run of `set_limit` succeeds with a new value of the param `limit`.")
    for date, limit in all_limits.items():  # not concurrently, so that one object can hold them all
        conf = None if limit == default_limit else {"limit": limit}
        lab.run("set_limit", conf, logical_date=date.isoformat())
        limits[date] = limit
    lab.asks("`set_limit` stores the limits in the bucket, under `18/ex3/`.")
    has_stored_object = lab.bucket.keys("18/ex3/") != ["18/ex3/orders.json"]
    uses_storage = not lab.words().isdisjoint({"Variable", "write_json"})
    lab.require(
        has_stored_object or not uses_storage, "`set_limit` stored nothing under `18/ex3/`."
    )
    lab.given("the limits that were set", {f"{date:%Y-%m-%d}": limits[date] for date in limits})
    assert_flagged_orders(later_days)


@lesson.exercise(4, "Since the last good run", fixtures=[ORDERS_MODULE])
def check_ship_orders(lab: Lab) -> None:
    """Check these requirements.

    - `select` does not use the metadata database.
    - It takes the orders since the latest earlier DAG run that succeeded.
    - A failed DAG run loses no orders.
    - The first DAG run takes the orders since the opening day.
    - `select` fails if the orders are missing.
    """
    dag_id, opening_day = "ship_orders", get_march_time(1)
    lab.asks("`ship_orders` is triggered manually, and has the task `select`.")
    lab.task(dag_id, "select")
    assert_manual_schedule(lab, dag_id)
    (
        earliest_date,
        first_date,
        late_date,
        first_failed_date,
        second_failed_date,
        second_date,
        third_date,
    ) = (get_march_time(day, lab.rng.randint(1, 23)) for day in sorted(lab.amounts(7, 2, 40)))
    boundaries = (
        opening_day,
        earliest_date,
        first_date,
        late_date,
        first_failed_date,
        second_failed_date,
    )
    # There is no order from `second_date` to `third_date`.
    orders = [
        *generate_boundary_orders(lab, boundaries),
        (second_date - SECOND, 10),
        (third_date, 10),
    ]
    rows = plant_orders(lab, "ex4", orders)

    def assert_shipped_orders(*periods: tuple[datetime, datetime]) -> None:
        """Trigger a DAG run for the end of each period, and assert that it selects the period."""
        cascades = [start_run(lab, dag_id, logical_date=end.isoformat()) for _, end in periods]
        for (start, end), cascade in zip(periods, cascades, strict=True):
            if start == opening_day:
                rule_description = "the opening day, if no earlier DAG run succeeded"
            else:
                rule_description = (
                    "the latest earlier DAG run that succeeded, which has the logical date "
                    f"{format_utc(start)}"
                )
            lab.asks(
                "Without a query of the metadata database, `select` returns the orders since "
                f"{rule_description}."
            )
            since_failure = select_ids(rows, second_failed_date, end)
            mistakes = [
                (since_failure, "`select` returned the orders since a DAG run that failed.")
            ]
            assert_selected_ids(
                lab, wait_for_run(lab, cascade), select_ids(rows, start, end), mistakes
            )

    assert_shipped_orders((opening_day, first_date))

    lab.asks("`select` must fail if the object `18/ex4/orders.json` is missing.")
    lab.remove("18/ex4/orders.json")
    failed_dates = [first_failed_date, second_failed_date]
    with lab.probe():
        cascades = [start_run(lab, dag_id, logical_date=date.isoformat()) for date in failed_dates]
    for cascade in cascades:
        wait_for_run(lab, cascade, may_fail=True)
        lab.states(cascade, dag_id, {"select": "failed"}, "without the orders")

    lab.write("18/ex4/orders.json", rows)
    lab.given("the DAG runs that failed", list(map(format_utc, failed_dates)))
    assert_shipped_orders((first_date, second_date))
    assert_shipped_orders((first_date, late_date), (opening_day, earliest_date))
    assert_shipped_orders((second_date, third_date))


@lesson.exercise(5, "Join the three DAGs by assets", fixtures=[ORDERS_MODULE])
def check_cash_up_day(lab: Lab) -> None:
    """Check these requirements.

    - The trigger operator and the sensor are removed.
    - `close` updates `closed_days`, and only that triggers `book_day`.
    - `book` updates `booked_days`, and only that triggers `report_day`.
    - All three tasks work on the day that was closed, in any order of the days.
    - They write the same objects as before, and `report` returns the same ids.
    """
    # The DAG and the task that produce each asset, the asset, and its consumer DAG.
    asset_dependencies = [
        ("cash_up_day", "close", "closed_days", "book_day"),
        ("book_day", "book", "booked_days", "report_day"),
    ]
    day_requirement = (
        "`close`, `book` and `report` process the logical date of `cash_up_day`, even if the "
        "days are closed out of order."
    )
    lab.asks("Assets replace the `TriggerDagRunOperator` and the `ExternalTaskSensor`.")
    for dag in lab.answer_dags:
        for task in dag.tasks.values():
            is_replaced = task.operator not in ("TriggerDagRunOperator", "ExternalTaskSensor")
            message = f"The DAG `{dag.id}` still has the task `{task.id}`."
            lab.require(is_replaced, message, seen=task.operator)
    for dag_id, task_id, asset, consumer_id in asset_dependencies:
        lab.asks(f"`{task_id}` updates the asset `{asset}`.")
        outlets = lab.task(dag_id, task_id).outlets
        message = f"The task `{task_id}` does not have `{asset}` as an outlet."
        lab.require(asset in outlets, message, seen=", ".join(outlets) or "no outlets")
        lab.asks(f"Only the asset `{asset}` triggers `{consumer_id}`.")
        lab.started_only_by(lab.dag(consumer_id), asset)
        assert_manual_schedule(lab, consumer_id)

    early_day, empty_day, late_day = (
        get_march_time(lab.rng.randint(first_day, first_day + 5)) for first_day in (2, 12, 22)
    )
    boundaries = [early_day, early_day + DAY, late_day, late_day + DAY]
    rows = plant_orders(lab, "ex5", generate_boundary_orders(lab, boundaries))

    def assert_stored_ids(stage: str, day: datetime) -> None:
        key = f"18/ex5/{stage}/{day:%Y-%m-%d}.json"
        lab.expect(f"the list in `{key}`", lab.stored_json(key), select_ids(rows, day, day + DAY))

    def assert_reported_ids(cascade: Cascade, day: datetime) -> None:
        latest_ids = select_ids(rows, late_day, late_day + DAY)
        mistakes = [(latest_ids, "`report` returned the orders of the latest day.")]
        expected_ids = select_ids(rows, day, day + DAY)
        lab.returned(cascade, "report_day", "report", expected_ids, mistakes=mistakes)

    cascades = {}
    for day in (late_day, early_day, empty_day):
        lab.asks(day_requirement)
        cascade = lab.run("cash_up_day", logical_date=day.replace(hour=18).isoformat())
        for _, task_id, asset, consumer_id in asset_dependencies:
            lab.asks(f"`{task_id}` updates the asset `{asset}`, which triggers `{consumer_id}`.")
            lab.runs(cascade, consumer_id, 1, "after a DAG run of `cash_up_day`")
        lab.asks(f"{day_requirement} `close` and `book` write the same objects as before.")
        assert_stored_ids("closed", day)
        assert_stored_ids("booked", day)
        lab.asks(f"{day_requirement} `report` returns the same ids as before.")
        assert_reported_ids(cascade, day)
        cascades[day] = cascade

    # The answer chooses the extra of its events, so the check cannot post newer events itself.
    # The newest events are those of `empty_day`.
    lab.asks(
        "If a DAG run is cleared after other days were closed, `book` and `report` still "
        "process the day of the triggering asset event."
    )
    lab.given("the day of the cleared DAG run", f"{early_day:%Y-%m-%d}")
    assert_reported_ids(lab.run_again(cascades[early_day].get_runs("report_day")[0]), early_day)
    lab.remove(f"18/ex5/booked/{early_day:%Y-%m-%d}.json")
    cascade = lab.run_again(cascades[early_day].get_runs("book_day")[0])
    assert_stored_ids("booked", early_day)
    assert_reported_ids(cascade, early_day)
