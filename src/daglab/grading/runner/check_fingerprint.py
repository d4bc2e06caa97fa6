"""Fingerprints of the check of an exercise.

A fingerprint covers the check functions, the course modules that they import, the fixtures and the
course settings. It does not cover comments, docstrings, formatting, hints or the `daglab` package.
Fingerprints are stored, so a change to this algorithm would regrade every private course.
"""

import ast
import copy
import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from daglab.analysis.imports import list_imported_modules
from daglab.course import Course
from daglab.course.import_graph import parse_source, read_imported_files
from daglab.course.models import Check, Exercise
from daglab.course.package_paths import get_shipped_root
from daglab.course.schemas import CourseSettings
from daglab.file_io import compute_digest
from daglab.toml_loader import read_toml


@dataclass(frozen=True)
class CheckFingerprint:
    """The digests of the two sources of an exercise's check."""

    shipped: str  # what comes with daglab; a change is reported, and `--regrade` applies it
    custom: str  # what the instructor wrote, or "" for no custom check; a change regrades

    def __str__(self) -> str:
        return f"{self.shipped}:{self.custom}"


def is_private_course(course: Course) -> bool:
    """Return whether `course` is an instructor's course directory, and not a copy of daglab."""
    if len(course.roots) > 1:
        return True
    # The grader container mounts a clone, and has daglab installed at another path.
    is_clone = (course.root / "src" / "daglab").is_dir()
    return course.root != get_shipped_root() and not is_clone


def is_custom_path(path: Path, course: Course) -> bool:
    """Return whether `path` is in the course/ directory of a private course."""
    return is_private_course(course) and path.is_relative_to(course.root / "course")


def compute_check_fingerprint(exercise: Exercise, course: Course) -> CheckFingerprint:
    """Return the fingerprint of the check and the hidden checks of `exercise`."""
    shipped_digests: list[str] = []
    custom_digests: list[str] = []
    file_digests = [
        (path, compute_digest([name, _compute_file_digest(path.suffix, path.read_bytes())]))
        for name, path in exercise.fixtures.items()
    ]
    for check in (exercise.check, *exercise.hidden_checks):
        check_path = get_check_path(check)
        check_digest, module_names = _compute_check_digest(check_path.read_bytes(), check.__name__)
        if check is not exercise.check:  # daglab ships no hidden checks
            custom_digests.append(check_digest)
        elif is_custom_path(check_path, course):
            custom_digests.append(compute_digest([check_digest, exercise.feeds]))
        else:
            shipped_digests.append(compute_digest([check_digest, exercise.feeds]))
        modules = read_imported_files(module_names, course, excluded_packages=("daglab",))
        file_digests += [
            (path, _compute_file_digest(".py", source)) for path, source in modules.items()
        ]
    for root in course.roots:
        path = root / "course" / "course.toml"
        settings = read_toml(path, CourseSettings).model_dump(exclude_defaults=True)
        file_digests.append((path, compute_digest(settings)))

    # Without a custom check, an edit to a custom helper or setting must not regrade, because that
    # would also apply a changed shipped check.
    has_custom_check = bool(custom_digests)
    for path, file_digest in file_digests:
        if has_custom_check and is_custom_path(path, course):
            custom_digests.append(file_digest)
        else:
            shipped_digests.append(file_digest)
    return CheckFingerprint(
        shipped=compute_digest(sorted(set(shipped_digests))),
        custom=compute_digest(sorted(set(custom_digests))) if has_custom_check else "",
    )


def get_check_path(check: Check) -> Path:
    """Return the path of the file that defines `check`."""
    return Path(inspect.getfile(check))


@lru_cache(maxsize=512)
def _compute_check_digest(source: bytes, check_name: str) -> tuple[str, list[str]]:
    """Return the digest of the function `check_name` in `source`, and the modules it imports."""
    nodes = _collect_dependencies(parse_source(source), check_name)
    module_names = [name for node in nodes for name in list_imported_modules(node)]
    return compute_digest(_normalize_tree(nodes)), module_names


@lru_cache(maxsize=512)
def _compute_file_digest(suffix: str, content: bytes) -> str:
    """Return the digest of a file's syntax tree if it is valid Python, or else of its lines."""
    if suffix == ".py":
        try:
            return compute_digest(_normalize_tree(parse_source(content)))
        except SyntaxError:
            pass  # a fixture can be a DAG file with an intentional import error
    return compute_digest([line.hex() for line in content.splitlines()])


def _normalize_tree(node: object) -> object:
    """Return `node` as JSON data, without docstrings or the empty fields of a newer Python."""
    if isinstance(node, list):
        return [_normalize_tree(child) for child in node if not _is_docstring(child)]
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = {
        name: _normalize_tree(value)
        for name, value in ast.iter_fields(node)
        if value is not None and value != []
    }
    return [type(node).__name__, fields]


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _collect_dependencies(module: ast.Module, check_name: str) -> list[ast.AST]:
    """Return the body of `check_name`, and each statement of `module` that it depends on.

    If `check_name` is not a top-level function, return the whole module.
    """
    definitions: dict[str, list[ast.AST]] = {}
    for statement in module.body:
        for name, node in _list_definitions(statement):
            definitions.setdefault(name, []).append(node)
    nodes: list[ast.AST] = []
    for definition in definitions.get(check_name, []):
        if isinstance(definition, ast.FunctionDef):
            nodes += definition.body
    if not nodes:
        return [module]
    for node in nodes:  # `nodes` is also the queue of a breadth-first search
        for child in ast.walk(node):
            if isinstance(child, ast.Name):
                nodes += definitions.pop(child.id, [])
    return nodes


def _list_definitions(statement: ast.stmt) -> Iterator[tuple[str, ast.AST]]:
    """Yield each name that the top-level `statement` can bind or mutate, with its node."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        yield statement.name, statement
    elif isinstance(statement, ast.Import | ast.ImportFrom):
        for alias in statement.names:
            single_import = copy.copy(statement)
            single_import.names = [alias]
            yield (alias.asname or alias.name).partition(".")[0], single_import
    else:  # an assignment, a loop or a call can change any name that it mentions
        for name in {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}:
            yield name, statement
