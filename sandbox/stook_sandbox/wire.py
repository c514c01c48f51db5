"""The sending end of a streamed response."""

import selectors
import socket
import ssl

from isal import isal_zlib

_GZIP_FORMAT = 31


class Wire:
    """Writes HTTP chunks. Every wait ends with ConnectionError as soon as the client leaves."""

    def __init__(self, client: ssl.SSLSocket, head: bytes, *, gzip: bool, cut: bool) -> None:
        self._client = client
        self._head = head
        self._cut = cut
        self._gzip = isal_zlib.compressobj(1, wbits=_GZIP_FORMAT) if gzip else None

    def begin(self) -> None:
        self._client.setblocking(False)
        self._write(self._head)

    def send(self, data: bytes) -> None:
        if self._cut:
            data = data[: len(data) // 2]
        if self._gzip:
            data = self._gzip.compress(data) + self._gzip.flush(isal_zlib.Z_SYNC_FLUSH)
        self._chunk(data)
        if self._cut:
            raise ConnectionAbortedError

    def finish(self) -> None:
        if self._gzip:
            self._chunk(self._gzip.flush())
        self._write(b"0\r\n\r\n")

    def wait(self, bell: socket.socket, seconds: float | None) -> bool:
        """Whether `bell` could be read before the time was up."""
        with selectors.DefaultSelector() as selector:
            selector.register(self._client, selectors.EVENT_READ)
            selector.register(bell, selectors.EVENT_READ)
            ready = [key.fileobj for key, _ in selector.select(seconds)]
        # A stream's client has nothing more to say, so anything readable is its goodbye.
        if self._client in ready:
            raise ConnectionResetError
        return bool(ready)

    def _chunk(self, data: bytes) -> None:
        if data:
            self._write(b"%x\r\n%b\r\n" % (len(data), data))

    def _write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[self._client.send(rest) :]
            except ssl.SSLWantWriteError:
                self._wait_for_room()

    def _wait_for_room(self) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(self._client, selectors.EVENT_READ | selectors.EVENT_WRITE)
            if any(events & selectors.EVENT_READ for _, events in selector.select()):
                raise ConnectionResetError
