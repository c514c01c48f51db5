"""Hands each line of a connection to the spools of the harvests that asked for it."""

import threading
import time
from contextlib import closing, suppress
from pathlib import Path

from stook_harvesters.capture.records import Origin
from stook_harvesters.streaming.hub import Hub, Member
from stook_harvesters.streaming.source import Line
from stook_harvesters.streaming.spool import FORMAT_VERSION, Frame, Header, Mark, SegmentWriter

SEGMENT_SECONDS = 2
SEGMENT_BYTES = 2 * 2**20
LEFT = "left"  # closes the spool of a harvest that went while the connection was up


class _Outlet:
    def __init__(self, folder: Path, origin: Origin, member: Member) -> None:
        self.routes: set[str] = set()
        self.joined = member.joined
        self._folder = folder
        self._origin = origin
        self._since = time.time()
        self._posts_left = member.max_posts
        self._writer: SegmentWriter | None = None
        self._is_replayed = False

    def add(self, frame: Frame) -> None:
        self._is_replayed = self._is_replayed or frame.mark is not None
        try:
            if self._writer is None:
                header = Header(FORMAT_VERSION, self._since, self._origin)
                self._writer = SegmentWriter(self._folder, header)
            self._writer.add(frame)
        except OSError:
            self._break_off()
            if frame.mark:
                raise  # a later mark would move the cursor past these lines
            return
        if self._posts_left is not None:
            self._posts_left -= frame.posts
        capped = self._posts_left is not None and self._posts_left <= 0
        if frame.closed or capped or self._writer.size >= SEGMENT_BYTES:
            self._close()

    def tick(self, last_life: float) -> None:
        if self._writer is None:
            self.add(Frame(max(last_life, self._since)))
            return
        try:
            self._writer.sync()
        except OSError:
            self._break_off()
            return
        if time.monotonic() - self._writer.opened >= SEGMENT_SECONDS:
            self._close()

    def _break_off(self) -> None:
        """One harvest's full disk must not end the others. Its recorder will find the hole."""
        self._close()
        self._since = time.time()

    def _close(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            with suppress(OSError), closing(writer):
                if self._is_replayed:  # no later mark may reach the disk before these lines
                    writer.sync()


class Fanout:
    """Lives as long as one connection. `tick` is called from a second thread."""

    def __init__(self, hub: Hub, origin: Origin) -> None:
        self._hub = hub
        self._origin = origin
        self._last_life = time.time()
        self._outlets: dict[str, _Outlet] = {}
        self._known_routes: set[str] = set()
        self._stamp: object = ()
        self._closed = False
        self._lock = threading.Lock()
        self.tick()

    def deliver(self, lines: list[tuple[bytes, Line]], mark: Mark | None = None) -> None:
        routes = {route for _, line in lines for route in line.routes or ()}
        if not routes <= self._known_routes:
            self._hub.await_rules()  # a new rule's first post can overtake the news of its id
            self._known_routes |= routes
        with self._lock:
            self._last_life = time.time()
            self._follow_members()
            for outlet in self._outlets.values():
                mine = [
                    (raw, line)
                    for raw, line in lines
                    if line.routes is None or not outlet.routes.isdisjoint(line.routes)
                ]
                frame = Frame(
                    self._last_life,
                    b"\n".join([*(raw for raw, _ in mine), b""]),
                    sum(line.is_post for _, line in mine),
                    any(line.withheld for _, line in mine),
                    mark=mark,
                )
                outlet.add(frame)

    def tick(self) -> None:
        with self._lock:
            if not self._closed:
                self._follow_members()
                for outlet in self._outlets.values():
                    outlet.tick(self._last_life)

    def close(self, cause: str, leaving: Path | None = None) -> None:
        with self._lock:
            self._closed = True
            for folder, outlet in self._outlets.items():
                outlet.add(
                    Frame(self._last_life, closed=LEFT if Path(folder) == leaving else cause)
                )

    def _follow_members(self) -> None:
        if (stamp := self._hub.stamp()) == self._stamp:
            return
        self._stamp, state = stamp, self._hub.read()
        members = {folder: member for folder, member in state.members.items() if member.joined}
        for folder, outlet in list(self._outlets.items()):
            if folder not in members or members[folder].joined != outlet.joined:
                self._outlets.pop(folder).add(Frame(self._last_life, closed=LEFT))
        for folder, member in members.items():
            if folder not in self._outlets:
                self._outlets[folder] = _Outlet(Path(folder), self._origin, member)
            values = (rule.value for rule in member.rules)
            self._outlets[folder].routes = {state.routes[v] for v in values if v in state.routes}
