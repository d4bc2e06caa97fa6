"""The sandbox for a container, which needs no namespaces: each stack runs as a new user.

File permissions isolate that user, together with Landlock if the kernel has it. This sandbox
changes /etc/passwd and the modes of daglab's directories, so use it only in a disposable container.
"""

import os
import pwd
import random
import subprocess
import tempfile
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil
from filelock import FileLock

from daglab.course.package_paths import PACKAGE_DIRECTORY
from daglab.grading.runner.limits import MB, Limits
from daglab.grading.runner.sandbox_base import LaunchConfig, Sandbox, list_program_paths
from daglab.grading.runner.sandbox_init import MIN_FREE_BYTES
from daglab.setpriv import build_setpriv_command
from daglab.workspace import Workspace

# Linux counts the threads of a uid across all containers, so each container picks at random.
_UID_RANGE = range(20000, 50000)
_STACKS_DIRECTORY = "/var/tmp"
_WORLD_WRITABLE_DIRECTORIES = ("/tmp", "/dev/shm", "/dev/mqueue", "/run/lock", _STACKS_DIRECTORY)
_READABLE_SUBPACKAGES = ("airflow_runtime", "grading", "__pycache__")  # needed to start the stack
_MIN_FILE_KILOBYTES = 4  # counted for each file, so that empty files also reach the limit


class UidSandbox(Sandbox):
    """Isolates a stack by running it with a new user id."""

    @classmethod
    def create(cls, limits: Limits) -> Self:
        """Create a user, and return a sandbox whose `root` only that user's group can enter."""
        for directory in PACKAGE_DIRECTORY.glob("*/"):
            if directory.name not in _READABLE_SUBPACKAGES:
                directory.chmod(0o700)
        uid = _create_user()
        root = Path(tempfile.mkdtemp(prefix="daglab-", dir=_STACKS_DIRECTORY))
        os.chown(root, -1, uid)
        root.chmod(0o710)
        return cls(root, limits)

    @property
    def uid(self) -> int:
        """The student's user id, which equals the group id of `root`."""
        return self.root.stat().st_gid

    def _prepare_isolation(self, ports: Sequence[int]) -> tuple[list[str], LaunchConfig]:
        """Give the service directories to the student's user, and define its Landlock rules."""
        workspace = Workspace(self.root)
        uid = self.uid
        workspace.work.mkdir(mode=0o700)
        workspace.state_directory.chmod(0o711)
        service_directories = [
            str(path) for path in workspace.state_directory.iterdir() if path.is_dir()
        ]
        subprocess.run(["chown", "--recursive", f"{uid}:{uid}", *service_directories], check=True)
        landlock_rules = {
            "read": [*map(str, list_program_paths()), str(workspace.dags), "/etc", "/proc", "/sys"],
            "write": [*service_directories, "/tmp", "/dev"],
            "ports": list(ports),
        }
        launch_config = {"rlimits": self._get_rlimits(), "landlock": landlock_rules}
        return build_setpriv_command(uid, uid, no_new_privileges=True), launch_config

    def _get_service_environment(self) -> dict[str, str]:
        return dict.fromkeys(("HOME", "TMPDIR"), _get_home_directory(self.uid))

    def find_user_processes(self) -> list[psutil.Process]:
        """Return every process whose real user id is the student's."""
        uid = self.uid
        processes = []
        for pid in psutil.pids():
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                if process.uids().real == uid:
                    processes.append(process)
        return processes

    def _run_find(self, *action: str) -> list[str]:
        """Apply a `find` `action` to each of the student's files, and return the output lines."""
        command = ["find", *_WORLD_WRITABLE_DIRECTORIES, "-xdev", "-uid", str(self.uid), *action]
        return subprocess.run(command, capture_output=True, text=True).stdout.splitlines()

    def is_over_disk_limit(self) -> bool:
        """Return whether the student's files in any writable directory reach `limits.disk_mb`."""
        used_bytes: Counter[str] = Counter()
        for line in self._run_find("-printf", r"%H %k\n"):
            directory, kilobytes = line.split()
            used_bytes[directory] += max(_MIN_FILE_KILOBYTES, int(kilobytes)) * 1024
        return max(used_bytes.values(), default=0) > self.limits.disk_mb * MB - MIN_FREE_BYTES

    def delete_files(self) -> None:
        """Delete `root`, and the student's files in every world-writable directory."""
        self._run_find("-delete")
        super().delete_files()


def _get_home_directory(uid: int) -> str:
    return f"/tmp/student{uid}"


def _create_user() -> int:
    """Add a user with a home directory, and return its id, which no earlier stack has used."""
    with FileLock("/etc/daglab-users.lock", mode=0o600), open("/etc/passwd", "a") as passwd_file:
        used_ids = {id_ for user in pwd.getpwall() for id_ in (user.pw_uid, user.pw_gid)}
        uid = random.choice([candidate for candidate in _UID_RANGE if candidate not in used_ids])
        home_directory = _get_home_directory(uid)
        passwd_file.write(f"student{uid}:x:{uid}:{uid}::{home_directory}:/bin/sh\n")
    os.mkdir(home_directory, mode=0o700)
    os.chown(home_directory, uid, uid)
    return uid
