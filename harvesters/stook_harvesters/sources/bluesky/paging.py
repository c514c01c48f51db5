"""Paging a search by time, past a cap that the server does not mention. No I/O.

A window is one query with its cursors. When it ends, the next begins at the last post's instant,
whose posts it may have cut in two.
"""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

_CROWD = 100  # so many posts at one instant may be all that a window holds


class Place(Struct, frozen=True, omit_defaults=True):
    """Times are in Unix milliseconds."""

    until: int | None = None  # exclusive
    cursor: str | None = None
    edge: int | None = None  # the time of the last post
    ties: int = 0  # how many posts of that time are on disk
    passed: int = 0  # how many of those this window has given

    def resumed(self) -> "Place":
        """A cursor is an offset, which goes stale, so a later harvest goes on by time."""
        if self.edge is None or (self.until is not None and self.edge + 1 >= self.until):
            return self
        return Place(self.edge + 1, None, self.edge, self.ties)


class Step(NamedTuple):
    fresh: list[bool]  # for each post, whether no earlier window had it
    reached: int | None
    next: Place | None
    crowded: int | None  # an instant that had more posts than the server gives


def step(at: Place, times: Sequence[int | None], cursor: str | None, hits: int | None) -> Step:
    """Take in a page. A post with no usable time is put at the time of the one before."""
    edge, ties, passed, fresh = at.edge, at.ties, at.passed, []
    for time in times:
        if time is not None and (edge is None or time < edge):
            edge, ties, passed = time, 0, 0
        is_tie = time in (edge, None)
        passed += is_tie
        fresh.append(not is_tie or passed > ties)
        ties = max(ties, passed)
    # The window before stopped inside that instant, although there were older posts.
    crowded = at.edge if at.until == at.edge and edge != at.edge else None
    here = Place(at.until, None, edge, ties, passed)
    if cursor and cursor != at.cursor:
        return Step(fresh, edge, replace(here, cursor=cursor), crowded)
    if (lower := here.resumed()) != here:
        return Step(fresh, edge, lower, crowded)
    if edge is not None and at.until == edge + 1 and passed > 1:
        if passed >= _CROWD or (hits or 0) > passed:
            crowded = edge
        return Step(fresh, edge, Place(edge, None, edge, ties), crowded)
    return Step(fresh, edge, None, crowded)
