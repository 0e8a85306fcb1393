"""This daemon's part in a cluster: it takes rooms that are free, and hands its own over."""

import asyncio
import logging
import threading
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Collection
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

from rtbss_daemon.config.service import ClusterConfig, Config
from rtbss_daemon.errors import explain
from rtbss_daemon.rooms.saved import Saved
from rtbss_daemon.service.cluster import api
from rtbss_daemon.service.cluster.api import FAILURES
from rtbss_daemon.service.cluster.leases import ADDED, RETRY, Leases, Seen
from rtbss_daemon.service.cluster.vault import Held, Vault
from rtbss_daemon.service.inbox import Inbox
from rtbss_daemon.service.supervisor import Supervisor

PAUSE = 0.01  # s between two looks at the Leases, at least
UNCLAIMED = 0.5  # s after which any daemon takes a room, and not only the idlest
ORPHANED = 300.0  # s after which a free room that is no longer configured is erased
SHUNNED = 30.0  # s for which a room that cannot run here is left to the others
AT_ONCE = 8  # rooms that are handed over, so that each is away only briefly
TAKING = 1.5  # s to wait for another daemon to take a room
DRAINING = 25.0  # s; Kubernetes kills after 30
LINGER = 1.0  # s for the last senders to learn how far their rooms got

log = logging.getLogger(__name__)


class Member:
    """Its thread talks to Kubernetes. Whatever touches a room goes through the `inbox`."""

    def __init__(self, config: Config, cluster: ClusterConfig, folder: Path, inbox: Inbox) -> None:
        self.config, self._folder, self._inbox = config, folder, inbox
        self._settled = time.monotonic() + cluster.settle
        self._loop = asyncio.new_event_loop()
        # A client for each, so that no renewal waits behind the rooms' Secrets.
        self._leases = Leases(api.connect(cluster), cluster.lease)
        self.store = Vault(api.connect(cluster), self._loop, self._leases.hold)
        self.unplaced = 0  # rooms that have no daemon
        self._jobs: dict[str, asyncio.Task[None]] = {}  # by room
        self._turns = asyncio.Semaphore(2 * AT_ONCE)  # of those jobs
        self._free: dict[str, float] = {}  # since when
        self._shunned: dict[str, float] = {}  # until when
        self._draining = False

    def start(self, supervisor: Supervisor) -> Future[None]:
        """The result comes once it has drained."""
        self._supervisor = supervisor
        threading.Thread(target=self._loop.run_forever, name="cluster", daemon=True).start()
        return asyncio.run_coroutine_threadsafe(self._run(), self._loop)

    def drain(self) -> None:
        """Only leaves word, so a signal may call it."""
        self._draining = True

    def guard(self) -> None:
        """Call it before anything is published. Without the Lease, every room stops at once."""
        if self.store.held and not self._leases.hold():
            self._stop_rooms()

    def is_ready(self) -> bool:
        """Whether the other daemons know that this one takes rooms."""
        seen = self._leases.daemons.get(self._leases.me)
        return bool(seen and seen.places) and self._leases.are_known() and not self._draining

    def rooms(self) -> Collection[str] | None:
        """Those of all daemons, unless this one is cut off and cannot tell."""
        return self._leases.rooms if self._leases.are_known() else None

    def add(self, saved: Saved) -> Future[str | None]:
        """The result is the cause of a refusal, if any."""
        return asyncio.run_coroutine_threadsafe(self._add(saved), self._loop)

    async def _run(self) -> None:
        leases = self._leases
        async with asyncio.TaskGroup() as self._tasks:
            always = leases.follow(), leases.bury(), leases.keep(self._on_revoked), self._tend()
            tasks = [self._tasks.create_task(each) for each in always]
            while not self._draining:
                await asyncio.sleep(RETRY / 5)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._drain(), DRAINING)
            for task in (*tasks, *self._jobs.values()):
                task.cancel()
        await self._in_main(self._stop_rooms)
        with suppress(*FAILURES):
            await asyncio.wait_for(leases.leave(), 1)

    async def _tend(self) -> None:
        leases = self._leases
        while True:
            leases.changed.clear()
            settled = self._supervisor.is_warm and time.monotonic() > self._settled
            leases.places = self.config.max_rooms * (settled and not self._draining)
            if leases.are_known():
                self._review()
            await asyncio.sleep(PAUSE)
            with suppress(TimeoutError):
                await asyncio.wait_for(leases.changed.wait(), RETRY)

    def _review(self) -> None:
        """Make what runs here match the Leases, and claim this daemon's share of what is free."""
        leases, now = self._leases, time.monotonic()
        mine = {room for room, seen in leases.rooms.items() if seen.holder == leases.me}
        for room in set(self.store.held) - mine:
            self._begin(room, self._in_main, self._drop, room)
        for room in mine - set(self.store.held):
            self._begin(room, self._take, room, leases.me)
        for room in self.config.rooms.keys() - leases.rooms.keys():
            self._begin(room, leases.create, room, None, False)
        loads = Counter(seen.holder for seen in leases.rooms.values())
        free = sorted(
            room for room, seen in leases.rooms.items() if seen.holder not in leases.daemons
        )
        self._free, self.unplaced = {room: self._free.get(room, now) for room in free}, len(free)
        self._shunned = {room: until for room, until in self._shunned.items() if until > now}
        vacant = leases.places - len(mine | (self._jobs.keys() & free))
        for room in free:
            others = [name for name, seen in leases.daemons.items() if loads[name] < seen.places]
            idlest = min(others, key=lambda name: (loads[name], name), default=None)
            loads[idlest] += 1
            if room not in self.config.rooms and ADDED not in leases.rooms[room].notes:
                wait = ORPHANED
            else:
                wait = 0 if idlest == leases.me else UNCLAIMED
            if vacant > 0 and now - self._free[room] >= wait and room not in self._shunned:
                vacant -= self._begin(room, self._claim, room, leases.rooms[room])

    def _begin(self, room: str, job: Callable[..., Awaitable[Any]], *arguments: Any) -> bool:
        """One job at a time for each room. What fails is found undone at a later review."""

        async def run() -> None:
            try:
                async with self._turns:
                    await job(*arguments)
            except FAILURES as error:
                if api.code(error) != api.CONFLICT:
                    self._leases.complain(error)
                await asyncio.sleep(RETRY)
            finally:
                del self._jobs[room]
                self._leases.changed.set()

        if begun := room not in self._jobs:
            self._jobs[room] = self._tasks.create_task(run())
        return begun

    async def _claim(self, room: str, seen: Seen) -> None:
        await self._leases.give(seen, self._leases.me)
        await self._until(lambda: self._leases.rooms.get(room) != seen)

    async def _take(self, room: str, me: str) -> None:
        if self._draining or room in self._shunned:
            return await self._release(room)
        text = await self.store.read(room, held := Held())
        try:
            await self._in_main(self._start, room, me, held, text)
        except (ValueError, OSError) as error:
            log.error("%s: left to the other daemons: %s", room, explain(error))
            self._shunned[room] = time.monotonic() + SHUNNED

    async def _release(self, room: str) -> None:
        if (seen := self._leases.rooms.get(room)) and seen.holder == self._leases.me:
            await self._leases.give(seen, None)
            await self._until(lambda: self._leases.rooms.get(room) != seen)

    async def _add(self, saved: Saved) -> str | None:
        leases, room = self._leases, saved.room
        if len(leases.rooms) >= (places := sum(seen.places for seen in leases.daemons.values())):
            return (
                f"the daemons that are ready hold at most {places} rooms; "
                "wait for them, add a daemon, or raise max_rooms"
            )
        refusal: asyncio.Future[str | None] = self._loop.create_future()

        async def create() -> None:
            """The Lease reserves the name, and is set free once the Secret says what to run."""
            held = Held()
            try:
                seen = await leases.create(room, leases.me, True)
                await self._in_main(self._hold, room, held, saved)
                await self.store.store(room, held)
                await leases.give(seen, None)
                await self._until(lambda: leases.rooms.get(room, seen).version != seen.version)
                refusal.set_result(None)
            except FAILURES as error:
                refusal.set_result(taken if api.code(error) == api.CONFLICT else api.cause(error))
            finally:
                if self.store.held.get(room) is held:
                    await self._in_main(self.store.let_go, room)

        taken = f"there is a room {room!r} already; remove it first"
        await self._until(lambda: room not in self._jobs)
        if not self._begin(room, create):
            return taken
        if await refusal is None:
            await self._until(lambda: self._is_placed(room))
        return refusal.result()

    async def _drain(self) -> None:
        log.info("handing the rooms over")
        self._leases.places = 0
        with suppress(*FAILURES):
            await asyncio.wait_for(self._leases.renew(), TAKING)
        while self.store.held or self._jobs:
            for room in list(self.store.held):
                if len(self._jobs) < AT_ONCE:
                    self._begin(room, self._hand_over, room)
            await asyncio.sleep(PAUSE)
        await asyncio.sleep(LINGER)

    async def _hand_over(self, room: str) -> None:
        await asyncio.wrap_future(await self._in_main(self._supervisor.hand_over, room))
        if held := self.store.held.get(room):
            await self.store.store(room, held)
            await self._in_main(self.store.let_go, room)
            await self._release(room)
            if any(seen.places for seen in self._leases.daemons.values()):
                await self._until(lambda: self._is_placed(room))

    def _is_placed(self, room: str) -> bool:
        seen = self._leases.rooms.get(room)
        return bool(seen and seen.holder in self._leases.daemons)

    async def _until(self, condition: Callable[[], bool]) -> None:
        """Or a moment at most."""
        deadline = time.monotonic() + TAKING
        while not condition() and time.monotonic() < deadline:
            await asyncio.sleep(PAUSE)

    async def _on_revoked(self) -> None:
        await self._in_main(self._stop_rooms)

    async def _in_main[T](self, call: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.wrap_future(self._inbox.post(call, *arguments))

    # These run in the main thread.

    def _start(self, room: str, me: str, held: Held, text: bytes) -> None:
        if me != self._leases.me or not self._leases.hold():
            return
        saved = Saved.salvage(text, room) if text else None
        config, added = self.config.rooms.get(room), None
        if not config and saved and (added := saved.added) is not None:
            config = self.config.requested(added, self._folder)
        held.written = saved
        self._hold(room, held, saved)
        if config:
            self._supervisor.add(room, config, added)
            self._supervisor.start_due()
        else:
            log.info("%s: erased, as it is no longer configured", room)
            self.store.erase(room)

    def _hold(self, room: str, held: Held, saved: Saved | None) -> None:
        self.store.held[room] = held
        if saved:
            self.store.rooms[room] = saved

    def _drop(self, room: str) -> None:
        self._supervisor.drop(room)
        self.store.let_go(room)

    def _stop_rooms(self) -> None:
        if self._supervisor.rooms:
            log.warning("stopped every room, as this daemon's Lease has run out")
        for room in list(self.store.held):
            self._drop(room)
