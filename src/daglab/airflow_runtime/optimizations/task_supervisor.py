"""Removes two delays from the supervision of a task."""

import threading
from typing import Any

from airflow.sdk.api.client import TaskInstanceOperations
from airflow.sdk.execution_time.supervisor import ActivitySubprocess


def skip_wait_after_task_exit() -> None:
    """Prevent a worker from sleeping until its next heartbeat after the task closed its sockets."""
    service_subprocess = ActivitySubprocess._service_subprocess

    def service_without_idle_wait(self: Any, max_wait_time: float, **kwargs: Any) -> Any:
        return service_subprocess(self, max_wait_time if self._open_sockets else 0, **kwargs)

    ActivitySubprocess._service_subprocess = service_without_idle_wait


def skip_first_heartbeat() -> None:
    """Omit a task's first heartbeat, because its start request already records a heartbeat."""
    send_heartbeat = TaskInstanceOperations.heartbeat
    thread_state = threading.local()

    def send_heartbeat_unless_first(self: Any, task_instance_id: Any, pid: int) -> None:
        if getattr(thread_state, "task_process", None) == (task_instance_id, pid):
            send_heartbeat(self, task_instance_id, pid=pid)
        thread_state.task_process = task_instance_id, pid

    TaskInstanceOperations.heartbeat = send_heartbeat_unless_first
