import ast
from itertools import pairwise

from course.shared.asset_assertions import walk_answer
from course.shared.parse_time import assert_parses_without_input
from daglab.airflow_client.client import build_path, parse_timestamp
from daglab.checking import Cascade, Json, Lab, Lesson, TaskRun

GENERAL_OPERATORS = ("PythonOperator", "BashOperator", "EmptyOperator")
BRANCH_TASK_IDS = {"van": "by_van", "post": "by_post"}  # by the `way` of a delivery
MAX_TRIES = 3
RETRY_DELAY_SECONDS = 1
DEFAULT_RETRY_DELAY_SECONDS = 300

lesson = Lesson(3, "Control flow")


def _assert_task_type(lab: Lab, dag_id: str, task_id: str, decorator: str) -> None:
    """Fail if the task is certainly not of the type that `decorator` creates.

    Variants such as "@task.branch_virtualenv" pass. So do specialized operator classes, which the
    DAG runs of the check then test.
    """
    operator = lab.task(dag_id, task_id).operator
    is_other_decorator = operator.startswith("@") and not operator.startswith(decorator)
    if is_other_decorator or operator in GENERAL_OPERATORS:
        lab.kind(dag_id, task_id, decorator)


@lesson.exercise(1, "None, one or two")
def check_stock_branch(lab: Lab) -> None:
    """Requirements:

    - `decide` is a branch task, and is upstream of both given tasks.
    - `decide` reads stock.json.
    - For a count of 0, both tasks run.
    - For a count above 0 but below `minimum`, only `reorder` runs.
    - For a count of `minimum` or more, neither task runs.
    """
    dag_id, large_minimum = "watch_stock", lab.rng.randint(20, 500)
    lab.asks("A branch task `decide` is upstream of `reorder` and `hide_item`.")
    _assert_task_type(lab, dag_id, "decide", "@task.branch")
    for task_id in ("reorder", "hide_item"):
        lab.in_order(dag_id, "decide", task_id)

    lab.asks("The task `decide` reads `stock.json`.")
    assert_parses_without_input(lab, dag_id, "03/ex1/")

    for count, minimum in (
        (0, large_minimum),
        (1, 2),
        (large_minimum - 1, large_minimum),
        (large_minimum, large_minimum),
        (large_minimum - 1, 5),
    ):
        if count == 0:
            lab.asks("For a `count` of 0, `reorder` and `hide_item` run.")
        elif count < minimum:
            lab.asks("For a `count` above 0 but below `minimum`, only `reorder` runs.")
        else:
            lab.asks("For a `count` of `minimum` or more, `reorder` and `hide_item` are skipped.")
        lab.plant("03/ex1/", {"stock.json": {"count": count, "minimum": minimum}})
        expected_states = {
            "reorder": "success" if count < minimum else "skipped",
            "hide_item": "success" if count == 0 else "skipped",
        }
        condition = f"for a count of {count} and a minimum of {minimum}"
        lab.states(lab.run(dag_id), dag_id, expected_states, condition)


def _run_delivery(lab: Lab, dag_id: str, delivery: Json) -> Cascade:
    """Run `dag_id` on `delivery`, and assert that the branches behave as in the starter.

    The chosen branch must fail if `delivery` has no "id".
    """
    way = delivery["way"]
    lab.asks(
        "Only `confirm` changes. `choose`, `by_van` and `by_post` behave as in the starter code."
    )
    lab.plant("03/ex2/", {"delivery.json": delivery})
    cascade = lab.run(dag_id, may_fail=True)
    expected_states = {"choose": "success"} | dict.fromkeys(BRANCH_TASK_IDS.values(), "skipped")
    if way in BRANCH_TASK_IDS:
        expected_states[BRANCH_TASK_IDS[way]] = "success" if "id" in delivery else "failed"
    lab.states(cascade, dag_id, expected_states, "for this delivery")
    if way in BRANCH_TASK_IDS and "id" in delivery:
        lab.returned(cascade, dag_id, BRANCH_TASK_IDS[way], f"{way.upper()}-{delivery['id']}")
    return cascade


@lesson.exercise(2, "A join that hides failures")
def check_join_trigger_rule(lab: Lab) -> None:
    """Requirements:

    - Only `confirm` changes.
    - When either branch succeeds, `confirm` returns the code of that branch.
    - When either branch fails, `confirm` does not run, and the DAG run fails.
    - When no branch runs, `confirm` is skipped.
    """
    dag_id = "send_delivery"
    lab.asks("Only `confirm` changes, and `confirm` stays downstream of `by_van` and `by_post`.")
    for task_id in BRANCH_TASK_IDS.values():
        lab.in_order(dag_id, "choose", task_id, "confirm")
    rule = lab.task(dag_id, "confirm").trigger_rule
    rule_description = f"`confirm` has the trigger rule `{rule}`"

    for way, delivery_id in zip(("post", "van"), lab.amounts(2), strict=True):
        cascade = _run_delivery(lab, dag_id, {"way": way, "id": delivery_id})
        lab.asks("When `by_van` or `by_post` succeeds, `confirm` returns the code of that branch.")
        causes = [(rule == "all_success", f"{rule_description}, and one branch was skipped.")]
        lab.states(cascade, dag_id, {"confirm": "success"}, f"for a {way} delivery", causes=causes)
        lab.returned(cascade, dag_id, "confirm", f"{way.upper()}-{delivery_id}")

    for way in BRANCH_TASK_IDS:
        with lab.probe():
            cascade = _run_delivery(lab, dag_id, {"way": way})
        lab.asks("When `by_van` or `by_post` fails, `confirm` does not run, and the DAG run fails.")
        condition = f"for a {way} delivery with no id"
        causes = [
            (
                rule in ("all_done", "one_done"),
                f"{rule_description}, which also accepts a failed upstream task.",
            )
        ]
        lab.states(cascade, dag_id, {"confirm": "upstream_failed"}, condition, causes=causes)
        lab.expect(f"the state of the DAG run {condition}", cascade.runs[0].state, "failed")

    cascade = _run_delivery(lab, dag_id, {"way": "collect", "id": lab.rng.randint(1, 999)})
    lab.asks(
        "When `way` is `collect`, neither `by_van` nor `by_post` runs, and `confirm` is skipped."
    )
    causes = [
        (
            rule == "none_failed",
            f"{rule_description}, which does not require a successful upstream task.",
        )
    ]
    lab.states(cascade, dag_id, {"confirm": "skipped"}, "when no branch runs", causes=causes)


def _run_with_days_late(lab: Lab, dag_id: str, days_late_by_id: dict[int, int]) -> Cascade:
    """Write one delivery for each item of `days_late_by_id`, and run `dag_id`."""
    rows = [{"id": row_id, "days_late": days} for row_id, days in days_late_by_id.items()]
    lab.plant("03/ex3/", {"deliveries.json": rows})
    return lab.run(dag_id)


@lesson.exercise(3, "Chase only when something is late")
def check_short_circuit(lab: Lab) -> None:
    """Requirements:

    - `find_late` is a short-circuit task.
    - `chase` gets the ids whose `days_late` is above 0, in their order.
    - `chase` is skipped when there are no such ids.
    - `close_day` is downstream of `chase`.
    - `close_day` runs in both cases.
    """
    dag_id = "chase_deliveries"
    lab.asks("`find_late` is a short-circuit task, and is upstream of `chase`.")
    _assert_task_type(lab, dag_id, "find_late", "@task.short_circuit")
    lab.in_order(dag_id, "find_late", "chase")
    assert_parses_without_input(lab, dag_id, "03/ex3/")

    lab.asks("`close_day` is downstream of `chase`.")
    lab.in_order(dag_id, "chase", "close_day")
    rule = lab.task(dag_id, "close_day").trigger_rule
    lab.require(
        rule != "always",
        "The task `close_day` has the trigger rule `always`, so it does not wait for `chase`.",
    )

    low_id, middle_id, high_id, on_time_id, early_id = sorted(lab.amounts(5))
    for days_late_by_id in (
        {middle_id: 3, on_time_id: 0, high_id: 1, early_id: -1, low_id: lab.rng.randint(4, 9)},
        {on_time_id: 0, 0: 1, early_id: -2},
    ):
        lab.asks(
            "`chase` receives the ids of the deliveries whose `days_late` is above 0, in "
            "their original order."
        )
        cascade = _run_with_days_late(lab, dag_id, days_late_by_id)
        late_ids = [row_id for row_id, days in days_late_by_id.items() if days > 0]
        lab.returned(cascade, dag_id, "chase", {"chased": late_ids})
        lab.asks("`close_day` runs when a delivery is late, and also when none is late.")
        lab.states(cascade, dag_id, {"close_day": "success"}, "after `chase` has run")

    condition = "when no delivery is late"
    for days_late_by_id in ({on_time_id: 0, early_id: -1}, {}):
        lab.asks("`chase` is skipped when no delivery is late.")
        cascade = _run_with_days_late(lab, dag_id, days_late_by_id)
        lab.states(cascade, dag_id, {"chase": "skipped"}, condition)
        lab.asks("`close_day` also runs when no delivery is late.")
        skipped_ids = lab.ran(cascade, dag_id, "find_late").skip_decision.get("skipped", [])
        causes = [
            (
                rule == "all_success",
                "`close_day` has the trigger rule `all_success`, and `chase` was skipped.",
            ),
            (
                "close_day" in skipped_ids,
                "`find_late` itself skipped `close_day`, regardless of the trigger rule of "
                "`close_day`.",
            ),
        ]
        lab.states(cascade, dag_id, {"close_day": "success"}, condition, causes=causes)


@lesson.exercise(4, "Wait for every lorry", fixtures=["check_3_4.py"])
def check_sensor(lab: Lab) -> None:
    """Requirements:

    - `all_arrived` is a sensor, and is upstream of `count_boxes`.
    - It pokes every second.
    - It releases its worker slot between pokes.
    - It fails after 3 seconds.
    - It waits until there are as many notes as lorries.json says.
    - It passes the list of the keys of the notes to `count_boxes`.
    """
    dag_id, sensor_id, reader_dag_id = "receive_lorries", "all_arrived", "check_3_4_settings"
    lab.asks("A sensor `all_arrived` is upstream of `count_boxes`.")
    _assert_task_type(lab, dag_id, sensor_id, "@task.sensor")
    lab.in_order(dag_id, sensor_id, "count_boxes")
    lab.require(not lab.task(dag_id, sensor_id).is_mapped, f"The task `{sensor_id}` is mapped.")
    assert_parses_without_input(lab, dag_id, "03/ex4/")

    settings = lab.ran(lab.run(reader_dag_id), reader_dag_id, "read").value
    lab.asks("The sensor `all_arrived` checks for the delivery notes every second.")
    lab.expect(f"the `poke_interval` of `{sensor_id}`", settings["poke_interval"], 1)
    lab.require(
        not settings["exponential_backoff"] or settings["max_wait"] == 1,
        f"The sensor `{sensor_id}` has `exponential_backoff`, so its interval increases.",
    )
    lab.asks("The sensor `all_arrived` releases its worker slot between pokes.")
    lab.expect(f"the `mode` of `{sensor_id}`", settings["mode"], "reschedule")
    lab.asks("The sensor `all_arrived` fails after 3 seconds of waiting.")
    lab.expect(f"the `timeout` of `{sensor_id}`", settings["timeout"], 3)

    repeated_count, *other_counts = lab.amounts(lab.rng.randint(1, 3))
    box_counts = [repeated_count, 0, repeated_count, *other_counts]
    all_notes = {f"notes/{lab.rng.getrandbits(32):x}.json": count for count in box_counts}
    lab.asks(
        "When all the notes exist, the sensor `all_arrived` passes the list of their object "
        "keys to `count_boxes`."
    )
    for notes in (all_notes, {}):
        lab.plant("03/ex4/", {**notes, "lorries.json": len(notes)})
        cascade = lab.run(dag_id)
        expected_keys = sorted(f"03/ex4/{name}" for name in notes)
        actual_keys = lab.ran(cascade, dag_id, sensor_id).value
        if not isinstance(actual_keys, list) or sorted(actual_keys, key=str) != expected_keys:
            lab.returned(cascade, dag_id, sensor_id, expected_keys)
        lab.returned(cascade, dag_id, "count_boxes", sum(notes.values()))

    lab.asks(
        "While a delivery note is missing, the sensor `all_arrived` waits, and fails with a "
        "timeout after 3 seconds."
    )
    lab.plant("03/ex4/", {**all_notes, "lorries.json": len(all_notes) + 1})
    with lab.probe():
        cascade = lab.run(dag_id, may_fail=True)
    lab.states(cascade, dag_id, {sensor_id: "failed"}, "when a note is missing")
    failure = lab.ran(cascade, dag_id, sensor_id).log.failure
    if not failure or failure.type != "AirflowSensorTimeout":
        lab.fail(f"The sensor `{sensor_id}` failed before its timeout.", failure=failure)


def _run_booking(lab: Lab, dag_id: str, address: str | None, busy_count: int) -> TaskRun:
    """Run `dag_id` on a parcel for which the carrier is busy `busy_count` times. Return `book`."""
    parcel_id = lab.rng.randint(1000, 9999)
    lab.plant(f"03/carrier/{parcel_id}/")
    lab.plant("03/ex5/", {"parcel.json": {"id": parcel_id, "address": address, "busy": busy_count}})
    with lab.probe():
        return lab.ran(lab.run(dag_id, may_fail=True), dag_id, "book")


def _assert_outcome(
    lab: Lab, task: TaskRun, expected_state: str, expected_tries: int, condition: str
) -> None:
    """Assert the final state of `task` and its number of tries."""
    actual, expected = (task.state, task.tries), (expected_state, expected_tries)
    if actual != expected:
        lab.fail(
            f"The task `{task.id}` has an unexpected final state or number of tries {condition}.",
            expected=f"{expected_state} on try {expected_tries}",
            seen=f"{task.state} on try {task.tries}",
            failure=task.log.failure if task.state == "failed" else None,
        )


def _list_keyword_names(lab: Lab) -> set[str | None]:
    """Return the name of every keyword argument in the answer."""
    return {node.arg for node in walk_answer(lab) if isinstance(node, ast.keyword)}


def _assert_retry_delay(lab: Lab, task: TaskRun) -> None:
    """Assert that `task`, which was retried, has a constant retry delay of 1 second."""
    client, dag_id = task.run.client, task.run.dag_id
    answer_words = _list_keyword_names(lab) | lab.words()
    definition = client.get(build_path("dags", dag_id, "tasks", task.id))
    lab.require(
        definition["retry_exponential_backoff"] <= 1 or "max_retry_delay" in answer_words,
        f"The task `{task.id}` has `retry_exponential_backoff`, so its retry delay increases.",
    )
    tries = client.get(f"{task.path}/tries")["task_instances"]
    optional_start_dates = [parse_timestamp(task_try["start_date"]) for task_try in tries]
    start_dates = sorted(start_date for start_date in optional_start_dates if start_date)
    for previous_start, next_start in pairwise(start_dates):
        lab.require(
            (next_start - previous_start).total_seconds() >= RETRY_DELAY_SECONDS,
            f"Airflow retried `{task.id}` after less than 1 second.",
        )


@lesson.exercise(5, "Retry only what can get better", fixtures=["l03_carrier.py"])
def check_retries(lab: Lab) -> None:
    """Requirements:

    - When the carrier is busy, Airflow retries the task.
    - The retry delay is 1 second.
    - There are at most three tries, after which the task fails.
    - When the parcel has no address, the task fails on its first try.
    - Otherwise the task returns the tracking code.
    """
    dag_id, address = "book_carrier", "4 Mill Lane"
    tries_requirement = (
        "When the carrier is busy, Airflow retries `book`. The task has at most 3 tries, "
        "including the first."
    )
    delay_requirement = "When the carrier is busy, Airflow retries `book` after 1 second."
    lab.asks(tries_requirement)
    book_task = lab.task(dag_id, "book")
    if book_task.retries < MAX_TRIES - 1:  # a task with more retries can still stop itself
        lab.expect("the value of `retries`", book_task.retries, MAX_TRIES - 1)

    lab.asks(delay_requirement)
    delay_seconds = book_task.retry_delay.total_seconds()
    has_retry_policy = "retry_policy" in _list_keyword_names(lab) | lab.words()
    # If only a retry policy sets the delay, `_assert_retry_delay` measures it.
    if not has_retry_policy or delay_seconds != DEFAULT_RETRY_DELAY_SECONDS:
        lab.expect("the `retry_delay`, in seconds,", delay_seconds, RETRY_DELAY_SECONDS)

    lab.asks(
        "When the parcel has no address, the task `book` fails on the first try, with no "
        "second try."
    )
    for missing_address in ("", None):
        task = _run_booking(lab, dag_id, missing_address, busy_count=0)
        _assert_outcome(lab, task, "failed", 1, "for a parcel with no address")

    lab.asks("When the carrier accepts the parcel, `book` returns the tracking code.")
    task = _run_booking(lab, dag_id, address, busy_count=0)
    _assert_outcome(lab, task, "success", 1, "for a carrier that is not busy")
    parcel_id = lab.stored_json("03/ex5/parcel.json")["id"]
    lab.expect("the value that `book` returned", task.value, f"TRACK-{parcel_id}")

    lab.asks(tries_requirement)
    task = _run_booking(lab, dag_id, address, busy_count=MAX_TRIES)
    _assert_outcome(lab, task, "failed", MAX_TRIES, "for a carrier that is busy three times")
    parcel_id = lab.stored_json("03/ex5/parcel.json")["id"]
    call_count = len(lab.bucket.keys(f"03/carrier/{parcel_id}/"))
    lab.expect("the number of calls of `carrier.book` in three tries", call_count, MAX_TRIES)

    lab.asks(delay_requirement)
    _assert_retry_delay(lab, task)
