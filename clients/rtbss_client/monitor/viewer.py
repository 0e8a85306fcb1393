"""One open page, and the voice that it has chosen."""

import asyncio
import struct
from contextlib import suppress
from copy import copy
from typing import Literal

from aiohttp import web
from pydantic import BaseModel

from rtbss_client.access import NoDaemonError
from rtbss_client.audio.loudness import Leveller
from rtbss_client.items import Block
from rtbss_client.subscriber import AsyncSubscriber

BACKLOG = 1000  # messages held for a browser that does not keep up; then the oldest go
PULSE = 0.5  # s; link.js counts on it


class Choice(BaseModel):
    """What a page wants to hear: a talker's id, all talkers, or the first mic."""

    endpoint: str
    room: str
    session: str
    voice: int | Literal["clean", "mic"]

    def pcm(self, block: Block, leveller: Leveller) -> bytes:
        if self.voice == "mic":
            samples = leveller.level({0: block.mic}, block.rate)[0]
        elif self.voice == "clean":
            samples = leveller(block).clean
        else:
            samples = leveller(block).voice(self.voice)
        return samples.astype("<f4").tobytes()


class Viewer:
    def __init__(self, socket: web.WebSocketResponse) -> None:
        self.socket = socket
        self._outbox: asyncio.Queue[str | bytes] = asyncio.Queue(BACKLOG)

    def post(self, message: str | bytes) -> None:
        if self._outbox.full():
            self._outbox.get_nowait()
        self._outbox.put_nowait(message)

    async def hear(self, subscriber: AsyncSubscriber, request: str) -> None:
        """Play what the page has chosen. Only while someone listens is any audio decoded."""
        with suppress(ValueError, NoDaemonError):  # it is no choice, or its room has gone
            choice = Choice.model_validate_json(request)
            if choice.endpoint in subscriber.endpoints and subscriber.room in (None, choice.room):
                one_room, leveller = copy(subscriber), Leveller()
                one_room.endpoints, one_room.room = (choice.endpoint,), choice.room
                async for block in one_room.audio():
                    if block.session == choice.session:
                        self.post(struct.pack("<I", block.rate) + choice.pcm(block, leveller))

    async def pulse(self, message: str) -> None:
        """Say it again and again, so that the page can tell our silence from a daemon's."""
        while True:
            await asyncio.sleep(PULSE)
            self.post(message)

    async def deliver(self) -> None:
        with suppress(ConnectionError):
            while message := await self._outbox.get():
                if isinstance(message, str):
                    await self.socket.send_str(message)
                else:
                    await self.socket.send_bytes(message)
