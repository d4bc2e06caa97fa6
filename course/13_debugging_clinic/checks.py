import ast

from course.shared.asset_assertions import assert_events_not_batched, list_answer_functions
from daglab.checking import Lab, Lesson, generators

lesson = Lesson(13, "The debugging clinic")

MAX_ARCHIVED_PER_RUN = 3
MAX_IDLE_RUNS = 2  # consecutive DAG runs of exercise 13.4 that may change nothing


@lesson.exercise(1, "The total that does not add up")
def check_till_total(lab: Lab) -> None:
    """Check these requirements.

    - After each DAG run, `13/ex1/clean/` holds one object for each till.
    - Each object has the till's amounts above 0, as in the given code.
    - `add_up` returns the true total, for any shops.
    """

    def assert_tills_cleaned(amounts_by_file: dict[str, list[int]], case_description: str) -> None:
        lab.asks(
            "After a DAG run of `clinic_tills`, `13/ex1/clean/` must hold one object for each till."
        )
        lab.plant("13/ex1/inbox/", {name: [*rows, 0] for name, rows in amounts_by_file.items()})
        cascade = lab.run("clinic_tills")
        keys = lab.bucket.keys("13/ex1/clean/")
        lab.expect(
            f"the number of objects in `clean/` {case_description}", len(keys), len(amounts_by_file)
        )
        lab.asks(
            "Each object in `13/ex1/clean/` has one till's amounts above 0, as in the given code."
        )
        actual_contents = sorted((lab.stored_json(key) for key in keys), key=str)
        expected_contents = sorted(amounts_by_file.values(), key=str)
        lab.expect(
            f"the content of `clean/` {case_description}", actual_contents, expected_contents
        )
        lab.asks(
            "The task `add_up` must return the true total: the sum of all tills' amounts above 0."
        )
        lab.returned(cascade, "clinic_tills", "add_up", sum(map(sum, expected_contents)))

    first_shop, second_shop = (f"shop-{number}" for number in lab.amounts(2))
    file_names = [f"{first_shop}/till-{number}.json" for number in (1, 2)]
    file_names.append(f"{second_shop}/till-1.json")
    lab.plant("13/ex1/")
    shared_amounts = 2 * lab.amounts(1, 1, 99)
    first_day_amounts = [shared_amounts, lab.amounts(2, 200), shared_amounts]
    assert_tills_cleaned(dict(zip(file_names, first_day_amounts, strict=True)), "for three tills")
    second_day_amounts = [lab.amounts(2, 1000, 1999), [], lab.amounts(3)]
    assert_tills_cleaned(
        dict(zip(file_names, second_day_amounts, strict=True)),
        "after a second DAG run for the same tills",
    )


@lesson.exercise(
    2,
    "The report that stopped changing",
    feeds={"clinic_batches": "s3://shop/13/ex2/"},
)
def check_batch_report(lab: Lab) -> None:
    """Check these requirements.

    - Each DAG run of `report` returns the sum of the batch that it was started for.
    - That includes an old batch that was corrected and sent again.
    - That includes an old DAG run that someone repeats.
    """
    batch_requirement = (
        "In each DAG run, `report` must return the sum of the batch that triggered that DAG run."
    )
    newest_number, old_number = lab.rng.randint(50, 89), lab.rng.randint(11, 49)
    batches = {  # no two batches have the same sum
        number: [*2 * lab.amounts(1, 100 * index + 10, 100 * index + 49), -lab.rng.randint(1, 9)]
        for index, number in enumerate((9, 10, old_number, newest_number))
    }
    mistakes = [
        (sum(amounts), f"That is the sum of batch {number}.") for number, amounts in batches.items()
    ]
    newest_key, old_key = (f"13/ex2/batch-{number}.json" for number in (newest_number, old_number))

    lab.asks(batch_requirement)
    assert_events_not_batched(lab)
    lab.plant("13/ex2/", {f"batch-{number}.json": amounts for number, amounts in batches.items()})
    runs = []
    for number, key in ((newest_number, newest_key), (old_number, old_key)):
        cascade = lab.emit("clinic_batches", {"key": key})
        runs += lab.runs(cascade, "clinic_report", 1, f"after the asset event for batch {number}")
        lab.returned(cascade, "clinic_report", "report", sum(batches[number]), mistakes=mistakes)

    lab.asks(
        "When an old batch is corrected and sent again, `report` returns the sum of the "
        "corrected batch."
    )
    amounts = generators.generate_amounts(lab.rng)
    lab.write(old_key, [*amounts, -sum(amounts)])
    cascade = lab.emit("clinic_batches", {"key": old_key})
    lab.runs(cascade, "clinic_report", 1, "after the asset event for a corrected batch")
    lab.returned(cascade, "clinic_report", "report", 0)

    lab.asks(
        "When someone repeats an old DAG run, `report` returns the sum of the batch that "
        "triggered that DAG run."
    )
    lab.inputs.clear()
    lab.given(f"{newest_key}, the batch of the repeated DAG run", batches[newest_number])
    cascade = lab.rerun_after_newer_events(runs[0], {"clinic_batches": [{"key": old_key}]})
    expected_sum = sum(batches[newest_number])
    lab.returned(cascade, "clinic_report", "report", expected_sum, mistakes=mistakes)


def assert_function_unchanged(lab: Lab, function_name: str) -> None:
    """Assert that the answer defines `function_name` with the statements of the starter."""

    def format_body(function: ast.FunctionDef | ast.AsyncFunctionDef) -> str:
        statements = function.body[1:] if ast.get_docstring(function) else function.body
        return "\n".join(map(ast.unparse, statements))

    starter_bodies = [
        format_body(node)
        for source in lab.exercise.starter.values()
        for node in ast.parse(source).body
        if isinstance(node, ast.FunctionDef) and node.name == function_name
    ]
    answer_bodies = [
        format_body(function)
        for function in list_answer_functions(lab)
        if function.name == function_name
    ]
    lab.require(
        starter_bodies[0] in answer_bodies,
        f"The function `{function_name}` differs from the given code, or is missing.",
    )


@lesson.exercise(3, "The customer with too many points")
def check_credited_points(lab: Lab) -> None:
    """Check these requirements.

    - Each order is credited once, also if the task is retried.
    - Each order gets its mail, also if the mail server was down.
    - Both hold if someone runs the DAG for an order again.
    - `send_mail` stays as it is.
    """
    credit_requirement = (
        "Each order must be credited once, even if someone runs `clinic_points` for that order "
        "again."
    )
    mail_requirement = "`clinic_points` must send a mail for each order."
    # Each id is a prefix of the one before it, and the orders have equal points.
    second_id = f"order-{lab.rng.randint(1, 99)}"
    first_id, earlier_id = f"{second_id}1", f"{second_id}12"
    initial_points, order_points = 100 * lab.rng.randint(1, 9), lab.rng.randint(11, 49)

    def process_order(order_id: str, credited_ids: list[str], case_description: str) -> None:
        lab.asks(mail_requirement)
        lab.given("13/ex3/account.json", lab.stored_json("13/ex3/account.json"))
        lab.write("13/ex3/order.json", {"id": order_id, "points": order_points})
        lab.run("clinic_points")
        mail_keys = lab.bucket.keys("13/ex3/mail/")
        lab.require(f"13/ex3/mail/{order_id}" in mail_keys, f"No mail was sent {case_description}.")
        lab.asks(credit_requirement)
        account = lab.stored_json("13/ex3/account.json")
        lab.require(isinstance(account, dict), "account.json is not a JSON object.")
        expected_points = initial_points + order_points * len(credited_ids)
        lab.expect(
            f"the account's `points` {case_description}", account.get("points"), expected_points
        )
        order_ids = sorted(account.get("orders", []), key=str)
        lab.expect(
            f"the account's `orders` {case_description}",
            order_ids,
            sorted([earlier_id, *credited_ids]),
        )

    lab.asks("Do not change the function `send_mail`.")
    assert_function_unchanged(lab, "send_mail")
    initial_account = {"points": initial_points, "orders": [earlier_id]}
    lab.plant("13/ex3/", {"account.json": initial_account, "outages/1": "down"})
    process_order(first_id, [first_id], "when the mail server was down once")

    lab.asks(mail_requirement)
    lab.write("13/ex3/order.json", {"id": second_id, "points": order_points})
    lab.plant("13/ex3/outages/", {str(number): "down" for number in range(3)})
    with lab.probe():
        lab.run("clinic_points", may_fail=True)
    lab.plant("13/ex3/outages/")
    case_description = "when the mail server was down three times, and the DAG then ran again"
    process_order(second_id, [first_id, second_id], case_description)
    process_order(first_id, [first_id, second_id], "after another DAG run for the first order")


@lesson.exercise(4, "The inbox that never empties")
def check_inbox_archive(lab: Lab) -> None:
    """Check these requirements.

    - Run after run, every good file moves to `13/ex4/archive/`, under its own name.
    - One DAG run archives three files at most.
    - Every DAG run succeeds.
    - A file that is not JSON stays out of the archive.
    - It is kept unchanged somewhere under `13/ex4/`.
    """

    def read_objects() -> dict[str, bytes]:
        return {key: lab.stored(key) for key in lab.bucket.keys("13/ex4/")}

    # In key order: four valid files, five invalid files, and one valid file.
    file_names = [f"{number}-inbox.json" for number in sorted(lab.amounts(10, 100, 999))]
    valid_contents = [lab.amounts(2), [], lab.amounts(1), lab.amounts(3), lab.amounts(2)]
    valid_files = dict(zip([*file_names[:4], file_names[-1]], valid_contents, strict=True))
    invalid_contents = [
        b"<html>\n",
        b"",
        b"[7, ",
        b"\x89PNG\r\n\xff",
        f"Error {file_names[0]}".encode(),
    ]
    invalid_files = dict(zip(file_names[4:-1], lab.shuffled(invalid_contents), strict=True))
    expected_keys = [f"13/ex4/archive/{name}" for name in valid_files]
    lab.plant("13/ex4/")
    lab.plant("13/ex4/inbox/", valid_files | invalid_files)
    lab.inputs.clear()
    lab.given("the good files", valid_files)
    lab.given("the files that are not JSON", invalid_files)

    objects = read_objects()
    archived_keys: list[str] = []
    idle_run_count = 0
    max_run_count = len(file_names) + 1  # enough if each DAG run handles only one file
    for _ in range(max_run_count):
        lab.asks("Each DAG run of `clinic_inbox` must succeed.")
        lab.run("clinic_inbox")
        previous_objects, objects = objects, read_objects()
        archived_keys = [key for key in objects if key.startswith("13/ex4/archive/")]
        lab.asks("One DAG run of `clinic_inbox` may archive three files at most.")
        new_count = len(set(archived_keys) - previous_objects.keys())
        lab.require(
            new_count <= MAX_ARCHIVED_PER_RUN,
            f"One DAG run archived {new_count} files. The limit is {MAX_ARCHIVED_PER_RUN} files.",
        )
        idle_run_count = idle_run_count + 1 if objects == previous_objects else 0
        is_finished = idle_run_count > 0 and archived_keys == expected_keys
        # An answer that stores its position on the asset can advance without changing an object.
        is_stuck = idle_run_count >= MAX_IDLE_RUNS and not any(
            lab.asset_state(asset) for asset in lab.dag("clinic_inbox").assets
        )
        if is_finished or is_stuck:
            break

    lab.asks("A file that is not JSON must not be stored in `13/ex4/archive/`.")
    for name in invalid_files:
        is_archived = any(key.endswith(f"/{name}") for key in archived_keys)
        lab.require(not is_archived, f"The file {name} is in the archive.")
    lab.asks(
        "After enough DAG runs, every good file must be moved to `13/ex4/archive/`, with the "
        "same file name."
    )
    lab.expect("the list of archived objects after the last DAG run", archived_keys, expected_keys)
    for name, content in valid_files.items():
        lab.expect(f"the archived {name}", lab.stored_json(f"13/ex4/archive/{name}"), content)
        lab.require(
            f"13/ex4/inbox/{name}" not in objects, f"The file {name} is still in the inbox."
        )
    lab.asks("A file that is not JSON must be kept unchanged somewhere under `13/ex4/`.")
    for name, content in invalid_files.items():
        lab.require(content in objects.values(), f"No object has the original content of {name}.")
