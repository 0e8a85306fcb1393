import math
import signal
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import click

from rtbss_daemon.commands.common.options import overwrite_option
from rtbss_daemon.commands.common.sound import saving_options
from rtbss_daemon.commands.common.subscribing import note, subscribes
lazy from rtbss_client import Event, Recorder, Subscriber
lazy from rtbss_client.subscriber import PATIENT


@click.command()
@click.option(
    "--out", type=Path, metavar="DIR", required=True, help="The folder to write the files to."
)
@overwrite_option
@saving_options
@click.option(
    "--seconds",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="Stop after this much audio.",
)
@subscribes()
def record(
    out: Path,
    overwrite: bool,
    format: str,
    level: bool,
    seconds: float | None,
    endpoints: list[str],
    options: dict[str, Any],
) -> None:
    """Save a live room, one file per talker.

    The files are those of `rtbss separate`. Stops at Ctrl-C, or when the room ends.
    """
    recorder = Recorder(out, overwrite=overwrite, format=format, level=level)
    with (
        suppress(KeyboardInterrupt),
        recorder,
        ExitStack() as before_closing,
        Subscriber(*endpoints, max_lag=PATIENT, **options) as subscriber,
    ):
        before_closing.callback(signal.alarm, 0)  # a long recording's page may take its time
        for item in subscriber:
            before = recorder.recording
            recorder.add(item)
            if recorder.recording is not before:
                note(f"Recording to {out}; Ctrl-C stops.")
            if isinstance(item, Event) and item.kind == "joined":
                note(str(item))
            if before and before.length >= (seconds or math.inf) * before.rate:
                break
    if (saved := recorder.recording) is None:
        raise click.ClickException("no audio came, so nothing was saved; see `rtbss rooms list`")
    talkers = f"{len(saved.talkers)} talker{'s' * (len(saved.talkers) != 1)}"
    note(f"Saved {saved.length / saved.rate:.1f} s with {talkers} in {out}")
    note(f"Open {out / 'index.html'} to see and hear it.")
