"""The daemons behind an endpoint: one, or all that the name of a `cluster://` stands for."""

import math
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache

import zmq

from rtbss_client.access import Keys, check_keys, connect

Socket = zmq.Socket[bytes]

CLUSTER = "cluster://"
LOOK_EVERY = 5.0  # s; a new daemon waits for longer than this before it takes rooms
LOOK_AGAIN = 0.5  # s, while a name stands for nothing
GIVE_UP = 5000  # ms, after which a connection to a silent machine is made afresh


class Name:
    """A name's addresses. A thread looks them up, and a look-up that fails changes nothing."""

    def __init__(self, host: str) -> None:
        self._host, self._due = host, 0.0
        self._addresses: frozenset[str] = frozenset()

    def addresses(self) -> frozenset[str]:
        if time.monotonic() >= self._due:
            self._due = math.inf
            threading.Thread(target=self._look_up, daemon=True).start()
        return self._addresses

    def _look_up(self) -> None:
        with suppress(OSError, UnicodeError):
            found = socket.getaddrinfo(self._host, None, type=socket.SOCK_STREAM)
            hosts = {str(address[0]) for *_, address in found}
            # A daemon with an address of each family must not count twice.
            self._addresses = frozenset(
                {host for host in hosts if ":" not in host} or {f"[{host}]" for host in hosts}
            )
        self._due = time.monotonic() + (LOOK_EVERY if self._addresses else LOOK_AGAIN)


_name = cache(Name)


class Daemons:
    """A socket to each, of that `kind`, which `prepare` gets before it connects."""

    def __init__(
        self, endpoint: str, keys: Keys | None, kind: int, prepare: Callable[[Socket], None]
    ) -> None:
        self.is_cluster = endpoint.startswith(CLUSTER)
        self.sockets: dict[str, Socket] = {}  # by endpoint
        self._keys, self._kind, self._prepare = keys, kind, prepare
        self._host, _, self._port = endpoint.removeprefix(CLUSTER).rpartition(":")
        self._addresses: frozenset[str] = frozenset()
        if not self.is_cluster:
            self._open(endpoint)
        elif self._host and self._port.isdecimal() and 0 < int(self._port) < 65536:
            check_keys(f"tcp://{self._host}:{self._port}", keys, shown=endpoint)
            self.refresh()
        else:
            raise ValueError(f"{endpoint!r} is not an endpoint; write {CLUSTER}NAME:PORT")

    def refresh(self) -> None:
        """Follow the name. Call it often: it never waits."""
        if not self.is_cluster:
            return
        addresses = _name(self._host.strip("[]")).addresses()
        if addresses != self._addresses:
            self._addresses = addresses
            endpoints = {f"tcp://{address}:{self._port}" for address in addresses}
            for gone in self.sockets.keys() - endpoints:
                self.sockets.pop(gone).close(0)
            for new in sorted(endpoints - self.sockets.keys()):
                self._open(new)

    def close(self, linger: int = 0) -> None:
        for each in self.sockets.values():
            each.close(linger)

    def _open(self, endpoint: str) -> None:
        opened: Socket = zmq.Context.instance().socket(self._kind)
        self._prepare(opened)
        if self.is_cluster:
            opened.connect_timeout = opened.tcp_maxrt = GIVE_UP
        try:
            self.sockets[endpoint] = connect(opened, endpoint, self._keys)
        except ValueError:
            opened.close(0)
            raise
