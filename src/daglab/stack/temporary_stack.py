"""An Airflow and a MinIO in a temporary workspace, for builds and tests."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from daglab.course import Course
from daglab.stack import lifecycle
from daglab.stack.services import AIRFLOW, MINIO
from daglab.workspace import Workspace


@contextmanager
def run_temporary_stack(course: Course, prefix: str = "daglab-") -> Iterator[Workspace]:
    """Yield a running workspace for `course`, in a temporary directory named with `prefix`.

    If DAGLAB_SCRATCH is set, that directory is used instead and its services stay running.
    """
    if persistent_directory := os.environ.get("DAGLAB_SCRATCH"):
        workspace = Workspace(Path(persistent_directory), course)
        lifecycle.start_services(workspace, (AIRFLOW, MINIO))
        yield workspace
        return
    with tempfile.TemporaryDirectory(prefix=prefix) as temp_directory:
        workspace = Workspace(Path(temp_directory), course)
        try:
            lifecycle.start_services(workspace, (AIRFLOW, MINIO))
            yield workspace
        finally:
            lifecycle.stop_services(workspace)
