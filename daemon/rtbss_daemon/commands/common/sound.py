"""Options for how the voices sound."""

import click

level_option = click.option(
    "--level/--no-level",
    default=True,
    show_default=True,
    help="Bring each voice to an even, ordinary loudness.",
)
