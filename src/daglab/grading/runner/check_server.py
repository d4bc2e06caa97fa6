"""The check server: starts one new stack, and checks each answer that it receives.

Requests on stdin and responses on stdout are JSON lines. This process runs the instructor's checks
and no student's code. It only writes that code to files, which the sandboxed Airflow reads.
"""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from daglab.airflow_runtime.task_sandbox import ALLOWED_PORTS_ENV_VAR
from daglab.course import Course
from daglab.errors import DaglabError
from daglab.grading.runner.limits import Limits, Resource
from daglab.grading.runner.sandbox_base import Sandbox
from daglab.grading.runner.sandbox_init import EXIT_DISK_FULL
from daglab.grading.runner.sandbox_selection import SANDBOX_CLASSES
from daglab.stack.ports import LOOPBACK, find_free_ports
from daglab.stack.readiness import ServiceNotReadyError, iter_ready_services
from daglab.stack.services import AIRFLOW, MINIO
from daglab.workspace import StackEndpoints, Workspace

SERVICES = (AIRFLOW, MINIO)
STACK_EXIT_TIMEOUT_SECONDS = 2
_MAX_STDERR_BYTES = 1000


def start_stack(workspace: Workspace, sandbox: Sandbox) -> subprocess.Popen[bytes]:
    """Start Airflow and MinIO for `workspace` in `sandbox`, and return the init process."""
    ports = find_free_ports([*(service.name for service in SERVICES), "postgres"])
    workspace.save_endpoints(
        StackEndpoints({service.name: ports[service.name] for service in SERVICES})
    )
    endpoints = workspace.load_endpoints()
    airflow_home = workspace.ensure_state_directory(AIRFLOW.name)
    workspace.dags.mkdir()
    # PostgreSQL normally picks its port later, but the sandbox must know every port at start.
    (airflow_home / "postgres.json").write_text(json.dumps({"port": ports["postgres"]}))
    commands = {}
    for service in SERVICES:
        directory = workspace.ensure_state_directory(service.name)
        commands[directory] = service.build_command(workspace, endpoints, LOOPBACK)
    if sandbox.is_isolated:
        _, environment = commands[airflow_home]
        environment[ALLOWED_PORTS_ENV_VAR] = json.dumps([ports[MINIO.name], ports["postgres"]])
    return sandbox.start_services(commands, list(ports.values()))


def wait_until_ready(stack_process: subprocess.Popen[bytes], endpoints: StackEndpoints) -> None:
    """Wait until every service responds. Raise DaglabError if `stack_process` exits first."""
    try:
        list(iter_ready_services(SERVICES, endpoints, lambda _: stack_process.poll() is not None))
    except ServiceNotReadyError:
        if stack_process.poll() is None or not stack_process.stderr:
            raise
        stderr = os.read(stack_process.stderr.fileno(), _MAX_STDERR_BYTES).decode(errors="replace")
        raise DaglabError(f"Airflow or MinIO exited during startup. {stderr.strip()}") from None


def serve_requests(root: str, course_root: str, limits: dict[str, int], sandbox_class: str) -> None:
    """Start a stack, write one line when it is ready, then answer requests until stdin closes.

    Args:
        root: The directory of the sandbox.
        course_root: The course directory that defines the checks.
        limits: The fields of `Limits`.
        sandbox_class: A key of SANDBOX_CLASSES.
    """
    workspace = Workspace(Path(root), Course(Path(course_root)))
    sandbox = SANDBOX_CLASSES[sandbox_class](workspace.root, Limits(**limits))
    stack_process = start_stack(workspace, sandbox)

    # Import the slow modules while the stack starts.
    from daglab.airflow_client.client import Client
    from daglab.airflow_client.dag_directory import DagDirectory
    from daglab.checking.check_result import CheckResult, Status
    from daglab.checking.check_runner import run_checks
    from daglab.grading.runner import smoke_test

    def check_answer(exercise_id: str, files: dict[str, str], seed: int) -> CheckResult:
        if exercise_id == smoke_test.EXERCISE.id:
            exercise = smoke_test.EXERCISE
        else:
            exercise = workspace.course.get_exercise(exercise_id)
        result = run_checks(exercise, files, workspace, client, seed, include_hidden=True)
        is_ungraded = result.status is Status.UNGRADED
        if not is_ungraded:
            with suppress(DaglabError):
                for file_name in files:  # its ids could conflict with those of the next answer
                    DagDirectory(workspace, client).remove_file(file_name)
        with suppress(subprocess.TimeoutExpired):
            # After an ungraded result, the stack may still be shutting down.
            exit_code = stack_process.wait(STACK_EXIT_TIMEOUT_SECONDS if is_ungraded else 0)
            if exit_code == EXIT_DISK_FULL:
                message = sandbox.limits.format_violation(Resource.DISK)
                return CheckResult(Status.OVER_LIMIT, message)
        if is_ungraded:
            result.stack_down = not all(service.is_ready(client.endpoints) for service in SERVICES)
        return result

    response_stream = sys.stdout
    sys.stdout = sys.stderr  # output that a check prints must not mix with the responses
    wait_until_ready(stack_process, workspace.load_endpoints())
    print("{}", file=response_stream, flush=True)
    with Client(workspace.load_endpoints()) as client:
        for line in sys.stdin:
            response = check_answer(**json.loads(line)).to_dict()
            print(json.dumps(response), file=response_stream, flush=True)


if __name__ == "__main__":
    os.umask(0o022)  # the sandbox's user must read dags/; its parent directory stays private
    try:
        serve_requests(**json.loads(sys.argv[1]))
    except DaglabError as error:
        sys.exit(str(error))
