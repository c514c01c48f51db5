"""Runs harvests in process or as a command, and reads what they left with warcio alone."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import msgspec
from warcio.archiveiterator import ArchiveIterator

from stook_archive.collection import Collection
from stook_archive.settings import Settings
from stook_harvesters.control import Control
from stook_harvesters.harvester import Harvester
from stook_messages.harvest import HarvestStatus
from stook_messages.seed_file import read_start


def search(token="owls", type="twitter_search", **options):
    return {"type": type, "seeds": [{"token": token}], "options": options}


def records(folder):
    """(record, body) for each record of each filed WARC, with every digest checked."""
    for path in sorted(folder.glob("2*/**/*.warc.gz")):
        with path.open("rb") as file:
            for record in ArchiveIterator(file, check_digests="raise"):
                yield record, record.content_stream().read()


def post_ids(folder):
    """The ids of top-level posts, repeats included."""
    ids = []
    for record, body in records(folder):
        if record.rec_type != "response" or record.http_headers.get_statuscode() != "200":
            continue
        if "/users/by" in (url := record.rec_headers["WARC-Target-URI"]) or "/users?" in url:
            continue
        if "/1.1/users/" in url:
            continue
        for value in map(json.loads, body.splitlines()):
            if isinstance(value, dict):
                value = value.get("data") or value.get("statuses") or value
            posts = value if isinstance(value, list) else [value]
            ids += [str(post["id"]) for post in posts if "id" in post]
    return sorted(ids)


def total(status):
    stats = status["stats"] if isinstance(status, dict) else status.stats
    return sum(sum(day.values()) for day in stats.values())


def codes(notices):
    return [notice.code for notice in notices]


class Seeder:
    def __init__(self, stook):
        self.stook = stook
        self.folder = stook.home / "collections" / "default"
        self.published = []
        self.failure = None  # an exception for `publish` to raise
        self._controls = []
        self._threads = ThreadPoolExecutor()
        self._lock = threading.Lock()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for control in self._controls:
            control.stop()
        self._threads.shutdown()

    def publish(self, key, message):
        if self.failure:
            raise self.failure
        with self._lock:
            self.published.append((key, message))

    def outcome(self, message, control=None, tries=1, **variables):
        key, start = read_start(msgspec.json.encode(message))
        settings = Settings.from_variables(self.stook.env | variables)
        with Harvester(settings, self.publish, tries) as harvester:
            return harvester.run(start, key, control or Control())

    def __call__(self, message, **options):
        return self.outcome(message, **options).status

    def background(self, message, **variables):
        control = Control()
        self._controls.append(control)
        return control, self._threads.submit(self, message, control=control, **variables)

    def file(self, message, name="seed.json"):
        path = self.stook.folder / name
        path.write_text(json.dumps(message))
        return path

    def messages(self, kind):
        return [message for _, message in list(self.published) if isinstance(message, kind)]

    @property
    def statuses(self):
        return self.messages(HarvestStatus)

    @property
    def ids(self):
        return post_ids(self.folder)

    @property
    def gaps(self):
        return Collection(self.folder).gaps()
