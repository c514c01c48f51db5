"""What a bundle command tells its user. One bad run is reported, and the others go on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from stook_messages.errors import StookError

Level = Literal["progress", "warning", "error"]


@dataclass
class Report:
    listeners: list[Callable[[Level, str], None]] = field(default_factory=list)
    failures: int = 0

    def say(self, text: str) -> None:
        self._tell("progress", text)

    def warn(self, text: str) -> None:
        self._tell("warning", text)

    def fail(self, text: str) -> None:
        self.failures += 1
        self._tell("error", text)

    @contextmanager
    def attempt(self, subject: object) -> Iterator[None]:
        try:
            yield
        except StookError as error:
            self.fail(str(error))
        except OSError as error:
            self.fail(f"{error.filename or subject}: {error.strerror or error}")

    def _tell(self, level: Level, text: str) -> None:
        for listener in self.listeners:
            listener(level, text)
