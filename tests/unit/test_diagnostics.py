"""Tests for the parts of the diagnostics that do not need Airflow."""

import logging
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from daglab.diagnostics import Diagnostic, rank_diagnostics
from daglab.diagnostics.engine import apply_rules
from daglab.diagnostics.formatting import format_names
from daglab.diagnostics.models import Match, RuleGroup
from daglab.diagnostics.name_similarity import is_within_one_edit
from daglab.diagnostics.rules import RULES_BY_ID
from daglab.diagnostics.symptoms_doc import render_symptoms_page
from support import ROOT


def test_symptoms_page_is_current():
    page = (ROOT / "docs/symptoms.md").read_text(encoding="utf-8")
    assert page == render_symptoms_page(), "docs/symptoms.md is outdated. Run ./daglab build."


def test_rule_texts_have_no_format_fields():
    for rule in RULES_BY_ID.values():
        assert not re.search(r"\{\w*\}", rule.symptom + rule.explanation + rule.fix), rule.id


@pytest.mark.parametrize(
    ("name", "other_name"),
    [
        ("orders", "order"),
        ("orders", "Orders"),
        ("orders", "odrers"),
        ("a_b", "a-b"),
        ("orders", "ordars"),
    ],
)
def test_similar_names(name, other_name):
    assert is_within_one_edit(name, other_name)


@pytest.mark.parametrize(
    ("name", "other_name"),
    [
        ("sales_eu", "sales_us"),
        ("l10_orders", "l11_orders"),
        ("tips", "taps"),
        ("orders", "raw_orders"),
    ],
)
def test_distinct_names(name, other_name):
    assert not is_within_one_edit(name, other_name)


@given(st.text("ab_1", max_size=9), st.text("ab_1", max_size=9))
def test_name_similarity_is_symmetric(name, other_name):
    assert is_within_one_edit(name, other_name) == is_within_one_edit(other_name, name)


@pytest.mark.parametrize(
    ("names", "expected_text"),
    [
        (["a", "a"], "`a`"),
        (["t10", "t2", "t1"], "`t1`, `t2` and `t10`"),
        (list("abcdefghi"), "`a`, `b`, `c`, `d`, `e`, `f` and 3 more"),
    ],
)
def test_format_names(names, expected_text):
    assert format_names(names) == expected_text


def test_rule_exception_is_isolated(caplog):
    caplog.set_level(logging.DEBUG, "daglab.diagnostics")
    group = RuleGroup("title")

    @group.register("raising", symptom="", explanation="", lesson=1)
    def raise_error(_context):
        raise ZeroDivisionError

    @group.register("working", symptom="", explanation="", lesson=1)
    def match_text(text):
        return [Match(text)]

    assert [diagnostic.cause for diagnostic in apply_rules(group, "{braces}")] == ["{braces}"]
    assert "ZeroDivisionError" in caplog.text


@pytest.mark.parametrize(
    ("match", "expected_cause", "expected_fix"),
    [
        (Match(), "Explanation.", "Fix."),
        (Match("Observation."), "Observation. Explanation.", "Fix."),
        (Match("Observation.", explanation="", fix="Other."), "Observation.", "Other."),
    ],
)
def test_match_overrides_rule_texts(match, expected_cause, expected_fix):
    group = RuleGroup("title")
    register = group.register("id", symptom="", explanation="Explanation.", fix="Fix.", lesson=1)
    register(lambda _context: [match])
    (diagnostic,) = apply_rules(group, None)
    assert (diagnostic.cause, diagnostic.fix) == (expected_cause, expected_fix)


def test_ranking_deduplicates_and_sorts_mistakes_first():
    fact = Diagnostic("fact", "Cause A.", "", 1, None)
    mistake = Diagnostic("mistake", "Cause B.", "Fix.", 1, ("a.py", 1))
    repeated_mistake = Diagnostic("mistake", "Cause B.", "Fix.", 1, ("a.py", 2))
    assert rank_diagnostics([fact, mistake, repeated_mistake]) == [mistake, fact]
