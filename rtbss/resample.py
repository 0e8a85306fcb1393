"""A streaming polyphase resampler, with a fixed delay and steady output."""

import math

import numpy as np

from rtbss.jit import inline, kernel
from rtbss.lanes import WIDTH, full, lanes, shifted, total, zeros
from rtbss.results import Floats

DELAY = 0.002  # s; half of the filter, which then falls over 1.2 kHz round the lower Nyquist limit
MOST_FILTERS = 1024  # a rate such as 44,101 Hz has more phases, and neighbours then share one
KAISER_BETA = 7.5  # 75 dB of stop band, under the noise of small mics


class Resampler:
    """After n samples in all, ceil(n * rate_out / rate_in) have come out, however they were cut.

    `delay` is in seconds. On the way to a multiple of 500 Hz it is a whole number of output
    samples, and the way there and back is a whole number of the original samples.
    """

    def __init__(self, rate_in: int, rate_out: int, channels: int) -> None:
        self.delay = round(2 * DELAY * rate_out) / rate_out - DELAY
        common = math.gcd(rate_in, rate_out)
        self._step, self._phases = rate_in // common, rate_out // common
        taps = WIDTH * math.ceil(2 * DELAY * rate_in / WIDTH)
        count = min(self._phases, MOST_FILTERS)
        age = (np.arange(count)[:, None] / count + np.arange(taps)[::-1]) / rate_in
        time = age - self.delay
        reach = np.maximum(1 - (time / DELAY) ** 2, 0)
        window = np.i0(KAISER_BETA * np.sqrt(reach)) * (reach > 0)
        filters = np.sinc(time * min(rate_in, rate_out)) * window
        self._filters = zeros(count, taps)
        self._filters[:] = filters / filters.sum(axis=1, keepdims=True)
        self._past = np.zeros((channels, taps - 1), np.float32)
        self._next = 0  # where the next output lies in the next block, in 1 / phases of a sample

    def process(self, block: Floats) -> Floats:
        """(samples, channels) in and out. A channel of zeros costs next to nothing."""
        span = len(block) * self._phases
        count = -((self._next - span) // self._step)
        out = np.zeros((len(self._past), count), np.float32)
        line = np.empty((len(out), self._past.shape[1] + len(block)), np.float32)
        np.concatenate((self._past, block.T), axis=1, out=line)
        _filter(line, self._filters, self._next, self._step, self._phases, out)
        self._past = line[:, len(block) :]
        self._next += count * self._step - span
        return out.T

    def remix(self, matrix: Floats) -> None:
        """Go on with other channels, as if they had always been `matrix` times these."""
        self._past = matrix @ self._past


@inline
def _next_sounding(line: Floats, channel: int) -> int:
    """The first channel after this one that is not all zeros, or else this one."""
    for later in range(channel + 1, len(line)):
        samples, sounding = line[later], False
        for n in range(len(samples)):
            sounding |= samples[n] != 0
        if sounding:
            return later
    return channel


@kernel
def _filter(line: Floats, filters: Floats, start: int, step: int, phases: int, out: Floats) -> None:
    """Three channels at a time, which share the loading of the taps."""
    bank, done = lanes(filters), -1
    (whole, part), scale = divmod(step, phases), len(bank) / phases
    while True:
        a = _next_sounding(line, done)
        if a == done:
            return
        b = _next_sounding(line, a)
        c = done = _next_sounding(line, b)
        first, second, third = lanes(line[a]), lanes(line[b]), lanes(line[c])
        at, phase = divmod(start, phases)
        for n in range(out.shape[1]):
            taps = bank[np.uint64(phase * scale)]
            x = y = z = full(0.0)
            for band in range(len(taps)):
                x += taps[band] * shifted(first, band, at)
                y += taps[band] * shifted(second, band, at)
                z += taps[band] * shifted(third, band, at)
            out[a, n], out[b, n], out[c, n] = total(x), total(y), total(z)
            at, phase = at + whole, phase + part
            if phase >= phases:
                at, phase = at + 1, phase - phases
