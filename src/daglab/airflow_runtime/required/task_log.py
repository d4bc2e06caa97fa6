"""Adds the reason for a failure to the log of a task whose own process cannot report it."""

import json
from pathlib import Path

from airflow.sdk import timezone


def append_error_entry(log_path: Path, error_type: str, message: str) -> None:
    """Append `message` to `log_path`, in Airflow's format for an exception named `error_type`."""
    entry = {
        "timestamp": timezone.utcnow().isoformat(),
        "level": "error",
        "logger": "task",
        "event": message,
        "error_detail": [{"exc_type": error_type, "exc_value": message, "frames": []}],
    }
    with log_path.open("a", encoding="utf-8") as log_file:
        log_file.write(json.dumps(entry) + "\n")
