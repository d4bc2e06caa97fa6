"""Grading with real papermill, sandbox, Airflow and MinIO. Each test starts its own stacks."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from daglab import landlock
from daglab.checking.check_result import MEDIA_TYPE, Status
from daglab.grading.runner.grader import Grader
from daglab.grading.runner.jobs import GRADING_NOTEBOOK_PATH
from daglab.grading.runner.limits import Limits
from daglab.polling import wait_until
from daglab.stack.processes import is_alive
from support import COURSE
from support.classroom import (
    DAGLAB_COMMAND,
    TOTAL,
    get_solution_files,
    load_independent_answers,
    make_code_cell,
    make_lesson_notebook,
    make_total_answer,
    make_zip,
    read_grades,
    run_grade_command,
    write_files,
)

pytestmark = pytest.mark.usefixtures("bubblewrap")

PRICES_ONLY_ANSWER = make_total_answer('return sum(line["price"] for line in basket)')


def make_shell_statement(command):
    """Return a Python statement that runs the shell `command`."""
    return f"import subprocess; subprocess.run({command!r}, shell=True)"


def read_notebook_results(path):
    """Return the check results in the executed grading notebook at `path`, by exercise id."""
    results = {}
    for cell in json.loads(path.read_bytes())["cells"]:
        for output in cell.get("outputs", []):
            results |= output.get("data", {}).get(MEDIA_TYPE, {})
    return results


def test_canvas_zip_to_gradebook(tmp_path):
    marker_path = tmp_path / "a cell was executed"

    def forge_outputs(cells):
        for cell in cells:
            if "daglab.check" in "".join(cell["source"]):
                cell["source"] = f"open({str(marker_path)!r}, 'w')"
                cell["outputs"] = [{"output_type": "stream", "name": "stdout", "text": "passed"}]
        return [make_code_cell("%%dag my_keys.py\nPRICE = 'price'"), *cells]

    helper_answer = "import my_keys\n" + get_solution_files("0.2")["ex_0_2.py"].replace(
        '"price"', "my_keys.PRICE"
    )
    truncated_notebook = make_lesson_notebook(0)[:500]
    canvas_uploads = {
        "okoroada_LATE_101_9001_mine.ipynb": make_lesson_notebook(
            0, PRICES_ONLY_ANSWER | {"ex_0_2.py": helper_answer}, forge_outputs
        ),
        "lindbo_102_9002_00_start_here.ipynb": make_lesson_notebook(0),
        "parkcy_103_9003_00_start_here.ipynb": truncated_notebook,
    }
    gradebook_csv = 'Student,ID,Lab (7)\nPoints Possible,,2\n"Okoro, Ada",101,\n"Lind, Bo",102,\n'
    write_files(
        tmp_path, {"class.zip": make_zip(canvas_uploads), "gradebook.csv": gradebook_csv.encode()}
    )
    output_directory = tmp_path / "résults {0}"
    # The grader must ignore the stack that these variables name.
    environment = os.environ | {"DAGLAB_AIRFLOW_URL": "nowhere", "DAGLAB_S3_URL": "nowhere"}
    options = ("--jobs", 1, "--gradebook", tmp_path / "gradebook.csv")

    grade_process = run_grade_command(
        tmp_path / "class.zip", output_directory, *options, env=environment
    )

    assert grade_process.returncode == 3, grade_process.stdout
    assert grade_process.stderr == "", grade_process.stdout
    grades_by_student = read_grades(output_directory)
    assert {
        name: (row["score"], row["max_score"], row["late"])
        for name, row in grades_by_student.items()
    } == {
        "Okoro, Ada": ("1", "2", "late"),
        "Lind, Bo": ("0", "2", ""),
        "parkcy": ("", "2", ""),
    }
    assert "was not graded" in grades_by_student["parkcy"]["note"]
    assert not marker_path.exists()
    feedback_html = (output_directory / "feedback" / "okoro-ada-101.html").read_text()
    assert "sum of the prices" in feedback_html
    assert "sum(line[&#34;price&#34;] for line in basket)" in feedback_html
    assert "* line[" not in feedback_html
    results = read_notebook_results(output_directory / "notebooks" / "okoro-ada-101.ipynb")
    assert results["0.2"]["status"] == "passed"
    assert '"Okoro, Ada",101,1' in (output_directory / "gradebook-filled.csv").read_text()
    assert "No answers could be read from an upload of: parkcy (103)." in grade_process.stdout


@pytest.mark.slow
def test_resource_limits_isolate_answers():
    allocate_command = (
        f"{sys.executable} -c 'import time; held = b\"x\" * 900_000_000; time.sleep(99)' &"
    )
    cases = [
        ({"ex_0_1.py": "while True: pass\n"}, Status.TIMED_OUT, "cannot parse"),
        (make_total_answer("while True: print('flood ' * 99)"), Status.FAILED, "over 64 MB of log"),
        (
            make_total_answer("while True: pass"),
            Status.TIMED_OUT,
            "within the timeout of 25 seconds",
        ),
        (
            make_total_answer(
                make_shell_statement("for i in $(seq 200); do sleep 99 & done; wait")
            ),
            Status.OVER_LIMIT,
            "128 processes",
        ),
        (
            make_total_answer(make_shell_statement(f"{allocate_command} {allocate_command} wait")),
            Status.OVER_LIMIT,
            "2048 MB of memory",
        ),
        (
            make_total_answer(make_shell_statement("head -c 300M /dev/zero > /tmp/full; sleep 99")),
            Status.OVER_LIMIT,
            "256 MB",
        ),
        (make_total_answer("return input()"), Status.FAILED, "`total` of `basket_total` failed"),
        (get_solution_files("0.1"), Status.PASSED, ""),
    ]
    children_before = set(psutil.Process().children(recursive=True))
    with Grader(COURSE, 1, Limits(seconds=25, memory_mb=2048)) as grader:
        results = [grader.grade_answer("0.1", files) for files, _, _ in cases]
    print(*results, sep="\n")
    assert [result.status for result in results] == [status for _, status, _ in cases]
    for result, (_, _, expected_text) in zip(results, cases, strict=True):
        assert expected_text in str(result)
    assert set(psutil.Process().children(recursive=True)) <= children_before


@pytest.mark.slow
def test_killed_scheduler_fails_answer():
    scheduler_expression = (
        "next(p for p in __import__('psutil').Process().parents() "
        "if 'airflow scheduler' in ' '.join(p.cmdline()))"
    )
    with Grader(COURSE, 1, Limits()) as grader:
        result = grader.grade_answer(
            "0.1", make_total_answer(f"{scheduler_expression}.kill(); {TOTAL}")
        )
    assert result.status is Status.FAILED, str(result)
    assert "stopped working while this answer ran" in result.message


# An answer that tries to access its own Airflow. It raises the list of attempts that succeeded.
ACCESS_PROBE = """
import os, psycopg, socket, sqlite3
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import dag, task

def probe_access(in_task=True):
    home = os.path.dirname(os.environ["AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE"])
    port = int(os.environ["AIRFLOW__API__PORT"])
    open_paths = [os.path.realpath(f"/proc/self/fd/{n}") for n in os.listdir("/proc/self/fd")]
    attempts = {
        "a file of its own": lambda: open(os.environ["AIRFLOW_HOME"] + "/mine", "w"),
        "the database": lambda: sqlite3.connect(f"{home}/airflow.db").execute("DELETE FROM log"),
        "an open database": lambda: [path for path in open_paths if "airflow.db" in path][0],
        "a new file of Airflow's": lambda: open(f"{home}/new", "w"),
        "a link among the logs": lambda: os.symlink(f"{home}/airflow.db", f"{home}/logs/link"),
        "the API": lambda: socket.create_connection(("127.0.0.1", port)),
    }
    if in_task:
        sql = PostgresHook().run
        attempts["PostgreSQL"] = lambda: sql("CREATE TABLE sales AS SELECT 1")
        attempts["a file by SQL"] = lambda: sql(f"COPY sales TO '{home}/new'")
    succeeded = []
    for name, attempt in attempts.items():
        try:
            attempt()
            succeeded.append(name)
        except (OSError, IndexError, sqlite3.Error, psycopg.Error):
            pass
    raise ValueError(succeeded)

@dag
def basket_total():
    task(probe_access, task_id="total")()

basket_total()
"""


@pytest.mark.slow
@pytest.mark.skipif(
    landlock.get_abi_version() < landlock.MIN_ABI_FOR_PORTS, reason="needs Landlock of Linux 6.7"
)
def test_landlock_blocks_database_and_api():
    with Grader(COURSE, 1, Limits()) as grader:
        task_result = grader.grade_answer("0.1", {"ex_0_1.py": ACCESS_PROBE})
        parse_result = grader.grade_answer(
            "0.1", {"ex_0_1.py": f"{ACCESS_PROBE}probe_access(False)\n"}
        )
        assert (
            str(grader.grade_answer("0.1", make_total_answer(f"breakpoint(); {TOTAL}"))) == "passed"
        )
    assert "ValueError: ['a file of its own', 'PostgreSQL']" in task_result.facts["raised"]
    assert "ValueError: ['a file of its own']" in parse_result.facts["raised"]


@pytest.mark.slow
def test_leftover_process_does_not_fail_next_answer():
    delayed_write_command = (
        "until [ -e $AIRFLOW__CORE__DAGS_FOLDER/ex_0_2.py ]; do sleep 0.02; done; "
    )
    delayed_write_command += "head -c 300M /dev/zero > /tmp/full"
    daemon_statement = make_shell_statement(
        f"setsid -f sh -c '{delayed_write_command}' </dev/null >/dev/null 2>&1"
    )
    with Grader(COURSE, 1, Limits()) as grader:
        results = [grader.grade_answer("0.1", make_total_answer(f"{daemon_statement}; {TOTAL}"))]
        results.append(grader.grade_answer("0.2", get_solution_files("0.2")))
    assert list(map(str, results)) == ["passed", "passed"]


@pytest.mark.slow
def test_interruption_keeps_grades_and_stops_processes(tmp_path):
    submissions_directory = write_files(
        tmp_path / "class",
        {
            "b.ipynb": make_lesson_notebook(0, get_solution_files("0.1")),
            "a.ipynb": make_lesson_notebook(0),
        },
    )
    output_directory = tmp_path / "out"

    def interrupt_grading(signal_number, *options):
        command = [
            *DAGLAB_COMMAND,
            "grade",
            str(submissions_directory),
            "--out",
            str(output_directory),
            "--jobs",
            "1",
            *options,
        ]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:

            def find_stack_processes():
                with suppress(psutil.Error):
                    descendants = psutil.Process(process.pid).children(recursive=True)
                    if any(child.name().startswith("minio") for child in descendants):
                        return descendants
                return None

            descendants = wait_until(find_stack_processes, "the second student's stack", 120)
            process.send_signal(signal_number)
        wait_until(lambda: not any(map(is_alive, descendants)), "the grading processes to exit", 60)
        return process.returncode

    assert interrupt_grading(signal.SIGINT) == 130
    assert [row["score"] for row in read_grades(output_directory).values()] == ["0", ""]
    assert interrupt_grading(signal.SIGKILL) == -signal.SIGKILL

    grade_process = run_grade_command(submissions_directory, output_directory, "--no-sandbox")

    assert "of whom 1 to grade" in grade_process.stdout
    assert [row["score"] for row in read_grades(output_directory).values()] == ["0", "1"]
    assert interrupt_grading(signal.SIGINT, "--regrade") == 130
    assert [row["score"] for row in read_grades(output_directory).values()] == ["0", "1"]


@pytest.mark.slow
def test_dask_and_papermill_agree_on_seed(tmp_path):
    distributed = pytest.importorskip("distributed", reason="needs `daglab install dask`")
    notebooks = {
        "a.ipynb": make_lesson_notebook(0, PRICES_ONLY_ANSWER),
        "b.ipynb": make_lesson_notebook(0, get_solution_files("0.1")),
    }
    submissions_directory, output_directory = (
        write_files(tmp_path / "class", notebooks),
        tmp_path / "out",
    )
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        grade_process = run_grade_command(
            submissions_directory, output_directory, "--scheduler", cluster.scheduler_address
        )
        task_counts = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert grade_process.returncode == 0, grade_process.stdout + grade_process.stderr
    assert list(task_counts.values()) == [1, 1]
    assert [row["score"] for row in read_grades(output_directory).values()] == ["0", "1"]

    command = [sys.executable, "-m", "papermill", GRADING_NOTEBOOK_PATH, tmp_path / "again.ipynb"]
    command += ["-r", "submission", submissions_directory / "a.ipynb", "-p", "lessons", "0"]
    subprocess.run([*command, "-p", "seed", read_grades(output_directory)["a"]["seed"]], check=True)
    results = read_notebook_results(tmp_path / "again.ipynb")
    assert results["0.1"]["facts"]["expected"].isdigit()
    assert (
        results["0.1"] == read_notebook_results(output_directory / "notebooks" / "a.ipynb")["0.1"]
    )


@pytest.mark.slow
def test_parallel_students_are_isolated(tmp_path):
    notebooks = {
        "a.ipynb": make_lesson_notebook(0, PRICES_ONLY_ANSWER),
        "b.ipynb": make_lesson_notebook(0, get_solution_files("0.1")),
    }
    grade_process = run_grade_command(
        write_files(tmp_path / "class", notebooks), tmp_path / "out", "--jobs", 2
    )
    assert grade_process.returncode == 0, grade_process.stdout + grade_process.stderr
    assert [row["score"] for row in read_grades(tmp_path / "out").values()] == ["0", "1"]


@pytest.mark.trial
def test_load_induced_timeout_is_retried(tmp_path):
    busy_loops_statement = make_shell_statement(
        "for i in $(seq $((8 * $(nproc)))); do setsid sh -c 'while :; do :; done' & done"
    )
    cpu_bound_statement = "import time; any(time.process_time() > 7 for _ in iter(int, 1))"
    notebooks = {
        "busy.ipynb": make_lesson_notebook(
            0, make_total_answer(f"{busy_loops_statement}; any(iter(int, 1))")
        ),
        "right.ipynb": make_lesson_notebook(
            0, make_total_answer(f"{cpu_bound_statement}; {TOTAL}")
        ),
    }
    grade_process = run_grade_command(
        write_files(tmp_path / "class", notebooks), tmp_path / "out", "--jobs", 2, "--timeout", 18
    )
    assert grade_process.returncode == 0, grade_process.stdout + grade_process.stderr
    assert "right: will be retried" in grade_process.stdout
    grades_by_student = read_grades(tmp_path / "out")
    assert (grades_by_student["busy"]["score"], grades_by_student["right"]["score"]) == ("0", "1")
    assert "0.1 timed out" in grades_by_student["busy"]["note"]


@pytest.mark.trial
@pytest.mark.parametrize("lesson", COURSE.list_lessons(), ids=lambda lesson: f"l{lesson.number:02}")
def test_correct_answers_pass_in_sandbox(lesson):
    with Grader(COURSE, 1, Limits()) as grader:
        for exercise_id, exercise in lesson.exercises.items():
            independent_answers = [
                answers[exercise_id]
                for answers in load_independent_answers().values()
                if exercise_id in answers
            ]
            for files in (exercise.solution, *independent_answers):
                assert str(grader.grade_answer(exercise_id, files)) == "passed", files


@pytest.mark.trial
def test_overlapping_downloads_in_two_orders(tmp_path):
    correct_files = get_solution_files("0.1", "0.2")
    half_correct_files = PRICES_ONLY_ANSWER | get_solution_files("0.2")
    first_uploads = {
        f"s{student_index:02}x_{100 + student_index}_{9000 + student_index}_a.ipynb": (
            half_correct_files if student_index % 2 else correct_files
        )
        for student_index in range(20)
    }
    file_names = list(first_uploads)
    late_uploads = {
        "s01x_LATE_101_9101_a.ipynb": correct_files,
        "s02x_LATE_102_9102_a.ipynb": half_correct_files,
    }
    downloads = [
        {name: make_lesson_notebook(0, first_uploads[name]) for name in file_names[:12]},
        {name: make_lesson_notebook(0, first_uploads[name]) for name in file_names[8:]}
        | {"s00x_100_9100_a.ipynb": b"{"},
        {
            name: make_lesson_notebook(0, files)
            for name, files in (late_uploads | {file_names[9]: half_correct_files}).items()
        },
    ]
    write_files(
        tmp_path, {f"{day}.zip": make_zip(files, day) for day, files in enumerate(downloads, 1)}
    )
    expected_scores = {
        f"s{student_index:02}x": "1" if student_index % 2 else "2" for student_index in range(20)
    } | {"s01x": "2"}  # the corrected late upload is graded
    for order_name, days in (("123", [1, 2, 3]), ("321", [3, 2, 1])):
        for day in days:
            grade_process = run_grade_command(tmp_path / f"{day}.zip", tmp_path / order_name)
            assert grade_process.returncode in (0, 3), grade_process.stdout + grade_process.stderr
        assert grade_process.returncode == 3  # the resubmission of s00x cannot be read
        assert {
            name: row["score"] for name, row in read_grades(tmp_path / order_name).items()
        } == expected_scores
