"""What the platforms' lists of reposters share."""

from abc import abstractmethod
from dataclasses import dataclass

from stook_harvesters.capture.channel import Reply
from stook_harvesters.problems import Transient
from stook_harvesters.source import Bounds, Feed, Page


@dataclass(kw_only=True)
class Reposters(Feed):
    """People count as its posts. It has no ids to go by, so `oldest` is the next page's token."""

    lists_all: bool = True
    _token: str | None = None
    _expired: str | None = None

    def fetch(self, bounds: Bounds, wanted: int | None) -> Reply:
        token = bounds.token or bounds.before
        self._token = None if token == self._expired else token
        return self.ask(self._token, wanted)

    def read(self, reply: Reply) -> Page:
        if reply.status == 400 and self._token and self._expired is None:
            self._expired = self._token
            raise Transient("cursor_rejected", "a page token has expired, so the list starts again")
        people, token = self.listed(reply)
        return Page(people, oldest=token, next_token=token or None, cost_usd=self.cost(people))

    def cost(self, people: int) -> float:
        return 0.0

    @abstractmethod
    def ask(self, token: str | None, wanted: int | None) -> Reply: ...

    @abstractmethod
    def listed(self, reply: Reply) -> tuple[int, str | None]:
        """How many people a page has, and the token of the next."""
