"""A Lease for each daemon, which it renews, and one for each room, which names its daemon.

A room is free once its daemon's Lease is gone. Others revoke that only when they have seen it
unchanged for its whole duration, and by then its daemon has stopped its rooms. Every change names
the version that it replaces, so a view that is out of date can do no harm.
"""

import asyncio
import logging
import math
import re
import socket
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple, Self

from lightkube import AsyncClient
from lightkube.models.coordination_v1 import LeaseSpec
from lightkube.resources.coordination_v1 import Lease
from lightkube.types import PatchType

from rtbss_daemon.rooms.saved import key_of, new_id
from rtbss_daemon.service.cluster import api
from rtbss_daemon.service.cluster.api import FAILURES

ROOM, ADDED, PLACES = "rtbss/room", "rtbss/added", "rtbss/places"  # annotations
RENEWALS = 8  # in a Lease's duration, for the last of which its daemon has stopped already
LOOK_EVERY = 0.05  # s
RETRY = 0.25  # s

log = logging.getLogger(__name__)


class Seen(NamedTuple):
    """A Lease, and when this daemon first saw that version of it."""

    name: str
    version: str | None
    holder: str | None
    seconds: int
    notes: dict[str, str]
    at: float

    @classmethod
    def of(cls, lease: Lease) -> Self:
        meta, spec = lease.metadata or api.metadata("", {}), lease.spec or LeaseSpec()
        terms = spec.holderIdentity, spec.leaseDurationSeconds or 0, meta.annotations or {}
        return cls(meta.name or "", meta.resourceVersion, *terms, time.monotonic())

    @property
    def places(self) -> int:
        """The most rooms that a daemon will have; 0 while it takes none."""
        return int(self.notes.get(PLACES, 0))


class Leases:
    """`changed` is set when anything but a renewal has happened."""

    def __init__(self, client: AsyncClient, seconds: int) -> None:
        self.daemons: dict[str, Seen] = {}  # those not revoked
        self.rooms: dict[str, Seen] = {}  # by the room's own name
        self.changed = asyncio.Event()
        self.me, self.places = "", 0
        self._client, self._seconds = client, seconds
        self._until = self._heard = -math.inf
        self._revoked: set[str] = set()
        self._trouble = ""

    def hold(self) -> bool:
        """Whether this daemon may run rooms at this moment. Any thread may ask."""
        return time.monotonic() < self._until

    def are_known(self) -> bool:
        """Whether the view is fresh too."""
        return self.hold() and time.monotonic() - self._heard < self._seconds

    async def follow(self) -> None:
        """Keep the view. This daemon's own renewals show that the watch is alive."""
        while True:
            try:
                listing = self._client.list(Lease, labels=dict(api.LABELS))
                found = [lease async for lease in listing]
                rooms: dict[str, Seen] = {}
                self.daemons = {}
                for lease in found:
                    self._note(Seen.of(lease), rooms, gone=False)
                self.rooms = rooms
                self.changed.set()
                changes = self._client.watch(
                    Lease, labels=dict(api.LABELS), resource_version=listing.resourceVersion
                )
                async with asyncio.timeout(self._seconds) as patience:
                    async for kind, lease in changes:
                        patience.reschedule(asyncio.get_running_loop().time() + self._seconds)
                        self._note(Seen.of(lease), rooms, gone=kind == "DELETED")
            except FAILURES as error:
                if api.code(error):
                    self.complain(error)
                await asyncio.sleep(RETRY)

    async def keep(self, stop_rooms: Callable[[], Awaitable[None]]) -> None:
        """Renew this daemon's Lease. Once it is revoked, join again under a new name."""
        while True:
            began = time.monotonic()
            try:
                async with asyncio.timeout(self._seconds / 2):
                    await (self.renew() if self.me else self._join())
                self._trouble = ""
            except FAILURES as error:
                if self.me and api.code(error) in (api.NOT_FOUND, api.UNMET):
                    self._until, self.me = -math.inf, ""
                    await stop_rooms()
                else:
                    self.complain(error)
            await asyncio.sleep(began + self._seconds / RENEWALS - time.monotonic())

    async def renew(self) -> None:
        began = time.monotonic()
        changes = [
            {"op": "test", "path": "/spec/holderIdentity", "value": self.me},
            {"op": "add", "path": "/spec/renewTime", "value": _now()},
            {"op": "add", "path": "/metadata/annotations", "value": {PLACES: str(self.places)}},
        ]
        await self._client.patch(Lease, me := self.me, changes, patch_type=PatchType.JSON)
        if me == self.me:
            self._until = max(self._until, began + self._seconds * (1 - 1 / RENEWALS))

    async def leave(self) -> None:
        """Call it once no room runs."""
        if self.me:
            await self._client.delete(Lease, self.me)

    async def bury(self) -> None:
        """Revoke the Leases that have run out."""
        while True:
            await asyncio.sleep(LOOK_EVERY)
            for seen in list(self.daemons.values()):
                if time.monotonic() - seen.at > seen.seconds and self.are_known():
                    with suppress(*FAILURES):
                        await self.give(seen, None)
                        log.warning("%s has fallen silent, so its rooms are free", seen.name)
            while self._revoked:
                with suppress(*FAILURES):
                    await self._client.delete(Lease, self._revoked.pop())

    async def create(self, room: str, holder: str | None, added: bool) -> Seen:
        meta = api.metadata(key_of(room), {ROOM: room} | ({ADDED: "true"} if added else {}))
        lease = Lease(metadata=meta, spec=LeaseSpec(holderIdentity=holder))
        return Seen.of(await self._client.create(lease))

    async def give(self, seen: Seen, holder: str | None) -> None:
        meta = api.metadata(seen.name, seen.notes, seen.version)
        await self._client.replace(Lease(metadata=meta, spec=LeaseSpec(holderIdentity=holder)))

    def complain(self, error: Exception) -> None:
        if self._trouble != (trouble := api.cause(error)):
            self._trouble = trouble
            log.warning("a request to Kubernetes failed: %s", trouble)

    async def _join(self) -> None:
        host = re.sub(r"[^a-z0-9]+", "-", socket.gethostname().lower())
        name = f"daemon-{host[:40].strip('-')}-{new_id()}"
        spec = LeaseSpec(holderIdentity=name, leaseDurationSeconds=self._seconds)
        await self._client.create(Lease(metadata=api.metadata(name, {}), spec=spec))
        self.me = name
        log.info("joined the cluster as %s", name)

    def _note(self, seen: Seen, rooms: dict[str, Seen], *, gone: bool) -> None:
        self._heard = seen.at
        table, key = (rooms, seen.notes[ROOM]) if ROOM in seen.notes else (self.daemons, seen.name)
        before = table.get(key)
        if table is self.daemons and not seen.holder and not gone:
            self._revoked.add(key)
            gone = True
        if gone:
            table.pop(key, None)
        else:
            table[key] = seen
        if gone or table is rooms or not before or before.notes != seen.notes:
            self.changed.set()


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
