"""A Secret for each room, with what a folder's file would hold. Its daemon alone touches it."""

import asyncio
import base64
from collections.abc import Callable
from dataclasses import dataclass, field

from lightkube import AsyncClient
from lightkube.resources.coordination_v1 import Lease
from lightkube.resources.core_v1 import Secret

from rtbss_daemon.rooms.saved import Saved, key_of
from rtbss_daemon.service.cluster import api
from rtbss_daemon.service.cluster.api import FAILURES
from rtbss_daemon.service.store import Store, Written, done

ENTRY = "room.json"


@dataclass
class Held:
    """A room that is this daemon's. `version` is its Secret's, if it has one."""

    version: str | None = None
    sure: bool = False  # of that version
    written: Saved | None = None
    erased: bool = False
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


class Vault(Store):
    """`rooms` has only what is `held`. Erasing a room deletes its Lease too."""

    def __init__(
        self, client: AsyncClient, loop: asyncio.AbstractEventLoop, may_write: Callable[[], bool]
    ) -> None:
        super().__init__()
        self.held: dict[str, Held] = {}
        self._client, self._loop, self._may_write = client, loop, may_write

    def let_go(self, room: str) -> None:
        """What is stored stays, for the next daemon."""
        self.held.pop(room, None)
        self.rooms.pop(room, None)
        self._behind.pop(room, None)

    async def read(self, room: str, held: Held) -> bytes:
        try:
            secret = await self._client.get(Secret, key_of(room))
        except FAILURES as error:
            if api.code(error) != api.NOT_FOUND:
                raise
            secret = Secret()
        held.version, held.sure = _version(secret), True
        return base64.b64decode((secret.data or {}).get(ENTRY, ""))

    async def store(self, room: str, held: Held) -> None:
        """Bring the Secret up to date. A daemon that had the room before names an older version."""
        async with held.turn:
            if not held.sure:
                await self.read(room, held)
            saved = self.rooms.get(room)
            if self.held.get(room) is not held or not self._may_write():
                raise ConnectionError("the room is no longer this daemon's")
            if saved is None and not held.erased:
                for kind in Secret, Lease:
                    await self._delete(kind, key_of(room))
                held.erased = True
            elif saved is not None and saved != held.written:
                meta, held.sure = api.metadata(key_of(room), {}, held.version), False
                write = self._client.replace if held.version else self._client.create
                data = {ENTRY: base64.b64encode(saved.text()).decode()}
                new = await write(Secret(metadata=meta, data=data))
                held.version, held.sure, held.written = _version(new), True, saved

    def _write(self, room: str, *, erase: bool) -> Written:
        if not (held := self.held.get(room)):
            return done()
        return asyncio.run_coroutine_threadsafe(self._try(room, held, erase), self._loop)

    async def _try(self, room: str, held: Held, erase: bool) -> str | None:
        try:
            await self.store(room, held)
        except FAILURES as error:
            if self.held.get(room) is held:
                self._failed(room, api.cause(error))
            return f"its saved people are not erased yet: {api.cause(error)}" if erase else None
        self._behind.pop(room, None)
        return None

    async def _delete(self, kind: type[Secret | Lease], name: str) -> None:
        try:
            await self._client.delete(kind, name)
        except FAILURES as error:
            if api.code(error) != api.NOT_FOUND:
                raise


def _version(secret: Secret) -> str | None:
    return secret.metadata.resourceVersion if secret.metadata else None
