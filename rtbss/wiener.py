"""The multichannel Wiener filter, which shares a bin among clusters by their variances.

With covariances B and variances v, y = (sum of v B)^-1 x, and a cluster's part of x is v B y.
"""

import math
from typing import NamedTuple

from rtbss import levels
from rtbss.clusters import (
    DISTANCE,
    GUESS,
    KEPT,
    LAST_POWER,
    LAST_SHARE,
    MASKING,
    MEMBERSHIP,
    POWER,
    SHARE,
    TAIL,
    USUAL,
    VARIANCE,
    Clusters,
)
from rtbss.framing import Indices
from rtbss.hermitian import invert, outer, row_times, trace_of_product
from rtbss.jit import inline, routine
from rtbss.lanes import TINY, WIDTH, Lanes, full, lanes, sqrt, total, zeros
from rtbss.results import Floats

CARRIED = 0.5  # of the first guess at a variance comes from the last frame
LEAST_MEMBERSHIP = 0.002  # leaves every cluster something for the filter to raise
ECHO_DOUBT = 0.3  # voices are halved in a bin that is this part of the echo expected there
TAIL_TIME = 0.08  # s
USUAL_TIME = 2.0  # s


class Wiener(NamedTuple):
    matrices: Floats  # (2, M * M): the inverse of the mixture's covariance, and y y^H
    vectors: Floats  # (2, M, 2): y, and scratch
    tail_step: float
    usual_step: float

    @classmethod
    def create(cls, mics: int, hop_time: float) -> "Wiener":
        steps = (1 - math.exp(-hop_time / time) for time in (TAIL_TIME, USUAL_TIME))
        return cls(zeros(2, mics * mics * WIDTH), zeros(2, mics, 2 * WIDTH), *steps)


@inline
def _refine(
    wiener: Wiener, covariances: Lanes, x: Lanes, which: Indices, row: Lanes, band: int
) -> None:
    """Solve for y under the variances in GUESS, and take one step towards the likeliest."""
    inverse, product = lanes(wiener.matrices)[0], lanes(wiener.matrices)[1]
    y, mics, together = lanes(wiener.vectors)[0], len(x), full(0.0)
    for at in range(mics * mics):
        mixture = full(0.0)
        for k in which:
            mixture += row[k, GUESS, band] * covariances[k, band, at]
        inverse[at] = mixture
    invert(inverse, lanes(wiener.vectors)[1])
    for mic in range(mics):
        y[mic, 0], y[mic, 1] = row_times(inverse, mic, x)
    outer(y, product)
    for k in which:
        found = max(trace_of_product(product, covariances[k, band], mics), TINY)
        expected = max(trace_of_product(inverse, covariances[k, band], mics), TINY)
        row[k, VARIANCE, band] = row[k, GUESS, band] * sqrt(min(found / expected, 1e4)) + 1e-9
        together += row[k, VARIANCE, band]
    together = 1 / together
    for k in which:
        row[k, SHARE, band] = row[k, VARIANCE, band] * together


@routine
def estimate(
    wiener: Wiener,
    covariances: Floats,
    vectors: Floats,
    level: Floats,
    which: Indices,
    rows: Floats,
) -> None:
    """First variances, from the memberships and the last frame. They let clusters share a bin."""
    row = lanes(rows)
    for band in range(1, len(vectors) - 1):
        power = lanes(level)[levels.POWER, band]
        for k in which:
            now = (row[k, MEMBERSHIP, band] + LEAST_MEMBERSHIP) * row[k, DISTANCE, band]
            last = min(row[k, LAST_POWER, band] / power, 10.0)
            row[k, GUESS, band] = now + CARRIED * (last - now)
        _refine(wiener, lanes(covariances), lanes(vectors)[band], which, row, band)
        for k in which:
            row[k, POWER, band] = row[k, VARIANCE, band] * power


@routine
def apply(
    wiener: Wiener,
    covariances: Floats,
    vectors: Floats,
    level: Floats,
    which: Indices,
    rows: Floats,
    clusters: Clusters,
    voices: Floats,
) -> None:
    """Each cluster's spectrum at the first mic, and what the next frame needs to know of it."""
    row, mix, voice, y = lanes(rows), lanes(level), lanes(voices), lanes(wiener.vectors)[0]
    for k in which:
        clusters[k].power = 0
    for band in range(1, len(vectors) - 1):
        _refine(wiener, lanes(covariances), lanes(vectors)[band], which, row, band)
        power = mix[levels.POWER, band]
        x, together = lanes(vectors)[band, 0], full(0.0)
        echo = min(ECHO_DOUBT * mix[levels.ECHO, band] / mix[levels.SMOOTH, band], 1e3)
        amplitude = sqrt(power) / (1 + echo * echo)
        for k in which:
            together += row[k, GUESS, band]
        for k in which:
            real, imag = row_times(lanes(covariances)[k, band], 0, y)
            scale = row[k, GUESS, band] * row[k, KEPT, band] * amplitude
            mask = scale * row[k, MASKING, band] / together
            scale *= 1 - row[k, MASKING, band]
            real, imag = real * scale + x[0] * mask, imag * scale + x[1] * mask
            voice[k, 0, band], voice[k, 1, band] = real, imag
            clusters[k].power += total(real * real + imag * imag)
            own = row[k, SHARE, band] * power + TINY
            row[k, LAST_POWER, band], row[k, LAST_SHARE, band] = own, row[k, SHARE, band]
            row[k, TAIL, band] += wiener.tail_step * (own - row[k, TAIL, band])
            row[k, USUAL, band] += wiener.usual_step * (own - row[k, USUAL, band])
