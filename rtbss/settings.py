"""What a user may choose. Nothing here is needed to make the engine work in a room."""

import math
from dataclasses import dataclass

from rtbss.errors import InputError

MOST_TALKERS = 32
MOST_LOOKAHEAD = 1.0  # s


def check_range(name: str, value: float, low: float, high: float = math.inf) -> None:
    """Refuse a value outside low..high, or NaN."""
    if not low <= value <= high:
        cure = f"{low:g} or more" if high == math.inf else f"a value from {low:g} to {high:g}"
        raise InputError(f"{name} is {value!s:.20}; use {cure}")


def check_rate(rate: int) -> None:
    check_range("the sample rate", rate, 8000, 192_000)


@dataclass(frozen=True)
class Seat:
    """A name for whoever first sits at an azimuth, in degrees. It follows them from there."""

    name: str
    azimuth: float

    def __post_init__(self) -> None:
        check_range("a seat's azimuth", self.azimuth, 0, 360)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The papers' own framing is `Settings(engine_rate=8000)`."""

    engine_rate: int = 16_000  # Hz; other input is resampled to it
    frame: int = 1024  # samples
    hop: int = 256  # samples; the delay is two hops
    talkers: int | None = None  # the count, for those who know it
    max_talkers: int = 16  # remembered at once
    count_window: float = 10.0  # s; a talker counts for this long after they were heard
    memory: float = 43_200.0  # s; a silent talker keeps their id for this long
    seats: tuple[Seat, ...] = ()
    ignore: tuple[float, ...] = ()  # azimuths, in degrees, whose sound goes to the rest
    keep_reverb: bool = False  # whether a voice keeps the room's late reverberation
    lookahead: float = 0.0  # s of foresight, which are added to the delay

    @property
    def hop_time(self) -> float:
        """Seconds from one frame to the next."""
        return self.hop / self.engine_rate

    @property
    def hops_ahead(self) -> int:
        """The lookahead, rounded down to whole hops."""
        return int(self.lookahead / self.hop_time + 1e-6)

    @property
    def foresight(self) -> float:
        """The same, in seconds."""
        return self.hops_ahead * self.hop_time

    def check_count(self, talkers: int) -> None:
        check_range("talkers", talkers, 1, MOST_TALKERS)
        if talkers > self.max_talkers:
            raise InputError(
                f"talkers is {talkers}; use a value from 1 to {self.max_talkers}, "
                "or raise max_talkers"
            )

    def __post_init__(self) -> None:
        check_range("engine_rate", self.engine_rate, 8000, 48_000)
        if self.engine_rate % 500:
            raise InputError(f"engine_rate is {self.engine_rate}; use a multiple of 500 Hz")
        check_range("frame", self.frame, 256, 8192)
        if self.frame % 64:
            raise InputError(f"frame is {self.frame}; use a multiple of 64, such as 1024")
        check_range("hop", self.hop, 64, self.frame // 2)
        check_range("max_talkers", self.max_talkers, 1, MOST_TALKERS)
        if self.talkers is not None:
            self.check_count(self.talkers)
        check_range("lookahead", self.lookahead, 0, MOST_LOOKAHEAD)
        check_range("count_window", self.count_window, 1)
        if not self.memory >= self.count_window:
            raise InputError(
                f"memory is {self.memory:g}; use at least count_window, "
                f"which is {self.count_window:g}"
            )
        check_range("the number of ignored directions", len(self.ignore), 0, 4)
        for azimuth in self.ignore:
            check_range("an ignored azimuth", azimuth, 0, 360)
