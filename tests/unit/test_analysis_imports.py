"""Tests for listing and walking imports."""

import ast
from itertools import islice

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from daglab.analysis.imports import list_imported_modules, walk_imports
from daglab.analysis.sources import list_imported_files


@pytest.mark.parametrize(
    ("source", "expected_modules"),
    [
        ("import a.b as c", {"a.b"}),
        ("from a import b", {"a", "a.b"}),
        ("def f():\n    import a", {"a"}),
        ("from . import b", {"team.etl", "team.etl.b"}),
        ("from ..shared import b", {"team.shared", "team.shared.b"}),
    ],
)
def test_list_imported_modules(source, expected_modules):
    assert list_imported_modules(ast.parse(source), "team/etl/dag.py") == expected_modules


def test_imported_files_include_parent_packages():
    expected_files = {"a.py", "a/__init__.py", "a/b.py", "a/b/__init__.py"}
    assert list_imported_files(b"import a.b") == expected_files


def test_imported_files_of_invalid_python():
    assert list_imported_files(b"import a\nif") == set()


@settings(derandomize=True)
@given(st.lists(st.lists(st.integers(0, 5)), min_size=6, max_size=6))
def test_walk_yields_transitive_closure_once(import_graph):
    reachable_modules = {0}
    for _ in range(len(import_graph)):  # no import path is longer than the module count
        reachable_modules |= {
            imported for module in reachable_modules for imported in import_graph[module]
        }
    assert sorted(walk_imports([0, 0], import_graph.__getitem__)) == sorted(reachable_modules)


def test_walk_is_lazy_and_breadth_first():
    module_iterator = walk_imports([1], lambda number: [2 * number, 2 * number + 1])
    assert list(islice(module_iterator, 5)) == [1, 2, 3, 4, 5]
