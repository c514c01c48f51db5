"""Which links are one story. Joins are read for many links at once, since each query costs."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from stook_analysis.links.rows import Kind, LinkTable, Target

_SINGLE_SCANS = 1000  # whoever needs more is reading most stories, and gets every way back at once


class Joined(NamedTuple):
    links: tuple[str, ...]  # all that lead to one place
    url: str | None  # the URL there, if a visit told it


class Joins:
    def __init__(self, table: LinkTable) -> None:
        self._table = table
        self._scans = 0

    def of(self, links: Sequence[str], known: set[str]) -> Iterator[Joined]:
        """Each group that has one of these links, unless it is in `known`, which it then joins."""
        targets = self._around([link for link in links if link not in known])
        sources: dict[str, list[str]] = {}
        for link, target in targets.items():
            sources.setdefault(target.link, []).append(link)
        for link in links:
            if link not in known:
                known.update((joined := _joined(link, targets, sources)).links)
                yield joined

    def _around(self, links: Sequence[str]) -> dict[str, Target]:
        """The joins that can be reached from these links, forwards or backwards."""
        targets: dict[str, Target] = {}
        asked, pending = set[str](), set(links)
        while pending:
            asked |= pending
            # A link that others lead to always has a join of its own.
            targets |= (found := self._table.get(Kind.JOIN, pending, Target))
            pending = {*(to.link for to in found.values()), *self._leading_to(list(found))} - asked
        return targets

    def _leading_to(self, ends: Sequence[str]) -> list[str]:
        self._scans += len(ends)
        if self._scans > _SINGLE_SCANS:
            return [link for end in ends for link in self._ways_back.get(end, ())]
        return [link for end in ends for link in self._table.links(Kind.JOINED, end)]

    @cached_property
    def _ways_back(self) -> dict[str, list[str]]:
        return dict(self._table.grouped(Kind.JOINED))


def _joined(link: str, targets: Mapping[str, Target], sources: Mapping[str, list[str]]) -> Joined:
    way: dict[str, Target] = {}
    while link not in way and (target := targets.get(link)):
        way[link], link = target, target.link
    # Pages may name each other as canonical; most circles are one page that names itself.
    circle = list(way.values())[list(way).index(link) :] if link in way else []
    members, pending = {link}, [link]
    while pending:
        news = [name for name in sources.get(pending.pop(), ()) if name not in members]
        members.update(news)
        pending += news
    return Joined(tuple(sorted(members)), min((target.url for target in circle), default=None))
