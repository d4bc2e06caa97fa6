"""Binding parameters to the placeholders of a query."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from daglab.airflow_client.sql_parameters import bind_parameters
from daglab.errors import DaglabError


@pytest.mark.parametrize(
    ("query", "arguments", "expected"),
    [
        ("LIKE 'a%'", [], "LIKE 'a%'"),
        ("SELECT 1", [None], "SELECT 1"),
        ("SELECT 1", [()], "SELECT 1"),
        ("%s", [None], "NULL"),
        ("%s, %s", [1, "a"], "1, 'a'"),
        ("%s, %s", [(1, "a")], "1, 'a'"),
        ("%s, %s", [[1, "a"]], "1, 'a'"),
        ("%s", [["a"]], "'a'"),
        ("%(a)s, %(b)s, %(a)s", [{"a": 1, "b": 2, "unused": 3}], "1, 2, 1"),
        ("%s %% 2", [5], "5 % 2"),
        ("%s", [{"a": 1}], """'{"a": 1}'"""),
        ("ANY(%s)", [["a", "b"]], "ANY('{a,b}')"),
        ("ANY(%s)", [["a"]], "ANY('{a}')"),
        ("ANY(%s)", [[["a"]]], "ANY('{a}')"),
        ("ANY(%s)", [[]], "ANY('{}')"),
    ],
)
def test_call_forms(query, arguments, expected):
    assert bind_parameters(query, arguments) == expected


@pytest.mark.parametrize(
    ("query", "arguments", "expected_message"),
    [
        ("%s, %s", [1], "2 `%s` placeholders, but got 1 value"),
        ("%s", [(1, 2)], "1 `%s` placeholder, but got 2 values"),
        ("?", [1], "0 `%s` placeholders"),
        ("%(a)s", [{"b": 1}], "no key 'a'"),
        ("%(a)s", [(1,)], "needs a dict"),
        ("%s, %s", [{"a": 1}], "need a tuple"),
        ("%s, %(a)s", [1, 2], "mixes"),
        ("%s LIKE '%a'", [1], "'%a' in the query is not a placeholder"),
        ("%s", [object()], "type object"),
    ],
)
def test_mismatched_parameters(query, arguments, expected_message):
    with pytest.raises(DaglabError, match=re.escape(expected_message)):
        bind_parameters(query, arguments)


@given(st.text("a'%s();-"))
def test_string_stays_one_literal(value):
    escaped_value = value.replace("'", "''")
    assert bind_parameters("%s, %s", [value, 1]) == f"'{escaped_value}', 1"
