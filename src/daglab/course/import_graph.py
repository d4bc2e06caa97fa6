"""Follows the imports of checks through the `course` and `daglab` packages."""

import ast
from collections.abc import Iterable
from functools import cache, lru_cache
from pathlib import Path

from daglab.analysis.imports import list_imported_modules, walk_imports
from daglab.course.course import Course
from daglab.course.package_paths import PACKAGE_DIRECTORY


@lru_cache(maxsize=512)
def parse_source(source: bytes) -> ast.Module:
    """Return the cached syntax tree of `source`. Raises SyntaxError for invalid Python."""
    return ast.parse(source)


def read_imported_files(
    module_names: Iterable[str], course: Course, excluded_packages: tuple[str, ...]
) -> dict[Path, bytes]:
    """Return the source, by path, of `module_names` and of all that they import transitively.

    Only modules in the packages `course` and `daglab` are read. Modules whose name starts with one
    of `excluded_packages` are neither read nor followed.
    """

    @cache
    def read_module(module_name: str) -> dict[Path, bytes]:
        if module_name.startswith(excluded_packages):
            return {}
        if module_name.startswith("course."):
            return _read_module_files(module_name, [root / "course" for root in course.roots])
        if module_name.startswith("daglab."):
            return _read_daglab_module(module_name)
        return {}

    def list_imports(module_name: str) -> list[str]:
        sources = read_module(module_name).values()
        return [name for source in sources for name in _list_source_imports(source)]

    sources_by_path: dict[Path, bytes] = {}
    for module_name in walk_imports(module_names, list_imports):
        sources_by_path |= read_module(module_name)
    return sources_by_path


@lru_cache(maxsize=512)
def _list_source_imports(source: bytes) -> frozenset[str]:
    return frozenset(list_imported_modules(parse_source(source)))


def _read_module_files(module_name: str, package_directories: Iterable[Path]) -> dict[Path, bytes]:
    """Read `module_name` from each directory that holds its top-level package."""
    sources_by_path = {}
    for directory in package_directories:
        stem = directory.joinpath(*module_name.split(".")[1:])
        for path in (stem.with_suffix(".py"), stem / "__init__.py"):
            if path.exists():
                sources_by_path[path] = path.read_bytes()
    return sources_by_path


@cache
def _read_daglab_module(module_name: str) -> dict[Path, bytes]:
    """Read a daglab module once per process, so that the source matches the running code."""
    return _read_module_files(module_name, [PACKAGE_DIRECTORY])
