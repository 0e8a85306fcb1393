"""The page's files, and a WebSocket that carries states as JSON and the chosen voice as PCM."""

import asyncio
import json
import os
import re
import secrets
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib.resources import files

from aiohttp import WSCloseCode, WSMsgType, web
from aiohttp.typedefs import Handler
from pydantic import ValidationError

from rtbss_client.access import NoDaemonError
from rtbss_client.control import Control
from rtbss_client.items import State
from rtbss_client.monitor.naming import Naming, own_controls
from rtbss_client.monitor.viewer import Viewer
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
FOLDERS = ("drawing", "monitor/page")
LARGEST_REQUEST = 4096  # bytes


class Site:
    """Everything is under a path that is the token, so the page needs no cookie to carry it."""

    def __init__(self, subscriber: AsyncSubscriber, controls: Mapping[str, Control]) -> None:
        self.token = secrets.token_urlsafe(24)
        self._subscriber, self._controls = subscriber, controls
        self._viewers: set[Viewer] = set()
        self._files = {
            file.name: file.read_bytes()
            for folder in FOLDERS
            for file in (files("rtbss_client") / folder).iterdir()
        }
        self.app = web.Application(middlewares=[self._guard], client_max_size=LARGEST_REQUEST)
        self.app.router.add_get("/{token}", self._add_slash)
        self.app.router.add_post("/{token}/name", self._name)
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

    async def _add_slash(self, request: web.Request) -> web.Response:
        raise web.HTTPFound(f"/{self.token}/", headers=HEADERS)

    async def _name(self, request: web.Request) -> web.Response:
        try:
            naming = Naming.model_validate_json(await request.read())
        except ValidationError as error:
            raise web.HTTPBadRequest(text=error.errors()[0]["msg"]) from None
        control = self._controls.get(naming.endpoint)
        if not control or self._subscriber.room not in (None, naming.room):
            raise web.HTTPForbidden(text="this monitor does not control that room")
        try:
            await asyncio.to_thread(naming.send, control)
        except (ValueError, NoDaemonError) as error:
            raise web.HTTPConflict(text=str(error), headers=HEADERS) from None
        return web.Response(status=204)

    async def _file(self, request: web.Request) -> web.Response:
        name = request.match_info["name"] or "index.html"
        if name not in self._files:
            raise web.HTTPNotFound
        kind = TYPES[name.rpartition(".")[2]]
        return web.Response(
            body=self._files[name], content_type=kind, charset="utf-8", headers=HEADERS
        )

    async def _live(self, request: web.Request) -> web.WebSocketResponse:
        socket = web.WebSocketResponse(max_msg_size=LARGEST_REQUEST, compress=False, timeout=1)
        await socket.prepare(request)
        subscriber, viewer = self._subscriber, Viewer(socket)
        about = {"endpoints": subscriber.endpoints, "room": subscriber.room}
        greeting = json.dumps(about | {"controlled": list(self._controls)})
        await socket.send_str(greeting)
        self._viewers.add(viewer)
        tasks = [asyncio.create_task(viewer.deliver()), asyncio.create_task(viewer.pulse(greeting))]
        try:
            async for received in socket:
                while tasks[2:]:  # any message ends the sound before it
                    tasks.pop().cancel()
                if received.type is WSMsgType.TEXT:
                    tasks.append(asyncio.create_task(viewer.hear(subscriber, received.data)))
        finally:
            self._viewers.discard(viewer)
            for task in tasks:
                task.cancel()
        return socket

    async def _hang_up(self, app: web.Application) -> None:
        closing = [viewer.socket.close(code=WSCloseCode.GOING_AWAY) for viewer in self._viewers]
        with suppress(TimeoutError):  # a frozen browser never answers
            await asyncio.wait_for(asyncio.gather(*closing), 0.5)


async def serve(
    subscriber: AsyncSubscriber,
    ready: Callable[[str], object],
    port: int = 0,
    controls: Mapping[str, Control] | None = None,
) -> None:
    """Serve the page for as long as the subscriber runs. `ready` is given the page's address.

    The page names talkers through `controls`, which are by the subscriber's endpoints. By default
    it can do so on those that are `ipc://`.
    """
    site = Site(subscriber, own_controls(subscriber.endpoints) if controls is None else controls)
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
