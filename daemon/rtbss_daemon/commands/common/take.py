"""A short take from a device, for the commands that measure an array."""

from contextlib import closing

import click
import numpy as np

from rtbss.results import Floats
from rtbss_daemon.sources.device import listen


def record(device: str, channels: int, seconds: float, cue: str) -> tuple[Floats, int]:
    """The sound, with at least that many channels, and its rate. `cue` says what to do."""
    with closing(listen(device, channels)) as blocks:
        heard = [(first := next(blocks)).audio]
        click.echo(f"Listening for {seconds:g} s. {cue}", err=True)
        samples = first.length
        while samples < seconds * first.rate:
            heard.append(next(blocks).audio)
            samples += len(heard[-1])
    return np.concatenate(heard), first.rate
