"""Airflow's configuration. docs/how-it-works.md lists the effects that a DAG can observe."""

import os
import sys
from pathlib import Path
from urllib.parse import quote

from daglab.airflow_runtime.config import PARSE_TIMEOUT_SECONDS, get_enabled_optimizations
from daglab.errors import DaglabError
from daglab.stack.kubernetes import build_kubernetes_environment
from daglab.workspace import ADMIN_USERNAME, WORKER_SLOTS, Workspace

MAX_SUSPEND_SECONDS = 30 * 86400  # a running task survives a system suspend of this duration

AIRFLOW_OPTIONS: dict[str, dict[str, object]] = {
    "core": {
        "executor": "LocalExecutor",
        "load_examples": False,
        "parallelism": WORKER_SLOTS,
        "mp_start_method": "fork",  # on platforms where fork is unsafe, the runtime uses spawn
        "simple_auth_manager_users": f"{ADMIN_USERNAME}:admin",
        "dag_discovery_safe_mode": False,  # also reports import errors of helper modules
        "dagbag_import_error_traceback_depth": 50,  # includes the frame of the DAG file
        "min_serialized_dag_update_interval": 0,
        # It needs no DNS and is cached, so a task's heartbeats stay valid if the host is renamed.
        "hostname_callable": "platform.node",
        "killed_task_cleanup_time": 1,
    },
    "dag_processor": {
        "bundle_refresh_check_interval": 0,
        "dag_file_processor_timeout": PARSE_TIMEOUT_SECONDS + 4,
        "print_stats_interval": 0,
    },
    "scheduler": {
        "scheduler_idle_sleep_time": 0,  # daglab's scheduler loop waits for events instead
        # The executor detects a dead worker without this timeout.
        "task_instance_heartbeat_timeout": MAX_SUSPEND_SECONDS,
        "task_queued_timeout": MAX_SUSPEND_SECONDS,
    },
    "database": {"sql_alchemy_pool_pre_ping": False},  # a SQLite connection cannot disconnect
    "execution_api": {"jwt_expiration_time": MAX_SUSPEND_SECONDS},
    "workers": {"min_heartbeat_interval": 1},  # the heartbeat response tells a task to stop
    "api": {"enable_swagger_ui": False, "maximum_page_limit": 1000},  # Swagger loads from a CDN
    "logging": {
        # At level INFO, the supervisor copies every task log line into the service log.
        "namespace_levels": "http.access=warning supervisor=warning",
        "colored_console_log": False,
    },
    "standard": {"venv_install_method": "pip"},  # uv would need the network
}

_EXCLUDED_ENV_VAR_PREFIXES = (
    # The configuration of another Airflow, MinIO or Jupyter installation.
    *("AIRFLOW", "_AIRFLOW", "MINIO_", "JUPYTER"),
    # Set by ipykernel, when a notebook starts the services.
    *("FORCE_COLOR", "CLICOLOR", "MPLBACKEND"),
)


def build_base_environment(workspace: Workspace) -> dict[str, str]:
    """Return the environment that all services of `workspace` share, derived from os.environ."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(_EXCLUDED_ENV_VAR_PREFIXES)
    }
    environment.setdefault("USER", "learner")  # Airflow fails if the uid has no user name
    user_no_proxy = environment.get("no_proxy") or environment.get("NO_PROXY")
    no_proxy = ",".join(filter(None, [user_no_proxy, "127.0.0.1", "localhost"]))
    return environment | {
        "DAGLAB_WORKSPACE": str(workspace.root),
        "DAGLAB_COURSE": str(workspace.course.root),
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
        "PYTHONUTF8": "1",
        "NO_PROXY": no_proxy,
        "no_proxy": no_proxy,
    }


def build_airflow_environment(workspace: Workspace, airflow_home: Path) -> dict[str, str]:
    """Return the environment of an Airflow for `workspace`, with its data in `airflow_home`."""
    if os.path.expandvars(workspace.root) != str(workspace.root):
        raise DaglabError(
            f"The path {workspace.root} contains a $, which Airflow expands as an environment "
            "variable. Rename the directory so that the path contains no $."
        )
    get_enabled_optimizations()  # rejects an invalid setting before any service starts
    allowed_classes = ["airflow.*", *workspace.course.settings.xcom_allow_list]
    option_variables = {
        f"AIRFLOW__{section}__{name}".upper(): str(value)
        for section, options in AIRFLOW_OPTIONS.items()
        for name, value in options.items()
    }
    log_directory = airflow_home / "logs"
    database_url = f"sqlite:///{quote(str(airflow_home))}/airflow.db?timeout=30"
    return {
        **build_base_environment(workspace),
        **option_variables,
        **build_kubernetes_environment(airflow_home),
        "AIRFLOW_HOME": str(airflow_home),
        "AIRFLOW__CORE__ALLOWED_DESERIALIZATION_CLASSES": " ".join(allowed_classes),
        # Airflow cannot interpolate the defaults of these two options if the path contains a %.
        "AIRFLOW__LOGGING__BASE_LOG_FOLDER": str(log_directory),
        "AIRFLOW__LOGGING__DAG_PROCESSOR_CHILD_PROCESS_LOG_DIRECTORY": str(
            log_directory / "dag_processor"
        ),
        "AIRFLOW__CORE__DAGS_FOLDER": str(workspace.dags),
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": database_url,
        # Cached bytecode would be stale for a helper module that is edited twice in one second.
        "PYTHONDONTWRITEBYTECODE": "1",
        "OPENBLAS_NUM_THREADS": "1",
    }
