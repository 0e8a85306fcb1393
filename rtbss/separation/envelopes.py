"""Each source's spectral envelope: its part of the sound in each of 32 bands, on the mel scale.

A bin says little of whose it is, and speech has a shape over frequency and time. So one network
sums up each band, a recurrent one follows all bands together, and a third gives each band's part.
"""

from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from rtbss.kernels import network
from rtbss.kernels.jit import inline, routine
from rtbss.kernels.network import Network, chance, compress
from rtbss.kernels.simd import (
    TINY,
    WIDTH,
    Lanes,
    exp2,
    full,
    lanes,
    rough_log2,
    store,
    total,
    zeros,
)
from rtbss.location.clusters import BACKGROUND, Clusters
from rtbss.location.directions import Traits, apart
from rtbss.location.votes import BEARING, WEIGHT
from rtbss.results import Floats, Indices
from rtbss.separation import bins
from rtbss.separation.context import SUMMARY, OfFrame
from rtbss.signal import levels, mel

LOWEST, HIGHEST = 60.0, 7990.0  # Hz
REACH = 12.0  # degrees; the standard deviation of the votes that count as a source's
LEVEL_TIME = 0.8  # s of sound over which the room's level is taken
MOST = 2.0  # of a band's power; sounds that cancel each other can each be louder than their sum


class OfBand(NamedTuple):
    """Powers are over the band's. Those of a source are the bins', weighted by what is named."""

    level: Lanes  # the band's power, over the room's level
    rise: Lanes
    floor: Lanes
    foretold: Lanes
    all_votes: Lanes
    background: Lanes
    share: Lanes
    log_share: Lanes
    membership: Lanes
    prior_membership: Lanes
    nearness: Lanes
    prior_nearness: Lanes
    comb: Lanes
    votes: Lanes
    mass: Lanes
    rival: Lanes  # the greatest share of another source


INPUTS, SIZE = OfBand._fields, len(OfBand._fields)
DIGEST, HINTS = 6, 2  # numbers for each band that go into the recurrent network, and come out
FACTS = (*OfFrame._fields, *Traits._fields, "keep_reverb")
# The inputs and the outputs of each network. The last gives log2 of the odds of an amplitude.
NETWORKS = {
    "band-digest": (INPUTS, tuple(f"digest {n}" for n in range(DIGEST))),
    "spectrum": (
        (*(f"digest {n} of {band}" for n in range(DIGEST) for band in range(WIDTH)), *FACTS),
        tuple(f"hint {n} for {band}" for n in range(HINTS) for band in range(WIDTH)),
    ),
    "band-part": ((*INPUTS, *(f"hint {n}" for n in range(HINTS))), ("part",)),
}
POWER, BEFORE, FLOOR, FORETOLD, VOTES, NOISE = range(6)  # the rows of the room's bands
WEIGHED = 8  # rows that are summed into a source's bands


class Envelopes(NamedTuple):
    networks: tuple[Network, ...]
    edges: Indices
    widths: Floats  # of the bands, in bins
    room: Floats  # (6, WIDTH)
    level: Floats  # (2,): a sum of the room's power, and its weight
    inputs: Floats  # (clusters, INPUTS, WIDTH)
    facts: Floats  # (clusters, FACTS)
    parts: Floats  # (clusters, WIDTH)
    states: Floats  # (clusters, the recurrent network's memory)
    sums: Floats  # (clusters, WEIGHED, WIDTH)
    weighed: Floats  # (WEIGHED, row): scratch
    units: Floats  # scratch, for the bands
    spectrum_units: Floats
    step: float

    @classmethod
    def create(
        cls,
        clusters: int,
        hertz: Floats,
        traits: Traits,
        hop_time: float,
        weights: Path,
        keep_reverb: bool,
    ) -> Self:
        nets = tuple(network.load(weights / f"{name}.npz", *io) for name, io in NETWORKS.items())
        edges, facts = mel.edges(hertz, LOWEST, HIGHEST, WIDTH), zeros(clusters, len(FACTS))
        edges[:-1] = np.minimum(edges[:-1], len(hertz) - WIDTH - 1)
        facts[:, SUMMARY:] = *traits, keep_reverb
        widths = zeros(WIDTH)
        widths[:] = np.maximum(np.diff(edges), 1)
        return cls(
            nets,
            edges,
            widths,
            zeros(NOISE + 1, WIDTH),
            zeros(2),
            zeros(clusters, SIZE * WIDTH),
            facts,
            zeros(clusters, WIDTH),
            zeros(clusters, nets[1].memory),
            zeros(clusters, WEIGHED, WIDTH),
            zeros(WEIGHED, len(hertz)),
            network.scratch(nets[0], nets[2]),
            zeros(3, nets[1].width),
            hop_time / LEVEL_TIME,
        )


@routine
def estimate(
    envelopes: Envelopes,
    level: Floats,
    votes: Floats,
    clusters: Clusters,
    which: Indices,
    rows: Floats,
    summaries: Floats,
) -> None:
    """Set `envelope` and `correction` in the bins of each source among `which`."""
    _measure_room(envelopes, level, votes, rows)
    for k in which[1:]:
        _weigh_bins(lanes(envelopes.weighed), lanes(level), lanes(votes), rows, clusters, k)
        for row in range(WEIGHED):
            mel.pool(envelopes.weighed[row], envelopes.edges, envelopes.sums[k, row])
    for k in which[1:]:
        store(lanes(envelopes.inputs)[k], _describe(envelopes, which, k))
        for n in range(SUMMARY):
            envelopes.facts[k, n] = summaries[k, n]
        _run(envelopes, k)
        parts, own, power = envelopes.parts[k], envelopes.sums[k, 0], envelopes.room[POWER]
        envelope, correction = rows[k, bins.ENVELOPE], rows[k, bins.CORRECTION]
        for band in range(WIDTH):
            ratio = parts[band] / (own[band] / power[band] + np.float32(1e-4))
            for f in range(envelopes.edges[band] * (band > 0), envelopes.edges[band + 1]):
                envelope[f], correction[f] = parts[band], ratio


@inline
def _measure_room(envelopes: Envelopes, level: Floats, votes: Floats, rows: Floats) -> None:
    room, edges = envelopes.room, envelopes.edges
    lanes(room)[BEFORE, 0] = lanes(room)[POWER, 0]
    mel.pool(level[levels.POWER], edges, room[POWER])
    mel.pool(level[levels.FLOOR], edges, room[FLOOR])
    mel.pool(level[levels.FORETOLD], edges, room[FORETOLD])
    mel.pool(votes[WEIGHT], edges, room[VOTES])
    mel.pool(rows[BACKGROUND, bins.POWER], edges, room[NOISE])
    for n, new in enumerate((total(lanes(room)[POWER, 0]) / WIDTH, 1.0)):
        envelopes.level[n] += envelopes.step * (new - envelopes.level[n])


@inline
def _weigh_bins(
    out: Lanes, mix: Lanes, vote: Lanes, rows: Floats, clusters: Clusters, k: int
) -> None:
    own = bins.of(rows, k)
    for band in range(1, mix.shape[1] - 1):
        power = mix[levels.POWER, band]
        gap = apart(vote[BEARING, band], clusters[k].bearing) * (1 / REACH)
        out[0, band] = power * own.share[band]
        out[1, band] = power * own.membership[band]
        out[2, band] = power * own.prior_membership[band]
        out[3, band] = power / own.distance[band]
        out[4, band] = power / max(own.prior_distance[band], 0.01)
        out[5, band] = power * own.comb[band]
        out[6, band] = vote[WEIGHT, band] * exp2(-0.72 * gap * gap)
        out[7, band] = own.mass[band]


@inline
def _describe(envelopes: Envelopes, which: Indices, k: int) -> OfBand:
    room, own, rival = lanes(envelopes.room)[:, 0], lanes(envelopes.sums)[k, :, 0], full(0.0)
    scale = 1 / room[POWER]
    for other in which[1:]:
        if other != k:
            rival = max(rival, lanes(envelopes.sums)[other, 0, 0])
    return OfBand(
        level=compress(30 * room[POWER] * (envelopes.level[1] / (envelopes.level[0] + TINY))),
        rise=compress(room[BEFORE] * scale),
        floor=compress(room[FLOOR] * scale),
        foretold=compress(room[FORETOLD] * scale),
        all_votes=rough_log2(room[VOTES] + 0.05),
        background=compress(room[NOISE] * scale),
        share=own[0] * scale,
        log_share=compress(own[0] * scale),
        membership=compress(own[1] * scale),
        prior_membership=compress(own[2] * scale),
        nearness=compress(own[3] * scale),
        prior_nearness=compress(own[4] * scale),
        comb=own[5] * scale,
        votes=rough_log2(own[6] + 0.05),
        mass=rough_log2(own[7] / lanes(envelopes.widths)[0] + 0.2),
        rival=compress(rival * scale),
    )


@routine
def _run(envelopes: Envelopes, k: int) -> None:
    digester, follower, parter = envelopes.networks
    flat, units, whole = envelopes.units, lanes(envelopes.units), envelopes.spectrum_units
    for n in range(SIZE):
        units[0, n] = lanes(envelopes.inputs)[k, n]
    digest = flat[network.run(digester, units, units[3, :0])]
    for n in range(DIGEST * WIDTH):
        whole[0, n] = digest[n]
    for n in range(len(FACTS)):
        whole[0, DIGEST * WIDTH + n] = envelopes.facts[k, n]
    hints = whole[network.run(follower, whole, envelopes.states[k])]
    for n in range(HINTS * WIDTH):
        flat[0, SIZE * WIDTH + n] = hints[n]
    amplitude = chance(units[network.run(parter, units, units[3, :0]), 0])
    lanes(envelopes.parts)[k, 0] = MOST * amplitude * amplitude
