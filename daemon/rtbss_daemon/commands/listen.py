import sys
from collections.abc import Iterable, Iterator
from typing import Any
lazy from dataclasses import replace

import click

from rtbss_daemon.commands.common.sound import level_option
from rtbss_daemon.commands.common.subscribing import note, subscribes
lazy from rtbss_client import Block, Format, Item, State, Subscriber
lazy from rtbss_client.audio import speaker
lazy from rtbss_client.audio.formats import Converter
lazy from rtbss_client.audio.loudness import levelled
lazy from rtbss_client.items import printable


@click.command()
@click.argument("talker", required=False)
@click.option("--wav", is_flag=True, help="Write 16-bit WAV to standard output, and play nothing.")
@click.option("--raw", is_flag=True, help="The same with no header: mono s16le.")
@click.option("--rate", type=int, metavar="HZ", help="The rate of either.  [default: the room's]")
@click.option(
    "--device", metavar="NAME", help="An output, or a part of its name.  [default: the system's]"
)
@level_option
@subscribes()
def listen(
    talker: str | None,
    wav: bool,
    raw: bool,
    rate: int | None,
    device: str | None,
    level: bool,
    endpoints: list[str],
    options: dict[str, Any],
) -> None:
    """Play one talker, or pipe them as WAV or raw PCM.

    TALKER is an id or a name. Without one, you hear all talkers, without the rest. Near the array,
    use headphones.
    """
    piped = wav or raw
    if wav + raw + bool(device) > 1:
        raise click.UsageError("--wav, --raw and --device exclude each other; leave one out")
    if rate and not piped:
        raise click.UsageError("--rate goes with --wav or --raw, not playing; leave one out")
    if piped and sys.stdout.isatty():
        raise click.UsageError("this writes audio to standard output; pipe it, or add > FILE")
    convert = Converter(None, Format(rate=rate))
    with Subscriber(*endpoints, **options) as subscriber:
        items = levelled(subscriber) if level else iter(subscriber)
        items = items if talker is None else only(talker, items)
        blocks = (block for item in items for block in convert(item))
        if piped:
            speaker.stream(blocks, sys.stdout.buffer, header=wav)
        else:
            speaker.play(blocks, device)


def only(wanted: str, items: Iterable[Item]) -> Iterator[Item]:
    """Leave in each block the voice of whoever has, or had, that id or name."""
    ids: list[int] | None = None
    for item in items:
        if isinstance(item, State):
            found = [t.id for t in item.talkers if wanted in (*map(str, (t.id, *t.merged)), t.name)]
            if not found and ids != []:
                here = ", ".join(t.name or str(t.id) for t in item.talkers) or "nobody"
                note(f"Waiting for talker {wanted}; the room has {printable(here)} now.")
            ids = found
        if isinstance(item, Block):
            item = replace(item, voices={talker: item.voice(talker) for talker in ids or []})
        yield item
