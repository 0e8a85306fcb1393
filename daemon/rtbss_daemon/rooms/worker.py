"""The rooms of one process: a worker's, or with no workers the daemon's own."""

import pickle
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from rtbss_daemon import logs
from rtbss_daemon.link import Link, leave
from rtbss_daemon.rooms import rawmics
from rtbss_daemon.rooms.local import LocalRoom
from rtbss_daemon.rooms.remote import RemoteRoom
from rtbss_daemon.rooms.room import LOCK, Room, warm_up
from rtbss_daemon.rooms.saved import Saved

BATCH = 0.003  # s of work, after which its messages leave and new blocks are let in


class Worker:
    """Orders come to `post`. Events go to `emit`, as a room's key, a kind, and details.

    Call it with the `LOCK`, except to close it.
    """

    def __init__(self, emit: Callable[..., None]) -> None:
        self.due: dict[Room, None] = {}  # the rooms that may have work, in turn
        self._emit = emit
        self._rooms: dict[str, Room] = {}

    def post(self, order: str, key: str, *details: Any) -> None:
        """An order names a method of the room. A room that raises in it fails alone."""
        if order == "tick":
            self._emit(key, "alive")
            for room in list(self._rooms.values()):
                self._do(room, order)
        elif order == "warm":
            threading.Thread(target=self._warm, daemon=True).start()
        elif order == "start":
            config, kept, saved = pickle.loads(details[0]), details[1], Saved.read(details[2])
            kind, emit = RemoteRoom if config.remote else LocalRoom, partial(self._emit, key)
            self._rooms[key] = kind(saved.room, config, key, emit, kept, saved)
            self._do(self._rooms[key], order)
        else:
            self._do(self._rooms.pop(key) if order == "stop" else self._rooms[key], order, *details)

    def work(self) -> None:
        """Run a batch of the blocks that wait."""
        due, end = self.due, time.monotonic() + BATCH
        while due and time.monotonic() < end:
            del due[room := next(iter(due))]
            try:
                if room.step():
                    due[room] = None
            except Exception as error:
                room.fail(error)

    def close(self) -> None:
        with LOCK:
            for room in self._rooms.values():
                self._do(room, "save")
                room.stop()
        rawmics.wait()

    def _warm(self) -> None:
        warm_up()
        with LOCK:
            self._emit("", "warm")

    def _do(self, room: Room, order: str, *details: Any) -> None:
        self.due[room] = None
        try:
            getattr(room, order)(*details)
        except Exception as error:
            room.fail(error)


def main() -> None:
    """Be a worker until the daemon hangs up."""
    logs.start()
    link = Link.to_parent()
    worker = Worker(link.send)
    try:
        while True:
            orders = link.receive(wait=not worker.due)
            with LOCK:
                link.hold()
                for order in orders:
                    worker.post(*order)
                worker.work()
                link.release()
    except EOFError:
        worker.close()
    leave()


if __name__ == "__main__":
    main()
