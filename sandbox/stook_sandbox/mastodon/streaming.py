"""One server's streams, as server-sent events."""

import socket
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import msgspec

from stook_sandbox.mastodon.model import Status
from stook_sandbox.mastodon.render import status_json
from stook_sandbox.web import Response
from stook_sandbox.wire import Wire

if TYPE_CHECKING:
    from stook_sandbox.mastodon.instance import Instance


@dataclass(eq=False)
class _Listener:
    carries: Callable[[Status], bool]
    queue: deque[bytes | None] = field(default_factory=deque)  # None ends the connection
    bell: tuple[socket.socket, socket.socket] = field(default_factory=socket.socketpair)

    def push(self, data: bytes | None) -> None:
        self.queue.append(data)
        with suppress(OSError):  # it is ringing already, or has just left
            self.bell[1].send(b"!", socket.MSG_DONTWAIT)


class Streams:
    def __init__(self, server: "Instance") -> None:
        self.open: list[_Listener] = []
        self.keep_alive_seconds: float | None = 15
        self._server = server

    def offer(self, event: str, status: Status) -> None:
        if listeners := [one for one in self.open if one.carries(status)]:
            data = self._server.ids[status].encode()
            if event != "delete":
                data = msgspec.json.encode(status_json(self._server, status, logged_in=True))
            for listener in listeners:
                listener.push(b"event: %b\ndata: %b\n\n" % (event.encode(), data))

    def disconnect(self) -> None:
        """Close every stream once what it was given is sent."""
        with self._server.network.lock:
            listeners, self.open = self.open, []
        for listener in listeners:
            listener.push(None)

    def wait_for_listener(self, seconds: float = 30) -> None:
        deadline = time.monotonic() + seconds
        while not self.open:
            if time.monotonic() > deadline:
                raise TimeoutError("no stream is open")
            time.sleep(0.01)

    def response(self, carries: Callable[[Status], bool]) -> Response:
        headers = {"content-type": "text/event-stream", "cache-control": "private, no-store"}
        return Response(headers=headers, stream=lambda wire: self._serve(_Listener(carries), wire))

    def _serve(self, listener: _Listener, wire: Wire) -> None:
        lock = self._server.network.lock
        with listener.bell[0], listener.bell[1]:
            with lock:
                self.open.append(listener)
            try:
                wire.begin()
                wire.send(b":)\n")
                self._pump(listener, wire)
            finally:
                with lock, suppress(ValueError):
                    self.open.remove(listener)

    def _pump(self, listener: _Listener, wire: Wire) -> None:
        while True:
            while listener.queue:
                if (data := listener.queue.popleft()) is None:
                    return
                wire.send(data)
            if wire.wait(listener.bell[0], self.keep_alive_seconds):
                listener.bell[0].recv(4096)
            else:
                wire.send(b":thump\n")
