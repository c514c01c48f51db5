"""The store: an index of the WARCs, which can always be rebuilt from them."""

from stook_archive.extras import needs_extra
from stook_archive.settings import Settings
from stook_archive.store.interface import Head, Row, Store, Table
from stook_messages.errors import StookError

__all__ = ["Head", "Row", "Store", "Table", "open_store"]

FILE_NAME = "store.sqlite3"


def open_store(settings: Settings) -> Store:
    """MongoDB where it is set, else SQLite. Nothing is contacted until the first use."""
    if not settings.mongo_url:
        from stook_archive.store.sqlite import SqliteStore

        return SqliteStore(settings.home / FILE_NAME)
    try:
        from stook_archive.store.mongo import MongoStore
    except ModuleNotFoundError:
        raise StookError(needs_extra("STOOK_MONGO_URL is set, but MongoDB", "mongo")) from None
    return MongoStore(settings.mongo_url)
