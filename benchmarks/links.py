"""Following short links, and reading one story's timeline from stores of two sizes."""

import json
import statistics
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import requests
from requests.adapters import HTTPAdapter

from benchmarks.measure import STOOK, Row, run
from stook_analysis.links.indexing import Rows
from stook_analysis.links.rows import LinkTable
from stook_analysis.links.stories import story_timeline
from stook_archive.links.notes import Anchor, Rendering
from stook_archive.settings import Settings
from stook_archive.store import open_store
from stook_archive.store.interface import batched
from stook_messages.harvest import LinkRules
from stook_sandbox import Sandbox

LINKS, HOSTS, LATENCY = 1000, 20, 0.05
_SAMPLE = 100  # of the links, for the baseline, whose time is all waiting
_EVENTS_PER_STORY = 100


def rows(scratch: Path) -> Iterator[Row]:
    yield from _resolving(scratch)
    homes = [_home_with(scratch, events) for events in (10_000, 1_000_000)]
    # In turns, so that a change in the machine's speed meets both.
    times = [[_timeline_seconds(home, story) for home in homes] for story in range(100)]
    few, many = map(statistics.median, zip(*times, strict=True))
    yield Row(
        f"A timeline of {_EVENTS_PER_STORY} events, among 1,000,000",
        f"{many * 1000:.1f} ms",
        f"among 10,000: {few * 1000:.1f} ms",
        f"{many / few:.2f}x as long",
        "at most 2x",
        many <= 2 * few,
    )


def _resolving(scratch: Path) -> Iterator[Row]:
    with Sandbox(scratch / "sandbox") as sandbox:
        sites = [sandbox.sites.add() for _ in range(HOSTS)]
        urls = []
        for number in range(LINKS):
            page = f"<title>Story {number}</title>" + "<p>Owls are back.</p>" * 500
            story = sites[(number + 7) % HOSTS].put(f"/news/{number}.html", page)
            urls.append(sites[number % HOSTS].redirect(f"/s{number}", story))
        sandbox.delay = LATENCY
        one_by_one = _one_at_a_time(urls[:_SAMPLE], sandbox.ca_file) * LINKS / _SAMPLE
        (file := scratch / "links.json").write_text(
            json.dumps({"type": "link_resolve", "seeds": urls})
        )
        env = sandbox.variables | {"STOOK_HOME": str(scratch / "resolved")}
        sandbox.requests.clear()
        first = run([*STOOK, "seed", file], env=env)
        if sum(request.status == 200 for request in sandbox.requests) != LINKS:
            raise RuntimeError("not every link was followed")
        sandbox.requests.clear()
        again = run([*STOOK, "seed", file], env=env)
        asked = len(sandbox.requests)
    work = f"Resolve {LINKS:,} short links on {HOSTS} hosts, {LATENCY * 1000:.0f} ms of latency"
    baseline = f"requests, one at a time: {one_by_one:.1f} s (scaled from {_SAMPLE})"
    ratio = one_by_one / first.seconds
    yield Row(work, str(first), baseline, f"{ratio:.1f}x faster", "10x", ratio >= 10)
    yield Row("The same links again", str(again), "", f"{asked} requests", "none", not asked)


def _one_at_a_time(urls: list[str], ca_file: Path) -> float:
    with requests.Session() as session:
        session.trust_env = False
        # It keeps a connection to each host, and opens them before the clock starts: the sample
        # is scaled up, and its handshakes must not be.
        session.mount("https://", HTTPAdapter(pool_connections=HOSTS))
        for url in urls[:HOSTS]:
            session.get(url, verify=str(ca_file), allow_redirects=False)
        began = time.perf_counter()
        for url in urls:
            session.get(url, verify=str(ca_file)).raise_for_status()
        return time.perf_counter() - began


def _home_with(scratch: Path, events: int) -> Settings:
    """Each poll of a home page shows 100 stories, which stay for 100 polls."""
    settings = Settings(home=scratch / str(events))
    maker, began = Rows(LinkRules(), "none.warc.gz"), datetime(2031, 1, 1, tzinfo=UTC)

    def poll(number: int) -> Rendering:
        urls = (f"https://example.org/{number // _EVENTS_PER_STORY}/{n}" for n in range(100))
        anchors = tuple(Anchor(url, "Owls return", 20, 40, y) for y, url in enumerate(urls))
        at = began + timedelta(minutes=10 * number)
        return Rendering(at=at, source="home", url="https://example.org/", anchors=anchors)

    with closing(open_store(settings)) as store:
        table = LinkTable(store, "links")
        for numbers in batched(range(events // 100), 500):
            table.put(row for number in numbers for row in maker.of_note(poll(number)))
    return settings


def _timeline_seconds(settings: Settings, story: int) -> float:
    started = time.perf_counter()
    timeline = story_timeline(settings, "links", f"https://example.org/0/{story}")
    seconds = time.perf_counter() - started
    if not timeline or len(timeline.events) != _EVENTS_PER_STORY:
        raise RuntimeError("a timeline is incomplete")
    return seconds
