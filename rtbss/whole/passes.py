"""The passes over a recording. Between them each source's sound waits in a file."""

from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO, NamedTuple

import numpy as np

from rtbss.kernels.network import WEIGHTS
from rtbss.layout import Array
from rtbss.results import Fault, Floats, Hop, Outputs, Talker
from rtbss.separator import Separator
from rtbss.settings import MOST_LOOKAHEAD, Settings
from rtbss.signal.delay import Delay
from rtbss.whole.diarisation import diarise
from rtbss.whole.hearing import Hearing
from rtbss.whole.timeline import Timeline

OPENING = 40.0  # s that are heard twice, so that the reverberation is known from the start
PIECE = 64  # hops that are put in the file at once


class Moment(NamedTuple):
    """A block of every talker's voice and of the rest, and the room at its end."""

    voices: dict[int, Floats]
    rest: Floats
    time: float
    count: int  # type: ignore[assignment]
    talkers: tuple[Talker, ...]


class Passes:
    """`hear` the whole recording, `decide`, and then take the `moments`.

    `spool` is an empty file. It gets about 0.2 MB for each second.
    """

    def __init__(self, array: Array, rate: int, settings: Settings, spool: BinaryIO) -> None:
        self.samples, self._array, self._rate, self._spool = 0, array, rate, spool
        self._settings, playback = (
            replace(settings, lookahead=0),
            array.playback_channel is not None,
        )
        ahead = replace(settings, lookahead=MOST_LOOKAHEAD)
        self.hearing = Hearing(array.mics, rate, settings=ahead, playback=playback)
        self._scout: Separator | None = None
        if not settings.keep_reverb:
            self._scout = Separator(array.mics, rate, settings=self._settings, playback=playback)
        self._opening: list[Floats] = []
        self._hops: list[Hop] = []

    @property
    def faults(self) -> dict[int, Fault]:
        """The mics that are left out now."""
        return (self._scout or self.hearing).engine.faults

    def hear(self, block: Floats) -> None:
        """Take (samples, channels)."""
        if self._scout:
            self._scout.hops(*self._array.split(block))
            self._opening.append(block)
        else:
            self._keep(self.hearing.hops(*self._array.split(block)))
        self.samples += len(block)
        if self.samples > OPENING * self._rate:
            self._start_again()

    def decide(self) -> Timeline:
        self._start_again()
        held = self.hearing.latency + self._rate // 10
        self._keep(self.hearing.hops(np.zeros((held, len(self.hearing.array)), np.float32)), 1)
        looks, settings = self.hearing.engine.looks(), self._settings
        talkers = diarise(looks, settings.talkers, settings.max_talkers, WEIGHTS)
        return Timeline(looks, talkers, settings)

    def moments(self, timeline: Timeline, size: int) -> Iterator[Moment]:
        """Of `size` samples at the recording's rate, aligned with it."""
        delay = Delay(self._settings, self._rate, self.hearing.early)
        pieces, ready, late = self._pieces(timeline), 0.0, delay.samples
        for start in range(0, self.samples, size):
            end = min(start + size, self.samples)
            while ready < end / self._rate:
                delay.put([piece := next(pieces)])
                ready += piece[1].shape[1] / self._settings.engine_rate
            if not start:
                delay.take(late, ())
            voices, rest = delay.take(end - start, timeline.talkers)
            count, talkers = timeline.state(end / self._rate, voices)
            yield Moment(voices, rest, end / self._rate, count, talkers)

    def _start_again(self) -> None:
        scout, self._scout = self._scout, None
        if not scout:
            return
        learned, blank = scout.engine.stages.reverb, self.hearing.engine.stages.reverb
        if learned.sums.shape == blank.sums.shape:  # unless a mic was left out
            blank.sums[:], blank.filters[:] = learned.sums, learned.filters
        while self._opening:
            self._keep(self.hearing.hops(*self._array.split(self._opening.pop(0))))

    def _keep(self, hops: list[Hop], fewest: int = PIECE) -> None:
        self._hops += hops
        if len(self._hops) < fewest:
            return
        hops, self._hops = self._hops, []
        sources = sorted({source for hop in hops for source in hop.voices})
        rows = np.zeros((1 + len(sources), sum(len(hop.rest) for hop in hops)), np.float32)
        for sample, voices, rest in hops:
            span = slice(sample - hops[0].sample, sample - hops[0].sample + len(rest))
            rows[0, span] = rest
            for source, voice in voices.items():
                rows[1 + sources.index(source), span] = voice
        np.save(self._spool, np.array(sources, np.intp))
        np.save(self._spool, rows)

    def _pieces(self, timeline: Timeline) -> Iterator[Outputs]:
        """The sources' sound, given to their talkers or else to the rest."""
        self._spool.seek(0)
        sample = 0
        while True:
            sources, heard = np.load(self._spool).tolist(), np.load(self._spool)
            times = (sample + np.arange(heard.shape[1])) / self._settings.engine_rate
            rows = np.zeros((1 + len(timeline.talkers), len(times)), np.float32)
            for source, sound in zip(sources, heard[1:], strict=True):
                for talker, share in timeline.shares(source, times):
                    rows[talker] += share * sound
            rows[0], sample = heard.sum(axis=0) - rows[1:].sum(axis=0), sample + len(times)
            yield tuple(timeline.talkers), rows
