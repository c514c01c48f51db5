"""What a ledger adds up to."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from stook_archive import ledger
from stook_archive.garbage import without_gc
from stook_archive.ledger import Cursor, Entry, Gap, Progress, StaleIndex, WarcFile
from stook_archive.ledger_index import Index, Topic, request_key
from stook_archive.version import SOFTWARE
from stook_messages.errors import StookError
from stook_messages.harvest import HarvestStart, HarvestStatus

_RunNews = ledger.Committed | ledger.RunYielded | ledger.RunEnded


class UnknownRun(StookError):
    pass


@dataclass
class Run:
    """One harvest or import, however many times it was interrupted."""

    id: str
    started: datetime
    start: HarvestStart
    software: str = SOFTWARE
    progress: Progress = field(default_factory=Progress)
    warcs: list[WarcFile] = field(default_factory=list)
    yielded: bool = False
    ended: HarvestStatus | None = None
    offset: int = 0  # of its start in the ledger

    def take(self, news: _RunNews) -> None:
        match news:
            case ledger.Committed():
                self.progress.add(news.progress)
                self.yielded = False
                if news.warc:
                    self.warcs.append(news.warc)
            case ledger.RunYielded():
                self.yielded = True
            case ledger.RunEnded():
                self.ended = news.status

    @property
    def has_succeeded(self) -> bool:
        return self.ended is not None and self.ended.status == "completed success"


class History:
    """With no `index`, its attributes hold the whole ledger.

    With one, they hold the lines after it. Each method first fetches the earlier lines that bear
    on its answer, and raises StaleIndex if it cannot.
    """

    def __init__(self, path: Path, index: Index | None = None) -> None:
        self.index = index
        self.id: str | None = None
        self.runs: dict[str, Run] = {}
        self.cursors: dict[str, Cursor] = {}
        self.gaps: dict[str, Gap] = {}
        self.refilled: set[str] = set()
        self.filed: dict[str, WarcFile] = {}
        self.keeps_deleted = False
        self.since_purge: list[WarcFile] | None = None
        self._unannounced: dict[str, tuple[str, WarcFile]] = {}
        self._announced: set[str] = set()  # of the WARCs that the index covers
        self._put_off: dict[str, list[_RunNews]] = {}  # for runs that have not been fetched
        self._starts: dict[str | None, HarvestStart] = {}  # the latest with each id
        self._ledger = ledger.Ledger(path, start=index.end if index else None)
        for offset, entry in (*self._last(Topic.OPENED), *self._last(Topic.POLICY)):
            self._apply(offset, entry)
        with without_gc():
            self.refresh()

    def refresh(self) -> None:
        if self.index:
            self.index.check()
        for offset, entry in self._ledger.unread_with_offsets():
            self._apply(offset, entry)

    def run(self, run_id: str) -> Run:
        if run_id not in self.runs:
            self._fetch_run(run_id)
        return self.runs[run_id]

    def runs_of(self, harvest_id: str | None) -> list[Run]:
        runs = self._runs_with(self._all(Topic.HARVEST, harvest_id))
        return [run for run in runs if run.start.id == harvest_id]

    def latest_run(self, start: HarvestStart) -> Run | None:
        runs = reversed(self._runs_with(self._last(Topic.TYPED, start.id, start.type)))
        return next((r for r in runs if (r.start.id, r.start.type) == (start.id, start.type)), None)

    def success_of(self, start: HarvestStart) -> Run | None:
        request = start.id, start.requested_at
        for run in self._fetched(self._all(Topic.REQUEST, request_key(*request))):
            if run.has_succeeded:
                return run
        same = (r for r in self._runs_with(()) if (r.start.id, r.start.requested_at) == request)
        return next((run for run in same if run.has_succeeded), None)

    def unfinished(self, harvest_type: str) -> list[Run]:
        starts = (
            (offset, entry)
            for offset, entry in self._all(Topic.UNFINISHED)
            if isinstance(entry, ledger.RunStarted) and entry.start.type == harvest_type
        )
        runs = self._runs_with(starts)
        self.refresh()  # for the ends that the index already has
        return [run for run in runs if run.start.type == harvest_type and not run.ended]

    def runs_with_uids(self) -> list[Run]:
        self._runs_with(self._all(Topic.UIDS))
        self.refresh()  # for the runs that have taken others' places in the index
        for run_id, lines in list(self._put_off.items()):
            if any(isinstance(news, ledger.Committed) and news.progress.uids for news in lines):
                self.run(run_id)
        return [run for run in self._runs_with(()) if run.progress.uids]

    def cursor(self, key: str) -> Cursor | None:
        for _, entry in () if key in self.cursors else self._last(Topic.CURSOR, key):
            if not (isinstance(entry, ledger.Committed) and key in entry.progress.cursors):
                raise StaleIndex
            self.cursors.setdefault(key, entry.progress.cursors[key])
        return self.cursors.get(key)

    def marked_cursors(self, family: str) -> dict[str, Cursor]:
        prefix = f"{family} "
        for _, entry in self._all(Topic.MARKED, family):
            for key, cursor in _commit(entry).progress.cursors.items():
                if cursor.newest and key.startswith(prefix):
                    self.cursor(key)
        self.refresh()  # for the lines that have taken others' places in the index
        return {key: c for key, c in self.cursors.items() if c.newest and key.startswith(prefix)}

    def is_refilled(self, gap_id: str) -> bool:
        return gap_id in self.refilled or any(self._last(Topic.REFILLED, gap_id))

    def unannounced(self, *warc_id: str) -> list[tuple[Run, WarcFile]]:
        """Oldest first. With `warc_id`, at most that one."""
        commits = (_commit(entry) for _, entry in self._all(Topic.UNANNOUNCED, *warc_id))
        owed = [(c.run, c.warc) for c in commits if c.warc and c.warc.id not in self._announced]
        recent = self._unannounced
        owed += [recent[key] for key in warc_id or recent if key in recent]
        return [(self.run(run_id), self._as_purged(warc)) for run_id, warc in owed]

    def _apply(self, offset: int, entry: Entry) -> None:
        match entry:
            case ledger.Opened():
                self.id = entry.id
            case ledger.RunStarted():
                self.runs[entry.run] = self._begun(offset, entry)
            case ledger.Committed(progress=progress, warc=warc):
                self._tell_run(entry)
                self.cursors |= progress.cursors
                self.gaps |= {gap.id: gap for gap in progress.gaps}
                self.refilled.update(progress.refilled)
                if warc:
                    self.filed[warc.path] = warc
                    self._unannounced[warc.id] = entry.run, warc
                    if self.since_purge is not None:
                        self.since_purge.append(warc)
            case ledger.Announced():
                if not self._unannounced.pop(entry.warc, None):
                    self._announced.add(entry.warc)
            case ledger.RunYielded() | ledger.RunEnded():
                self._tell_run(entry)
            case ledger.Policy():
                self.keeps_deleted = entry.keep_deleted
            case ledger.Purged():
                self.since_purge = []
                self.filed |= {warc.path: warc for warc in entry.warcs}
                for run in self.runs.values():
                    run.warcs[:] = [self.filed.get(warc.path, warc) for warc in run.warcs]

    def _begun(self, offset: int, entry: ledger.RunStarted) -> Run:
        # Months of polls repeat one start, and share one copy of it.
        if (start := self._starts.get(entry.start.id)) != entry.start or start is None:
            start = self._starts[entry.start.id] = entry.start
        return Run(entry.run, entry.at, start, entry.software, offset=offset)

    def _tell_run(self, news: _RunNews) -> None:
        # A stream's run may be months long, and is no concern of the harvests beside it.
        if news.run not in self.runs and any(self._last(Topic.RUN, news.run)):
            self._put_off.setdefault(news.run, []).append(news)
        else:
            self.run(news.run).take(news)

    def _fetch_run(self, run_id: str) -> None:
        run = None
        for offset, entry in self._all(Topic.RUN, run_id):
            if isinstance(entry, ledger.RunStarted) and entry.run == run_id:
                run = self._begun(offset, entry)
            elif run and isinstance(entry, _RunNews) and entry.run == run_id:
                run.take(entry)
            else:
                raise StaleIndex
        if run is None:
            if self.index:
                raise StaleIndex
            raise UnknownRun(f"{self._ledger.path} is damaged: run {run_id} has no start")
        for news in self._put_off.pop(run_id, ()):
            run.take(news)
        run.warcs[:] = map(self._as_purged, run.warcs)
        self.runs[run_id] = run

    def _as_purged(self, warc: WarcFile) -> WarcFile:
        for _, entry in () if warc.path in self.filed else self._last(Topic.PURGED, warc.path):
            if not isinstance(entry, ledger.Purged):
                raise StaleIndex
            return next((copy for copy in entry.warcs if copy.path == warc.path), warc)
        return self.filed.get(warc.path, warc)

    def _fetched(self, starts: Iterable[tuple[int, Entry]]) -> Iterator[Run]:
        for _, entry in starts:
            if not isinstance(entry, ledger.RunStarted):
                raise StaleIndex
            yield self.run(entry.run)

    def _runs_with(self, starts: Iterable[tuple[int, Entry]]) -> list[Run]:
        """Those that begin at `starts` and all others in memory, oldest first."""
        if not self.index:
            return list(self.runs.values())
        list(self._fetched(starts))
        return sorted(self.runs.values(), key=lambda run: run.offset)

    def _all(self, topic: Topic, *key: object) -> Iterable[tuple[int, Entry]]:
        return self.index.entries(topic, *key) if self.index else ()

    def _last(self, topic: Topic, *key: object) -> Iterable[tuple[int, Entry]]:
        return self.index.last(topic, *key) if self.index else ()


def _commit(entry: Entry) -> ledger.Committed:
    if not isinstance(entry, ledger.Committed):
        raise StaleIndex
    return entry
