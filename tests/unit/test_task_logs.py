"""Parsing the entries of a task log."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from daglab.airflow_client.task_logs import TaskLog, parse_task_log
from daglab.airflow_client.tracebacks import TRACEBACK_HEADER

EXTERNAL_PYTHON_LOGGER = "airflow.providers.standard.utils.python_virtualenv"
PIP_LINES = ["Executing cmd: /v/bin/pip install -r /v/requirements.txt", "Output:", "Processing x"]
CALL_LINES = ["Executing cmd: /v/bin/python /t/script.py /t/termination.log", "Output:"]
PRINTED_LINES = st.lists(st.text() | st.sampled_from(["Output:", "ERROR", TRACEBACK_HEADER]))


def build_entries(lines):
    return [{"logger": EXTERNAL_PYTHON_LOGGER, "event": line, "level": "info"} for line in lines]


@given(PRINTED_LINES, st.sampled_from([[], PIP_LINES]))
def test_external_python_output(printed_lines, install_lines):
    log = parse_task_log(build_entries([*install_lines, *CALL_LINES, *printed_lines]), "a.py")
    assert (log.printed, log.failure) == (printed_lines, None)


@pytest.mark.parametrize("line_count", range(len(PIP_LINES) + len(CALL_LINES) + 1))
def test_partial_log_omits_pip_output(line_count):
    entries = build_entries([*PIP_LINES, *CALL_LINES][:line_count])
    assert parse_task_log(entries, "a.py") == TaskLog(entries=entries)


def test_skip_reason_ignores_user_fields():
    entries = [
        {"event": "low quality", "level": "warning", "filename": "a.py", "reason": "blur"},
        {"event": "Skipping task.", "level": "info", "logger": "task", "reason": "no rows"},
    ]
    assert parse_task_log(entries, "a.py").skip_reason == "no rows"
