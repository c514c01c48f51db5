"""Harvests and schedules: what they are doing, and starting and stopping them."""

from dataclasses import dataclass
from datetime import datetime

import msgspec

from stook_archive.collection import DEFAULT_ID
from stook_messages.errors import BadMessage, NotFound, StookError
from stook_messages.harvest import HarvestStart, HarvestStatus
from stook_services import orders
from stook_services.client import read_request
from stook_services.schedules import Schedules
from stook_services.status_board import Entry, StatusBoard, posts_in
from stook_services.supervision.roster import Roster
from stook_services.timetable import Cron, Interval
from stook_services.web.views.context import Home

_NO_WORKERS = "Nothing runs harvests here: start `stook serve`, or set STOOK_AMQP_URL."


@dataclass
class HarvestView:
    id: str
    type: str | None
    status: str
    updated: datetime
    collection: str | None = None
    posts: int = 0
    waiting_until: datetime | None = None
    note: str | None = None


@dataclass
class ScheduleView:
    id: str
    type: str
    collection: str
    when: str
    due_at: datetime


@dataclass
class Receipt:
    id: str
    notes: list[str]


def harvests(home: Home) -> list[HarvestView]:
    """Those that have not ended first, and the latest first."""
    found = [_view(entry) for entry in reversed(StatusBoard(home.settings).entries())]
    return sorted(found, key=has_ended)


def has_ended(harvest: HarvestView) -> bool:
    return harvest.status.startswith("completed")


def schedules(home: Home) -> list[ScheduleView]:
    return [
        ScheduleView(
            each.id,
            each.message.type,
            each.message.collection.id if each.message.collection else DEFAULT_ID,
            str(each.timetable),
            each.due_at,
        )
        for each in sorted(Schedules(home.settings).all(), key=lambda each: each.due_at)
    ]


def no_workers(home: Home) -> str | None:
    return None if home.settings.amqp_url or Roster(home.settings).is_served() else _NO_WORKERS


def start(home: Home, message: bytes, every: str = "", cron: str = "", zone: str = "") -> Receipt:
    """Run a start message once, or schedule it."""
    request = read_request(message)
    if not isinstance(request.message, HarvestStart):
        raise BadMessage("this is not a harvest's start message")
    if every and cron:
        raise BadMessage("give either an interval or a cron expression")
    if every or cron:
        timetable = Interval.parse(every) if every else Cron.parse(cron, zone or "UTC")
        board = Schedules(home.settings)
        verb = "Replaced the schedule of" if board.has(request.receipt.id) else "Scheduled"
        board.add(request, timetable)
        notes = [f"{verb} {request.receipt.id}: {timetable}.", no_workers(home)]
    elif warning := no_workers(home):
        raise StookError(warning)
    else:
        notes = [f"Asked for {request.receipt.id}.", orders.start(home.settings, request)]
    return Receipt(request.receipt.id, list(filter(None, notes)))


def stop(home: Home, harvest_id: str) -> Receipt:
    if not StatusBoard(home.settings).get(harvest_id):
        raise NotFound(f"there is no harvest {harvest_id!r}")
    return Receipt(harvest_id, orders.stop(home.settings, harvest_id)[:1])


def unschedule(home: Home, harvest_id: str) -> Receipt:
    Schedules(home.settings).remove(harvest_id)
    return Receipt(harvest_id, [f"Removed the schedule of {harvest_id}."])


def message_of(form: dict[str, str]) -> bytes:
    """The start message that the form's fields stand for."""
    lines = filter(None, map(str.strip, form.get("seeds", "").splitlines()))
    options = {name: form.get(name) for name in ("max_posts", "media", "web_resources")}
    brands = form.get("brands", "").replace(",", " ").split()
    logins = ("bearer_token", "identifier", "password", "access_token")
    message = {
        "type": form.get("type", ""),
        "id": form.get("id") or None,
        "collection": form.get("collection") or None,
        "seeds": [{"token": orders.typed_token(line)} for line in lines],
        "options": {name: value for name, value in options.items() if value} | {"brands": brands},
        "credentials": {name: form[name] for name in logins if form.get(name)} or None,
    }
    return msgspec.json.encode(message)


def _view(entry: Entry) -> HarvestView:
    status = entry.status
    view = HarvestView(status.id, status.type, status.status, entry.updated)
    if isinstance(status, HarvestStatus):
        view.collection = status.collection.id if status.collection else None
        view.posts, view.waiting_until = posts_in(status), status.waiting_until
        view.note = next((each.message for each in (*status.errors, *status.warnings[::-1])), None)
    return view
