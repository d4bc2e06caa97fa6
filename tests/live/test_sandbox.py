"""Sandbox isolation, tested on files and a server that the tests create. No Airflow is needed.

tests/install/test_grader.py runs this file in the `grader` service, which uses UidSandbox.
"""

import os
import socket
import subprocess
import sys
import sysconfig
from pathlib import Path

import psutil
import pytest

from daglab import landlock
from daglab.course.package_paths import PACKAGE_DIRECTORY
from daglab.errors import DaglabError
from daglab.grading.runner import sandbox_selection
from daglab.grading.runner.bubblewrap import is_visible_in_sandbox
from daglab.grading.runner.limits import MB, Limits
from daglab.grading.runner.sandbox_base import build_environment, send_json
from daglab.grading.runner.sandbox_selection import (
    create_empty_sandbox,
    run_python,
    select_sandbox_class,
    verify_sandbox,
)
from daglab.grading.runner.uid_sandbox import UidSandbox
from daglab.stack.processes import is_alive
from support import ROOT
from support.classroom import (
    get_solution_files,
    make_lesson_notebook,
    run_grade_command,
    write_files,
)

SMALL_LIMITS = Limits(memory_mb=200, processes=5, disk_mb=32)
IS_UID_SANDBOX = select_sandbox_class() is UidSandbox
FAILING_BWRAP_SCRIPT = b"#!/bin/sh\necho 'bwrap: no namespaces' >&2; exit 1\n"
LIST_READABLE_PATHS = """
import os
def is_readable(path):
    try:
        os.close(os.open(path, os.O_RDONLY))
        return os.path.isfile(path) or os.listdir(path)
    except OSError:
        return False
print(list(filter(is_readable, {})))"""
WRITE_TEMP_FILE = """
import os
try:
    open("/tmp/full", "wb").write(b"x" * {})
finally:
    os.remove("/tmp/full")
print("written")"""

requires_bubblewrap = pytest.mark.skipif(IS_UID_SANDBOX, reason="needs the bubblewrap sandbox")
requires_uid_sandbox = pytest.mark.skipif(not IS_UID_SANDBOX, reason="runs in the `grader` service")


@pytest.fixture
def run_in_sandbox(bubblewrap):
    """Run Python source in a new sandbox, and return its last output line.

    "ROOT" in the source is replaced with the sandbox's directory.
    """

    def run_source(source):
        with create_empty_sandbox(SMALL_LIMITS) as sandbox:
            return run_python(sandbox, source.replace("ROOT", str(sandbox.root)))

    return run_source


def test_only_programs_are_readable(run_in_sandbox, tmp_path):
    results_directory = write_files(tmp_path, {"results/grades.csv": b"secret"}) / "results"
    private_paths = [
        results_directory,
        results_directory / "grades.csv",
        ROOT / "solutions",
        ROOT / "course",
        Path(__file__),
        PACKAGE_DIRECTORY / "checking",
        Path(sysconfig.get_path("purelib"), "daglab/material"),
    ]
    source = LIST_READABLE_PATHS.format([*map(str, private_paths), sys.executable])
    assert run_in_sandbox(source) == str([sys.executable])


def test_outside_paths_are_not_writable(run_in_sandbox, tmp_path):
    for path in ("ROOT/dags/new.py", tmp_path / "new", f"{sys.prefix}/new"):
        assert "Error: [Errno" in run_in_sandbox(f"open('{path}', 'w')")


def test_cleanup_removes_files_and_processes(run_in_sandbox):
    existing_processes = set(psutil.process_iter())
    source = (
        "import subprocess; subprocess.Popen(['/bin/sleep', '31.4'], start_new_session=True); "
        "print(open('/tmp/left-by-a-student', 'w').write('answer'))"
    )
    assert run_in_sandbox(source) == "6"
    assert run_in_sandbox("import os; print(os.path.exists('/tmp/left-by-a-student'))") == "False"
    new_processes = filter(is_alive, set(psutil.process_iter()) - existing_processes)
    command_lines = [process.as_dict(["cmdline"])["cmdline"] for process in new_processes]
    assert ["/bin/sleep", "31.4"] not in command_lines


def test_other_sandbox_is_not_readable(run_in_sandbox):
    with create_empty_sandbox(SMALL_LIMITS) as other_sandbox:
        sandbox_root = other_sandbox.root
        answer_path = (
            write_files(sandbox_root, {"dags/answer.py": b"secret"}) / "dags" / "answer.py"
        )
        assert run_python(other_sandbox, f"print(open('{answer_path}').read())") == "secret"
        paths = [str(path) for path in (sandbox_root, *sandbox_root.rglob("*"))]
        assert run_in_sandbox(LIST_READABLE_PATHS.format(paths)) == "[]"


def test_network_is_loopback_only(run_in_sandbox):
    assert run_in_sandbox("import psutil; print(list(psutil.net_if_addrs()))").count("'lo'") == 1
    assert run_in_sandbox("print(len(open('/proc/net/route').readlines()[1:]))") == "0"


def test_host_loopback_server_is_unreachable(run_in_sandbox):
    if IS_UID_SANDBOX and landlock.get_abi_version() < landlock.MIN_ABI_FOR_PORTS:
        pytest.skip("this kernel's Landlock has no rules for ports")
    with socket.create_server(("127.0.0.1", 0)) as server:
        source = f"import socket; socket.create_connection({server.getsockname()})"
        subprocess.run([sys.executable, "-c", source], check=True)
        assert run_in_sandbox(source).startswith(("ConnectionRefusedError", "PermissionError"))


def test_grader_process_is_inaccessible(run_in_sandbox):
    pid = os.getpid()
    for statement in (f"os.kill({pid}, 0)", f"open('/proc/{pid}/environ').read()"):
        assert "Error: [Errno" in run_in_sandbox(f"import os; {statement}")


def test_no_root_and_no_capabilities(run_in_sandbox):
    root_probe_source = "import os; print(os.getuid() == 0 and os.stat('/proc/sys').st_uid == 0)"
    assert run_in_sandbox(root_probe_source) == "False"
    permitted_capabilities = run_in_sandbox(
        "print(next(line.split()[1] for line in open('/proc/self/status') if 'CapPrm' in line))"
    )
    assert int(permitted_capabilities, 16) == 0


def test_process_limit(run_in_sandbox):
    source = "from subprocess import *; [Popen(['/bin/sleep', '30']) for _ in range({})]; print(1)"
    assert run_in_sandbox(source.format(10)) == "1"
    assert "BlockingIOError" in run_in_sandbox(source.format(60))


def test_memory_limit(run_in_sandbox):
    assert run_in_sandbox("b'x' * 300_000_000") == "MemoryError"


def test_disk_limit(run_in_sandbox):
    assert run_in_sandbox(WRITE_TEMP_FILE.format(20 * MB)) == "written"
    assert run_in_sandbox(WRITE_TEMP_FILE.format(40 * MB)) != "written"


def test_environment_is_not_inherited(monkeypatch):
    monkeypatch.setenv("CANVAS_TOKEN", "example-token")
    assert "example-token" not in str(build_environment())


@requires_uid_sandbox
def test_file_permissions_without_landlock(run_in_sandbox, monkeypatch):
    prepare_isolation = UidSandbox._prepare_isolation

    def prepare_without_landlock(self, ports):
        args, launch_config = prepare_isolation(self, ports)
        del launch_config["landlock"]
        return args, launch_config

    monkeypatch.setattr(UidSandbox, "_prepare_isolation", prepare_without_landlock)
    verify_sandbox([Path(__file__), Path.cwd(), ROOT / "course"])
    with pytest.raises(DaglabError, match="could read /var/log"):
        verify_sandbox([Path("/var/log")])


@requires_bubblewrap
def test_is_visible_in_sandbox(tmp_path):
    assert is_visible_in_sandbox(Path(sys.prefix, "results"))
    assert not is_visible_in_sandbox(tmp_path)
    assert not is_visible_in_sandbox(ROOT / "results")


def test_send_json_to_exited_process():
    with subprocess.Popen([sys.executable, "-c", ""], stdin=subprocess.PIPE) as process:
        assert process.wait() == 0
        send_json(process, {"late": True})
    assert process.stdin.closed  # closing did not raise BrokenPipeError


@requires_bubblewrap
@pytest.mark.parametrize(
    ("bwrap_script", "expected_error"),
    [(None, "not installed"), (FAILING_BWRAP_SCRIPT, "no namespaces")],
    ids=["missing", "failing"],
)
def test_grade_refuses_without_sandbox(tmp_path, bwrap_script, expected_error):
    write_files(tmp_path, {"ada.ipynb": make_lesson_notebook(0, get_solution_files("0.1"))})
    if bwrap_script:
        write_files(tmp_path, {"bwrap": bwrap_script}).joinpath("bwrap").chmod(0o755)
    environment = os.environ | {"PATH": str(tmp_path)}
    process = run_grade_command(tmp_path / "ada.ipynb", tmp_path / "out", env=environment)
    assert process.returncode == 1
    assert expected_error in process.stderr
    assert "`grader` service" in process.stderr
    assert not (tmp_path / "out" / "grades.csv").exists()


@requires_bubblewrap
@pytest.mark.parametrize(("value", "is_restricted"), [(b"1\n", True), (b"0\n", False)])
def test_apparmor_sysctl_remedy(tmp_path, monkeypatch, value, is_restricted):
    sysctl_path = "kernel/apparmor_restrict_unprivileged_userns"
    write_files(tmp_path, {"bwrap": FAILING_BWRAP_SCRIPT, sysctl_path: value})
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sandbox_selection, "_SYSCTL_DIRECTORY", tmp_path)
    with pytest.raises(DaglabError) as error_info:
        verify_sandbox()
    remedy = "sysctl kernel.apparmor_restrict_unprivileged_userns=0"
    assert (remedy in str(error_info.value)) == is_restricted
