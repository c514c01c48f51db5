"""`mastodon_lookup`: posts by their URLs, for hydration and for missing parents."""

import re

from stook_archive.ledger import Progress
from stook_harvesters.cursors import short_name
from stook_harvesters.journal import counted
from stook_harvesters.problems import Problem
from stook_harvesters.sources import Job
from stook_harvesters.sources.mastodon.addresses import host_of, post_address
from stook_harvesters.sources.mastodon.answers import STATUS, STATUSES, NotFound
from stook_harvesters.sources.mastodon.client import Client
from stook_messages.errors import BadMessage
from stook_messages.seed_file import token_text
from stook_messages.wire import Notice

_BATCH = 20
_URI = re.compile(r"[a-zA-Z][\w+.-]*:.")
_BETWEEN = re.compile(r"\s+|,(?=https?://|mastodon:|tag:)")  # some URIs hold commas
_GONE = "Deleted, private or unknown"


def collect(job: Job) -> None:
    by_server, unusable = _posts(job)
    client = Client(job, by_server)
    if unusable and not job.loop.journal.is_done("mastodon unusable"):
        why = "Not an address that a Mastodon server answers for"
        job.loop.commit(
            Progress(warnings=[_unavailable(why, unusable)], done=["mastodon unusable"])
        )
    for server, posts in by_server.items():
        _Server(client, server, posts).collect()


def _posts(job: Job) -> tuple[dict[str, dict[str, str]], list[str]]:
    """For each server, each URL by its id there; and the URIs that name no id."""
    by_server: dict[str, dict[str, str]] = {}
    unusable = []
    for seed in job.start.seeds:
        parts = seed.token if isinstance(seed.token, list) else [seed.token]
        for text in _BETWEEN.split(" ".join(map(token_text, parts))):
            if not (text := text.strip(",")):
                continue
            if not _URI.match(text):
                raise BadMessage(f"{text[:80]!r} is not the URL of a post")
            try:
                address = post_address(text)
            except BadMessage:  # one stranger's URI must not hold up the rest
                address = None
            if address:
                by_server.setdefault(address.server, {})[address.name] = text
            else:
                unusable.append(text)
    return by_server, unusable


def _unavailable(why: str, urls: list[str]) -> Notice:
    return Notice("posts_unavailable", f"{why}: {','.join(urls)}")


class _Server:
    def __init__(self, client: Client, server: str, posts: dict[str, str]) -> None:
        self._client = client
        self._loop = client.job.loop
        self._server = server
        self._posts = posts
        self._takes_batches = True

    def collect(self) -> None:
        pending = [key for key in self._posts if not self._loop.journal.is_done(self._key(key))]
        first = 0
        while first < len(pending):
            size = min(self._loop.remaining() or _BATCH, _BATCH) if self._takes_batches else 1
            batch = pending[first : first + size]
            try:
                first += self._ask(batch)
            except Problem as problem:  # servers close, and shut strangers out
                why = self._client.job.reporter.scrub(str(problem)).replace(": ", ", ")
                progress = self._settled(pending[first:], set(), why)
                text = f"{host_of(self._server)} failed, so its posts may still exist: {why}"
                progress.warnings.append(Notice("server_failed", text))
                self._loop.commit(progress)
                return

    def _ask(self, batch: list[str]) -> int:
        """Says how many of the ids are settled."""
        try:
            if len(batch) > 1:
                ids = {"id[]": batch}
                found, reply = self._client.ask(self._server, "/api/v1/statuses", ids, STATUSES)
            else:
                path = f"/api/v1/statuses/{batch[0]}"
                status, reply = self._client.ask(self._server, path, None, STATUS)
                found = [status]
        except NotFound:
            if len(batch) > 1:  # before Mastodon 4.3
                self._takes_batches = False
                return 0
            self._loop.commit(self._settled(batch, set(), _GONE))
        else:
            kept = {status.id for status in self._client.kept(found)}
            self._loop.commit(self._settled(batch, kept, _GONE), reply)
        return len(batch)

    def _settled(self, ids: list[str], found: set[str], why: str) -> Progress:
        missing = [self._posts[key] for key in ids if key not in found]
        return Progress(
            posts=counted(len(found)),
            done=[self._key(key) for key in ids],
            warnings=[_unavailable(why, missing)] if missing else [],
        )

    def _key(self, status_id: str) -> str:
        return short_name(f"{self._server} {status_id}")
