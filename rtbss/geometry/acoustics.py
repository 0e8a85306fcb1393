"""What a recording says of the shape of the array that made it.

The start of a syllable is direct sound, and gives the time at which it reached each mic. Its end
is reverberation, from all sides, whose coherence falls with the distance between two mics.
"""

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.fft import rfft, rfftfreq
lazy from scipy.optimize import nnls

from rtbss.array import CLOSEST, SOUND_SPEED, WIDEST
from rtbss.results import Floats

Doubles = NDArray[np.float64]
Spectra = NDArray[np.complexfloating]

FRAME = 0.032  # s
HOP = FRAME / 2
BAND = (200.0, 6000.0)  # Hz
RECENT, FADING = 0.064, 0.192  # s; an onset is louder than the one, and a tail follows the other
ONSET, TAIL = 2.0, 0.1  # ratios of power to the peak of that time
ONSET_FLOOR, TAIL_FLOOR = 10.0, 2.0  # ratios of power to the bin's quietest tenth
SYLLABLE = 0.25  # s, in which one talker mostly leads
FEWEST_ONSETS = 60  # bins in a syllable
ENOUGH_TAILS = 20  # frames, after which a bin's coherence is trusted no further
CLEAR = 0.6  # mean cosine of the phase error, where one wavefront explains a syllable
STEP = 0.004  # m; a parabola finds the peak between two steps
PATHS = np.arange(-WIDEST, WIDEST, STEP)  # m; the differences in path that are tried
SCALES = np.geomspace(0.05, 20, 121)  # the sizes that are tried
DISTANCES = np.geomspace(CLOSEST, WIDEST, 400)  # m; those that are tried between two mics
NOISIEST = 0.6  # the least share of a tail that is taken to be the room's sound
TINY = 1e-20


class Acoustics:
    """`leads` is (syllables, mics): the metres by which a mic was nearer than the mics' mean."""

    def __init__(self, sound: Floats, rate: int) -> None:
        self._frame, mics = round(FRAME * rate), sound.shape[1]
        frequencies = rfftfreq(self._frame, 1 / rate)
        self._band = (frequencies > BAND[0]) & (frequencies < min(BAND[1], 0.45 * rate))
        self._wavenumbers = 2 * np.pi * frequencies[self._band] / SOUND_SPEED
        self._delays = _delays(self._wavenumbers.tobytes())
        self._pairs = np.triu_indices(mics, 1)
        self._tails = np.zeros((mics, mics, len(self._wavenumbers)), complex)
        self._tail_frames = np.zeros(len(self._wavenumbers))
        self.leads: Doubles = np.empty((0, mics))
        self.hear(sound)

    def hear(self, sound: Floats) -> None:
        """Add more of the same mics' sound."""
        levelled = (mic / (mic.std() + TINY) for mic in sound.T)
        spectra = np.stack([spectrogram(mic, self._frame)[self._band] for mic in levelled])
        power = np.mean(abs(spectra) ** 2, axis=0)  # (bins, frames)
        padded = np.pad(power, ((1, 1), (0, 0)), "edge")
        smooth = (padded[:-2] + power + padded[2:]) / 3
        floor = np.quantile(smooth, 0.1, axis=1, keepdims=True) + TINY
        onsets = (smooth > ONSET_FLOOR * floor) & (smooth > ONSET * _peak(smooth, RECENT))
        tails = (smooth > TAIL_FLOOR * floor) & (smooth < TAIL * _peak(smooth, FADING))

        self._tails += _cross_spectra(spectra * (tails / np.sqrt(power + TINY)))
        self._tail_frames += tails.sum(axis=1)
        step = round(SYLLABLE / HOP)
        phases = spectra * (onsets / (abs(spectra) + TINY))
        syllables = np.split(phases, range(step, phases.shape[2], step), axis=2)
        leads = [lead for lead in map(self._lead, syllables) if lead is not None]
        self.leads = np.vstack([self.leads, *leads])

    def scale(self, spacing: Doubles) -> float:
        """The real array's size over that of one with this spacing: within a factor of 2 or so."""
        coherence, trust = self._coherence, self._trust
        direct = self._wavefront(np.median(self.leads, axis=0))
        half_waves = np.outer(spacing[self._pairs], self._wavenumbers) / np.pi

        def error(scale: float) -> float:
            columns = np.array([np.sinc(scale * half_waves), direct, coherence]) * trust
            rows = np.hstack([columns.real, columns.imag]).reshape(3, -1).T
            return float(nnls(rows[:, :2], rows[:, 2])[1])

        return float(min(SCALES, key=error))

    def distances(self) -> Doubles:
        """(pairs,), as `pdist` orders them: where a diffuse field is as coherent as was heard."""
        diffuse = np.sinc(np.outer(DISTANCES, self._wavenumbers) / np.pi)
        weights = self._trust**2 / np.sqrt(self._wavenumbers) + TINY
        common, expected = (self._coherence.real * weights) @ diffuse.T, diffuse**2 @ weights
        share = (common / expected).clip(NOISIEST, 1)  # what the mics' own noise leaves of it
        return np.asarray(DISTANCES[(share * (share * expected - 2 * common)).argmin(axis=1)])

    def coherence(self, band: tuple[float, float]) -> float:
        """The mean magnitude of the reverberation's, between two frequencies."""
        hertz = self._wavenumbers * SOUND_SPEED / (2 * np.pi)
        weights = self._trust * (hertz > band[0]) * (hertz < band[1]) + TINY
        return float(np.average(abs(self._coherence).mean(axis=0), weights=weights))

    @property
    def _coherence(self) -> Spectra:
        """(pairs, bins), of the reverberation."""
        first, second = self._pairs
        amplitudes = np.sqrt(np.einsum("mmf->mf", self._tails).real + TINY)
        return np.asarray(self._tails[self._pairs] / (amplitudes[first] * amplitudes[second]))

    @property
    def _trust(self) -> Doubles:
        return np.sqrt(np.minimum(self._tail_frames, ENOUGH_TAILS))

    def _lead(self, phases: Spectra) -> Doubles | None:
        """Each pair's best delay, by GCC-PHAT, if they agree on one wavefront."""
        onsets = np.count_nonzero(phases[0])
        if onsets < FEWEST_ONSETS:
            return None
        cross = _cross_spectra(phases)[self._pairs] / onsets
        ahead = np.zeros((len(phases), len(phases)))
        ahead[self._pairs] = _best_paths(np.hstack([cross.real, cross.imag]) @ self._delays)
        lead: Doubles = (ahead - ahead.T).mean(axis=1)
        fit = (cross * self._wavefront(lead).conj()).real.sum(axis=1).mean()
        return lead if fit > CLEAR else None

    def _wavefront(self, lead: Doubles) -> Spectra:
        """(pairs, bins): the coherence of direct sound."""
        first, second = self._pairs
        return np.asarray(np.exp(1j * np.outer(lead[first] - lead[second], self._wavenumbers)))


def _peak(power: NDArray[np.floating], seconds: float) -> NDArray[np.floating]:
    """The most that each of (bins, frames) has had in the time before."""
    peak = np.zeros_like(power)
    for age in range(1, round(seconds / HOP) + 1):
        np.maximum(peak[:, age:], power[:, :-age], out=peak[:, age:])
    return peak


def _best_paths(correlations: Floats) -> Doubles:
    """The path at the top of each row."""
    best = 1 + correlations[:, 1:-1].argmax(axis=1)
    before, top, after = np.take_along_axis(
        correlations, best[:, None] + np.arange(-1, 2), axis=1
    ).T
    offset = (after - before) / (2 * (2 * top - before - after) + TINY)
    return np.asarray(PATHS[best] + STEP * offset.clip(-1, 1))


@lru_cache(2)
def _delays(wavenumbers: bytes) -> Floats:
    """From a cross-spectrum's real and imaginary parts to its correlation at each of PATHS."""
    phases = np.outer(np.frombuffer(wavenumbers).astype(np.float32), PATHS.astype(np.float32))
    return np.vstack([np.cos(phases), np.sin(phases)])


def spectrogram(mic: Floats, frame: int) -> Spectra:
    """(bins, frames), in one call: SciPy's `ShortTimeFFT` goes frame by frame in Python."""
    window = np.hanning(frame).astype(np.float32)
    return np.asarray(rfft(sliding_window_view(mic, frame)[:: frame // 2] * window).T)


def _cross_spectra(spectra: Spectra) -> Spectra:
    """(mics, bins, frames) to (mics, mics, bins)."""
    by_bin = np.ascontiguousarray(spectra.swapaxes(0, 1))
    return np.asarray((by_bin @ by_bin.conj().mT).transpose(1, 2, 0))
