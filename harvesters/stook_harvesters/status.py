"""Builds status messages."""

import os
import socket
from collections.abc import Iterable
from datetime import UTC, datetime

from msgspec.json import encode
from msgspec.structs import replace

from stook_archive.collection import Run
from stook_archive.ledger import Progress
from stook_messages.harvest import HarvestStatus, State, WarcTotals
from stook_messages.routing import HARVEST_TYPES, WEB
from stook_messages.wire import MAX_MESSAGE_BYTES, Notice

MAX_NOTICES = 5000  # of each kind in one status; the ledger keeps them all
_MAX_NOTICE_BYTES = MAX_MESSAGE_BYTES // 4  # likewise


def bare_status(harvest_id: str, state: State) -> HarvestStatus:
    now = datetime.now(UTC)
    return HarvestStatus(
        id=harvest_id,
        status=state,
        date_started=now,
        date_ended=now if state.startswith("completed") else None,
        infos=(),
        warnings=(),
        errors=(),
        stats={},
        token_updates={},
        uids={},
        warcs=WarcTotals(count=0, bytes=0),
        service="Stook",
        host=socket.gethostname(),
        instance=str(os.getpid()),
    )


def failed_status(harvest_id: str, code: str, text: str) -> HarvestStatus:
    """For a harvest that could not begin."""
    error = Notice(code=code, message=text)
    return replace(bare_status(harvest_id, "completed failure"), errors=(error,))


def run_status(run: Run, totals: Progress, state: State, errors: Iterable[Notice]) -> HarvestStatus:
    platform = HARVEST_TYPES[run.start.type].platform.rstrip("2")
    unit = {"twitter": "tweets", WEB: "web resources"}.get(platform, "posts")
    return replace(
        bare_status(run.start.id or run.id, state),
        date_started=run.started,
        infos=_distinct(totals.infos),
        warnings=_distinct(totals.warnings),
        errors=_distinct(errors),
        stats={day: {unit: count} for day, count in sorted(totals.posts.items()) if count},
        token_updates=totals.token_updates,
        uids=totals.uids,
        warcs=WarcTotals(count=len(run.warcs), bytes=sum(warc.bytes for warc in run.warcs)),
        service=f"{platform.title()} Harvester",
        type=run.start.type,
        collection=run.start.collection,
        estimated_cost_usd=totals.cost_usd,
    )


def _distinct(notices: Iterable[Notice]) -> tuple[Notice, ...]:
    """The latest, as many as fit a message."""
    kept, size = [], 0
    for notice in reversed(list(dict.fromkeys(notices))[-MAX_NOTICES:]):
        if (size := size + len(encode(notice))) > _MAX_NOTICE_BYTES:
            cut = f"{notice.message[:300]}… (cut, and earlier ones left out, to fit a message)"
            kept.append(Notice(notice.code, cut))
            break
        kept.append(notice)
    return tuple(reversed(kept))
