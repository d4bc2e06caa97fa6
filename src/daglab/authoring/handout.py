"""`daglab handout`: copies the course for students.

Files are selected by an allowlist, so no other file in the instructor's directory can leak.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import nbformat

from daglab.analysis.imports import list_imported_modules
from daglab.authoring.build import build_learner_notebook, serialize_notebook
from daglab.course import Course, cells, import_graph
from daglab.course.models import Lesson
from daglab.course.package_paths import PACKAGE_DIRECTORY, get_shipped_root
from daglab.errors import DaglabError
from daglab.file_io import set_mode

PROJECT_FILES = (
    "daglab",
    "pyproject.toml",
    "requirements.txt",
    "environment.yml",
    "LICENSE",
    "Dockerfile",
    "docker-compose.yaml",
    ".dockerignore",
    ".devcontainer/devcontainer.json",
)
DOC_PAGES = (
    "setup",
    "learning",
    "workbench",
    "examine",
    "kubernetes",
    "hub",
    "troubleshooting",
    "symptoms",
    "cheat-sheet",
    "glossary",
    "how-it-works",
)
LESSON_FILES = ("checks.py", "hints.toml", "questions.toml")
INSTRUCTOR_FILES = ("hidden.py", "proofs.py", "withheld.toml", "harmless.toml")

_README_TEMPLATE = """\
# daglab

A hands-on Apache Airflow 3 course. In this directory, run:

```sh
python3 daglab start
```

It needs Python 3.9 or later on Linux or macOS, and a network connection for the first start. On
Windows, run `docker compose up`. See [docs/setup.md](docs/setup.md) for details.

Your copies of the lessons are in `work/`. Save them, and submit these files:

{notebooks}
"""
_GITIGNORE = "/.venv/\n/.python/\n/.daglab/\n/.env\n__pycache__/\n.ipynb_checkpoints/\n"
_SUBMISSION_TEMPLATE = """\
## What to submit

Save this notebook, and submit the file `work/{file_name}`. Only the `%%dag` cells of these \
exercises are graded: {exercise_ids}. Grading runs them on new random input, and may check more \
than `daglab.check` does."""
_WRITTEN_QUESTIONS_TEMPLATE = (
    " Your instructor grades your written answer to {question_ids}. Write it in the cell that "
    "starts with “Your answer to”."
)
_LINK_PATTERN = re.compile(
    r"(?P<next>\s*Next: )?!?\[(?P<label>[^\]]*)\]\((?P<target>[^)#:]+)(?:#[^)]*)?\)"
)
_CODE_SPAN_PATTERN = re.compile(r"(```.*?```|(?<!\[)`[^`\n]*`(?!\]))", re.S)


def iter_visible_files(directory: Path) -> Iterator[Path]:
    """Yield the files under `directory`, except dotfiles and bytecode caches."""
    for path in sorted(directory.rglob("*")):
        parts = path.relative_to(directory).parts
        is_hidden = any(part == "__pycache__" or part.startswith(".") for part in parts)
        if path.is_file() and not is_hidden:
            yield path


def _list_engine_files() -> dict[str, Path]:
    """Return daglab's code, project files and docs: path in the handout -> source path."""
    files = {
        f"src/daglab/{path.relative_to(PACKAGE_DIRECTORY)}": path
        for path in iter_visible_files(PACKAGE_DIRECTORY)
        if not path.is_relative_to(PACKAGE_DIRECTORY / "material")
    }
    for name in (*PROJECT_FILES, *(f"docs/{page}.md" for page in DOC_PAGES)):
        files[name] = get_shipped_root() / name
    return files


def _select_course_paths(course: Course, lessons: Sequence[int], include_hidden: bool) -> set[Path]:
    """Return the files in course/ that `lessons` need, with the modules that checks import."""
    file_names = (*LESSON_FILES, "hidden.py") if include_hidden else LESSON_FILES
    paths = set(map(course.get_shared_path, course.settings.helpers + course.settings.first_dags))
    instructor_paths = set()
    for number in lessons:
        for directory in course.list_lesson_directories(number):
            paths |= {directory / name for name in file_names}
            instructor_paths |= {
                directory / name for name in INSTRUCTOR_FILES if name not in file_names
            }
        for exercise in course.get_lesson(number).exercises.values():
            paths.update(exercise.fixtures.values())
    paths = set(filter(Path.exists, paths))
    imported_modules: set[str] = set()
    for path in paths:
        if path.name in ("checks.py", "hidden.py"):
            imported_modules |= list_imported_modules(import_graph.parse_source(path.read_bytes()))
    paths.update(
        import_graph.read_imported_files(imported_modules, course, excluded_packages=("daglab",))
    )
    for path in paths:
        if path.resolve() in instructor_paths:
            raise DaglabError(
                f"A check uses {path.resolve()}, which students must not receive. Move the code or "
                "data that the check needs to the lesson's files/ or to course/shared/."
            )
    return paths


def _list_course_files(
    course: Course, lessons: Sequence[int], include_hidden: bool
) -> dict[str, Path]:
    """Return the settings, assets and checks of `lessons`: path in the handout -> source path."""
    base_root = course.roots[0]
    selected_paths = _select_course_paths(course, lessons, include_hidden)
    files = {}
    for root in course.roots:
        settings_name = "course.toml" if root == base_root else "own.toml"
        files[f"course/{settings_name}"] = root / "course" / "course.toml"
        for path in iter_visible_files(root / "assets"):
            files[str(path.relative_to(root))] = path
        for path in selected_paths:
            if not path.is_relative_to(root / "course"):
                continue
            directory_name, *subpath_parts = path.relative_to(root / "course").parts
            # An instructor's additions to a shipped lesson must not overwrite its files.
            if root != base_root and any(base_root.glob(f"course/{directory_name[:2]}_*")):
                directory_name += "_own"
            files[os.path.join("course", directory_name, *subpath_parts)] = path
    return files


def _remove_broken_links(markdown: str, directory: Path) -> str:
    """Replace each link to a file that is not in the handout with its label; drop a "Next" link.

    Link targets are relative to `directory`. Code spans are not changed.
    """

    def replace_link(link: re.Match[str]) -> str:
        if (directory / unquote(link["target"])).exists():
            return link[0]
        return "" if link["next"] else link["label"]

    parts = _CODE_SPAN_PATTERN.split(markdown)
    # The text outside code spans is at the even indexes.
    parts[::2] = [_LINK_PATTERN.sub(replace_link, text) for text in parts[::2]]
    return "".join(parts)


def _format_submission_note(lesson: Lesson, file_name: str) -> str:
    note = _SUBMISSION_TEMPLATE.format(
        file_name=file_name, exercise_ids=", ".join(lesson.exercises)
    )
    if lesson.written_questions:
        note += _WRITTEN_QUESTIONS_TEMPLATE.format(question_ids=", ".join(lesson.written_questions))
    return note


def _list_answer_cells(notebook: nbformat.NotebookNode) -> list[tuple[str, str]]:
    """Return the id and source of each graded cell in the learner `notebook`."""
    return [
        (cell.id, cell.source)
        for cell in notebook.cells
        if cells.parse_answer_cell_id(cell.id) or cells.parse_written_answer(cell.id, "")
    ]


def _build_student_notebook(course: Course, number: int) -> nbformat.NotebookNode:
    """Return the learner notebook, after verifying that grading expects the same starter code."""
    if number not in course.solution_paths:
        raise DaglabError(
            f"{course.root / 'solutions'} has no notebook for lesson {number}. Run this command "
            "in a clone of daglab or in your own course directory, not in a handout."
        )
    notebook = build_learner_notebook(course, number)
    built_path = course.get_notebook_path(number)
    if _list_answer_cells(notebook) != _list_answer_cells(nbformat.read(built_path, as_version=4)):
        raise DaglabError(
            f"The answer cells in {built_path} are out of date, and grading uses that file. Run "
            f"`daglab build {number}`."
        )
    return notebook


def _write_file(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def assemble_course(
    course: Course, lessons: Sequence[int], directory: Path, include_hidden: bool = False
) -> None:
    """Write daglab and `lessons`, without solutions, to `directory`.

    With `include_hidden`, the hidden checks are written too, so students must not get the result.
    """
    if not lessons:
        raise DaglabError(
            f"{course.root / 'solutions'} has no lessons to hand out. Add a solution notebook."
        )
    notebooks = {number: _build_student_notebook(course, number) for number in lessons}
    course_files = _list_course_files(course, lessons, include_hidden)
    for source_path in course_files.values():
        if b"# BEGIN SOLUTION" in source_path.read_bytes():
            raise DaglabError(
                f"{source_path} contains a solution block, and would be copied unchanged. Remove "
                "the block, or move the file to another directory."
            )
    for relative_path, source_path in (_list_engine_files() | course_files).items():
        _write_file(directory / relative_path, source_path.read_bytes())
    set_mode(directory / "daglab", 0o755)
    _write_file(directory / ".gitignore", _GITIGNORE)
    _write_file(directory / "solutions/README.md", "Your instructor has withheld the solutions.\n")

    notebook_paths = {
        lesson_number: directory / "notebooks" / course.solution_paths[lesson_number].name
        for lesson_number in lessons
    }
    notebook_list = "\n".join(f"- `work/{path.name}`" for path in notebook_paths.values())
    _write_file(directory / "README.md", _README_TEMPLATE.format(notebooks=notebook_list))
    # All notebooks must exist before the links between them are resolved.
    for path in notebook_paths.values():
        _write_file(path, "")
    for number, path in notebook_paths.items():
        notebook = notebooks[number]
        for cell in notebook.cells:
            if cell.cell_type == "markdown":
                cell.source = _remove_broken_links(cell.source, path.parent)
        note = _format_submission_note(course.get_lesson(number), path.name)
        notebook.cells.append(nbformat.v4.new_markdown_cell(note, id="what-to-hand-in"))
        _write_file(path, serialize_notebook(notebook))
    for path in directory.glob("docs/*.md"):
        _write_file(path, _remove_broken_links(path.read_text(encoding="utf-8"), path.parent))


@contextmanager
def create_staging_directory(output_path: Path) -> Iterator[Path]:
    """Yield a temporary directory from which a rename to `output_path` is atomic.

    Raises DaglabError if `output_path` exists.
    """
    if os.path.lexists(output_path):
        raise DaglabError(
            f"{output_path} already exists. Delete that path, or choose another --out."
        )
    output_path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=output_path.parent) as staging_directory:
        yield Path(staging_directory)


def create_handout(course: Course, lessons: Sequence[int], output_path: Path) -> None:
    """Write the handout for `lessons` to `output_path`: a zip for *.zip, or else a directory."""
    with create_staging_directory(output_path) as staging_directory:
        handout_path = staging_directory / output_path.stem
        assemble_course(course, lessons, handout_path)
        if output_path.suffix.lower() == ".zip":
            handout_path = Path(
                shutil.make_archive(str(handout_path), "zip", staging_directory, handout_path.name)
            )
        handout_path.rename(output_path)
