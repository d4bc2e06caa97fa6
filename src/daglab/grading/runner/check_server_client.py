"""Starts a check server, sends it answers, enforces the limits on its stack, and stops it."""

import json
import os
import select
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import psutil

from daglab.checking.check_result import CheckResult, Status
from daglab.course import Course
from daglab.grading.runner.limits import Limits, Resource
from daglab.grading.runner.resource_monitor import ResourceMonitor, kill_processes
from daglab.grading.runner.sandbox_base import build_environment, send_json
from daglab.grading.runner.sandbox_selection import select_sandbox_class
from daglab.stack.readiness import START_TIMEOUT_SECONDS

POLL_INTERVAL_SECONDS = 0.2
SERVER_START_TIMEOUT_SECONDS = START_TIMEOUT_SECONDS + 30
_STDERR_TAIL_BYTES = 1200


class LimitExceededError(Exception):
    """The stack exceeded its limit on `resource`."""

    def __init__(self, resource: Resource) -> None:
        super().__init__(resource)
        self.resource = resource


class ServerExitedError(Exception):
    """The check server exited. The message is the end of its stderr."""


class CheckServerClient:
    """One check server process for `course`, with a new stack that runs within `limits`."""

    def __init__(self, course: Course, limits: Limits, use_sandbox: bool) -> None:
        self._is_ready = False
        self._limits = limits
        self._sandbox = select_sandbox_class(use_sandbox).create(limits)
        self._stderr_file = tempfile.TemporaryFile()  # noqa: SIM115
        server_arguments = {
            "root": str(self._sandbox.root),
            "course_root": str(course.root),
            "limits": asdict(limits),
            "sandbox_class": type(self._sandbox).__name__,
        }
        command = [sys.executable, "-P", "-m", "daglab.grading.runner.check_server"]
        self._process = subprocess.Popen(
            [*self._sandbox.build_server_prefix(), *command, json.dumps(server_arguments)],
            env=build_environment(),
            cwd=self._sandbox.root,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr_file,
            start_new_session=True,
        )
        self._monitor = ResourceMonitor(psutil.Process(self._process.pid), self._sandbox)

    def check_answer(self, exercise_id: str, files: dict[str, str], seed: int) -> CheckResult:
        """Return the result for `files` as the answer to `exercise_id`, with input from `seed`."""
        if not self._is_ready:
            if startup_error := self._wait_for_startup():
                message = f"Airflow and MinIO did not start for grading. {startup_error}"
                return CheckResult(Status.UNGRADED, message)
            self._is_ready = True
        send_json(self._process, {"exercise_id": exercise_id, "files": files, "seed": seed})
        try:
            result = CheckResult(**self._read_response(self._limits.seconds))
        except LimitExceededError as error:
            return CheckResult(Status.OVER_LIMIT, self._limits.format_violation(error.resource))
        except TimeoutError:
            timeout = self._limits.seconds
            message = f"The check did not finish within the timeout of {timeout:g} seconds."
            return CheckResult(Status.TIMED_OUT, message)
        except ServerExitedError as error:
            return CheckResult(Status.UNGRADED, str(error))
        if self._sandbox.is_over_disk_limit():
            return CheckResult(Status.OVER_LIMIT, self._limits.format_violation(Resource.DISK))
        return result

    def _wait_for_startup(self) -> str | None:
        """Wait until the stack is ready. Return the reason if it fails to start, else None."""
        try:
            self._read_response(SERVER_START_TIMEOUT_SECONDS)
        except LimitExceededError as error:
            limit = self._limits.format_limit(error.resource)
            return f"The services exceeded the limit of {limit} before any answer ran."
        except TimeoutError:
            return (
                f"The services were not ready within {SERVER_START_TIMEOUT_SECONDS:g} seconds. "
                "Run `daglab grade` again to retry."
            )
        except ServerExitedError as error:
            return str(error)
        return None

    def _read_response(self, timeout: float) -> dict[str, Any]:
        """Return the server's next response, and monitor the limits while waiting for it.

        Raises TimeoutError after `timeout` seconds, LimitExceededError or ServerExitedError.
        """
        assert self._process.stdout
        deadline = time.monotonic() + timeout
        while not select.select([self._process.stdout], [], [], POLL_INTERVAL_SECONDS)[0]:
            if resource := self._monitor.find_exceeded_limit():
                raise LimitExceededError(resource)
            if time.monotonic() > deadline:
                raise TimeoutError
        if line := self._process.stdout.readline():
            return json.loads(line)
        stderr_size = self._stderr_file.seek(0, os.SEEK_END)
        self._stderr_file.seek(max(0, stderr_size - _STDERR_TAIL_BYTES))
        stderr = self._stderr_file.read().decode(errors="replace").strip()
        raise ServerExitedError(
            stderr
            or "The check server exited without an error message. "
            "Run `daglab grade` again to retry."
        )

    def close(self) -> None:
        """Kill the check server and its stack, and delete the sandbox's files."""
        kill_processes(self._monitor.list_processes)
        with suppress(BrokenPipeError):
            self._process.communicate()
        self._stderr_file.close()
        self._sandbox.delete_files()
