"""What the commands that pass on or save voices have in common."""

from collections.abc import Mapping

import click

from rtbss_daemon.commands.common.subscribing import note
lazy from rtbss_client import Talker
lazy from rtbss_client.items import printable

level_option = click.option(
    "--level/--no-level",
    default=True,
    show_default=True,
    help="Bring each voice to an even, ordinary loudness.",
)
slots_option = click.option(
    "--slots",
    type=click.IntRange(0, 12),
    default=4,
    show_default=True,
    help="How many slots carry one talker each.",
)


def tell_changes(before: Mapping[str, Talker], now: Mapping[str, Talker], prefix: str = "") -> None:
    """Say who has taken a slot. The main talker changes too often for that."""
    for track, talker in now.items():
        old = before.get(track)
        if track != "main" and (not old or (old.id, old.name) != (talker.id, talker.name)):
            name = f", {printable(talker.name)}" if talker.name else ""
            note(f"{prefix}{track}: talker {talker.id}{name}")
