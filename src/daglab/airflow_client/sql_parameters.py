"""Binds parameters to the `%s` and `%(name)s` placeholders of a query.

The kernel does this, because the values would lose their Python types in a JSON request.
"""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from daglab.errors import DaglabError
from daglab.formatting import format_count

_PERCENT_PATTERN = re.compile(r"%(?:\((?P<name>[^)]+)\))?(?P<conversion>.?)", re.DOTALL)
_ARRAY_PLACEHOLDER_PATTERN = re.compile(
    r"\b(any|all|some|unnest)\s*\(\s*%s|%s\s*::\s*[\w ]+\[\]", re.IGNORECASE
)


def bind_parameters(query: str, arguments: Sequence[object]) -> str:
    """Return `query` with a quoted SQL literal in place of each placeholder.

    `arguments` holds one value for each `%s`. As in the DB-API, it can instead hold one tuple or
    list of those values, or one mapping for `%(name)s` placeholders. If there are no values,
    `query` is returned unchanged, so a literal `%` needs no escaping.

    Raises:
        DaglabError: The values do not match the placeholders, or one has no SQL type.
    """
    placeholders = [match for match in _PERCENT_PATTERN.finditer(query) if match[0] != "%%"]
    parameters = _unpack_arguments(query, arguments, placeholders)
    if not parameters:
        return query
    for placeholder in placeholders:
        if placeholder["conversion"] != "s":
            raise DaglabError(
                f"{placeholder[0]!r} in the query is not a placeholder. Use `%s` or `%(name)s` "
                "for a value, and `%%` for a percent sign."
            )
    placeholder_names = [placeholder["name"] for placeholder in placeholders]
    literals = map(_quote_value, _order_values(placeholder_names, parameters))
    return _PERCENT_PATTERN.sub(lambda match: "%" if match[0] == "%%" else next(literals), query)


def _unpack_arguments(
    query: str, arguments: Sequence[object], placeholders: list[re.Match[str]]
) -> Sequence[object] | Mapping[str, object]:
    """Return the container in `arguments` if it holds the parameters, otherwise `arguments`."""
    if len(arguments) != 1:
        return arguments
    (argument,) = arguments
    has_one_positional_placeholder = [match[0] for match in placeholders] == ["%s"]
    if isinstance(argument, tuple):
        return argument
    if isinstance(argument, Mapping):
        return arguments if has_one_positional_placeholder else argument
    if isinstance(argument, list):
        is_array_value = has_one_positional_placeholder and _is_array_value(query, argument)
        return arguments if is_array_value else argument
    if argument is None and not placeholders:  # In the DB-API, None means no parameters.
        return ()
    return arguments


def _is_array_value(query: str, items: list[Any]) -> bool:
    """Return True if `items` is the value of the only `%s` in `query`, not a parameter list."""
    if len(items) != 1:
        return True
    return not isinstance(items[0], list) and bool(_ARRAY_PLACEHOLDER_PATTERN.search(query))


def _order_values(
    placeholder_names: list[str | None], parameters: Sequence[object] | Mapping[str, object]
) -> Sequence[object]:
    """Return the value for each of `placeholder_names`, in which None represents a `%s`."""
    parameter_keys = [name for name in placeholder_names if name is not None]
    if parameter_keys and len(parameter_keys) < len(placeholder_names):
        raise DaglabError("The query mixes `%s` and `%(name)s` placeholders. Use only one style.")
    if isinstance(parameters, Mapping):
        if placeholder_names and not parameter_keys:
            raise DaglabError("`%s` placeholders need a tuple of values, but got a dict.")
        if missing_names := [name for name in parameter_keys if name not in parameters]:
            raise DaglabError(
                f"The dict of parameters has no key {missing_names[0]!r}. "
                f"Add a value for the placeholder `%({missing_names[0]})s`."
            )
        return [parameters[name] for name in parameter_keys]
    if parameter_keys:
        raise DaglabError(f"The placeholder `%({parameter_keys[0]})s` needs a dict of parameters.")
    if len(placeholder_names) != len(parameters):
        raise DaglabError(
            f"The query has {format_count(len(placeholder_names), '`%s` placeholder')}, but got "
            f"{format_count(len(parameters), 'value')}. Pass one value for each placeholder."
        )
    return parameters


def _quote_value(value: object) -> str:
    """Return `value` as a SQL literal. A dict becomes a JSON string."""
    import psycopg  # Imported on first use, because it slows down the start of a kernel.
    from psycopg.sql import Literal

    try:
        return Literal(json.dumps(value) if isinstance(value, dict) else value).as_string()
    except (psycopg.Error, TypeError, ValueError) as error:
        raise DaglabError(
            f"Cannot convert a parameter of type {type(value).__name__} to SQL: {error}. "
            "Convert the parameter to a string, a number or a date."
        ) from None
