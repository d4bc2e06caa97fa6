"""Sets up the processes that parse DAG files."""

import os

from airflow.sdk import conf

from daglab.airflow_runtime.config import IS_INSTRUMENTED, PARSE_TIMEOUT_SECONDS
from daglab.airflow_runtime.instrumentation.parse_recorder import ParseRecorder
from daglab.airflow_runtime.paths import AirflowHomePaths
from daglab.airflow_runtime.required.file_access_log import FileAccessLog


def configure_parsers(paths: AirflowHomePaths) -> FileAccessLog:
    """Set the import timeout and the recorder; return the log that each parser must start."""
    # Tasks also parse their DAG file, but keep Airflow's default timeout: when many tasks run in
    # parallel, a correct file can take longer than PARSE_TIMEOUT_SECONDS.
    os.environ.setdefault("AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT", str(PARSE_TIMEOUT_SECONDS))
    if IS_INSTRUMENTED:
        ParseRecorder(paths).install_hooks()
    return FileAccessLog(paths, conf.get("core", "dags_folder"))
