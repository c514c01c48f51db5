"""The exporter service.

An export runs on a thread of its own while its message goes round the broker, so that neither an
acknowledgement timeout nor a lost connection starts it again. A locked file tells other workers
that it is running, and then holds its final status for whichever of them gets the message next.
"""

import hashlib
import logging
import os
import socket
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from contextvars import copy_context
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

from msgspec.structs import replace

from stook_analysis.export.run import Exported, run_export
from stook_archive.files import make_folder, try_lock
from stook_archive.reading import Tally, usable_cores
from stook_archive.settings import Settings
from stook_messages import routing
from stook_messages.errors import BadMessage
from stook_messages.export import ExportStart, ExportStatus, read_export
from stook_messages.seed_file import id_in
from stook_messages.wire import Notice, Publish, decode, encode
from stook_services import topology
from stook_services.broker import POLL_SECONDS
from stook_services.export_request import ExportWork, NothingToRead, UnsupportedFormat, work_for
from stook_services.worker import Job, Service

log = logging.getLogger(__name__)

_BUSY_SECONDS = 1
_LOG_SECONDS = 30
# A service cannot fork, and WARCs smaller than this are read before new processes have started.
_FEW_BYTES = 2**23


class _CalledOff(Exception):
    """The worker is ending. The next one starts the export afresh."""


class _Running(NamedTuple):
    claim: Path
    ending: Future[None]


class Exporter:
    def __init__(
        self,
        settings: Settings,
        publish: Publish,
        sfm_api: str | None = None,
        slice_seconds: float = 60,
    ) -> None:
        self._settings = settings
        self._publish = publish
        self._sfm_api = sfm_api
        self._slice_seconds = slice_seconds
        self._thread = ThreadPoolExecutor(1)
        self._running: _Running | None = None
        self._closing = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._closing = True
        self._thread.shutdown()

    def service(self) -> Service:
        return Service(topology.EXPORTS, self.handle, give_up=self.give_up)

    def handle(self, job: Job) -> float | None:
        key, start = read_export(job.body)
        key, claim = _status_key(job, key), self._claim_path(job)
        running = self._running
        if running and running.claim != claim and not running.ending.done():
            return _BUSY_SECONDS
        if not (running and running.claim == claim):
            with ExitStack() as held:
                if not (file := _take(claim, held)):
                    return _BUSY_SECONDS
                if self._finish_or_begin(key, start, file, held):
                    claim.unlink()
                    return None
        return self.handle(job) if self._has_ended(job) else 0

    def give_up(self, job: Job, error: Exception, reason: str) -> None:
        """Publish the final status of a message that is about to be parked, if it has an id."""
        with suppress(OSError), ExitStack() as held:
            if _take(claim := self._claim_path(job), held):
                claim.unlink()
        code = "bad_request" if isinstance(error, BadMessage) else "unknown_error"
        code = "unsupported_export_format" if isinstance(error, UnsupportedFormat) else code
        try:
            key, start = read_export(job.body)
            status = _running_status(start.id, start.requested_at)
        except BadMessage:
            if not (export_id := id_in(job.body)):
                return
            key, status = "export.start.unknown", _running_status(export_id, None)
        self._publish(_status_key(job, key), _failed(status, code, reason))

    def _claim_path(self, job: Job) -> Path:
        return self._settings.home / "exporting" / hashlib.sha256(job.body).hexdigest()[:32]

    def _finish_or_begin(
        self, key: str, start: ExportStart, claim: BinaryIO, held: ExitStack
    ) -> bool:
        """True if the final status is out. Else the export has begun, and has taken the claim."""
        if final := _final_in(claim):
            self._publish(key, final)
            return True
        status = _running_status(start.id, start.requested_at)
        try:
            work = work_for(self._settings, start, self._sfm_api)
        except NothingToRead as error:
            log.error("%s", error)
            self._publish(key, _failed(status, error.code, str(error)))
            return True
        self._publish(key, status)
        ending = self._thread.submit(
            copy_context().run, self._export, work, status, claim, held.pop_all()
        )
        self._running = _Running(Path(claim.name), ending)
        return False

    def _has_ended(self, job: Job) -> bool:
        """Wait for a slice of time. Raises what the export raised."""
        assert self._running
        ending, interrupted = self._running.ending, threading.Event()
        job.interrupt = interrupted.set
        deadline = time.monotonic() + self._slice_seconds
        while not wait([ending], POLL_SECONDS).done:
            if interrupted.is_set() or time.monotonic() >= deadline:
                return False
        self._running = None
        ending.result()
        return True

    def _export(
        self, work: ExportWork, status: ExportStatus, claim: BinaryIO, held: ExitStack
    ) -> None:
        due = time.monotonic() + _LOG_SECONDS

        def progress(read: int, written: int) -> None:
            nonlocal due
            if self._closing:
                raise _CalledOff
            if time.monotonic() >= due:
                due = time.monotonic() + _LOG_SECONDS
                log.info("%d posts read, %d written", read, written)

        with held:
            log.info("exporting %d WARCs", len(work.warcs))
            make_folder(work.output.parent)
            is_small = sum(path.stat().st_size for path in work.warcs) < _FEW_BYTES
            workers = 1 if is_small else usable_cores()
            done = run_export(work.warcs, Tally(), work.plan, work.output, workers, progress)
            log.info("wrote %d posts in %d files", done.rows, len(done.files))
            claim.truncate(0)
            claim.write(encode(_succeeded(status, done)))


def _take(claim: Path, held: ExitStack) -> BinaryIO | None:
    make_folder(claim.parent)
    file = held.enter_context(claim.open("a+b"))
    # Its last holder may have removed it between our opening and our locking.
    return file if try_lock(file.fileno()) and os.fstat(file.fileno()).st_nlink else None


def _final_in(claim: BinaryIO) -> ExportStatus | None:
    claim.seek(0)
    with suppress(BadMessage):  # empty, or torn by a crash
        return decode(claim.read(), ExportStatus)
    return None


def _status_key(job: Job, default: str) -> str:
    # A message that was sent to the queue by name has that name as its key.
    return routing.status_key(job.key if job.key.startswith("export.start.") else default)


def _running_status(export_id: str, requested_at: datetime | None) -> ExportStatus:
    return ExportStatus(
        id=export_id,
        status="running",
        date_started=datetime.now(UTC),
        infos=(),
        warnings=(),
        errors=(),
        service="Twitter Exporter",
        host=socket.gethostname(),
        instance=str(os.getpid()),
        requested_at=requested_at,
    )


def _failed(status: ExportStatus, code: str, text: str) -> ExportStatus:
    errors = (Notice(code=code, message=text),)
    return replace(status, status="completed failure", date_ended=datetime.now(UTC), errors=errors)


def _succeeded(status: ExportStatus, done: Exported) -> ExportStatus:
    warnings = []
    if done.tally.rejected or done.tally.damaged:
        warnings.append(Notice(code="unreadable_records", message=done.tally.summary()))
    if done.leftovers:
        text = f"{done.leftovers[0]} and any after it are older, and no part of this export"
        warnings.append(Notice(code="older_segments", message=text))
    return replace(
        status,
        status="completed success",
        date_ended=datetime.now(UTC),
        warnings=tuple(warnings),
        rows=done.rows,
        files=tuple(map(str, done.files)),
    )
