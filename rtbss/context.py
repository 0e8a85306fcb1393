"""sFCM's contextual term: what a bin's neighbours say of who it belongs to.

The paper sums the memberships in a box round the bin. Here a small network, the same for every
cluster and bin, weighs several neighbourhoods: the next bins, the band, the whole frame, the other
harmonics of the same pitch, and the frames before. It also says how much to learn from the bin.
"""

import math
from typing import NamedTuple

import numpy as np

from rtbss import levels, network
from rtbss.clusters import (
    BACKGROUND,
    BREADTH,
    COMB,
    DISTANCE,
    GUESS,
    KEPT,
    LAST_POWER,
    LAST_SHARE,
    LESSON,
    MASKING,
    MASS,
    MEMBERSHIP,
    POWER,
    PRIOR_BREADTH,
    PRIOR_DISTANCE,
    PRIOR_MEMBERSHIP,
    SHARE,
    TAIL,
    USUAL,
    VARIANCE,
    Clusters,
)
from rtbss.framing import Indices, Transform, backward, forward
from rtbss.jit import inline, routine
from rtbss.lanes import (
    TINY,
    WIDTH,
    Lanes,
    around,
    exp2,
    full,
    lanes,
    prefetch,
    rough_log2,
    sqrt,
    total,
    zeros,
)
from rtbss.network import LINEAR, RECTIFIED, Network, chance, compress
from rtbss.results import Floats

PITCHES = 65.0, 400.0  # Hz
HARMONICS = 4000.0  # Hz; up to here they are clear
GREATEST_LESSON = 1.0  # frames' worth
LEAST_NOISE = 0.15  # of the floor; a fan does not stop while someone talks over it
CLEAR = 800.0  # Hz; below it a small array tells talkers apart ever less well
SHARED, OWN, SUMMARY = 12, 23, 8  # inputs of a bin, of a cluster in it, and of a cluster
INPUTS = SHARED + OWN + SUMMARY

# Up to each frequency, a network of its own. The low one is the largest: most of the power of
# speech is there, and direction says least.
REGIONS = {"low": 1000.0, "middle": 3000.0, "high": math.inf}


class Combs(NamedTuple):
    transform: Transform
    taper: Floats  # (row,)
    periods: Floats  # (lags,): 1 at those of a voice

    @classmethod
    def create(cls, clusters: int, hertz: Floats) -> "Combs":
        width = float(hertz[-1] - hertz[-2])
        size = 2 * WIDTH * min(math.ceil(HARMONICS / width / WIDTH), len(hertz) // WIDTH - 2)
        taper = zeros(len(hertz))
        taper[:] = np.maximum(1 - hertz / HARMONICS, 0)
        seconds = np.arange(size) / (size * width)
        voiced = (seconds > 1 / PITCHES[1]) & (seconds < 1 / PITCHES[0])
        return cls(Transform.create(clusters, size), taper, voiced.astype(np.float32))


class Context(NamedTuple):
    networks: tuple[Network, ...]  # of the regions
    regions: Indices  # of each band
    combs: Combs
    summaries: Floats  # (clusters, SUMMARY and then the first layer's sums over it)
    traits: Floats  # of the ring
    room: Floats

    @classmethod
    def create(cls, clusters: int, hertz: Floats, traits: Floats) -> "Context":
        return cls(
            tuple(map(network.load, REGIONS)),
            np.searchsorted(list(REGIONS.values()), hertz[WIDTH // 2 :: WIDTH]),
            Combs.create(clusters, hertz),
            zeros(clusters, SUMMARY + network.WIDEST),
            traits,
            network.scratch(),
        )


@routine
def find_harmonics(combs: Combs, level: Floats, which: Indices, rows: Floats) -> None:
    """Sharpen the autocorrelation of each talker's whitened spectrum, and transform it back."""
    spectra, signals, talkers = combs.transform.spectra, combs.transform.signals, which[1:]
    row, mix, bins = lanes(rows), lanes(level), spectra.shape[1] - 1
    for place, k in enumerate(talkers):
        for band in range(1, bins // WIDTH + 1):
            whitened = row[k, SHARE, band] * mix[levels.CONTRAST, band]
            row[k, COMB, band] = whitened * lanes(combs.taper)[band]
        comb, spectrum = rows[k, COMB, WIDTH:], spectra[place]
        for f in range(bins):
            spectrum[f] = comb[f]
        spectrum[bins] = 0
    backward(combs.transform, len(talkers))
    for place in range(len(talkers)):
        lags, scale = lanes(signals)[place], 1 / (signals[place, 0] + 0.003)
        for band in range(len(lags)):
            peak = max(lags[band] * scale, 0.0) * lanes(combs.periods)[band]
            lags[band] = peak * peak * peak
    forward(combs.transform, len(talkers))
    for place, k in enumerate(talkers):
        comb, spectrum = rows[k, COMB, WIDTH:], spectra[place]
        for f in range(bins):
            comb[f] = spectrum[f].real
        for band in range(1, bins // WIDTH + 1):
            peaks = row[k, COMB, band]
            row[k, COMB, band] = peaks / sqrt(sqrt(peaks * peaks + 1e-4))


@inline
def describe_bin(
    rows: Lanes, mix: Lanes, band: int, which: Indices, traits: Floats, inputs: Lanes
) -> None:
    """The inputs that all clusters share. No input depends on the level of the sound."""
    scale, comb = 1 / mix[levels.POWER, band], full(0.0)
    tail, usual, purity = full(TINY), full(TINY), full(0.0)
    for k in which:
        share = rows[k, SHARE, band]
        comb += share * rows[k, COMB, band]
        tail += rows[k, TAIL, band]
        usual += rows[k, USUAL, band]
        purity += share * share
    inputs[0] = compress(mix[levels.FLOOR, band] * scale)
    inputs[1] = compress(mix[levels.SMOOTH, band] * scale)
    inputs[2] = compress(mix[levels.PEAK, band] * scale)
    inputs[3], inputs[4] = compress(tail * scale), compress(usual * scale)
    inputs[5], inputs[6] = comb, purity
    inputs[7] = mix[levels.OCTAVE, band]
    inputs[8] = full(len(which))
    for trait in range(len(traits)):
        inputs[9 + trait] = full(traits[trait])


@inline
def describe_cluster(row: Lanes, mix: Lanes, band: int, inputs: Lanes) -> None:
    scale, salience = 1 / mix[levels.POWER, band], mix[levels.SALIENCE, band] + 0.1
    inputs[0] = compress(row[SHARE, band])
    inputs[1] = row[SHARE, band]
    inputs[2] = compress(row[MEMBERSHIP, band])
    inputs[3] = compress(row[DISTANCE, band])
    inputs[4] = compress(row[GUESS, band])
    inputs[5] = compress(row[VARIANCE, band])
    inputs[6] = compress(around(row[POWER], band, 1) * scale)
    inputs[7] = compress(around(row[POWER], band, 3) * scale)
    inputs[8] = around(row[MEMBERSHIP], band, 2)
    inputs[9] = around(row[SHARE], band, 5)
    inputs[10] = full(total(row[MEMBERSHIP, band] * salience) / total(salience))
    inputs[11] = row[COMB, band]
    inputs[12] = compress(row[LAST_POWER, band] * scale)
    inputs[13] = compress(around(row[LAST_POWER], band, 2) * scale)
    inputs[14] = around(row[LAST_SHARE], band, 1)
    inputs[15] = compress(row[TAIL, band] * scale)
    inputs[16] = compress(row[USUAL, band] * scale)
    inputs[17] = rough_log2(row[MASS, band] + 0.2)
    inputs[18] = compress(row[PRIOR_MEMBERSHIP, band])
    inputs[19] = compress(row[PRIOR_DISTANCE, band])
    inputs[20] = around(row[PRIOR_MEMBERSHIP], band, 2)
    inputs[21], inputs[22] = row[BREADTH, band], row[PRIOR_BREADTH, band]


@routine
def summarise(
    level: Floats, clusters: Clusters, which: Indices, rows: Floats, summaries: Floats
) -> None:
    """The inputs that hold for a cluster's whole frame."""
    row, mix = lanes(rows), lanes(level)
    for k in which:
        now, last, everyone = full(0.0), full(0.0), full(TINY)
        for band in range(1, mix.shape[1] - 1):
            weight = sqrt(mix[levels.POWER, band]) * min(mix[levels.HERTZ, band], CLEAR)
            now += weight * row[k, SHARE, band]
            last += weight * row[k, LAST_SHARE, band]
            everyone += weight
        cluster, summary = clusters[k], summaries[k]
        summary[0] = total(now) / total(everyone) + 0.002
        summary[1] = total(last) / total(everyone) + 0.002
        summary[2], summary[3] = cluster.presence + 0.002, cluster.activity + 0.002
        summary[4] = cluster.votes + 0.02
        summary[5] = cluster.level / (clusters[BACKGROUND].loudness + TINY) + 0.001
        summary[6] = cluster.mass + 1
        summary[7] = 2 if k == BACKGROUND else 1
        for place in range(SUMMARY):
            summary[place] = math.log2(summary[place])


@inline
def _sum_summaries(first: Floats, which: Indices, summaries: Floats) -> None:
    for k in which:
        for unit in range(len(first)):
            bias = np.float32(0)
            for place in range(SUMMARY):
                bias += first[unit, SHARED + OWN + place] * summaries[k, place]
            summaries[k, SUMMARY + unit] = bias


@routine
def weigh(context: Context, level: Floats, which: Indices, rows: Floats) -> None:
    """Multiply each variance by its context, and set what else the networks say.

    What holds for a whole frame or a whole bin goes through the first layer only once.
    """
    row, mix, room, summaries = lanes(rows), lanes(level), context.room, context.summaries
    inputs, sums, shared = lanes(room)[0], lanes(room)[1], lanes(room)[3]
    own = inputs[SHARED : SHARED + OWN]
    for band in range(1, mix.shape[1] - 1):
        net = context.networks[context.regions[band]]
        first = net[0]
        if band == 1 or context.regions[band] != context.regions[band - 1]:
            _sum_summaries(first, which, summaries)
        describe_bin(row, mix, band, which, context.traits, inputs)
        network.layer(first, inputs[:SHARED], LINEAR, shared)
        for k in which:
            describe_cluster(row[k], mix, band, own)
            for kind in range(row.shape[1]):  # they arrive while the network runs
                prefetch(row[k, kind], band + 1)
            biases = summaries[k, SUMMARY:]
            for unit in range(0, len(first), 2):
                one, other = shared[unit] + biases[unit], shared[unit + 1] + biases[unit + 1]
                one, other = network.two_units(first, unit, SHARED, own, one, other)
                sums[unit], sums[unit + 1] = max(one, RECTIFIED), max(other, RECTIFIED)
            outputs = network.finish(net, room)
            factor = exp2(min(max(outputs[0], -12.0), 12.0))
            row[k, GUESS, band] = row[k, VARIANCE, band] * factor
            row[k, LESSON, band] = GREATEST_LESSON * row[k, SHARE, band] * chance(outputs[1])
            row[k, MASKING, band], row[k, KEPT, band] = chance(outputs[2]), chance(outputs[3])
        noise = min(LEAST_NOISE * mix[levels.FLOOR, band] / mix[levels.POWER, band], 3.0)
        row[BACKGROUND, GUESS, band] = max(row[BACKGROUND, GUESS, band], noise)
