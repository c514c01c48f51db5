"""The last status of each harvest, as files in STOOK_HOME that `stook status` reads."""

import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

import msgspec

from stook_archive.files import file_name_for, replacing
from stook_archive.settings import Settings
from stook_messages.errors import StookError
from stook_messages.harvest import HarvestStatus
from stook_messages.wire import Publish, Time, Wire

log = logging.getLogger(__name__)

_VERSION = 1
_KEPT_FOR = timedelta(days=35)  # longer than a monthly schedule


class Requested(Wire, frozen=True):
    """Stands for a harvest that is published and that no worker has reported on yet."""

    id: str
    status: Literal["requested"]
    type: str
    requested_at: Time


class Entry(msgspec.Struct, frozen=True):
    updated: datetime
    status: HarvestStatus | Requested


class _File(msgspec.Struct, frozen=True):
    version: int
    updated: Time
    status: msgspec.Raw


class StatusBoard:
    def __init__(self, settings: Settings) -> None:
        self._folder = settings.home / "status"

    def record(self, status: HarvestStatus | Requested) -> None:
        """A full or unwritable disk is logged: it must not keep the status from the broker."""
        # A request has a file of its own, so that it never overwrites a quick worker's answer.
        suffix = "request" if isinstance(status, Requested) else "json"
        content = _File(_VERSION, datetime.now(UTC), msgspec.Raw(msgspec.json.encode(status)))
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with replacing(self._folder / f"{file_name_for(status.id)}.{suffix}") as file:
                file.write(msgspec.json.encode(content))
            self._prune_daily()
        except OSError as error:
            log.warning("cannot keep the status in %s: %s", self._folder, error.strerror)

    def recording(self, publish: Publish, count: Callable[[int], None] | None = None) -> Publish:
        """`publish`, with every harvest status put on the board first.

        `count` is told how many posts each status adds to the one before.
        """

        def record_and_publish(key: str, message: Wire) -> None:
            if isinstance(message, HarvestStatus):
                if count:
                    count(self._new_posts(message))
                self.record(message)
            publish(key, message)

        return record_and_publish

    def get(self, harvest_id: str) -> Entry | None:
        return self._entry(file_name_for(harvest_id))

    def entries(self) -> list[Entry]:
        """Every harvest, the most recently updated last."""
        names = {path.stem for path in self._folder.glob("[!.]*")}
        return sorted(filter(None, map(self._entry, names)), key=lambda entry: entry.updated)

    def _prune_daily(self) -> None:
        """Social Feed Manager gives every run an id of its own. The ledgers keep their history."""
        mark, now = self._folder / ".pruned", datetime.now(UTC)
        if mark.exists() and now.timestamp() - mark.stat().st_mtime < 86400:
            return
        mark.touch()
        for entry in self.entries():
            if entry.status.status.startswith("completed") and now - entry.updated > _KEPT_FOR:
                for suffix in ("request", "json"):
                    path = self._folder / f"{file_name_for(entry.status.id)}.{suffix}"
                    path.unlink(missing_ok=True)

    def _new_posts(self, status: HarvestStatus) -> int:
        with suppress(OSError):
            entry = _read(self._folder / f"{file_name_for(status.id)}.json", HarvestStatus)
            last = entry and entry.status
            if isinstance(last, HarvestStatus) and last.date_started == status.date_started:
                return max(0, posts_in(status) - posts_in(last))
        return posts_in(status)

    def _entry(self, name: str) -> Entry | None:
        report = _read(self._folder / f"{name}.json", HarvestStatus)
        request = _read(self._folder / f"{name}.request", Requested)
        if report and request:
            return report if _requested_at(report) >= _requested_at(request) else request
        return report or request


def posts_in(status: HarvestStatus) -> int:
    return sum(sum(day.values()) for day in status.stats.values())


def _requested_at(entry: Entry) -> datetime:
    return entry.status.requested_at or entry.updated


def _read(path: Path, kind: type[HarvestStatus] | type[Requested]) -> Entry | None:
    try:
        content = msgspec.json.decode(path.read_bytes(), type=_File)
        if content.version > _VERSION:
            raise StookError(f"{path} was written by a newer Stook; upgrade to read it")
        status: HarvestStatus | Requested = msgspec.json.decode(content.status, type=kind)
    except FileNotFoundError:
        return None
    except (msgspec.DecodeError, UnicodeError) as error:
        log.warning("%s is damaged and was left out: %s", path, error)
        return None
    return Entry(content.updated, status)
