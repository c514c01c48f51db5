"""The harvester service: runs start messages in slices, so that none holds a worker for long."""

import logging
from collections.abc import Callable

from msgspec.structs import replace

from stook_archive.settings import Settings
from stook_harvesters.control import Control, Outcome
from stook_harvesters.status import failed_status
from stook_messages import routing
from stook_messages.errors import BadMessage
from stook_messages.harvest import HarvestStart
from stook_messages.seed_file import id_in, read_start, start_id
from stook_messages.wire import Publish
from stook_services import topology
from stook_services.roots import check_path
from stook_services.status_board import posts_in
from stook_services.stops import Stops
from stook_services.subscription import Broadcast
from stook_services.worker import Job, Service

log = logging.getLogger(__name__)


class _Reported(BadMessage):
    """A mistake that only the source could see. The harvest's own status has told of it."""


def harvest_service(
    settings: Settings,
    publish: Publish,
    run: Callable[[HarvestStart, str, Control], Outcome],
    new_control: Callable[[], Control],
    *,
    priority_only: bool = False,
) -> Service:
    stops = Stops(settings)

    def handle(job: Job) -> float | None:
        key, start = queued_start(job)
        if routing.HARVEST_TYPES[start.type].stream:
            raise BadMessage(
                f"{start.type} is a stream: send it to {routing.start_key(start.type)}"
            )
        if start.path:
            check_path(settings, start.path)
        control = new_control()
        job.interrupt = control.pause
        with stops.watching(start_id(start), start.requested_at, control.stop):
            outcome = run(start, key, control)
        log_outcome(outcome, control)
        if mistakes := [e.message for e in outcome.status.errors if e.code == "bad_request"]:
            raise _Reported(mistakes[0])
        return outcome.resume_in

    def is_stopped(job: Job) -> bool:
        start = queued_start(job)[1]
        return stops.covers(start_id(start), start.requested_at)

    return Service(
        queues=[topology.PRIORITY, *([] if priority_only else [topology.REST, topology.WEB])],
        handle=handle,
        broadcasts=[Broadcast(topology.STOPS, stops.hear)],
        is_urgent=is_stopped,
        give_up=lambda job, error, reason: report_failure(publish, job, error, reason),
    )


def queued_start(job: Job) -> tuple[str, HarvestStart]:
    """The checked start message, and the key that its statuses derive from."""
    key, start = read_start(job.body)
    return _start_key(job, key), start


def report_failure(publish: Publish, job: Job, error: Exception, reason: str) -> None:
    """Publish the final status of a start message that is about to be parked, if it has an id."""
    if isinstance(error, _Reported):
        return
    code = "bad_request" if isinstance(error, BadMessage) else "unknown_error"
    try:
        key, start = queued_start(job)
        status = failed_status(start_id(start), code, reason)
        status = replace(status, type=start.type, requested_at=start.requested_at)
    except BadMessage:
        if not (harvest_id := id_in(job.body)):
            return
        key = _start_key(job, "harvest.start.unknown")
        status = failed_status(harvest_id, code, reason)
    publish(routing.status_key(key), status)


def _start_key(job: Job, default: str) -> str:
    # A message that was sent to the queue by name has that name as its key.
    return job.key if job.key.startswith("harvest.start.") else default


def log_outcome(outcome: Outcome, control: Control) -> None:
    status = outcome.status
    if outcome.resume_in is not None:
        log.info("%d posts so far; goes on in %.0f s", posts_in(status), outcome.resume_in)
    elif status.errors:
        log.error("%s: %s", status.status, "; ".join(error.message for error in status.errors))
    else:
        ending = "stopped on request" if control.stopped else status.status
        log.info("%s: %d posts in %d WARCs", ending, posts_in(status), status.warcs.count)
