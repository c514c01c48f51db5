"""`bluesky_thread`: the whole conversation around a post, asking again wherever an answer stops."""

from collections.abc import Iterator
from functools import partial

import msgspec

from stook_archive.ledger import Progress
from stook_harvesters.capture.channel import Reply
from stook_harvesters.journal import counted
from stook_harvesters.problems import SeedInvalid, SeedRefused
from stook_harvesters.sources import Job
from stook_harvesters.sources.bluesky import names
from stook_harvesters.sources.bluesky.answers import View, error_of, parse
from stook_harvesters.sources.bluesky.client import Client, Params
from stook_messages.seed_file import token_text
from stook_messages.wire import Notice

_LEVELS = 80  # each way; more would nest deeper than JSON readers go
# A run's `done` list remembers the walk, so that it resumes where it was.
_SEEN, _WANTED, _OPENED = "seen ", "wanted ", "opened "


class _Node(msgspec.Struct, gc=False):
    post: View | None = None  # None where it is blocked or gone
    parent: "_Node | None" = None
    replies: "list[_Node] | None" = None


class _Thread(msgspec.Struct):
    thread: _Node


_THREAD = msgspec.json.Decoder(_Thread)


def collect(job: Job) -> None:
    posts = [(str(seed.id), names.post(token_text(seed.token))) for seed in job.start.seeds]
    client, journal = Client(job), job.loop.journal
    left = [one.removeprefix(_WANTED) for one in journal.totals.done if one.startswith(_WANTED)]
    for seed_id, (actor, key) in posts:
        if journal.is_done(done := f"thread {actor} {key}"):
            continue
        did = client.did_of(actor)
        if did and _walk(job, client, seed_id, names.post_uri(did, key), left):
            job.loop.commit(Progress(done=[done]))
        else:
            refusal = SeedRefused("token_not_found", "the post is deleted, hidden or unknown")
            job.loop.refuse(seed_id, refusal, done)


def _walk(job: Job, client: Client, seed_id: str, first: str, wanted: list[str]) -> bool:
    """Empties `wanted`, and says whether the first post was found."""
    journal = job.loop.journal
    wanted.append(first)
    while wanted:
        if journal.is_done(_OPENED + (uri := wanted.pop())):
            continue
        job.loop.remaining()
        params: Params = {
            "uri": uri,
            "depth": _LEVELS,
            "parentHeight": 0 if uri != first else _LEVELS,
        }
        fetch = partial(client.get, "app.bsky.feed.getPostThread", params)
        top, reply = job.loop.ask(fetch, _read)
        nodes = [(node, node.post) for node in _nodes(top) if node.post]
        new = {post.uri for _, post in nodes if not journal.is_done(_SEEN + post.uri)}
        opened = {uri, *(post.uri for node, post in nodes if not _is_cut(node, post))}
        more = [one for one in _leads(nodes) if one not in opened]
        wanted += more
        done = [_SEEN + one for one in new] + [_WANTED + one for one in more]
        progress = Progress(posts=counted(len(new)), done=done + [_OPENED + one for one in opened])
        if any(len(n.replies or ()) < (p.reply_count or 0) for n, p in nodes if p.uri in opened):
            text = "Bluesky counts more replies than it shows; they may be deleted or hidden"
            progress.infos.append(Notice("replies_unavailable", text, seed_id))
        job.loop.commit(progress, reply)
    return journal.is_done(_SEEN + first)


def _read(reply: Reply) -> _Node:
    if error_of(reply).error == "NotFound":
        return _Node()
    try:
        return parse(reply, _THREAD).thread
    except SeedInvalid:  # a stranger's record may name any parent at all
        return _Node()


def _nodes(top: _Node) -> Iterator[_Node]:
    waiting = [top]
    while waiting:
        yield (node := waiting.pop())
        waiting += filter(None, [node.parent, *(node.replies or ())])


def _is_cut(node: _Node, post: View) -> bool:
    if post.reply_count is None:
        return node.replies is None
    return not node.replies and post.reply_count > 0


def _leads(nodes: list[tuple[_Node, View]]) -> list[str]:
    """Where more may be found, with the root last, so that it is asked first."""
    cut = [post.uri for node, post in nodes if _is_cut(node, post)]
    replies = [post.record.reply for _, post in nodes if post.record.reply]
    above = [reply.parent.uri for reply in replies if reply.parent]
    roots = [reply.root.uri for reply in replies[:1] if reply.root]
    return [*dict.fromkeys(filter(None, [*roots, *above, *cut]))][::-1]
