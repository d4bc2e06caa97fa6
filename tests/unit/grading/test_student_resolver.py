"""Tests of attributing uploads to students."""

import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from daglab.errors import DaglabError
from daglab.grading.assignment import Assignment
from daglab.grading.submissions.download import read_download
from daglab.grading.submissions.models import Sender
from daglab.grading.submissions.name_matching import is_same_name, join_words
from daglab.grading.submissions.person import Person
from daglab.grading.submissions.roster import parse_roster
from daglab.grading.submissions.screening import screen_download
from daglab.grading.submissions.student_resolver import (
    Student,
    UnresolvedSubmissionsError,
    resolve_students,
)
from support import COURSE
from support.classroom import make_stub_notebook, make_zip

ALL_LESSONS = Assignment(COURSE)
ROSTER = "name;id;group;file\nAda Okoro;020231;;\nAda Lind;20232;;odd\nBo Park;20233;;\n"


def make_notebooks(paths):
    """Return a different notebook for each of the space-separated `paths`.

    The notebook is for lesson 6, 9 or 10 if the path has 06, 09 or 10, and otherwise for lesson 0.
    """
    notebooks = {}
    for index, path in enumerate(paths.split()):
        match = re.search(r"(?<!\d)(06|09|10)[_./]", path)
        lesson = int(match[1]) if match else 0
        notebooks[path] = make_stub_notebook(lesson, "passed", version=index)
    return notebooks


@pytest.fixture
def read_zip_download(tmp_path):
    """A function that returns the download of an archive with the space-separated `paths`."""

    def read_archive_download(paths, archive_name="download.zip"):
        (tmp_path / archive_name).write_bytes(make_zip(make_notebooks(paths)))
        return read_download(tmp_path / archive_name, ALL_LESSONS)

    return read_archive_download


def format_student_names(download, roster=""):
    people = parse_roster(roster.encode()) if roster else []
    students = resolve_students(screen_download(download, [], people).uploads, people)
    return ", ".join(sorted(map(str, students)))


STUDENTS_BY_PATHS = {
    "okoroada_101_9001_a.ipynb lindbo_late_102_9002_b_1_2_c.ipynb": "lindbo (102), okoroada (101)",
    "submissions/okoroada_101_9001_a.ipynb": "okoroada (101)",
    "airflow1_101_9001_a.ipynb final2_102_9002_a.ipynb": "airflow1 (101), final2 (102)",
    "team_1_101_9001_a.ipynb team_2_LATE_102_9002_a.ipynb": "team_1 (101), team_2 (102)",
    "ada_7_8001_06_task_based_assets.ipynb": "ada (7)",
    "Åda_7_assignsubmission_file_/a.ipynb Bo_8_assignsubmission_file_a.ipynb": "Bo (8), Åda (7)",
    "ada/a.ipynb bo/deep/b.ipynb cy.ipynb": "ada, bo, cy",
    "spring/all/ada.ipynb spring/all/bo.IPYNB": "ada, bo",
    "ada/pipeline.ipynb bo/pipeline.ipynb": "ada, bo",
    "1/pipeline.ipynb 2/pipeline.ipynb": "1, 2",
    "my_tran/00.ipynb tran/00.ipynb": "my_tran, tran",
    "my.ipynb late.ipynb work_lee.ipynb": "late, my, work_lee",
    "ada_00_start_here.ipynb 00_start_here-bo.ipynb": "ada, bo",
    "ada/work/00_start_here.ipynb": "ada",
    "ada/work/first.ipynb ada/work/second.ipynb": "ada",
    "ada.ipynb.txt bo.ipynb": "ada, bo",
    "lesson_0_20231_ada.ipynb lesson_0_20232_bo.ipynb": "20231_ada, 20232_bo",
    "lesson_6_20231_06_ada.ipynb lesson_6_20232_06_bo.ipynb": "20231_ada, 20232_bo",
    "ada_20231_09_inlets_and_history.ipynb ada_20231_10_asset_decorator.ipynb": "ada_20231",
    "ada_00.ipynb Ada_06.ipynb ada-lesson09.ipynb": "Ada",
    "ada_hw06.ipynb ada_hw09.ipynb bo_hw06.ipynb": "ada_hw, bo_hw",
    "06/ada.ipynb lesson_09/ada.ipynb": "ada",
    "student_00.ipynb student_01.ipynb": "student_00, student_01",
    "group_1/00_start_here.ipynb group_2/00_start_here.ipynb": "group_1, group_2",
    "ada/idea.ipynb ada/idea_better.ipynb bo/00.ipynb cy/00.ipynb": "ada, bo, cy",
    "ada/try1.ipynb ada/try2.ipynb bo/00.ipynb cy/00.ipynb": "ada, bo, cy",
    "ada/ada_idea.ipynb ada/ada_better.ipynb bo/00.ipynb cy/00.ipynb": "ada, bo, cy",
    "ada/ada.ipynb ada/ada_final.ipynb bo/bo.ipynb": "ada, bo",
}


@pytest.mark.parametrize(("paths", "expected_names"), STUDENTS_BY_PATHS.items())
def test_students_from_paths(read_zip_download, paths, expected_names):
    assert format_student_names(read_zip_download(paths, "00.zip")) == expected_names


@pytest.mark.parametrize(
    "paths",
    [
        "00_start_here.ipynb",
        "00_start_here(1).ipynb Untitled2.ipynb",
        "my_tran.ipynb tran.ipynb",
        "ada.ipynb ada_okoro.ipynb",
        "ada.ipynb ada_final.ipynb",
        "ada.ipynb ada(1).ipynb",
        "ada.ipynb bo.ipynb kim_1.ipynb kim_2.ipynb",
        "ada_start.ipynb ada_assets06.ipynb",
        "blue/ada.ipynb blue/bo.ipynb red/cy.ipynb red/dee.ipynb",
        "section_a/ada.ipynb section_b/cy.ipynb section_c/ed.ipynb section_a/bo.ipynb",
        "ada.ipynb bo.ipynb cy.ipynb late/dee.ipynb late/ed.ipynb",
        "ada/00.ipynb bo/00.ipynb cy/00.ipynb late/dee/00.ipynb late/ed/00.ipynb",
        "ada/00.ipynb bo/00.ipynb cy/00.ipynb late/dee.ipynb late/ed.ipynb",
        "team_3/00.ipynb team_4/00.ipynb late/team_1.ipynb late/team_2.ipynb",
        "b/kim.ipynb a/kim.ipynb a/bo.ipynb",
        "bo/00.ipynb li/00.ipynb Li/00.ipynb",
        "bo.ipynb wei_li.ipynb wei-li.ipynb",
        "ada.ipynb late/ada.ipynb",
        "spring/ada_00.ipynb spring/bo_06.ipynb",
        "shop_1_20231_ada.ipynb shop_1_20232_bo.ipynb",
        "cs_101_20231_ada_06.ipynb cs_101_20232_bo_06.ipynb",
        "okoroada_101_9001_a.ipynb ada.ipynb",
        "okoroada_101_9001_a.ipynb lindbo_101_9002_a.ipynb",
        "ada_00.ipynb 06_task_based_assets.ipynb",
    ],
)
def test_ambiguous_paths_are_refused(read_zip_download, paths):
    with pytest.raises(UnresolvedSubmissionsError, match="--student NAME") as exception_info:
        format_student_names(read_zip_download(paths, "00.zip"))
    assert paths.split()[-1] in str(exception_info.value)


@pytest.mark.parametrize("usernames", [("okoro", "b_okoro"), ("okoro", "z_okoro")])
def test_blackboard_username_suffix_is_refused(read_zip_download, usernames):
    paths = [f"Lab_{username}_attempt_2026-10-10-10-22-00_a.ipynb" for username in usernames]
    with pytest.raises(DaglabError, match="one student or two students"):
        read_zip_download(" ".join(paths))


def test_refusal_stores_nothing(harness):
    with pytest.raises(UnresolvedSubmissionsError):
        harness.grade(make_notebooks("my_tran.ipynb tran.ipynb"))
    assert not harness.jobs
    assert [
        path.name for path in harness.output_directory.iterdir() if not path.name.startswith(".")
    ] == []


@pytest.mark.parametrize("directory", ["", "ada/", "daglab/"])
def test_archive_name_is_student_name(read_zip_download, directory):
    paths = f"{directory}work/00_start_here.ipynb {directory}notebooks/00_start_here.ipynb"
    assert format_student_names(read_zip_download(paths, "ada.zip")) == "ada"


def test_unnamed_copies_are_refused(read_zip_download):
    with pytest.raises(UnresolvedSubmissionsError):
        format_student_names(
            read_zip_download("00_start_here.ipynb 00_start_here(1).ipynb", "mail.zip")
        )


def test_course_directory_name_needs_roster(read_zip_download):
    download = read_zip_download("week1/work/00.ipynb week1/notebooks/00.ipynb", "bo.zip")
    with pytest.raises(UnresolvedSubmissionsError):
        format_student_names(download)
    assert format_student_names(download, ROSTER) == "Bo Park (20233)"


def test_stored_uploads_keep_their_student(read_zip_download):
    """An earlier release stored both of these files under the name `ada`."""
    download = read_zip_download("ada.ipynb ada_final.ipynb")
    stored_uploads = [replace(upload, sender=Sender("ada")) for upload in download.uploads]
    assert screen_download(download, stored_uploads, []).uploads == stored_uploads


def test_stored_ambiguity_is_not_refused(read_zip_download):
    stored_uploads = read_zip_download("my_tran.ipynb tran.ipynb", "first.zip").uploads
    download = screen_download(read_zip_download("bo.ipynb"), stored_uploads, [])
    assert len(resolve_students([*stored_uploads, *download.uploads], [])) == 3
    with pytest.raises(UnresolvedSubmissionsError):
        screen_download(read_zip_download("tran_final.ipynb"), stored_uploads, [])


def test_single_canvas_student_resubmits(read_zip_download):
    stored_uploads = read_zip_download("ada_101_9001_first.ipynb", "first.zip").uploads
    download = screen_download(read_zip_download("ada_101_9002_second.ipynb"), stored_uploads, [])
    assert len(resolve_students([*stored_uploads, *download.uploads], [])) == 1


def test_student_option_assigns_and_reassigns(harness):
    first_path = harness.write_file("A/00/00_start_here.ipynb", make_stub_notebook(0, "passed"))
    second_path = harness.write_file("A/0/00_start_here.ipynb", make_stub_notebook(0, "failed"))
    with pytest.raises(UnresolvedSubmissionsError, match="does not identify a student"):
        harness.grade(first_path)
    harness.grade(first_path, student="Ada")
    assert harness.grade(second_path, student="Bo") == {"Ada": "1", "Bo": "0"}
    assert harness.grade(harness.root / "A") == {"Ada": "1", "Bo": "0"}
    assert harness.grade(first_path, student="Cy") == {"Bo": "0", "Cy": "1"}
    assert "Ada" in harness.stdout


@pytest.mark.parametrize(
    ("student", "expected_names"), [("my_tran", ["my_tran", "tran"]), ("tran", ["tran"])]
)
def test_student_option_resolves_ambiguity(harness, student, expected_names):
    for name, content in make_notebooks("my_tran.ipynb tran.ipynb").items():
        harness.write_file(f"class/{name}", content)
    harness.grade(harness.root / "class" / "my_tran.ipynb", student=student)
    assert list(harness.grade(harness.root / "class")) == expected_names


def test_named_file_is_attributed_to_lms_student(harness):
    harness.grade({"okoroada_101_9001_a.ipynb": make_stub_notebook(0, "passed")}, lessons="0,6,9")
    assert harness.grade({"Ada Okoro.ipynb": make_stub_notebook(6, "passed")}) == {"okoroada": "2"}
    scores = harness.grade({"x.ipynb": make_stub_notebook(9, "passed")}, student="101")
    assert scores == {"okoroada": "3"}


@pytest.mark.parametrize(
    ("paths", "expected_names"),
    [
        ("blue/bo.ipynb", "Bo Park (20233)"),
        ("okoro_ada_pipeline.ipynb ada_okoro_final.ipynb", "Ada Okoro (020231)"),
        ("lesson_0_20231_ada.ipynb", "Ada Okoro (020231)"),
        ("20232.ipynb", "Ada Lind (20232)"),
        ("odd/00.ipynb", "Ada Lind (20232)"),
        ("bo_homework.ipynb lind_homework.ipynb", "Ada Lind (20232), Bo Park (20233)"),
        ("section_a/bo.ipynb section_a/lind.ipynb", "Ada Lind (20232), Bo Park (20233)"),
        ("Park,Bo_20231_assignsubmission_file/a.ipynb", "Bo Park (20233)"),
    ],
)
def test_roster_matches_names(read_zip_download, paths, expected_names):
    assert format_student_names(read_zip_download(paths), ROSTER) == expected_names


@pytest.mark.parametrize(
    ("paths", "expected_message"),
    [
        ("ada.ipynb", "matches several students: Ada Okoro"),
        ("bo_20231.ipynb", "but a different name"),
        ("zed_20231.ipynb", "but a different name"),
        ("zed.ipynb", "not in the gradebook or the class list"),
        ("bo/ada_lind.ipynb", "matches several students: Bo Park"),
        ("bo.ipynb bo_final.ipynb", "`bo_final` is not in the gradebook"),
        ("lind.ipynb ada.ipynb", "matches several students"),
    ],
)
def test_roster_mismatch_is_refused(read_zip_download, paths, expected_message):
    with pytest.raises(UnresolvedSubmissionsError, match=expected_message):
        format_student_names(read_zip_download(paths), ROSTER)


@pytest.mark.parametrize("path", ["zed.ipynb", "ada.ipynb"])
def test_unattributed_upload_is_reported(harness, path):
    scores = harness.grade(make_notebooks(f"bo.ipynb {path}"), class_list=ROSTER)
    assert scores == {"Bo Park": "1"}
    assert not harness.is_complete
    assert path in harness.stdout.partition("their student is unknown")[2]
    scores = harness.grade(make_notebooks("bo.ipynb lind.ipynb"))
    assert scores == {"Ada Lind": "1", "Bo Park": "1"}
    assert harness.is_complete


def test_name_list_resolves_sections(harness):
    files = make_notebooks("blue/ada.ipynb blue/bo.ipynb red/cy.ipynb")
    scores = harness.grade(files, class_list="Ada Okoro\r\nBo Park\r\n\r\nCy Lind\r\n")
    assert list(scores) == ["Ada Okoro", "Bo Park", "Cy Lind"]


def test_group_shares_one_grade(harness):
    scores = harness.grade(make_notebooks("ada.ipynb"), class_list="name,group\nAda,Red\nBo,Red\n")
    assert scores == {"Ada": "1", "Bo": "1"}
    assert len(harness.jobs) == 1
    with pytest.raises(UnresolvedSubmissionsError, match="group Red submitted different work"):
        harness.grade({"bo.ipynb": make_stub_notebook(0, "failed")})


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [("", "no names"), ("a,1\nb,2", "title `name`"), ("Bo\nBo", "2 rows")],
)
def test_invalid_roster(text, expected_message):
    with pytest.raises(DaglabError, match=expected_message):
        parse_roster(text.encode())


def test_roster_skips_separator_lines():
    assert parse_roster(b"```\nAda\n---\nBo\n```") == [Person("Ada"), Person("Bo")]


@given(st.permutations(["Martin", "Luther", "King", "Jr."]))
def test_name_word_order(words):
    assert is_same_name(join_words(" ".join(words)), "Martin Luther King Jr.")
    assert not is_same_name(" ".join(words[1:]), "Martin Luther King Jr.")


NAMES = st.text("aA./ é-1", min_size=1, max_size=4) | st.text(min_size=1)


@given(st.sets(st.tuples(NAMES, st.sampled_from(["", "1", "aB", "Ab", "../x"])), max_size=8))
def test_slugs_are_safe_and_unique(people):
    slugs = {Student(Person(name, person_id), [], set()).slug for name, person_id in people}
    assert len({slug.lower() for slug in slugs}) >= len({person_id for _, person_id in people})
    assert len(slugs) >= len({name for name, person_id in people if not person_id})
    assert not any(set(slug) & set("/\\.\0") or len(slug.encode()) > 200 for slug in slugs)
