"""Failures and pauses that a test plans for coming requests."""

import threading
from dataclasses import dataclass
from enum import Enum
from typing import Generic, TypeVar

from stook_sandbox.web import Request

T = TypeVar("T")


class Break(Enum):
    """Ways for a connection to fail."""

    DROP = "drop"  # close without an answer
    CUT = "cut"  # close in the middle of the body
    HANG = "hang"  # never answer


class Gate:
    """Holds one request until the test lets it go."""

    def __init__(self) -> None:
        self.reached = threading.Event()
        self._released = threading.Event()

    def release(self) -> None:
        self._released.set()

    def pass_through(self) -> None:
        self.reached.set()
        self._released.wait()


@dataclass
class _Entry(Generic[T]):
    fragment: str
    action: T
    after: int
    times: int | None
    seen: int = 0


class Plan(Generic[T]):
    """Actions that fall due after a number of matching requests. Each counts for itself."""

    def __init__(self) -> None:
        self._entries: list[_Entry[T]] = []
        self._lock = threading.Lock()

    def add(self, fragment: str, action: T, after: int, times: int | None) -> None:
        with self._lock:
            self._entries.append(_Entry(fragment, action, after, times))

    def due(self, request: Request) -> list[T]:
        actions = []
        with self._lock:
            for entry in self._entries:
                if request.is_for(entry.fragment):
                    entry.seen += 1
                    turn = entry.seen - entry.after
                    if turn > 0 and (entry.times is None or turn <= entry.times):
                        actions.append(entry.action)
        return actions

    def clear(self) -> list[T]:
        with self._lock:
            entries, self._entries = self._entries, []
        return [entry.action for entry in entries]
