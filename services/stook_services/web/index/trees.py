"""Conversations in reading order. Those of several pages are kept so, and read a page at a time."""

import sqlite3
from collections.abc import Iterator
from typing import Literal, NamedTuple

import msgspec

from stook_analysis.threads import Conversation, Placeholder
from stook_analysis.tree import replies_in, user_text
from stook_archive.post import Post
from stook_archive.store.interface import batched

POSTS_PER_PAGE = 200
State = Literal["present", "missing", "withheld"]


class Place(NamedTuple):
    id: str
    parent_id: str | None
    author: str
    indent: int
    is_branch: bool
    state: State


def reading_order(whole: Conversation) -> Iterator[Place]:
    replies, stack = replies_in(whole), [(whole.root, 0, False)]
    while stack:
        post, indent, is_branch = stack.pop()
        yield Place(
            post.id, post.parent_id, user_text(post.author), indent, is_branch, _state(post)
        )
        below = replies.pop(post.id, [])
        forks = len(below) > 1
        stack += ((reply, indent + forks, forks) for reply in reversed(below))


def keep_pages(db: sqlite3.Connection, whole: Conversation, label: str, version: int) -> None:
    """`label` and `version` are those of its thread in the store."""
    db.execute("DELETE FROM pages WHERE label = ?", (label,))
    for page, places in enumerate(batched(reading_order(whole), POSTS_PER_PAGE), 1):
        values = label, page, version, msgspec.json.encode(places)
        db.execute("INSERT INTO pages VALUES (?, ?, ?, ?)", values)
        db.executemany("REPLACE INTO paged VALUES (?, ?, ?)", ((p.id, label, page) for p in places))


def kept_page(
    db: sqlite3.Connection, label: str, version: int, post_id: str, page: int
) -> tuple[int, list[Place]] | None:
    """A page's number and posts, unless the thread has changed. Page 0 has the post."""
    found = db.execute(
        "SELECT page, places FROM pages WHERE label = ? AND version = ?"
        " AND page = coalesce(nullif(?, 0), (SELECT page FROM paged WHERE id = ?))",
        (label, version, page, post_id),
    ).fetchone()
    return (found[0], msgspec.json.decode(found[1], type=list[Place])) if found else None


def _state(post: Post) -> State:
    if post.withheld:
        return "withheld"
    return "missing" if isinstance(post, Placeholder) else "present"
