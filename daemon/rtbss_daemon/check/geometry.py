"""Whether what an array heard fits its file: the order of the channels, the shape and the size."""

from itertools import permutations
from typing import NamedTuple

import numpy as np

from rtbss import MicArray
from rtbss.array import SOUND_SPEED
from rtbss.geometry.acoustics import Acoustics, Doubles
from rtbss.results import Floats, Indices

MOST_SYLLABLES = 24
THIN = 0.05  # of the array's length; with less extent than this along an axis, it has none
# A misfit is the RMS error of the best plane wave, over the RMS lead of a level one.
CLOSE = 0.06  # what a right file gives for a talker near the array
MUCH_BETTER = 3.0
TELLING = 0.4  # of a level wave's lead; sound that meets all mics at once says nothing of order
ALIKE = 0.1  # of the array's width, within which a turn or a mirror image maps it onto itself
# A reach is the length of that wave's direction along the array: the cosine of its elevation.
SHORT_REACH = 0.55  # a talker nearly overhead, or a file that is too large
TOLERANCE = 30.0  # degrees; how well people know where they stand
COINCIDENT = 0.012  # m; the most by which one of two stacked mics leads the other
LOW, HIGH = (200.0, 500.0), (2500.0, 6000.0)  # Hz
UNLIKE = 0.9  # close mics that hear all round agree better than this on LOW reverberation
NARROW = 0.1  # m; wider pairs agree too little for this to tell


class Limits(NamedTuple):
    syllables: int  # the fewest to go by
    suspect: float  # a misfit that is a swap, if another order is much better
    wrong: float  # one that is too much in any case
    reach: float  # past 1 no sound can go, but for the way round a housing
    smaller: float  # scales from the reverberation that are believed: below this,
    smaller_line: float  # for a line below this,
    larger: float  # and above this
    swaps: bool = True  # whether to look for them


# `rtbss check` names what is probably wrong. The engine is stopped only by what ruins its work.
FINE = Limits(3, 0.12, 0.3, 1.15, 0.85, 0.55, 2.0)
GROSS = Limits(6, 0.2, 0.4, 1.6, 0.35, 0.35, np.inf)


class Fit(NamedTuple):
    """`order` lists, for each position, the mic whose sound fits it, if that differs from the file.

    `scale` is the real array's size over the file's, if they differ.
    """

    order: tuple[int, ...] | None = None
    wrong_shape: bool = False
    scale: float | None = None
    turned: bool = False  # the sound did not come from where the talker says they were
    ambiguous: bool = False  # from this direction, an order that is no mirror image fits as well
    coincident: bool = False  # a pair of mics that differ only in the way that they face
    misfit: float = 0.0

    @property
    def is_wrong(self) -> bool:
        return bool(self.order or self.wrong_shape or self.scale or self.coincident)


def judge(
    sound: Floats, rate: int, array: MicArray, azimuth: float | None = None, limits: Limits = FINE
) -> Fit | None:
    """None if there was too little direct sound. `azimuth` is where the talker says they were."""
    acoustics = Acoustics(sound, rate)
    if len(acoustics.leads) < limits.syllables:
        return None
    leads = acoustics.leads[:: -(-len(acoustics.leads) // MOST_SYLLABLES)]
    positions = array.positions - array.positions.mean(axis=0)
    if len(array) == 2 and _coincide(acoustics, array.spacing.max()):
        return Fit(coincident=True)
    inverse = np.linalg.pinv(positions, THIN)
    level_lead = np.linalg.norm(positions) / np.sqrt(2)
    lead = np.median(np.linalg.norm(leads, axis=1))

    def plane_waves(orders: Indices) -> tuple[Doubles, Doubles]:
        """(syllables, orders, xyz), and each order's misfit."""
        waves = leads[:, orders] @ inverse.T
        errors = np.linalg.norm(leads[:, orders] - waves @ positions.T, axis=2)
        return waves, np.median(errors, axis=0) / max(level_lead, lead)

    waves, misfits = plane_waves(orders := np.arange(len(array))[None])
    if limits.swaps and (limits is FINE or misfits[0] > limits.suspect):  # 8 mics have many orders
        waves, misfits = plane_waves(orders := np.array(list(permutations(orders[0]))))
    reaches = np.median(np.linalg.norm(waves, axis=2), axis=0)

    fitting = misfits < min(max(2 * misfits.min(), CLOSE), limits.wrong)
    misplaced = misfits[0] > max(limits.suspect, MUCH_BETTER * misfits.min()) and fitting.any()
    turned = False
    if azimuth is not None:
        off = _degrees_off(np.median(waves, axis=0), inverse @ positions, azimuth)
        turned = bool(off[0] > TOLERANCE and not misplaced)
        if (fitting & (off < TOLERANCE)).any():
            misplaced |= turned
            fitting &= off < min(off[fitting].min() + TOLERANCE / 2, TOLERANCE)
    if misplaced and lead > TELLING * level_lead:
        moved = (orders != orders[0]).sum(axis=1)
        best = np.lexsort((misfits, moved, reaches > limits.reach, ~fitting))[0]
        return Fit(order=tuple(orders[best].tolist()), turned=turned)
    if misfits[0] > (limits.wrong if limits.swaps else limits.suspect):
        return Fit(wrong_shape=True)
    if reaches[0] > limits.reach:
        return Fit(scale=reaches[0])
    if reaches[0] < SHORT_REACH:  # which is usual for a line: it has a whole side that is overhead
        scale = acoustics.scale(array.spacing)
        if (
            not (limits.smaller_line if _is_line(inverse) else limits.smaller)
            < scale
            < limits.larger
        ):
            return Fit(scale=scale)
    others = orders[fitting]
    changes = abs(array.spacing[others[:, :, None], others[:, None]] - array.spacing)
    ambiguous = bool((changes > ALIKE * array.spacing.max()).any())
    return Fit(turned=turned, ambiguous=ambiguous, misfit=misfits[0])


def _coincide(acoustics: Acoustics, width: float) -> bool:
    """Spaced mics hear someone in front at once too, but they agree far better on low tones."""
    at_once = np.quantile(np.ptp(acoustics.leads, axis=1), 0.9) < COINCIDENT
    low, high = acoustics.coherence(LOW), acoustics.coherence(HIGH)
    spaced = high + (1 - high) * np.sinc(sum(LOW) * width / SOUND_SPEED)
    return bool(at_once and low < min((high + spaced) / 2, UNLIKE) and width < NARROW)


def _is_line(matrix: Doubles) -> bool:
    return bool(np.linalg.matrix_rank(matrix, tol=1e-6) == 1)


def _degrees_off(waves: Doubles, projection: Doubles, azimuth: float) -> Doubles:
    """From each wave to the azimuth, as far as an array with this projection can tell."""
    said = projection @ [np.cos(np.radians(azimuth)), np.sin(np.radians(azimuth)), 0]
    if _is_line(projection):  # it knows only the angle from its axis
        axis = np.linalg.eigh(projection)[1][:, -1]
        angles = np.arccos(np.clip(waves @ axis, -1, 1)) - np.arccos(np.clip(said @ axis, -1, 1))
    else:
        angles = np.angle((waves[:, 0] + 1j * waves[:, 1]) * (said[0] - 1j * said[1]))
    return np.asarray(abs(np.degrees(angles)))
