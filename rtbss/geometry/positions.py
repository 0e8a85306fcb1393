"""Where mics must be, to hear what they heard.

The reverberation gives each pair's distance, roughly. Direct sound gives the array's extent along
each direction that it came from, exactly but for the talker's elevation. A robust least-squares
fit weighs the two. It is made for several shapes, and the simplest that fits is taken.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import least_squares
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import pdist, squareform

from rtbss.geometry.acoustics import TINY, Acoustics, Doubles

SAME_PLACE = 0.12  # of the array's size, within which two syllables' leads are of one place
FEWEST_SYLLABLES, AMPLE_SYLLABLES = 3, 8  # from a place
AMPLE_PLACES, MOST_PLACES = 3, 10  # the delays from three fix the shape of a flat array
# How far each thing that is heard strays from the truth, as a rule.
LEAD_ERROR, CURVATURE = 0.0007, 0.015  # m; and a share of the width, as waves are not plane
OFFSET = 0.002  # m by which a mic seems always to lead, as its phase differs from the others'
PAIR_ERROR, SIZE_ERROR = 0.1, 0.13  # logs: of one distance by the reverberation, and of all
SIZE_BIAS = 0.08  # log; more reverberation runs level than up and down, so distances seem longer
REACH, REACH_ERROR = 0.93, 0.04  # the cosine of a talker's elevation
FREEDOM = 3.0  # degrees, of the Student's t by which all but the size may stray much further
PER_NUMBER = 1.0  # of log likelihood, which each further number in a shape must gain
DRAWN_RIGHT = 2.5  # of log likelihood, which a shape must gain to replace a drawing
DRAWN_SIZE_ERROR = 0.25  # log; the reverberation of some rooms strays this far, and a ruler less
THIN = 0.25  # of an array's length; a lesser extent is hard to tell from none
THIN_PLANE = 1.5  # of log likelihood, which so thin a plane must gain over a line as well
LEVEL = 0.05  # of a drawing's length; with no more height than this it lies flat


class Places(NamedTuple):
    """Where sound came from. `leads` is (places, mics), as in `Acoustics`."""

    leads: Doubles
    syllables: list[list[int]]  # the indices of those from each

    @classmethod
    def among(cls, leads: Doubles, size: float) -> Places:
        """The most heard first. A stray syllable is two talkers at once, or an error."""
        groups: list[list[int]] = []
        near = np.linalg.norm(leads[:, None] - leads, axis=-1) < SAME_PLACE * size
        while len(groups) < MOST_PLACES and near.sum(axis=1).max(initial=0) >= FEWEST_SYLLABLES:
            groups.append(members := np.flatnonzero(near[near.sum(axis=1).argmax()]).tolist())
            near[members] = near[:, members] = False
        centres = [np.median(leads[members], axis=0) for members in groups]
        return cls(np.reshape(centres, (-1, leads.shape[1])), groups)


class Solution(NamedTuple):
    cost: float
    positions: Doubles  # (mics, axes), about their mean
    waves: Doubles  # (places, axes): towards each, and shorter than 1 by what the array misses

    @property
    def thickness(self) -> float:
        """The least extent over the greatest."""
        return float(1 / np.linalg.cond(self.positions))


class Evidence:
    """What was heard, and the shapes that explain it."""

    def __init__(self, acoustics: Acoustics) -> None:
        self._logs = np.log(acoustics.distances())
        # No mic is further from another than by way of a third.
        self._spacing = shortest_path(squareform(np.exp(self._logs - SIZE_BIAS)))
        self._rough = _scaled(self._spacing)
        self.places = Places.among(acoustics.leads, float(np.linalg.norm(self._rough)))
        syllables = np.array([len(each) for each in self.places.syllables])
        self._trust = np.sqrt(np.minimum(syllables / AMPLE_SYLLABLES, 1))

    @property
    def is_ample(self) -> bool:
        return bool(np.sum(self._trust == 1) >= AMPLE_PLACES)

    def solve(self, size_error: float = SIZE_ERROR) -> Solution:
        """A line, a flat array or a solid one, in any orientation."""
        most = min(len(self._rough) - 1, 3 if self.is_ample else 2)
        starts = [self._rough[:, : axes + 1] for axes in range(most)]
        from_an_end = self._spacing[abs(self._rough[:, 0]).argmax(), :, None]
        starts.append(from_an_end - from_an_end.mean())
        return min((self._free(start, size_error) for start in starts), key=_cost)

    def refine(self, drawing: Doubles) -> Doubles:
        """The drawing itself if it fits; else resized; else what fits, laid over it."""
        centre = drawing.mean(axis=0)
        _, spread, axes = np.linalg.svd(drawing - centre, full_matrices=False)
        axes = axes[spread > LEVEL * spread[0]]
        drawn = (drawing - centre) @ axes.T
        flat = len(axes) == 2 and np.abs(axes[:, 2]).max() < LEVEL
        kept = self._fit(drawn, np.empty((0, *drawn.shape)), flat, DRAWN_SIZE_ERROR)
        resized = self._fit(drawn, drawn[None], flat, DRAWN_SIZE_ERROR)
        # A free shape is taken to lie level, if it is flat.
        free = self.solve(DRAWN_SIZE_ERROR) if flat or len(axes) != 2 else resized
        best = min(resized, free, key=_cost)
        if kept.cost < best.cost + DRAWN_RIGHT:
            return drawing
        left, _, right = np.linalg.svd(best.positions.T @ (drawing - centre), full_matrices=False)
        return np.asarray(centre + best.positions @ left @ right)

    def _free(self, start: Doubles, size_error: float) -> Solution:
        """Any change but those that move or turn the array as a whole."""
        mics, axes = start.shape
        units = np.eye(axes)
        moves = [np.tile(unit, mics) for unit in units]
        turns = [start @ (np.outer(a, b) - np.outer(b, a)) for a, b in combinations(units, 2)]
        changes = null_space([*moves, *map(np.ravel, turns)]).T.reshape(-1, mics, axes)
        return self._fit(start, changes * self._spacing.max(), axes == 2, size_error)

    def _fit(self, start: Doubles, changes: Doubles, flat: bool, size_error: float) -> Solution:
        """The best shape that is `start` plus some of each of (changes, mics, axes)."""
        (mics, axes), trust, leads = start.shape, self._trust, self.places.leads
        lead_error = (LEAD_ERROR + CURVATURE * self._spacing.max()) / trust[:, None]
        pair_error = PAIR_ERROR * np.sqrt(len(self._logs) / (2 * mics - 3))  # pairs err together

        def unpack(values: Doubles) -> tuple[Doubles, Doubles, Doubles, Doubles]:
            common, offsets, amounts, waves = np.split(values, np.cumsum([2, mics, len(changes)]))
            positions = start + np.tensordot(amounts, changes, 1)
            return common, offsets, positions, waves.reshape(-1, axes)

        def errors(values: Doubles) -> Doubles:
            (size, reach), offsets, positions, waves = unpack(values)
            distances = pdist(positions) + TINY
            expected = waves @ positions.T + OFFSET * (offsets - offsets.mean())
            reaches = np.linalg.norm(waves, axis=1)
            doubtful = np.r_[
                (self._logs - np.log(distances) - size) / pair_error,
                ((expected - leads) / lead_error).ravel(),
                offsets,
                flat * trust * (reaches - reach) / REACH_ERROR,
                (reach - REACH) / REACH_ERROR,
            ]
            past_one = reaches - 1 if axes == 3 else np.maximum(reaches - 1, 0)
            sure = np.r_[(size - SIZE_BIAS) / size_error, trust * past_one / REACH_ERROR]
            softened = np.sign(doubtful) * np.sqrt(FREEDOM * np.log1p(doubtful**2 / FREEDOM))
            return np.asarray(np.r_[softened, sure])

        waves = leads @ np.linalg.pinv(start, 0.1).T
        reach = np.median(np.linalg.norm(waves, axis=1)) if flat and len(waves) else REACH
        values = np.r_[SIZE_BIAS, reach, np.zeros(mics + len(changes)), waves.ravel()]
        fit = least_squares(errors, values, ftol=1e-4, max_nfev=40)
        return Solution(fit.cost + PER_NUMBER * len(changes), *unpack(fit.x)[2:])


def _scaled(spacing: Doubles) -> Doubles:
    """(mics, up to 3), longest axis first, by multidimensional scaling."""
    centred = spacing**2 - np.mean(spacing**2, axis=0)
    values, vectors = np.linalg.eigh(-(centred - centred.mean(axis=1, keepdims=True)) / 2)
    points = (vectors * np.sqrt(values.clip(THIN**2 * values.max())))[:, :-4:-1]
    return np.asarray(points - points.mean(axis=0))


def _cost(solution: Solution) -> float:
    if solution.thickness > THIN:
        return solution.cost
    return solution.cost + (THIN_PLANE if solution.positions.shape[1] == 2 else np.inf)
