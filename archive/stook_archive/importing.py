"""Putting files of posts into a collection's WARCs.

The reader unpacks each input down to JSON texts. One in which it recognises something becomes
a resource record, byte for byte, so the passwords and private messages beside it stay behind.
"""

import hashlib
import os
import re
import socket
import uuid
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from urllib.parse import quote

from stook_archive.care.deletions import Deletions, deletions_in
from stook_archive.collection import Collection, Run, own_folder
from stook_archive.files import locked
from stook_archive.formats.base import Source
from stook_archive.ledger import WORK_NAME, Progress, Withholding
from stook_archive.reading import Tally, usable_cores
from stook_archive.reading.account import Event
from stook_archive.reading.chunks import Chunk
from stook_archive.reading.containers import events
from stook_archive.reading.pipeline import map_chunks
from stook_archive.reading.records import Reading
from stook_archive.reading.tally import counted
from stook_archive.reading.walking import Report
from stook_archive.reading.warcs import OWNER_HEADER
from stook_archive.reading.workers import Workers
from stook_archive.settings import Settings
from stook_archive.warc_copy import copied_records
from stook_archive.warc_spool import Piece, Spool
from stook_archive.warc_writer import ROLLOVER_BYTES, OpenWarc
from stook_messages.harvest import BrandSpec, HarvestStart, HarvestStatus, Options, WarcTotals
from stook_messages.wire import Notice, Ref

IMPORT = "import"  # the type of its runs

# The reader recognises X's answer to a login, and a saved account with its keys.
_SECRET_FIELD = re.compile(
    rb'"(?:token_type|(?:access|oauth|bearer|refresh)_?token|\w{0,30}secret|password)"\s*:', re.I
)


class Destination:
    """A collection that, if it is new, is made only once there is something to write.

    Removing it after a failure instead could take it from another process.
    """

    def __init__(self, settings: Settings, name: str) -> None:
        self._settings, self._name = settings, name
        self._work = own_folder(settings, name) / WORK_NAME
        self.collection: Collection | None = None
        if self._work.is_dir():
            self.open()

    def open(self) -> Collection:
        self.collection = self.collection or Collection.for_writing(self._settings, self._name)
        return self.collection

    @property
    def work(self) -> Path:
        """Where nameless files can wait: on the disk that the collection is or will be on."""
        if self.collection:
            return self.collection.work
        return next(filter(Path.is_dir, (self._work, *self._work.parents)))


def import_files(
    collection: Collection | Destination,
    inputs: Sequence[Path],
    tally: Tally,
    brands: Sequence[BrandSpec] = (),
) -> None:
    """Write what the collection does not yet hold. After a failure, whole files stay imported."""
    with ExitStack() as locks:
        writer = _Writer(collection, tuple(brands), locks)
        succeeded = False
        try:
            with Workers(None, usable_cores()) as workers:
                for text, packed in groupby(_packed(inputs, tally, workers), itemgetter(0)):
                    writer.add(text, map(itemgetter(1), packed))
            writer.note_brands()
            writer.note_problems(tally)
            succeeded = True
        finally:
            writer.close(succeeded)


@dataclass(eq=False)
class _Text:
    """An unbroken JSON text, or a whole WARC file. Its digest is final once it has been read."""

    source: Source
    owner: bytes | None
    warc: Path | None
    withheld_by: Path | None
    digest: "hashlib._Hash" = field(default_factory=hashlib.sha256)


@dataclass
class _Packed:
    piece: Piece | None
    recognised: bool
    posts: int
    has_secret: bool
    deletions: Deletions


def _packed(
    inputs: Sequence[Path], tally: Tally, workers: Workers[None]
) -> Iterator[tuple[_Text, _Packed]]:
    texts: deque[_Text] = deque()
    for results in map_chunks(_noting_texts(events(inputs), texts), tally, workers, _pack):
        for result in results:
            yield texts.popleft(), result


def _noting_texts(met: Iterable[Event], texts: deque[_Text]) -> Iterator[Event]:
    """Pass events on, and note which text each chunk belongs to."""
    text: _Text | None = None
    for event in met:
        if isinstance(event, Chunk):
            warc = _warc_file(event.source)
            if not (text and (text.warc == warc if warc else text.source is event.source)):
                text = _Text(event.source, event.owner, warc, event.withheld_by)
            if not warc:
                text.digest.update(event.read())
            texts.append(text)
        elif text and not text.warc:  # after damage, the next bytes do not continue the last
            text = None
        yield event


def _warc_file(source: Source) -> Path | None:
    """A WARC in an archive or a pipe cannot be read again to copy it; its texts are kept."""
    return source.warc if source.warc and os.path.isfile(source.warc) else None  # noqa: PTH113


def _pack(state: None, chunks: list[Chunk]) -> tuple[list[Report], list[_Packed]]:
    reports, results = [], []
    for chunk in chunks:
        data = chunk.read()
        report = Reading(Chunk(chunk.source, data, chunk.owner), contents=False).report
        piece = None if _warc_file(chunk.source) else Piece.of(data)
        has_secret = bool(piece and not report.posts and _SECRET_FIELD.search(data))
        reports.append(report)
        deletions = deletions_in(data)
        results.append(_Packed(piece, report.recognised, report.posts, has_secret, deletions))
    return reports, results


class _Writer:
    """One import's run, which begins only once there is something new to write."""

    def __init__(
        self, target: Collection | Destination, brands: tuple[BrandSpec, ...], locks: ExitStack
    ) -> None:
        self._target = target
        self._locks = locks
        self._brands = brands
        self._run: Run | None = None
        self._warc: OpenWarc | None = None
        self._sources: set[Path] = set()

    @cached_property
    def _collection(self) -> Collection:
        target = self._target
        collection = target.open() if isinstance(target, Destination) else target
        self._locks.enter_context(locked(collection.work / "import.lock"))
        collection.recover()
        return collection

    @cached_property
    def _held(self) -> set[str]:
        runs = self._collection.runs.values()
        held = {key for run in runs if run.start.type == IMPORT for key in run.progress.done}
        return held | {f"sha256:{warc.sha256}" for run in runs for warc in run.warcs}

    def add(self, text: _Text, results: Iterable[_Packed]) -> None:
        recognised, posts, has_secret = False, 0, False
        deletions = Deletions()
        with closing(Spool(self._target.work)) as spool:
            for result in results:
                recognised |= result.recognised
                posts += result.posts
                has_secret |= result.has_secret
                deletions.add(result.deletions)
                if result.piece:
                    spool.add(result.piece)
            if not recognised or (has_secret and not posts):
                return
            if text.warc:
                with text.warc.open("rb") as file:
                    key = f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
                records = copied_records(text.warc, self._collection.work)
            else:
                sha256 = text.digest.hexdigest()
                key = f"sha256:{sha256}"
                headers = {"WARC-Target-URI": f"file:///{quote(text.source.name.lstrip('/'))}"}
                if text.owner:  # with it the same bytes are other posts, so it is part of the key
                    headers[OWNER_HEADER] = quote(text.owner)
                    key += f" {text.owner.decode()}"
                records = spool.record("resource", "application/json", sha256, headers)
            if text.withheld_by:
                self._withhold_as(text.withheld_by)
            if key not in self._held:
                self._collection.withhold("deleted", deletions.posts, deletions.accounts)
                day = f"{datetime.now(UTC):%Y-%m-%d}"
                self._append(records, Progress(posts={day: posts}, done=[key]))
                self._held.add(key)

    def _withhold_as(self, folder: Path) -> None:
        """Another collection's WARCs are copied whole, so what it withholds comes with them."""
        if folder not in self._sources:
            self._sources.add(folder)
            theirs = Collection(folder).history()
            self._collection.adopt(entry for entry in theirs if isinstance(entry, Withholding))

    def note_brands(self) -> None:
        """Brands travel with a WARC, so new ones need a WARC even if no posts are new."""
        named = [
            (run.warcs[-1].created, run.start.options.brands)
            for run in self._collection.runs.values()
            if run.warcs and run.start.options.brands
        ]
        current = max(named, key=itemgetter(0))[1] if named else ()
        if self._brands and not self._run and self._brands != current:
            self._append([], Progress())

    def note_problems(self, tally: Tally) -> None:
        """Without their reasons, which can quote a post that is later to be forgotten."""
        if self._run and (tally.rejected or tally.damaged):
            text = (
                f"not all of the input could be read: {counted(tally.rejected, 'record')} "
                f"rejected, damage in {counted(tally.damaged, 'place')}"
            )
            self._append([], Progress(warnings=[Notice(code="input_damaged", message=text)]))

    def close(self, succeeded: bool) -> None:
        self._file()
        if run := self._run:
            status = HarvestStatus(
                id=run.start.id or run.id,
                status="completed success" if succeeded else "completed failure",
                date_started=run.started,
                date_ended=datetime.now(UTC),
                infos=(),
                warnings=tuple(run.progress.warnings),
                errors=(),
                stats={day: {"posts": count} for day, count in run.progress.posts.items()},
                token_updates={},
                uids={},
                warcs=WarcTotals(count=len(run.warcs), bytes=sum(w.bytes for w in run.warcs)),
                service="Stook Import",
                host=socket.gethostname(),
                instance=str(os.getpid()),
                type=IMPORT,
            )
            self._collection.end_run(run, status)

    def _append(self, records: Iterable[bytes], progress: Progress) -> None:
        collection = self._collection
        self._run = self._run or collection.begin_run(
            HarvestStart(
                type=IMPORT,
                id=f"{IMPORT}-{uuid.uuid4().hex[:10]}",
                options=Options(brands=self._brands),
                collection=Ref(id=collection.id) if collection.id else None,
            )
        )
        self._warc = self._warc or collection.open_warc(self._run)
        self._warc.append(records, progress)
        if self._warc.size >= ROLLOVER_BYTES:
            self._file()

    def _file(self) -> None:
        warc, self._warc = self._warc, None
        if warc:
            self._collection.file_warc(warc)
