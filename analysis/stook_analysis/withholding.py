"""Withholding posts that were stored before they were deleted or forgotten."""

import logging
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from stook_analysis.indexing import WarcIndexer
from stook_analysis.threads import Conversation, Placeholder, build_conversations
from stook_archive.collection import Collection
from stook_archive.formats.withheld import tombstone
from stook_archive.post import Post
from stook_archive.store import Row, Store, Table
from stook_archive.store.interface import batched
from stook_archive.store.shelf import Shelf
from stook_archive.withheld import LOCAL_ID, Withheld, withheld_in

log = logging.getLogger(__name__)

_POSTS_AT_ONCE = 20_000


def withhold_in(conversation: Conversation, withheld: Withheld) -> Conversation | None:
    """What may be shown of a stored conversation, with its payloads: itself, if all of it.

    The store is thus never trusted to have caught up with the ledger.
    """
    from stook_archive.care.scrubbing import as_withheld

    held = [p for p in conversation.posts if p.withheld or not isinstance(p, Placeholder)]
    shown = [as_withheld(post, withheld) for post in held]
    if all(new is old for new, old in zip(shown, held, strict=True)):
        return conversation
    plain = (tombstone(post) if post.withheld else post for post in shown)
    return next(iter(build_conversations(plain)), None)


def catch_up(store: Store, collection: str, folder: Path, indexer: WarcIndexer) -> None:
    """Take out the posts that the ledger has named since the last time, as news of `indexer`."""
    if not (withheld := withheld_in(folder)):
        return
    shelf, key = Shelf(store, collection), f"withheld posts {folder}"
    mark = next(iter(store.get(shelf.part, Table.WARCS, [key])), Row(key, 0, b"0"))
    new, now = withheld.post_roll.since(earlier := int(mark.data))
    if new is None:  # the ledger has been restored, or has another policy
        new = list(withheld.post_roll.names)
    aliases = shelf.aliases(name for name in new if LOCAL_ID in name)
    same = {key for key, up in aliases.items() if key == up}
    nodes = shelf.nodes([*new, *same]).values()
    posts = [n.post for n in nodes if n.post and (n.post.id in same or withheld.has_post(n.post))]
    told = (post for post in indexer.withheld if any(map(withheld.has_id, post.aliases)))
    _name_by_uri(folder, {*same, *(post.id for post in told)} - withheld.posts)
    indexer.overrule([tombstone(post) for post in posts if not post.withheld])
    if now != earlier:
        store.put(shelf.part, Table.WARCS, [Row(key, mark.version + 1, b"%d" % now)])


def _name_by_uri(folder: Path, uris: Iterable[str]) -> None:
    """Mastodon announces one server's id of a post, and other servers' copies have other ids."""
    try:
        if uris:
            Collection(folder).withhold("deleted", sorted(uris), ())
    except OSError as error:
        log.warning("other servers' copies of deleted posts are not withheld: %s", error)


def withhold_stored(store: Store, collection: str, withheld: Withheld) -> None:
    """Look through every stored post, for authors and for copies inside other posts too."""
    from stook_archive.care.scrubbing import as_withheld

    shelf = Shelf(store, collection)
    held = (node.post for node in shelf.all_nodes().values() if node.post)
    for batch in batched(sorted(held, key=lambda post: post.block), _POSTS_AT_ONCE):
        shelf.load_payloads(batch)
        changed: list[Post] = [
            new for old in batch if (new := as_withheld(old, withheld)) is not old
        ]
        WarcIndexer(store, collection, "withheld", datetime.now(UTC)).overrule(changed)
        for post in batch:
            post.payload = b""
