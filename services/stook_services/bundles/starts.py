"""Turning a race into start messages: one for each platform, with a seed for each term."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from itertools import islice

from stook_analysis.bundles.config import BLUESKY, MASTODON, Race, X
from stook_analysis.bundles.folders import RAW, Bundle, stamp
from stook_analysis.bundles.pages import page_paths, read_page, term_of
from stook_analysis.bundles.status_db import StatusDb
from stook_archive.collection import Collection, Run
from stook_archive.formats.x import snowflake_ms
from stook_archive.settings import Settings
from stook_harvesters.sources.x.queries import search_from_v1
from stook_messages.errors import StookError
from stook_messages.harvest import HarvestStart, Options, Seed
from stook_services.bundles.unpacking import TERM_SEPARATOR, TYPES

# As far back as X searches. Without it, a first harvest elsewhere would read all of history.
_FIRST_REACH = timedelta(days=7)
_RAW_RUNS_CONSULTED = 24
_DEFAULT_INSTANCE = "mastodon.social"
_STARTING_POINTS = ("since_id", "start_time", "since")


@dataclass(frozen=True)
class Request:
    """What the user asked of `collect`."""

    wait_hours: float = 2.0
    pages: int = 3  # for each term; 0 or less is all of them
    resume: bool = False
    until: date | None = None


@dataclass
class Plan:
    """One race on one platform."""

    bundle: Bundle
    collection: Collection
    race: Race
    platform: str
    request: Request
    settings: Settings

    @cached_property
    def terms(self) -> list[str]:
        """Mastodon has no open search of text, so there only hashtags are followed."""
        terms = self.race.searched_terms
        return [term for term in terms if self.platform != MASTODON or _is_hashtag(term)]

    def start(self, run_name: str) -> HarvestStart | None:
        """None if every term is waiting."""
        groups: dict[object, list[str]] = {}
        for term in self.terms:
            groups.setdefault(self._meaning(term), []).append(term)
        recent = set() if self.request.resume else self._searched_recently()
        if not (due := [terms for terms in groups.values() if not recent.issuperset(terms)]):
            return None
        return HarvestStart(
            type=TYPES[self.platform],
            id=f"{self.platform}-{stamp()}",
            parent_id=str(self.bundle.run(self.race.slug, run_name)),
            seeds=tuple(
                Seed(id=TERM_SEPARATOR.join(terms), token=self._token(terms[0])) for terms in due
            ),
            options=Options(
                max_pages=self.request.pages if self.request.pages > 0 else None,
                cursor_scope=self._scope,
                until=self._end if self.platform == MASTODON else None,
                api=self.race.api if self.platform == X else Options().api,
            ),
        )

    @property
    def _end(self) -> datetime | None:
        day = self.request.until
        return datetime(day.year, day.month, day.day, tzinfo=UTC) if day else None

    @property
    def _scope(self) -> str:
        return self.race.slug + (f" until {self.request.until}" if self.request.until else "")

    def _meaning(self, term: str) -> object:
        """Terms that a platform cannot tell apart have one cursor, so they are one seed."""
        if self.platform == X and self.race.api == "2":
            return search_from_v1(term)
        return term.lower() if self.platform == MASTODON else term

    def _token(self, term: str) -> dict[str, str]:
        token = {"query": term}
        if self.platform == MASTODON:
            usual = self.settings.variables.get("MASTODON_INSTANCE") or _DEFAULT_INSTANCE
            token = {"instance": self.race.mastodon_instance or usual, "tag": term}
        elif self.request.until and self.platform == X and self.race.api == "1.1":
            token = {"query": f"{term} until:{self.request.until}"}
        elif self.request.until:
            token["end_time"] = self.request.until.isoformat()
        return token | self._starting_point(term)

    def _starting_point(self, term: str) -> dict[str, str]:
        """Chosen at a term's first harvest and then kept, since it is part of a cursor's name."""
        for run in self._history():
            for seed in run.start.seeds:
                if term in str(seed.id).split(TERM_SEPARATOR):
                    return {key: seed.token[key] for key in _STARTING_POINTS if key in seed.token}
        if self.platform == X:
            return {"since_id": str(self._since_ids[term])} if term in self._since_ids else {}
        if self.platform == BLUESKY and "since:" in term:
            return {}
        first_day = (self.request.until or datetime.now(UTC).date()) - _FIRST_REACH
        return {"start_time" if self.platform == BLUESKY else "since": first_day.isoformat()}

    def _history(self) -> Iterator[Run]:
        """This race's earlier harvests on this platform, newest first."""
        mine = TYPES[self.platform], self._scope
        runs = reversed(self.collection.runs.values())
        return (run for run in runs if (run.start.type, run.start.options.cursor_scope) == mine)

    def _searched_recently(self) -> set[str]:
        now, terms = datetime.now(UTC), set()

        def is_recent(time: datetime) -> bool:
            return 0 <= (now - time).total_seconds() < self.request.wait_hours * 3600

        for run in self._history():
            if not is_recent(run.started):
                break
            succeeded = run.ended is not None and run.ended.status == "completed success"
            for cursor in run.progress.cursors.values():
                if succeeded or cursor.sweep is None:  # a term that was cut off is due at once
                    terms.update(cursor.seed.split(TERM_SEPARATOR))
        if self.platform == X and next(self._history(), None) is None:
            times = StatusDb(self.bundle.root).last_searched(self.race.slug)
            terms.update(term for term, time in times.items() if is_recent(time))
        return terms

    @cached_property
    def _since_ids(self) -> dict[str, int]:
        """Where SMET left each term, by its database and by raw runs that this does not list."""
        database, slug, until = StatusDb(self.bundle.root), self.race.slug, self.request.until
        found = database.since_ids(slug, until)
        ours = {
            (run.start.parent_id or "").partition("/")[2] for run in self.collection.runs.values()
        }
        names = self.bundle.names(slug, RAW) - database.runs(slug).keys() - ours
        for run in islice(self.bundle.newest_first(slug, names), _RAW_RUNS_CONSULTED):
            for path in page_paths(run.raw):
                try:
                    search = read_page(path)[0]
                except StookError:
                    continue  # pruning reports it
                newest = search.max_id_str or ""
                if newest.isdecimal() and len(newest) < 20 and _is_before(int(newest), self._end):
                    term = term_of(search.encoded_query)
                    found[term] = max(found.get(term, 0), int(newest))
        return {term: since_id for term, since_id in found.items() if since_id}


def _is_hashtag(term: str) -> bool:
    return term.startswith("#") and len(term) > 1 and set(term[1:]).isdisjoint(" ,/?#@.")


def _is_before(post_id: int, end: datetime | None) -> bool:
    return end is None or snowflake_ms(post_id) < end.timestamp() * 1000
