"""DAG files that trigger the diagnostic rules.

`#! rule-id` marks the line that a diagnostic must point to, and `#? rule-id` marks a diagnostic
that has no location. A case must produce exactly the marked diagnostics, so its unmarked code tests
for false positives.
"""

IMPORT_HEADER = """\
from airflow import sdk
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG, Asset, AssetAlias, Metadata as M, asset, dag, task as step
"""
_DAG_TEMPLATE = """
with DAG("diag_parse"):
    @step
    def a(): ...
    {}
"""

SAVE_CASES = {
    "airflow2_module": "from airflow.operators.dummy import DummyOperator  #! airflow-2-name\n"
    "DummyOperator(task_id='a')",
    "airflow2_function": "from airflow.utils.dates import days_ago as d  #! airflow-2-name\nd(1)",
    "airflow2_argument": "DAG('diag_parse', schedule_interval=None)  #! airflow-2-name",
    "unused_missing_import": "from airflow.datasets import Dataset  #! no-such-import",
    "missing_provider": "import airflow.providers.microsoft.winrm.hooks.winrm  #! no-such-provider",
    "deprecated_import": "from airflow.decorators import task_group  #? old-import\n"
    "task_group(print)",
    "uncalled_task_operands": _DAG_TEMPLATE.format("a >> a  #! function-for-task"),
    "uncalled_right_operand": _DAG_TEMPLATE.format("a() >> a  #! function-for-task"),
    "unpack_xcom_arg": _DAG_TEMPLATE.format("x, y = a()  #! result-at-parse-time"),
    "index_xcom_arg": _DAG_TEMPLATE.format("a()[0]  #! result-at-parse-time"),
    "reserved_parameter": _DAG_TEMPLATE.format(
        "step(lambda ds=1: 0, task_id='b')()  #! reserved-argument"
    ),
    "asset_kwargs": "@asset(schedule=None)  #! asset-wildcard-argument\ndef diag_a(**context): ...",
    "asset_task_argument": "@asset(schedule=None, retries=1)  #! asset-options\ndef diag_a(): ...",
    "nested_asset": "def f():\n @asset(schedule=None)  #! nested-asset\n def diag_a(): ...\nf()",
    "task_self_parameter": "@asset(schedule=None)\n@step  #! self-on-a-task\ndef diag_a(self): ...",
    "unknown_decorator": "step.diag  #! unknown-decorator",
    "uncalled_dag": _DAG_TEMPLATE.format("a()") + "@sdk.dag\ndef diag_b(): ...  #! dag-not-called",
    "dag_factory": "@sdk.dag\ndef diag_b(name): ...\ndef build():\n with DAG('diag_c'): ...",
    "xcom_arg_output": _DAG_TEMPLATE.format("a().output  #! output-of-a-result"),
    "xcom_arg_attribute": _DAG_TEMPLATE.format("a().total  #! attribute-of-a-result"),
    "cron_string_timetable": "DAG('diag_parse', schedule=sdk.AssetOrTimeSchedule(\n"
    "timetable='0 6 * * *',  #! schedule-part\nassets=Asset('diag_a')))",
    "asset_list_in_timetable": "DAG('diag_parse', schedule=sdk.PartitionedAssetTimetable(\n"
    "assets=[Asset('diag_a'), Asset('diag_b')]))  #! schedule-part",
    "task_under_asset": "@asset(schedule=None)\n@step\n"
    "def diag_a(context): ...  #! argument-under-asset",
    "undefined_name": _DAG_TEMPLATE.format("b()"),
}

TASK_EXCEPTIONS = """
import os
from dataclasses import dataclass
from airflow.sdk import task

A, B, C = Asset("diag_err_a"), Asset("diag_err_b"), Asset("diag_err_c")

@dataclass
class Basket:
    size: int

@dag
def diag_start():
    @step
    def old():
        sdk.Variable.get("diag_none", default_var=1)  #! airflow-2-name
    @step
    def dated(**context):
        return context["ds"]  #! no-logical-date
    @step
    def basket():
        return Basket(1)
    @step
    def unpack(value): ...  #! class-not-allowed
    @step
    def raw():  #! not-serializable
        return b"x"
    @step(outlets=[A])
    async def async_generator():  #! yield-in-async
        yield M(A, {})
    @step
    def every(ti):
        ti.xcom_pull(task_ids="pair", key=None)  #! pull-every-key
    @step
    def pair():
        return {"a": 1}
    @step
    def part(value): ...
    @step
    def word():  #! not-mappable
        return "abc"
    @step
    def each(x):  #? rule-not-met
        return x
    @step
    def joined(values):
        return values + [1]  #! lazy-sequence
    @step.branch
    def choose():  #! branch-to-nowhere
        return "nowhere"
    @step(outlets=[B])
    def count():  #! extra-not-json
        import numpy
        yield M(B, {"rows": numpy.int64(1)})
    @step(inlets=[C])
    def by_text(inlet_events):
        inlet_events["diag_err_c"]  #! events-by-text
    @step(inlets=[C])
    def undeclared(inlet_events):
        inlet_events[A]  #! inlet-not-declared
    @step
    def newest(**context):  #? values-at-the-failure
        events = context["triggering_asset_events"][C]
        return events[-1]  #? no-triggering-events
    @step
    def local_index_error(triggering_asset_events):
        return [][0]
    @step
    def reserved(params): ...  #! reserved-argument
    @step.external_python(python=os.environ["SHOP_PYTHON"])
    def renamed(): ...  #! decorator-renamed
    @task.external_python(python=os.environ["SHOP_PYTHON"])
    def uses_global():  #! name-left-behind
        return A.name

    old(), dated(), unpack(basket()), raw(), async_generator(), count(), by_text(), undeclared()
    newest(), local_index_error(), reserved(1), renamed(), uses_global()
    result = pair()
    result >> every()
    part(result["a"])  #! pull-of-another-key
    each.expand(x=word())
    joined(each.expand(x=[1]))
    choose() >> EmptyOperator(task_id="branch")  #? rule-not-met
"""

SILENT_MISTAKES = """
A, B, C = Asset("diag_meta_a"), Asset("diag_meta_b"), Asset("diag_meta_c")
ALIAS = AssetAlias("diag_alias")

def classic(**context):
    ti = context["ti"]
    return ti.xcom_pull(key="total")  #! pull-without-task

with sdk.DAG("diag_start"):
    @step(outlets=[A])
    def returned():
        return M(A, {"n": 1})  #! metadata-not-yielded
    @step(outlets=[B])
    def mixed_yields():  #! yield-not-metadata
        yield M(B, {"n": 1})
        yield M(C, {"n": 1})  #! metadata-for-no-outlet
        M(B, {"m": 1})  #! metadata-not-yielded
        yield {"n": 1}
    @step(outlets=[ALIAS])
    def no_alias(): ...  #? alias-unused
    @step(multiple_outputs=True)
    def pair():
        return {"total": 1}
    @step
    def each(x):
        return x
    @step(task_id="reader")
    def read(ti, ds=None, ts=None):
        print(ds, ts or "no time")  #! date-is-none
        assert ti.xcom_pull(task_ids="pair", key="total", default=0) == 1
        assert ti.xcom_pull(task_ids="pair", key="sum", default=0) is None  #! default-ignored
        assert ti.xcom_pull(task_ids="each") == 7  #? mapped-shape
    @step
    def use(value):
        assert value is None
    @step
    def uncalled(): ...  #! task-not-called
    @step.branch
    def choose():
        return "left"  #? skipped-by-choice
    @step.branch
    def undecided(): ...  #? skipped-by-choice

    returned(), mixed_yields(), no_alias()
    result = pair()
    [result, each.expand(x=[7])] >> read()
    result["total"]
    use(result["totl"])  #! pull-of-another-key
    if result:  #! if-on-result
        result >> PythonOperator(task_id="pull", python_callable=classic)
    branches = [EmptyOperator(task_id="left"), EmptyOperator(task_id="right")]
    choose() >> branches >> EmptyOperator(task_id="join")  #? join-skipped
    branches >> EmptyOperator(task_id="good_join", trigger_rule="none_failed_min_one_success")
    undecided() >> EmptyOperator(task_id="never")
"""

ASSET_CONSUMERS = """
from airflow.sdk.exceptions import AirflowSkipException

SALES = Asset("diag_sales", "s3://diag/sales/all.json", extra={"owner": "shop"})
RATES, TIPS, PARTS = Asset("diag_rates"), Asset("diag_tips"), Asset("diag_parts")

@dag
def diag_start():
    @step(outlets=[SALES])
    def sell():
        return 5
    @step(outlets=[TIPS])
    def tip():  #? producer-did-not-succeed
        raise AirflowSkipException
    @step(outlets=[PARTS])
    def split(x): ...  #? mapped-outlet
    sell(), tip(), split.expand(x=[1, 2])

@dag(schedule=SALES)
def diag_reader():
    @step
    def read(ti, triggering_asset_events):
        (event,) = triggering_asset_events[SALES]
        assert event.extra == {}  #! asset-extra
        assert event.source_task_instance.xcom_pull() == 5
        assert ti.xcom_pull("sell", dag_id="diag_start") is None  #! pull-from-no-run
    read()

@asset(schedule=SALES)
def diag_by_name(ti): ...  #! asset-argument

with DAG("diag_paused", schedule=Asset.ref(name="diag_sales")):  #? consumer-paused
    EmptyOperator(task_id="work")
with DAG("diag_both", schedule=[SALES, RATES]):  #? consumer-waits
    EmptyOperator(task_id="work")
@asset(schedule=None)
def diag_unscheduled(diag_sales): ...  #? reader-not-scheduled

with DAG("diag_tipped", schedule=TIPS):
    EmptyOperator(task_id="work")
with DAG("diag_word", schedule=RATES or SALES):  #! word-between-assets
    EmptyOperator(task_id="work")
with DAG("diag_typo", schedule=Asset("diag_slaes")):  #! names-differ
    EmptyOperator(task_id="work")
with DAG("diag_star", schedule=Asset("s3://diag/sales/*")):  #! names-differ
    EmptyOperator(task_id="work")
with DAG("diag_ref", schedule=Asset.ref(name="Diag-Sales")):  #! names-differ
    EmptyOperator(task_id="work")
keyed = sdk.PartitionedAssetTimetable(assets=SALES)
with DAG("diag_keyed", schedule=keyed):  #? partition-mismatch
    EmptyOperator(task_id="work")
"""

ASSET_PRODUCER = """
with DAG("diag_owner"):
    step(lambda: 1, task_id="write", outlets=[Asset("diag_owned", "s3://diag/owned")])()
"""
VALID_CONSUMER = """
with DAG("diag_after", schedule=Asset("diag_owned", "s3://diag/owned")):
    EmptyOperator(task_id="work")
"""
CONSUMER_READING_DS = """
with DAG("diag_dated", schedule=Asset("diag_owned", "s3://diag/owned")):
    step(lambda ds: ds, task_id="read_date")()
"""
ASSET_CONFLICT = """
with DAG("diag_twin", schedule=Asset("diag_owned")):  #! consumer-asset-inactive
    EmptyOperator(task_id="work")

with DAG("diag_start"):
    @step(outlets=[Asset("diag_other", "s3://diag/owned")])
    def write(): ...  #! inactive-asset
    write()
"""

MISSING_POOL = """
with DAG("diag_start"):
    @step(pool="diag_no_pool")  #! missing-pool
    def write(): ...
    write()
"""

EMPTY_DAG = """
@step
def outside(): ...

with DAG("diag_start"):  #? no-tasks
    pass
"""

UNBATCHED_CONSUMER = """
with DAG("diag_twice", schedule=Asset("diag_posted")):  #? run-for-each-event
    EmptyOperator(task_id="work")
"""

EMPTY_LOOKUPS = """
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk.exceptions import AirflowSkipException
import time

UNSEEN, SEEN = Asset("diag_unseen"), Asset("diag_seen")

with DAG("diag_start"):
    @step
    def weigh():
        return 3
    @step
    def slow():
        time.sleep(3)
        return 1
    @step
    def returns_none(should_return=False):
        if should_return:  #? no-result
            return 1
    @step
    def skip_self():
        raise AirflowSkipException
    @step(inlets=[UNSEEN])
    def pull_missing(ti, inlet_events):
        get = ti.xcom_pull
        get("weigh")  #! pull-from-no-task
        get("returns_none")  #? pull-of-nothing
        get("returns_none", key="other", default=0, map_indexes=-1)
        get("scales.weigh", key="kg")  #! pull-of-another-key
        sdk.Variable.get("files_per_parqet", 1)  #? no-variable
        sdk.Variable.get("diag_optional", 1)
        len(inlet_events[UNSEEN])  #? no-inlet-events
    @step
    def pull_early(ti):
        return ti.xcom_pull("slow")  #! pull-too-early
    @step(inlets=[UNSEEN])
    def first(inlet_events):
        newest = inlet_events[0]
        print(newest.extra)  #! inlet-by-position
    @step(trigger_rule="all_done")
    def last(): ...  #? green-with-a-failure

    with sdk.TaskGroup("scales"):
        weight = weigh()
    sensor = ExternalTaskSensor(
        task_id="wait",  #! no-run-of-that-date
        external_dag_id="diag_other", poke_interval=0.1, timeout=0.2,
    )
    early = pull_early()
    early >> slow()
    [[weight, returns_none()] >> pull_missing(), first(), sensor, skip_self()] >> last()

DAG("diag_other")
"""

UNRESOLVED_VALUES = """
OUT = Asset("diag_leak")

with DAG("diag_start"):
    @step
    def count():
        return 2
    @step
    def show(values):  #! object-as-argument
        print(values)
    @sdk.task_group
    def silent():
        count()
    @sdk.task_group
    def doubled():
        return step(lambda n: n * 2, task_id="twice")(count())  #? into-a-group
    total = count()
    @step
    def print_captured():
        print(f"total: {total}")  #! placeholder-from-outside
    @step
    def nested():
        count()  #! task-inside-a-task
    @step
    def path():
        'A template in a docstring, {{ ts }}, or one for another program, is valid.'
        print("{{ customer }}")
        return "day={{ ds }}"  #! unrendered-braces
    @step.bash
    def command():
        return "echo {{ run_id }}"
    @step(outlets=[OUT])
    def late():
        return 1
        yield M(OUT, {"n": 1})  #! after-return
    @step(outlets=[OUT])
    def early(empty=True):
        if empty:  #? event-without-its-line
            return
        yield M(OUT, {"n": 1})
    @step
    def add():
        total = 0
        for n in (1, 2):
            total = total + n
            return total  #! return-in-a-loop
    @step(outlets=["diag_text"])  #! not-an-asset
    def text(): ...
    @step
    def return_asset():
        return Asset("diag_given")  #? asset-returned
    @step(outlets=[OUT])
    def undeclared_alias():
        yield M(OUT, {"n": 1}, AssetAlias("diag_aside"))  #! alias-not-an-outlet
    @step.short_circuit
    def any_rows():
        return []  #? skipped-by-choice

    show({"a": [silent()]}), print_captured(), nested(), path(), command(), late(), early(), add()
    text(), return_asset(), undeclared_alias()
    total >> doubled()
    any_rows() >> EmptyOperator(task_id="a") >> EmptyOperator(task_id="b", trigger_rule="all_done")
"""

TEMPLATE_AND_CONTEXT_ERRORS = """
from airflow.providers.standard.operators.bash import BashOperator

with DAG("diag_start"):
    BashOperator(task_id="a", bash_command="bash tidy.sh")  #! read-as-a-file
    BashOperator(task_id="b", bash_command="echo {{ exec_day }}")  #! template-failed
    BashOperator(task_id="c", bash_command="echo ${#PATH}")  #! template-failed
    BashOperator(task_id="d", bash_command="{{ dag_run.logical_date.year }}")  #! no-logical-date
    @step
    def sizes() -> dict[int, int]:  #! outputs-by-annotation
        return {1: 2}
    @step
    def old(task_instance):
        return task_instance.get_dagrun()  #! not-on-the-task-instance
    @step
    def orm():
        from airflow.models import DagRun
        return DagRun.find()  #! database-from-a-task
    @step
    def misspelt(**context):
        return context["parms"]  #! not-in-the-context
    @step
    def local_key_error():
        row = {"day": 1, "password": "kept out"}
        return row["ds"]  #? values-at-the-failure
    @step
    def unset(dag_run):
        return dag_run.conf["ds"]  #? not-in-the-conf
    unset(), sizes(), old(), orm(), misspelt(), local_key_error()
"""

RETRIES_TEARDOWNS_AND_LOOPS = """
from datetime import timedelta

@dag
def diag_start():
    @sdk.setup
    def begin(): ...
    @step(retries=1, retry_delay=timedelta(0))
    def again(ti):
        if ti.try_number == 1:
            ti.xcom_push("job", 1)
            raise OSError
        print(ti.xcom_pull(task_ids="again", key="job"))  #? pull-of-nothing
    @step
    def work():
        raise OSError
    @sdk.teardown(on_failure_fail_dagrun=True)
    def end(): ...  #? green-with-a-failure

    @sdk.task_group
    def passes():
        step(lambda: 1, task_id="once")()
    @step(trigger_rule="all_done")
    def last(): ...
    def never():
        return False

    first, final = begin(), end()
    first >> again() >> work() >> final
    first >> final
    after = EmptyOperator(task_id="after")  #? rule-not-met
    passes.loop(max_iterations=2, until=never) >> after >> last()

diag_start()
"""

SCHEDULED_DATES = """
from datetime import datetime

dates = {"start_date": datetime(2020, 1, 1), "end_date": datetime(2020, 3, 1)}
with DAG("diag_start", schedule="@weekly", **dates):
    @step
    def span(**context):  #? empty-interval
        return str(context["data_interval_end"] - context["data_interval_start"])
    @step
    def again(ti):
        return len(ti.xcom_pull("span", include_prior_dates=True))  #? pull-grows
    span() >> again()
    EmptyOperator(task_id="new", start_date=datetime(2020, 2, 15))  #? outside-the-dates
"""


IGNORED_SETTINGS = """
from datetime import timedelta

class Note(sdk.BaseOperator):
    def __init__(self, text, **options):
        super().__init__(**options)
        self.text = text
    def execute(self, context): ...

orphan = EmptyOperator(task_id="orphan")  #! task-in-no-dag
defaults = {"catchup": True, "retries": 0}  #? default-ignored-by-tasks

with DAG("diag_start", default_args=defaults, params={"limit": 1}):  #? conf-for-no-param
    Note(text="for {{ run_id }}", task_id="note")  #? field-not-rendered
    @step
    def old(execution_date=None):  #! old-date-argument
        return execution_date
    @step
    def get_date(**context):
        return context.get("ds")  #! date-is-none
    @step
    def increment(n):
        return n + 1  #? template-gives-text
    @step
    def pull_index_2(ti):  #? values-at-the-failure
        return ti.xcom_pull("each", map_indexes=2)  #? pull-of-another-index
    old(), get_date(), increment("{{ params.limit }}")
    step(lambda x: x, task_id="each").expand(x=[1]) >> pull_index_2()
    step.bash(lambda: "exit 99", task_id="exit_99")()  #? skipped-itself

with DAG("diag_late", dagrun_timeout=timedelta(seconds=1)):  #? red-without-a-failure
    step(lambda: __import__("time").sleep(30), task_id="a")() >> EmptyOperator(task_id="b")
"""

SENSITIVE_VALUES = """
with DAG("diag_start"):
    @step
    def fail_with_secrets():
        class PrintingRepr:
            def __repr__(self):
                print("__repr__ was called")
        variable = "x" + sdk.Variable.get("diag_plain")
        keys = {"minio": sdk.Connection.get("minio").password, "api_key": "in" + "vented"}
        custom_object, large_list = PrintingRepr(), list(range(10**6))
        for number in large_list:
            pass
        return variable + keys + custom_object + large_list
    fail_with_secrets()
"""

SPECIAL_CASE_MESSAGES = """
from airflow.providers.standard.operators.bash import BashOperator

with DAG("diag_start"):
    BashOperator(task_id="legacy", bash_command="echo {{ execution_date }}")  #! template-failed
    @step.sensor(poke_interval=0.1)
    def wait(ready=True):
        if not ready:  #? no-result
            return []
        print("ready")
        return ["a.csv"]
    @step.short_circuit
    def gate():
        return False  #? skipped-by-choice
    wait()
    gate() >> EmptyOperator(task_id="a") >> EmptyOperator(task_id="b", trigger_rule="all_done")
"""
