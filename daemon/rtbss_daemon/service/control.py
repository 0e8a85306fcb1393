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
from rtbss_daemon.rooms.saved import Saved
from rtbss_daemon.service.elsewhere import ElsewhereError, all_rooms, find
from rtbss_daemon.service.store import Written
from rtbss_daemon.service.supervisor import Supervisor
lazy from rtbss_daemon.service.cluster.member import Member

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
        member: Member | None,
    ) -> None:
        self._member = member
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
        except ElsewhereError as error:
            reply(self.socket, client, str(error), here=False)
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
        supervisor, member, kind = self._supervisor, self._member, request.request
        if kind == "list":
            rooms = {name: self._publisher.state(name) for name in supervisor.rooms}
            others = list(all_rooms(member) - rooms.keys()) if member else []
            reply(self.socket, client, None, rooms=rooms, elsewhere=others)
            return
        name = check_room(request.room)
        if kind == "add":
            supervisor.answer(self._add(name, request.config), client)
            log.info("%s: asked to add", name)
            return
        if (
            kind == "remove"
            and not member
            and name in supervisor.store.rooms.keys() - supervisor.rooms
        ):
            supervisor.answer(supervisor.store.erase(name), client)
            return
        entry = find(name, supervisor, member)
        if member and self._publisher.states[name]["health"]["status"] == "starting":
            raise ElsewhereError(f"the room {name!r} is starting; ask again in a moment")
        log.info("%s: asked to %s", name, kind)
        if kind == "remove" and member and entry.configured:
            raise InputError(f"the room {name!r} is configured; take it out of the configuration")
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

    def _add(self, name: str, table: dict[str, Any]) -> Written:
        if self._member:
            if not self._member.is_ready():
                raise ElsewhereError("no daemon is ready; see their logs, or ask again in a moment")
            settings = self.config.requested(table, self._folder).settings
            return self._member.add(Saved.blank(name, settings, table))
        config = self._new_room(name, table)
        self._supervisor.store.erase(name)  # an earlier room of that name is another
        entry = self._supervisor.add(name, config, table)
        self._supervisor.start_due()
        return entry.written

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
