"""Takes from each mic the late reverberation that earlier frames foretell.

This is weighted prediction error: Nakatani, Yoshioka, Kinoshita, Miyoshi and Juang, "Speech
dereverberation based on variance-normalized delayed linear prediction" (2010). In each bin, with
the mics' vector x, the vector z of some of their earlier frames, and e = x - G z:

    G = (sum of x z^H / |e|^2) (sum of z z^H / |e|^2 + PRIOR I)^-1

Each hop, one band adds its last frames to these sums and solves for G.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from rtbss.kernels.hermitian import regress
from rtbss.kernels.jit import inline, routine
from rtbss.kernels.simd import TINY, WIDTH, Lanes, full, lanes, sqrt, zeros
from rtbss.kernels.state import Counters, counters
from rtbss.results import Floats, Indices
from rtbss.settings import Settings

EARLY_TIME = 0.032  # s; no later frame is used, as it would foretell the voice itself
TAPS = 18  # in z
MICS_A_LAG = 3  # of them from each earlier frame; a larger array's mics take turns
MEMORY_TIME = 30.0  # s of sound in which the sums fade
PRIOR = 3.0  # frames' worth of belief that nothing can be foretold
FAINTEST = 0.03  # of z's mean power; no frame weighs more than one with this error
STRIDE = 2  # hops between the frames that are learned from, which overlap
TREBLE, TREBLE_ROUNDS = 3500.0, 3  # Hz; a band above it takes only one turn in so many


class Reverb(NamedTuple):
    past: Floats  # (bands, frames, M, 2): a ring of the last spectra
    weights: Floats  # (bands, frames): the root of each one's weight
    sums: Floats  # (bands, (TAPS + M)^2): Hermitian, of z and then x
    filters: Floats  # (bands, M, TAPS, 2): G
    taps: Indices  # (TAPS + M, 2): the lag and the mic of each
    stack: Floats  # (TAPS + M, frames learned from at once, 2): scratch
    factor: Floats  # like one band's sums: scratch
    treble: int  # the first band of it
    kept: float  # of the sums, each time that they are added to
    counters: Counters

    @classmethod
    def create(cls, mics: int, settings: Settings) -> Self:
        bands, size = settings.frame // 2 // WIDTH, TAPS + mics
        first = max(round(EARLY_TIME / settings.hop_time), 1)
        apart = max(first // 2, 1)
        earlier = [(first + apart * (n // min(mics, MICS_A_LAG)), n % mics) for n in range(TAPS)]
        frames = 2 ** math.ceil(math.log2(bands + earlier[-1][0] + 1))
        return cls(
            zeros(bands, frames, mics, 2 * WIDTH),
            zeros(bands, frames * WIDTH),
            zeros(bands, size * size * WIDTH),
            zeros(bands, mics, TAPS, 2 * WIDTH),
            np.array([*earlier, *((0, mic) for mic in range(mics))]),
            zeros(size, -(-bands // STRIDE), 2 * WIDTH),
            zeros(size * size * WIDTH),
            round(TREBLE * settings.frame / settings.engine_rate / WIDTH),
            math.exp(-bands * settings.hop_time / MEMORY_TIME),
            counters(hops=0),
        )


@routine
def remove(reverb: Reverb, spectrum: Floats, removed: Floats) -> None:
    """Put e in the place of x, and the mean power of G z in the row `removed`."""
    reverb.counters[0].hops += 1
    x, taps, ring = lanes(spectrum), reverb.taps, reverb.past.shape[1] - 1
    now = reverb.counters[0].hops & ring
    for band in range(len(reverb.past)):
        past, filters = lanes(reverb.past)[band], lanes(reverb.filters)[band]
        error, foretold, earlier = full(TINY), full(TINY), full(0.0)
        for n in range(TAPS):
            z = past[(now - taps[n, 0]) & ring, taps[n, 1]]
            earlier += z[0] * z[0] + z[1] * z[1]
        for mic in range(len(x)):
            real, imag = full(0.0), full(0.0)
            for n in range(TAPS):
                z, g = past[(now - taps[n, 0]) & ring, taps[n, 1]], filters[mic, n]
                real += g[0] * z[0] - g[1] * z[1]
                imag += g[0] * z[1] + g[1] * z[0]
            foretold += real * real + imag * imag
            past[now, mic, 0], past[now, mic, 1] = x[mic, 0, band + 1], x[mic, 1, band + 1]
            real, imag = x[mic, 0, band + 1] - real, x[mic, 1, band + 1] - imag
            x[mic, 0, band + 1], x[mic, 1, band + 1] = real, imag
            error += real * real + imag * imag
        lanes(removed)[band + 1] = foretold * (1 / len(x))
        lanes(reverb.weights)[band, now] = 1 / sqrt(
            error * (1 / len(x)) + FAINTEST / TAPS * earlier
        )


@routine
def learn(reverb: Reverb) -> None:
    """Bring up to date the band whose turn it is."""
    hops, ring, stack = reverb.counters[0].hops, reverb.past.shape[1] - 1, lanes(reverb.stack)
    band, size = hops % len(reverb.past), len(stack)
    if band >= reverb.treble and (hops // len(reverb.past) + band) % TREBLE_ROUNDS:
        return
    past, sums = lanes(reverb.past)[band], lanes(reverb.sums)[band]
    for frame in range(stack.shape[1]):
        then = hops - frame * STRIDE
        weight = lanes(reverb.weights)[band, then & ring]
        for n in range(size):
            z = past[(then - reverb.taps[n, 0]) & ring, reverb.taps[n, 1]]
            stack[n, frame, 0], stack[n, frame, 1] = z[0] * weight, z[1] * weight
    for i in range(size):
        for j in range(min(i + 1, TAPS)):
            real, imag = _correlation(stack[i], stack[j])
            sums[i * size + j] = sums[i * size + j] * reverb.kept + real
            if j < i:
                sums[j * size + i] = sums[j * size + i] * reverb.kept + imag
    regress(sums, PRIOR, lanes(reverb.factor), lanes(reverb.filters)[band])


@inline
def _correlation(first: Lanes, second: Lanes) -> tuple[Lanes, Lanes]:
    real, imag = full(0.0), full(0.0)
    for frame in range(len(first)):
        real += first[frame, 0] * second[frame, 0] + first[frame, 1] * second[frame, 1]
        imag += first[frame, 1] * second[frame, 0] - first[frame, 0] * second[frame, 1]
    return real, imag
