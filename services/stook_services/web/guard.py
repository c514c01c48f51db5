"""Who may reach the console, and what a browser may do with its pages."""

import base64
import binascii
import hmac
import ipaddress
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from stook_archive.settings import Settings
from stook_messages.errors import StookError

DEFAULT_PORT = 8470
_SHORTEST_PASSWORD = 12
HEADERS = {
    "content-security-policy": "default-src 'none'; style-src 'self'; img-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",  # a post may be forgotten at any time
}


@dataclass(frozen=True)
class Access:
    host: str
    names: frozenset[str]  # that a Host header may have, beside any IP address
    password: str = field(repr=False)

    @classmethod
    def configured(cls, settings: Settings, host: str | None) -> "Access":
        def text(name: str) -> str:
            return settings.variables.get(name, "").strip()

        host = (host or text("STOOK_WEB_HOST") or "127.0.0.1").strip("[]").lower()
        password, address = text("STOOK_WEB_PASSWORD"), _address(host)
        if not (password or host == "localhost" or (address and address.is_loopback)):
            raise StookError(f"others could reach the console on {host}; set STOOK_WEB_PASSWORD")
        if password and len(password) < _SHORTEST_PASSWORD:
            raise StookError(f"STOOK_WEB_PASSWORD needs at least {_SHORTEST_PASSWORD} characters")
        names = {_name(name.strip()) for name in text("STOOK_WEB_NAMES").split(",")}
        return cls(host, frozenset({"localhost", host, *names} - {""}), password)

    def refusal(self, method: str, path: str, headers: Mapping[str, str]) -> tuple[int, str] | None:
        """The status and the reason, for a request that must not be answered."""
        host = headers.get("host", "")
        # A stranger's name that resolves to this machine would share our origin; a number cannot.
        if _name(host) not in self.names and not _address(_name(host)):
            return 421, "The console does not answer to this name; add it to STOOK_WEB_NAMES."
        if method not in ("GET", "HEAD") and _is_cross_site(headers):
            return 403, "Another site may not change anything here."
        if self.password and path != "/healthz" and not self._has_password(headers):
            return 401, "Give STOOK_WEB_PASSWORD as the password, with any user name."
        return None

    def _has_password(self, headers: Mapping[str, str]) -> bool:
        scheme, _, encoded = headers.get("authorization", "").partition(" ")
        with suppress(binascii.Error, ValueError):
            given = base64.b64decode(encoded).partition(b":")[2]
            return scheme.lower() == "basic" and hmac.compare_digest(given, self.password.encode())
        return False


def _is_cross_site(headers: Mapping[str, str]) -> bool:
    """Browsers send one of these two with every write. Other programs need neither."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2].lower() != headers["host"].lower()


def _name(host: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(host if "://" in host else f"//{host}")
        return "" if parts.username else parts.hostname or ""
    return ""


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with suppress(ValueError):
        return ipaddress.ip_address(name)
    return None
