"""Conversations: a list of them, one as a tree, and how quickly brands answer."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Literal

import msgspec

from stook_analysis.inputs import Inputs
from stook_analysis.stored import stored_conversation
from stook_analysis.threads import Conversation, Placeholder
from stook_analysis.tree import field_text, replies_in, user_text
from stook_archive.post import Post
from stook_archive.reading import BadRecord, Tally, parse_content
from stook_archive.store.shelf import Shelf
from stook_services.web.index.brands import WITHIN, BrandTimes, Measured, basis_of
from stook_services.web.index.database import fact, posts_where
from stook_services.web.views.collections import Listing
from stook_services.web.views.context import PAGE_SIZE, Home, NotFound, Opened, time_of
from stook_services.web.views.posts import PostView, post_view

POSTS_PER_PAGE = 200
Order = Literal["latest", "largest"]
_ORDERS = {"latest": "latest_ms DESC", "largest": "size DESC, latest_ms DESC"}


@dataclass
class ConversationSummary:
    first: PostView  # its oldest post that the collection has
    size: int
    people: int
    latest: datetime


@dataclass
class Turn:
    id: str
    parent_id: str | None
    author: str
    indent: int  # only a fork indents, so that a long exchange reads straight down
    is_branch: bool  # one of several replies to its parent
    state: Literal["present", "missing", "withheld"]
    post: PostView | None


@dataclass
class ConversationView:
    id: str
    turns: Listing[Turn]  # in reading order
    enrichments: dict[str, str] | None  # absent until the enricher has caught up


@dataclass
class ResponseTimes:
    within_hours: float
    measured_at: datetime | None
    is_current: bool
    brands: list[BrandTimes]


def conversations(
    home: Home, slug: str, order: Order = "latest", page: int = 1
) -> Listing[ConversationSummary]:
    query = f"SELECT * FROM conversations ORDER BY {_ORDERS[order]} LIMIT ? OFFSET ?"
    with home.opened(slug) as opened:
        rows = opened.db.execute(query, (PAGE_SIZE + 1, (page - 1) * PAGE_SIZE)).fetchall()
        firsts = _indexed(opened, [row[0] for row in rows])
        total = fact(opened.db, "conversations")
    items = [
        ConversationSummary(firsts[first], size, people, time_of(latest_ms))
        for first, size, people, latest_ms in rows[:PAGE_SIZE]
        if first in firsts
    ]
    return Listing(items, total, page, len(rows) > PAGE_SIZE)


def conversation(home: Home, slug: str, post_id: str, page: int = 0) -> ConversationView:
    """The conversation that a post is in. Page 0 is the one that has the post."""
    with home.opened(slug) as opened:
        shelf = Shelf(home.store, opened.id, settle=False)
        if not (found := stored_conversation(shelf, post_id, opened.withheld)):
            raise NotFound(f"the store has no conversation with post {post_id} in {opened.id}")
        whole, fields = found
        if not page:
            places = (n for n, (post, *_) in enumerate(_in_order(whole)) if post.id == post_id)
            page = next(places, 0) // POSTS_PER_PAGE + 1
        end = page * POSTS_PER_PAGE
        shown = list(islice(_in_order(whole), end - POSTS_PER_PAGE, end))
        held = [post for post, *_ in shown if not isinstance(post, Placeholder)]
        views = _indexed(opened, [post.id for post in held])
    unindexed = [post for post in held if post.id not in views]
    shelf.load_payloads(post for post in unindexed if not post.payload)
    views |= {post.id: _from_payload(post) for post in unindexed}
    turns = [
        Turn(p.id, p.parent_id, user_text(p.author), indent, is_branch, _state(p), views.get(p.id))
        for p, indent, is_branch in shown
    ]
    size = len(whole.posts)
    texts = fields and {name: field_text(value, whole) for name, value in fields.items()}
    return ConversationView(whole.id, Listing(turns, size, page, size > end), texts)


def response_times(home: Home, slug: str) -> ResponseTimes:
    hours = WITHIN.total_seconds() / 3600
    with home.opened(slug) as opened:
        measured = msgspec.convert(fact(opened.db, "brands", None), Measured | None)
    if measured is None:
        return ResponseTimes(hours, None, False, [])
    with home.folders(slug) as folders:
        basis = basis_of(Inputs.of_folders(folders, Tally()), opened.withheld)
    gone = opened.withheld.accounts
    brands = [each for each in measured.brands if not gone & {each.brand, f"@{each.brand}"}]
    return ResponseTimes(hours, measured.at, measured.basis == basis, brands)


def _indexed(opened: Opened, ids: list[str]) -> dict[str, PostView]:
    rows = posts_where(opened.db, "id", ids)
    return {row.id: post_view(row) for row in rows if not row.is_withheld(opened.withheld)}


def _in_order(whole: Conversation) -> Iterator[tuple[Post, int, bool]]:
    replies, stack = replies_in(whole), [(whole.root, 0, False)]
    while stack:
        yield (turn := stack.pop())
        below = replies.pop(turn[0].id, [])
        forks = len(below) > 1
        stack += ((reply, turn[1] + forks, forks) for reply in reversed(below))


def _state(post: Post) -> Literal["present", "missing", "withheld"]:
    if post.withheld:
        return "withheld"
    return "missing" if isinstance(post, Placeholder) else "present"


def _from_payload(post: Post) -> PostView:
    view = PostView(post.id, time_of(post.time_ms), post.author.screen_name, None, "", "", None)
    with suppress(BadRecord):
        content = parse_content(post.payload)
        view.text, view.kind, view.name = content.text, content.kind, content.author_name
    return view
