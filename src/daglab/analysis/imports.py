"""Lists the imports of Python source, and walks an import graph."""

import ast
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from pathlib import PurePosixPath


def list_imported_modules(node: ast.AST, file: str = "") -> set[str]:
    """Return the dotted names that the import statements under `node` may load as modules.

    `from a import b` may load "a" and "a.b", because `b` can be a submodule. Relative imports
    are resolved against `file`, the POSIX path of the source relative to its import root.
    """
    module_names: set[str] = set()
    for statement in ast.walk(node):
        if isinstance(statement, ast.Import):
            module_names.update(alias.name for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            base_parts: list[str] = []
            if statement.level:
                base_parts += PurePosixPath(file).parts[: -statement.level]
            if statement.module:
                base_parts.append(statement.module)
            if base_parts:
                module_names.add(".".join(base_parts))
            module_names.update(".".join([*base_parts, alias.name]) for alias in statement.names)
    return module_names


def walk_imports[T: Hashable](
    roots: Iterable[T], list_imports: Callable[[T], Iterable[T]]
) -> Iterator[T]:
    """Yield `roots` and everything that they import transitively, breadth-first and once each.

    `list_imports` returns the direct imports of one module or file. The walk is lazy: it calls
    `list_imports` for an item only after that item was yielded.
    """
    pending_modules = deque(dict.fromkeys(roots))
    visited_modules = set(pending_modules)
    while pending_modules:
        importer = pending_modules.popleft()
        yield importer
        for imported_module in list_imports(importer):
            if imported_module not in visited_modules:
                visited_modules.add(imported_module)
                pending_modules.append(imported_module)
