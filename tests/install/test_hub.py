"""The setup in docs/hub.md, with a real JupyterHub and two students in Chromium."""

import os
import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from daglab.polling import wait_until
from daglab.stack.ports import find_free_ports
from daglab.stack.processes import find_processes
from daglab.workspace import Workspace
from support import COURSE, ROOT
from support.installation import build_clean_environment

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH"),
    pytest.mark.skipif(os.getuid() != 0, reason="requires root to spawn other users"),
]

UID_BY_STUDENT = {"student-a": 61001, "student-b": 61002}
ACCESS_OTHER_STACK_TEMPLATE = """
import httpx, os
def get_status(port, path):
    return httpx.get(f"http://127.0.0.1:{{port}}{{path}}", trust_env=False).status_code
is_accessible = os.access("{root}", os.X_OK)
print("got", get_status({airflow}, "/api/v2/dags"), get_status({minio}, "/shop"), is_accessible)"""


@pytest.fixture
def hub(installed_clone, python39_prefix):
    """The URL of a running hub, and each student's workspace.

    The students' accounts exist only in the hub's mount namespace.
    """
    clone, run_launcher = installed_clone
    base_directory = python39_prefix.parent
    run_launcher("install", "hub")
    passwd_text = Path("/etc/passwd").read_text()
    for student, uid in UID_BY_STUDENT.items():
        home = base_directory / student
        home.mkdir(mode=0o755)
        os.chown(home, uid, uid)
        passwd_text += f"{student}:x:{uid}:{uid}::{home}:/bin/sh\n"
    (base_directory / "passwd").write_text(passwd_text)
    ports = find_free_ports(["public", "hub", "proxy"])
    hub_url = f"http://127.0.0.1:{ports['public']}"
    documentation = (ROOT / "docs/hub.md").read_text()
    (documented_config,) = re.findall(r"```python\n(.*?)```", documentation, re.S)
    (base_directory / "jupyterhub_config.py").write_text(f"""\
{documented_config.replace("/opt/daglab", str(clone))}
c.JupyterHub.authenticator_class, c.Authenticator.allow_all = "dummy", True
c.JupyterHub.bind_url, c.JupyterHub.hub_port = "{hub_url}", {ports["hub"]}
c.ConfigurableHTTPProxy.api_url = "http://127.0.0.1:{ports["proxy"]}"
""")
    script = f"mount --bind passwd /etc/passwd && exec {clone}/.venv/bin/jupyterhub"
    hub_process = subprocess.Popen(
        ["unshare", "-m", "sh", "-c", script],
        cwd=base_directory,
        env=build_clean_environment(PATH=f"{os.environ['PATH']}:{python39_prefix}/bin"),
    )

    def is_hub_ready():
        with suppress(httpx.HTTPError):
            return httpx.get(f"{hub_url}/hub/login", trust_env=False).is_success
        return False

    try:
        wait_until(is_hub_ready, "the hub to start", 120)
        workspaces = {name: Workspace(base_directory / name / "daglab") for name in UID_BY_STUDENT}
        yield hub_url, workspaces
    finally:
        hub_process.terminate()
        hub_process.wait(60)


def open_student_page(browser, hub_url, student):
    """Log in as `student`, and return the page when it shows lesson 00."""
    page = browser.new_page(viewport={"width": 1300, "height": 900})
    page.goto(hub_url)
    page.locator("input[name=username]").fill(student)
    page.locator("input[name=password]").fill("any")
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("heading", name="00 Start here")).to_be_visible(timeout=180_000)
    return page


def run_cell(page, source):
    """Run `source` in the first code cell, and return the locator of its output."""
    expect(page.locator(".jp-Notebook-ExecutionIndicator")).to_have_attribute("data-status", "idle")
    page.locator(".jp-CodeCell .cm-content").first.click()
    page.keyboard.press("Control+a")
    page.keyboard.insert_text(source)
    page.keyboard.press("Control+Enter")
    return page.locator(".jp-CodeCell.jp-mod-active .jp-OutputArea")


def wait_for_stack_exit(workspace):
    wait_until(lambda: not find_processes(workspace, "airflow", "minio"), "the stack to stop", 60)


def test_students_have_isolated_stacks(hub):
    hub_url, workspaces = hub
    ((file_name, solution),) = COURSE.get_exercise("0.1").solution.items()
    expect.set_options(timeout=90_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        pages = {name: open_student_page(browser, hub_url, name) for name in UID_BY_STUDENT}
        for student, other_student in zip(UID_BY_STUDENT, reversed(UID_BY_STUDENT), strict=True):
            page, other_workspace = pages[student], workspaces[other_student]
            expect(run_cell(page, f"%%dag {file_name}\n{solution}")).to_contain_text("Saved")
            expect(run_cell(page, 'daglab.check("0.1")')).to_contain_text("0.1: passed")
            expect(run_cell(page, "daglab.sql('SELECT 6 * 7')")).to_contain_text("42")
            run_output = run_cell(page, 'daglab.unpause("welcome"); daglab.run("welcome")')
            expect(run_output).to_contain_text("run succeeded")
            with page.expect_popup() as popup_info:
                run_output.get_by_role("link", name="open_shop").click()
            airflow_page = popup_info.value
            expect(airflow_page.get_by_text("Returned value was: Welcome")).to_be_visible()
            assert airflow_page.url.startswith(f"{hub_url}/user/{student}/airflow/")
            airflow_page.goto(f"{hub_url}/user/{other_student}/airflow/api/v2/dags")
            expect(airflow_page.locator("body")).to_contain_text("403")
            airflow_page.close()
            source = ACCESS_OTHER_STACK_TEMPLATE.format(
                **other_workspace.load_endpoints().ports, root=other_workspace.root
            )
            expect(run_cell(page, source)).to_contain_text("got 401 403 False")

        first_student, second_student = UID_BY_STUDENT
        student_processes = [
            process
            for process in psutil.process_iter(["uids"])
            if process.info["uids"].real == UID_BY_STUDENT[first_student]
        ]
        pss_bytes = sum(process.memory_full_info().pss for process in student_processes)
        print(f"PSS of one student's processes: {pss_bytes // 2**20} MB")
        jupyter_process = next(
            process for process in student_processes if "daglab.stack.jupyter" in process.cmdline()
        )
        jupyter_process.kill()
        wait_for_stack_exit(workspaces[first_student])
        assert find_processes(workspaces[second_student], "airflow")
        pages[second_student].goto(f"{hub_url}/hub/home")
        pages[second_student].locator("#stop").click()
        wait_for_stack_exit(workspaces[second_student])
