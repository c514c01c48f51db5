"""Adding a WARC's records and posts to the index, and removing what is withheld."""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from warcio.archiveiterator import ArchiveIterator
from warcio.exceptions import ArchiveLoadFailed

from stook_archive.reading import Content, Tally
from stook_archive.reading.pipeline import read_warc_contents
from stook_archive.store.interface import batched
from stook_archive.withheld import Withheld, fingerprint
from stook_services.web.index.database import (
    SERIAL_BITS,
    STEPS,
    Outdated,
    PostRow,
    among,
    fact,
    first_key,
    note,
    posts_where,
)
from stook_services.web.index.words import one_word, spaced

_POSTS_AT_ONCE = 20_000


def add_warc(
    db: sqlite3.Connection, number: int, path: Path, start: int, end: int, withheld: Withheld
) -> None:
    """Safe to repeat: the first copy of a post stays."""
    with db:
        records = ((number, *record) for record in _records(path, start, end))
        db.executemany("INSERT OR IGNORE INTO records VALUES (?, ?, ?, ?, ?)", records)
    serial = fact(db, "serial")
    contents = enumerate(read_warc_contents(path, start, end, Tally()), serial)
    for rows in batched((_row(c, n, number) for n, c in contents), _POSTS_AT_ONCE):
        serial += len(rows)
        fresh = {row.id: row for row in reversed(rows) if not row.is_withheld(withheld)}
        for held in posts_where(db, "id", list(fresh)):
            del fresh[held.id]
        with db:
            _insert(db, _with_free_keys(db, fresh.values()))
            note(db, serial=serial, threading=True)


def remove_withheld(db: sqlite3.Connection, withheld: Withheld) -> None:
    if (state := fingerprint(withheld)) == fact(db, "withheld"):
        return
    posts = {name for (name,) in db.execute("SELECT name FROM withheld WHERE NOT is_account")}
    accounts = {name for (name,) in db.execute("SELECT name FROM withheld WHERE is_account")}
    if not (posts <= withheld.posts and accounts <= withheld.accounts):
        raise Outdated  # the collection now keeps deleted posts, or has been restored
    posts, accounts = withheld.posts - posts, withheld.accounts - accounts
    gone = [row for row in _suspects(db, posts, list(accounts)) if row.is_withheld(withheld)]
    ids = [(row.id,) for row in gone]
    with db:
        db.executemany("DELETE FROM posts WHERE id = ?", ids)
        db.executemany("INSERT OR IGNORE INTO unthreaded VALUES (?)", ids)
        db.executemany(
            "DELETE FROM pages WHERE label = (SELECT label FROM paged WHERE id = ?)", ids
        )
        query = "INSERT INTO words (words, rowid, text, author) VALUES ('delete', ?, ?, ?)"
        db.executemany(query, map(_words, gone))
        db.executemany("DELETE FROM tails WHERE tail = ? AND key = ?", _tails(gone))
        _count(db, gone, -1)
        db.executemany("INSERT INTO withheld VALUES (?, FALSE)", zip(posts, strict=True))
        db.executemany("INSERT INTO withheld VALUES (?, TRUE)", zip(accounts, strict=True))
        note(db, withheld=state, threading=True)


def _suspects(db: sqlite3.Connection, posts: set[str], accounts: list[str]) -> list[PostRow]:
    """The posts that these names may stand for. Each spelling of an id ends the same way."""
    tails = [_tail(name) for name in posts]
    query = "SELECT key FROM tails WHERE tail IN (SELECT value FROM json_each(?))"
    keys = [key for (key,) in db.execute(query, (among(tails),))]
    found = posts_where(db, "id", tails) + posts_where(db, "key", keys)
    if accounts:
        for prefix in ("", "reposted_"):
            found += posts_where(db, f"{prefix}user_id", accounts)
            found += posts_where(db, f"'@' || lower({prefix}handle)", accounts)
    return sorted(set(found))


def _records(path: Path, start: int, end: int) -> Iterator[tuple[str, int, int, bytes]]:
    """Past damage, posts are still indexed, but without their record's place."""
    with path.open("rb") as file, suppress(ArchiveLoadFailed, EOFError):
        file.seek(start)
        records = ArchiveIterator(file, no_record_parse=True, block_size=2**16)
        for record in records:
            if records.offset >= end:
                return
            headers = record.rec_headers
            place = records.get_record_offset(), records.get_record_length()
            if record.rec_type in ("response", "resource"):
                yield headers["WARC-Record-ID"], *place, msgspec.json.encode(headers.headers)
            if sum(place) >= end:
                return


def _row(content: Content, serial: int, warc: int) -> PostRow:
    post, original = content.post, content.reposted_author
    return PostRow(
        first_key(post.time_ms) + serial % 2**SERIAL_BITS,
        post.id,
        post.time_ms,
        content.author_handle or post.author.screen_name,
        post.author.user_id,
        content.author_name,
        content.text,
        content.url,
        content.kind,
        " ".join(post.aliases),
        content.reposted_id,
        original.screen_name if original else None,
        original.user_id if original else None,
        warc,
        content.source.record_id if content.source else None,
    )


def _with_free_keys(db: sqlite3.Connection, rows: Iterable[PostRow]) -> list[PostRow]:
    """In key order, which the full-text index needs to be quick. Serial numbers come round."""
    ordered = sorted(rows)
    while taken := {row.key for row in posts_where(db, "key", [row.key for row in ordered])}:
        ordered = sorted(r._replace(key=r.key + 1) if r.key in taken else r for r in ordered)
    for at in range(1, len(ordered)):
        if ordered[at].key == ordered[at - 1].key:
            ordered[at] = ordered[at]._replace(key=ordered[at].key + 1)
            return _with_free_keys(db, ordered)
    return ordered


def _insert(db: sqlite3.Connection, rows: Sequence[PostRow]) -> None:
    db.executemany(f"INSERT INTO posts VALUES ({','.join('?' * len(PostRow._fields))})", rows)
    db.executemany("INSERT INTO words (rowid, text, author) VALUES (?, ?, ?)", map(_words, rows))
    db.executemany("INSERT OR IGNORE INTO tails VALUES (?, ?)", _tails(rows))
    db.executemany("INSERT OR IGNORE INTO unthreaded VALUES (?)", ((row.id,) for row in rows))
    _count(db, rows, 1)


def _words(row: PostRow) -> tuple[int, str, str]:
    return row.key, spaced(row.text), one_word(row.handle or "")


def _tail(name: str) -> str:
    return name.rpartition("/")[2].rpartition(":")[2]


def _tails(rows: Iterable[PostRow]) -> Iterator[tuple[str, int]]:
    for row in rows:
        for name in (row.id, row.reposted_id, *row.aliases.split()):
            if name and (tail := _tail(name)) != row.id:
                yield tail, row.key


def _count(db: sqlite3.Connection, rows: Sequence[PostRow], sign: int) -> None:
    note(db, posts=fact(db, "posts") + sign * len(rows))
    seconds = [(row.key >> SERIAL_BITS) // 1000 for row in rows]
    for step in STEPS:
        counts = Counter(second - second % step for second in seconds)
        db.executemany(
            "INSERT INTO counts VALUES (?, ?, ?)"
            " ON CONFLICT (step, start) DO UPDATE SET posts = posts + excluded.posts",
            ((step, start, sign * count) for start, count in sorted(counts.items())),
        )
