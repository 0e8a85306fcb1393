"""Which process runs which room, and starting again what fails."""

import logging
import pickle
import select
import socket
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from rtbss import InputError
from rtbss_daemon.config.service import RoomConfig
from rtbss_daemon.endpoints.publisher import Publisher
from rtbss_daemon.link import Child
from rtbss_daemon.rooms.room import LOCK
from rtbss_daemon.rooms.saved import Saved, new_id
from rtbss_daemon.rooms.worker import Worker
from rtbss_daemon.service.store import Store, Written, done

TICK = 0.25  # s
HUNG_TICKS = 40  # without a word from a worker; counted, so that a suspended machine kills nothing
FIRST_RETRY, LAST_RETRY = 0.25, 30.0  # s; doubled for as long as a room fails soon after starting
GOODBYE = 0.9  # s for workers to finish their files
REAPING = 0.5  # s more for those that have to be killed

Answer = Callable[[list[bytes], str | None], object]  # to a client, with an error

log = logging.getLogger(__name__)


@dataclass
class Entry:
    """A room, as the supervisor knows it."""

    name: str
    config: RoomConfig
    saved: Saved
    written: Written = field(default_factory=done)  # of its last change in the store
    key: str = field(default_factory=new_id)  # of its present run, and of that run's first session
    worker: Child | Worker | None = None
    start_at: float | None = 0.0  # None while it runs, and once it has ended
    started: float = 0.0
    retry: float = FIRST_RETRY
    restarts: int = 0
    kept: dict[str, Any] = field(default_factory=dict)  # what it hands on to its next run
    leaving: Future[None] | None = None  # done once it has been handed over

    @property
    def configured(self) -> bool:
        """And not added by request."""
        return self.saved.added is None

    @property
    def is_stored(self) -> bool:
        """A configured file plays from its start in every run, and has nothing to store."""
        return not (self.configured and self.config.input)


class Supervisor:
    """With no `workers`, rooms run in this process, whose threads call in with the `LOCK`.

    `reply` is called from any thread.
    """

    def __init__(
        self,
        publisher: Publisher,
        workers: int,
        *,
        reply: Answer,
        refuse: Answer,
        finished: Callable[[Entry, str | None, bool], bool],
        store: Store | None = None,
    ) -> None:
        self.store = store or Store()
        self.rooms: dict[str, Entry] = {}
        self.workers: dict[Child, int] = {}  # and the ticks since each was heard
        self._publisher, self._most_workers = publisher, workers
        self._reply, self._refuse, self._finished = reply, refuse, finished
        self._running: dict[str, Entry] = {}
        self._own: Worker | None = None
        self._dying: list[Child] = []
        self._warmed = 0  # workers

    @property
    def is_warm(self) -> bool:
        return self._warmed >= self._most_workers

    def warm(self) -> None:
        """Have workers load the engine before they get rooms: one first, which may compile it."""
        try:
            while len(self.workers) < (self._most_workers if self._warmed else 1):
                self.workers[worker := Child(Worker.__module__)] = 0
                worker.post("warm", "")
        except OSError as error:
            log.warning("cannot start a worker process: %s", error.strerror)

    def add(self, name: str, config: RoomConfig, added: dict[str, Any] | None = None) -> Entry:
        """The room starts at the next `start_due`, with what the store has on it.

        `added` is the table of the request that added it.
        """
        entry = self.rooms[name] = Entry(name, config, Saved.blank(name, config.settings, added))
        if entry.is_stored and (old := self.store.rooms.get(name)):
            entry.saved = old.under(config.settings).but(added=added)
        self._begin(entry)
        self._save(entry, entry.saved)
        return entry

    def configure(self, rooms: Mapping[str, RoomConfig]) -> set[str]:
        """Have these as the configured rooms, and return those that are new or have changed."""
        for entry in list(self.rooms.values()):
            if entry.configured and entry.name not in rooms:
                self.remove(entry)
        changed = set()
        for name, config in rooms.items():
            old = self.rooms.get(name)
            if old and old.config.model_copy(update={"keys": config.keys}) == config:
                if not old.configured:
                    self._save(old, old.saved.but(added=None))
                continue
            if old:
                self._stop(old)
            self.add(name, config)
            changed.add(name)
        return changed

    def find(self, name: str) -> Entry:
        if name not in self.rooms:
            raise InputError(f"there is no room {name!r:.80}; see `rtbss rooms list`")
        return self.rooms[name]

    def remove(self, entry: Entry) -> None:
        self._publisher.report(entry.name, "ended", "removed")
        self.drop(entry.name)
        if entry.is_stored:
            entry.written = self.store.erase(entry.name)

    def hand_over(self, name: str) -> Future[None]:
        """Let a room finish what it has been sent, save it, and drop it."""
        handed = Future[None]()
        handed.set_running_or_notify_cancel()
        if entry := self.rooms.get(name):
            entry.leaving = handed
            if entry.worker:
                self.post(entry, "hand_over")
            else:
                self.drop(name)
        else:
            handed.set_result(None)
        return handed

    def drop(self, name: str) -> None:
        """Stop a room without a word, as it goes on elsewhere."""
        if entry := self.rooms.pop(name, None):
            self._stop(entry)
            self._publisher.forget(name)
            if entry.leaving:
                entry.leaving.set_result(None)

    def reset(self, entry: Entry, client: list[bytes]) -> None:
        """A room that is not running has people to erase too."""
        if entry.worker:
            self.post(entry, "request", client, "reset", new_id())
        else:
            self._save(entry, entry.saved.forgotten())
            self.answer(entry.written, client)

    def answer(self, written: Written, client: list[bytes], error: str | None = None) -> None:
        """Reply once the store has a change, so that a kill undoes nothing agreed."""
        written.add_done_callback(lambda done: self._reply(client, error or done.result()))

    def post(self, entry: Entry, kind: str, *details: Any) -> None:
        if entry.worker is None:
            status = self._publisher.states[entry.name]["health"]["status"]
            raise InputError(f"the room {entry.name!r} is not running ({status}); see its state")
        entry.worker.post(kind, entry.key, *details)

    def start_due(self) -> None:
        now = time.monotonic()
        for entry in self.rooms.values():
            if entry.start_at is not None and entry.start_at <= now:
                if entry.restarts:
                    entry.key = new_id()
                    self._begin(entry)
                entry.start_at, entry.started = None, now
                try:
                    entry.worker = self._idlest()
                except OSError as error:
                    self._finish(entry, f"cannot start a worker process: {error.strerror}", False)
                    continue
                self._running[entry.key] = entry
                self.post(
                    entry, "start", pickle.dumps(entry.config), entry.kept, entry.saved.text()
                )

    def hear(self, worker: Child) -> None:
        """Act on what a worker has sent."""
        try:
            events = worker.receive()
        except EOFError:
            self._bury(worker, "its worker process died")
            return
        self.workers[worker] = 0
        for event in events:
            self._on_event(*event)

    def tick(self) -> None:
        self._dying = [worker for worker in self._dying if worker.process.poll() is None]
        if self._own:
            self._own.post("tick", "")
        for worker in list(self.workers):
            worker.post("tick", "")
            self.workers[worker] += 1
            if self.workers[worker] > HUNG_TICKS:
                self._bury(worker, "its worker process hung")

    def flush(self) -> bool:
        """Get what was posted under way. Returns whether this process has more to do at once."""
        for worker in self.workers:
            if worker.unsent:
                worker.flush()
        if self._own:
            self._own.work()
        return bool(self._own and self._own.due)

    def close(self) -> None:
        """Call it without the `LOCK`."""
        deadline = time.monotonic() + GOODBYE
        for worker in self.workers:
            worker.socket.shutdown(socket.SHUT_WR)
        if self._own:
            self._own.close()
            with LOCK:
                self._running.clear()
        for worker in self.workers:
            self._hear_out(worker, deadline)
            worker.wait(deadline - time.monotonic())
            worker.kill()
        for worker in self.workers:
            worker.wait(deadline + REAPING - time.monotonic())

    def _hear_out(self, worker: Child, deadline: float) -> None:
        """A worker saves its rooms as it ends."""
        poller = select.poll()
        poller.register(worker.socket, select.POLLIN)
        with suppress(EOFError):
            while (left := deadline - time.monotonic()) > 0 and poller.poll(1000 * left):
                with LOCK:
                    for key, kind, *details in worker.receive():
                        if kind == "save":
                            self._on_event(key, kind, *details)

    def _begin(self, entry: Entry) -> None:
        if entry.config.input:
            entry.saved = entry.saved.forgotten()
        settings = entry.saved.applied(entry.config.settings)
        config = entry.config.model_copy(update={"settings": settings})
        self._publisher.begin(entry.name, config, entry.key, entry.restarts, entry.saved.roster)

    def _save(self, entry: Entry, saved: Saved) -> None:
        entry.saved = saved
        if entry.is_stored:
            entry.written = self.store.put(saved)

    def _idlest(self) -> Child | Worker:
        if not self._most_workers:
            self._own = self._own or Worker(self._on_event)
            return self._own
        load = [entry.worker for entry in self._running.values()]
        if len(self.workers) < self._most_workers and all(each in load for each in self.workers):
            try:
                self.workers[Child(Worker.__module__)] = 0
            except OSError as error:
                if not self.workers:
                    raise
                log.warning("cannot start another worker process: %s", error.strerror)
        return min(self.workers, key=load.count)

    def _on_event(self, key: str, kind: str, *details: Any) -> None:
        if entry := self._running.get(key):
            if kind == "publish":
                self._publisher.publish(entry.name, *details)
            elif kind == "reply":
                self.answer(entry.written, *details)
            elif kind == "save":
                self._save(entry, Saved.read(details[0]).but(added=entry.saved.added))
            elif kind == "keep":
                entry.kept |= details[0]
            elif kind == "rejected":
                self._reject(entry, *details)
            else:
                self._finish(entry, *details)
        elif kind == "reply":
            self._reply(*details)
        elif kind == "warm":
            self._warmed += 1
            self.warm()

    def _reject(self, entry: Entry, sender: bytes, error: str | None) -> None:
        self._publisher.reject(entry.name)
        if error:
            self._refuse([sender], error)

    def _finish(self, entry: Entry, error: str | None, bad_input: bool) -> None:
        if entry.leaving:
            self.drop(entry.name)
            return
        self._stop(entry)
        self._publisher.report(entry.name, "failed" if error else "ended", error or "")
        if not error and entry.is_stored:
            self.store.erase(entry.name)
        if not self._finished(entry, error, bad_input) and error:
            now = time.monotonic()
            if now - entry.started > LAST_RETRY:
                entry.retry = FIRST_RETRY
            log.error("%s: failed: %s; starting again in %g s", entry.name, error, entry.retry)
            entry.start_at, entry.retry = now + entry.retry, min(2 * entry.retry, LAST_RETRY)
            entry.restarts += 1

    def _stop(self, entry: Entry) -> None:
        if self._running.pop(entry.key, None):
            self.post(entry, "stop")
        entry.worker = None

    def _bury(self, worker: Child, cause: str) -> None:
        del self.workers[worker]
        worker.kill()
        self._dying.append(worker)
        for entry in list(self._running.values()):
            if entry.worker is worker:
                self._finish(entry, cause, False)
