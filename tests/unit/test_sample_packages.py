"""The sample package shop_money, whose source learners read in lesson 05."""

import runpy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import COURSE, ROOT

LESSON_CHECKS = COURSE.get_exercise("5.1").check.__globals__
CURRENCY_SYMBOLS = LESSON_CHECKS["CURRENCY_SIGNS"]
Price = LESSON_CHECKS["Price"]
format_label = LESSON_CHECKS["_format_label"]
parse_price = runpy.run_path(str(ROOT / "assets/packages/shop_money/shop_money.py"))["parse"]


@given(st.integers(0, 10**12), st.sampled_from(list(CURRENCY_SYMBOLS)))
def test_price_round_trip(cents, currency):
    assert parse_price(format_label(Price(cents, currency))) == (cents, currency)


@pytest.mark.parametrize("text", ["", "€", "5.00", "$5,00", "€5.00", "$1,23.00", "£5.0", "$5.00 "])
def test_invalid_price(text):
    with pytest.raises(ValueError, match="is not a price"):
        parse_price(text)
