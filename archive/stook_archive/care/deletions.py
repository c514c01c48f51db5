"""The platforms' notices that a post or an account was deleted."""

from typing import Any

import msgspec

from stook_archive.formats.base import Source
from stook_archive.formats.bluesky import POSTS
from stook_archive.reading.chunks import Chunk
from stook_archive.reading.records import is_json
from stook_archive.reading.walking import Walk
from stook_archive.withheld import LOCAL_ID, NO_SERVER

_SIGN = b'"delete'


class Deletions(msgspec.Struct):
    posts: list[str] = []
    accounts: list[str] = []

    def add(self, more: "Deletions") -> None:
        self.posts += more.posts
        self.accounts += more.accounts


def deletions_in(text: bytes) -> Deletions:
    return _Notices(text).found if _SIGN in text else Deletions()


class _Notices(Walk):
    def __init__(self, text: bytes) -> None:
        super().__init__(Chunk(Source(""), text))
        self.found = Deletions()
        self.walk()

    def take_run(self, position: int) -> int:
        """Pass over the lines before the next sign, if a record begins that line."""
        if (sign := self._data.find(_SIGN, position)) < 0:
            return len(self._data)
        return max(position, self._data.rfind(b'\n{"', position, sign) + 1)

    def take(self, record: bytes, offset: int) -> bool:
        if _SIGN not in record:
            return True
        try:
            self._note(msgspec.json.decode(record))
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return is_json(record)
        return True

    def _note(self, notice: Any) -> None:
        posts = self.found.posts
        match notice:
            case {"delete": {"status": {"id_str": str(key)} | {"id": int(key)}}}:
                posts += _number(key)
            case {"verb": "delete", "object": {"id": str(key)}}:  # Gnip
                posts += _number(key.rpartition(":")[2])
            case {"event": "delete", "payload": str(key) | int(key)} if str(key).isalnum():
                server = str(notice.get("instance") or "").lower().rstrip("/")
                posts.append(f"{server}{LOCAL_ID}{key}" if "://" in server else f"{NO_SERVER}{key}")
            case {"did": str(did), "commit": event} | {"payload": {"did": str(did)} as event}:
                self._note_bluesky(did, event)
            case {"did": str(did)}:
                self._note_bluesky(did, notice)

    def _note_bluesky(self, did: str, event: Any) -> None:
        match event:
            case {"operation": "delete", "collection": kind, "rkey": str(key)} if kind == POSTS:
                self.found.posts.append(f"at://{did}/{POSTS}/{key}")
            case {"account": {"status": "deleted"}} | {"status": "deleted"} if did[:4] == "did:":
                self.found.accounts.append(did)


def _number(key: str | int) -> list[str]:
    return [str(key)] if str(key).isdecimal() else []
