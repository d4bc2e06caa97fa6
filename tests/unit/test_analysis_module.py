"""Tests for loading and querying a Python module."""

import pytest

from daglab.analysis.module import Module, SourceDirectory


@pytest.mark.parametrize("package", ["airflow", "other"])
@pytest.mark.parametrize(
    ("import_statement", "decorator"),
    [
        ("from {}.sdk import task", "task"),
        ("from {}.sdk import task as t", "t.bash(retries=1)"),
        ("import {}.sdk as s", "s.task()"),
        ("from {}.sdk import *", "task"),
    ],
)
def test_decorator_import_forms(package, import_statement, decorator):
    module = Module("a.py", f"{import_statement.format(package)}\n@{decorator}\ndef work(): ...\n")
    assert module.has_decorator(module.get_function_at_line(2), "task") == (package == "airflow")


@pytest.mark.parametrize(("statement", "is_referenced"), [("work", False), ("work()", True)])
def test_function_reference(statement, is_referenced):
    module = Module("a.py", f"def work(): ...\n{statement}\n")
    assert module.is_referenced(module.get_function_at_line(1)) == is_referenced


def test_path_traversal_loads_empty_module(tmp_path):
    (tmp_path / "secret.py").write_text("x = 1")
    (tmp_path / "dags").mkdir()
    assert SourceDirectory(tmp_path / "dags").load_module("../secret.py").text == ""
