"""Detects asset names that differ only by a typo."""

import re
from fnmatch import fnmatchcase
from functools import lru_cache

from daglab.trace_models import AssetDependency

MIN_TYPO_NAME_LENGTH = 5  # shorter names, such as "tips" and "taps", often differ on purpose


@lru_cache(maxsize=8192)
def is_within_one_edit(first_name: str, second_name: str) -> bool:
    """Return True if the names differ only in case, punctuation and at most one edit.

    An edit inserts, deletes or replaces one letter, or swaps two adjacent letters. Short names and
    names that contain different numbers are allowed no edit.
    """
    left_text = _normalize_name(first_name)
    right_text = _normalize_name(second_name)
    if left_text == right_text:
        return True
    if min(len(left_text), len(right_text)) < MIN_TYPO_NAME_LENGTH:
        return False
    if re.findall(r"\d+", first_name) != re.findall(r"\d+", second_name):
        return False
    while left_text[:1] == right_text[:1]:  # remove the common prefix
        left_text, right_text = left_text[1:], right_text[1:]
    is_insertion_or_deletion = left_text[1:] == right_text or left_text == right_text[1:]
    is_replacement = left_text[1:] == right_text[1:]
    is_swap = left_text[:2] == right_text[:2][::-1] and left_text[2:] == right_text[2:]
    return is_insertion_or_deletion or is_replacement or is_swap


def is_similar_asset(dependency: AssetDependency, name: str, uri: str) -> bool:
    """Return True if `dependency` may be a misspelling of, or a wildcard for, this name and URI."""
    if "*" in dependency.uri:
        return fnmatchcase(uri, dependency.uri)
    return dependency.uri == uri or is_within_one_edit(dependency.name or dependency.uri, name)


def _normalize_name(name: str) -> str:
    """Return `name` in lower case, with only its letters and digits."""
    return re.sub(r"[\W_]", "", name.lower())
