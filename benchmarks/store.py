"""Posts through the store: `stook import`, and one large thread arriving in small WARCs."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks import corpora
from benchmarks.measure import STOOK, Measure, Row, run
from stook_analysis.brands import read_brands
from stook_archive.collection import Collection
from stook_archive.ledger import Progress
from stook_archive.settings import Settings
from stook_archive.store.interface import batched
from stook_archive.warc_writer import warc_record
from stook_messages.harvest import HarvestStart, Options
from tests.services import MongoDB, NoService

POSTS_PER_WARC = 100
SHAPES = ("chain", "star")
_GOALS = {"SQLite": 4, "MongoDB": 7}
# What `stook seed` does with each WARC that a harvest announces.
_ANNOUNCE = """
import sys
from pathlib import Path
from stook_analysis.brands import Brands
from stook_archive.collection import Collection
from stook_archive.settings import Settings
from stook_services.pipeline import InProcess

collection = Collection(Path(sys.argv[1]))
with InProcess(Settings.load(), Brands(), []) as pipeline:
    for run in collection.runs.values():
        for warc in run.warcs:
            pipeline.publish("warc_created", collection.warc_created(run, warc))
"""


def rows(scratch: Path) -> Iterator[Row]:
    mixed, brands = corpora.corpus(scratch), corpora.brands_csv(scratch)
    baseline = corpora.duckdb_threads(mixed, scratch / "duckdb.jsonl", brands)
    (scratch / "duckdb.jsonl").unlink()
    threads = {shape: corpora.corpus(scratch, corpora.ONE_THREAD, shape) for shape in SHAPES}
    same_size = {"mixed": corpora.corpus(scratch, corpora.ONE_THREAD), **threads}
    folders = {shape: _in_small_warcs(scratch, path, brands) for shape, path in same_size.items()}
    with ExitStack() as stack:
        try:
            servers = {"SQLite": None, "MongoDB": stack.enter_context(MongoDB())}
        except NoService as error:
            servers = {"SQLite": None}
            yield Row("`stook import` on MongoDB", f"not run: {error}", "", "", "", None)
        for name, server in servers.items():

            def timed(*command: str | Path, server: MongoDB | None = server) -> Measure:
                with _empty_store(scratch, server) as variables:
                    return run(command, env=variables)

            options = "--collection", "bench", "--brand-info", brands
            whole = timed(*STOOK, "import", mixed, *options)
            ratio = whole.seconds / baseline.seconds
            yield Row(
                f"`stook import`, {corpora.MEDIUM:,} posts, enriched, on {name}",
                str(whole),
                f"DuckDB, enriched: {baseline}",
                f"{ratio:.1f}x the time",
                f"at most {_GOALS[name]}x",
                ratio <= _GOALS[name],
            )
            for shape, path in threads.items():
                measure = timed(*STOOK, "import", path, *options)
                yield _per_post(f"`stook import`, a {shape}", name, measure, whole, corpora.MEDIUM)
            small = {s: timed(sys.executable, "-c", _ANNOUNCE, f) for s, f in folders.items()}
            for shape in SHAPES:
                work = f"WARCs of {POSTS_PER_WARC} posts, a {shape}"
                yield _per_post(work, name, small[shape], small["mixed"], corpora.ONE_THREAD)


def _per_post(work: str, store: str, measure: Measure, mixed: Measure, mixed_posts: int) -> Row:
    ratio = (measure.seconds / corpora.ONE_THREAD) / (mixed.seconds / mixed_posts)
    return Row(
        f"{work} of {corpora.ONE_THREAD:,}, on {store}",
        str(measure),
        f"{mixed_posts:,} mixed: {mixed}",
        f"{ratio:.1f}x the time per post",
        "at most 2x",
        ratio <= 2,
    )


@contextmanager
def _empty_store(scratch: Path, server: MongoDB | None) -> Iterator[dict[str, str]]:
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, scratch / "home", ignore_errors=True)
        url = stack.enter_context(server.fresh()) if server else ""
        yield {"STOOK_HOME": str(scratch / "home"), "STOOK_MONGO_URL": url}


def _in_small_warcs(scratch: Path, source: Path, brands: Path) -> Path:
    collection = Collection.for_writing(Settings(home=scratch / "warcs"), source.stem)
    start = HarvestStart(type="import", id="bench", options=Options(brands=read_brands(brands)))
    harvest = collection.begin_run(start)
    with source.open("rb") as lines:
        for batch in batched(lines, POSTS_PER_WARC):
            warc = collection.open_warc(harvest)
            warc.append([warc_record("resource", b"".join(batch), "application/json")], Progress())
            collection.file_warc(warc)
    return collection.folder
