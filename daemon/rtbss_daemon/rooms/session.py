"""One run of a room's engine: blocks in, the protocol's messages out."""

import itertools
import logging
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import msgpack
import numpy as np

import rtbss
from rtbss.results import Floats
from rtbss_client.protocol import VERSION, Status, topic
from rtbss_daemon.check.watch import LiveWatch
from rtbss_daemon.config.service import RoomConfig
from rtbss_daemon.rooms.saved import Saved, new_id
from rtbss_daemon.sources.buffer import RawBlock

FOREVER = 1e9  # s; a map holds no infinity

log = logging.getLogger(__name__)


def layout(settings: rtbss.Settings) -> dict[str, Any]:
    """The keys of a state that come from the settings."""
    return {
        "seats": [vars(seat) for seat in settings.seats],
        "ignored": settings.ignore,
        "count_window": min(settings.count_window, FOREVER),
        "lookahead": settings.foresight,
        "count_fixed": settings.talkers is not None,
    }


class Session:
    """`seq`, `sample` and `time` all count from its first block."""

    def __init__(self, room: str, config: RoomConfig, rate: int) -> None:
        self.id, self.roster, self.rate = new_id(), new_id(), rate
        self.now = time.time()  # the Unix time that the engine has come to
        self._room, self._array = room, config.array
        if config.playback:  # what is sent takes the place of an optional channel
            self._array = replace(config.array, playback_channel=None)
        self._watch = LiveWatch(config.array, rate)
        self._engine_rate = config.settings.engine_rate
        playback = config.playback or config.array.playback_channel is not None
        self.separator = rtbss.Separator(
            config.array.mics, rate=rate, settings=config.settings, playback=playback
        )
        self.taken = 0  # samples, gaps included
        self.talkers: list[int] = []  # of the last hop
        self._origin: int | None = None  # the source's number of sample 0
        self._zero = 0.0  # the Unix time of sample 0
        self._topics: list[tuple[bytes, Iterator[int]]] = []
        self._meet([])
        self._form = (0, 0)  # the bytes and channels of the last block
        self._pack = msgpack.Packer().pack
        self._dropped = self._gaps = self._hops = 0
        self._busy = 0.0

    def recall(self, saved: Saved) -> None:
        self.roster, self.now = saved.roster, time.time()
        if saved.memory:
            self.separator.recall(saved.memory, saved.away())

    def take(self, block: RawBlock, playback: Floats | None = None) -> list[bytes]:
        """The audio messages that a block completes, as topic, map, topic, map and so on."""
        began, now = time.monotonic(), time.time()
        if self._origin is None:
            self.separator.recall(self.separator.remember(), max(now - self.now, 0))
            self._origin = block.sample
        elif gap := block.sample - self._origin - self.taken:
            self.separator.skip(gap)
            self.taken += gap
            self._gaps += gap
            self._dropped += min(block.dropped, gap)
        self.now, self._zero = now, now - began + block.captured - self.taken / self.rate
        mics, channel = self._split(block)
        hops = self.separator.hops(mics, channel if playback is None else playback)
        self.taken += len(mics)
        self._hops += len(hops)
        self._busy += time.monotonic() - began
        self._watch.hear(block.pcm, block.channels)
        return self._encode(hops)

    def finish(self) -> list[bytes]:
        """The messages for the end of the input, which the engine still holds."""
        end = self.taken * self._engine_rate // self.rate
        silence = np.zeros((2 * self.separator.latency, len(self._array.mics)), np.float32)
        return self._encode(
            [
                rtbss.Hop(
                    sample,
                    {talker: voice[: end - sample] for talker, voice in voices.items()},
                    rest[: end - sample],
                )
                for sample, voices, rest in self.separator.hops(silence)
                if sample < end
            ]
        )

    def state(self, status: Status, detail: str = "") -> dict[str, Any]:
        """The keys of a state that the room knows."""
        state = self.separator.state()
        self._watch.leave_out(state.faults)
        return {
            "session": self.id,
            "roster": self.roster,
            "time": min(state.time, self.taken / self.rate),
            "count": state.count,
            "talkers": [talker._asdict() for talker in state.talkers],
            "sources": [source._asdict() for source in state.sources],
            **layout(self.separator.settings),
            "health": {
                "status": status,
                "detail": detail,
                "mics": [state.faults.get(mic, "ok") for mic in range(len(self._array.mics))],
                "array": self._watch.verdict,
                "dropped": self._dropped / self.rate,
                "lost": (self._gaps - self._dropped) / self.rate,
                "hops": self._hops,
                "busy": self._busy,
            },
        }

    def _split(self, block: RawBlock) -> tuple[Floats, Floats | None]:
        """The mics and the playback channel. One array serves, as making one costs more."""
        if (form := (len(block.pcm), block.channels)) != self._form:
            choice = self._array.choice_among(block.channels)
            if choice and block.channels != self._form[1]:
                log.info("%s: %s", self._room, choice)
            self._form, self._audio = form, block.audio.copy()
            self._bytes = self._audio.data.cast("B")
            self._only_mics = self._array.channels == tuple(range(block.channels))
        self._bytes[:] = block.pcm
        return (self._audio, None) if self._only_mics else self._array.split(self._audio)

    def _encode(self, hops: list[rtbss.Hop]) -> list[bytes]:
        frames: list[bytes] = []
        rate = self._engine_rate
        for sample, voices, rest in hops:
            if (talkers := list(voices)) != self.talkers:
                self._meet(talkers)
            body = {
                "v": VERSION,
                "session": self.id,
                "rate": rate,
                "sample": sample,
                "captured": self._zero + sample / rate,
            }
            for (name, seq), audio in zip(self._topics, (*voices.values(), rest), strict=True):
                if audio is rest:
                    body["talkers"], body["roster"] = talkers, self.roster
                body["seq"], body["pcm"] = next(seq), audio.tobytes()
                frames += name, self._pack(body)
        return frames

    def _meet(self, talkers: list[int]) -> None:
        """Each topic keeps its own `seq`. The rest's is last."""
        known = dict(self._topics)
        names = [topic(self._room, "audio", key) for key in [*map(str, talkers), "rest"]]
        self._topics = [(name, known.get(name, itertools.count())) for name in names]
        self.talkers = talkers
