"""Conversations: a list of them, one as a tree, and how quickly brands answer."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

import msgspec

from stook_analysis.enrichments import BRAND_RESPONSE, Fields
from stook_analysis.stored import stored_conversation, stored_enrichments
from stook_analysis.tree import field_text, user_text
from stook_archive.post import Post
from stook_archive.reading import BadRecord, parse_content
from stook_archive.store.shelf import Shelf
from stook_archive.withheld import fingerprint
from stook_messages.errors import NotFound
from stook_services.web.index.brands import WITHIN, BrandTimes, Measured, basis_of
from stook_services.web.index.database import fact, posts_where
from stook_services.web.index.trees import POSTS_PER_PAGE, Place, State, kept_page, reading_order
from stook_services.web.views.collections import Listing
from stook_services.web.views.context import PAGE_SIZE, Home, Opened, time_of
from stook_services.web.views.posts import PostView, post_view

_LISTED = 20  # of an enrichment's items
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
    state: State
    post: PostView | None


@dataclass
class ConversationView:
    id: str
    turns: Listing[Turn]  # in reading order
    enrichments: dict[str, str] | None  # absent until the enricher has caught up


class Reply(NamedTuple):
    id: str
    author: str


class Shown(NamedTuple):
    view: ConversationView
    replies: dict[str, Reply]  # the enrichments that are posts, for a page to link to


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
    return shown(home, slug, post_id, page).view


def shown(home: Home, slug: str, post_id: str, page: int) -> Shown:
    with home.opened(slug) as opened:
        shelf = Shelf(home.store, opened.id, settle=False)
        return _from_index(opened, shelf, post_id, page) or _from_store(
            opened, shelf, post_id, page
        )


def response_times(home: Home, slug: str) -> ResponseTimes:
    hours = WITHIN.total_seconds() / 3600
    with home.opened(slug) as opened:
        measured = msgspec.convert(fact(opened.db, "brands", None), Measured | None)
    if measured is None:
        return ResponseTimes(hours, None, False, [])
    with home.folders(slug) as folders:
        basis = home.ledgers.summed(basis_of, folders)
    gone = opened.withheld.accounts
    brands = [each for each in measured.brands if not gone & {each.brand, f"@{each.brand}"}]
    return ResponseTimes(hours, measured.at, measured.basis == basis, brands)


def _indexed(opened: Opened, ids: list[str]) -> dict[str, PostView]:
    rows = posts_where(opened.db, "id", ids)
    return {row.id: post_view(row) for row in rows if not row.is_withheld(opened.withheld)}


def _from_index(opened: Opened, shelf: Shelf, post_id: str, page: int) -> Shown | None:
    """A page of a large conversation, if the index is up to date with it and with the ledger."""
    if fact(opened.db, "withheld") != fingerprint(opened.withheld):
        return None
    for label, thread in shelf.threads(n.thread for n in shelf.nodes([post_id]).values()).items():
        if kept := kept_page(opened.db, label, thread.version, post_id, page):
            page, places = kept
            held = [place.id for place in places if place.state == "present"]
            if len(views := _indexed(opened, held)) == len(held):
                fields = _with_response(shelf, stored_enrichments(shelf, thread))
                turns = _turns(places, views, thread.size, page)
                return Shown(
                    ConversationView(thread.root, turns, _texts(fields, [])), _replies(fields)
                )
    return None


def _from_store(opened: Opened, shelf: Shelf, post_id: str, page: int) -> Shown:
    if not (found := stored_conversation(shelf, post_id, opened.withheld)):
        raise NotFound(f"the store has no conversation with post {post_id} in {opened.id}")
    whole, fields = found
    order = list(reading_order(whole))
    number = next((n for n, place in enumerate(order) if place.id == post_id), 0)
    page = page or number // POSTS_PER_PAGE + 1
    places = order[(page - 1) * POSTS_PER_PAGE :][:POSTS_PER_PAGE]
    held = {place.id for place in places if place.state == "present"}
    views = _indexed(opened, list(held))
    unindexed = [post for post in whole.posts if post.id in held and post.id not in views]
    shelf.load_payloads(post for post in unindexed if not post.payload)
    views |= {post.id: _from_payload(post) for post in unindexed}
    turns = _turns(places, views, len(order), page)
    return Shown(ConversationView(whole.id, turns, _texts(fields, whole.posts)), _replies(fields))


def _turns(places: list[Place], views: dict[str, PostView], size: int, page: int) -> Listing[Turn]:
    turns = [Turn(*place, views.get(place.id)) for place in places]
    return Listing(turns, size, page, size > page * POSTS_PER_PAGE)


def _with_response(shelf: Shelf, fields: Fields | None) -> Fields | None:
    if fields and (reference := bytes(fields.get(BRAND_RESPONSE, b""))).startswith(b'{"id":'):
        for node in shelf.nodes([msgspec.json.decode(reference)["id"]]).values():
            fields[BRAND_RESPONSE] = node.post
    return fields


def _replies(fields: Fields | None) -> dict[str, Reply]:
    posts = ((name, value) for name, value in (fields or {}).items() if isinstance(value, Post))
    return {name: Reply(post.id, user_text(post.author)) for name, post in posts}


def _texts(fields: Fields | None, posts: list[Post]) -> dict[str, str] | None:
    def text(value: object) -> str:
        if isinstance(value, msgspec.Raw) and bytes(value).startswith(b"["):
            value = msgspec.json.decode(value, type=list[msgspec.Raw])
        if isinstance(value, list) and len(value) > _LISTED:
            return f"{field_text(value[:_LISTED], posts)} and {len(value) - _LISTED:,} more"
        return field_text(value, posts)

    return {name: text(value) for name, value in fields.items()} if fields else None


def _from_payload(post: Post) -> PostView:
    view = PostView(post.id, time_of(post.time_ms), post.author.screen_name, None, "", "", None)
    with suppress(BadRecord):
        content = parse_content(post.payload)
        view.text, view.kind, view.name = content.text, content.kind, content.author_name
    return view
