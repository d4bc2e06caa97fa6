"""Finds the runtime's patches in its source, and hashes the upstream code that they depend on.

Run this file to record the hashes of the installed packages as reviewed.
"""

import ast
import hashlib
import importlib
import inspect
import json
import os
import re
import sys
import tempfile
import tomllib
from pathlib import Path

TESTS_DIRECTORY = Path(__file__).parents[1]
RUNTIME_DIRECTORY = TESTS_DIRECTORY.parent / "src/daglab/airflow_runtime"
HASHES_PATH = TESTS_DIRECTORY / "unit/upstream_hashes.json"

# Variables that hold daglab's own objects or ORM rows. An assignment through one is not a patch.
DATA_VARIABLES = {
    "composition.py": {"state"},
    "instrumentation/sdk_call_recorder.py": {"events_read"},
    "required/interrupted_runs.py": {"dag_run"},
    "required/sqlite_workarounds.py": {"trigger"},
    "optimizations/task_supervisor.py": {"thread_state"},
    "sql.py": {"session"},
}
OWN_NAMES = {"self", "SharedState", "DaglabPlugin"}
MUTATING_METHODS = {"add", "append", "extend", "insert", "setdefault", "update"}
STANDARD_LIBRARY_NAMES = {"_exit", "_getframe", "_current_frames", "_reader", "_HANDLER"}
COURSE_DATABASE_MODULES = {"sql.py", "postgres.py"}
SQL_TABLE_PATTERN = re.compile(r"\b(?:FROM|JOIN|UPDATE|INTO|REFERENCES|DELETE ON)\s+([a-z_]+)\b")


def load_inventory():
    return tomllib.loads((RUNTIME_DIRECTORY / "inventory.toml").read_text())


def list_targets(inventory):
    """Return the "module:attribute.path" key of each patch and private name in `inventory`."""
    return sorted(set(inventory["private_names"]).union(*inventory["patches"].values()))


def parse_modules():
    """Return the AST of each runtime module, by its path relative to RUNTIME_DIRECTORY."""
    paths = [*RUNTIME_DIRECTORY.rglob("*.py"), RUNTIME_DIRECTORY / "../import_blocklist.py"]
    return {
        str(path.relative_to(RUNTIME_DIRECTORY)): ast.parse(path.read_bytes()) for path in paths
    }


def is_override(node):
    return isinstance(node, ast.FunctionDef) and "override" in map(ast.unparse, node.decorator_list)


def find_patched_names(tree, data_variables=()):
    """Return the names that the module `tree` patches, as "name" or as "owner.name"."""
    imported_names = {
        (node.asname or node.name).partition(".")[0]
        for node in ast.walk(tree)
        if isinstance(node, ast.alias)
    }
    patched_names = set()

    def add_patched_attribute(attribute_node):
        name_parts = ast.unparse(attribute_node).split(".")
        if name_parts[0] not in {*OWN_NAMES, *data_variables} and name_parts != ["os", "environ"]:
            patched_names.add(
                ".".join(name_parts[-2:]) if name_parts[0] in imported_names else name_parts[-1]
            )

    def visit_node(node, loop_values):
        match node:
            case ast.For(target=ast.Name(variable), iter=ast.Tuple(items)):
                loop_values = loop_values | {variable: items}
            case ast.ClassDef(body=body) if any(map(is_override, body)):
                patched_names.update(method.name for method in body if is_override(method))
                patched_names.update(
                    re.findall(r"\bself\.([a-z]\w*)(?::[^=\n]+)? = ", ast.unparse(node))
                )
            case ast.Attribute(ctx=ast.Store()):
                add_patched_attribute(node)
            case ast.Subscript(value=owner, slice=ast.Slice(), ctx=ast.Store()):
                add_patched_attribute(owner)
            case ast.Call(ast.Name("observe_method" | "setattr"), [owner, name, _]):
                for item in loop_values.get(ast.unparse(name), [name]):
                    if isinstance(item, ast.Constant):
                        patched_names.add(f"{ast.unparse(owner).rpartition('.')[2]}.{item.value}")
            case ast.Call(ast.Attribute(ast.Name("event"), "listen" | "listens_for"), arguments):
                patched_names.add(arguments[1].value)
            case ast.Call(ast.Attribute(ast.Attribute(ast.Name(root)) as owner, method_name)):
                if root in imported_names and method_name in MUTATING_METHODS:
                    add_patched_attribute(owner)
        for child in ast.iter_child_nodes(node):
            visit_node(child, loop_values)

    visit_node(tree, {})
    return patched_names


def find_private_names():
    """Return the private names that the runtime uses and does not define."""
    used_names, defined_names = set(), set()
    for tree in parse_modules().values():
        for node in ast.walk(tree):
            match node:
                case ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
                    defined_names.add(name)
                case ast.Attribute(ast.Name("self"), name, ast.Store()):
                    defined_names.add(name)
                case ast.Attribute(attr=name) | ast.alias(name):
                    used_names.add(name)
    external_names = used_names - defined_names - STANDARD_LIBRARY_NAMES
    return {name for name in external_names if re.match("_[a-zA-Z]", name)}


def find_sql_tables():
    """Return the metadata tables that each module names in raw SQL, by module path."""
    tables_by_module = {}
    for module_path, tree in parse_modules().items():
        table_names = {
            table
            for node in ast.walk(tree)
            if isinstance(node, ast.Constant) and isinstance(node.value, str)
            for table in SQL_TABLE_PATTERN.findall(node.value)
            if not table.startswith("daglab_")
        }
        if table_names and module_path not in COURSE_DATABASE_MODULES:
            tables_by_module[module_path] = sorted(table_names)
    return tables_by_module


def read_upstream_source(target):
    """Return the source of the function `target`, or else the lines that mention its name."""
    module_name, _, attribute_path = target.partition(":")
    *owner_names, name = attribute_path.split(".")
    module = owner = importlib.import_module(module_name)
    for owner_name in owner_names:
        owner = getattr(owner, owner_name)
    value = inspect.unwrap(getattr(owner, name, None))
    code = getattr(value, "__code__", None)
    if code and not code.co_filename.startswith("<"):  # attrs generates methods with no file
        return inspect.getsource(value)
    if name.startswith("__"):
        return inspect.getsource(owner)
    source = inspect.getsource(owner if inspect.isclass(owner) else module)
    matching_lines = [line for line in source.splitlines() if re.search(rf"\b{name}\b", line)]
    assert matching_lines or hasattr(owner, name), f"{target} does not exist"
    return "\n".join(matching_lines) or source


def compute_upstream_hashes():
    """Import Airflow, and return a hash for each target outside the standard library."""
    inventory = load_inventory()
    sources_by_target = {
        target: read_upstream_source(target)
        for target in list_targets(inventory)
        if target.partition(":")[0] not in sys.stdlib_module_names
    }
    from airflow.models import Base, import_all_models

    import_all_models()
    for table in sorted(set().union(*inventory["sql_tables"].values())):
        sources_by_target[f"table {table}"] = " ".join(Base.metadata.tables[table].columns.keys())
    return {
        key: hashlib.sha256(source.encode()).hexdigest()[:16]
        for key, source in sources_by_target.items()
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as airflow_home:
        os.environ["AIRFLOW_HOME"] = airflow_home
        output_path = Path(sys.argv[1]) if sys.argv[1:] else HASHES_PATH
        output_path.write_text(json.dumps(compute_upstream_hashes(), indent=2) + "\n")
