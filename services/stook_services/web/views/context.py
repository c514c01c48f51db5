"""What every view is given."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from stook_archive.collection import Collection
from stook_archive.files import file_name_for
from stook_archive.settings import Settings
from stook_archive.store import open_store
from stook_archive.withheld import Withheld, withheld_by
from stook_messages.errors import NotFound
from stook_services.web.index.database import reading
from stook_services.web.ledgers import Ledgers

PAGE_SIZE = 25
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Opened:
    """A collection, for the length of one request."""

    id: str
    db: sqlite3.Connection
    withheld: Withheld  # the index may not have caught up with it


class Home:
    """One STOOK_HOME. Threads may share it."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.ledgers = Ledgers(settings)
        self.store = open_store(settings)
        self.variables = {**settings.variables, "STOOK_HOME": str(settings.home)}  # for children

    @contextmanager
    def folders(self, slug: str) -> Iterator[list[Collection]]:
        """A slug is a collection's id, unless that has characters that a path cannot."""
        with self.ledgers.read() as collections:
            found = [each for name, each in collections.items() if file_name_for(name) == slug]
            if not found:
                raise NotFound(f"there is no collection {slug!r} in {self.settings.home}")
            yield found[0]

    def id_of(self, slug: str) -> str:
        with self.folders(slug) as folders:
            return str(folders[0].id)

    @contextmanager
    def opened(self, slug: str) -> Iterator[Opened]:
        name = self.id_of(slug)
        with reading(self.settings, name) as db:
            yield Opened(name, db, withheld_by(self.settings, name))


def web_url(url: str) -> str | None:
    """Only these may be links: a post's own data could name a script."""
    return url if url.startswith(("https://", "http://")) else None


def time_of(milliseconds: int) -> datetime:
    return EPOCH + timedelta(milliseconds=milliseconds)
