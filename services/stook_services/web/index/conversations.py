"""Summing up the store's conversations, for the posts that are new to the index or have left it."""

import sqlite3

from stook_analysis.threads import Placeholder, build_conversations
from stook_archive.formats.withheld import tombstone
from stook_archive.store.shelf import Shelf
from stook_archive.withheld import Withheld
from stook_services.web.index.database import fact, note
from stook_services.web.index.trees import POSTS_PER_PAGE, keep_pages

_IDS_AT_ONCE = 10_000


def sum_up_conversations(db: sqlite3.Connection, shelf: Shelf, withheld: Withheld) -> None:
    """Posts that the store does not have yet wait for its next change."""
    if fact(db, "store_generation") != shelf.state.generation:
        _start_again(db, shelf)
    has_moved = fact(db, "unthreaded") and fact(db, "store_version") != shelf.version
    if not (has_moved or fact(db, "threading")):
        return
    query, last = f"SELECT id FROM unthreaded WHERE id > ? ORDER BY id LIMIT {_IDS_AT_ONCE}", ""
    while ids := [post_id for (post_id,) in db.execute(query, (last,))]:
        last = ids[-1]
        _sum_up(db, shelf, {node.thread for node in shelf.nodes(ids).values()}, withheld)
    with db:
        (waiting,) = db.execute("SELECT count(*) FROM unthreaded JOIN posts USING (id)").fetchone()
        (listed,) = db.execute("SELECT count(*) FROM conversations").fetchone()
        note(db, threading=False, store_version=shelf.version)
        note(db, unthreaded=waiting, conversations=listed)


def _start_again(db: sqlite3.Connection, shelf: Shelf) -> None:
    """A rebuilt store may have other threads, as after a restore."""
    with db:
        db.execute("INSERT OR IGNORE INTO unthreaded SELECT id FROM posts")
        for table in ("conversations", "pages", "paged"):
            db.execute(f"DELETE FROM {table}")
        note(db, store_generation=shelf.state.generation, threading=True)


def _sum_up(db: sqlite3.Connection, shelf: Shelf, labels: set[str], withheld: Withheld) -> None:
    # In this order, the posts are at least as new as the version that they are kept under.
    threads, members = shelf.threads(labels), shelf.members(labels)
    posts = [node.post for node in members.values() if node.post]
    hidden = {p.id for p in posts if not p.withheld and withheld.has_post(p)} if withheld else ()
    not_caught_up = {members[post_id].thread for post_id in hidden}
    found = build_conversations(tombstone(post) if post.id in hidden else post for post in posts)
    done = sorted((post.id,) for post in posts)
    with db:
        db.executemany("DELETE FROM unthreaded WHERE id = ?", done)
        db.executemany("DELETE FROM conversations WHERE first = ?", done)
        for whole in (each for each in found if len(each.posts) > 1):
            held = [post for post in whole.posts if not isinstance(post, Placeholder)]
            people = {post.author.user_id or post.author.screen_name for post in held}
            summary = held[0].id, len(whole.posts), len(people), held[-1].time_ms
            db.execute("INSERT INTO conversations VALUES (?, ?, ?, ?)", summary)
            label = members[held[0].id].thread
            if (
                len(whole.posts) > POSTS_PER_PAGE
                and label in threads
                and label not in not_caught_up
            ):
                keep_pages(db, whole, label, threads[label].version)
