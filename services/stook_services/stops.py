"""Stop markers: files in STOOK_HOME that a harvest finds, whenever and wherever it runs."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from stook_archive.files import file_name_for, locked, make_folder, replacing
from stook_archive.settings import Settings
from stook_messages.errors import BadMessage
from stook_messages.harvest import HarvestStop
from stook_messages.seed_file import id_in, unwrap
from stook_messages.wire import Time, decode
from stook_services.topology import STOP_SECONDS

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1


class _Marker(msgspec.Struct, frozen=True, kw_only=True):
    version: int = 1
    id: str
    requested_at: Time


class Stops:
    def __init__(self, settings: Settings) -> None:
        self._folder = settings.home / "stops"
        # A full disk is a likely reason to stop a harvest.
        self._unwritten: dict[str, datetime] = {}

    def record(self, harvest_id: str, requested_at: datetime) -> None:
        """Repeats are harmless in any order: the latest stop counts."""
        make_folder(self._folder)
        with locked(self._folder / ".lock"):
            self._sweep()
            known = self._marked_at(harvest_id)
            if known is None or known < requested_at:
                marker = _Marker(id=harvest_id, requested_at=requested_at)
                with replacing(self._path(harvest_id)) as file:
                    file.write(msgspec.json.encode(marker))

    def hear(self, body: bytes) -> None:
        """Record a stop message. One without a time counts from now."""
        fields = unwrap(body)[1] | {"id": id_in(body)}
        stop = decode(msgspec.json.encode(fields), HarvestStop)
        requested_at = stop.requested_at or datetime.now(UTC)
        try:
            self.record(stop.id, requested_at)
        except OSError as error:
            log.warning("cannot keep the stop of %s in %s: %s", stop.id, self._folder, error)
            self._unwritten[stop.id] = requested_at

    def covers(self, harvest_id: str, requested_at: datetime | None) -> bool:
        """Whether the start made at `requested_at` has been stopped. A later start is a new one."""
        stops = (self._marked_at(harvest_id), self._unwritten.get(harvest_id))
        return any(
            stop.timestamp() > time.time() - STOP_SECONDS and (requested_at or stop) <= stop
            for stop in filter(None, stops)
        )

    @contextmanager
    def watching(
        self, harvest_id: str, requested_at: datetime | None, stop: Callable[[], None]
    ) -> Iterator[None]:
        """Call `stop` once: on entering if the harvest is stopped already, else when it is."""
        finished = threading.Event()

        def watch() -> None:
            while not finished.wait(_POLL_SECONDS):
                if self.covers(harvest_id, requested_at):
                    stop()
                    return

        if self.covers(harvest_id, requested_at):
            stop()
        else:
            threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            finished.set()

    def _path(self, harvest_id: str) -> Path:
        return self._folder / f"{file_name_for(harvest_id)}.json"

    def _marked_at(self, harvest_id: str) -> datetime | None:
        with suppress(OSError, BadMessage):
            return decode(self._path(harvest_id).read_bytes(), _Marker).requested_at
        return None

    def _sweep(self) -> None:
        for path in self._folder.glob("*.json"):
            if path.stat().st_mtime < time.time() - STOP_SECONDS:
                path.unlink()
