from daglab.authoring.proofs import Constant, Right, Wrong

COUNT_VISITORS = "def count_visitors(events):"
CALL_REPORT = "report(count_views(events), count_visitors(events))"
REPORT = "def report(broken):"
READ_BROKEN_VIEWS = '[v for v in lake.read_json("01/ex2/views.json") if v["status"] == 404]'
READ_WITH_ALIAS = READ_BROKEN_VIEWS.replace("lake.read_json", "read")
COMMAND = 'f"echo {shlex.quote(text)} | wc -w"'
SCHEDULE = "30 6 * * 1"
RATE = 'sum(visit["pages"] == 1 for visit in visits) / len(visits)'

ANSWERS = [
    Wrong(
        "1.1",
        "renamed task",
        {"@task\ndef report": '@task(task_id="average")\ndef report'},
        says="under the same name",
    ),
    Wrong(
        "1.1",
        "second count task",
        {CALL_REPORT: f"{CALL_REPORT}\n    count_views(events)"},
        says="a second `count_views`",
    ),
    Wrong("1.1", "loads twice", {"visitors(events))": "visitors(load()))"}, says="a second `load`"),
    Wrong(
        "1.1",
        "count task loads again",
        {COUNT_VISITORS: f"{COUNT_VISITORS}\n    events = load.function()"},
        says="loads the events only once",
    ),
    Wrong(
        "1.1",
        "sequential counts",
        {CALL_REPORT: "a, b = count_views(events), count_visitors(events)\n    report(a, a >> b)"},
        says="do not wait for each other",
    ),
    Wrong(
        "1.1",
        "swapped arguments",
        {"(views, visitors):": "(visitors, views):"},
        says="visitors divided by",
    ),
    Wrong("1.1", "rounds", {"views / visitors": "round(views / visitors, 2)"}, says="on average"),
    Constant("1.1", "constant ratio", {"views / visitors": "2.5"}, says="seen: 2.5"),
    Wrong(
        "1.2",
        "tests the XComArg at parse time",
        {"report(find())": 'found = find()\n    found >> report(["/"] if found else [])'},
        says="seen: '1 broken'",
    ),
    Wrong("1.2", "renamed task", {"find(": "search("}, says="keeps both tasks"),
    Wrong(
        "1.2",
        "report reads the bucket",
        {REPORT: f"{REPORT}\n        broken = {READ_BROKEN_VIEWS}"},
        says="Only the task `find` reads the bucket",
    ),
    Wrong(
        "1.2",
        "report reads through an alias if objects exist",
        {
            REPORT: f"{REPORT}\n        read = lake.read_json\n"
            f"        broken = {READ_WITH_ALIAS} if lake.keys('01/ex2/') else []"
        },
        says="when it ran again without the input object",
    ),
    Wrong(
        "1.2",
        "no message for zero broken views",
        {' if broken else "all fine"': ""},
        says="returns `all fine` when no view",
    ),
    Wrong("1.2", "ignores one broken view", {"if broken": "if broken[1:]"}, says="status 404"),
    Wrong("1.2", "counts distinct pages", {"len(broken)": "len(set(broken))"}, says="status 404"),
    Wrong("1.2", "counts every error", {"== 404": "!= 200"}, says="status 404"),
    Wrong("1.2", "counts client errors", {"== 404": "// 100 == 4"}, says="status 404"),
    Right(
        "1.2",
        "xcom_push and xcom_pull",
        {
            "def find():": "def find(ti):",
            'return [view["page"] for': 'ti.xcom_push("pages", [view["page"] for',
            "== 404]": "== 404])",
            REPORT: 'def report(ti):\n        broken = ti.xcom_pull("find", key="pages")',
            "report(find())": "find() >> report()",
        },
    ),
    Wrong(
        "1.3",
        "Python task",
        {"@task.bash": "@task", COMMAND: "len(text.split())"},
        says="is a `@task.bash`",
    ),
    Wrong(
        "1.3",
        "independent of fetch",
        {"count_words(fetch.output)": "count_words('')", "quote(text)": "quote(read_page())"},
        says="downstream of `fetch`",
    ),
    Wrong("1.3", "double quotes", {COMMAND: "f'echo \"{text}\" | wc -w'"}, says="as a variable"),
    Wrong(
        "1.3",
        "escapes only the dollar sign",
        {COMMAND: "'echo \"' + text.replace('$', r'\\$') + '\" | wc -w'"},
        says="counts the words in the text",
    ),
    Wrong(
        "1.3",
        "splits on single spaces",
        {COMMAND: "f\"echo {len(text.split(' '))}\""},
        says="counts the words in the text",
    ),
    Wrong("1.3", "multiplies a string", {"int(words)": "words"}, says="the count twice"),
    Constant("1.3", "constant count", {COMMAND: '"echo 12"'}, says="seen: '12'"),
    Right(
        "1.3",
        "text in an environment variable",
        {
            "@task.bash": '@task.bash(env={"PAGE": fetch.output}, append_env=True)',
            COMMAND: "'wc -w <<< \"$PAGE\"'",
        },
    ),
    Right(
        "1.3",
        "wc prints a file name",
        {"| wc -w": "> page.txt; wc -w page.txt", "int(words)": "int(words.split()[0])"},
    ),
    Wrong("1.4", "no catchup", {"catchup=True,": ""}, says="`catchup` is off"),
    Wrong("1.4", "every minute", {SCHEDULE: "* 6 * * 1"}, says="created for `* 6 * * 1`"),
    Wrong("1.4", "Sundays", {SCHEDULE: "30 6 * * 0"}, says="each missed Monday"),
    Wrong(
        "1.4",
        "no end date",
        {"end_date=datetime(2025, 3, 20),": ""},
        says="its `start_date` and `end_date`",
    ),
    Wrong("1.4", "task is not called", {"    report()\n": ""}, says="runs the report task"),
    Right("1.4", "weekday by name", {SCHEDULE: "30 6 * * MON"}),
    Wrong(
        "1.5",
        "deprecated import",
        {"airflow.sdk": "airflow.decorators"},
        says="imports `airflow.decorators.",
    ),
    Wrong(
        "1.5",
        "unused deprecated import",
        {"import lake": "import lake\nfrom airflow import DAG"},
        says="imports `airflow.DAG`",
    ),
    Wrong("1.5", "start has no dependency", {" >> visits": ""}, says="`start >> extract >> rate`"),
    Wrong(
        "1.5",
        "classic operator",
        {
            "import lake": "import lake\n"
            "from airflow.providers.standard.operators.python import PythonOperator",
            "extract()\n": 'PythonOperator(task_id="extract", python_callable=extract.function)'
            ".output\n",
        },
        says="are `@task` functions",
    ),
    Wrong("1.5", "counts visits with no page", {"== 1": "<= 1"}, says="exactly one page"),
    Wrong("1.5", "rounds", {RATE: f"round({RATE}, 4)"}, says="still returns the fraction"),
]
