"""WebSockets. They cannot pass through warcprox, but connect as it does: guarded and verified."""

import ssl
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from selectors import EVENT_READ, DefaultSelector
from urllib.parse import urlsplit

from websockets.client import ClientProtocol
from websockets.exceptions import PayloadTooBig
from websockets.frames import DATA_OPCODES, Frame
from websockets.http11 import Response
from websockets.protocol import State
from websockets.typing import Subprotocol
from websockets.uri import parse_uri

from stook_archive.version import SOFTWARE
from stook_harvesters.capture.proxy import Ticket
from stook_harvesters.capture.upstream import Upstream
from stook_harvesters.problems import Stalled, Unreachable

_MAX_MESSAGE_BYTES = 16 * 2**20
_BATCH_BYTES = 2**18
_IDLE_SECONDS = 1
_WHOLE_TEXT = 0x81


class WebSocket:
    """Reads in batches on the caller's thread: the library's own client costs a thread switch
    for each message, so only its protocol is used."""

    def __init__(self, upstream: Upstream, ticket: Ticket, subprotocols: Sequence[str]) -> None:
        url = urlsplit(ticket.url)
        secure = url.scheme == "wss"
        self._ticket = ticket
        self._host = url.hostname or ""
        self._protocol = ClientProtocol(
            parse_uri(ticket.url),
            subprotocols=[Subprotocol(name) for name in subprotocols] or None,
            max_size=_MAX_MESSAGE_BYTES,
        )
        self._pieces: list[bytes] = []  # of a message that comes in several frames
        self._wanted = 0  # bytes that the frame at the front needs in all
        self._is_too_long = False
        self._socket = upstream.open(self._host, url.port or (443 if secure else 80), secure)
        ticket.address = self._socket.getpeername()[0]
        ticket.sockets.append(self._socket)
        if ticket.aborted:
            ticket.abort()

    def shake_hands(self) -> Response:
        request = self._protocol.connect()
        request.headers["User-Agent"] = SOFTWARE
        self._ticket.request = request.serialize()
        self._protocol.send_request(request)
        self._socket.settimeout(self._ticket.silence_seconds)
        self._send()
        # Byte by byte, so that the first frames stay in the socket.
        while not self._protocol.handshake_exc:
            self._feed(byte := self._socket.recv(1))
            for response in self._protocol.events_received():
                assert isinstance(response, Response)
                return response
            if not byte:
                break
        raise Unreachable(f"{self._host} did not answer as a WebSocket server does")

    def batches(self) -> Iterator[list[bytes]]:
        """Whole messages as they arrive. An empty batch means that none is waiting."""
        rest = bytearray()
        for data in self._arrivals():
            if data is None:
                yield []
                continue
            rest += data
            if len(rest) >= self._wanted:
                batch, used = self._messages(bytes(rest))
                del rest[:used]
                if batch:
                    yield batch
            if self._is_too_long or isinstance(self._protocol.parser_exc, PayloadTooBig):
                raise Unreachable(f"a message is longer than {_MAX_MESSAGE_BYTES >> 20} MiB")
            if not data or self._protocol.state is not State.OPEN or self._protocol.parser_exc:
                reason = self._protocol.close_rcvd or self._protocol.parser_exc or "no reason given"
                raise Unreachable(f"{self._host} closed the stream: {reason}")

    def _messages(self, data: bytes) -> tuple[list[bytes], int]:
        """And the bytes that they took. A text in one frame, as nearly all are, is cut out."""
        batch, position, size = [], 0, len(data)
        self._wanted = 0
        while position + 2 <= size:
            length, start = data[position + 1], position + 2
            if length == 126 and start + 2 <= size:
                length, start = data[start] << 8 | data[start + 1], start + 2
            elif length == 127:
                length, start = int.from_bytes(data[start : start + 8]), start + 8
                if length > _MAX_MESSAGE_BYTES:
                    self._is_too_long = True
                    break
            elif length == 126:  # its length has not all come
                break
            elif length > 127:
                raise Unreachable(f"{self._host} sent a masked frame, as only a client may")
            if (end := start + length) > size:
                self._wanted = end - position
                break
            if data[position] == _WHOLE_TEXT and not self._pieces:
                batch.append(data[start:end])
            else:
                batch += self._by_the_protocol(data[position:end])
            position = end
        return batch, position

    def _by_the_protocol(self, data: bytes) -> Iterator[bytes]:
        self._feed(data)
        for frame in self._protocol.events_received():
            if isinstance(frame, Frame) and frame.opcode in DATA_OPCODES:
                self._pieces.append(bytes(frame.data))
                if frame.fin:
                    yield b"".join(self._pieces)
                    self._pieces.clear()

    def close(self) -> None:
        self._socket.close()

    def _arrivals(self) -> Iterator[bytes | None]:
        """All the bytes that are waiting; None after a quiet moment; empty at the end."""
        last_life = time.monotonic()
        with DefaultSelector() as selector:
            selector.register(self._socket, EVENT_READ)
            while True:
                if (data := self._waiting()) is not None:
                    yield data
                    last_life = time.monotonic()
                elif not selector.select(_IDLE_SECONDS):
                    if time.monotonic() - last_life >= (limit := self._ticket.silence_seconds):
                        raise Stalled(f"{self._host} sent nothing for {limit:g} s")
                    yield None

    def _waiting(self) -> bytes | None:
        self._socket.setblocking(False)
        parts, size = [], 0
        try:
            while size < _BATCH_BYTES and (part := self._socket.recv(_BATCH_BYTES)):
                parts.append(part)
                size += len(part)
        except (BlockingIOError, ssl.SSLWantReadError):
            return b"".join(parts) or None
        except OSError:
            if not parts:
                raise
        return b"".join(parts)

    def _feed(self, data: bytes) -> None:
        if data:
            self._protocol.receive_data(data)
        else:
            self._protocol.receive_eof()
        with suppress(OSError):  # what has arrived still counts, and the next read will fail
            self._send()

    def _send(self) -> None:
        if data := b"".join(self._protocol.data_to_send()):
            self._socket.settimeout(self._ticket.silence_seconds)
            self._socket.sendall(data)
