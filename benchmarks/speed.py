"""Every figure of speed and memory for one room, from one run of about 20 minutes.

    python benchmarks/speed.py [--speech FOLDER] [--minutes 18]

It runs hops.py, daemon.py and files.py in turn, which also run alone. Leave the machine idle.
"""

import sys
from pathlib import Path

import click

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

import files
import hops

import daemon
from scenes import VOICES


@click.command(help=__doc__)
@click.option("--speech", default=VOICES, type=click.Path(exists=True, path_type=Path))
@click.option("--minutes", default=18, show_default=True, help="Of the shorter file.")
@click.pass_context
def main(context, speech, minutes):
    click.secho("The engine", bold=True)
    context.invoke(hops.main, speech=speech)
    click.secho("\nThe daemon", bold=True)
    context.invoke(daemon.main)
    click.secho("\nFiles", bold=True)
    context.invoke(files.main, speech=speech, minutes=minutes)


if __name__ == "__main__":
    main()
