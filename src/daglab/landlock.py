"""Linux Landlock: a process restricts file and TCP access for itself and its descendants."""

import ctypes
import os
import struct
import sys
from collections.abc import Iterable, Sequence

# System call numbers, which are the same on every architecture.
_SYS_CREATE_RULESET = 444
_SYS_ADD_RULE = 445
_SYS_RESTRICT_SELF = 446

_CREATE_RULESET_VERSION = 1
_RULE_PATH_BENEATH = 1
_RULE_NET_PORT = 2
_PR_SET_NO_NEW_PRIVS = 38

_FS_EXECUTE = 1 << 0
_FS_WRITE_FILE = 1 << 1
_FS_READ_FILE = 1 << 2
_FS_READ_DIR = 1 << 3
_FS_MAKE_SYM = 1 << 12
_FS_REFER = 1 << 13
_FS_TRUNCATE = 1 << 14
_NET_CONNECT_TCP = 1 << 1

_READ_ACCESS = _FS_EXECUTE | _FS_READ_FILE | _FS_READ_DIR
_REGULAR_FILE_ACCESS = _FS_EXECUTE | _FS_WRITE_FILE | _FS_READ_FILE | _FS_TRUNCATE

MIN_ABI_FOR_FILES = 2  # Linux 5.19. ABI 1 forbids moving any file to another directory.
_MIN_ABI_FOR_TRUNCATE = 3  # Linux 6.2
MIN_ABI_FOR_PORTS = 4  # Linux 6.7


def _invoke_syscall(number: int, *arguments: int | bytes | None) -> int:
    """Return the result of the system call `number`, or raise OSError if it fails."""
    c_arguments = [
        ctypes.c_long(value) if isinstance(value, int) else value for value in (number, *arguments)
    ]
    result = ctypes.CDLL(None, use_errno=True).syscall(*c_arguments)
    if result < 0:
        error_number = ctypes.get_errno()
        raise OSError(error_number, f"Landlock system call failed: {os.strerror(error_number)}")
    return result


def get_abi_version() -> int:
    """Return the kernel's Landlock ABI version, or 0 if Landlock is not available."""
    if sys.platform != "linux":
        return 0
    try:
        return _invoke_syscall(_SYS_CREATE_RULESET, None, 0, _CREATE_RULESET_VERSION)
    except OSError:
        return 0


def restrict_process(
    read: Iterable[str],
    write: Iterable[str],
    ports: Sequence[int],
    write_without_symlinks: Iterable[str] = (),
) -> None:
    """Restrict this process to the given paths and TCP ports, if the kernel supports it.

    Args:
        read: Paths that can be read and executed. Paths that do not exist are ignored.
        write: Paths with full access.
        ports: TCP ports that accept `connect`.
        write_without_symlinks: Writable directories in which no symbolic link can be created,
            and into which no file can be moved.
    """
    abi_version = get_abi_version()
    if abi_version < MIN_ABI_FOR_FILES:
        return
    full_access = _FS_TRUNCATE - 1  # all lower bits
    if abi_version >= _MIN_ABI_FOR_TRUNCATE:
        full_access |= _FS_TRUNCATE
    supports_ports = abi_version >= MIN_ABI_FOR_PORTS
    ruleset_attributes = struct.pack("=QQ", full_access, _NET_CONNECT_TCP if supports_ports else 0)
    ruleset_fd = _invoke_syscall(
        _SYS_CREATE_RULESET, ruleset_attributes, len(ruleset_attributes), 0
    )
    try:
        for paths, access in (
            (read, _READ_ACCESS),
            (write, full_access),
            (write_without_symlinks, full_access & ~_FS_MAKE_SYM & ~_FS_REFER),
        ):
            for path in filter(os.path.exists, paths):
                _add_path_rule(ruleset_fd, path, access)
        if supports_ports:
            for port in ports:
                rule = struct.pack("=QQ", _NET_CONNECT_TCP, port)
                _invoke_syscall(_SYS_ADD_RULE, ruleset_fd, _RULE_NET_PORT, rule, 0)
        ctypes.CDLL(None).prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        _invoke_syscall(_SYS_RESTRICT_SELF, ruleset_fd, 0)
    finally:
        os.close(ruleset_fd)


def _add_path_rule(ruleset_fd: int, path: str, access: int) -> None:
    """Allow the `access` bits on `path` and on everything below it."""
    path_fd = os.open(path, os.O_PATH)
    try:
        if not os.path.isdir(path):
            access &= _REGULAR_FILE_ACCESS
        rule_attributes = struct.pack("=Qi", access, path_fd)
        _invoke_syscall(_SYS_ADD_RULE, ruleset_fd, _RULE_PATH_BENEATH, rule_attributes, 0)
    finally:
        os.close(path_fd)
