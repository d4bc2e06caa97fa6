"""Parsing a pod's part of a task log. The entries imitate the Kubernetes provider's."""

import pytest

from daglab.airflow_client import task_logs

POD_LOGGER = "airflow.providers.cncf.kubernetes.utils.pod_manager.PodManager"
POD_FAILURE_TEMPLATE = (
    "Pod a returned a failure.\nremote_pod: {{'exit_code': {},\n 'reason': '{}'}}"
)
NOT_FOUND_BODY = r'{"kind":"Status","message":"namespaces \"shop\" not found","reason":"NotFound"}'
TRACEBACK = ["Traceback (most recent call last):", '  File "/tmp/script.py", line 9', "KeyError: 1"]


def parse_log(lines, *errors):
    entries = [{"logger": POD_LOGGER, "event": line, "level": "info"} for line in lines]
    exception_chain = [
        {"exc_type": exc_type, "exc_value": message, "frames": []} for exc_type, message in errors
    ]
    entries.append({"logger": "task", "event": "Task failed", "error_detail": exception_chain})
    return task_logs.parse_task_log(entries, "a.py")


def test_shell_trace_is_omitted():
    output_lines = [
        "+ :",
        "+ python /tmp/script.py /tmp/script.in /dev/null",
        "+ 5 reviews",
        *TRACEBACK,
    ]
    log = parse_log(
        [f"[base] {line}" for line in output_lines],
        ("AirflowException", POD_FAILURE_TEMPLATE.format(1, "Error")),
    )
    assert (log.printed, str(log.failure)) == (["+ 5 reviews"], "KeyError: 1")


@pytest.mark.parametrize("printed_line", ["Before the end", "Total: 5"])
@pytest.mark.parametrize("print_index", range(len(TRACEBACK) + 1))
def test_print_inside_traceback(print_index, printed_line):
    output_lines = [*TRACEBACK[:print_index], printed_line, *TRACEBACK[print_index:]]
    log = parse_log(
        [f"[base] {line}" for line in output_lines],
        ("AirflowException", POD_FAILURE_TEMPLATE.format(1, "Error")),
    )
    assert (log.printed, str(log.failure)) == ([printed_line], "KeyError: 1")


@pytest.mark.parametrize("resume_index", range(6))
def test_reread_lines_are_deduplicated(resume_index):
    lines = [f"[base] {line}" for line in ["tick", "tick", *TRACEBACK]]
    interruption_line = "Pod a log read interrupted but container base still running."
    log = parse_log(
        [*lines, interruption_line, *lines[resume_index:]],
        ("AirflowException", POD_FAILURE_TEMPLATE.format(1, "Error")),
    )
    assert (log.printed, str(log.failure)) == (["tick", "tick"], "KeyError: 1")


def test_chained_exceptions():
    separator = "During handling of the above exception, another exception occurred:"
    output_lines = [
        *TRACEBACK,
        separator,
        *TRACEBACK[:2],
        "    raise Empty",
        "shop.Empty: no reviews",
    ]
    log = parse_log(
        [f"[base] {line}" for line in output_lines],
        ("AirflowException", POD_FAILURE_TEMPLATE.format(1, "Error")),
    )
    assert (log.printed, str(log.failure)) == ([], "Empty: no reviews")


@pytest.mark.parametrize(
    ("lines", "errors", "expected_reason"),
    [
        (
            [],
            [("AirflowException", POD_FAILURE_TEMPLATE.format(137, "OOMKilled"))],
            "The pod failed: OOMKilled, with exit code 137",
        ),
        (
            ["The Pod has an Event: 1 Insufficient memory. from None"],
            [
                ("AirflowException", "Pod a returned a failure.\nremote_pod: {}"),
                ("PodLaunchTimeoutException", "Too long. Check the pod events in kubernetes."),
            ],
            "The pod did not start: Too long. Last pod event: 1 Insufficient memory.",
        ),
        (
            [],
            [("NotFoundException", f"(404)\nHTTP response body: {NOT_FOUND_BODY}")],
            'The Kubernetes API rejected the request: namespaces "shop" not found',
        ),
    ],
)
def test_failure_reason_omits_pod_spec(lines, errors, expected_reason):
    assert str(parse_log(lines, *errors).failure) == expected_reason
