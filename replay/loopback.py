"""Confines a listening port to one network interface, for a server that offers no way to."""

import contextlib
import ipaddress
import os
import socket
import time

import psutil

from ..core.errors import RunError, unknown_name

LOOPBACK = "lo"

_ACCEPT_GRACE_S = 0.05


def interface_address(interface: str) -> str:
    """This host's IPv4 address there."""
    addresses = {
        name: address.address
        for name, known in psutil.net_if_addrs().items()
        for address in reversed(known)
        if address.family == socket.AF_INET
    }
    if interface not in addresses:
        raise unknown_name("network interface", interface, addresses)
    return addresses[interface]


def confine(port: int, interface: str = LOOPBACK) -> None:
    """Binds this process's listeners on `port` to `interface`, and drops early strangers."""
    listeners = [c for c in _connections(port) if c.status == psutil.CONN_LISTEN]
    if not listeners:
        raise RunError(f"Found no listener on port {port} to close to other hosts.")
    for listener in listeners:
        with socket.socket(fileno=os.dup(listener.fd)) as copy:
            try:
                copy.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, interface.encode())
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
