"""`twitter_reposters`: the people who reposted each post."""

import re
from dataclasses import dataclass

from stook_harvesters.capture.channel import Reply
from stook_harvesters.problems import SeedRefused, Transient
from stook_harvesters.sources import Job
from stook_harvesters.sources.reposters import Reposters
from stook_harvesters.sources.x.client import USER_FIELDS, USER_PRICE_USD, Params, XClient
from stook_harvesters.sources.x.errors import parse
from stook_harvesters.sources.x.feeds import V2_PAGE
from stook_messages.errors import BadMessage
from stook_messages.seed_file import token_text

_POST = re.compile(r"(?:https?://\S+/status(?:es)?/)?([0-9]{1,19})(?:[/?]\S*)?")


@dataclass(kw_only=True)
class _Retweeters(Reposters):
    client: XClient
    post_id: str

    def ask(self, token: str | None, wanted: int | None) -> Reply:
        paging: Params = {"max_results": min(wanted or 100, 100), "pagination_token": token}
        return self.client.get(f"/2/tweets/{self.post_id}/retweeted_by", {**USER_FIELDS, **paging})

    def listed(self, reply: Reply) -> tuple[int, str | None]:
        page = parse(reply, V2_PAGE)
        if page.data is None and page.meta is None:
            if not page.errors:
                raise Transient("bad_answer", "X answered with neither people nor reasons")
            raise SeedRefused("post_unavailable", f"{self.post_id} is deleted or protected")
        return len(page.data or ()), page.meta.next_token if page.meta else None

    def cost(self, people: int) -> float:
        return people * USER_PRICE_USD


def collect(job: Job) -> None:
    ids = {str(seed.id): _post_id(token_text(seed.token)) for seed in job.start.seeds}
    client = XClient(job.start, job.settings, job.channel)
    for seed_id, post_id in ids.items():
        key = f"x reposters {post_id}"
        job.loop.sweep(_Retweeters(key=key, seed_id=seed_id, client=client, post_id=post_id))


def _post_id(text: str) -> str:
    if not (found := _POST.fullmatch(text)):
        raise BadMessage(f"{text[:80]!r} is neither a post's id nor its URL")
    return found[1]
