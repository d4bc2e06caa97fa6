"""Writes the constructor signatures of the Task SDK's attrs classes to a JSON file.

Usage: python -m daglab.airflow_runtime.describe_classes OUTPUT_FILE

attrs generates these constructors at import time, so static analysis cannot find their parameters.
"""

import inspect
import json
import sys
from collections.abc import Iterator
from pathlib import Path

import attrs

MAX_SIGNATURE_WIDTH = 80  # characters; a longer signature has one parameter on each line


class _ComputedDefault:
    """Represents a default value that a factory computes for each instance."""

    def __repr__(self) -> str:
        return "..."


def iter_sdk_classes() -> Iterator[type]:
    """Yield each attrs class that `airflow.sdk` exports, and those nested in them."""
    import airflow.sdk

    for name in airflow.sdk.__all__:
        exported_object = getattr(airflow.sdk, name, None)
        if inspect.isclass(exported_object):
            for candidate in (exported_object, *vars(exported_object).values()):
                if inspect.isclass(candidate) and "__attrs_attrs__" in vars(candidate):
                    yield candidate


def describe_class(cls: type) -> dict[str, object]:
    """Return the help text of `cls` and the names of its positional and keyword parameters."""
    parameters = [
        parameter.replace(default=_ComputedDefault())
        if parameter.default is attrs.NOTHING
        else parameter
        for parameter in inspect.signature(cls).parameters.values()
    ]
    signature = inspect.Signature(parameters).format(
        max_width=MAX_SIGNATURE_WIDTH, quote_annotation_strings=False
    )
    positional_names = [
        parameter.name
        for parameter in parameters
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD
    ]
    keyword_only_names = [
        parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY
    ]
    return {
        "help_text": f"{cls.__name__}{signature}\n\n{inspect.getdoc(cls) or ''}".rstrip(),
        "positional_names": positional_names,
        "keyword_only_names": keyword_only_names,
    }


if __name__ == "__main__":
    descriptions = {
        f"{cls.__module__}.{cls.__qualname__}": describe_class(cls) for cls in iter_sdk_classes()
    }
    Path(sys.argv[1]).write_text(json.dumps(descriptions), encoding="utf-8")
