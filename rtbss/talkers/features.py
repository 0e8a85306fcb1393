"""What the speech and voice networks are told of a source. None of it depends on the level."""

import math
from typing import NamedTuple, Self

import numpy as np

from rtbss.kernels.jit import inline, routine
from rtbss.kernels.simd import TINY, WIDTH, lanes, log2, sqrt, store, total, zeros
from rtbss.location.clusters import BACKGROUND, Clusters
from rtbss.location.directions import Traits, turn
from rtbss.results import Floats, Indices
from rtbss.separation import harmonics
from rtbss.separation.harmonics import Combs
from rtbss.signal import levels, mel
from rtbss.talkers import neighbours
from rtbss.talkers.neighbours import Neighbour

STEP = 0.032  # s from one look at the sources to the next
BANDS, LOWEST, HIGHEST = 96, 60.0, 7600.0  # on the mel scale, and their ends in Hz
PITCHES = 32  # evenly spaced in octaves
GROUPS = 8  # of bands
FAINTEST = 1e-5  # of a frame's mean band, under which all bands are alike


class Moment(NamedTuple):
    """Inputs of which the networks get log2. The rival is the loudest other source."""

    loudness: float  # its power, over what it is when the source speaks up
    level: float  # its smoothed power, over the room's
    rise: float  # its power, over that at the last look
    presence: float
    activity: float
    fresh_votes: float
    votes: float
    vote_mass: float
    sounding: float  # 2 or 1
    sounded: float  # s
    length: float  # of its direction
    drift: float
    sources: float
    is_line: float
    mics: float
    reach: float
    rival_gap: float  # degrees
    rival_power: float  # over its own
    rival_rise: float
    rival_votes: float
    rival_vote_mass: float
    rival_voicing: float
    same_pitch: float
    same_shape: float


INPUTS = (
    *(f"band {n}" for n in range(BANDS)),
    *(f"pitch {n}" for n in range(PITCHES)),
    *(f"{kind} {n}" for kind in ("share", "clearness") for n in range(GROUPS)),
    *Moment._fields,
    *Neighbour._fields,
)
SIZE = len(INPUTS)
SHARES, CLEARNESS, MOMENT = (BANDS + PITCHES + n * GROUPS for n in range(3))
NEIGHBOUR = MOMENT + len(Moment._fields)


class Features(NamedTuple):
    rows: Floats  # (clusters, INPUTS and then padding)
    powers: Floats  # (clusters, 2): at this look, and at the last
    neighbours: Indices  # of each cluster
    edges: Indices  # of the bands, as places in a row
    lags: Indices  # the edges of the pitches in an autocorrelation
    room: Floats  # (2, BANDS): the mix's power, and its floor
    scratch: Floats  # (row,)
    traits: Traits

    @classmethod
    def create(cls, clusters: int, hertz: Floats, combs: Combs, traits: Traits) -> Self:
        width = float(hertz[-1] - hertz[-2])
        periods = 1 / np.geomspace(*harmonics.PITCHES[::-1], PITCHES + 1)
        lags = np.round(periods * len(combs.periods) * width).astype(np.intp)
        return cls(
            zeros(clusters, -(-SIZE // WIDTH) * WIDTH),
            zeros(clusters, 2),
            np.zeros(clusters, np.intp),
            mel.edges(hertz, LOWEST, HIGHEST, BANDS),
            np.minimum(lags, len(combs.periods) // 2),
            zeros(2, BANDS),
            zeros(len(hertz)),
            traits,
        )


@routine
def describe(
    features: Features,
    voices: Floats,
    level: Floats,
    combs: Combs,
    windows: Floats,
    clusters: Clusters,
    which: Indices,
) -> None:
    """Fill the row of each of `which`, the clusters whose `combs` were found in this frame."""
    mel.pool(level[levels.POWER], features.edges, features.room[0])
    mel.pool(level[levels.FLOOR], features.edges, features.room[1])
    for place, k in enumerate(which):
        _spectrum(features, voices[k], k)
        _pitch(combs.transform.signals[place], features.lags, features.rows[k, BANDS:])
    for k in which:
        row, features.neighbours[k] = features.rows[k], neighbours.nearest(clusters, k)
        store(row[MOMENT:], _moment(features, clusters, which, k))
        store(row[NEIGHBOUR:], neighbours.describe(clusters, windows, k, features.neighbours[k]))
        for place in range(MOMENT, SIZE):
            row[place] = math.log2(row[place])


@inline
def _spectrum(features: Features, voice: Floats, k: int) -> None:
    row, room, x, whole = features.rows[k], features.room, lanes(voice), 0.0
    for band in range(x.shape[1]):
        lanes(features.scratch)[band] = x[0, band] * x[0, band] + x[1, band] * x[1, band]
    mel.pool(features.scratch, features.edges, row)
    for group in range(GROUPS):
        own = mix = floor = 0.0
        for band in range(group * BANDS // GROUPS, (group + 1) * BANDS // GROUPS):
            own, mix, floor = own + row[band], mix + room[0, band], floor + room[1, band]
        row[SHARES + group] = math.log2(min(own / mix, 1.0) + 1e-3)
        row[CLEARNESS + group] = math.log2(min(own / floor, 1e3) + 1e-2)
        whole += own
    features.powers[k, 1], features.powers[k, 0] = features.powers[k, 0], whole
    for band in range(BANDS // WIDTH):
        lanes(row)[band] = log2(lanes(row)[band] * (BANDS / whole) + FAINTEST)


@inline
def _pitch(peaks: Floats, lags: Indices, out: Floats) -> None:
    for pitch in range(PITCHES):
        out[pitch] = peaks[lags[pitch]]
        for lag in range(lags[pitch], lags[pitch + 1]):
            out[pitch] = max(out[pitch], peaks[lag])
    lanes(out)[0] = sqrt(max(lanes(out)[0], 0.0))


@inline
def _ratio(first: float, second: float) -> float:
    return min(first / (second + TINY), 1e3) + 1e-3


@inline
def _moment(features: Features, clusters: Clusters, which: Indices, k: int) -> Moment:
    rival, powers = BACKGROUND, features.powers  # the background's row and powers are zeros
    for other in which:
        if other != k and (rival == BACKGROUND or clusters[other].level > clusters[rival].level):
            rival = other
    cluster = clusters[k]
    gap = 180.0 if rival == BACKGROUND else abs(turn(cluster.bearing, clusters[rival].bearing))
    own, others, unlike = lanes(features.rows)[k], lanes(features.rows)[rival], 1.0
    for band in range(BANDS // WIDTH):
        unlike += total((own[band] - others[band]) * (own[band] - others[band]))
    pitch, other_pitch = own[BANDS // WIDTH], others[BANDS // WIDTH]
    voicing, other_voicing = total(pitch * pitch) + 1e-3, total(other_pitch * other_pitch) + 1e-3
    return Moment(
        loudness=_ratio(cluster.level, cluster.loudness),
        level=_ratio(cluster.level, clusters[BACKGROUND].loudness),
        rise=_ratio(powers[k, 0], powers[k, 1]),
        presence=cluster.presence + 0.002,
        activity=cluster.activity + 0.002,
        fresh_votes=cluster.fresh + 0.02,
        votes=cluster.votes + 0.02,
        vote_mass=cluster.mass + 1,
        sounding=1 + (cluster.sounding > 0),
        sounded=min(cluster.sounded, 4.0) + 0.05,
        length=math.hypot(cluster.direction[0], cluster.direction[1]) + 0.2,
        drift=abs(cluster.drift) + 0.5,
        sources=len(which),
        is_line=1 + features.traits.is_line,
        mics=features.traits.mics + 1,
        reach=features.traits.reach,
        rival_gap=gap + 2,
        rival_power=_ratio(powers[rival, 0], powers[k, 0]),
        rival_rise=_ratio(powers[rival, 0], powers[rival, 1]),
        rival_votes=clusters[rival].votes * (rival != BACKGROUND) + 0.02,
        rival_vote_mass=clusters[rival].mass + 1,
        rival_voicing=other_voicing,
        same_pitch=2 ** (total(pitch * other_pitch) / math.sqrt(voicing * other_voicing)),
        same_shape=1 / unlike,
    )
