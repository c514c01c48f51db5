"""How long to wait before reconnecting, as X documents it."""

from collections import Counter

from stook_harvesters.problems import Problem, RateLimited, Unreachable


class Backoff:
    """For one outage. The first retry is immediate; then each kind of fault has its own steps."""

    def __init__(self) -> None:
        self._has_retried = False
        self._steps: Counter[str] = Counter()

    def delay(self, problem: Problem) -> float:
        if not self._has_retried:
            self._has_retried = True
            # The platform may need a moment to notice that the previous connection has gone.
            return 1.0 if isinstance(problem, RateLimited) else 0.0
        if isinstance(problem, Unreachable):
            return min(0.25 * (self._step("network") + 1), 16.0)
        if isinstance(problem, RateLimited):
            return 60.0 * 2.0 ** min(self._step("limit"), 4)
        return 5.0 * 2.0 ** min(self._step("http"), 6)

    def _step(self, kind: str) -> int:
        self._steps[kind] += 1
        return self._steps[kind] - 1
