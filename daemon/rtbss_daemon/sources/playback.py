"""What a backend says that the loudspeaker plays, lined up with the mics by the clock."""

from collections import deque

import numpy as np

from rtbss.results import Floats
from rtbss_daemon.sources.buffer import RawBlock
from rtbss_daemon.sources.timeline import SenderClock
lazy from rtbss.signal.resample import Resampler

MARGIN = 0.01  # s for a block to arrive in; no loudspeaker's path is shorter
SLACK = 0.02  # s of drift before the two are lined up afresh, which the echo filter must relearn
MOST_BLOCKS = 500  # held while the mics are away


class PlaybackLine:
    """`put` is called as blocks arrive, and `read` for each block of the mics."""

    def __init__(self) -> None:
        self._clock = SenderClock()
        self._arrived: deque[tuple[str, RawBlock]] = deque(maxlen=MOST_BLOCKS)
        self._run: tuple[str, int, int] | None = None
        self._next = 0  # the sender's number of the next sample
        self._end = 0  # where that sample lies among the mics' samples
        self._resampler: Resampler | None = None
        self._pieces: deque[tuple[int, Floats]] = deque(maxlen=MOST_BLOCKS)
        self._newest = ("", 0)

    def put(self, session: str, block: RawBlock, waited: float = 0.0) -> bool:
        """Take a block dated by its sender's clock, unless it is late or repeated."""
        if session == self._newest[0] and block.sample < self._newest[1]:
            return False
        self._newest = (session, block.sample + block.length)
        captured = self._clock.local(session, block.captured, waited)
        self._arrived.append((session, block._replace(captured=captured)))
        return True

    def read(self, mics: RawBlock) -> Floats | None:
        """The playback during a block of the mics, or None for silence."""
        while self._arrived:
            self._lay(*self._arrived.popleft(), mics)
        first, last = mics.sample, mics.sample + mics.length
        while self._pieces and self._pieces[0][0] + len(self._pieces[0][1]) <= first:
            self._pieces.popleft()
        if not self._pieces:
            return None
        out = np.zeros(mics.length, np.float32)
        for start, piece in self._pieces:
            if start >= last:
                break
            part = piece[max(first - start, 0) : last - start]
            out[max(start - first, 0) :][: len(part)] = part
        return out

    def _lay(self, session: str, block: RawBlock, mics: RawBlock) -> None:
        """Follow the sender's count for as long as the clock roughly agrees with it."""
        run = (session, block.rate, mics.rate)
        if run != self._run:
            same = block.rate == mics.rate
            self._resampler = None if same else Resampler(block.rate, mics.rate, 1)
        delay = self._resampler.delay if self._resampler else 0
        by_clock = mics.sample + round(
            (block.captured + MARGIN - delay - mics.captured) * mics.rate
        )
        start = self._end + round((block.sample - self._next) * mics.rate / block.rate)
        if run != self._run or abs(start - by_clock) > SLACK * mics.rate:
            start = by_clock
        piece = (self._resampler.process(block.audio) if self._resampler else block.audio)[:, 0]
        self._pieces.append((start, piece))
        self._run, self._next, self._end = run, block.sample + block.length, start + len(piece)
