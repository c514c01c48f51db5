"""A collection's ledger: an append-only JSON Lines history of runs, files, cursors and gaps."""

import fcntl
import os
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Literal

import msgspec

from stook_archive.files import sync_folder, write_all
from stook_messages.errors import StookError
from stook_messages.harvest import HarvestStart, HarvestStatus
from stook_messages.wire import Notice

FORMAT_VERSION = 1


class _Record(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    pass


class Gap(_Record, frozen=True, rename={"start": "from", "end": "to"}):
    """A time in which a seed's posts may have been missed. No `start` means from the first."""

    id: str
    seed: str
    start: datetime | None
    end: datetime
    cause: str


class Sweep(_Record, frozen=True):
    """An unfinished pass over a feed, from its newest post back to the cursor."""

    run: str
    began: datetime
    newest: str | None = None
    oldest: str | None = None
    oldest_at: datetime | None = None
    posts: int = 0


class Cursor(_Record, frozen=True):
    """All that the platform had up to the post `newest` and the time `checked` is on disk."""

    seed: str
    newest: str | None = None
    checked: datetime | None = None
    sweep: Sweep | None = None


class Progress(msgspec.Struct, kw_only=True, omit_defaults=True):
    """What some records added to a run. It counts only once those records are on disk."""

    posts: dict[str, int] = {}  # by UTC day of capture
    cost_usd: float = 0.0
    cursors: dict[str, Cursor] = {}  # by feed
    done: list[str] = []  # work that this run need not repeat when it resumes
    gaps: list[Gap] = []
    refilled: list[str] = []  # gap ids
    infos: list[Notice] = []
    warnings: list[Notice] = []
    token_updates: dict[str, str] = {}
    uids: dict[str, str] = {}

    def add(self, later: "Progress") -> None:
        for day, count in later.posts.items():
            self.posts[day] = self.posts.get(day, 0) + count
        self.cost_usd = round(self.cost_usd + later.cost_usd, 6)
        self.cursors |= later.cursors
        self.done += later.done
        self.gaps += later.gaps
        self.refilled += later.refilled
        self.infos += later.infos
        self.warnings += later.warnings
        self.token_updates |= later.token_updates
        self.uids |= later.uids


class WarcFile(_Record, frozen=True):
    id: str
    path: str  # relative to the collection's folder
    bytes: int
    sha256: str
    sha1: str
    created: datetime

    def __post_init__(self) -> None:
        # A deposit's ledger comes from elsewhere, and importing it writes to these paths.
        if self.path.startswith("/") or ".." in self.path.split("/") or "\0" in self.path:
            raise ValueError("a WARC's path leads out of its collection")
        if not (self.path.endswith(".warc.gz") and self.sha256.isalnum()):
            raise ValueError("not a WARC's path and checksum")


class _Entry(_Record, frozen=True, kw_only=True, tag_field="kind"):
    at: datetime


class Opened(_Entry, frozen=True, tag="collection"):
    format: int
    id: str


class RunStarted(_Entry, frozen=True, tag="run_started"):
    run: str
    software: str
    routing_key: str | None
    start: HarvestStart  # with its defaults filled in, and without credentials or path


class Committed(_Entry, frozen=True, tag="committed"):
    """Progress, and the file that holds it, in one line so that neither counts alone."""

    run: str
    progress: Progress
    warc: WarcFile | None = None


class Announced(_Entry, frozen=True, tag="announced"):
    warc: str


class RunYielded(_Entry, frozen=True, tag="run_yielded"):
    """The run gave its worker back, and is expected to go on."""

    run: str


class RunEnded(_Entry, frozen=True, tag="run_ended"):
    run: str
    status: HarvestStatus


class Withholding(_Entry, frozen=True, tag="withheld"):
    """A platform announced that these were deleted, or somebody asked to forget them."""

    cause: Literal["deleted", "forgotten"]
    posts: tuple[str, ...] = ()
    accounts: tuple[str, ...] = ()


class Policy(_Entry, frozen=True, tag="policy"):
    keep_deleted: bool


class Purged(_Entry, frozen=True, tag="purged"):
    """These files take the place of those with the same paths, less what was withheld."""

    software: str
    warcs: tuple[WarcFile, ...]


Entry = (
    Opened
    | RunStarted
    | Committed
    | Announced
    | RunYielded
    | RunEnded
    | Withholding
    | Policy
    | Purged
)


class Ledger:
    """Any number of processes may append. Each instance reads every entry once."""

    def __init__(self, path: Path, only: Sequence[str] = ()) -> None:
        """`only` names the kinds to read. Passing over the others costs next to nothing."""
        self.path = path
        self._starts = tuple(b'{"kind":"%b"' % kind.encode() for kind in only)
        self._offset = 0
        self._line = 0
        self._decoder: msgspec.json.Decoder[Entry] = msgspec.json.Decoder(Entry)

    def unread(self) -> Iterator[Entry]:
        if not self.path.exists():
            return
        with self.path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    return  # torn by a crash, so never committed
                passed = self._starts and line.startswith(b'{"kind":"')
                entry = None if passed and not line.startswith(self._starts) else self._decode(line)
                self._offset += len(line)
                self._line += 1
                if entry:
                    yield entry

    def append(self, *entries: Entry) -> None:
        with self.path.open("a+b", buffering=0) as file:
            descriptor = file.fileno()
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            end = _end_of_last_line(descriptor)
            file.truncate(end)
            try:
                write_all(descriptor, msgspec.json.Encoder().encode_lines(entries))
                os.fsync(descriptor)
            except OSError:
                file.truncate(end)
                raise
        if end == 0:
            sync_folder(self.path.parent)

    def _decode(self, line: bytes) -> Entry:
        try:
            entry = self._decoder.decode(line)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise StookError(f"{self.path}, line {self._line + 1}: damaged: {error}") from None
        if isinstance(entry, Opened) and entry.format > FORMAT_VERSION:
            raise StookError(f"{self.path} has format {entry.format}; upgrade Stook to open it")
        return entry


def _end_of_last_line(descriptor: int) -> int:
    end = os.fstat(descriptor).st_size
    while end:
        start = max(0, end - 4096)
        found = os.pread(descriptor, end - start, start).rfind(b"\n")
        if found >= 0:
            return start + found + 1
        end = start
    return 0
