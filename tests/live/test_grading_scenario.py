"""A class of ten, graded from two overlapping Canvas downloads and marked in two browser tabs."""

import csv
import io
import json
import re
import shutil
import signal
import subprocess
import zipfile
from contextlib import contextmanager

import pytest

from daglab.authoring.scaffold import create_course
from daglab.course import Course
from daglab.course.cells import parse_dag_cell
from support.classroom import DAGLAB_COMMAND, make_zip, read_grades, run_grade_command, write_files

pytestmark = [
    pytest.mark.slow,
    pytest.mark.usefixtures("bubblewrap"),
    pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium"),
]

SAVE_TIMEOUT_MS = 60_000
# Canvas id -> name. Exercise 90.1 is worth 3 points, and the written question 90.2 is worth 2.
NAMES = {
    101: "Okoro, Ada",
    102: "Lind, Bo",
    103: "Park, Cy",
    104: "Diaz, Dee",
    105: "Novak, Ed",
    106: "Müller, Flo",
    107: "Rossi, Gil",
    108: "Tran, Hao",
    109: "Silva, Ivo",
    110: "Khan, Jo",
}
WRITTEN_POINTS = {101: 2, 102: 1.5, 103: 1, 104: 2, 105: 0.5, 106: 1, 107: 0, 108: 2, 109: 1}
EXPECTED_SCORES = {
    101: "5",
    102: "3.9",  # the late fix of 90.1 earns 2.4, and the unchanged written answer is on time
    103: "4",  # a fresh copy with only the written answer keeps the earlier code answer
    104: "2",  # a readable upload replaces the truncated one
    105: "3.5",  # the late answer to 90.1 is worse, so the on-time answer is graded
    106: "1",
    107: "0",
    108: "1.6",  # the only upload is late
    109: "1",
    110: "0",  # an unedited notebook
}


def make_notebook(course, code=None, written=None):
    """Return the notebook of lesson 90 with `code` as answer 90.1 and `written` as 90.2."""
    notebook = json.loads(course.get_notebook_path(90).read_bytes())
    for cell in notebook["cells"]:
        if code and parse_dag_cell("".join(cell["source"])) and cell["id"] == "ex-90-1":
            cell["source"] = f"%%dag ex_90_1.py\n{code}"
        if written and cell["id"] == "written-90-2":
            cell["source"] = written
    return json.dumps(notebook).encode()


def make_file_name(student_id, upload_number, is_late=False):
    """Return the name that Canvas gives to an upload in a bulk download."""
    name = re.sub(r"\W", "", NAMES[student_id]).lower()
    late_marker = "_LATE" if is_late else ""
    return f"{name}{late_marker}_{student_id}_{upload_number}_90_refunds.ipynb"


def write_downloads(course, directory):
    """Write first.zip, second.zip and the Canvas gradebook export.csv to `directory`."""
    correct_source = course.get_exercise("90.1").solution["ex_90_1.py"]
    incorrect_source = correct_source.replace(", default=0", "")
    assert incorrect_source != correct_source

    def make_student_notebook(student_id, code=None):
        return make_notebook(course, code, f"The written answer of student {student_id}.")

    unchanged_uploads = {
        make_file_name(101, 9001): make_student_notebook(101, correct_source),
        make_file_name(106, 9006): make_student_notebook(106),
        make_file_name(107, 9007): make_student_notebook(107),
    }
    truncated_notebook = make_student_notebook(104)[:200]
    first_download = unchanged_uploads | {
        make_file_name(102, 9002): make_student_notebook(102, incorrect_source),
        make_file_name(103, 9003): make_notebook(course, correct_source),
        make_file_name(104, 9004): truncated_notebook,
        make_file_name(105, 9005): make_student_notebook(105, correct_source),
    }
    second_download = unchanged_uploads | {
        make_file_name(103, 9013): make_student_notebook(103),
        make_file_name(104, 9014): make_student_notebook(104),
        make_file_name(109, 9015): make_student_notebook(109),
        make_file_name(110, 9016): make_notebook(course),
        make_file_name(102, 9022, is_late=True): make_student_notebook(102, correct_source),
        make_file_name(105, 9025, is_late=True): make_student_notebook(105, incorrect_source),
        make_file_name(108, 9028, is_late=True): make_student_notebook(108),
    }
    gradebook_rows = [
        "Student,ID,SIS User ID,SIS Login ID,Section,Quiz (6),Refunds (7)",
        "    Points Possible,,,,,10,5",
        *(f'"{name}",{student_id},,,A,7,' for student_id, name in NAMES.items()),
    ]
    files = {
        "first.zip": make_zip(first_download, day=1),
        "second.zip": make_zip(second_download, day=2),
        "export.csv": "\n".join(gradebook_rows).encode(),
    }
    write_files(directory, files)


@contextmanager
def run_mark_command(course, output_directory):
    """Run `daglab mark`, yield the URL of its page, and stop it with SIGINT."""
    command = [*DAGLAB_COMMAND, "mark", "--out", str(output_directory)]
    with subprocess.Popen(command, cwd=course.root, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://\S+", process.stdout.readline())[0]
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate(timeout=60)
    assert process.returncode == 0


def read_scores_by_output(output_directory):
    """Return the scores by Canvas id, as each output file shows them."""

    def find_score(feedback_html):
        return re.search(r"([\d.]+) of 5 points", feedback_html)[1]

    gradebook_text = (output_directory / "gradebook-filled.csv").read_text(encoding="utf-8-sig")
    gradebook_rows = list(csv.DictReader(io.StringIO(gradebook_text)))
    assert "Quiz (6)" not in gradebook_rows[0]
    class_page = (output_directory / "class.html").read_text()
    class_page_scores = re.findall(r'\((\d+)\)</a></td>\s*<td class="\w+">([\d.]+)<', class_page)
    with zipfile.ZipFile(output_directory / "feedback.zip") as archive:
        archive_scores = {
            int(re.search(r"_(\d{3})_", name)[1]): find_score(archive.read(name).decode())
            for name in archive.namelist()
        }
    return {
        "grades.csv": {
            int(row["id"]): row["score"] for row in read_grades(output_directory).values()
        },
        "gradebook": {int(row["ID"]): row["Refunds (7)"] for row in gradebook_rows if row["ID"]},
        "class.html": {int(student_id): score for student_id, score in class_page_scores},
        "feedback": {
            int(path.stem[-3:]): find_score(path.read_text())
            for path in output_directory.glob("feedback/*.html")
        },
        "feedback.zip": archive_scores,
    }


def test_grade_and_mark_ten_students(tmp_path):
    from playwright.sync_api import expect, sync_playwright

    create_course(tmp_path / "course")
    course = Course(tmp_path / "course")
    write_downloads(course, tmp_path)
    output_directory = write_files(
        tmp_path / "results", {"marking.toml": b"late_penalty_percent = 20\n"}
    )

    def grade_download(name):
        options = ["--lessons", 90, "--jobs", 1]
        options += ["--gradebook", tmp_path / "export.csv", "--column", "Refunds (7)"]
        grade_process = run_grade_command(
            tmp_path / name, output_directory, *options, cwd=course.root
        )
        print(grade_process.stdout, grade_process.stderr)
        return grade_process

    def fill_field(tab, student_id, label, value):
        card = tab.locator("section", has_text=f"({student_id})")
        field = card.locator(".field", has=tab.get_by_label(label))
        field.get_by_label(label).fill(str(value))
        expect(field).to_contain_text("Saved.", timeout=SAVE_TIMEOUT_MS)

    assert grade_download("first.zip").returncode == 3
    assert read_grades(output_directory)["Diaz, Dee"]["90.1"] == ""

    with run_mark_command(course, output_directory) as url, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tabs = [browser.new_page(), browser.new_page()]
        for tab in tabs:
            tab.goto(f"{url}90.2")
        # Each tab saves a different field of one card. Bo is marked before the late upload.
        fill_field(tabs[0], 101, "Points", WRITTEN_POINTS[101])
        fill_field(tabs[1], 101, "Comment", "A clear explanation.")
        fill_field(tabs[1], 102, "Points", WRITTEN_POINTS[102])

        assert grade_download("second.zip").returncode == 3
        for tab in tabs:
            tab.reload()
        for student_id in range(103, 110):
            fill_field(tabs[student_id % 2], student_id, "Points", WRITTEN_POINTS[student_id])
        scores_while_marking = read_scores_by_output(output_directory)

    assert scores_while_marking == dict.fromkeys(scores_while_marking, EXPECTED_SCORES)
    assert "A clear explanation." in (output_directory / "feedback/okoro-ada-101.html").read_text()
    grade_process = grade_download("first.zip")
    assert grade_process.returncode == 0
    assert "of whom 0 to grade" in grade_process.stdout
    assert read_scores_by_output(output_directory) == scores_while_marking
