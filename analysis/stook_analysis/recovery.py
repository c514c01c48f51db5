"""Recovery: asking for missing parents, level after level, and threading again."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import dataclass
from typing import Any

from msgspec import Raw

from stook_analysis.enrichments import enrich
from stook_analysis.rendering import with_payloads
from stook_analysis.threads import Conversation, Placeholder, build_conversations
from stook_archive.post import Post
from stook_archive.reading.spool import Spool
from stook_archive.store.interface import batched

Fetch = Callable[[list[str]], Iterable[Post]]
Line = tuple[Conversation, dict[str, Any]]

_BRAND_FIELDS = (
    "time_to_first_brand_response",
    "first_brand_response",
    "brands_tweeting",
    "nonbrands_tweeting",
    "brands_mentioned",
    "nonbrands_mentioned",
)


@dataclass
class RecoveryCounts:
    recovered: int = 0
    unrecoverable: int = 0
    not_asked: int = 0  # beyond the last level
    lost_brand_fields: int = 0  # conversations that had them, and have changed


def recover(
    lines: Iterable[Line], fetch: Fetch, counts: RecoveryCounts, levels: int | None = None
) -> Iterator[Line]:
    """Each conversation with the fields that it had, and those that tell what was recovered."""
    with Spool() as spool:
        posts: dict[str, Post] = {}
        before: dict[str, tuple[int, dict[str, Any]]] = {}  # size and fields, by conversation id
        missing: dict[str, None] = {}
        joined = False
        for batch in batched(lines, 1000):
            new: list[Post] = []
            for conversation, fields in batch:
                size = len(conversation.posts) - len(conversation.missing)
                before.setdefault(conversation.id, (size, {k: _own(v) for k, v in fields.items()}))
                missing |= {hole.id: None for hole in conversation.missing}
                joined |= any(hole is not conversation.root for hole in conversation.missing)
                # Copies, since the spool takes their payloads away.
                new += (copy(p) for p in conversation.posts if not isinstance(p, Placeholder))
            spool.put([post for post in new if posts.setdefault(post.id, post) is post])
        asked, recovered = _climb(posts, list(missing), fetch, spool, levels)
        for conversation in build_conversations(posts.values(), join=joined):
            ids = [post.id for post in conversation.posts]
            holes = [hole.id for hole in conversation.missing]
            fields = _carried_over(conversation, [before[i] for i in ids if i in before], counts)
            fields |= {
                "ids_of_missing_tweets": holes,
                "recovered_tweets": [post_id for post_id in ids if post_id in recovered],
                "new_missing_tweets": [hole for hole in holes if hole not in missing],
                "unrecoverable_tweets": [hole for hole in holes if hole in asked],
            }
            counts.recovered += len(fields["recovered_tweets"])
            counts.unrecoverable += len(fields["unrecoverable_tweets"])
            counts.not_asked += len(holes) - len(fields["unrecoverable_tweets"])
            yield with_payloads(conversation, spool.payload), fields


def _own(value: Any) -> Any:
    """A Raw value would otherwise keep its whole line in memory."""
    return value.copy() if isinstance(value, Raw) else value


def _climb(
    posts: dict[str, Post], wanted: list[str], fetch: Fetch, spool: Spool, levels: int | None
) -> tuple[set[str], set[str]]:
    """Adds to `posts`. Returns the ids that were asked for, and those that came."""
    asked: set[str] = set()
    recovered: set[str] = set()
    level = 0
    while level != levels and (wanted := [i for i in wanted if i not in posts and i not in asked]):
        level += 1
        asked.update(wanted)
        parents: dict[str, None] = {}
        for batch in batched(fetch(wanted), 1000):
            new = [post for post in batch if posts.setdefault(post.id, post) is post]
            spool.put(new)
            recovered.update(post.id for post in new)
            parents |= {post.parent_id: None for post in new if post.parent_id}
        wanted = list(parents)
    return asked, recovered


def _carried_over(
    conversation: Conversation, parts: list[tuple[int, dict[str, Any]]], counts: RecoveryCounts
) -> dict[str, Any]:
    """The fields of the conversations that this one is made of. The oldest one's win."""
    fields: dict[str, Any] = {}
    for _, theirs in parts:
        fields |= {name: value for name, value in theirs.items() if name not in fields}
    size = len(conversation.posts) - len(conversation.missing)
    if [old_size for old_size, _ in parts] != [size] and "size_of_conversation" in fields:
        fields |= enrich(conversation)
        outdated = [fields.pop(name) for name in _BRAND_FIELDS if name in fields]
        counts.lost_brand_fields += bool(outdated)
    return fields
