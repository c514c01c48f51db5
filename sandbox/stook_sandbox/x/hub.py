"""The open stream connections, and what waits to be sent on each."""

import socket
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import cycle
from typing import NamedTuple

from stook_sandbox.wire import Wire
from stook_sandbox.x.model import Post

_BATCH = 16  # posts in one chunk of a burst
# A client that reconnects can be here before its old connection's thread has woken.
_GRACE_SECONDS = 0.5


class Piece(NamedTuple):
    data: bytes
    posts: int = 0


@dataclass(eq=False)
class Stream:
    """One connection. Other threads queue pieces; its own thread alone touches the socket."""

    endpoint: str
    line: Callable[[Post], bytes | None]  # None for a post that this stream does not carry
    charge: Callable[[int], bool]  # bills posts; False once no credit is left
    queue: deque[Iterable[Piece]] = field(default_factory=deque)
    ends_cleanly: bool = False
    bell: tuple[socket.socket, socket.socket] = field(default_factory=socket.socketpair)

    def push(self, pieces: Iterable[Piece]) -> None:
        self.queue.append(pieces)
        with suppress(BlockingIOError):  # it is ringing already
            self.bell[1].send(b"!", socket.MSG_DONTWAIT)

    def offer(self, post: Post) -> None:
        if post.author.state == "active" and (line := self.line(post)):
            self.push([Piece(line, 1)])

    def burst(self, templates: Sequence[Post], ids: range) -> None:
        """Queue a copy of some template under each id. Copies are made as the reader takes them."""
        lines = ((self.line(post), b"%d" % post.id) for post in templates)
        forms = [line.split(old_id) if line else None for line, old_id in lines]
        self.push(_copies(cycle(forms), ids))


def _copies(forms: Iterator[list[bytes] | None], ids: range) -> Iterator[Piece]:
    for start in range(0, len(ids), _BATCH):
        batch = zip(ids[start : start + _BATCH], forms, strict=False)
        if lines := [(b"%d" % new_id).join(form) for new_id, form in batch if form]:
            yield Piece(b"".join(lines), len(lines))


class Hub:
    def __init__(self, lock: threading.RLock) -> None:
        self.open: list[Stream] = []
        self.connects = 0
        self.keep_alive_seconds: float | None = 20
        self.on_connect: Callable[[Stream], object] = lambda stream: None
        self._changed = threading.Condition(lock)

    def has_room(self, endpoint: str) -> bool:
        with self._changed:
            return self._changed.wait_for(
                lambda: all(stream.endpoint != endpoint for stream in self.open), _GRACE_SECONDS
            )

    def join(self, stream: Stream) -> None:
        with self._changed:
            self.open.append(stream)
            self.connects += 1
            self.on_connect(stream)

    def send(self, data: bytes) -> None:
        with self._changed:
            for stream in self.open:
                stream.push([Piece(data)] if data else [])

    def end(self, stream: Stream, *, clean: bool) -> None:
        """Take the stream off the list now, and close it once its queue is sent."""
        with self._changed:
            if stream in self.open:
                stream.ends_cleanly = clean
                self.open.remove(stream)
                stream.push([])
                self._changed.notify_all()

    def serve(self, stream: Stream, wire: Wire) -> None:
        try:
            wire.begin()
            self._pump(stream, wire)
            if stream.ends_cleanly:
                wire.finish()
        finally:
            self.end(stream, clean=False)
            for bell in stream.bell:
                bell.close()

    def _pump(self, stream: Stream, wire: Wire) -> None:
        # In this order: a piece can be queued, and the stream ended, between the two tests.
        while stream in self.open or stream.queue:
            if stream.queue:
                for piece in stream.queue.popleft():
                    if not stream.charge(piece.posts):
                        self.end(stream, clean=True)
                        return
                    wire.send(piece.data)
            elif wire.wait(stream.bell[0], self.keep_alive_seconds):
                stream.bell[0].recv(4096)
            else:
                wire.send(b"\r\n")
