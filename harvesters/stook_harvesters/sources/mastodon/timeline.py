"""`mastodon_user_timeline`: find each account on its server, then read its posts."""

from contextlib import suppress
from urllib.parse import quote

import msgspec

from stook_archive.ledger import Progress
from stook_harvesters.problems import Problem, SeedRefused
from stook_harvesters.sources import Job
from stook_harvesters.sources.mastodon.addresses import Address, account_address, host_of, server_of
from stook_harvesters.sources.mastodon.answers import NotFound, parse
from stook_harvesters.sources.mastodon.client import Client
from stook_harvesters.sources.mastodon.feeds import Timeline
from stook_messages.errors import BadMessage
from stook_messages.seed_file import token_text
from stook_messages.wire import Notice


class _Account(msgspec.Struct):
    id: str
    url: str | None = None
    suspended: bool | None = False
    moved: "_Account | None" = None


class _Link(msgspec.Struct):
    rel: str = ""
    href: str = ""


class _Finger(msgspec.Struct):
    links: list[_Link] = []


_ACCOUNT = msgspec.json.Decoder(_Account)
_FINGER = msgspec.json.Decoder(_Finger)


def collect(job: Job) -> None:
    seeds = {
        str(seed.id): account_address(token_text(seed.token or seed.uid))
        for seed in job.start.seeds
    }
    client = Client(job, (address.server for address in seeds.values()))
    for seed_id in sorted(seeds, key=lambda seed_id: job.loop.last_checked(_key(seeds[seed_id]))):
        if not job.loop.journal.is_done(key := _key(seeds[seed_id])):
            job.loop.remaining()
            with client.working_on(seed_id, key):
                job.loop.sweep(_timeline(client, seed_id, seeds[seed_id]))


def _key(address: Address) -> str:
    return f"mastodon account {address.server} {address.name.lower()}"


def _timeline(client: Client, seed_id: str, address: Address) -> Timeline:
    name = address.name if "@" in address.name else f"{address.name}@{host_of(address.server)}"
    try:
        server, account = _find(client, address)
    except NotFound:
        raise SeedRefused("token_not_found", f"No account {name} was found") from None
    if account.suspended:
        raise SeedRefused("token_suspended", f"The account {name} is suspended")
    news = Progress(uids={seed_id: account.url} if account.url else {})
    if account.moved:
        text = f"The account {name} has moved to {account.moved.url}, which needs a seed of its own"
        news.warnings.append(Notice("account_moved", text, seed_id))
    client.job.loop.commit(news)
    path = f"/api/v1/accounts/{quote(account.id, safe='')}/statuses"
    return Timeline(
        key=_key(address), seed_id=seed_id, client=client, server=server, path=path, params={}
    )


def _find(client: Client, address: Address) -> tuple[str, _Account]:
    try:
        return address.server, _look_up(client, address.server, address.name)
    except Problem as problem:
        # The domain in a handle may be a plain web site that names the real server.
        if problem.code not in ("not_found", "bad_answer"):
            raise
        if (server := _finger(client, address)) in (None, address.server):
            raise
    assert server
    return server, _look_up(client, server, address.name)


def _look_up(client: Client, server: str, name: str) -> _Account:
    account, reply = client.ask(server, "/api/v1/accounts/lookup", {"acct": name}, _ACCOUNT)
    client.job.loop.commit(Progress(), reply)
    return account


def _finger(client: Client, address: Address) -> str | None:
    host = host_of(address.server)
    with suppress(Problem, BadMessage):
        resource = {"resource": f"acct:{address.name}@{host}"}
        reply = client.get(address.server, "/.well-known/webfinger", resource)
        links = parse(reply, _FINGER, host).links
        return next((server_of(link.href) for link in links if link.rel == "self"), None)
    return None
