"""Fills a stream's gaps by search, a little at a time, on the common run loop."""

import time
from datetime import UTC, datetime, timedelta

from stook_archive.history import History
from stook_archive.ledger import Gap, Progress
from stook_harvesters.control import Control
from stook_harvesters.loop import RunLoop, Yield
from stook_harvesters.problems import Problem, Transient
from stook_harvesters.sources import Job
from stook_harvesters.streaming.recorder import STOPPED, Recorder
from stook_harvesters.streaming.source import StreamSource
from stook_messages.wire import Notice

# A stream delivers posts some seconds after they are made, and not quite in order.
_BEFORE, _AFTER = timedelta(seconds=10), timedelta(seconds=2)
_INDEXED_AFTER = timedelta(seconds=30)
_RETRY_SECONDS = 60


class Refiller:
    def __init__(self, job: Job, source: StreamSource, recorder: Recorder) -> None:
        self._job = job
        self._source = source
        self._recorder = recorder
        look_up = job.loop.journal.collection.look_up
        self._settled = {gap_id for gap_id in recorder.gaps if look_up(History.is_refilled, gap_id)}
        self._not_before = 0.0

    def step(self) -> None:
        if time.monotonic() < self._not_before:
            return
        self._not_before = time.monotonic() + 1
        ripe = min(self._recorder.covered_until, datetime.now(UTC) - _INDEXED_AFTER)
        for gap in self._recorder.gaps.values():
            if gap.id not in self._settled and gap.cause != STOPPED and gap.end <= ripe:
                self._try(gap)
                return

    def _try(self, gap: Gap) -> None:
        job, journal = self._job, self._job.loop.journal
        assert gap.start
        feeds = self._source.refills(gap.seed, gap.start - _BEFORE, gap.end + _AFTER)
        # Short slices and no waits, so that the spool keeps draining.
        loop = RunLoop(journal, job.reporter, Control(slice_seconds=1, patience_seconds=0), tries=1)
        try:
            for feed in feeds:
                loop.sweep(feed)
        except Yield as request:
            self._not_before = time.monotonic() + request.seconds
            return
        except Transient:
            self._not_before = time.monotonic() + _RETRY_SECONDS
            return
        except Problem as problem:
            loop.errors.append(Notice(problem.code, str(problem)))
        self._settled.add(gap.id)
        if loop.errors:
            text = f"A gap cannot be refilled: {job.reporter.scrub(loop.errors[0].message)}"
            journal.commit_now(Progress(warnings=[Notice("refill_failed", text, gap.seed)]))
        elif feeds:
            journal.sync()
            journal.commit_now(Progress(refilled=[gap.id]))
