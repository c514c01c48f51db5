"""Every collection's ledger, kept in memory, so that only its new lines are read."""

import fcntl
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from stook_archive.collection import Collection, all_folders
from stook_archive.ledger import Ledger, Position
from stook_archive.settings import Settings
from stook_archive.withheld import LEDGER_NAME
from stook_messages.errors import StookError
from stook_services.web.totals import Totals

_T = TypeVar("_T")


class _Known(NamedTuple):
    collection: Collection
    news: Ledger  # at the line that `collection` is at
    mark: bytes = b""  # of what `news` has read


class Ledgers:
    def __init__(self, settings: Settings) -> None:
        self.problems: list[str] = []
        self._settings = settings
        self._lock = threading.RLock()
        self._known: dict[Path, _Known] = {}
        self._totals: dict[str, Totals] = {}
        self._sums: dict[tuple[object, Path], tuple[object, Any]] = {}

    @contextmanager
    def read(self) -> Iterator[dict[str, list[Collection]]]:
        """The folders of each collection, by its id. They do not change during the block."""
        with self._lock:
            before, self._known, self.problems = self._known, {}, []
            by_id: dict[str, list[Collection]] = {}
            for folder in all_folders(self._settings):
                try:
                    self._known[folder] = known = self._refreshed(folder, before.get(folder))
                except (StookError, OSError) as error:
                    self.problems.append(str(error))
                    continue
                if name := known.collection.id:
                    by_id.setdefault(name, []).append(known.collection)
            self._totals = {k: t for k, t in self._totals.items() if t.folders == by_id.get(k)}
            yield dict(sorted(by_id.items()))

    def totals(self, folders: list[Collection]) -> Totals:
        """Inside `read`, and for use there."""
        return self._totals.setdefault(str(folders[0].id), Totals(folders))

    def summed(self, add_up: Callable[[list[Collection]], _T], folders: list[Collection]) -> _T:
        """Inside `read`: the result of `add_up`, which is called again only if a ledger grew."""
        key = add_up, folders[0].folder
        state = [(each, self._known[each.folder].news.position) for each in folders]
        if key not in self._sums or self._sums[key][0] != state:
            self._sums[key] = state, add_up(folders)
        result: _T = self._sums[key][1]
        return result

    def _refreshed(self, folder: Path, known: _Known | None) -> _Known:
        with (path := folder / LEDGER_NAME).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH)  # so that both readers stop at the same line
            if not known or known.news.mark_in(file.fileno()) != known.mark:
                size = os.fstat(file.fileno()).st_size
                is_whole = size and os.pread(file.fileno(), 1, size - 1) == b"\n"
                news = Ledger(path, start=Position(size if is_whole else 0))
                known = _Known(Collection(folder), news)
            known.collection.refresh()
            totals = self._totals.get(str(known.collection.id))
            for entry in known.news.unread():
                if totals and known.collection in totals.folders:
                    totals.take(known.collection, entry)
            return known._replace(mark=known.news.mark_in(file.fileno()))
