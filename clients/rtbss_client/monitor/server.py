"""The page's files, and a WebSocket that carries states as JSON and the chosen voice as PCM."""

import asyncio
import os
import re
import secrets
import struct
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from importlib.resources import files
from typing import Literal

from aiohttp import WSCloseCode, WSMsgType, web
from aiohttp.typedefs import Handler
from pydantic import BaseModel

from rtbss_client.access import NoDaemonError
from rtbss_client.items import Block, State
from rtbss_client.subscriber import AsyncSubscriber

ADDRESS = "127.0.0.1"
HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")  # on any port, for SSH tunnels
TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}
BACKLOG = 1000  # messages held for a browser that does not keep up; then the oldest go


class Choice(BaseModel):
    """What a page wants to hear: a talker's id, all talkers, or the first mic."""

    endpoint: str
    room: str
    session: str
    voice: int | Literal["clean", "mic"]

    def pcm(self, block: Block) -> bytes:
        voice = self.voice
        samples = block.voice(voice) if isinstance(voice, int) else getattr(block, voice)
        return samples.astype("<f4").tobytes()


class Viewer:
    """One open page."""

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
                one_room = copy(subscriber)
                one_room.endpoints, one_room.room = (choice.endpoint,), choice.room
                async for block in one_room.audio():
                    if block.session == choice.session:
                        self.post(struct.pack("<I", block.rate) + choice.pcm(block))

    async def deliver(self) -> None:
        with suppress(ConnectionError):
            while message := await self._outbox.get():
                if isinstance(message, str):
                    await self.socket.send_str(message)
                else:
                    await self.socket.send_bytes(message)


class Site:
    """Everything is under a path that is the token, so the page needs no cookie to carry it."""

    def __init__(self, subscriber: AsyncSubscriber) -> None:
        self.token = secrets.token_urlsafe(24)
        self._subscriber = subscriber
        self._viewers: set[Viewer] = set()
        self._files = {
            file.name: file.read_bytes() for file in (files(__package__) / "page").iterdir()
        }
        self.app = web.Application(middlewares=[self._guard])
        self.app.router.add_get("/{token}/live", self._live)
        self.app.router.add_get("/{token}/{name:.*}", self._file)
        self.app.on_shutdown.append(self._hang_up)

    def show(self, state: State) -> None:
        for viewer in self._viewers:
            viewer.post(state.model_dump_json())

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.headers.get("Host", "")
        own = f"http://{host}"
        if not HOST.fullmatch(host) or request.headers.get("Origin", own) != own:
            raise web.HTTPForbidden(text="This page answers only to its own address on 127.0.0.1.")
        if not secrets.compare_digest(ascii(request.match_info.get("token")), ascii(self.token)):
            raise web.HTTPForbidden(
                text="Open the whole address that rtbss printed, token and all."
            )
        return await handler(request)

    async def _file(self, request: web.Request) -> web.Response:
        name = request.match_info["name"] or "index.html"
        if name not in self._files:
            raise web.HTTPNotFound
        kind = TYPES[name.rpartition(".")[2]]
        return web.Response(
            body=self._files[name], content_type=kind, charset="utf-8", headers=HEADERS
        )

    async def _live(self, request: web.Request) -> web.WebSocketResponse:
        socket = web.WebSocketResponse(max_msg_size=4096, compress=False, timeout=1)
        await socket.prepare(request)
        await socket.send_json({"endpoints": self._subscriber.endpoints})
        viewer = Viewer(socket)
        self._viewers.add(viewer)
        tasks = [asyncio.create_task(viewer.deliver())]
        try:
            async for received in socket:
                while tasks[1:]:  # any message ends the sound before it
                    tasks.pop().cancel()
                if received.type is WSMsgType.TEXT:
                    tasks.append(asyncio.create_task(viewer.hear(self._subscriber, received.data)))
        finally:
            self._viewers.discard(viewer)
            for task in tasks:
                task.cancel()
        return socket

    async def _hang_up(self, app: web.Application) -> None:
        closing = [viewer.socket.close(code=WSCloseCode.GOING_AWAY) for viewer in self._viewers]
        with suppress(TimeoutError):  # a frozen browser never answers
            await asyncio.wait_for(asyncio.gather(*closing), 0.5)


async def serve(subscriber: AsyncSubscriber, ready: Callable[[str], object], port: int = 0) -> None:
    """Serve the page for as long as the subscriber runs. `ready` is given the page's address."""
    site = Site(subscriber)
    runner = web.AppRunner(site.app, access_log=None, shutdown_timeout=0.5)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, ADDRESS, port).start()
        except OSError as error:
            cause = os.strerror(error.errno or 0)
            raise OSError(f"cannot serve on port {port}: {cause}; choose another --port") from None
        ready(f"http://{ADDRESS}:{runner.addresses[0][1]}/{site.token}/")
        async for state in subscriber.states():
            site.show(state)
    finally:
        await runner.cleanup()
