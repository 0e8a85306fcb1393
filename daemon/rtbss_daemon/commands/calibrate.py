import textwrap
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import click

from rtbss_daemon.commands.common.options import (
    check_one_source,
    device_option,
    input_option,
    raw_option,
)
lazy from rtbss.geometry import refine, survey
lazy from rtbss.geometry.orientation import check_azimuths
lazy from rtbss.settings import check_range
lazy from rtbss_daemon.commands.common.take import record
lazy from rtbss_daemon.config.arrays import load_array
lazy from rtbss_daemon.config.raw import Raw
lazy from rtbss_daemon.sources import portaudio
lazy from rtbss_daemon.sources.audiofile import open_audio

SHORTEST, LONGEST = 5.0, 120.0  # s
PLUGIN_CHANNELS = 32  # a device that offers so many is a plugin, which remixes to any number


@click.command()
@device_option
@input_option
@raw_option
@click.option(
    "--out",
    default="array.toml",
    show_default=True,
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Where to save the array file.",
)
@click.option("--overwrite", is_flag=True, help="Replace that file if it exists.")
@click.option("--array", metavar="ARRAY", help="An array file or a built-in array, to refine.")
@click.option(
    "--azimuth",
    "azimuths",
    type=float,
    multiple=True,
    metavar="DEGREES",
    help="Where you start. Give it again for where you end, which rules out a mirror image.",
)
@click.option("--seconds", default=30.0, show_default=True, help="How long to listen to a device.")
@click.option(
    "--channels",
    type=click.IntRange(2, 64),
    metavar="N",
    help="How many channels the device has, if `rtbss devices` shows 32 or more.",
)
def calibrate(
    device: str | None,
    inputs: tuple[Path, ...],
    raw: Raw | None,
    out: Path,
    overwrite: bool,
    array: str | None,
    azimuths: tuple[float, ...],
    seconds: float,
    channels: int | None,
) -> None:
    """Write an array file from half a minute of talk.

    Talk from three or four places round the array, 1 to 2 m away, while it listens.
    """
    check_one_source(device, inputs)
    check_range("--seconds", seconds, SHORTEST, LONGEST)
    for azimuth in azimuths:
        check_range("--azimuth", azimuth, 0, 360)
    check_azimuths(azimuths)
    _check_out(out, overwrite, inputs)
    drawn = load_array(array) if array else None
    measure = partial(refine, drawn) if drawn else survey
    if device:
        channels = channels or (drawn.channels_needed if drawn else _all_channels(device))
        sound, rate = record(device, channels, seconds, _cue(azimuths))
        click.echo(f"Heard {len(sound) / rate:.1f} s of {sound.shape[1]} channels.", err=True)
        found = measure([sound], rate, azimuths=azimuths)
    else:
        with open_audio(inputs, raw) as audio:
            if drawn:
                audio.check_for(drawn)
            for note in audio.notes:
                click.echo(note, err=True)
            found = measure(audio.blocks(audio.rate), audio.rate, azimuths=azimuths)
    with out.open("w" if overwrite else "x", encoding="utf-8") as file:
        file.write(_comment(found.notes) + found.array.text())
    click.echo("\n".join([*found.notes, f"Saved the array in {out}"]))


def _check_out(out: Path, overwrite: bool, inputs: tuple[Path, ...]) -> None:
    """Before anyone has talked for half a minute."""
    if not out.parent.is_dir():
        raise click.ClickException(f"there is no folder {out.parent}; make it, or change --out")
    if out.exists() and any(each.exists() and each.samefile(out) for each in inputs):
        raise click.ClickException(f"the array file would replace the input {out}; change --out")
    if out.exists() and not overwrite:
        raise click.ClickException(f"{out} exists; change --out, or give --overwrite")


def _all_channels(device: str) -> int:
    """Those of a card. A sound server's source gives all of its own, whatever is asked for."""
    try:
        index, _ = portaudio.find(portaudio.input_devices(), device, exactly=False)
    except LookupError:
        return 2
    offered: int = portaudio.load().query_devices(index)["max_input_channels"]
    return offered if offered < PLUGIN_CHANNELS else 2


def _cue(azimuths: tuple[float, ...]) -> str:
    ends = zip(("Start", "End"), azimuths, strict=False)
    return "Talk now, from three or four places round the array, 1 to 2 m away." + "".join(
        f" {verb} at {azimuth:g} degrees." for verb, azimuth in ends
    )


def _comment(notes: Iterable[str]) -> str:
    text = " ".join(["Measured from sound by `rtbss calibrate`.", *notes])
    return textwrap.fill(text, 100, initial_indent="# ", subsequent_indent="# ") + "\n"
