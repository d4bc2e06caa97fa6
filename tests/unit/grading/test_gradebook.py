"""Tests of each LMS's download and gradebook sheet.

In a sheet template, @1, @2 and @3 are the grade cells of the three students.
"""

import csv
import io
from datetime import datetime
from itertools import zip_longest

import pytest
from hypothesis import given
from hypothesis import strategies as st

from daglab.errors import DaglabError
from daglab.grading.results.gradebook_export import build_gradebook_export
from daglab.grading.submissions.archive_reader import SubmittedFile
from daglab.grading.submissions.gradebook import parse_gradebook
from daglab.grading.submissions.lms import brightspace
from daglab.grading.submissions.student_resolver import UnresolvedSubmissionsError
from support.classroom import make_stub_notebook

CANVAS = """\
Student,ID,SIS User ID,SIS Login ID,Section,Notes,Quiz (11),Assets (12),Override Score
,,,,,,,Manual Posting,
    Points Possible,,,,,,5.00,2.00,(read only)
"Okoro, Ada",101,00017,aokoro,A,Ill,4.00,@1,80
"Lind, Bo",102,00018,blind,A,,3.00,@2,60
"Park, Çy",103,00019,cpark,B,,,@3,
"""
CANVAS_FILLED = """\
Student,ID,SIS User ID,SIS Login ID,Section,Assets (12)
    Points Possible,,,,,2.00
"Okoro, Ada",101,00017,aokoro,A,@1
"Lind, Bo",102,00018,blind,A,@2
"Park, Çy",103,00019,cpark,B,@3
"""
MOODLE = """\
Identifier,Full name,Email address,Status,Grade,Maximum Grade,Marking workflow state (Release),\
Last modified (submission),Last modified (grade),Feedback comments
Participant 1,Ada Okoro,ada@example.org,Submitted,@1,2.00,In marking,-,-,Old comment
Participant 2,Bo Lind,bo@example.org,Submitted,@2,2.00,In marking,-,-,
Participant 3,Cy Park,cy@example.org,No submission,@3,2.00,In marking,-,-,
"""
MOODLE_FILLED = """\
Identifier,Full name,Email address,Grade,Maximum Grade,Last modified (grade)
Participant 1,Ada Okoro,ada@example.org,@1,2.00,-
Participant 2,Bo Lind,bo@example.org,@2,2.00,-
Participant 3,Cy Park,cy@example.org,@3,2.00,-
"""
MOODLE_GROUPS = """\
Identifier,Full name,Group,Grade,Maximum Grade
Participant 1,Ada Okoro,Team Red,@1,2.00
Participant 2,Bo Lind,Team Red,@2,2.00
Participant 3,Cy Park,Team Blue,@3,2.00
"""
MOODLE_ANONYMOUS = """\
Identifier,Status,Grade,Maximum Grade
Participant 1,Submitted,@1,2.00
Participant 2,Submitted,@2,2.00
Participant 3,Submitted,@3,2.00
"""
BLACKBOARD = """\
Last Name,First Name,Username,Student ID,Quiz [Total Pts: 5 Letter] |811,\
Assets [Total Pts: 2 Score] |812,Feedback to Learner
Okoro,Ada,a_okoro,17,B,@1,Old comment
Lind,Bo,blind,18,,@2,
Park,Cy,cpark,19,C,@3,
"""
BLACKBOARD_FILLED = """\
Last Name,First Name,Username,Student ID,Assets [Total Pts: 2 Score] |812
Okoro,Ada,a_okoro,17,@1
Lind,Bo,blind,18,@2
Park,Cy,cpark,19,@3
"""
BRIGHTSPACE = """\
OrgDefinedId,Last Name,First Name,Quiz Points Grade,\
Assets Points Grade <Numeric MaxPoints:2 Weight:5>,End-of-Line Indicator
#017,Okoro,Ada,4,@1,#
#018,Lind,Bo,3,@2,#
#019,Park,Cy,,@3,#
"""
BRIGHTSPACE_FILLED = """\
OrgDefinedId,Last Name,First Name,Assets Points Grade <Numeric MaxPoints:2 Weight:5>,\
End-of-Line Indicator
#017,Okoro,Ada,@1,#
#018,Lind,Bo,@2,#
#019,Park,Cy,@3,#
"""
TWO_POINTS = make_stub_notebook(0, "passed", "passed")
ONE_POINT = make_stub_notebook(0, "passed")
ZERO_POINTS = make_stub_notebook(0, "failed")
TRUNCATED_NOTEBOOK = ZERO_POINTS[:9]  # invalid JSON
CANVAS_FILES = {"okoroada_101_9001_a.ipynb": TWO_POINTS, "lindbo_LATE_102_9002_a.ipynb": ONE_POINT}
BLACKBOARD_FILES = {
    "Lab_1_a_okoro_attempt_2026-10-09-10-00-00_z.ipynb": ZERO_POINTS,
    "Lab_1_a_okoro_attempt_2026-10-10-10-00-00_a.ipynb": TWO_POINTS,
    "Lab_1_a_okoro_attempt_2026-10-10-10-00-00.txt": b"Name: Ada Okoro (a_okoro)\r\nAssignment:",
    "Lab_1_blind_attempt_2026-10-10-11-00-00_a.ipynb": ONE_POINT,
}
BRIGHTSPACE_FILES = {
    "501-77 - Ada Okoro - Oct 10, 2026 1022 AM/z.ipynb": ZERO_POINTS,
    "501-77 - Ada Okoro - Oct 10, 2026 105 PM/a.ipynb": TWO_POINTS,
    "502-77 - Bo Lind - Oct 9, 2026 1159 PM - a.ipynb": ONE_POINT,
    "index.html": b"",
}
DUTCH_BRIGHTSPACE_FILES = {
    "501-77 - Ada Okoro - 9 oktober 2026 1022/a.ipynb": ZERO_POINTS,
    "501-77 - Ada Okoro - 10 oktober 2026 905/a.ipynb": TWO_POINTS,
}
NAMED_FILES = {"aokoro.ipynb": TWO_POINTS, "bo.ipynb": ONE_POINT, "C\u0327y.ipynb": ZERO_POINTS}


def make_moodle_files(*senders):
    """Return a Moodle download in which the first of `senders` has 2 points, and the second 1."""
    return {
        f"{sender}_assignsubmission_file/a.ipynb": notebook
        for sender, notebook in zip(senders, (TWO_POINTS, ONE_POINT), strict=False)
    }


def render_export(template, *grades):
    """Return `template` with `grades` in its first grade cells, and the other cells blank."""
    for number, grade in zip_longest((1, 2, 3), grades, fillvalue=""):
        template = template.replace(f"@{number}", grade)
    return template


def render_filled_sheet(template, *grades):
    """Return `template` with `grades`, without the rows whose grade is missing or None."""
    for number, grade in enumerate(grades, start=1):
        if grade is not None:
            template = template.replace(f"@{number}", grade)
    return "".join(
        line
        for line in template.splitlines(keepends=True)
        if not any(f"@{number}" in line for number in (1, 2, 3))
    )


def read_filled_sheet(harness):
    return harness.read_output("gradebook-filled.csv")


def split_canvas_names(template):
    """Return a Canvas `template` with the columns LastName and FirstName."""
    template = template.replace("Student,", "LastName,FirstName,").replace(",,,,,", ",,,,,,")
    return template.replace('"', "").replace(", ", ",")


def replace_in_canvas_sheets(old_text, new_text):
    """Return the Canvas export and its filled sheet, with `old_text` replaced by `new_text`."""
    return CANVAS.replace(old_text, new_text), CANVAS_FILLED.replace(old_text, new_text)


ANONYMOUS_MOODLE_FILES = make_moodle_files("Participant_2", "Participant_1")
SUFFIX_FILES = {"okoroadajr_101_9001_a.ipynb": TWO_POINTS}
CASES = {
    "Canvas": (CANVAS, CANVAS_FILLED, CANVAS_FILES, ["2", "1"]),
    "Canvas, two name columns": (
        split_canvas_names(CANVAS),
        split_canvas_names(CANVAS_FILLED),
        CANVAS_FILES,
        ["2", "1"],
    ),
    "Canvas, ids from Excel": (
        *replace_in_canvas_sheets(",101,", ",101.0,"),
        CANVAS_FILES,
        ["2", "1"],
    ),
    "Canvas, suffix reordered": (
        *replace_in_canvas_sheets("Okoro, Ada", "Okoro Jr., Ada"),
        SUFFIX_FILES,
        ["2"],
    ),
    "Canvas, suffix only in file": (CANVAS, CANVAS_FILLED, SUFFIX_FILES, ["2"]),
    "Canvas, named files": (CANVAS, CANVAS_FILLED, NAMED_FILES, ["2", "1", "0"]),
    "Moodle": (MOODLE, MOODLE_FILLED, make_moodle_files("A. Okoro_1", "Bo Lind_2"), ["2", "1"]),
    "Moodle, groups": (
        MOODLE_GROUPS,
        MOODLE_GROUPS,
        make_moodle_files("Team Red_3", "Team Blue_1"),
        ["2", "2", "1"],
    ),
    "Moodle, anonymous": (
        MOODLE_ANONYMOUS,
        MOODLE_ANONYMOUS.replace("Status,", "").replace("Submitted,", ""),
        ANONYMOUS_MOODLE_FILES,
        ["1", "2"],
    ),
    "Moodle, names revealed": (MOODLE, MOODLE_FILLED, ANONYMOUS_MOODLE_FILES, ["1", "2"]),
    "Blackboard": (BLACKBOARD, BLACKBOARD_FILLED, BLACKBOARD_FILES, ["2", "1"]),
    "Brightspace": (BRIGHTSPACE, BRIGHTSPACE_FILLED, BRIGHTSPACE_FILES, ["2", "1"]),
    "Brightspace, Dutch": (BRIGHTSPACE, BRIGHTSPACE_FILLED, DUTCH_BRIGHTSPACE_FILES, ["2"]),
}
each_lms_case = pytest.mark.parametrize(
    ("export", "filled_template", "files", "grades"), CASES.values(), ids=CASES
)


@each_lms_case
def test_filled_sheet_has_only_known_scores(harness, export, filled_template, files, grades):
    column = "Assets" if "Quiz" in export else None
    harness.grade(files, gradebook=render_export(export, "0.5", "", "1.5"), column=column)
    assert read_filled_sheet(harness) == render_filled_sheet(filled_template, *grades)
    assert harness.is_complete


@each_lms_case
def test_gradebook_added_after_download(harness, export, filled_template, files, grades):
    harness.grade(files)
    harness.grade(gradebook=render_export(export), column="Assets" if "Quiz" in export else None)
    assert read_filled_sheet(harness) == render_filled_sheet(filled_template, *grades)
    assert harness.jobs == []


@pytest.mark.parametrize(
    ("case_name", "expected_step"),
    [
        ("Canvas", "Save Changes"),
        ("Moodle", "Allow updating records that have been modified more recently"),
        ("Blackboard", "Work Offline"),
        ("Brightspace", "Enter Grades"),
    ],
)
def test_import_steps_are_printed(harness, case_name, expected_step):
    export, _, files, _ = CASES[case_name]
    harness.grade(
        files, gradebook=render_export(export), column="Assets" if "Quiz" in export else None
    )
    assert expected_step in harness.stdout


def test_blackboard_utf16_with_tabs(harness):
    def encode_utf16_tsv(text):
        return text.replace(",", "\t").replace("\n", "\r\n").encode("utf-16")

    harness.grade(
        BLACKBOARD_FILES, gradebook=encode_utf16_tsv(render_export(BLACKBOARD)), column="812"
    )
    content = (harness.output_directory / "gradebook-filled.csv").read_bytes()
    assert content == encode_utf16_tsv(render_filled_sheet(BLACKBOARD_FILLED, "2", "1"))


def test_localized_moodle_worksheet(harness):
    header = "\ufeffID;Vollständiger Name;Bewertung;Bestwertung;Zuletzt geändert (Bewertung)"
    export = f"{header};Feedback als Kommentar\nTeilnehmer/in2;Bo Lind;;5,00;-;Gut\n"
    harness.grade(make_moodle_files("Al_1", "Bo Lind_2"), gradebook=export, column="Bewertung")
    assert read_filled_sheet(harness) == f"{header}\nTeilnehmer/in2;Bo Lind;2,5;5,00;-\n"
    assert "scaled from a maximum of 2 to the gradebook's maximum of 5." in harness.stdout
    assert "'Semicolon'" in harness.stdout


def test_rows_without_score_are_omitted(harness):
    files = CANVAS_FILES | {"lindbo_102_9003_a.ipynb": make_stub_notebook(0, "ungraded")}
    harness.grade(files, gradebook=render_export(CANVAS, "EX", "1.00"), column="12")
    assert read_filled_sheet(harness) == render_filled_sheet(CANVAS_FILLED)
    for text in ("(101) is excused", "(102) has no score yet", "Çy (103) has no submission"):
        assert text in harness.stdout


def test_student_without_row_is_incomplete(harness):
    files = CANVAS_FILES | {"dee_104_9004_a.ipynb": ONE_POINT}
    harness.grade(files, gradebook=render_export(CANVAS), column="12")
    assert read_filled_sheet(harness) == render_filled_sheet(CANVAS_FILLED, "2", "1")
    assert "(104) matches no gradebook row" in harness.stdout
    assert not harness.is_complete


@pytest.mark.parametrize(("exported_grade", "expected_grade"), [("", ""), ("1.50", None)])
def test_unreadable_upload_writes_no_score(harness, exported_grade, expected_grade):
    files = CANVAS_FILES | {"okoroada_101_9001_a.ipynb": b""}
    harness.grade(files, gradebook=render_export(CANVAS, exported_grade), column="12")
    assert read_filled_sheet(harness) == render_filled_sheet(CANVAS_FILLED, expected_grade, "1")
    assert not harness.is_complete


def test_canvas_group_needs_class_list(harness):
    files = {"airflow1_102_9001_a.ipynb": TWO_POINTS}
    options = {"gradebook": render_export(CANVAS), "column": "Assets"}
    with pytest.raises(UnresolvedSubmissionsError, match="102 belongs to Lind, Bo"):
        harness.grade(files, **options)
    class_list = (
        'name,canvas_user_id,group_name\n"Okoro, Ada",101,Airflow 1\n"Lind, Bo",102,Airflow 1'
    )
    harness.grade(files, class_list=class_list, **options)
    assert read_filled_sheet(harness) == render_filled_sheet(CANVAS_FILLED, "2", "2")
    assert len(harness.jobs) == 1


def test_anonymous_canvas_names_revealed(harness):
    anonymous_files = {
        "anon_aB3xZ_9001_a.ipynb": TWO_POINTS,
        "LATE_anon_Q7k2m_9002_a.ipynb": ONE_POINT,
        "anon_aB3xZ_9000_b.ipynb": TRUNCATED_NOTEBOOK,
    }
    harness.grade(anonymous_files, gradebook=render_export(CANVAS), column="Assets")
    assert "Found 2 students" in harness.stdout
    assert "anon (aB3xZ) is anonymous" in harness.stdout
    assert harness.grade(CANVAS_FILES, day=2) == {"Lind, Bo": "1", "Okoro, Ada": "2"}
    assert read_filled_sheet(harness) == render_filled_sheet(CANVAS_FILLED, "2", "1")
    assert harness.jobs == []


@pytest.mark.parametrize(
    ("export", "files"),
    [
        (MOODLE, make_moodle_files("Team Red_3")),
        (MOODLE.replace("Bo Lind", "Ada Okoro"), {"ada_okoro.ipynb": TWO_POINTS}),
        (
            BRIGHTSPACE_FILLED,
            BRIGHTSPACE_FILES | {"9-77 - Bo Lind - Oct 9, 2026 101 PM/a.ipynb": TWO_POINTS},
        ),
    ],
    ids=["group id", "duplicate name in sheet", "duplicate name in download"],
)
def test_ambiguous_match_is_refused(harness, export, files):
    with pytest.raises(UnresolvedSubmissionsError):
        harness.grade(files, gradebook=render_export(export))


def test_brightspace_duplicate_name_gets_no_score(harness):
    export = render_export(BRIGHTSPACE_FILLED.replace("Park,Cy", "Okoro,Ada"))
    harness.grade(BRIGHTSPACE_FILES, gradebook=export)
    assert read_filled_sheet(harness) == render_filled_sheet(BRIGHTSPACE_FILLED, None, "1")
    assert not harness.is_complete


def parse_brightspace_times(*date_texts):
    files = [
        SubmittedFile((f"501-77 - Ada Okoro-Lind - {date_text}", "a.ipynb"))
        for date_text in date_texts
    ]
    return [metadata.submitted_at for metadata in brightspace.parse_paths(files).values()]


@pytest.mark.parametrize(
    "date_text",
    [
        "Oct 9, 2026 105 PM",
        "9 October, 2026 1:05 p.m.",
        "9 oktober 2026 1305",
        "9 de octubre de 2026 13_05",
        "9. Okt. 2026 13.05",
        "9 octobre 2026 13 h 05",
        "9 de outubro de 2026 1305",
        "2026-10-09 1305",
        "2026年10月9日 1305",
    ],
)
def test_brightspace_date_formats(date_text):
    assert parse_brightspace_times(date_text) == [datetime(2026, 10, 9, 13, 5)]


@pytest.mark.parametrize("date_text", ["9 lokakuuta 2026 1305", "09-10-2026 1305"])
def test_brightspace_unknown_date(date_text):
    assert parse_brightspace_times(date_text) == [None]
    with pytest.raises(DaglabError, match="order is unknown"):
        parse_brightspace_times(date_text, date_text.replace("9", "8"))


INVALID_SHEETS = {
    "no column chosen": (CANVAS, r"--column .*: 'Quiz \(11\)', 'Assets \(12\)'"),
    "localized title": (MOODLE.replace(",Grade", ",Note"), "--column.*'Note'"),
    "ambiguous maximum": (MOODLE.replace("2.00", "1.000"), "'1.000' is ambiguous"),
    "scale": (MOODLE.replace("2.00", "Pass or fail"), "not a number"),
    "renamed points row": (CANVAS_FILLED.replace("Points Possible", "Max"), "`Points Possible`"),
    "no maximum": (MOODLE.replace("2.00", ""), "no maximum grade"),
    "duplicate id": (MOODLE.replace("Participant 2", "Participant 1"), "2 gradebook rows"),
    "percentage": (BLACKBOARD_FILLED.replace("Score", "Percentage"), "'Percentage', not as points"),
    "letter": (BLACKBOARD_FILLED.replace("Score", "Letter"), "'Letter', not as points"),
    "code page": (CANVAS.encode("cp1252"), "CSV UTF-8"),
    "unknown format": ("name,mark\nada,1\n", "not recognized"),
    "empty": ("", "not recognized"),
}


@pytest.mark.parametrize(("text", "expected_message"), INVALID_SHEETS.values(), ids=INVALID_SHEETS)
def test_invalid_sheet(text, expected_message):
    with pytest.raises(DaglabError, match=expected_message):
        parse_gradebook(text if isinstance(text, bytes) else text.encode())


def test_moodle_columns_in_any_order():
    text = "Grade,Full name,Maximum Grade,Last modified (grade),Identifier\n,Bo,5,-,Participant 2"
    sheet = parse_gradebook(text.encode())
    (row,) = sheet.rows
    assert (str(row.person), row.max_points) == ("Bo (2)", 5)
    assert sheet.build_import_file([(row, "3")]).endswith(b"3,Bo,5,-,Participant 2\r\n")


def test_brightspace_total_row_and_title_case():
    text = render_export(BRIGHTSPACE_FILLED).lower() + "Total,,,3,\n"
    assert [row.person.id for row in parse_gradebook(text.encode()).rows] == ["017", "018", "019"]


def test_stored_percentage_sheet_is_reported():
    content = BLACKBOARD_FILLED.replace("Score", "Percentage").encode()
    export = build_gradebook_export(content, None, [], max_score=2)
    assert export.content is None
    assert not export.is_complete
    assert "Primary Display" in export.messages[0]


@given(
    st.lists(st.text('ab,;"\n\t é', max_size=6), min_size=3, max_size=3), st.sampled_from(",;\t")
)
def test_key_cells_are_unchanged(cell_values, delimiter):
    header = ["Student", "ID", "Section", "Lab (1)"]
    name_suffix, section, notes = cell_values
    key_cells = ["x" + name_suffix, "0101", section]
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=delimiter)
    writer.writerows([[*header, "Notes"], [*key_cells, "", notes]])
    sheet = parse_gradebook(buffer.getvalue().encode())
    text = sheet.build_import_file([(sheet.rows[0], "3")]).decode()
    rows = list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter))
    assert rows == [header, [*key_cells, "3"]]
