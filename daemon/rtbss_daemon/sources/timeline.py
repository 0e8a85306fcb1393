"""Keep sample numbers and times true, whatever a device or a network does."""

import math
import time

from rtbss_daemon.sources.buffer import RawBlock

WINDOW = 0.5  # s; lateness that lasts this long is no hiccup
OVERFLOW = 0.03  # s; lasting lateness past this is lost sound, and below it drift
AGREEMENT = 0.25  # s; a sender whose clock is this close is believed
CREEP = 1e-3  # s/s; how fast a sender's clock may fall behind, ten times a poor crystal's drift
LEAP = 10.0  # s; a sender's count that outruns the clock by this much has gone wrong


class DeviceClock:
    """Dates a device's samples by counting them, as its own times and overflow flags are unsound.

    A block never comes early, so the promptest block of a window tells the time.
    """

    def __init__(self) -> None:
        self._start = math.inf  # when sample 0 met the mics
        self._lost = 0  # samples
        self._window_end = -math.inf
        self._least = math.inf  # lateness in this window

    def date(self, block: RawBlock) -> RawBlock:
        """`block.captured` comes in as the time at which the block arrived."""
        arrival, length = block.captured, block.length
        start = arrival - (block.sample + self._lost + length) / block.rate
        self._start = min(self._start, start)
        if self._least == math.inf:
            self._window_end = arrival + WINDOW
        self._least = min(self._least, start - self._start)
        if arrival > self._window_end:
            if self._least > OVERFLOW:
                self._lost += length * round(self._least * block.rate / length)
            else:
                self._start += self._least
            self._least = math.inf
        sample = block.sample + self._lost
        return block._replace(sample=sample, captured=self._start + sample / block.rate)


class SenderClock:
    """Turns a sender's Unix times into this machine's monotonic ones."""

    def __init__(self) -> None:
        self._session = ""
        self._lag = math.inf  # the least of late
        self._last = 0.0

    def local(self, session: str, sent: float, waited: float = 0.0) -> float:
        """`sent` is the sender's time at which the message that has just come could leave.

        Its sender then held it back for `waited` seconds.
        """
        now = time.monotonic()
        lag = time.time() - sent - waited
        allowed = self._lag + CREEP * (now - self._last) if session == self._session else lag
        self._session, self._lag, self._last = session, min(allowed, lag), now
        return now - waited - lag + (self._lag if abs(self._lag) > AGREEMENT else 0)


class Timeline:
    """Lays the runs of a device or of senders, each counting from its own zero, on one line."""

    def __init__(self) -> None:
        self._run: object = None
        self._shift = 0
        self._last: RawBlock | None = None
        self._last_seen = 0.0

    def place(self, run: object, block: RawBlock) -> RawBlock | None:
        """The block with its number on the line, or None for one that is late or repeated."""
        last, now = self._last, time.monotonic()
        if last is None:
            self._run, self._shift = run, -block.sample
        else:
            end, away = last.sample + last.length, now - self._last_seen
            gap = block.sample + self._shift - end
            if run != self._run or gap > (away + LEAP) * block.rate:
                silence = min(block.captured - last.captured, away + LEAP) * block.rate
                # Whole blocks, so that a block still completes a hop.
                gap = max(0, round((silence - last.length) / block.length)) * block.length
                self._run, self._shift = run, end + gap - block.sample
            if gap < 0:
                return None
        self._last = block._replace(sample=block.sample + self._shift) if self._shift else block
        self._last_seen = now
        return self._last
