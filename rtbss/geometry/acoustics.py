"""What a recording says of the shape of the array that made it.

The start of a syllable is direct sound, and gives the time at which it reached each mic. Its end
is reverberation, from all sides, whose coherence falls with the distance between two mics.
"""

from functools import cached_property, lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.fft import rfft, rfftfreq
lazy from scipy.optimize import nnls

from rtbss.array import SOUND_SPEED, WIDEST
from rtbss.results import Floats

Doubles = NDArray[np.float64]
Spectra = NDArray[np.complexfloating]

FRAME = 0.032  # s
HOP = FRAME / 2
BAND = (200.0, 6000.0)  # Hz
RECENT = 0.064  # s; an onset is louder than all of this, and a tail much quieter than its peak
ONSET, TAIL = 2.0, 0.1  # ratios of power to that peak
ABOVE_FLOOR = 10.0  # ratio of power to the bin's quietest tenth
SYLLABLE = 0.25  # s, in which one talker mostly leads
FEWEST_ONSETS = 60  # bins in a syllable
ENOUGH_TAILS = 20  # frames, after which a bin's coherence is trusted no further
CLEAR = 0.6  # mean cosine of the phase error, where one wavefront explains a syllable
STEP = 0.004  # m; a parabola finds the peak between two steps
PATHS = np.arange(-WIDEST, WIDEST, STEP)  # m; the differences in path that are tried
SCALES = np.geomspace(0.05, 20, 121)  # the sizes that are tried
TINY = 1e-20


class Acoustics:
    """`leads` is (syllables, mics): the metres by which a mic was nearer than the mics' mean."""

    def __init__(self, sound: Floats, rate: int) -> None:
        frame = round(FRAME * rate)
        frequencies = rfftfreq(frame, 1 / rate)
        band = (frequencies > BAND[0]) & (frequencies < min(BAND[1], 0.45 * rate))
        self._wavenumbers = 2 * np.pi * frequencies[band] / SOUND_SPEED
        self._pairs = np.triu_indices(sound.shape[1], 1)
        spectra = np.stack([_spectra(mic / (mic.std() + TINY), frame)[band] for mic in sound.T])
        power = np.mean(abs(spectra) ** 2, axis=0)  # (bins, frames)
        padded = np.pad(power, ((1, 1), (0, 0)), "edge")
        smooth = (padded[:-2] + power + padded[2:]) / 3
        ages = range(1, round(RECENT / HOP) + 1)
        peak = np.max([np.roll(smooth, age, axis=1) for age in ages], axis=0)
        loud = smooth > ABOVE_FLOOR * np.quantile(smooth, 0.1, axis=1, keepdims=True) + TINY
        onsets, tails = loud & (smooth > ONSET * peak), loud & (smooth < TAIL * peak)

        self._spectra, self._tail_weights = spectra, tails / np.sqrt(power + TINY)
        self._trust = np.sqrt(np.minimum(tails.sum(axis=1), ENOUGH_TAILS))
        step = round(SYLLABLE / HOP)
        phases = spectra * (onsets / (abs(spectra) + TINY))
        syllables = np.split(phases, range(step, phases.shape[2], step), axis=2)
        self._delays = _delays(self._wavenumbers.tobytes())
        leads = [lead for lead in map(self._lead, syllables) if lead is not None]
        self.leads: Doubles = np.reshape(leads, (-1, sound.shape[1]))

    def scale(self, spacing: Doubles) -> float:
        """The real array's size over that of one with this spacing: within a factor of 2 or so."""
        coherence = self._coherence
        direct = self._wavefront(np.median(self.leads, axis=0))
        half_waves = np.outer(spacing[self._pairs], self._wavenumbers) / np.pi

        def error(scale: float) -> float:
            columns = np.array([np.sinc(scale * half_waves), direct, coherence]) * self._trust
            rows = np.hstack([columns.real, columns.imag]).reshape(3, -1).T
            return float(nnls(rows[:, :2], rows[:, 2])[1])

        return float(min(SCALES, key=error))

    def spacing(self) -> Doubles:
        """(mics, mics): the distances at which a diffuse field is as coherent as was heard."""
        tried = np.geomspace(0.01, WIDEST / 2, 200)
        diffuse = np.sinc(np.outer(tried, self._wavenumbers) / np.pi) * self._trust
        errors = (diffuse**2).sum(axis=1) - 2 * (self._coherence.real * self._trust) @ diffuse.T
        spacing = np.zeros((len(self._spectra), len(self._spectra)))
        spacing[self._pairs] = tried[errors.argmin(axis=1)]
        return spacing + spacing.T

    def coherence(self, band: tuple[float, float]) -> float:
        """The mean magnitude of the reverberation's, between two frequencies."""
        hertz = self._wavenumbers * SOUND_SPEED / (2 * np.pi)
        weights = self._trust * (hertz > band[0]) * (hertz < band[1]) + TINY
        return float(np.average(abs(self._coherence).mean(axis=0), weights=weights))

    @cached_property
    def _coherence(self) -> Spectra:
        """(pairs, bins), of the reverberation."""
        first, second = self._pairs
        tails = _cross_spectra(self._spectra * self._tail_weights)
        amplitudes = np.sqrt(np.einsum("mmf->mf", tails).real + TINY)
        return np.asarray(tails[self._pairs] / (amplitudes[first] * amplitudes[second]))

    def _lead(self, phases: Spectra) -> Doubles | None:
        """Each pair's best delay, by GCC-PHAT, if they agree on one wavefront."""
        onsets = np.count_nonzero(phases[0])
        if onsets < FEWEST_ONSETS:
            return None
        cross = _cross_spectra(phases)[self._pairs] / onsets
        ahead = np.zeros((len(phases), len(phases)))
        ahead[self._pairs] = _peaks(np.hstack([cross.real, cross.imag]) @ self._delays)
        lead: Doubles = (ahead - ahead.T).mean(axis=1)
        fit = (cross * self._wavefront(lead).conj()).real.sum(axis=1).mean()
        return lead if fit > CLEAR else None

    def _wavefront(self, lead: Doubles) -> Spectra:
        """(pairs, bins): the coherence of direct sound."""
        first, second = self._pairs
        return np.asarray(np.exp(1j * np.outer(lead[first] - lead[second], self._wavenumbers)))


def _peaks(correlations: Floats) -> Doubles:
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


def _spectra(mic: Floats, frame: int) -> Spectra:
    """(bins, frames), in one call: SciPy's `ShortTimeFFT` goes frame by frame in Python."""
    window = np.hanning(frame).astype(np.float32)
    return np.asarray(rfft(sliding_window_view(mic, frame)[:: frame // 2] * window).T)


def _cross_spectra(spectra: Spectra) -> Spectra:
    """(mics, bins, frames) to (mics, mics, bins)."""
    by_bin = np.ascontiguousarray(spectra.swapaxes(0, 1))
    return np.asarray((by_bin @ by_bin.conj().mT).transpose(1, 2, 0))
