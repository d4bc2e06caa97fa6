"""Compares an actual value with an expected value, and describes the first difference."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from daglab.formatting import format_count, format_value


def same(seen: Any, expected: Any) -> bool:
    """Return whether `seen` equals `expected`, allowing for float rounding. True is not 1."""
    return find_first_difference(seen, expected) is None


@dataclass(frozen=True)
class Difference:
    """A difference between two values.

    Attributes:
        path: The subscripts that lead to it, such as "[2]['total']". Empty at the top level.
        description: How the values differ there, starting in lower case.
    """

    path: str
    description: str

    def __str__(self) -> str:
        return f"at {self.path}: {self.description}" if self.path else self.description


def find_first_difference(actual: Any, expected: Any, path: str = "") -> Difference | None:
    """Return the first difference between `actual` and `expected`, or None if they are equal.

    Lists and dicts are compared recursively. `path` is the location of both in the outer values.
    """
    if isinstance(actual, dict) and isinstance(expected, dict):
        return _compare_dicts(actual, expected, path)
    if isinstance(actual, list) and isinstance(expected, list):
        return _compare_lists(actual, expected, path)
    if _is_equal_scalar(actual, expected):
        return None
    return Difference(path, f"expected {format_value(expected)}, got {format_value(actual)}")


def _compare_dicts(
    actual: dict[Any, Any], expected: dict[Any, Any], path: str
) -> Difference | None:
    for key, expected_value in expected.items():
        key_path = f"{path}[{key!r}]"
        if key not in actual:
            description = f"expected {format_value(expected_value)}, but the key is missing"
            return Difference(key_path, description)
        if difference := find_first_difference(actual[key], expected_value, key_path):
            return difference
    for key, actual_value in actual.items():
        if key not in expected:
            description = f"unexpected key, with the value {format_value(actual_value)}"
            return Difference(f"{path}[{key!r}]", description)
    return None


def _compare_lists(actual: list[Any], expected: list[Any], path: str) -> Difference | None:
    for index in range(min(len(actual), len(expected))):
        if difference := find_first_difference(actual[index], expected[index], f"{path}[{index}]"):
            return difference
    if len(actual) == len(expected):
        return None
    if len(actual) < len(expected):
        detail = f"The first missing item is {format_value(expected[len(actual)])}."
    else:
        detail = f"The first extra item is {format_value(actual[len(expected)])}."
    expected_length = format_count(len(expected), "item")
    return Difference(path, f"expected {expected_length}, got {len(actual):,}. {detail}")


def _is_equal_scalar(actual: Any, expected: Any) -> bool:
    if isinstance(actual, bool) or isinstance(expected, bool):
        return actual is expected
    are_numbers = isinstance(actual, int | float) and isinstance(expected, int | float)
    if are_numbers and float in (type(actual), type(expected)):
        with suppress(OverflowError):  # an int that is too large for a float
            return math.isclose(actual, expected, rel_tol=1e-12, abs_tol=1e-6)
    return bool(actual == expected)
