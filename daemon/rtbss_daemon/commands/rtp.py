import json
import re
from pathlib import Path
from typing import Any

import click

from rtbss_daemon.commands.common.sound import level_option, slots_option, tell_changes
from rtbss_daemon.commands.common.subscribing import note, subscribes
lazy from rtbss_client import Talker, Tracks
lazy from rtbss_client.calls.private import save_sdp, srtp_key
lazy from rtbss_client.calls.rtp import RtpSender

PORT = r"([0-9]{1,5})"


@click.command()
@click.option(
    "--to",
    metavar="HOST:PORT",
    default="127.0.0.1:5004",
    show_default=True,
    help="Where the first track goes. Each further one goes two ports higher.",
)
@slots_option
@click.option(
    "--track",
    "chosen",
    metavar="NAME[:PORT]",
    multiple=True,
    help="Send only this track: clean, main, slot1... Can be repeated.",
)
@click.option(
    "--sdp",
    type=Path,
    metavar="FILE",
    default="rtbss.sdp",
    show_default=True,
    help="Where to describe the tracks. It holds the key, and only you can read it.",
)
@click.option(
    "--srtp-key",
    "key_file",
    type=Path,
    metavar="FILE",
    help="Keep the SRTP key in this file, which is made if missing.  [default: a new key]",
)
@click.option("--plain", is_flag=True, help="Send RTP that is not encrypted. On loopback only.")
@click.option(
    "--bitrate",
    type=click.IntRange(6, 256),
    metavar="KBIT/S",
    default=32,
    show_default=True,
    help="Of each track.",
)
@click.option(
    "--payload-type",
    type=click.IntRange(96, 127),
    metavar="N",
    default=111,
    show_default=True,
    help="The number that stands for Opus.",
)
@click.option("--json", "as_json", is_flag=True, help="Print who is on each track, at each change.")
@level_option
@subscribes()
def rtp(
    to: str,
    slots: int,
    chosen: tuple[str, ...],
    sdp: Path,
    key_file: Path | None,
    plain: bool,
    bitrate: int,
    payload_type: int,
    as_json: bool,
    level: bool,
    endpoints: list[str],
    options: dict[str, Any],
) -> None:
    """Send the voices to a media server, as Opus over RTP.

    The tracks are all talkers without the rest, the main talker, and one talker in each slot.
    Stops at Ctrl-C, or when the room ends.
    """
    if plain and key_file:
        raise click.UsageError("--plain uses no key; leave out one of --plain and --srtp-key")
    if not (address := re.fullmatch(rf"(\[.+\]|[^:/]+):{PORT}", to)):
        raise click.UsageError(f"--to is {to!r}; write HOST:PORT, as in 127.0.0.1:5004")
    tracks = Tracks(*endpoints, slots=slots, level=level, **options)
    ports = _ports(chosen or tuple(tracks.names), tracks.names, int(address[2]))
    with RtpSender(
        address[1].strip("[]"),
        ports,
        key=None if plain else srtp_key(key_file),
        bitrate=1000 * bitrate,
        payload_type=payload_type,
    ) as sender:
        save_sdp(sdp, sender.sdp())
        before: dict[str, Talker] | None = None
        for frame in tracks:
            sender.send(frame)
            if before is None:
                where = ", ".join(f"{name} {port}" for name, port in ports.items())
                note(f"Sending to {address[1]} ({where}), as {sdp} describes. Ctrl-C stops.")
            if as_json and (before is None or _who(before) != _who(frame.talkers)):
                click.echo(json.dumps(_who(frame.talkers)))
            tell_changes(before or {}, frame.talkers)
            before = frame.talkers


def _who(talkers: dict[str, Talker]) -> dict[str, Any]:
    return {track: {"id": talker.id, "name": talker.name} for track, talker in talkers.items()}


def _ports(chosen: tuple[str, ...], names: list[str], port: int) -> dict[str, int]:
    ports = {}
    for text in chosen:
        track = re.fullmatch(rf"(\w+)(?::{PORT})?", text)
        if not track or track[1] not in names or track[1] in ports:
            raise click.UsageError(
                f"--track is {text!r}; name each once, from {', '.join(names)}, or add --slots"
            )
        ports[track[1]] = int(track[2] or port)
        port = ports[track[1]] + 2
    return ports
