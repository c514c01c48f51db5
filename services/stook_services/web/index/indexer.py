"""The process that keeps every collection's index up to date, so that no page waits for it."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from stook_analysis.indexing import WarcIndexer
from stook_analysis.inputs import Inputs
from stook_analysis.links.stories import Stories
from stook_archive.collection import Collection
from stook_archive.files import locked, make_folder
from stook_archive.reading import Tally
from stook_archive.settings import Settings
from stook_archive.store import Store, open_store
from stook_archive.store.shelf import Shelf
from stook_archive.warc_writer import OPEN_SUFFIX, created_at, filed_path
from stook_archive.withheld import Withheld, withheld_by
from stook_messages.errors import StookError
from stook_services.logs import configure_logging, redact
from stook_services.ticking import Setbacks
from stook_services.web.index import brands
from stook_services.web.index.conversations import sum_up_conversations
from stook_services.web.index.database import Outdated, fact, note, writing
from stook_services.web.index.posts import add_warc, remove_withheld
from stook_services.web.index.stories import CAN_SEARCH, has_current, keep_stories
from stook_services.web.ledgers import Ledgers
from stook_services.web.totals import PostWarc

_PAUSE_SECONDS = 0.5
_REST_FACTOR = 10  # response times and stories are read whole, so each gets a share of the time


class Indexer:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings = settings
        self._store = store
        self._ledgers = Ledgers(settings)
        self._setbacks = Setbacks()
        self._rests_until: dict[tuple[str, str], float] = {}

    def round(self) -> None:
        with self._ledgers.read() as collections:
            sizes = {name: self._ledgers.totals(f).post_bytes() for name, f in collections.items()}
            for name in sorted(sizes, key=sizes.__getitem__):
                with self._setbacks.tolerated(name), writing(self._settings, name) as db:
                    self._update(db, name, collections[name])

    def _update(self, db: sqlite3.Connection, name: str, folders: list[Collection]) -> None:
        """One step's failure is shown on the pages, and does not hold up the others."""
        withheld, problems = withheld_by(self._settings, name), []
        remove_withheld(db, withheld)
        steps = self._add_posts, self._add_conversations, self._keep_stories, self._measure_brands
        for step in steps:
            try:
                step(db, name, folders, withheld)
            except (StookError, OSError) as error:
                problems.append(error)
        problem = redact(str(problems[0]), self._settings) if problems else None
        if problem != fact(db, "problem", None):
            with db:
                note(db, problem=problem)
        if problems:
            raise problems[0]

    def _add_posts(
        self, db: sqlite3.Connection, name: str, folders: list[Collection], withheld: Withheld
    ) -> None:
        query = "SELECT path, number, sha256, read_to FROM warcs"
        held = {path: rest for path, *rest in db.execute(query)}
        filed = self._ledgers.totals(folders).post_warcs()
        paths = {warc.path for warc in filed}
        growing = {warc: file for warc, file in self._open(name, folders) if warc.path not in paths}
        for path in held.keys() - paths - {warc.path for warc in growing}:
            _, sha256, start = held[path]
            if sha256 or (start and not _is_on_disk(Path(path), folders)):
                raise Outdated  # the collection has moved, lost a folder, or been restored
        failure = None
        for target in (*filed, *growing):
            number, sha256, start = held.get(target.path, (None, None, 0))
            if sha256 and sha256 != target.sha256:
                raise Outdated  # purged
            if target.sha256 and start > target.bytes:
                raise Outdated  # restored as it was while a stream wrote it
            if start < target.bytes or sha256 != target.sha256:
                file = growing.get(target) or Path(target.path)
                try:
                    _read(db, target, file, number, start, withheld)
                except (StookError, OSError) as error:
                    failure = failure or error
        if failure:
            raise failure

    def _open(self, name: str, folders: list[Collection]) -> Iterator[tuple[PostWarc, Path]]:
        """Of a stream's open WARC, the store has read what is whole and synced."""
        for folder in folders:
            for file in folder.work.glob(f"*{OPEN_SUFFIX}"):
                path, created = str(folder.folder / filed_path(file.stem)), created_at(file.stem)
                with suppress(StookError):
                    end = WarcIndexer(self._store, name, path, created).read_to
                    yield PostWarc(created, file.stem, path, end, None), file

    def _add_conversations(
        self, db: sqlite3.Connection, name: str, folders: list[Collection], withheld: Withheld
    ) -> None:
        sum_up_conversations(db, Shelf(self._store, name), withheld)

    def _keep_stories(
        self, db: sqlite3.Connection, name: str, folders: list[Collection], withheld: Withheld
    ) -> None:
        if not (CAN_SEARCH and self._ledgers.totals(folders).has_stories()):
            return
        with Stories(self._settings, name, self._store) as stories:
            if not (self._is_resting("stories", name) or has_current(db, stories)):
                with self._then_resting("stories", name):
                    keep_stories(db, stories)

    def _measure_brands(
        self, db: sqlite3.Connection, name: str, folders: list[Collection], withheld: Withheld
    ) -> None:
        known = fact(db, "brands", None)
        if known and self._is_resting("brands", name):
            return
        basis = self._ledgers.summed(brands.basis_of, folders)
        if not known or known["basis"] != basis:
            with self._then_resting("brands", name):
                measured = brands.measure(Inputs.of_folders(folders, Tally()), basis)
            with db:
                note(db, brands=measured)

    def _is_resting(self, step: str, name: str) -> bool:
        return time.monotonic() < self._rests_until.get((step, name), 0)

    @contextmanager
    def _then_resting(self, step: str, name: str) -> Iterator[None]:
        began = time.monotonic()
        yield
        self._rests_until[step, name] = (now := time.monotonic()) + _REST_FACTOR * (now - began)


def _is_on_disk(path: Path, folders: list[Collection]) -> bool:
    """Looks in the order in which a WARC moves, since it may be filed meanwhile."""
    places = (*(folder.work / (path.name + OPEN_SUFFIX) for folder in folders), path)
    return any(place.exists() for place in places)


def _read(
    db: sqlite3.Connection,
    target: PostWarc,
    file: Path,
    number: int | None,
    start: int,
    withheld: Withheld,
) -> None:
    if number is None:
        with db:
            query = "INSERT INTO warcs (path, read_to) VALUES (?, 0)"
            number = db.execute(query, (target.path,)).lastrowid or 0
    if start < target.bytes:
        try:
            add_warc(db, number, file, start, target.bytes, withheld)
        except FileNotFoundError:
            if target.sha256:
                raise
            return  # it has just been filed
    with db:
        query = "UPDATE warcs SET sha256 = ?, read_to = ? WHERE number = ?"
        db.execute(query, (target.sha256, target.bytes, number))
        note(db, warcs=fact(db, "warcs") + bool(target.sha256))


def main() -> None:
    settings = Settings.load()
    configure_logging(settings)
    os.nice(5)
    make_folder(settings.home / "console")
    # Of several consoles on one home, one indexes and the others stand by.
    with locked(settings.home / "console" / ".lock"), closing(open_store(settings)) as store:
        indexer = Indexer(settings, store)
        while True:
            began = time.monotonic()
            indexer.round()
            time.sleep(_PAUSE_SECONDS + min(time.monotonic() - began, 1))


if __name__ == "__main__":
    main()
