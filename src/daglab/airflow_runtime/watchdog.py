"""Signals child processes when their parent exits, even if the parent gets SIGKILL."""

import signal
import subprocess

# `read` returns at end of file, which is when the kernel closes the parent's end of the pipe.
_SCRIPT = 'read _; kill -s "$@"'

_watchdogs: list[subprocess.Popen[bytes]] = []  # these references keep the pipes open


def send_signal_on_exit(signal_number: signal.Signals, pids: list[int]) -> None:
    """Start a watchdog process that sends `signal_number` to `pids` when this process exits.

    Do not fork without exec after this call: the child would keep the watchdog's pipe open.
    """
    signal_name = signal_number.name.removeprefix("SIG")
    command = ["/bin/sh", "-c", _SCRIPT, "daglab-watchdog", signal_name, *map(str, pids)]
    _watchdogs.append(subprocess.Popen(command, stdin=subprocess.PIPE))
