"""What can go wrong with a request, sorted by what the run loop does about it."""

from datetime import datetime
from typing import Literal


class Problem(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Fatal(Problem):
    """No other request would fare better, so the harvest fails at once."""


class SeedRefused(Problem):
    """One seed cannot be collected. It gets a warning and the rest go on."""


class SeedInvalid(Problem):
    """One seed is wrong as written. The rest go on, and the harvest ends as a failure."""


class Transient(Problem):
    """The same request may work if it is tried again."""


class Unreachable(Transient):
    """A fault of the network, as opposed to an answer from the server."""

    def __init__(self, message: str) -> None:
        super().__init__("unreachable", message)


class Stalled(Unreachable):
    """The connection is open but silent."""


class OverLimit(Unreachable):
    def __init__(self, limit: Literal["length", "time"], message: str) -> None:
        super().__init__(message)
        self.limit = limit


class RateLimited(Problem):
    def __init__(self, seconds: float | None) -> None:
        super().__init__("rate_limited", "the rate limit is reached")
        self.seconds = seconds  # None where the server does not say


class BoundRejected(Problem):
    """The platform no longer accepts one of the request's bounds, or its page token."""

    def __init__(self, bound: Literal["after", "before", "since", "token"], now: datetime) -> None:
        super().__init__("cursor_rejected", f"the platform keeps rejecting the `{bound}` bound")
        self.bound = bound
        self.now = now  # by the platform's clock
