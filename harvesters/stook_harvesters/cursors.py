"""How a cursor moves, and which gaps that leaves. Nothing here touches the disk or network."""

import hashlib
from datetime import datetime, timedelta

from msgspec.structs import replace

from stook_archive.ledger import Cursor, Gap, Sweep
from stook_harvesters.source import Feed, Page

# A platform's search does not yet hold the posts of the last moments.
_INDEX_LAG = timedelta(minutes=1)
# A first sweep promises no more than the platform's window, which slides while it runs.
_FIRST_SWEEP_ALLOWANCE = timedelta(hours=1)


def short_name(text: str) -> str:
    """Stands in the ledger for something long, such as a URL or a batch of ids."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def make_gap(seed: str, start: datetime | None, end: datetime, cause: str) -> Gap:
    """A gap's id follows from its seed and start, so recording it again only updates it."""
    name = short_name(f"{seed} {start or end}")
    return Gap(id=name, seed=seed, start=start, end=end, cause=cause)


def advance(
    feed: Feed, cursor: Cursor, page: Page, run: str, now: datetime
) -> tuple[Cursor, list[Gap]]:
    """The cursor once `page` is on disk.

    Pages arrive newest first, so `newest` moves only with the last one. Until then the sweep
    remembers how far back it has come.
    """
    sweep = cursor.sweep or Sweep(run=run, began=now)
    sweep = replace(
        sweep,
        newest=sweep.newest or page.newest,
        oldest=page.oldest or sweep.oldest,
        oldest_at=page.oldest_at or sweep.oldest_at,
        posts=sweep.posts + page.posts,
    )
    skipped = [make_gap(feed.seed_id, *page.skipped, "platform_cap")] if page.skipped else []
    if page.next_token:
        return replace(cursor, sweep=sweep), skipped
    finished = Cursor(
        seed=feed.seed_id, newest=sweep.newest or cursor.newest, checked=sweep.began - _INDEX_LAG
    )
    return finished, skipped + _out_of_reach(feed, cursor, sweep, now)


def has_enough(cursor: Cursor, page: Page, first_posts: int | None) -> bool:
    """Whether a seed's first sweep is as deep as was asked. Later ones leave nothing out."""
    wanted = still_wanted(cursor, first_posts)
    return wanted is not None and page.posts >= wanted


def still_wanted(cursor: Cursor, first_posts: int | None) -> int | None:
    if not first_posts or cursor.checked or cursor.newest:
        return None
    return max(0, first_posts - (cursor.sweep.posts if cursor.sweep else 0))


def abandon(cursor: Cursor, cause: str) -> tuple[Cursor, list[Gap]]:
    """Give up the rest of a sweep that no later harvest will continue."""
    if cursor.sweep is None:
        return Cursor(seed=cursor.seed), []
    end = cursor.sweep.oldest_at or cursor.sweep.began
    return Cursor(seed=cursor.seed), [make_gap(cursor.seed, cursor.checked, end, cause)]


def _out_of_reach(feed: Feed, cursor: Cursor, sweep: Sweep, now: datetime) -> list[Gap]:
    owed_from = max(filter(None, (cursor.checked, feed.start)), default=None)
    reached = min(filter(None, (sweep.oldest_at, feed.end, sweep.began)))
    if feed.depth and sweep.posts >= feed.depth and not (owed_from and reached <= owed_from):
        return [make_gap(feed.seed_id, owed_from, reached, "platform_cap")]
    if feed.window:
        reached = min(reached, now - feed.window)
        oldest_on_offer = sweep.began - feed.window
        if (owed_from or oldest_on_offer + _FIRST_SWEEP_ALLOWANCE) < reached:
            return [make_gap(feed.seed_id, owed_from or oldest_on_offer, reached, "search_window")]
    return []
