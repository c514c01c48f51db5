"""Account archives: scripts that each assign one JSON array, whose tweets name no author."""

import re

import msgspec
from msgspec import Raw, Struct
from msgspec.json import Decoder

from stook_archive.formats.base import ABSENT, Format, Page, with_field

ACCOUNT_FILE = "account.js"
_ASSIGNMENT = re.compile(rb"\s*(?:window\.YTD\.(\w+)\.part\d+|Grailbird\.data\.(tweets)_\w+) *=")
# The other scripts hold private messages, likes, deleted posts and settings.
_PUBLISHED = (b"tweet", b"tweets", b"community_tweet")


class _Entry(Struct, gc=False, forbid_unknown_fields=True):
    tweet: Raw
    user: Raw = ABSENT


class _Account(Struct, rename="camel"):
    account_id: str
    username: str
    account_display_name: str | None = None


class _AccountEntry(Struct):
    account: _Account


_decode_entry = Decoder(_Entry).decode


def json_start(head: bytes) -> int | None:
    """Where a file's JSON starts: 0 unless it is a script, None in a script without posts."""
    if not (script := _ASSIGNMENT.match(head)):
        return 0
    return script.end() if (script[1] or script[2]) in _PUBLISHED else None


def owner(account_script: bytes) -> bytes | None:
    """The archive's owner as a v1.1 user."""
    try:
        array = account_script.partition(b"=")[2]
        (entry,) = msgspec.json.decode(array, type=tuple[_AccountEntry])
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
    account = entry.account
    names = {"screen_name": account.username, "name": account.account_display_name}
    return msgspec.json.encode({"id_str": account.account_id, **names})


def _read(record: bytes) -> Page | None:
    try:
        entry = _decode_entry(record)
    except msgspec.ValidationError:
        return None
    tweet = bytes(entry.tweet)
    return Page([with_field(tweet, b"user", entry.user) if entry.user else tweet])


ENTRY = Format(_read)
