"""The engine for blocks of any length, at any rate."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from rtbss.array import MicArray
from rtbss.engine import Engine, load_kernels
from rtbss.errors import InputError
from rtbss.results import Floats, Hop, Memory, Outputs, State, Talker
from rtbss.settings import Seat, Settings, check_rate
from rtbss.signal.delay import Delay
from rtbss.signal.resample import Resampler
from rtbss.talkers.report import Report

DEFAULTS = Settings()


@dataclass(slots=True)
class Output:
    """A block's worth of sound, at the input's rate, and the room at the end of that block."""

    voices: dict[int, Floats]
    rest: Floats
    _report: Report = field(repr=False)

    @property
    def count(self) -> int:
        return self._report.heard()

    @property
    def talkers(self) -> tuple[Talker, ...]:
        return self._report.talkers()


class Separator:
    """Counts, locates and separates the talkers that an array hears. Use it from one thread.

    Feed it through `process` or through `hops`, not both. With `playback`, each block comes with
    what the loudspeaker played, and its echo is removed.
    """

    def __init__(
        self,
        array: MicArray,
        rate: int = 16_000,
        *,
        settings: Settings = DEFAULTS,
        playback: bool = False,
    ) -> None:
        check_rate(rate)
        load_kernels()
        self.array, self.rate, self.settings, self._playback = array, int(rate), settings, playback
        self.engine = self._start(playback)
        self._down, self.early = None, 0  # the resampler's first samples precede the input
        if rate != settings.engine_rate:
            self._down = Resampler(self.rate, settings.engine_rate, len(array) + playback)
            self._down.process(np.empty((0, len(array) + playback), np.float32))
            self.early = round(self._down.delay * settings.engine_rate)
        self._delay = Delay(settings, self.rate, self.early)
        self.latency = self._delay.samples
        self._filled = self._taken = self._skipped = 0
        self._next = (
            -(1 + settings.hops_ahead) * settings.hop - self.early
        )  # of the engine's next output
        self._flushed: list[Hop] = []
        self._fed_by = ""

    def __copy__(self) -> Self:
        """Two that shared an engine would upset each other."""
        return copy.deepcopy(self)

    def process(self, block: ArrayLike, playback: ArrayLike | None = None) -> Output:
        """Take (samples, mics), and give as many samples, `latency` late."""
        samples, roster = self._channels(block, playback), self.engine.roster
        self._keep_to("process")
        self._delay.put(self._feed(samples))
        voices, rest = self._delay.take(len(samples), roster.talkers)
        return Output(voices, rest, roster.report(self.engine.time))

    def hops(self, block: ArrayLike, playback: ArrayLike | None = None) -> list[Hop]:
        """Take (samples, mics), and give the hops that they complete, at the engine's rate."""
        samples, first = self._channels(block, playback), max(self._next, 0)
        self._keep_to("hops and skip")
        hops, self._flushed = self._flushed, []
        for talkers, rows in self._feed(samples):
            voices = {talker: rows[row] for row, talker in enumerate(talkers, 1)}
            hops.append(Hop(first, voices, rows[0]))
            first += rows.shape[1]
        return hops

    def skip(self, samples: int) -> None:
        """Pass over input that was lost. What was heard before it comes with the next `hops`."""
        hop = round(self.settings.hop_time * self.rate)
        held = (3 + self.settings.hops_ahead) * hop
        silence = min(samples, held + samples % hop)  # enough to flush, and in step with hops
        self._flushed = self.hops(np.zeros((silence, len(self.array))))
        before, self._skipped = self._skipped, self._skipped + samples - silence
        engine_rate = self.settings.engine_rate
        self._next += self._skipped * engine_rate // self.rate - before * engine_rate // self.rate
        self.engine.time += (samples - silence) / self.rate

    def state(self) -> State:
        report = self.engine.roster.report(self.engine.time)
        time = max((self._taken + self._skipped) / self.rate - self.settings.foresight, 0)
        sources = self.engine.sources.unowned()
        return State(time, report.heard(), report.talkers(), self.engine.faults, sources)

    def fix_count(self, count: int | None) -> None:
        """Say how many talkers there are, or with None, let them be counted again."""
        self.engine.roster.fix_count(count)
        self.settings = replace(self.settings, talkers=count)

    def name(self, talker: int, name: str | None) -> None:
        """Report this name on a talker while the room remembers them. None takes it off."""
        self.engine.roster.name(talker, name)

    def mute(self, talker: int, muted: bool = True) -> None:
        """Silence a talker's voice while the room remembers them. It does not go to the rest."""
        self.engine.roster.mute(talker, muted)

    def set_seats(self, seats: Iterable[Seat]) -> None:
        self.settings = self.engine.roster.settings = replace(self.settings, seats=tuple(seats))

    def ignore(self, azimuths: Iterable[float]) -> None:
        """Send the sound of these directions, and of no others, to the rest."""
        self.settings = replace(self.settings, ignore=tuple(azimuths))
        self.engine.restart(self.engine.sources.ignore(self.settings.ignore))

    def remember(self) -> Memory:
        """The room's people, with their voiceprints, for a later `Separator` to `recall`."""
        return self.engine.roster.remember(self.engine.time)

    def recall(self, memory: Memory, away: float = 0.0) -> None:
        """Go on with the people of `away` seconds ago, in place of any that the room has."""
        engine = self.engine
        engine.restart(engine.roster.recall(memory.after(away, self.settings.memory), engine.time))

    def _start(self, playback: bool) -> Engine:
        return Engine(self.array, self.settings, playback)

    def _keep_to(self, way: str) -> None:
        if self._fed_by not in ("", way):
            raise InputError(
                f"this Separator is fed through {self._fed_by}; keep to that, or make another "
                f"for {way}"
            )
        self._fed_by = way

    def _channels(self, block: ArrayLike, playback: ArrayLike | None) -> Floats:
        samples, mics = as_floats(block), len(self.array)
        if samples.ndim != 2 or samples.shape[1] != mics:
            raise InputError(f"the block's shape is {samples.shape}; give (samples, {mics})")
        if not self._playback:
            if playback is not None:
                raise InputError("this Separator takes no playback; make it with playback=True")
            return samples
        played = np.zeros(len(samples)) if playback is None else as_floats(playback).ravel()
        if len(played) != len(samples):
            raise InputError(f"the playback has {len(played)} samples; give {len(samples)}")
        rows = np.empty((mics + 1, len(samples)), np.float32)
        rows[:-1], rows[-1] = samples.T, played
        return rows.T

    def _feed(self, samples: Floats) -> list[Outputs]:
        """The hops that these samples complete, less what precedes the input."""
        self._taken += len(samples)
        if self._down:
            samples = self._down.process(samples)
        size, engine, sounds = self.settings.hop, self.engine, []
        for start in range(-self._filled, len(samples), size):
            piece = samples[max(start, 0) : start + size]
            end = self._filled + len(piece)
            engine.input[:, self._filled : end], self._filled = piece.T, end % size
            if end == size:
                sound = engine.step()
                self._next += size
                if self._next >= size:
                    sounds.append(sound)
                elif self._next > 0:
                    sounds.append((sound[0], sound[1][:, -self._next :]))
        return sounds


def as_floats(sound: ArrayLike) -> Floats:
    """Integers are scaled so that their whole range is -1 to 1."""
    samples = np.asarray(sound)
    if samples.dtype.kind not in "iu":
        return samples.astype(np.float32, copy=False)
    if samples.itemsize > 4 and samples.any():
        raise InputError(
            f"the samples are {samples.dtype}, which does not tell their full scale; "
            "give floats from -1 to 1, or the int16 or int32 that they were recorded as"
        )
    half = 2.0 ** (8 * samples.itemsize - 1)
    return np.asarray((samples - half * (samples.dtype.kind == "u")) / half, np.float32)
