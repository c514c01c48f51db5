"""The morning's question: is everything being collected, and is there room for it?"""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from stook_archive.store import FILE_NAME
from stook_harvesters.journal import least_free
from stook_messages.errors import StookError
from stook_services.bus import publisher_for
from stook_services.logs import redact
from stook_services.parked import review
from stook_services.web.totals import SeedView, needs_attention
from stook_services.web.views import collections, harvests
from stook_services.web.views.collections import CollectionSummary
from stook_services.web.views.context import Home
from stook_services.web.views.harvests import HarvestView

_WEEK, _DAY = timedelta(days=7), timedelta(days=1)
_Growth = tuple[datetime | None, int]  # a collection's first harvested WARC, and its week's bytes


@dataclass
class Disk:
    free_bytes: int
    bytes_per_day: int
    days_left: int | None  # until harvests pause; absent if nothing was harvested in a week


@dataclass
class SeedAlert:
    collection: str
    seed: SeedView


@dataclass
class ParkedView:
    ref: str
    parked_at: datetime
    id: str | None
    reason: str


@dataclass
class Overview:
    running: list[HarvestView]
    failed: list[HarvestView]  # in their latest run, within a week
    last_success: datetime | None
    open_gaps: int
    seeds: list[SeedAlert]
    parked: list[ParkedView] | None  # absent with no broker, or none that answers
    disk: Disk
    collections: list[CollectionSummary]
    problems: list[str]


def overview(home: Home) -> Overview:
    now, every = datetime.now(UTC), harvests.harvests(home)
    with home.ledgers.read() as ledgers:
        problems = list(home.ledgers.problems)
        seeds = [
            SeedAlert(name, seed)
            for name, folders in ledgers.items()
            for seed in home.ledgers.totals(folders).seeds()
            if needs_attention(seed)
        ]
        growth = [home.ledgers.totals(folders).growth(now - _WEEK) for folders in ledgers.values()]
    summaries, parked = collections.summaries(home), None
    try:
        parked = _parked(home)
    except StookError as error:
        problems.append(redact(str(error), home.settings))
    return Overview(
        running=[each for each in every if not harvests.has_ended(each)],
        failed=[h for h in every if h.status == "completed failure" and now - h.updated < _WEEK],
        last_success=max(filter(None, (each.last_success for each in summaries)), default=None),
        open_gaps=sum(each.open_gaps for each in summaries),
        seeds=seeds,
        parked=parked,
        disk=_disk(home, growth, sum(each.warc_bytes for each in summaries), now),
        collections=summaries,
        problems=problems,
    )


def _parked(home: Home) -> list[ParkedView] | None:
    if not home.settings.amqp_url:
        return None
    with publisher_for(home.settings) as publisher:
        return [ParkedView(p.ref, p.parked_at, p.id, p.reason) for p in review(publisher, "list")]


def _disk(home: Home, growth: list[_Growth], in_warcs: int, now: datetime) -> Disk:
    """By the last week's harvested WARCs, and what the store and the indexes add to a WARC."""
    root, derived = home.settings.home, 0
    recent = sum(size for _, size in growth)
    began = min((first for first, _ in growth if first), default=now)
    days = min(max(now - began, _DAY), _WEEK) / _DAY
    for path in (root / FILE_NAME, *root.glob("console/*/*.sqlite3")):
        with suppress(FileNotFoundError):
            derived += path.stat().st_size
    per_day = round(recent / days * (1 + derived / max(in_warcs, 1)))
    usage = shutil.disk_usage(root)
    room = max(0, usage.free - least_free(usage.total, home.settings.min_free_mb))
    return Disk(usage.free, per_day, room // per_day if per_day else None if room else 0)
