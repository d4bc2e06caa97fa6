import ast
from itertools import accumulate

from course.shared.asset_assertions import walk_answer
from daglab.checking import Lab, Lesson, generators

CAMPAIGNS = ("spring", "autumn")
AD_NAME_PATTERNS = ("ad_{:x}.json", "ad_{:x}", "video/{:x}.json", "ad_{:x}.json")
COST_LIMIT = 50
# With these trigger rules, a task can start before all of its upstream task instances have ended.
EARLY_TRIGGER_RULES = ("always", "one_success", "one_done", "one_failed")
MAX_OPEN_REQUESTS = 3

lesson = Lesson(4, "Reuse and mapping")


@lesson.exercise(1, "One task, three uses")
def check_task_reuse(lab: Lab) -> None:
    """Requirements:

    - Each of the three tasks has the DAG, task id, pool and queue from the table.
    - Each gets the key from the table.
    - `spend` is used three times, and is not copied.
    """
    task_ids = set()
    for dag_id, task_id, pool, queue in (
        ("ad_spend", "video", "ad_service", "default"),
        ("ad_spend", "banner", "ad_service", "default"),
        ("ad_audit", "recount", "default_pool", "audit"),
    ):
        lab.asks(
            f"The DAG `{dag_id}` has a task `{task_id}`, with the pool `{pool}` and queue "
            f"`{queue}`."
        )
        task = lab.task(dag_id, task_id)
        lab.expect(f"the pool of `{task_id}`", task.pool, pool)
        lab.expect(f"the queue of `{task_id}`", task.queue, queue)
        task_ids.add(task_id)

    lab.asks(
        "The DAG file uses the task function `spend` three times, and has no copy of that function."
    )
    for dag in lab.answer_dags:
        lab.require("spend" not in dag.tasks, f"The DAG `{dag.id}` has an extra task `spend`.")
    extra_task_ids = {task_id for dag in lab.answer_dags for task_id in dag.tasks} - task_ids
    for action, called_names in (
        ("reads the costs", ("lake.read_json", "lake.read")),
        ("calls `sum`", ("sum",)),
    ):
        callers = [name for name in lab.callers(*called_names) if name not in extra_task_ids]
        lab.require(len(callers) <= 1, f"More than one function {action}.", seen=", ".join(callers))

    lab.asks(
        "`video` and `recount` return the sum of the costs at `VIDEO`, and `banner` returns "
        "the sum of the costs at `BANNER`."
    )
    lab.pool("ad_service", 1)
    banner_costs = generators.generate_amounts(lab.rng, include_negative=False, upper_bound=99)
    video_costs = lab.amounts(4, 200)  # their sum is always above that of `banner_costs`
    lab.plant("04/ex1/", {"video.json": video_costs, "banner.json": banner_costs})
    mistakes = [
        (sum(video_costs), "That is the sum of the costs at `VIDEO`."),
        (sum(banner_costs), "That is the sum of the costs at `BANNER`."),
    ]
    cascade = lab.run("ad_spend")
    lab.returned(cascade, "ad_spend", "video", sum(video_costs), mistakes=mistakes)
    lab.returned(cascade, "ad_spend", "banner", sum(banner_costs), mistakes=mistakes)
    lab.returned(lab.run("ad_audit"), "ad_audit", "recount", sum(video_costs), mistakes=mistakes)


def _count_task_calls(lab: Lab, function_name: str) -> int:
    """Return the number of calls of `function_name` in the source, with or without `override`."""
    call_count = 0
    for node in walk_answer(lab):
        match node:
            case (
                ast.Call(func=ast.Name(id=name))
                | ast.Call(
                    func=ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr="override"))
                )
            ):
                if name == function_name:
                    call_count += 1
    return call_count


@lesson.exercise(2, "From copies to a group")
def check_task_group(lab: Lab) -> None:
    """Requirements:

    - The DAG has exactly the five listed tasks.
    - One task group, which is used twice, replaces the copies.
    - The DAG gives the same results as before.
    """
    dag_id = "compare_campaigns"
    lab.asks(f"The DAG `{dag_id}` has exactly the five tasks that the exercise lists.")
    group_task_ids = [f"{name}.{step}" for name in CAMPAIGNS for step in ("load", "click_rate")]
    expected_ids = sorted([*group_task_ids, "better"])
    lab.expect("the list of task ids", sorted(lab.dag(dag_id).tasks), expected_ids)

    lab.asks(
        "One task group, used once for each campaign, replaces the duplicated `load` and "
        "`click_rate` tasks."
    )
    lab.require(
        lab.uses("task_group") or lab.uses("TaskGroup"),
        "The file uses neither `task_group` nor `TaskGroup`.",
    )
    call_count = _count_task_calls(lab, "click_rate")
    lab.require(
        call_count <= 1,
        f"The file has {call_count} calls of `click_rate`, so it still repeats the dependencies "
        "for each campaign.",
    )

    lab.asks(
        "As in the starter code, `better` receives the click rate of each campaign, and "
        "returns the name of the campaign with the higher rate."
    )
    for campaign in CAMPAIGNS:
        lab.in_order(dag_id, f"{campaign}.load", f"{campaign}.click_rate", "better")
    clicks = 1000 * lab.rng.randint(1, 40) + 330
    spring = {"views": 100_000, "clicks": clicks}
    # First autumn has more clicks, and a rate that is lower only in the fourth decimal place.
    # Then the rates are equal, for which the starter returns "autumn".
    for autumn, expected_campaign in (
        ({"views": 200_000, "clicks": 2 * clicks - 20}, "spring"),
        ({"views": 200_000, "clicks": 2 * clicks}, "autumn"),
    ):
        lab.plant("04/ex2/", {"spring.json": spring, "autumn.json": autumn})
        cascade = lab.run(dag_id)
        rates = {"spring": clicks / spring["views"], "autumn": autumn["clicks"] / autumn["views"]}
        mistakes = [
            (rate, f"That is the click rate of `{name}.json`.") for name, rate in rates.items()
        ]
        for campaign, rate in rates.items():
            lab.returned(cascade, dag_id, f"{campaign}.click_rate", rate, mistakes=mistakes)
        lab.returned(cascade, dag_id, "better", expected_campaign)


def _generate_click_costs(lab: Lab, costly_count: int) -> list[int]:
    """Return costs that include `COST_LIMIT`, and of which `costly_count` are above it."""
    return lab.shuffled([0, COST_LIMIT - 1, COST_LIMIT, *[COST_LIMIT + 1] * costly_count])


@lesson.exercise(3, "However many files there are")
def check_dynamic_mapping(lab: Lab) -> None:
    """Requirements:

    - One mapped task instance of `count_costly` runs for each object that exists at run time.
    - Its `limit` is 50.
    - `total` returns the sum of all counts.
    - When there are no objects, `total` runs and returns 0.
    """
    dag_id = "costly_clicks"
    mapping_requirement = (
        "One mapped task instance of `count_costly` runs for each object under `04/ex3/`."
    )
    sum_requirement = (
        "`total` returns the sum of the counts that `count_costly` returns for a `limit` of 50."
    )
    lab.asks(mapping_requirement)
    is_mapped = lab.task(dag_id, "count_costly").is_mapped
    lab.require(is_mapped, "The task `count_costly` is not mapped.")

    lab.asks(sum_requirement)
    lab.in_order(dag_id, "count_costly", "total")
    total_task = lab.task(dag_id, "total")
    rule = total_task.trigger_rule
    lab.require(
        rule not in EARLY_TRIGGER_RULES or "count_costly" not in total_task.upstream,
        f"The task `total` has the trigger rule `{rule}`, so it does not wait for every mapped "
        "task instance of `count_costly`.",
    )

    repeated_count, other_count = lab.amounts(2, 2, 7)
    costly_counts = (repeated_count, other_count, repeated_count)
    cost_lists = [_generate_click_costs(lab, costly_count) for costly_count in costly_counts]
    for object_costs in (
        [*cost_lists, []],
        [_generate_click_costs(lab, other_count)],
    ):
        lab.asks(mapping_requirement)
        objects = {
            name_pattern.format(lab.rng.getrandbits(32)): costs
            for name_pattern, costs in zip(AD_NAME_PATTERNS, object_costs, strict=False)
        }
        lab.plant("04/ex3/", objects)
        cascade = lab.run(dag_id, may_fail=True)
        task_instances = [task for task in cascade.runs[0].tasks if task.id == "count_costly"]
        success_count = sum(task.state == "success" for task in task_instances)
        if success_count != len(objects):
            lab.follow(cascade)  # reports a failed task instance, if there is one
        description = "the number of mapped task instances of `count_costly` that succeeded"
        lab.expect(description, success_count, len(objects))

        lab.asks(sum_requirement)
        lab.follow(cascade)
        expected = sum(cents > COST_LIMIT for costs in object_costs for cents in costs)
        lab.returned(cascade, dag_id, "total", expected)

    lab.asks("When there are no objects under `04/ex3/`, `total` still runs, and returns 0.")
    lab.plant("04/ex3/")
    cascade = lab.run(dag_id)
    inherited_skip_cause = (
        rule in ("all_success", "none_failed_min_one_success")
        and total_task.upstream == ["count_costly"]
        and cascade.runs[0].states.get("count_costly") == "skipped",
        f"`total` has the trigger rule `{rule}`, and `count_costly` was skipped.",
    )
    condition = "when there are no objects"
    lab.states(cascade, dag_id, {"total": "success"}, condition, causes=[inherited_skip_cause])
    lab.returned(cascade, dag_id, "total", 0)


def _count_open_requests(printed_lines: list[str]) -> list[int]:
    """Return the number of open requests after each start and end that `fetch` printed."""
    changes = [
        1 if line.startswith("asked for") else -1
        for line in printed_lines
        if line.startswith(("asked for 04/", "received 04/"))
    ]
    return list(accumulate(changes))


@lesson.exercise(4, "Three at a time", fixtures=["l04_service.py", "check_4_4.py"])
def check_request_limit(lab: Lab) -> None:
    """Requirements:

    - The task gets every bid with `fetch`.
    - It returns the bids as one list, in the order of the keys.
    - Three requests are open at a time.
    - More than three requests are never open.
    """
    dag_id = "collect_bids"
    # With 13 bids, the last batch of three is not full, and a third of the bids is more than three.
    bids = generators.generate_amounts(lab.rng, include_negative=False)
    bids += lab.amounts(13 - len(bids))
    objects = {f"ad_{index:02}.json": bid for index, bid in enumerate(bids)}
    lab.asks("`fetch_bids` returns every bid, as one list in the order of the object keys.")
    lab.plant("04/ex4/", objects)
    cascade = lab.run(dag_id)
    lab.returned(cascade, dag_id, "fetch_bids", bids)

    lab.asks("`fetch_bids` gets every bid with `fetch`.")
    printed_lines = lab.ran(cascade, dag_id, "fetch_bids").log.printed
    for name in objects:
        key = f"04/ex4/{name}"
        message = f"The task log shows no call of `fetch` for `{key}`."
        lab.require(f"asked for {key}" in printed_lines, message)

    lab.asks("`fetch_bids` runs 3 `fetch` requests concurrently, and never more than 3.")
    open_counts = _count_open_requests(printed_lines)
    mistakes = [
        (1, "Each request ended before the next one began."),
        (len(bids), "All requests ran concurrently."),
    ]
    description = "the largest number of concurrent requests"
    lab.expect(description, max(open_counts), MAX_OPEN_REQUESTS, mistakes=mistakes)
    lab.require(
        open_counts.count(MAX_OPEN_REQUESTS) > 1,
        f"`fetch_bids` reached 3 concurrent requests only once during the {len(bids)} requests.",
    )

    lab.asks(
        "`fetch_bids` returns the bids in the order of the object keys, even if the responses "
        "arrive in another order."
    )
    with lab.probe():
        cascade = lab.run("check_4_4_latency", may_fail=True)
    reordered_bids = lab.ran(cascade, "check_4_4_latency", "fetch_with_late_response").value
    if reordered_bids is not None:  # None if the function cannot run outside its own task
        lab.expect("the list of bids when the first response is late", reordered_bids, bids)


@lesson.exercise(5, "Use the shop's decorator")
def check_custom_decorator(lab: Lab) -> None:
    """Requirements:

    - `load` has the shop's decorator, and nothing else changes: complete ads are published.
    - `load` fails when an ad has no `title`.
    - `load` fails when an ad has no `budget`.
    - `load` is skipped when the draft has no ads, so the live ads are kept.
    """
    dag_id, live_key = "publish_ads", "04/ex5/live.json"
    lab.asks("The task `load` uses the shop's custom decorator.")
    lab.kind(dag_id, "load", "@task.checked")

    lab.asks(
        "Only the decorator of `load` changes, so a draft in which every ad has a `title` and "
        "a `budget` is still published."
    )
    for budgets in (lab.amounts(1), [*lab.amounts(2), 0]):
        ads = [{"title": f"Ad {budget}", "budget": budget} for budget in budgets]
        lab.plant("04/ex5/", {"draft.json": ads})
        lab.states(lab.run(dag_id), dag_id, {"load": "success"}, "for a draft of complete ads")
        lab.expect(f"the list in `{live_key}`", lab.stored_json(live_key), ads)

    for condition, draft, expected_state in (
        ("when an ad has no `title`", [{"budget": 5}, *ads], "failed"),
        ("when an ad has no `budget`", [*ads, {"title": "New", "budget": None}], "failed"),
        ("when the draft has no ads", [], "skipped"),
    ):
        outcome = "fails" if expected_state == "failed" else "is skipped"
        lab.asks(f"`load` {outcome} {condition}, and `{live_key}` stays unchanged.")
        lab.write("04/ex5/draft.json", draft)
        with lab.probe():
            cascade = lab.run(dag_id, may_fail=True)
        lab.states(cascade, dag_id, {"load": expected_state}, condition)
        lab.expect(f"the list in `{live_key}` {condition}", lab.stored_json(live_key), ads)
