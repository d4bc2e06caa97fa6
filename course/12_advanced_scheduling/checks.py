from contextlib import suppress
from datetime import UTC, datetime, time, timedelta

from daglab.checking import Json, Lab, Lesson, Run
from daglab.formatting import format_utc_minute

lesson = Lesson(12, "Advanced scheduling")

DAYS_PER_YEAR = 366  # files/check_12_2_slots.py returns this many time slots
SENT_KEY = "12/ex4/sent.json"


@lesson.exercise(1, "Announce only what changed")
def check_warehouse_events(lab: Lab) -> None:
    """Check these requirements.

    - Each town that got parcels has one event for `warehouse(town)`.
    - The extra of that event has the town's number of `parcels`.
    - `recount_warehouse` runs for each of these events.
    - The other towns have no event.
    """
    towns = lab.shuffled(["bergen", "cork", "graz", "porto", "turin"])
    parcel_count = lab.rng.randint(13, 99)
    mixed_arrivals = dict(zip(towns, [parcel_count, 0, 1, parcel_count], strict=False))
    for arrivals in (mixed_arrivals, dict.fromkeys(towns[:2], 0)):
        event_requirement = (
            "For each town that got parcels, `restock_warehouses` emits an asset event for "
            "`warehouse(town)`."
        )
        no_event_requirement = (
            "`restock_warehouses` emits no asset event for a town that got no parcels."
        )
        parcels_by_asset = {f"warehouse_{town}": count for town, count in arrivals.items() if count}
        lab.asks(event_requirement if parcels_by_asset else no_event_requirement)
        lab.plant("12/ex1/", {"arrivals.json": arrivals})
        cascade = lab.run("restock_warehouses")
        emitted_assets = sorted(event.asset for event in cascade.events)
        if any(f"warehouse_{town}" in emitted_assets for town in arrivals if not arrivals[town]):
            lab.asks(no_event_requirement)
        lab.expect(
            "the list of assets that have a new asset event",
            emitted_assets,
            sorted(parcels_by_asset),
        )
        lab.asks("The extra of each warehouse's asset event has the town's number of `parcels`.")
        for asset, count in parcels_by_asset.items():
            lab.announced(
                cascade, asset, {"parcels": count}, "after a DAG run of `restock_warehouses`"
            )
        lab.asks("`recount_warehouse` runs for each asset event that `restock_warehouses` emits.")
        lab.runs(
            cascade,
            "recount_warehouse",
            len(parcels_by_asset),
            "after a DAG run of `restock_warehouses`",
        )


def assert_daily_schedule(lab: Lab) -> None:
    """Assert that `send_van` is due at 06:00 UTC on each day of the year from its first slot."""
    task = lab.ran(lab.run("check_12_2_slots"), "check_12_2_slots", "slots")
    slots = [datetime.fromisoformat(text).astimezone(UTC) for text in task.value]
    lab.require(
        slots, "The schedule of `send_van` has no time slots.", seen=lab.dag("send_van").schedule
    )
    first_slot = datetime.combine(slots[0].date(), time(6), UTC)
    for index in range(DAYS_PER_YEAR):
        expected_slot = first_slot + timedelta(days=index)
        actual_slot = slots[index] if index < len(slots) else None
        if actual_slot != expected_slot:
            subject = "The first time slot"
            if index > 0:
                subject = f"The time slot after {format_utc_minute(slots[index - 1])}"
            lab.fail(
                f"{subject}, in UTC, does not match the required schedule of `send_van`.",
                expected=format_utc_minute(expected_slot),
                seen=format_utc_minute(actual_slot),
            )


@lesson.exercise(
    2,
    "The morning van",
    feeds={
        "parcels_packed": "s3://shop/12/ex2/packed",
        "parcels_labelled": "s3://shop/12/ex2/labels",
    },
    fixtures=["check_12_2_slots.py"],
)
def check_van_schedule(lab: Lab) -> None:
    """Check these requirements.

    - The van leaves once a day, at 06:00 UTC.
    - It needs an event for `PACKED` and one for `LABELLED` since its last trip.
    - If either is missing at 06:00, it leaves as soon as both are there.
    - `send_van` keeps its `start_date`.
    """
    condition_requirement = (
        "`send_van` needs an asset event for `PACKED` and one for `LABELLED` since the previous "
        "DAG run."
    )
    asset_names = ["parcels_labelled", "parcels_packed"]

    lab.asks(condition_requirement)
    dag = lab.dag("send_van")
    lab.expect("the list of assets in the schedule", dag.schedule_asset_names, asset_names)
    lab.require(
        not dag.timetable.startswith("Asset or "),
        "The time schedule alone can trigger `send_van`.",
        seen=dag.schedule,
    )
    lab.asks("Keep the `start_date` of `send_van`.")
    lab.expect("the `start_date`", format_utc_minute(dag.start_date), "Thu 2026-01-01 00:00")
    lab.asks("`send_van` runs once a day, at 06:00 UTC.")
    lab.require(
        not dag.end_date, "`send_van` has an `end_date`.", seen=format_utc_minute(dag.end_date)
    )
    assert_daily_schedule(lab)
    lab.asks(condition_requirement)
    for asset in asset_names:
        lab.clear_queue(dag.id)
        lab.runs(lab.emit(asset), dag.id, 0, f"after an asset event for `{asset}` alone")
    lab.asks(
        "If an asset event is missing at 06:00, `send_van` runs as soon as both asset events exist."
    )
    lab.runs(lab.emit(asset_names[0]), dag.id, 1, "when both assets had an event")


@lesson.exercise(3, "Match two assets by key")
def check_import_releases(lab: Lab) -> None:
    """Check these requirements.

    - `release_import` runs once for each container that is paid and inspected, in either order.
    - It does not run for a container that is only paid, or only inspected.
    - `release` returns the id of that container.
    """
    container_ids = [f"Box-{number}" for number in lab.amounts(4, 2, 999_999)]
    paid_first_id, inspected_first_id, *matching_ids = container_ids
    steps = (
        ("pay_duty", "paid.json", [matching_ids[0], paid_first_id, matching_ids[1]], []),
        ("inspect_imports", "inspected.json", [inspected_first_id, *matching_ids], matching_ids),
        ("pay_duty", "paid.json", [inspected_first_id], [inspected_first_id]),
        # This step leaves no unmatched key, which the scheduler would evaluate in every loop.
        ("inspect_imports", "inspected.json", [paid_first_id], [paid_first_id]),
    )
    lab.plant("12/ex3/", {"paid.json": [], "inspected.json": []})
    for index, (dag_id, file_name, listed_ids, expected_ids) in enumerate(steps):
        lab.asks("`release_import` runs once for each container that is paid and inspected.")
        if index == 2:
            lab.given(
                "the container that was only paid, and the one that was only inspected",
                [paid_first_id, inspected_first_id],
            )
        lab.write(f"12/ex3/{file_name}", listed_ids)
        cascade = lab.run(dag_id)
        has_partition_keys = any(event.partition_key for event in cascade.events)
        is_mismatched = has_partition_keys and not lab.dag("release_import").is_partitioned
        cause = (
            "The asset events have partition keys, but the schedule of `release_import` is not "
            "partitioned."
        )
        case_description = f"after a DAG run of `{dag_id}`"
        runs = lab.runs(
            cascade,
            "release_import",
            len(expected_ids),
            case_description,
            causes=[(is_mismatched, cause)],
        )
        lab.asks("The task `release` returns the id of the container that triggered the DAG run.")
        lab.task("release_import", "release")
        returned_ids = [task.value for run in runs for task in run.tasks if task.id == "release"]
        description = "the list of values that `release` returned"
        lab.expect(description, sorted(returned_ids, key=str), sorted(expected_ids))


def assert_watermark_precedes_send(lab: Lab, run: Run) -> None:
    """Assert that `run` did not store the time after its call of `send` as the watermark.

    Such a watermark loses only the events that arrive during `send`, which a check cannot cause.
    """
    sent_at = lab.bucket.get_modification_time(SENT_KEY)
    for value in lab.asset_state("parcel_scans").values():
        watermark = None
        with suppress(TypeError, ValueError):
            watermark = datetime.fromisoformat(value).astimezone(UTC)
        # An S3 server that rounds to seconds does not show which of the two came first.
        if watermark and sent_at.microsecond and watermark >= max(sent_at, run.queued_at):
            lab.fail(
                "The watermark is the time after the call of `send`. An asset event that arrives "
                "during that call is older than the watermark, so it is never sent.",
                seen=value,
            )


@lesson.exercise(
    4,
    "Send each event once",
    feeds={"parcel_scans": "s3://shop/12/ex4/scans"},
)
def check_carrier_notifications(lab: Lab) -> None:
    """Check these requirements.

    - Each DAG run of the task `notify` calls `send` once, with a list.
    - The list has the extras of all events that have not been sent yet, oldest first.
    - The watermark is stored on `SCANS`.
    - When `send` fails, the DAG run fails and loses nothing.
    - With nothing new, the DAG run does not fail, and sends no event.
    """
    send_requirement = (
        "Each DAG run of `notify_carrier` calls `send` once, with the extras of all unsent "
        "events of `SCANS`, oldest first."
    )

    def post_scans(*parcel_ids: int) -> list[Json]:
        lab.plant_history("parcel_scans", [{"parcel": parcel_id} for parcel_id in parcel_ids])
        return lab.history("parcel_scans")

    def assert_extras_sent(
        expected_extras: list[Json], case_description: str, *mistakes: tuple[object, str]
    ) -> Run:
        lab.plant("12/ex4/", {"carrier.json": "true"})
        run = lab.run("notify_carrier").runs[0]
        sent_extras = lab.stored_json(SENT_KEY) if lab.bucket.keys(SENT_KEY) else []
        description = f"the argument of the last call of `send` {case_description}"
        lab.expect(description, sent_extras, expected_extras, mistakes=mistakes)
        return run

    lab.asks("The DAG `notify_carrier` has the task `notify`.")
    lab.task("notify_carrier", "notify")
    lab.asks(send_requirement)
    low_id, middle_id, high_id = sorted(lab.amounts(3))
    old_extras = post_scans(middle_id, high_id, low_id)
    newest_only_cause = "That is the newest asset event alone."
    mistakes = [(old_extras[-1:], newest_only_cause), (old_extras[-1], newest_only_cause)]
    first_run = assert_extras_sent(old_extras, "in the first DAG run", *mistakes)
    assert_watermark_precedes_send(lab, first_run)
    lab.asks("Keep a watermark in the state store of the asset `SCANS`.")
    previous_state = lab.asset_state("parcel_scans")
    lab.require(previous_state, "The first DAG run stored nothing in the asset's state store.")

    lab.asks("When `send` fails, the DAG run must fail and lose no asset event.")
    new_extras = post_scans(low_id, middle_id, middle_id)[-3:]  # a parcel can be scanned again
    lab.plant("12/ex4/", {"carrier.json": "false"})
    with lab.probe():
        failed_run = lab.run("notify_carrier", may_fail=True).runs[0]
    lab.expect("the state of the DAG run while the carrier is down", failed_run.state, "failed")
    mistakes = [(old_extras[-1:] + new_extras, "That repeats the last event of the first DAG run.")]
    if lab.asset_state("parcel_scans") == previous_state:
        lab.asks(send_requirement)
    else:
        mistakes.append(([], "The failed DAG run changed the asset's state store."))
    assert_extras_sent(new_extras, "after a failed DAG run", *mistakes)

    lab.asks(
        "If `SCANS` has no new asset event, the DAG run must not fail, and must not send an old "
        "event again."
    )
    assert_extras_sent([], "when no event was new")
    lab.asks(send_requirement)
    assert_extras_sent(post_scans(low_id)[-1:], "after a DAG run with no new event")
