"""Incorrect and alternative correct answers to the exercises of lesson 17."""

from daglab.authoring.proofs import Constant, Right, Wrong

DEFAULT_ACTION = "default=RetryAction.FAIL,"
TIMEOUT_RULE = "RetryRule(AirflowTaskTimeout)"
PAY_BILL = 'bank.send(f"pay {bill}")'
SAVE_COUNT = 'paid += 1\n            task_state_store.set("paid", paid)'
IF_PAY = 'if answer["chosen_options"] == ["Pay"]:'
SUM_PAGES = 'sum(sum(page["amounts"]) for page in ti.xcom_pull(task_ids="pages.read"))'

ANSWERS = [
    Wrong("17.1", "more retries", {'"retries": 1': '"retries": 2'}, says="still has `retries=1`"),
    Wrong("17.1", "longer timeout", {"seconds=2": "minutes=2"}, says="stopped after 2 seconds"),
    Wrong(
        "17.1",
        "no rule for ConnectionError",
        {"RetryRule(ConnectionError), ": ""},
        says="retried after a `ConnectionError`",
    ),
    Wrong(
        "17.1",
        "no subclasses of ConnectionError",
        {"RetryRule(ConnectionError)": "RetryRule(ConnectionError, match_subclasses=False)"},
        says="is a subclass of",
    ),
    Wrong(
        "17.1",
        "built-in TimeoutError",
        {TIMEOUT_RULE: "RetryRule(TimeoutError)"},
        says="after a try exceeds",
    ),
    Wrong(
        "17.1",
        "fails only the errors of the bank",
        {
            "rules=[": "rules=[RetryRule([PermissionError, RuntimeError], RetryAction.FAIL), ",
            DEFAULT_ACTION: "",
        },
        says="unknown exception type",
    ),
    Wrong(
        "17.1",
        "fails only built-in errors",
        {
            TIMEOUT_RULE: "RetryRule([OSError, RuntimeError, ValueError], RetryAction.FAIL)",
            DEFAULT_ACTION: "",
        },
        says="unknown exception type",
    ),
    Right(
        "17.1",
        "last rule for all other errors",
        {TIMEOUT_RULE: "RetryRule(Exception, RetryAction.FAIL)", DEFAULT_ACTION: ""},
    ),
    Right(
        "17.1",
        "AirflowFailException instead of a policy",
        {
            ", retry_policy=policy": "",
            "import AirflowTaskTimeout": "import AirflowFailException, AirflowTaskTimeout",
            'bank.send("tell the balance")': "try:\n"
            '            bank.send("tell the balance")\n'
            "        except ConnectionError:\n"
            "            raise\n"
            "        except Exception as error:\n"
            "            raise AirflowFailException from error",
        },
    ),
    Wrong("17.2", "no setup dependency", {"    first >> last\n": ""}, says="must not run"),
    Wrong(
        "17.2", "other order", {'send("transfer")': 'send("move")'}, says="still send the orders"
    ),
    Wrong(
        "17.2",
        "plain tasks",
        {"@setup": "@task", "@teardown(on_failure_fail_dagrun=True)": "@task"},
        says="`log_out` must run when the bank refuses `transfer`",
    ),
    Wrong(
        "17.2",
        "catches the log-out error",
        {
            'bank.send("log out")': 'with suppress(OSError):\n            bank.send("log out")',
            "import l17_bank": "from contextlib import suppress\nimport l17_bank",
        },
        says="`log_out` must fail",
    ),
    Wrong(
        "17.2",
        "teardown does not fail the DAG run",
        {"(on_failure_fail_dagrun=True)": ""},
        says="`move_savings` must fail when the bank refuses `log out`",
    ),
    Wrong(
        "17.2",
        "teardown is the only leaf task",
        {'[last, EmptyOperator(task_id="transferred")]': "last"},
        says="`move_savings` must fail when the bank refuses `transfer`",
    ),
    Right(
        "17.2",
        "as_teardown",
        {
            "@setup": "@task",
            "@teardown(on_failure_fail_dagrun=True)": "@task",
            "first >> last": "last.as_teardown(setups=first, on_failure_fail_dagrun=True)",
        },
    ),
    Wrong("17.3", "two tasks", {"    pay()": "    pay() >> pay()"}, says="the only task"),
    Wrong(
        "17.3",
        "saves the count before the payment",
        {f"{PAY_BILL}\n            {SAVE_COUNT}": f"{SAVE_COUNT}\n            {PAY_BILL}"},
        says="was never paid",
    ),
    Wrong(
        "17.3",
        "count in an XCom",
        {
            "params, task_state_store": "params, ti",
            'task_state_store.get("paid", default=0)': 'ti.xcom_pull("pay", key="paid") or 0',
            "task_state_store.set": "ti.xcom_push",
        },
        says="were paid twice",
    ),
    Wrong(
        "17.3",
        "sorts the bills",
        {'params["bills"]': 'sorted(params["bills"])'},
        says="in the order of the list",
    ),
    Wrong(
        "17.3",
        "count shared between DAG runs",
        {
            "from airflow.sdk": "import lake\nfrom airflow.sdk",
            'task_state_store.get("paid", default=0)': 'len(lake.keys("17/bank/paid/"))',
            'task_state_store.set("paid", paid)': 'lake.write_json(f"17/bank/paid/{paid}", 1)',
        },
        says="In a new DAG run",
    ),
    Constant("17.3", "constant list", {'params["bills"]': '["B7", "B2", "B5"]'}, says="pay B7"),
    Right(
        "17.3",
        "one store key for each bill",
        {
            PAY_BILL: f"if not task_state_store.get(bill):\n                {PAY_BILL}",
            SAVE_COUNT: "task_state_store.set(bill, True)",
        },
    ),
    Wrong(
        "17.4",
        "small bills wait",
        {"pay_small()\n    pay_large()": "pay_large() >> pay_small()"},
        says="without waiting for human input",
    ),
    Wrong(
        "17.4",
        "drops duplicate bills",
        {'in params["amounts"]:': 'in set(params["amounts"]):'},
        says="500 or less once",
    ),
    Wrong(
        "17.4",
        "always asks",
        {"        if not large:\n            return\n": ""},
        says="asks no question",
    ),
    Wrong("17.4", "no Hold option", {'"Hold"': '"Wait"'}, says="options `Pay` and `Hold`"),
    Wrong("17.4", "pays after Hold", {' == ["Pay"]': ""}, says="only after the response `Pay`"),
    Wrong(
        "17.4",
        "fails after Hold",
        {IF_PAY: f'assert answer["chosen_options"] == ["Pay"]\n        {IF_PAY}'},
        says="succeeds after the response",
    ),
    Right(
        "17.4",
        "flag in the task state store",
        {
            "pay_small(params)": "pay(params, task_state_store)",
            "pay_small()\n    pay_large()": "pay()",
            "amount <= 500:": 'amount <= 500 and not task_state_store.get("paid"):',
            "\n    @task\n    def pay_large(params):": '        task_state_store.set("paid", True)',
        },
    ),
    Wrong(
        "17.5",
        "stops at an empty page",
        {'loop.result["next"] is None': 'not (loop.result["next"] and loop.result["amounts"])'},
        says="one page in each pass",
    ),
    Wrong("17.5", "limit of 2 pages", {"iterations=3": "iterations=2"}, says="up to 3 pages"),
    Wrong(
        "17.5",
        "stops silently at the limit",
        {'["next"] is None': '["next"] is None or loop.index == 3'},
        says="`read_statement` must fail",
    ),
    Wrong(
        "17.5",
        "total runs after a failure",
        {
            "@task\n    def total(ti):": '@task(trigger_rule="all_done")\n    def total(ti):\n'
            '        assert list(ti.xcom_pull(task_ids="pages.read"))[-1]["next"] is None'
        },
        says="`total` must not run",
    ),
    Wrong(
        "17.5",
        "drops duplicate amounts",
        {'sum(page["amounts"])': 'sum(set(page["amounts"]))'},
        says="the sum of all amounts",
    ),
    Constant("17.5", "constant total", {SUM_PAGES: "7"}, says="that `total` returned"),
]
