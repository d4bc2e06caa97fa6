"""Incorrect and alternative correct answers to the exercises of lesson 16."""

from daglab.authoring.proofs import Constant, Right, Wrong

GET_FIRST = 'hook.get_first(query, parameters={"name": params["customer"]})'
PRODUCT_PARAMETER = 'parameters={"product": "{{ params.product }}"},'
DELETE_DAY = "\"DELETE FROM ex16_3.totals WHERE day = '{{ ds }}'\","
CHECK_TASK = 'SQLCheckOperator(task_id="check", sql=RULES, outlets=[PAYOUTS])'
COLUMN_CHECK_TASK = """SQLColumnCheckOperator(
        task_id="columns",
        table="ex16_4.payouts",
        partition_clause="day = '{{ ds }}'",
        column_mapping={
            "account": {"null_check": {"equal_to": 0}},
            "id": {"unique_check": {"equal_to": 0}},
            "cents": {"min": {"geq_to": 0}},
        },
        outlets=[PAYOUTS],
    )"""
ROW_COUNT_TASK = """SQLCheckOperator(
        task_id="any_rows", sql="SELECT count(*) FROM ex16_4.payouts WHERE day = '{{ ds }}'"
    )"""
IMPORT_COLUMN_CHECK = {
    "import SQLCheckOperator,": "import SQLCheckOperator, SQLColumnCheckOperator,"
}
CHECKED_ROWS = "FROM ex16_4.payouts WHERE day = '{{ ds }}'\n"
COPY_BATCH = "hook.run(COPY, parameters=extra)"

ANSWERS = [
    Wrong(
        "16.1",
        "name in the SQL text",
        {GET_FIRST: """hook.get_first(query % {"name": f"'{params['customer']}'"})"""},
        says="SyntaxError",
    ),
    Wrong(
        "16.1",
        "name in dollar quotes",
        {GET_FIRST: """hook.get_first(query % {"name": f"$${params['customer']}$$"})"""},
        says="the param `customer`",
    ),
    Wrong(
        "16.1", "ignores case", {"customer = %": "customer ILIKE %"}, says="the param `customer`"
    ),
    Wrong("16.1", "None for no orders", {"cents or 0": "cents"}, says="has no orders"),
    Wrong("16.1", "returns the row", {"(cents,) =": "cents ="}, says="returned a row"),
    Constant("16.1", "constant branch", {"{params['branch']}": "north"}, says="the param `branch`"),
    Right(
        "16.1",
        "sum in Python",
        {
            "sum(cents)": "cents",
            f"(cents,) = {GET_FIRST}": "rows = hook.get_records(query, params)",
            "%(name)s": "%(customer)s",
            "cents or 0": "sum(row[0] for row in rows)",
        },
    ),
    Wrong("16.2", "eight days", {"ds, -6": "ds, -7"}, says="cover eight days"),
    Wrong(
        "16.2",
        "omits a total of 0",
        {"GROUP BY day": "GROUP BY day HAVING sum(cents) > 0"},
        says="one row for each day",
    ),
    Wrong(
        "16.2",
        "product in the SQL text",
        {"%(product)s": "'{{ params.product }}'", PRODUCT_PARAMETER: ""},
        says="any `product`",
    ),
    Wrong(
        "16.2",
        "product in dollar quotes",
        {"%(product)s": "$${{ params.product }}$$", PRODUCT_PARAMETER: ""},
        says="any `product`",
    ),
    Wrong(
        "16.2",
        "product in tagged dollar quotes",
        {"%(product)s": "$name${{ params.product }}$name$", PRODUCT_PARAMETER: ""},
        says="any `product`",
    ),
    Wrong("16.2", "inline SQL", {"sql/ex_16_2.sql": "SELECT 1"}, says="uses the SQL file"),
    Constant("16.2", "constant product", {"{{ params.product }}": "teapot"}, says="any `product`"),
    Right(
        "16.2",
        "date as a query parameter",
        {
            "'{{ macros.ds_add(ds, -6) }}' AND '{{ ds }}'": "%(day)s::date - 6 AND %(day)s::date",
            'parameters={"product"': 'parameters={"day": "{{ ds }}", "product"',
            "day::text": "day",
        },
    ),
    Wrong(
        "16.3",
        "deletes every day",
        {DELETE_DAY: '"DELETE FROM ex16_3.totals",'},
        says="not change the rows of other days",
    ),
    Wrong(
        "16.3",
        "deletes only days that have orders",
        {
            DELETE_DAY: '"DELETE FROM ex16_3.totals WHERE day IN '
            "(SELECT day FROM ex16_3.orders WHERE day = '{{ ds }}')\","
        },
        says="after all orders of that day were removed",
    ),
    Wrong(
        "16.3",
        "omits a total of 0",
        {"GROUP BY day, product": "GROUP BY day, product HAVING sum(cents) <> 0"},
        says="match the orders of that day",
    ),
    Wrong(
        "16.3",
        "omits a negative total",
        {"GROUP BY day, product": "GROUP BY day, product HAVING sum(cents) >= 0"},
        says="must fail if",
    ),
    Wrong(
        "16.3",
        "two transactions",
        {
            DELETE_DAY: "",
            "    SQLExecuteQueryOperator(\n": (
                f'    SQLExecuteQueryOperator(task_id="delete", sql={DELETE_DAY})'
                " >> SQLExecuteQueryOperator(\n"
            ),
        },
        says="keeps the old rows",
    ),
    Right(
        "16.3",
        "one string with a semicolon",
        {"sql=[": 'sql=";".join([', "        ],": "        ]),"},
    ),
    Wrong(
        "16.4",
        "outlet on the load",
        {", outlets=[PAYOUTS]": "", "sql=LOAD": "sql=LOAD, outlets=[PAYOUTS]"},
        says="a task that has the outlet succeeded",
    ),
    Wrong("16.4", "no dependency", {"load >> ": ""}, says="does not wait for `load`"),
    Wrong(
        "16.4",
        "column rules only",
        {CHECK_TASK: COLUMN_CHECK_TASK, **IMPORT_COLUMN_CHECK},
        says="with no rows",
    ),
    Wrong("16.4", "no account rule", {"count(account)": "count(id)"}, says="missing `account`"),
    Wrong("16.4", "no id rule", {"DISTINCT id": "DISTINCT (id, account)"}, says="duplicate `id`"),
    Wrong("16.4", "checks the sum", {"min(cents)": "sum(cents)"}, says="`cents` below 0"),
    Wrong("16.4", "rejects 0", {"min(cents) >= 0": "min(cents) > 0"}, says="0 is allowed"),
    Wrong(
        "16.4",
        "checks every day",
        {CHECKED_ROWS: "FROM ex16_4.payouts\n"},
        says="other days are ignored",
    ),
    Wrong(
        "16.4",
        "changes the load",
        {"SELECT * FROM": "SELECT DISTINCT ON (account) * FROM"},
        says="is unchanged",
    ),
    Right(
        "16.4",
        "column rules and a row count",
        {CHECK_TASK: f"{ROW_COUNT_TASK} >> {COLUMN_CHECK_TASK}", **IMPORT_COLUMN_CHECK},
    ),
    Right(
        "16.4",
        "checks the export before the load",
        {
            CHECKED_ROWS: CHECKED_ROWS.replace("payouts", "export"),
            ", outlets=[PAYOUTS]": "",
            "sql=LOAD": "sql=LOAD, outlets=[PAYOUTS]",
            "load >> ": "load << ",
        },
    ),
    Wrong("16.5", "no schedule", {"schedule=[STAGED]": ""}, says="runs for each asset event"),
    Wrong("16.5", "no outlet", {"outlets=[PRICES]": ""}, says="For a valid batch"),
    Wrong(
        "16.5",
        "ignores NULL",
        {"count(*) = count(*) FILTER (WHERE cents >= 1)": "min(cents) >= 1"},
        says="with a missing price is invalid",
    ),
    Wrong("16.5", "accepts a negative price", {"cents >= 1": "cents <> 0"}, says="negative price"),
    Wrong("16.5", "accepts an empty batch", {"count(*) > 0 AND ": ""}, says="no rows is invalid"),
    Wrong(
        "16.5",
        "copies before the check",
        {f"\n        {COPY_BATCH}": "", "(is_good,) =": f"{COPY_BATCH}\n        (is_good,) ="},
        says="`ex16_5.prices` after a batch with a missing price",
    ),
    Wrong(
        "16.5",
        "keeps the old price",
        {"DO UPDATE SET cents = excluded.cents": "DO NOTHING"},
        says="prices of a valid batch",
    ),
    Wrong(
        "16.5",
        "replaces all prices",
        {COPY_BATCH: f'hook.run("DELETE FROM ex16_5.prices")\n        {COPY_BATCH}'},
        says="keep their prices",
    ),
    Wrong(
        "16.5",
        "empties the staging table",
        {COPY_BATCH: f'{COPY_BATCH}\n        hook.run("DELETE FROM ex16_5.staged")'},
        says="does not change `ex16_5.staged`",
    ),
    Wrong(
        "16.5",
        "fails if no price changes",
        {
            "= excluded.cents": "= excluded.cents WHERE prices.cents <> excluded.cents RETURNING 1",
            COPY_BATCH: "assert hook.run(COPY, parameters=extra, handler=list)",
        },
        says="name the same batch",
    ),
    Wrong(
        "16.5",
        "batch name in dollar quotes",
        {COPY_BATCH: """hook.run(COPY % {"batch": f"$${extra['batch']}$$"})"""},
        says="can contain quotes",
    ),
    Wrong(
        "16.5",
        "newest event",
        {
            "outlets=[PRICES]": "inlets=[STAGED], outlets=[PRICES]",
            "triggering_asset_events": "inlet_events",
            "[STAGED][0]": "[STAGED][-1]",
        },
        says="the triggering asset event",
    ),
    Right(
        "16.5",
        "catchup",
        {
            "schedule=[STAGED]": "schedule=[STAGED], catchup=True, start_date=datetime(2025, 1, 1)",
            "from airflow.sdk": "from datetime import datetime\nfrom airflow.sdk",
        },
    ),
]
