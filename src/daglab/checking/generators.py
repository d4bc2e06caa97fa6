"""Generates check input that contains the boundary cases on every seed.

Each function takes the check's random generator, `lab.rng`, so that a seed reproduces the input.
"""

from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta
from random import Random
from string import ascii_lowercase
from typing import NamedTuple
from zoneinfo import ZoneInfo

ONE_DAY = timedelta(days=1)
_YEARS = range(2019, 2026)  # in the past, so that DAG runs for these dates are not deferred
_LEAP_YEARS = (2020, 2024)


class BoundaryDates(NamedTuple):
    """Dates whose next day is in another month or year, or that exist only in a leap year."""

    month_end: date
    year_end: date
    leap_day: date


def generate_amounts(
    rng: Random,
    *,
    threshold: int | None = None,
    include_zero: bool = True,
    include_negative: bool = True,
    upper_bound: int = 999,
) -> list[int]:
    """Return integers with a duplicate, a tie for the maximum, 0 and a negative value.

    No absolute value exceeds `upper_bound`, unless `threshold` is given.
    With `threshold`, the list also has that value and both of its neighbours, and the maximum is
    above them. The maximum is neither first nor last, and the list is not sorted.
    """
    duplicate_value, first_value, maximum = sorted(rng.sample(range(1, upper_bound + 1), 3))
    non_maximum_values = [duplicate_value, duplicate_value]
    if include_zero:
        non_maximum_values.append(0)
    if include_negative:
        non_maximum_values.append(-rng.randint(1, upper_bound))
    if threshold is not None:
        non_maximum_values += [threshold - 1, threshold, threshold + 1]
        maximum += max(threshold, 0) + 1
    rng.shuffle(non_maximum_values)
    interior_values = [maximum, maximum, *non_maximum_values[1:]]
    rng.shuffle(interior_values)
    return [first_value, *interior_values, non_maximum_values[0]]


def generate_batches(
    rng: Random, *, include_zero: bool = True, include_negative: bool = True
) -> list[list[int]]:
    """Return three lists: the result of `generate_amounts`, one amount, and an empty list."""
    amounts = generate_amounts(rng, include_zero=include_zero, include_negative=include_negative)
    return [amounts, [rng.randint(1, 999)], []]


def generate_boundary_dates(rng: Random) -> BoundaryDates:
    """Return a random past month end (not in December), year end and 29 February."""
    return BoundaryDates(
        month_end=date(rng.choice(_YEARS), rng.randint(2, 12), 1) - ONE_DAY,
        year_end=date(rng.choice(_YEARS[:-1]), 12, 31),
        leap_day=date(rng.choice(_LEAP_YEARS), 2, 29),
    )


def generate_daylight_saving_dates(rng: Random, timezone: str) -> list[date]:
    """Return the local dates of a random past year on which the UTC offset of `timezone` changes.

    The list is in calendar order. It is empty for a zone without daylight saving time.
    """
    zone = ZoneInfo(timezone)
    first_midnight = datetime.combine(date(rng.choice(_YEARS), 1, 1), time(), zone)
    midnights = (first_midnight + timedelta(days=index) for index in range(365))
    return [
        midnight.date()
        for midnight in midnights
        if midnight.utcoffset() != (midnight + ONE_DAY).utcoffset()
    ]


def generate_failure_cases[T](items: Sequence[T], failing_item: T) -> Iterator[list[T]]:
    """Yield a copy of `items` for each index, with `failing_item` in place of that item."""
    for index in range(len(items)):
        yield [*items[:index], failing_item, *items[index + 1 :]]


def generate_exception_name(rng: Random) -> str:
    """Return a random exception class name, such as "QhzmwdError".

    A fixture raises it with `type(name, (Exception,), {})`.
    """
    return "".join(rng.choices(ascii_lowercase, k=6)).capitalize() + "Error"
