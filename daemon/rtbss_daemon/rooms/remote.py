"""A room whose array is at the other end of a network. Its worker runs it, block by block."""

import time
from typing import Any

from rtbss_daemon.rooms.room import LOCK, Room
from rtbss_daemon.sources.buffer import PATIENCE, RawBlock, RingBuffer
from rtbss_daemon.sources.timeline import SenderClock, Timeline

IN_A_ROW = 4  # blocks; a room that is behind catches up faster while its engine is in the cache
# What a stalled link delivers at once would overflow the subscribers' queues, so it is spread out.
CATCH_UP = 5.0  # times real time
BURST = 0.4  # s of input
CROWDED = 0.7  # of the buffer, past which the room runs flat out


class RemoteRoom(Room):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._ring = RingBuffer(self._config.buffer)
        self._clock, self._timeline = SenderClock(), Timeline()
        self._allowance, self._stepped = BURST, 0.0  # s of input that may be taken now
        self._channels = self._config.array.channels_needed
        self._loading = self._wanted = False
        self._heard: float | None = None  # when the last block came

    def start(self) -> None:
        super().start()
        # Until a sender says otherwise.
        self._reload(self._saved.rate or self._config.settings.engine_rate)

    def step(self) -> bool:
        blocks, now = self._ring.blocks, time.monotonic()
        self._allowance = min(self._allowance + CATCH_UP * (now - self._stepped), BURST)
        self._stepped = now
        for _ in range(IN_A_ROW):
            if self._loading or self._stopped:
                return False
            if (rate := blocks[0].rate if blocks else self._session.rate) != self._rate:
                self._reload(rate)
            elif self._allowance <= 0 and self._ring.seconds < CROWDED * self._config.buffer:
                return False  # until the next block or tick
            elif block := self._ring.take():
                self._allowance = max(self._allowance - block.length / rate, -BURST)
                self._take(block)
            if not blocks:
                return False
        return True

    def hand_over(self) -> None:
        while (block := self._ring.take()) and block.rate == self._rate and not self._stopped:
            self._take(block)
        super().hand_over()

    def tick(self) -> None:
        if self._loading or self._stopped or self._ring.blocks:
            return
        if self._heard is None:
            self._wait("nothing is sent to this room; run `rtbss send` beside its array")
        elif time.monotonic() - self._heard > PATIENCE:
            self._wait("nothing comes from the sender")

    def _put(self, kind: str, session: str, block: RawBlock, waited: float) -> bool:
        if kind != "mics":
            return super()._put(kind, session, block, waited)
        rate, channels, sample, captured, pcm, _ = block
        if channels < self._channels:
            self._config.array.check_channels("the sender", channels)
        seconds = block.length / rate
        captured = self._clock.local(session, captured + seconds, waited) - seconds
        placed = self._timeline.place(
            (session, rate), RawBlock(rate, channels, sample, captured, pcm)
        )
        if placed and self._wanted:
            self._heard = time.monotonic()
            self._ring.put(placed)
        return placed is not None

    def _reload(self, rate: int) -> None:
        """Blocks wait in the ring meanwhile, but not for the first engine, which may compile."""

        def load() -> None:
            self._load(rate)
            with LOCK:
                self._loading, self._wanted = False, True
                self.tick()

        self._loading = True
        self._in_thread(load)
