"""The results directory loses nothing in an interruption, a crash or concurrent use."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest
from filelock import FileLock

from daglab.errors import DaglabError
from daglab.grading import batch
from daglab.grading.results import outputs, store
from daglab.grading.results.class_grades import load_class_grades
from daglab.grading.runner import jobs
from support import COURSE
from support.classroom import make_stub_notebook

BOTH_PASSED = make_stub_notebook(0, "passed", "passed")
ONE_PASSED = make_stub_notebook(0, "passed", "failed")
GRADEBOOK = 'Student,ID,Lab (7)\nPoints Possible,,2\n"Ada",101,\n'
OVERRIDE = '[[override]]\nstudent = "ada"\nexercise = "0.2"\npoints = 0.5\n'


@pytest.fixture
def without_flock(monkeypatch):
    """Simulate a mount on which every `flock` call succeeds."""
    monkeypatch.setattr(batch, "_lock_against_second_run", lambda _: nullcontext())


def run_before_first_call(monkeypatch, target, function_name, action):
    """Make the next call of `function_name` on `target` run `action` first."""
    original_function = getattr(target, function_name)

    def run_action_first(*args, **kwargs):
        monkeypatch.setattr(target, function_name, original_function)
        action()
        return original_function(*args, **kwargs)

    monkeypatch.setattr(target, function_name, run_action_first)


@pytest.mark.parametrize(
    "options", [{"regrade": True}, {"source": {"ada.ipynb": ONE_PASSED}, "day": 2}]
)
def test_interruption_keeps_grades(harness, options):
    harness.grade({"ada.ipynb": BOTH_PASSED}, gradebook=GRADEBOOK)
    harness.should_interrupt = True
    with pytest.raises(KeyboardInterrupt):
        harness.grade(**options)
    assert harness.scores == {"Ada": "2"}
    assert "Ada,101,2" in harness.read_output("gradebook-filled.csv")


def make_crashing_writer(allowed_write_count):
    """Return a `write_atomic` that raises SystemExit after `allowed_write_count` writes."""
    write_atomic = store.write_atomic
    completed_write_count = 0

    def write_or_crash(*args):
        nonlocal completed_write_count
        if completed_write_count >= allowed_write_count:
            raise SystemExit
        completed_write_count += 1
        write_atomic(*args)

    return write_or_crash


def test_crash_at_each_write(harness, monkeypatch):
    for write_count in itertools.count():
        harness.output_directory = harness.root / f"out{write_count}"
        harness.grade({"ada.ipynb": BOTH_PASSED, "bo.ipynb": BOTH_PASSED})
        write_or_crash = make_crashing_writer(write_count)
        try:
            with monkeypatch.context() as patch:
                for module in (store, outputs):
                    patch.setattr(module, "write_atomic", write_or_crash)
                harness.grade({"ada.ipynb": ONE_PASSED}, day=2)
            break
        except SystemExit:
            assert harness.scores in ({"ada": "2", "bo": "2"}, {"ada": "1", "bo": "2"})
        assert harness.grade({"ada.ipynb": ONE_PASSED}, day=2) == {"ada": "1", "bo": "2"}
        assert "ada decreased" in harness.stdout
    assert write_count > 5


def test_outputs_from_stale_snapshot(harness):
    harness.grade({"ada.ipynb": BOTH_PASSED})
    stale_snapshot = load_class_grades(COURSE, harness.output_directory)
    harness.grade({"bo.ipynb": ONE_PASSED})
    index_text = harness.read_output("assignment.json")
    outputs.print_report(outputs.write_outputs(stale_snapshot))
    assert harness.read_output("assignment.json") == index_text
    assert harness.scores == {"ada": "2", "bo": "1"}


def test_grade_during_output_write(harness, monkeypatch):
    harness.grade({"ada.ipynb": BOTH_PASSED})
    snapshot = load_class_grades(COURSE, harness.output_directory)
    run_before_first_call(
        monkeypatch, outputs, "render_reports", lambda: harness.grade({"bo.ipynb": ONE_PASSED})
    )
    outputs.write_outputs(snapshot)
    assert harness.scores == {"ada": "2", "bo": "1"}
    assert not (harness.output_directory / "feedback" / "backups").exists()


@pytest.mark.parametrize(
    ("target", "function_name"), [(jobs, "run_job"), (outputs, "render_reports")]
)
def test_mark_during_grade(harness, monkeypatch, target, function_name):
    run_before_first_call(
        monkeypatch, target, function_name, lambda: harness.write_file("out/marking.toml", OVERRIDE)
    )
    assert harness.grade({"ada.ipynb": ONE_PASSED}) == {"ada": "1.5"}


@pytest.mark.usefixtures("without_flock")
@pytest.mark.parametrize(
    ("target", "function_name"), [(store.Store, "save_index"), (batch, "run_jobs")]
)
def test_two_grade_runs_without_flock(harness, monkeypatch, target, function_name):
    harness.output_directory.mkdir()
    other_download = {"ada_101_9002_b.ipynb": make_stub_notebook(0, None, "passed")}
    other_download["bo_102_9003_a.ipynb"] = ONE_PASSED
    run_before_first_call(monkeypatch, target, function_name, lambda: harness.grade(other_download))
    scores = harness.grade({"ada_101_9001_a.ipynb": make_stub_notebook(0, "passed")})
    assert scores == {"ada": "2", "bo": "1"}
    assert harness.grade() == scores
    assert harness.jobs == []


def test_concurrent_result_appends(harness):
    harness.grade({"ada.ipynb": make_stub_notebook(0, "passed")})
    snapshots = [store.Store(harness.output_directory) for _ in range(8)]
    sender = snapshots[0].index.uploads[0].sender
    results = snapshots[0].list_results(sender)
    with ThreadPoolExecutor(len(snapshots)) as pool:
        list(pool.map(lambda snapshot: snapshot.add_results(sender, results), snapshots))
    assert len(store.Store(harness.output_directory).list_results(sender)) == 9


def test_second_grade_run_is_refused(harness):
    harness.output_directory.mkdir()
    with FileLock(harness.output_directory / ".lock"), pytest.raises(DaglabError, match="Another"):
        harness.grade({"ada.ipynb": BOTH_PASSED})


@pytest.mark.parametrize(
    ("file_name", "content", "expected_message"),
    [
        ("grades.csv", "student\n", "did not write"),
        ("assignment.json", '{"format": 2, "uploads": 3}', "is damaged"),
        ("assignment.json", '{"format": 99}', "newer daglab"),
    ],
)
def test_unusable_directory_is_unchanged(harness, file_name, content, expected_message):
    path = harness.write_file(f"out/{file_name}", content)
    with pytest.raises(DaglabError, match=expected_message):
        harness.grade({"ada.ipynb": BOTH_PASSED})
    assert path.read_text() == content


def test_damaged_results_are_regraded(harness):
    harness.grade({"ada.ipynb": ONE_PASSED})
    next(harness.output_directory.glob("marks/*.json")).write_text("[{")
    assert (harness.grade(), harness.checked_exercise_ids) == ({"ada": "1"}, ["0.1", "0.2"])
    assert next(harness.output_directory.glob("marks/backups/*")).read_text() == "[{"
