"""`twitter_lookup`: posts by their ids, for hydration and for missing parents."""

import re
from functools import partial

from stook_archive.ledger import Progress
from stook_harvesters.capture.channel import Reply
from stook_harvesters.cursors import short_name
from stook_harvesters.journal import counted
from stook_harvesters.problems import Transient
from stook_harvesters.sources import Job
from stook_harvesters.sources.x.client import POST_PRICE_USD, V1_FIELDS, V2_FIELDS, XClient, uses_v1
from stook_harvesters.sources.x.errors import parse
from stook_harvesters.sources.x.feeds import V2_PAGE, v1_posts
from stook_messages.errors import BadMessage
from stook_messages.seed_file import token_text
from stook_messages.wire import Notice

_BATCH = 100


def collect(job: Job) -> None:
    ids = list(dict.fromkeys(_ids(job)))
    client = XClient(job.start, job.settings, job.channel)
    v1 = uses_v1(job.start)
    for first in range(0, len(ids), _BATCH):
        batch = ids[first : first + _BATCH]
        listed = ",".join(batch)
        key = short_name(listed)
        if job.loop.journal.is_done(key):
            continue
        job.loop.remaining()
        if v1:
            fetch = partial(client.get, "/1.1/statuses/lookup.json", {"id": listed, **V1_FIELDS})
        else:
            fetch = partial(client.get, "/2/tweets", {"ids": listed, **V2_FIELDS})
        found, reply = job.loop.ask(fetch, _found_v1 if v1 else _found_v2)
        progress = Progress(
            posts=counted(len(found)), cost_usd=0 if v1 else len(found) * POST_PRICE_USD, done=[key]
        )
        if missing := [post_id for post_id in batch if post_id not in found]:
            text = f"Deleted, protected or unknown: {','.join(missing)}"
            progress.warnings.append(Notice("posts_unavailable", text))
        job.loop.commit(progress, reply)


def _ids(job: Job) -> list[str]:
    """A seed's token is one id, or several with commas between them."""
    ids = [part.strip() for seed in job.start.seeds for part in token_text(seed.token).split(",")]
    for post_id in ids:
        if not re.fullmatch("[0-9]{1,19}", post_id):
            raise BadMessage(f"{post_id[:40]!r} is not a post id")
    return ids


def _found_v1(reply: Reply) -> set[str]:
    return {str(post.id) for post in v1_posts(reply)}


def _found_v2(reply: Reply) -> set[str]:
    page = parse(reply, V2_PAGE)
    if page.data is None and not page.errors:
        raise Transient("bad_answer", "X answered with neither posts nor reasons")
    return {str(post.id) for post in page.data or []}
