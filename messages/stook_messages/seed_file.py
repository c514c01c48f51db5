"""Start messages as people and Social Feed Manager write them: bare or wrapped, loosely typed."""

import hashlib
from collections.abc import Collection
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

import msgspec
from msgspec.structs import replace

from stook_messages.errors import BadMessage
from stook_messages.harvest import Credentials, HarvestStart, LinkRules, Options, Seed
from stook_messages.routing import HARVEST_TYPES, start_key
from stook_messages.wire import decode

_BOM = b"\xef\xbb\xbf"


def unwrap(body: bytes) -> tuple[str | None, dict[str, Any]]:
    """The routing key, if there is one, and the fields of a bare or wrapped message."""
    fields = decode(body.removeprefix(_BOM), dict[str, Any])
    if not isinstance(fields.get("message"), dict):
        return None, fields
    key = fields.get("routing_key")
    if not isinstance(key, str | None):
        raise BadMessage("`routing_key` must be text")
    return key, fields["message"]


def read_start(body: bytes, routing_key: str | None = None) -> tuple[str, HarvestStart]:
    """The routing key and the checked start message. Each seed gets an id."""
    key, fields = unwrap(body)
    key = routing_key or key
    _check_places(fields)
    try:
        fields = tidy_fields(fields, HarvestStart.__struct_fields__)
        start = msgspec.convert(fields, HarvestStart, strict=False)
    except msgspec.ValidationError as error:
        raise BadMessage(str(error)) from None
    start = replace(start, type=start.type.strip().lower())
    _check(start)
    if key and not (key.startswith("harvest.start.") and key.isascii() and len(key) < 200):
        raise BadMessage("`routing_key` must begin with harvest.start.")
    return key or start_key(start.type), replace(start, seeds=tuple(map(_with_id, start.seeds)))


def start_id(start: HarvestStart) -> str:
    """The harvest's id. By default it follows from what is collected and where it goes."""
    if start.id:
        return start.id
    identity = msgspec.json.encode([start.seeds, start.collection, start.path], order="sorted")
    return f"{start.type}-{hashlib.sha256(identity).hexdigest()[:10]}"


def id_in(body: bytes) -> str | None:
    """The id of a message that may be malformed in other ways."""
    with suppress(BadMessage):
        found = unwrap(body)[1].get("id")
        if isinstance(found, str | int) and 0 < len(str(found)) <= 200:
            return str(found)
    return None


def token_text(token: object) -> str:
    """A token as it was typed, before Social Feed Manager decoded it as JSON."""
    return token.strip() if isinstance(token, str) else msgspec.json.encode(token).decode()


def tidy_fields(fields: dict[str, Any], known: Collection[str]) -> dict[str, Any]:
    fields = _known_spelling(fields, known)
    if isinstance(fields.get("options"), dict):
        fields["options"] = _known_spelling(fields["options"], Options.__struct_fields__)
        if isinstance(rules := fields["options"].get("links"), dict):
            fields["options"]["links"] = _known_spelling(rules, LinkRules.__struct_fields__)
    if isinstance(given := fields.get("credentials"), dict):
        fields["credentials"] = _known_spelling(given, Credentials.__struct_fields__)
        if any(given.values()) and not any(fields["credentials"].values()):
            # The environment's would be used instead, and another account billed.
            names = ", ".join(Credentials.__struct_fields__)
            raise BadMessage(f"`credentials` has a value for none of {names}")
    if isinstance(fields.get("seeds"), list):
        fields["seeds"] = [
            _known_spelling(seed, Seed.__struct_fields__)
            if isinstance(seed, dict)
            else {"token": seed}
            for seed in fields["seeds"]
        ]
    for name in ("collection", "collection_set"):
        if name in fields:
            value = fields[name]
            found = value.get("id") if isinstance(value, dict) else value
            fields[name] = None if found is None else {"id": _id_text(found)}
    return fields | {"id": _id_text(fields.get("id"))}


def _check_places(fields: dict[str, Any]) -> None:
    """A known field in the wrong object would be ignored, like any unknown one."""
    fields = {_plain(name): value for name, value in fields.items()}
    seeds, options = fields.get("seeds"), fields.get("options")
    for holder in (fields, *(seeds if isinstance(seeds, list) else ())):
        for name in map(_plain, holder if isinstance(holder, dict) else ()):
            if name in Options.__struct_fields__:
                raise BadMessage(f'`{name}` belongs in `options`: "options": {{"{name}": ...}}')
    for name in map(_plain, options if isinstance(options, dict) else ()):
        if name in HarvestStart.__struct_fields__:
            raise BadMessage(f"`{name}` belongs beside `options`, not in it")


def _plain(name: str) -> str:
    return name.strip().lower().replace("-", "_")


def _id_text(value: object) -> object:
    return str(value) if type(value) is int else value


def _known_spelling(fields: dict[str, Any], known: Collection[str]) -> dict[str, Any]:
    """Drop nulls and unknown fields, but refuse a near miss: an ignored `max_post` costs money."""
    kept = {}
    for spelt, value in fields.items():
        name = _plain(spelt)
        if name in known:
            if value is not None:
                kept[name] = value
        elif near := get_close_matches(name[:100], known, n=1, cutoff=0.88):
            raise BadMessage(f"unknown field {spelt!r}; did you mean `{near[0]}`?")
    return kept


def _check(start: HarvestStart) -> None:
    if start.type not in HARVEST_TYPES:
        raise BadMessage(f"unknown `type` {start.type!r}; the types are {', '.join(HARVEST_TYPES)}")
    if HARVEST_TYPES[start.type].needs_seeds and not start.seeds:
        raise BadMessage(f'{start.type} needs `seeds`, such as [{{"token": "..."}}]')
    for index, seed in enumerate(start.seeds):
        if (seed.token is None or not token_text(seed.token)) and seed.uid in (None, ""):
            raise BadMessage(f"`seeds[{index}]` needs a `token` or a `uid`")
    if str(start.options.api) not in ("1.1", "2", "2.0"):
        raise BadMessage('`options.api` must be "2" or "1.1"')
    if start.path is not None and (not start.path.strip() or "\0" in start.path):
        raise BadMessage("`path` must name a folder")


def _with_id(seed: Seed) -> Seed:
    if seed.id not in (None, ""):
        return replace(seed, id=str(seed.id))
    name = seed.uid if seed.token in (None, "") else seed.token
    if isinstance(name, dict):
        name = name.get("query") or name.get("rule") or name
    return replace(seed, id=token_text(name))
