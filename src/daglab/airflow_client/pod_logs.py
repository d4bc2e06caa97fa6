"""Extracts what a Kubernetes pod printed, and why it failed, from Airflow's task log.

Airflow's own exception is not displayed, because it contains the whole pod specification.
"""

import os
import re
from itertools import groupby

from daglab.airflow_client.client import Json
from daglab.airflow_client.tracebacks import TRACEBACK_HEADER, Failure, parse_traceback

# "base" is the container that runs the task.
_CONTAINER_OUTPUT_PATTERN = re.compile(r"\[base\](?: (.*))?", re.DOTALL)
_SHELL_TRACE_PATTERN = re.compile(
    r"\+ (python -c 'import base64|python /tmp/script|mkdir -p /airflow|:$)"
)
_POD_EVENT_PATTERN = re.compile(r"The Pod has an Event: (.*) from \S+", re.DOTALL)
_TERMINATION_PATTERN = re.compile(
    r"'exit_code': (?P<exit_code>[1-9]\d*),.*?'reason': '(?P<reason>\w+)'", re.DOTALL
)
_API_ERROR_PATTERN = re.compile(
    r'HTTP response body: .*"kind":"Status".*?"message":"(.*?)","reason"'
)
_READ_INTERRUPTED_MESSAGE = "log read interrupted but container"
_POSSIBLE_EXCEPTION_PATTERN = re.compile(r"[\w.<>]*[A-Z]\w*(: .*)?", re.DOTALL)
_LIKELY_EXCEPTION_PATTERN = re.compile(r"[\w.<>]*(Error|Exception)(: .*)?", re.DOTALL)
_TRACEBACK_LINE_PATTERN = re.compile(
    rf"{re.escape(TRACEBACK_HEADER)}|  .*|(During handling of t|T)he above exception.*|"
    + _LIKELY_EXCEPTION_PATTERN.pattern
)
_POD_FAILED = "The pod failed"
_MISSING_CONTEXT_FAILURE = Failure(
    "No Kubernetes context is configured",
    "daglab never uses the current context of a kubeconfig. Set DAGLAB_KUBERNETES_CONTEXT to the "
    "name of a context, then stop and start daglab. See docs/kubernetes.md.",
)


def parse_pod_log(entries: list[Json], failure: Failure | None) -> tuple[list[str], Failure | None]:
    """Return the lines that the pod printed, and the pod's reason for the task's `failure`.

    For a task without a pod, return no lines and `failure` unchanged.
    """
    messages = [
        str(entry["event"]) for entry in entries if "pod_manager" in (entry.get("logger") or "")
    ]
    output_lines = [
        line for line in _extract_container_output(messages) if not _SHELL_TRACE_PATTERN.match(line)
    ]
    if not failure:
        return output_lines, None
    if failure.type == "ConfigException" and f"{os.devnull} file is empty" in failure.message:
        return output_lines, _MISSING_CONTEXT_FAILURE
    if api_error_match := _API_ERROR_PATTERN.search(failure.message):
        reason = re.sub(r'\\+"', '"', api_error_match[1])
        return output_lines, Failure("The Kubernetes API rejected the request", reason)
    if not (failure.type.startswith("PodLaunch") or re.match(r"Pod \S+ returned", failure.message)):
        return output_lines, failure
    if launch_error := _find_launch_error(entries, messages):
        return output_lines, Failure("The pod did not start", launch_error)
    return _explain_termination(output_lines, failure)


def _extract_container_output(messages: list[str]) -> list[str]:
    """Return the container's lines in `messages`, without the lines that Airflow read twice.

    After an interrupted read, Airflow resumes at least one second before the interruption.
    """
    lines: list[str] = []
    for _, segment in groupby(messages, lambda message: _READ_INTERRUPTED_MESSAGE in message):
        matches = map(_CONTAINER_OUTPUT_PATTERN.fullmatch, segment)
        new_lines = [match[1] or "" for match in matches if match]
        lines += new_lines[_count_overlap(lines, new_lines) :]
    return lines


def _count_overlap(lines: list[str], new_lines: list[str]) -> int:
    """Return the length of the longest suffix of `lines` that is a prefix of `new_lines`."""
    for length in range(min(len(lines), len(new_lines)), 0, -1):
        if lines[-length] == new_lines[0] and lines[-length:] == new_lines[:length]:
            return length
    return 0


def _find_launch_error(entries: list[Json], messages: list[str]) -> str | None:
    """Return why the pod did not start, from the exception chains in `entries`, or None."""
    exceptions = [detail for entry in entries for detail in entry.get("error_detail") or []]
    launch_error = next(
        (exception for exception in exceptions if exception["exc_type"].startswith("PodLaunch")),
        None,
    )
    if launch_error is None:
        return None
    pod_events = [match[1] for match in map(_POD_EVENT_PATTERN.fullmatch, messages) if match]
    if "Timeout" in launch_error["exc_type"] and pod_events:
        timeout_message = launch_error["exc_value"].partition(" Check the pod events")[0]
        return f"{timeout_message} Last pod event: {pod_events[-1]}"
    return launch_error["exc_value"]


def _explain_termination(output: list[str], failure: Failure) -> tuple[list[str], Failure]:
    """Return the printed lines, and the exception or exit code, of a pod that ran and failed."""
    termination_match = _TERMINATION_PATTERN.search(failure.message)
    has_traceback = TRACEBACK_HEADER in output
    if termination_match and (termination_match["exit_code"] != "1" or not has_traceback):
        reason = f"{termination_match['reason']}, with exit code {termination_match['exit_code']}"
        return output, Failure(_POD_FAILED, reason)
    if has_traceback:
        return _split_traceback(output)
    return output, Failure(_POD_FAILED, failure.message.partition("\nremote_pod:")[0])


def _split_traceback(output_lines: list[str]) -> tuple[list[str], Failure]:
    """Split `output_lines` into the printed lines and the exception.

    A pod's log merges stdout and stderr in no fixed order, so a printed line can be inside the
    traceback. For that reason, only the first line of the exception's message is used.
    """
    header_index = output_lines.index(TRACEBACK_HEADER)
    frame_indexes = [
        index for index, line in enumerate(output_lines) if line.startswith('  File "')
    ]
    lines_after_frames = output_lines[max([header_index, *frame_indexes]) + 1 :]
    possible_exception_lines = [
        line for line in lines_after_frames if _POSSIBLE_EXCEPTION_PATTERN.fullmatch(line)
    ]
    likely_exception_lines = [
        line for line in possible_exception_lines if _LIKELY_EXCEPTION_PATTERN.fullmatch(line)
    ]
    exception_line = next(iter(likely_exception_lines or possible_exception_lines), "")
    interleaved_lines = [
        line
        for line in output_lines[header_index:]
        if line != exception_line and not _TRACEBACK_LINE_PATTERN.fullmatch(line)
    ]
    failure = parse_traceback(exception_line) if exception_line else Failure(_POD_FAILED, "")
    return output_lines[:header_index] + interleaved_lines, failure
