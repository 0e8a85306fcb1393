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


def warn_of_compiling() -> None:
    if not jit.is_cached():
        click.echo("Compiling the engine for this machine; later runs start at once.", err=True)


def start_engine(array: Array, rate: int, settings: Settings) -> Separator:
    warn_of_compiling()
    playback = array.playback_channel is not None
    return rtbss.Separator(array.mics, rate=rate, settings=settings, playback=playback)


def run_engine(
    separator: Separator, array: Array, blocks: Iterable[Floats], rate: int
) -> Iterator[tuple[Output, float | None]]:
    """Output that is aligned with the input and as long, and the time of its count and talkers.

    What lies outside the input has no time.
    """
    step, ahead = round(STATE_EVERY * rate), round(separator.settings.foresight * rate)
    early = separator.latency  # samples of output that come before the input's first
    taken = -ahead

    def inputs() -> Iterator[tuple[Floats, Floats | None]]:
        yield from map(array.split, blocks)
        yield np.zeros((ahead, len(array.mics)), np.float32), None

    for mics, playback in inputs():
        for start in range(0, len(mics), step):
            span = slice(start, start + step)
            out = separator.process(mics[span], None if playback is None else playback[span])
            taken += len(out.rest)
            yield _from(out, early), taken / rate if taken > 0 else None
            early = max(early - len(out.rest), 0)
    silence = np.zeros((separator.latency - ahead, len(array.mics)), np.float32)
    yield _from(separator.process(silence), early), None


def _from(out: Output, start: int) -> Output:
    if not start:
        return out
    voices = {talker: voice[start:] for talker, voice in out.voices.items()}
    return replace(out, voices=voices, rest=out.rest[start:])
