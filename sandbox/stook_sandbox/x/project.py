"""One developer project on the platform: what it may do, and what it has spent."""

import threading
from collections.abc import Hashable
from datetime import datetime

from stook_sandbox.clock import Clock
from stook_sandbox.x import errors
from stook_sandbox.x.auth import CREDENTIALS
from stook_sandbox.x.hub import Hub
from stook_sandbox.x.model import UserList
from stook_sandbox.x.rules import Rules
from stook_sandbox.x.shape import Vocabulary
from stook_sandbox.x.world import World


class Project:
    def __init__(self, clock: Clock) -> None:
        self.credentials = dict(CREDENTIALS)
        self.vocabulary: Vocabulary = "tweet"
        self.posts_billed = 0
        self.credits: int | None = None
        self.enterprise = False
        self.legacy_enabled = True
        self.timeline_cap = 3200
        self.rule_cap = 1000
        self.clock = clock
        self.world = World()
        self.lists: dict[str, UserList] = {}
        # Compressed pages, each with its number of posts.
        self.pages: dict[Hashable, tuple[bytes, int]] = {}
        # Held while a request is answered or a test changes something.
        self.lock = threading.RLock()
        self.hub = Hub(self.lock)
        self.rulebook = Rules(self.world, lambda: str(self.world.new_ids(self.now)[0]))

    @property
    def now(self) -> datetime:
        return self.clock.now

    def require_credit(self) -> None:
        if self.credits is not None and self.credits <= 0:
            raise errors.credits_depleted()

    def bill(self, posts: int) -> None:
        with self.lock:
            self.posts_billed += posts
            if self.credits is not None:
                self.credits = max(0, self.credits - posts)
