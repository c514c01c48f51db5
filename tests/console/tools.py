"""A running console, and a collection with something for each of its pages."""

import re
from datetime import UTC, datetime, timedelta

import requests

from stook_analysis.brands import Brands
from stook_archive.collection import Collection
from stook_archive.ledger import Cursor, Gap, Progress
from stook_archive.warc_writer import warc_record
from stook_harvesters.status import run_status
from stook_messages.harvest import HarvestStart, Options, Seed
from stook_messages.wire import Ref
from stook_services.pipeline import InProcess
from tests.posts import START_MS, at, jsonl, tweet
from tests.support import eventually

START = datetime.fromtimestamp(START_MS / 1000, UTC)
MARKUP = '<script>document.title="ran"</script><img src=x> <td>cell {{ 7*7 }}'


class Console:
    def __init__(self, stook, *command, **variables):
        self.process = stook.start(*(command or ("service", "web")), "--port=0", **variables)

        def address():
            log = self.process.log.read_text()
            assert self.process.poll() is None, log
            return re.search(r"the console is at (http://[\d.:]+)/", log)

        self.url = eventually(address)[1]
        self.session = requests.Session()
        self.session.trust_env = False

    def ask(self, path, method="GET", **options):
        return self.session.request(method, self.url + path, timeout=120, **options)

    def api(self, path, **params):
        answer = self.ask(f"/api{path}", params=params)
        assert answer.status_code == 200, answer.text
        return answer.json()

    def indexed(self, slug, posts=None):
        def summary():
            answer = self.ask(f"/api/collections/{slug}")
            found = answer.json()
            is_done = answer.ok and found["index"]["is_current"] and posts in (None, found["posts"])
            return is_done and found

        return eventually(summary, 60)

    def found(self, slug, q="", **params):
        return [p["id"] for p in self.api(f"/collections/{slug}/posts", q=q, **params)["posts"]]


def harvest(settings, name, posts, progress=None, seeds=("owls",), stored=True):
    """What a harvest that got these posts leaves behind."""
    collection = Collection.for_writing(settings, name)
    start = HarvestStart(
        type="twitter_search",
        id=name,
        seeds=tuple(Seed(id=seed, token=seed) for seed in seeds),
        options=Options(brands=("acme",)),
        collection=Ref(id=name),
    )
    run = collection.begin_run(start)
    warc = collection.open_warc(run)
    records = [warc_record("resource", jsonl(post), "application/json") for post in posts]
    warc.append(records, progress or Progress())
    collection.file_warc(warc)
    ended = run_status(run, run.progress, "completed success", ())
    collection.end_run(run, ended)
    if stored:
        with InProcess(settings, Brands(), ()) as pipeline:
            pipeline.publish("warc_created", collection.warc_created(run, run.warcs[0]))
    return collection


def airline(settings, name="air"):
    """37 posts: a forked conversation, one with no first post, and 30 that stand alone."""
    acme = {"by": "acme", "to_user": "ann"}
    posts = [
        tweet(at(0), mentions=["acme"], text="@acme my cello went to Zürich"),
        tweet(at(420), to=at(0), text="@ann sorry! We are tracing the cello", **acme),
        tweet(at(500), by="bob", to=at(0), text=MARKUP),
        tweet(at(600), to=at(420), to_user="acme", text="@acme thank you"),
        tweet(at(700), by="cat", to=at(500), to_user="bob", text="東京タワーが見える 🦉"),
        tweet(at(7300), by="bob", to=at(7200), to_user="cat", text="@cat a late answer"),
        tweet(at(7400), by="cat", mentions=["acme"], text="@acme where is my marmalade"),
        *(tweet(at(20_000 + 600 * n), text=f"plain owls {n}") for n in range(30)),
    ]
    now = datetime.now(UTC)
    gap = Gap(
        id="g",
        seed="owls",
        start=START + timedelta(hours=3),
        end=START + timedelta(hours=5),
        cause="search_window",
    )

    def cursors(days_ago, **newest):
        checked = now - timedelta(days=days_ago)
        return {seed: Cursor(seed=seed, newest=at, checked=checked) for seed, at in newest.items()}

    seeds = ("owls", "herons", "oldname")
    first = Progress(gaps=[gap], cursors=cursors(9, owls="1", herons="1", oldname="1"))
    later = Progress(
        cursors=cursors(0, owls="2", herons="1", oldname="2"), token_updates={"oldname": "newname"}
    )
    harvest(settings, name, posts[2:], first, seeds)
    return harvest(settings, name, posts[:3], later, seeds)
