"""Accounts and posts, in the ways that people write them."""

import re
from urllib.parse import unquote

from stook_archive.formats.bluesky import POSTS
from stook_messages.errors import BadMessage

_ACTOR = r"(did:[a-z]+:[\w.:%-]+|[a-z0-9][a-z0-9.-]{0,252})"
_PAGE = r"(?:https?://)?[\w.-]+/profile/@?"
_ACCOUNT = re.compile(rf"(?:{_PAGE}|at://|@)?{_ACTOR}(?:[/?#].*)?", re.I | re.A)
_POST = re.compile(
    rf"(?:{_PAGE}|at://){_ACTOR}/(?:post|{re.escape(POSTS)})/([\w.:~-]+)(?:[/?#].*)?", re.I | re.A
)
# Bluesky's app wraps a handle in these when it is copied.
_DIRECTION_MARKS = dict.fromkeys([0x200E, 0x200F, *range(0x202A, 0x202F), *range(0x2066, 0x206A)])


def account(text: str) -> str | None:
    """A DID, or a handle in lower case."""
    found = _ACCOUNT.fullmatch(_clean(text))
    return _actor(found[1]) if found else None


def post(text: str) -> tuple[str, str]:
    """The account and the record key."""
    if not (found := _POST.fullmatch(_clean(text))):
        raise BadMessage(f"{text[:100]!r} is neither a Bluesky post's URL nor its AT URI")
    return _actor(found[1]), found[2]


def post_uri(did: str, key: str) -> str:
    return f"at://{did}/{POSTS}/{key}"


def listed(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _clean(text: str) -> str:
    text = text.translate(_DIRECTION_MARKS).strip()
    return unquote(text) if "/did%3a" in text.lower() else text


def _actor(name: str) -> str:
    if name.startswith("did:"):
        return name
    return name.lower() if "." in name else f"{name.lower()}.bsky.social"
