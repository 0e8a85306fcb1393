"""Let a command be stopped only where it can still save its work."""

import signal
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

STOPS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP


@contextmanager
def between[Item](items: Iterable[Item]) -> Iterator[Iterator[Item]]:
    """The items. A signal to stop raises KeyboardInterrupt, but never while one is in use."""
    in_use = asked = False

    def stop(*_: object) -> None:
        nonlocal asked
        asked = True
        if not in_use:
            raise KeyboardInterrupt

    def guarded() -> Iterator[Item]:
        nonlocal in_use
        for item in items:
            in_use = True
            yield item
            in_use = False
            if asked:
                raise KeyboardInterrupt

    heeded = [each for each in STOPS if signal.getsignal(each) != signal.SIG_IGN]  # as by nohup
    before = {each: signal.signal(each, stop) for each in heeded}
    try:
        yield guarded()
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
