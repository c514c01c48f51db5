"""The one place that finds credentials: in the message, the environment or an old tool's file."""

import re
from pathlib import Path

from msgspec.structs import asdict

from stook_archive.settings import Settings
from stook_messages.errors import StookError
from stook_messages.harvest import Credentials

_FIELDS = ("consumer_key", "consumer_secret", "access_token", "access_token_secret", "bearer_token")

_BUNDLE_KEYS = (
    "app_key",
    "access_token",
    "bluesky_identifier",
    "bluesky_password",
    "mastodon_access_token",
)
_FACEBOOK = ("app_", "temp_", "stable_")


def x_credentials(given: Credentials | None, settings: Settings) -> Credentials:
    """The first place that has any is used whole: values from two places are never mixed."""
    if given and any(_cleaned(asdict(given)).values()):
        return _complete(asdict(given), "the message's `credentials`")
    for prefix in ("TWITTER_", ""):
        found = _cleaned({name: settings.variables.get(prefix + name.upper()) for name in _FIELDS})
        if found["bearer_token"] or found["consumer_key"]:
            return _complete(found, f"the {prefix}CONSUMER_KEY-style variables")
    twurlrc = Path(settings.variables.get("HOME", "~")).expanduser() / ".twurlrc"
    if twurlrc.is_file():
        return read_twurlrc(twurlrc)
    raise StookError(
        "no X credentials: set TWITTER_BEARER_TOKEN in the environment or in .env, "
        "or put `credentials` in the message"
    )


def bluesky_credentials(given: Credentials | None, settings: Settings) -> tuple[str, str] | None:
    """An identifier and its password, if there is a login. Most of Bluesky needs none."""

    def variable(*names: str) -> str | None:
        return next(filter(None, (settings.variables.get(name) for name in names)), None)

    places = {
        "the message's `credentials` need both `identifier` and `password`": (
            (given.identifier, given.password) if given else (None, None)
        ),
        "set both BLUESKY_IDENTIFIER and BLUESKY_PASSWORD, or neither": (
            variable("BLUESKY_IDENTIFIER", "BLUESKY_HANDLE"),
            variable("BLUESKY_PASSWORD", "BLUESKY_APP_PASSWORD"),
        ),
    }
    for advice, values in places.items():
        identifier, password = ((value or "").strip() for value in values)
        if identifier and password:
            return identifier.removeprefix("@"), password
        if identifier or password:
            raise StookError(advice)
    return None


def facebook_credentials(given: Credentials | None, settings: Settings) -> Credentials:
    """A long-lived token, or a temporary one and the app that it can be exchanged with."""
    names = [name for name in Credentials.__struct_fields__ if name.startswith(_FACEBOOK)]
    values = _cleaned({name: getattr(given, name, None) for name in names})
    if not any(values.values()):
        values = _cleaned({n: settings.variables.get(f"FACEBOOK_{n.upper()}") for n in names})
    found = Credentials(**values)
    can_exchange = found.app_id and found.app_secret and found.temp_access_token
    if not (found.stable_access_token or can_exchange):
        raise StookError(
            "Facebook needs app_id, app_secret and temp_access_token, or a stable_access_token: "
            "in the config or message, or as FACEBOOK_APP_ID-style variables"
        )
    expiry = found.stable_access_token_expires_at or "0"
    if not (expiry.isdecimal() and len(expiry) < 12):
        raise StookError("stable_access_token_expires_at must be a Unix time, in seconds")
    return found


def read_twurlrc(path: Path) -> Credentials:
    """The default profile of twurl's file, or its only one."""
    from stook_archive.yaml_files import read_yaml

    document = read_yaml(path).value
    try:
        profiles = document["profiles"]
        if chosen := (document.get("configuration") or {}).get("default_profile"):
            name, key = chosen
        else:
            ((name, apps),) = profiles.items()
            (key,) = apps
        profile = profiles[name][key]
        values = {
            "consumer_key": profile.get("consumer_key", key),
            "consumer_secret": profile.get("consumer_secret"),
            "access_token": profile.get("token"),
            "access_token_secret": profile.get("secret"),
        }
        return _complete(values, str(path))
    except (AttributeError, KeyError, TypeError, ValueError):
        raise StookError(
            f"{path}: `configuration.default_profile` must name a user and key under `profiles`"
        ) from None


def read_bundle_credentials(path: Path) -> dict[str, Credentials]:
    """What a bundle's file holds, by platform. Any other platform's come from the usual places."""
    from stook_archive.yaml_files import read_yaml

    if not path.exists() or (file := read_yaml(path)).value is None:
        return {}
    if not isinstance(file.value, dict):
        raise file.error("expected lines such as `access_token: TOKEN`, with a space after `:`")
    values = {}
    for key, value in file.value.items():
        if (name := key.lower()) in _BUNDLE_KEYS and value is not None:
            if not (isinstance(value, str) and re.fullmatch(r"[ -~]*", value.strip())):
                raise file.error(f"`{name}` must be one line of plain text", key)
            values[name] = value.strip()
    if not values and not any(key.lower() in _BUNDLE_KEYS for key in file.value):
        raise file.error(f"expected some of the keys {', '.join(_BUNDLE_KEYS)}")
    if values.get("app_key") and not values.get("access_token"):
        raise file.error("`app_key` needs `access_token`, which is the app's bearer token")
    found = {
        "x": Credentials(bearer_token=values.get("access_token")),
        "bluesky": Credentials(
            identifier=values.get("bluesky_identifier"), password=values.get("bluesky_password")
        ),
        "mastodon": Credentials(access_token=values.get("mastodon_access_token")),
    }
    return {platform: given for platform, given in found.items() if any(asdict(given).values())}


def _cleaned(values: dict[str, str | None]) -> dict[str, str | None]:
    return {name: (value or "").strip() or None for name, value in values.items()}


def _complete(values: dict[str, str | None], place: str) -> Credentials:
    values = _cleaned(values)
    for name, value in values.items():
        if value and not (value.isascii() and value.isprintable()):
            raise StookError(f"{place}: {name} holds a character that no credential has")
    found = Credentials(**values)
    if not (found.bearer_token or (found.consumer_key and found.consumer_secret)):
        raise StookError(f"{place}: X needs a bearer token, or a consumer key and its secret")
    return found
