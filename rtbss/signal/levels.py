"""How loud each bin is: now, a moment ago, and when nobody talks."""

import math
from typing import NamedTuple, Self

import numpy as np

from rtbss.kernels.jit import kernel, routine
from rtbss.kernels.simd import TINY, WIDTH, around, full, lanes, log2, sqrt, total, zeros
from rtbss.kernels.state import Counters, counters
from rtbss.results import Floats, Indices
from rtbss.settings import Settings
from rtbss.signal.framing import frequencies

SMOOTHING_TIME = 0.06  # s; of the power whose minimum is the floor
FLOOR_TIME = 3.0  # s; nobody fills a bin for this long
FLOOR_PARTS = 4  # the minimum is kept for each of this many parts of that time
FLOOR_BIAS = 2.2  # the mean of steady noise over that minimum
PEAK_TIME = 0.055  # s; as fast as sound dies in a lively room
SALIENT = 4.0  # a bin this far above the floor is seldom noise

# The rows. Powers are means over the mics; SMOOTH and those after it also over five bins.
HERTZ, OCTAVE, POWER, ECHO, FLOOR, SALIENCE, CONTRAST, FORETOLD = range(8)
SMOOTH, BEFORE, PEAK, STEADY, MINIMA = range(8, 13)


class Levels(NamedTuple):
    rows: Floats
    echo_bins: Indices  # for each bin, an echo canceller's
    window_energy: float
    filling: int  # hops that a frame reaches back
    part_hops: int
    step: float
    fall: float
    counters: Counters  # hops that were measured, and hops since the start or since digital silence

    @classmethod
    def create(cls, settings: Settings, window: Floats) -> Self:
        hertz, frame, hop_time = frequencies(settings), settings.frame, settings.hop_time
        rows = zeros(MINIMA + FLOOR_PARTS, len(hertz))
        rows[HERTZ], rows[OCTAVE], rows[MINIMA:] = hertz, np.log2(hertz / 1000), 1 / TINY
        return cls(
            rows,
            np.arange(frame // 2) * 2 * settings.hop // frame,
            float(window @ window),
            -(-frame // settings.hop) - 1,
            max(round(FLOOR_TIME / FLOOR_PARTS / hop_time), 1),
            1 - math.exp(-hop_time / SMOOTHING_TIME),
            math.exp(-hop_time / PEAK_TIME),
            counters(hops=0, unbroken=0),
        )

    def expect_echo(self, density: Floats) -> None:
        """Raise the floor by an echo canceller's residual. A frame spans several hops of it."""
        _hold_echo(self.rows, density, self.echo_bins, self.window_energy, self.fall)


@kernel
def _hold_echo(rows: Floats, density: Floats, bins: Indices, energy: float, fall: float) -> None:
    echo = rows[ECHO, WIDTH:]
    for f in range(len(bins)):
        echo[f] = max(echo[f] * fall, density[bins[f]] * energy + TINY)


@routine
def measure(levels: Levels, spectrum: Floats, sounds: bool) -> float:
    """Take in a frame, and return its mean salience: about 0 in steady noise.

    Digital silence, and the frames that it reaches into, tell nothing of the room's noise.
    """
    count, step, fresh = levels.counters[0], 0.0, False
    count.unbroken = count.unbroken + 1 if sounds else 0
    if count.unbroken > levels.filling:
        count.hops += 1
        step, fresh = max(levels.step, 1 / count.hops), count.hops % levels.part_hops == 0
    part = MINIMA + count.hops // levels.part_hops % FLOOR_PARTS
    fresh |= count.hops <= 2
    x, rows = lanes(spectrum), lanes(levels.rows)
    bands = rows.shape[1] - 1
    for band in range(1, bands):
        power = full(TINY)
        for mic in range(len(x)):
            power += x[mic, 0, band] * x[mic, 0, band] + x[mic, 1, band] * x[mic, 1, band]
        rows[POWER, band] = power * (1 / len(x))
    salience = full(0.0)
    for band in range(1, bands):
        smooth = around(rows[POWER], band, 2)
        rows[BEFORE, band], rows[SMOOTH, band] = rows[SMOOTH, band], smooth
        rows[PEAK, band] = max(rows[PEAK, band] * levels.fall, rows[BEFORE, band]) + TINY
        lowest = rows[STEADY, band] * (1 - step) + smooth * step
        rows[STEADY, band] = lowest
        rows[part, band] = lowest if fresh else min(rows[part, band], lowest)
        for row in range(MINIMA, len(rows)):
            lowest = min(lowest, rows[row, band])
        rows[FLOOR, band] = FLOOR_BIAS * lowest + rows[ECHO, band] + TINY
        rows[SALIENCE, band] = log2(max(smooth / (SALIENT * rows[FLOOR, band]), 1.0))
        rows[CONTRAST, band] = sqrt(rows[POWER, band] / (around(rows[POWER], band, 6) + TINY))
        salience += rows[SALIENCE, band]
    return float(total(salience) / (WIDTH * (bands - 1)))
