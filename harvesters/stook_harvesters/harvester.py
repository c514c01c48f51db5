"""Runs one start message: finds its collection and run, collects, files and reports."""

import errno
import logging
import os
import threading
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from stook_archive.collection import Collection, Run, public_start
from stook_archive.files import file_name_for, try_lock
from stook_archive.history import History
from stook_archive.ledger import Progress
from stook_archive.redaction import Secrets
from stook_archive.settings import Settings
from stook_harvesters import sources
from stook_harvesters.capture.channel import Channel
from stook_harvesters.capture.proxy import Proxy
from stook_harvesters.control import Control, Outcome
from stook_harvesters.journal import Journal
from stook_harvesters.loop import LOW_DISK_RETRY_SECONDS, Capped, RunLoop, Yield
from stook_harvesters.problems import Problem
from stook_harvesters.reporter import Reporter
from stook_harvesters.status import bare_status, failed_status
from stook_messages import routing
from stook_messages.errors import BadMessage, StookError
from stook_messages.harvest import HarvestStart
from stook_messages.seed_file import start_id
from stook_messages.wire import Notice, Publish, Ref

log = logging.getLogger(__name__)

BUSY_RETRY_SECONDS = 5
_GRACE_SECONDS = 3  # for a page in flight, which is already paid for


class Harvester:
    def __init__(
        self,
        settings: Settings,
        publish: Publish,
        tries: int = 3,
        announces: bool = True,
        collection: Collection | None = None,
    ) -> None:
        """Without `announces`, new WARCs are left for the collection's next harvest to announce.

        A `collection` that is open for writing takes every harvest, and its ledger is not reread.
        """
        self._only_collection = collection
        self._settings = settings
        self._publish = publish
        self._tries = tries
        self._announces = announces
        self._proxy = Proxy(settings)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._proxy.close()

    def run(
        self, start: HarvestStart, routing_key: str, control: Control, once: bool = True
    ) -> Outcome:
        """Run, continue or, if it has already succeeded, only report a harvest.

        `once` takes a start with the id of a finished harvest as a second delivery of it.
        Raises Unavailable if the end could not be published; the same call then completes it.
        """
        once = once and bool(start.id or start.requested_at)
        start = replace(start, id=start_id(start))
        try:
            collection = self._collection(start)
            start = replace(start, collection=Ref(id=collection.id or ""))
            path = collection.work / f"harvest-{file_name_for(start_id(start))}.lock"
            lock = path.open("ab")
        except (OSError, StookError) as error:
            return self._fail_early(start, routing_key, error, control)
        with lock, ExitStack() as held:
            # A file with no name left was another process's until a moment ago.
            if not (try_lock(lock.fileno()) and os.fstat(lock.fileno()).st_nlink):
                busy = Notice("already_running", "Another process is running this harvest")
                status = replace(bare_status(start_id(start), "running"), infos=(busy,))
                return Outcome(status, BUSY_RETRY_SECONDS, is_busy=True)
            held.callback(path.unlink, missing_ok=True)
            try:
                collection.recover()
                run = _run_for(collection, start, routing_key, once)
            except (OSError, StookError) as error:
                return self._fail_early(start, routing_key, error, control)
            return self._carry_out(collection, run, start, routing_key, control)

    def report(self, start: HarvestStart, routing_key: str) -> None:
        """Publish what a harvest's process could not before it ended. Collects nothing."""
        start = replace(start, id=start_id(start))
        collection = self._collection(start)
        if run := collection.look_up(History.latest_run, start):
            journal = Journal(collection, run, None)
            reporter = self._reporter(journal, start, routing_key, Secrets())
            reporter.announce()
            if run.ended:
                reporter.send(reporter.addressed(run.ended))

    def _collection(self, start: HarvestStart) -> Collection:
        if self._only_collection:
            return self._only_collection
        folder = Path(start.path).expanduser() if start.path else None
        name = start.collection.id if start.collection else None
        return Collection.for_writing(self._settings, name, folder)

    def _reporter(
        self, journal: Journal, start: HarvestStart, routing_key: str, secrets: Secrets
    ) -> Reporter:
        return Reporter(journal, start, routing_key, self._publish, secrets, self._announces)

    def _fail_early(
        self, start: HarvestStart, routing_key: str, error: Exception, control: Control
    ) -> Outcome:
        notice, resume_in = _error_notice(error), None
        status = failed_status(start_id(start), notice.code, notice.message)
        is_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
        if is_full and routing.HARVEST_TYPES[start.type].stream and not control.stopped:
            # A failure would switch the stream off for good.
            full = Notice("low_disk", "Paused: the disk is full")
            status = replace(bare_status(start_id(start), "paused"), infos=(full,))
            resume_in = LOW_DISK_RETRY_SECONDS
        status = replace(status, type=start.type, requested_at=start.requested_at)
        self._publish(routing.status_key(routing_key), status)
        return Outcome(status, resume_in)

    def _carry_out(
        self, collection: Collection, run: Run, start: HarvestStart, key: str, control: Control
    ) -> Outcome:
        journal = Journal(collection, run, self._settings.min_free_mb)
        channel = Channel(self._proxy, Secrets())
        reporter = self._reporter(journal, start, key, channel.secrets)
        if run.ended:
            reporter.announce()
            reporter.send(status := reporter.addressed(run.ended))
            return Outcome(status)
        loop = RunLoop(journal, reporter, control, self._tries)
        job = sources.Job(start, self._settings, channel, loop, reporter, control)
        yielded = _collect(job)
        if yielded and not control.stopped:
            return _leave_unfinished(job, yielded)
        return _finish(job, stopped_early=yielded is not None)


def _run_for(collection: Collection, start: HarvestStart, routing_key: str, once: bool) -> Run:
    if once and (past := collection.look_up(History.success_of, start)):
        return past
    run = collection.look_up(History.latest_run, start)
    if run is None or run.ended or not _asks_the_same(run.start, start):
        return collection.begin_run(start, routing_key)
    if not run.yielded:
        resumed = Notice("harvest_resumed", "The harvest was interrupted, and has resumed")
        collection.commit(run, Progress(warnings=[resumed]))
    return run


def _asks_the_same(recorded: HarvestStart, start: HarvestStart) -> bool:
    start = public_start(start)
    return (recorded.seeds, recorded.options) == (start.seeds, start.options)


def _collect(job: sources.Job) -> Yield | None:
    """Collect and file, leaving any failure in `job.loop.errors`."""
    journal, yielded = job.loop.journal, None
    try:
        try:
            if not journal.run.yielded:
                job.reporter.running()
            with _aborting_when_interrupted(job):
                sources.collect(job)
        except Yield as request:
            yielded = request
        except Capped:
            text = f"Stopped at max_posts ({job.loop.max_posts}); there may be more to collect"
            job.loop.commit(Progress(infos=[Notice("max_posts_reached", text)]))
        finally:
            journal.file()
    except Exception as error:
        job.loop.errors.append(_error_notice(error))
        if not isinstance(error, Problem | StookError | OSError):
            log.error("Unexpected failure: %s", job.reporter.scrub(traceback.format_exc()))
        return None
    return yielded


def _leave_unfinished(job: sources.Job, yielded: Yield) -> Outcome:
    journal, reporter = job.loop.journal, job.reporter
    low_disk = yielded.reason is not None and yielded.reason.code == "low_disk"
    until = datetime.now(UTC) + timedelta(seconds=yielded.seconds) if yielded.reason else None
    paused = job.control.paused or low_disk
    status = reporter.status("paused" if paused else "running", (), yielded.reason, until)
    if not job.control.paused and not journal.run.yielded:
        with _unless_the_disk_is_full():
            journal.collection.yield_run(journal.run)
    reporter.announce()
    reporter.send(status)
    return Outcome(status, yielded.seconds)


def _finish(job: sources.Job, stopped_early: bool) -> Outcome:
    journal, reporter = job.loop.journal, job.reporter
    if stopped_early:
        journal.totals.warnings.append(Notice("harvest_stopped", "Stopped before it had finished"))
    errors = job.loop.errors
    status = reporter.status("completed failure" if errors else "completed success", errors)
    with _unless_the_disk_is_full():
        journal.collection.end_run(journal.run, status)
    with _unless_the_disk_is_full():
        reporter.announce()
    reporter.send(status)
    return Outcome(status)


@contextmanager
def _unless_the_disk_is_full() -> Iterator[None]:
    """The status must still go out. The next harvest of the collection makes up the rest."""
    try:
        yield
    except OSError as error:
        log.warning("%s", _error_notice(error).message)


@contextmanager
def _aborting_when_interrupted(job: sources.Job) -> Iterator[None]:
    finished = threading.Event()
    grace = 0.2 if routing.HARVEST_TYPES[job.start.type].stream else _GRACE_SECONDS

    def watch() -> None:
        while not finished.wait(0.1):
            if job.control.interrupted and not finished.wait(grace):
                job.channel.abort()

    threading.Thread(target=watch, name="interruptions", daemon=True).start()
    try:
        yield
    finally:
        finished.set()


def _error_notice(error: Exception) -> Notice:
    match error:
        case Problem():
            return Notice(error.code, str(error))
        case BadMessage():
            return Notice("bad_request", str(error))
        case StookError():
            return Notice("harvest_error", str(error))
        case OSError():
            place = f" {error.filename}" if error.filename else " to the collection"
            return Notice("disk_error", f"cannot write{place}: {error.strerror or error}")
    return Notice("unknown_error", f"{type(error).__name__}: {error}")
