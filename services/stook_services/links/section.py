"""One mapping of a config, whose errors name the file, line and key."""

from collections.abc import Callable, Mapping
from difflib import get_close_matches
from typing import Any

from stook_archive.yaml_files import as_boolean
from stook_messages.errors import StookError


class ParticleConfigException(StookError):
    pass


class Section:
    def __init__(self, value: Any, place: Callable[..., str], keys: tuple[str, ...] = ()) -> None:
        """`place` names the file and the line that a path of keys leads to."""
        self._place, self._keys = place, keys
        if not isinstance(value, Mapping):
            raise self.error("must hold `key: value` lines")
        self.value = {str(key): inner for key, inner in value.items()}

    def error(self, complaint: str, *keys: str) -> StookError:
        path = (*self._keys, *keys)
        subject = f"`{'.'.join(path)}`" if path else "the top level"
        return StookError(f"{self._place(*path)}: {subject} {complaint}")

    def with_keys(self, *known: str, strict: bool = False) -> "Section":
        """Known keys in any letter case. A near miss is refused, and with `strict` any other."""
        tidy: dict[str, Any] = {}
        for key, value in self.value.items():
            if (name := key.strip().lower().replace("-", "_").replace(" ", "_")) in tidy:
                raise self.error("is given twice", key)
            if name in known:
                tidy[name] = value
            elif near := get_close_matches(name[:100], known, n=1, cutoff=0.8):
                raise self.error(f"is unknown; did you mean `{near[0]}`?", key)
            elif strict:
                raise self.error(f"is unknown; the sections are {', '.join(known)}", key)
        return Section(tidy, self._place, self._keys)

    def section(self, key: str) -> "Section":
        if key not in self.value:
            raise self.error(f"needs `{key}`")
        return Section(self.value[key] or {}, self._place, (*self._keys, key))

    def text(self, key: str) -> str | None:
        return self._text(self.value.get(key), key)

    def required(self, key: str) -> str:
        if not (text := self.text(key)):
            raise self.error(f"needs `{key}`")
        return text

    def texts(self, key: str) -> list[str]:
        """One value stands for a list of one."""
        given = self.value.get(key)
        values = given if isinstance(given, list | tuple) else [given]
        return [text for value in values if (text := self._text(value, key))]

    def number(self, key: str, default: int | None = None) -> int:
        if default and not self.text(key):
            return default
        text = self.required(key).removesuffix(".0")
        if not (text.isdecimal() and len(text) < 7 and int(text)):
            raise self.error("must be a whole number from 1 to 999999", key)
        return int(text)

    def flag(self, key: str, default: bool) -> bool:
        if (text := self.text(key)) is None:
            return default
        if (meant := as_boolean(text)) is None:
            raise self.error("must be true or false", key)
        return meant

    def _text(self, value: object, key: str) -> str | None:
        if not isinstance(value, str | int | float | None):
            raise self.error(
                "must be plain text; quote it if it has `: ` or begins with [ or {", key
            )
        return None if value is None else str(value).strip() or None
