"""The one socket on which every room's states and voices go out."""

import logging
import math
from typing import Any

import zmq

from rtbss_client.protocol import Health, pack, send, topic
from rtbss_daemon.config.service import RoomConfig
from rtbss_daemon.endpoints.sockets import Sockets
from rtbss_daemon.endpoints.subscriptions import Subscriptions
from rtbss_daemon.rooms.session import layout

# A subscriber's queue has to hold what the engines send when they catch up, and no more.
QUEUE, QUEUE_PER_ROOM = 500, 100  # messages
TCP_BUFFER = 1 << 17  # bytes; left alone, the kernel would hold minutes for a stalled subscriber
LARGEST_SUBSCRIPTION = 4096  # bytes; a handshake has to fit too
FAREWELL = 500  # ms for the last messages to leave
QUIET_TICKS = 4  # after which a live room without news is no longer called live

log = logging.getLogger(__name__)


class Publisher:
    """Keeps each room's latest state. It is used by one thread at a time."""

    def __init__(self, sockets: Sockets, most_rooms: int) -> None:
        self._socket = sockets.open(
            "listen",
            zmq.XPUB,
            sndhwm=QUEUE + QUEUE_PER_ROOM * most_rooms,
            sndbuf=TCP_BUFFER,
            rcvhwm=64,
            maxmsgsize=LARGEST_SUBSCRIPTION,
            xpub_verbose=True,
            linger=FAREWELL,
        )
        self.fd = int(self._socket.fd)  # readable when `greet` may have work
        self.subscriptions = Subscriptions(self._socket, sockets)
        self.states: dict[str, dict[str, Any]] = {}
        self.rejected = 0  # messages for no room
        self.subscribed = False
        self._rejected: dict[str, int] = {}
        self._quiet: dict[str, int] = {}  # ticks since a room's last news

    def begin(
        self, room: str, config: RoomConfig, session: str, restarts: int, roster: str = ""
    ) -> None:
        mics = config.array.mics.positions.tolist()
        self._rejected.setdefault(room, 0)
        self.states[room] = {
            "session": session,
            "roster": roster or session,
            "seq": -1,
            "time": 0.0,
            "count": 0,
            "talkers": [],
            "sources": [],
            **layout(config.settings),
            "rate": config.settings.engine_rate,
            "mics": mics,
            "health": Health(mics=["ok"] * len(mics), restarts=restarts).model_dump(),
        }
        self.report(room, "starting")

    def forget(self, room: str) -> None:
        del self.states[room], self._rejected[room], self._quiet[room]

    def publish(self, room: str, news: dict[str, Any] | None, frames: list[bytes]) -> None:
        """Send what has changed in a state, if anything, then audio: topic, map, topic, map..."""
        if news:
            old = self.states[room]
            new = old | news | {"health": old["health"] | news["health"]}
            if new["session"] != old["session"]:
                new["seq"] = -1
            _log_changes(room, old["health"], new["health"])
            self.states[room], self._quiet[room] = new, 0
            self._send_state(room)
        send(self._socket, frames)

    def report(self, room: str, status: str, detail: str = "") -> None:
        self.publish(room, {"health": {"status": status, "detail": detail}}, [])

    def reject(self, room: str | None = None) -> None:
        if room in self._rejected:
            self._rejected[room] += 1
        else:
            self.rejected += 1

    def state(self, room: str) -> dict[str, Any]:
        state = self.states[room]
        rejected = self._rejected[room] + self.rejected
        return state | {"health": state["health"] | {"rejected": rejected}}

    def greet(self) -> None:
        """Give new subscribers the states that they asked for."""
        prefixes, malformed = self.subscriptions.receive()
        self.rejected += malformed
        if not prefixes:
            return
        self.subscribed = True
        for room in self.states:
            if topic(room, "state").startswith(tuple(prefixes)):
                self._send_state(room)

    def tick(self) -> None:
        """Speak for the rooms that have said nothing since the last tick."""
        self.subscriptions.forget_closed()
        for room, state in self.states.items():
            self._quiet[room] += 1
            status = state["health"]["status"]
            if status == "live" and self._quiet[room] >= QUIET_TICKS:
                self.report(room, "waiting", "no sound comes through")
            elif status != "ended" and self._quiet[room] > (status == "live"):
                self._send_state(room)

    def _send_state(self, room: str) -> None:
        self.states[room]["seq"] += 1
        send(self._socket, [topic(room, "state"), pack(**self.state(room))])


def _log_changes(room: str, old: dict[str, Any], new: dict[str, Any]) -> None:
    status, detail = new["status"], new["detail"]
    if (status, detail) != (old["status"], old["detail"]) and status != "failed":
        level = logging.WARNING if status == "waiting" else logging.INFO
        log.log(level, "%s: %s", room, f"{status}: {detail}" if detail else status)
    if new["mics"] != old["mics"]:
        log.warning("%s: the mics are now: %s", room, ", ".join(new["mics"]))
    if math.ceil(new["dropped"]) > math.ceil(old["dropped"]):  # a line for each second of it
        cause = "its input came late, or the engine is too slow"
        log.warning("%s: fell behind (%s); %.2f s dropped so far", room, cause, new["dropped"])
    for key, mended in (
        ("array", "the sound fits the array file"),
        ("saving", "saving the mics again"),
    ):
        if new[key] != old[key]:
            log.warning("%s: %s", room, new[key] or mended)
