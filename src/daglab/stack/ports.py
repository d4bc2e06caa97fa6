"""TCP ports on the loopback interface."""

import socket
from collections.abc import Iterable
from contextlib import ExitStack

LOOPBACK = "127.0.0.1"


def is_port_in_use(port: int) -> bool:
    """Return True if a server accepts connections on `port`."""
    with socket.socket() as client_socket:
        return client_socket.connect_ex((LOOPBACK, port)) == 0


def find_free_ports(names: Iterable[str]) -> dict[str, int]:
    """Return a different free port for each of `names`."""
    ports_by_name = {}
    with ExitStack() as open_sockets:
        for name in names:
            server_socket = open_sockets.enter_context(socket.create_server((LOOPBACK, 0)))
            ports_by_name[name] = server_socket.getsockname()[1]
    return ports_by_name
