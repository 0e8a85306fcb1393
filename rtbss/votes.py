"""Each bin votes for a direction, with a weight that says how likely it is to be a talker's.

These are waFCM's features and weights. The feature is the plane wave that fits the phases between
close mics, over the bins nearby whose sound is new: at an onset the direct sound leads its echoes.
The weight comes from a network, which sees how new, coherent and steady those bins are.
"""

import math
from typing import NamedTuple

from rtbss import network
from rtbss.array import SOUND_SPEED
from rtbss.framing import Indices
from rtbss.jit import glue, inline, routine
from rtbss.lanes import TINY, WIDTH, Lanes, angle, around, full, lanes, log2, sqrt, total, zeros
from rtbss.levels import BEFORE, ECHO, FLOOR, HERTZ, OCTAVE, PEAK, POWER, SALIENCE, SMOOTH
from rtbss.network import Network, chance, compress
from rtbss.results import Floats
from rtbss.ring import Ring, bearing_of

LOWEST = 120.0  # Hz; below it there is no speech, and no phase to speak of
BY_CHANCE = 0.2  # a bin that is no likelier than this to point at a talker has no vote
PATCH = 5  # bins
NARROW, WIDE = 1, 3  # patches on either side over which a direction is fitted
INPUTS = 20

X, Y, Z, BEARING, WEIGHT = range(5)  # the rows of votes
# The rows of sums: a bin's say, then that times what is to be averaged, then four for each pair.
SAY, SQUARED, PITCH, NEWNESS, RISE, CLEARNESS, FOREIGN, PAIRS = range(8)


class Pairs(NamedTuple):
    mics: Indices  # (pairs, 2)
    baselines: Floats  # (pairs, 3), metres
    solver: Floats  # (3, pairs): from path differences to a direction
    paths: Floats  # (pairs * WIDTH,), scratch
    is_line: bool
    highest: float  # Hz


class Votes(NamedTuple):
    rows: Floats
    inputs: Floats  # (bands, INPUTS): the network's
    pairs: Pairs
    bins: Floats  # the rows of sums
    patches: Floats  # the same, over patches
    network: Network
    room: Floats

    @classmethod
    def create(cls, ring: Ring, hertz: Floats) -> "Votes":
        count, bands = len(ring.pairs), int((hertz[:-WIDTH] < ring.highest).sum() - 1) // WIDTH + 1
        geometry = ring.pairs, ring.baselines, ring.solver
        return cls(
            zeros(WEIGHT + 1, len(hertz)),
            zeros(bands, INPUTS * WIDTH),
            Pairs(*geometry, zeros(count * WIDTH), ring.is_line, float(ring.highest)),
            zeros(PAIRS + 4 * count, (bands + 1) * WIDTH),
            zeros(PAIRS + 4 * count, (bands + 1) * WIDTH),
            network.load("votes"),
            network.scratch(),
        )


@glue
def cast(votes: Votes, spectrum: Floats, levels: Floats) -> None:
    pairs, patches = votes.pairs, votes.patches
    _gather(spectrum, levels, pairs.mics, pairs.highest, votes.bins, patches)
    _describe(levels, patches, pairs, votes.rows, votes.inputs)
    _weigh(votes.inputs, levels, patches, votes.network, votes.room, pairs.highest, votes.rows)


@routine
def _gather(
    spectrum: Floats, levels: Floats, mics: Indices, highest: float, bins: Floats, patches: Floats
) -> None:
    """Average each patch's cross-spectra. New bins have most say, and loud ones a little more."""
    x, level, sums = lanes(spectrum), lanes(levels), lanes(bins)
    for band in range(1, sums.shape[1] - 1):
        power, hertz, floor = level[POWER, band], level[HERTZ, band], level[FLOOR, band]
        new = power / (power + level[PEAK, band] + floor)
        say = (
            new * new * new * sqrt(sqrt(power)) * (hertz > LOWEST) * (full(highest) > hertz) + 1e-17
        )
        sums[SAY, band], sums[SQUARED, band], sums[PITCH, band] = say, say * say, say * hertz
        sums[NEWNESS, band] = say * compress(power / level[PEAK, band])
        sums[RISE, band] = say * compress(level[SMOOTH, band] / (level[BEFORE, band] + TINY))
        sums[CLEARNESS, band] = say * compress(power / floor)
        sums[FOREIGN, band] = say * min(level[ECHO, band] / level[SMOOTH, band], 1.0)
        say /= power
        for p in range(len(mics)):
            a, b, row = x[mics[p, 0]], x[mics[p, 1]], PAIRS + 4 * p
            sums[row, band] = say * (a[0, band] * b[0, band] + a[1, band] * b[1, band])
            sums[row + 1, band] = say * (a[1, band] * b[0, band] - a[0, band] * b[1, band])
            sums[row + 2, band] = say * (a[0, band] * a[0, band] + a[1, band] * a[1, band])
            sums[row + 3, band] = say * (b[0, band] * b[0, band] + b[1, band] * b[1, band])
    for row in range(len(sums)):
        for band in range(1, sums.shape[1] - 1):
            lanes(patches)[row, band] = around(sums[row], band, PATCH // 2)


@inline
def _plane_wave(
    patches: Lanes, pairs: Pairs, band: int, reach: int
) -> tuple[Lanes, Lanes, Lanes, Lanes, Lanes]:
    """The direction that fits best, the incoherence, and the squared phase error that is left."""
    hertz = around(patches[PITCH], band, reach, PATCH) / around(patches[SAY], band, reach, PATCH)
    wavenumber, paths = hertz * (2 * math.pi / SOUND_SPEED), lanes(pairs.paths)
    x, y, z, coherence, error = full(0.0), full(0.0), full(0.0), full(0.0), full(0.0)
    for p in range(len(paths)):
        row = PAIRS + 4 * p
        real = around(patches[row], band, reach, PATCH)
        imag = around(patches[row + 1], band, reach, PATCH)
        first = around(patches[row + 2], band, reach, PATCH)
        second = around(patches[row + 3], band, reach, PATCH)
        coherence += (real * real + imag * imag) / (first * second + 1e-36)
        paths[p] = angle(imag, real) / wavenumber
        x += paths[p] * pairs.solver[0, p]
        y += paths[p] * pairs.solver[1, p]
        z += paths[p] * pairs.solver[2, p]
    for p in range(len(paths)):
        baseline = pairs.baselines[p]
        miss = (paths[p] - x * baseline[0] - y * baseline[1] - z * baseline[2]) * wavenumber
        error += miss * miss
    return x, y, z, max(1 - coherence * (1 / len(paths)), 0.0), error * (1 / len(paths))


@routine
def _describe(levels: Floats, patches: Floats, pairs: Pairs, votes: Floats, out: Floats) -> None:
    """Fill in each bin's direction and bearing, and the network's inputs."""
    level, vote, sums, onset = lanes(levels), lanes(votes), lanes(patches), full(0.0)
    for band in range(1, len(out)):
        onset += compress(level[SMOOTH, band] / level[PEAK, band])
    for band in range(1, len(out)):
        x, y, z, incoherence, error = _plane_wave(sums, pairs, band, WIDE)
        u, v, _, own_incoherence, _ = _plane_wave(sums, pairs, band, NARROW)
        moved_x, moved_y = x - vote[X, band], y - vote[Y, band]
        vote[X, band], vote[Y, band], vote[Z, band] = x, y, z
        vote[BEARING, band] = bearing_of(x, y, pairs.is_line)
        inputs, scale = lanes(out)[band], 1 / around(sums[SAY], band, WIDE, PATCH)
        for i, row in enumerate((NEWNESS, RISE, CLEARNESS)):
            inputs[i] = around(sums[row], band, WIDE, PATCH) * scale
        inputs[3] = compress(around(sums[SQUARED], band, WIDE, PATCH) * scale * scale)
        inputs[4] = compress(around(sums[SAY], band, NARROW, PATCH) * scale)
        inputs[5] = compress(sqrt(sqrt(around(level[SMOOTH], band, WIDE, PATCH))) * scale)
        inputs[6] = full(total(onset) / (WIDTH * (len(out) - 1)))
        inputs[7] = around(level[SALIENCE], band, WIDE, PATCH)
        inputs[8], inputs[9] = compress(incoherence), compress(own_incoherence)
        inputs[10] = compress(error)
        inputs[11] = min(sqrt(x * x + y * y + z * z), 2.0)
        inputs[12] = min(sqrt(u * u + v * v), 2.0)
        inputs[13] = compress((x - u) * (x - u) + (y - v) * (y - v))
        inputs[14] = compress(moved_x * moved_x + moved_y * moved_y)
        inputs[15] = level[OCTAVE, band]
        inputs[16] = log2(level[HERTZ, band] / pairs.highest)
        inputs[17] = min(level[HERTZ, band] / pairs.highest, 1.0)
        inputs[18], inputs[19] = full(pairs.is_line), log2(full(len(pairs.mics)))


@routine
def _weigh(
    inputs: Floats,
    levels: Floats,
    patches: Floats,
    net: Network,
    room: Floats,
    highest: float,
    votes: Floats,
) -> None:
    hertz, sums = lanes(levels)[HERTZ], lanes(patches)
    for band in range(1, len(inputs)):
        for i in range(INPUTS):
            lanes(room)[0, i] = lanes(inputs)[band, i]
        likely = max(chance(network.run(net, room)[0]) - BY_CHANCE, 0.0) * (1 / (1 - BY_CHANCE))
        echo = around(sums[FOREIGN], band, WIDE, PATCH) / around(sums[SAY], band, WIDE, PATCH)
        in_band = (hertz[band] > LOWEST) * (full(highest) > hertz[band])
        lanes(votes)[WEIGHT, band] = likely * likely * in_band * max(1 - echo, 0.0)
