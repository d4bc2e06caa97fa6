from daglab.authoring.proofs import Constant, Right, Wrong

EXTERNAL_PYTHON = '@task.external_python(python=os.environ["SHOP_PYTHON"])'
BRANCH_EXTERNAL_PYTHON = "@task.branch_external_python(python=SHOP_PYTHON)"
BRANCH_VIRTUALENV = """@task.branch_virtualenv(
        requirements=["shop-money==1.0"],
        system_site_packages=False,
        venv_cache_path=os.environ["AIRFLOW_HOME"] + "/virtualenvs",
    )"""
RETURN_DICT = 'return {"cents": lowest.cents, "currency": lowest.currency}'
READ_CURRENCY = '    @task\n    def read_currency(params):\n        return params["currency"]\n\n'

ANSWERS = [
    Wrong("5.1", "plain task", {EXTERNAL_PYTHON: "@task"}, says="keeps its decorator"),
    Wrong(
        "5.1",
        "other interpreter",
        {"import os": "import sys", 'os.environ["SHOP_PYTHON"]': "sys.executable"},
        says="keeps its decorator",
    ),
    Wrong("5.1", "uses a module constant", {"== currency": "== CURRENCY"}, says="NameError"),
    Wrong(
        "5.1",
        "reads at parse time",
        {"total(read_labels(),": 'total(lake.read_json("05/ex1/labels.json"),'},
        says="cannot parse",
    ),
    Wrong(
        "5.1", "all currencies", {" if price.currency == currency": ""}, says="sum of all prices"
    ),
    Wrong("5.1", "distinct labels", {"in labels]": "in set(labels)]"}, says="the dollar prices"),
    Wrong(
        "5.1", "None for no dollars", {"== currency)": "== currency) or None"}, says="seen: None"
    ),
    Constant("5.1", "constant sum", {"return sum(": "return 45 or sum("}, says="seen: 45"),
    Wrong("5.2", "plain task", {EXTERNAL_PYTHON: "@task"}, says="keeps its decorator"),
    Wrong("5.2", "returns a Price", {RETURN_DICT: "return lowest"}, says="No module named"),
    Wrong(
        "5.2",
        "reads the conf, not the param",
        {"params.currency": "dag_run.conf['currency']"},
        says="the `currency` param",
    ),
    Wrong(
        "5.2",
        "ignores a price of 0",
        {"== currency)": "== currency and price.cents)"},
        says="the lowest price",
    ),
    Constant(
        "5.2", "constant currency", {"{{ params.currency }}": "EUR"}, says="`cheapest` returned"
    ),
    Right(
        "5.2",
        "plain task reads the param",
        {
            RETURN_DICT: "return lowest._asdict()",
            '"{{ params.currency }}"': "read_currency()",
            "    @task\n": READ_CURRENCY + "    @task\n",
        },
    ),
    Wrong(
        "5.3",
        "external Python",
        {
            "task.virtualenv(": "task.external_python(",
            "requirements=": 'python=os.environ["SHOP_PYTHON"]  # ',
        },
        says="is a `@task.virtualenv` task",
    ),
    Wrong("5.3", "no cache", {", venv_cache_path=CACHE": ""}, says="built its virtualenv again"),
    Wrong("5.3", "unknown version", {"==1.0": "==7.0"}, says="No matching distribution"),
    Wrong("5.3", "sorts", {"return found": "return sorted(found)"}, says="original order"),
    Wrong(
        "5.3", "distinct labels", {"in labels:": "in dict.fromkeys(labels):"}, says="the labels for"
    ),
    Wrong(
        "5.3", "strips labels", {"parse(label)": "parse(label.strip())"}, says="raises `ValueError`"
    ),
    Wrong(
        "5.3", "None for an empty list", {"return found": "return found or None"}, says="seen: None"
    ),
    Wrong(
        "5.4", "plain branch", {BRANCH_EXTERNAL_PYTHON: "@task.branch"}, says="in another Python"
    ),
    Wrong(
        "5.4", "missing dependency", {">> conversions": ">> conversions[0]"}, says="does not wait"
    ),
    Wrong(
        "5.4",
        "parses the signs itself",
        {"shop_money.parse(label).currency": '{"€": "EUR", "$": "USD", "£": "GBP"}[label[0]]'},
        says="uses nothing from `shop_money`",
    ),
    Wrong(
        "5.4",
        "first conversion only",
        {'- {"EUR"})]': '- {"EUR"})][:1]'},
        says="for prices in EUR, GBP, USD",
    ),
    Wrong(
        "5.4", "first label only", {"in labels}": "in labels[:1]}"}, says="a price is in dollars"
    ),
    Wrong(
        "5.4",
        "default conversion",
        {'- {"EUR"})]': '- {"EUR"})] or ["convert_usd"]'},
        says="if and only if",
    ),
    Right(
        "5.4",
        "imports only the function",
        {"import shop_money": "from shop_money import parse", "shop_money.parse(": "parse("},
    ),
    Right("5.4", "virtualenv", {BRANCH_EXTERNAL_PYTHON: BRANCH_VIRTUALENV}),
]
