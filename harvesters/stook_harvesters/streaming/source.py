"""What a stream's source tells the stream loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import datetime

import msgspec

from stook_harvesters.capture.records import Origin
from stook_harvesters.source import Feed
from stook_harvesters.streaming.memory import Memory
from stook_harvesters.streaming.spool import Mark
from stook_messages.wire import Notice


class Rule(msgspec.Struct, frozen=True):
    value: str
    tag: str


class Line(msgspec.Struct, gc=False):
    is_post: bool = False
    routes: Sequence[str] | None = None  # ids of the rules that it matched; None is for everyone
    withheld: bool = False  # the platform says that it left posts out
    disconnect: str | None = None  # the platform's reason for closing


@dataclass
class Subscription:
    routes: dict[str, str] = field(default_factory=dict)  # rule ids, by value
    refused: dict[str, Notice] = field(default_factory=dict)  # by value


Connection = AbstractContextManager[tuple[Origin, Iterator[list[bytes]]]]


class StreamSource(ABC):
    """Belongs to one thread. `rules` are this harvest's; with none, it takes every line."""

    rules: Sequence[Rule] = ()
    stall_seconds: float
    price_usd: float = 0.0
    mark: Mark | None = None  # for the batch just given; only a ReplaySource has one

    @abstractmethod
    def connection_name(self) -> str:
        """Harvests with the same name share a connection. It may hold secrets."""

    @abstractmethod
    def connect(self) -> Connection: ...

    @abstractmethod
    def read(self, line: bytes) -> Line: ...

    def subscribe(
        self, wanted: Sequence[Rule], created: dict[str, str], save: Callable[[], None]
    ) -> Subscription:
        """Make the platform's rules match `wanted`, deleting only what is in `created`."""
        return Subscription()

    def refills(self, seed_id: str, start: datetime, end: datetime) -> Sequence[Feed]:
        """Searches that find what the stream would have given, if the platform has any."""
        return ()


@dataclass(frozen=True)
class Resumption:
    through_us: int | None  # the time of the last event that is on disk
    started_us: int  # when the harvest began, for one that has no event yet
    has_connected: bool  # before, in another process
    memory: Memory
    max_posts: int | None


class ReplaySource(StreamSource):
    """A stream that can start from a time. It gives only the lines to keep, each once.

    Its connection is its own, so its name must be unlike any other harvest's.
    """

    rewind_us: int  # how far before its last event it starts again

    @abstractmethod
    def resume(self, resumption: Resumption) -> None:
        """Called once, before the first `connect`."""
