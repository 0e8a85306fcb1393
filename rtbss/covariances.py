"""Each cluster's spatial covariance in each bin, which is the metric of its distance.

It is what the cluster has heard, plus a prior: a plane wave from its centroid in a diffuse field.
The prior ties all bins to one centroid, so there is no permutation problem.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np

from rtbss.array import SOUND_SPEED
from rtbss.clusters import BACKGROUND, DISTANCE, LESSON, MASS, Clusters
from rtbss.framing import Indices
from rtbss.hermitian import invert, outer
from rtbss.jit import kernel, routine
from rtbss.lanes import TINY, WIDTH, full, lanes, shifted, sqrt, total, zeros
from rtbss.results import Floats

DIFFUSE = 0.25  # the prior's diffuse field, against 1 for its plane wave
SENSOR_NOISE = 0.001  # likewise
PRIOR = 0.45  # the prior's weight, in frames for each of the M * M numbers to be learned
NEIGHBOURS = 0.2  # what a bin takes from each bin next to it
LOADING = 3e-5  # on the diagonal; keeps an inverse within float32
NEAR = 0.1  # a distance; no bin counts for more than one this near does
FORGETTING = 0.005  # of what was learned, for each unit of weight learned anew
MATCHING_TIME = 8.0  # s over which the mics' gains are compared


class Covariances(NamedTuple):
    """Matrices are packed as in `hermitian`; those of a cluster have trace M."""

    heard: Floats  # (clusters, M * M, row): weighted outer products
    matrices: Floats  # (clusters, bands, M * M)
    inverses: Floats  # (clusters, bands, M * M + 1): the last is log2 of the matrix's determinant
    diffuse: Floats  # (bands, M * M)
    gains: Floats  # (bands, M): the mics' long-term powers, not normalised
    delays: Floats  # (M, 3): the phase of a mic in bin 1, for a unit of direction
    scratch: Floats  # (3, M, 2)

    @classmethod
    def create(cls, clusters: int, positions: Floats, hertz: Floats) -> "Covariances":
        mics, bands = len(positions), len(hertz) // WIDTH
        spacing = np.linalg.norm(positions[:, None] - positions, axis=-1)
        field = np.sinc(2 * hertz * spacing[..., None] / SOUND_SPEED) * np.tri(mics)[..., None]
        field = DIFFUSE * field + SENSOR_NOISE * np.eye(mics)[..., None]
        diffuse = zeros(bands, mics * mics * WIDTH)
        diffuse[:] = field.reshape(-1, bands, WIDTH).swapaxes(0, 1).reshape(bands, -1)
        return cls(
            zeros(clusters, mics * mics, len(hertz)),
            zeros(clusters, bands, mics * mics * WIDTH),
            zeros(clusters, bands, (mics * mics + 1) * WIDTH),
            diffuse,
            np.ones((bands, mics), np.float32),
            positions * np.float32(2 * np.pi * (hertz[-1] - hertz[-2]) / SOUND_SPEED),
            zeros(3, mics, 2 * WIDTH),
        )


@kernel
def rebuild(model: Covariances, clusters: Clusters, k: int) -> None:
    """Bring cluster k's covariances up to date."""
    mics, bands = len(model.delays), len(model.diffuse)
    wave, stride, column = lanes(model.scratch)[0], model.scratch[1], lanes(model.scratch)[2]
    for mic in range(mics):
        delay, towards = model.delays[mic], clusters[k].direction
        phase = delay[0] * towards[0] + delay[1] * towards[1] + delay[2] * towards[2]
        step, entry = cmath.exp(1j * phase), complex(0.0 if k == BACKGROUND else 1.0)
        for f in range(WIDTH):
            model.scratch[0, mic, f], model.scratch[0, mic, WIDTH + f] = entry.real, entry.imag
            entry *= step
        stride[mic, 0], stride[mic, 1] = entry.real, entry.imag
    heard, weight = lanes(model.heard)[k], PRIOR * mics * mics
    for band in range(1, bands - 1):
        matrix, inverse = lanes(model.matrices)[k, band], lanes(model.inverses)[k, band]
        diffuse, gains, scale = lanes(model.diffuse)[band], model.gains[band], TINY
        outer(wave, matrix)
        for mic in range(mics):
            scale += gains[mic]
            real, imag = wave[mic, 0], wave[mic, 1]
            wave[mic, 0] = real * stride[mic, 0] - imag * stride[mic, 1]
            wave[mic, 1] = real * stride[mic, 1] + imag * stride[mic, 0]
        trace = full(0.0)
        for i in range(mics):
            for j in range(mics):
                at, row = i * mics + j, heard[i * mics + j]
                prior = weight * mics * math.sqrt(gains[i] * gains[j]) / scale
                beside = shifted(row, band, -1) + shifted(row, band, 1)
                matrix[at] = (matrix[at] + diffuse[at]) * prior + row[band] + NEIGHBOURS * beside
            trace += matrix[i * mics + i]
        for mic in range(mics):
            matrix[mic * mics + mic] += LOADING * trace * (1 / mics)
        trace = mics / trace
        for at in range(mics * mics):
            inverse[at] = matrix[at] = matrix[at] * trace
        inverse[mics * mics] = invert(inverse, column)


@routine
def learn(
    model: Covariances,
    rows: Floats,
    which: Indices,
    outers: Floats,
    salience: Floats,
    hop_time: float,
) -> None:
    """Add this frame's outer products to each cluster, by its lesson, and match the mics.

    Each is divided by its distance, as in Tyler's estimator; else faint bins blur the covariance.
    """
    mics, row, frame = len(model.delays), lanes(rows), lanes(outers)
    keep = math.exp(-hop_time / MATCHING_TIME)
    for band in range(1, len(frame) - 1):
        weight = sqrt(lanes(salience)[band])
        for mic in range(mics):
            power = total(frame[band, mic * mics + mic] * weight)
            model.gains[band, mic] = model.gains[band, mic] * keep + power + 0.01
    for k in which:
        heard = lanes(model.heard)[k]
        for band in range(1, len(frame) - 1):
            lesson = row[k, LESSON, band]
            kept = 1 - FORGETTING * lesson
            row[k, MASS, band] = row[k, MASS, band] * kept + lesson
            lesson /= max(row[k, DISTANCE, band], NEAR)
            for at in range(mics * mics):
                heard[at, band] = heard[at, band] * kept + lesson * frame[band, at]
