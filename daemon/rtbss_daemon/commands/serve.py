import os
import signal
import threading
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from rtbss_daemon.commands.common.options import (
    ARRAY_HELP,
    device_option,
    endpoint_option,
    input_option,
    make_settings,
    settings_options,
)
lazy from rtbss_client.access import is_local
lazy from rtbss_daemon import logs
lazy from rtbss_daemon.config.arrays import load_array
lazy from rtbss_daemon.config.service import Config
lazy from rtbss_daemon.config.tomlfile import load_toml, validate
lazy from rtbss_daemon.service.server import Server


@click.command()
@click.option("--array", metavar="ARRAY", help=ARRAY_HELP)
@device_option
@input_option
@click.option("--raw", metavar="FORMAT:RATE:CHANNELS", help="The input is headerless PCM.")
@click.option("--remote", is_flag=True, help="Take the mics from `rtbss send` instead.")
@click.option("--playback", is_flag=True, help="Remove the echo of the playback that is sent.")
@endpoint_option("--bind", "ipc://PATH or tcp://HOST:PORT.  [default: private]")
@click.option("--key", metavar="FILE", help="The daemon's .key_secret file, for tcp://.")
@click.option("--allow", metavar="FILE", multiple=True, help="A listener's .key file. Repeatable.")
@click.option("--metrics", metavar="HOST:PORT", help="Serve Prometheus metrics, on loopback.")
@click.option("--save-mics", metavar="DIR", help="Save the raw mics there, to replay them.")
@click.option("--state", metavar="DIR", help="Keep the room's people there.  [default: private]")
@click.option("--no-state", is_flag=True, help="Save no people, so that a restart forgets them.")
@settings_options
@click.option("--config", "path", type=Path, metavar="FILE", help="Serve the rooms of this file.")
@click.option("--wait", is_flag=True, help="Start when the first subscriber has come.")
@click.option(
    "--log-level", type=click.Choice(["info", "warning", "error"]), help="[default: info]"
)
@click.pass_context
def serve(
    ctx: click.Context, /, path: Path | None, wait: bool, log_level: str | None, **options: Any
) -> None:
    """Separate live, and publish the voices.

    Give --array and a source for one room, named main, or --config for any number.
    SIGHUP makes it read its configuration and keys again.
    """
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: os._exit(0))  # nothing is open yet
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    logs.start(log_level)
    if path and any(ctx.get_parameter_source(name) != ParameterSource.DEFAULT for name in options):
        raise click.UsageError("--config describes everything; move the other options into it")

    def load() -> Config:
        return load_toml(path, Config) if path else validate(_one_room(**options), Config)

    server, terminals = Server(load, path.parent if path else Path(), wait=wait), _terminals()

    def on_signal(number: int, _: object) -> None:
        """A terminal that closes sends SIGHUP too, and must not leave the microphone on."""
        if number == signal.SIGHUP and _terminals() == terminals:
            server.reload()
        else:
            server.stop()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, on_signal)
    server.run()
    if threading.active_count() > 1:  # a room is compiling or reading a pipe, which upsets exit
        os._exit(0)


def _terminals() -> list[bool]:
    return [os.isatty(descriptor) for descriptor in range(3)]


def _one_room(
    *,
    array: str | None,
    device: str | None,
    inputs: tuple[Path, ...],
    raw: str | None,
    remote: bool,
    playback: bool,
    endpoint: str | None,
    key: str | None,
    allow: tuple[str, ...],
    metrics: str | None,
    save_mics: str | None,
    state: str | None,
    no_state: bool,
    **settings: Any,
) -> dict[str, Any]:
    """The configuration that the options stand for."""
    if not array or bool(device) + bool(inputs) + remote != 1:
        raise click.UsageError(
            "give --array with one of --device, --input and --remote, or --config"
        )
    if bool(key) != bool(allow):
        raise click.UsageError("--key and --allow go together; give both")
    if state and no_state:
        raise click.UsageError("--state and --no-state contradict each other; give one")
    load_array(array)  # refused here, a message names no key of a configuration
    if endpoint:
        is_local(endpoint)
    room = {
        "array": array,
        "device": device,
        "input": inputs,
        "raw": raw,
        "remote": remote,
        "playback": playback,
        "save_mics": save_mics,
        "settings": make_settings(**settings),
    }
    return {
        "endpoints": {"listen": endpoint, "metrics": metrics},
        "keys": key and {"daemon": key, "listen": allow},
        "workers": 0,
        "max_rooms": 1,
        "state": state or not no_state,
        "rooms": {"main": {name: value for name, value in room.items() if value}},
    }
