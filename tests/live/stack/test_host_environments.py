"""The stack on a mount without owners, on NFS, on a full disk, and in a codespace."""

import os
import subprocess
import sys
from contextlib import suppress

import httpx
import pytest

import daglab
from daglab.errors import DaglabError
from daglab.notebook.commands.magic import save_dag_cell
from daglab.stack import codespaces, lifecycle
from daglab.stack.binary_cache import get_cache_directory
from daglab.stack.services import AIRFLOW, JUPYTER, MINIO
from support import COURSE
from support.kernel import run_in_kernel
from support.preload import SIMULATED_FILESYSTEM_SOURCE, compile_preload_library

pytestmark = pytest.mark.slow


def test_ownerless_mount_with_nfs_locks(cli_workspace, tmp_path):
    cli_workspace.environment |= {
        "LD_PRELOAD": compile_preload_library(SIMULATED_FILESYSTEM_SOURCE, tmp_path),
        "OWNERLESS_MOUNT": str(cli_workspace.root),
        "DAGLAB_DATA": str(get_cache_directory()),
        "XDG_DATA_HOME": str(tmp_path / "data"),
    }
    cli_workspace.start_services()
    assert cli_workspace.state_directory.stat().st_mode & 0o777 == 0o777
    solution = COURSE.get_exercise("0.1").solution["ex_0_1.py"]
    code = f"""
get_ipython().run_cell_magic("dag", "ex_0_1.py", {solution!r})
daglab.check("0.1")
print("result:", daglab.sql("SELECT 6 * 7")[0][0])
"""
    output = run_in_kernel(cli_workspace.get_status()["jupyter_url"], code)
    assert "0.1: passed" in output
    assert "result: 42" in output
    (private_directory,) = tmp_path.glob("data/daglab/workspaces/*")
    assert private_directory.stat().st_mode & 0o777 == 0o700
    assert (private_directory / "airflow" / "airflow.db").exists()


def test_codespace_reports_only_user_activity(cli_workspace, capsys):
    assert codespaces.report_activity(cli_workspace, 0) == 0  # JupyterLab has not started yet
    lifecycle.start_services(cli_workspace, [JUPYTER])
    endpoints = cli_workspace.load_endpoints()
    reported_time = codespaces.report_activity(cli_workspace, 0)
    capsys.readouterr()
    with httpx.Client(
        base_url=endpoints.get_local_url("jupyter"),
        headers={"Authorization": f"token {endpoints.jupyter_token}"},
        trust_env=False,
        timeout=60,
    ) as http:
        http.get("/api/contents/work").raise_for_status()  # an unattended tab polls like this
        assert codespaces.report_activity(cli_workspace, reported_time) == reported_time
        assert capsys.readouterr().out == ""

        kernel_id = http.post("/api/kernels").raise_for_status().json()["id"]
        kernel_time = codespaces.report_activity(cli_workspace, reported_time)
        assert kernel_time > reported_time
        assert "Last activity" in capsys.readouterr().out
        http.delete(f"/api/kernels/{kernel_id}").raise_for_status()

    os.utime(cli_workspace.work / COURSE.get_notebook_path(0).name)
    assert codespaces.report_activity(cli_workspace, kernel_time) > kernel_time
    assert "Last activity" in capsys.readouterr().out


@pytest.fixture
def small_disk_workspace(cli_workspace):
    """A workspace on a 200 MB tmpfs."""
    cli_workspace.root.mkdir()
    mount_command = ["mount", "-t", "tmpfs", "-o", "size=200m", "tmpfs", cli_workspace.root]
    if sys.platform != "linux" or subprocess.call(mount_command) != 0:
        pytest.skip("requires permission to mount a tmpfs")
    try:
        yield cli_workspace
        lifecycle.stop_services(cli_workspace)
    finally:
        subprocess.run(["umount", "--lazy", cli_workspace.root], check=True)


def test_start_after_disk_was_full(small_disk_workspace, capsys):
    lifecycle.start_services(small_disk_workspace, [AIRFLOW, MINIO])
    save_dag_cell("ex_0_1.py", COURSE.get_exercise("0.1").solution["ex_0_1.py"])
    daglab.unpause("welcome")
    filler_path = small_disk_workspace.root / "filler"
    with pytest.raises(OSError, match="No space left"):
        filler_path.write_bytes(bytes(200 * 2**20))
    with suppress(DaglabError):
        daglab.run("welcome", timeout=5)
    filler_path.unlink()

    lifecycle.start_services(small_disk_workspace, [AIRFLOW, MINIO])
    capsys.readouterr()
    daglab.check("0.1")
    assert "Exercise 0.1: passed" in capsys.readouterr().out
