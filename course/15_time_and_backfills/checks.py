"""The checks of lesson 15."""

import math
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from daglab.checking import Json, Lab, Lesson, generators, same

lesson = Lesson(15, "Time and backfills")

DAY, HOUR, SECOND = timedelta(days=1), timedelta(hours=1), timedelta(seconds=1)
CRON_FIELD_COUNT = 5
SYDNEY = ZoneInfo("Australia/Sydney")

Sales = list[tuple[datetime, int]]  # the time and the amount of each sale


def format_utc(timestamp: datetime | None) -> str:
    """Return `timestamp` in UTC to the minute, or "none"."""
    return f"{timestamp.astimezone(UTC):%Y-%m-%d %H:%M}" if timestamp else "none"


def generate_sales(lab: Lab, start: datetime, end: datetime) -> Sales:
    """Return sales from `start` to the last second before `end`, with a duplicate and a refund."""
    first_amount, last_amount, repeated_amount = lab.amounts(3, 100)
    midpoint = start + (end - start) / 2
    return [
        (start, first_amount),
        (midpoint, repeated_amount),
        (midpoint, repeated_amount),
        (midpoint, -lab.rng.randint(1, 99)),
        (end - SECOND, last_amount),
    ]


def plant_sales(lab: Lab, prefix: str, sales: Sales) -> None:
    """Write `sales` in random order to sales.json under `prefix`."""
    rows = [
        {"at": f"{sale_time:%Y-%m-%dT%H:%M:%SZ}", "amount": amount} for sale_time, amount in sales
    ]
    lab.plant(prefix, {"sales.json": lab.shuffled(rows)})


def sum_sales(sales: Sales, start: datetime, end: datetime) -> int:
    """Return the total of `sales` from `start`, inclusive, to `end`, exclusive."""
    return sum(amount for sale_time, amount in sales if start <= sale_time < end)


def assert_not_rounded(lab: Lab, description: str, actual: float, expected: float) -> None:
    """Assert that `actual` equals `expected` to 12 digits. `Lab.expect` accepts 6 decimals."""
    if not math.isclose(actual, expected, rel_tol=1e-12):
        message = f"The value of {description} has lost precision."
        lab.fail(message, expected=repr(expected), seen=repr(actual))


def assert_time_schedule(lab: Lab, dag_id: str, fixed_field_count: int, frequency: str) -> None:
    """Assert that `dag_id` has a time schedule whose backfill creates only a few DAG runs.

    The first `fixed_field_count` fields of a cron expression must not be `*`. `frequency`
    describes a schedule that has one, such as "more than once a day".
    """
    dag = lab.dag(dag_id)
    message = f"The DAG `{dag_id}` has no time schedule."
    lab.require(dag.has_time_schedule, message, seen=dag.schedule)
    fields = dag.timetable.split()
    has_wildcard = len(fields) == CRON_FIELD_COUNT and "*" in fields[:fixed_field_count]
    lab.require(not has_wildcard, f"The DAG `{dag_id}` is due {frequency}.", seen=dag.schedule)


@lesson.exercise(1, "Yesterday, whenever it runs")
def check_daily_takings(lab: Lab) -> None:
    """Check these requirements.

    - A DAG run is due every day at 00:00 UTC.
    - `add_up` returns the total of the day that ended when its DAG run was due.
    - A sale at exactly 00:00 belongs to the day that begins then.
    """
    dag_id = "daily_takings"
    total_requirement = "`add_up` returns the total of the day that ended when the DAG run was due."
    lab.asks(total_requirement)
    lab.task(dag_id, "add_up")
    lab.asks("A DAG run of `daily_takings` is due every day at 00:00 UTC.")
    assert_time_schedule(lab, dag_id, 2, "more than once a day")

    # The backfill includes a weekend, the start of daylight saving time in Europe, and a month
    # end. The timetable decides whether a logical date covers that day or the previous day.
    saturday = datetime(2025, 3, 29, tzinfo=UTC)
    days = [saturday + offset * DAY for offset in (-1, 0, 2, 3)]  # Sunday has no sales
    sales = [sale for day in days for sale in generate_sales(lab, day, day + DAY)]
    sales += [(saturday.replace(month=1), 1000), (saturday.replace(year=2024), 2000)]
    plant_sales(lab, "15/ex1/", sales)
    cascade = lab.backfill(dag_id, "2025-03-29T00:00Z", "2025-03-31T23:59Z", may_fail=True)
    runs = lab.runs(cascade, dag_id, 3, "in a backfill of three days")
    first_due_time = saturday + DAY if runs[0].run_after == saturday + DAY else saturday
    lab.expect(
        "the list of times when the DAG runs are due, in UTC,",
        [format_utc(run.run_after) for run in runs],
        [format_utc(first_due_time + offset * DAY) for offset in range(3)],
    )

    lab.asks(total_requirement)
    lab.follow(cascade)
    for run in runs:
        start, end = run.run_after - DAY, run.run_after
        actual_total, expected_total = run.task("add_up").value, sum_sales(sales, start, end)
        mistakes = [
            (
                sum_sales(sales, start, end + SECOND),
                "The total includes the sale at 00:00 of the next day.",
            ),
            (
                sum_sales(sales, start + SECOND, end),
                "The total omits the sale at 00:00 at the start of the day.",
            ),
        ]
        is_boundary_mistake = any(
            total != expected_total and same(actual_total, total) for total, _ in mistakes
        )
        if is_boundary_mistake:
            lab.asks(
                "`add_up` includes a sale at exactly 00:00 in the day that begins at that time."
            )
        if next_total := sum_sales(sales, end, end + DAY):
            mistakes.append(
                (next_total, "The total is for the day that began when the DAG run was due.")
            )
        description = f"the value of `add_up` in the DAG run that was due on {format_utc(end)} UTC"
        lab.expect(description, actual_total, expected_total, mistakes=mistakes)


def get_business_day_interval(day: date) -> tuple[datetime, datetime]:
    """Return the start and the end, in UTC, of the business day that begins on `day` in Sydney."""
    start = datetime.combine(day, time(6), SYDNEY)
    return start.astimezone(UTC), (start + DAY).astimezone(UTC)


def assert_hourly_rate(lab: Lab, actual: object, day: date, sales: Sales) -> None:
    """Assert that `actual` is the correct return value of `rate` for the business day `day`."""
    start, end = get_business_day_interval(day)
    revenue, hours = sum_sales(sales, start, end), (end - start) / HOUR
    expected = {"day": str(day), "per_hour": revenue / hours}
    description = f"the value of `rate` for the business day of {day}"
    lab.asks("`rate` returns a dict with the keys `day` and `per_hour`.")
    if not isinstance(actual, dict) or actual.keys() != expected.keys():
        lab.expect(description, actual, expected)

    lab.asks(
        "In the result of `rate`, `day` is the date in Sydney on which the business day began."
    )
    mistakes = [(str(start.date()), "The value is the date in UTC when the business day began.")]
    lab.expect(f"`day` in {description}", actual["day"], expected["day"], mistakes=mistakes)
    lab.asks(
        "In the result of `rate`, `per_hour` is the revenue of the business day divided by the "
        "elapsed hours, and is not rounded."
    )
    mistakes = [
        (revenue / 24, f"The revenue was divided by 24, but this business day had {hours:g} hours.")
    ]
    lab.expect(
        f"`per_hour` in {description}", actual["per_hour"], expected["per_hour"], mistakes=mistakes
    )
    assert_not_rounded(lab, f"`per_hour` for {day}", actual["per_hour"], expected["per_hour"])


@lesson.exercise(2, "A business day in Sydney")
def check_sydney_takings(lab: Lab) -> None:
    """Check these requirements.

    - The data interval of each DAG run is 06:00 to 06:00 in Sydney, all year round.
    - `rate` returns a dict with `day` and `per_hour`.
    - `day` is the date in Sydney on which the business day began.
    - `per_hour` is the revenue divided by the elapsed hours.
    - `per_hour` is not rounded.
    """
    dag_id = "sydney_takings"
    interval_requirement = (
        "The data interval of each DAG run of `sydney_takings` is one business day: from "
        "06:00 to 06:00 in the time zone `Australia/Sydney`, on every day of the year."
    )
    rate_requirement = "`rate` returns a dict with the keys `day` and `per_hour`."
    lab.asks(interval_requirement)
    assert_time_schedule(lab, dag_id, 2, "more than once a day")
    lab.asks(rate_requirement)
    lab.task(dag_id, "rate")

    long_day, empty_day, short_day = date(2025, 4, 5), date(2025, 4, 6), date(2025, 10, 4)
    short_start, short_end = get_business_day_interval(short_day)
    sales = generate_sales(lab, *get_business_day_interval(long_day))
    sales += generate_sales(lab, short_start, short_end)
    sales += [(short_start - SECOND, 1000), (short_end, 2000)]
    if sum_sales(sales, short_start, short_end) % 23 == 0:  # rounding must change the result
        sales.append((short_start, 1))
    plant_sales(lab, "15/ex2/", sales)

    for days in ([long_day, empty_day], [short_day]):
        lab.asks(interval_requirement)
        intervals = [get_business_day_interval(day) for day in days]
        backfill_start = intervals[0][0] - 7 * HOUR
        backfill_end = backfill_start + len(days) * DAY - SECOND
        cascade = lab.backfill(
            dag_id, backfill_start.isoformat(), backfill_end.isoformat(), may_fail=True
        )
        runs = lab.runs(cascade, dag_id, len(days), "in the backfill")
        actual_start, actual_end = runs[0].data_interval
        lab.expect(
            "the list of data intervals, in UTC,",
            [" to ".join(map(format_utc, run.data_interval)) for run in runs],
            [" to ".join(map(format_utc, interval)) for interval in intervals],
            causes=[(actual_start == actual_end, "This timetable creates empty data intervals.")],
        )
        lab.asks(rate_requirement)
        lab.follow(cascade)
        for run, day in zip(runs, days, strict=True):
            assert_hourly_rate(lab, run.task("rate").value, day, sales)


def generate_refunds(lab: Lab, empty_month: str) -> list[Json]:
    """Return unsorted refunds for the first and last days of each month except `empty_month`.

    They include duplicates, a fractional amount, a negative amount and another year.
    """
    days = ["2024-02-10", "2024-03-10", "2025-01-31", "2025-02-01", "2025-02-28", "2025-03-01"]
    days += ["2025-03-31", "2025-04-01", "2025-04-30", "2025-05-01"]
    refunds = [*zip(days, lab.amounts(len(days), 100), strict=True)]
    refunds += [*refunds[3:6], ("2025-02-14", 0.5), ("2025-03-30", -lab.rng.randint(1, 99))]
    return lab.shuffled(
        {"day": day, "amount": amount} for day, amount in refunds if not day.startswith(empty_month)
    )


def backfill_months(lab: Lab, dag_id: str, reprocess: str) -> list[str]:
    """Backfill three months, assert their dates, and return the months as "YYYY-MM"."""
    lab.asks(
        "Each DAG run of `monthly_refunds` is for one calendar month in UTC. The logical "
        "date is the month's start, and the DAG run is due at the month's end."
    )
    cascade = lab.backfill(
        dag_id, "2025-02-01T00:00Z", "2025-04-02T12:00Z", reprocess, may_fail=True
    )
    runs = cascade.get_runs(dag_id)
    # A trigger timetable with `interval=` selects the DAG runs of a backfill by their due times.
    starts_in_january = bool(runs) and format_utc(runs[0].logical_date) == "2025-01-01 00:00"
    months = (1, 2, 3) if starts_in_january else (2, 3, 4)
    lab.expect(
        "the list of the backfill's DAG runs, in UTC,",
        [f"{format_utc(run.logical_date)}, due {format_utc(run.run_after)}" for run in runs],
        [f"2025-{month:02}-01 00:00, due 2025-{month + 1:02}-01 00:00" for month in months],
    )
    lab.asks(
        "Each DAG run of `monthly_refunds` stores the total of one month. The total is 0 for a "
        "month without refunds."
    )
    lab.follow(cascade)
    return [f"2025-{month:02}" for month in months]


@lesson.exercise(3, "Months that can be run again")
def check_monthly_refunds(lab: Lab) -> None:
    """Check these requirements.

    - The DAG has the `start_date` and `end_date` in `DATES`.
    - A DAG run is for one calendar month in UTC, from its logical date to its due time.
    - It stores the total of that month as a JSON number, under the month's key.
    - After a backfill, the totals agree with the current file.
    - A month without refunds has 0.
    - Airflow creates no DAG run for an old month by itself.
    """
    dag_id = "monthly_refunds"
    lab.asks("`monthly_refunds` has the `start_date` and `end_date` in `DATES`.")
    dag = lab.dag(dag_id)
    lab.expect("the `start_date`, in UTC,", format_utc(dag.start_date), "2025-01-01 00:00")
    lab.expect("the `end_date`, in UTC,", format_utc(dag.end_date), "2025-06-01 00:00")
    lab.asks("The scheduler does not create DAG runs of `monthly_refunds` for past months.")
    lab.require(not dag.catchup, "The DAG `monthly_refunds` has `catchup=True`.")
    lab.asks("Each DAG run of `monthly_refunds` is for one calendar month in UTC.")
    assert_time_schedule(lab, dag_id, 3, "at other times than the start of a month")

    other_month_key, other_month_total = "15/ex3/months/2025-05.json", lab.rng.randint(1, 99)
    lab.plant("15/ex3/")
    lab.write(other_month_key, other_month_total)
    previous_totals: dict[str, float] = {}
    for empty_month, reprocess in (("2025-03", "none"), ("2025-02", "completed")):
        refunds = generate_refunds(lab, empty_month)
        lab.write("15/ex3/refunds.json", refunds)
        for month in backfill_months(lab, dag_id, reprocess):
            key = f"15/ex3/months/{month}.json"
            expected_total = sum(row["amount"] for row in refunds if row["day"].startswith(month))
            mistakes = []
            if month in previous_totals:
                lab.asks(
                    "After a backfill, the total of each backfilled month matches the current "
                    "content of `15/ex3/refunds.json`."
                )
                case_description = "after a correction and a second backfill"
                mistakes = [
                    (
                        previous_totals[month],
                        "The object still has the total from before the correction.",
                    )
                ]
            else:
                case_description = "after the first backfill"
                if month == empty_month:
                    lab.asks("`monthly_refunds` stores a total of 0 for a month without refunds.")
                else:
                    lab.asks(
                        "`monthly_refunds` stores the month's total as a JSON number under "
                        f"`{key}`."
                    )
            actual_total = lab.stored_json(key)
            lab.expect(
                f"the total in `{key}` {case_description}",
                actual_total,
                expected_total,
                mistakes=mistakes,
            )
            previous_totals[month] = expected_total
        lab.asks("Each DAG run of `monthly_refunds` stores only the total of one calendar month.")
        description = f"the total in `{other_month_key}`, which is outside the backfill,"
        lab.expect(description, lab.stored_json(other_month_key), other_month_total)


@lesson.exercise(4, "The rate of its own run")
def check_convert_orders(lab: Lab) -> None:
    """Check these requirements.

    - The DAG keeps `fetch_rate` and, downstream of it, `convert`.
    - `convert` returns the sum of its day's orders times the rate.
    - When only `convert` is cleared, it reads its day's orders again.
    - It then uses the rate that `fetch_rate` found in the same DAG run.
    """
    dag_id = "convert_orders"
    lab.asks(
        "`convert_orders` keeps the tasks `fetch_rate` and `convert`, and `convert` uses the "
        "rate that `fetch_rate` found."
    )
    lab.in_order(dag_id, "fetch_rate", "convert")

    # The denominator is a prime above every sum, so rounding changes each rate and each result.
    monday_rate, thursday_rate, friday_rate = (
        numerator / 997 for numerator in lab.amounts(3, 1000, 1990)
    )
    first_order, second_order, late_order = lab.amounts(3, 10, 99)
    monday_orders = [first_order, second_order, first_order]
    lab.asks(
        "`convert` returns the sum of the orders for the logical date, multiplied by the "
        "exchange rate that `fetch_rate` read."
    )
    lab.plant("15/ex4/")
    runs = []
    for day, rate, orders in (
        ("2025-03-03", monday_rate, monday_orders),
        ("2025-03-06", thursday_rate, [7]),
    ):
        lab.write(f"15/ex4/orders/{day}.json", orders)
        lab.write("15/ex4/rate.json", rate)
        cascade = lab.run(dag_id, logical_date=f"{day}T00:00Z")
        lab.returned(cascade, dag_id, "convert", rate * sum(orders))
        result = lab.ran(cascade, dag_id, "convert").value
        assert_not_rounded(lab, "`convert`", result, rate * sum(orders))
        runs += cascade.get_runs(dag_id)

    lab.asks(
        "When only `convert` is cleared, `convert` uses the rate that `fetch_rate` found in "
        "the same DAG run."
    )
    corrected_orders = [*monday_orders, late_order]
    lab.write("15/ex4/rate.json", friday_rate)
    lab.write("15/ex4/orders/2025-03-03.json", corrected_orders)
    lab.given("the rates of Monday's and Thursday's DAG runs", [monday_rate, thursday_rate])
    cascade = lab.clear(runs[0], "convert", downstream=False)
    corrected_total, stale_result = sum(corrected_orders), monday_rate * sum(monday_orders)
    if same(lab.ran(cascade, dag_id, "convert").value, stale_result):
        lab.asks(
            "When only `convert` is cleared, `convert` reads the orders for the logical date again."
        )
    mistakes = [
        (thursday_rate * corrected_total, "The result is for Monday's orders at Thursday's rate."),
        (friday_rate * corrected_total, "The result is for Monday's orders at the current rate."),
        (stale_result, "The result is the same as before the orders were corrected."),
    ]
    lab.returned(cascade, dag_id, "convert", monday_rate * corrected_total, mistakes=mistakes)


@lesson.exercise(5, "A running balance")
def check_cash_balance(lab: Lab) -> None:
    """Check these requirements.

    - `carry` adds the result of `add_up` to the previous day's balance.
    - It stores the sum as a JSON number, under the key of its own day.
    - While the previous day's DAG run has failed, `carry` waits without starting.
    - `add_up` does not wait for another day.
    - Clearing `carry` does not count its day twice.
    """
    dag_id = "cash_balance"
    balance_requirement = (
        "`carry` adds the result of `add_up` to the balance of the previous day, and stores "
        "the sum as the balance for the logical date."
    )

    def assert_balance(day: str, expected_balance: int, case_description: str) -> None:
        key = f"15/ex5/balances/{day}.json"
        lab.expect(
            f"the balance in `{key}` {case_description}", lab.stored_json(key), expected_balance
        )

    lab.asks(balance_requirement)
    lab.in_order(dag_id, "add_up", "carry")
    lab.asks("`add_up` must not wait for the DAG run of another day.")
    lab.require(
        lab.dag(dag_id).max_active_runs != 1,
        "The DAG `cash_balance` has `max_active_runs=1`. While `carry` waits in one DAG run, "
        "`add_up` cannot start in any other DAG run.",
    )
    opening_balance = -lab.rng.randint(1000, 1999)
    first_amounts = lab.amounts(2, 10, 400)
    second_amounts = generators.generate_amounts(lab.rng)
    first_balance = opening_balance + sum(first_amounts)
    second_balance = first_balance + sum(second_amounts)
    lab.plant(
        "15/ex5/",
        {"balances/2025-02-28.json": opening_balance, "takings/2025-03-02.json": second_amounts},
    )
    lab.asks("`add_up` still reads the object under `15/ex5/takings/` for the logical date.")
    with lab.probe():
        first_cascade = lab.run_until_idle(dag_id, "2025-03-01T00:00Z")
    lab.states(
        first_cascade, dag_id, {"add_up": "failed"}, "for 1 March, whose input object is missing,"
    )
    lab.asks("`add_up` must not wait for the DAG run of another day.")
    second_cascade = lab.run_until_idle(dag_id, "2025-03-02T00:00Z")
    lab.states(second_cascade, dag_id, {"add_up": "success"}, "for 2 March")
    lab.asks(
        "While the DAG run of the previous day is in the state `failed`, `carry` must wait "
        "without starting."
    )
    lab.states(second_cascade, dag_id, {"carry": "none"}, "for 2 March")

    lab.asks(balance_requirement)
    lab.write("15/ex5/takings/2025-03-01.json", first_amounts)
    first_run, second_run = first_cascade.runs[0], second_cascade.runs[0]
    lab.clear(first_run, "add_up")
    case_description = "after the DAG run of 1 March was repaired and cleared"
    assert_balance("2025-03-01", first_balance, case_description)
    lab.follow(second_cascade)
    assert_balance("2025-03-02", second_balance, case_description)

    lab.asks("Clearing `carry` must not add the result of `add_up` to the balance twice.")
    lab.write("15/ex5/takings/2025-03-01.json", [1])
    lab.clear(first_run, "carry")
    case_description = "after only `carry` of 1 March was cleared"
    if same(lab.stored_json("15/ex5/balances/2025-03-01.json"), opening_balance + 1):
        lab.asks(balance_requirement)  # `carry` read the file instead of the result of `add_up`
    assert_balance("2025-03-01", first_balance, case_description)
    assert_balance("2025-03-02", second_balance, case_description)

    lab.asks(balance_requirement)
    lab.write("15/ex5/takings/2025-03-02.json", [])
    lab.clear(second_run, "add_up")
    assert_balance(
        "2025-03-02", first_balance, "after the revenue of 2 March changed and `add_up` was cleared"
    )
