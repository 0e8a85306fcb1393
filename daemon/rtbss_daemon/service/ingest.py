"""The send endpoint: hands what remote arrays and backends send to its room, which reads it."""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass, field

import zmq

from rtbss import InputError
from rtbss_client.protocol import (
    LONGEST_STALL,
    Mics,
    Playback,
    ProtocolError,
    check_size,
    read_topic,
    unpack,
)
from rtbss_daemon.endpoints.connection import Connection
from rtbss_daemon.endpoints.publisher import Publisher
from rtbss_daemon.endpoints.rights import EVERY_ROOM
from rtbss_daemon.endpoints.sockets import Socket, Sockets, receive
from rtbss_daemon.link import Child
from rtbss_daemon.service.control import reply
from rtbss_daemon.service.elsewhere import ElsewhereError, find
from rtbss_daemon.service.supervisor import Entry, Supervisor
lazy from rtbss_daemon.service.cluster.member import Member

MOST_UNSENT = 64 << 20  # bytes waiting for a worker; past that it is stuck, and blocks are lost
BATCH = 64  # messages at a time, so that senders cannot starve subscribers
HOLD = LONGEST_STALL + 1  # s for which a sender that is connected and silent keeps its room

log = logging.getLogger(__name__)


@dataclass
class Claim:
    """The sender that has a room's mics, or its playback."""

    sender: bytes
    connection: Connection
    key: str
    session: str
    heard: float = 0.0  # when
    last: bytes = b""  # what was then handed on
    refused: set[str] = field(default_factory=set)  # the addresses of others that tried


class Ingest:
    def __init__(
        self,
        socket: Socket,
        sockets: Sockets,
        supervisor: Supervisor,
        publisher: Publisher,
        member: Member | None,
    ) -> None:
        self.socket, self._member = socket, member
        self._sockets, self._supervisor, self._publisher = sockets, supervisor, publisher
        self._claims: dict[tuple[str, str], Claim] = {}  # by room and kind

    def receive(self) -> None:
        for _ in range(BATCH):
            if not (message := receive(self.socket)):
                return
            origin, frames = message
            try:
                self._hand_on(origin, frames)
            except ElsewhereError as error:
                resume = self._resume(read_topic(frames)[0], origin.bytes)
                reply(self.socket, [origin.bytes], str(error), here=False, resume=resume)
            except ValueError as error:
                self._publisher.reject(frames[0].partition(b"/")[0].decode(errors="replace"))
                reply(self.socket, [origin.bytes], str(error))

    def review(self) -> None:
        """Hang up on senders whose key no longer reaches their room."""
        for (room, kind), claim in list(self._claims.items()):
            if not self._reaches(claim.key, room):
                claim.connection.hang_up()
                del self._claims[room, kind]

    def _resume(self, room: str, sender: bytes) -> int | None:
        """The sample after the last that a room had from a sender."""
        claim = self._claims.get((room, "mics"))
        if claim and claim.sender == sender:
            with suppress(ProtocolError):
                body = unpack(claim.last, Mics)
                return body.sample + len(body.samples) // body.channels
        return None

    def _reaches(self, key: str, room: str) -> bool:
        rooms = self._sockets.rooms("send", key)
        return rooms == EVERY_ROOM or room in rooms

    def _hand_on(self, origin: zmq.Frame, frames: list[bytes]) -> None:
        room, kind, _ = read_topic(frames)
        if not self._reaches(self._sockets.key("send", origin), room):
            raise InputError(
                f"this key may not send to the room {room!r}; list it in that room's keys.send"
            )
        entry = find(room, self._supervisor, self._member)
        if kind == "find":
            if self._publisher.states[room]["health"]["status"] != "starting":
                reply(self.socket, [origin.bytes], None, here=True)
            return
        config, worker, sender = entry.config, entry.worker, origin.bytes
        if not kind or not {"mics": config.remote, "playback": config.playback}.get(kind):
            raise InputError(
                f"the room {room!r} does not take {frames[0].decode()}; in its configuration, "
                "set remote = true for mics, or playback = true for playback"
            )
        payload = check_size(frames[1])
        claim = self._claims.get((room, kind))
        if not claim or claim.sender != sender:
            claim = self._claim(entry, kind, origin, payload)
        claim.heard, claim.last = time.monotonic(), payload
        if worker and not (isinstance(worker, Child) and len(worker.unsent) > MOST_UNSENT):
            worker.post("receive", entry.key, kind, sender, payload)

    def _claim(self, entry: Entry, kind: str, origin: zmq.Frame, payload: bytes) -> Claim:
        """Give a room to a new connection, if its block is sound and the last sender is gone."""
        body = unpack(payload, Mics if kind == "mics" else Playback)
        if isinstance(body, Mics):
            entry.config.array.check_channels("the sender", body.channels)
        key, now = self._sockets.key("send", origin), time.monotonic()
        new = Claim(origin.bytes, Connection.of(origin), key, body.session)
        self._claims = {place: old for place, old in self._claims.items() if _holds(old, now)}
        old = self._claims.get((entry.name, kind))
        if old and old.session != new.session and old.connection != new.connection:
            if (address := str(origin.get("Peer-Address"))) not in old.refused:
                old.refused.add(address)
                log.warning("%s: refused a second sender of %s, at %s", entry.name, kind, address)
            raise InputError(
                f"another sender has the {kind} of the room {entry.name!r}; "
                "stop that one, or send to another room"
            )
        self._claims[entry.name, kind] = new
        return new


def _holds(claim: Claim, now: float) -> bool:
    return now - claim.heard < HOLD and claim.connection.is_open()
