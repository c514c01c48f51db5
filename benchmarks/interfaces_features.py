"""The features of the `interfaces` suite. Each yields a trial for each interface, the CLI first."""

import json
import re
import shutil
import time
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import quote

from benchmarks import newsroom
from benchmarks.interfaces_site import COLLECTION, STORES, Home, Site, Trial, digest, once, timed
from benchmarks.sandboxed import sandbox
from stook_archive.collection import Collection
from stook_messages import routing
from stook_messages.export import read_export
from stook_messages.seed_file import read_start
from stook_services.web.views.context import PAGE_SIZE
from tests.support import eventually

_BASE = f"/collections/{COLLECTION}"
_SEARCH = {"type": "twitter_search_2", "id": "owls", "seeds": ["owls"], "collection": COLLECTION}
_THREADS = """
brands = stook.load_brands(sys.argv[2])
for found in stook.threads(sys.argv[1]):
    write(stook.to_json(found, stook.enrich(found, brands)))
"""
_CASES = f"""
import msgspec
write(msgspec.json.Encoder().encode_lines(stook.summarize(stook.cases(collection="{COLLECTION}"))))
"""
_HYDRATE = (
    "for post in stook.hydrate(open(sys.argv[1]).read().split()): write(post.payload + b'\\n')"
)
_RECOVER = "for line in stook.recover(stook.threads(sys.argv[1])): write(stook.to_json(*line))"
_TIMELINE = """
config = {"global": {"content_regexes": [], "bucket": 10, "newsroom_timezone": "UTC"}}
print(json.dumps(stook.Particle(config).timeline(sys.argv[1])))
"""
_FANS = """
from stook_analysis.fans.study import Feature
from stook_archive.settings import Settings
from stook_services.fans.views import fans_for
for fan in fans_for(Settings.load(), "default", [Feature("hashtag", "t0")], limit=int(sys.argv[1])):
    print(json.dumps({"screen_name": fan.screen_name}))
"""


def harvest(site: Site) -> Iterator[Trial]:
    """A search finds only recent posts, so the sandbox makes its own, from the time of day."""
    (message := site.folder / "search.json").write_text(json.dumps(_SEARCH))
    with sandbox("--generate", str(site.size)) as platform:
        with site.home(variables=platform) as home:  # the sandbox renders each post once
            home.command("seed", "--harvest-only", message)
        for store in STORES:
            work = f"Harvest, thread and enrich, on {store}"
            with site.home(store, platform) as home:
                seconds, wanted = once(home.command, "seed", message)[0], home.enrichments()
            yield Trial(work, "CLI", seconds, wanted)
            for name, act in (("Python", _by_python), ("queue", _by_queue), ("web", _by_web)):
                with site.home(store, platform, queue=name == "queue") as home:
                    seconds, result = act(home, message, wanted), home.enrichments()
                yield Trial(work, name, seconds, result)


def _by_python(home: Home, message: Path, wanted: dict[str, bytes]) -> float:
    return once(home.program, "stook.harvest(json.load(open(sys.argv[1])))", message)[0]


def _by_queue(home: Home, message: Path, wanted: dict[str, bytes]) -> float:
    key, start = read_start(message.read_bytes())
    with home.workers("harvester", "threads", "enricher") as publisher:
        began = time.perf_counter()
        publisher.publish(key, start)
        return home.enriched_at(wanted) - began


def _by_web(home: Home, message: Path, wanted: dict[str, bytes]) -> float:
    with home.served("serve", ready="with no broker") as served:
        began = time.perf_counter()
        served.get("/api/harvests", message.read_bytes())
        return home.enriched_at(wanted) - began


def threads(site: Site) -> Iterator[Trial]:
    home, work = site.imported, "Thread and enrich a file"
    enriched = "--add-enrichments", "--brand-info", site.brands
    seconds, output = timed(home.command, "threads", site.corpus, *enriched)
    yield Trial(work, "CLI", seconds, digest(output))
    seconds, output = timed(home.program, _THREADS, site.corpus, site.brands)
    yield Trial(work, "Python", seconds, digest(output))
    for store in STORES:
        into = f"Thread and enrich WARCs into {store}"
        with site.home(store) as home:
            _copy_collection(site, home)
            seconds = once(home.command, "rebuild", "--collection", COLLECTION)[0]
            wanted = home.enrichments()
            yield Trial(into, "CLI", seconds, wanted)
            stored = "threads", "--stored", "--collection", COLLECTION, enriched[0]
            seconds, output = timed(home.command, *stored)
            yield Trial("Print stored conversations", f"CLI, {store}", seconds, digest(output))
        with site.home(store, queue=True) as home:
            seconds = _announced(home, _copy_collection(site, home), wanted)
            yield Trial(into, "queue", seconds, home.enrichments())


def _copy_collection(site: Site, home: Home) -> Collection:
    place = Path("collections", COLLECTION)
    return Collection(shutil.copytree(site.imported.stook.home / place, home.stook.home / place))


def _announced(home: Home, collection: Collection, wanted: dict[str, bytes]) -> float:
    runs = collection.runs.values()
    created = [collection.warc_created(run, warc) for run in runs for warc in run.warcs]
    with home.workers("threads", "enricher") as publisher:
        began = time.perf_counter()
        publisher.publish_many(routing.WARC_CREATED, created)
        return home.enriched_at(wanted) - began


def cases(site: Site) -> Iterator[Trial]:
    home, work = site.imported, "Brands' response times"
    seconds, output = timed(home.command, "cases", "--collection", COLLECTION, "--summary")
    yield Trial(work, "CLI", seconds, _lines(output))
    seconds, output = timed(home.program, _CASES)
    yield Trial(work, "Python", seconds, _lines(output))
    with home.console() as served:
        seconds, answer = timed(served.api, f"{_BASE}/brands")
    brands = [{k: v for k, v in each.items() if k != "curve"} for each in answer["brands"]]
    yield Trial(work, "web, from its index", seconds, sorted(brands, key=lambda b: b["brand"]))


def export(site: Site) -> Iterator[Trial]:
    home, work = site.imported, "Export a collection as CSV"
    target = home.stook.home / "exports" / "all_001.csv"
    target.parent.mkdir()
    seconds, _ = timed(home.command, "export", "--collection", COLLECTION, "-o", target)
    yield Trial(work, "CLI", seconds, _taken(target))
    code = f"stook.export(None, sys.argv[1], collection='{COLLECTION}')"
    yield Trial(work, "Python", timed(home.program, code, target)[0], _taken(target))
    start = {"id": "all", "type": "twitter_search", "collection": COLLECTION, "dedupe": True}
    start |= {"path": str(target.parent), "columns": "default"}

    def ask() -> None:
        target.unlink(missing_ok=True)
        publisher.publish(*read_export(json.dumps(start).encode()))
        eventually(target.exists, 300)

    with home.workers("exporter") as publisher:
        seconds, _ = timed(ask)
    yield Trial(work, "queue", seconds, _taken(target))
    with home.console() as served:
        seconds, download = timed(served.get, f"/api{_BASE}/export")
    yield Trial(work, "web", seconds, digest(download))


def _taken(file: Path) -> str:
    found = digest(file)
    file.unlink()
    return found


def lookups(site: Site) -> Iterator[Trial]:
    """X bills each post, so only a fifth of the corpus is looked up, or is missing."""
    ids, fifth, rest = (site.folder / name for name in ("ids.txt", "fifth.jsonl", "rest.jsonl"))
    with site.corpus.open("rb") as lines:
        fifth.write_bytes(b"".join(islice(lines, site.size // 5)))
        rest.write_bytes(lines.read())
    ids.write_text("\n".join(post["id_str"] for post in _lines(fifth)))
    conversations = site.imported.command("threads", rest).rename(site.folder / "threads.jsonl")
    hydrate, recover = "Hydrate a fifth of the posts", "Recover parents from a missing fifth"
    with sandbox("--load", str(fifth)) as platform:
        with site.home(variables=platform) as home:  # the sandbox renders each post once
            home.command("hydrate", ids)
        for work, interface, act, *words in (
            (hydrate, "CLI", Home.command, "hydrate", ids),
            (hydrate, "Python", Home.program, _HYDRATE, ids),
            (recover, "CLI", Home.command, "recover", conversations),
            (recover, "Python", Home.program, _RECOVER, rest),
        ):
            with site.home(variables=platform) as home:
                seconds, output = once(act, home, *words)
                yield Trial(work, interface, seconds, digest(output))


def search(site: Site) -> Iterator[Trial]:
    query = f"{_BASE}/posts?q=refund+coffee"
    with site.imported.console() as served:
        seconds, answer = timed(served.api, query)
        page_seconds, page = timed(served.get, query)
    yield Trial("Search posts", "web API", seconds, [post["id"] for post in answer["posts"]])
    yield Trial(
        "Search posts", "web page", page_seconds, re.findall(r"record\?id=(\d+)", str(page))
    )


def stories(site: Site) -> Iterator[Trial]:
    """A story for every ten posts. The search finds the oldest, so it must pass all the others."""
    url = newsroom.story_url(site.size // 20)
    for store in STORES:
        with site.home(store) as home:
            newsroom.write_stories(home.env, site.size // 10, site.seed)
            home.command("rebuild", "--collection", "links")
            work = f"A story's timeline, on {store}"
            seconds, output = timed(home.command, "links", "show", "--json", url)
            yield Trial(work, "CLI", seconds, _lines(output))
            seconds, output = timed(home.program, _TIMELINE, url)
            yield Trial(work, "Python", seconds, _lines(output))
            with home.served("links", "api", ready="Serving on") as served:
                seconds, answer = timed(served.get, f"/?url={quote(url)}")
            yield Trial(work, "web", seconds, [json.loads(answer)])
            work = f"Search stories, on {store}"
            seconds, output = timed(home.command, "links", "stories", "story-0.")
            yield Trial(work, "CLI", seconds, re.findall(r"https://\S+", output.read_text()))
            with home.console() as served:
                seconds, answer = timed(served.api, "/collections/links/stories?q=story-0.")
            yield Trial(work, "web", seconds, [story["url"] for story in answer["items"]])


def fans(site: Site) -> Iterator[Trial]:
    for store in STORES:
        with site.home(store) as home:
            newsroom.study_fans(home.env, home.folder, site.size, site.seed)
            work, most = f"Recommend fans, on {store}", str(PAGE_SIZE)
            words = "fans", "recommend", "--hashtag=t0", "--json", "--limit", most
            for interface, (seconds, output) in (
                ("CLI", timed(_read, home.command, *words)),
                ("Python", timed(_read, home.program, _FANS, most)),
            ):
                yield Trial(work, interface, seconds, [fan["screen_name"] for fan in output])
            with home.console() as served:
                seconds, answer = timed(served.api, "/fans/default?topic=hashtag:t0")
            yield Trial(work, "web", seconds, [fan["handle"] for fan in answer["fans"]["items"]])


def _read(act: Callable[..., Path], *words: str) -> list[Any]:
    return _lines(act(*words))


def _lines(file: Path) -> list[Any]:
    return list(map(json.loads, file.read_bytes().splitlines()))


FEATURES: dict[str, Callable[[Site], Iterator[Trial]]] = {
    feature.__name__: feature
    for feature in (harvest, threads, cases, export, lookups, search, stories, fans)
}
