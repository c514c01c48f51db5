"""`mastodon_thread`: the whole conversation around a post, asking again where answers are cut."""

import hashlib
from collections import defaultdict
from urllib.parse import quote

import msgspec

from stook_archive.ledger import Progress
from stook_harvesters.cursors import make_gap
from stook_harvesters.journal import counted
from stook_harvesters.problems import SeedRefused
from stook_harvesters.sources import Job
from stook_harvesters.sources.mastodon.addresses import Address, post_address
from stook_harvesters.sources.mastodon.answers import STATUS, NotFound, Status
from stook_harvesters.sources.mastodon.client import Client
from stook_messages.errors import BadMessage
from stook_messages.seed_file import token_text
from stook_messages.wire import Notice

# A context holds 60 replies, or 4,096 with a token, less those that the reader may not see.
_NEAR_THE_CAP = {False: 45, True: 3000}
_MAX_CONTEXTS = 10_000  # for one thread


class _Context(msgspec.Struct):
    ancestors: list[Status]
    descendants: list[Status]


_CONTEXT = msgspec.json.Decoder(_Context)


def collect(job: Job) -> None:
    seeds = {str(seed.id): _address(token_text(seed.token)) for seed in job.start.seeds}
    client = Client(job, (address.server for address in seeds.values()))
    for seed_id, address in seeds.items():
        thread = _Thread(client, seed_id, address)
        if not job.loop.journal.is_done(thread.key):
            with client.working_on(seed_id, thread.key):
                thread.collect()


def _address(text: str) -> Address:
    if address := post_address(text):
        return address
    raise BadMessage(f"{text[:80]!r} is not the URL of a post")


class _Thread:
    """The ledger marks each post as `wanted` for its context or as `settled`, so a walk resumes."""

    def __init__(self, client: Client, seed_id: str, address: Address) -> None:
        self.key = hashlib.sha256(f"thread {address}".encode()).hexdigest()[:12]
        self._client = client
        self._loop = client.job.loop
        self._seed_id = seed_id
        self._address = address
        self._seen: dict[str, Status] = {}
        self._replies: defaultdict[str | None, set[str]] = defaultdict(set)
        mark, done = self._mark("wanted", ""), self._loop.journal.totals.done
        self._wanted = [key.removeprefix(mark) for key in done if key.startswith(mark)]

    def collect(self) -> None:
        if not self._wanted:
            self._begin()
        for number, status_id in enumerate(self._wanted):  # it grows meanwhile
            if number >= _MAX_CONTEXTS:
                raise SeedRefused("thread_too_large", f"Stopped after {number:,} requests")
            if not self._is("settled", status_id):
                self._ask_context(status_id)
        self._loop.commit(Progress(done=[self.key]))

    def _begin(self) -> None:
        self._loop.remaining()
        server, status_id = self._address
        try:
            status, reply = self._client.ask(server, _path(status_id), None, STATUS)
        except NotFound:
            raise SeedRefused(
                "token_not_found", "The post is deleted, private or unknown"
            ) from None
        if not self._client.kept([status]):
            raise SeedRefused(
                "token_private", "The post is not public; see `options.private_posts`"
            )
        self._note([status])
        self._wanted.append(status.id)
        self._loop.commit(Progress(posts=counted(1), done=[self._mark("wanted", status.id)]), reply)

    def _ask_context(self, status_id: str) -> None:
        self._loop.remaining()
        server = self._address.server
        try:
            context, reply = self._client.ask(server, f"{_path(status_id)}/context", None, _CONTEXT)
        except NotFound:  # deleted a moment ago
            return
        statuses = context.ancestors + context.descendants
        self._note(statuses)
        unsettled = [status for status in statuses if not self._is("settled", status.id)]
        new = [status for status in unsettled if not self._is("wanted", status.id)]
        wanted = [status.id for status in new if self._is_short(status.id)]
        settled = [status_id, *(one.id for one in unsettled if not self._is_short(one.id))]
        self._wanted += wanted
        progress = Progress(posts=counted(len(self._client.kept(new))))
        progress.done += (self._mark("wanted", key) for key in wanted)
        progress.done += (self._mark("settled", key) for key in settled)
        is_logged_in = server in self._client.tokens
        is_cut = len(context.descendants) >= _NEAR_THE_CAP[is_logged_in]
        # A context has no second page, so direct replies past its cap are out of reach.
        if is_cut and self._lacks_replies(status_id):
            began = min(status.arrived for status in context.descendants)
            cause = "platform_cap" if is_logged_in else "login_needed"
            progress.gaps.append(make_gap(self._seed_id, began, reply.now, cause))
        if "mastodon-async-refresh" in reply.headers:
            text = "The server is fetching more replies from others; a later harvest will get them"
            progress.infos.append(Notice("replies_pending", text, self._seed_id))
        self._loop.commit(progress, reply)

    def _note(self, statuses: list[Status]) -> None:
        for status in statuses:
            self._seen[status.id] = status
            self._replies[status.in_reply_to_id].add(status.id)

    def _is_short(self, status_id: str) -> bool:
        """Whether its parent, or some of its replies, have not been seen."""
        status = self._seen[status_id]
        parent = status.in_reply_to_id or status_id
        if not (parent in self._seen or self._is("wanted", parent) or self._is("settled", parent)):
            return True
        return (status.replies_count or 0) > len(self._replies[status_id])

    def _lacks_replies(self, status_id: str) -> bool:
        if status_id not in self._seen:  # it was seen before an interruption
            server = self._address.server
            self._note([self._client.ask(server, _path(status_id), None, STATUS)[0]])
        return (self._seen[status_id].replies_count or 0) > len(self._replies[status_id])

    def _mark(self, state: str, status_id: str) -> str:
        return f"{self.key} {state} {status_id}"

    def _is(self, state: str, status_id: str) -> bool:
        return self._loop.journal.is_done(self._mark(state, status_id))


def _path(status_id: str) -> str:
    return f"/api/v1/statuses/{quote(status_id, safe='')}"
