"""WebSockets. They cannot pass through warcprox, but connect as it does: guarded and verified."""

import ssl
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from selectors import EVENT_READ, DefaultSelector
from urllib.parse import urlsplit

from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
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
        self._early: list[Frame] = []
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
        while not self._protocol.handshake_exc:
            data = self._socket.recv(_BATCH_BYTES)
            self._feed(data)
            for response in (events := self._protocol.events_received())[:1]:
                assert isinstance(response, Response)
                self._early = [event for event in events if isinstance(event, Frame)]
                return response
            if not data:
                break
        raise Unreachable(f"{self._host} did not answer as a WebSocket server does")

    def batches(self) -> Iterator[list[bytes]]:
        """Whole messages as they arrive. An empty batch means that none is waiting."""
        frames, pieces = self._early, []
        text, binary, more = Opcode.TEXT, Opcode.BINARY, Opcode.CONT
        arrivals = self._arrivals()
        while True:
            batch = []
            for frame in frames:
                if frame.fin and frame.opcode is text:
                    batch.append(bytes(frame.data))
                elif frame.opcode in (text, binary, more):
                    pieces.append(frame.data)
                    if frame.fin:
                        batch.append(b"".join(pieces))
                        pieces.clear()
            if batch:
                yield batch
            if self._protocol.state is not State.OPEN or self._protocol.parser_exc:
                reason = self._protocol.close_rcvd or self._protocol.parser_exc
                raise Unreachable(f"{self._host} closed the stream: {reason}")
            if (data := next(arrivals)) is None:
                frames = []
                yield []
            else:
                self._feed(data)
                frames = self._protocol.events_received()  # type: ignore[assignment]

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
