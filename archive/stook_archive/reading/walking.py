"""Walking through the JSON values of a chunk, whatever their layout, and counting its lines."""

import re
from abc import ABC, abstractmethod

import msgspec

from stook_archive.reading.chunks import Chunk
from stook_archive.reading.values import MAX_SCRAPS, SCRAP_BYTES, Scanner

_EMPTY_ARRAY = re.compile(rb"\[\s*\]")
_BLANK_LINES = re.compile(rb"\s*\n")
_cut_array = msgspec.json.Decoder(list[msgspec.Raw]).decode


class Report(msgspec.Struct):
    """What a chunk held. Lines count from its own start."""

    posts: int = 0
    others: int = 0
    withheld: int = 0
    recognised: bool = False
    rejects: list[tuple[int, str]] = []
    lines: int = 0
    open_arrays: int = 0


class Walk(ABC):
    def __init__(self, chunk: Chunk) -> None:
        self.chunk = chunk
        self.report = Report()
        self._data = chunk.read()
        self._scanner: Scanner | None = None

    @abstractmethod
    def take(self, record: bytes, offset: int) -> bool:
        """Account for one value. False if it is not JSON."""

    def take_run(self, position: int) -> int:
        """Take as many whole lines as can be taken in a faster way, and say where they end."""
        return position

    def take_all(self, records: list[bytes], offsets: list[int]) -> bool:
        """Take all these values in a faster way, or none. They have no line breaks."""
        return False

    def walk(self) -> None:
        data, report, position = self._data, self.report, 0
        while position < len(data):
            position = self.take_run(position)
            end = data.find(b"\n", position)
            end = len(data) if end < 0 else end
            line = data[position:end].rstrip()
            if not line:
                blank = _BLANK_LINES.match(data, position)
                end = blank.end() if blank else len(data)
                report.lines += data.count(b"\n", position, end)
                position = end
            elif self.take_line(line, position):
                report.lines += end < len(data)
                position = end + 1
            else:
                position = self._scan(position)
        self._data, self._scanner = b"", None

    def take_line(self, line: bytes, offset: int) -> bool:
        if len(line) < SCRAP_BYTES and len(self.report.rejects) > MAX_SCRAPS:
            return False
        is_object = line[0] == 123 and line[-1] == 125
        return self.take(line, offset) if is_object else self._take_array(line, offset)

    def _take_array(self, line: bytes, offset: int) -> bool:
        """Take a line that is a whole array of objects, as many APIs' pages are."""
        if not (line.startswith(b"[{") and line.endswith(b"}]")):
            return False
        try:
            items = [bytes(item) for item in _cut_array(line)]
        except (msgspec.DecodeError, RecursionError):
            return False
        if any(item[0] != 123 or len(item) < SCRAP_BYTES for item in items):
            return False
        end, offsets = 0, []
        for item in items:
            start = line.index(b"{", end)
            end = start + len(item)
            offsets.append(offset + start)
        if 13 in line or not self.take_all(items, offsets):
            for item, start in zip(items, offsets, strict=True):
                if not self.take(item, start):
                    self.report.rejects.append((self.report.lines, "not valid JSON"))
        return True

    def _scan(self, position: int) -> int:
        """Read values of any layout, up to the end of a line that the next object follows."""
        data, report = self._data, self.report
        self._scanner = self._scanner or Scanner(data)
        for start, end, problem in self._scanner.spans(position):
            self._pass(data[position:start])
            if problem or not self.take(data[start:end], start):
                report.rejects.append((report.lines, problem or "not valid JSON"))
            if data.find(b"\n", start, end) >= 0:  # much faster than counting
                report.lines += data.count(b"\n", start, end)
            position = end
            if data.startswith((b'\n{"', b'\r\n{"'), end):
                return end
        self._pass(data[position:])
        return len(data)

    def _pass(self, gap: bytes) -> None:
        report = self.report
        report.lines += gap.count(b"\n")
        if b"[" in gap or b"]" in gap:
            report.open_arrays += gap.count(b"[") - gap.count(b"]")
            empty = len(_EMPTY_ARRAY.findall(gap))
            report.others += empty
            report.recognised |= empty > 0
