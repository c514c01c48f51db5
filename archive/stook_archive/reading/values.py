"""Finding where JSON values end, in arrays, pretty-printed text and damaged lines."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

# In valid JSON only two top-level values meet like this, so text can be cut here unparsed.
BOUNDARY = re.compile(rb"[}\]][ \r]*\n\s*(?=[{\[])")
TOO_DEEP = "nested too deeply"

# Trying every format on each scrap of a flood such as `{}{}{}` would take seconds a megabyte.
SCRAP_BYTES = 32  # no post is shorter
MAX_SCRAPS = 1000  # read one by one in a chunk or a page
SCRAPS = "a run of values too short to be posts"
# An object that the next one does not follow within that many bytes.
_NO_SCRAP = re.compile(rb'\{\s*+(?:\Z|"(?!.{0,%d}?(?:\}[^"{]*+|\n)\{))' % (SCRAP_BYTES - 4), re.S)

_JOINT_BYTES = 16  # enough for the next object's first key
_CUT_SHORT = "not valid JSON: cut short"
_AT_BYTE = re.compile(r"\(byte (\d+)\)")
_BETWEEN = re.compile(rb"(?:[\s,\[\]]+|\xef\xbb\xbf)*")
_LINE_END = re.compile(rb"\n|\0\0{7,}")  # a crash leaves NULs, and the next post follows them
_INDENT = re.compile(rb"[ \t]*")
_TRAILING = re.compile(r"trailing characters \(byte (\d+)\)")
_skip_value = msgspec.json.Decoder(msgspec.Raw).decode


class Span(NamedTuple):
    start: int
    end: int
    problem: str | None = None


class Scanner:
    """Takes brackets and commas as mere separators, so it can start in the middle of an array."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._view = memoryview(data)
        self._masked = False
        self._scraps = 0

    def spans(self, position: int = 0) -> Iterator[Span]:
        data = self._data
        while (start := _end_of(_BETWEEN, data, position)) < len(data):
            gap = data[position:start]
            if data[start] == ord("{") or b"," in gap or b"[" in gap:
                span = self._value(start)
            else:
                span = Span(start, self._line_end(start), "not a JSON object")
            if span.end - start < SCRAP_BYTES:
                self._scraps += 1
                if self._scraps > MAX_SCRAPS and span.problem != _CUT_SHORT:
                    span = self._run_of_scraps(span)
            yield span
            position = span.end

    def _run_of_scraps(self, first: Span) -> Span:
        found = _NO_SCRAP.search(self._data, first.end)
        rest = self._data[first.end : found.start() if found else None].rstrip(b" \t\r\n,[]")
        return Span(first.start, first.end + len(rest), SCRAPS) if rest else first

    def _value(self, start: int) -> Span:
        try:
            return Span(start, start + len(_skip_value(self._view[start:])))
        except msgspec.DecodeError as error:
            # The decoder has no way to stop after one value, but it says where the next begins.
            if trailing := _TRAILING.search(str(error)):
                return Span(start, self._trimmed(start + int(trailing[1]) - 1))
            if not self._masked:
                self._mask(start)
                return self._value(start)
            return Span(start, self._resume(start), self._problem(start, str(error)))
        except RecursionError:
            return Span(start, self._resume(start), TOO_DEEP)

    def _mask(self, start: int) -> None:
        """The decoder refuses half a surrogate pair and NaN; this copy has the same shape only."""
        rest = self._data[start:].replace(b"\\ud", b"\\u0").replace(b"\\uD", b"\\u0")
        rest = rest.replace(b"NaN", b"111").replace(b"Infinity", b"11111111")
        self._view, self._masked = memoryview(self._data[:start] + rest), True

    def _problem(self, start: int, error: str) -> str:
        at = _AT_BYTE.search(error)  # of a number or an escape that the end has cut
        cut = "truncated" in error or (at and start + int(at[1]) >= len(self._data) - 1)
        return _CUT_SHORT if cut else "not valid JSON"

    def _trimmed(self, end: int) -> int:
        while self._data[end - 1] in b" \t\r\n":
            end -= 1
        return end

    def _line_end(self, start: int) -> int:
        found = _LINE_END.search(self._data, start)
        return found.end() - (found[0] == b"\n") if found else len(self._data)

    def _resume(self, start: int) -> int:
        """Pass a broken value: its line, the lines indented under it, and their closing brace."""
        line = self._data.rfind(b"\n", 0, start) + 1
        indent = _end_of(_INDENT, self._data, line) - line
        under = rb'(?:\n(?:[ \t]{%d,}+|(?="))(?!\{")[^\n]*+)*+' % (indent + 1)
        end = self._line_end(start)
        below = _end_of(re.compile(under), self._data, end)
        return _end_of(re.compile(rb"(?:\s*\}|\s*\Z)?"), self._data, below)


def last_cut(data: bytes) -> int:
    """The end of the last value that is surely whole, or 0."""
    newline = data.rfind(b"\n", 0, -1)
    if newline >= 0 and (boundary := BOUNDARY.search(data, max(0, newline - 64), newline + 2**12)):
        return boundary.end()
    if cut := _guessed_cut(data):
        return cut
    for span in Scanner(data).spans():
        if (span.end == len(data) and span.problem != SCRAPS) or span.problem == _CUT_SHORT:
            break
        cut = span.end
    return cut


def _guessed_cut(data: bytes) -> int:
    """The last joint in an array that looks like its first. One check is quicker than a scan."""
    first = next(Scanner(data).spans(), None)
    if first is None or first.problem:
        return 0
    tail = data[first.end - 2 : first.end] if data[first.end - 2] == 10 else b"}"
    joint = data.rfind(tail + data[first.end : first.end + _JOINT_BYTES], first.end)
    if joint < 0:
        return 0
    cut = joint + len(tail)
    try:
        _skip_value(b"".join((b"[", memoryview(data)[first.start : cut], b"]")))
    except (msgspec.DecodeError, RecursionError):
        return 0
    return cut


def _end_of(pattern: re.Pattern[bytes], data: bytes, position: int) -> int:
    match = pattern.match(data, position)
    return match.end() if match else position
