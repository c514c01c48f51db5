"""`bluesky_lookup`: posts by their URIs, for hydration and for missing parents."""

from functools import partial

import msgspec

from stook_archive.ledger import Progress
from stook_harvesters.cursors import short_name
from stook_harvesters.journal import counted
from stook_harvesters.sources import Job
from stook_harvesters.sources.bluesky import names
from stook_harvesters.sources.bluesky.answers import Link, parse
from stook_harvesters.sources.bluesky.client import Client
from stook_messages.seed_file import token_text
from stook_messages.wire import Notice

_BATCH = 25


class _Posts(msgspec.Struct):
    posts: list[Link]


_POSTS = msgspec.json.Decoder(_Posts)


def collect(job: Job) -> None:
    texts = [text for seed in job.start.seeds for text in names.listed(token_text(seed.token))]
    posts = list(dict.fromkeys(map(names.post, texts)))
    client = Client(job)
    for first in range(0, len(posts), _BATCH):
        batch = posts[first : first + _BATCH]
        key = short_name(str(batch))
        if not job.loop.journal.is_done(key):
            job.loop.remaining()
            _look_up(job, client, batch, key)


def _look_up(job: Job, client: Client, batch: list[tuple[str, str]], key: str) -> None:
    uris = [names.post_uri(client.did_of(actor) or actor, rkey) for actor, rkey in batch]
    found, reply = set(), None
    if resolved := [uri for uri in dict.fromkeys(uris) if uri.startswith("at://did:")]:
        fetch = partial(client.get, "app.bsky.feed.getPosts", {"uris": resolved})
        answer, reply = job.loop.ask(fetch, partial(parse, decoder=_POSTS))
        found = {post.uri for post in answer.posts}
    progress = Progress(posts=counted(len(found)), done=[key])
    if missing := [uri for uri in uris if uri not in found]:
        text = f"Deleted, hidden or unknown: {','.join(missing)}"
        progress.warnings.append(Notice("posts_unavailable", text))
    job.loop.commit(progress, reply)
