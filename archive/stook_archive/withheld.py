"""What a collection withholds: posts that were deleted, and posts and accounts that it forgot.

The reader applies this to every WARC of a collection by itself. Only what is kept elsewhere, such
as a table derived earlier, has to ask. To forget, call `stook_services.forgetting.forget`.
"""

import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from stook_archive.post import Post, User

if TYPE_CHECKING:
    from stook_archive.ledger import Entry
    from stook_archive.settings import Settings

LEDGER_NAME = "ledger.jsonl"
LOCAL_ID = "/api/v1/statuses/"  # joins a Mastodon server to its own id of a status
NO_SERVER = "mastodon:"
_REPOST_OF = re.compile(r"RT @(\w+):")
_TOP = re.compile(r"\d{4}|\.work")
_OWN_STATUS = re.compile(r"(https?://[^/]+)/(?:ap/)?users/[^/]+/statuses/(\d+)")
_MODULUS = 2**63  # so that a fingerprint is an integer in any store


class Roll:
    """Names of one kind, in the order that they came, for telling what has changed.

    A count is not enough: a restored ledger, or a new policy, may give as many other names.
    A fingerprint is a sum of hashes: 0 for no names, and the same in any order.
    """

    def __init__(self, kind: bytes) -> None:
        self.names: list[str] = []
        self._kind = kind  # an account may have the id of a post
        self._summed = 0, 0

    @property
    def fingerprint(self) -> int:
        return self._sum()[1]

    def since(self, earlier: int) -> tuple[list[str] | None, int]:
        """The names added since a fingerprint, or None if it is not of their past; and today's."""
        count, now = self._sum()
        start, total = (count, now) if earlier else (0, 0)
        hashes = self._hashes(map(self.names.__getitem__, reversed(range(start))))
        while start and total != earlier:
            start, total = start - 1, (total - next(hashes)) % _MODULUS
        return self.names[start:count] if total == earlier else None, now

    def _sum(self) -> tuple[int, int]:
        """Only new names cost anything. Another thread may be adding some."""
        count, total = self._summed
        if new := self.names[count:]:
            count, total = count + len(new), (total + sum(self._hashes(new))) % _MODULUS
            self._summed = count, total
        return count, total

    def _hashes(self, names: Iterable[str]) -> Iterator[int]:
        from hashlib import blake2b

        for name in names:
            data = self._kind + name.encode(errors="surrogatepass")
            yield int.from_bytes(blake2b(data).digest()[:8])


class Withheld:
    """False while nothing is withheld. It only ever grows."""

    def __init__(self, posts: Iterable[str] = (), accounts: Iterable[str] = ()) -> None:
        self.posts: set[str] = set()  # ids and aliases
        self.accounts: set[str] = set()  # ids, and handles as @handle in lower case
        self.names: list[str] = []  # both, in the order that they came
        self.post_roll, self.account_roll = Roll(b"p"), Roll(b"a")
        self._local_ids: set[str] = set()
        self.add(posts, accounts)

    def __bool__(self) -> bool:
        return bool(self.names)

    def add(self, posts: Iterable[str], accounts: Iterable[str]) -> None:
        kinds = (self.posts, self.post_roll, posts), (self.accounts, self.account_roll, accounts)
        for known, roll, names in kinds:
            for name in names:
                if name not in known:
                    known.add(name)
                    self.names.append(name)
                    if LOCAL_ID in name:
                        self._local_ids.add(name.rpartition("/")[2])
                    roll.names.append(name)  # last, so that a fingerprint is never ahead

    def has_id(self, post_id: str) -> bool:
        """A Mastodon id whose server nobody named matches the same number on any server."""
        if post_id in self.posts:
            return True
        if post_id.startswith(NO_SERVER):
            return post_id.removeprefix(NO_SERVER) in self._local_ids
        return LOCAL_ID in post_id and NO_SERVER + post_id.rpartition("/")[2] in self.posts

    def has_account(self, user: User | None) -> bool:
        if user is None or not self.accounts:
            return False
        handle = user.screen_name and f"@{user.screen_name.lower()}"
        return user.user_id in self.accounts or handle in self.accounts

    def has_post(self, post: Post) -> bool:
        """By any of its ids, or by its author."""
        return any(map(self.has_id, ids_of(post))) or self.has_account(post.author)

    def has_original(self, reposted_id: str | None, author: User | None, text: str) -> bool:
        """A repost is nothing but the original's words, and its `text` may alone say whose."""
        if not reposted_id:
            return False
        named = _REPOST_OF.match(text)
        authors = author, User(named[1], None) if named else None
        return self.has_id(reposted_id) or any(map(self.has_account, authors))


def fingerprint(withheld: Withheld) -> int:
    """Keep it with what was derived, to tell later whether the same is withheld."""
    return joined((withheld.post_roll.fingerprint, withheld.account_roll.fingerprint))


def joined(fingerprints: Iterable[int]) -> int:
    return sum(fingerprints) % _MODULUS


def ids_of(post: Post) -> list[str]:
    """All that a notice or a person may call a post."""
    ids = [post.id, *post.aliases]
    if post.id.startswith("at://") and (handle := post.author.screen_name):
        ids.append(f"at://{handle}/{post.id[5:].partition('/')[2]}")  # as its link names it
    elif post.aliases and (own := _OWN_STATUS.fullmatch(post.id)):
        ids.append(own[1] + LOCAL_ID + own[2])  # on its home server
    return ids


def withheld_by(settings: "Settings", collection_id: str) -> Withheld:
    """What a collection withholds now. Nothing, if the home does not know it."""
    from stook_archive.collection import known_folders

    parts = [part for part in map(withheld_in, known_folders(settings, collection_id)) if part]
    if len(parts) == 1 or (parts and all(part.names == parts[0].names for part in parts)):
        return parts[0]
    return Withheld(
        (name for part in parts for name in part.posts),
        (name for part in parts for name in part.accounts),
    )


def withheld_in(folder: Path) -> Withheld:
    """What a collection's folder withholds now. Only new lines of its ledger are read."""
    try:
        file = (folder / LEDGER_NAME).open("rb", buffering=0)
    except FileNotFoundError:
        return Withheld()
    with file, _lock:
        mark, follower = _followed.get(folder, (b"", None))
        if not (follower and follower.ledger.mark_in(file.fileno()) == mark):
            follower = _Follower(folder)
        withheld = follower.current()
        _followed[folder] = follower.ledger.mark_in(file.fileno()), follower
        return withheld


def collection_of(warc: Path) -> Path | None:
    """The folder of the collection that a WARC is filed in, or is being written in."""
    if warc.name.endswith((".warc.gz", ".warc.gz.open")):
        level = 1 if warc.suffix == ".open" else 4
        # Old years may be links to another disk, and a link elsewhere may lead here.
        for above in (warc.absolute().parents, warc.resolve().parents):
            is_placed = len(above) > level and _TOP.fullmatch(above[level - 1].name)
            if is_placed and (above[level] / LEDGER_NAME).is_file():
                return above[level].resolve()
    return None


class _Follower:
    def __init__(self, folder: Path) -> None:
        from stook_archive.ledger import Ledger, StaleIndex
        from stook_archive.ledger_index import Index, Topic

        self._forgotten, self._all = Withheld(), Withheld()
        self._keeps_deleted = False
        path, start = folder / LEDGER_NAME, None
        with suppress(StaleIndex):
            if index := Index.existing(path):
                for _, entry in [*index.entries(Topic.WITHHELD), *index.last(Topic.POLICY)]:
                    self._apply(entry)
                start = index.end
        self.ledger = Ledger(path, only=("withheld", "policy"), start=start)

    def current(self) -> Withheld:
        for entry in self.ledger.unread():
            self._apply(entry)
        return self._forgotten if self._keeps_deleted else self._all

    def _apply(self, entry: "Entry") -> None:
        from stook_archive.ledger import Policy, Withholding

        if isinstance(entry, Policy):
            self._keeps_deleted = entry.keep_deleted
        elif isinstance(entry, Withholding):
            self._all.add(entry.posts, entry.accounts)
            if entry.cause == "forgotten":
                self._forgotten.add(entry.posts, entry.accounts)


_lock = threading.Lock()
_followed: dict[Path, tuple[bytes, _Follower]] = {}
