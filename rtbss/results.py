"""What the engine hands back."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Indices = NDArray[np.intp]
# Talkers' ids; and a row of samples for the rest, and one for each of them.
Outputs = tuple[tuple[int, ...], Floats]
Fault = Literal["dead", "duplicated", "noise"]


class Talker(NamedTuple):
    """Someone the room remembers. Azimuth is in degrees, level in dB of full scale.

    `merged` has the later ids that turned out to be this same person. `counted` says whether
    they are in the count.
    """

    id: int
    azimuth: float
    speaking: bool
    level_db: float
    name: str | None = None
    merged: tuple[int, ...] = ()
    counted: bool = True
    muted: bool = False


class Source(NamedTuple):
    """Something that sounds now, and is nobody's voice."""

    azimuth: float
    level_db: float


class State(NamedTuple):
    """The room after `time` seconds of input. `faults` names the mics that are left out."""

    time: float
    count: int  # type: ignore[assignment]
    talkers: tuple[Talker, ...]
    faults: dict[int, Fault]
    sources: tuple[Source, ...] = ()


class Hop(NamedTuple):
    """One hop of every remembered talker's voice, starting at `sample`, at the engine's rate."""

    sample: int
    voices: dict[int, Floats]
    rest: Floats


@dataclass(frozen=True, kw_only=True)
class Person:
    """All that is remembered of a talker. Azimuths are in degrees, and times in seconds."""

    id: int
    name: str | None = None  # one that was given, and not a seat's
    merged: tuple[int, ...] = ()
    muted: bool = False
    azimuth: float
    first_azimuth: float  # of their first seconds of speech, by which a seat names them
    in_place: bool  # whether nobody else has turned up at their azimuth
    known_for: float
    silent_for: float
    voiceprint: tuple[float, ...]  # a sum of embeddings
    speech: float  # the seconds in that sum


@dataclass(frozen=True, kw_only=True)
class Memory:
    """A room's people at one moment, oldest first. It holds voiceprints."""

    people: tuple[Person, ...]
    last_id: int
    voice_model: str  # the SHA-256 of the weights that made the voiceprints

    def after(self, seconds: float, keep: float) -> Self:
        """So much later, without those who have by then been silent for longer than `keep`."""
        people = (
            replace(each, known_for=each.known_for + seconds, silent_for=each.silent_for + seconds)
            for each in self.people
        )
        return replace(self, people=tuple(each for each in people if each.silent_for <= keep))
