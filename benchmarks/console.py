"""Each page of the console, with a hundred times the posts. It takes several minutes a store.

Beside the posts, a home has a story for every ten of them, and a study with a reader for every 25.
STOOK_BENCH_STORES, such as `SQLite`, picks among the stores. STOOK_BENCH_CACHE keeps the homes on
SQLite for the next run, which then has no figure for indexing.
"""

import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks import corpora, newsroom
from benchmarks.measure import STOOK, Row, run
from benchmarks.served import Served
from tests.services import MongoDB, NoService, free_port

FEW, MANY = 10_000, 1_000_000
_GOAL = 3
_REPEATS = 21
_BASE = "/collections/bench"
_LINKS = "/collections/links"


def rows(scratch: Path) -> Iterator[Row]:
    for store in os.environ.get("STOOK_BENCH_STORES", "SQLite,MongoDB").split(","):
        with ExitStack() as stack:
            try:
                server = stack.enter_context(MongoDB()) if store == "MongoDB" else None
            except NoService as error:
                yield Row("The console on MongoDB", f"not run: {error}", "", "", "", None)
                continue
            (few, _), (many, indexing) = (
                stack.enter_context(_console(scratch, count, server)) for count in (FEW, MANY)
            )
            yield from indexing
            pages = _pages(few, FEW).items(), _pages(many, MANY).values()
            for (name, small), large in zip(*pages, strict=True):
                # In turns, so that a change in the machine's load meets both.
                pairs = [(_seconds(few, small), _seconds(many, large)) for _ in range(_REPEATS)]
                before, after = map(statistics.median, zip(*pairs, strict=True))
                yield Row(
                    f"Console, {name}, {MANY:,} posts, on {store}",
                    f"{after * 1000:.1f} ms",
                    f"{FEW:,} posts: {before * 1000:.1f} ms",
                    f"{after / before:.1f}x the time",
                    f"at most {_GOAL}x",
                    after <= _GOAL * before,
                )


def _pages(served: Served, count: int) -> dict[str, str]:
    latest = served.api(f"{_BASE}/conversations")["items"]
    post = next(each for each in latest if 3 <= each["size"] <= 6)["first"]["id"]
    largest = served.api(f"{_BASE}/conversations?order=largest")["items"][0]["first"]["id"]
    return {
        "home": "/",
        "posts over time": _BASE,
        "the newest posts": f"{_BASE}/posts",
        "a search for a common word": f"{_BASE}/posts?q=refund",
        "a search for a phrase and a word": f"{_BASE}/posts?q=%22late+flight%22+coffee",
        "a search by author and day": f"{_BASE}/posts?q=from:AcmeAir&until=2019-03-10",
        "a search that finds nothing": f"{_BASE}/posts?q=refund+zeppelin",
        "the latest conversations": f"{_BASE}/conversations",
        "the largest conversations": f"{_BASE}/conversations?order=largest",
        "a usual conversation": f"{_BASE}/conversation?id={post}",
        "the largest conversation": f"{_BASE}/conversation?id={largest}",
        "a WARC record": f"{_BASE}/record?id={post}",
        "response times": f"{_BASE}/brands",
        "WARC files": f"{_BASE}/ledger/warcs",
        "the newest stories": f"{_LINKS}/stories",
        "stories with common words": f"{_LINKS}/stories?q=refund+late",
        "a search for the oldest story": f"{_LINKS}/stories?q=story-0.html",
        "a story": f"{_LINKS}/story?url={newsroom.story_url(count // 20)}",
        "superfan studies": "/fans",
        "the fans of the top topic": "/fans/default",
        "a topic's fans by loyalty": "/fans/default?topic=hashtag:t1&rank=loyalty",
    }


def _seconds(served: Served, path: str) -> float:
    began = time.perf_counter()
    served.get(path)
    return time.perf_counter() - began


@contextmanager
def _console(
    scratch: Path, count: int, server: MongoDB | None
) -> Iterator[tuple[Served, list[Row]]]:
    """A console whose index is whole, and the cost of that if it was built just now."""
    cache = None if server else os.environ.get("STOOK_BENCH_CACHE")
    home, served = Path(cache or scratch).resolve() / f"console-{count}", Served(free_port())
    with ExitStack() as stack:
        if not cache:
            stack.callback(shutil.rmtree, home, ignore_errors=True)
        url = stack.enter_context(server.fresh()) if server else ""
        variables = {"STOOK_HOME": str(home), "STOOK_MONGO_URL": url, "STOOK_WEB_PASSWORD": ""}
        import_seconds = None
        if not (mark := home / "filled").exists():
            shutil.rmtree(home, ignore_errors=True)
            import_seconds = _fill(scratch, count, variables)
            mark.touch()
        command = [*STOOK, "service", "web", "--host=127.0.0.1", f"--port={served.port}"]
        process = stack.enter_context(subprocess.Popen(command, env=os.environ | variables))
        stack.callback(process.terminate)
        began = time.monotonic()
        served.wait_for_index()
        seconds, store = time.monotonic() - began, "MongoDB" if server else "SQLite"
        yield served, [_indexing(home, store, seconds, import_seconds)] if import_seconds else []


def _fill(scratch: Path, count: int, variables: Mapping[str, str]) -> float:
    """Returns the seconds that it took to put everything in the store."""
    options = "--collection", "bench", "--brand-info", corpora.brands_csv(scratch)
    posts = run([*STOOK, "import", corpora.corpus(scratch, count), *options], env=variables)
    newsroom.write_stories(variables, count // 10, seed=0)
    stories = run([*STOOK, "rebuild", "--collection", "links"], env=variables)
    return posts.seconds + stories.seconds + newsroom.study_fans(variables, scratch, count // 5, 0)


def _indexing(home: Path, store: str, seconds: float, import_seconds: float) -> Row:
    megabytes = sum(path.stat().st_size for path in home.glob("console/*/*")) / 1e6
    return Row(
        f"Indexing {MANY:,} posts, with the stories and the readers' posts, on {store}",
        f"{seconds:.0f} s, {megabytes:.0f} MB on disk",
        f"storing them: {import_seconds:.0f} s",
        f"{seconds / import_seconds:.1f}x the time",
        "",
        None,
    )
