"""Running totals of a collection's ledgers, so that a new line does not cost as much as all."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from stook_archive import ledger
from stook_archive.collection import Collection, Run
from stook_archive.importing import IMPORT
from stook_messages.routing import HARVEST_TYPES, LINK_RESOLVE, LINK_TYPES, WEB
from stook_messages.seed_file import token_text

SILENT_AFTER = timedelta(days=7)
_IDLE_AFTER = timedelta(hours=1)
_Rank = tuple[datetime, int, int]  # a run's start, its folder's number and its place in the ledger


@dataclass
class GapView:
    seed: str
    start: datetime | None
    end: datetime
    cause: str
    refilled: bool


@dataclass
class SeedView:
    id: str
    type: str
    token: str
    checked: datetime | None = None
    last_new_post: datetime | None = None  # when it was collected
    is_silent: bool = False
    renamed_to: str | None = None
    last_run: str = ""  # its status
    warning: str | None = None  # from that run


class PostWarc(NamedTuple):
    """A WARC that can hold posts. These sort oldest first."""

    created: datetime
    name: str
    path: str  # absolute, once it is filed
    bytes: int
    sha256: str | None  # absent while it is open

    @classmethod
    def of(cls, folder: Collection, warc: ledger.WarcFile) -> "PostWarc":
        path = folder.folder / warc.path
        return cls(warc.created, path.name, str(path), warc.bytes, warc.sha256)


def needs_attention(seed: SeedView) -> bool:
    return bool(seed.is_silent or seed.renamed_to or seed.warning)


def status_of(run: Run) -> str:
    return run.ended.status if run.ended else "unfinished"


def _has_posts(run: Run) -> bool:
    return run.start.type != WEB


def _is_for_stories(run: Run) -> bool:
    return run.start.type in LINK_TYPES or bool(run.start.options.links)


@dataclass
class Sum:
    """Of some runs, added in the order of their starts."""

    warcs: int = 0
    warc_bytes: int = 0
    post_warcs: int = 0
    post_bytes: int = 0
    last_success: datetime | None = None
    has_stories: bool = False
    seeds: dict[tuple[str, str], tuple[_Rank, SeedView]] = field(default_factory=dict)
    newest: dict[str, str | None] = field(default_factory=dict)
    # Times and sizes of WARCs, in sorted lists, so that a copy can share the long one.
    harvested: list[list[tuple[datetime, int]]] = field(default_factory=lambda: [[]])

    def copy(self) -> "Sum":
        seeds = {key: (first, copy(view)) for key, (first, view) in self.seeds.items()}
        return replace(self, seeds=seeds, newest=dict(self.newest), harvested=[*self.harvested, []])

    def add(self, rank: _Rank, run: Run) -> None:
        kind = run.start.type
        self.warcs += len(run.warcs)
        self.post_warcs += len(run.warcs) if _has_posts(run) else 0
        self.has_stories |= _is_for_stories(run)
        for warc in run.warcs:
            self.warc_bytes += warc.bytes
            self.post_bytes += warc.bytes if _has_posts(run) else 0
            if kind != IMPORT:
                insort(self.harvested[-1], (warc.created, warc.bytes))
        if kind not in HARVEST_TYPES:  # an import, or a study's note, must not hide a standstill
            return
        if run.ended and run.has_succeeded and (ended := run.ended.date_ended):
            self.last_success = max(self.last_success or ended, ended)
        if kind not in (WEB, LINK_RESOLVE):  # these visit a seed once
            self._add_seeds(rank, run)

    def _add_seeds(self, rank: _Rank, run: Run) -> None:
        kind, progress, status = run.start.type, run.progress, status_of(run)
        warnings = {notice.seed_id: notice.message for notice in progress.warnings}
        named = {}
        for seed in run.start.seeds:
            name, token = str(seed.id), token_text(seed.token or seed.uid)
            if (kind, name) not in self.seeds:
                self.seeds[kind, name] = rank, SeedView(name, kind, token)
            view = named[name] = self.seeds[kind, name][1]
            kept = view.renamed_to if view.token == token else None
            view.token, view.renamed_to = token, progress.token_updates.get(name, kept)
            view.last_run, view.warning = status, warnings.get(name)
        for view, checked, fresh in self._checks(run, named):
            view.checked, view.last_new_post = checked, fresh or view.last_new_post

    def _checks(
        self, run: Run, seeds: dict[str, SeedView]
    ) -> Iterator[tuple[SeedView, datetime, datetime | None]]:
        """When the run checked each seed, and when it last found something new for it."""
        for key, cursor in run.progress.cursors.items():
            if not cursor.checked:
                continue
            if HARVEST_TYPES[run.start.type].stream:  # its seeds share a connection and a count
                day = max((day for day, count in run.progress.posts.items() if count), default=None)
                fresh = datetime.fromisoformat(day).replace(tzinfo=UTC) if day else None
                yield from ((view, cursor.checked, fresh) for view in seeds.values())
            elif cursor.seed in seeds:
                is_new, self.newest[key] = cursor.newest != self.newest.get(key), cursor.newest
                yield seeds[cursor.seed], cursor.checked, cursor.checked if is_new else None


@dataclass
class _Lane:
    """The sum of the runs up to `end`, and the later ones, which may yet change."""

    settled: Sum = field(default_factory=Sum)
    end: _Rank | None = None
    tail: dict[_Rank, Run] = field(default_factory=dict)

    def add_up(self, heard: dict[str, datetime]) -> Sum:
        ranks, total = sorted(self.tail), self.settled
        for rank in ranks:
            run = self.tail[rank]
            # A run that nobody resumes must not keep all later ones in the tail.
            is_over = run.ended or ranks[-1][0] - heard.get(run.id, run.started) > _IDLE_AFTER
            if total is self.settled and is_over:
                self.end = rank
                del self.tail[rank]
                heard.pop(run.id, None)
            elif total is self.settled:
                total = total.copy()
            total.add(rank, run)
        self.tail = dict(self.tail)  # a dict keeps the room of what was deleted
        return total


class Totals:
    """All is added up again only after a purge, or news of a run that seemed to be over."""

    def __init__(self, folders: list[Collection]) -> None:
        self.folders = folders
        self._lanes: defaultdict[str, _Lane] = defaultdict(_Lane)
        self._runs: int | None = None  # how many the lanes have; None if they must be made again
        self._heard: dict[str, datetime] = {}  # when each run of a tail last had news
        self._sums: list[Sum] | None = None
        self._gaps: list[GapView] | None = None
        self._gap_ids: set[str] = set()
        self._post_warcs: list[PostWarc] | None = None

    def take(self, folder: Collection, entry: ledger.Entry) -> None:
        """A new line, which `folder` has read already."""
        match entry:
            case ledger.Purged():
                self._runs = self._sums = self._post_warcs = None
            case ledger.RunStarted() | ledger.Committed() | ledger.RunEnded():
                self._heard[entry.run], self._sums = entry.at, None
                if self._runs is not None and self._enter(folder, folder.runs[entry.run]):
                    self._runs += isinstance(entry, ledger.RunStarted)
                else:
                    self._runs = None
        if isinstance(entry, ledger.Committed):
            if self._post_warcs is not None and entry.warc and _has_posts(folder.runs[entry.run]):
                insort(self._post_warcs, PostWarc.of(folder, entry.warc))
            progress = entry.progress
            owed = (
                cursor.sweep or key in self._gap_ids for key, cursor in progress.cursors.items()
            )
            if progress.gaps or progress.refilled or any(owed):
                self._gaps = None

    def sums(self) -> list[Sum]:
        """Each run is in one of them."""
        if self._sums is None:
            if self._runs != (count := sum(len(folder.runs) for folder in self.folders)):
                self._lanes.clear()
                for folder in self.folders:
                    for run in folder.runs.values():
                        self._enter(folder, run)
            self._runs = None  # in case adding fails halfway
            self._sums = [lane.add_up(self._heard) for lane in self._lanes.values()]
            self._runs = count
        return self._sums

    def has_stories(self) -> bool:
        return any(each.has_stories for each in self.sums())

    def post_bytes(self) -> int:
        return sum(each.post_bytes for each in self.sums())

    def post_warcs(self) -> list[PostWarc]:
        """Oldest first: the order in which duplicates are settled."""
        count = sum(each.post_warcs for each in self.sums())  # it falls if a run is begun again
        if self._post_warcs is None or len(self._post_warcs) != count:
            self._post_warcs = sorted(
                PostWarc.of(folder, warc)
                for folder in self.folders
                for run in filter(_has_posts, folder.runs.values())
                for warc in run.warcs
            )
        return self._post_warcs

    def seeds(self) -> list[SeedView]:
        """A seed is silent once it has been watched for a week with no new post."""
        found = [pair for each in self.sums() for pair in each.seeds.values()]
        views = []
        for (watched_since, _, _), view in sorted(found, key=lambda pair: pair[0]):
            since = view.last_new_post or watched_since
            is_silent = bool(view.checked and view.checked - since >= SILENT_AFTER)
            views.append(replace(view, is_silent=is_silent))
        return sorted(views, key=lambda view: (not needs_attention(view), view.id))

    def gaps(self) -> list[GapView]:
        """The open ones first, and the latest first."""
        if self._gaps is None:
            gaps = [(gap, gap.id in each.refilled) for each in self.folders for gap in each.gaps()]
            self._gap_ids = {gap.id for gap, _ in gaps}
            found = (GapView(g.seed, g.start, g.end, g.cause, refilled) for g, refilled in gaps)
            self._gaps = sorted(found, key=lambda gap: (not gap.refilled, gap.end), reverse=True)
        return self._gaps

    def growth(self, since: datetime) -> tuple[datetime | None, int]:
        """When the first WARC was harvested, and the bytes of those from `since` on."""
        lists = [warcs for each in self.sums() for warcs in each.harvested if warcs]
        recent = (size for warcs in lists for _, size in warcs[bisect_left(warcs, (since,)) :])
        return min((warcs[0][0] for warcs in lists), default=None), sum(recent)

    def _enter(self, folder: Collection, run: Run) -> bool:
        """False if it is too late for that."""
        # A stream's run lasts months, and no other type's seeds depend on it.
        kind = HARVEST_TYPES.get(run.start.type)
        lane = self._lanes[run.start.type if kind and kind.stream else ""]
        rank = run.started, self.folders.index(folder), run.offset
        lane.tail[rank] = run
        return lane.end is None or rank > lane.end
