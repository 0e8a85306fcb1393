"""Options that several commands share. Each converts its value only when it is given."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

lazy from rtbss import Seat, Settings
lazy from rtbss_client.access import Keys
lazy from rtbss_daemon.config.raw import Raw

ARRAY_HELP = "An array file, or the name of a built-in array, such as triangle or respeaker-usb."


def _parse_raw(ctx: click.Context, param: click.Parameter, text: str | None) -> Raw | None:
    if text is None:
        return None
    return Raw.parse(text)


array_option = click.option("--array", metavar="ARRAY", required=True, help=ARRAY_HELP)
device_option = click.option(
    "--device", metavar="DEVICE", help="A name or a number from `rtbss devices`."
)
input_option = click.option(
    "--input",
    "inputs",
    type=Path,
    metavar="FILE",
    multiple=True,
    help="Read a file instead, or - for standard input. Repeat it for one file per mic.",
)
keep_reverb_option = click.option(
    "--keep-reverb", is_flag=True, help="Leave the room's reverberation in the voices."
)
overwrite_option = click.option(
    "--overwrite", is_flag=True, help="Replace an earlier result in that folder."
)
raw_option = click.option(
    "--raw",
    metavar="FORMAT:RATE:CHANNELS",
    callback=_parse_raw,
    help="Read headerless PCM, such as s16le:16000:4. Formats: s16le, s24le, s32le, f32le.",
)

SETTINGS = {
    "--talkers": (int, "N", "The number of talkers, if you know it."),
    "--max-talkers": (int, "N", "Talkers remembered at once.  [default: 16]"),
    "--count-window": (float, "SECONDS", "How long a silent talker counts.  [default: 10]"),
    "--memory": (float, "SECONDS", "How long a silent talker keeps their id.  [default: 43200]"),
    "--lookahead": (float, "SECONDS", "Wait up to 1 s, for better voices.  [default: 0]"),
    "--engine-rate": (int, "HZ", "The rate that the engine runs at.  [default: 16000]"),
    "--frame": (int, "SAMPLES", "The length of a frame.  [default: 1024]"),
    "--hop": (int, "SAMPLES", "The step between frames; the delay is two.  [default: 256]"),
}


def once(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> str | None:
    """For a `multiple` option, of which click would pass over all values but the last."""
    if len(values) > 1:
        raise click.UsageError(f"{param.opts[0]} is given twice; run the command once for each")
    return values[0] if values else None


def endpoint_option(name: str, text: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return click.option(
        name, "endpoint", metavar="ENDPOINT", multiple=True, callback=once, help=text
    )


def check_one_source(device: str | None, inputs: tuple[Path, ...]) -> None:
    if bool(device) == bool(inputs):
        raise click.UsageError("give one of --device and --input")


def key_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds --key and --server-key, which reach the command as `keys`."""

    @click.option("--key", metavar="FILE", help="This client's .key_secret file, for tcp://.")
    @click.option("--server-key", metavar="FILE", help="The daemon's .key file.")
    @functools.wraps(command)
    def with_keys(key: str | None, server_key: str | None, **options: Any) -> Any:
        if bool(key) != bool(server_key):
            raise click.UsageError("--key and --server-key go together; give both")
        return command(keys=Keys.load(key, server_key) if key and server_key else None, **options)

    return with_keys


def settings_options[Command: Callable[..., Any]](command: Command) -> Command:
    """An option for each of the engine's settings. Pass them all on to `make_settings`."""
    options = [
        click.option(name, type=kind, metavar=unit, help=text)
        for name, (kind, unit, text) in SETTINGS.items()
    ]
    options += [
        keep_reverb_option,
        click.option(
            "--seat",
            "seats",
            type=(str, float),
            multiple=True,
            metavar="NAME AZIMUTH",
            help="Name whoever first sits in a direction. Can be repeated.",
        ),
        click.option(
            "--ignore",
            type=float,
            multiple=True,
            metavar="AZIMUTH",
            help="Send the sound from a direction to the rest. Can be repeated.",
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def make_settings(*, seats: tuple[tuple[str, float], ...], **options: Any) -> Settings:
    given = {name: value for name, value in options.items() if value is not None}
    return Settings(seats=tuple(Seat(*seat) for seat in seats), **given)
