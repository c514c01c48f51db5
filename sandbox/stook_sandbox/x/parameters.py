"""Reads and checks the query parameters of API v2."""

import re
from collections.abc import Collection
from datetime import datetime

from stook_sandbox.web import Refusal, Request
from stook_sandbox.x import errors

ID = r"^[0-9]{1,19}$"
USERNAME = r"^[A-Za-z0-9_]{1,15}$"
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)")


class Parameters:
    def __init__(self, request: Request, allowed: Collection[str]) -> None:
        self.values: dict[str, str] = {}
        for name, value in request.query_pairs:
            if name not in allowed:
                message = f"The query parameter [{name}] is not one of [{','.join(allowed)}]"
                raise errors.invalid({name: value}, message)
            if name in self.values:
                message = f"Duplicate parameters are not allowed: the `{name}` query parameter"
                raise errors.invalid({name: value}, message)
            self.values[name] = value

    def refuse(self, name: str, message: str) -> Refusal:
        return errors.invalid({name: self.values.get(name, "")}, message)

    def required(self, name: str) -> str:
        if not self.values.get(name):
            raise self.refuse(name, f"The `{name}` query parameter can not be empty")
        return self.values[name]

    def exclusive(self, first: str, second: str) -> None:
        if first in self.values and second in self.values:
            message = f"Invalid use of '{first}' in conjunction with '{second}'."
            raise errors.invalid({name: self.values[name] for name in (first, second)}, message)

    def number(self, name: str, least: int, most: int, default: int) -> int:
        value = self.values.get(name, str(default))
        if not re.fullmatch(ID, value) or not least <= int(value) <= most:
            raise self._bad(name, value, f"is not between {least} and {most}")
        return int(value)

    def id(self, name: str) -> int | None:
        if (value := self.values.get(name)) is None:
            return None
        if not re.fullmatch(ID, value) or int(value) >= 2**63:
            raise self._bad(name, value, "is not valid")
        return int(value)

    def time(self, name: str) -> datetime | None:
        if (value := self.values.get(name)) is None:
            return None
        try:
            return datetime.fromisoformat(value if _TIME.fullmatch(value) else "")
        except ValueError:
            raise self._bad(name, value, "is not a valid RFC3339 date-time") from None

    def flag(self, name: str) -> bool:
        return self.choices(name, ("true", "false")) == {"true"}

    def choices(self, name: str, allowed: Collection[str]) -> frozenset[str]:
        chosen = self.values[name].split(",") if name in self.values else []
        for value in chosen:
            if value not in allowed:
                raise self._bad(name, value, f"is not one of [{','.join(sorted(allowed))}]")
        return frozenset(chosen)

    def items(self, name: str, pattern: str, most: int = 100) -> list[str]:
        items = self.required(name).split(",")
        if len(items) > most:
            count = f"The number of values in the `{name}` query parameter list [{len(items)}]"
            raise self.refuse(name, f"{count} is not between 1 and {most}")
        for value in items:
            if not re.fullmatch(pattern, value):
                raise self._bad(name, value, f"does not match {pattern}")
        return list(dict.fromkeys(items))

    def _bad(self, name: str, value: str, complaint: str) -> Refusal:
        return self.refuse(name, f"The `{name}` query parameter value [{value}] {complaint}")
