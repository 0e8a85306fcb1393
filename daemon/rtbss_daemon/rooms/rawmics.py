"""Save what the mics hear, so that `separate --live` or `serve --input` can replay it."""

import logging
import queue
import threading
import time
from contextlib import suppress
from pathlib import Path

from rtbss_client.audio import wav
from rtbss_daemon.sources.buffer import RawBlock

SAVE_EVERY = 0.5  # s; the most that a kill loses
LONGEST_GAP = 60.0  # s; a shorter one is saved as silence, and a longer one starts a new file
MOST_WAITING = 2000  # blocks that a slow disk has not taken yet
RETRY = 2.0  # s after a fault, when a new file is tried
GOODBYE = 0.7  # s for files to be finished

log = logging.getLogger(__name__)


class RawMics(threading.Thread):
    """WAV files of all of a source's channels, which open at every moment. Writing never waits."""

    def __init__(self, folder: Path, room: str) -> None:
        super().__init__(daemon=True)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._stem = folder / room
        self._path: Path | None = None
        self._first: RawBlock | None = None
        self._saved = self._length = 0  # samples
        self._unsaved = bytearray()
        self.trouble = ""  # why nothing is saved now
        self._retry_at = 0.0
        self._blocks: queue.SimpleQueue[RawBlock | None] = queue.SimpleQueue()
        self.start()

    def write(self, block: RawBlock) -> None:
        if self._blocks.qsize() >= MOST_WAITING:
            self._give_up("the disk is too slow")
        elif time.monotonic() >= self._retry_at:
            self._blocks.put(block)

    def close(self) -> None:
        self._blocks.put(None)

    def run(self) -> None:
        while block := self._blocks.get():
            self._add(block)
        self._save()

    def _add(self, block: RawBlock) -> None:
        first = self._first
        gap = block.sample - first.sample - self._length if first else 0
        if gap or not first or first[:2] != block[:2]:
            self._save()
            first = self._first
            if not first or first[:2] != block[:2] or gap > LONGEST_GAP * block.rate:
                self._path, self._first = None, (first := block)
            self._saved = self._length = block.sample - first.sample
        self._unsaved += block.pcm
        self._length += block.length
        if self._length - self._saved >= SAVE_EVERY * block.rate:
            self._save()

    def _save(self) -> None:
        """A full disk interrupts the saving, and not the room."""
        pcm, self._unsaved = self._unsaved, bytearray()
        start, self._saved = self._saved, self._length
        if not pcm or not self._first:
            return
        rate, channels = self._first[:2]
        new = not self._path
        try:
            if not self._path:
                now = time.time()
                stamp = time.strftime("%Y%m%d-%H%M%S", time.localtime(now)) + f"{now % 1:.3f}"[1:]
                self._path = Path(f"{self._stem}-{stamp}.wav")
                wav.create(self._path, rate, channels=channels)
            wav.write(self._path, rate, self._length, start, pcm, channels=channels)
        except OSError as error:
            self._give_up(error.strerror)
            if new and self._path:
                with suppress(OSError):
                    self._path.unlink()
            self._path = self._first = None
            return
        self.trouble = ""
        if new:
            log.info("saving the mics in %s", self._path)

    def _give_up(self, cause: str | None) -> None:
        self._retry_at = time.monotonic() + RETRY
        self.trouble = f"stopped saving the mics ({cause}); it goes on when the disk takes them"


def wait() -> None:
    """Before this process ends, let the closed ones finish their files."""
    deadline = time.monotonic() + GOODBYE
    for thread in threading.enumerate():
        if isinstance(thread, RawMics):
            thread.join(max(0, deadline - time.monotonic()))
