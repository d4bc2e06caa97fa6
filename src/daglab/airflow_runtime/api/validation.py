"""Validated types for request fields."""

from typing import Annotated

from pydantic import Field

# A DAG id or a task instance id that becomes part of a file name.
PathSafeId = Annotated[str, Field(pattern=r"^[\w.-]+$")]
