"""Turning what was met, in order, into a tally and into errors for files that are not posts."""

from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from stook_archive.formats.base import Source
from stook_archive.reading.chunks import Chunk
from stook_archive.reading.tally import Reject, Tally
from stook_archive.reading.walking import Report
from stook_messages.errors import StookError

MAX_LEADING_REJECTS = 100_000


class Enter(NamedTuple):
    """A file, folder or archive member starts."""

    name: str


class Leave(NamedTuple):
    pass


class Known(NamedTuple):
    """The file is of a kind that Stook reads, whether or not it holds posts."""

    others: int = 0


Event = Chunk | Reject | Enter | Leave | Known


@dataclass
class _File:
    name: str
    recognised: bool = False
    held: list[Reject] = field(default_factory=list)  # until something in it is recognised


class Accountant:
    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._files: list[_File] = []
        self._source: Source | None = None
        self._line = 1
        self._open_arrays = 0

    def note(self, event: Reject | Enter | Leave | Known) -> None:
        if isinstance(event, Reject):
            self._reject(event)
            return
        self._end_source()
        if isinstance(event, Enter):
            self._files.append(_File(event.name))
        elif isinstance(event, Leave):
            self._leave()
        else:
            self._tally.others += event.others
            self._recognise()

    def add(self, source: Source, report: Report) -> None:
        if source is not self._source:
            self._end_source()
            self._source = source
        self._tally.posts += report.posts
        self._tally.others += report.others
        self._tally.withheld += report.withheld
        if report.recognised:
            self._recognise()
        for line, reason in report.rejects:
            self._reject(Reject(source.name, self._line + line, reason))
        self._line += report.lines
        self._open_arrays += report.open_arrays

    def _end_source(self) -> None:
        if self._source and self._open_arrays > 0:
            reason = "an array is cut short, or broken before its end"
            self._reject(Reject(self._source.name, None, reason, "damaged"))
        self._source, self._line, self._open_arrays = None, 1, 0

    def _reject(self, reject: Reject) -> None:
        file = self._files[-1]
        if file.recognised:
            self._tally.add(reject)
            return
        file.held.append(reject)
        if len(file.held) > MAX_LEADING_REJECTS and reject.kind != "skipped":
            if len(self._files) == 1:
                self._leave()
            self._recognise()

    def _recognise(self) -> None:
        for file in self._files:
            file.recognised = True
            self._release(file)

    def _release(self, file: _File) -> None:
        for reject in file.held:
            self._tally.add(reject)
        file.held = []

    def _leave(self) -> None:
        file = self._files.pop()
        if not file.held:
            return
        first = next((one for one in file.held if one.kind == "damaged"), file.held[0])
        if self._files:
            self._reject(replace(first, kind="damaged" if first.kind == "damaged" else "skipped"))
            return
        self._release(file)
        where = (
            str(first).removeprefix(file.name).lstrip(",: ") if first.file == file.name else first
        )
        noun = self._tally.noun
        raise StookError(f"{file.name}: nothing in it is recognised as {noun}s ({where})")
