"""Formats values, counts and names for display."""

import re
from datetime import UTC, datetime
from typing import Any

from markupsafe import Markup, escape
from natsort import natsort_keygen

MAX_VALUE_LENGTH = 400

# A sort key that orders `step_2` before `step_10`.
natural_sort_key = natsort_keygen()


def truncate_text(text: str, max_length: int = MAX_VALUE_LENGTH) -> str:
    """Return `text` truncated to `max_length` characters. A truncated text states its length."""
    if len(text) <= max_length:
        return text
    return f"{text[:max_length]}... ({len(text):,} characters)"


def format_count(count: float, noun: str) -> str:
    """Return `count` followed by `noun`, in the plural unless `count` is 1: "1,200 tasks"."""
    suffix = "" if count == 1 else "s"
    return f"{count:,.10g} {noun}{suffix}"


def format_utc_minute(timestamp: datetime | None) -> str:
    """Return `timestamp` in UTC as "Mon 2025-03-03 06:30", or "none" for None."""
    return f"{timestamp.astimezone(UTC):%a %Y-%m-%d %H:%M}" if timestamp else "none"


def render_inline_code(text: str) -> Markup:
    """Return `text` as escaped HTML, with each span in backticks wrapped in <code>."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def format_value(value: Any) -> str:
    """Return a truncated repr of the JSON `value`.

    An object that Airflow serialized for XCom is shown with its type name: `tuple([1, 2])`.
    """
    return truncate_text(_format_json_value(value))


def _format_json_value(value: Any) -> str:
    if isinstance(value, list):
        return "[" + ", ".join(map(_format_json_value, value)) + "]"
    if not isinstance(value, dict):
        return repr(value)
    if "__classname__" in value and "__data__" in value:
        return _format_serialized_object(str(value["__classname__"]), value["__data__"])
    entries = (f"{key!r}: {_format_json_value(item)}" for key, item in value.items())
    return "{" + ", ".join(entries) + "}"


def _format_serialized_object(qualified_name: str, data: Any) -> str:
    type_name = qualified_name.rpartition(".")[2]
    if type_name == "DataFrame":
        return "<DataFrame>"
    if type_name == "Asset":
        data = data["name"]
    return f"{type_name}({_format_json_value(data)})"
