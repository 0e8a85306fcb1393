"""The harmonics, the context networks' inputs and what their outputs do, against the equations."""

import numpy as np
from numpy.testing import assert_allclose

from kernels.equations import BINS, around, callable_from_python, chance, network_outputs
from rtbss.kernels.network import WEIGHTS
from rtbss.kernels.simd import BOW, WIDTH
from rtbss.separation import bins, context, harmonics
from rtbss.signal import levels

find, summarise, weigh = map(
    callable_from_python, (harmonics.find, context.summarise, context.weigh)
)
AWAKE = np.arange(3)


def rough_log2(x):
    """Straight between the powers of two, as the engine's is."""
    fraction, exponent = np.frexp(x)
    return exponent + 2 * fraction - 2 + BOW / 2


def compress(ratio):
    return rough_log2(np.minimum(ratio, 1e4) + 1e-4)


def test_a_comb_is_the_spectrum_of_the_sharpened_autocorrelation(stages):
    part, level = stages.separation, stages.levels.rows
    find(part.combs, level, AWAKE, part.rows)
    own, below = bins.view(part.rows[1:3]), slice(WIDTH, WIDTH + 256)
    taper = 1 - level[levels.HERTZ] / harmonics.HARMONICS
    lags = np.fft.irfft((own.share * level[levels.CONTRAST] * taper)[:, below], 512)
    pitches = 8000 / np.arange(512).clip(min=1)
    voiced = (pitches > harmonics.PITCHES[0]) & (pitches < harmonics.PITCHES[1])
    peaks = np.maximum(lags / (lags[:, :1] + harmonics.FAINTEST), 0) * voiced
    comb = np.fft.rfft(peaks**3).real[:, :-1]
    assert_allclose(own.comb[:, below], comb / (comb**2 + harmonics.KNEE) ** 0.25, atol=1e-4)


def test_a_frame_is_summed_up_by_amplitude(stages):
    part, level, clusters = stages.separation, stages.levels.rows, stages.clusters[:3]
    summarise(level, clusters, AWAKE, part.rows, part.context.summaries)
    own = bins.view(part.rows[:3])
    weights = np.sqrt(level[levels.POWER]) * np.minimum(level[levels.HERTZ], context.CLEAR)
    expected = context.OfFrame(
        frame_share=np.average(own.share, 1, weights) + 0.002,
        last_frame_share=np.average(own.last_share, 1, weights) + 0.002,
        presence=clusters["presence"] + 0.002,
        activity=clusters["activity"] + 0.002,
        votes=clusters["votes"] + 0.02,
        level=clusters["level"] / clusters["loudness"][0] + 0.001,
        vote_mass=clusters["mass"] + 1,
        is_background=[2, 1, 1],
    )
    assert_allclose(part.context.summaries[:3, : context.SUMMARY], np.log2(expected).T, atol=1e-4)


def test_the_context_multiplies_each_variance(stages):
    part, level = stages.separation, stages.levels.rows.astype(float)
    own, power = bins.view(part.rows[:3].astype(float)), level[levels.POWER] + 1e-30
    salience = (level[levels.SALIENCE] + 0.1).reshape(-1, WIDTH)
    by_band = (own.membership.reshape(3, -1, WIDTH) * salience).sum(-1) / salience.sum(-1)
    of_bin = context.OfBin(
        *compress(level[[levels.FLOOR, levels.SMOOTH, levels.PEAK]] / power),
        all_tails=compress(own.tail.sum(axis=0) / power),
        all_usual=compress(own.usual.sum(axis=0) / power),
        all_combs=(own.share * own.comb).sum(axis=0),
        purity=(own.share**2).sum(axis=0),
        octave=level[levels.OCTAVE],
        clusters=3,
        **part.context.traits._asdict(),
        foretold=compress(level[levels.FORETOLD] / power),
        all_envelopes=compress(own.envelope.sum(axis=0)),
    )
    ratios = "membership", "distance", "guess", "variance", "prior_membership", "prior_distance"
    of_cluster = context.OfCluster(
        **{name: compress(getattr(own, name)) for name in ratios},
        **{name: compress(getattr(own, name) / power) for name in ("last_power", "tail", "usual")},
        log_share=compress(own.share),
        share=own.share,
        near_power=compress(around(own.power, 1) / power),
        wide_power=compress(around(own.power, 3) / power),
        near_membership=around(own.membership, 2),
        wide_share=around(own.share, 5),
        band_membership=by_band.repeat(WIDTH, axis=1),
        comb=own.comb,
        near_last_power=compress(around(own.last_power, 2) / power),
        near_last_share=around(own.last_share, 1),
        mass=rough_log2(own.mass + 0.2),
        near_prior_membership=around(own.prior_membership, 2),
        log_determinant=own.log_determinant,
        prior_log_determinant=own.prior_log_determinant,
        envelope=around(own.envelope, 1),
        log_envelope=compress(around(own.envelope, 1)),
        correction=compress(own.correction),
    )
    of_frame = part.context.summaries[:3, : context.SUMMARY].T[..., None]
    inputs = np.array(np.broadcast_arrays(*of_bin, *of_cluster, *of_frame))
    regions = np.split(inputs[..., BINS], [64, 192], axis=2)
    outputs = [
        network_outputs(WEIGHTS / f"{name}.npz", each.reshape(len(each), -1)).reshape(4, 3, -1)
        for name, each in zip(context.REGIONS, regions, strict=True)
    ]
    factor, update, masking, kept = np.concatenate(outputs, axis=2)
    guess = own.variance[:, BINS] * np.exp2(factor.clip(-12, 12))
    noise = np.minimum(context.LEAST_NOISE * level[levels.FLOOR] / power, context.MOST_NOISE)
    guess[0] = np.maximum(guess[0], noise[BINS])

    weigh(part.context, stages.levels.rows, AWAKE, part.rows)
    found = bins.view(part.rows[:3, :, BINS])
    assert_allclose(found.guess, guess, rtol=1e-3)
    assert_allclose(found.update_weight, own.share[:, BINS] * chance(update), atol=1e-3)
    assert_allclose([found.masking, found.kept], chance(np.array([masking, kept])), atol=1e-3)
