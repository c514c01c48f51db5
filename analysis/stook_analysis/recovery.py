"""Recovery: asking for missing parents, level after level, and threading again."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import dataclass
from typing import Any

from msgspec import Raw

from stook_analysis.enrichments import enrich
from stook_analysis.rendering import with_payloads
from stook_analysis.threads import Conversation, Placeholder, build_conversations
from stook_archive.formats.withheld import tombstone
from stook_archive.post import Post
from stook_archive.reading.spool import Spool
from stook_archive.store.interface import batched
from stook_archive.withheld import Withheld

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
    withheld: int = 0
    lost_brand_fields: int = 0  # conversations that had them, and have changed


class _Posts:
    """The first copy of each post, and the later ones that give it further aliases."""

    def __init__(self, withheld: Withheld) -> None:
        self._withheld = withheld
        self.barred: set[str] = set()  # absent parents that must not be asked for
        self.copies: list[Post] = []
        self.known: set[str] = set()
        self.names: dict[str, list[str]] = {}  # all the ids of a post that has several

    def add(self, posts: Iterable[Post]) -> list[Post]:
        """Returns those that were absent."""
        new, withheld = [], self._withheld
        for post in posts:
            parent = post.parent_id if withheld else None
            if parent and (withheld.has_id(parent) or withheld.has_account(post.parent_author)):
                self.barred.add(parent)
            if post.id not in self.known:
                new.append(post)
            if unknown := [key for key in (post.id, *post.aliases) if key not in self.known]:
                self.copies.append(post)
                self.known.update(unknown)
                if post.aliases:
                    self.names.setdefault(post.id, []).extend(unknown)
        return new


def recover(
    lines: Iterable[Line],
    fetch: Fetch,
    counts: RecoveryCounts,
    levels: int | None = None,
    withheld: Withheld | None = None,
) -> Iterator[Line]:
    """Each conversation with the fields that it had, and those that tell what was recovered."""
    with Spool() as spool:
        posts = _Posts(withheld or Withheld())
        before: dict[str, tuple[int, dict[str, Any]]] = {}  # size and fields, by conversation id
        missing: dict[str, None] = {}
        joined = False
        for batch in batched(lines, 1000):
            new: list[Post] = []
            for conversation, fields in batch:
                size = len(conversation.posts) - len(conversation.missing)
                before.setdefault(conversation.id, (size, {k: _own(v) for k, v in fields.items()}))
                absent = [hole for hole in conversation.missing if not hole.withheld]
                missing |= {hole.id: None for hole in absent}
                joined |= any(hole is not conversation.root for hole in absent)
                new += (tombstone(hole) for hole in conversation.missing if hole.withheld)
                # Copies, since the spool takes their payloads away.
                new += (copy(p) for p in conversation.posts if not isinstance(p, Placeholder))
            spool.put(posts.add(new))
        asked, recovered = _climb(posts, list(missing), fetch, spool, levels)
        for conversation in build_conversations(posts.copies, join=joined):
            ids = [post.id for post in conversation.posts]
            earlier = [before[i] for key in ids for i in posts.names.get(key, [key]) if i in before]
            holes = [hole.id for hole in conversation.missing]
            barred = {h.id for h in conversation.missing if h.withheld or h.id in posts.barred}
            fields = _carried_over(conversation, earlier, counts)
            fields |= {
                "ids_of_missing_tweets": holes,
                "recovered_tweets": [post_id for post_id in ids if post_id in recovered],
                "new_missing_tweets": [
                    hole for hole in holes if hole not in missing and hole not in barred
                ],
                "unrecoverable_tweets": [hole for hole in holes if hole in asked],
            }
            counts.recovered += len(fields["recovered_tweets"])
            counts.unrecoverable += len(fields["unrecoverable_tweets"])
            counts.not_asked += sum(hole not in asked and hole not in barred for hole in holes)
            counts.withheld += len(barred)
            yield with_payloads(conversation, spool.payload), fields


def _own(value: Any) -> Any:
    """A Raw value would otherwise keep its whole line in memory."""
    return value.copy() if isinstance(value, Raw) else value


def _climb(
    posts: _Posts, wanted: list[str], fetch: Fetch, spool: Spool, levels: int | None
) -> tuple[set[str], set[str]]:
    """Adds to `posts`. Returns the ids that were asked for, and those that came."""
    asked: set[str] = set()
    recovered: set[str] = set()
    level = 0
    while level != levels and (
        wanted := [i for i in wanted if not (i in posts.known or i in asked or i in posts.barred)]
    ):
        level += 1
        asked.update(wanted)
        parents: dict[str, None] = {}
        for batch in batched(fetch(wanted), 1000):
            new = posts.add(batch)
            spool.put(new)
            recovered.update(post.id for post in new)
            parents |= {post.parent_id: None for post in batch if post.parent_id}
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
