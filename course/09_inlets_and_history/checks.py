"""Checks for lesson 09: the triggering asset events of a DAG run, and an asset's history."""

from collections.abc import Iterable

from course.shared.asset_assertions import assert_events_not_batched, assert_no_time_schedule
from daglab.checking import Cascade, Json, Lab, Lesson, Run, generators, same

lesson = Lesson(9, "Inlets and history")

OUTLIER = 100_000  # larger than any sum of the other inputs
NEWER_EVENT_COUNT = 25  # so that a search of only the newest events misses the older ones


@lesson.exercise(
    1,
    "Book the right batch",
    feeds={"closed_batches": "s3://shop/09/ex1/"},
)
def check_triggering_batch(lab: Lab) -> None:
    """Check these requirements.

    - A DAG run returns the total of the batch at the `path` of its event.
    - A repeated DAG run returns the total of its own batch again.
    """
    dag_id = "book_closed_batch"
    object_numbers = iter(lab.amounts(4))

    def write_batch(amounts: list[float]) -> Json:
        """Write a new object with `amounts`, and return the extra of an event for it."""
        path = f"09/ex1/{next(object_numbers)}.json"
        lab.write(path, amounts)
        return {"path": path}

    def assert_total(amounts: list[float]) -> Run:
        lab.asks(
            "The task `book` returns the total of the batch whose asset event triggered the DAG "
            "run."
        )
        cascade = lab.emit("closed_batches", write_batch(amounts))
        (run,) = lab.runs(cascade, dag_id, 1, "after an asset event for `closed_batches`")
        lab.returned(cascade, dag_id, "book", sum(amounts))
        return run

    lab.plant("09/ex1/")
    lab.plant_history("closed_batches", [write_batch([-OUTLIER])])
    assert_total([])
    amounts = [*generators.generate_amounts(lab.rng), 2.25]
    run = assert_total(amounts)

    lab.asks(
        "If a DAG run is cleared and runs again, the task `book` still returns the total of the "
        "batch that triggered that DAG run."
    )
    rerun = lab.rerun_after_newer_events(run, {"closed_batches": [write_batch([OUTLIER])]})
    newest_total = (OUTLIER, "The result is the total of the newest batch.")
    lab.returned(rerun, dag_id, "book", sum(amounts), mistakes=[newest_total])


@lesson.exercise(
    2,
    "Three ways to be started",
    feeds={"vouchers": "s3://shop/09/ex2/vouchers"},
)
def check_trigger_sources(lab: Lab) -> None:
    """Check these requirements.

    - If a task's event triggered the DAG run, `activate` returns what that task returned.
    - If an external event triggered it, `activate` returns the `codes` in that event's extra.
    - In a manual DAG run, `activate` skips.
    """
    dag_id = "activate_vouchers"
    task_requirement = (
        "If an asset event from a producer task triggered the DAG run, `activate` returns the "
        "return value of that producer task."
    )
    external_requirement = (
        "If an external asset event triggered the DAG run, `activate` returns the `codes` in that "
        "event's extra."
    )

    def assert_codes(cascade: Cascade, codes: list[str], *mistakes: tuple[list[str], str]) -> Run:
        lab.returned(cascade, dag_id, "activate", codes, mistakes=mistakes)
        return cascade.get_runs(dag_id)[-1]

    # Each list has a duplicate, and is sorted in neither direction.
    low_code, middle_code, high_code, other_code = (
        f"V{number}" for number in sorted(lab.amounts(4, 100))
    )
    task_codes, external_codes = (
        [middle_code, high_code, low_code, middle_code],
        [high_code, low_code, high_code],
    )

    lab.asks(task_requirement)
    task_run = assert_codes(lab.emit("vouchers", value=task_codes), task_codes)
    cascade = lab.emit("vouchers", {"codes": [other_code]}, value=[])
    assert_codes(
        cascade, [], ([other_code], "The result is the `codes` list in the asset event's extra.")
    )

    lab.asks(external_requirement)
    lab.inputs.clear()
    assert_codes(lab.post_external_event("vouchers", {"codes": []}), [])
    cascade = lab.post_external_event("vouchers", {"codes": external_codes})
    external_run = assert_codes(cascade, external_codes)

    newest_codes_mistake = (
        [other_code],
        "The result is the `codes` list of the newest asset event.",
    )
    rerun = lab.rerun_after_newer_events(external_run, {"vouchers": [{"codes": [other_code]}]})
    assert_codes(rerun, external_codes, newest_codes_mistake)

    lab.asks(task_requirement)
    lab.inputs.clear()
    lab.given("the return value of the task whose asset event triggered this DAG run", task_codes)
    rerun = lab.rerun_after_newer_events(task_run, {"vouchers": [{"codes": [other_code]}]})
    assert_codes(rerun, task_codes, newest_codes_mistake)

    lab.asks("If the DAG run was triggered manually, the task `activate` is skipped.")
    lab.inputs.clear()
    lab.states(lab.run(dag_id), dag_id, {"activate": "skipped"}, "in a manual DAG run")


@lesson.exercise(
    3,
    "Choose a path by volume",
    feeds={"counted_batches": "s3://shop/09/ex3/"},
)
def check_volume_branch(lab: Lab) -> None:
    """Check these requirements.

    - `choose` picks `bulk` if the count of this DAG run's event is more than twice the mean of the
      three events just before it, and `normal` otherwise.
    - A DAG run that is repeated later picks the same branch.
    """
    dag_id = "route_batch"

    def build_extras(counts: Iterable[int]) -> list[Json]:
        return [{"count": count} for count in counts]

    def assert_branch(cascade: Cascade, previous_counts: list[int], count: int) -> None:
        expected_branch = "bulk" if 3 * count > 2 * sum(previous_counts) else "normal"
        branches = [
            task_id
            for task_id in ("bulk", "normal")
            if lab.ran(cascade, dag_id, task_id).state == "success"
        ]
        description = f"the branch for a count of {count} after {previous_counts}"
        lab.expect(description, branches, [expected_branch])

    lab.asks("`choose` is a branch task, upstream of `bulk` and `normal`.")
    for task_id in ("bulk", "normal"):
        lab.in_order(dag_id, "choose", task_id)

    lab.asks(
        "The task `choose` selects `bulk` if the `count` of the triggering asset event is more "
        "than twice the mean `count` of the three preceding asset events. Otherwise `choose` "
        "selects `normal`."
    )
    low_count, high_count = 10 * lab.rng.randint(2, 4), 100 * lab.rng.randint(4, 9)
    # The first count of a case changes the branch if the answer includes it in the mean.
    completed_cases = []
    for older_count, previous_counts, count in (
        (
            1,
            [high_count + 9, high_count - 3, high_count - 6],
            2 * high_count,
        ),  # exactly twice the mean
        (
            1,
            [high_count - 6, high_count - 3, high_count + 11],
            2 * high_count + 1,
        ),  # just below; the mean is fractional
        (OUTLIER, [0, 0, 0], 1),  # a mean of 0
        (OUTLIER, [0, 0, low_count], low_count),  # duplicates, also of this DAG run's count
        (
            OUTLIER,
            [low_count - 9, low_count + 4, low_count + 7],
            2 * low_count + 2,
        ),  # just above; likewise fractional
    ):
        lab.plant_history("counted_batches", build_extras([older_count, *previous_counts]))
        cascade = lab.emit("counted_batches", {"count": count})
        (run,) = lab.runs(cascade, dag_id, 1, "after an asset event for `counted_batches`")
        assert_branch(cascade, previous_counts, count)
        completed_cases.append((run, previous_counts, count))

    lab.asks(
        "If a DAG run is cleared and runs again later, the task `choose` selects the same branch."
    )
    newer_extras = build_extras([*[OUTLIER] * NEWER_EVENT_COUNT, 0])
    run, previous_counts, count = completed_cases[-1]  # selected `bulk`
    rerun = lab.rerun_after_newer_events(run, {"counted_batches": newer_extras})
    assert_branch(rerun, previous_counts, count)
    run, previous_counts, count = completed_cases[0]  # selected `normal`
    assert_branch(lab.run_again(run), previous_counts, count)


@lesson.exercise(
    4,
    "A total that survives corrections",
    feeds={"till_takings": "s3://shop/09/ex4/"},
)
def check_corrected_total(lab: Lab) -> None:
    """Check these requirements.

    - `till_balance` runs for each event.
    - `balance` returns the all-time total of the till that this DAG run's event names.
    - If a batch is announced again, only the newest asset event for that batch is used.
    - Some old events have none of the keys.

    "All-time" may or may not include newer events of that till, so the rerun adds none.
    """
    dag_id = "till_balance"

    def build_extra(batch: int, total: float) -> Json:
        return {"till": till, "batch": batch, "total": total}

    lab.asks("`till_balance` runs for each asset event of `TAKINGS`.")
    lab.started_only_by(lab.dag(dag_id), "till_takings")
    assert_events_not_batched(lab)
    # Asset history cannot be deleted, so each attempt needs a new till, even with the same seed.
    till = f"till-{lab.rng.randint(10**8, 9 * 10**8) + len(lab.history('till_takings'))}"
    other_till = f"{till}0"

    lab.asks(
        "The task `balance` returns the sum of all batch totals for the `till` in the triggering "
        "asset event. Some old asset events have none of the keys `till`, `batch` and `total`."
    )
    totals = dict(enumerate(generators.generate_amounts(lab.rng, threshold=1000)))
    *history, extra = [build_extra(batch, total) for batch, total in totals.items()]
    history[1:1] = [{}, {"note": "migrated"}]
    # Batch 0 also exists in `till`, where its total is never 0.
    history += [{"till": other_till, "batch": batch, "total": OUTLIER} for batch in (0, 99)]
    lab.plant_history("till_takings", history)
    cascade = lab.emit("till_takings", extra)
    lab.runs(cascade, dag_id, 1, "after an asset event for `till_takings`")
    mistakes = [
        (extra["total"], "The result is the total of only the batch that triggered the DAG run."),
        (
            sum(totals.values()) - extra["total"],
            "The result is the sum without the batch that triggered the DAG run.",
        ),
    ]
    lab.returned(cascade, dag_id, "balance", sum(totals.values()), mistakes=mistakes)

    lab.asks(
        "If several asset events have the same `till` and `batch`, the task `balance` uses only "
        "the newest `total` for that batch."
    )
    lab.given("the total of each batch before the corrections", totals)
    # The corrections are to 0, to a lower total, back to an earlier total, and to a higher total.
    largest_batch = max(totals, key=totals.__getitem__)
    corrections = [
        (0, 0),
        (99, 2 * OUTLIER),
        (99, 7.25),
        (98, 20),
        (98, 50),
        (98, 20),
        (largest_batch, totals[largest_batch] + 10_000),
    ]
    uncorrected_sum = sum(totals.values()) + sum(total for _, total in corrections)
    totals.update(corrections)
    *history, extra = [build_extra(batch, total) for batch, total in corrections]
    lab.plant_history("till_takings", history)
    cascade = lab.emit("till_takings", extra)
    (run,) = lab.runs(cascade, dag_id, 1, "after an asset event for `till_takings`")
    all_events_mistake = (
        uncorrected_sum,
        "The result is the sum of all asset events for the `till`, including the totals that "
        "were corrected later.",
    )
    lab.returned(cascade, dag_id, "balance", sum(totals.values()), mistakes=[all_events_mistake])

    lab.asks(
        "The task `balance` returns the total for the `till` in the triggering asset event, even "
        "if newer asset events exist."
    )
    newer_extra = {"till": other_till, "batch": 2, "total": OUTLIER}
    rerun = lab.rerun_after_newer_events(run, {"till_takings": [newer_extra]})
    newest_till_mistake = (
        3 * OUTLIER,
        "The result is the total for the `till` in the newest asset event.",
    )
    lab.returned(rerun, dag_id, "balance", sum(totals.values()), mistakes=[newest_till_mistake])


@lesson.exercise(
    5,
    "Cash up",
    feeds={
        "cash_batches": "s3://shop/09/ex5/batches/",
        "drawer_counted": "s3://shop/09/ex5/drawer",
    },
)
def check_missing_cash(lab: Lab) -> None:
    """Check these requirements.

    - `cash_up` runs only once the drawer is counted.
    - `missing` returns the sum of the batches since the last count, minus the cash.
    - The batches and the cash are those of the count that triggered the DAG run.
    """
    dag_id = "cash_up"
    schedule_requirement = "`cash_up` runs only after an asset event for `drawer_counted`."

    def assert_cash_shortage(totals: list[int], cash: float) -> Run:
        """Post an event for each of `totals` and one for `cash`. Return the checked DAG run."""
        lab.asks(schedule_requirement)
        for total in totals:
            cascade = lab.post_external_event("cash_batches", {"total": total})
            lab.runs(cascade, dag_id, 0, "after an asset event for `cash_batches` only")

        lab.asks(
            "The task `missing` returns the sum of the batch totals since the previous "
            "`drawer_counted` asset event, minus the `cash` in the triggering asset event."
        )
        lab.inputs.clear()
        lab.given("the totals of the batches since the previous drawer count", totals)
        cascade = lab.post_external_event("drawer_counted", {"cash": cash})
        (run,) = lab.runs(
            cascade, dag_id, 1, "after asset events for `cash_batches` and `drawer_counted`"
        )
        mistakes = [(total - cash, "The result is one batch minus the cash.") for total in totals]
        mistakes.append((cash - sum(totals), "The result is the cash minus the batches."))
        has_batch_event = any(event.asset == "cash_batches" for event in run.triggering_events)
        no_batches_cause = (
            same(lab.ran(cascade, dag_id, "missing").value, -cash) and not has_batch_event,
            "The result is 0 minus the cash. The DAG run has no triggering asset event for "
            "`cash_batches`.",
        )
        expected = sum(totals) - cash
        lab.returned(
            cascade, dag_id, "missing", expected, mistakes=mistakes, causes=[no_batches_cause]
        )
        return run

    lab.asks(schedule_requirement)
    assert_no_time_schedule(lab, dag_id)
    lab.plant_history("cash_batches", [{"total": OUTLIER}])
    lab.plant_history("drawer_counted", [{"cash": OUTLIER}])
    refund, low_total, high_total = sorted(10 * amount for amount in lab.amounts(3, 10, 99))
    totals = [low_total, -refund, low_total, high_total]
    shortage = lab.rng.randint(1, 49)
    cash = sum(totals) - shortage
    first_run = assert_cash_shortage(totals, cash)
    assert_cash_shortage([high_total], high_total + 12.5)  # more cash than sales

    lab.asks(
        "The task `missing` uses the `drawer_counted` asset event that triggered the DAG run and "
        "the batches for that drawer count, not newer asset events."
    )
    lab.given("the totals of the batches since the previous drawer count", totals)
    lab.given("the extra of the triggering event of drawer_counted", {"cash": cash})
    newer_extras = {"cash_batches": [{"total": OUTLIER}], "drawer_counted": [{"cash": 0}]}
    lab.returned(lab.rerun_after_newer_events(first_run, newer_extras), dag_id, "missing", shortage)
