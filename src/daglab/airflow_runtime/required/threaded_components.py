"""Lets Airflow's components run as threads of one process that never forks."""

import os
import signal
import sys
import threading
from typing import Any

_GIL_SWITCH_INTERVAL_SECONDS = 0.001  # keeps API requests from waiting for the scheduler thread
# A spawned parser inherits no hooks, so it installs them before it runs Airflow's own code.
_PARSER_BOOTSTRAP = """
import os
if os.environ["_AIRFLOW_CHILD_TARGET"].endswith(":_parse_file_entrypoint"):
    from daglab.airflow_runtime.paths import AirflowHomePaths
    from daglab.airflow_runtime.required.parser_setup import configure_parsers
    configure_parsers(AirflowHomePaths()).start_logging()
"""


def enable_spawn_mode() -> None:
    """Make Airflow spawn its child processes as it does on macOS, and patch it for threads."""
    os.environ["AIRFLOW__CORE__MP_START_METHOD"] = "spawn"
    os.environ["AIRFLOW__CORE__EXECUTE_TASKS_NEW_PYTHON_INTERPRETER"] = "True"
    from airflow.sdk.execution_time import supervisor

    supervisor._FORK_EXEC_PLATFORMS.add(sys.platform)
    supervisor._CHILD_EXEC_BOOTSTRAP = _PARSER_BOOTSTRAP + supervisor._CHILD_EXEC_BOOTSTRAP
    _ignore_signal_handlers_of_threads()
    _disable_logging_reconfiguration()
    sys.setswitchinterval(_GIL_SWITCH_INTERVAL_SECONDS)


def _ignore_signal_handlers_of_threads() -> None:
    """Make `signal.signal` do nothing outside the main thread, where Python would raise."""
    set_handler = signal.signal

    def set_handler_in_main_thread(signal_number: Any, handler: Any) -> Any:
        if threading.current_thread() is threading.main_thread():
            return set_handler(signal_number, handler)
        return signal.getsignal(signal_number)

    signal.signal = set_handler_in_main_thread  # type: ignore[assignment]


def _disable_logging_reconfiguration() -> None:
    """Prevent the triggerer from removing the handler with which the API reads task logs."""
    from airflow.sdk import log

    log.configure_logging = lambda *_, **__: None
