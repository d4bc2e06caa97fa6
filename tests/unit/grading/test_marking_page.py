"""`daglab mark`, tested through its HTTP server and in a browser."""

import html
import io
import json
import re
import shutil
import signal
import subprocess
import tomllib
import zipfile
from codecs import BOM_UTF8
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http import HTTPStatus

import httpx
import psutil
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from daglab.errors import DaglabError
from daglab.grading.manual import override_writer
from daglab.grading.manual.app import MAX_REQUEST_BYTES
from daglab.grading.manual.override_writer import MAX_COMMENT_LENGTH
from daglab.grading.manual.server import serve_marking_page
from support import ROOT
from support.classroom import DAGLAB_COMMAND, HTML_INJECTION, make_lesson_90_notebook

ADA_TEXT = f"It runs at each parse. {HTML_INJECTION}"
SUBMISSIONS = {
    "ada.ipynb": make_lesson_90_notebook("partly passed", ADA_TEXT),
    "bo.ipynb": make_lesson_90_notebook("passed", "I do not know."),
}
CARD_PATTERN = re.compile(r"""data-name="(.*?)" data-answer="(.*?)" data-values='(.*?)'>""")
requires_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="requires Chromium")


class Tab:
    """Simulates a browser tab that has loaded the page of one question."""

    def __init__(self, client, exercise_id="90.2"):
        self.client = client
        self.exercise_id = exercise_id
        self.html = client.get(exercise_id).raise_for_status().text
        self.cards = [
            {"name": html.unescape(name), "answer": digest, "values": json.loads(values)}
            for name, digest, values in CARD_PATTERN.findall(self.html)
        ]

    def save_field(self, name, field, value, card_index=0):
        """Send `value` for `field` of a card of `name`, and return the response."""
        card = [card for card in self.cards if card["name"] == name][card_index]
        update = {
            "exercise": self.exercise_id,
            "name": name,
            "answer": card["answer"],
            "field": field,
            "value": value,
            "previous_value": card["values"][field],
        }
        response = self.client.post("save", json=update)
        if response.is_success:
            card["values"][field] = response.json()["field_values"][field]
        return response


def create_client(url):
    return httpx.Client(base_url=url, trust_env=False, verify=False, timeout=60)


@contextmanager
def open_client(harness):
    with (
        serve_marking_page(harness.course, harness.output_directory) as url,
        create_client(url) as client,
    ):
        yield client


@contextmanager
def run_mark_command(harness):
    """Start `daglab mark`, and yield the process and its URL. Interrupt it at the end."""
    command = [*DAGLAB_COMMAND, "mark", "--out", harness.output_directory]
    with subprocess.Popen(
        command, cwd=harness.course.root, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process, re.search(r"http://\S+/", process.stdout.readline())[0]
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate()


def read_overrides(harness):
    return tomllib.loads(harness.read_output("marking.toml")).get("override", [])


def append_to_marking_file(harness, text):
    harness.write_file("out/marking.toml", harness.read_output("marking.toml") + text)


@pytest.fixture
def graded_class(private_harness):
    """A harness with results for Ada (2 points) and Bo (3 points), whose 90.2 is unmarked."""
    private_harness.grade(SUBMISSIONS)
    return private_harness


@pytest.fixture
def client(graded_class):
    with open_client(graded_class) as http_client:
        yield http_client


def test_start_page(client):
    response = client.get("", follow_redirects=True)
    assert response.url.path.endswith("/90.2")
    assert "2 to mark" in response.text
    assert "It runs at each parse." in response.text
    assert "Airflow parses it" in response.text  # the model answer
    assert HTML_INJECTION not in response.text


def test_unknown_exercise(client):
    response = client.get("90.3")
    assert response.status_code == HTTPStatus.BAD_REQUEST
    assert "90.1, 90.2" in response.text


def test_unreadable_upload_note(private_harness):
    truncated_notebook = SUBMISSIONS["bo.ipynb"][:100]
    private_harness.grade(SUBMISSIONS | {"bo.ipynb": truncated_notebook})
    with open_client(private_harness) as client:
        _, ada_card, bo_card = Tab(client).html.split("<section")
    assert "bo.ipynb" in bo_card
    assert ".ipynb" not in ada_card


def test_adjacent_text_is_shown(private_harness):
    notebook = json.loads(private_harness.course.get_notebook_path(90).read_bytes())
    notebook["cells"].append({"cell_type": "markdown", "id": "new", "source": ADA_TEXT})
    private_harness.grade({"ada.ipynb": json.dumps(notebook).encode()})
    with open_client(private_harness) as client:
        tab = Tab(client)
        assert html.escape(ADA_TEXT) in tab.html
        assert "1 to mark" in tab.html
        tab.save_field("ada", "points", "2")
    assert private_harness.scores == {"ada": "2"}


def test_save_updates_outputs(graded_class, client):
    original_text = "# Mine.\n" + graded_class.read_output("marking.toml")
    graded_class.write_file("out/marking.toml", original_text)
    tab = Tab(client)
    assert tab.save_field("ada", "points", "2").json() == {
        "status": "set by the instructor",
        "field_values": {"points": "2", "comment": ""},
        "unmarked_count": 1,
        "output_error": "",
        "overwrite_warning": "",
    }
    assert graded_class.scores == {"ada": "4", "bo": ""}
    tab.save_field("ada", "points", "1,5")
    tab.save_field("ada", "comment", "Say why.")
    tab.save_field("bo", "points", "0")
    response = Tab(client, "90.1").save_field("ada", "comment", "Try `default`.")
    assert response.json()["status"] == "partly passed"

    assert graded_class.scores == {"ada": "3.5", "bo": "3"}
    assert graded_class.read_output("marking.toml").startswith(original_text)
    assert len(read_overrides(graded_class)) == 3
    assert "Say why." in graded_class.read_output("feedback/ada.html")
    assert "Try `default`." in graded_class.read_output("feedback/ada.html")
    assert graded_class.grade() == {"ada": "3.5", "bo": "3"}
    assert graded_class.is_complete


def test_save_updates_lms_files(private_harness):
    gradebook = "Student,ID,Lab (7)\nAda,101,\n"
    private_harness.grade({"ada_101_9001_a.ipynb": SUBMISSIONS["ada.ipynb"]}, gradebook=gradebook)
    with open_client(private_harness) as client:
        tab = Tab(client)
        tab.save_field("Ada (101)", "points", "2")
        tab.save_field("Ada (101)", "comment", "Precise.")
        assert "Ada,101,4" in private_harness.read_output("gradebook-filled.csv")
        content = (private_harness.output_directory / "feedback.zip").read_bytes()
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        (feedback_file,) = archive.namelist()
        assert b"Precise." in archive.read(feedback_file)


def test_output_write_error_keeps_mark(graded_class, client):
    class_page = graded_class.output_directory / "class.html"
    class_page.unlink()
    class_page.mkdir()
    tab = Tab(client)
    assert tab.save_field("ada", "points", "2").json()["output_error"]
    assert read_overrides(graded_class)[0]["points"] == 2
    class_page.rmdir()
    assert not tab.save_field("ada", "points", "2").json()["output_error"]
    assert class_page.is_file()


def test_two_tabs_edit_different_fields(graded_class, client):
    first_tab, second_tab = Tab(client), Tab(client)
    first_tab.save_field("ada", "points", "2")
    response = second_tab.save_field("ada", "comment", "Good.")
    assert response.json()["field_values"] == {"points": "2", "comment": "Good."}
    first_tab.save_field("ada", "points", "")
    (override,) = read_overrides(graded_class)
    assert (override.get("points"), override["comment"]) == (None, "Good.")


def test_two_tabs_conflict(graded_class, client):
    first_tab, second_tab = Tab(client), Tab(client)
    first_tab.save_field("ada", "points", "2")
    response = second_tab.save_field("ada", "points", "1")
    assert (response.status_code, response.json()["current_value"]) == (HTTPStatus.CONFLICT, "2")
    assert graded_class.scores["ada"] == "4"
    assert second_tab.save_field("ada", "points", "2.0").is_success


def test_editor_conflict(graded_class, client):
    tab = Tab(client)
    append_to_marking_file(graded_class, '[[override]]\nstudent="ada"\nexercise=90.2\ncomment="A."')
    assert tab.save_field("ada", "comment", "B.").status_code == HTTPStatus.CONFLICT
    assert tab.save_field("ada", "points", "1").json()["field_values"]["comment"] == "A."


def test_editor_write_during_save(graded_class, client, monkeypatch):
    compare_and_replace = override_writer._compare_and_replace

    def edit_file_then_replace(*args):
        monkeypatch.setattr(override_writer, "_compare_and_replace", compare_and_replace)
        append_to_marking_file(
            graded_class, '[[override]]\nstudent="bo"\nexercise=90.2\npoints=1\n'
        )
        return compare_and_replace(*args)

    monkeypatch.setattr(override_writer, "_compare_and_replace", edit_file_then_replace)
    assert Tab(client).save_field("ada", "points", "2").is_success
    assert graded_class.scores == {"ada": "4", "bo": "4"}


def test_backup_is_kept_after_stale_editor_save(graded_class, client):
    stale_text = graded_class.read_output("marking.toml")
    tab = Tab(client)
    tab.save_field("ada", "comment", "Overwritten.")
    graded_class.write_file("out/marking.toml", stale_text)
    tab.save_field("bo", "comment", "First.")
    tab.save_field("bo", "comment", "Second.")
    backups = sorted(graded_class.output_directory.glob("backups/marking-*.toml"))
    comments = [tomllib.loads(path.read_text())["override"][0]["comment"] for path in backups]
    assert comments == ["Overwritten.", "Second."]


def test_stale_editor_save_is_reported(graded_class, client):
    tab = Tab(client)
    tab.save_field("ada", "points", "1")
    stale_text = graded_class.read_output("marking.toml")
    assert not tab.save_field("ada", "points", "2").json()["overwrite_warning"]
    graded_class.write_file("out/marking.toml", stale_text)
    expected_line = 'ada, 90.2, points: saved as "2", now "1"'
    assert expected_line in tab.save_field("bo", "points", "1").json()["overwrite_warning"]
    assert expected_line in html.unescape(Tab(client).html)
    graded_class.grade()
    assert expected_line in graded_class.stdout
    graded_class.grade()
    assert expected_line not in graded_class.stdout


def test_unrelated_edit_is_not_reported(graded_class, client):
    tab = Tab(client)
    tab.save_field("ada", "points", "1")
    tab.save_field("ada", "comment", "Cleared next.")
    append_to_marking_file(graded_class, '[[override]]\nstudent="bo"\nexercise=90.2\npoints=1\n')
    assert not tab.save_field("ada", "comment", "").json()["overwrite_warning"]


def test_two_servers_without_flock(graded_class, monkeypatch):
    monkeypatch.setattr("fcntl.flock", lambda *_: None)

    def save_points_repeatedly(client, name):
        tab = Tab(client)
        for points in ("0", "0.5", "1", "1.5", "2"):
            tab.save_field(name, "points", points).raise_for_status()

    with open_client(graded_class) as first_client, open_client(graded_class) as second_client:
        with ThreadPoolExecutor() as executor:
            list(executor.map(save_points_repeatedly, [first_client, second_client], ["ada", "bo"]))
        assert graded_class.scores == {"ada": "4", "bo": "5"}


def test_grade_while_page_is_open(graded_class):
    with open_client(graded_class) as client:
        tab = Tab(client)
        tab.save_field("ada", "points", "2")
        graded_class.grade({"cy.ipynb": make_lesson_90_notebook("failed")})
        index_text = graded_class.read_output("assignment.json")
        tab.save_field("bo", "points", "1")
        assert [card["name"] for card in Tab(client).cards] == ["ada", "bo", "cy"]
    assert graded_class.read_output("assignment.json") == index_text
    assert graded_class.scores == {"ada": "4", "bo": "4", "cy": "0"}


def test_resubmission_with_new_text(graded_class, client):
    old_tab = Tab(client)
    old_tab.save_field("ada", "points", "2")
    old_tab.save_field("ada", "comment", "Good.")
    resubmission = {"ada.ipynb": make_lesson_90_notebook("partly passed", "New.")}
    assert graded_class.grade(resubmission, day=2)["ada"] == ""
    assert "Good." not in graded_class.read_output("feedback/ada.html")
    assert old_tab.save_field("ada", "points", "0").status_code == HTTPStatus.GONE

    new_tab = Tab(client)
    assert "is not used here:</strong> 2 Good." in new_tab.html
    new_tab.save_field("ada", "comment", "Explain.")
    assert graded_class.scores["ada"] == ""
    new_tab.save_field("ada", "points", "1")
    assert graded_class.scores["ada"] == "3"
    assert [override["points"] for override in read_overrides(graded_class)] == [2, 1]


def test_resubmission_with_new_whitespace_and_comment(graded_class, client):
    tab = Tab(client)
    tab.save_field("ada", "points", "2")
    Tab(client, "90.1").save_field("ada", "points", "2.5")
    notebook = json.loads(make_lesson_90_notebook("partly passed", ADA_TEXT.replace(" ", "  ")))
    notebook["cells"][0]["source"] += "\n# One more comment."
    assert graded_class.grade({"ada.ipynb": json.dumps(notebook).encode()}, day=2)["ada"] == "4.5"
    assert tab.save_field("ada", "points", "1").is_success
    assert graded_class.scores["ada"] == "3.5"


def test_on_time_and_late_answers(private_harness):
    private_harness.grade(
        {
            "ada_101_9001_a.ipynb": make_lesson_90_notebook("passed", "On time."),
            "ada_LATE_101_9002_a.ipynb": make_lesson_90_notebook("passed", "Late."),
        }
    )
    with open_client(private_harness) as client:
        tab = Tab(client)
        assert "2 to mark" in tab.html
        tab.save_field("ada (101)", "points", "1.5", card_index=0)
        tab.save_field("ada (101)", "points", "1", card_index=1)
        assert [card["values"]["points"] for card in Tab(client).cards] == ["1.5", "1"]
    assert private_harness.scores == {"ada": "4.5"}


def test_clearing_card_keeps_toml_comments(graded_class, client):
    entry_template = '[[override]]\nstudent = "{}"\nexercise = "90.2"\npoints = 1{}\n'
    text = (
        entry_template.format("ada", "  # Ask Ada.")
        + "# About Bo.\n"
        + entry_template.format("bo", "")
    )
    append_to_marking_file(graded_class, text + "# Last line.\n")
    tab = Tab(client)
    for name in ("ada", "bo"):
        assert tab.save_field(name, "points", "").json()["status"] == "to be marked"
    assert read_overrides(graded_class) == []
    for comment in ("# Ask Ada.", "# About Bo.", "# Last line."):
        assert comment in graded_class.read_output("marking.toml")


def test_clearing_points_keeps_reason(graded_class, client):
    entry = '[[override]]\nstudent = "ada"\nexercise = "90.2"\npoints = 1\nreason = "Close."\n'
    append_to_marking_file(graded_class, entry)
    response = Tab(client).save_field("ada", "points", "")
    assert response.json()["field_values"] == {"points": "", "comment": "Close."}


@settings(
    max_examples=6,
    phases=[Phase.generate],
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(st.tuples(st.sampled_from(["ada", "bo"]), st.text(max_size=30)), max_size=3))
def test_comment_round_trip(graded_class, client, comments):
    comments = [("ada", ""), ("bo", '"""\n[points]\n"90.1" = 99 \\ \x1b\r\n\'>'), *comments]
    tab = Tab(client, "90.1")
    for name, comment in comments:
        assert tab.save_field(name, "comment", comment).is_success
    document = tomllib.loads(graded_class.read_output("marking.toml"))
    expected_comments = {
        name: text.strip() for name, text in dict(comments).items() if text.strip()
    }
    assert {
        entry["student"]: entry["comment"] for entry in read_overrides(graded_class)
    } == expected_comments
    assert document["points"] == {"90.1": 3, "90.2": 2}


@pytest.mark.parametrize("text", [None, "# Only a comment.", "override = []", "[points]\n90.1 = 3"])
def test_marking_file_layouts(graded_class, client, text):
    (graded_class.output_directory / "marking.toml").unlink()
    if text is not None:
        graded_class.write_file("out/marking.toml", text)
    tab = Tab(client)
    for name in ("ada", "bo"):
        assert tab.save_field(name, "points", "1").is_success
    assert graded_class.scores == {"ada": "3", "bo": "4"}


def test_windows_encoding_is_kept(graded_class, client):
    path = graded_class.write_file("out/marking.toml", BOM_UTF8 + b"[points]\r\n90.1 = 3\r\n")
    assert Tab(client).save_field("ada", "points", "1").is_success
    assert path.read_bytes().startswith(BOM_UTF8 + b"[points]\r\n")
    assert path.read_bytes().count(b"\n") == path.read_bytes().count(b"\r\n")


def test_group_has_one_card(private_harness):
    roster = "name,group\nAda,Red\nBo,Red\n"
    private_harness.grade({"red.ipynb": SUBMISSIONS["bo.ipynb"]}, class_list=roster)
    with open_client(private_harness) as client:
        tab = Tab(client)
        assert [card["name"] for card in tab.cards] == ["Red"]
        tab.save_field("Red", "points", "1")
    assert private_harness.scores == {"Ada": "4", "Bo": "4"}


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0", "0.3.0"])
def test_override_from_earlier_release(harness, release):
    shutil.copytree(ROOT / "tests/released" / release / "results", harness.output_directory)
    original_points = tomllib.loads(harness.read_output("marking.toml"))["points"]
    (override,) = read_overrides(harness)
    with open_client(harness) as client:
        tab = Tab(client, override["exercise"])
        assert override["reason"] in html.unescape(tab.html)
        assert tab.save_field("studentb (102)", "points", "1").is_success
        assert read_overrides(harness) == [override | {"points": 1}]
        assert tab.save_field("studentb (102)", "comment", "Better.").is_success
    assert "Better." in harness.read_output("feedback/studentb-102.html")
    assert tomllib.loads(harness.read_output("marking.toml"))["points"] == original_points
    assert harness.scores["studentb"] == "1"


def test_invalid_update_changes_nothing(graded_class, client):
    original_text = graded_class.read_output("marking.toml")
    tab = Tab(client)
    for points in ("3", "-1", "nan", "1e0", "two", "1.234"):
        assert "Enter a number from 0 to 2" in tab.save_field("ada", "points", points).text
    response = tab.save_field("ada", "comment", "x" * (MAX_COMMENT_LENGTH + 1))
    assert "has 20,001 characters; the limit is 20,000" in response.text
    response = tab.save_field("ada", "comment", "x" * MAX_REQUEST_BYTES)
    assert response.status_code == HTTPStatus.CONTENT_TOO_LARGE
    tab.cards[0]["name"] = "nobody"
    assert tab.save_field("nobody", "points", "1").status_code == HTTPStatus.GONE
    assert client.post("save", content="{").status_code == HTTPStatus.BAD_REQUEST
    assert graded_class.read_output("marking.toml") == original_text


@pytest.mark.parametrize("invalid_text", ["[points", ""])
def test_invalid_marking_file_is_not_overwritten(graded_class, client, invalid_text):
    original_text = graded_class.read_output("marking.toml")
    tab = Tab(client)
    graded_class.write_file("out/marking.toml", invalid_text)
    response = tab.save_field("ada", "points", "1")
    assert response.status_code == HTTPStatus.BAD_REQUEST
    assert "marking.toml" in response.text
    assert graded_class.read_output("marking.toml") == invalid_text
    graded_class.write_file("out/marking.toml", original_text)


def test_listens_on_loopback(client):
    sockets = psutil.Process().net_connections()
    addresses = {socket.laddr.ip for socket in sockets if socket.laddr.port == client.base_url.port}
    assert addresses == {"127.0.0.1"}


def test_token_is_required(client):
    for path in ("/", "/90.2", "/wrong/90.2", "/é/save", "/docs"):
        for method in ("GET", "POST"):
            response = client.request(method, client.base_url.copy_with(path=path), content="{}")
            assert response.status_code == HTTPStatus.FORBIDDEN
            assert "parse" not in response.text


def test_missing_results(harness):
    with pytest.raises(DaglabError, match="daglab grade"), open_client(harness):
        pass


@pytest.mark.slow
@pytest.mark.parametrize("signal_number", [signal.SIGHUP, signal.SIGKILL])
def test_outputs_are_current_after_termination(graded_class, signal_number):
    with run_mark_command(graded_class) as (process, url), create_client(url) as client:
        Tab(client).save_field("ada", "points", "2")
        process.send_signal(signal_number)
        process.wait()
    assert graded_class.scores == {"ada": "4", "bo": ""}


@pytest.mark.slow
@requires_chromium
def test_two_browser_tabs(graded_class):
    from playwright.sync_api import expect, sync_playwright

    with run_mark_command(graded_class) as (process, url), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        first_tab, second_tab = browser.new_page(), browser.new_page()
        first_tab.goto(url)
        second_tab.goto(url)
        first_ada_card, first_bo_card = first_tab.locator("section").all()
        second_ada_card, second_bo_card = second_tab.locator("section").all()
        expect(first_ada_card).to_contain_text(HTML_INJECTION)

        first_ada_card.get_by_label("Points").fill("5")
        expect(first_ada_card).to_contain_text("Enter a number from 0 to 2")
        first_ada_card.get_by_label("Points").fill("2")
        expect(first_ada_card).to_contain_text("Saved.")
        expect(first_tab.locator("nav")).to_contain_text("1 to mark")
        second_ada_card.get_by_label("Comment").fill("Correct.")
        expect(second_ada_card.get_by_label("Points")).to_have_value("2")

        first_ada_card.get_by_label("Comment").fill("Wrong.")
        first_ada_card.get_by_role("button", name="Use the other value").click()
        expect(first_ada_card.get_by_label("Comment")).to_have_value("Correct.")
        first_bo_card.get_by_label("Points").fill("0")
        expect(first_bo_card).to_contain_text("Saved.")
        second_bo_card.get_by_label("Points").fill("1")
        second_bo_card.get_by_role("button", name="Keep my value").click()
        expect(second_bo_card).to_contain_text("Saved.")
        assert graded_class.scores == {"ada": "4", "bo": "4"}

        second_tab.reload()
        expect(second_tab.locator("h1")).to_contain_text("Marking 90.2")
        expect(second_ada_card.get_by_label("Comment")).to_have_value("Correct.")
    assert process.returncode == 0
