"""`twitter_list`: finds or creates a list, keeps its members in step, and polls it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import partial

import msgspec

from stook_archive.ledger import Cursor, Progress
from stook_archive.store.interface import batched
from stook_harvesters.capture.channel import Reply
from stook_harvesters.credentials import x_credentials
from stook_harvesters.cursors import short_name
from stook_harvesters.problems import Fatal, SeedInvalid
from stook_harvesters.source import Bounds, Feed, Page
from stook_harvesters.sources import Job
from stook_harvesters.sources.links.polling import number, on_its_own
from stook_harvesters.sources.parsing import read_token
from stook_harvesters.sources.x.client import POST_PRICE_USD, USER_PRICE_USD, V2_FIELDS, XClient
from stook_harvesters.sources.x.errors import Error, parse
from stook_harvesters.sources.x.feeds import V2_PAGE, page_of
from stook_messages.errors import BadMessage
from stook_messages.wire import Notice

MAX_MEMBERS = 5000
_NEAR_THE_CAP = 750  # X serves a list's newest 800 posts
_CREATION_USD, _CHANGE_USD = 0.010, 0.005
_RECHECK = timedelta(days=7)  # X bills each member that is read


class _Token(msgspec.Struct, forbid_unknown_fields=True):
    list: str  # an id, or OWNER/SLUG
    members: str = ""
    limit: str = "200"


class _Thing(msgspec.Struct):
    id: str = ""
    name: str = ""
    username: str = ""
    is_member: bool | None = None


class _Answer(msgspec.Struct):
    data: list[_Thing] | _Thing | None = None
    meta: dict[str, str | int] = {}
    errors: list[Error] = []

    @property
    def things(self) -> list[_Thing]:
        return [self.data] if isinstance(self.data, _Thing) else self.data or []


_read = partial(parse, decoder=msgspec.json.Decoder(_Answer))


class _Gone(Fatal):
    pass


@dataclass(kw_only=True)
class _Timeline(Feed):
    """It takes no `since_id`, so paging ends at the first post that is already known."""

    client: XClient
    list_id: str
    _sent: Bounds = field(default_factory=Bounds)

    def fetch(self, bounds: Bounds, wanted: int | None) -> Reply:
        self._sent = bounds
        size = min(100, wanted or 100, 100 if bounds.after else self.first_posts or 100)
        paging = {"max_results": size, "pagination_token": bounds.token}
        return self.client.get(f"/2/lists/{self.list_id}/tweets", {**V2_FIELDS, **paging})

    def read(self, reply: Reply) -> Page:
        page = parse(reply, V2_PAGE)
        if page.data is None and page.meta is None:
            raise _Gone("list_not_found", f"list {self.list_id} is deleted or private")
        posts = page.data or []
        new = [post for post in posts if int(post.id) > int(self._sent.after or 0)]
        token = page.meta.next_token if page.meta and len(new) == len(posts) else None
        unseen = [post for post in new if int(post.id) < int(self._sent.before or 2**64)]
        return replace(page_of(unseen, token), cost_usd=len(unseen) * POST_PRICE_USD)


def collect(job: Job) -> None:
    tokens = {str(seed.id): read_token(seed, _Token, "list") for seed in job.start.seeds}
    given = x_credentials(job.start.credentials, job.settings)
    job.channel.secrets.add(given.bearer_token)
    if given.access_token:  # only a user may change a list, or read a private one
        given = msgspec.structs.replace(given, bearer_token=None)
    client = XClient(
        msgspec.structs.replace(job.start, credentials=given), job.settings, job.channel
    )
    for seed_id, token in tokens.items():
        with on_its_own(job, seed_id):
            _List(job, client, seed_id, token).poll()


class _List:
    def __init__(self, job: Job, client: XClient, seed_id: str, token: _Token) -> None:
        self._job, self._loop, self._client, self._seed_id = job, job.loop, client, seed_id
        self._limit = number(seed_id, "limit", token.limit)
        self._owner, _, self._slug = token.list.removeprefix("@").rpartition("/")
        self._key = f"x list id {token.list.lower()}"
        named = (name.strip().removeprefix("@").lower() for name in token.members.split(","))
        self._members = sorted(set(filter(None, named)))
        if not (self._owner or self._slug.isdecimal()):
            raise BadMessage(f"seed {seed_id!r}: a list is named by its id, or as OWNER/SLUG")
        if len(self._members) > MAX_MEMBERS:
            raise BadMessage(f"seed {seed_id!r}: X allows a list {MAX_MEMBERS:,} members")

    def poll(self) -> None:
        list_id = self._find() if self._owner else self._slug
        if self._members:
            with on_its_own(self._job, self._seed_id):
                self._keep_in_step(list_id)
        timeline = _Timeline(
            key=f"x list {list_id}",
            seed_id=self._seed_id,
            depth=_NEAR_THE_CAP,
            first_posts=self._limit,
            client=self._client,
            list_id=list_id,
        )
        try:
            self._loop.sweep(timeline)
        except _Gone:
            self._remember(self._key, None)
            raise

    def _find(self) -> str:
        if (known := self._loop.journal.cursor(self._key)) and known.newest:
            return known.newest
        if not (owners := self._users([self._owner.lower()])):
            raise SeedInvalid("token_not_found", f"there is no account {self._owner}")
        lists = self._all(f"/2/users/{next(iter(owners.values()))}/owned_lists")
        found = next((one.id for one in lists if _slug(one.name) == _slug(self._slug)), None)
        if not (found or self._members):
            raise SeedInvalid("list_not_found", f"{self._owner} has no list {self._slug}")
        self._remember(self._key, list_id := found or self._create())
        return list_id

    def _create(self) -> str:
        # Private, since X tells people that they were added to a public list. Never tried twice.
        create = partial(self._client.post, "/2/lists", {"name": self._slug, "private": True})
        answer, _ = self._loop.ask(create, _read, tries=1)
        if not answer.things:
            raise SeedInvalid("list_refused", f"X did not create the list {self._slug}")
        said = Notice("list_created", f"Created the private list {self._slug}", self._seed_id)
        self._loop.commit(Progress(cost_usd=_CREATION_USD, infos=[said]))
        return answer.things[0].id

    def _keep_in_step(self, list_id: str) -> None:
        key = f"x list members {list_id}"
        digest = short_name(",".join(self._members))
        last = self._loop.journal.cursor(key)
        is_recent = last and last.checked and datetime.now(UTC) - last.checked < _RECHECK
        if last and last.newest == digest and is_recent:
            return
        path = f"/2/lists/{list_id}/members"
        wanted = self._users(self._members)
        present = {member.id for member in self._all(path)}
        news = Progress(cost_usd=len(present) * USER_PRICE_USD)
        # A name that is not found may be a member's old one, and then nobody can be removed.
        unknown = [name for name in self._members if name not in wanted]
        if all(map(str.isdecimal, unknown)):
            for uid in sorted(present - {*wanted.values(), *unknown}):
                self._change(partial(self._client.delete, f"{path}/{uid}"))
        for name, uid in wanted.items():
            add = partial(self._client.post, path, {"user_id": uid})
            if uid not in present and not self._change(add):
                unknown.append(name)
        if unknown:
            text = f"Not found, or not to be listed: {', '.join(unknown)}"
            news.warnings.append(Notice("members_missing", text, self._seed_id))
        self._loop.commit(news)
        self._remember(key, digest)

    def _change(self, request: partial[Reply]) -> bool:
        """Whether the account is a member afterwards. One who blocks the owner cannot be."""
        try:
            answer, _ = self._loop.ask(request, _read)
        except SeedInvalid:
            return False
        self._loop.commit(Progress(cost_usd=_CHANGE_USD))
        return any(thing.is_member for thing in answer.things)

    def _users(self, names: list[str]) -> dict[str, str]:
        """The id of each name or id that X knows."""
        ids = [name for name in names if re.fullmatch("[0-9]{1,19}", name)]
        handles = [n for n in names if re.fullmatch(r"\w{1,15}", n, re.A) and not n.isdecimal()]
        found: dict[str, str] = {}
        for path, name, values in (("/2/users", "ids", ids), ("/2/users/by", "usernames", handles)):
            for batch in batched(values, 100):
                ask = partial(self._client.get, path, {name: ",".join(batch)})
                answer, reply = self._loop.ask(ask, _read)
                self._loop.commit(Progress(cost_usd=len(answer.things) * USER_PRICE_USD), reply)
                found |= {
                    u.id if name == "ids" else u.username.lower(): u.id for u in answer.things
                }
        return found

    def _all(self, path: str) -> Iterator[_Thing]:
        token = None
        for _ in range(MAX_MEMBERS // 50):
            ask = partial(self._client.get, path, {"max_results": 100, "pagination_token": token})
            answer, _ = self._loop.ask(ask, _read)
            yield from answer.things
            if not (token := answer.meta.get("next_token")):
                return
        raise Fatal("endless_paging", "the platform repeats a page")

    def _remember(self, key: str, value: str | None) -> None:
        cursor = Cursor(seed=self._seed_id, newest=value, checked=datetime.now(UTC))
        self._loop.commit(Progress(cursors={key: cursor}))


def _slug(name: str) -> str:
    return "-".join(re.findall(r"[^\W_]+", name.casefold())) or name
