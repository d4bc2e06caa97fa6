"""The base class of the sandboxes in which one student's Airflow and MinIO run."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, Self

import psutil

from daglab.airflow_runtime.config import DISABLED_OPTIMIZATIONS_ENV_VAR, OPTIMIZATIONS_ENV_VAR
from daglab.course.package_paths import PACKAGE_DIRECTORY
from daglab.grading.runner.limits import MB, Limits
from daglab.stack import binary_cache
from daglab.stack.services import Command

INIT_SCRIPT = PACKAGE_DIRECTORY / "grading" / "runner" / "sandbox_init.py"

_SYSTEM_DIRECTORIES = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
_SYSTEM_CONFIG = ("/etc/alternatives", "/etc/ld.so.cache", "/etc/ssl/certs", "/etc/mime.types")
_SERVER_PATTERNS = ("minio-*", "postgres*")  # glob patterns in the binary cache

LaunchConfig = dict[str, Any]  # the JSON object that sandbox_init.py reads


def list_program_paths() -> list[Path]:
    """Return the paths that a sandbox can read: system programs, this Python, and the servers."""
    python_prefixes = (sys.prefix, sys.base_prefix, os.path.realpath(sys.base_prefix))
    candidates = sorted({*_SYSTEM_DIRECTORIES, *_SYSTEM_CONFIG, *python_prefixes})
    cache_directory = binary_cache.get_cache_directory().resolve()
    server_paths = [path for pattern in _SERVER_PATTERNS for path in cache_directory.glob(pattern)]
    return [Path(path) for path in candidates if os.path.exists(path)] + server_paths


def build_environment() -> dict[str, str]:
    """Return the whole environment of the check server.

    Of the instructor's variables, it inherits only those that select Airflow's optimizations.
    """
    search_path = ["/usr/local/bin", "/usr/bin", "/bin"]
    if bwrap_path := shutil.which("bwrap"):
        search_path.insert(0, str(Path(bwrap_path).parent))
    return {
        "PATH": os.pathsep.join(dict.fromkeys(search_path)),
        "LANG": "C.UTF-8",
        "DAGLAB_DATA": str(binary_cache.get_cache_directory().resolve()),
        "OPENBLAS_NUM_THREADS": "1",
        **{
            name: os.environ[name]
            for name in (OPTIMIZATIONS_ENV_VAR, DISABLED_OPTIMIZATIONS_ENV_VAR)
            if name in os.environ
        },
    }


def get_temp_directory() -> str:
    """Return a temporary directory outside /tmp and /dev, which a student's tasks can write."""
    default_directory = Path(tempfile.gettempdir()).resolve()
    if default_directory.is_relative_to("/tmp") or default_directory.is_relative_to("/dev"):
        return "/var/tmp"
    return str(default_directory)


def send_json(process: subprocess.Popen[bytes], message: object) -> None:
    """Write `message` as one JSON line to the stdin of `process`, unless it has exited.

    This bypasses the buffer of `process.stdin`, which would raise again when it is closed.
    """
    assert process.stdin
    with suppress(BrokenPipeError), open(process.stdin.fileno(), "wb", closefd=False) as pipe:
        pipe.write(json.dumps(message).encode() + b"\n")


class Sandbox:
    """Runs the services of one stack, with `root` as their workspace and within `limits`.

    The check server client calls `create`. The check server constructs a second instance with
    the same `root`, and calls `start_services`. Subclasses add the isolation.
    """

    is_isolated: ClassVar[bool] = True

    def __init__(self, root: Path, limits: Limits) -> None:
        self.root = root
        self.limits = limits

    @classmethod
    def create(cls, limits: Limits) -> Self:
        """Return a sandbox with `limits` in a new temporary directory."""
        return cls(Path(tempfile.mkdtemp(prefix="daglab-", dir=get_temp_directory())), limits)

    def build_server_prefix(self) -> list[str]:
        """Return the arguments to put before the check server's command."""
        return []

    def start_services(
        self,
        services: Mapping[Path, Command],
        ports: Sequence[int],
        command_prefix: Sequence[str] = (),
    ) -> subprocess.Popen[bytes]:
        """Start sandbox_init.py, and return its process. Its stderr reports a failed start.

        Args:
            services: The command and environment of each service, by working directory.
            ports: The TCP ports on which the services connect to each other.
            command_prefix: Arguments to put before the whole command.
        """
        isolation_args, launch_config = self._prepare_isolation(ports)
        launch_config["services"] = {
            str(directory): (command, environment | self._get_service_environment())
            for directory, (command, environment) in services.items()
        }
        process = subprocess.Popen(
            [*command_prefix, *isolation_args, sys.executable, "-I", str(INIT_SCRIPT)],
            env=build_environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
        send_json(process, launch_config)
        return process

    def _prepare_isolation(self, ports: Sequence[int]) -> tuple[list[str], LaunchConfig]:
        """Return the arguments to put before sandbox_init.py, and its launch configuration."""
        return [], {}

    def _get_service_environment(self) -> dict[str, str]:
        """Return additional environment variables for every service."""
        return {}

    def _get_rlimits(self) -> dict[str, int]:
        """Return the keyword arguments of `sandbox_init.set_rlimits`."""
        return {
            "max_threads": self.limits.max_threads,
            "max_memory_bytes": self.limits.memory_mb * MB,
            "max_file_bytes": self.limits.disk_mb * MB,
        }

    def find_user_processes(self) -> list[psutil.Process]:
        """Return the student's processes that may be outside the check server's process tree."""
        return []

    def is_over_disk_limit(self) -> bool:
        """Return whether the disk limit is exceeded. False if the sandbox enforces it itself."""
        return False

    def delete_files(self) -> None:
        """Delete `root` and every other file that the stack created."""
        shutil.rmtree(self.root, ignore_errors=True)


class NoSandbox(Sandbox):
    """Runs the services as the current user with no isolation, for --no-sandbox."""

    is_isolated = False
