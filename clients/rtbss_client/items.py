"""What a subscriber hands out. Each item names its room, and the endpoint of that room's daemon."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from rtbss_client import protocol

Floats = NDArray[np.float32]
Samples = NDArray[Any]  # float32, unless 16-bit PCM was asked for
Kind = Literal[
    "joined",
    "merged",
    "left",
    "started",
    "stopped",
    "lost",
    "silent",
    "resumed",
    "restarted",
    "ended",
]
FULL_SCALE = 32768


class State(protocol.State):
    """A room after `time` seconds of input."""

    endpoint: str
    room: str


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Block:
    """The same stretch of every voice and of the rest, from `sample` on.

    `captured` is the Unix time at which that sample met the mic. `lost` counts the samples that
    went missing since the block before. Ids mean the same people while `roster` stays the same.
    """

    endpoint: str
    room: str
    session: str
    rate: int
    sample: int
    captured: float
    voices: dict[int, Samples] = field(repr=False)
    rest: Samples = field(repr=False)
    lost: int = 0
    roster: str = ""

    @property
    def time(self) -> float:
        """The start, in seconds of the room's input."""
        return self.sample / self.rate

    @property
    def end(self) -> int:
        """The number of the sample after the last."""
        return self.sample + len(self.rest)

    @property
    def clean(self) -> Samples:
        """All talkers as one channel, without the rest."""
        return self._sum(*self.voices.values())

    @property
    def mic(self) -> Samples:
        """The voices and the rest together: the first mic, less any echo that was removed."""
        return self._sum(self.rest, *self.voices.values())

    def voice(self, talker: int) -> Samples:
        """One voice, which is silence if the room does not know that talker."""
        return self.voices[talker] if talker in self.voices else np.zeros_like(self.rest)

    def _sum(self, *parts: Samples) -> Samples:
        total: Samples = sum(parts, np.zeros(len(self.rest), np.float32))
        return pcm16(total / FULL_SCALE) if self.rest.dtype == np.int16 else total


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    """Something that happened to a talker, or to the stream, at `time` seconds of input.

    `talker` is set for joined, merged, left, started and stopped, and `seconds` for lost. A talker
    who is merged turned out to be `into`, and their id then leaves. A daemon that has never
    answered is silent with an empty `room`. `same_people` marks a restart that keeps the ids, and
    the leaving that goes before it.
    """

    kind: Kind
    endpoint: str
    room: str
    time: float
    talker: protocol.Talker | None = None
    seconds: float = 0.0
    into: protocol.Talker | None = None
    same_people: bool = False

    def __str__(self) -> str:
        if not self.room:
            return f"no daemon answers at {self.endpoint} yet; still trying"
        if self.talker:
            into = f" into {_called(self.into)}" if self.into else ""
            return f"{self.room}: {_called(self.talker)} {self.kind}{into}"
        what = {
            "lost": f"lost {self.seconds:.3f} s from {self.time:.3f} s on",
            "silent": f"no word from the daemon at {self.endpoint}; still trying",
            "resumed": f"the daemon at {self.endpoint} answers again",
            "restarted": "restarted with the same people"
            if self.same_people
            else "restarted, so time and talker ids start again",
        }
        return f"{self.room}: {what.get(self.kind, self.kind)}"


def _called(talker: protocol.Talker) -> str:
    return printable(talker.name or f"talker {talker.id}")


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Utterance:
    """What one talker said between two pauses. `lost` seconds of it are silence put in a gap."""

    endpoint: str
    room: str
    session: str
    talker: protocol.Talker
    rate: int
    start: float
    samples: Floats = field(repr=False)
    lost: float = 0.0

    @property
    def end(self) -> float:
        return self.start + len(self.samples) / self.rate


Item = State | Block | Event


def printable(text: str) -> str:
    """A name for a terminal or a log, with its control characters written as escapes."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], text)


def pcm16(samples: Samples) -> NDArray[np.int16]:
    """16-bit PCM. What is past full scale is clipped, not wrapped round."""
    scaled: Samples = np.rint(samples * FULL_SCALE).clip(-FULL_SCALE, FULL_SCALE - 1)
    return scaled.astype(np.int16)
