"""The input generators of checks produce their boundary cases on every seed."""

import builtins
from collections import Counter
from datetime import date
from random import Random

from hypothesis import given, settings
from hypothesis import strategies as st

from daglab.checking import generators

seeds = st.integers(0, 2**32)


@given(seeds, st.none() | st.integers(-50, 5000))
def test_amounts_contain_boundary_cases(seed, threshold):
    amounts = generators.generate_amounts(Random(seed), threshold=threshold)
    counts_by_amount = Counter(amounts)
    assert 0 in amounts
    assert min(amounts) < 0
    assert counts_by_amount[max(amounts)] == 2
    assert max(amounts) not in (amounts[0], amounts[-1])
    assert any(count > 1 for amount, count in counts_by_amount.items() if amount != max(amounts))
    if threshold is not None:
        assert {threshold - 1, threshold, threshold + 1} <= counts_by_amount.keys()


@given(seeds)
def test_positive_batches(seed):
    batches = generators.generate_batches(Random(seed), include_zero=False, include_negative=False)
    assert [len(batch) for batch in batches] == [5, 1, 0]
    assert all(amount > 0 for batch in batches for amount in batch)


@given(seeds)
def test_boundary_dates(seed):
    month_end, year_end, leap_day = generators.generate_boundary_dates(Random(seed))
    assert month_end + generators.ONE_DAY == date(month_end.year, month_end.month + 1, 1)
    assert (year_end + generators.ONE_DAY).year == year_end.year + 1
    assert (leap_day.month, leap_day.day) == (2, 29)


@settings(max_examples=10)
@given(seeds)
def test_daylight_saving_dates(seed):
    def list_months_and_weekdays(timezone):
        dates = generators.generate_daylight_saving_dates(Random(seed), timezone)
        return [(day.month, day.isoweekday()) for day in dates]

    assert list_months_and_weekdays("Europe/Berlin") == [(3, 7), (10, 7)]
    assert list_months_and_weekdays("Australia/Sydney") == [(4, 7), (10, 7)]
    assert list_months_and_weekdays("Asia/Tokyo") == []


def test_failure_at_every_position():
    cases = list(generators.generate_failure_cases([1, 2, 3], None))
    assert cases == [[None, 2, 3], [1, None, 3], [1, 2, None]]


@given(seeds)
def test_exception_name_is_unknown(seed):
    exception_name = generators.generate_exception_name(Random(seed))
    assert exception_name.isidentifier() and not hasattr(builtins, exception_name)
