"""The check result model and value comparison."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from daglab.airflow_client.tracebacks import Failure
from daglab.checking import NotYet, same
from daglab.checking.check_result import MAX_TEXT_CHARACTERS, CheckResult, Status
from daglab.checking.comparison import find_first_difference
from daglab.checking.outcome import Outcome

STORED_FIELDS = {
    "status": "partly passed",
    "message": "The total is not right.",
    "facts": {"expected": "2", "seen": "3"},
    "notes": ["A note."],
    "exception": "KeyError",
    "stack_down": False,
    "passed_parts": ["a usual day"],
    "failed_parts": {"an empty day": "The total is not right."},
}
JSON_VALUES = st.recursive(
    st.none() | st.integers(0, 3) | st.sampled_from("ab"),
    lambda children: (
        st.lists(children, max_size=3) | st.dictionaries(st.sampled_from("ab"), children)
    ),
    max_leaves=6,
)


def test_stored_fields_round_trip():
    assert TypeAdapter(CheckResult).validate_python(STORED_FIELDS).to_dict() == STORED_FIELDS


def test_notebook_fields_are_not_serialized():
    failure = Failure("KeyError", "'total'")
    result = CheckResult(**STORED_FIELDS, failure=failure, link="/dags/a", remedy="Try again.")
    assert result.to_dict() == STORED_FIELDS


def test_text_is_truncated_and_encodable():
    result = CheckResult(Status.FAILED, "x" * 5000, {"seen": "\ud800"})
    assert len(result.message) == MAX_TEXT_CHARACTERS
    assert result.facts == {"seen": "?"}


@pytest.mark.parametrize(
    ("timed_out", "status"), [(False, Status.FAILED), (True, Status.TIMED_OUT)]
)
def test_not_yet_status(timed_out, status):
    result = NotYet("Wrong.", timed_out=timed_out).result
    assert (result.status, result.outcome) == (status, Outcome.NOT_YET)


@pytest.mark.parametrize(
    ("actual", "expected", "description"),
    [
        (["V1"], ["V1", "V145"], "expected 2 items, got 1. The first missing item is 'V145'."),
        ({"a": [1, 2]}, {"a": [1]}, "at ['a']: expected 1 item, got 2. The first extra item is 2."),
        ([{"n": 1}], [{"n": 2}], "at [0]['n']: expected 2, got 1"),
        ({}, {"n": 2}, "at ['n']: expected 2, but the key is missing"),
        ({"n": 2}, {}, "at ['n']: unexpected key, with the value 2"),
        (True, 1, "expected 1, got True"),
    ],
)
def test_first_difference(actual, expected, description):
    assert str(find_first_difference(actual, expected)) == description


@given(JSON_VALUES, JSON_VALUES)
def test_same_matches_equality(actual, expected):
    assert same(actual, expected) == (actual == expected)
    assert same(actual, actual)


def test_same_allows_float_rounding():
    assert same([0.1 + 0.2], [0.3])
    assert not same(10**400, 1.0)
