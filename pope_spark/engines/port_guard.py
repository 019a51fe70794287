"""Closes a listening port of this process, with POSIX calls alone. Sail has no authentication of its own."""

import os
import socket
import stat
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from pope_spark.errors import PopeSparkError

_DESCRIPTORS = "/dev/fd"

#: A host and a port.
Address = tuple[str, int]


class _OwnSocket(NamedTuple):
    descriptor: int
    address: Address
    peer: Address | None


def can_close_ports() -> bool:
    """Return whether this process can find its own sockets. On Windows it cannot."""
    with socket.socket() as probe:
        return probe.fileno() in _socket_descriptors()


def close_listener(address: Address) -> bool:
    """Close the socket on which a library in this process listens, and return whether it was found.

    Existing connections keep working, so this raises `PopeSparkError` if another process holds one.
    """
    listeners = [each for each in _own_sockets() if each.address == address and each.peer is None]
    if not listeners:
        return False
    # The library still owns the descriptor, so it gets a socket in its place on which nothing can arrive. Connections
    # that it has not yet accepted are reset.
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as unbound:
        unbound.setblocking(False)
        for listener in listeners:
            os.dup2(unbound.fileno(), listener.descriptor, inheritable=False)

    sockets = list(_own_sockets())
    own_clients = {each.address for each in sockets if each.peer == address}
    if any(each.address == address and each.peer not in own_clients for each in sockets):
        raise PopeSparkError(
            f"Another process connected to Sail's port {address[1]} before it was closed. The job has stopped."
        )
    return True


def _socket_descriptors() -> Iterator[int]:
    for name in os.listdir(_DESCRIPTORS) if os.path.isdir(_DESCRIPTORS) else ():
        with suppress(OSError):  # it was closed meanwhile
            if stat.S_ISSOCK(os.fstat(int(name)).st_mode):
                yield int(name)


def _own_sockets() -> Iterator[_OwnSocket]:
    """Yield this process's TCP sockets."""
    for descriptor in _socket_descriptors():
        with suppress(OSError):
            blocks = os.get_blocking(descriptor)
            with socket.socket(fileno=os.dup(descriptor)) as copy:
                # A copy shares the original's flags, which a default time-out has just changed.
                os.set_blocking(copy.fileno(), blocks)
                if copy.family in (socket.AF_INET, socket.AF_INET6) and copy.type == socket.SOCK_STREAM:
                    yield _OwnSocket(descriptor, _plain(copy.getsockname()), _peer_of(copy))


def _peer_of(connection: socket.socket) -> Address | None:
    try:
        return _plain(connection.getpeername())
    except OSError:
        return None


def _plain(address: Address) -> Address:
    """Return an IPv4 address as such. gRPC reaches it through an IPv6 socket, which spells it in another way."""
    return address[0].removeprefix("::ffff:"), address[1]
