"""A parsed Python file, with lookups by line, by parent node and by decorator."""

import ast
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from pathlib import Path

from daglab.analysis.sources import parse_python, resolve_imported_names
from daglab.trace_models import SourceLocation

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef


def filter_nodes[T: ast.AST](nodes: Iterable[ast.AST], node_type: type[T]) -> list[T]:
    """Return the `nodes` that are instances of `node_type`, in their original order."""
    return [node for node in nodes if isinstance(node, node_type)]


def list_names(nodes: Iterable[ast.AST]) -> set[str]:
    """Return the identifiers of the `ast.Name` nodes among `nodes`."""
    return {node.id for node in filter_nodes(nodes, ast.Name)}


def get_string_value(node: ast.AST | None) -> str | None:
    """Return the value of `node` if it is a string literal, and None otherwise."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    return None


def walk_scope(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the descendants of `node`, excluding nested functions, lambdas and classes."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, FunctionNode | ast.Lambda | ast.ClassDef):
            yield child
            yield from walk_scope(child)


class Module:
    """The source `text` of one `file` and its syntax tree, which is empty for invalid Python."""

    def __init__(self, file: str, text: str) -> None:
        self.file = file
        self.text = text
        self.tree = parse_python(text) or ast.Module([], [])
        self.nodes = list(ast.walk(self.tree))
        self.functions = [node for node in self.nodes if isinstance(node, FunctionNode)]

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        """The parent of each node."""
        return {child: node for node in self.nodes for child in ast.iter_child_nodes(node)}

    @cached_property
    def qualified_names(self) -> dict[ast.expr, str]:
        """The qualified name of each expression that refers to an imported name."""
        return resolve_imported_names(self.tree)

    def iter_ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        """Yield the nodes that contain `node`, innermost first."""
        while node in self.parents:
            node = self.parents[node]
            yield node

    def list_expressions_on_line(self, line: int) -> list[ast.expr]:
        """Return the expressions whose line range includes the 1-based `line`."""
        return [
            node
            for node in self.nodes
            if isinstance(node, ast.expr) and node.lineno <= line <= (node.end_lineno or 0)
        ]

    def get_function_at_line(self, line: int) -> FunctionNode | None:
        """Return the function whose first decorator, or whose `def`, is on `line`."""
        functions_by_line = {
            min(node.lineno for node in (function, *function.decorator_list)): function
            for function in self.functions
        }
        return functions_by_line.get(line)

    def get_location(self, node: ast.AST) -> SourceLocation:
        """Return the file and first line of `node`. A node without a position is on line 1."""
        return self.file, getattr(node, "lineno", 1)

    def find_unique_line(self, text: str) -> SourceLocation | None:
        """Return the location of the line that contains `text`, or None unless exactly one does."""
        if not text:
            return None
        line_numbers = [
            number for number, line in enumerate(self.text.splitlines(), 1) if text in line
        ]
        return (self.file, line_numbers[0]) if len(line_numbers) == 1 else None

    def has_decorator(self, function: FunctionNode, *decorator_names: str) -> bool:
        """Return True if `function` has one of Airflow's `decorator_names`, under any alias.

        "task" also matches variants such as `@task.bash`.
        """
        for decorator in function.decorator_list:
            reference = decorator.func if isinstance(decorator, ast.Call) else decorator
            package, *attributes = self.qualified_names.get(reference, "").split(".")
            if package == "airflow" and any(name in decorator_names for name in attributes[-2:]):
                return True
        return False

    def is_referenced(self, function: FunctionNode) -> bool:
        """Return True if the module uses the name of `function`, other than as a bare statement."""
        return any(
            node.id == function.name and not isinstance(self.parents[node], ast.Expr)
            for node in filter_nodes(self.nodes, ast.Name)
        )


_parse_module = lru_cache(maxsize=256)(Module)


class SourceDirectory:
    """Loads the Python files under `path`."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def load_module(self, file: str) -> Module:
        """Parse `file`. The module is empty if `file` is missing or outside the directory."""
        path = (self.path / file).resolve()
        if not path.is_relative_to(self.path.resolve()) or not path.is_file():
            return _parse_module(file, "")
        return _parse_module(file, path.read_text("utf-8", errors="replace"))
