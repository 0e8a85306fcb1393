"""What the context networks are fitted to: the engine's own work on a scene, at a few bins."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy import fft
from scipy.ndimage import uniform_filter1d
from scipy.optimize import linear_sum_assignment

from rtbss import MicArray, Settings
from rtbss.engine import Engine
from rtbss.kernels.simd import TINY, WIDTH, lanes, store, zeros
from rtbss.location.directions import degrees_apart
from rtbss.separation import bins, context, covariances, tracking
from rtbss.signal import framing, levels
from training.simulation import FAN, HOP, HOPS, NOISE

FRAME = Settings().frame
EDGES = 0, 64, 192, 512  # bins; of the regions
DRAWN = 4  # bins of each region that are recorded from a scene
INPUTS = len(context.INPUTS)
MISPLACED = 20  # degrees from a sound, at which a cluster is not its own
CARE = {NOISE: 0.2, FAN: 0.0}  # for the cluster of a noise, against 1 for a voice's
SYLLABLES = 25  # hops over which a listener weighs a band's errors against its level
MASKED, FAINT = 0.03, 0.01  # of the mix, and of a voice's usual level, under which none matters
OUT_OF_TURN = 0.7  # the weight of what leaks into a silent voice


class Take(NamedTuple):
    """Axes are (bins, frames, clusters, ...) as far as they apply. The background is first."""

    inputs: np.ndarray
    share: np.ndarray  # 0 for a cluster that sleeps, and before its last start
    distance: np.ndarray
    variance: np.ndarray
    survival: np.ndarray  # of what a cluster has heard; less than 1 when it has moved
    built: np.ndarray  # the frame before which its covariance was last rebuilt
    others: np.ndarray  # that covariance, packed, but for what this bin had heard itself
    noise: np.ndarray  # the background's least variance
    vector: np.ndarray
    voices: np.ndarray  # as the engine made them, on the scale of `vector`
    target: np.ndarray  # as they should be
    scale: np.ndarray  # of both, before they are compared
    weight: np.ndarray  # of their difference


class Recorder(Engine):
    """An engine that notes, in each frame, what it knows at some places in a row."""

    def __init__(self, mics, keep_reverb, weights, places):
        settings = Settings(max_talkers=4, keep_reverb=keep_reverb)
        super().__init__(MicArray(mics), settings, weights=weights)
        self.notes, self._places = [], places
        self._inputs = zeros(INPUTS * WIDTH)

    def separate(self):
        stages, places = self.stages, self._places
        part, level = stages.separation, stages.levels.rows
        model, own, mics = part.model, bins.view(part.rows), len(self.array)
        awake = part.awake[: stages.counters["awake"].item()]
        inputs = np.zeros((len(stages.clusters), len(places), INPUTS), np.float32)
        noise = np.zeros(len(places), np.float32)
        _describe(part.rows, level, part.context, awake, places, self._inputs, inputs, noise)
        sounds = np.isin(range(len(stages.clusters)), awake)[:, None]
        notes = {
            "inputs": inputs,
            "share": own.share[:, places] * sounds,
            "distance": own.distance[:, places],
            "variance": own.variance[:, places] * sounds,
            "matrices": _at(model.matrices, places),
            "traces": model.traces[:, places],
            "heard": model.heard[..., places].mT,
            "anchor": stages.clusters["anchor"].copy(),
            "noise": noise,
            "power": level[levels.POWER, places],
            "vector": _at(part.frame.vectors.reshape(-1, 2 * mics * WIDTH), places),
        }
        super().separate()
        self.notes.append(notes | {"voices": part.voices[..., WIDTH:-WIDTH] * sounds[..., None]})


def _at(bands, places):
    """From (..., bands, numbers * WIDTH) to (..., places, numbers)."""
    return bands.reshape(*bands.shape[:-1], -1, WIDTH).mT[..., places // WIDTH, places % WIDTH, :]


@njit(error_model="numpy")
def _describe(rows, level, part, which, places, scratch, inputs, noise):
    mix, row, per_bin = lanes(level), lanes(scratch), context.SHARED + context.OWN
    for n, place in enumerate(places):
        band, lane = divmod(place, WIDTH)
        row[0] = context.least_noise(mix[levels.FLOOR, band], mix[levels.POWER, band])
        noise[n] = scratch[lane]
        store(row, context.describe_bin(rows, mix, band, which, part.traits))
        for k in which:
            store(row[context.SHARED :], context.describe_cluster(rows, k, mix, band))
            inputs[k, n, :per_bin] = scratch[lane::WIDTH][:per_bin]
            inputs[k, n, per_bin:] = part.summaries[k, : context.SUMMARY]


def record_both(scene, weights, rng):
    both = [record(scene, keep_reverb, weights, rng) for keep_reverb in (False, True)]
    return both if all(both) else None


def record(scene, keep_reverb, weights, rng) -> Take | None:
    """None if the engine found nobody. A ghost is part of the mixture, and has no target."""
    truth = spectra(scene.stacked("whole" if keep_reverb else "early"))
    drawn, chance = _draw_bins(truth, keep_reverb, rng)
    engine = Recorder(scene.mics, keep_reverb, weights, WIDTH + drawn)
    for samples in scene.mix.reshape(HOPS, HOP, -1):
        engine.input[:] = samples.T
        engine.step()
        if engine.faults:
            return None
    whose, care = whose_are(scene, engine.sources)
    if not (care == 1).any():
        return None

    notes, count = engine.notes, 1 + len(whose)
    power, noise, vector = (
        np.array([n.pop(key) for n in notes]) for key in ("power", "noise", "vector")
    )
    noted = {key: np.array([each[key][:count] for each in notes]) for key in notes[0]}
    lasting, valid = _since_last_start(noted["heard"], noted["share"])
    survival = np.where(np.diff(noted["anchor"], axis=0, append=0), tracking.SURVIVING, 1)
    built, others = _as_last_built(noted["matrices"], noted["traces"], noted["heard"])

    voices = noted["voices"][:, 1:, 0] + 1j * noted["voices"][:, 1:, 1]
    truth, mix = truth[whose].swapaxes(0, 1), abs(spectra(scene.mix.T[:1])[0, :, None]) ** 2
    if keep_reverb:
        scale, weight = _by_power(voices, truth, mix), 1 / chance
    else:
        scale, weight = _by_ear(truth, mix, drawn, scene.lately(0.4)[whose].T)
    amplitude, everywhere = np.sqrt(power)[:, None], np.ones(len(drawn), int)
    take = Take(  # as (frames, clusters, bins)
        inputs=np.float16(noted["inputs"]),
        share=noted["share"] * lasting[..., None],
        distance=noted["distance"],
        variance=noted["variance"],
        survival=np.float32(survival[..., None] * everywhere),
        built=built[..., None] * everywhere,
        others=others,
        noise=noise[:, None],
        vector=_complex(vector)[:, None],
        voices=np.complex64(voices[..., drawn] / amplitude),
        target=np.complex64(truth[..., drawn] / amplitude),
        scale=np.float32(scale * amplitude),
        weight=np.float32(weight * valid[:, None, None] * care[:, None] * everywhere),
    )
    return Take(*(np.moveaxis(part, 2, 0).copy() for part in take))


def whose_are(scene, sources):
    """For each cluster that was used, its sound, and how much its voice matters."""
    count, voices = np.count_nonzero(sources.clusters["born"]), scene.stacked("voice")
    whose, care = np.zeros(count, int), np.zeros(count)
    gaps = degrees_apart(sources.clusters["bearing"][sources.found, None], scene.bearings()[:, -1])
    for n, sound in zip(*linear_sum_assignment(gaps.clip(max=MISPLACED)), strict=True):
        if gaps[n, sound] < MISPLACED:
            whose[sources.found[n] - 1], care[sources.found[n] - 1] = (
                sound,
                CARE.get(voices[sound], 1),
            )
    return whose, care


def _by_power(voices, truth, mix):
    """The scale on which squared errors add up as decibels do: the error of the moment."""
    error = (abs(voices - truth) ** 2).sum(axis=2, keepdims=True)
    near = uniform_filter1d(error + 2e-3 * mix.sum(axis=2, keepdims=True), 90, axis=0)
    return (near + 0.05 * error.mean(axis=0)) ** -0.5


def _by_ear(truth, mix, drawn, in_turn):
    """The scale that makes each third of an octave count alike, and the weight of each frame."""
    bands = abs(np.arange(truth.shape[2])[:, None] - drawn) <= np.maximum(0.12 * drawn, 3)
    own, everyone = (power @ (bands / bands.sum(axis=0)) for power in (abs(truth) ** 2, mix))
    weight = np.where(in_turn, 1, OUT_OF_TURN) * HOPS / (in_turn.sum() + 1) / len(drawn)
    return audible(own, everyone, in_turn), weight[..., None]


def audible(own, everyone, in_turn):
    """The scale of amplitudes on which a listener weighs errors, from a band's powers."""
    own, everyone = (
        uniform_filter1d(power, SYLLABLES, axis=0).clip(0) for power in (own, everyone)
    )
    usual = own.sum(axis=0) / (in_turn.sum(axis=0) + 1)[:, None]
    return (own + MASKED * everyone + FAINT * usual + TINY) ** -0.5


def spectra(signals):
    padded = np.pad(np.float32(signals), ((0, 0), (FRAME - HOP, 0)))
    frames = np.lib.stride_tricks.sliding_window_view(padded, FRAME, axis=1)[:, ::HOP]
    return fft.rfft(frames * framing.windows(FRAME, HOP)[0])[..., :-1]


def _draw_bins(truth, keep_reverb, rng):
    """Some of each region, and the chance of each: by its power, or as the ear spaces them."""
    numbers, drawn = np.arange(truth.shape[2]), []
    chance = (numbers > 5) / (numbers + 20)
    if keep_reverb:
        chance = np.square(abs(truth), dtype=float).sum(axis=(0, 1)) ** 0.75
    for low, high in pairwise(EDGES):
        chance[low:high] /= chance[low:high].sum()
        drawn += [*rng.choice(range(low, high), DRAWN, p=chance[low:high])]
    return np.array(drawn), DRAWN * chance[drawn]


def _complex(pairs):
    return np.ascontiguousarray(pairs).view(np.complex64)


def _since_last_start(heard, share):
    """The frames that each cluster still remembers, and those after any was started again."""
    blank = ~heard.any(axis=(2, 3))
    lasting = np.cumsum(blank[::-1], axis=0)[::-1] - blank == 0
    void = (share.any(axis=2) & ~lasting).any(axis=1)
    return lasting, np.cumsum(void[::-1])[::-1] == 0


def _as_last_built(matrices, traces, heard):
    """The frame before which each matrix was built, and its sum without the bin's own part."""
    frames, clusters, _, numbers = matrices.shape
    changed = np.diff(matrices, axis=0, prepend=np.nan).any(axis=(2, 3))
    built = np.maximum.accumulate(changed * np.arange(frames)[:, None])
    identity = np.eye(round(numbers**0.5), dtype=np.float32)
    sums = (matrices - covariances.LOADING * identity.ravel()) * traces[..., None] / len(identity)
    return built, sums - heard[built, np.arange(clusters)]
