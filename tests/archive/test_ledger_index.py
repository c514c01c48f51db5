"""Whatever happens to a ledger or its index, a look-up gives what reading it whole gives."""

import os
import random
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from stook_archive import collection as collection_module
from stook_archive import ledger, withheld
from stook_archive.collection import Collection
from stook_archive.history import History
from stook_archive.ledger import Cursor, Gap, Progress, WarcFile
from stook_harvesters.status import bare_status
from stook_messages.errors import StookError
from stook_messages.harvest import HarvestStart, Seed

NOW = datetime(2027, 1, 1, tzinfo=UTC)
KEYS = [f"{family} {number}" for family in ("link", "linked", "feed") for number in range(4)]
GAPS = ["g0", "g1", "g2"]
STARTS = [
    HarvestStart(id=name, type=kind, requested_at=at, seeds=(Seed(id="s", token=name),))
    for name in ("owls", "larks")
    for kind in ("web", "feed")
    for at in (None, NOW, NOW + timedelta(days=1))
]


@pytest.fixture(autouse=True)
def short_slack(monkeypatch):
    monkeypatch.setattr(collection_module, "INDEX_SLACK_BYTES", 1500)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


def a_warc(rng, path=None):
    name = rng.randbytes(6).hex()
    return WarcFile(
        id=path or f"{name}.warc.gz",
        path=path or f"{name}.warc.gz",
        bytes=rng.randrange(999),
        sha256=name,
        sha1=name,
        created=NOW,
    )


def some_progress(rng):
    def few(names):
        return rng.sample(names, rng.choice([0, 0, 1, 2]))

    return Progress(
        posts={"2027-01-01": rng.randrange(9)},
        cursors={k: Cursor(seed="s", newest=rng.choice([None, "1", "2"])) for k in few(KEYS)},
        gaps=[Gap(id=name, seed="s", start=None, end=NOW, cause="x") for name in few(GAPS)],
        refilled=few(GAPS) if rng.random() < 0.1 else [],
        uids={"s": str(rng.randrange(999))} if rng.random() < 0.2 else {},
    )


def write_something(rng, writer):
    whole = Collection(writer.folder)
    runs, warcs, dice = list(whole.runs.values()), whole.warcs(), rng.random()
    if not runs or dice < 0.2:
        writer.begin_run(rng.choice(STARTS))
        return
    run = rng.choice(runs[-3:] if rng.random() < 0.7 else runs)
    if dice < 0.55:
        warc = a_warc(rng) if rng.random() < 0.5 else None
        writer.adopt([ledger.Committed(at=NOW, run=run.id, progress=some_progress(rng), warc=warc)])
    elif dice < 0.6:
        writer.yield_run(run)
    elif dice < 0.75:
        state = rng.choice(["completed success", "completed failure"])
        writer.end_run(run, bare_status("owls", state))
    elif dice < 0.85 and warcs:
        writer.mark_announced(rng.choice(warcs).id)
    elif dice < 0.9 and warcs:
        writer.replace_warcs([a_warc(rng, rng.choice(warcs).path)])
    elif dice < 0.95:
        writer.withhold(rng.choice(["deleted", "forgotten"]), [str(rng.randrange(99))], [])
    else:
        writer.keep_deleted(rng.random() < 0.5)


def latest_uids(history):
    return {(r.start.type, r.start.seeds): r.progress.uids for r in history.runs_with_uids()}


def check(rng, collection):
    """Only some questions are put, so that others find less in memory later."""
    whole = Collection(collection.folder)
    start, warcs = rng.choice(STARTS), whole.warcs()
    questions = [
        (History.latest_run, start),
        (History.success_of, start),
        (History.runs_of, start.id),
        (History.unfinished, "web"),
        (History.cursor, rng.choice(KEYS)),
        (History.marked_cursors, "link"),
        (History.is_refilled, rng.choice(GAPS)),
        (History.unannounced,),
        (History.unannounced, rng.choice(warcs).id if warcs else "none"),
        (latest_uids,),
    ]
    collection.refresh()
    for question in rng.sample(questions, 3):
        assert collection.look_up(*question) == whole.look_up(*question), question
    assert (collection.id, collection.keeps_deleted) == (whole.id, whole.keeps_deleted)
    withheld._followed.clear()
    causes = ["forgotten"] if whole.keeps_deleted else ["forgotten", "deleted"]
    entries = (e for e in whole.history() if isinstance(e, ledger.Withholding))
    names = {name for entry in entries if entry.cause in causes for name in entry.posts}
    assert withheld.withheld_in(collection.folder).posts == names


def index_of(folder):
    return next(folder.glob(".work/ledger-index-*.sqlite"), None)


def upset(rng, folder, backups):
    """What people, crashes and older releases do to a folder."""
    path, index = folder / "ledger.jsonl", index_of(folder)
    data, before = path.read_bytes(), path.stat()
    time.sleep(0.02)  # a file's times move in ticks
    match rng.randrange(8):
        case 0:
            path.write_bytes(data[: rng.randrange(data.index(b"\n") + 1, len(data) + 1)])
        case 1:
            path.write_bytes(data.replace(b'"newest":"1"', b'"newest":"3"').replace(b"g0", b"g1"))
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        case 2:
            path.write_bytes(data[: data.rindex(b"\n") + 1])
            with path.open("ab") as file:
                file.write(b'{"kind":"policy","at":"2027-01-01T00:00:00Z","keep_deleted":true}\n')
        case 3 if backups:
            shutil.copy2(rng.choice(backups) / "ledger.jsonl", path)
        case 4 if backups:
            shutil.copytree(rng.choice(backups), folder, dirs_exist_ok=True)
        case 5 if index:
            index.write_bytes(index.read_bytes()[: rng.choice([0, 50, 4096, 8192])])
        case 6 if index:
            index.unlink()
        case _:
            backups.append(shutil.copytree(folder, folder.parents[2] / f"copy{len(backups)}"))


@pytest.mark.parametrize("seed", range(8))
def test_look_ups_agree_with_the_whole_ledger(settings, seed):
    rng, backups, indexed = random.Random(seed), [], 0
    writers = [Collection.for_writing(settings, "owls") for _ in range(3)]
    folder = writers[0].folder
    for _ in range(150):
        write_something(rng, rng.choice(writers))
        if rng.random() < 0.05:
            upset(rng, folder, backups)
            writers = [Collection.for_writing(settings, "owls") for _ in writers]
        elif rng.random() < 0.4:
            writers[rng.randrange(3)] = Collection.for_writing(settings, "owls")
        reader = rng.choice([*writers, Collection.for_looking_up(folder)])
        check(rng, reader)
        indexed += bool(reader._history.index)
    assert indexed > 100


def polled(settings, times):
    writer = Collection.for_writing(settings, "owls")
    for number in range(times):
        run = writer.begin_run(replace(STARTS[0], requested_at=NOW + timedelta(minutes=number)))
        writer.commit(run, Progress(cursors={f"link {number}": Cursor(seed="https://secret.test")}))
        writer.end_run(run, bare_status("owls", "completed success"))
    return Collection.for_writing(settings, "owls")


def test_a_harvest_reads_no_more_of_an_old_ledger_than_of_a_young_one(stook, settings, monkeypatch):
    from stook_harvesters.control import Control
    from stook_services.seeding import run_here

    class Counting:
        lines, decoder = 0, ledger._DECODER

        def decode(self, line):
            self.lines += 1
            return self.decoder.decode(line)

    folder = polled(settings, 200).folder
    monkeypatch.setattr(ledger, "_DECODER", counting := Counting())
    start = replace(STARTS[0], path=str(folder), requested_at=datetime.now(UTC))
    assert run_here(settings, start, Control()).status.status == "completed success"
    assert counting.lines < 20


def test_the_index_holds_nothing_that_the_ledger_says(settings):
    folder = polled(settings, 20).folder
    kept = b"".join(path.read_bytes() for path in folder.glob(".work/*"))
    assert len(kept) > 4096
    assert [word for word in (b"owls", b"secret", b"link ") if word in kept] == []


def test_a_run_goes_on_when_its_index_fails(settings):
    writer = polled(settings, 20)
    run = writer.begin_run(STARTS[0])
    with closing(sqlite3.connect(first := index_of(writer.folder))) as db, db:
        db.execute("UPDATE lines SET offset = offset + 1")
    assert writer.look_up(History.cursor, "link 3") == Cursor(seed="https://secret.test")
    writer.commit(run, Progress(done=["later"]))
    assert run.progress.done == ["later"]
    assert Collection.for_writing(settings, "owls").look_up(History.cursor, "link 4")
    assert index_of(writer.folder) not in (None, first)


def test_a_changed_bit_in_the_index_changes_no_answer(settings):
    polled(settings, 3).withhold("forgotten", ["7"], [])
    folder = polled(settings, 3).folder
    sound = {
        path: path.read_bytes() for path in (index_of(folder), folder / ".work/ledger-edition")
    }

    def answers(collection):
        withheld._followed.clear()
        return (
            withheld.withheld_in(folder).posts,
            collection.id,
            [collection.look_up(History.cursor, f"link {number}") for number in range(3)],
            collection.look_up(History.runs_of, "owls"),
        )

    wanted, (index, data) = answers(Collection(folder)), next(iter(sound.items()))
    rng, used = random.Random(0), [place for place, byte in enumerate(data) if byte]
    for place in rng.sample(used, 400) + used[-12:]:
        for path, content in sound.items():
            path.write_bytes(content)
        damaged = bytearray(data)
        damaged[place] ^= 1 << rng.randrange(8)
        index.write_bytes(damaged)
        assert answers(Collection.for_looking_up(folder)) == wanted, place


@pytest.mark.parametrize("damage", [b"junk\n", b""])
def test_damage_under_the_index_is_still_refused(settings, damage):
    path = polled(settings, 20).folder / "ledger.jsonl"
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join([lines[0], damage, *lines[2:]]))
    with pytest.raises(StookError, match="line 2: damaged" if damage else "has no start"):
        Collection.for_writing(settings, "owls")


@pytest.mark.parametrize("later_runs", [0, 9])
def test_a_process_that_outlives_a_restore_sees_what_is_withheld_next(settings, later_runs):
    folder = polled(settings, 3).folder
    backup = (folder / "ledger.jsonl").read_bytes()
    polled(settings, 3).withhold("forgotten", ["1"], [])
    assert withheld.withheld_in(folder).posts == {"1"}
    (folder / "ledger.jsonl").write_bytes(backup)
    Collection.for_writing(settings, "owls").withhold("forgotten", ["2"], [])
    polled(settings, later_runs)
    assert withheld.withheld_in(folder).posts == {"2"}


def test_an_open_warc_that_a_restored_ledger_lacks_is_named_and_kept(settings):
    writer = polled(settings, 3)
    backup = (path := writer.folder / "ledger.jsonl").read_bytes()
    warc = writer.open_warc(writer.begin_run(STARTS[0]))
    warc.append([], Progress(done=["a page"]))
    warc.close()
    path.write_bytes(backup)
    with pytest.raises(StookError, match=f"{warc.path.name} is of a run that the ledger lacks"):
        Collection.for_writing(settings, "owls")
    warc.path.rename(settings.home / "aside")
    assert len(Collection.for_writing(settings, "owls").runs) == 3


WRITER = """
import sys
from pathlib import Path
from stook_archive import collection
from stook_archive.history import History
from stook_archive.ledger import Cursor, Progress
from stook_archive.settings import Settings
from stook_messages.harvest import HarvestStart

collection.INDEX_SLACK_BYTES = 500
while True:
    writer = collection.Collection.for_writing(Settings(home=Path(sys.argv[1])), "owls")
    cursor = writer.look_up(History.cursor, sys.argv[2]) or Cursor(seed="", newest="0")
    run = writer.begin_run(HarvestStart(id=sys.argv[2], type="web"))
    cursor = Cursor(seed="", newest=str(int(cursor.newest) + 1))
    writer.commit(run, Progress(cursors={sys.argv[2]: cursor}))
    print(flush=True)
"""


def test_writers_that_race_and_are_killed_never_see_an_old_cursor(settings):
    rng = random.Random(0)
    for _ in range(4):
        commands = ([sys.executable, "-c", WRITER, settings.home, name] for name in "abc")
        processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for command in commands]
        try:
            assert all(process.stdout.read(5) == b"\n" * 5 for process in processes)
        finally:
            for process in processes:
                time.sleep(rng.random() / 50)
                process.kill()
                process.communicate()
    runs = Collection(settings.home / "collections" / "owls").runs.values()
    for name in "abc":
        counts = [int(r.progress.cursors[name].newest) for r in runs if name in r.progress.cursors]
        assert counts == list(range(1, max(len(counts), 20) + 1))
