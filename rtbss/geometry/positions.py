"""Where mics must be, to hear what they heard."""

import numpy as np

from rtbss.geometry.acoustics import Acoustics, Doubles


def place(acoustics: Acoustics) -> Doubles:
    """(mics, 2), by multidimensional scaling."""
    squares = acoustics.spacing() ** 2
    centred = squares - squares.mean(axis=0)
    values, vectors = np.linalg.eigh(-(centred - centred.mean(axis=1, keepdims=True)) / 2)
    return np.round(vectors[:, :-3:-1] * np.sqrt(values[:-3:-1].clip(0)), 4)
