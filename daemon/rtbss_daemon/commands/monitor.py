from typing import Any
lazy import asyncio
lazy import signal

import click

from rtbss_daemon.commands.common.subscribing import note, subscribes
lazy from rtbss_client import AsyncSubscriber, Control
lazy from rtbss_client.access import is_local
lazy from rtbss_client.monitor import open_browser, serve


@click.command()
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, help="On 127.0.0.1.  [default: a free one]"
)
@click.option("--open", "browse", is_flag=True, help="Open the page in a browser.")
@click.option(
    "--control",
    metavar="ENDPOINT",
    multiple=True,
    help="The daemon's control endpoint, to name talkers over tcp://. One for each --connect.",
)
@subscribes(several=True)
def monitor(
    port: int, browse: bool, control: list[str], endpoints: list[str], options: dict[str, Any]
) -> None:
    """Watch and hear the rooms on a web page.

    Whoever has the address that this prints can listen and name talkers, from this machine.
    """

    def ready(url: str) -> None:
        click.echo(url)
        note("Open that address, and keep it to yourself: it lets a browser listen. Ctrl-C stops.")
        if browse:
            open_browser(url)

    subscriber = AsyncSubscriber(*endpoints, forever=True, **options)
    if len(control) not in (0, len(subscriber.endpoints)):
        raise click.UsageError("give one --control for each --connect, in the same order")
    for endpoint in control:
        if not is_local(endpoint) and not options["keys"]:
            raise click.UsageError(f"{endpoint} asks for keys; give --key and --server-key")
    controls = {
        endpoint: Control(other, keys=options["keys"])
        for endpoint, other in zip(subscriber.endpoints, control, strict=False)
    }
    for number in (signal.SIGINT, signal.SIGTERM):  # an exception could land in any of its tasks
        signal.signal(number, lambda *_: subscriber.close())
    asyncio.run(serve(subscriber, ready, port, controls or None))
