"""Where a run's records and progress go: into one WARC after another."""

import shutil
import time
from collections.abc import Sequence
from datetime import UTC, datetime

from stook_archive.collection import Collection, Run
from stook_archive.history import History
from stook_archive.ledger import Cursor, Progress
from stook_archive.warc_writer import ROLLOVER_BYTES, OpenWarc

ROLLOVER_SECONDS = 30 * 60
_DEFAULT_MIN_FREE_BYTES = 500 * 2**20


def counted(posts: int, when: datetime | None = None) -> dict[str, int]:
    return {f"{when or datetime.now(UTC):%Y-%m-%d}": posts} if posts else {}


def least_free(disk_bytes: int, min_free_mb: int | None) -> int:
    """With fewer bytes free than this, harvests pause."""
    if min_free_mb is None:
        return min(_DEFAULT_MIN_FREE_BYTES, disk_bytes // 20)
    return min_free_mb * 2**20


class Journal:
    def __init__(self, collection: Collection, run: Run, min_free_mb: int | None) -> None:
        self.collection = collection
        self.run = run
        self.warc: OpenWarc | None = None
        self.totals = Progress()  # of the whole run, the open WARC included
        self.totals.add(run.progress)
        self._done = set(run.progress.done)
        self._opened = 0.0
        self._min_free_mb = min_free_mb

    @property
    def posts(self) -> int:
        return sum(self.totals.posts.values())

    def is_done(self, key: str) -> bool:
        return key in self._done

    def cursor(self, key: str) -> Cursor | None:
        unfiled = self.warc.progress.cursors if self.warc else {}
        return unfiled.get(key) or self.collection.look_up(History.cursor, key)

    def commit(self, progress: Progress, records: Sequence[bytes] = ()) -> None:
        if records and not self.warc:
            self.warc = self.collection.open_warc(self.run)
            self._opened = time.monotonic()
        if self.warc:
            self.warc.append(records, progress)
        else:
            self.collection.commit(self.run, progress)
        self.totals.add(progress)
        self._done.update(progress.done)

    def commit_now(self, progress: Progress) -> None:
        """Enter in the ledger at once what depends on no record, such as a gap."""
        self.collection.commit(self.run, progress)
        self.totals.add(progress)

    def sync(self) -> None:
        if self.warc:
            self.warc.sync()

    @property
    def is_due(self) -> bool:
        """Whether the open WARC is old or large enough to be filed."""
        age = time.monotonic() - self._opened
        return bool(self.warc and (age >= ROLLOVER_SECONDS or self.warc.size >= ROLLOVER_BYTES))

    def file(self) -> None:
        warc, self.warc = self.warc, None
        if warc:
            self.collection.file_warc(warc)

    def low_disk(self) -> str | None:
        """Says so when too little space is left to go on."""
        disk = shutil.disk_usage(self.collection.folder)
        floor = least_free(disk.total, self._min_free_mb)
        if disk.free >= floor:
            return None
        return (
            f"Paused: the disk of {self.collection.folder} has less than {floor >> 20} MB free "
            "(STOOK_MIN_FREE_MB)"
        )
