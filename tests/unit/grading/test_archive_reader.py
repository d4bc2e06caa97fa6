"""Tests of reading downloads: archives, size limits, links and ignored files."""

import io
import zipfile

import pytest

from daglab.errors import DaglabError
from daglab.grading.submissions import archive_reader
from daglab.grading.submissions.archive_reader import MB, read_files
from support.classroom import (
    get_solution_files,
    make_lesson_notebook,
    make_stub_notebook,
    make_zip,
    read_grades,
    write_files,
)

PASSED_NOTEBOOK = make_stub_notebook(0, "passed")
FAILED_NOTEBOOK = make_stub_notebook(0, "failed")
COURSE_DIRECTORY = {
    "daglab/work/00_start_here.ipynb": PASSED_NOTEBOOK,
    "daglab/work/backups/00_start_here-2030.ipynb": FAILED_NOTEBOOK,
    "daglab/work/data.zip": make_zip({"rows.csv": b"1"}),
    "daglab/notebooks/00_start_here.ipynb": make_lesson_notebook(0),
    "daglab/solutions/00_start_here.ipynb": make_lesson_notebook(
        0, get_solution_files("0.1", "0.2")
    ),
    "daglab/.venv/lib/example.ipynb": b"{",
    "daglab/.venv/lib/module.py": b"",
    "daglab/env/pyvenv.cfg": b"",
    "daglab/env/lib/example.ipynb": b"{",
}


def make_corrupt_zip(compression):
    """Return a zip with a valid index, and one notebook whose compressed data is invalid."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        archive.writestr("a.ipynb", PASSED_NOTEBOOK)
    content = bytearray(buffer.getvalue())
    content[45:75] = b"\xff" * 30  # this range is inside the compressed data
    return bytes(content)


def make_unflagged_zip(encoded_name):
    """Return a zip with one notebook named `encoded_name`, without the UTF-8 flag."""
    placeholder_name = "#" * len(encoded_name)
    return make_zip({placeholder_name: PASSED_NOTEBOOK}).replace(
        placeholder_name.encode(), encoded_name
    )


def write_zip_with_sizes(path, sizes):
    """Write a zip whose index declares `sizes`, in bytes by member name, and return `path`."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, size in sizes.items():
            archive.writestr(name, PASSED_NOTEBOOK if name.endswith(".ipynb") else b"data")
            archive.getinfo(name).file_size = size
    return path


@pytest.mark.parametrize("is_archive", [True, False])
def test_whole_course_directory(harness, is_archive):
    source = write_files(harness.root / "class", {"bo.ipynb": PASSED_NOTEBOOK})
    if is_archive:
        write_files(source, {"ada.zip": make_zip(COURSE_DIRECTORY)})
    else:
        files = {name: data for name, data in COURSE_DIRECTORY.items() if "data.zip" not in name}
        write_files(source / "ada", files)
    assert harness.grade(source) == {"ada": "1", "bo": "1"}
    assert harness.is_complete
    assert "/daglab/solutions/: the directory is part of the course" in harness.stdout
    assert harness.stdout.count(".venv") == 1


def test_limits_skip_unread_members(harness, monkeypatch):
    monkeypatch.setattr(archive_reader, "MAX_ARCHIVE_READ_BYTES", MB)
    monkeypatch.setattr(archive_reader, "MAX_ARCHIVE_NOTEBOOKS", 2)
    large_file = {"daglab/.venv/lib/large.so": bytes(archive_reader.MAX_NOTEBOOK_BYTES + 1)}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in (COURSE_DIRECTORY | large_file).items():
            archive.writestr(name, content)
    assert harness.grade({"okoroada_101_9001_daglab.zip": buffer.getvalue()}) == {"okoroada": "1"}
    assert harness.is_complete


def test_notebook_size_limit(tmp_path):
    sizes = {"ada.ipynb": 50 * MB + 1, "bo.ipynb": len(PASSED_NOTEBOOK), "video.mp4": 3000 * MB}
    oversized_file, valid_file, video_file = read_files(
        write_zip_with_sizes(tmp_path / "class.zip", sizes)
    )
    assert "the limit is 50 MB" in oversized_file.error
    assert valid_file.cells
    assert not video_file.is_submission


def test_total_size_limit(tmp_path):
    sizes = {f"{index}.ipynb": 50 * MB for index in range(41)}
    with pytest.raises(DaglabError, match=r"2,050\.0 MB; the limit is 2,048 MB"):
        read_files(write_zip_with_sizes(tmp_path / "class.zip", sizes))


@pytest.mark.parametrize("limit_name", ["MAX_ARCHIVE_NOTEBOOKS", "MAX_ARCHIVE_INDEX_BYTES"])
def test_archive_index_limits(tmp_path, monkeypatch, limit_name):
    monkeypatch.setattr(archive_reader, limit_name, 100)
    sizes = {f"{index}.ipynb": 1 for index in range(101)}
    with pytest.raises(DaglabError, match="the limit is"):
        read_files(write_zip_with_sizes(tmp_path / "class.zip", sizes))


def test_nested_archive_size_limit(tmp_path):
    (file,) = read_files(write_zip_with_sizes(tmp_path / "class.zip", {"ada.zip": 4097 * MB}))
    assert "the limit is 4,096 MB" in file.error


def test_student_directory_named_solutions(harness):
    files = {
        "ada/solutions/00_x.ipynb": PASSED_NOTEBOOK,
        "bo/solutions.zip": make_zip({"solutions/a.ipynb": PASSED_NOTEBOOK}),
    }
    assert harness.grade(files) == {"ada": "1", "bo": "1"}


def test_ignored_files_are_listed(harness):
    paths = ["grades.xlsx", "index.html", "ada/notes.txt", ".DS_Store"]
    files = dict.fromkeys([*paths, "__MACOSX/ada/._a.ipynb"], b"x") | {
        "ada/a.ipynb": PASSED_NOTEBOOK
    }
    assert harness.grade(files) == {"ada": "1"}
    student_lines, _, ignored_lines = harness.stdout.partition("Files that are not graded:")
    assert "ada: ada/a.ipynb" in student_lines
    assert all(f"  {path}: " in ignored_lines for path in [*paths, "__MACOSX/"])


def test_lms_name_with_leading_dot(harness):
    files = {
        ". Ada_7_assignsubmission_file/a.ipynb": PASSED_NOTEBOOK,
        ". Ada_7_assignsubmission_file/.ipynb_checkpoints/a.ipynb": FAILED_NOTEBOOK,
        "._Bo_8_assignsubmission_file_a.ipynb": b"\0",
        ".NET lab_cy_attempt_2026-10-10-10-00-00_a.ipynb": PASSED_NOTEBOOK,
    }
    assert harness.grade(files) == {". Ada": "1", "cy": "1"}


@pytest.mark.parametrize("name", ["ada", "ada.json", "ada.txt", "ada.ipynb.txt"])
def test_renamed_notebook(harness, name):
    assert harness.grade({name: PASSED_NOTEBOOK, "data.json": b'{"rows": 1}'}) == {"ada": "1"}


UNREADABLE_UPLOADS = {
    "empty": ("a.ipynb", b"", "is empty"),
    "truncated": ("a.ipynb", PASSED_NOTEBOOK[:90], "truncated"),
    "conflict markers": ("a.ipynb", b'{\n<<<<<<< HEAD\n"cells": []', "git conflict markers"),
    "other JSON": ("a.ipynb", b"[1]", "not a notebook"),
    "deep nesting": ("a.ipynb", b"[" * 100_000, "not a notebook"),
    "other lesson": ("a.ipynb", make_stub_notebook(6, "passed"), "no answer cell"),
    "PDF": ("a.pdf", b"%PDF\xff", "not a notebook"),
    "zip without notebook": ("a.zip", make_zip({".venv/a.py": b""}), "not a notebook"),
    "truncated zip": ("a.zip", b"PK", "not a valid zip"),
    "path traversal": ("a.zip", make_zip({"../a.ipynb": PASSED_NOTEBOOK}), "outside the archive"),
    "nested zip": (
        "a.zip",
        make_zip({"a.zip": make_zip({"a.ipynb": PASSED_NOTEBOOK})}),
        "archive inside",
    ),
    "corrupt deflate": ("a.zip", make_corrupt_zip(zipfile.ZIP_DEFLATED), "cannot be read"),
    "corrupt bzip2": ("a.zip", make_corrupt_zip(zipfile.ZIP_BZIP2), "cannot be read"),
    "corrupt LZMA": ("a.zip", make_corrupt_zip(zipfile.ZIP_LZMA), "cannot be read"),
}


@pytest.mark.parametrize(
    ("name", "content", "reason"), UNREADABLE_UPLOADS.values(), ids=UNREADABLE_UPLOADS
)
def test_unreadable_upload_has_no_score(harness, name, content, reason):
    files = {f"bad_5_90_{name}": content, "good_6_100_a.ipynb": PASSED_NOTEBOOK}
    assert harness.grade(files, lessons="0") == {"bad": "", "good": "1"}
    assert not harness.is_complete
    assert reason in harness.stdout


def test_canvas_text_entry_has_no_score(harness):
    files = {"bad_5_text.html": b"<p>Sorry", "good_6_100_a.ipynb": PASSED_NOTEBOOK}
    assert harness.grade(files) == {"bad": "", "good": "1"}
    assert "not a notebook" in read_grades(harness.output_directory)["bad"]["note"]


@pytest.mark.parametrize("path", ["../a.ipynb", "/a.ipynb", "a\\..\\..\\b.ipynb", "C:/a.ipynb"])
def test_path_traversal_is_refused(harness, path):
    with pytest.raises(DaglabError, match="outside the archive"):
        harness.grade({"bo.ipynb": PASSED_NOTEBOOK, path: PASSED_NOTEBOOK})


def test_macos_member_names(harness):
    source = harness.write_file("class.zip", make_unflagged_zip("Jose\u0301.ipynb".encode()))
    assert harness.grade(source) == {"José": "1"}


def test_windows_code_page_member_names(harness):
    archive = make_unflagged_zip("Lösung.ipynb".encode("cp850"))
    with pytest.raises(DaglabError, match=r"not UTF-8.*grade the directory"):
        harness.grade(harness.write_file("class.zip", archive))
    assert harness.grade({"ada.zip": archive}) == {"ada": "1"}


def test_links_and_results_are_not_read(harness):
    write_files(
        harness.root, {"bo.ipynb": PASSED_NOTEBOOK, "out/notebooks/cy.ipynb": PASSED_NOTEBOOK}
    )
    (harness.root / "ada.ipynb").symlink_to(harness.root / "bo.ipynb")
    assert harness.grade(harness.root) == {"ada": "", "bo": "1"}
    assert "symbolic link" in read_grades(harness.output_directory)["ada"]["note"]


def test_empty_download_is_refused(harness):
    for source, message in [
        (harness.root, "contains no files"),
        (harness.root / "missing", "no such file"),
        ({"a.pdf": b""}, "contains no notebook"),
        (None, "no grades yet"),
    ]:
        with pytest.raises(DaglabError, match=message):
            harness.grade(source)
