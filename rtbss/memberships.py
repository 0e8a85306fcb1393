"""sFCM's memberships before their context, under each cluster's learned distance."""

import math
from typing import NamedTuple

from rtbss import levels
from rtbss.framing import Indices
from rtbss.hermitian import outer, trace_of_product
from rtbss.jit import routine
from rtbss.lanes import WIDTH, exp2, full, lanes, log2, sqrt, zeros
from rtbss.results import Floats

NEAREST = 0.01  # a distance that stands in for one that rounding has taken to zero


class Frame(NamedTuple):
    """The mics' vector in each bin, scaled to a mean power of 1, and its outer product."""

    vectors: Floats  # (bands, M, 2)
    outers: Floats  # (bands, M * M)

    @classmethod
    def create(cls, mics: int, bands: int) -> "Frame":
        return cls(zeros(bands, mics, 2 * WIDTH), zeros(bands, mics * mics * WIDTH))


@routine
def normalise(spectrum: Floats, level: Floats, frame: Frame) -> None:
    x = lanes(spectrum)
    for band in range(1, len(frame.outers) - 1):
        vector, scale = lanes(frame.vectors)[band], 1 / sqrt(lanes(level)[levels.POWER, band])
        for mic in range(len(x)):
            vector[mic, 0], vector[mic, 1] = x[mic, 0, band] * scale, x[mic, 1, band] * scale
        outer(vector, lanes(frame.outers)[band])


@routine
def assign(outers: Floats, inverses: Floats, which: Indices, rows: Floats, first: int) -> None:
    """Gustafson-Kessel memberships: in proportion to (det B * (x^H B^-1 x)^M) ^ -softness.

    Distances, memberships and breadths go to the rows from `first` on. More mics make sharper
    likelihoods than overlapping talkers bear out, hence the softness.
    """
    row, frame, inverse = lanes(rows), lanes(outers), lanes(inverses)
    mics = round(math.sqrt(frame.shape[1]))
    softness = min(2 / (mics - 1), 1.0)
    for band in range(1, inverse.shape[1] - 1):
        together = full(0.0)
        for k in which:
            form = trace_of_product(inverse[k, band], frame[band], mics)
            distance = max(form * (1 / mics), NEAREST)
            row[k, first + 2, band] = breadth = inverse[k, band, mics * mics] * (1 / mics)
            likelihood = exp2(-softness * mics * (breadth + log2(distance)))
            row[k, first, band], row[k, first + 1, band] = distance, likelihood
            together += likelihood
        together = 1 / together
        for k in which:
            row[k, first + 1, band] *= together
