"""What collections' ledgers tell: seeds, runs, WARC files and gaps."""

from dataclasses import dataclass
from datetime import datetime
from typing import Generic, TypeVar

from stook_archive.collection import Collection, Run
from stook_archive.files import file_name_for
from stook_services.web.index.database import fact, reading
from stook_services.web.totals import GapView as GapView
from stook_services.web.totals import SeedView as SeedView
from stook_services.web.totals import status_of
from stook_services.web.views.context import PAGE_SIZE, Home

_T = TypeVar("_T")


@dataclass
class Listing(Generic[_T]):
    items: list[_T]
    total: int
    page: int
    has_more: bool


@dataclass
class IndexState:
    """While `is_current` is false, posts, counts and conversations may be incomplete."""

    is_current: bool
    warcs_behind: int
    posts_not_in_store: int
    problem: str | None


@dataclass
class CollectionSummary:
    id: str
    slug: str
    posts: int
    conversations: int  # of two posts or more
    warcs: int
    warc_bytes: int
    open_gaps: int
    last_success: datetime | None
    has_stories: bool
    index: IndexState


@dataclass
class RunView:
    harvest: str
    type: str
    started: datetime
    ended: datetime | None
    status: str
    posts: int
    warcs: int
    cost_usd: float
    problems: list[str]


@dataclass
class WarcView:
    path: str
    created: datetime
    bytes: int
    sha256: str


def listing(items: list[_T], page: int) -> Listing[_T]:
    end = page * PAGE_SIZE
    return Listing(items[end - PAGE_SIZE : end], len(items), page, len(items) > end)


def summaries(home: Home) -> list[CollectionSummary]:
    with home.ledgers.read() as collections:
        return [_summary(home, folders) for folders in collections.values()]


def summary(home: Home, slug: str) -> CollectionSummary:
    with home.folders(slug) as folders:
        return _summary(home, folders)


def gaps(home: Home, slug: str, page: int = 1) -> Listing[GapView]:
    with home.folders(slug) as folders:
        return listing(home.ledgers.totals(folders).gaps(), page)


def seeds(home: Home, slug: str, page: int = 1) -> Listing[SeedView]:
    with home.folders(slug) as folders:
        return listing(home.ledgers.totals(folders).seeds(), page)


def runs(home: Home, slug: str, page: int = 1) -> Listing[RunView]:
    with home.folders(slug) as folders:
        found = listing(home.ledgers.summed(_runs, folders)[::-1], page)
        return Listing(list(map(_run_view, found.items)), found.total, page, found.has_more)


def warcs(home: Home, slug: str, page: int = 1) -> Listing[WarcView]:
    with home.folders(slug) as folders:
        return listing(home.ledgers.summed(_warcs, folders), page)


def _warcs(folders: list[Collection]) -> list[WarcView]:
    files = (WarcView(w.path, w.created, w.bytes, w.sha256) for f in folders for w in f.warcs())
    return sorted(files, key=lambda warc: warc.created, reverse=True)


def _runs(folders: list[Collection]) -> list[Run]:
    return sorted((run for each in folders for run in each.runs.values()), key=lambda r: r.started)


def _run_view(run: Run) -> RunView:
    notices = [*(run.ended.errors if run.ended else ()), *run.progress.warnings]
    return RunView(
        harvest=run.start.id or run.id,
        type=run.start.type,
        started=run.started,
        ended=run.ended.date_ended if run.ended else None,
        status=status_of(run),
        posts=sum(run.progress.posts.values()),
        warcs=len(run.warcs),
        cost_usd=run.progress.cost_usd,
        problems=[notice.message for notice in notices[:3]],
    )


def _summary(home: Home, folders: list[Collection]) -> CollectionSummary:
    name, totals = str(folders[0].id), home.ledgers.totals(folders)
    sums = totals.sums()
    with reading(home.settings, name) as db:
        behind = max(0, sum(each.post_warcs for each in sums) - fact(db, "warcs"))
        is_current = not (behind or fact(db, "threading"))
        return CollectionSummary(
            id=name,
            slug=file_name_for(name),
            posts=fact(db, "posts"),
            conversations=fact(db, "conversations"),
            warcs=sum(each.warcs for each in sums),
            warc_bytes=sum(each.warc_bytes for each in sums),
            open_gaps=sum(not gap.refilled for gap in totals.gaps()),
            last_success=max(filter(None, (each.last_success for each in sums)), default=None),
            has_stories=totals.has_stories(),
            index=IndexState(is_current, behind, fact(db, "unthreaded"), fact(db, "problem", None)),
        )
