"""The resource limits of one student's stack."""

from dataclasses import dataclass
from enum import Enum, auto

MB = 1 << 20
_THREADS_PER_PROCESS = 8


class Resource(Enum):
    """A resource whose usage is monitored."""

    PROCESSES = auto()
    MEMORY = auto()
    DISK = auto()


@dataclass(frozen=True)
class Limits:
    """The resource limits. The field names are keys in stored results and in grade.ipynb.

    Attributes:
        seconds: The timeout for checking one exercise.
        memory_mb: The total memory, of which Airflow and MinIO use about a third.
        processes: The number of concurrent processes.
        disk_mb: The size of each writable directory: logs and objects, /tmp, and /dev/shm.
    """

    seconds: int = 240
    memory_mb: int = 3072
    processes: int = 128
    disk_mb: int = 256

    @property
    def max_threads(self) -> int:
        """The value for RLIMIT_NPROC, which counts threads and not processes."""
        return _THREADS_PER_PROCESS * self.processes

    def format_limit(self, resource: Resource) -> str:
        """Return the limit on `resource` as a noun phrase, such as "3072 MB of memory"."""
        return {
            Resource.PROCESSES: f"{self.processes} processes",
            Resource.MEMORY: f"{self.memory_mb} MB of memory",
            Resource.DISK: f"{self.disk_mb} MB of logs and files",
        }[resource]

    def format_violation(self, resource: Resource) -> str:
        """Return the message for an answer that exceeded the limit on `resource`."""
        return (
            "The answer, together with Airflow and MinIO, exceeded the limit of "
            f"{self.format_limit(resource)}."
        )
