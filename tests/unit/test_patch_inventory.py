"""airflow_runtime/inventory.toml matches the runtime's code and the installed packages."""

import ast
import json
import subprocess
import sys

import pytest

from support import patch_inventory
from support.airflow_process import run_with_airflow

INVENTORY = patch_inventory.load_inventory()
MODULES = patch_inventory.parse_modules()

# The search for patches relies on @override, so each overriding method must have it.
CHECK_OVERRIDE_DECORATORS_PROGRAM = """
import importlib, inspect
class_count = 0
for module_name in {module_names!r}:
    module = importlib.import_module(module_name)
    for cls in vars(module).values():
        if not inspect.isclass(cls) or cls.__module__ != module_name:
            continue
        bases = [base for base in cls.__mro__ if base.__module__.startswith(("airflow", "sqla"))]
        class_count += bool(bases)
        for name, member in vars(cls).items():
            if inspect.isfunction(member) and not name.startswith("__"):
                is_inherited = any(hasattr(base, name) for base in bases)
                assert hasattr(member, "__override__") == is_inherited or not bases, (cls, name)
assert class_count
"""


def matches_target(target, name):
    """Return True if the dotted `name` is a suffix of `target`, a "module:attribute" path."""
    return f".{target.replace(':', '.')}".endswith(f".{name}")


def test_inventory_matches_patches():
    unlisted_names, obsolete_targets = [], []
    for module, tree in MODULES.items():
        data_variables = patch_inventory.DATA_VARIABLES.get(module, ())
        patched_names = patch_inventory.find_patched_names(tree, data_variables)
        listed_targets = INVENTORY["patches"].get(module, {})
        for name in patched_names:
            if not any(matches_target(target, name) for target in listed_targets):
                unlisted_names.append((module, name))
        for target, reason in listed_targets.items():
            assert reason
            if not any(matches_target(target, name) for name in patched_names):
                obsolete_targets.append((module, target))
    assert unlisted_names == []
    assert obsolete_targets == []
    assert INVENTORY["patches"].keys() <= MODULES.keys()


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("from a import Pool\nPool.get = Pool.put = f", {"Pool.get", "Pool.put"}),
        ("manager = get_manager()\nmanager.login = f", {"login"}),
        ("setattr(models.Pool, 'get', f)", {"Pool.get"}),
        ("for name in ('a', 'b'):\n observe_method(Pool, name, f)", {"Pool.a", "Pool.b"}),
        ("class A(B):\n @override\n def run(self): self.client = 1", {"run", "client"}),
        ("event.listen(engine, 'connect', f)", {"connect"}),
        ("import sys\nsys.meta_path.append(f)", {"sys.meta_path"}),
        ("class A:\n def run(self): self.count = 1", set()),
    ],
)
def test_patch_detection(source, expected):
    assert patch_inventory.find_patched_names(ast.parse(source)) == expected


def test_inventory_lists_private_names():
    targets = patch_inventory.list_targets(INVENTORY)
    private_names = patch_inventory.find_private_names()
    assert private_names
    unlisted_names = {
        name
        for name in private_names
        if not any(matches_target(target, name) for target in targets)
    }
    assert unlisted_names == set()


def test_inventory_matches_sql_tables():
    assert patch_inventory.find_sql_tables() == INVENTORY["sql_tables"]


def test_upstream_sources_are_unchanged(tmp_path):
    output_path = tmp_path / "hashes.json"
    subprocess.run([sys.executable, "-P", patch_inventory.__file__, output_path], check=True)
    actual_hashes = json.loads(output_path.read_text())
    expected_hashes = json.loads(patch_inventory.HASHES_PATH.read_text())
    assert actual_hashes == expected_hashes, (
        'Follow "Moving the Airflow pin" in docs/development.md.'
    )


def test_overriding_methods_are_marked(tmp_path):
    module_names = [
        f"daglab.airflow_runtime.{module.removesuffix('.py').replace('/', '.')}"
        for module, tree in MODULES.items()
        if module.startswith(("required/", "optimizations/", "spawn/"))
        and any(isinstance(node, ast.ClassDef) and node.bases for node in tree.body)
    ]
    run_with_airflow(CHECK_OVERRIDE_DECORATORS_PROGRAM.format(module_names=module_names), tmp_path)
