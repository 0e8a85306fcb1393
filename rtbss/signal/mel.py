"""Bands of bins on the mel scale."""

import numpy as np

from rtbss.kernels.jit import routine
from rtbss.kernels.simd import TINY, WIDTH
from rtbss.results import Floats, Indices


def edges(hertz: Floats, lowest: float, highest: float, bands: int) -> Indices:
    """As places in a row."""
    width = float(hertz[-1] - hertz[-2])
    mels = np.geomspace(lowest + 700, highest + 700, bands + 1) - 700
    places: Indices = np.minimum(WIDTH + np.round(mels / width).astype(np.intp), len(hertz) - WIDTH)
    return places


@routine
def pool(row: Floats, edges: Indices, bands: Floats) -> None:
    """The sum over each band, which has at least one bin."""
    for band in range(len(edges) - 1):
        bins, part = row[edges[band] : max(edges[band + 1], edges[band] + 1)], np.float32(TINY)
        for f in range(len(bins)):
            part += bins[f]
        bands[band] = part
