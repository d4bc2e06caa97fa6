import ast
from itertools import pairwise

from course.shared.asset_assertions import (
    assert_events_not_batched,
    assert_no_time_schedule,
    list_answer_functions,
    walk_answer,
)
from daglab.checking import Cascade, Json, Lab, Lesson, generators

lesson = Lesson(11, "Several assets from one step")

# Code can identify the newest event only with a name that contains one of these strings.
EVENT_ORDER_NAMES = ("timestamp", "inlet_events", "source_", "xcom_pull", "asset_state_store")


def assert_one_producer(lab: Lab, first_asset: str, second_asset: str) -> None:
    """Assert that one `@asset.multi` produces both assets."""
    lab.require(lab.uses("asset.multi"), "The answer does not use `@asset.multi`.")
    dag_ids = sorted({lab.producer(first_asset).id, lab.producer(second_asset).id})
    lab.require(
        len(dag_ids) == 1,
        f"`{first_asset}` and `{second_asset}` are outlets of different DAGs.",
        seen=", ".join(dag_ids),
    )


def assert_scheduled_only_on(lab: Lab, asset: str, upstream_asset: str) -> None:
    """Assert that only events of `upstream_asset` trigger the producer of `asset`."""
    dag = lab.producer(asset)
    lab.started_only_by(dag, upstream_asset)
    assert_no_time_schedule(lab, dag.id)


@lesson.exercise(
    1,
    "Two groups from one draw",
    feeds={"loyalty_members": "s3://shop/11/ex1/members.json"},
)
def check_member_groups(lab: Lab) -> None:
    """Check these requirements.

    - One `@asset.multi` produces both assets.
    - The schedule, both names and both URIs stay.
    - The sizes of the groups and the `count` in each event stay.
    - Each member is in exactly one group.
    - The draw is random.
    """

    def draw_offer_group(member_ids: list[int]) -> set[int]:
        lab.asks(
            "Each asset event for `loyalty_members` triggers one DAG run that draws both groups."
        )
        lab.plant("11/ex1/", {"members.json": member_ids})
        cascade = lab.emit("loyalty_members")
        lab.assert_produced_once(
            cascade, "offer_group", "after an asset event for `loyalty_members`"
        )
        offer_size = len(member_ids) // 2
        groups = {}
        for name, size in (("offer", offer_size), ("control", len(member_ids) - offer_size)):
            lab.asks("Keep the sizes of `offer_group` and `control_group`.")
            group = groups[name] = lab.stored_json(f"11/ex1/{name}.json")
            lab.require(isinstance(group, list), f"The object {name}.json is not a JSON list.")
            lab.expect(
                f"the size of `{name}_group` for {len(member_ids)} members", len(group), size
            )
            lab.asks("Keep the `count` in the asset events of `offer_group` and `control_group`.")
            lab.announced(cascade, f"{name}_group", {"count": size}, "after a draw")
        lab.asks("Each member is in exactly one group: `offer_group` or `control_group`.")
        drawn_ids = groups["offer"] + groups["control"]
        for member_id in member_ids:
            description = f"the number of times that member {member_id} is in the groups"
            lab.expect(description, drawn_ids.count(member_id), 1)
        return set(groups["offer"])

    lab.asks("Keep both names and both URIs of the assets `offer_group` and `control_group`.")
    for name in ("offer", "control"):
        uri = lab.asset(f"{name}_group").uri
        lab.expect(f"the URI of `{name}_group`", uri, f"s3://shop/11/ex1/{name}.json")
    lab.asks("Merge `offer_group` and `control_group` into one `@asset.multi`.")
    assert_one_producer(lab, "offer_group", "control_group")
    lab.asks("Keep the schedule: only `loyalty_members` triggers the DAG that produces the groups.")
    assert_scheduled_only_on(lab, "offer_group", "loyalty_members")

    # `round(n / 2)` differs from `n // 2` for 203, and `(n + 1) // 2` for every odd number.
    member_ids = sorted(lab.amounts(203))
    draw_offer_group(sorted(lab.amounts(6)))
    first_group = draw_offer_group(member_ids)
    second_group = draw_offer_group(member_ids)

    # A random draw is more than 7 standard deviations inside each of these limits.
    lab.asks("The shop draws half of the members at random for `offer_group`.")
    shared_count = len(first_group & second_group)
    lab.require(
        20 < shared_count < 80,
        f"Two offer groups of {len(first_group)} members had {shared_count} members in common. "
        "Two random draws have about half of their members in common.",
    )
    split_count = sum(
        (left in first_group) != (right in first_group) for left, right in pairwise(member_ids)
    )
    lab.require(
        25 < split_count < 185,
        "The groups follow the order of the list of members. In a random draw, about half of the "
        "adjacent members are in different groups.",
        seen=f"{split_count} of {len(member_ids) - 1} pairs",
    )


@lesson.exercise(
    2,
    "Read two, follow one",
    feeds={"shipments": "s3://shop/11/ex2/shipments.json", "carrier_tariff": "carrier_tariff"},
)
def check_shipment_costs(lab: Lab) -> None:
    """Check these requirements.

    - The step runs for each event of `shipments`.
    - It never runs for a new tariff.
    - It always uses the newest tariff.
    - It stores and emits what the given code does.
    """
    schedule_requirement = (
        "The DAG of `shipment_costs` runs for each event of the asset `shipments`, and never for "
        "a new tariff."
    )
    weights = lab.shuffled([20, lab.rng.randint(1, 19), *lab.amounts(2, 21, 50)])
    heavy_weights = [weight for weight in weights if weight > 20]

    def assert_shipment_costs(cascade: Cascade, price_per_kg: float) -> None:
        case_description = "after an asset event for `shipments`"
        lab.asks(schedule_requirement)
        task = lab.assert_produced_once(cascade, "shipment_costs", case_description)
        lab.asks("`shipment_costs` always uses the newest tariff from the asset `carrier_tariff`.")
        error = str(task.log.failure) if task.state == "failed" else ""
        lacks_inlet = "KeyError: AssetUniqueKey(name='carrier_tariff'" in error
        cause = (
            "The task has no inlet `carrier_tariff`. An `@asset.multi` has one inlet for each "
            "asset argument."
        )
        lab.states(
            cascade,
            task.run.dag_id,
            {task.id: "success"},
            case_description,
            causes=[(lacks_inlet, cause)],
        )
        costs = [weight * price_per_kg for weight in weights]
        lab.expect("the list in costs.json", lab.stored_json("11/ex2/costs.json"), costs)
        lab.asks(
            "The object heavy.json and the extras of both asset events are the same as in the "
            "given code."
        )
        lab.expect("the list in heavy.json", lab.stored_json("11/ex2/heavy.json"), heavy_weights)
        lab.announced(cascade, "shipment_costs", {"total": sum(costs)}, case_description)
        lab.announced(cascade, "heavy_shipments", {"count": len(heavy_weights)}, case_description)

    lab.asks(schedule_requirement)
    assert_scheduled_only_on(lab, "shipment_costs", "shipments")
    assert_events_not_batched(lab)
    lab.plant("11/ex2/", {"shipments.json": weights})
    lab.plant_history("carrier_tariff", [{"per_kg": lab.rng.randint(11, 19)}, {"per_kg": 1}])
    for price_per_kg in (lab.rng.randint(2, 9) + 0.5, 0):
        lab.emit("carrier_tariff", {"per_kg": price_per_kg})
        cascade = lab.emit("shipments", may_fail=True)
        assert_shipment_costs(cascade, price_per_kg)
    newer_per_kg = lab.rng.randint(20, 29)
    newer_extras = {"carrier_tariff": [{"per_kg": newer_per_kg}]}
    (run,) = cascade.get_runs(lab.producer("shipment_costs").id)
    assert_shipment_costs(lab.rerun_after_newer_events(run, newer_extras), newer_per_kg)


@lesson.exercise(3, "Two outlets that are always true")
def check_loyalty_points(lab: Lab) -> None:
    """Check these requirements.

    - The step stays an `@asset.multi`.
    - With rows, even of one kind, it stores both lists.
    - Both asset events then have a true `count`: the length of the corresponding list.
    - With an empty list, it is skipped, and changes no object.
    - With a row without "points", it fails, and changes no object.
    """

    def build_rows(kind: str, amounts: list[int]) -> list[Json]:
        return [{"kind": kind, "points": points} for points in amounts]

    def read_objects() -> dict[str, str]:
        return {key: lab.stored(key).decode(errors="replace") for key in lab.bucket.keys("11/ex3/")}

    lab.asks("One `@asset.multi` produces `points_earned` and `points_spent`.")
    assert_one_producer(lab, "points_earned", "points_spent")
    old_objects = {"earned.json": lab.amounts(2, 1000, 1999), "spent.json": [2000]}
    mixed_rows = lab.shuffled(
        build_rows("earned", generators.generate_amounts(lab.rng, include_negative=False))
        + build_rows("spent", [0, *(lab.amounts(1) * 2)])
    )
    for rows in (mixed_rows, build_rows("earned", lab.amounts(3)), build_rows("spent", [0])):
        lab.asks(
            "If changes.json has rows, even of only one kind, the task stores both lists: "
            "earned.json and spent.json."
        )
        lab.plant("11/ex3/", {**old_objects, "changes.json": rows})
        cascade = lab.materialize("points_earned")
        points_by_kind = {
            kind: [row["points"] for row in rows if row["kind"] == kind]
            for kind in ("earned", "spent")
        }
        for kind, points in points_by_kind.items():
            name = f"{kind}.json"
            mistakes = [(old_objects[name], "That is the object's content before the DAG run.")]
            stored_points = lab.stored_json(f"11/ex3/{name}")
            lab.expect(f"the list in {name}", stored_points, points, mistakes=mistakes)
        lab.asks(
            "If changes.json has rows, the asset events of `points_earned` and `points_spent` "
            "both have a true `count`: the number of rows of that kind in changes.json."
        )
        for kind, points in points_by_kind.items():
            lab.announced(cascade, f"points_{kind}", {"count": len(points)}, "after the DAG run")

    valid_rows = [*build_rows("earned", lab.amounts(2)), *build_rows("spent", lab.amounts(2))]
    invalid_row_requirement = (
        'If changes.json has a row without "points", the task fails, and changes no object.'
    )
    cases = [
        (
            [],
            "skipped",
            "If changes.json is an empty list, the task is skipped, and changes no object.",
        )
    ]
    for index, kind in ((0, "earned"), (2, "spent"), (4, "earned")):
        rows = [*valid_rows[:index], {"kind": kind}, *valid_rows[index:]]
        cases.append((rows, "failed", invalid_row_requirement))
    for rows, expected_state, requirement in cases:
        lab.asks(requirement)
        lab.plant("11/ex3/", {**old_objects, "changes.json": rows})
        expected_objects = read_objects()
        with lab.probe():
            cascade = lab.materialize("points_earned", may_fail=True)
        task = lab.assert_produced_once(cascade, "points_earned", "after a manual trigger")
        lab.states(cascade, task.run.dag_id, {task.id: expected_state}, "for these changes")
        lab.expect("the content of `11/ex3/` after the DAG run", read_objects(), expected_objects)


@lesson.exercise(
    4,
    "A consumer that can tell",
    feeds={"lost_shipments": "s3://shop/11/ex4/lost.json"},
)
def check_shipment_claims(lab: Lab) -> None:
    """Check these requirements.

    - After new losses, `shipment_claims` emits the sum of their values as `amount`.
    - After an asset event with the extra `{}` or `{"count": 0}`, it emits nothing.
    - It does not fail on those days.
    - Each DAG run decides by its own event, also if a newer event has arrived.
    """

    def assert_claim_emitted(cascade: Cascade, values: list[int], case_description: str) -> None:
        lab.assert_produced_once(cascade, "shipment_claims", case_description)
        lab.announced(cascade, "shipment_claims", {"amount": sum(values)}, case_description)

    def assert_no_claim_emitted(cascade: Cascade, case_description: str) -> None:
        task = lab.assert_produced_once(cascade, "shipment_claims", case_description)
        cause = "The task succeeded, and a task that succeeds emits an asset event for each outlet."
        lab.events(
            cascade,
            "shipment_claims",
            0,
            case_description,
            causes=[(task.state == "success", cause)],
        )

    lab.asks("After new losses, `shipment_claims` emits the sum of their values as `amount`.")
    dag_id = lab.producer("shipment_claims").id
    values = [*generators.generate_amounts(lab.rng, include_negative=False), 0.25]
    for lost_values in ([0], values, values):  # new losses can equal the previous ones
        lab.plant("11/ex4/", {"lost.json": lost_values})
        cascade = lab.emit("lost_shipments", {"count": len(lost_values)})
        assert_claim_emitted(cascade, lost_values, "after new losses")
    lab.write("11/ex4/lost.json", values)
    cascade = lab.rerun_after_newer_events(cascade.get_runs(dag_id)[0], {"lost_shipments": [{}]})
    assert_claim_emitted(cascade, values, "in a rerun for new losses, after a newer asset event")

    lab.asks("On days without new losses, `shipment_claims` emits nothing, and does not fail.")
    lab.inputs.clear()
    lab.write("11/ex4/lost.json", values)
    for extra in ({}, {"count": 0}):
        cascade = lab.emit("lost_shipments", extra)
        assert_no_claim_emitted(cascade, f"after an asset event with the extra {extra}")
    newer_extras = {"lost_shipments": [{"count": len(values)}]}
    cascade = lab.rerun_after_newer_events(cascade.get_runs(dag_id)[0], newer_extras)
    assert_no_claim_emitted(
        cascade, "in a rerun for a day without losses, after a newer asset event"
    )


def can_identify_newest_event(lab: Lab) -> bool:
    """Return whether the code outside the function `shipment_apologies` can order events."""
    excluded_nodes = {
        node
        for function in list_answer_functions(lab)
        if function.name == "shipment_apologies"
        for node in ast.walk(function)
    }
    names = (
        str(getattr(node, field_name, ""))
        for node in walk_answer(lab)
        if node not in excluded_nodes and isinstance(node, ast.Name | ast.Attribute | ast.Constant)
        for field_name in ("id", "attr", "value")
    )
    reads_stored_lists = len(lab.callers("lake.read_json", "lake.read")) > 1
    return reads_stored_lists or any(
        substring in name for name in names for substring in EVENT_ORDER_NAMES
    )


@lesson.exercise(
    5,
    "One outlet, or all",
    feeds={"late_shipments": "s3://shop/11/ex5/late.json"},
)
def check_shipment_consumers(lab: Lab) -> None:
    """Check these requirements.

    - `shipment_apologies` runs for each event of `late_shipments`.
    - Its event has the `count` of that event.
    - `shipments_summary` runs once after each sorting.
    - It does not run after a correction.
    - Its `total` is the sum of the newest count of each outlet, in any order of the events.
    """
    schedule_requirement = "`shipment_apologies` runs for each event of `late_shipments`."
    count_requirement = (
        "The `count` of `shipment_apologies` is copied from the triggering asset event."
    )
    total_requirement = (
        "The `total` of `shipments_summary` is the sum of the newest count of each outlet of "
        "`sort_shipments`."
    )

    def assert_apologies(cascade: Cascade, count: int, case_description: str) -> None:
        lab.asks(schedule_requirement)
        lab.assert_produced_once(cascade, "shipment_apologies", case_description)
        lab.asks(count_requirement)
        lab.announced(cascade, "shipment_apologies", {"count": count}, case_description)

    def send_correction(count: int) -> Cascade:
        lab.asks(count_requirement)
        cascade = lab.emit("late_shipments", {"count": count})
        assert_apologies(cascade, count, "after a correction")
        lab.asks("`shipments_summary` does not run after a correction of `late_shipments`.")
        lab.runs(cascade, summary_dag_id, 0, "after a correction")
        return cascade

    def sort_shipments(delays: list[int], corrected_counts: list[int]) -> None:
        case_description = "after a DAG run of `sort_shipments`"
        lab.asks(total_requirement)
        lab.inputs.clear()
        lab.given("the counts of the corrections before this sorting", corrected_counts)
        lab.plant("11/ex5/", {"delays.json": lab.shuffled(delays)})
        cascade = lab.materialize("punctual_shipments")
        assert_apologies(cascade, len(delays) - delays.count(0), case_description)
        lab.asks("`shipments_summary` runs once after each DAG run of `sort_shipments`.")
        lab.assert_produced_once(cascade, "shipments_summary", case_description)
        lab.asks(total_requirement)
        old_count_cause = (
            "That is the punctual count plus the count of a correction, which is older."
        )
        all_counts_cause = "That is the sum of both new counts and the counts of the corrections."
        mistakes = [
            ({"total": delays.count(0) + count}, old_count_cause) for count in corrected_counts
        ]
        mistakes.append(({"total": len(delays) + sum(corrected_counts)}, all_counts_cause))
        lab.announced(
            cascade,
            "shipments_summary",
            {"total": len(delays)},
            case_description,
            mistakes=mistakes,
        )

    lab.asks(schedule_requirement)
    apologies_dag_id = lab.producer("shipment_apologies").id
    assert_scheduled_only_on(lab, "shipment_apologies", "late_shipments")
    lab.asks("`shipments_summary` runs once after each DAG run of `sort_shipments`.")
    summary_dag_id = lab.producer("shipments_summary").id
    assert_no_time_schedule(lab, summary_dag_id)

    # With a smaller and a greater count before it, neither `min` nor `max` finds the newest count.
    corrected_counts = lab.shuffled([0, lab.rng.randint(20, 99)])
    for count in corrected_counts:
        cascade = send_correction(count)
    lab.asks(count_requirement)
    newer_extras = {"late_shipments": [{"count": lab.rng.randint(100, 199)}]}
    cascade = lab.rerun_after_newer_events(cascade.get_runs(apologies_dag_id)[0], newer_extras)
    assert_apologies(cascade, corrected_counts[-1], "in a rerun, after a newer asset event")
    punctual_count, late_count = lab.amounts(2, 3, 7)
    sort_shipments([0] * punctual_count + lab.amounts(late_count, 1, 30), corrected_counts)
    corrected_count = lab.rng.randint(20, 99)
    send_correction(corrected_count)
    sort_shipments([], [corrected_count])

    # A check can neither set nor see the order of the triggering events, so it inspects the source.
    lab.require(
        can_identify_newest_event(lab),
        "The total was correct only by chance: the triggering asset events have no fixed order, "
        "and the code does not determine which asset event is the newest.",
        seen="no use of `timestamp`, of an event's source, or of the asset's history",
    )
