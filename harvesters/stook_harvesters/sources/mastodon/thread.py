"""`mastodon_thread`: the whole conversation around a post, asking again where answers are cut."""

from collections import defaultdict
from urllib.parse import quote

import msgspec

from stook_archive.ledger import Progress
from stook_harvesters.capture.channel import Reply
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
    """The ledger holds which contexts are wanted and which were had, so a long walk can resume."""

    def __init__(self, client: Client, seed_id: str, address: Address) -> None:
        self.key = f"mastodon thread {address.server} {address.name}"
        self._client = client
        self._loop = client.job.loop
        self._seed_id = seed_id
        self._address = address
        self._seen: dict[str, Status] = {}
        self._replies: defaultdict[str | None, set[str]] = defaultdict(set)
        mark = f"{self.key} wants "
        done = self._loop.journal.totals.done
        self._wanted = [key.removeprefix(mark) for key in done if key.startswith(mark)]

    def collect(self) -> None:
        if not self._wanted:
            self._begin()
        for number, status_id in enumerate(self._wanted):  # it grows meanwhile
            if number >= _MAX_CONTEXTS:
                raise SeedRefused("thread_too_large", f"Stopped after {number:,} requests")
            has_all = number > 0 and status_id in self._seen and not self._is_short(status_id)
            if not (has_all or self._loop.journal.is_done(f"{self.key} has {status_id}")):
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
        progress = self._note([status])
        self._want(status.id, progress)
        self._loop.commit(progress, reply)

    def _ask_context(self, status_id: str) -> None:
        self._loop.remaining()
        server = self._address.server
        try:
            context, reply = self._client.ask(server, f"{_path(status_id)}/context", None, _CONTEXT)
        except NotFound:  # deleted a moment ago
            return
        statuses = context.ancestors + context.descendants
        progress = self._note(statuses)
        for status in statuses:
            if self._is_short(status.id):
                self._want(status.id, progress)
        if len(context.descendants) >= _NEAR_THE_CAP[server in self._client.tokens]:
            self._note_cap(status_id, context, reply, progress)
        if "mastodon-async-refresh" in reply.headers:
            text = "The server is fetching more replies from others; a later harvest will get them"
            progress.infos.append(Notice("replies_pending", text, self._seed_id))
        progress.done.append(f"{self.key} has {status_id}")
        self._loop.commit(progress, reply)

    def _note(self, statuses: list[Status]) -> Progress:
        new = self._client.kept(status for status in statuses if status.id not in self._seen)
        for status in statuses:
            self._seen[status.id] = status
            self._replies[status.in_reply_to_id].add(status.id)
        return Progress(posts=counted(len(new)))

    def _is_short(self, status_id: str) -> bool:
        """Whether its parent, or some of its replies, have not been seen."""
        parent_id = self._seen[status_id].in_reply_to_id
        lacks_parent = parent_id is not None and parent_id not in self._seen
        return lacks_parent or self._lacks_replies(status_id)

    def _lacks_replies(self, status_id: str) -> bool:
        return (self._seen[status_id].replies_count or 0) > len(self._replies[status_id])

    def _want(self, status_id: str, progress: Progress) -> None:
        if not self._loop.journal.is_done(key := f"{self.key} wants {status_id}"):
            self._wanted.append(status_id)
            progress.done.append(key)

    def _note_cap(
        self, status_id: str, context: _Context, reply: Reply, progress: Progress
    ) -> None:
        """A context has no second page, so direct replies past its cap are out of reach."""
        if status_id not in self._seen or self._lacks_replies(status_id):
            began = min(status.arrived for status in context.descendants)
            cause = (
                "platform_cap" if self._address.server in self._client.tokens else "login_needed"
            )
            progress.gaps.append(make_gap(self._seed_id, began, reply.now, cause))


def _path(status_id: str) -> str:
    return f"/api/v1/statuses/{quote(status_id, safe='')}"
