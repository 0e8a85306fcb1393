"""Calls that other threads leave for the main one, which alone may use the polled sockets."""

import socket
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any


class Inbox:
    def __init__(self) -> None:
        self._calls: deque[tuple[Future[Any], Callable[..., Any], tuple[Any, ...]]] = deque()
        self._bell, self._button = socket.socketpair()
        self._button.setblocking(False)
        self.fd = self._bell.fileno()  # readable when `run` has work

    def post[T](self, call: Callable[..., T], *arguments: Any) -> Future[T]:
        self._calls.append((result := Future[T](), call, arguments))
        with suppress(OSError):  # it rings already, or is closed
            self._button.send(b"!")
        return result

    def run(self) -> None:
        self._bell.recv(4096)
        while self._calls:
            result, call, arguments = self._calls.popleft()
            if result.set_running_or_notify_cancel():
                try:
                    result.set_result(call(*arguments))
                except (ValueError, OSError) as error:
                    result.set_exception(error)

    def close(self) -> None:
        self._bell.close()
        self._button.close()
