"""The process that supervisord runs for one harvest of the roster."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from stook_archive.settings import Settings
from stook_harvesters.control import Control
from stook_harvesters.harvester import Harvester
from stook_messages.errors import StookError, Unavailable
from stook_messages.harvest import HarvestStatus
from stook_messages.wire import Publish, Wire
from stook_services.harvest_service import log_outcome
from stook_services.logs import log_context
from stook_services.status_board import StatusBoard
from stook_services.stops import Stops
from stook_services.supervision.roster import Duty, Roster

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_BUSY_SECONDS = 0.5  # the harvest's last process is still pausing
_UNAVAILABLE_SECONDS = 5


class Shift:
    """Runs a duty until it ends, is paused or is replaced by a different one."""

    def __init__(
        self, settings: Settings, name: str, duty: Duty, downstream: Publish, tries: int
    ) -> None:
        self.control = Control()
        self._settings = settings
        self._name = name
        self._duty = duty
        self._downstream = downstream
        self._tries = tries
        self._roster = Roster(settings)
        self._stops = Stops(settings)
        self._board = StatusBoard(settings)
        self._final: HarvestStatus | None = None

    def run(self) -> None:
        given = self._duty.message.credentials
        secrets = [getattr(given, field) for field in given.__struct_fields__] if given else []
        with log_context(self._duty.id, filter(None, secrets)):
            with self._following(), Harvester(self._settings, self._publish, self._tries) as runner:
                unpublished = self._harvest(runner)
            if self._final:
                self._roster.strike(self._name, self._duty, unpublished)

    def _harvest(self, harvester: Harvester) -> HarvestStatus | None:
        """Returns the final status if that could not be published."""
        start, key, control = self._duty.message, self._duty.routing_key, self.control
        while True:
            try:
                outcome = harvester.run(start, key, control)
            except Unavailable as error:
                log.warning("%s; what is owed will follow", error)
                if self._final or self._find_final():
                    return self._final
                seconds: float = _UNAVAILABLE_SECONDS
            else:
                if not outcome.is_busy:
                    log_outcome(outcome, control)
                if outcome.resume_in is None:
                    return None
                seconds = _BUSY_SECONDS if outcome.is_busy else outcome.resume_in
            # Once stopped, `control` no longer sleeps.
            time.sleep(_POLL_SECONDS)
            control.sleep(seconds)
            if control.paused:
                return None

    def _find_final(self) -> HarvestStatus | None:
        """Ask the ledger whether the harvest ended before it failed to publish."""

        def note(key: str, message: Wire) -> None:
            if isinstance(message, HarvestStatus):
                self._noted(message)

        with Harvester(self._settings, note, announces=False) as reader:
            reader.report(self._duty.message, self._duty.routing_key)
        return self._final

    def _publish(self, key: str, message: Wire) -> None:
        self._downstream(key, self._noted(message) if type(message) is HarvestStatus else message)

    def _noted(self, status: HarvestStatus) -> HarvestStatus:
        # A repeated start joins this run, and its sender looks for its own time.
        status = replace(status, requested_at=self._duty.message.requested_at)
        self._board.record(status)
        if status.status.startswith("completed"):
            self._final = status
        return status

    @contextmanager
    def _following(self) -> Iterator[None]:
        finished = threading.Event()

        def follow() -> None:
            while not finished.wait(_POLL_SECONDS):
                self._follow_roster()

        self._follow_roster()
        thread = threading.Thread(target=follow, daemon=True)
        thread.start()
        try:
            yield
        finally:
            finished.set()
            thread.join()

    def _follow_roster(self) -> None:
        with suppress(StookError, OSError):
            latest = self._roster.get(self._name)
            if self.control.stopped or self._final:
                return
            if latest and latest.asks_the_same(self._duty):
                self._duty = latest
            if not latest or self._stops.covers(latest.id, self._duty.message.requested_at):
                self.control.stop()
            elif latest != self._duty:
                self.control.pause()
