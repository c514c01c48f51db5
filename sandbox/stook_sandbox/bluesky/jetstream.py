"""Jetstream v1 and v2: one log of events, replayed from a cursor and then followed live."""

import threading
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import msgspec

from stook_sandbox.bluesky.pds import refusal
from stook_sandbox.bluesky.websocket import CLOSE, Connection, frame
from stook_sandbox.bluesky.world import stamp
from stook_sandbox.clock import Clock
from stook_sandbox.web import Json, Request, Response

V1_PATH, V2_PATH = "/subscribe", "/xrpc/network.bsky.jetstream.subscribeEvents"
_KIND = "network.bsky.jetstream.subscribeEvents#"
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


def microseconds(time: datetime) -> int:
    return (time - _EPOCH) // _MICROSECOND


@dataclass(frozen=True)
class Event:
    seq: int
    time_us: int
    did: str
    kind: str
    body: Json

    def encoded(self, version: int) -> bytes:
        if version == 1:
            head = {"did": self.did, "time_us": self.time_us, "kind": self.kind}
            return msgspec.json.encode(head | {self.kind: self.body})
        time = stamp(_EPOCH + self.time_us * _MICROSECOND, "microseconds")
        head = {"$type": _KIND + self.kind, "seq": self.seq, "did": self.did, "time": time}
        return _message(head | (self.body if self.kind == "commit" else {self.kind: self.body}))


@dataclass(frozen=True)
class _Subscriber:
    connection: Connection
    version: int
    collections: list[str]
    dids: list[str]
    kinds: list[str]

    def offer(self, events: list[Event]) -> None:
        wanted = (frame(event.encoded(self.version)) for event in events if self._wants(event))
        if data := b"".join(wanted):
            self.connection.outbox.put(data)

    def _wants(self, event: Event) -> bool:
        if event.did not in (self.dids or [event.did]):
            return False
        if event.kind not in (self.kinds or [event.kind]):
            return False
        name = event.body.get("collection")
        return not (name and self.collections) or any(
            name == one or (one.endswith(".*") and name.startswith(one[:-1]))
            for one in self.collections
        )


class Jetstream:
    def __init__(self, clock: Clock) -> None:
        self.versions = {1, 2}  # an old host has only 1
        self.window = timedelta(hours=36)
        self.ping_seconds: float | None = 30
        self.connects = 0
        self.log: list[Event] = []
        self.on_connect: dict[int, bytes] = {}  # frames for each new connection, by version
        self._clock = clock
        self._subscribers: list[_Subscriber] = []
        self._lock = threading.Lock()

    @property
    def connections(self) -> list[Connection]:
        return [one.connection for one in self._subscribers if one.connection.is_open]

    def emit(
        self, did: str, kind: str, body: Json, at: datetime | None = None, live: bool = True
    ) -> None:
        """Without `live`, only a replay gives the event."""
        with self._lock:
            event = Event(len(self.log) + 1, microseconds(at or self._clock.now), did, kind, body)
            self.log.append(event)
            self._subscribers = [one for one in self._subscribers if one.connection.is_open]
            for subscriber in self._subscribers if live else ():
                subscriber.offer([event])

    def send(self, data: bytes) -> None:
        """One text message of exactly these bytes."""
        for connection in self.connections:
            connection.outbox.put(frame(data))

    def disconnect(self, clean: bool = True) -> None:
        for connection in self.connections:
            connection.outbox.put(frame((1001).to_bytes(2), CLOSE) if clean else b"")
            connection.outbox.put(None)

    def subscribe(self, request: Request) -> Response:
        version = 1 if request.path == V1_PATH else 2
        if version not in self.versions:
            return Response(404, b"404 page not found\n", {"content-type": "text/plain"})
        if version == 2 and any(name.startswith("wanted") for name in request.query):
            raise refusal("InvalidRequest", "wantedCollections and wantedDids belong to v1")
        if not (cursor := request.query.get("cursor", "0")).isdecimal():
            raise refusal("InvalidRequest", "cursor must be an integer")
        names = ("wantedCollections", "wantedDids", "") if version == 1 else _V2_FILTERS
        lists = ([value for key, value in request.query_pairs if key == name] for name in names)
        subscriber = _Subscriber(Connection(lambda: self.ping_seconds), version, *lists)
        response = subscriber.connection.accept(request, "xrpc.v1.json" if version == 2 else None)
        with self._lock:
            if "cursor" in request.query:
                self._replay(subscriber, int(cursor))
            subscriber.connection.outbox.put(self.on_connect.get(version, b""))
            self._subscribers.append(subscriber)
            self.connects += 1
        return response

    def _replay(self, subscriber: _Subscriber, cursor: int) -> None:
        floor_us = microseconds(self._clock.now - self.window)
        kept = [event for event in self.log if event.time_us >= floor_us]
        floor_seq = kept[0].seq if kept else len(self.log) + 1
        if subscriber.version == 2 and cursor < 10**15:
            if max(cursor, 1) < floor_seq:
                raise refusal("CursorTooOld", f"cursor is below the floor {floor_seq}")
            subscriber.offer([event for event in kept if event.seq >= cursor])
            return
        if subscriber.version == 2 and cursor < floor_us:
            info = {"name": "OutdatedCursor", "message": f"resuming from seq {floor_seq}"}
            subscriber.connection.outbox.put(frame(_message({"$type": _KIND + "info", **info})))
        subscriber.offer([event for event in kept if event.time_us >= cursor])


_V2_FILTERS = ("collections", "dids", "kinds")


def _message(payload: Json) -> bytes:
    return msgspec.json.encode({"$type": "message", "payload": payload})
