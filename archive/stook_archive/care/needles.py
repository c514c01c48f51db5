"""Finding the places where a text may name something withheld, without parsing it."""

import re
import threading
from weakref import WeakKeyDictionary

from ahocorasick_rs import BytesAhoCorasick

from stook_archive.withheld import Withheld

_NEVER_ESCAPED = re.compile(r"[a-z0-9_.-]+")


class Needles:
    """A stream adds a few names each second, so small automata are merged as they pile up."""

    def __init__(self) -> None:
        self._automata: list[tuple[int, BytesAhoCorasick]] = []  # each with its first name's index
        self._count = 0

    def take(self, names: list[str]) -> None:
        start, end = self._count, len(names)
        if start < end:
            automata = list(self._automata)
            while automata and start - automata[-1][0] <= 2 * (end - start):
                start = automata.pop()[0]
            automaton = BytesAhoCorasick(list(set(map(needle, names[start:end]))))
            self._automata, self._count = [*automata, (start, automaton)], end

    def positions(self, data: bytes) -> list[int]:
        """In order. A number inside a longer one does not count."""
        text = data.lower()
        return sorted(
            start
            for _, automaton in self._automata
            for _, start, end in automaton.find_matches_as_indexes(text, overlapping=True)
            if not (text[start - 1 : start].isdigit() or text[end : end + 1].isdigit())
        )


def needle(name: str) -> bytes:
    """The part of a name that every format spells alike."""
    part = name[1:].partition("@")[0] if name[:1] == "@" else re.split("[/:]", name.rstrip("/"))[-1]
    plain: str = max(_NEVER_ESCAPED.findall(part.lower()), key=len, default='"')
    return plain.encode()


def needles_of(withheld: Withheld) -> Needles:
    with _lock:
        needles = _known.setdefault(withheld, Needles())
        needles.take(withheld.names)
    return needles


_lock = threading.Lock()
_known: WeakKeyDictionary[Withheld, Needles] = WeakKeyDictionary()
