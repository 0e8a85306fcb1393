"""`separate`: a whole recording in, and everything out."""

import io
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rtbss.array import MicArray
from rtbss.errors import InputError
from rtbss.geometry import survey
from rtbss.layout import MOST_CHANNELS, Array, built_in
from rtbss.results import Floats
from rtbss.separator import DEFAULTS, as_floats
from rtbss.settings import Settings, check_rate
from rtbss.whole.passes import Passes
from rtbss.whole.timeline import Turn


class Result(NamedTuple):
    """The voices and the rest have the recording's rate and length, and are aligned with it.

    `azimuths` has each talker's last. If the `array` was found from the sound, they are relative.
    """

    voices: dict[int, Floats]
    rest: Floats
    turns: list[Turn]
    azimuths: dict[int, float]
    names: dict[int, str]
    array: Array


def separate(
    mix: ArrayLike,
    rate: int = 16_000,
    array: MicArray | Array | str | None = None,
    *,
    settings: Settings = DEFAULTS,
) -> Result:
    """The best result for (samples, channels). `array` may be a built-in one's name, or None to
    work the mics' positions out from the sound."""
    check_rate(rate)
    sound, rate = as_floats(mix), int(rate)
    if sound.ndim == 1:
        sound = sound[:, None]
    if sound.ndim != 2 or sound.shape[1] > max(len(sound), MOST_CHANNELS):
        raise InputError(f"the recording's shape is {sound.shape}; give (samples, channels)")
    blocks = [sound[start : start + rate] for start in range(0, len(sound), rate)]
    if array is None:
        array = survey(blocks, rate).array
    elif isinstance(array, str):
        array = built_in(array)
    elif isinstance(array, MicArray):
        array = Array.of(array.positions)
    array.check_channels("the recording", sound.shape[1])

    passes = Passes(array, rate, settings, io.BytesIO())
    for block in blocks:
        passes.hear(block)
    timeline, azimuths = passes.decide(), dict[int, float]()
    rows = np.zeros((1 + len(timeline.talkers), len(sound)), np.float32)
    for second, moment in enumerate(passes.moments(timeline, rate)):
        for row, samples in (0, moment.rest), *moment.voices.items():
            rows[row, second * rate :][:rate] = samples
        azimuths |= {talker.id: talker.azimuth for talker in moment.talkers}
    voices = {talker: rows[talker] for talker in timeline.talkers}
    return Result(voices, rows[0], timeline.turns(), azimuths, timeline.names, array)
