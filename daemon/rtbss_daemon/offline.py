"""Run the engine over recorded sound, as fast as it goes and just as causally as live."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import click
import numpy as np

import rtbss
from rtbss import Output, Settings
from rtbss.layout import Array
from rtbss.results import Floats
lazy from rtbss import Separator
lazy from rtbss.kernels import jit

STATE_EVERY = 0.064  # s; four hops. Six add 0.3 points to the diarisation error


def start_engine(array: Array, rate: int, settings: Settings) -> Separator:
    if not jit.is_cached():
        click.echo("Compiling the engine for this machine; later runs start at once.", err=True)
    playback = array.playback_channel is not None
    return rtbss.Separator(array.mics, rate=rate, settings=settings, playback=playback)


def run_engine(
    separator: Separator, array: Array, blocks: Iterable[Floats], rate: int
) -> Iterator[tuple[Output, float | None]]:
    """Output that is aligned with the input and as long, and the time of its count and talkers.

    The last piece, which the delay held back, has no time.
    """
    step = round(STATE_EVERY * rate)
    early = separator.latency  # samples of output that come before the input's first
    taken = 0
    for block in blocks:
        mics, playback = array.split(block)
        for start in range(0, len(block), step):
            span = slice(start, start + step)
            out = separator.process(mics[span], None if playback is None else playback[span])
            taken += len(out.rest)
            yield _from(out, early), taken / rate
            early = max(early - len(out.rest), 0)
    silence = np.zeros((separator.latency, len(array.mics)), np.float32)
    yield _from(separator.process(silence), early), None


def _from(out: Output, start: int) -> Output:
    if not start:
        return out
    voices = {talker: voice[start:] for talker, voice in out.voices.items()}
    return replace(out, voices=voices, rest=out.rest[start:])
