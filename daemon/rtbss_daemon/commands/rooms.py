from typing import Any
lazy import dataclasses
lazy import json

import click
lazy from rich.console import Console
lazy from rich.table import Column, Table
lazy from rich.text import Text

from rtbss_daemon.commands.common.options import (
    endpoint_option,
    key_options,
    make_settings,
    settings_options,
)
lazy from rtbss_client.access import Keys
lazy from rtbss_client.control import Control
lazy from rtbss_client.items import printable


@click.group()
@endpoint_option("--connect", "The daemon's control endpoint.")
@key_options
@click.pass_context
def rooms(ctx: click.Context, endpoint: str | None, keys: Keys | None) -> None:
    """List, add, remove and adjust a running daemon's rooms."""
    ctx.obj = Control(endpoint, keys=keys)


@rooms.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print each room's whole state.")
@click.pass_obj
def list_(control: Control, as_json: bool) -> None:
    """Show each room's status, count and talkers."""
    states = control.rooms()
    if as_json:
        click.echo(json.dumps({room: state.model_dump() for room, state in states.items()}))
        return
    table = Table(
        Column("Room", overflow="fold"), "Status", "Count", "Talkers", "Trouble", box=None
    )
    for room, state in states.items():
        health = state.health
        talkers = (
            f"{each.id} {each.name or ''}".strip() + " (muted)" * each.muted
            for each in state.talkers
        )
        trouble = [f"mic {mic}: {word}" for mic, word in enumerate(health.mics) if word != "ok"]
        trouble += [health.detail, health.array, health.saving]
        trouble += [f"{health.dropped:.1f} s dropped" * bool(health.dropped)]
        cells = [room, health.status, str(state.count), ", ".join(talkers)]
        cells.append("; ".join(filter(None, trouble)))
        table.add_row(*(Text(printable(cell)) for cell in cells))
    Console().print(table)


@rooms.command()
@click.argument("room")
@click.option("--array", required=True, help="A built-in array, or a file that the daemon allows.")
@click.option("--device", help="A device that the daemon allows.")
@click.option("--input", multiple=True, metavar="FILE", help="A file that the daemon allows.")
@click.option("--playback", is_flag=True, help="Remove the echo of the playback that is sent.")
@settings_options
@click.pass_obj
def add(control: Control, /, room: str, **options: Any) -> None:
    """Start a room. Without --device or --input, its mics come from `rtbss send`."""
    table = {key: options.pop(key) for key in ("array", "device", "input", "playback")}
    settings = dataclasses.asdict(make_settings(**options))
    control.add(room, settings=settings, **{key: value for key, value in table.items() if value})


@rooms.command()
@click.argument("room")
@click.pass_obj
def remove(control: Control, room: str) -> None:
    """End a room."""
    control.remove(room)


@rooms.command()
@click.argument("room")
@click.argument("talker", type=click.IntRange(1, 10**9))
@click.argument("name", required=False)
@click.pass_obj
def name(control: Control, room: str, talker: int, name: str | None) -> None:
    """Name a talker. Without NAME, take their name away."""
    control.name(room, talker, name)


@rooms.command()
@click.argument("room")
@click.argument("count", type=click.IntRange(1, 10**9), required=False)
@click.pass_obj
def count(control: Control, room: str, count: int | None) -> None:
    """Fix the number of talkers. Without COUNT, free it."""
    control.fix_count(room, count)


@rooms.command()
@click.argument("room")
@click.argument("talker", type=click.IntRange(1, 10**9))
@click.pass_obj
def mute(control: Control, room: str, talker: int) -> None:
    """Silence a talker's voice."""
    control.mute(room, talker)


@rooms.command()
@click.argument("room")
@click.argument("talker", type=click.IntRange(1, 10**9))
@click.pass_obj
def unmute(control: Control, room: str, talker: int) -> None:
    """Let a muted talker be heard again."""
    control.mute(room, talker, False)


@rooms.command()
@click.argument("room")
@click.option(
    "--seat", "seats", type=(str, float), multiple=True, metavar="NAME AZIMUTH", help="Repeatable."
)
@click.pass_obj
def seats(control: Control, room: str, seats: tuple[tuple[str, float], ...]) -> None:
    """Replace a room's seats. Without --seat, it has none."""
    control.set_seats(room, seats)


@rooms.command()
@click.argument("room")
@click.argument("azimuths", type=float, nargs=-1)
@click.pass_obj
def ignore(control: Control, room: str, azimuths: tuple[float, ...]) -> None:
    """Replace the ignored directions. Without AZIMUTHS, it has none."""
    control.ignore(room, azimuths)


@rooms.command()
@click.argument("room")
@click.pass_obj
def reset(control: Control, room: str) -> None:
    """Forget a room's talkers, and start a new session."""
    control.reset(room)
