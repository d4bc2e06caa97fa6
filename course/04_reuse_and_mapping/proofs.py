from daglab.authoring.proofs import Constant, Right, Wrong

RECOUNT = 'spend.override(task_id="recount", queue="audit")(VIDEO)'
COPIED_RECOUNT = """@task(queue="audit")
    def recount():
        return sum(lake.read_json(VIDEO))

    recount()"""
WRAPPED_RECOUNT = COPIED_RECOUNT.replace("sum(lake.read_json(VIDEO))", "spend.function(VIDEO)")
CALL_AUTUMN = 'campaign.override(group_id="autumn")("04/ex2/autumn.json")'
AUTUMN_GROUP = """@task_group(group_id="autumn")
def autumn_campaign():
    return click_rate(load("04/ex2/autumn.json"))"""
EXPAND = "count_costly.partial(limit=50).expand(key=list_ads())"
LIST_KEYS = 'lake.keys("04/ex3/")'
BATCH_LOOP = """for start in range(0, len(keys), 3):
            bids += await asyncio.gather(*[fetch(key) for key in keys[start : start + 3]])"""
SEMAPHORE = """semaphore = asyncio.Semaphore(3)

        async def fetch_with_limit(key):
            async with semaphore:
                return await fetch(key)

        bids = await asyncio.gather(*map(fetch_with_limit, keys))"""

SKIP_SHORT_DRAFT = '@task.skip_if(lambda _: len(lake.read_json("04/ex5/draft.json")) <= 1)'

ANSWERS = [
    Wrong(
        "4.1",
        "pool in the decorator",
        {"@task\ndef spend": '@task(pool="ad_service")\ndef spend'},
        says="The pool of `recount`",
    ),
    Wrong("4.1", "default queue", {', queue="audit"': ""}, says="The queue of `recount`"),
    Wrong("4.1", "other task id", {'"banner", pool': '"banners", pool'}, says="a task `banner`"),
    Wrong("4.1", "other key", {'"audit")(VIDEO)': '"audit")(BANNER)'}, says="costs at `BANNER`."),
    Wrong("4.1", "copied function", {RECOUNT: COPIED_RECOUNT}, says="seen: spend, recount"),
    Wrong("4.1", "fourth use", {RECOUNT: f"{RECOUNT}; spend(VIDEO)"}, says="three times"),
    Constant("4.1", "constant sum", {"return sum(": "return 45 or sum("}, says="`video` returned"),
    Right("4.1", "task that calls the function", {RECOUNT: WRAPPED_RECOUNT}),
    Wrong("4.2", "other group id", {'id="autumn"': 'id="fall"'}, says="exactly the five tasks"),
    Wrong(
        "4.2",
        "one group for each campaign",
        {CALL_AUTUMN: "autumn_campaign()", "@dag": f"{AUTUMN_GROUP}\n\n@dag"},
        says="2 calls of `click_rate`",
    ),
    Wrong(
        "4.2",
        "group returns nothing",
        {"return click_rate(": "click_rate("},
        says="`better` does not wait for",
    ),
    Wrong(
        "4.2",
        "swapped arguments",
        {"    better(spring, autumn)": "    better(autumn, spring)"},
        says="campaign with the higher rate",
    ),
    Wrong(
        "4.2",
        "changes the tie",
        {"spring > autumn": "spring >= autumn"},
        says="As in the starter code",
    ),
    Wrong(
        "4.2",
        "compares rounded rates",
        {"spring > autumn": "round(spring, 2) > round(autumn, 2)"},
        says="campaign with the higher rate",
    ),
    Right(
        "4.2",
        "TaskGroup context manager",
        {
            "task, task_group": "task, TaskGroup",
            "@task_group\n": "",
            "campaign(key):": "campaign(name, key):\n  with TaskGroup(name):",
            '.override(group_id="spring")(': '("spring", ',
            '.override(group_id="autumn")(': '("autumn", ',
        },
    ),
    Wrong(
        "4.3",
        "not mapped",
        {EXPAND: "[count_costly(list_ads(), 50)]"},
        says="`count_costly` is not mapped",
    ),
    Wrong("4.3", "first objects only", {LIST_KEYS: f"{LIST_KEYS}[:3]"}, says="for each object"),
    Wrong(
        "4.3",
        "filters by suffix",
        {LIST_KEYS: f'[key for key in {LIST_KEYS} if key.endswith(".json")]'},
        says="for each object",
    ),
    Wrong("4.3", "other limit", {"limit=50": "limit=49"}, says="a `limit` of 50"),
    Wrong("4.3", "distinct counts", {"sum(counts)": "sum(set(counts))"}, says="sum of the counts"),
    Wrong(
        "4.3",
        "does not wait",
        {"none_failed": "always"},
        says="wait for every mapped task instance",
    ),
    Wrong(
        "4.3",
        "default trigger rule",
        {'(trigger_rule="none_failed")': ""},
        says="`count_costly` was skipped",
    ),
    Wrong("4.3", "None for no objects", {"sum(counts)": "sum(counts) or None"}, says="returns 0"),
    Constant("4.3", "constant total", {"return sum(counts)": "return 0"}, says="seen: 0"),
    Right(
        "4.3",
        "expand_kwargs",
        {
            EXPAND: "count_costly.expand_kwargs(list_ads())",
            LIST_KEYS: f'[{{"key": key, "limit": 50}} for key in {LIST_KEYS}]',
        },
    ),
    Wrong(
        "4.4",
        "nested lists",
        {"bids += await": "bids[len(bids):] = [await", "3]])": "3]])]"},
        says="as one list",
    ),
    Wrong("4.4", "drops the last batch", {"len(keys), 3": "len(keys) - 2, 3"}, says="every bid"),
    Wrong(
        "4.4",
        "drops a bid of 0",
        {"return bids": "return list(filter(None, bids))"},
        says="every bid",
    ),
    Wrong(
        "4.4",
        "reads the bucket directly",
        {BATCH_LOOP: "bids = [lake.read_json(key) for key in keys]"},
        says="with `fetch`",
    ),
    Wrong(
        "4.4",
        "sequential requests",
        {BATCH_LOOP: "bids = [await fetch(key) for key in keys]"},
        says="before the next one began",
    ),
    Wrong(
        "4.4",
        "three batches",
        {"len(keys), 3": "len(keys), len(keys) // 3", "start + 3": "start + len(keys) // 3"},
        says="never more",
    ),
    Wrong(
        "4.4",
        "only the first batch is concurrent",
        {
            BATCH_LOOP: "bids = await asyncio.gather(*map(fetch, keys[:3]))\n"
            "        bids += [await fetch(key) for key in keys[3:]]"
        },
        says="concurrent requests only once",
    ),
    Wrong(
        "4.4",
        "completion order",
        {
            BATCH_LOOP: SEMAPHORE,
            "return await fetch(key)": "bids.append(await fetch(key))",
            "bids = await": "await",
        },
        says="arrive in another order",
    ),
    Right("4.4", "semaphore", {BATCH_LOOP: SEMAPHORE}),
    Wrong("4.5", "no title field", {'"title", ': ""}, says="fails when an ad has no `title`"),
    Wrong("4.5", "no budget field", {', "budget"': ""}, says="fails when an ad has no `budget`"),
    Wrong("4.5", "extra field", {'"budget"': '"budget", "id"'}, says="is still published"),
    Wrong(
        "4.5",
        "skips a draft with one ad",
        {"@task.checked": f"{SKIP_SHORT_DRAFT}\n    @task.checked"},
        says="is still published",
    ),
    Wrong("4.5", "does not skip", {", skip_if_empty=True": ""}, says="skipped when the draft"),
    Wrong(
        "4.5",
        "publishes after a skip",
        {"@task\n    def publish(": '@task(trigger_rule="none_failed")\n    def publish('},
        says="live.json` when the draft has no ads",
    ),
    Right(
        "4.5",
        "import with a type stub",
        {"import dag, task": "import dag\nfrom shop_provider.sdk import task"},
    ),
]
