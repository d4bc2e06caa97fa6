"""The sandbox for a Linux machine: two nested bubblewrap containers.

The outer one only removes the network, and contains the check server. The inner one shares that
network namespace and nothing else. It contains Airflow and MinIO, and so all the student's code.
"""

import base64
import io
import os
import sysconfig
import tarfile
from collections.abc import Sequence
from pathlib import Path

from daglab.course.package_paths import PACKAGE_DIRECTORY, get_shipped_root
from daglab.grading.runner.limits import MB
from daglab.grading.runner.sandbox_base import (
    INIT_SCRIPT,
    LaunchConfig,
    Sandbox,
    list_program_paths,
)
from daglab.setpriv import NOBODY_ID, build_setpriv_command
from daglab.workspace import Workspace


class BubblewrapSandbox(Sandbox):
    """Isolates a stack with Linux namespaces. Its writable directories are tmpfs mounts."""

    def build_server_prefix(self) -> list[str]:
        """Return the outer bwrap command, which creates an empty network namespace."""
        args = ["bwrap", "--die-with-parent"]
        if not _is_host_root():
            args.append("--unshare-user")
        return [*args, "--unshare-net", "--dev-bind", "/", "/", "--"]

    def _prepare_isolation(self, ports: Sequence[int]) -> tuple[list[str], LaunchConfig]:
        """Mount an empty tmpfs on `root`, and send the state directory as a tar archive."""
        workspace = Workspace(self.root)
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w") as archive:
            archive.add(workspace.state_directory, workspace.state_directory.name)
        writable_directories = ["/tmp", "/dev/shm", str(self.root)]
        launch_config = {
            "rlimits": self._get_rlimits(),
            "state_archive": {
                "destination": str(self.root),
                "base64": base64.b64encode(buffer.getvalue()).decode(),
            },
            "monitored_directories": writable_directories,
        }
        return self._build_inner_command(writable_directories, workspace.dags), launch_config

    def _get_service_environment(self) -> dict[str, str]:
        return {"HOME": "/tmp"}

    def _build_inner_command(
        self, writable_directories: Sequence[str], dag_directory: Path
    ) -> list[str]:
        """Return the inner bwrap command, and write the /etc files that it mounts."""
        uid = NOBODY_ID if _is_host_root() else os.getuid()
        etc_files = {
            "hosts": "127.0.0.1 localhost\n",
            "passwd": f"student:x:{uid}:{uid}::/tmp:/bin/sh\n",
        }
        args = ["bwrap", "--die-with-parent", "--new-session", "--unshare-pid", "--unshare-ipc"]
        args += ["--unshare-uts", "--hostname", "localhost", "--proc", "/proc", "--dev", "/dev"]
        tmpfs_options = ["--perms", "1777", "--size", str(self.limits.disk_mb * MB)]
        for directory in writable_directories:
            args += [*_build_parent_args(Path(directory)), *tmpfs_options, "--tmpfs", directory]
        args += _build_program_mounts()
        args += ["--ro-bind", str(dag_directory), str(dag_directory)]
        for name, content in etc_files.items():
            (self.root / name).write_text(content)
            args += ["--ro-bind", str(self.root / name), f"/etc/{name}"]
        args += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/tmp"]
        args += ["--cap-drop", "ALL"]
        user_namespace_args = ["--unshare-user", "--disable-userns"]
        if not _is_host_root():
            return [*args, *user_namespace_args, "--"]
        # Root in a user namespace still owns /proc/sys and ignores RLIMIT_NPROC. So root only
        # creates the mounts, and `nobody` creates the user namespace.
        args += ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID", "--"]
        args += build_setpriv_command(uid, uid)
        return [*args, "bwrap", *user_namespace_args, "--dev-bind", "/", "/", "--"]


def is_visible_in_sandbox(path: Path) -> bool:
    """Return whether `path` is below a mounted program directory, and not hidden by a mount."""
    shipped_root = get_shipped_root()
    mount_points = [directory.resolve() for directory in (*list_program_paths(), shipped_root)]
    ancestors = [parent for parent in mount_points if path.resolve().is_relative_to(parent)]
    innermost_mount_point = max(
        ancestors, key=lambda directory: len(directory.parts), default=shipped_root
    )
    return innermost_mount_point != shipped_root


def _build_program_mounts() -> list[str]:
    """Return bwrap arguments that mount the programs, and the daglab modules that run Airflow."""
    program_paths = list_program_paths()
    # An editable install leaves a copy of the solutions in site-packages.
    installed_copy = Path(sysconfig.get_path("purelib"), "daglab")
    exposed_course_paths = [
        path
        for path in {get_shipped_root(), PACKAGE_DIRECTORY, installed_copy}
        if path.exists() and any(map(path.is_relative_to, program_paths))
    ]
    hidden_paths = [
        path for path in exposed_course_paths if path.parent not in exposed_course_paths
    ]
    runtime_paths = [
        *PACKAGE_DIRECTORY.glob("*.py"),
        PACKAGE_DIRECTORY / "airflow_runtime",
        INIT_SCRIPT,
    ]
    mounts = [
        (path, ["--ro-bind", str(path), str(path)]) for path in (*program_paths, *runtime_paths)
    ]
    mounts += [(path, ["--tmpfs", str(path)]) for path in hidden_paths]
    args = []
    for path, mount_args in sorted(mounts, key=lambda mount: len(mount[0].parts)):  # parents first
        args += [*_build_parent_args(path), *mount_args]
    for path in hidden_paths:
        args += ["--remount-ro", str(path)]
    return args


def _build_parent_args(path: Path) -> list[str]:
    """Return bwrap arguments that create the parent directory of `path` with mode 0755.

    Otherwise bubblewrap copies the mode of a private parent directory, such as /root.
    """
    return ["--perms", "0755", "--dir", str(path.parent)]


def _is_host_root() -> bool:
    """Return whether this process is root on the host, and not only in a rootless container."""
    return os.getuid() == 0 and os.stat("/proc/sys").st_uid == 0
