"""A collection's folder: its WARC files, and what its ledger adds up to."""

import hashlib
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Concatenate, Literal, ParamSpec, TypeVar

from msgspec.json import encode
from msgspec.structs import replace

from stook_archive import ledger
from stook_archive.files import copy_file, file_name_for, locked, make_folder, sync_folder
from stook_archive.history import History, UnknownRun
from stook_archive.history import Run as Run
from stook_archive.ledger import Cursor, Gap, Progress, StaleIndex, WarcFile
from stook_archive.ledger_index import Index
from stook_archive.redaction import redact_url
from stook_archive.settings import Settings
from stook_archive.version import SOFTWARE
from stook_archive.warc_writer import OPEN_SUFFIX, OpenWarc, filed_path
from stook_archive.withheld import LEDGER_NAME
from stook_messages.errors import StookError
from stook_messages.harvest import HarvestRef, HarvestStart, HarvestStatus, Seed, Warc, WarcCreated
from stook_messages.wire import Ref

DEFAULT_ID = "default"
PURGED_SUFFIX = ".purged"
INDEX_SLACK_BYTES = 2**17  # so much of a ledger is quicker to read than to index

_P = ParamSpec("_P")
_T = TypeVar("_T")


class Collection:
    """Reads the ledger when created, and again at each write and `refresh`.

    One that is opened for writing reads only the end of a long ledger, and looks the rest up in an
    index, until it is asked for all runs, cursors, gaps or WARCs.
    """

    def __init__(self, folder: Path, index: Index | None = None) -> None:
        self.folder = folder
        self.work = folder / ledger.WORK_NAME  # open files, spools and locks
        self._settings: Settings | None = None  # by which a writer finds the other folders
        self._name: str | None = None  # by which a writer knows it
        self._ledger = ledger.Ledger(folder / LEDGER_NAME)
        try:
            self._history = History(self._ledger.path, index)
        except StaleIndex:
            self._history = History(self._ledger.path)

    @classmethod
    def for_writing(
        cls, settings: Settings, collection_id: str | None, folder: Path | None = None
    ) -> "Collection":
        """Open or create a collection, and finish what dead writers left in it."""
        place = (folder or own_folder(settings, collection_id or DEFAULT_ID)).resolve()
        make_folder(work := place / ledger.WORK_NAME)
        with locked(work / "folder.lock"):
            path = place / LEDGER_NAME
            is_long = path.exists() and path.stat().st_size > INDEX_SLACK_BYTES
            collection = cls(place, Index.updated(path, INDEX_SLACK_BYTES) if is_long else None)
            name = collection_id or collection.id or _free_name(settings, folder)
            if collection.id is None:
                opened = ledger.Opened(at=_now(), format=ledger.FORMAT_VERSION, id=name)
                collection._write(opened, *_inherited(settings, name))
            collection._name, collection._settings = name, settings
        collection.recover()
        _remember(settings, name, collection.folder)
        return collection

    @classmethod
    def for_looking_up(cls, folder: Path) -> "Collection":
        """With the index that writers have left, if any."""
        return cls(folder, Index.existing(folder / LEDGER_NAME))

    @property
    def id(self) -> str | None:
        return self._name or self._history.id

    @property
    def keeps_deleted(self) -> bool:
        return self._history.keeps_deleted

    @property
    def runs(self) -> dict[str, Run]:
        return self._whole().runs

    @property
    def cursors(self) -> dict[str, Cursor]:
        return self._whole().cursors

    @property
    def refilled(self) -> set[str]:
        return self._whole().refilled

    @property
    def since_purge(self) -> list[WarcFile] | None:
        """What was filed after the last purge, if there was one."""
        return self._whole().since_purge

    def look_up(
        self, question: Callable[Concatenate[History, _P], _T], *args: _P.args, **named: _P.kwargs
    ) -> _T:
        """Call a method of `History`. Its cost follows from its answer, not the ledger's age."""
        try:
            return question(self._history, *args, **named)
        except StaleIndex:
            return question(self._whole(), *args, **named)

    def recover(self) -> None:
        """File the WARCs whose writers died, and finish a purge that the ledger has."""
        with locked(self.work / "folder.lock"):
            self.refresh()
            for path in sorted(self.work.glob(f"*{OPEN_SUFFIX}")):
                if orphan := OpenWarc.adopt(path):
                    self._file(orphan)
            self._move_purged()

    def withhold(
        self, cause: Literal["deleted", "forgotten"], posts: Iterable[str], accounts: Iterable[str]
    ) -> None:
        entry = ledger.Withholding(
            at=_now(), cause=cause, posts=tuple(posts), accounts=tuple(accounts)
        )
        if entry.posts or entry.accounts:
            self._write_everywhere(entry)

    def keep_deleted(self, keep: bool) -> None:
        self._write_everywhere(ledger.Policy(at=_now(), keep_deleted=keep))

    def purged_copy(self, warc: WarcFile) -> Path:
        """Where a WARC's replacement waits. Its name tells whether the ledger has it."""
        return self.work / f"{warc.sha256}{PURGED_SUFFIX}"

    def replace_warcs(self, warcs: Iterable[WarcFile]) -> None:
        """Put purged copies in place. One line of the ledger commits them all."""
        with locked(self.work / "folder.lock"):
            self._write(ledger.Purged(at=_now(), software=SOFTWARE, warcs=tuple(warcs)))
            self._move_purged()

    def adopt(self, entries: Iterable[ledger.Entry]) -> None:
        """Take over what is new of another ledger's entries. Their files must be in place."""
        known = set(map(encode, self.history()))
        if new := [entry for entry in entries if encode(entry) not in known]:
            self._write(*new)
            self._tell_others(e for e in new if isinstance(e, ledger.Withholding | ledger.Policy))

    def history(self) -> list[ledger.Entry]:
        return list(ledger.Ledger(self._ledger.path).unread())

    def refresh(self) -> None:
        self.look_up(History.refresh)

    def warcs(self) -> list[WarcFile]:
        """The ledger's WARC files, oldest first: the order in which duplicates are settled."""
        filed = self._whole().filed.values()
        return sorted(filed, key=lambda warc: (warc.created, Path(warc.path).name))

    def warc_paths(self) -> list[Path]:
        return [self.folder / warc.path for warc in self.warcs()]

    def gaps(self) -> list[Gap]:
        """Recorded gaps, refilled ones included, then what unfinished sweeps still owe."""
        owed = [
            Gap(id=key, seed=cursor.seed, start=cursor.checked, end=end, cause="unfinished")
            for key, cursor in self.cursors.items()
            if cursor.sweep and (end := cursor.sweep.oldest_at or cursor.sweep.began)
        ]
        return [*self._whole().gaps.values(), *owed]

    def begin_run(self, start: HarvestStart, routing_key: str | None = None) -> Run:
        """Record the start of a run. `start` must have its id."""
        run = uuid.uuid4().hex
        public = public_start(start)
        self._write(
            ledger.RunStarted(
                at=_now(), run=run, software=SOFTWARE, routing_key=routing_key, start=public
            )
        )
        return self.look_up(History.run, run)

    def yield_run(self, run: Run) -> None:
        self._write(ledger.RunYielded(at=_now(), run=run.id))

    def end_run(self, run: Run, status: HarvestStatus) -> None:
        self._write(ledger.RunEnded(at=_now(), run=run.id, status=replace(status, path=None)))

    def open_warc(self, run: Run) -> OpenWarc:
        # The lock keeps others from adopting the file before its writer has locked it.
        with locked(self.work / "folder.lock"):
            return OpenWarc.create(self.work, run.start.id or run.id, len(run.warcs), run.id)

    def file_warc(self, warc: OpenWarc) -> None:
        """Sync a WARC, enter it and its progress in the ledger, and move it into place."""
        with locked(self.work / "folder.lock"):
            self._file(warc)

    def commit(self, run: Run, progress: Progress) -> None:
        """Record progress that no WARC holds."""
        self._write(ledger.Committed(at=_now(), run=run.id, progress=progress))

    def unannounced(self) -> Iterator[tuple[Run, WarcCreated]]:
        """Yield each WARC that nobody has announced; it counts as announced on the next step."""
        with locked(self.work / "announce.lock"):
            self.refresh()
            for run, warc in self.look_up(History.unannounced):
                if (self.folder / warc.path).exists():  # else its writer is about to move it
                    yield run, self.warc_created(run, warc)
                    self.mark_announced(warc.id)

    def mark_announced(self, warc_id: str) -> None:
        if self.look_up(History.unannounced, warc_id):
            self._write(ledger.Announced(at=_now(), warc=warc_id))

    def warc_created(self, run: Run, warc: WarcFile) -> WarcCreated:
        collection = run.start.collection or Ref(id=self.id or DEFAULT_ID)
        return WarcCreated(
            warc=Warc(
                id=warc.id,
                path=str(self.folder / warc.path),
                sha1=warc.sha1,
                sha256=warc.sha256,
                bytes=warc.bytes,
                date_created=warc.created,
            ),
            harvest=HarvestRef(id=run.start.id or run.id, type=run.start.type),
            collection_set=run.start.collection_set or collection,
            collection=collection,
            brands=run.start.options.brands,
            links=run.start.options.links,
        )

    def _file(self, warc: OpenWarc) -> None:
        # The ledger comes before the move, so that a crash between them orphans nothing.
        try:
            if not warc.size:
                warc.path.unlink()
                return
            try:
                filed = self.look_up(History.run, warc.run).warcs
            except UnknownRun:
                raise StookError(
                    f"{warc.path} is of a run that the ledger lacks. Restore a later ledger, "
                    "or move the file out of the collection"
                ) from None
            if filed_path(warc.name) not in {each.path for each in filed}:
                warc.sync()
                self._write(
                    ledger.Committed(
                        at=_now(), run=warc.run, progress=warc.progress, warc=warc.describe()
                    )
                )
            target = self.folder / filed_path(warc.name)
            make_folder(target.parent)
            warc.path.rename(target)
            sync_folder(target.parent)
        finally:
            warc.close()

    def _move_purged(self) -> None:
        waiting = set(self.work.glob(f"*{PURGED_SUFFIX}"))
        for warc in self.warcs() if waiting else ():
            if (copy := self.purged_copy(warc)) in waiting:
                target = self.folder / warc.path
                make_folder(target.parent)
                if copy.stat().st_dev == target.parent.stat().st_dev:
                    copy.replace(target)
                else:  # its year is a link to another disk
                    copy_file(copy, target)
                    copy.unlink()
                sync_folder(target.parent)

    def _write(self, *entries: ledger.Entry) -> None:
        self._ledger.append(*entries)
        self.refresh()

    def _write_everywhere(self, entry: ledger.Entry) -> None:
        self._write(entry)
        self._tell_others([entry])

    def _tell_others(self, entries: Iterable[ledger.Entry]) -> None:
        """A post may be in another of the collection's folders than the news of its deletion."""
        news = list(entries)
        for folder in known_folders(self._settings, self.id) if self._settings and self.id else ():
            if news and folder != self.folder:
                ledger.Ledger(folder / LEDGER_NAME).append(*news)

    def _whole(self) -> History:
        if self._history.index:
            held, self._history = self._history.runs, History(self._ledger.path)
            for run_id in held.keys() & self._history.runs.keys():  # callers watch these objects
                vars(held[run_id]).update(vars(self._history.runs[run_id]))
                self._history.runs[run_id] = held[run_id]
        return self._history


def find_collection(settings: Settings, name: str) -> list[Collection]:
    """The folders of a collection, given its id or a folder. Most collections have one."""
    folders = known_folders(settings, name)
    if not folders and (Path(name) / LEDGER_NAME).is_file():
        folders = [Path(name).resolve()]
    if not folders:
        raise StookError(f"there is no collection {name!r} in {settings.home} (see STOOK_HOME)")
    return [Collection(folder) for folder in folders]


def known_collections(settings: Settings, collection_id: str | None) -> list[Collection]:
    """The folders that the home knows under an id, or under any id."""
    if collection_id is not None:
        return [Collection(folder) for folder in known_folders(settings, collection_id)]
    return [Collection(folder) for folder in all_folders(settings)]


def all_folders(settings: Settings) -> list[Path]:
    places = [*settings.home.glob("collections/*"), *settings.home.glob("elsewhere/*/*")]
    return _with_ledgers(places)


def _now() -> datetime:
    return datetime.now(UTC)


def public_start(start: HarvestStart) -> HarvestStart:
    """A start message as a ledger may hold it."""
    return replace(start, credentials=None, path=None, seeds=tuple(map(_public, start.seeds)))


def _public(seed: Seed) -> Seed:
    """A seed may be a URL with a secret in it."""
    if isinstance(seed.token, dict) and isinstance(url := seed.token.get("url"), str):
        return replace(
            seed, id=redact_url(str(seed.id)), token=seed.token | {"url": redact_url(url)}
        )
    if isinstance(seed.token, str) and "://" in seed.token:
        return replace(seed, id=redact_url(str(seed.id)), token=redact_url(seed.token))
    return seed


def _inherited(settings: Settings, collection_id: str) -> list[ledger.Entry]:
    """A further folder of a collection withholds what the others do."""
    for folder in known_folders(settings, collection_id):
        entries = ledger.Ledger(folder / LEDGER_NAME).unread()
        if found := [e for e in entries if isinstance(e, ledger.Withholding | ledger.Policy)]:
            return [*found]
    return []


def own_folder(settings: Settings, collection_id: str) -> Path:
    return settings.home / "collections" / file_name_for(collection_id)


def _links(settings: Settings, collection_id: str) -> Path:
    return settings.home / "elsewhere" / file_name_for(collection_id)


def known_folders(settings: Settings, collection_id: str) -> list[Path]:
    places = [own_folder(settings, collection_id), *_links(settings, collection_id).glob("*")]
    return _with_ledgers(places)


def _with_ledgers(places: list[Path]) -> list[Path]:
    return sorted({place.resolve() for place in places if (place / LEDGER_NAME).is_file()})


def _fingerprint(folder: Path) -> str:
    return hashlib.sha256(bytes(folder)).hexdigest()[:8]


def _free_name(settings: Settings, folder: Path | None) -> str:
    """Name a collection after its folder, unless that would merge it with another."""
    if folder is None:
        return DEFAULT_ID
    folder = folder.resolve()
    name = folder.name[:150] or DEFAULT_ID
    return f"{name}-{_fingerprint(folder)}" if known_folders(settings, name) else name


def _remember(settings: Settings, collection_id: str, folder: Path) -> None:
    """Link to a folder outside the home, so that `--collection ID` finds it."""
    if folder != own_folder(settings, collection_id):
        links = _links(settings, collection_id)
        make_folder(links)
        with suppress(FileExistsError):
            (links / _fingerprint(folder)).symlink_to(folder)
