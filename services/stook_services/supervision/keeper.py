"""Keeps this worker's supervisord in line with the roster."""

import logging
import signal
import time
from dataclasses import dataclass
from typing import BinaryIO

from msgspec.structs import replace

from stook_archive.settings import Settings
from stook_harvesters.status import failed_status
from stook_messages import routing
from stook_messages.errors import StookError, Unavailable
from stook_messages.harvest import HarvestStatus
from stook_messages.wire import Publish, Wire
from stook_services.status_board import StatusBoard
from stook_services.stops import Stops
from stook_services.supervision.roster import Duty, Roster
from stook_services.supervision.supervisord import START_TRIES, Program, Supervisord
from stook_services.ticking import Setbacks

log = logging.getLogger(__name__)

HARVEST = "harvest"  # supervisord's command that takes a name on the roster
# A process ignores this one until it has a handler, so it is safe to send during start-up.
STOP_SIGNAL = signal.SIGURG
MOST_AT_ONCE = 8  # of harvests other than streams, which come here only with no broker
_REPORT_RETRY_SECONDS = 3


@dataclass
class _Claim:
    file: BinaryIO
    duty: Duty
    pid: int = 0


class Keeper:
    """Call `tick` a few times a second."""

    def __init__(self, settings: Settings, supervisord: Supervisord, publish: Publish) -> None:
        self.roster = Roster(settings)
        self.stops = Stops(settings)
        self._settings = settings
        self._supervisord = supervisord
        self._publish = publish
        self._claims: dict[str, _Claim] = {}
        self._setbacks = Setbacks()
        self._report_at = 0.0

    def tick(self) -> None:
        self._supervisord.revive()
        with self._setbacks.tolerated(None):
            programs = self._supervisord.programs() if self._claims else {}
            for name, claim in list(self._claims.items()):
                with self._setbacks.tolerated(claim.duty.id):
                    self._tend(name, claim, programs.get(name))
            self._adopt_one()

    def _adopt_one(self) -> None:
        """One at a time, so that the harvests of a dead host spread over the living ones."""
        free = []
        for name in set(self.roster.names()) - self._claims.keys():
            with self._setbacks.tolerated(name):
                if (duty := self.roster.get(name)) and self._has_room_for(duty):
                    free.append((name, duty))
        for name, duty in sorted(free, key=lambda item: _asked_at(item[1])):
            if file := self.roster.claim(name):
                claim = self._claims[name] = _Claim(file, duty)
                with self._setbacks.tolerated(duty.id):
                    self._tend(name, claim, None)
                return

    def _has_room_for(self, duty: Duty) -> bool:
        busy = sum(not claim.duty.is_stream for claim in self._claims.values())
        return duty.is_stream or busy < MOST_AT_ONCE or self._is_stopped(duty, self.stops)

    def _tend(self, name: str, claim: _Claim, program: Program | None) -> None:
        duty = self.roster.get(name)
        if program and program.is_alive:
            self._watch(name, claim, program, duty)
        elif program:
            self._clear(name, claim, program, duty)
        elif duty is None:
            self.roster.release(name, self._claims.pop(name).file)
        elif duty.final:
            self._report(name, duty, duty.final)
        else:
            claim.duty, claim.pid = duty, 0
            self._supervisord.add(name, HARVEST, "--", name)
            log.info("added to supervisord as %s", name)

    def _watch(self, name: str, claim: _Claim, program: Program, duty: Duty | None) -> None:
        if claim.pid not in (0, program.pid):
            log.warning("its process ended, and supervisord has started another")
        claim.pid = program.pid
        # The process finds a stop's marker itself, but on a full disk there is none.
        stopped = duty and self._is_stopped(duty, self.stops)
        if duty and stopped and not self._is_stopped(duty, Stops(self._settings)):
            self._supervisord.signal(name, STOP_SIGNAL)

    def _clear(self, name: str, claim: _Claim, program: Program, duty: Duty | None) -> None:
        if duty and duty == claim.duty:
            if program.state == "FATAL":
                self._give_up(name, duty)
            elif program.state == "BACKOFF":
                return  # supervisord will try again
            elif program.state == "STOPPED" and not self._is_stopped(duty, self.stops):
                return  # about to start, or held with supervisorctl
        self._supervisord.remove(name)
        log.info("removed from supervisord")

    def _give_up(self, name: str, duty: Duty) -> None:
        text = f"Its process died {START_TRIES} times in a row as it started; see the log"
        log.error("%s", text)
        final = failure_of(duty, text)
        StatusBoard(self._settings).record(final)
        self.roster.strike(name, duty, final)

    def _report(self, name: str, duty: Duty, final: HarvestStatus) -> None:
        """Publish the WARCs and the final status of a harvest whose process could not."""
        from stook_harvesters.harvester import Harvester

        def announce(key: str, message: Wire) -> None:
            if not isinstance(message, HarvestStatus):  # the ledger's may be of an earlier run
                self._publish(key, message)

        if time.monotonic() < self._report_at:
            return
        self._report_at = time.monotonic() + _REPORT_RETRY_SECONDS
        try:
            with Harvester(self._settings, announce) as harvester:
                harvester.report(duty.message, duty.routing_key)
        except Unavailable:
            raise
        except (StookError, OSError) as error:
            log.warning("any WARCs wait for the collection's next harvest: %s", error)
        self._publish(routing.status_key(duty.routing_key), final)
        self.roster.strike(name, duty)
        self._report_at = 0.0

    def _is_stopped(self, duty: Duty, stops: Stops) -> bool:
        return stops.covers(duty.id, duty.message.requested_at)


def failure_of(duty: Duty, text: str) -> HarvestStatus:
    status = failed_status(duty.id, "unknown_error", text)
    return replace(status, type=duty.message.type, requested_at=duty.message.requested_at)


def _asked_at(duty: Duty) -> float:
    return duty.message.requested_at.timestamp() if duty.message.requested_at else 0.0
