"""A prewarmed interpreter: it imports Airflow, then runs one task, one parse or the triggerer.

It exits after that job, so no state passes from one job to another.
"""

import gc
import importlib
import json
import os
import socket

from daglab.airflow_runtime.config import Optimization
from daglab.airflow_runtime.spawn.interpreter_pool import (
    CONTROL_FD,
    IMPORT_PANDAS_MESSAGE,
    JOB_ACCEPTED_MESSAGE,
    JOB_FDS,
    READY_MESSAGE,
)


def main() -> None:
    """Preload Airflow, receive one job through the control socket, and run it."""
    gc.disable()
    control_socket = socket.socket(fileno=CONTROL_FD)

    if Optimization.IMPORT_BLOCKLIST.is_enabled:
        import daglab.import_blocklist  # noqa: F401
    from daglab.airflow_runtime.optimizations.preload import preload_airflow
    from daglab.airflow_runtime.required import parser_setup  # noqa: F401

    preload_airflow(libraries=())
    control_socket.sendall(READY_MESSAGE)
    while True:
        gc.freeze()
        message, received_fds, _, _ = socket.recv_fds(control_socket, 1, len(JOB_FDS))
        if message != IMPORT_PANDAS_MESSAGE:
            break
        importlib.import_module("pandas")
    gc.enable()
    if not message:  # the parent process has exited
        return
    with control_socket, control_socket.makefile("rb") as reader:
        job = json.loads(reader.readline())
        control_socket.sendall(JOB_ACCEPTED_MESSAGE)
    for received_fd, target_fd in zip(received_fds, JOB_FDS, strict=True):
        os.dup2(received_fd, target_fd)
        os.close(received_fd)
    os.environ.update(job["environment"])
    importlib.invalidate_caches()
    exec(job["code"], {"__name__": "__main__"})


if __name__ == "__main__":
    main()
