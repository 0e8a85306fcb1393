"""Sound for a room on a daemon: a remote array's mics, or what the loudspeaker plays."""

import secrets
import time
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import zmq
from numpy.typing import NDArray

from rtbss_client.access import Keys, NoDaemonError, default_endpoint
from rtbss_client.discovery.daemons import Daemons, Socket
from rtbss_client.discovery.route import ClusterRoute, Route
from rtbss_client.protocol import LONGEST_STALL, PCM, VERSION, check_room, topic

QUEUE = round(400 * LONGEST_STALL)  # blocks, of which mics and playback make up to 400 a second
PAUSE = 0.1  # s; playback that comes this far behind its count was silent for a while
DRIFT = 1e-3  # s/s; blocks are dated by the promptest, whose lead fades at this pace
FAREWELL = LONGEST_STALL + 0.5  # s for the last blocks to leave
SHAPES = {"mics": (2, "(samples, channels)"), "playback": (1, "(samples,)")}

Floats = NDArray[np.float32]


@dataclass
class _Stream:
    topic: bytes
    rate: int
    start: float  # the Unix time of sample 0
    session: str = field(default_factory=lambda: secrets.token_hex(6))
    next: int = 0


class Sender:
    """Sending never waits: it returns False if the daemon is away, and the block is then lost.

    Blocks follow one another from the time of the first, unless `sample` and `captured` (Unix
    time) say where each lies. A refusal of an earlier block raises `RefusedError`.
    """

    def __init__(
        self, room: str = "main", endpoint: str | None = None, *, keys: Keys | None = None
    ) -> None:
        self.room = check_room(room)
        self.endpoint = endpoint or default_endpoint("send")
        self._streams: dict[str, _Stream] = {}
        daemons = Daemons(self.endpoint, keys, zmq.DEALER, _prepare)
        self._route = ClusterRoute(daemons, self.room) if daemons.is_cluster else Route(daemons)

    def wait(self, timeout: float = 3.0) -> None:
        """Return once the daemon is there, or raise `NoDaemonError`."""
        if not self._route.wait(timeout):
            raise NoDaemonError(self.endpoint, "send")

    def send_mics(
        self, audio: Floats, rate: int, *, sample: int | None = None, captured: float | None = None
    ) -> bool:
        """A block of (samples, channels) that has just been captured."""
        return self._send("mics", audio, rate, sample, captured)

    def send_playback(
        self, audio: Floats, rate: int, *, sample: int | None = None, captured: float | None = None
    ) -> bool:
        """A block of (samples,) that is going to the loudspeaker now."""
        return self._send("playback", audio, rate, sample, captured)

    def close(self) -> None:
        self._route.close(FAREWELL)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _send(
        self, kind: str, audio: Floats, rate: int, sample: int | None, captured: float | None
    ) -> bool:
        dimensions, shape = SHAPES[kind]
        if audio.ndim != dimensions or audio.dtype.kind != "f":
            raise ValueError(f"the block is {audio.dtype} {audio.shape}; give floats, as {shape}")
        now = time.time() - (len(audio) / rate if kind == "mics" else 0)
        stream = self._streams.get(kind)
        if stream is None or stream.rate != rate:
            start = now - (sample or 0) / rate
            stream = self._streams[kind] = _Stream(topic(self.room, kind), rate, start)
        if sample is None:
            sample = stream.next
            behind = now - stream.start - sample / rate
            if kind == "playback" and behind > PAUSE:
                sample += round(behind * rate)
        if captured is None:
            stream.start = min(stream.start + DRIFT * len(audio) / rate, now - sample / rate)
            captured = stream.start + sample / rate
        stream.next = sample + len(audio)
        body = {
            "v": VERSION,
            "session": stream.session,
            "rate": rate,
            "sample": sample,
            "captured": captured,
            "pcm": audio.astype(PCM, copy=False).tobytes(),
        }
        if kind == "mics":
            body["channels"] = audio.shape[1]
        return self._route.send(stream.topic, body)


def _prepare(socket: Socket) -> None:
    socket.immediate, socket.sndhwm, socket.rcvhwm = 1, QUEUE, QUEUE
