"""A sound card as a source, which outlives the card's going away."""

import logging
import time
from collections.abc import Generator

from rtbss import InputError, Settings
from rtbss_daemon.link import Child
from rtbss_daemon.sources import capture
from rtbss_daemon.sources.buffer import PATIENCE, RawBlock
from rtbss_daemon.sources.capture import RETRY, Order
from rtbss_daemon.sources.timeline import Timeline

FROZEN = 1.5  # s of silence after which a capture process is replaced
SLOW_START = 10.0  # s; the same before its first word

log = logging.getLogger(__name__)


class Device:
    """`pinned` is the name and the kind of the microphone, once it has opened."""

    def __init__(
        self,
        name: str,
        channels: int,
        settings: Settings,
        buffer: float = PATIENCE,
        pinned: tuple[str, str] | None = None,
    ) -> None:
        self.rate, self.pinned = settings.engine_rate, pinned
        name, kind = pinned or (name, None)
        hop = settings.hop / self.rate
        self._order = Order(name, kind, channels, self.rate, hop, buffer)
        self._timeline = Timeline()
        self._trouble = ""

    def blocks(self) -> Generator[RawBlock | str]:
        """Blocks, or every half second while there are none, the reason."""
        while True:
            try:
                child = Child(capture.__name__, quiet=True)  # ALSA chatters
            except OSError as error:
                yield f"cannot start a process for the device: {error.strerror}"
                time.sleep(RETRY)
                continue
            try:
                yield from self._capture(child)
            except EOFError:
                self._trouble = self._trouble or f"the device {self._order.device!r} went away"
                yield self._trouble
                time.sleep(RETRY / 2)
            finally:
                child.kill()
                child.wait(PATIENCE)  # until then it holds the card

    def _capture(self, child: Child) -> Generator[RawBlock | str]:
        child.post(*self._order)
        child.flush()
        child.socket.settimeout(PATIENCE)
        silence, limit = 0.0, SLOW_START
        while silence < limit:
            try:
                messages = child.receive()
            except TimeoutError:
                silence += PATIENCE
                if limit == FROZEN:
                    self._trouble = f"the device {self._order.device!r} gives no sound"
                yield self._trouble or f"opening the device {self._order.device!r}"
                continue
            silence = 0.0
            for kind, *details in messages:
                if kind == "block":
                    limit, self._trouble = FROZEN, ""
                    if block := self._timeline.place(child, RawBlock(*details)):
                        yield block
                elif kind == "opened":
                    self._keep_to(*details)
                elif kind == "unusable" and not self.pinned:
                    raise InputError(details[0])
                else:
                    self._trouble = details[0]
                    yield self._trouble

    def _keep_to(self, name: str, kind: str, rate: int, channels: int) -> None:
        """From now on, only this microphone will do."""
        self.pinned, self._order = (name, kind), self._order._replace(device=name, pinned=kind)
        log.info("opened the %s %r: %d channels at %d Hz", kind, name, channels, rate)


def listen(name: str, channels: int) -> Generator[RawBlock]:
    """A device's blocks, for a short job that had better fail than wait."""
    for block in Device(name, channels, Settings()).blocks():
        if isinstance(block, RawBlock):
            yield block
        elif not block.startswith("opening"):
            raise InputError(block)
