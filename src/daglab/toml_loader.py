"""Loads hand-written TOML files into pydantic models."""

import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from daglab.errors import DaglabError
from daglab.formatting import format_value


def read_toml[Model: BaseModel](path: Path, model: type[Model]) -> Model:
    """Return the file at `path` as a `model`. A missing file is treated as empty."""
    return parse_toml(path.read_bytes() if path.exists() else b"", path, model)


def parse_toml[Model: BaseModel](
    content: bytes, path: Path, model: type[Model], parse_float: Callable[[str], Any] = float
) -> Model:
    """Return the UTF-8 TOML `content` as a `model`; `parse_float` converts each float literal.

    Raises DaglabError, which names `path` and the first invalid key or line.
    """
    try:
        document = tomllib.loads(content.decode("utf-8-sig"), parse_float=parse_float)
        return model.model_validate(document)
    except ValidationError as error:
        first_error = error.errors()[0]
        # Users count the entries of an array from 1.
        key_path = [str(key + 1) if isinstance(key, int) else key for key in first_error["loc"]]
        message = f"{path}: {' '.join(key_path)}: {first_error['msg']}."
        if not isinstance(first_error["input"], dict):
            message += f" The value is {format_value(first_error['input'])}."
        raise DaglabError(message) from None
    except UnicodeDecodeError:
        raise DaglabError(f"{path} is not encoded as UTF-8. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        invalid_line = error.doc.split("\n")[error.lineno - 1]
        raise DaglabError(
            f"{path} is not valid TOML: {error}. The line is {format_value(invalid_line)}."
        ) from None
