"""The account of a reading: what became of every record."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import msgspec


class Reject(msgspec.Struct, frozen=True):
    """A record that was rejected, a place where a file is damaged, or a file that was skipped."""

    file: str
    line: int | None
    reason: str
    kind: Literal["rejected", "damaged", "skipped"] = "rejected"

    def __str__(self) -> str:
        return f"{self.file}{f', line {self.line}' if self.line else ''}: {self.reason}"


@dataclass
class Tally:
    posts: int = 0  # with their duplicates
    duplicates: int = 0  # counted by whoever drops them
    others: int = 0  # records that are not posts: control messages, users, counts
    rejected: int = 0
    damaged: int = 0
    skipped: int = 0
    first_problem: Reject | None = None
    on_reject: Callable[[Reject], None] | None = None
    noun: str = "post"  # what is being read
    withheld: int = 0  # copies of deleted and forgotten posts, which `posts` leaves out
    first_damage: Reject | None = None  # it explains the rejects beside it

    @property
    def kept(self) -> int:
        return self.posts - self.duplicates

    @property
    def problems(self) -> int:
        return self.rejected + self.damaged + self.skipped

    def add(self, reject: Reject) -> None:
        setattr(self, reject.kind, getattr(self, reject.kind) + 1)
        first = self.first_problem
        if first is None or (first.kind == "skipped" and reject.kind != "skipped"):
            self.first_problem = reject
        if reject.kind == "damaged":
            self.first_damage = self.first_damage or reject
        if self.on_reject:
            self.on_reject(reject)

    def summary(self) -> str:
        parts = [
            f"{counted(self.kept, self.noun)} kept",
            counted(self.duplicates, "duplicate"),
            counted(self.others, "other record"),
            f"{self.rejected:,} rejected",
        ]
        if self.withheld:
            parts.append(f"{self.withheld:,} withheld")
        if self.damaged:
            parts.append(f"damage in {counted(self.damaged, 'place')}")
        if self.skipped:
            parts.append(f"{counted(self.skipped, 'file')} skipped")
        first, damage = self.first_problem, self.first_damage
        also = f"; first damage: {damage}" if damage and damage is not first else ""
        return ", ".join(parts) + (f" (first: {first}{also})" if first else "")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
