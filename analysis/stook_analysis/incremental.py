"""How stored threads change when posts arrive.

A stored thread that a new post touches is shrunk to its root and the members touched, and the
batch rules run on that sketch. So the work follows the new posts, not the size of the threads.
When threads merge, the smaller take the label of the largest.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from stook_analysis.aliases import Aliases
from stook_analysis.threads import NOBODY, Conversation, Placeholder, link_posts
from stook_archive.post import Post
from stook_archive.store.shelf import Node, Shelf, StoredPost, Thread


@dataclass
class Plan:
    nodes: dict[str, Node | None] = field(default_factory=dict)
    threads: dict[str, Thread | None] = field(default_factory=dict)
    moves: dict[str, str] = field(default_factory=dict)  # the new label of each merged thread
    updated: list[str] = field(default_factory=list)
    retired: list[str] = field(default_factory=list)
    aliases: dict[str, str] = field(default_factory=dict)


def wins(warc: str, held: Node | None) -> bool:
    """Whether a copy from `warc` replaces what is held. Each WARC is read in order."""
    return held is None or held.post is None or warc < held.post.warc


def plan_arrival(shelf: Shelf, arrivals: Sequence[StoredPost]) -> Plan:
    """What to commit. It raises KeyError if a commit by someone else is half visible."""
    relinked, aliases = _relink(shelf, [post for post in arrivals if post.aliases])
    offered = {post.id: post for post in arrivals if not post.aliases} | relinked
    held = shelf.nodes([*offered, *(p.parent_id for p in offered.values() if p.parent_id)])
    new = {key: post for key, post in offered.items() if wins(post.warc, held.get(key))} | relinked
    linked = [*new, *(post.parent_id for post in new.values() if post.parent_id)]
    touched = {key: held[key] for key in linked if key in held}
    threads = shelf.threads(node.thread for node in touched.values())

    # A copy that differs in its link or time, or a new cycle, needs the whole thread.
    reopen = {
        node.thread
        for key, node in touched.items()
        if node.post and key in new and _link(node.post) != _link(new[key])
    }
    opened: dict[str, Node] = {}
    whole: set[str] = set()
    while True:
        opened |= shelf.members(reopen)
        whole |= reopen
        sketch, labels = _sketch(new, touched, threads, whole)
        reloaded = (node.post for key, node in opened.items() if node.post and key not in new)
        conversations = link_posts([*sketch, *new.values(), *reloaded])
        cycles = (found for found in conversations if found.root.parent_id is not None)
        reopen = {labels[post.id] for found in cycles for post in found.posts if post.id in labels}
        if not reopen:
            break

    plan = Plan(dict.fromkeys(opened), dict.fromkeys(threads), aliases=aliases)
    for conversation in conversations:
        _place(plan, conversation, new, labels, threads)
    roots = set(plan.updated)
    plan.retired = [thread.root for thread in threads.values() if thread.root not in roots]
    return plan


def _relink(
    shelf: Shelf, copies: Sequence[StoredPost]
) -> tuple[dict[str, StoredPost], dict[str, str]]:
    """The posts, new or held, that copies with aliases change; and the aliases that they add."""
    if not copies:
        return {}, {}
    held = {key: n.post for key, n in shelf.nodes(copy.id for copy in copies).items() if n.post}
    seen = [*held.values(), *copies]
    known = shelf.aliases(key for p in seen for key in (p.id, p.parent_id, *p.aliases) if key)
    aliases, winners = Aliases(known), dict[str, StoredPost]()
    for post in seen:
        aliases.add(post)
        if post.warc < winners.setdefault(post.id, post).warc:
            winners[post.id] = post
    added = {key: up for key, up in aliases.above.items() if known.get(key) != up}
    # Held replies may name their parent by an id that has just given way to a better one.
    outdated = {key for key, up in added.items() if key != up and known.get(key, key) == key}
    for key, node in shelf.members({n.thread for n in shelf.nodes(outdated).values()}).items():
        if node.post and node.post.parent_id in outdated:
            winners.setdefault(key, held.setdefault(key, node.post))
    linked = map(aliases.linked, winners.values())
    return {post.id: post for post in linked if post != held.get(post.id)}, added


def _link(post: Post) -> tuple[str | None, int]:
    return post.parent_id, post.time_ms


def _sketch(
    new: Mapping[str, StoredPost],
    touched: Mapping[str, Node],
    threads: Mapping[str, Thread],
    whole: set[str],
) -> tuple[list[Post], dict[str, str]]:
    """Stand-ins for stored members, each directly under its root, and every one's label."""
    parents: dict[str, str | None] = {}
    labels: dict[str, str] = {}
    for key, node in touched.items():
        if node.thread not in whole:
            root = threads[node.thread].root
            parents[key], parents[root] = root, None
            labels[key] = labels[root] = node.thread
    # A root that was missing and has now arrived speaks for itself.
    sketch = [
        Post(key, 0, NOBODY, parent, None, None, (), b"")
        for key, parent in parents.items()
        if key not in new or touched[key].post
    ]
    return sketch, labels


def _place(
    plan: Plan,
    conversation: Conversation,
    new: Mapping[str, StoredPost],
    labels: Mapping[str, str],
    threads: Mapping[str, Thread],
) -> None:
    label, size = conversation.root.id, 0
    if labels and (merged := {labels[p.id] for p in conversation.posts if p.id in labels}):
        label = max(merged, key=lambda other: threads[other].size)
        size = sum(threads[other].size for other in merged)
        plan.moves.update((other, label) for other in merged if other != label)
    for post in conversation.posts:
        size += post.id not in labels
        if isinstance(post, StoredPost):
            plan.nodes[post.id] = Node(label, post)
        elif isinstance(post, Placeholder):
            plan.nodes[post.id] = Node(label, None)
        elif post.id in new:
            plan.nodes[post.id] = Node(label, new[post.id])
    plan.threads[label] = Thread(conversation.root.id, size)
    plan.updated.append(conversation.root.id)
