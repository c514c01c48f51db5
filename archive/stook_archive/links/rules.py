"""Checking link rules, and the time buckets that they define."""

from datetime import datetime
from zoneinfo import ZoneInfo, available_timezones

from stook_archive.links.urls import Matcher
from stook_messages.errors import BadMessage
from stook_messages.harvest import LinkRules


def check_rules(rules: LinkRules) -> None:
    Matcher(rules)
    zone_of(rules)


def zone_of(rules: LinkRules) -> ZoneInfo:
    name = rules.newsroom_timezone
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        for known in available_timezones():
            if known.lower() == name.lower().replace(" ", "_"):
                return ZoneInfo(known)
    raise BadMessage(f"`newsroom_timezone`: {name[:60]!r} is no zone; write it like Europe/Lisbon")


def bucket_of(seconds: int, minutes: int, zone: ZoneInfo) -> int:
    """Buckets restart each local hour. Subtracting from the instant keeps a repeated hour apart."""
    local = datetime.fromtimestamp(seconds, zone)
    return seconds - local.minute % minutes * 60 - local.second
