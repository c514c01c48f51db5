"""A bundle's `config.yaml`: races, their candidates and the terms to search for."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stook_archive.yaml_files import YamlFile, as_boolean, read_yaml
from stook_messages.errors import StookError

X, BLUESKY, MASTODON = "x", "bluesky", "mastodon"
_PLATFORMS = {"x": X, "twitter": X, "bluesky": BLUESKY, "bsky": BLUESKY, "mastodon": MASTODON}
_LONGEST_SLUG = 170  # bytes
_QUOTING = 'terms that start with # or @, or hold ": ", need quotes'


@dataclass(frozen=True)
class Candidate:
    name: str
    terms: tuple[str, ...]
    active: bool = True


@dataclass(frozen=True)
class Race:
    name: str
    candidates: tuple[Candidate, ...]
    active: bool = True
    platforms: tuple[str, ...] = (X,)
    api: str = "2"
    mastodon_instance: str | None = None

    @property
    def slug(self) -> str:
        return slug_of(self.name)

    @property
    def searched_terms(self) -> list[str]:
        active = [one for one in self.candidates if one.active and self.active]
        return list(dict.fromkeys(term for one in active for term in one.terms))


def slug_of(name: str) -> str:
    """SMET's folder name, except that it is always one visible folder."""
    return re.sub(r"^\.|[ /\x00-\x1f]", "-", name.lower())


def tidy_term(term: str) -> str:
    return " ".join(term.split())


def read_config(path: Path) -> list[Race]:
    file = read_yaml(path)
    if isinstance(file.value, dict):
        entries = [_Entry(file, file.value, (), "a race")]
    elif isinstance(file.value, list):
        entries = [_Entry(file, one, (n,), "a race") for n, one in enumerate(file.value) if one]
    else:
        raise file.error("expected a list of races, each starting with `- race: NAME`")
    races: dict[str, Race] = {}
    for entry in entries:
        race = _race(entry)
        if race.slug in races:
            raise entry.error(f"an earlier race already has the folder {race.slug}", "race")
        if len(race.slug.encode()) > _LONGEST_SLUG:
            raise entry.error(f"`race` is longer than {_LONGEST_SLUG} bytes", "race")
        races[race.slug] = race
    return list(races.values())


def _race(entry: "_Entry") -> Race:
    name = entry.text("race")
    typed = entry.texts("platforms") or entry.texts("platform") or [X]
    platforms = [word for text in typed for word in re.findall(r"[^\s,;]+", text.lower())]
    if not platforms or set(platforms) - _PLATFORMS.keys():
        raise entry.error("`platforms` takes x, bluesky and mastodon", "platforms")
    if (api := entry.text("api", Race.api)) not in ("2", "1.1"):
        raise entry.error("`api` is 2 or 1.1", "api")
    return Race(
        name,
        tuple(map(_candidate, entry.entries("candidates", "a candidate"))),
        entry.flag("active"),
        tuple(dict.fromkeys(_PLATFORMS[word] for word in platforms)),
        api,
        entry.text("mastodon_instance") if entry.get("mastodon_instance") else None,
    )


def _candidate(entry: "_Entry") -> Candidate:
    name, terms = entry.text("name").replace("\xa0", " "), entry.texts("search")
    if not terms and entry.get("search") != []:
        raise entry.error(f"a candidate needs `search`; {_QUOTING}", "search")
    return Candidate(name, tuple(dict.fromkeys(map(tidy_term, terms))), entry.flag("active"))


class _Entry:
    """One mapping of the file. Keys match in any letter case, and unknown ones are ignored."""

    def __init__(self, file: YamlFile, value: Any, at: tuple[str | int, ...], noun: str) -> None:
        if not isinstance(value, dict):
            raise file.error(f"expected {noun}, as `key: value` lines", *at)
        self._file, self._value, self._at, self._noun = file, value, at, noun
        self._keys = {key.lower(): key for key in value}

    def get(self, key: str) -> Any:
        return self._value.get(self._keys.get(key))

    def error(self, message: str, key: str) -> StookError:
        return self._file.error(message, *self._at, self._keys.get(key, key))

    def text(self, key: str, default: str | None = None) -> str:
        value = self.get(key) or default
        if not (isinstance(value, str) and value.strip()):
            raise self.error(f"{self._noun} needs `{key}`, as one piece of text", key)
        return value

    def texts(self, key: str) -> list[str]:
        value = self.get(key) or []
        values = value if isinstance(value, list) else [value]
        for number, one in enumerate(values):
            if not (isinstance(one, str) and one.strip()):
                message = f"an entry of `{key}` is empty or not text; {_QUOTING}"
                raise self._file.error(message, *self._at, self._keys[key], number)
        return values

    def flag(self, key: str) -> bool:
        if (flag := as_boolean(self.get(key) or "yes")) is None:
            raise self.error(f"`{key}` is Yes or No", key)
        return flag

    def entries(self, key: str, noun: str) -> "list[_Entry]":
        if not isinstance(values := self.get(key), list):
            raise self.error(f"{self._noun} needs `{key}`, as a list", key)
        at = (*self._at, self._keys[key])
        return [_Entry(self._file, one, (*at, n), noun) for n, one in enumerate(values) if one]
