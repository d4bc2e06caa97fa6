"""Formats lists of identifiers for diagnostic and lint messages."""

from collections.abc import Iterable

from daglab.formatting import natural_sort_key

MAX_LISTED_NAMES = 8
TRUNCATED_NAME_COUNT = 6  # the number of names shown if a list exceeds MAX_LISTED_NAMES


def format_names(names: Iterable[str]) -> str:
    """Return the distinct `names`, sorted, as "`a`, `b` and `c`". `names` must not be empty."""
    quoted_names = [f"`{name}`" for name in sorted(set(names), key=natural_sort_key)]
    if len(quoted_names) > MAX_LISTED_NAMES:
        omitted_count = len(quoted_names) - TRUNCATED_NAME_COUNT
        quoted_names = [*quoted_names[:TRUNCATED_NAME_COUNT], f"{omitted_count} more"]
    *leading_names, final_name = quoted_names
    return f"{', '.join(leading_names)} and {final_name}" if leading_names else final_name
