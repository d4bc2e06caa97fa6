"""JupyterLab on the host, first with Airflow and MinIO in containers and then with local ones."""

import os
import sys

import pytest

from daglab.stack import processes
from daglab.workspace import Workspace
from support.classroom import DAGLAB_COMMAND
from support.compose import ComposeProject
from support.installation import (
    build_clean_environment,
    build_nbval_arguments,
    copy_checkout,
    run_command,
    run_stack,
)
from support.kernel import run_in_kernel

pytestmark = pytest.mark.slow

RUN_WELCOME_SCRIPT = """
import daglab
from daglab.notebook.commands import session
daglab.unpause("welcome")
assert daglab.run("welcome").ok
print("runs:", len(session.get_client().get_all_pages("/dags/welcome/dagRuns", "dag_runs")))
"""


def test_switch_between_containers_and_local_stack(image, tmp_path):
    directory, environment = copy_checkout(tmp_path), build_clean_environment()
    directory.chmod(0o755)  # if root runs the tests, this covers a checkout that root owns
    run_options = {"cwd": directory, "env": environment}
    with ComposeProject(directory, image) as project:
        project.start_services("airflow")
        assert project.run_python("-c", "import os; print(os.getuid())", service="airflow") != "0\n"
        with run_stack(DAGLAB_COMMAND, directory, environment) as (_, status):
            assert not processes.find_processes(Workspace(directory), "airflow", "minio")
            nbval_output = run_command(sys.executable, *build_nbval_arguments("00"), **run_options)
            assert " passed" in nbval_output
            assert "runs: 2" in run_in_kernel(status["jupyter_url"], RUN_WELCOME_SCRIPT)
            reset_result = run_command(*DAGLAB_COMMAND, "reset", check=False, **run_options)
            assert "down --volumes" in reset_result.stderr

        project.run_compose("stop", "airflow")
        start_result = run_command(
            *DAGLAB_COMMAND, "start", "--detach", "--no-browser", check=False, **run_options
        )
        run_command(*DAGLAB_COMMAND, "stop", **run_options)
        assert "MinIO runs in a container" in start_result.stderr

        project.run_compose("down")
        with run_stack(DAGLAB_COMMAND, directory, environment) as (_, status):
            assert "runs: 1" in run_in_kernel(status["jupyter_url"], RUN_WELCOME_SCRIPT)

        project.start_services()
        assert "runs: 3" in project.run_python("-c", RUN_WELCOME_SCRIPT)


@pytest.mark.skipif(os.getuid() != 0, reason="requires root")
def test_root_only_directory_error(image, tmp_path):
    tmp_path.chmod(0o700)
    with ComposeProject(copy_checkout(tmp_path), image) as project:
        result = project.run_compose("run", "--rm", "-T", "setup", check=False)
    assert result.returncode
    assert "Only root can read the course directory" in result.stderr
