"""Builds the error for a failed request to Airflow or MinIO, with advice that fits the cause."""

import shutil

from daglab.errors import DaglabError, StackError, format_command
from daglab.workspace import Workspace

MIN_FREE_MEGABYTES = 20
FREE_SPACE_REMEDY = "Free some disk space, then try again."


def build_service_down_error(cause: str) -> StackError:
    """Return the error for a service that refuses connections, with advice to start it."""
    if full_disk_message := _describe_full_disk():
        remedy = "Free some disk space, then run `daglab.start()`."
        return StackError(f"{cause} {full_disk_message}", remedy)
    return StackError(cause)


def build_request_error(cause: str, error_class: type[StackError] = StackError) -> StackError:
    """Return an `error_class` for a service that is running but did not complete a request."""
    if full_disk_message := _describe_full_disk():
        return error_class(f"{full_disk_message} {cause}", FREE_SPACE_REMEDY)
    remedy = f"Try again. If the error repeats, run `{format_command('status')}` in a terminal."
    return error_class(cause, remedy)


def _describe_full_disk() -> str | None:
    """Return a sentence if the course directory's disk has under `MIN_FREE_MEGABYTES` free."""
    try:
        root = Workspace.find().root
        free_megabytes = shutil.disk_usage(root).free // 2**20
    except DaglabError, OSError:
        return None
    if free_megabytes >= MIN_FREE_MEGABYTES:
        return None
    return f"The disk that holds {root} is full ({free_megabytes} MB free)."
