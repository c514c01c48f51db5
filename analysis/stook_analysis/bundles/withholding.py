"""Keeping what a bundle's collection withholds out of its pruned files and summaries."""

import hashlib
from functools import cached_property
from pathlib import Path

import msgspec

from stook_analysis.bundles.pruned_files import EXACT_IN_FLOATS, Row, could_be_rounded
from stook_archive.post import Post, User
from stook_archive.reading import Content
from stook_archive.withheld import withheld_in


class Withholding:
    """A repost goes with its original, whose words it repeats."""

    def __init__(self, collection_folder: Path) -> None:
        self._withheld = withheld_in(collection_folder)

    @property
    def fingerprint(self) -> bytes:
        """Empty while nothing is withheld."""
        names = msgspec.json.encode(self._withheld.names)
        return hashlib.sha256(names).hexdigest().encode() if self._withheld else b""

    def hides(self, content: Content) -> bool:
        withheld = self._withheld
        if not withheld:
            return False
        return (
            withheld.has_post(content.post)
            or bool(content.reposted and withheld.has_post(content.reposted.post))
            or withheld.has_original(content.reposted_id, content.reposted_author, content.text)
        )

    def hides_row(self, row: Row) -> bool:
        return bool(self._withheld) and (
            self._hides(row.id, row.u, row.uid)
            or self._hides(row.rt_id, row.rt_u, row.rt_uid)
            or self._withheld.has_original(str(row.rt_id or ""), None, row.text or "")
        )

    def _hides(
        self, post_id: float | str | None, handle: str | None, uid: float | str | None
    ) -> bool:
        author = User(handle, None if uid is None else str(uid))
        if self._withheld.has_post(Post(str(post_id), 0, author, None, None, None, (), b"")):
            return True
        numbers = (one for one in (post_id, uid) if isinstance(one, int | float))
        return any(could_be_rounded(one) and float(one) in self._rounded for one in numbers)

    @cached_property
    def _rounded(self) -> set[float]:
        """The long ids as SMET's pruned files have them."""
        numbers = (
            int(name) for name in self._withheld.names if name.isdecimal() and len(name) < 21
        )
        return {float(number) for number in numbers if number > EXACT_IN_FLOATS}
