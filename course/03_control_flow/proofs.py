from daglab.authoring.proofs import Constant, Right, Wrong

IMPORT_LAKE = "import lake"
IMPORT_PYTHON_OPERATORS = f"{IMPORT_LAKE}\nfrom airflow.providers.standard.operators import python"
READ_STOCK = 'stock = lake.read_json("03/ex1/stock.json")'
JOIN_RULE = "none_failed_min_one_success"
SHORT_CIRCUIT = "@task.short_circuit(ignore_downstream_trigger_rules=False)"
RETURN_LATE_IDS = 'return [row["id"] for row in rows if row["days_late"] > 0]'
SENSOR_SETTINGS = 'poke_interval=1, timeout=3, mode="reschedule"'
RETRY_DELAY = "retry_delay=timedelta(seconds=1)"
FAIL_TASK = "raise AirflowFailException(str(error)) from error"
IMPORT_RETRY_POLICY = "import ExceptionRetryPolicy, RetryRule, dag, task"
RETRY_POLICY = f"retry_policy=ExceptionRetryPolicy(rules=[RetryRule(OSError, {RETRY_DELAY})])"

ANSWERS = [
    Wrong("3.1", "plain task", {"@task.branch": "@task"}, says="A branch task `decide`"),
    Wrong("3.1", "missing dependency", {"[reorder, hide_item]": "reorder"}, says="does not wait"),
    Wrong(
        "3.1",
        "reads at parse time",
        {READ_STOCK: "pass", "@dag": f"{READ_STOCK}\n\n@dag"},
        says="cannot parse",
    ),
    Wrong("3.1", "only hides at 0", {'"reorder", "hide': '"hide'}, says="For a `count` of 0"),
    Wrong(
        "3.1",
        "reorders at the minimum",
        {'"] < stock': '"] <= stock'},
        says="`hide_item` are skipped",
    ),
    Wrong("3.1", "reorders above the minimum", {'"] < stock': '"] != stock'}, says="minimum of 5"),
    Constant("3.1", "always both", {'stock["count"] == 0': "True"}, says="only `reorder` runs"),
    Right(
        "3.1",
        "classic operator",
        {
            IMPORT_LAKE: IMPORT_PYTHON_OPERATORS,
            "    @task.branch\n": "",
            "decide() >>": 'python.BranchPythonOperator(task_id="decide", '
            "python_callable=decide) >>",
        },
    ),
    Wrong("3.2", "all_success", {JOIN_RULE: "all_success"}, says="one branch was skipped"),
    Wrong("3.2", "all_done", {JOIN_RULE: "all_done"}, says="accepts a failed upstream task"),
    Wrong("3.2", "none_failed", {JOIN_RULE: "none_failed"}, says="does not require a successful"),
    Wrong("3.2", "van code only", {" or post_code": ""}, says="the code of that branch"),
    Wrong(
        "3.2",
        "changes a branch",
        {"POST-{lake.read_json(KEY)['id']}": "POST-{lake.read_json(KEY).get('id')}"},
        says="Only `confirm` changes",
    ),
    Constant("3.2", "constant code", {"van_code or post_code": '"POST-0"'}, says="seen: 'POST-0'"),
    Right("3.2", "one_success", {JOIN_RULE: "one_success"}),
    Wrong("3.3", "plain task", {SHORT_CIRCUIT: "@task"}, says="is a short-circuit task"),
    Wrong(
        "3.3", "missing dependency", {" >> close_day()": "; close_day()"}, says="is downstream of"
    ),
    Wrong("3.3", "trigger rule always", {"none_failed": "always"}, says="is downstream of `chase`"),
    Wrong("3.3", "includes early deliveries", {"> 0": "!= 0"}, says="is above 0"),
    Wrong(
        "3.3",
        "sorts",
        {"in rows if": "in sorted(rows, key=str) if"},
        says="in their original order",
    ),
    Wrong("3.3", "drops the id 0", {"> 0]": '> 0 and row["id"]]'}, says="is above 0"),
    Wrong(
        "3.3",
        "fails on an empty list",
        {RETURN_LATE_IDS: f'max(row["days_late"] for row in rows)\n        {RETURN_LATE_IDS}'},
        says="skipped when no delivery is late",
    ),
    Wrong("3.3", "never skips", {"> 0]": "> 0] or [None]"}, says="skipped when no delivery"),
    Wrong(
        "3.3",
        "ignores trigger rules",
        {SHORT_CIRCUIT: "@task.short_circuit"},
        says="itself skipped `close_day`",
    ),
    Wrong("3.3", "default rule", {"none_failed": "all_success"}, says="and `chase` was skipped"),
    Right("3.3", "all_done", {"none_failed": "all_done"}),
    Right(
        "3.3",
        "classic operator",
        {
            IMPORT_LAKE: IMPORT_PYTHON_OPERATORS,
            f"    {SHORT_CIRCUIT}\n": "",
            "chase(find_late())": 'chase(python.ShortCircuitOperator(task_id="find_late", '
            "python_callable=find_late, ignore_downstream_trigger_rules=False).output)",
        },
    ),
    Wrong("3.4", "plain task", {f"@task.sensor({SENSOR_SETTINGS})": "@task"}, says="A sensor"),
    Wrong("3.4", "other poke interval", {"interval=1": "interval=2"}, says="every second"),
    Wrong(
        "3.4",
        "exponential backoff",
        {"timeout=3": "timeout=3, exponential_backoff=True"},
        says="every second",
    ),
    Wrong("3.4", "poke mode", {', mode="reschedule"': ""}, says="releases its worker slot"),
    Wrong("3.4", "other timeout", {"timeout=3": "timeout=1"}, says="fails after 3 seconds"),
    Wrong(
        "3.4", "skips on timeout", {"timeout=3": "timeout=3, soft_fail=True"}, says="seen: skipped"
    ),
    Wrong(
        "3.4", "one note is enough", {">= lorries": ">= min(lorries, 1)"}, says="note is missing"
    ),
    Wrong(
        "3.4",
        "waits when no note is expected",
        {"len(keys) >= lorries": "0 < lorries <= len(keys)"},
        says="When all the notes exist",
    ),
    Wrong(
        "3.4",
        "passes one key",
        {"xcom_value=keys": "xcom_value=keys[:1]"},
        says="their object keys",
    ),
    Right("3.4", "keys in another order", {"xcom_value=keys": "xcom_value=keys[::-1]"}),
    Right(
        "3.4",
        "timedelta",
        {IMPORT_LAKE: "import datetime\nimport lake", "=1,": "=datetime.timedelta(seconds=1),"},
    ),
    Right(
        "3.4",
        "classic operator",
        {
            IMPORT_LAKE: "import lake\nfrom airflow.providers.standard.sensors import python",
            f"    @task.sensor({SENSOR_SETTINGS})\n": "",
            "(all_arrived())": '(python.PythonSensor(task_id="all_arrived", '
            f"python_callable=all_arrived, {SENSOR_SETTINGS}).output)",
        },
    ),
    Wrong("3.5", "two tries", {"retries=2": "retries=1"}, says="at most 3 tries"),
    Wrong("3.5", "four tries", {"retries=2": "retries=3"}, says="seen: success on try 4"),
    Wrong("3.5", "other delay", {"seconds=1": "seconds=0"}, says="after 1 second"),
    Wrong(
        "3.5",
        "exponential backoff",
        {RETRY_DELAY: f"{RETRY_DELAY}, retry_exponential_backoff=1.5"},
        says="after 1 second",
    ),
    Wrong("3.5", "retries a missing address", {FAIL_TASK: "raise"}, says="no second try"),
    Wrong(
        "3.5",
        "ignores a missing address",
        {FAIL_TASK: "print(error)"},
        says="fails on the first try",
    ),
    Wrong(
        "3.5",
        "ignores the last failure",
        {
            "def book():": "def book(ti):",
            FAIL_TASK: f"{FAIL_TASK}\n        except ConnectionError:\n"
            "            if ti.try_number < 3:\n                raise",
        },
        says="busy three times",
    ),
    Wrong("3.5", "no return value", {"return carrier": "carrier"}, says="the tracking code"),
    Right(
        "3.5",
        "retry policy",
        {"import dag, task": IMPORT_RETRY_POLICY, f", {RETRY_DELAY})": f", {RETRY_POLICY})"},
    ),
]
