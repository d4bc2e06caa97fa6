"""Parses the source of DAG files, and resolves the files and names that it imports."""

import ast
import re
import warnings
from functools import cache, lru_cache
from pathlib import Path

from daglab.analysis.imports import list_imported_modules, walk_imports

_PATH_SEGMENT = r"[A-Za-z0-9_][A-Za-z0-9_-]{0,99}"
# The paths, relative to dags/, that a `%%dag` cell may write.
DAG_FILE_NAME_PATTERN = re.compile(
    rf"(?!backups/)({_PATH_SEGMENT}/){{0,8}}{_PATH_SEGMENT}\.[a-z][a-z0-9]{{0,9}}(\.j2)?"
)


def parse_python(text: str | bytes) -> ast.Module | None:
    """Return the syntax tree of `text`, or None if `text` is not valid Python."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return None


@lru_cache(maxsize=1024)
def list_imported_files(text: bytes, file: str = "") -> frozenset[str]:
    """Return the paths, relative to dags/, that the source `text` of `file` may import.

    The paths need not exist. Each module and each of its parent packages gives two candidates,
    `name.py` and `name/__init__.py`.
    """
    tree = parse_python(text)
    if tree is None:
        return frozenset()
    candidate_paths: set[str] = set()
    for module_name in list_imported_modules(tree, file):
        name_parts = module_name.split(".")
        for part_count in range(1, len(name_parts) + 1):
            module_path = "/".join(name_parts[:part_count])
            candidate_paths.update((f"{module_path}.py", f"{module_path}/__init__.py"))
    return frozenset(candidate_paths)


def read_file_with_helpers(directory: Path, file: str) -> dict[str, bytes]:
    """Read `file` and the files in `directory` that it imports transitively.

    Returns the contents by path relative to `directory`. Unreadable files are omitted.
    """

    @cache
    def read_file(path: str) -> bytes | None:
        try:
            return (directory / path).read_bytes()
        except OSError:
            return None

    def list_imports(path: str) -> list[str]:
        return sorted(list_imported_files(read_file(path) or b"", path))

    contents_by_path = {path: read_file(path) for path in walk_imports([file], list_imports)}
    return {path: content for path, content in contents_by_path.items() if content is not None}


def resolve_imported_names(tree: ast.Module) -> dict[ast.expr, str]:
    """Map each expression in `tree` that refers to an imported name to its qualified name.

    After `from airflow.sdk import task as t`, the node of `t.bash` maps to "airflow.sdk.task.bash".
    """
    bindings: dict[str, str] = {}
    wildcard_module = ""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                if alias.asname:
                    bindings[alias.asname] = alias.name
                else:
                    top_level_package = alias.name.partition(".")[0]
                    bindings[top_level_package] = top_level_package
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                if alias.name == "*":
                    wildcard_module = node.module or ""
                else:
                    bindings[alias.asname or alias.name] = f"{node.module}.{alias.name}"

    def resolve_name(node: ast.AST) -> str | None:
        if isinstance(node, ast.Attribute) and (base_name := resolve_name(node.value)):
            return f"{base_name}.{node.attr}"
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            if node.id in bindings:
                return bindings[node.id]
            if wildcard_module:
                return f"{wildcard_module}.{node.id}"
        return None

    expressions = (node for node in ast.walk(tree) if isinstance(node, ast.expr))
    return {node: name for node in expressions if (name := resolve_name(node))}


def list_airflow_names(tree: ast.Module) -> set[str]:
    """Return the Airflow names that `tree` uses, without their module: "dag", "task.bash"."""
    airflow_names = set()
    for qualified_name in resolve_imported_names(tree).values():
        name_parts = qualified_name.split(".")
        if name_parts[0] == "airflow":
            airflow_names |= {name_parts[-1], ".".join(name_parts[-2:])}
    return airflow_names
