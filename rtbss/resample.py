"""A streaming polyphase resampler, with a fixed delay and steady output."""

import math

import numpy as np

from rtbss.jit import kernel
from rtbss.results import Floats

DELAY = 0.002  # s; half of the filter, which then falls over 1.2 kHz round the lower Nyquist limit
KAISER_BETA = 7.5  # 75 dB of stop band, under the noise of small mics
TAP_GROUP = 32  # taps; what a vectorised loop takes at a time, so that it has no scalar tail


class Resampler:
    """After n samples in all, ceil(n * rate_out / rate_in) have come out, however they were cut.

    `delay` is in seconds. On the way to a multiple of 500 Hz it is a whole number of output
    samples, and the way there and back is a whole number of the original samples.
    """

    def __init__(self, rate_in: int, rate_out: int, channels: int) -> None:
        self.delay = round(2 * DELAY * rate_out) / rate_out - DELAY
        common = math.gcd(rate_in, rate_out)
        self._step, self._phases = rate_in // common, rate_out // common
        taps = TAP_GROUP * math.ceil(2 * DELAY * rate_in / TAP_GROUP)
        age = (np.arange(self._phases)[:, None] / self._phases + np.arange(taps)[::-1]) / rate_in
        time = age - self.delay
        reach = np.maximum(1 - (time / DELAY) ** 2, 0)
        window = np.i0(KAISER_BETA * np.sqrt(reach)) * (reach > 0)
        filters = np.sinc(time * min(rate_in, rate_out)) * window
        self._filters = (filters / filters.sum(axis=1, keepdims=True)).astype(np.float32)
        self._past = np.zeros((channels, taps - 1), np.float32)
        self._next = 0  # where the next output lies in the next block, in 1 / phases of a sample

    def process(self, block: Floats) -> Floats:
        """(samples, channels) in and out. A channel of zeros costs next to nothing."""
        span = len(block) * self._phases
        count = -((self._next - span) // self._step)
        out = np.zeros((len(self._past), count), np.float32)
        line = np.concatenate((self._past, block.T), axis=1, dtype=np.float32)
        _filter(np.ascontiguousarray(line), self._filters, self._next, self._step, out)
        self._past = line[:, len(block) :]
        self._next += count * self._step - span
        return out.T

    def remix(self, matrix: Floats) -> None:
        """Go on with other channels, as if they had always been `matrix` times these."""
        self._past = matrix @ self._past


@kernel
def _filter(line: Floats, filters: Floats, start: int, step: int, out: Floats) -> None:
    phases, taps = filters.shape
    whole, part = divmod(step, phases)
    for channel in range(len(line)):
        samples, sounding = line[channel], False
        for n in range(len(samples)):
            sounding |= samples[n] != 0
        at, phase = divmod(start, phases)
        for n in range(out.shape[1] if sounding else 0):
            total = np.float32(0)
            for tap in range(taps):
                total += filters[np.uint64(phase), tap] * samples[np.uint64(at + tap)]
            out[channel, n] = total
            at, phase = at + whole, phase + part
            if phase >= phases:
                at, phase = at + 1, phase - phases
