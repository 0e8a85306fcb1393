"""The order of a room's sessions, when they come from different daemons."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from rtbss_client.protocol import Audio, State

Received = tuple[str, int | None, State | Audio]  # a room, a talker and a map

DOUBT = 1.0  # s without a word from a session, after which an earlier one is believed again
KEPT = 600.0  # s for which a silent room's sessions are known


@dataclass
class _Room:
    session: str
    heard: float
    past: deque[str] = field(default_factory=lambda: deque(maxlen=8))


class Sessions:
    """A room's last words on one daemon can arrive after its first on the next."""

    def __init__(self) -> None:
        self._rooms: dict[str, _Room] = {}

    def in_order(self, messages: list[Received], now: float) -> Iterator[Received]:
        """Each room's present session first, and nothing of those that it has left behind."""
        for message in sorted(messages, key=self._is_other):
            name, session = message[0], message[2].session
            if name not in self._rooms:
                self._rooms = {n: old for n, old in self._rooms.items() if now - old.heard < KEPT}
                self._rooms[name] = _Room(session, now)
            room = self._rooms[name]
            if session != room.session:
                if session in room.past and now - room.heard < DOUBT:
                    continue
                room.past.append(room.session)
            room.session, room.heard = session, now
            yield message

    def _is_other(self, message: Received) -> bool:
        room = self._rooms.get(message[0])
        return room is None or room.session != message[2].session
