"""A collection's ledger: an append-only JSON Lines history of runs, files, cursors and gaps."""

import fcntl
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from stook_archive.files import sync_folder, write_all
from stook_messages.errors import StookError
from stook_messages.harvest import HarvestStart, HarvestStatus
from stook_messages.wire import Notice

FORMAT_VERSION = 1
WORK_NAME = ".work"
_MARK_BYTES = 4096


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


_DECODER: msgspec.json.Decoder[Entry] = msgspec.json.Decoder(Entry)
_UNDECODABLE = (msgspec.DecodeError, UnicodeError, RecursionError)


class Position(NamedTuple):
    offset: int = 0
    line: int = 0  # how many come before it


class StaleIndex(Exception):
    """What was derived from a ledger does not fit it, so the ledger has to be read whole."""


class Ledger:
    """Any number of processes may append. Each instance reads every entry once."""

    def __init__(self, path: Path, only: Sequence[str] = (), start: Position | None = None) -> None:
        """`only` names the kinds to read. Passing over the others costs next to nothing."""
        self.path = path
        self.work = path.parent / WORK_NAME
        self._seal = self.work / "ledger-edition"
        self._starts = tuple(b'{"kind":"%b"' % kind.encode() for kind in only)
        self._offset, self._line = start or Position()

    @property
    def position(self) -> Position:
        return Position(self._offset, self._line)

    def mark_in(self, descriptor: int) -> bytes:
        """Both ends of what has been read. They differ in a ledger that is replaced or restored."""
        size = min(self._offset, _MARK_BYTES)
        return os.pread(descriptor, size, 0) + os.pread(descriptor, size, self._offset - size)

    def unread(self) -> Iterator[Entry]:
        return (entry for _, entry in self.unread_with_offsets())

    def unread_with_offsets(self) -> Iterator[tuple[int, Entry]]:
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
                    yield self._offset - len(line), entry

    def append(self, *entries: Entry) -> None:
        with self.path.open("a+b", buffering=0) as file:
            descriptor = file.fileno()
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            edition = self._edition_of(descriptor)
            end = _end_of_last_line(descriptor)
            file.truncate(end)
            try:
                write_all(descriptor, msgspec.json.Encoder().encode_lines(entries))
                os.fsync(descriptor)
            except OSError:
                file.truncate(end)
                raise
            if edition:
                with suppress(OSError):
                    self._seal_as(edition, descriptor)
        if end == 0:
            sync_folder(self.path.parent)

    def edition(self, begin: bool = False) -> str:
        """A name that lasts while the file is changed by `append` alone; else it is empty.

        It is sealed with the file's inode, size and times, which any other write changes. A seal
        that a crash left behind matches nothing, so it needs no syncing.
        """
        with self.path.open("rb", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_EX if begin else fcntl.LOCK_SH)
            edition = self._edition_of(file.fileno())
            if begin and not edition:
                self._seal_as(edition := os.urandom(8).hex(), file.fileno())
        return edition

    def end_edition(self) -> None:
        with suppress(OSError):
            self._seal.unlink()

    def _edition_of(self, descriptor: int) -> str:
        with suppress(OSError):
            edition, _, stamp = self._seal.read_bytes().partition(b" ")
            if edition.isalnum() and stamp.startswith(_stamp(descriptor)):
                return edition.decode()
        return ""

    def _seal_as(self, edition: str, descriptor: int) -> None:
        # Overwritten in place: truncating a file makes some file systems flush it.
        with os.fdopen(os.open(self._seal, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as seal:
            seal.write(b"%b %b" % (edition.encode(), _stamp(descriptor)))

    def _decode(self, line: bytes) -> Entry:
        try:
            entry = _DECODER.decode(line)
        except _UNDECODABLE as error:
            raise StookError(f"{self.path}, line {self._line + 1}: damaged: {error}") from None
        if isinstance(entry, Opened) and entry.format > FORMAT_VERSION:
            raise StookError(f"{self.path} has format {entry.format}; upgrade Stook to open it")
        return entry


def entry_at(path: Path, offset: int) -> Entry:
    try:
        with path.open("rb") as file:
            file.seek(offset)
            return _DECODER.decode(file.readline())
    except (OSError, *_UNDECODABLE):
        raise StaleIndex from None


def _stamp(descriptor: int) -> bytes:
    facts = os.fstat(descriptor)
    return b"%d %d %d %d\n" % (facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns)


def _end_of_last_line(descriptor: int) -> int:
    end = os.fstat(descriptor).st_size
    while end:
        start = max(0, end - 4096)
        found = os.pread(descriptor, end - start, start).rfind(b"\n")
        if found >= 0:
            return start + found + 1
        end = start
    return 0
