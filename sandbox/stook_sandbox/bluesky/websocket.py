"""The server's end of a WebSocket (RFC 6455), for a stream that only sends."""

import base64
import hashlib
import queue
import selectors
import ssl
import time
from collections.abc import Callable

from stook_sandbox.web import Refusal, Request, Response

TEXT, CLOSE, PING, PONG = 1, 8, 9, 10
_ACCEPT_SUFFIX = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"


def frame(data: bytes, opcode: int = TEXT) -> bytes:
    size = len(data)
    if size < 126:
        return bytes([0x80 | opcode, size]) + data
    length = b"\x7e" + size.to_bytes(2) if size < 2**16 else b"\x7f" + size.to_bytes(8)
    return bytes([0x80 | opcode]) + length + data


class Connection:
    def __init__(self, ping_seconds: Callable[[], float | None]) -> None:
        self.outbox: queue.Queue[bytes | None] = queue.Queue()  # None drops the line
        self.is_open = True
        self.pongs = 0
        self._ping_seconds = ping_seconds

    def accept(self, request: Request, subprotocol: str | None) -> Response:
        key = request.headers.get("Sec-WebSocket-Key")
        if not key or request.headers.get("Upgrade", "").lower() != "websocket":
            raise Refusal(426, {"error": "UpgradeRequired", "message": "expected a WebSocket"})
        proof = hashlib.sha1(key.encode() + _ACCEPT_SUFFIX, usedforsecurity=False).digest()
        headers = {"upgrade": "websocket", "connection": "Upgrade"}
        headers["sec-websocket-accept"] = base64.b64encode(proof).decode()
        if subprotocol and subprotocol in request.headers.get("Sec-WebSocket-Protocol", ""):
            headers["sec-websocket-protocol"] = subprotocol
        return Response(101, headers=headers, upgrade=self._serve)

    def _serve(self, client: ssl.SSLSocket) -> None:
        pinged = time.monotonic()
        try:
            with selectors.DefaultSelector() as selector:
                selector.register(client, selectors.EVENT_READ)
                while not (client.pending() or selector.select(0)) or self._hear(client):
                    if (every := self._ping_seconds()) and time.monotonic() - pinged >= every:
                        pinged = time.monotonic()
                        client.sendall(frame(b"", PING))
                    try:
                        data = self.outbox.get(timeout=0.02)
                    except queue.Empty:
                        continue
                    if data is None:
                        return
                    client.sendall(data)
        finally:
            self.is_open = False

    def _hear(self, client: ssl.SSLSocket) -> bool:
        """Whether the connection goes on: anything but a ping or a pong ends it."""
        head = client.recv(6)
        opcode = head[0] & 15 if len(head) == 6 and head[1] & 127 < 126 else None
        if opcode is None:
            return False
        masked = client.recv(size) if (size := head[1] & 127) else b""
        data = bytes(byte ^ head[2 + index % 4] for index, byte in enumerate(masked))
        self.pongs += opcode == PONG
        if opcode in (PING, CLOSE):
            client.sendall(frame(data, PONG if opcode == PING else CLOSE))
        return opcode in (PING, PONG)
