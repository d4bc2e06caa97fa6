"""The first process in the sandbox: applies the kernel limits, and runs Airflow and MinIO.

It reads its launch configuration as one JSON line from stdin. It exits when stdin closes, a service
exits, or a directory is full. It runs as a script, because most of daglab is not readable here.
"""

import base64
import io
import json
import os
import resource
import select
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from daglab import landlock

EXIT_DISK_FULL = 28
MIN_FREE_BYTES = 4 << 20
_POLL_INTERVAL_SECONDS = 0.1
_LOG_NAME = "output.log"
_LOG_TAIL_BYTES = 1000


def set_rlimits(max_threads: int, max_memory_bytes: int, max_file_bytes: int) -> None:
    """Set the hard limits of this process and its descendants, and disable core dumps."""
    limits = {
        resource.RLIMIT_CORE: 0,
        resource.RLIMIT_NPROC: max_threads,
        resource.RLIMIT_DATA: max_memory_bytes,
        resource.RLIMIT_FSIZE: max_file_bytes,
    }
    for resource_id, limit in limits.items():
        _, hard_limit = resource.getrlimit(resource_id)
        if hard_limit != resource.RLIM_INFINITY:
            limit = min(limit, hard_limit)
        resource.setrlimit(resource_id, (limit, limit))
    Path("/proc/self/oom_score_adj").write_text("1000")  # the OOM killer picks these first


def extract_state_archive(base64_content: str, destination: str) -> None:
    """Extract the tar archive `base64_content` into `destination`, preserving file modes."""
    with tarfile.open(fileobj=io.BytesIO(base64.b64decode(base64_content))) as archive:
        archive.extractall(destination, filter="fully_trusted")  # the check server created it


def start_service(
    directory: Path, command: list[str], environment: dict[str, str]
) -> subprocess.Popen[bytes]:
    """Start `command` in `directory`, with its output redirected to a log file there."""
    with (directory / _LOG_NAME).open("wb") as log_file:
        return subprocess.Popen(
            command,
            env=environment,
            cwd=directory,
            stdin=subprocess.DEVNULL,
            stdout=log_file,
            stderr=log_file,
        )


def read_log_tail(directory: Path) -> bytes:
    """Return the end of the log of the service that ran in `directory`."""
    with (directory / _LOG_NAME).open("rb") as log_file:
        size = log_file.seek(0, os.SEEK_END)
        log_file.seek(max(0, size - _LOG_TAIL_BYTES))
        return log_file.read()


def main() -> int:
    """Run the services, and return 0, 1 if a service exited, or EXIT_DISK_FULL."""
    config = json.loads(sys.stdin.buffer.readline())
    monitored_directories = config.get("monitored_directories", [])
    if "rlimits" in config:
        os.umask(0o077)
        set_rlimits(**config["rlimits"])
    if "landlock" in config:
        landlock.restrict_process(**config["landlock"])
    if archive := config.get("state_archive"):
        extract_state_archive(archive["base64"], archive["destination"])
    processes = {
        Path(directory): start_service(Path(directory), command, environment)
        for directory, (command, environment) in config["services"].items()
    }
    try:
        while not select.select([sys.stdin], [], [], _POLL_INTERVAL_SECONDS)[0]:
            if any(shutil.disk_usage(path).free < MIN_FREE_BYTES for path in monitored_directories):
                return EXIT_DISK_FULL
            for directory, process in processes.items():
                if process.poll() is not None:
                    sys.stderr.buffer.write(read_log_tail(directory))
                    return 1
        return 0
    finally:
        for process in processes.values():
            process.terminate()


if __name__ == "__main__":
    sys.exit(main())
