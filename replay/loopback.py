"""Closes a listening port to other hosts, for a server that offers no way to."""

import contextlib
import ipaddress
import os
import socket
import time

import psutil

from ..core.errors import RunError

_ACCEPT_GRACE_S = 0.05


def confine_to_loopback(port: int) -> None:
    """Binds this process's listeners on `port` to `lo`, and drops strangers who got in first."""
    listeners = [c for c in _connections(port) if c.status == psutil.CONN_LISTEN]
    if not listeners:
        raise RunError(f"Found no listener on port {port} to close to other hosts.")
    for listener in listeners:
        with socket.socket(fileno=os.dup(listener.fd)) as copy:
            try:
                copy.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
            except OSError as error:
                raise RunError(
                    f"Cannot close port {port} to other hosts ({error.strerror}). That needs Linux"
                    " 5.7 or later. Pass --runtime single."
                ) from error
    # A connection that was queued but not yet accepted has no descriptor to find.
    time.sleep(_ACCEPT_GRACE_S)
    for connection in _connections(port):
        if connection.raddr and not _is_loopback(connection.raddr.ip):
            with contextlib.suppress(OSError), socket.socket(fileno=os.dup(connection.fd)) as copy:
                copy.shutdown(socket.SHUT_RDWR)


def _connections(port: int) -> list:
    return [c for c in psutil.Process().net_connections("tcp") if c.laddr and c.laddr[1] == port]


def _is_loopback(host: str) -> bool:
    return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
