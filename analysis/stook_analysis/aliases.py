"""Posts that are known by several ids, as a Mastodon post has one on every server.

Each copy of a post shows that its id and its aliases name one post, and that its parent is the
parent of every other copy. The result depends on which copies were seen, never on their order.
"""

from collections.abc import Mapping
from typing import TypeVar

from msgspec.structs import replace

from stook_archive.post import Post

_P = TypeVar("_P", bound=Post)


class Aliases:
    """A union-find forest of ids. Each top is the post's own id or, while it is absent, the least.

    A top that points at itself is a post that has been seen.
    """

    def __init__(self, known: Mapping[str, str] | None = None) -> None:
        self.above = dict(known or {})
        self._parents: dict[str, str] = {}

    def add(self, copy: Post) -> None:
        above, own = self.above, copy.id
        if above.setdefault(own, own) != own and (False, own) < self._rank(top := self._top(own)):
            above[top] = above[own] = own
        for alias in copy.aliases:
            if above.setdefault(alias, own) != own:
                self._unite(own, alias)
        if copy.parent_id is not None:
            first = self._parents.setdefault(copy.id, copy.parent_id)
            if first != copy.parent_id:
                self._unite(first, copy.parent_id)

    def linked(self, post: _P) -> _P:
        """The post, naming its parent by the id that all replies to that parent then have."""
        parent_id = self._parents.get(post.id, post.parent_id)
        if parent_id is None or (top := self._top(parent_id)) == post.parent_id:
            return post
        return replace(post, parent_id=top)

    def _rank(self, top: str) -> tuple[bool, str]:
        return top not in self.above, top

    def _unite(self, one: str, other: str) -> None:
        one, other = self._top(one), self._top(other)
        if one != other:
            if self._rank(other) < self._rank(one):
                one, other = other, one
            self.above[other] = one

    def _top(self, name: str) -> str:
        above = self.above
        while (up := above.get(name, name)) != name:
            above[name] = name = above.get(up, up)  # halves the path for the next time
        return name
