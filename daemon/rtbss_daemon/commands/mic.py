from itertools import chain
from typing import Any

import click
lazy import numpy as np

from rtbss_daemon.commands.common.sound import level_option
from rtbss_daemon.commands.common.subscribing import note, subscribes
lazy from rtbss_client import Block, Subscriber
lazy from rtbss_client.audio.loudness import levelled
lazy from rtbss_client.audio.slots import Slots
lazy from rtbss_client.audio.virtual_mics import VirtualMics


@click.command()
@click.option(
    "--slots",
    "count",
    type=click.IntRange(0, 12),
    default=4,
    show_default=True,
    help="How many microphones carry one talker each.",
)
@click.option("--name", default="rtbss", show_default=True, help="How their names start.")
@level_option
@subscribes()
def mic(count: int, name: str, level: bool, endpoints: list[str], options: dict[str, Any]) -> None:
    """Offer the voices as microphones to other programs.

    One has all talkers without the rest, and each slot has one talker. Needs PulseAudio, or
    PipeWire's Pulse server. Ctrl-C removes them.
    """
    slots = Slots(count)
    mics = VirtualMics(name, ["clean", *(f"slot{slot + 1}" for slot in range(count))])
    with Subscriber(*endpoints, forever=True, **options) as subscriber:
        items = levelled(subscriber) if level else iter(subscriber)
        first = next(items)  # without a daemon, no device ever appears
        with mics:
            note(f"Microphones: {', '.join(mics.sources)}. Ctrl-C removes them.")
            for item in chain([first], items):
                if isinstance(item, Block):
                    before = list(slots.talkers)
                    mics.push(np.vstack([item.clean, slots(item)]), item.rate)
                    for source, old, new in zip(
                        mics.sources[1:], before, slots.talkers, strict=True
                    ):
                        if new not in (old, None):
                            note(f"{source}: talker {new}")
