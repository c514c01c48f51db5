"""Servers, accounts and posts, as people write them in seeds."""

import re
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from stook_messages.errors import BadMessage

_DEFAULT_PORTS = {"https": 443, "http": 80}
_HOST = re.compile(r"[a-z0-9_.-]+|[0-9a-f:]+")
_ACCOUNT = re.compile(r"(?:acct:)?@?([\w.-]+)@([^@/\s]+)")
_PROFILE = re.compile(r"(?:/web|/deck)?/(?:@|users/)([\w.-]+(?:@[\w.:-]+)?)(?:/[a-z_]*)?")
_POST = re.compile(r".*/(?:statuses|notice|@[^/]+)/([0-9A-Za-z]{1,64})(?:/activity|/embed)?/?")


class Address(NamedTuple):
    server: str  # a base URL
    name: str  # of an account or a post, as that server knows it


def server_of(text: str) -> str:
    """The base URL of a host name or of any URL, always spelt the same way."""
    text = text.strip()
    try:
        url = urlsplit(text if "://" in text else f"https://{text}")
        host, port = (url.hostname or "").encode("idna").decode(), url.port
        if url.scheme not in _DEFAULT_PORTS or url.username or not _HOST.fullmatch(host):
            raise ValueError
    except ValueError:
        shown = text.rpartition("@")[2][:80]
        raise BadMessage(f"{shown!r}: a server is a host name or a base URL alone") from None
    host = f"[{host}]" if ":" in host else host
    return f"{url.scheme}://{host}" + (
        "" if port in (None, _DEFAULT_PORTS[url.scheme]) else f":{port}"
    )


def host_of(server: str) -> str:
    return server.partition("://")[2]


def is_within(server: str, parent: str) -> bool:
    """Whether `server` is `parent`, or an HTTPS server under its domain."""
    is_below = server.startswith("https://") and server.endswith(f".{host_of(parent)}")
    return server == parent or is_below


def account_address(text: str) -> Address:
    if found := _ACCOUNT.fullmatch(text):
        return Address(server_of(found[2]), found[1])
    if found := _PROFILE.fullmatch(_path(text)):
        return Address(server_of(text), found[1])
    raise BadMessage(f"{text[:80]!r} is neither user@instance nor the URL of a profile")


def post_address(text: str) -> Address | None:
    """None for a URL that does not hold the post's id on its server."""
    found = _POST.fullmatch(_path(text))
    return Address(server_of(text), found[1]) if found else None


def _path(url: str) -> str:
    return unquote(re.sub(r"^(?:\w+://)?[^/]*|[?#].*", "", url))
