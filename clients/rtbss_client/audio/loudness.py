"""Voices at an even, ordinary loudness, with no delay.

Loudness is K-weighted power, as in ITU-R BS.1770. A gain follows only its talker's own speech and
holds in between, so noise and leakage stay as far below the speech as they were.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np

from rtbss_client.items import Block, Floats, Item

TARGET = -20.0  # LUFS; between broadcast's -23 and the -16 of podcasts
FIRST_GAIN, MOST_GAIN = 18.0, 45.0  # dB; the most before any speech is heard, and after
CEILING = -2.0  # dB of full scale; resampling and codecs overshoot a little

STEP = 0.02  # s; the longest stretch that is measured as one
SYLLABLE = 0.06  # s over which the present power is averaged
MEMORY = 4.0  # s of speech over which the loudness is averaged
SETTLED = 1.0  # s of speech, after which the loudness is trusted to judge other sounds by
FLOOR_TIME = 2.0  # s of sound, whose quietest moment is taken for the noise
OVER_FLOOR = 4.0  # times the noise's power, which speech passes and steady noise does not
LEAST_SHARE = 0.2  # of the power of all voices; less may be leakage
FAINTEST = 0.01  # of a talker's loudness; less is not their speech
LOUDEST = 10.0  # times their loudness; a cough or a knock counts as no more
GAPS = 1.3  # dB by which the gaps between words, which a meter counts, lower the loudness
GLIDE = 0.1  # s in which a gain rises to where it should be; it falls at once
ATTACK, RELEASE = 4000.0, 60.0  # dB a second, of the limiter


class Leveller:
    """Brings each of a room's voices to `TARGET`. Neither a voice nor their sum passes `CEILING`.

    Give it all the voices and choose afterwards: it tells leakage by the others.
    """

    def __init__(self) -> None:
        self._voices: dict[int, _Voice] = {}
        self._roster = ""
        self._reduction = 0.0  # dB, of the limiter

    def __call__(self, block: Block) -> Block:
        """A block of floats with its voices levelled, and its rest as it was."""
        if block.roster != self._roster:
            self._voices, self._roster = {}, block.roster
        return replace(block, voices=self.level(block.voices, block.rate))

    def level(self, voices: Mapping[int, Floats], rate: int) -> dict[int, Floats]:
        """The next stretch of each voice, by id. Whoever is left out is forgotten."""
        # Until a newcomer has spoken alone, they are taken to be as loud as the loudest.
        gain = min((voice.gain for voice in self._voices.values()), default=FIRST_GAIN)
        self._voices = {talker: self._voices.get(talker) or _Voice(gain) for talker in voices}
        rows = np.array(list(voices.values()), np.float32)
        if rows.size:
            for step in np.array_split(rows, math.ceil(rows.shape[1] / rate / STEP), axis=1):
                self._amplify(step, rate)
            self._limit(rows, rate)
        return dict(zip(voices, rows, strict=True))

    def _amplify(self, rows: Floats, rate: int) -> None:
        count, voices = rows.shape[1], self._voices.values()
        powers = [_power(row, rate) if row.any() else 0.0 for row in rows]
        for voice, power in zip(voices, powers, strict=True):
            voice.present += (power - voice.present) * count / rate / SYLLABLE
        together = sum(voice.present for voice in voices)
        for voice, power, row in zip(voices, powers, rows, strict=True):
            if power:
                before = voice.gain
                voice.hear(power, together, count / rate)
                row *= 10 ** (np.linspace(before, voice.gain, count, dtype=np.float32) / 20)

    def _limit(self, rows: Floats, rate: int) -> None:
        """Turn all down together round a peak, looking ahead as far as the block goes."""
        peaks = np.maximum(abs(rows).max(axis=0), abs(rows.sum(axis=0)))
        ceiling = 10 ** (CEILING / 20)
        if not self._reduction and peaks.max() <= ceiling:
            return
        needed = 20 * np.log10(np.maximum(peaks / ceiling, 1))
        needed[0] = max(needed[0], self._reduction)
        times = np.arange(len(needed)) / rate
        after = np.maximum.accumulate(needed + RELEASE * times) - RELEASE * times
        before = np.maximum.accumulate(needed[::-1] + ATTACK * times) - ATTACK * times
        reduction = np.maximum(after, before[::-1])
        rows *= 10 ** (-reduction / 20)
        self._reduction = float(reduction[-1])


def levelled(items: Iterable[Item]) -> Iterator[Item]:
    """One room's items, with the voices in its blocks levelled."""
    leveller = Leveller()
    return (leveller(item) if isinstance(item, Block) else item for item in items)


class _Voice:
    def __init__(self, gain: float) -> None:
        self.gain = gain  # dB
        self.present = 0.0  # power
        self._loudness = 0.0  # the power of their speech
        self._spoken = 0.0  # s
        self._recent: deque[float] = deque(maxlen=round(FLOOR_TIME / STEP))

    def hear(self, power: float, together: float, seconds: float) -> None:
        """Take in a step that is not silent. `together` is the present power of all voices."""
        self._recent.append(max(power, self.present))
        least = max(OVER_FLOOR * min(self._recent), LEAST_SHARE * together)
        if self._spoken > SETTLED:
            least = max(least, FAINTEST * self._loudness)
            power = min(power, LOUDEST * self._loudness)
        if self.present <= least:
            if not self._spoken:
                self.gain = min(self.gain, _gain_for(self._recent[-1]))
            return
        self._spoken += seconds
        self._loudness += (power - self._loudness) * seconds / min(self._spoken, MEMORY)
        change = _gain_for(self._loudness) - self.gain
        self.gain += min(change, change * seconds / GLIDE)


def _gain_for(power: float) -> float:
    return min(TARGET + GAPS - 10 * math.log10(power), MOST_GAIN)


def _power(samples: Floats, rate: int) -> float:
    return float(abs(np.fft.rfft(samples)) ** 2 @ _weights(len(samples), rate))


@lru_cache(maxsize=16)
def _weights(count: int, rate: int) -> Floats:
    """For each bin: a high-pass at 38 Hz and a shelf of 4 dB from 1.5 kHz, less 0.691 dB."""
    hertz = np.fft.rfftfreq(count, 1 / rate)
    shelf = (1 + (hertz / 1336) ** 4) / (1 + (hertz / 1682) ** 4)
    high_pass = (hertz**2 / (hertz**2 + 38**2)) ** 2
    weights: Floats = (shelf * high_pass * 10**-0.0691 * 2 / count**2).astype(np.float32)
    return weights
