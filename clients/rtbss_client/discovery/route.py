"""A sender's way to its room: straight to one daemon, or after the room through a cluster."""

import math
import time
from collections import deque
from contextlib import suppress
from typing import Any

import msgpack
import zmq

from rtbss_client import protocol
from rtbss_client.discovery.daemons import Daemons, Socket
from rtbss_client.protocol import LONGEST_STALL, RefusedError, Reply

READ_EVERY = 0.1  # s between looks for a refusal
ASK_EVERY = 0.25  # s between questions to the room's daemon
SEARCH_EVERY = 0.05  # s between questions to all
SILENCE = 0.5  # s without an answer, after which the room may be elsewhere
NO_WAIT = int(zmq.NOBLOCK)

Body = dict[str, Any]


class Route:
    def __init__(self, daemons: Daemons) -> None:
        self._daemons, self._read = daemons, 0.0
        self._home = next(iter(daemons.sockets.values()), None)
        self._pack = msgpack.Packer().pack

    def wait(self, timeout: float) -> bool:
        return bool(self._home and self._home.poll(round(1000 * timeout), zmq.POLLOUT))

    def send(self, topic: bytes, body: Body) -> bool:
        if not self._put(self._home, topic, body):
            return False
        if self._home and (now := time.monotonic()) - self._read > READ_EVERY:
            self._read = now
            for refusal in _replies(self._home)[-1:]:  # others would be raised long after
                if error := protocol.unpack(refusal, Reply).error:
                    raise RefusedError(error)
        return True

    def close(self, linger: float) -> None:
        self._daemons.close(round(1000 * linger))

    def _put(self, socket: Socket | None, topic: bytes, body: Body) -> bool:
        if socket is not None and not socket.closed:
            with suppress(zmq.Again):
                protocol.send(socket, [topic, self._pack(body)], NO_WAIT)
                return True
        return False


class ClusterRoute(Route):
    """A daemon that gives the room up says how far it got, and the next one is sent the rest."""

    def __init__(self, daemons: Daemons, room: str) -> None:
        super().__init__(daemons)
        self._home, self._find = None, protocol.topic(room, "find")
        self._recent: deque[tuple[float, bytes, Body]] = deque()  # since it came to this daemon
        self._asked = -math.inf
        self._unanswered = math.inf  # since when
        self._left: float | None = None  # when its daemon said that the room is gone

    def wait(self, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        self._follow(time.monotonic())
        while self._is_lost(now := time.monotonic()):
            if now > deadline:
                return False
            time.sleep(SEARCH_EVERY / 5)
            self._follow(now)
        return True

    def send(self, topic: bytes, body: Body) -> bool:
        now, recent = time.monotonic(), self._recent
        try:
            self._follow(now)
        finally:
            recent.append((now, topic, body))
            while now - recent[0][0] > LONGEST_STALL:
                recent.popleft()
            if self._left is None:
                sent = self._put(self._home, topic, body)
            else:
                sent = now - self._left < LONGEST_STALL
        return sent

    def close(self, linger: float) -> None:
        if self._left is not None:
            with suppress(RefusedError):
                self.wait(self._left + LONGEST_STALL - time.monotonic())
        for socket in self._daemons.sockets.values():
            socket.close(round(1000 * linger) if socket is self._home else 0)

    def _is_lost(self, now: float) -> bool:
        gone = self._home is None or self._home.closed or self._left is not None
        return gone or now - self._unanswered > SILENCE

    def _follow(self, now: float) -> None:
        if not self._is_lost(now) and now - self._read < SEARCH_EVERY:
            return
        self._read, refusal = now, None
        self._daemons.refresh()
        sockets = list(self._daemons.sockets.values())
        for socket in sockets:
            for payload in _replies(socket):
                reply = protocol.unpack(payload, Reply)
                if reply.here is not None:
                    self._hear(socket, reply, now)
                elif socket is self._home or self._is_lost(now):
                    refusal = reply.error
        lost = self._is_lost(now)
        if now - self._asked > (SEARCH_EVERY if lost else ASK_EVERY):
            self._asked, self._unanswered = now, min(self._unanswered, now)
            for asked in sockets if lost else [self._home]:
                self._put(asked, self._find, {"v": protocol.VERSION})
        if refusal:
            raise RefusedError(refusal)

    def _hear(self, socket: Socket, reply: Reply, now: float) -> None:
        recent = self._recent
        if not reply.here:
            if socket is self._home and self._left is None:
                self._left = now
                while recent and reply.resume and not _reaches(recent[0][2], reply.resume):
                    recent.popleft()
        elif socket is self._home or self._is_lost(now):
            if self._left is not None:
                for sent, topic, body in recent:
                    self._put(socket, topic, body | {"waited": now - sent})
            elif socket is not self._home:
                recent.clear()  # nobody knows how much of it the room has had
            self._home, self._left, self._unanswered = socket, None, math.inf


def _reaches(body: Body, sample: int) -> bool:
    return "channels" in body and body["sample"] >= sample


def _replies(socket: Socket) -> list[bytes]:
    replies = []
    while zmq.zmq_poll([(socket, zmq.POLLIN)], 0):
        replies.append(socket.recv())
    return replies
