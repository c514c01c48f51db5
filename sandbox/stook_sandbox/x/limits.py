"""Rate limits: a window opens with its first request, and allows a number of them."""

from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

from stook_sandbox.web import Request
from stook_sandbox.x import errors


class Limit(NamedTuple):
    requests: int
    seconds: float = 900


@dataclass
class _Window:
    ends: float
    left: int


class RateLimits:
    def __init__(self) -> None:
        self._overrides: list[tuple[str, Limit]] = []
        self._windows: dict[tuple[str, Limit], _Window] = {}

    def override(self, path_fragment: str, limit: Limit) -> None:
        self._overrides.insert(0, (path_fragment, limit))
        self._windows = {key: window for key, window in self._windows.items() if key[1] != limit}

    def spend(
        self, request: Request, bucket: str, usual: list[Limit], now: float
    ) -> dict[str, str]:
        """Count a request or refuse it. The headers returned describe the first limit alone."""
        limits = [limit for part, limit in self._overrides if request.is_for(part)][:1] or usual
        windows = [self._window(bucket, limit, now) for limit in limits]
        allowed = all(window.left > 0 for window in windows)
        if allowed:
            for window in windows:
                window.left -= 1
        headers = errors.limit_headers(limits[0].requests, windows[0].left, ceil(windows[0].ends))
        if not allowed:
            raise errors.rate_limited(request, headers)
        return headers

    def _window(self, bucket: str, limit: Limit, now: float) -> _Window:
        window = self._windows.get((bucket, limit))
        # The second test is for a clock that was set back.
        if window is None or not window.ends - limit.seconds - 1 <= now < window.ends:
            window = self._windows[bucket, limit] = _Window(now + limit.seconds, limit.requests)
        return window
