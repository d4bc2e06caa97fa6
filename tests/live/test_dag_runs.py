"""`daglab.run` and the commands that list DAG runs and events, on the live stack."""

import os
import re
import secrets
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

import daglab
from daglab.airflow_client import client as client_module
from daglab.airflow_client.cascade import Cascade
from daglab.airflow_client.client import Client
from daglab.notebook.commands import queries
from daglab.notebook.commands.magic import save_dag_cell
from daglab.notebook.rendering.views import build_cascade_view
from daglab.polling import wait_until
from support.dag_sources import IMPORTS, build_single_task_dag, save_dag, save_single_task_dag

pytestmark = pytest.mark.usefixtures("read_output")

MAPPED_PRODUCER = """
A, B = Asset("t_a"), Asset("t_b")
@dag
def t_head():
    @task(outlets=[A])
    def work(n):
        yield Metadata(A, {"n": n})
    work.expand(n=[1, 2, 3])
t_head()
"""
RETURN_EVENT_NUMBER = "return triggering_asset_events[A][0].extra['n']"


def render_run_html(client, dag_id):
    cascade = Cascade(client)
    cascade.trigger(dag_id)
    cascade.follow(60)
    return build_cascade_view(cascade).render_html()


def test_cascade_through_serial_consumer(read_output):
    middle_dag_source = build_single_task_dag(
        "t_middle", RETURN_EVENT_NUMBER, "outlets=[B]", "schedule=A, max_active_runs=1"
    )
    last_dag_source = build_single_task_dag("t_tail", "print('end')", dag_options="schedule=B")
    save_dag_cell("t_chain.py", IMPORTS + MAPPED_PRODUCER + middle_dag_source + last_dag_source)
    read_output()
    result = daglab.run("t_head")
    assert result.ok
    assert [run.dag_id for run in result.runs] == ["t_head", *["t_middle"] * 3, *["t_tail"] * 3]
    assert [run.task("work").value for run in result.runs[1:4]] == [1, 2, 3]
    first_output = read_output()
    assert "emitted: t_a {'n': 2}" in first_output
    assert first_output.count("printed: end") == 3
    daglab.run("t_head")
    assert read_output() == first_output


def test_asset_created_by_alias(read_output, client):
    asset_name = f"t_made_{secrets.token_hex(4)}"
    body = f"yield Metadata(Asset('{asset_name}'), {{'n': 7}}, alias=ANY)"
    producer_source = build_single_task_dag("t_aliased", body, task_options="outlets=[ANY]")
    consumer_source = build_single_task_dag("t_by_alias", "pass", dag_options="schedule=[ANY]")
    save_dag_cell(
        "t_alias.py", f"{IMPORTS}ANY = AssetAlias('t_any')\n{producer_source}{consumer_source}"
    )
    html = render_run_html(client, "t_aliased")
    assert ">alias</text>" in html
    assert html.count('class="edge') == 3  # task to asset, asset to alias, alias to DAG
    read_output()
    daglab.events(asset_name)
    assert "t_aliased.work | {'n': 7} | t_by_alias" in read_output()


def test_events_after_run_deletion(read_output):
    asset_name = f"t_deleted_{secrets.token_hex(4)}"
    save_single_task_dag("t_deleted", "pass", dag_options=f"schedule=Asset('{asset_name}')")
    daglab.emit(asset_name, {"n": 1})
    daglab.forget("t_deleted")
    daglab.emit(asset_name, {"n": 2})
    daglab.pause("t_deleted")
    daglab.emit(asset_name, {"n": 3})
    read_output()
    daglab.events(asset_name)
    triggered_column = [line.split(" | ")[-1] for line in read_output().splitlines()[2:]]
    assert triggered_column == ["t_deleted (run deleted)", "t_deleted", "no run"]
    daglab.remove("t_deleted.py")


def test_failure_shows_only_user_frames(read_output):
    save_single_task_dag("t_fail", "print('before'); {}['key']")
    assert not daglab.run("t_fail").ok
    output = read_output()
    assert "printed: before" in output
    assert "KeyError: 'key'\n" in output
    assert "line 8 of the t_fail.py cell" in output
    assert "task_runner" not in output


def test_failure_line_in_handwritten_file(read_output, workspace):
    source = IMPORTS + build_single_task_dag("t_handwritten", "1 / 0")
    (workspace.dags / "t_handwritten.py").write_text(source)
    daglab.unpause("t_handwritten")
    daglab.run("t_handwritten")
    output = read_output()
    assert "line 7 of dags/t_handwritten.py: 1 / 0" in output
    assert "t_handwritten.py cell" not in output
    daglab.remove("t_handwritten.py")


@pytest.mark.parametrize(
    ("statement", "expected_reason"),
    [
        ("os.kill(os.getpid(), 9)", "terminated by SIGKILL"),
        (
            "import signal; signal.signal(11, signal.SIG_DFL); os.kill(os.getpid(), 11)",
            "terminated by SIGSEGV",
        ),
        ("os._exit(3)", "exited with code 3"),
    ],
)
def test_task_process_death(statement, expected_reason, read_output):
    save_single_task_dag("t_killed", f"import os; {statement}")
    assert daglab.run("t_killed").task("work").state == "failed"
    assert expected_reason in read_output()


def test_structured_log_fields(read_output):
    body = """
        @task
        def work():
            import logging, structlog
            structlog.get_logger().warning("low quality", path="scans/1.json", reason="blur")
            structlog.get_logger("shop").bind(till=2).info("closed", task_id="other")
            logging.getLogger(__name__).info("loaded %d", 3)
        work()
    """
    save_dag("t_structlog", body)
    result = daglab.run("t_structlog")
    log = result.task("work").log
    assert log.logged == [
        "WARNING low quality path='scans/1.json' reason='blur'",
        "INFO closed task_id='other' till=2",
        "INFO loaded 3",
    ]
    assert not log.skip_reason
    assert "scans/1.json" in read_output()
    assert "scans/1.json" in result.log("work")


def test_log_omits_task_context():
    body = """
        import logging
        def log_message():
            logging.getLogger("shop").info("checked")
        task(lambda n: log_message(), task_id="mapped").expand(n=[1, 2])
        @task_group
        def repeated():
            task(lambda: log_message(), task_id="looped")()
        repeated.loop(max_iterations=2)
        @task(retries=1, retry_delay=0)
        def retried():
            log_message()
            1 / 0
        retried()
    """
    save_dag("t_context", body)
    (run,) = daglab.run("t_context").runs
    task_instances = [
        task for task in run.tasks if task.id in ("mapped", "repeated.looped", "retried")
    ]
    assert [task.log.logged for task in task_instances] == [["INFO checked"]] * 5


def test_task_output_is_html_escaped(client):
    save_single_task_dag("t_html", "print('<img src=x>'); return '<script>'")
    html = render_run_html(client, "t_html")
    assert "&lt;img src=x&gt;" in html
    assert "<img" not in html
    assert "<script" not in html
    assert f'href="{client.endpoints.link_base_url}/dags/t_html/runs/' in html
    assert client.endpoints.airflow_password not in html


def test_missing_pool(read_output):
    daglab.pool("t_missing", None)
    save_single_task_dag("t_pool", "return 1", task_options="pool='t_missing'")
    assert not daglab.run("t_pool").ok
    assert "waiting for the pool `t_missing`, which does not exist" in read_output()
    daglab.pool("t_missing", 1)
    assert daglab.follow("t_pool").ok


def test_recreated_run_omits_old_log():
    dag_options = "schedule='@once', start_date=pendulum.datetime(2025, 1, 1)"
    for text in ("first", "second"):
        save_single_task_dag("t_again", f"print({text!r})", dag_options=dag_options)
        assert daglab.follow("t_again").task("work").log.printed == [text]
        daglab.remove("t_again.py")


def save_catchup_dag(day_count):
    date_options = f"start_date=START, end_date=START.add(days={day_count - 1})"
    source = (
        "START = pendulum.datetime(2025, 3, 1)\n"
        f"catchup_dag = DAG('t_catchup', schedule='@daily', catchup=True, {date_options})\n"
    )
    save_dag_cell("t_catchup.py", IMPORTS + source)


def test_runs_waits_for_catchup(read_output):
    save_catchup_dag(day_count=3)
    read_output()
    daglab.runs("t_catchup")
    title, _, *rows = read_output().splitlines()
    daglab.remove("t_catchup.py")
    assert title == "3 runs of t_catchup"
    logical_dates = [logical_date for _weekday, logical_date, *_ in map(str.split, rows)]
    assert logical_dates == ["2025-03-01", "2025-03-02", "2025-03-03"]
    assert all("| empty | success | scheduled__" in row for row in rows)


def test_runs_lists_newest_with_total(read_output):
    save_catchup_dag(day_count=35)
    read_output()
    daglab.runs("t_catchup")
    title, _, *rows = read_output().splitlines()
    daglab.remove("t_catchup.py")
    assert title == "The newest 25 of 35 runs of t_catchup"
    assert len(rows) == queries.MAX_LISTED_ROWS
    _weekday, first_date, *_ = rows[0].split()
    _weekday, last_date, *_ = rows[-1].split()
    assert first_date == "2025-03-11"
    assert last_date == "2025-04-04"


def test_retry_delay_longer_than_timeout(read_output):
    save_single_task_dag("t_retry", "1 / 0", task_options="retries=1")
    assert not daglab.run("t_retry").ok
    output = read_output()
    assert "waiting for its `retry_delay`" in output
    assert "ZeroDivisionError" in output
    daglab.runs("t_retry", timeout=0)
    assert "still has DAG runs that are active or due" in read_output()
    daglab.stop("t_retry")
    assert "Stopped 1 run" in read_output()


def test_interrupt_stops_task_process(workspace):
    pid_file = workspace.root / "pid"
    pid_file.unlink(missing_ok=True)
    body = f"import os; open({str(pid_file)!r}, 'w').write(str(os.getpid())); time.sleep(600)"
    save_single_task_dag("t_endless", body)

    def send_interrupt():
        wait_until(lambda: pid_file.exists() and pid_file.read_text(), "the task to start", 60)
        os.kill(os.getpid(), signal.SIGINT)

    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=send_interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        daglab.run("t_endless")
    signal.signal(signal.SIGINT, previous_handler)
    assert not psutil.pid_exists(int(pid_file.read_text()))
    assert daglab.follow("t_endless").runs[0].state == "failed"


def test_concurrent_cascades_are_isolated(workspace):
    producer_source = build_single_task_dag(
        "t_producer", "yield Metadata(A, {'n': params['n']})", task_options="outlets=[A]"
    )
    consumer_source = build_single_task_dag(
        "t_consumer", RETURN_EVENT_NUMBER, dag_options="schedule=A, max_active_runs=1"
    )
    save_dag_cell(
        "t_concurrent.py", f"{IMPORTS}A = Asset('t_concurrent')\n{producer_source}{consumer_source}"
    )

    def run_cascade(number):
        with Client(workspace.load_endpoints()) as client:
            cascade = Cascade(client)
            cascade.trigger("t_producer", {"n": number})
            cascade.follow(60)
            return [run.task("work").value for run in cascade.get_runs("t_consumer")]

    with ThreadPoolExecutor(3) as executor:
        assert list(executor.map(run_cascade, range(3))) == [[0], [1], [2]]


def test_pagination(monkeypatch):
    monkeypatch.setattr(client_module, "PAGE_SIZE", 2)
    save_single_task_dag("t_pages", "pass", task_options="outlets=[Asset('t_pages')]")
    result = daglab.emit("t_pages", *({"n": number} for number in range(5)))
    assert [event.extra["n"] for event in result.events] == [0, 1, 2, 3, 4]


def test_truncated_task_list_keeps_failure(read_output):
    body = """
        @task
        def step(n):
            if n == 0:
                print(*range(50), sep="\\n")
            1 / (22 - n)
        for n in range(23):
            step(n)
    """
    save_dag("t_long", body)
    daglab.run("t_long")
    output = read_output()
    listed_suffixes = re.findall(r"^  step(?:__(\d+))? \|", output, re.MULTILINE)
    assert listed_suffixes == ["", *map(str, range(1, 19)), "22"]
    assert "3 more | 3 success" in output
    assert "ZeroDivisionError" in output
    assert "... 30 more lines" in output


def test_truncated_event_list(read_output):
    save_single_task_dag("t_pages", "pass", task_options="outlets=[Asset('t_pages')]")
    daglab.emit("t_pages", *({"n": number} for number in range(31)))
    assert re.search(r"'n': 9\b.*\n.* 11 more events.*\n.*'n': 21\b", read_output())
    daglab.events("t_pages")
    assert re.match(r"The last 25 of \d+ events", read_output())


def test_run_states_are_prefetched(monkeypatch):
    body = "assert triggering_asset_events[Asset('t_many')][0].extra['n'] % 5"
    save_single_task_dag("t_many", body, dag_options="schedule=Asset('t_many')")
    result = daglab.emit("t_many", *[{"n": number} for number in range(14)])
    runs_by_number = {run.triggering_events[0].extra["n"]: run for run in result.runs}
    with monkeypatch.context() as patch:
        patch.setattr(Client, "request", None)  # Any further request would raise.
        actual_states = {number: (run.state, run.states) for number, run in runs_by_number.items()}
    expected_states = {number: "success" if number % 5 else "failed" for number in range(14)}
    assert actual_states == {
        number: (state, {"work": state}) for number, state in expected_states.items()
    }
    daglab.remove("t_many.py")


def test_forget_deletes_history_and_keeps_paused_state(client):
    save_single_task_dag(
        "t_both", "pass", dag_options="schedule=Asset('t_left') & Asset('t_right')"
    )
    assert daglab.run("t_both").ok
    assert not daglab.emit("t_left").runs
    daglab.forget("t_both")
    assert not client.get_all_pages("/dags/t_both/dagRuns", "dag_runs")
    assert not daglab.emit("t_right").runs
    assert daglab.emit("t_left").runs
    daglab.pause("t_both")
    daglab.forget("t_both")
    assert client.get("/dags/t_both")["is_paused"]
    daglab.remove("t_both.py")


def test_partitioned_run_without_logical_date(read_output):
    body = "return get_current_context()['ds']"
    save_single_task_dag("t_keyed", body, dag_options="schedule=PartitionedAtRuntime()")
    daglab.run("t_keyed", partition_key="north")
    output = read_output()
    assert "`dag_run.partition_key`" in output
    assert "run_after" not in output
    daglab.remove("t_keyed.py")


def test_token_revoked_by_logout(workspace):
    endpoints = workspace.load_endpoints()
    with Client(endpoints) as client:
        authorization_header = client.create_authorization_header()
    with httpx.Client(base_url=endpoints.airflow_url, trust_env=False) as http:
        http.headers["Authorization"] = authorization_header
        assert http.get("/api/v2/dags").status_code == 200
        http.get(
            "/api/v2/auth/logout", headers={"Cookie": f"_token={authorization_header.split()[1]}"}
        )
        assert http.get("/api/v2/dags").status_code == 403


def test_expired_token_is_renewed(workspace):
    with Client(workspace.load_endpoints()) as client:
        client._http.headers["Authorization"] = "Bearer no-longer-valid"
        assert client.get("/dags/welcome")["dag_id"] == "welcome"


@pytest.mark.parametrize(
    ("call", "expected_message"),
    [
        (lambda: daglab.run("welcom"), "Did you mean `welcome`?"),
        (lambda: daglab.run(None), "`dag_id` must be a DAG id"),
        (lambda: daglab.emit("t_unknown"), "no asset `t_unknown`"),
        (
            lambda: (daglab.unpause("welcome"), daglab.run("welcome", {"a": {1}})),
            "only JSON values",
        ),
        (lambda: (daglab.pause("welcome"), daglab.run("welcome")), "`welcome` is paused"),
        (lambda: daglab.events("t_unknown", last=-1), "must be a positive integer"),
        (lambda: daglab.source("dags/t_unknown.py"), "does not exist"),
        (lambda: daglab.check("6.9"), "6.9"),
        (lambda: daglab.check("six"), '"6.2"'),
        (lambda: daglab.answer("6.q1", "z"), "'z'"),
    ],
)
def test_user_error_is_displayed(call, expected_message, read_output):
    call()
    _, title, message = read_output().partition("The command failed")
    assert title
    assert expected_message in message
