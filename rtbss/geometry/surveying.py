"""From a recording to its array."""

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import numpy as np

from rtbss.array import MOST_MICS
from rtbss.errors import InputError
from rtbss.geometry.acoustics import Acoustics
from rtbss.geometry.excerpt import excerpt
from rtbss.geometry.positions import place
from rtbss.layout import Array
from rtbss.results import Floats

SHORTEST = 2.0  # s of lively sound


class Survey(NamedTuple):
    """An array as the sound shows it, and sentences that tell the user what was found."""

    array: Array
    notes: tuple[str, ...]


def survey(blocks: Iterable[Floats], rate: int) -> Survey:
    """Find the mics of a recording, given as (samples, channels) blocks, and their positions."""
    blocks = iter(blocks)
    first = next(blocks, np.empty((0, 2), np.float32))
    if first.shape[1] < 2:
        raise InputError(
            "the sound is mono, and rtbss tells people apart by the delay between mics; "
            "give it the raw channels of two mics or more"
        )
    sound, rate = excerpt(chain([first], blocks), rate)
    if len(sound) < SHORTEST * rate:
        raise InputError(
            f"there is too little sound to work out where the mics are ({len(sound) / rate:.0f} s "
            f"that rises and falls like speech); give {SHORTEST:g} s of talk or more, or an array"
        )
    channels = np.flatnonzero(sound.std(axis=0))[:MOST_MICS].tolist()
    if len(channels) < 2:
        raise InputError("only one channel has sound; give the raw channels of two mics or more")
    array = Array.of(place(Acoustics(sound[:, channels], rate)), channels)
    width = 1000 * array.mics.spacing.max()
    found = f"Found {len(channels)} mics, about {width:.0f} mm across, on channels {channels}."
    return Survey(array, (found, "Directions are relative: they may be turned or mirrored."))
