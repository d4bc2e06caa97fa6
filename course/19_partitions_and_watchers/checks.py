"""The checks of lesson 19."""

from datetime import UTC, date, timedelta

from daglab.checking import Cascade, Lab, Lesson, TaskRun
from daglab.formatting import format_utc_minute
from daglab.polling import poll

lesson = Lesson(19, "Partitions and watchers")

PRODUCER_MODULE = "check_19_keys.py"
INBOX = "19/ex1/inbox/"
WATCHER_TIMEOUT_SECONDS = 45  # includes the start of the triggerer
FLAG_TIMEOUT_SECONDS = 3  # from one flag file to its DAG run
YEAR_END_MONDAYS = [date(2024, 12, 30), date(2025, 12, 29)]  # their weeks end in the next year


def emit_partitions(lab: Lab, asset: str, keys: list[str], *, may_fail: bool = False) -> Cascade:
    """Emit an event of `asset` for each partition key in `keys`, and wait for the DAG runs."""
    lab.given(f"the partition keys of the last events of {asset}", keys)
    return lab.run(f"check_19_{asset}", {"keys": keys}, may_fail=may_fail)


def assert_partitioned_schedule(lab: Lab, dag_id: str, *assets: str) -> None:
    """Assert that `dag_id` has a partitioned schedule on exactly `assets`, which are sorted."""
    dag = lab.dag(dag_id)
    description = f"the list of assets in the schedule of `{dag_id}`"
    lab.expect(description, dag.schedule_asset_names, list(assets))
    message = f"The schedule of `{dag_id}` is not partitioned."
    lab.require(dag.is_partitioned, message, seen=dag.schedule)


def assert_run_keys(
    lab: Lab, cascade: Cascade, dag_id: str, keys: list[str], case_description: str
) -> None:
    """Assert that `cascade` has one DAG run of `dag_id` for each partition key in `keys`."""
    actual_keys = sorted((run.partition_key for run in cascade.get_runs(dag_id)), key=str)
    description = f"the list of partition keys that `{dag_id}` ran for {case_description}"
    lab.expect(description, actual_keys, sorted(keys))


def wait_for_flag_run(lab: Lab) -> bool:
    """Wait until a flag file triggers `book_returns`. Return False on timeout.

    The trigger of a previously saved answer can still be running, and delete the file without an
    event. The file is therefore created again until a DAG run exists.
    """
    for _ in poll(WATCHER_TIMEOUT_SECONDS):
        if any(lab.list_runs("book_returns") for _ in poll(FLAG_TIMEOUT_SECONDS)):
            return True
        lab.run("check_19_1_desk")
    return False


def assert_late_notes_kept(lab: Lab) -> None:
    """Assert that each note that arrives while `book` runs is in the total or stays in `INBOX`."""
    waiting_count, *late_counts = lab.amounts(5)
    lab.plant(INBOX, {"0.json": {"parcels": waiting_count}})
    with lab.probe():
        cascade = lab.run("check_19_1_late_notes", {"parcels": late_counts})
    remaining_counts = [lab.stored_json(key)["parcels"] for key in lab.bucket.keys(INBOX)]
    lab.bucket.clear(INBOX)
    if report := cascade.runs[0].task("book_during_returns").value:
        lab.given("the parcels of notes that arrived while `book` ran", report["written_parcels"])
        removed_count = waiting_count + sum(report["written_parcels"]) - sum(remaining_counts)
        lab.require(
            report["result"] == removed_count,
            "The total that `book` returned differs from the number of parcels in the "
            "removed notes.",
            seen=f"`book` returned {report['result']}, and removed notes with {removed_count} "
            "parcels",
        )


@lesson.exercise(1, "Book every return", fixtures=["check_19_1_desk.py"])
def check_book_returns(lab: Lab) -> None:
    """Check these requirements.

    - The DAG, the task and the asset keep their names.
    - Each flag file triggers a DAG run.
    - The watcher polls at least once a second.
    - `book` removes the notes that it books, and no others.
    - It leaves no note that was waiting.
    - It returns their total number of parcels, or 0 if there are no notes.
    """
    dag_id, asset = "book_returns", "return_notes"
    flag_requirement = (
        "Each time the file `FLAG` is created, a DAG run of `book_returns` must be triggered."
    )
    lab.asks(
        "The DAG `book_returns`, the task `book` and the asset `return_notes` keep their names."
    )
    lab.task(dag_id, "book")
    lab.started_only_by(lab.dag(dag_id), asset)

    lab.asks(flag_requirement)
    *parcel_counts, last_count = lab.amounts(10)
    parcel_counts += [0, parcel_counts[0], last_count]
    notes = {
        f"inbox/{index:02}.json": {"parcels": parcel_count}
        for index, parcel_count in enumerate(parcel_counts)
    }
    lab.plant("19/ex1/", {"archive/00.json": {"parcels": 1000}, **notes})
    watchers = lab.ran(lab.run("check_19_1_desk"), "check_19_1_desk", "create_flag").value
    lab.require(watchers, "The asset in the schedule of `book_returns` has no watcher.")
    intervals = [watcher["seconds"] for watcher in watchers if watcher["is_flag"]]
    paths = ", ".join(watcher["path"] for watcher in watchers)
    lab.require(intervals, "No watcher polls the file `FLAG`.", seen=paths)
    lab.asks("The watcher of `return_notes` polls for the file `FLAG` at least once a second.")
    message = "The `poke_interval` of the watcher is above the limit of 1 second."
    lab.require(min(intervals) <= 1, message, seen=f"{min(intervals)} seconds")
    lab.asks(flag_requirement)
    message = f"The flag file triggered no DAG run within {WATCHER_TIMEOUT_SECONDS} seconds."
    lab.require(wait_for_flag_run(lab), message)

    lab.asks("`book` returns the total number of parcels in all the notes under `19/ex1/inbox/`.")
    cascade = lab.cascade()
    cascade.add_run(lab.list_runs(dag_id)[0])
    mistakes = [(last_count, "`book` returned the number of parcels in the last note only.")]
    lab.returned(lab.follow(cascade), dag_id, "book", sum(parcel_counts), mistakes=mistakes)
    lab.asks("`book` removes every note that was under `19/ex1/inbox/` when the task started.")
    lab.expect("the list of remaining notes", lab.bucket.keys(INBOX), [])

    lab.asks("`book` returns 0 if an earlier DAG run removed all the notes.")
    lab.plant(INBOX)
    cascade = lab.post_external_event(asset, {"from_trigger": True, "payload": True})
    lab.returned(cascade, dag_id, "book", 0)

    lab.asks("`book` removes only the notes that are included in the returned total.")
    assert_late_notes_kept(lab)


@lesson.exercise(2, "Last month's wages")
def check_pay_wages(lab: Lab) -> None:
    """Check these requirements.

    - The DAG keeps its other arguments.
    - It runs on the 3rd of each month, at 06:00 in Paris.
    - The partition key is the previous month, such as "2026-01".
    - `pay` returns the path of its month's file.
    - It does so also in a manual DAG run with a partition key.
    """
    dag_id = "pay_wages"
    key_requirement = (
        "The partition key of each DAG run of `pay_wages` is the previous month, such as `2026-01`."
    )
    lab.asks("`pay_wages` keeps the given `start_date`, `end_date` and `catchup`.")
    dag = lab.dag(dag_id)
    lab.expect(
        "the list of `start_date`, `end_date` and `catchup`",
        [format_utc_minute(dag.start_date), format_utc_minute(dag.end_date), dag.catchup],
        ["Sun 2026-02-01 00:00", "Thu 2026-04-30 00:00", True],
    )
    lab.asks("`pay_wages` runs on the 3rd of each month, at 06:00 in Paris.")
    lab.require(
        dag.has_time_schedule, "The DAG `pay_wages` has no time schedule.", seen=dag.schedule
    )
    runs = lab.scheduled_runs(dag_id, 4)
    lab.expect(
        "the list of times, in UTC, when the first DAG runs were due",
        [format_utc_minute(run.run_after.astimezone(UTC)) for run in runs],
        ["Tue 2026-02-03 05:00", "Tue 2026-03-03 05:00", "Fri 2026-04-03 04:00"],
    )
    lab.asks(key_requirement)
    lab.require(
        dag.is_partitioned,
        "The schedule of `pay_wages` creates no partition keys.",
        seen=dag.schedule,
    )
    months = ["2026-01", "2026-02", "2026-03"]
    mistakes = [
        (
            ["2026-02", "2026-03", "2026-04"],
            "Each partition key is the month in which the DAG run is due.",
        )
    ]
    actual_keys = [run.partition_key for run in runs]
    lab.expect("the list of partition keys", actual_keys, months, mistakes=mistakes)

    lab.asks("`pay` returns the path of the file for the month in the partition key.")
    for run, month in zip(runs, months, strict=True):
        cascade = lab.cascade()
        cascade.add_run(run)
        lab.record_run_input("partition_key", month)
        lab.returned(lab.follow(cascade), dag_id, "pay", f"19/ex2/{month}.json")
    lab.asks(
        "In a manually triggered DAG run, `pay` returns the path of the file for the given "
        "partition key."
    )
    month = f"{lab.rng.randint(2001, 2024)}-{lab.rng.randint(1, 12):02}"
    lab.returned(lab.run(dag_id, partition_key=month), dag_id, "pay", f"19/ex2/{month}.json")


@lesson.exercise(
    3, "The tax return that never starts", fixtures=[PRODUCER_MODULE, "check_19_3_feeds.py"]
)
def check_file_tax_return(lab: Lab) -> None:
    """Check these requirements.

    - `file_tax_return` does not run while a month of the quarter is open.
    - It runs once for each quarter, as soon as all three months are closed, in any order.
    - Its partition key is the quarter, such as "2026-Q1".
    """
    dag_id, asset = "file_tax_return", "monthly_books"
    run_requirement = (
        "`file_tax_return` runs once for each quarter, as soon as all three months of the "
        "quarter are closed, with a partition key such as `2026-Q1`."
    )
    lab.asks(run_requirement)
    assert_partitioned_schedule(lab, dag_id, asset)
    year = lab.rng.randint(2001, 2024)
    months = [f"{year}-{month}" for month in (10, 11, 12)]
    months += [f"{year + 1}-{month:02}" for month in range(1, 7)]
    late_months = [months[0], months[4], months[8]]  # one at each position in a quarter
    early_months = lab.shuffled(month for month in months if month not in late_months)

    lab.asks("`file_tax_return` waits until all three months of a quarter are closed.")
    cascade = emit_partitions(lab, asset, early_months)
    assert_run_keys(lab, cascade, dag_id, [], "while each quarter had one open month")
    lab.asks(run_requirement)
    lab.given("the months that were closed before", early_months)
    cascade = emit_partitions(lab, asset, late_months)
    quarters = [f"{year}-Q4", f"{year + 1}-Q1", f"{year + 1}-Q2"]
    assert_run_keys(lab, cascade, dag_id, quarters, "when three quarters were complete")


@lesson.exercise(4, "A total that stays right", fixtures=[PRODUCER_MODULE, "check_19_4_feeds.py"])
def check_total_refunds(lab: Lab) -> None:
    """Check these requirements.

    - `total_refunds` runs for each event, also for a late or corrected day.
    - It has one task, `total`.
    - `total` returns the sum for the week of the event's day, Monday to Sunday.
    - `total` is skipped while a file of that week is missing.
    """
    dag_id, asset = "total_refunds", "daily_refunds"
    event_requirement = (
        "`total_refunds` runs for each asset event of `daily_refunds`, including an asset event "
        "for a late or corrected day."
    )
    lab.asks(event_requirement)
    assert_partitioned_schedule(lab, dag_id, asset)
    lab.asks("`total_refunds` has one task, `total`.")
    lab.require(not lab.task(dag_id, "total").is_mapped, "The task `total` is mapped.")
    lab.expect("the list of tasks", list(lab.dag(dag_id).tasks), ["total"])

    # Four weeks. The first lacks Thursday, the third Monday, and the fourth Sunday.
    first_monday = lab.rng.choice(YEAR_END_MONDAYS)
    days = [first_monday + timedelta(days=index) for index in range(28)]
    refunds: dict[date, float] = dict(zip(days, lab.amounts(len(days)), strict=True))
    refunds |= {days[8]: refunds[days[7]], days[9]: 0, days[10]: -1.5}
    late_refund = refunds.pop(days[3])
    del refunds[days[14]], refunds[days[27]]
    lab.plant("19/ex4/", {f"{day}.json": amount for day, amount in refunds.items()})

    def assert_weekly_total(task: TaskRun, day: date) -> None:
        monday = day - timedelta(days=day.weekday())
        week = [monday + timedelta(days=index) for index in range(7)]
        stored_refunds = {str(weekday): refunds[weekday] for weekday in week if weekday in refunds}
        is_complete = len(stored_refunds) == len(week)
        lab.given(f"the files of the week of {monday}", stored_refunds)
        if is_complete:
            lab.asks(
                "`total` returns the sum of the refunds from Monday to Sunday, in the week that "
                "contains the day of the asset event."
            )
        else:
            lab.asks(
                "`total` is skipped if a file is missing for the week that contains the day of "
                "the asset event."
            )
        case_description = f"after the asset event for {day}"
        if task.state == "failed":
            lab.fail(f"The task `total` failed {case_description}.", failure=task.log.failure)
        expected_state = "success" if is_complete else "skipped"
        lab.expect(f"the state of `total` {case_description}", task.state, expected_state)
        if is_complete:
            expected_total = sum(stored_refunds.values())
            lab.expect(
                f"the value that `total` returned {case_description}", task.value, expected_total
            )

    def emit_days_and_assert_totals(*event_days: date) -> None:
        # One task emits all the events, so only one DAG run is triggered by the newest event.
        lab.asks(event_requirement)
        cascade = emit_partitions(lab, asset, list(map(str, event_days)), may_fail=True)
        runs = lab.runs(cascade, dag_id, len(event_days), f"after {len(event_days)} asset events")
        run_by_key = {event.partition_key: run for run in runs for event in run.triggering_events}
        for day in event_days:
            lab.asks(event_requirement)
            lab.require(str(day) in run_by_key, f"The asset event for {day} triggered no DAG run.")
            assert_weekly_total(run_by_key[str(day)].task("total"), day)

    emit_days_and_assert_totals(days[7], days[6], days[20], days[21])
    refunds[days[3]] = late_refund
    refunds[days[13]] += lab.rng.randint(1, 99)
    for day in (days[3], days[13]):
        lab.write(f"19/ex4/{day}.json", refunds[day])
    emit_days_and_assert_totals(days[3], days[13])


@lesson.exercise(
    5, "Each month against the budget", fixtures=[PRODUCER_MODULE, "check_19_5_feeds.py"]
)
def check_compare_with_budget(lab: Lab) -> None:
    """Check these requirements.

    - `compare_with_budget` waits for both the month's spending and the year's budget.
    - It runs once for each month as soon as it has both, whichever comes first.
    - Its partition key is the month, such as "2026-03".
    """
    dag_id = "compare_with_budget"
    wait_requirement = (
        "`compare_with_budget` waits for asset events of both `monthly_spending` and "
        "`yearly_budget`."
    )
    run_requirement = (
        "`compare_with_budget` runs once for each month, as soon as both the spending of the "
        "month and the budget of the year have arrived. The partition key is the month, "
        "such as `2026-03`."
    )
    lab.asks(run_requirement)
    assert_partitioned_schedule(lab, dag_id, "monthly_spending", "yearly_budget")
    year = str(lab.rng.randint(2001, 2024))
    months = lab.shuffled(f"{year}-{month:02}" for month in range(1, 13))
    early_months, late_months = months[:2], months[2:]

    lab.asks(wait_requirement)
    cascade = emit_partitions(lab, "monthly_spending", early_months)
    assert_run_keys(lab, cascade, dag_id, [], "before there was a budget")
    lab.asks(run_requirement)
    cascade = emit_partitions(lab, "yearly_budget", [year])
    assert_run_keys(lab, cascade, dag_id, early_months, "when the budget came after two months")
    # All twelve months arrive, so that the scheduler has no pending partition after the check.
    cascade = emit_partitions(lab, "monthly_spending", late_months)
    assert_run_keys(lab, cascade, dag_id, late_months, "when more months came after the budget")
