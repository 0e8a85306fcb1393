from itertools import chain
from typing import Any

import click

from rtbss_daemon.commands.common.sound import level_option, slots_option, tell_changes
from rtbss_daemon.commands.common.subscribing import note, subscribes
lazy from rtbss_client import Block, Mixer, State, Subscriber
lazy from rtbss_client.audio.virtual_mics import VirtualMics


@click.command()
@slots_option
@click.option("--name", default="rtbss", show_default=True, help="How their names start.")
@level_option
@subscribes()
def mic(slots: int, name: str, level: bool, endpoints: list[str], options: dict[str, Any]) -> None:
    """Offer the voices as microphones to other programs.

    One has all talkers without the rest, one the main talker, and each slot one talker. Needs
    PulseAudio, or PipeWire's Pulse server. Ctrl-C removes them.
    """
    mixer = Mixer(slots, level=level)
    mics = VirtualMics(name, mixer.names)
    with Subscriber(*endpoints, forever=True, **options) as subscriber:
        items = iter(subscriber)
        first = next(items)  # without a daemon, no device ever appears
        with mics:
            note(f"Microphones: {', '.join(mics.sources)}. Ctrl-C removes them.")
            for item in chain([first], items):
                before = mixer.talkers
                if isinstance(item, State):
                    mixer.follow(item)
                elif isinstance(item, Block):
                    mics.push(mixer.mix(item), item.rate)
                tell_changes(before, mixer.talkers, f"{name}_")
