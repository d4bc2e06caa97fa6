"""Selects the sandbox class, and verifies that it works before any student's code runs."""

import os
import shutil
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import psutil

from daglab import landlock
from daglab.errors import DaglabError
from daglab.grading.runner.bubblewrap import BubblewrapSandbox, is_visible_in_sandbox
from daglab.grading.runner.limits import Limits
from daglab.grading.runner.resource_monitor import kill_processes
from daglab.grading.runner.sandbox_base import NoSandbox, Sandbox
from daglab.grading.runner.uid_sandbox import UidSandbox
from daglab.stack.services import Command
from daglab.workspace import Workspace

SANDBOX_CLASSES = {cls.__name__: cls for cls in (NoSandbox, BubblewrapSandbox, UidSandbox)}

_CONTAINER_REMEDY = (
    "The `grader` service needs neither bubblewrap nor namespaces. To use the service, run `docker "
    "compose run --rm grader daglab grade`. Use --no-sandbox only for files that you wrote."
)
# A sysctl name, the value that disables user namespaces, and a value that enables them.
_USER_NAMESPACE_SYSCTLS = (
    ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
    ("kernel.unprivileged_userns_clone", "0", "1"),
    ("user.max_user_namespaces", "0", "15000"),
)
_SYSCTL_DIRECTORY = Path("/proc/sys")
_PROBE_OUTPUT = "ok"
_IMPORT_PROBE = f"import daglab.airflow_runtime.paths, psutil; print({_PROBE_OUTPUT!r})"
_READABLE_PATH_PROBE = """\
import os
def is_readable(path):
    try:
        os.close(os.open(path, os.O_RDONLY))
    except OSError:
        return False
    return True
print(next(filter(is_readable, {paths!r}), ""))"""


def select_sandbox_class(use_sandbox: bool = True) -> type[Sandbox]:
    """Return the sandbox class for this environment, or NoSandbox if `use_sandbox` is false.

    The `grader` service and the Gradescope autograder set DAGLAB_SANDBOX=users.
    """
    if not use_sandbox:
        return NoSandbox
    return UidSandbox if os.environ.get("DAGLAB_SANDBOX") == "users" else BubblewrapSandbox


@contextmanager
def create_empty_sandbox(limits: Limits) -> Iterator[Sandbox]:
    """Yield a sandbox with `limits` and an empty dags/, and delete it afterwards."""
    sandbox = select_sandbox_class().create(limits)
    try:
        Workspace(sandbox.root).dags.mkdir()
        yield sandbox
    finally:
        kill_processes(sandbox.find_user_processes)
        sandbox.delete_files()


def run_python(sandbox: Sandbox, source: str) -> str:
    """Run the Python `source` as the only service of `sandbox`. Return its last line of output."""
    command: Command = [sys.executable, "-Pc", source], {}
    services = {Workspace(sandbox.root).ensure_state_directory("probe"): command}
    prefix = sandbox.build_server_prefix()
    with sandbox.start_services(services, ports=[], command_prefix=prefix) as process:
        assert process.stderr
        output = process.stderr.read().decode(errors="replace")
    return output.strip().rpartition("\n")[2]


def _run_probe(source: str) -> str:
    with create_empty_sandbox(Limits()) as sandbox:
        return run_python(sandbox, source)


def verify_sandbox(private_paths: Sequence[Path] = (), allow_network: bool = False) -> None:
    """Raise DaglabError unless Python runs in the sandbox and cannot read `private_paths`.

    If `allow_network` is true, accept a container that has a network interface.
    """
    if select_sandbox_class() is UidSandbox:
        _verify_uid_sandbox(private_paths, allow_network)
    else:
        _verify_bubblewrap_sandbox(private_paths)


def _verify_bubblewrap_sandbox(private_paths: Sequence[Path]) -> None:
    for path in private_paths:
        if is_visible_in_sandbox(path):
            raise DaglabError(
                f"Students' code could read {path}, because that path is inside a system or "
                "Python directory that the sandbox mounts. Move that path to another directory."
            )
    if not shutil.which("bwrap"):
        raise DaglabError(
            "Grading needs a sandbox, and `bwrap` is not installed. On Linux, install bubblewrap "
            f"0.8 or later.\n{_CONTAINER_REMEDY}"
        )
    output = _run_probe(_IMPORT_PROBE)
    if output != _PROBE_OUTPUT:
        lines = [f"The sandbox failed to start ({output}).", *_list_bubblewrap_remedies(output)]
        raise DaglabError("\n".join(lines))


def _list_bubblewrap_remedies(bwrap_output: str) -> list[str]:
    """Return suggested fixes for the error in `bwrap_output` and for the sysctl settings."""
    remedies = []
    if "Unknown option" in bwrap_output:
        remedies.append("Install bubblewrap 0.8 or later.")
    for name, disabled_value, enabled_value in _USER_NAMESPACE_SYSCTLS:
        path = _SYSCTL_DIRECTORY / name.replace(".", "/")
        if path.exists() and path.read_text().strip() == disabled_value:
            remedies.append(
                f"This system has {name}={disabled_value}, which disables the user namespaces "
                f"that bubblewrap needs. `sudo sysctl {name}={enabled_value}` enables user "
                "namespaces for every program until the next reboot."
            )
    return [*remedies, _CONTAINER_REMEDY]


def _list_external_interfaces() -> list[str]:
    """Return the names of the network interfaces, except loopback, that have an IP address."""
    return [
        name
        for name, addresses in psutil.net_if_addrs().items()
        if name != "lo"
        and any(address.family in (socket.AF_INET, socket.AF_INET6) for address in addresses)
    ]


def _verify_uid_sandbox(private_paths: Sequence[Path], allow_network: bool) -> None:
    interfaces = _list_external_interfaces()
    if interfaces and not allow_network:
        raise DaglabError(
            f"Students' code could use this container's network ({', '.join(interfaces)}). Start "
            "the container with `--network none`, as the `grader` service does."
        )
    try:
        output = _run_probe(_IMPORT_PROBE)
    except OSError as error:
        output = str(error)
    if output != _PROBE_OUTPUT:
        raise DaglabError(
            f"The sandbox failed to start ({output}). The sandbox creates a user for each student, "
            "so the container must start as root, with Docker's default capabilities and a "
            "writable file system. Remove the options --user, --cap-drop and --read-only."
        )
    resolved_paths = [str(path.resolve()) for path in private_paths]
    if readable_path := _run_probe(_READABLE_PATH_PROBE.format(paths=resolved_paths)):
        raise DaglabError(
            f"Students' code could read {readable_path}. Mount that path below /private, for "
            "example with `--volume ../my-course:/private/course`."
        )


def get_isolation_warning() -> str | None:
    """Return a warning if this kernel's Landlock cannot isolate a task from its own Airflow."""
    abi_version = landlock.get_abi_version()
    if abi_version >= landlock.MIN_ABI_FOR_PORTS:
        return None
    actions = "call the Airflow API directly"
    if abi_version < landlock.MIN_ABI_FOR_FILES:
        actions = f"write to Airflow's metadata database and {actions}"
    return (
        f"On this kernel, a student's task can {actions}. Blocking that access requires Landlock "
        "on Linux 6.7 or later. See docs/grading-sandbox.md."
    )
