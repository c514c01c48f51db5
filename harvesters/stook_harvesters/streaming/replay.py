"""Records a stream that the platform can replay from a time, so that an outage loses nothing."""

from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from stook_archive.files import file_name_for
from stook_archive.history import History
from stook_archive.ledger import Progress
from stook_harvesters.journal import Journal
from stook_harvesters.streaming.memory import Memory
from stook_harvesters.streaming.recorder import STOPPED, Recorder
from stook_harvesters.streaming.source import ReplaySource, Resumption
from stook_harvesters.streaming.spool import Segment, Spool

OUTDATED = "cursor_outdated"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class ReplayRecorder(Recorder):
    """Its cursor's time is that of the last event, by the platform's clock.

    An outage is a gap only until the replay has passed it.
    """

    _in_flight = timedelta()  # the replay brings them

    def __init__(self, journal: Journal, spool: Spool, source: ReplaySource) -> None:
        path = journal.collection.work / f"kept-{file_name_for(str(journal.run.start.id))}.sqlite"
        self._memory = Memory(path, span_us=2 * source.rewind_us)
        self._is_current = False  # whether the last frame had nothing waiting behind it
        super().__init__(journal, spool, source.price_usd)
        self._resumed_from = self.covered_until

    def resumption(self, max_posts: int | None) -> Resumption:
        """Call it once, with the spool drained."""
        self._memory.load()
        through_us = _microseconds(self._cursor.checked) if self._cursor.checked else None
        run, has_connected = self._journal.run, self._cursor.newest is not None
        if has_connected and run.start.options.incremental:
            runs = self._journal.collection.look_up(History.runs_of, run.start.id)
            run = next((one for one in runs if self._key in one.progress.cursors), run)
        started_us = _microseconds(run.started)
        return Resumption(through_us, started_us, has_connected, self._memory, max_posts)

    def is_connected(self, stall_seconds: float) -> bool:
        return True  # the connection is this process's own, so its leader knows of any outage

    def finish(self, completed: bool) -> None:
        if completed and not (self.has_left and self._is_current):
            cause = "behind" if self.has_left else self._cause()
            self._record(self.covered_until, datetime.now(UTC), cause)
        self.save()
        self._memory.close()

    def _pass_over_break(self) -> None:
        if not (self._cursor.checked and self._journal.run.start.options.incremental):
            super()._pass_over_break()

    def _take(self, segment: Segment) -> None:
        marks = [frame.mark for frame in segment.frames if frame.mark]
        for start_us, end_us in filter(None, (mark.lost for mark in marks)):
            self._record(_time(start_us), _time(end_us), OUTDATED)
        self._closed = segment.frames[-1].closed if segment.frames else None
        checked = self._cursor.checked
        if marks:
            self._is_current = not marks[-1].behind
            checked = checked if marks[-1].through_us is None else _time(marks[-1].through_us)
        is_first = checked and not self._cursor.checked
        cursor = replace(self._cursor, newest=segment.name, checked=checked)
        if not self._write(segment, cursor, datetime.now(UTC)) and is_first:
            self.save()
        if marks:
            self._settle_outages()

    def _release(self, segment: Segment) -> None:
        self._memory.store([frame.mark for frame in segment.frames if frame.mark])

    def _settle_outages(self) -> None:
        replayed = [
            gap.id
            for gap in self.gaps.values()
            if gap.cause not in (STOPPED, OUTDATED)
            and gap.end > self._resumed_from
            and (gap.end <= self.covered_until or (self._is_current and self._cursor.checked))
            and not self._journal.collection.look_up(History.is_refilled, gap.id)
        ]
        if replayed:
            self._journal.commit_now(Progress(refilled=replayed))


def _microseconds(time: datetime) -> int:
    return (time - _EPOCH) // _MICROSECOND


def _time(microseconds: int) -> datetime:
    return _EPOCH + microseconds * _MICROSECOND
