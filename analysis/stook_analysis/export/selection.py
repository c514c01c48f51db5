"""Which posts go into an export, and which of a collection's WARCs are read for it."""

import math
from collections.abc import Collection as Several
from collections.abc import Iterable
from datetime import UTC, date, datetime, time
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from stook_analysis.export.choices import BadChoice
from stook_archive.reading import Content

if TYPE_CHECKING:
    from stook_archive.collection import Collection

When = datetime | date | str | None


class Period(NamedTuple):
    """Unix times in whole seconds, as the platforms date posts. Both ends are included."""

    start: float = -math.inf
    end: float = math.inf

    @classmethod
    def between(cls, start: When, end: When) -> "Period":
        period = cls(
            -math.inf if start is None else _seconds(start, time.min),
            math.inf if end is None else _seconds(end, time.max),
        )
        if period.start > period.end:
            raise BadChoice(f"the start, {start}, is after the end, {end}")
        return period

    def holds(self, seconds: float) -> bool:
        return self.start <= seconds // 1 <= self.end


ALWAYS = Period()


def _seconds(when: datetime | date | str, time_of_day: time) -> float:
    if isinstance(when, str):
        text = when.strip().upper()
        try:
            when = date.fromisoformat(text) if len(text) <= 10 else datetime.fromisoformat(text)
        except ValueError:
            raise BadChoice(
                f"{text[:40]!r} is not a date such as 2023-03-01 or 2023-03-01T14:30:00+01:00"
            ) from None
    if not isinstance(when, datetime):
        when = datetime.combine(when, time_of_day)
    return when.replace(tzinfo=when.tzinfo or UTC, microsecond=0).timestamp()


class Selection(NamedTuple):
    period: Period = ALWAYS
    authors: frozenset[str] = frozenset()  # ids, and handles as @handle; none means anyone

    def of(self, contents: list[Content]) -> list[Content]:
        if self.period != ALWAYS:
            contents = [each for each in contents if self.period.holds(each.post.time_ms // 1000)]
        if authors := self.authors:
            contents = [
                each
                for each in contents
                if each.post.author.user_id in authors
                or f"@{each.post.author.screen_name or ''}" in authors
            ]
        return contents


def authors_named(names: Iterable[str | int]) -> frozenset[str]:
    """Digits, or a URI, are an id. Anything else is a handle."""
    texts = [str(name).strip() for name in names]
    if not all(text.lstrip("@") for text in texts):
        raise BadChoice("an author needs an id or a handle")
    for text in texts:
        from stook_analysis.id_lists import ROUNDED  # slow to import

        if ROUNDED.fullmatch(text) and not text.isalnum():  # 1e5 may be a handle
            raise BadChoice(f"a spreadsheet has rounded the author's id {text}")
    return frozenset(
        text if text.isdecimal() or ":" in text else f"@{text.lstrip('@').lower()}"
        for text in texts
    )


def harvested_warcs(
    collections: Iterable["Collection"], period: Period, seed_ids: Several[str] = ()
) -> list[Path]:
    """The WARCs of harvests that began in the period and, if any are named, had such a seed."""
    paths = []
    for collection in collections:
        chosen = {
            collection.folder / warc.path
            for run in collection.runs.values()
            if period.holds(run.started.timestamp())
            if not seed_ids or any(str(seed.id) in seed_ids for seed in run.start.seeds)
            for warc in run.warcs
        }
        paths += [path for path in collection.warc_paths() if path in chosen]
    return paths


def seed_accounts(collections: Iterable["Collection"], seed_ids: Several[str]) -> dict[str, str]:
    """The author that each timeline seed stands for. A harvest's WARCs mix its seeds."""
    accounts: dict[str, str] = {}
    for run in (run for collection in collections for run in collection.runs.values()):
        for seed in run.start.seeds if "timeline" in run.start.type else ():
            if (name := str(seed.id)) in seed_ids:
                if uid := seed.uid or run.progress.uids.get(name):
                    accounts[name] = str(uid)
                else:
                    accounts.setdefault(name, f"@{seed.token}")
    return accounts
