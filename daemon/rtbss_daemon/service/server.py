"""The daemon's main thread: waits on its endpoints and its workers, and keeps time."""

import functools
import importlib.util
import logging
import math
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, closing
from pathlib import Path

import zmq

from rtbss import InputError
from rtbss_daemon.config.service import Config
from rtbss_daemon.endpoints.publisher import Publisher
from rtbss_daemon.endpoints.rights import Rights
from rtbss_daemon.endpoints.sockets import Socket, Sockets
from rtbss_daemon.errors import explain
from rtbss_daemon.rooms.room import LOCK
from rtbss_daemon.service.control import ControlEndpoint, reply
from rtbss_daemon.service.inbox import Inbox
from rtbss_daemon.service.ingest import Ingest
from rtbss_daemon.service.store import open_store
from rtbss_daemon.service.supervisor import TICK, Entry, Supervisor
lazy from rtbss_daemon.endpoints.metrics import serve_metrics
lazy from rtbss_daemon.service.cluster.member import Member

TIDY_EVERY = 5.0  # s
HUNG = 10.0  # s without a tick

log = logging.getLogger(__name__)


class Server:
    """`load` reads the configuration. With `wait`, rooms start when the first subscriber has come.

    `stop` and `reload` only leave word, so signals and other threads may call them.
    """

    def __init__(
        self, load: Callable[[], Config], folder: Path = Path(), *, wait: bool = False
    ) -> None:
        self._load, self._folder, self._wait = load, folder, wait
        self._first = self._config = load()
        self._stopping = self._reloading = False
        self._error: str | None = None
        self._ended: set[str] = set()  # the configured rooms whose file is over
        self._member: Member | None = None
        self._drained = Future[None]()
        self._next_tick = time.monotonic()

    def stop(self) -> None:
        """A daemon of a cluster first hands its rooms over."""
        if self._member:
            self._member.drain()
        else:
            self._stopping = True

    def reload(self) -> None:
        self._reloading = True

    def run(self) -> None:
        """Serve until `stop`, or until the configured rooms, if all play files, have ended."""
        config = self._config
        with ExitStack() as stack:
            self._sockets = sockets = Sockets(config)
            stack.callback(sockets.close)
            self._publisher = publisher = Publisher(sockets, config.max_rooms)
            control = sockets.open("control", zmq.ROUTER, rcvhwm=16, sndhwm=16)
            send = sockets.open("send", zmq.ROUTER, rcvhwm=200, sndhwm=4)
            self._inbox = inbox = stack.enter_context(closing(Inbox()))
            self._member = member = self._join(inbox)
            store = stack.enter_context(closing(member.store if member else open_store(config)))
            self._supervisor = supervisor = Supervisor(
                publisher,
                config.workers,
                reply=functools.partial(inbox.post, reply, control),
                refuse=functools.partial(reply, send),
                finished=self._ends_on,
                store=store,
            )
            stack.callback(supervisor.close)
            self._ingest = Ingest(send, sockets, supervisor, publisher, member)
            self._control = ControlEndpoint(
                control, sockets, supervisor, publisher, config, self._folder, member
            )
            if config.endpoints.metrics:
                probes = {"/live": self._is_alive, "/ready": self._is_ready}
                unplaced = (lambda: member.unplaced) if member else None
                serve_metrics(config.endpoints.metrics, publisher, probes, unplaced)
            if member:
                self._drained = member.start(supervisor)
            else:
                supervisor.configure(config.rooms)
                self._control.bring_back()
                if not supervisor.rooms:
                    log.info("the configuration has no rooms; add one with `rtbss rooms add`")
            self._loop()
        if self._drained.done():
            self._drained.result()  # raises what went wrong in its thread
        if self._error:
            raise InputError(self._error)

    def _join(self, inbox: Inbox) -> Member | None:
        if not self._config.cluster:
            return None
        if not importlib.util.find_spec("lightkube"):
            raise InputError("a cluster needs lightkube; install rtbss with the extra [cluster]")
        return Member(self._config, self._config.cluster, self._folder, inbox)

    def _is_alive(self) -> bool:
        return time.monotonic() < self._next_tick + HUNG

    def _is_ready(self) -> bool:
        return self._member.is_ready() if self._member else self._is_alive()

    def _loop(self) -> None:
        publisher, supervisor = self._publisher, self._supervisor
        readers: dict[Socket | int, Callable[[], None]] = {
            self._sockets.questions: self._admit,
            self._ingest.socket: self._ingest.receive,
            self._control.socket: self._control.receive,
            self._inbox.fd: self._inbox.run,
            publisher.fd: publisher.greet,
        }
        next_tidy, busy = 0.0, False
        fixed = [(source, zmq.POLLIN) for source in readers]
        while not self._stopping and not self._drained.done():
            with LOCK:
                workers = {worker.socket.fileno(): worker for worker in supervisor.workers}
            watched = [
                (fd, zmq.POLLIN | zmq.POLLOUT if worker.unsent else zmq.POLLIN)
                for fd, worker in workers.items()
            ]
            timeout = 0 if busy else max(0, math.ceil(1000 * (self._next_tick - time.monotonic())))
            ready = zmq.zmq_poll(fixed + watched, timeout)
            if self._reloading:
                self._reload()
            with LOCK:
                for source, events in ready:
                    self._guard()
                    if source in readers:
                        readers[source]()
                    elif events != zmq.POLLOUT:
                        supervisor.hear(workers[source])
                self._guard()
                if (now := time.monotonic()) >= self._next_tick:
                    self._next_tick = now + TICK
                    publisher.tick()
                    supervisor.tick()
                    if publisher.subscribed or not self._wait:
                        supervisor.start_due()
                if now >= next_tidy:
                    next_tidy = now + TIDY_EVERY
                    supervisor.store.tidy()
                    if self._member:
                        supervisor.warm()
                busy = supervisor.flush()
                publisher.greet()  # a send can swallow the signal on its descriptor

    def _guard(self) -> None:
        if self._member:
            self._member.guard()

    def _admit(self) -> None:
        """A subscription that waited past its client's leaving could pass to the one let in."""
        self._publisher.greet()
        self._sockets.answer()

    def _reload(self) -> None:
        """Every file is read before anything changes."""
        self._reloading = False
        try:
            config = self._load()
            rights = Rights(config)
        except (ValueError, OSError) as error:
            log.error("the configuration stays as it was: %s", explain(error))
            return
        with LOCK:
            before = self._sockets.admit(rights)
            self._publisher.subscriptions.review(before)
            self._ingest.review()
            self._control.review()
            self._config = self._control.config = config
            rooms = config.rooms
            if self._member:
                self._member.config = config
                rooms = {name: rooms[name] for name in rooms.keys() & self._supervisor.rooms}
            self._ended -= self._supervisor.configure(rooms)
        log.info("read the configuration again")
        for key, setting in _fixed(config).items():
            if setting != _fixed(self._first)[key]:
                log.warning("the change to %s takes effect when the daemon starts again", key)

    def _ends_on(self, room: Entry, error: str | None, bad_input: bool) -> bool:
        """Whether the daemon ends because a room has. Its only room ends it by bad input too."""
        if not room.configured or self._member:
            return False
        if error:
            if self._config.max_rooms == 1 and (bad_input or room.config.input):
                self._error, self._stopping = error, True
        else:
            self._ended.add(room.name)
            self._stopping |= self._ended >= self._config.rooms.keys()
        return self._stopping


def _fixed(config: Config) -> dict[str, object]:
    """What cannot change while the daemon runs."""
    daemon = config.keys and config.keys.daemon
    fixed = {key: getattr(config, key) for key in ("endpoints", "workers", "state", "cluster")}
    return fixed | {"keys.daemon": daemon}
