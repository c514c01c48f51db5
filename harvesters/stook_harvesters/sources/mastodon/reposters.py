"""`mastodon_reposters`: the people who boosted each post, as the post's own server knows them."""

from dataclasses import dataclass
from urllib.parse import parse_qs

import msgspec
from requests.utils import parse_header_links

from stook_harvesters.capture.channel import Reply
from stook_harvesters.sources import Job
from stook_harvesters.sources.mastodon.addresses import Address, host_of, post_address
from stook_harvesters.sources.mastodon.answers import parse
from stook_harvesters.sources.mastodon.client import Client
from stook_harvesters.sources.reposters import Reposters
from stook_messages.errors import BadMessage
from stook_messages.seed_file import token_text

_ACCOUNTS = msgspec.json.Decoder(list[msgspec.Raw])


@dataclass(kw_only=True)
class _Boosters(Reposters):
    """Paged by the boosts' ids, which only the Link header shows."""

    client: Client
    post: Address

    def ask(self, token: str | None, wanted: int | None) -> Reply:
        params = {"limit": min(wanted or 80, 80), **({"max_id": token} if token else {})}
        path = f"/api/v1/statuses/{self.post.name}/reblogged_by"
        return self.client.get(self.post.server, path, params)

    def listed(self, reply: Reply) -> tuple[int, str | None]:
        people = len(parse(reply, _ACCOUNTS, host_of(self.post.server)))
        for link in parse_header_links(reply.headers.get("link", "")):
            if link.get("rel") == "next":
                return people, parse_qs(link["url"].partition("?")[2]).get("max_id", [""])[0]
        return people, None


def collect(job: Job) -> None:
    posts = {str(seed.id): _address(token_text(seed.token)) for seed in job.start.seeds}
    client = Client(job, (post.server for post in posts.values()))
    for seed_id, post in posts.items():
        with client.working_on(seed_id, key := f"mastodon reposters {post.server} {post.name}"):
            job.loop.sweep(_Boosters(key=key, seed_id=seed_id, client=client, post=post))


def _address(text: str) -> Address:
    if not (address := post_address(text)):
        raise BadMessage(f"{text[:80]!r} is not the URL of a post")
    return address
