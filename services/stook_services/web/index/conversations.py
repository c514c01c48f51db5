"""Summing up the store's conversations, for the posts that are new to the index or have left it."""

import sqlite3
from collections.abc import Iterable, Iterator

from stook_analysis.threads import Placeholder, build_conversations
from stook_archive.formats.withheld import tombstone
from stook_archive.post import Post
from stook_archive.store.shelf import Shelf
from stook_archive.withheld import Withheld
from stook_services.web.index.database import fact, note

_IDS_AT_ONCE = 10_000


def sum_up_conversations(db: sqlite3.Connection, shelf: Shelf, withheld: Withheld) -> None:
    """Posts that the store does not have yet wait for its next change."""
    has_moved = fact(db, "unthreaded") and fact(db, "store_version") != shelf.version
    if not (has_moved or fact(db, "threading")):
        return
    query, last = f"SELECT id FROM unthreaded WHERE id > ? ORDER BY id LIMIT {_IDS_AT_ONCE}", ""
    while ids := [post_id for (post_id,) in db.execute(query, (last,))]:
        last = ids[-1]
        members = shelf.members(node.thread for node in shelf.nodes(ids).values())
        posts = [node.post for node in members.values() if node.post]
        shown = (tombstone(p) if withheld and withheld.has_post(p) else p for p in posts)
        done = sorted((post.id,) for post in posts)
        with db:
            db.executemany("DELETE FROM unthreaded WHERE id = ?", done)
            db.executemany("DELETE FROM conversations WHERE first = ?", done)
            db.executemany("INSERT INTO conversations VALUES (?, ?, ?, ?)", _summaries(shown))
    with db:
        (waiting,) = db.execute("SELECT count(*) FROM unthreaded JOIN posts USING (id)").fetchone()
        (listed,) = db.execute("SELECT count(*) FROM conversations").fetchone()
        note(db, threading=False, store_version=shelf.version)
        note(db, unthreaded=waiting, conversations=listed)


def _summaries(posts: Iterable[Post]) -> Iterator[tuple[str, int, int, int]]:
    for conversation in build_conversations(posts):
        if len(conversation.posts) > 1:
            held = [post for post in conversation.posts if not isinstance(post, Placeholder)]
            people = {post.author.user_id or post.author.screen_name for post in held}
            yield held[0].id, len(conversation.posts), len(people), held[-1].time_ms
