"""Running totals give what a fresh read gives, and a new line does not make them start again."""

import os
import random
import shutil
from contextlib import closing
from copy import copy
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from stook_archive import ledger
from stook_archive.collection import Collection
from stook_archive.ledger import Cursor, Gap, Ledger, Progress, Sweep, WarcFile
from stook_archive.settings import Settings
from stook_harvesters.status import bare_status
from stook_messages.harvest import HarvestStart, Seed
from stook_messages.wire import Notice
from stook_services.web import totals
from stook_services.web.index import indexer
from stook_services.web.ledgers import Ledgers
from stook_services.web.views import collections, overview, posts
from stook_services.web.views.context import Home

BEGAN = datetime(2026, 1, 1, tzinfo=UTC)
SEEDS = (Seed(id="a", token="a"),)
TYPES = ["feed", "bluesky_search", "twitter_search", "bluesky_filter", "web", "import"]


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    home = Home(Settings.from_variables({"STOOK_HOME": str(tmp_path / "home")}))
    with closing(home.store):
        yield home


def book_of(home, folder=None):
    return Ledger(Collection.for_writing(home.settings, "air", folder).folder / "ledger.jsonl")


def started(at, run, kind, seeds=SEEDS):
    start = HarvestStart(id=kind, type=kind, seeds=seeds)
    return ledger.RunStarted(at=at, run=run, software="x", routing_key=None, start=start)


def ended(at, run, state="completed success"):
    return ledger.RunEnded(at=at, run=run, status=replace(bare_status(run, state), date_ended=at))


def a_warc(at, name, size=100):
    path = f"{name}.warc.gz"
    return WarcFile(id=path, path=path, bytes=size, sha256="0", sha1="0", created=at)


class Writer:
    """Runs overlap, are left unfinished, get late news and start by a clock that is behind."""

    def __init__(self, rng, book):
        self.rng, self.book, self.runs, self.open, self.warcs = rng, book, [], [], []

    def write(self, now):
        self.book.append(self._entry(now))

    def _entry(self, now):
        rng, dice = self.rng, self.rng.random()
        if not self.open or dice < 0.15:
            self.runs.append(run := rng.randbytes(4).hex())
            self.open = [*self.open[-3:], run]
            seeds = tuple(Seed(id=name, token=rng.choice("tttu")) for name in rng.sample("abc", 2))
            at = now - timedelta(days=rng.random() < 0.05)
            return started(at, run, rng.choice(TYPES), seeds)
        run = rng.choice(self.runs if rng.random() < 0.05 else self.open)
        if dice < 0.4:
            self.open = [each for each in self.open if each != run]
            return ended(now, run, rng.choice(["completed success", "completed failure"]))
        if dice < 0.42 and self.warcs:
            warc = replace(rng.choice(self.warcs), bytes=1)
            return ledger.Purged(at=now, software="x", warcs=(warc,))
        if dice < 0.43:
            return started(now + timedelta(seconds=rng.random()), run, "feed")
        warc = a_warc(now - timedelta(days=rng.randrange(3)), rng.random(), rng.randrange(999))
        self.warcs.append(warc)
        return ledger.Committed(at=now, run=run, progress=self._progress(now), warc=warc)

    def _progress(self, now):
        def rarely(value):
            return value if self.rng.random() < 0.1 else type(value)()

        seed, gap = self.rng.choice("abc"), self.rng.choice("ghijk")
        sweep = Sweep(run="r", began=now) if rarely(True) else None
        cursor = Cursor(seed=seed, newest=rarely("1"), checked=now, sweep=sweep)
        return Progress(
            posts=rarely({f"{now:%F}": 1}),
            cursors={seed: cursor},
            gaps=rarely([Gap(id=gap, seed=seed, start=None, end=now, cause="x")]),
            refilled=rarely([gap]),
            warnings=rarely([Notice("code", "mind", seed_id=seed)]),
            token_updates=rarely({seed: "renamed"}),
        )


def shown(home, since):
    with home.folders("air") as folders:
        growth = home.ledgers.totals(folders).growth(since)
        filed = list(home.ledgers.totals(folders).post_warcs())
    views = collections.summary, collections.seeds, collections.gaps, collections.runs
    return growth, filed, *(view(home, "air") for view in views)


@pytest.mark.parametrize("seed", range(4))
def test_totals_are_those_of_a_fresh_read(home, tmp_path, seed):
    rng, now, fresh = random.Random(seed), BEGAN, copy(home)
    writers = [Writer(rng, book_of(home))]
    for step in range(150):
        if step == 50 and seed % 2:
            writers.append(Writer(rng, book_of(home, tmp_path / "elsewhere")))
        if step == 120 and seed % 4 == 1:
            shutil.rmtree(writers.pop().book.path.parent)
        for _ in range(rng.choice([1, 1, 4])):
            now += timedelta(minutes=rng.choice([0, 0, 1, 5, 5, 1500]))
            rng.choice(writers).write(now)
        if step % 30 == seed:  # a crash tears a line
            with writers[0].book.path.open("ab") as file:
                file.write(b'{"kind":"comm')
        fresh.ledgers, since = Ledgers(home.settings), now - timedelta(days=7)
        assert (found := shown(home, since)) == shown(fresh, since), step
        with fresh.folders("air") as folders:
            runs = [run for folder in folders for run in folder.runs.values()]
        warcs = [warc for run in runs if run.start.type != "import" for warc in run.warcs]
        week = sum(warc.bytes for warc in warcs if warc.created >= since)
        assert found[0] == (min((w.created for w in warcs), default=None), week)
        with_posts = (warc for run in runs if run.start.type != "web" for warc in run.warcs)
        wanted = sorted((warc.created, warc.path, warc.bytes) for warc in with_posts)
        assert [(warc.created, warc.name, warc.bytes) for warc in found[1]] == wanted


def test_a_ledger_that_is_put_back_to_a_shorter_copy_is_read_again(home):
    (book := book_of(home)).append(started(BEGAN, "r", "feed"))
    backup = book.path.read_bytes()
    book.append(ended(BEGAN, "r"))
    assert collections.summary(home, "air").last_success == BEGAN
    book.path.write_bytes(backup)
    assert collections.summary(home, "air").last_success is None


def test_a_poll_beside_a_stream_and_a_dead_run_adds_up_only_itself(home, monkeypatch):
    book, added, add = book_of(home), [], totals.Sum.add
    book.append(started(BEGAN, "stream", "bluesky_filter"), started(BEGAN, "dead", "feed"))

    def poll(number):
        at, run = BEGAN + timedelta(minutes=5 * number), str(number)
        progress = Progress(cursors={"a": Cursor(seed="a", newest=run, checked=at)})
        yield started(at, run, "feed")
        for name in (run, "stream"):
            yield ledger.Committed(at=at, run=name, progress=progress, warc=a_warc(at, name + run))
        yield ended(at, run)

    book.append(*(entry for number in range(100) for entry in poll(number)))
    overview.overview(home)
    monkeypatch.setattr(totals.Sum, "add", lambda *args: added.append(args[2].id) or add(*args))
    monkeypatch.delattr(Collection, "gaps")  # it walks every cursor
    for entry in poll(100):
        book.append(entry)
        assert posts.activity(home, "air").gaps == []
        view = overview.overview(home)
    assert (set(added), view.collections[0].warcs) == ({"100", "stream"}, 202)


def test_the_indexer_does_not_walk_the_runs_again_for_a_new_line(home, monkeypatch):
    book, walked = book_of(home), []

    class Runs(dict):
        def values(self):
            walked.append(len(self))
            return super().values()

    def poll(number):
        at, run = BEGAN + timedelta(minutes=number), str(number)
        filed = ledger.Committed(at=at, run=run, progress=Progress(), warc=a_warc(at, run))
        book.append(started(at, run, "bluesky_search"), filed, ended(at, run))
        running.round()

    read = []
    monkeypatch.setattr(indexer, "_read", lambda db, target, *_: read.append(target.path))
    monkeypatch.setattr(indexer.Indexer, "_measure_brands", lambda *_: None)  # it reads everything
    running = indexer.Indexer(home.settings, home.store)
    poll(0)
    monkeypatch.setattr(Collection, "runs", property(lambda self: Runs(self._whole().runs)))
    poll(1)
    assert not walked and read[-1] == str(book.path.parent / "1.warc.gz")
