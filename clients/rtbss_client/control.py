"""Requests to a daemon's control endpoint."""

from collections.abc import Iterable, Mapping
from typing import Any

import zmq

from rtbss_client.access import Keys, NoDaemonError, connect, default_endpoint
from rtbss_client.protocol import Reply, State, accept, pack


class Control:
    """A call raises `RefusedError` with the daemon's reason, or after `timeout` `NoDaemonError`."""

    def __init__(
        self, endpoint: str | None = None, *, keys: Keys | None = None, timeout: float = 3.0
    ) -> None:
        self.endpoint = endpoint or default_endpoint("control")
        self._keys, self._timeout = keys, timeout

    def rooms(self) -> dict[str, State]:
        """The latest state of each room."""
        return self._ask("list").rooms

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

    def _ask(self, request: str, **fields: Any) -> Reply:
        """A socket for each request, so that one that timed out is not sent later."""
        socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.REQ)
        with socket:
            connect(socket, self.endpoint, self._keys)
            socket.sndtimeo = socket.rcvtimeo = round(1000 * self._timeout)
            try:
                socket.send(pack(request=request, **fields))
                return accept(socket.recv())
            except zmq.Again:
                raise NoDaemonError(self.endpoint, "control") from None
