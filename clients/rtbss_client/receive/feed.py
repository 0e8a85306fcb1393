"""The sockets behind one iteration. Nothing here waits, so blocking and asyncio code share it."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

import zmq

from rtbss_client import access, protocol
from rtbss_client.discovery.daemons import Daemons, Socket
from rtbss_client.items import Event, Item
from rtbss_client.protocol import Audio, ProtocolError, State
from rtbss_client.receive.assembler import Assembler
from rtbss_client.receive.backlog import Backlog
from rtbss_client.receive.sessions import Received, Sessions

TICK = 0.1  # s; the longest wait between two steps
RECEIVE_EVERY = 0.002  # s between looks at the sockets, while messages are still in hand
SILENCE = 2.0  # s without a message, when a daemon sends at least two a second
ROOM_TRAFFIC = 1000  # messages a second from a room with all the talkers it can remember
LONGEST_QUEUE = 100_000  # messages held by ZeroMQ for a program that is busy elsewhere
TROUBLE = ("lost", "silent", "resumed", "restarted")
ENDED_KEPT = 512  # ended rooms; a daemon repeats their last state for each new subscriber
NOBLOCK = int(zmq.NOBLOCK)

log = logging.getLogger("rtbss_client")


class Feed:
    """Call `step` again and again; while `idle`, first wait up to a `TICK` on `descriptors`."""

    def __init__(
        self,
        endpoints: Sequence[str],
        *,
        room: str | None,
        keys: Callable[[str], access.Keys | None],
        audio: bool,
        timeout: float | None,
        max_lag: float,
        reject: Callable[[ProtocolError], None],
    ) -> None:
        self._room, self._audio, self._timeout, self._reject = room, audio, timeout, reject
        self._backlog = Backlog(max_lag)
        self._rooms: dict[tuple[str, str], Assembler] = {}
        self._heard: dict[Assembler, float] = {}  # when; a room found silent is taken out
        self._unheard = set(endpoints)
        self._others: set[str] = set()  # rooms that were not asked for
        self._searching = False
        self._clock = 0.0
        self._stepped = self._received = time.monotonic()
        self._queue = int(min(max_lag * ROOM_TRAFFIC * (1 if room else 50), LONGEST_QUEUE)) + 1000
        # ZeroMQ matches prefixes only, so there is no asking for the states of every room.
        parts = () if room is None else (room,) if audio else (room, "state")
        self._prefix = protocol.topic(*parts)
        self._daemons: dict[str, Daemons] = {}
        self._sessions: dict[str, Sessions] = defaultdict(Sessions)
        try:
            for endpoint in endpoints:
                self._daemons[endpoint] = Daemons(endpoint, keys(endpoint), zmq.SUB, self._prepare)
        except ValueError:
            self.close()
            raise
        self.idle = False

    @property
    def descriptors(self) -> list[int]:
        """They change as a cluster's daemons come and go."""
        return [socket.fileno() for socket in self._sockets()]

    @property
    def ended(self) -> bool:
        """Whether every room that was heard has ended."""
        rooms = self._rooms.values()
        return bool(rooms) and not self._backlog and all(room.ended for room in rooms)

    def close(self) -> None:
        for daemons in self._daemons.values():
            daemons.close()

    def step(self) -> list[Item]:
        """The next few items, if there are any."""
        # This clock stands still while the program does, so its own stall is no daemon's silence.
        now = time.monotonic()
        self._clock += min(now - self._stepped, 2 * TICK)
        self._stepped = now
        items: list[Item] = []
        if not self._backlog or now - self._received > RECEIVE_EVERY:
            self._received = now
            items += [*self._receive(), *self._watch()]
        while not items and (message := self._backlog.pop()):
            endpoint, name, talker, body = message
            try:
                items += self._find(endpoint, name).take(talker, body)
            except ProtocolError as error:
                self._reject(error)
        self.idle = not items
        for item in items:
            if isinstance(item, Event) and item.kind in TROUBLE:
                log.warning("%s", item)
            elif isinstance(item, Event) and item.kind == "ended":
                self._retire(item.endpoint, item.room)
        return items

    def _prepare(self, socket: Socket) -> None:
        """No MAXMSGSIZE: with it, one oversized message would end the connection for good."""
        socket.rcvhwm = self._queue
        socket.subscribe(self._prefix)
        if self._searching:
            socket.subscribe(b"")

    def _sockets(self) -> list[Socket]:
        return [socket for each in self._daemons.values() for socket in each.sockets.values()]

    def _receive(self) -> Iterator[Event]:
        for endpoint, daemons in self._daemons.items():
            daemons.refresh()
            messages = [each for socket in daemons.sockets.values() for each in self._read(socket)]
            if daemons.is_cluster:
                messages = list(self._sessions[endpoint].in_order(messages, self._clock))
            for name, talker, body in messages:
                room = self._find(endpoint, name)
                if room not in self._heard and not room.ended:
                    yield room.event("resumed")
                self._heard[room] = self._clock
                self._backlog.push(endpoint, name, talker, body)

    def _read(self, socket: Socket) -> Iterator[Received]:
        for frames in islice(_waiting(socket), self._queue):
            if not self._audio and b"/audio/" in frames[0]:
                continue
            try:
                name, talker, body = protocol.decode(frames)
                if not isinstance(body, (Audio, State)):
                    raise ProtocolError("a message is meant for a daemon")
            except ProtocolError as error:
                self._reject(error)
                continue
            if self._room in (None, name):
                yield name, talker, body
            else:
                self._others.add(name)

    def _find(self, endpoint: str, name: str) -> Assembler:
        room = self._rooms.get((endpoint, name))
        if room is None:
            room = self._rooms[endpoint, name] = Assembler(endpoint, name, self._audio)
            self._heard[room] = self._clock
            self._unheard.discard(endpoint)
            self._search(False)
        return room

    def _retire(self, endpoint: str, name: str) -> None:
        """Forget the rooms that ended longest ago."""
        self._rooms[endpoint, name] = self._rooms.pop((endpoint, name))
        for key in [key for key, room in self._rooms.items() if room.ended][:-ENDED_KEPT]:
            self._heard.pop(self._rooms.pop(key), None)

    def _watch(self) -> Iterator[Event]:
        if not self._backlog:
            for room in [room for room, at in self._heard.items() if self._clock - at > SILENCE]:
                del self._heard[room]
                if not room.ended:
                    yield room.event("silent")
        if self._rooms or self._timeout is None:
            while self._unheard and self._clock > SILENCE:
                yield Event(kind="silent", endpoint=self._unheard.pop(), room="", time=0.0)
        elif self._clock > self._timeout:
            where = " or ".join(self._daemons)
            if self._others:
                raise ValueError(
                    f"there is no room {self._room!r} at {where}; "
                    f"choose one of: {', '.join(sorted(self._others))}"
                )
            raise access.NoDaemonError(where)
        elif self._clock > self._timeout / 2:
            self._search(True)

    def _search(self, on: bool) -> None:
        """Listen to all rooms, so as to tell a missing room from a missing daemon."""
        if on != self._searching:
            self._searching = on
            for socket in self._sockets():
                (socket.subscribe if on else socket.unsubscribe)(b"")


def _waiting(socket: Socket) -> Iterator[list[bytes]]:
    """The messages that have come."""
    with suppress(zmq.Again):
        while True:
            yield socket.recv_multipart(NOBLOCK)
