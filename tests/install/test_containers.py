"""`docker compose up` in a checkout that has CRLF line endings and an unusual owner uid."""

import json
import os
import re

import httpx
import pytest

from daglab.airflow_client.client import Client
from daglab.storage import Bucket
from daglab.workspace import Workspace
from support.compose import ComposeProject
from support.installation import build_nbval_arguments, copy_checkout, run_command, select_lessons
from support.kernel import run_in_kernel

pytestmark = pytest.mark.slow

SERVICE_NAMES = ("airflow", "minio", "jupyter")
# The first lesson, and the lesson whose DAGs pass the most data through the bucket.
DEFAULT_LESSONS = ("00", "07")


@pytest.fixture(scope="module")
def project(image, tmp_path_factory):
    directory = copy_checkout(tmp_path_factory.mktemp("course tést"), crlf=True)
    if os.getuid() == 0:
        run_command("chown", "-R", "4321:4322", directory)
        (directory / "work").mkdir()  # owned by root, like a missing mount that Docker creates
    with ComposeProject(directory, image) as compose_project:
        compose_project.start_services()
        yield compose_project


def get_jupyter_url(project):
    """Return the latest JupyterLab URL in the log of the `jupyter` container."""
    return re.findall(r"Lessons +(\S+)", project.run_compose("logs", "jupyter"))[-1]


@pytest.mark.parametrize("lesson", select_lessons(DEFAULT_LESSONS))
def test_lesson_passes_nbval(project, lesson):
    assert " passed" in project.run_python(*build_nbval_arguments(lesson))


def test_logged_urls_and_credentials(project):
    log = project.run_compose("logs", "jupyter")
    login_match = re.search(r"or (http\S+) with user (\w+), password (\w+)", log)
    airflow_url, username, logged_password = login_match.groups()
    jupyter_origin = f"http://127.0.0.1:{project.ports['jupyter']}"
    with httpx.Client(trust_env=False) as http:
        for password, expected_status in ((logged_password, 201), ("admin", 401)):
            credentials = {"username": username, "password": password}
            response = http.post(f"{airflow_url}/auth/token", json=credentials)
            assert response.status_code == expected_status
        assert "jupyter-config-data" in http.get(get_jupyter_url(project)).text
        assert httpx.get(f"{jupyter_origin}/api/contents", trust_env=False).status_code == 403
        status_html = run_in_kernel(get_jupyter_url(project), "import daglab; daglab.status()")
        (proxy_path,) = re.findall(r'href="([^"]+)"', status_html)
        proxy_url = jupyter_origin + proxy_path
        assert '<base href="/airflow/"' in http.get(f"{proxy_url}/").text
        assert http.get(f"{proxy_url}/api/v2/dags/welcome").json()["dag_id"] == "welcome"


def test_postgres_query(project):
    assert "42" in run_in_kernel(get_jupyter_url(project), "daglab.sql('SELECT 6 * 7')")


@pytest.mark.parametrize("service", SERVICE_NAMES)
def test_service_is_non_root_and_loopback_only(project, service):
    container_id = project.run_compose("ps", "-q", service).strip()
    (container,) = json.loads(run_command("docker", "inspect", container_id))
    (port_bindings,) = container["NetworkSettings"]["Ports"].values()
    assert port_bindings == [{"HostIp": "127.0.0.1", "HostPort": str(project.ports[service])}]
    assert container["State"]["Health"]["Status"] == "healthy"
    process_table = run_command("docker", "top", container["Id"], "-o", "pid,uid,comm")
    _header, *process_rows = process_table.splitlines()
    health_check_programs = ("curl", "runc")  # the engine runs these as the image's user
    uids = {
        uid
        for _, uid, program, *_ in map(str.split, process_rows)
        if not program.startswith(health_check_programs)
    }
    assert uids == {str(project.directory.stat().st_uid)}


def test_airflow_cannot_read_notebooks_or_jupyter_token(project):
    listing = project.run_compose("exec", "-T", "airflow", "ls", "-A", "/course")
    assert listing.split() == [".daglab", "dags"]
    connection_json = project.run_compose(
        "exec", "-T", "airflow", "cat", "/course/.daglab/connection.json"
    )
    endpoints = Workspace(project.directory).load_endpoints()
    assert endpoints.airflow_password in connection_json
    assert endpoints.jupyter_token not in connection_json


def test_file_ownership_and_persistence_after_restart(project):
    workspace = Workspace(project.directory)
    dag_source = (workspace.dags / "welcome.py").read_text().replace("welcome()", "kept()")
    run_in_kernel(
        get_jupyter_url(project),
        f"""
import daglab
%load_ext daglab
get_ipython().run_cell_magic("dag", "kept.py", {dag_source!r})
assert daglab.run("kept").ok
daglab.bucket().write("kept.txt", "still here")
daglab.answer("0.q1", "b")
""",
    )
    project.run_compose("down")
    assert (workspace.dags / "kept.py").exists()
    owners = {(path.lstat().st_uid, path.lstat().st_gid) for path in workspace.root.rglob("*")}
    assert owners == {(workspace.root.stat().st_uid, workspace.root.stat().st_gid)}
    project.start_services()
    with Client(workspace.load_endpoints()) as client:
        dag_runs = client.get_all_pages("/dags/kept/dagRuns", "dag_runs")
    assert [dag_run["state"] for dag_run in dag_runs] == ["success"]
    assert Bucket(workspace.load_endpoints()).read("kept.txt") == b"still here"
    progress_json = project.run_python("-c", "print(open('work/.daglab/progress.json').read())")
    assert json.loads(progress_json)["items"]["0.q1"] == {"choice": "b"}


def test_start_in_jupyter_container_launches_nothing(project):
    assert "already running" in project.run_python("-m", "daglab", "start", "--no-browser")
