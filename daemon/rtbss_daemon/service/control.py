"""The control endpoint: carries out requests, or passes them to the room that they concern."""

import logging
from pathlib import Path
from typing import Any

from rtbss import InputError
from rtbss_client.protocol import ProtocolError, Request, check_room, pack, unpack
from rtbss_daemon.config.service import Config, RoomConfig
from rtbss_daemon.endpoints.connection import Connection
from rtbss_daemon.endpoints.publisher import Publisher
from rtbss_daemon.endpoints.sockets import Socket, Sockets, receive
from rtbss_daemon.errors import explain
from rtbss_daemon.service.supervisor import Supervisor

log = logging.getLogger(__name__)


def reply(socket: Socket, client: list[bytes], error: str | None, **more: object) -> None:
    socket.send_multipart([*client, pack(error=error, **more)])


class ControlEndpoint:
    """A request's paths start at `folder`, as those in the configuration do."""

    def __init__(
        self,
        socket: Socket,
        sockets: Sockets,
        supervisor: Supervisor,
        publisher: Publisher,
        config: Config,
        folder: Path,
    ) -> None:
        self.socket, self._sockets = socket, sockets
        self._supervisor, self._publisher = supervisor, publisher
        self.config, self._folder = config, folder
        self._clients: dict[int, tuple[Connection, str]] = {}  # by descriptor, with their keys

    def receive(self) -> None:
        if not (message := receive(self.socket)):
            return
        origin, (*envelope, payload) = message
        client, key = [origin.bytes, *envelope], self._sockets.key("control", origin)
        connection = Connection.of(origin)
        self._clients[connection.descriptor] = connection, key
        if not self._sockets.rooms("control", key):
            connection.hang_up()
            return
        try:
            self._do(client, unpack(payload, Request))
        except Exception as error:  # no request may end the daemon
            if isinstance(error, ProtocolError):
                self._publisher.reject()
            elif not isinstance(error, ValueError | OSError):
                log.exception("a request met a fault in rtbss")
            reply(self.socket, client, explain(error))

    def review(self) -> None:
        """Hang up on clients whose key is no longer listed."""
        for connection, key in self._clients.values():
            if not self._sockets.rooms("control", key):
                connection.hang_up()

    def bring_back(self) -> None:
        """Add the rooms that were added to an earlier run, if this one would add them."""
        for name, saved in list(self._supervisor.store.rooms.items()):
            if saved.added is not None and name not in self._supervisor.rooms:
                try:
                    self._supervisor.add(name, self._new_room(name, saved.added), saved.added)
                except (ValueError, OSError) as error:
                    log.warning("%s: not brought back: %s", name, explain(error))

    def _do(self, client: list[bytes], request: Request) -> None:
        supervisor, kind = self._supervisor, request.request
        if kind == "list":
            rooms = {name: self._publisher.state(name) for name in supervisor.rooms}
            reply(self.socket, client, None, rooms=rooms)
            return
        log.info("%s: asked to %s", check_room(request.room), kind)
        if kind == "add":
            config = self._new_room(request.room, request.config)
            supervisor.store.erase(request.room)  # an earlier room of that name is another
            supervisor.answer(supervisor.add(request.room, config, request.config).written, client)
            supervisor.start_due()
            return
        if kind == "remove" and request.room in supervisor.store.rooms.keys() - supervisor.rooms:
            supervisor.answer(supervisor.store.erase(request.room), client)
            return
        entry = supervisor.find(request.room)
        if kind == "remove":
            supervisor.remove(entry)
            supervisor.answer(entry.written, client)
        elif kind == "reset":
            supervisor.reset(entry, client)
        else:
            arguments: dict[str, list[Any]] = {
                "name": [request.talker, request.name],
                "mute": [request.talker, request.muted],
                "count": [request.count],
                "seats": [(seat.name, seat.azimuth) for seat in request.seats],
                "ignore": request.azimuths,
            }
            supervisor.post(entry, "request", client, kind, *arguments[kind])

    def _new_room(self, name: str, table: dict[str, Any]) -> RoomConfig:
        rooms, most = self._supervisor.rooms, self.config.max_rooms
        if name in rooms:
            raise InputError(f"there is a room {name!r} already; remove it first")
        if len(rooms) >= most:
            raise InputError(
                f"the daemon holds at most {most} room(s); remove one, or raise max_rooms in "
                "the file given to --config"
            )
        return self.config.requested(table, self._folder)
