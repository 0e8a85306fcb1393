"""A room as a fixed set of tracks, 20 ms at a time, by this machine's clock."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Generator, Iterator
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import av

from rtbss_client.audio.mixer import Mixer
from rtbss_client.audio.playout import CUSHION, EXCESS, RATE, Playout
from rtbss_client.items import Block, State, pcm16
from rtbss_client.protocol import Talker
from rtbss_client.subscriber import Subscriber

FRAME = 0.02  # s
SIZE = round(FRAME * RATE)  # samples


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Frame:
    """20 ms of every track, as 16-bit PCM at 48 kHz, and who is on each that is not empty.

    `sample` counts from the first frame, and jumps only if the program was held up.
    """

    sample: int
    audio: dict[str, NDArray[np.int16]] = field(repr=False)
    talkers: dict[str, Talker]

    def to_av(self, track: str) -> av.AudioFrame:
        """One track for PyAV or aiortc."""
        frame = av.AudioFrame.from_ndarray(self.audio[track][None], "s16", "mono")
        frame.sample_rate, frame.pts, frame.time_base = RATE, self.sample, Fraction(1, RATE)
        return frame


class Tracks:
    """Iterate over it, with `for` or `async for`, to get a `Frame` every 20 ms.

    The tracks are `clean`, `main`, `slot1`, `slot2` and so on. Frames start when the daemon
    answers, are silent while it is away, and stop when the room ends. `options` are a
    `Subscriber`'s.
    """

    def __init__(
        self,
        endpoint: str | None = None,
        *,
        room: str = "main",
        slots: int = 4,
        level: bool = True,
        **options: Any,
    ) -> None:
        endpoints = [endpoint] if endpoint else []
        self._subscriber = partial(Subscriber, *endpoints, room=room, **options)
        self._mixer = partial(Mixer, slots, level=level)
        self._subscriber()  # refuses bad options at the call
        self.names = self._mixer().names

    def __iter__(self) -> Iterator[Frame]:
        with closing(self._steps()) as steps:
            for step in steps:
                if isinstance(step, Frame):
                    yield step
                else:
                    time.sleep(step)

    async def __aiter__(self) -> AsyncIterator[Frame]:
        with closing(self._steps()) as steps:
            for step in steps:
                if isinstance(step, Frame):
                    yield step
                else:
                    await asyncio.sleep(step)

    def _steps(self) -> Generator[Frame | float]:
        """Frames, and between them the seconds to wait."""
        with self._subscriber() as subscriber:
            room = _Room(subscriber, self._mixer())
            while not room.answered and not room.ended.done():
                yield FRAME
            start, index = time.monotonic(), 0
            to_drain = round((CUSHION + EXCESS) / FRAME)
            while to_drain and not (room.ended.done() and room.ended.exception()):
                yield max(start + index * FRAME - time.monotonic(), 0)
                if (late := time.monotonic() - start - index * FRAME) > EXCESS:
                    index += int(late / FRAME)  # no burst: the playout drops that audio too
                rows = np.ascontiguousarray(pcm16(room.playout.pull(SIZE).T))
                audio = dict(zip(self.names, rows, strict=True))
                yield Frame(sample=index * SIZE, audio=audio, talkers=room.talkers)
                index, to_drain = index + 1, to_drain - room.ended.done()
            room.ended.result()


class _Room:
    """A thread that mixes at the room's pace, until the subscriber is closed."""

    def __init__(self, subscriber: Subscriber, mixer: Mixer) -> None:
        self.playout = Playout(len(mixer.names))
        self.talkers: dict[str, Talker] = {}
        self.answered = False
        self.ended: Future[None] = Future()
        threading.Thread(target=self._run, args=(subscriber, mixer), daemon=True).start()

    def _run(self, subscriber: Subscriber, mixer: Mixer) -> None:
        try:
            for item in subscriber:
                self.answered |= bool(item.room)
                if isinstance(item, State):
                    mixer.follow(item)
                elif isinstance(item, Block):
                    self.playout.push(mixer.mix(item), item.rate)
                self.talkers = mixer.talkers
        except Exception as error:
            self.ended.set_exception(error)
        else:
            self.ended.set_result(None)
