"""Where rooms are saved. No call here waits for a disk."""

import fcntl
import hashlib
import logging
import os
import queue
import threading
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

import platformdirs

from rtbss import InputError
from rtbss_daemon.config.service import Config
from rtbss_daemon.errors import explain
from rtbss_daemon.rooms.saved import Saved, key_of

FAREWELL = 0.5  # s for the last files

Written = Future[str | None]  # done when a change is stored, with the cause if erasing failed

log = logging.getLogger(__name__)


class Store:
    """Keeps rooms for as long as the daemon runs. Call it with the `LOCK`."""

    def __init__(self) -> None:
        self.rooms: dict[str, Saved] = {}
        self._behind: dict[str, None] = {}  # the rooms whose last write failed

    def put(self, saved: Saved) -> Written:
        old = self.rooms.get(saved.room)
        self.rooms[saved.room] = saved.unexpired()
        return self._write(saved.room, erase=old is not None and old.roster != saved.roster)

    def erase(self, room: str) -> Written:
        self.rooms.pop(room, None)
        return self._write(room, erase=True)

    def tidy(self) -> None:
        """Erase those whose time is up, also in rooms that do not run, and retry what failed."""
        for saved in list(self.rooms.values()):
            if saved.unexpired() is not saved:
                self.put(saved)
        for room in list(self._behind):
            self._write(room, erase=room not in self.rooms)

    def close(self) -> None:
        """Call it without the `LOCK`."""

    def _write(self, room: str, *, erase: bool) -> Written:
        """Store what `rooms` has by then. With `erase`, what is stored has to go in any case."""
        return done()

    def _failed(self, room: str, cause: str) -> None:
        if room not in self._behind:
            self._behind[room] = None
            log.warning("%s: not saved, so a restart would lose its latest state: %s", room, cause)


class Folder(Store):
    """A file for each room, which only its owner can read. One thread writes them."""

    def __init__(self, path: Path, lock: int | None = None) -> None:
        super().__init__()
        self._path, self._lock = path, lock
        self._jobs: queue.SimpleQueue[tuple[str, bool, Written] | None] = queue.SimpleQueue()
        spoilt = list(path.glob("room-*.new"))  # by a kill
        for file in sorted(path.glob("room-*.json")):
            if saved := Saved.salvage(file.read_bytes(), file):
                self.rooms[saved.room] = saved
            else:
                spoilt.append(file)
        for file in spoilt:
            with suppress(OSError):
                file.unlink()
        self._thread = threading.Thread(target=self._run, name="store", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._jobs.put(None)
        self._thread.join(FAREWELL)
        if self._lock is not None:
            os.close(self._lock)

    def _write(self, room: str, *, erase: bool) -> Written:
        self._jobs.put((room, erase, written := Written()))
        return written

    def _run(self) -> None:
        while job := self._jobs.get():
            room, erase, written = job
            file, trouble = self._path / f"{key_of(room)}.json", None
            try:
                if erase and os.path.lexists(file):
                    file.unlink()
                erase = False
                if saved := self.rooms.get(room):
                    self._replace(file, saved.text())
                self._behind.pop(room, None)
            except OSError as error:
                self._failed(room, explain(error))
                trouble = f"its saved people are not erased: {explain(error)}" if erase else None
            written.set_result(trouble)

    def _replace(self, file: Path, text: bytes) -> None:
        """A kill or a power cut leaves the old file or the new one."""
        self._path.mkdir(mode=0o700, parents=True, exist_ok=True)
        new = file.with_suffix(".new")
        try:
            new.touch(0o600, exist_ok=False)
            with new.open("wb") as out:
                out.write(text)
                out.flush()
                os.fsync(out.fileno())
            new.replace(file)
        finally:
            new.unlink(missing_ok=True)


def done() -> Written:
    written = Written()
    written.set_result(None)
    return written


def open_store(config: Config) -> Store:
    """Call it once the listen endpoint is bound: that makes the default folder this daemon's."""
    if config.state is False:
        return Store()
    if config.state is True:
        digest = hashlib.sha256(str(config.endpoints.of("listen")).encode()).hexdigest()
        return Folder(platformdirs.user_state_path("rtbss") / digest[:12])
    config.state.mkdir(mode=0o700, parents=True, exist_ok=True)
    lock = os.open(config.state, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InputError(
            f"another daemon saves its rooms in {config.state}; give each its own state folder"
        ) from None
    return Folder(config.state, lock)
