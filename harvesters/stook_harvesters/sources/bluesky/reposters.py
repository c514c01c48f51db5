"""`bluesky_reposters`: the people who reposted each post."""

from dataclasses import dataclass

import msgspec

from stook_harvesters.capture.channel import Reply
from stook_harvesters.problems import SeedRefused
from stook_harvesters.sources import Job
from stook_harvesters.sources.bluesky import names
from stook_harvesters.sources.bluesky.answers import parse
from stook_harvesters.sources.bluesky.client import Client, Params
from stook_harvesters.sources.reposters import Reposters
from stook_messages.seed_file import token_text


class _Listed(msgspec.Struct, rename="camel"):
    reposted_by: list[msgspec.Raw]
    cursor: str | None = None


_LISTED = msgspec.json.Decoder(_Listed)


@dataclass(kw_only=True)
class _RepostedBy(Reposters):
    client: Client
    uri: str

    def ask(self, token: str | None, wanted: int | None) -> Reply:
        params: Params = {"uri": self.uri, "limit": min(wanted or 100, 100), "cursor": token}
        return self.client.get("app.bsky.feed.getRepostedBy", params)

    def listed(self, reply: Reply) -> tuple[int, str | None]:
        page = parse(reply, _LISTED)
        return len(page.reposted_by), page.cursor


def collect(job: Job) -> None:
    posts = {str(seed.id): names.post(token_text(seed.token)) for seed in job.start.seeds}
    client = Client(job)
    for seed_id, (actor, record_key) in posts.items():
        if did := client.did_of(actor):
            uri = names.post_uri(did, record_key)
            key = f"bluesky reposters {uri}"
            job.loop.sweep(_RepostedBy(key=key, seed_id=seed_id, client=client, uri=uri))
        else:
            refusal = SeedRefused("post_unavailable", f"{actor} is not found")
            job.loop.refuse(seed_id, refusal, done=f"bluesky reposters {seed_id}")
