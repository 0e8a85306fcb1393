"""Requests to a daemon's control endpoint."""

import logging
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from math import inf
from typing import Any

import zmq

from rtbss_client.access import Keys, NoDaemonError, default_endpoint
from rtbss_client.discovery.daemons import Daemons, Socket
from rtbss_client.protocol import RefusedError, Reply, State, accept, pack

AGAIN = 0.1  # s after which a daemon of a cluster is asked again

log = logging.getLogger("rtbss_client")


class Control:
    """A call raises `RefusedError` with the daemon's reason, or after `timeout` `NoDaemonError`."""

    def __init__(
        self, endpoint: str | None = None, *, keys: Keys | None = None, timeout: float = 3.0
    ) -> None:
        self.endpoint = endpoint or default_endpoint("control")
        self._keys, self._timeout = keys, timeout

    def rooms(self) -> dict[str, State]:
        """The latest state of each room. One that no daemon of a cluster runs is left out."""
        rooms: dict[str, State] = {}
        missing: set[str] | None = None
        for reply in self._replies("list"):
            if reply.here is not False:
                rooms |= reply.rooms
                if not (missing := set(reply.elsewhere) - rooms.keys()):
                    return rooms
        if missing is None:
            raise NoDaemonError(self.endpoint, "control")
        log.warning("no daemon answers for the rooms %.500s", ", ".join(sorted(missing)))
        return rooms

    def add(self, room: str, **config: Any) -> None:
        """Start a room, from the keys of its table. With no other source it is remote."""
        remote = not config.keys() & {"device", "input"}
        self._ask("add", room=room, config={"remote": remote} | config)

    def remove(self, room: str) -> None:
        self._ask("remove", room=room)

    def name(self, room: str, talker: int, name: str | None) -> None:
        self._ask("name", room=room, talker=talker, name=name)

    def fix_count(self, room: str, count: int | None) -> None:
        """Say how many talkers there are, or with None let the room count them."""
        self._ask("count", room=room, count=count)

    def mute(self, room: str, talker: int, muted: bool = True) -> None:
        self._ask("mute", room=room, talker=talker, muted=muted)

    def set_seats(
        self, room: str, seats: Mapping[str, float] | Iterable[tuple[str, float]]
    ) -> None:
        """Replace the seats with these names and azimuths."""
        pairs = seats.items() if isinstance(seats, Mapping) else seats
        self._ask("seats", room=room, seats=[{"name": n, "azimuth": float(at)} for n, at in pairs])

    def ignore(self, room: str, azimuths: Iterable[float]) -> None:
        """Replace the directions whose sound goes to the rest."""
        self._ask("ignore", room=room, azimuths=list(map(float, azimuths)))

    def reset(self, room: str) -> None:
        """Forget the talkers, erase what is saved of them, and start a new session."""
        self._ask("reset", room=room)

    def _ask(self, request: str, **fields: Any) -> None:
        trouble: Exception = NoDaemonError(self.endpoint, "control")
        for reply in self._replies(request, **fields):
            if reply.here is not False:
                return
            trouble = RefusedError(reply.error)
        raise trouble

    def _replies(self, request: str, **fields: Any) -> Iterator[Reply]:
        """Ask every daemon, and again after its reply, until the timeout. `add` goes to one.

        Each request has sockets of its own, so that one that timed out is not sent later.
        """
        payload, deadline = pack(request=request, **fields), time.monotonic() + self._timeout
        due: dict[Socket, float] = {}  # when to ask again
        with closing(Daemons(self.endpoint, self._keys, zmq.REQ, _when_connected)) as daemons:
            while (now := time.monotonic()) < deadline:
                daemons.refresh()
                poller = zmq.Poller()
                for socket in daemons.sockets.values():
                    wait = due.get(socket, 0) > now or (request == "add" and inf in due.values())
                    poller.register(socket, zmq.POLLIN if wait else zmq.POLLIN | zmq.POLLOUT)
                if not daemons.sockets:
                    time.sleep(AGAIN / 5)
                for socket, event in poller.poll(round(1000 * AGAIN))[:1]:
                    if event & zmq.POLLIN:
                        due[socket] = now + AGAIN
                        yield accept(socket.recv())
                    else:
                        with suppress(zmq.Again):
                            socket.send(payload, zmq.NOBLOCK)
                            due[socket] = inf


def _when_connected(socket: Socket) -> None:
    socket.immediate = 1
