"""Runs a program that imports Airflow, which the test process itself must not import."""

import subprocess
import sys

from daglab.stack.settings import build_airflow_environment
from daglab.workspace import Workspace


def run_with_airflow(program, directory):
    """Run the Python source `program` with AIRFLOW_HOME in `directory`, and return its stdout."""
    environment = build_airflow_environment(Workspace(directory), directory)
    command = [sys.executable, "-P", "-c", f"import daglab.import_blocklist\n{program}"]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert process.returncode == 0, process.stderr
    return process.stdout
