"""Every collection's ledger, kept in memory, so that only its new lines are read."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from stook_archive.collection import Collection, all_folders
from stook_archive.ledger import WarcFile
from stook_archive.settings import Settings
from stook_archive.withheld import LEDGER_NAME
from stook_messages import routing
from stook_messages.errors import StookError

_T = TypeVar("_T")


class Ledgers:
    def __init__(self, settings: Settings) -> None:
        self.problems: list[str] = []
        self._settings = settings
        self._lock = threading.RLock()
        self._known: dict[Path, tuple[bytes, Collection, int]] = {}
        self._sums: dict[tuple[object, Path], tuple[object, Any]] = {}

    @contextmanager
    def read(self) -> Iterator[dict[str, list[Collection]]]:
        """The folders of each collection, by its id. They do not change during the block."""
        with self._lock:
            before, self._known, self.problems = self._known, {}, []
            by_id: dict[str, list[Collection]] = {}
            for folder in all_folders(self._settings):
                try:
                    # The first line tells a folder that was deleted and made again.
                    with (folder / LEDGER_NAME).open("rb") as file:
                        first, size = file.readline(), os.fstat(file.fileno()).st_size
                    known = before.get(folder)
                    collection = known[1] if known and known[0] == first else Collection(folder)
                    collection.refresh()
                except (StookError, OSError) as error:
                    self.problems.append(str(error))
                    continue
                self._known[folder] = first, collection, size
                if collection.id:
                    by_id.setdefault(collection.id, []).append(collection)
            yield dict(sorted(by_id.items()))

    def summed(self, add_up: Callable[[list[Collection]], _T], folders: list[Collection]) -> _T:
        """Inside `read`: the result of `add_up`, which is called again only if a ledger grew."""
        key, state = (add_up, folders[0].folder), [self._known[each.folder] for each in folders]
        if key not in self._sums or self._sums[key][0] != state:
            self._sums[key] = state, add_up(folders)
        result: _T = self._sums[key][1]
        return result


def has_stories(folders: list[Collection]) -> bool:
    starts = (run.start for folder in folders for run in folder.runs.values())
    return any(start.type in routing.LINK_TYPES or start.options.links for start in starts)


def post_warcs(folders: Iterable[Collection]) -> list[tuple[Collection, WarcFile]]:
    """The WARCs that can hold posts, oldest first."""
    found = [
        (folder, warc)
        for folder in folders
        for run in folder.runs.values()
        if run.start.type != routing.WEB
        for warc in run.warcs
    ]
    return sorted(found, key=lambda pair: (pair[1].created, pair[1].path.rpartition("/")[2]))
