"""Keeps a study's part of the store level with the WARCs."""

import logging
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from msgspec.structs import replace

from stook_analysis.fans.facts import Facts
from stook_analysis.fans.gathering import Span, gather
from stook_analysis.fans.ledgers import drop_withheld, read_outcomes
from stook_analysis.fans.notes import RUN_TYPE, Note, apply_note, note_record, notes_in
from stook_analysis.fans.pool import Pool
from stook_analysis.fans.shelf import Shelf, Summary, study_names
from stook_analysis.fans.study import Study
from stook_archive.collection import Collection, find_collection, known_folders
from stook_archive.importing import IMPORT
from stook_archive.ledger import Progress
from stook_archive.reading import Tally
from stook_archive.settings import Settings
from stook_archive.store import Store, open_store
from stook_archive.withheld import LEDGER_NAME, Withheld, fingerprint, joined, withheld_in
from stook_harvesters.status import bare_status
from stook_messages.errors import NotFound, StookError
from stook_messages.harvest import HarvestStart, WarcGrew
from stook_messages.routing import HARVEST_TYPES, WEB
from stook_messages.wire import Ref
from stook_services.fans.views import home_ledgers, stamp_of

log = logging.getLogger(__name__)

_PUT_OFF = -1  # no fingerprint, so a full reading follows whatever is withheld by then


class Keeper:
    """Any number of keepers may work on one study, in any order."""

    def __init__(self, settings: Settings, store: Store, name: str) -> None:
        self.settings, self.name = settings, name
        self.tally = Tally()  # of the latest update
        self._store = store
        self._own = Study(name).collection

    def study(self) -> Study | None:
        """As it was last defined, even if the store is lost."""
        summary = Shelf(self._store, self.name).summary
        if summary is None and known_folders(self.settings, self._own):
            return self.update().study
        return summary.study if summary else None

    def note(self, note: Note) -> None:
        """It takes effect at the next update."""
        collection = Collection.for_writing(self.settings, self._own)
        start = HarvestStart(type=RUN_TYPE, id=RUN_TYPE, collection=Ref(id=self._own))
        run = collection.begin_run(start)
        warc = collection.open_warc(run)
        warc.append([note_record(note)], Progress())
        collection.file_warc(warc)
        collection.mark_announced(run.warcs[0].id)  # it holds no posts
        collection.end_run(run, bare_status(RUN_TYPE, "completed success"))

    def drawing_on(self, collection: str, *, all_posts: bool) -> Note:
        """What makes the study read a collection from now on. An earlier choice of posts stays."""
        found = find_collection(self.settings, collection)[0]
        is_known = found.id and found.folder in known_folders(self.settings, found.id)
        name = found.id if found.id and is_known else str(found.folder)
        summary = Shelf(self._store, self.name).summary
        # Its own collection is always read, which is no choice until it has posts.
        is_drawn = summary and name in summary.collections and (name != self._own or summary.posts)
        return Note() if is_drawn else Note(drawn={name: all_posts})

    def update(self, grew: WarcGrew | None = None, *, rebuild: bool = False) -> Pool:
        """Read what is new. `grew` adds a stream's open WARC, and puts off any full reading."""
        if not known_folders(self.settings, self._own):
            raise NotFound(
                f"there is no study {self.name!r} in {self.settings.home}; begin with "
                "`stook fans posts`, or `stook fans pool --posts FILE --scores FILE`"
            )
        while True:
            shelf, self.tally = Shelf(self._store, self.name), Tally()
            old = None if rebuild else shelf.summary
            round_ = _Round(self.settings, self.name, old, shelf.facts() if old else Facts())
            if old and round_.outdates(old, is_hurried=grew is not None):
                old, round_ = None, _Round(self.settings, self.name, None, Facts())
            spans = list(round_.unread(grew))
            if old and not spans and round_.has_no_news(old):
                if shelf.is_current():  # else its rows may be of two commits
                    return Pool(round_.study, round_.facts)
                continue
            pool = round_.read(spans, self.tally)
            summary = round_.summary(pool)
            if old and old.withheld != summary.withheld:
                summary = replace(summary, withheld=_PUT_OFF)
            if shelf.commit(pool, summary):
                return pool


def update_studies(settings: Settings) -> bool:
    """Have every study drop at once what is withheld. False if the home has none."""
    with closing(open_store(settings)) as store:
        for name in (names := study_names(store)):
            try:
                Keeper(settings, store, name).update()
            except (NotFound, FileNotFoundError) as error:
                log.warning("The study %s is left as it is: %s", name, error)
    return bool(names)


class _Round:
    """One attempt at an update. It begins by reading the study's new notes."""

    def __init__(self, settings: Settings, name: str, old: Summary | None, facts: Facts) -> None:
        self.study, self.facts = old.study if old else Study(name), facts
        self.ledgers: dict[str, int] = {}
        self._settings = settings
        self._withheld, self._withheld_here = Withheld(), 0
        own = self._open(self.study.collection)
        for warc, time_ms, note in (found for one in own for found in notes_in(one, facts.read_to)):
            apply_note(facts, note, time_ms)
            self.study, facts.read_to[warc] = note.study or self.study, 1
        self._collections = {self.study.collection: own}
        self._collections |= {other: self._open(other) for other in facts.drawn}
        # Someone who asked to be forgotten in one collection is in no study of this home.
        self._elsewhere: dict[str, tuple[int, int]] = {}
        self._is_anyone_back = False
        known = old.elsewhere if old else {}
        stamps = home_ledgers(settings)
        for path in known.keys() - stamps.keys():  # it may be in the middle of a restore
            if known[path][1]:
                self._elsewhere[path] = 0, _PUT_OFF
        for path, stamp in stamps.items():
            accounts = withheld_in((settings.home / path).parent).account_roll
            added, now = accounts.since(known.get(path, (0, 0))[1])
            self._is_anyone_back |= added is None
            self._withheld.add((), accounts.names)
            self._elsewhere[path] = stamp, now

    def has_no_news(self, old: Summary) -> bool:
        then, now = (
            {path: accounts for path, (_, accounts) in each.items() if accounts}
            for each in (old.elsewhere, self._elsewhere)
        )
        return old.ledgers == self.ledgers and then == now

    def outdates(self, old: Summary, *, is_hurried: bool) -> bool:
        """Whether facts were gathered by other rules, or while something else was withheld."""
        rules = ("platform", "account", "account_id", "window")
        if any(getattr(old.study, rule) != getattr(self.study, rule) for rule in rules):
            return True
        return self._is_anyone_back or (not is_hurried and old.withheld != self._withheld_here)

    def unread(self, grew: WarcGrew | None) -> Iterator[Span]:
        read_to = self.facts.read_to
        filed = dict(self._filed())
        spans = dict(self._growing(grew)) | filed
        for name, span in spans.items() if self.study.account else ():
            key = f"{name} all" if span.chooses else name
            start, is_growing = read_to.get(key, 0), name not in filed
            # A purge changes the offsets of a filed WARC, so one of another size is read whole.
            if start < span.end if is_growing else start != span.end:
                yield span._replace(start=start if is_growing else 0)
                read_to[key] = span.end

    def read(self, spans: list[Span], tally: Tally) -> Pool:
        gather(self.facts, self.study, spans, tally)
        read_outcomes(self.facts, (one for some in self._collections.values() for one in some))
        drop_withheld(self.facts, self._withheld)
        return Pool(self.study, self.facts)

    def summary(self, pool: Pool) -> Summary:
        return Summary(
            self.study,
            posts=len(pool.stories),
            people=pool.census(),
            superfans=len(pool.superfans),
            bar=pool.bar,
            ledgers=self.ledgers,
            collections=tuple(self._collections),
            withheld=self._withheld_here,
            elsewhere=self._elsewhere,
        )

    def _growing(self, grew: WarcGrew | None) -> Iterator[tuple[str, Span]]:
        if grew and grew.collection.id in self._collections:
            chooses = self.facts.drawn.get(grew.collection.id, False)
            path = Path(grew.open_path if Path(grew.open_path).exists() else grew.path)
            time_ms = round(grew.date_created.timestamp() * 1000)
            yield Path(grew.path).name, Span(path, 0, grew.end, time_ms, chooses)

    def _filed(self) -> Iterator[tuple[str, Span]]:
        for name, collections in self._collections.items():
            chooses = self.facts.drawn.get(name, False)
            for folder, run in (
                (one.folder, run) for one in collections for run in one.runs.values()
            ):
                kind = HARVEST_TYPES.get(run.start.type)
                has_posts = run.start.type == IMPORT or (kind and kind.platform != WEB)
                for warc in run.warcs if has_posts else ():
                    time_ms = round(warc.created.timestamp() * 1000) if kind else 0
                    path = folder / warc.path
                    yield path.name, Span(path, 0, warc.bytes, time_ms, chooses)

    def _open(self, name: str) -> list[Collection]:
        try:
            collections = find_collection(self._settings, name)
        except StookError as error:
            log.warning("The study goes on without it: %s", error)
            return []
        for collection in collections:
            with suppress(PermissionError):  # a deposit may be read-only
                if collection.work.is_dir():
                    collection.recover()
            # The stamp comes first, so that whatever is written meanwhile is noticed later.
            ledger, home = collection.folder / LEDGER_NAME, self._settings.home
            name = str(ledger.relative_to(home) if ledger.is_relative_to(home) else ledger)
            self.ledgers[name] = stamp_of(ledger)
            collection.refresh()
            withheld = withheld_in(collection.folder)
            self._withheld_here = joined((self._withheld_here, fingerprint(withheld)))
            self._withheld.add(withheld.posts, withheld.accounts)
        return collections
