"""What collections' ledgers tell: seeds, runs, WARC files and gaps."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Generic, TypeVar

from stook_archive.collection import Collection, Run
from stook_archive.files import file_name_for
from stook_messages.routing import HARVEST_TYPES, LINK_RESOLVE, WEB
from stook_messages.seed_file import token_text
from stook_services.web.index.database import fact, reading
from stook_services.web.ledgers import has_stories, post_warcs
from stook_services.web.views.context import PAGE_SIZE, Home

SILENT_AFTER = timedelta(days=7)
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
        return listing(home.ledgers.summed(gaps_in, folders), page)


def seeds(home: Home, slug: str, page: int = 1) -> Listing[SeedView]:
    with home.folders(slug) as folders:
        return listing(home.ledgers.summed(seeds_in, folders), page)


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


def gaps_in(folders: list[Collection]) -> list[GapView]:
    """The open ones first, and the latest first."""
    found = [
        GapView(gap.seed, gap.start, gap.end, gap.cause, gap.id in folder.refilled)
        for folder in folders
        for gap in folder.gaps()
    ]
    return sorted(found, key=lambda gap: (not gap.refilled, gap.end), reverse=True)


def seeds_in(folders: list[Collection]) -> list[SeedView]:
    """A seed is silent once it has been watched for a week with no new post."""
    found: dict[tuple[str, str], SeedView] = {}
    watched_since: dict[tuple[str, str], datetime] = {}
    newest: dict[str, str | None] = {}
    for run in _runs(folders):
        kind, progress = run.start.type, run.progress
        if kind not in HARVEST_TYPES or kind in (WEB, LINK_RESOLVE):  # these visit a seed once
            continue
        warnings = {notice.seed_id: notice.message for notice in progress.warnings}
        named = []
        for seed in run.start.seeds:
            name, token = str(seed.id), token_text(seed.token or seed.uid)
            view = found.setdefault((kind, name), SeedView(name, kind, token))
            kept = view.renamed_to if view.token == token else None
            view.token, view.renamed_to = token, progress.token_updates.get(name, kept)
            view.last_run, view.warning = _status(run), warnings.get(name)
            watched_since.setdefault((kind, name), run.started)
            named.append(view)
        for view, checked, fresh in _checks(run, named, newest):
            view.checked, view.last_new_post = checked, fresh or view.last_new_post
    for key, view in found.items():
        since = view.last_new_post or watched_since[key]
        view.is_silent = bool(view.checked and view.checked - since >= SILENT_AFTER)
    return sorted(found.values(), key=lambda view: (not needs_attention(view), view.id))


def needs_attention(seed: SeedView) -> bool:
    return bool(seed.is_silent or seed.renamed_to or seed.warning)


def _checks(
    run: Run, seeds: list[SeedView], newest: dict[str, str | None]
) -> Iterator[tuple[SeedView, datetime, datetime | None]]:
    """When the run checked each seed, and when it last found something new for it."""
    by_id = {view.id: view for view in seeds}
    for key, cursor in run.progress.cursors.items():
        if not cursor.checked:
            continue
        if HARVEST_TYPES[run.start.type].stream:  # its seeds share one connection and one count
            day = max((day for day, count in run.progress.posts.items() if count), default=None)
            fresh = datetime.fromisoformat(day).replace(tzinfo=UTC) if day else None
            yield from ((view, cursor.checked, fresh) for view in seeds)
        elif cursor.seed in by_id:
            is_new, newest[key] = cursor.newest != newest.get(key), cursor.newest
            yield by_id[cursor.seed], cursor.checked, cursor.checked if is_new else None


def _runs(folders: list[Collection]) -> list[Run]:
    return sorted((run for each in folders for run in each.runs.values()), key=lambda r: r.started)


def _status(run: Run) -> str:
    return run.ended.status if run.ended else "unfinished"


def _run_view(run: Run) -> RunView:
    notices = [*(run.ended.errors if run.ended else ()), *run.progress.warnings]
    return RunView(
        harvest=run.start.id or run.id,
        type=run.start.type,
        started=run.started,
        ended=run.ended.date_ended if run.ended else None,
        status=_status(run),
        posts=sum(run.progress.posts.values()),
        warcs=len(run.warcs),
        cost_usd=run.progress.cost_usd,
        problems=[notice.message for notice in notices[:3]],
    )


def _summary(home: Home, folders: list[Collection]) -> CollectionSummary:
    totals = home.ledgers.summed(_unindexed, folders)
    with reading(home.settings, totals.id) as db:
        behind = max(0, totals.index.warcs_behind - fact(db, "warcs"))
        is_current = not (behind or fact(db, "threading"))
        index = IndexState(is_current, behind, fact(db, "unthreaded"), fact(db, "problem", None))
        posts, conversations = fact(db, "posts"), fact(db, "conversations")
    return replace(totals, posts=posts, conversations=conversations, index=index)


def _unindexed(folders: list[Collection]) -> CollectionSummary:
    """The summary as it is while the index is empty."""
    name, every_run = str(folders[0].id), _runs(folders)
    # An import, or a study's note, must not hide that harvests have stopped.
    ends = (run.ended for run in every_run if run.ended and run.start.type in HARVEST_TYPES)
    successes = (end.date_ended for end in ends if end.status == "completed success")
    return CollectionSummary(
        id=name,
        slug=file_name_for(name),
        posts=0,
        conversations=0,
        warcs=sum(len(run.warcs) for run in every_run),
        warc_bytes=sum(warc.bytes for run in every_run for warc in run.warcs),
        open_gaps=sum(not gap.refilled for gap in gaps_in(folders)),
        last_success=max(filter(None, successes), default=None),
        has_stories=has_stories(folders),
        index=IndexState(False, len(post_warcs(folders)), 0, None),
    )
