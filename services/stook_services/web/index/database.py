"""One SQLite file for each collection, whichever store holds its conversations."""

import errno
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from stook_archive.files import file_name_for
from stook_archive.post import Post, User
from stook_archive.settings import Settings
from stook_archive.withheld import Withheld
from stook_messages.errors import Unavailable

VERSION = 2
STEPS = (60, 3600, 86400)  # posts are counted by each of these, in seconds
SERIAL_BITS = 20
_LATEST_MS = 2 ** (63 - SERIAL_BITS) - 2

_SCHEMA = f"""
BEGIN;
CREATE TABLE facts (name TEXT PRIMARY KEY, value BLOB);
CREATE TABLE warcs (number INTEGER PRIMARY KEY, path TEXT UNIQUE, sha256 TEXT, read_to INTEGER);
CREATE TABLE records (warc INTEGER, id TEXT, offset INTEGER, length INTEGER, headers BLOB,
    PRIMARY KEY (warc, id));
CREATE TABLE posts (key INTEGER PRIMARY KEY, id TEXT UNIQUE, time_ms INTEGER, handle TEXT,
    user_id TEXT, name TEXT, text TEXT, url TEXT, kind TEXT, aliases TEXT,
    reposted_id TEXT, reposted_handle TEXT, reposted_user_id TEXT, warc INTEGER, record TEXT);
CREATE VIRTUAL TABLE words USING fts5(text, author, content='', columnsize=0,
    tokenize="unicode61 remove_diacritics 2 categories 'L* N* M* Co So' tokenchars '_'");
CREATE TABLE counts (step INTEGER, start INTEGER, posts INTEGER, PRIMARY KEY (step, start))
    WITHOUT ROWID;
CREATE TABLE tails (tail TEXT, key INTEGER, PRIMARY KEY (tail, key)) WITHOUT ROWID;
CREATE TABLE withheld (name TEXT, is_account INTEGER, PRIMARY KEY (name, is_account)) WITHOUT ROWID;
CREATE TABLE unthreaded (id TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE conversations (first TEXT PRIMARY KEY, size INTEGER, people INTEGER,
    latest_ms INTEGER) WITHOUT ROWID;
CREATE TABLE pages (label TEXT, page INTEGER, version INTEGER, places BLOB,
    PRIMARY KEY (label, page));
CREATE TABLE paged (id TEXT PRIMARY KEY, label TEXT, page INTEGER) WITHOUT ROWID;
CREATE INDEX largest ON conversations (size, latest_ms);
CREATE INDEX latest ON conversations (latest_ms);
PRAGMA user_version = {VERSION};
COMMIT;
"""


class PostRow(NamedTuple):
    key: int  # its time, then a serial number, so that the index lists matches in time order
    id: str
    time_ms: int
    handle: str | None
    user_id: str | None
    name: str | None
    text: str
    url: str
    kind: str
    aliases: str
    reposted_id: str | None
    reposted_handle: str | None
    reposted_user_id: str | None
    warc: int
    record: str | None

    def is_withheld(self, withheld: Withheld) -> bool:
        """A repost shows the words of its original, and so goes with it."""
        if not withheld:
            return False
        own = self.id, User(self.handle and self.handle.lower(), self.user_id), self.aliases
        original = self.reposted_id, User(self.reposted_handle, self.reposted_user_id), ""
        return any(
            withheld.has_post(Post(name, 0, by, None, None, None, (), b"", tuple(aliases.split())))
            for name, by, aliases in (own, original)
            if name
        )


def first_key(time_ms: int) -> int:
    return min(max(time_ms, 0), _LATEST_MS) << SERIAL_BITS


def index_folder(settings: Settings, collection_id: str) -> Path:
    return settings.home / "console" / file_name_for(collection_id)


def drop_index(settings: Settings, collection_id: str) -> None:
    """Leave no byte of it. A running console makes it again."""
    folder = index_folder(settings, collection_id)
    while folder.exists():  # its writer may add a file meanwhile
        with suppress(FileNotFoundError):
            try:
                shutil.rmtree(folder)
            except OSError as error:
                if error.errno != errno.ENOTEMPTY:
                    raise


@contextmanager
def reading(settings: Settings, collection_id: str) -> Iterator[sqlite3.Connection]:
    """One state of the index. Until there is one, it is empty."""
    db = None
    with suppress(sqlite3.DatabaseError):
        db = sqlite3.connect(f"{_file(settings, collection_id).as_uri()}?mode=rw", uri=True)
    if not (db and _version(db) == VERSION):
        if db:
            db.close()
        db = sqlite3.connect(":memory:")
        db.executescript(_SCHEMA)
    with closing(db):
        try:
            db.execute("BEGIN")
            yield db
        except sqlite3.DatabaseError as error:
            folder = index_folder(settings, collection_id)
            raise Unavailable(f"the index cannot be read ({error}); delete {folder}") from None


@contextmanager
def writing(settings: Settings, collection_id: str) -> Iterator[sqlite3.Connection]:
    """For the one indexer. An index that is damaged, or of another version, is begun again."""
    path = _file(settings, collection_id)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=60)) as db:
            db.executescript(
                "PRAGMA page_size = 8192; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                "PRAGMA cache_size = -64000; PRAGMA journal_size_limit = 33554432;"
            )
            if not (version := _version(db)):
                db.executescript(_SCHEMA)
            elif version != VERSION:
                raise Outdated
            yield db
    except sqlite3.OperationalError as error:
        raise Unavailable(f"cannot write {path}: {error}") from None
    except (sqlite3.DatabaseError, Outdated):
        drop_index(settings, collection_id)
        raise Unavailable("the console's index was damaged or out of date") from None


class Outdated(Exception):
    """The index no longer follows from the WARCs."""


def fact(db: sqlite3.Connection, name: str, default: Any = 0) -> Any:
    found = db.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
    return msgspec.json.decode(found[0]) if found else default


def note(db: sqlite3.Connection, **facts: object) -> None:
    rows = ((name, msgspec.json.encode(value)) for name, value in facts.items())
    db.executemany("REPLACE INTO facts VALUES (?, ?)", rows)


def among(values: object) -> str:
    """A parameter for `IN (SELECT value FROM json_each(?))`."""
    return msgspec.json.encode(values).decode()


def posts_where(db: sqlite3.Connection, column: str, values: object) -> list[PostRow]:
    query = f"SELECT * FROM posts WHERE {column} IN (SELECT value FROM json_each(?))"
    return list(map(PostRow._make, db.execute(query, (among(values),))))


def _file(settings: Settings, collection_id: str) -> Path:
    return index_folder(settings, collection_id) / "index.sqlite3"


def _version(db: sqlite3.Connection) -> int:
    with suppress(sqlite3.DatabaseError):
        return int(db.execute("PRAGMA user_version").fetchone()[0])
    return -1
