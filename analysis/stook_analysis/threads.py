"""The threading rules: posts in, conversations out. Payloads are never looked at."""

from collections.abc import Iterable
from operator import attrgetter

import msgspec

from stook_analysis.aliases import Aliases
from stook_archive.formats.withheld import tombstone
from stook_archive.post import Post, User

NOBODY = User(None, None)
_SNOWFLAKE_EPOCH_MS = 1_288_834_974_657
_SNOWFLAKES = range(10**11, 2**63)  # until November 2010 ids were serial numbers, all lower


class Placeholder(Post, gc=False):
    """Stands for a post that was replied to but is absent, or is withheld. It has no payload."""

    timed: bool = False  # otherwise `time_ms` is only the latest that it can have been
    written: bytes = b""  # its JSON, if it was read from a conversation line


class Conversation(msgspec.Struct, gc=False):
    root: Post  # the post at depth 0
    posts: list[Post]  # in time order, placeholders included
    depths: list[int]  # in the same order
    missing: tuple[Placeholder, ...] = ()  # the root alone, unless joined or withheld

    @property
    def id(self) -> str:
        return self.root.id


_Place = tuple[Conversation, int]


def placeholder(post_id: str, author: User, latest_ms: int) -> Placeholder:
    """A missing post, timed by its id where that is a snowflake, and not after `latest_ms`."""
    timed = len(post_id) < 20 and post_id.isdecimal() and int(post_id) in _SNOWFLAKES
    if timed:
        latest_ms = min(latest_ms, (int(post_id) >> 22) + _SNOWFLAKE_EPOCH_MS)
    return Placeholder(post_id, latest_ms, author, None, None, None, (), b"", timed=timed)


def withheld_placeholder(post: Post) -> Placeholder:
    mark = tombstone(post)
    facts = mark.id, mark.time_ms, NOBODY, mark.parent_id, None, mark.conversation_id
    return Placeholder(*facts, (), b"", mark.aliases, True, timed=True, written=mark.payload)


def order_time(post: Post) -> int:
    """Numeric ids settle the order within one second."""
    return post.time_ms - post.time_ms % 1000 if post.id.isdecimal() else post.time_ms


def in_time_order(posts: Iterable[Post]) -> list[Post]:
    """Oldest first, ties in id order."""
    # Three stable sorts, the last two of nearly sorted data, beat one sort on tuples.
    ordered = sorted(posts, key=attrgetter("id"))
    ordered.sort(key=lambda post: len(post.id))
    ordered.sort(key=order_time)
    return ordered


def build_conversations(posts: Iterable[Post], *, join: bool = False) -> list[Conversation]:
    """`link_posts`, with a placeholder for each withheld post. Those alone make no conversation."""
    posts = list(posts)
    conversations = link_posts(posts, join=join)
    if not any(map(attrgetter("withheld"), posts)):
        return conversations
    for one in conversations:
        root = one.root.id
        one.posts = [withheld_placeholder(post) if post.withheld else post for post in one.posts]
        one.missing = tuple(post for post in one.posts if isinstance(post, Placeholder))
        one.root = next(post for post in one.posts if post.id == root)
    return [one for one in conversations if len(one.missing) < len(one.posts)]


def link_posts(posts: Iterable[Post], *, join: bool = False) -> list[Conversation]:
    """Group posts by reply link, in the order of each conversation's oldest post.

    The first copy of a duplicate wins, but a reply finds its parent by the aliases of any. `join`
    hangs an absent parent directly under the post that its replies name as their conversation's
    first.
    """
    by_id: dict[str, Post] = {}
    aliases = Aliases()
    for post in posts:
        by_id.setdefault(post.id, post)
        if post.aliases:
            aliases.add(post)
    if aliases.above:
        by_id = {key: aliases.linked(post) if post.aliases else post for key, post in by_id.items()}
    ordered = in_time_order(by_id.values())
    holes = _holes(ordered, by_id, join)
    by_id.update(holes)

    conversations: list[Conversation] = []
    places: dict[str, _Place] = {}
    for post in ordered:
        if post.id in places:
            place = places[post.id]
        elif post.parent_id is None:
            conversation = Conversation(post, [post], [0])
            conversations.append(conversation)
            places[post.id] = conversation, 0
            continue
        elif above := places.get(post.parent_id):
            place = places[post.id] = above[0], above[1] + 1
        else:
            place = _climb(post, by_id, places, conversations)
        place[0].posts.append(post)
        place[0].depths.append(place[1])
    _insert(holes.values(), by_id, places, conversations)
    return conversations


def _holes(ordered: list[Post], by_id: dict[str, Post], join: bool) -> dict[str, Placeholder]:
    holes: dict[str, Placeholder] = {}
    for reply in ordered:
        if (absent := reply.parent_id) is None or absent in by_id:
            continue
        named = reply.parent_author or NOBODY
        if (hole := holes.get(absent)) is None:
            hole = holes[absent] = placeholder(absent, named, reply.time_ms)
        elif (known := hole.author) != named:
            hole.author = User(
                known.screen_name or named.screen_name, known.user_id or named.user_id
            )
        first = reply.conversation_id
        if join and first and hole.parent_id is None and first not in (absent, reply.id):
            hole.parent_id = first
            if first not in by_id and first not in holes:
                holes[first] = placeholder(first, NOBODY, hole.time_ms)
    return holes


def _climb(
    post: Post, by_id: dict[str, Post], places: dict[str, _Place], found: list[Conversation]
) -> _Place:
    """Place a post whose parent has no place yet, and its ancestors with it."""
    path: dict[str, Post] = {}
    while post.id not in places and post.id not in path and post.parent_id is not None:
        path[post.id] = post
        post = by_id[post.parent_id]
    below = list(path.values())
    if post.id in path:
        ids = list(path)
        post = in_time_order(below[ids.index(post.id) :])[0]  # a cycle is cut at its oldest post
        del below[ids.index(post.id) :]
    if post.id not in places:
        found.append(Conversation(post, [], []))
        places[post.id] = found[-1], 0
    conversation, depth = places[post.id]
    for post in reversed(below):
        depth += 1
        places[post.id] = conversation, depth
    return conversation, depth


def _insert(
    holes: Iterable[Placeholder],
    by_id: dict[str, Post],
    places: dict[str, _Place],
    found: list[Conversation],
) -> None:
    """Add the placeholders to their conversations. One that is the root always comes first."""
    joined: dict[str, list[Placeholder]] = {}
    for hole in holes:
        conversation, depth = places.get(hole.id) or _climb(hole, by_id, places, found)
        if depth:
            joined.setdefault(conversation.id, []).append(hole)
        else:
            hole.time_ms = min(hole.time_ms, conversation.posts[0].time_ms)
            conversation.posts.insert(0, hole)
            conversation.depths.insert(0, 0)
            conversation.missing = (hole,)
    for root_id, inner in joined.items():
        conversation = places[root_id][0]
        first = conversation.missing
        posts = [*first, *in_time_order([*inner, *conversation.posts[len(first) :]])]
        conversation.posts = posts
        conversation.depths = [places[post.id][1] for post in posts]
        conversation.missing = tuple(post for post in posts if isinstance(post, Placeholder))
