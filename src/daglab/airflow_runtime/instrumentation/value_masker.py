"""Formats the values that go into a record, without secrets and without calling the user's code."""

import re
import reprlib
from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal
from itertools import islice
from typing import Any

from airflow.sdk.log import redact

from daglab.airflow_runtime.instrumentation.introspection import iter_leaf_values

MASK = "***"
MAX_REPR_CHARACTERS = 300
# A shorter value of a non-sensitive Variable, such as "eu", occurs inside unrelated words.
MIN_SUBSTRING_MATCH_LENGTH = 8

_MAX_STRING_CHARACTERS = 5000
_SCALAR_TYPES = (bool, int, float, type(None), date, timedelta, Decimal)
_NUMBER_TYPES = (int, float, Decimal)
_SHORT_REPR = reprlib.Repr(maxstring=80, maxother=80, maxdict=8, maxlevel=3)


class _TypeLabel(str):
    """Replaces an object in a copy. Its repr has no quotes."""

    __repr__ = str.__str__


class ValueMasker:
    """Masks the Variables and passwords that a task has read, and what Airflow masks in logs.

    Airflow's masker alone is not enough: it ignores short secrets and non-sensitive keys.
    """

    def __init__(self) -> None:
        self._patterns: set[re.Pattern[str]] = set()
        self._sensitive_values: set[str] = set()

    def register_value(self, key: str, value: object) -> None:
        """From now on, mask the string or JSON `value` of the Variable or field `key`."""
        has_sensitive_key = redact("", key) != ""
        is_sensitive = has_sensitive_key or redact(value, key) != value
        for leaf in iter_leaf_values(value):
            if not isinstance(leaf, str) and not (is_sensitive and type(leaf) in _NUMBER_TYPES):
                continue
            if not (text := str(leaf).strip()):
                continue
            pattern = re.escape(text)
            if is_sensitive:
                self._sensitive_values.add(text)
            elif len(text) < MIN_SUBSTRING_MATCH_LENGTH:
                pattern = rf"(?<![^\W_]){pattern}(?![^\W_])"  # no adjacent letter or digit
            self._patterns.add(re.compile(pattern))

    def mask_text(self, text: str) -> str:
        """Return `text` with Airflow's secrets masked, or "" if it has a registered value."""
        return "" if self._has_registered_value(text) else str(redact(text))

    def format_value(self, value: object, name: str) -> str:
        """Return a short, masked repr of `value`, the value of the variable or XCom key `name`.

        An object that is not a built-in container or a scalar appears only as its type name.
        """
        with suppress(Exception):
            masked_copy = self._copy_masked(value)
            if isinstance(masked_copy, _TypeLabel):
                return str(masked_copy)
            return _SHORT_REPR.repr(redact(masked_copy, name))[:MAX_REPR_CHARACTERS]
        return "..."

    def _has_registered_value(self, text: str) -> bool:
        return any(pattern.search(text) for pattern in self._patterns)

    def _copy_masked(self, value: Any, max_depth: int = 3) -> object:
        """Return a bounded copy of `value` that contains no registered value and no user object."""
        value_type = type(value)
        if value_type is str:
            return MASK if self._has_registered_value(value) else value[:_MAX_STRING_CHARACTERS]
        # Copy one item more than _SHORT_REPR shows, so that it marks the omission with "...".
        if value_type is dict and max_depth:
            return {
                self._copy_masked(key, 0): self._copy_masked(item, max_depth - 1)
                for key, item in islice(value.items(), _SHORT_REPR.maxdict + 1)
            }
        if value_type in (list, tuple) and max_depth:
            items = value[: _SHORT_REPR.maxlist + 1]
            return value_type(self._copy_masked(item, max_depth - 1) for item in items)
        if value_type in _NUMBER_TYPES and str(value) in self._sensitive_values:
            return MASK
        if issubclass(value_type, _SCALAR_TYPES):
            return value
        return _TypeLabel(f"<{value_type.__name__}>")
