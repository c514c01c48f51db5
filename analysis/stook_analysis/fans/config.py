"""`fans.yml`."""

import re
import zlib
from pathlib import Path
from typing import Any

import msgspec

from stook_analysis.fans.study import MAX_WINDOW, Study, checked_name, threshold_named
from stook_archive.yaml_files import YamlFile, as_boolean, read_yaml
from stook_messages.errors import StookError

_KEYS = ("account", "platform", "name", "window", "threshold", "wordpress", "sections", "topics")
_PLATFORMS = {"x": "twitter", "twitter": "twitter", "bluesky": "bluesky", "mastodon": "mastodon"}
_ACCOUNTS = {
    "twitter": r"(?:(?:https?://)?(?:\w+\.)?(?:twitter|x)\.com/)?@?(\w{1,15})/?(?:\?.*)?",
    "bluesky": r"(?:(?:https?://)?bsky\.app/profile/)?@?(did:[\w.:%-]+|[\w-]+(?:\.[\w-]+)+)/?",
    "mastodon": r"@?([\w.-]+)@([\w.:-]+)|(?:https?://)?(?P<host>[\w.:-]+)/@([\w.-]+)/?",
}


def read_config(path: Path) -> Study:
    file = read_yaml(path)
    if not isinstance(file.value, dict):
        raise file.error("expected settings, such as `account: NAME`")
    fields: dict[str, Any] = {}
    for spelt, value in file.value.items():
        if (key := spelt.strip().lower()) not in _KEYS:
            raise file.error(f"unknown setting; the settings are {', '.join(_KEYS)}", spelt)
        try:
            if value is not None:
                fields[key] = _value(key, value)
        except StookError as error:
            raise file.error(f"`{key}`: {error}", spelt) from None
    fields["platform"], fields["account"] = _account(file, fields)
    fields.setdefault("name", re.sub(r"[^\w-]+", "-", fields["account"])[:80])
    digest = zlib.crc32(msgspec.json.encode(fields, order="sorted"))
    return Study(**fields, config=f"{digest:x}")


def _value(key: str, value: object) -> object:
    if key in ("sections", "topics"):
        names = value.split(",") if isinstance(value, str) else value
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise StookError("expected a list of taxonomies, such as [category, desk]")
        return tuple(name.strip().lower() for name in names)
    if not isinstance(value, str):
        raise StookError("expected one value")
    text = value.strip()
    match key:
        case "window":
            digits = re.sub(r"[, _]", "", text)[:9]
            if not (digits.isdecimal() and 1 <= int(digits) <= MAX_WINDOW):
                raise StookError(f"expected a number of posts from 1 to {MAX_WINDOW}")
            return int(digits)
        case "threshold":
            return threshold_named(text)
        case "platform":
            if text.lower() not in _PLATFORMS:
                raise StookError("expected x, bluesky or mastodon")
            return _PLATFORMS[text.lower()]
        case "wordpress":
            return _wordpress(text)
    return checked_name(text) if key == "name" else text.lower()


def _wordpress(text: str) -> str:
    if text.lower() == "auto" or as_boolean(text) is not None:
        return "off" if as_boolean(text) is False else "auto"
    if not re.fullmatch(r"https?://[^\s@?#]+", text):
        raise StookError("expected auto, off, or the URL of the site or its API")
    return text.rstrip("/")


def _account(file: YamlFile, fields: dict[str, Any]) -> tuple[str, str]:
    """The spelling of an account tells its platform."""
    for platform, pattern in _ACCOUNTS.items():
        found = re.fullmatch(pattern, fields.get("account", "")[:300], re.ASCII)
        if found and fields.get("platform", platform) == platform:
            parts = [part for part in found.groups() if part]
            return platform, "@".join(parts[::-1] if found.groupdict().get("host") else parts)
    raise file.error(
        "`account` must be like NAME on X, name.bsky.social on Bluesky, or name@server on Mastodon",
        "account",
    )
