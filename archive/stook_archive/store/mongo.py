"""The store in MongoDB, with no need for transactions or a replica set.

A commit writes its rows to a journal, then points the head at that journal in one atomic
update. Whoever finds a head that points at a journal applies it, so nobody holds a lock, and
nobody waits for a worker that has died or stalled.
"""

import atexit
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import msgspec
from isal import isal_zlib
from pymongo import MongoClient, ReadPreference, ReplaceOne, UpdateMany, WriteConcern, errors
from pymongo.collection import Collection
from pymongo.database import Database
from pymongo.synchronous import monitor

from stook_archive.store.interface import (
    LAST_KEY,
    SCHEMA_VERSION,
    Head,
    Row,
    Table,
    Writes,
    batched,
)
from stook_messages.errors import StookError, Unavailable

Document = dict[str, Any]

_ROWS_AT_ONCE = 10_000
_PIECE_BYTES = 8 * 2**20  # half of MongoDB's limit for a document
_COMPRESS_ABOVE = 2**20
_DUPLICATE_KEY = 11000
_PREFIX_LENGTH = 12
_TIMEOUTS = {"serverSelectionTimeoutMS": 5000, "socketTimeoutMS": 300_000}
_Journal = tuple[int, list[tuple[Table | None, list[Row]]]]


class MongoStore:
    def __init__(self, url: str) -> None:
        options: Document = {k: v for k, v in _TIMEOUTS.items() if k.lower() not in url.lower()}
        try:
            # The driver's complaints about a URL quote parts of it, which may be the password.
            with warnings.catch_warnings(action="error", category=UserWarning):
                self._client: MongoClient[Document] = MongoClient(url, connect=False, **options)
            self._db = self._client.get_default_database(
                "stook",
                read_preference=ReadPreference.PRIMARY,
                write_concern=WriteConcern("majority", j=True),
            )
        except (errors.PyMongoError, ValueError, UserWarning):
            raise StookError(
                "STOOK_MONGO_URL is not like mongodb://USER:PASSWORD@HOST:PORT/DATABASE?OPTIONS;"
                " percent-encode any punctuation in the user and the password"
            ) from None
        self._checked = False

    def head(self, collection: str, *, settle: bool = True) -> Head:
        with self._database() as db:
            found = db.heads.find_one({"_id": collection})
            if not found:
                return Head()
            if settle and (journal := found.get("journal")):
                pieces = {
                    doc["_id"]: doc["d"] for doc in db.journal.find({"_id": {"$in": journal}})
                }
                if len(pieces) == len(journal):  # or else another worker has finished with it
                    packed = isal_zlib.decompress(b"".join(pieces[key] for key in journal))
                    part, writes = msgspec.msgpack.decode(packed, type=_Journal)
                    _apply(db, collection, found["v"], part, writes)
            return Head(int(found["v"]), found["d"])

    def commit(self, collection: str, after: int, head: Head, part: int, writes: Writes) -> bool:
        has_rows = any(rows for _, rows in writes)
        packed = isal_zlib.compress(msgspec.msgpack.encode((part, writes)), 1) if has_rows else b""
        pieces = {
            os.urandom(12).hex(): packed[start : start + _PIECE_BYTES]
            for start in range(0, len(packed), _PIECE_BYTES)
        }
        if self.head(collection).version != after:
            return False
        with self._database() as db:
            for key, data in pieces.items():
                db.journal.insert_one({"_id": key, "of": collection, "after": after, "d": data})
            document = {"v": head.version, "d": head.data, "journal": list(pieces)}
            try:
                db.heads.replace_one({"_id": collection, "v": after}, document, upsert=True)
            except errors.DuplicateKeyError:
                db.journal.delete_many({"_id": {"$in": list(pieces)}})
                return False
            if has_rows:
                _apply(db, collection, head.version, part, writes)
        return True

    def put(self, part: int, table: Table, rows: Sequence[Row]) -> None:
        with self._database() as db:
            _put(db[table.value], part, rows)

    def get(self, part: int, table: Table, keys: Iterable[str]) -> list[Row]:
        return self._find(part, table, "_id", keys)

    def members(self, part: int, groups: Iterable[str]) -> list[Row]:
        return self._find(part, Table.POSTS, "g", groups)

    def scan(
        self, part: int, table: Table, above: str = "", below: str = LAST_KEY
    ) -> Iterator[Row]:
        within = {"$gt": _prefix(part) + above, "$lt": _prefix(part) + below}
        while True:
            with self._database() as db:
                found = list(db[table.value].find({"_id": within}).sort("_id").limit(_ROWS_AT_ONCE))
            yield from map(_row, found)
            if len(found) < _ROWS_AT_ONCE:
                return
            within["$gt"] = found[-1]["_id"]

    def remove(self, part: int, table: Table, keys: Iterable[str]) -> None:
        with self._database() as db:
            for batch in _prefixed(part, keys):
                db[table.value].delete_many({"_id": {"$in": batch}})

    def clear(self, part: int) -> None:
        with self._database() as db:
            for table in Table:
                db[table.value].delete_many({"_id": _within(part)})

    def erase(self) -> None:
        """The server's journal and oplog are beyond a client's reach, and it may refuse this."""
        with self._database() as db:
            for table in Table:
                with suppress(errors.OperationFailure):
                    db.command("compact", table.value)

    def close(self) -> None:
        self._client.close()
        # At exit the driver waits for its daemon threads, even those of a closed client, to wake
        # from half a second's sleep. That is most of a short command's time, and has no option.
        if waiting := getattr(monitor, "_shutdown_resources", None):
            atexit.unregister(waiting)

    def _find(self, part: int, table: Table, field: str, values: Iterable[str]) -> list[Row]:
        rows: list[Row] = []
        with self._database() as db:
            for batch in _prefixed(part, values):
                found = db[table.value].find({field: {"$in": batch}}, batch_size=_ROWS_AT_ONCE)
                rows += map(_row, found.to_list())
        return rows

    @contextmanager
    def _database(self) -> Iterator[Database[Document]]:
        try:
            if not self._checked:
                _prepare(self._db)
                self._checked = True
            yield self._db
        except errors.DocumentTooLarge:
            raise StookError("a record is over MongoDB's limit of 16 MB, compressed") from None
        except errors.PyMongoError as error:
            # Only the server's own words are repeated: the driver's may come from the URL.
            said = error.details if isinstance(error, errors.OperationFailure) else None
            cause = (said or {}).get("errmsg") or type(error).__name__
            raise Unavailable(f"MongoDB (STOOK_MONGO_URL) is unavailable: {cause}") from None


def _prepare(db: Database[Document]) -> None:
    found = db.stook.find_one({"_id": "schema"})
    if found is None:
        db[Table.POSTS.value].create_index("g")
        first = {"$setOnInsert": {"version": SCHEMA_VERSION}}
        db.stook.update_one({"_id": "schema"}, first, upsert=True)
    elif found["version"] > SCHEMA_VERSION:
        raise StookError(
            f"the MongoDB database {db.name} has format {found['version']}; "
            "upgrade Stook to open it"
        )


def _apply(db: Database[Document], name: str, version: int, part: int, writes: Writes) -> None:
    for table, rows in writes:
        if table:
            _put(db[table.value], part, rows)
        elif rows:
            _regroup(db[Table.POSTS.value], _prefix(part), rows)
    db.heads.update_one({"_id": name, "v": version}, {"$unset": {"journal": ""}})
    # This also removes the journals of workers that died before they could commit.
    db.journal.delete_many({"of": name, "after": {"$lt": version}})


def _put(table: Collection[Document], part: int, rows: Sequence[Row]) -> None:
    prefix = _prefix(part)
    for batch in batched(sorted(rows, key=lambda row: row.key), _ROWS_AT_ONCE):
        documents = {prefix + row.key: _document(prefix, row) for row in batch}
        # Inserts are several times faster than upserts, so first see which rows are new.
        held = table.find({"_id": {"$in": list(documents)}}, {"v": 1}, batch_size=_ROWS_AT_ONCE)
        known = [(documents.pop(old["_id"]), old["v"]) for old in held]
        changed = [new for new, version in known if new["v"] > version]
        changed += _insert(table, list(documents.values()))
        if changed:
            older = [ReplaceOne({"_id": d["_id"], "v": {"$lt": d["v"]}}, d) for d in changed]
            table.bulk_write(older, ordered=False)


def _regroup(posts: Collection[Document], prefix: str, moves: Sequence[Row]) -> None:
    groups: dict[tuple[str, int], list[str]] = {}
    for move in moves:
        groups.setdefault((f"{prefix}{move.group}", move.version), []).append(prefix + move.key)
    updates = [
        UpdateMany({"g": {"$in": old}, "v": {"$lt": version}}, {"$set": {"g": new, "v": version}})
        for (new, version), all_old in groups.items()
        for old in batched(all_old, _ROWS_AT_ONCE)
    ]
    posts.bulk_write(updates, ordered=False)


def _insert(table: Collection[Document], documents: list[Document]) -> list[Document]:
    """Returns the documents whose keys another worker has just taken."""
    try:
        if documents:
            table.insert_many(documents, ordered=False)
    except errors.BulkWriteError as error:
        failures = error.details["writeErrors"]
        if error.details["writeConcernErrors"] or {f["code"] for f in failures} != {_DUPLICATE_KEY}:
            raise
        return [documents[failure["index"]] for failure in failures]
    return []


def _document(prefix: str, row: Row) -> Document:
    document = {"_id": prefix + row.key, "v": row.version, "d": row.data}
    if row.group is not None:
        document["g"] = prefix + row.group
    if len(row.data) > _COMPRESS_ABOVE:
        document |= {"d": isal_zlib.compress(row.data), "z": True}
    return document


def _row(document: Document) -> Row:
    data = isal_zlib.decompress(document["d"]) if "z" in document else document["d"]
    group = document["g"][_PREFIX_LENGTH:] if "g" in document else None
    # A large version comes back as bson.Int64, which msgspec cannot encode.
    return Row(document["_id"][_PREFIX_LENGTH:], int(document["v"]), data, group)


def _prefix(part: int) -> str:
    return f"{part:0{_PREFIX_LENGTH}x}"


def _prefixed(part: int, keys: Iterable[str]) -> Iterator[list[str]]:
    prefix = _prefix(part)
    return batched(sorted({prefix + key for key in keys}), _ROWS_AT_ONCE)


def _within(part: int) -> dict[str, str]:
    return {"$gt": _prefix(part), "$lt": _prefix(part) + LAST_KEY}
