"""sFCM's contextual term: what a bin's neighbours say of who it belongs to.

The paper sums the memberships in a box round the bin. Here a small network, the same for every
cluster and bin, weighs several neighbourhoods: the next bins, the band, the whole frame, the other
harmonics of the same pitch, and the frames before. It also says how much to learn from the bin.
"""

import math
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from rtbss.kernels import network
from rtbss.kernels.jit import inline, routine
from rtbss.kernels.network import (
    LINEAR,
    LOWEST,
    Layer,
    Network,
    chance,
    compress,
    two_units,
)
from rtbss.kernels.simd import (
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
    store,
    total,
    zeros,
)
from rtbss.location.clusters import BACKGROUND, Clusters
from rtbss.location.directions import Traits
from rtbss.results import Floats, Indices
from rtbss.separation import bins
from rtbss.signal import levels

WIDEST_FACTOR = 12.0  # log2 of the most by which the context raises or lowers a variance
LEAST_NOISE = 0.15  # of the floor; a fan does not stop while someone talks over it
MOST_NOISE = 3.0  # times the bin's power, that this can ask for
CLEAR = 800.0  # Hz; below it a small array tells talkers apart ever less well

# Up to each frequency, a network of its own. The low one is the largest: most of the power of
# speech is there, and direction says least.
REGIONS = {"low": 1000.0, "middle": 3000.0, "high": math.inf}


def names(keep_reverb: bool) -> list[str]:
    """Of the regions' networks. One set gives the early sound, and one the reverberation too."""
    return [region + "-reverb" * keep_reverb for region in REGIONS]


class OfBin(NamedTuple):
    """The inputs that all clusters share. Powers are over the bin's, and ratios are compressed."""

    floor: Lanes
    smooth: Lanes
    peak: Lanes
    all_tails: Lanes
    all_usual: Lanes
    all_combs: Lanes  # each by its cluster's share
    purity: Lanes  # the sum of the squared shares
    octave: Lanes
    clusters: Lanes  # that sound
    is_line: Lanes
    mics: Lanes
    reach: Lanes
    foretold: Lanes
    all_envelopes: Lanes


class OfCluster(NamedTuple):
    """The inputs of a cluster in a bin: its `Bins`. `near` and `wide` are means over neighbours."""

    log_share: Lanes
    share: Lanes
    membership: Lanes
    distance: Lanes
    guess: Lanes
    variance: Lanes
    near_power: Lanes
    wide_power: Lanes
    near_membership: Lanes
    wide_share: Lanes
    band_membership: Lanes  # of the band's salient bins
    comb: Lanes
    last_power: Lanes
    near_last_power: Lanes
    near_last_share: Lanes
    tail: Lanes
    usual: Lanes
    mass: Lanes
    prior_membership: Lanes
    prior_distance: Lanes
    near_prior_membership: Lanes
    log_determinant: Lanes
    prior_log_determinant: Lanes
    envelope: Lanes
    log_envelope: Lanes
    correction: Lanes


class OfFrame(NamedTuple):
    """The inputs that hold for a cluster's whole frame. The network gets log2 of each."""

    frame_share: float
    last_frame_share: float
    presence: float
    activity: float
    votes: float
    level: float  # over the room's
    vote_mass: float
    is_background: float  # 2 or 1


SHARED, OWN, SUMMARY = (len(part._fields) for part in (OfBin, OfCluster, OfFrame))
INPUTS = OfBin._fields + OfCluster._fields + OfFrame._fields
OUTPUTS = ("factor", "update", "masking", "kept")  # log2 of a factor, and of three odds


class Context(NamedTuple):
    networks: tuple[Network, ...]  # of the regions
    regions: Indices  # of each band
    states: Floats  # (clusters, bands, a network's memory)
    summaries: Floats  # (clusters, SUMMARY and then the first layer's sums over it)
    traits: Traits
    scratch: Floats

    @classmethod
    def create(
        cls, clusters: int, hertz: Floats, traits: Traits, weights: Path, keep_reverb: bool
    ) -> Self:
        files = (weights / f"{name}.npz" for name in names(keep_reverb))
        nets = tuple(network.load(file, INPUTS, OUTPUTS) for file in files)
        return cls(
            nets,
            np.searchsorted(list(REGIONS.values()), hertz[WIDTH // 2 :: WIDTH]),
            zeros(clusters, len(hertz) // WIDTH, max(net.memory for net in nets) * WIDTH),
            zeros(clusters, SUMMARY + max(net.width for net in nets)),
            traits,
            network.scratch(*nets),
        )


@inline
def describe_bin(rows: Floats, mix: Lanes, band: int, which: Indices, traits: Traits) -> OfBin:
    """No input depends on the level of the sound."""
    scale, comb, envelopes = 1 / mix[levels.POWER, band], full(0.0), full(0.0)
    tail, usual, purity = full(TINY), full(TINY), full(0.0)
    for k in which:
        own = bins.of(rows, k)
        comb += own.share[band] * own.comb[band]
        envelopes += own.envelope[band]
        tail += own.tail[band]
        usual += own.usual[band]
        purity += own.share[band] * own.share[band]
    return OfBin(
        floor=compress(mix[levels.FLOOR, band] * scale),
        smooth=compress(mix[levels.SMOOTH, band] * scale),
        peak=compress(mix[levels.PEAK, band] * scale),
        all_tails=compress(tail * scale),
        all_usual=compress(usual * scale),
        all_combs=comb,
        purity=purity,
        octave=mix[levels.OCTAVE, band],
        clusters=len(which),
        is_line=traits.is_line,
        mics=traits.mics,
        reach=traits.reach,
        foretold=compress(mix[levels.FORETOLD, band] * scale),
        all_envelopes=compress(envelopes),
    )


@inline
def describe_cluster(rows: Floats, k: int, mix: Lanes, band: int) -> OfCluster:
    own = bins.of(rows, k)
    scale, salience = 1 / mix[levels.POWER, band], mix[levels.SALIENCE, band] + 0.1
    envelope = around(own.envelope, band, 1)
    return OfCluster(
        log_share=compress(own.share[band]),
        share=own.share[band],
        membership=compress(own.membership[band]),
        distance=compress(own.distance[band]),
        guess=compress(own.guess[band]),
        variance=compress(own.variance[band]),
        near_power=compress(around(own.power, band, 1) * scale),
        wide_power=compress(around(own.power, band, 3) * scale),
        near_membership=around(own.membership, band, 2),
        wide_share=around(own.share, band, 5),
        band_membership=total(own.membership[band] * salience) / total(salience),
        comb=own.comb[band],
        last_power=compress(own.last_power[band] * scale),
        near_last_power=compress(around(own.last_power, band, 2) * scale),
        near_last_share=around(own.last_share, band, 1),
        tail=compress(own.tail[band] * scale),
        usual=compress(own.usual[band] * scale),
        mass=rough_log2(own.mass[band] + 0.2),
        prior_membership=compress(own.prior_membership[band]),
        prior_distance=compress(own.prior_distance[band]),
        near_prior_membership=around(own.prior_membership, band, 2),
        log_determinant=own.log_determinant[band],
        prior_log_determinant=own.prior_log_determinant[band],
        envelope=envelope,
        log_envelope=compress(envelope),
        correction=compress(own.correction[band]),
    )


@routine
def summarise(
    level: Floats, clusters: Clusters, which: Indices, rows: Floats, summaries: Floats
) -> None:
    """Each cluster's `OfFrame`. What is added to each keeps its logarithm finite."""
    mix = lanes(level)
    for k in which:
        own, now, last, everyone = bins.of(rows, k), full(0.0), full(0.0), full(TINY)
        for band in range(1, mix.shape[1] - 1):
            weight = sqrt(mix[levels.POWER, band]) * min(mix[levels.HERTZ, band], CLEAR)
            now += weight * own.share[band]
            last += weight * own.last_share[band]
            everyone += weight
        cluster, summary = clusters[k], summaries[k]
        inputs = OfFrame(
            frame_share=total(now) / total(everyone) + 0.002,
            last_frame_share=total(last) / total(everyone) + 0.002,
            presence=cluster.presence + 0.002,
            activity=cluster.activity + 0.002,
            votes=cluster.votes + 0.02,
            level=cluster.level / (clusters[BACKGROUND].loudness + TINY) + 0.001,
            vote_mass=cluster.mass + 1,
            is_background=2.0 if k == BACKGROUND else 1.0,
        )
        store(summary, inputs)
        for place in range(SUMMARY):
            summary[place] = math.log2(summary[place])


@inline
def _sum_summaries(first: Layer, which: Indices, summaries: Floats) -> None:
    for k in which:
        summary, sums, zero = summaries[k, :SUMMARY], summaries[k, SUMMARY:], np.float32(0)
        for unit in range(0, first.units, 2):
            sums[unit], sums[unit + 1] = two_units(first, unit, SHARED + OWN, summary, zero, zero)


@inline
def least_noise(floor: Lanes, power: Lanes) -> Lanes:
    """The least variance of the background."""
    return min(LEAST_NOISE * floor / power, MOST_NOISE)


@routine
def weigh(context: Context, level: Floats, which: Indices, rows: Floats) -> None:
    """Multiply each variance by its context, and set what else the networks say.

    What holds for a whole frame or a whole bin goes through the first layer only once.
    """
    mix, units, summaries = lanes(level), lanes(context.scratch), context.summaries
    of_bin, of_cluster = units[0, :SHARED], units[0, SHARED : SHARED + OWN]
    sums, shared = units[1], units[3]
    for band in range(1, mix.shape[1] - 1):
        net = context.networks[context.regions[band]]
        first = network.layer(net, 0)
        lowest = LOWEST[first.kind]
        if band == 1 or context.regions[band] != context.regions[band - 1]:
            _sum_summaries(first, which, summaries)
        store(of_bin, describe_bin(rows, mix, band, which, context.traits))
        network.affine(first, of_bin, LOWEST[LINEAR], shared)
        for k in which:
            store(of_cluster, describe_cluster(rows, k, mix, band))
            for kind in range(rows.shape[1]):  # they arrive while the network runs
                prefetch(lanes(rows)[k, kind], band + 1)
            biases = summaries[k, SUMMARY:]
            for unit in range(0, first.units, 2):
                one, other = shared[unit] + biases[unit], shared[unit + 1] + biases[unit + 1]
                one, other = two_units(first, unit, SHARED, of_cluster, one, other)
                sums[unit], sums[unit + 1] = max(one, lowest), max(other, lowest)
            outputs = units[network.finish(net, units, lanes(context.states)[k, band])]
            factor, update, masking, kept = outputs[0], outputs[1], outputs[2], outputs[3]
            own = bins.of(rows, k)
            own.guess[band] = own.variance[band] * exp2(
                min(max(factor, -WIDEST_FACTOR), WIDEST_FACTOR)
            )
            own.update_weight[band] = own.share[band] * chance(update)
            own.masking[band], own.kept[band] = chance(masking), chance(kept)
        guess = bins.of(rows, BACKGROUND).guess
        guess[band] = max(
            guess[band], least_noise(mix[levels.FLOOR, band], mix[levels.POWER, band])
        )
