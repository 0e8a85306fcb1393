"""A room's states, drawn live in a terminal, or as a line a second anywhere else."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.columns import Columns
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from rtbss_client.protocol import State, Talker

COLOURS = ("cyan", "magenta", "yellow", "green", "blue", "red")
QUIETEST, LOUDEST = -60.0, -20.0  # dB; the ends of a level bar
RADIUS = 4  # rows; a character is about twice as high as wide


@contextmanager
def room_view() -> Iterator[Callable[[State], None]]:
    """Call what this gives with each state."""
    console = Console()
    if console.is_interactive:
        with Live(
            console=console, refresh_per_second=12, redirect_stderr=sys.stderr.isatty()
        ) as live:
            yield lambda state: live.update(_picture(state))
        return
    second = 0

    def write(state: State) -> None:
        nonlocal second
        if second != (second := int(state.time)):
            speaking = (
                f"  talker {talker.id} at {talker.azimuth:.0f} deg, {talker.level_db:.0f} dB"
                for talker in state.talkers
                if talker.speaking
            )
            console.out(f"{second:3} s  count {state.count}", *speaking, sep="")

    yield write


def _picture(state: State) -> RenderableType:
    table = Table("Talker", "Direction", "Level", "", box=None)
    for talker in state.talkers:
        level = ProgressBar(
            LOUDEST - QUIETEST,
            talker.level_db - QUIETEST if talker.speaking else 0,
            width=20,
            complete_style=_style(talker),
            finished_style=_style(talker),
        )
        quiet = "silent" if talker.counted else "not counted"
        label = f"{talker.level_db:.0f} dB" if talker.speaking else quiet
        table.add_row(
            str(talker.id), f"{talker.azimuth:.0f} deg", level, label, style=_style(talker)
        )
    heading = Text(f" Count {state.count}   {state.time:.1f} s\n", "bold")
    return Columns([_from_above(state.talkers), Group(heading, table)], padding=(0, 2))


def _from_above(talkers: list[Talker]) -> Text:
    cells = {_cell(azimuth): Text(".", "dim") for azimuth in range(0, 360, 15)}
    cells[0, 0] = Text("+")
    cells |= {_cell(each.azimuth): Text(str(each.id % 10), _style(each)) for each in talkers}
    columns, rows = range(-2 * RADIUS, 2 * RADIUS + 1), range(RADIUS, -RADIUS - 1, -1)
    return Text("\n").join(Text.assemble(*(cells.get((x, y), " ") for x in columns)) for y in rows)


def _cell(azimuth: float) -> tuple[int, int]:
    angle = math.radians(azimuth)
    return round(2 * RADIUS * math.cos(angle)), round(RADIUS * math.sin(angle))


def _style(talker: Talker) -> str:
    return f"{'bold' if talker.speaking else 'dim'} {COLOURS[(talker.id - 1) % len(COLOURS)]}"
