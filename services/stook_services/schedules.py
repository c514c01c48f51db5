"""Harvests that repeat. Every run of a schedule has its id, and a `requested_at` of its own."""

import logging
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

import msgspec
from msgspec.structs import replace

from stook_archive.files import file_name_for
from stook_archive.settings import Settings
from stook_messages.errors import BadMessage, NotFound
from stook_messages.harvest import HarvestStart, HarvestStatus
from stook_messages.routing import HARVEST_TYPES
from stook_messages.seed_file import start_id
from stook_messages.wire import Time
from stook_services.client import Request
from stook_services.private_files import PrivateFiles
from stook_services.roots import check_path
from stook_services.status_board import Entry, Requested, StatusBoard
from stook_services.ticking import Setbacks
from stook_services.timetable import Cron, Interval

log = logging.getLogger(__name__)

_VERSION = 1
# A run that nobody has heard of for so long may have been purged from its queue.
LOST_AFTER = timedelta(hours=6)


class Schedule(msgspec.Struct, frozen=True, kw_only=True):
    version: int = _VERSION
    routing_key: str
    message: HarvestStart
    timetable: Interval | Cron
    due_at: Time
    requested_at: Time | None = None  # of the latest run
    sent_at: Time | None = None  # absent until that request is known to have arrived

    @property
    def id(self) -> str:
        return start_id(self.message)


def time_to_request(schedule: Schedule, latest: Entry | None, now: datetime) -> datetime | None:
    """The `requested_at` to send now, if any. Sending an earlier one again is harmless."""
    if schedule.requested_at and not schedule.sent_at:
        return schedule.requested_at
    if now < schedule.due_at:
        return None
    if latest is None or latest.status.status.startswith("completed"):
        return now
    waits_until = latest.status.waiting_until if isinstance(latest.status, HarvestStatus) else None
    last_sign = max(filter(None, (latest.updated, waits_until, schedule.sent_at)))
    if now - last_sign > LOST_AFTER:
        return latest.status.requested_at or now
    return None


class Schedules:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._files = PrivateFiles(settings.home / "schedules", Schedule, _VERSION)
        self._board = StatusBoard(settings)
        self._setbacks = Setbacks()

    def add(self, request: Request, timetable: Interval | Cron) -> Schedule:
        """Replaces any schedule with the same id."""
        start = request.message
        if not isinstance(start, HarvestStart):
            raise BadMessage("only harvests can be scheduled")
        if HARVEST_TYPES[start.type].stream:
            raise BadMessage(f"{start.type} runs until it is stopped; start it with stook publish")
        if start.path:
            check_path(self._settings, start.path)
        schedule = Schedule(
            routing_key=request.key,
            message=replace(start, requested_at=None),
            timetable=timetable,
            due_at=timetable.first(datetime.now(UTC)),
        )
        with self._files.changing():
            self._files.put(file_name_for(schedule.id), schedule)
        return schedule

    def has(self, harvest_id: str) -> bool:
        return file_name_for(harvest_id) in self._files.names()

    def remove(self, harvest_id: str) -> None:
        if not self.has(harvest_id):
            raise NotFound(f"there is no schedule {harvest_id!r} in {self._settings.home}")
        with self._files.changing():
            self._files.remove(file_name_for(harvest_id))

    def all(self) -> list[Schedule]:
        return [schedule for name in self._files.names() if (schedule := self._files.get(name))]

    def send_due(self, send: Callable[[Request], None]) -> None:
        """Any number of processes may call this at once."""
        with self._setbacks.tolerated(None):
            for name in self._files.names():
                with self._setbacks.tolerated(name):
                    if self._due(name):
                        with self._files.changing():
                            if due := self._due(name):
                                self._send(name, *due, send)

    def _due(self, name: str) -> tuple[Schedule, datetime] | None:
        schedule, now = self._files.get(name), datetime.now(UTC)
        if schedule is None:
            return None
        latest = self._board.get(schedule.id) if schedule.due_at <= now else None
        requested_at = time_to_request(schedule, latest, now)
        return (schedule, requested_at) if requested_at else None

    def _send(
        self, name: str, schedule: Schedule, at: datetime, send: Callable[[Request], None]
    ) -> None:
        # Noted first, so that a crash repeats this request and does not make a second one.
        if (pending := replace(schedule, requested_at=at, sent_at=None)) != schedule:
            self._files.put(name, pending)
        start = replace(schedule.message, requested_at=at)
        receipt = Requested(id=schedule.id, status="requested", type=start.type, requested_at=at)
        send(Request(schedule.routing_key, start, receipt))
        now = datetime.now(UTC)
        due_at = schedule.timetable.after(now, schedule.due_at)
        self._files.put(name, replace(pending, sent_at=now, due_at=due_at))
        log.info("requested; next due at %s", due_at.isoformat(timespec="seconds"))
