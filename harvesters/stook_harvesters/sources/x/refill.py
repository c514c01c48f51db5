"""Searches for a stream's gap. They reach past its edges, and leave out what is already held."""

from dataclasses import dataclass, replace
from functools import partial

import msgspec

from stook_harvesters.capture.channel import Reply
from stook_harvesters.source import Page
from stook_harvesters.sources.parsing import decode_json
from stook_harvesters.sources.x.client import Params
from stook_harvesters.sources.x.feeds import V2Feed
from stook_harvesters.streaming.held import Held


class _Post(msgspec.Struct, gc=False):
    id: str


class _Posts(msgspec.Struct):
    data: _Post | list[_Post] = []


_POSTS = msgspec.json.Decoder(_Posts)


def post_ids(body: bytes) -> list[str]:
    posts = decode_json(_POSTS, body).data
    return [post.id for post in posts] if isinstance(posts, list) else [posts.id]


@dataclass(kw_only=True)
class RefillFeed(V2Feed):
    held: Held
    is_last: bool  # else another rule's search may find the same posts

    def get(self, params: Params) -> Reply:
        self.held.ids()  # first, since an interruption would waste the page
        send = self.client.getter(self.path, params)
        return self.client.channel.fetch(send, partial(self.held.cut_from, field="data"))

    def read(self, reply: Reply) -> Page:
        page, new = super().read(reply), self.held.new_in(reply.body)
        if not self.is_last:
            self.held.ids().update(new)
        return replace(page, posts=len(new))
