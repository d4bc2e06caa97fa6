"""Incorrect and alternative correct answers to the exercises of lesson 15."""

from daglab.authoring.proofs import Constant, Right, Wrong

DAILY_TIMETABLE = 'CronDataIntervalTimetable("0 0 * * *", timezone="UTC")'
ADD_UP_SIGNATURE = "def add_up(data_interval_start, data_interval_end):"
LOCAL_DAY = 'data_interval_start.in_timezone("Australia/Sydney").to_date_string()'
ELAPSED_HOURS = "(data_interval_end - data_interval_start).total_seconds() / 3600"
HOURLY_RATE = "takings(data_interval_start, data_interval_end) / hours"
MONTHLY_TIMETABLE = 'CronDataIntervalTimetable("0 0 1 * *", timezone="UTC")'
WRITE_TOTAL = 'lake.write_json(f"15/ex3/months/{month}.json", total)'
RETURN_RATE = 'return lake.read_json("15/ex4/rate.json")'
CONVERT_SIGNATURE = "def convert(rate, ds):"
READ_ORDERS = 'lake.read_json(f"15/ex4/orders/{ds}.json")'
READ_BALANCE = 'balance = lake.read_json(f"15/ex5/balances/{day_before}.json") + amount'
WRITE_BALANCE = 'lake.write_json(f"15/ex5/balances/{ds}.json", balance)'
ENABLE_CATCHUP = {"start_date=": "catchup=True, start_date="}

ANSWERS = [
    Wrong("15.1", "empty data interval", {DAILY_TIMETABLE: '"0 0 * * *"'}, says="day that ended"),
    Wrong(
        "15.1",
        "inclusive end",
        {"< data_interval_end": "<= data_interval_end"},
        says="exactly 00:00",
    ),
    Wrong("15.1", "exclusive start", {"start <= ": "start < "}, says="exactly 00:00"),
    Wrong("15.1", "due at 02:00", {"0 0 * * *": "0 2 * * *"}, says="every day at 00:00 UTC"),
    Wrong("15.1", "weekdays only", {"0 0 * * *": "0 0 * * 1-5"}, says="every day at 00:00 UTC"),
    Wrong("15.1", "London time", {'"UTC"': '"Europe/London"'}, says="every day at 00:00 UTC"),
    Wrong("15.1", "None for no sales", {"return total": "return total or None"}, says="that ended"),
    Constant("15.1", "constant total", {"return total": "return 5"}, says="seen: 5"),
    Right(
        "15.1",
        "interval computed from run_after",
        {
            DAILY_TIMETABLE: '"@daily"',
            "import datetime": "import datetime, timedelta",
            ADD_UP_SIGNATURE: "def add_up(dag_run):\n"
            "        data_interval_end = dag_run.run_after\n"
            "        data_interval_start = data_interval_end - timedelta(days=1)",
        },
    ),
    Right("15.1", "catchup", ENABLE_CATCHUP),
    Right("15.2", "catchup", ENABLE_CATCHUP),
    Wrong("15.2", "UTC date", {LOCAL_DAY: "str(data_interval_start.date())"}, says="date in UTC"),
    Wrong("15.2", "always 24 hours", {ELAPSED_HOURS: "24"}, says="this business day had 25"),
    Wrong(
        "15.2",
        "never 23 hours",
        {ELAPSED_HOURS: f"max(24, {ELAPSED_HOURS})"},
        says="this business day had 23",
    ),
    Wrong("15.2", "rounded rate", {HOURLY_RATE: f"round({HOURLY_RATE}, 2)"}, says="not rounded"),
    Wrong("15.2", "6 decimals", {HOURLY_RATE: f"round({HOURLY_RATE}, 6)"}, says="not rounded"),
    Wrong("15.2", "wrong dict key", {'"per_hour"': '"rate"'}, says="a dict with the keys"),
    Wrong(
        "15.2",
        "fixed UTC offset",
        {'"0 6 * * *", timezone="Australia/Sydney"': '"0 19 * * *", timezone="UTC"'},
        says="on every day of the year",
    ),
    Wrong(
        "15.3",
        "no object for an empty month",
        {WRITE_TOTAL: f"if total:\n            {WRITE_TOTAL}"},
        says="total of 0 for a month",
    ),
    Wrong(
        "15.3",
        "keeps an existing total",
        {WRITE_TOTAL: f'if not lake.keys(f"15/ex3/months/{{month}}"):\n            {WRITE_TOTAL}'},
        says="matches the current content",
    ),
    Wrong(
        "15.3",
        "deletes another month",
        {WRITE_TOTAL: f'{WRITE_TOTAL}\n        lake.remove("15/ex3/months/2025-05.json")'},
        says="stores only the total",
    ),
    Wrong(
        "15.3",
        "ignores the year",
        {'refund["day"].startswith(month)': 'refund["day"][5:7] == month[5:]'},
        says="the month's total",
    ),
    Wrong("15.3", "string total", {'json", total)': 'json", str(total))'}, says="a JSON number"),
    Wrong("15.3", "trigger timetable", {MONTHLY_TIMETABLE: '"@monthly"'}, says="the month's end"),
    Wrong("15.3", "weekly schedule", {"0 0 1 * *": "0 0 * * 1"}, says="one calendar month"),
    Wrong("15.3", "catchup", {"**DATES": "catchup=True, **DATES"}, says="for past months"),
    Wrong("15.3", "other end date", {"2025, 6, 1": "2025, 7, 1"}, says="in `DATES`"),
    Constant("15.3", "constant total", {'json", total)': 'json", 0)'}, says="seen: 0"),
    Right(
        "15.3",
        "trigger timetable with an interval",
        {
            MONTHLY_TIMETABLE: 'CronTriggerTimetable("0 0 1 * *", timezone="UTC", '
            "interval=relativedelta(months=1))",
            "from airflow.sdk import CronDataIntervalTimetable,": (
                "from dateutil.relativedelta import relativedelta\n"
                "from airflow.sdk import CronTriggerTimetable,"
            ),
        },
    ),
    Wrong(
        "15.4",
        "reads the current rate",
        {
            CONVERT_SIGNATURE: f"{CONVERT_SIGNATURE}\n"
            '        rate = lake.read_json("15/ex4/rate.json")'
        },
        says="in the same DAG run",
    ),
    Wrong(
        "15.4",
        "orders in the XCom",
        {
            f"rate * sum({READ_ORDERS})": "rate[0] * sum(rate[1])",
            "def fetch_rate():": "def fetch_rate(ds):",
            RETURN_RATE: f'return [lake.read_json("15/ex4/rate.json"), {READ_ORDERS}]',
        },
        says="logical date again",
    ),
    Wrong(
        "15.4",
        "drops duplicate orders",
        {READ_ORDERS: f"set({READ_ORDERS})"},
        says="the sum of the orders",
    ),
    Wrong(
        "15.4",
        "rounded rate",
        {"rate * sum": "round(rate, 4) * sum"},
        says="multiplied by the exchange rate",
    ),
    Wrong(
        "15.4",
        "no dependency",
        {"convert(fetch_rate())": "fetch_rate()\n    convert(1)"},
        says="keeps the tasks",
    ),
    Right(
        "15.4",
        "one object key for each day",
        {
            "def fetch_rate():": "def fetch_rate(ds):",
            RETURN_RATE: 'lake.write_json(f"15/ex4/{ds}.json", lake.read_json("15/ex4/rate.json"))',
            CONVERT_SIGNATURE: f"{CONVERT_SIGNATURE}\n"
            '        rate = lake.read_json(f"15/ex4/{ds}.json")',
        },
    ),
    Wrong(
        "15.5",
        "depends_on_past on every task",
        {'schedule="@daily"': 'schedule="@daily", default_args={"depends_on_past": True}'},
        says="DAG run of another day",
    ),
    Wrong(
        "15.5",
        "one active DAG run",
        {'schedule="@daily"': 'schedule="@daily", max_active_runs=1'},
        says="DAG run of another day",
    ),
    Wrong(
        "15.5",
        "retries instead of waiting",
        {"depends_on_past=True": "retries=3"},
        says="wait without starting",
    ),
    Wrong(
        "15.5",
        "adds to the newest balance",
        {READ_BALANCE: 'balance = lake.read_json(lake.keys("15/ex5/balances/")[-1]) + amount'},
        says="to the balance twice",
    ),
    Wrong(
        "15.5",
        "keeps an existing balance",
        {
            WRITE_BALANCE: f'if not lake.keys(f"15/ex5/balances/{{ds}}"):\n'
            f"            {WRITE_BALANCE}"
        },
        says="stores the sum as the balance",
    ),
    Wrong(
        "15.5",
        "ignores the result of add_up",
        {"+ amount": '+ sum(lake.read_json(f"15/ex5/takings/{ds}.json"))'},
        says="adds the result of `add_up`",
    ),
    Right("15.5", "catchup", ENABLE_CATCHUP),
]
