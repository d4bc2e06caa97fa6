"""The checks of lesson 17."""

from collections.abc import Iterable
from typing import NamedTuple

from course.shared.concurrent_runs import start_run, wait_for_run
from daglab.checking import Cascade, Json, Lab, Lesson, Run, generators

lesson = Lesson(17, "Failing and waiting")

BANK_MODULE = "l17_bank.py"
MAX_SMALL_BILL = 500


def list_bank_orders(lab: Lab, run: Run) -> list[str]:
    """Return the orders that the bank has executed for `run`, oldest first."""
    return [lab.stored(key).decode() for key in sorted(lab.bucket.keys(f"17/bank/{run.id}/"))]


def format_payments(bills: Iterable[int | str]) -> list[str]:
    """Return the bank order that pays each of `bills`."""
    return [f"pay {bill}" for bill in bills]


@lesson.exercise(1, "Retry only what you know", fixtures=[BANK_MODULE, "check_17_1_errors.py"])
def check_ask_balance(lab: Lab) -> None:
    """Check these requirements.

    - `ask` keeps its `retries`.
    - A try is stopped after 2 seconds.
    - A `ConnectionError` gets the retry.
    - A try that timed out gets the retry.
    - Every other exception fails the task without a retry, also one of an unknown type.
    """
    dag_id, order = "ask_balance", "tell the balance"
    connection_requirement = "`ask` is retried after a `ConnectionError`."
    other_requirement = (
        "`ask` fails without a retry after any exception other than a `ConnectionError` or "
        "the task's timeout, including an unknown exception type."
    )
    lab.asks("`ask` still has `retries=1`.")
    lab.expect("the value of `retries`", lab.task(dag_id, "ask").retries, 1)
    lab.asks("Each try of `ask` is stopped after 2 seconds.")
    lab.expect("the `execution_timeout`, in seconds,", lab.get_execution_timeout(dag_id, "ask"), 2)

    lab.plant("17/bank/")
    # The bank's failure mode, the resulting error, whether it gets the retry, and the requirement.
    cases = [
        ("busy", "a `ConnectionError`", True, connection_requirement),
        ("locked", "a `PermissionError`", False, other_requirement),
        ("being repainted", "a `RuntimeError`", False, other_requirement),
        (
            "silent",
            "a timeout",
            True,
            "`ask` is retried after a try exceeds the `execution_timeout`.",
        ),
    ]
    other_exception_names = ["FileNotFoundError", "TimeoutError", "ValueError"]
    other_exception_names.append(generators.generate_exception_name(lab.rng))
    expected_outcomes = {
        "ConnectionResetError": "retry",
        **dict.fromkeys(other_exception_names, "failed"),
    }
    with lab.probe():
        cascades = [
            start_run(lab, dag_id, {"trouble": {order: failure_mode}}) for failure_mode, *_ in cases
        ]
        errors_conf = {"exception_names": list(expected_outcomes)}
        errors_cascade = start_run(lab, "check_17_1_errors", errors_conf)

    for cascade, (_, error_description, is_retried, requirement) in zip(
        cascades, cases, strict=True
    ):
        lab.asks(requirement)
        run, case_description = (
            wait_for_run(lab, cascade, may_fail=True),
            f"after {error_description}",
        )
        try_count = lab.ran(cascade, dag_id, "ask").tries
        lab.expect(f"the number of tries {case_description}", try_count, 2 if is_retried else 1)
        lab.states(
            cascade, dag_id, {"ask": "success" if is_retried else "failed"}, case_description
        )
        expected_orders = [order] if is_retried else []
        lab.expect(
            f"the list of bank orders {case_description}",
            list_bank_orders(lab, run),
            expected_orders,
        )

    lab.asks(other_requirement)
    outcomes = wait_for_run(lab, errors_cascade).task("raise_errors").value
    for name, expected_outcome in expected_outcomes.items():
        if expected_outcome == "retry":
            lab.asks(f"{connection_requirement} `{name}` is a subclass of `ConnectionError`.")
        else:
            lab.asks(other_requirement)
        if name in outcomes:
            description = f"the outcome of a first try in which the bank raises `{name}`"
            lab.expect(description, outcomes[name], expected_outcome)


@lesson.exercise(2, "Always log out", fixtures=[BANK_MODULE])
def check_move_savings(lab: Lab) -> None:
    """Check these requirements.

    - The DAG keeps the three tasks, and the orders that they send.
    - If the bank refuses nothing, `log_out` runs last, and the DAG run succeeds.
    - If it refuses `transfer`, `log_out` runs, and the DAG run fails.
    - If it refuses `log in`, `log_out` does not run, and the DAG run fails.
    - If it refuses `log out`, `log_out` fails, and the DAG run fails.
    """
    dag_id = "move_savings"
    lab.asks("`move_savings` keeps `log_in`, `transfer` and `log_out`, and `log_out` runs last.")
    lab.in_order(dag_id, "log_in", "transfer", "log_out")
    lab.plant("17/bank/")

    lab.asks(
        "`log_in`, `transfer` and `log_out` still send the orders `log in`, `transfer` and `log "
        "out` to the bank."
    )
    successful_cascade = start_run(lab, dag_id)
    # The refused order, what `log_out` must do, and the orders that the bank executes.
    cases = [
        ("transfer", "run", ["log in", "log out"]),
        ("log in", "not run", []),
        ("log out", "fail", ["log in", "transfer"]),
    ]
    with lab.probe():
        cascades = [
            start_run(lab, dag_id, {"trouble": {refused_order: "locked"}})
            for refused_order, *_ in cases
        ]
    lab.asks("The DAG run of `move_savings` must succeed when the bank accepts every order.")
    run = wait_for_run(lab, successful_cascade)
    lab.expect("the state of the DAG run", run.state, "success")
    lab.asks(
        "`log_in`, `transfer` and `log_out` still send the orders `log in`, `transfer` and `log "
        "out` to the bank."
    )
    all_orders = ["log in", "transfer", "log out"]
    lab.expect("the list of bank orders", list_bank_orders(lab, run), all_orders)

    for cascade, (refused_order, expected_action, expected_orders) in zip(
        cascades, cases, strict=True
    ):
        case_description = f"when the bank refuses `{refused_order}`"
        lab.asks(f"`log_out` must {expected_action} {case_description}.")
        run = wait_for_run(lab, cascade, may_fail=True)
        if expected_action == "fail":
            lab.states(cascade, dag_id, {"log_out": "failed"}, case_description)
        elif expected_action == "not run":
            has_started = lab.ran(cascade, dag_id, "log_out").has_started
            lab.require(not has_started, f"The task `log_out` ran {case_description}.")
        lab.expect(
            f"the list of bank orders {case_description}",
            list_bank_orders(lab, run),
            expected_orders,
        )
        lab.asks(f"The DAG run of `move_savings` must fail {case_description}.")
        lab.expect(f"the state of the DAG run {case_description}", run.state, "failed")


@lesson.exercise(3, "Go on from where it stopped", fixtures=[BANK_MODULE])
def check_pay_bills(lab: Lab) -> None:
    """Check these requirements.

    - `pay` stays one task.
    - Within a DAG run, each bill is paid exactly once, wherever the bank is busy.
    - The bills are paid in the order of the list.
    - A new DAG run pays its whole list.
    """
    dag_id = "pay_bills"
    lab.asks("`pay` is still the only task of `pay_bills`.")
    lab.expect("the list of tasks", list(lab.dag(dag_id).tasks), ["pay"])
    lab.require(not lab.task(dag_id, "pay").is_mapped, "The task `pay` is mapped.")
    lab.plant("17/bank/")
    # The list is not sorted, and the last bill is a prefix of the first.
    low_number, middle_number, high_number = sorted(lab.amounts(3, 10, 99))
    bills = [f"B{middle_number}0", f"B{high_number}", f"B{low_number}", f"B{middle_number}"]
    orders = format_payments(bills)

    def start_run_with_busy_bank(busy_index: int) -> Cascade:
        with lab.probe():
            return start_run(lab, dag_id, {"bills": bills, "trouble": {orders[busy_index]: "busy"}})

    def assert_bills_paid_once(cascade: Cascade, busy_index: int) -> None:
        lab.asks("Within one DAG run, `pay` pays each bill exactly once, in the order of the list.")
        mistakes = [
            (orders[:busy_index] + orders, "The bills before the error were paid twice."),
            (
                orders[:busy_index] + orders[busy_index + 1 :],
                "The bill that had the error was never paid.",
            ),
        ]
        actual_orders = list_bank_orders(lab, wait_for_run(lab, cascade))
        lab.expect("the list of bank orders", actual_orders, orders, mistakes=mistakes)

    assert_bills_paid_once(start_run_with_busy_bank(2), 2)

    lab.asks("In a new DAG run, `pay` pays every bill in the param `bills`.")
    new_cascades = [
        (start_run(lab, dag_id, {"bills": new_bills}), format_payments(new_bills))
        for new_bills in (bills, [])
    ]
    busy_cascades = {busy_index: start_run_with_busy_bank(busy_index) for busy_index in (0, 1, 3)}
    for cascade, expected_orders in new_cascades:
        actual_orders = list_bank_orders(lab, wait_for_run(lab, cascade))
        lab.expect("the list of bank orders in a later DAG run", actual_orders, expected_orders)
    for busy_index, cascade in busy_cascades.items():
        assert_bills_paid_once(cascade, busy_index)


def list_waiting_task_ids(run: Run) -> list[str]:
    """Return the task id of each task instance of `run` that waits for human input."""
    return [task.id for task in run.tasks if task.state == "awaiting_input"]


def assert_bills_paid(lab: Lab, run: Run, response: str | None, case_description: str) -> None:
    """Assert which bills of `run` are paid after `response`, which is None before a response."""
    amounts = run.conf["amounts"]
    large_orders = format_payments(amount for amount in amounts if amount > MAX_SMALL_BILL)
    small_orders = format_payments(amount for amount in amounts if amount <= MAX_SMALL_BILL)
    orders = sorted(list_bank_orders(lab, run))
    lab.asks("`pay_suppliers` pays each bill of 500 or less once, without waiting for human input.")
    lab.expect(
        f"the sorted list of bank orders for small bills {case_description}",
        [order for order in orders if order not in large_orders],
        sorted(small_orders),
        mistakes=[(sorted(small_orders * 2), "The small bills were paid twice.")],
    )
    lab.asks("`pay_suppliers` pays each bill above 500 once, and only after the response `Pay`.")
    lab.expect(
        f"the sorted list of bank orders for large bills {case_description}",
        [order for order in orders if order in large_orders],
        sorted(large_orders) if response == "Pay" else [],
    )


@lesson.exercise(4, "Ask about the large bills", fixtures=[BANK_MODULE])
def check_pay_suppliers(lab: Lab) -> None:
    """Check these requirements.

    - Each bill of 500 or less is paid once, without waiting for the response.
    - If there are larger bills, one question offers `Pay` and `Hold`.
    - If there is no larger bill, there is no question.
    - The larger bills are paid once, and only after `Pay`.
    - The DAG run succeeds after either response.
    """
    dag_id = "pay_suppliers"
    question_requirement = (
        "If there are bills above 500, `pay_suppliers` asks one question with the options `Pay` "
        "and `Hold`."
    )
    small_bill, large_bill = lab.rng.randint(10, 499), lab.rng.randint(502, 999)
    small_bills = [small_bill, 0, MAX_SMALL_BILL, small_bill]
    mixed_bills = [small_bill, large_bill, 0, MAX_SMALL_BILL + 1, MAX_SMALL_BILL]
    mixed_bills += [large_bill, small_bill]
    lab.plant("17/bank/")
    lab.asks(question_requirement)
    cases = [(mixed_bills, "Pay"), (mixed_bills, "Hold"), ([large_bill], "Pay")]
    cascades = [start_run(lab, dag_id, {"amounts": amounts}) for amounts, _ in cases]
    small_cascades = [start_run(lab, dag_id, {"amounts": amounts}) for amounts in (small_bills, [])]

    # Detecting that a DAG run is blocked takes a second, so wait for these DAG runs together.
    combined_cascade = lab.cascade()
    for cascade in cascades:
        cascade.refresh()
        combined_cascade.add_run(cascade.runs[0])
    lab.follow(combined_cascade, may_fail=True, may_wait=True)

    for cascade, run, (_, response) in zip(cascades, combined_cascade.runs, cases, strict=True):
        lab.asks(question_requirement)
        lab.clear_run_inputs()
        lab.record_run_input("conf", run.conf)
        if "failed" in run.states.values():
            wait_for_run(lab, cascade, may_wait=True)  # reports the exception of the failed task
        waiting_task_ids = list_waiting_task_ids(run)
        lab.expect("the number of tasks that wait for human input", len(waiting_task_ids), 1)
        assert_bills_paid(lab, run, None, "before the response")
        lab.asks(question_requirement)
        response_cascade = lab.respond(run, waiting_task_ids[0], response, may_fail=True)
        lab.record_run_input("conf", run.conf)
        lab.asks("The DAG run of `pay_suppliers` succeeds after the response `Pay` or `Hold`.")
        run = response_cascade.runs[0]
        if run.state != "success":
            lab.follow(response_cascade)  # reports the exception of a failed task
        lab.expect(f"the state of the DAG run after `{response}`", run.state, "success")
        assert_bills_paid(lab, run, response, f"after `{response}`")

    for cascade in small_cascades:
        lab.asks("If no bill is above 500, `pay_suppliers` pays all bills and asks no question.")
        run = wait_for_run(lab, cascade, may_wait=True)
        message = "A task waits for human input, but no bill is above 500."
        lab.require(not list_waiting_task_ids(run), message)
        assert_bills_paid(lab, run, None, "with no large bill")


class Statement(NamedTuple):
    """The pages of a bank statement by object key, and the cascade that reads them."""

    pages: dict[str, Json]
    cascade: Cascade


@lesson.exercise(5, "Read every page")
def check_read_statement(lab: Lab) -> None:
    """Check these requirements.

    - A loop reads one page in each pass, starting at the param `first`.
    - `total` runs after the loop, and returns the sum of all amounts.
    - A statement may have up to 3 pages.
    - With more pages, the DAG run fails.
    - `total` does not run then.
    """
    dag_id = "read_statement"
    loop_requirement = "`read_statement` reads one page in each pass of a loop, for up to 3 pages."
    total_requirement = "After the loop, `total` returns the sum of all amounts in the statement."
    page_numbers = iter(lab.amounts(10))

    def start_statement_run(*amounts_by_page: list[int]) -> Statement:
        keys = [f"17/ex5/{next(page_numbers)}.json" for _ in amounts_by_page]
        next_keys = [*keys[1:], None]
        pages = {
            key: {"amounts": amounts, "next": next_key}
            for key, amounts, next_key in zip(keys, amounts_by_page, next_keys, strict=True)
        }
        for key, page in pages.items():
            lab.bucket.write_json(key, page)
        return Statement(pages, start_run(lab, dag_id, {"first": keys[0]}))

    lab.asks(loop_requirement)
    tasks = lab.dag(dag_id).tasks.values()
    gate_ids = [task.id for task in tasks if task.operator == "LoopGateOperator"]
    lab.expect("the number of loops", len(gate_ids), 1)
    lab.asks(total_requirement)
    lab.in_order(dag_id, gate_ids[0], "total")

    lab.plant("17/ex5/")
    repeated_amounts = lab.amounts(2, 10, 99)
    statements = [
        start_statement_run(generators.generate_amounts(lab.rng)),
        start_statement_run(repeated_amounts, [], repeated_amounts),
        start_statement_run([], []),
    ]
    with lab.probe():
        long_statement = start_statement_run([1], [2], [3], [4])

    for pages, cascade in statements:
        lab.given("the pages", pages)
        lab.asks(loop_requirement)
        run = wait_for_run(lab, cascade, may_fail=True)
        if run.states.get("total") == "failed":
            lab.asks(total_requirement)
        lab.follow(cascade)
        pass_count = sum(task.id == gate_ids[0] for task in run.tasks)
        lab.expect("the number of passes", pass_count, len(pages))
        lab.asks(total_requirement)
        page_totals = [sum(page["amounts"]) for page in pages.values()]
        mistakes = [(page_totals[-1], "The value is the sum of only one page.")]
        lab.returned(cascade, dag_id, "total", sum(page_totals), mistakes=mistakes)

    lab.given("the pages", long_statement.pages)
    lab.asks("If a statement has more than 3 pages, the DAG run of `read_statement` must fail.")
    run = wait_for_run(lab, long_statement.cascade, may_fail=True)
    lab.expect("the state of the DAG run for 4 pages", run.state, "failed")
    lab.asks("If a statement has more than 3 pages, `total` must not run.")
    has_started = lab.ran(long_statement.cascade, dag_id, "total").has_started
    lab.require(not has_started, "The task `total` ran for a statement of 4 pages.")
