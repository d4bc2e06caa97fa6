"""The files of a course directory: git, a full disk, and helper modules of earlier releases."""

import resource
import shutil
import subprocess
import sys

import pytest

from daglab.stack import lifecycle
from daglab.stack.codespaces import unignore_learner_files
from daglab.workspace import Workspace
from support import COURSE, ROOT

LAKE_SOURCE = COURSE.get_shared_path("lake.py").read_text()
LAKE_SOURCE_0_3_0 = (ROOT / "tests/support/lake_0_3_0.txt").read_text()


@pytest.fixture
def empty_workspace(tmp_path):
    return Workspace(tmp_path, COURSE)


def list_staged_files(directory):
    """Run `git add -A` in a new repository in `directory`, and return the staged paths."""
    git_command = ["git", "-C", directory, "-c", "core.excludesFile=/dev/null"]
    subprocess.run([*git_command, "init", "--quiet"], check=True)
    subprocess.run([*git_command, "add", "-A"], check=True)
    return set(subprocess.check_output([*git_command, "ls-files"], text=True).splitlines())


def create_files(directory, *relative_paths):
    for relative_path in relative_paths:
        (directory / relative_path).parent.mkdir(parents=True, exist_ok=True)
        (directory / relative_path).touch()


def test_git_ignores_new_state_directory(empty_workspace):
    empty_workspace.ensure_endpoints()
    create_files(empty_workspace.root, "notes.txt")
    assert list_staged_files(empty_workspace.root) == {"notes.txt"}


def test_git_ignores_existing_state_directory(empty_workspace):
    create_files(empty_workspace.root, ".daglab/connection.json", ".daglab/airflow/secrets.json")
    lifecycle.stop_services(empty_workspace)
    assert list_staged_files(empty_workspace.root) == set()


def test_clone_ignores_grading_files(tmp_path):
    shutil.copy(ROOT / ".gitignore", tmp_path)
    create_files(
        tmp_path,
        "2027-01-07T1402_Grades-DATA101.csv",
        "Grades.xlsx",
        "DATA101-Week 1-4711.zip",
        "downloads/ada/06.ipynb",
        "week1/grades.csv",
        "work/results/grades.csv",
        "work/00.ipynb",
        "dags/mine.py",
        ".env",
        "src/new.py",
    )
    assert list_staged_files(tmp_path) == {".gitignore", "src/new.py"}


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="requires a git clone")
def test_clone_ignores_no_tracked_file():
    command = ["git", "ls-files", "--cached", "--ignored", "--exclude-from=.gitignore"]
    assert subprocess.check_output(command, cwd=ROOT, text=True) == ""


def test_codespace_tracks_learner_files(empty_workspace):
    root = empty_workspace.root
    shutil.copy(ROOT / ".gitignore", root)
    learner_files = {"work/00.ipynb", "work/.daglab/progress.json", "dags/sql/load.sql"}
    create_files(root, *learner_files)
    create_files(root, "work/results/grades.csv", "work/.daglab/a.lock", "dags/__pycache__/a.pyc")
    empty_workspace.ensure_endpoints()
    unignore_learner_files(empty_workspace)
    gitignore_files = {".gitignore", "work/.gitignore", "dags/.gitignore"}
    assert list_staged_files(root) == learner_files | gitignore_files


def test_init_after_full_disk(empty_workspace):
    """RLIMIT_FSIZE makes a write fail partway through a file, as a full disk does."""

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    command = [sys.executable, "-B", "-P", "-m", "daglab", "init", empty_workspace.root]
    failed_process = subprocess.run(
        command, preexec_fn=limit_file_size, capture_output=True, text=True
    )
    assert failed_process.returncode == 1
    assert "Traceback" not in failed_process.stderr
    assert list(empty_workspace.work.iterdir()) == []
    subprocess.run(command, check=True)
    for source_path in COURSE.notebook_paths.values():
        assert (empty_workspace.work / source_path.name).read_bytes() == source_path.read_bytes()


@pytest.mark.parametrize("byte_count", [0, 4096])
def test_truncated_notebook_is_restored(empty_workspace, byte_count):
    source_path = COURSE.get_notebook_path(0)
    empty_workspace.work.mkdir()
    (empty_workspace.work / source_path.name).write_bytes(source_path.read_bytes()[:byte_count])
    empty_workspace.copy_missing_files()
    assert (empty_workspace.work / source_path.name).read_bytes() == source_path.read_bytes()


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_outdated_helper_is_updated(empty_workspace, newline):
    paths = [empty_workspace.dags / "lake.py", empty_workspace.progress_directory / "saved/lake.py"]
    for path in paths:
        path.parent.mkdir(parents=True)
        path.write_text(LAKE_SOURCE_0_3_0, newline=newline)
    empty_workspace.copy_missing_files()
    assert [path.read_text() for path in paths] == [LAKE_SOURCE, LAKE_SOURCE]


def test_edited_helper_is_kept(empty_workspace):
    edited_source = LAKE_SOURCE_0_3_0 + "MY_PREFIX = 'orders/'\n"
    empty_workspace.dags.mkdir()
    (empty_workspace.dags / "lake.py").write_text(edited_source)
    empty_workspace.copy_missing_files()
    assert (empty_workspace.dags / "lake.py").read_text() == edited_source
