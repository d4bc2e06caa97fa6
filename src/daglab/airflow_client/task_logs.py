"""Extracts a task's own output, and the reason for its failure, from Airflow's task log."""

from dataclasses import dataclass, field

from daglab.airflow_client.client import Json
from daglab.airflow_client.pod_logs import parse_pod_log
from daglab.airflow_client.tracebacks import (
    TRACEBACK_HEADER,
    Failure,
    parse_error_detail,
    parse_traceback,
)

_AIRFLOW_LOGGER_PREFIXES = ("airflow.", "py.warnings", "supervisor")
_SUBPROCESS_LOGGER_SUFFIXES = ("SubprocessHook", "process_utils")
_SUBPROCESS_STATUS_PREFIXES = ("Command exited with", "Executing cmd:", "Running command:")
_EXTERNAL_PYTHON_LOGGER = "airflow.providers.standard.utils.python_virtualenv"
# Airflow logs this for any task in the DAG file, while it parses the file.
_TEMPLATE_RESOLUTION_WARNING = "Failed to resolve template field"
_MAX_BUILD_ERROR_LINES = 10
# The keys that Airflow's logging configuration adds to an entry.
_STANDARD_KEYS = frozenset(
    ("timestamp", "level", "logger", "event", "filename", "lineno", "error_detail", "ti_id")
)


@dataclass(frozen=True)
class TaskLog:
    """The log of one try. Streams are separate, because their relative order is not stable."""

    printed: list[str] = field(default_factory=list)  # standard output, including subprocesses
    stderr: list[str] = field(default_factory=list)
    logged: list[str] = field(default_factory=list)  # each as "LEVEL message field=value"
    failure: Failure | None = None
    entries: list[Json] = field(default_factory=list, repr=False)  # includes Airflow's entries

    @property
    def skip_reason(self) -> str:
        """The reason that Airflow logged when the task skipped itself, or an empty string."""
        for entry in self.entries:
            if entry["event"] == "Skipping task." and "reason" in entry:
                return str(entry["reason"])
        return ""

    @property
    def text(self) -> str:
        """The message and the structured fields of every entry, one entry per line."""
        return "\n".join(map(_format_entry, self.entries))


def parse_task_log(entries: list[Json], dag_file_name: str) -> TaskLog:
    """Split the `entries` of a task log into streams. `dag_file_name` has no directory."""
    stdout_lines, stderr_lines, log_lines = [], [], []
    failure = None
    is_subprocess_output = False
    for entry in entries:
        logger_name, message = entry.get("logger") or "", str(entry["event"])
        if logger_name == "task.stdout":
            stdout_lines.append(message)
        elif logger_name == "task.stderr":
            stderr_lines.append(message)
        elif logger_name.endswith(_SUBPROCESS_LOGGER_SUFFIXES):
            if message.startswith(_SUBPROCESS_STATUS_PREFIXES):
                is_subprocess_output = False
            elif is_subprocess_output:
                stdout_lines.append(message)
            elif message == "Output:":
                is_subprocess_output = True
        elif logger_name == "unhandled_exception" and entry.get("error_detail"):
            # An external Python that has Airflow installed logs its exception this way.
            failure = parse_error_detail(entry["error_detail"][0])
        elif _is_user_entry(entry, dag_file_name):
            log_lines.append(f"{entry['level'].upper()} {_format_entry(entry)}")
        elif entry.get("error_detail") and not message.startswith(_TEMPLATE_RESOLUTION_WARNING):
            failure = failure or parse_error_detail(entry["error_detail"][0])
    external_python_lines = [
        str(entry["event"]) for entry in entries if entry.get("logger") == _EXTERNAL_PYTHON_LOGGER
    ]
    if external_python_lines:
        # These lines include the function's stderr. `stderr_lines` has only Airflow's probes.
        stderr_lines = []
        stdout_lines, failure = _parse_external_python_output(external_python_lines, failure)
    pod_lines, failure = parse_pod_log(entries, failure)
    failure = failure or _find_abnormal_exit(entries)
    return TaskLog(stdout_lines + pod_lines, stderr_lines, log_lines, failure, entries)


def remove_task_context(entry: Json, context: Json) -> Json:
    """Return `entry` without the task instance's `context`, which Airflow adds to every entry.

    A field that the task logs under the same name, with another value, is kept.
    """
    return {name: value for name, value in entry.items() if (name, value) not in context.items()}


def _is_airflow_logger(logger_name: str) -> bool:
    return logger_name == "task" or logger_name.startswith(_AIRFLOW_LOGGER_PREFIXES)


def _is_user_entry(entry: Json, dag_file_name: str) -> bool:
    """Return True if `entry` comes from the DAG file, or from a logger that is not Airflow's."""
    logger_name = entry.get("logger")
    if logger_name and not _is_airflow_logger(logger_name):
        return True
    return entry.get("filename") == dag_file_name


def _format_entry(entry: Json) -> str:
    """Return the message of `entry`, followed by its structured fields as `name=value`."""
    fields = [f"{name}={entry[name]!r}" for name in sorted(entry.keys() - _STANDARD_KEYS)]
    return " ".join([str(entry["event"]), *fields])


def _find_abnormal_exit(entries: list[Json]) -> Failure | None:
    """Return a failure if Airflow's supervisor logged a signal or an exit code for the process."""
    for entry in entries:
        if entry.get("logger") != "task":
            continue
        message = str(entry["event"])
        if "signal_name" in entry:
            return Failure("", f"The task process was terminated by {entry['signal_name']}.")
        if "Received SIGSEGV" in message:
            return Failure("", "The task process was terminated by SIGSEGV.")
        if message.startswith("Process exited abnormally"):
            return Failure("", f"The task process exited with code {entry['exit_code']}.")
    return None


def _parse_external_python_output(
    lines: list[str], failure: Failure | None
) -> tuple[list[str], Failure | None]:
    """Return what a function in an external Python printed, and its exception or else `failure`.

    In `lines`, the function's command follows the commands that build the virtualenv.
    """
    command_indexes = [
        index
        for index, line in enumerate(lines[:-1])
        if line.startswith("Executing cmd: ") and lines[index + 1] == "Output:"
    ]
    if not command_indexes:
        return [], failure
    last_command, output_lines = lines[command_indexes[-1]], lines[command_indexes[-1] + 2 :]
    if "termination.log" not in last_command:  # Only the function's command has this argument.
        if failure is None:
            return [], None
        error_lines = [line for line in output_lines if line.startswith("ERROR")]
        reason = "\n".join(error_lines or output_lines[-_MAX_BUILD_ERROR_LINES:])
        return [], Failure("The virtualenv could not be built", reason)
    if failure and "non-zero exit status" in failure.message and TRACEBACK_HEADER in output_lines:
        traceback_index = output_lines.index(TRACEBACK_HEADER)
        return output_lines[:traceback_index], parse_traceback(
            "\n".join(output_lines[traceback_index:])
        )
    return output_lines, failure
