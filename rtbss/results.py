"""What the engine hands back."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from rtbss.report import Report

Floats = NDArray[np.float32]
Sound = tuple[tuple[int, ...], Floats]  # talkers' ids; a row for the rest, and one for each of them
Fault = Literal["dead", "duplicated", "noise"]


class Talker(NamedTuple):
    """Someone the room remembers. Azimuth is in degrees, level in dB of full scale."""

    id: int
    azimuth: float
    speaking: bool
    level_db: float
    name: str | None = None


class State(NamedTuple):
    """The room after `time` seconds of input. `faults` names the mics that are left out."""

    time: float
    count: int  # type: ignore[assignment]
    talkers: tuple[Talker, ...]
    faults: dict[int, Fault]


class Hop(NamedTuple):
    """One hop of every remembered talker's voice, starting at `sample`, at the engine's rate."""

    sample: int
    voices: dict[int, Floats]
    rest: Floats


@dataclass(slots=True)
class Output:
    """A block's worth of sound, at the input's rate, and the room at the end of that block."""

    voices: dict[int, Floats]
    rest: Floats
    _report: "Report" = field(repr=False)

    @property
    def count(self) -> int:
        return self._report.heard()

    @property
    def talkers(self) -> tuple[Talker, ...]:
        return self._report.talkers()
