"""What a source tells the run loop: what to ask, and how to read the answer."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import datetime, timedelta

from stook_archive.ledger import Cursor
from stook_harvesters.capture.channel import Reply


@dataclass(frozen=True)
class Bounds:
    """The part of a feed that is wanted. Post ids are exclusive."""

    after: str | None = None
    before: str | None = None
    since: datetime | None = None
    token: str | None = None  # the platform's own mark for the next page


@dataclass(frozen=True)
class Page:
    posts: int = 0
    newest: str | None = None
    oldest: str | None = None
    oldest_at: datetime | None = None
    next_token: str | None = None  # None on the last page
    cost_usd: float = 0.0
    skipped: tuple[datetime, datetime] | None = None  # a time that paging could not exhaust


@dataclass(kw_only=True)
class Feed(ABC):
    """One seed's posts, newest first."""

    key: str  # names its cursor: the same posts have the same key
    seed_id: str
    start: datetime | None = None
    end: datetime | None = None
    window: timedelta | None = None  # how far back the platform searches
    depth: int | None = None  # a sweep this long may have met the platform's cap
    first_posts: int | None = None  # after so many, its first sweep asks for no more pages
    lists_all: bool = False  # it cannot give only what is new, so a resumed sweep is the last
    pause_seconds: float = 0.0  # between two requests
    inherited: Cursor | None = None  # from another tool, for a feed with no cursor yet

    @abstractmethod
    def fetch(self, bounds: Bounds, wanted: int | None) -> Reply:
        """Ask for one page. `wanted` is how many more posts the harvest may take."""

    @abstractmethod
    def read(self, reply: Reply) -> Page:
        """Read a page, or raise the Problem that it reports."""
