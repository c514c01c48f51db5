"""With no broker, a start goes straight into the roster, and `stook serve` runs it from there."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from stook_archive.settings import Settings
from stook_messages.errors import StookError
from stook_messages.harvest import HarvestStart, HarvestStatus
from stook_messages.wire import Publish, Wire
from stook_services.client import Request
from stook_services.roots import check_path
from stook_services.status_board import StatusBoard
from stook_services.supervision.roster import Roster

_POLL_SECONDS = 0.1


def send(settings: Settings, request: Request) -> None:
    if not isinstance(request.message, HarvestStart):
        raise StookError("with no broker, only harvests can be published; use `stook export`")
    if request.message.path:
        check_path(settings, request.message.path)
    Roster(settings).enter(request.key, request.message)
    StatusBoard(settings).record(request.receipt)


def final_status(
    settings: Settings, request: Request, on_progress: Callable[[dict[str, Any]], None]
) -> HarvestStatus:
    board, seen = StatusBoard(settings), None
    while True:
        entry = board.get(request.receipt.id)
        if entry and entry != seen and isinstance(status := entry.status, HarvestStatus):
            if status.status.startswith("completed"):
                return status
            on_progress(msgspec.to_builtins(status))
        seen = entry
        time.sleep(_POLL_SECONDS)


@contextmanager
def handlers(
    settings: Settings, brand_info: Path | None, enrichments: Sequence[str]
) -> Iterator[Publish]:
    """A `publish` that threads and enriches in this process, and lists `web` harvests."""
    from stook_analysis.brands import Brands
    from stook_analysis.plugins import load_enrichments
    from stook_services.pipeline import InProcess

    brands = Brands.from_csv(brand_info) if brand_info else Brands()
    with InProcess(settings, brands, load_enrichments(enrichments)) as pipeline:

        def publish(key: str, message: Wire) -> None:
            if isinstance(message, HarvestStart):
                Roster(settings).enter(key, message)
            else:
                pipeline.publish(key, message)

        yield publish
