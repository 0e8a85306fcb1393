"""A live page of the rooms, for the browser of whoever holds its address."""

import asyncio
import atexit
import html
import queue
import tempfile
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

if not find_spec("aiohttp"):
    raise ImportError("the monitor needs aiohttp; install it with `pip install aiohttp`")

from rtbss_client.monitor.server import serve
from rtbss_client.subscriber import AsyncSubscriber

__all__ = ["background", "open_browser", "serve"]


@contextmanager
def background(*endpoints: str) -> Iterator[str]:
    """Serve the page from a thread, and give its address. It waits for daemons that are not up."""
    subscriber = AsyncSubscriber(*endpoints, timeout=None, forever=True)
    started: queue.SimpleQueue[str | Exception] = queue.SimpleQueue()

    def run() -> None:
        try:
            asyncio.run(serve(subscriber, started.put))
        except (OSError, ValueError) as error:
            started.put(error)

    thread = threading.Thread(target=run, name="monitor", daemon=True)
    thread.start()
    try:
        if isinstance(url := started.get(), Exception):
            raise url
        yield url
    finally:
        subscriber.close()
        thread.join()


def open_browser(url: str) -> None:
    """By way of a private file, since every user can read a browser's command line."""
    with tempfile.NamedTemporaryFile("w", prefix="rtbss-", suffix=".html", delete=False) as file:
        file.write(f'<meta http-equiv="refresh" content="0; url={html.escape(url)}">')
    path = Path(file.name)
    atexit.register(path.unlink, missing_ok=True)
    threading.Thread(target=webbrowser.open, args=[path.as_uri()], daemon=True).start()
