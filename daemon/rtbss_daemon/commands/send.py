import atexit
import signal
from contextlib import closing, suppress
from pathlib import Path

import click
lazy import zmq

from rtbss_daemon.commands.common.options import (
    array_option,
    check_one_source,
    device_option,
    endpoint_option,
    input_option,
    key_options,
    raw_option,
)
lazy from rtbss import Settings
lazy from rtbss_client.access import Keys
lazy from rtbss_client.sender import Sender
lazy from rtbss_daemon import logs
lazy from rtbss_daemon.commands.common.relay import relay
lazy from rtbss_daemon.config.arrays import load_array
lazy from rtbss_daemon.config.raw import Raw
lazy from rtbss_daemon.sources.audiofile import open_audio
lazy from rtbss_daemon.sources.buffer import PATIENCE
lazy from rtbss_daemon.sources.device import Device
lazy from rtbss_daemon.sources.paced_file import PacedFile


@click.command()
@array_option
@device_option
@input_option
@raw_option
@click.option("--room", default="main", show_default=True, help="A room with remote = true.")
@endpoint_option("--connect", "The daemon's send endpoint.")
@key_options
def send(
    array: str,
    device: str | None,
    inputs: tuple[Path, ...],
    raw: Raw | None,
    room: str,
    endpoint: str | None,
    keys: Keys | None,
) -> None:
    """Stream an array's raw mics to a room on a daemon.

    With --device it keeps trying while the device, the daemon or the room is away.
    """
    check_one_source(device, inputs)
    logs.start()
    layout = load_array(array)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), Sender(room, endpoint, keys=keys) as sender:
        if device:
            with closing(Device(device, layout.channels_needed, Settings()).blocks()) as blocks:
                relay(blocks, sender, layout, keep_trying=True)
        else:
            with open_audio(inputs, raw) as audio:
                audio.check_for(layout)
                sender.wait()
                blocks = PacedFile(audio, Settings(), PATIENCE).blocks()
                relay(blocks, sender, layout, keep_trying=False)
                atexit.register(zmq.Context.instance().term)  # lets a stalled link take the end
