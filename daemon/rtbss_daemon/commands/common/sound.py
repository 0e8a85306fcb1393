"""What the commands that pass on or save voices have in common."""

from collections.abc import Callable, Mapping
from typing import Any

import click

from rtbss_daemon.commands.common.subscribing import note
lazy from rtbss_client import Talker
lazy from rtbss_client.items import printable

LEVEL_HELP = "Bring each voice to an even, ordinary loudness."

level_option = click.option("--level/--no-level", default=True, show_default=True, help=LEVEL_HELP)
slots_option = click.option(
    "--slots",
    type=click.IntRange(0, 12),
    default=4,
    show_default=True,
    help="How many slots carry one talker each.",
)


def saving_options[Command: Callable[..., Any]](command: Command) -> Command:
    """Adds --format and --level. Pass both on to a `Recording`, under those names."""
    command = click.option("--level", is_flag=True, help=LEVEL_HELP)(command)
    return click.option(
        "--format",
        type=click.Choice(["wav", "flac", "opus"]),
        default="wav",
        show_default=True,
        help="Of the sound files.",
    )(command)


def tell_changes(before: Mapping[str, Talker], now: Mapping[str, Talker], prefix: str = "") -> None:
    """Say who has taken a slot. The main talker changes too often for that."""
    for track, talker in now.items():
        old = before.get(track)
        if track != "main" and (not old or (old.id, old.name) != (talker.id, talker.name)):
            name = f", {printable(talker.name)}" if talker.name else ""
            note(f"{prefix}{track}: talker {talker.id}{name}")
