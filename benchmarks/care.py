"""Verification, and what withholding costs a reader."""

import sys
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import msgspec

from benchmarks import corpora
from benchmarks.measure import STOOK, Measure, Row, median, run
from stook_archive.collection import Collection
from stook_archive.ledger import Progress
from stook_archive.settings import Settings
from stook_archive.store.interface import batched
from stook_archive.warc_writer import warc_record
from stook_messages.harvest import HarvestStart

_DECOMPRESS = """
import gzip, sys
for path in sys.argv[1:]:
    with gzip.open(path) as file:
        while file.read(2**20):
            pass
"""
_SHAPES = {"pages of 100 posts": (100, 50), "records of 2 posts, in one WARC": (2, 10**9)}


def rows(scratch: Path) -> Iterator[Row]:
    corpus, env = corpora.corpus(scratch), {"STOOK_HOME": str(scratch / "care")}

    def stook(*arguments: str | Path) -> Measure:
        return run([*STOOK, *arguments], env=env)

    settings = Settings.from_variables(env)
    folders = [_collection(settings, corpus, *sizes) for sizes in _SHAPES.values()]
    for shape, folder in zip(_SHAPES, folders, strict=True):
        ours = median(partial(stook, "verify", folder.folder))
        base = median(partial(run, [sys.executable, "-c", _DECOMPRESS, *folder.warc_paths()]))
        yield _row(f"Verify {shape}", ours, "gzip", base, 2)

    folder = folders[0]
    loose = scratch / "loose"
    loose.mkdir()
    for path in folder.warc_paths():
        (loose / path.name).hardlink_to(path)
    base = median(partial(stook, "export", loose))
    export = partial(stook, "export", folder.folder)
    yield _row("Export, with nothing withheld", median(export), "loose WARCs", base, 1.1)
    with corpus.open("rb") as file:
        posts = map(msgspec.json.decode, islice(file, 0, None, 100))
        folder.withhold("deleted", [post["id_str"] for post in posts if "id_str" in post], ())
    yield _row("Export, with 1 post in 100 withheld", median(export), "loose WARCs", base, None)
    deposit = stook("deposit", folder.folder, "-o", scratch / "bag")
    yield _row("Deposit the same", deposit, "export", base, None)
    purge = stook("forget", "--collection", folder.folder, "--purge")
    yield _row("Purge the same, with no store", purge, "export", base, None)


def _row(work: str, ours: Measure, name: str, base: Measure, goal: float | None) -> Row:
    ratio = ours.seconds / base.seconds
    wanted, met = (f"at most {goal}x", ratio <= goal) if goal else ("", None)
    return Row(work, str(ours), f"{name}: {base}", f"{ratio:.2f}x the time", wanted, met)


def _collection(settings: Settings, corpus: Path, posts: int, records: int) -> Collection:
    collection = Collection.for_writing(settings, f"of-{posts}")
    harvest = collection.begin_run(HarvestStart(type="import", id="benchmark"))
    with corpus.open("rb") as file:
        blocks = map(b"".join, batched(file, posts))
        packed = (warc_record("resource", block, "application/json") for block in blocks)
        for batch in batched(packed, records):
            warc = collection.open_warc(harvest)
            warc.append(batch, Progress())
            collection.file_warc(warc)
    return collection
