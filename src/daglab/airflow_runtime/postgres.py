"""The course's PostgreSQL server, which starts at the first connection.

Until then, only a TCP port is reserved. The server listens on a Unix socket in its data directory,
and a proxy forwards each TCP connection to that socket.
"""

import json
import os
import secrets
import select
import shutil
import signal
import socket
import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from daglab.airflow_runtime import task_sandbox
from daglab.airflow_runtime.watchdog import send_signal_on_exit
from daglab.file_io import write_atomic
from daglab.polling import wait_until
from daglab.setpriv import NOBODY_ID, build_setpriv_command

_USERNAME = "admin"
_STARTUP_TIMEOUT_SECONDS = 120
_SHUTDOWN_TIMEOUT_SECONDS = 2
_FAST_SHUTDOWN_SIGNAL = signal.SIGINT
_PROXY_BUFFER_BYTES = 65_536
_SERVER_OPTIONS = {
    "listen_addresses": "",
    "unix_socket_directories": ".",  # an absolute path could exceed the limit for socket paths
    "shared_buffers": "16MB",
    "dynamic_shared_memory_type": "mmap",  # a killed server leaks nothing outside its directory
    "io_method": "sync",
    "jit": "off",
    "timezone": "UTC",
}


class LazyPostgresServer:
    """A PostgreSQL server with its data in `airflow_home` and its programs in `bin_directory`.

    `connection_fields` has the fields of the Airflow Connection to the database `database_name`.
    """

    def __init__(self, airflow_home: Path, bin_directory: str, database_name: str) -> None:
        self._data_directory = airflow_home / "postgres"
        self._bin_directory = Path(bin_directory)
        self._database_name = database_name
        self._process: subprocess.Popen[bytes] | None = None
        connection_path = airflow_home / "postgres.json"
        stored_fields = json.loads(connection_path.read_bytes()) if connection_path.exists() else {}
        try:  # prefer the previous port, because the user's own Connections may refer to it
            self.listener = socket.create_server(("127.0.0.1", stored_fields.get("port", 0)))
        except OSError:
            self.listener = socket.create_server(("127.0.0.1", 0))
        self.connection_fields: dict[str, Any] = {
            "conn_type": "postgres",
            "host": "127.0.0.1",
            "port": self.listener.getsockname()[1],
            "schema": database_name,
            "login": _USERNAME,
            "password": stored_fields.get("password") or secrets.token_hex(12),
        }
        write_atomic(connection_path, json.dumps(self.connection_fields), mode=0o600)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._process:
            self._process.send_signal(_FAST_SHUTDOWN_SIGNAL)
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_SHUTDOWN_TIMEOUT_SECONDS)

    def serve_connections(self) -> None:
        """Start the server at the first connection, and proxy connections until it exits."""
        select.select([self.listener], [], [])
        if not self._data_directory.exists():
            self._create_cluster()
        task_sandbox.restrict_postgres(self._data_directory)
        process = self._start_server()
        while process.poll() is None:
            readable_sockets, _, _ = select.select([self.listener], [], [], 0.1)
            if readable_sockets:
                client_socket, _ = self.listener.accept()
                threading.Thread(
                    target=self._proxy_connection, args=[client_socket], daemon=True
                ).start()

    def _build_command(self, program: str, *args: object) -> list[str]:
        """Return the command line that runs the PostgreSQL program `program` with `args`."""
        command = [str(self._bin_directory / program), *map(str, args)]
        if os.geteuid() != 0:
            return command
        # PostgreSQL refuses to run as root. As `nobody`, it must still traverse root's directories.
        setpriv_command = build_setpriv_command(
            NOBODY_ID, NOBODY_ID, capabilities=["dac_override"], keep_permitted=True
        )
        return setpriv_command + command

    def _create_cluster(self) -> None:
        """Create the data directory and the database. An interruption leaves no partial cluster."""
        temp_directory = self._data_directory.with_suffix(".new")
        shutil.rmtree(temp_directory, ignore_errors=True)
        password_path = self._data_directory.with_suffix(".password")
        write_atomic(password_path, self.connection_fields["password"], mode=0o600)
        options = ["--no-sync", "--no-instructions", "--locale=C", "--encoding=UTF8"]
        options += ["--wal-segsize=1", "--auth=scram-sha-256", f"--pwfile={password_path}"]
        command = self._build_command("initdb", "-D", temp_directory, "-U", _USERNAME, *options)
        subprocess.run(command, check=True)
        password_path.unlink()
        statement = f'CREATE DATABASE "{self._database_name}"'
        command = self._build_command(
            "postgres", "--single", "-F", "-D", temp_directory, "postgres"
        )
        subprocess.run(command, input=statement.encode(), check=True)
        temp_directory.rename(self._data_directory)

    def _start_server(self) -> subprocess.Popen[bytes]:
        """Start the server, and return its process when it is ready or has exited."""
        # The lock files are stale: all processes of the previous start have been terminated. The
        # process id in them may have been reused, so PostgreSQL cannot detect that by itself.
        pid_path = self._data_directory / "postmaster.pid"
        for lock_path in (*self._data_directory.glob(".s.PGSQL.*"), pid_path):
            lock_path.unlink(missing_ok=True)
        options = _SERVER_OPTIONS | {"port": self.connection_fields["port"]}
        option_arguments = [f"--{name}={value}" for name, value in options.items()]
        process = subprocess.Popen(
            self._build_command("postgres", "-D", self._data_directory, *option_arguments)
        )
        self._process = process
        send_signal_on_exit(_FAST_SHUTDOWN_SIGNAL, [process.pid])

        def is_ready_or_exited() -> bool:
            if process.poll() is not None:
                return True
            return pid_path.exists() and pid_path.read_text().split()[-1:] == ["ready"]

        wait_until(is_ready_or_exited, "PostgreSQL to start", _STARTUP_TIMEOUT_SECONDS)
        return process

    def _proxy_connection(self, client_socket: socket.socket) -> None:
        """Forward data between `client_socket` and the server until either one disconnects."""
        socket_path = self._data_directory / f".s.PGSQL.{self.connection_fields['port']}"
        with client_socket, socket.socket(socket.AF_UNIX) as server_socket, suppress(OSError):
            client_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            server_socket.connect(os.path.relpath(socket_path))
            threading.Thread(
                target=_copy_stream, args=[server_socket, client_socket], daemon=True
            ).start()
            _copy_stream(client_socket, server_socket)


def _copy_stream(source: socket.socket, destination: socket.socket) -> None:
    """Copy bytes from `source` to `destination` until end of file, then shut down `destination`."""
    with suppress(OSError):
        while chunk := source.recv(_PROXY_BUFFER_BYTES):
            destination.sendall(chunk)
    with suppress(OSError):
        destination.shutdown(socket.SHUT_RDWR)
