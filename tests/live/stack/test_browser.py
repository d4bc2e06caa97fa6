"""Lesson 00 in JupyterLab and the Airflow UI, driven by Chromium like a new learner's session."""

import re
import shutil

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

from daglab.stack import processes
from support import COURSE

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")]

BREAKPOINT_CELL = """\
%%dag paused.py
from airflow.sdk import asset
@asset(schedule=None)
def paused():
    n = 6
    breakpoint()
    return n"""


def find_editor(page, text):
    """Return the locator of the first code cell editor that contains `text`."""
    return page.locator(".jp-CodeCell .cm-content", has_text=text).first


def replace_source(page, source):
    """Replace the content of the focused editor with `source`."""
    page.keyboard.press("Control+a")
    page.keyboard.insert_text(source)


def run_cell(page, text, new_source=None):
    """Run the cell that contains `text`, optionally with `new_source`. Return its output area."""
    expect(page.locator(".jp-Notebook-ExecutionIndicator")).to_have_attribute("data-status", "idle")
    find_editor(page, text).click()
    if new_source:
        replace_source(page, new_source)
    page.keyboard.press("Control+Enter")
    cell = page.locator(".jp-CodeCell.jp-mod-active")
    expect(cell.locator(".jp-InputPrompt")).to_have_text(re.compile(r"\[\d+\]"))
    return cell.locator(".jp-OutputArea")


def solve_exercise_with_kernel_restart(page):
    cells = nbformat.read(COURSE.get_notebook_path(0), as_version=4).cells
    starter_code = next(cell.source for cell in cells if cell.id == "ex-0-1")
    wrong_answer = starter_code.replace("...", 'return sum(b["price"] for b in basket)')
    correct_answer = starter_code.replace(
        "...", 'return sum(b["price"] * b["count"] for b in basket)'
    )
    expect(run_cell(page, "%load_ext daglab")).to_be_empty()
    run_cell(page, "%%dag ex_0_1.py", wrong_answer)
    expect(run_cell(page, 'daglab.check("0.1")')).to_contain_text("the sum of the prices")
    expect(run_cell(page, 'daglab.hint("0.1")')).to_contain_text("hint 1")
    save_output = run_cell(page, "%%dag ex_0_1.py", correct_answer)
    expect(save_output.locator(".dl svg")).to_contain_text("total")

    page.keyboard.press("0")
    page.keyboard.press("0")
    page.get_by_role("button", name="Confirm Kernel Restart").click()
    expect(page.locator(".jp-Dialog")).to_have_count(0)
    save_output = run_cell(page, "%%dag ex_0_1.py", f"# Mine.\n{correct_answer}")
    expect(save_output).to_contain_text("Saved dags/ex_0_1.py")
    expect(run_cell(page, 'daglab.check("0.1")')).to_contain_text("Exercise 0.1: passed")


def assert_task_link_opens_log(page, proxy_url):
    with page.expect_popup() as popup_info:
        run_cell(page, 'daglab.run("welcome")').get_by_role("link", name="open_shop").click()
    airflow_page = popup_info.value
    airflow_page.set_viewport_size({"width": 1300, "height": 900})
    expect(airflow_page.get_by_text("Returned value was: Welcome to Airflow")).to_be_visible()
    assert airflow_page.url.startswith(proxy_url)
    airflow_page.close()


def assert_completion_does_not_import_airflow(page):
    editor = find_editor(page, "%%dag ex_0_1.py")
    for typed_text, key, popup_selector, expected_text in [
        ("lake.read_", "Tab", ".jp-Completer", "read_json"),
        ("task.b", "Tab", ".jp-Completer", "branch_virtualenv"),
        ("task.sensor(", "Shift+Tab", ".jp-Tooltip", "poke_interval"),
    ]:
        editor.click()
        replace_source(page, "%%dag mine.py\nimport lake\nfrom airflow.sdk import task\n")
        page.keyboard.type(typed_text, delay=30)
        page.keyboard.press(key)
        expect(page.locator(f"{popup_selector}:visible")).to_contain_text(expected_text)
        page.keyboard.press("Escape")
        editor = find_editor(page, "%%dag mine.py")
    source = "import sys; print('Airflow loaded:', 'airflow' in sys.modules)"
    expect(run_cell(page, "%%dag mine.py", source)).to_contain_text("Airflow loaded: False")


def assert_debugger_accepts_input(page):
    run_cell(page, "Airflow loaded", BREAKPOINT_CELL)
    find_editor(page, "%%dag paused.py").click()
    replace_source(page, 'print("result", daglab.run("paused").xcom("paused"))')
    page.keyboard.press("Control+Enter")
    # JupyterLab keeps a submitted input box in the DOM for half a second.
    input_box = page.locator(".jp-Stdin-input:not(.jp-OutputArea-stdin-hiding *)")
    active_cell = page.locator(".jp-CodeCell.jp-mod-active")
    for command in ("!n *= 7", "c"):
        input_box.fill(command)
        input_box.press("Enter")
        expect(active_cell.locator("pre", has_text=f") {command}")).to_be_visible()
    expect(active_cell).to_contain_text("result 42")


def assert_notebook_restarts_services(page, workspace):
    processes.terminate_processes(workspace, "airflow", "minio")
    error_output = run_cell(page, 'print("result"', 'daglab.run("welcome") # down')
    expect(error_output).to_contain_text("daglab.start()")
    expect(run_cell(page, "# down", "daglab.start()")).to_contain_text("are ready")


def assert_progress_links_to_lesson(page):
    progress_output = run_cell(page, "daglab.progress()")
    expect(progress_output).to_contain_text("Next: exercise 0.2")
    progress_output.get_by_role("link", name="06 ").click()
    expect(
        page.locator(".lm-TabBar-tab", has_text=COURSE.get_notebook_path(6).name)
    ).to_be_visible()


def test_first_lesson_in_browser(cli_workspace):
    cli_workspace.start_services()
    status = cli_workspace.get_status()
    expect.set_options(timeout=30_000)
    requested_urls = set()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        # The viewport holds the whole lesson, because JupyterLab renders only visible cells.
        page = browser.new_page(viewport={"width": 1300, "height": 9000})
        page.context.on("request", lambda request: requested_urls.add(request.url))
        page.goto(status["jupyter_url"])
        expect(page.get_by_role("heading", name="00 Start here")).to_be_visible()

        solve_exercise_with_kernel_restart(page)
        assert_task_link_opens_log(page, status["airflow_proxy_url"])
        assert_completion_does_not_import_airflow(page)
        assert_debugger_accepts_input(page)
        assert_notebook_restarts_services(page, cli_workspace)
        assert_progress_links_to_lesson(page)
    cli_workspace.run_cli("stop")
    cli_workspace.start_services()
    assert "/lab?token=" in cli_workspace.get_status()["jupyter_url"]  # restores the open tabs
    http_urls = [url for url in requested_urls if url.startswith("http")]
    assert [url for url in http_urls if "//127.0.0.1:" not in url] == []
