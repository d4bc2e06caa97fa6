import ast
import re

from course.shared.parse_time import assert_parses_without_input
from daglab.checking import Json, Lab, Lesson, Run
from daglab.formatting import format_utc_minute

ALLOWED_AIRFLOW_PACKAGES = ("airflow.sdk.", "airflow.providers.")

lesson = Lesson(1, "TaskFlow basics")


def _rerun_without_task(lab: Lab, run: Run, excluded_id: str) -> Run:
    """Clear the direct downstream tasks of `excluded_id` in `run`, and return the finished run.

    Their own downstream tasks run again too. `excluded_id` keeps its state and its XComs.
    """
    with lab.probe():
        for task_id in lab.task(run.dag_id, excluded_id).downstream:
            run = lab.clear(run, task_id, may_fail=True).runs[0]
    return run


def _assert_report_unchanged(
    lab: Lab, run: Run, reader_id: str, key: str, expected: object
) -> None:
    """Assert that `report` returns `expected` if `key` is deleted after `reader_id` has run."""
    lab.plant(key.rpartition("/")[0] + "/")
    lab.given(key, f"deleted after `{reader_id}` had finished")
    run = _rerun_without_task(lab, run, reader_id)
    condition = "when it ran again without the input object"
    for task in run.tasks:
        if task.state == "failed":
            lab.fail(f"The task `{task.label}` failed {condition}.", failure=task.log.failure)
    actual = lab.ran(lab.cascades[-1], run.dag_id, "report").value
    lab.expect(f"the value that `report` returned {condition}", actual, expected)


@lesson.exercise(1, "From a script to a DAG")
def check_script_to_dag(lab: Lab) -> None:
    """Requirements:

    - The DAG `views_per_visitor` has one task for each of the four functions, with the same name.
    - The events are loaded only once.
    - The two counts do not wait for each other.
    - `report` returns the average number of pages that a visitor views.
    """
    dag_id, count_task_ids = "views_per_visitor", ("count_views", "count_visitors")
    load_requirement = f"The DAG `{dag_id}` loads the events only once, in the task `load`."
    lab.asks("The DAG `views_per_visitor` has one task for each function, under the same name.")
    dag = lab.dag(dag_id)
    for task_id in ("load", *count_task_ids, "report"):
        lab.task(dag_id, task_id)
    for task_id in (*count_task_ids, "report"):
        message = f"The DAG `{dag_id}` has a second `{task_id}` task."
        lab.require(f"{task_id}__1" not in dag.tasks, message, seen=", ".join(dag.tasks))

    lab.asks(load_requirement)
    message = f"The DAG `{dag_id}` has a second `load` task."
    lab.require("load__1" not in dag.tasks, message, seen=", ".join(dag.tasks))
    for count_task_id in count_task_ids:
        lab.in_order(dag_id, "load", count_task_id)
    assert_parses_without_input(lab, dag_id, "01/ex1/")

    lab.asks("The tasks `count_views` and `count_visitors` do not wait for each other.")
    for count_task_id, other_task_id in (count_task_ids, count_task_ids[::-1]):
        lab.require(
            other_task_id not in dag.get_upstream_task_ids(count_task_id),
            f"The task `{count_task_id}` is downstream of `{other_task_id}`.",
        )

    lab.asks("`report` returns how many pages a visitor views on average.")
    for count_task_id in count_task_ids:
        lab.in_order(dag_id, count_task_id, "report")
    # The average is never a terminating decimal, so a rounded result differs from it.
    user_ids = lab.amounts(lab.rng.choice((3, 7)), 1, 99)
    viewer_ids = lab.shuffled(user_ids * lab.rng.randint(1, 2) + user_ids[: lab.rng.randint(1, 2)])
    lab.plant("01/ex1/", {"events.json": [{"user": f"u{user_id}"} for user_id in viewer_ids]})
    average = len(viewer_ids) / len(user_ids)
    inverse_mistake = (
        1 / average,
        "That is the number of visitors divided by the number of views.",
    )
    cascade = lab.run(dag_id)
    lab.returned(cascade, dag_id, "report", average, mistakes=[inverse_mistake])

    lab.asks(load_requirement)
    _assert_report_unchanged(lab, cascade.runs[0], "load", "01/ex1/events.json", average)


def _generate_views(lab: Lab, broken_count: int) -> list[Json]:
    """Return views with other error statuses, and `broken_count` views with the status 404.

    Only three pages occur. With two or more broken views, the first and the last view are broken.
    """
    boundary_statuses = [404] if broken_count >= 2 else []
    middle_statuses = [404] * (broken_count - 2 * len(boundary_statuses)) + [301, 403, 410, 500]
    statuses = [*boundary_statuses, 200, *lab.shuffled(middle_statuses), *boundary_statuses]
    return [{"page": f"/p{index % 3}", "status": status} for index, status in enumerate(statuses)]


@lesson.exercise(2, "The report that is always happy")
def check_broken_link_report(lab: Lab) -> None:
    """Requirements:

    - `report` returns `N broken` when N views have the status 404.
    - `report` returns `all fine` when no view has that status.
    - The DAG keeps both tasks.
    - Only `find` reads the bucket.
    """
    dag_id, broken_count = "check_links", lab.rng.randint(4, 9)
    read_requirement = "Only the task `find` reads the bucket."
    lab.asks(f"The DAG `{dag_id}` keeps both tasks, and `report` is downstream of `find`.")
    lab.in_order(dag_id, "find", "report")

    lab.asks(read_requirement)
    assert_parses_without_input(lab, dag_id, "01/ex2/")

    runs = []
    for count in (broken_count, 1, 0):
        if count:
            lab.asks("`report` returns how many views have the status 404, such as `3 broken`.")
        else:
            lab.asks("`report` returns `all fine` when no view has the status 404.")
        lab.plant("01/ex2/", {"views.json": _generate_views(lab, count)})
        cascade = lab.run(dag_id)
        lab.returned(cascade, dag_id, "report", f"{count} broken" if count else "all fine")
        runs.append(cascade.runs[0])

    lab.asks(read_requirement)
    lab.require(
        "report" not in lab.callers("lake.read_json", "lake.read"),
        "The function `report` reads an object from the bucket.",
    )
    _assert_report_unchanged(lab, runs[0], "find", "01/ex2/views.json", f"{broken_count} broken")


@lesson.exercise(3, "An operator, a command and a function")
def check_reading_time(lab: Lab) -> None:
    """Requirements:

    - `count_words` and `seconds` are downstream of `fetch`.
    - `count_words` is a `@task.bash`.
    - `count_words` counts the words of any page text.
    - `seconds` returns a number: 2 for each word.
    """
    dag_id = "page_reading_time"
    lab.asks("The task `count_words` is a `@task.bash` task.")
    lab.kind(dag_id, "count_words", "@task.bash")
    lab.asks("`count_words` is downstream of `fetch`, and upstream of `seconds`.")
    lab.in_order(dag_id, "fetch", "count_words", "seconds")

    plain_words = lab.rng.choices(["green", "tea", "cups", "and", "jugs"], k=lab.rng.randint(9, 25))
    plain_text = " ".join(plain_words)
    pages = [
        f"What's new for $5 {plain_text}",
        f'Trays   of 12" (new); cups&jugs\n\nat `half-price` <b>today</b> #1 {plain_text}\n',
    ]
    for page in pages:
        lab.asks("`count_words` counts the words in the text that `fetch` returns.")
        word_count = len(page.split())
        lab.plant("01/ex3/", {"page.txt": page})
        cascade = lab.run(dag_id, may_fail=True)
        count_task = lab.ran(cascade, dag_id, "count_words")
        if count_task.state != "success":
            lab.follow(cascade)
        output = str(count_task.value).strip()
        command = str(count_task.rendered_fields.get("bash_command"))
        variable_expansion_cause = (
            output == str(word_count - 1) and "$5" in page and f'echo "{page}"' in command,
            "The command has `$5` in double quotes, where the shell expands it as a variable.",
        )
        if str(word_count) not in re.findall(r"\d+", output):  # `wc -w FILE` also prints the name
            description = "the last line that `count_words` printed"
            lab.expect(description, output, str(word_count), causes=[variable_expansion_cause])

        lab.asks("`seconds` returns the reading time as a number: 2 seconds for each word.")
        lab.follow(cascade)
        repeated_string_mistake = (
            str(word_count) * 2,
            "That is a string with the count twice, not a number.",
        )
        lab.returned(cascade, dag_id, "seconds", 2 * word_count, mistakes=[repeated_string_mistake])


@lesson.exercise(4, "The missed Mondays")
def check_missed_mondays(lab: Lab) -> None:
    """Requirements:

    - The DAG keeps its `start_date` and `end_date`.
    - The scheduler creates a DAG run for each of the three Mondays, at 06:30 UTC.
    - It creates no other DAG run.
    - Those DAG runs make the report.
    """
    lab.asks("The DAG `weekly_visitors` keeps its `start_date` and `end_date`.")
    dag = lab.dag("weekly_visitors")
    lab.expect(
        "the `start_date`, in UTC,", format_utc_minute(dag.start_date), "Sat 2025-03-01 00:00"
    )
    lab.expect("the `end_date`, in UTC,", format_utc_minute(dag.end_date), "Thu 2025-03-20 00:00")

    lab.asks(
        "The scheduler creates one DAG run of `weekly_visitors` for each missed Monday at "
        "06:30 UTC, and creates no other DAG run."
    )
    lab.require(
        dag.has_time_schedule or lab.list_runs(dag.id),
        "The DAG `weekly_visitors` has no time schedule.",
        seen=dag.schedule,
    )
    runs = lab.scheduled_runs(dag.id, 4)
    no_catchup = (
        not runs and not dag.catchup,
        "`catchup` is off, so the scheduler creates no DAG runs for these past dates.",
    )
    lab.expect(
        f"the list of the first DAG runs that Airflow created for `{dag.schedule}`",
        [format_utc_minute(run.logical_date) for run in runs],
        [f"Mon 2025-03-{day:02} 06:30" for day in (3, 10, 17)],
        causes=[no_catchup],
    )

    lab.asks("Each of the three DAG runs of `weekly_visitors` runs the report task and succeeds.")
    lab.require(dag.tasks, "The DAG `weekly_visitors` has no tasks.")
    for run in runs:
        description = f"the state of the DAG run for {format_utc_minute(run.logical_date)}"
        lab.expect(description, run.state, "success")


def _list_airflow_imports(lab: Lab) -> list[str]:
    """Return the qualified Airflow names that the answer uses, or imports without using them."""
    names = lab.list_imported_names()
    for answer_file in lab.answer:
        for node in ast.walk(ast.parse(answer_file.text)):
            if isinstance(node, ast.ImportFrom):
                names.update(f"{node.module}.{alias.name}" for alias in node.names)
            elif isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
    return sorted(name for name in names if name.startswith("airflow."))


@lesson.exercise(5, "Port an Airflow 2 DAG")
def check_airflow_2_migration(lab: Lab) -> None:
    """Requirements:

    - Airflow's names are imported only from `airflow.sdk` and `airflow.providers`.
    - The DAG id, the three task ids and their order are unchanged.
    - `extract` and `rate` are `@task` functions.
    - The result of `rate` is unchanged.
    """
    dag_id = "bounce_rate"
    lab.asks("The DAG file imports Airflow names only from `airflow.sdk` and `airflow.providers`.")
    for name in _list_airflow_imports(lab):
        lab.require(f"{name}.".startswith(ALLOWED_AIRFLOW_PACKAGES), f"The file imports `{name}`.")

    lab.asks(f"The DAG keeps the id `{dag_id}` and the dependencies `start >> extract >> rate`.")
    lab.in_order(dag_id, "start", "extract", "rate")

    lab.asks("`extract` and `rate` are `@task` functions.")
    for task_id in ("extract", "rate"):
        lab.kind(dag_id, task_id, "@task")

    lab.asks("`rate` still returns the fraction of the visits that have exactly one page.")
    # The rate is never a terminating decimal, so a rounded result differs from it.
    visit_count, bounce_count = lab.rng.choice((11, 13, 17)), lab.rng.randint(2, 8)
    other_page_counts = lab.rng.choices(range(3, 9), k=visit_count - bounce_count - 2)
    page_counts = lab.shuffled([1] * bounce_count + [0, 2] + other_page_counts)
    lab.plant("01/ex5/", {"visits.json": [{"pages": count} for count in page_counts]})
    lab.returned(lab.run(dag_id), dag_id, "rate", bounce_count / visit_count)
