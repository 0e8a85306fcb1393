import shutil
import textwrap
from pathlib import Path

import click

from rtbss_daemon.commands.common.options import (
    array_option,
    check_one_source,
    device_option,
    input_option,
    raw_option,
)
lazy from rtbss.settings import check_range
lazy from rtbss_daemon.check.findings import examine
lazy from rtbss_daemon.commands.common.take import record
lazy from rtbss_daemon.config.arrays import load_array
lazy from rtbss_daemon.config.raw import Raw
lazy from rtbss_daemon.sources.audiofile import open_audio

SHORTEST, USUAL, LONGEST = 2.0, 6.0, 30.0  # s
MARKS = {False: ("ok      ", "green"), True: ("problem ", "red")}


@click.command()
@array_option
@device_option
@input_option
@raw_option
@click.option("--azimuth", type=float, metavar="DEGREES", help="Where you stand, if you know.")
@click.option("--seconds", type=float, help="How long to listen.  [default: 6; of a file, 30]")
def check(
    array: str,
    device: str | None,
    inputs: tuple[Path, ...],
    raw: Raw | None,
    azimuth: float | None,
    seconds: float | None,
) -> None:
    """Test an array's mics, and its array file.

    Speak from about 1 m away while it listens. It exits 1 if it finds a problem.
    """
    check_one_source(device, inputs)
    if seconds is None:
        seconds = USUAL if device else LONGEST
    check_range("--seconds", seconds, SHORTEST, LONGEST)
    check_range("--azimuth", azimuth or 0, 0, 360)
    layout = load_array(array)
    if device:
        sound, rate = record(
            device, layout.channels_needed, seconds, "Speak now, from about 1 m away."
        )
    else:
        with open_audio(inputs, raw) as audio:
            audio.check_for(layout)
            for note in audio.notes:
                click.echo(note, err=True)
            sound, rate = audio.read(round(seconds * audio.rate)), audio.rate
    if len(sound) < SHORTEST * rate:
        raise click.ClickException(f"the sound is too short; give {SHORTEST:g} s of speech or more")
    click.echo(f"Heard {len(sound) / rate:.1f} s of {sound.shape[1]} channels at {rate} Hz.")
    if choice := layout.choice_among(sound.shape[1]):
        click.echo(choice)
    findings = list(examine(sound, rate, layout, azimuth))
    for text, problem in findings:
        mark, colour = MARKS[problem]
        lines = textwrap.wrap(text, shutil.get_terminal_size().columns - len(mark))
        click.echo(click.style(mark, colour) + f"\n{' ' * len(mark)}".join(lines))
    if any(finding.problem for finding in findings):
        raise SystemExit(1)
